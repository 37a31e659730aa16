"""The models that a user can pick from."""

import re
from dataclasses import replace

from hicode.models import endpoint
from hicode.models.rungs import listed_models, rungs_of
from hicode.settings import Settings

_NOT_FOR_CHAT = re.compile(r"embed|whisper|\btts\b|dall-e|moderation|transcribe|rerank", re.IGNORECASE)


def offered_models(settings: Settings) -> list[str]:
    """Returns the service's models as the `model` setting names them, or none if it does not tell."""
    service = endpoint.resolve(rungs_of(settings)[0])
    names = sorted({name for name in listed_models(service) or () if not _NOT_FOR_CHAT.search(name)})
    return names if settings.base_url else [replace(service, model=name).name for name in names]
