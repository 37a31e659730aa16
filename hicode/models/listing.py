"""Asks a service which models it offers."""

import re
from dataclasses import replace

from hicode.models import endpoint
from hicode.models.transport import Transport
from hicode.settings import Settings

PATIENCE_SECONDS = 8
_NOT_FOR_CHAT = re.compile(r"embed|whisper|\btts\b|dall-e|moderation|transcribe|rerank", re.IGNORECASE)


def offered_models(settings: Settings) -> list[str]:
    """Returns the models' names as the `model` setting takes them, or none if the service does not tell."""
    service = endpoint.resolve(settings)
    path = "/v1/models?limit=1000" if service.api == "anthropic" else "/models"
    rows = Transport(service).look_up(path, seconds=PATIENCE_SECONDS).get("data")
    ids = [row.get("id") for row in rows if isinstance(row, dict)] if isinstance(rows, list) else []
    names = sorted({each for each in ids if each and isinstance(each, str) and not _NOT_FOR_CHAT.search(each)})
    if settings.base_url:
        return names
    return [replace(service, model=name.removeprefix("models/")).name for name in names]  # Gemini adds that prefix
