"""The model and effort that a user has chosen for a session, which a resume keeps."""

import hashlib
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace

from hicode.errors import UsageError
from hicode.events import Info
from hicode.models import endpoint
from hicode.models.providers import PROVIDERS
from hicode.session.codec import decode
from hicode.session.log import SessionLog
from hicode.settings import Settings, changed


def choices_in(settings: Settings) -> dict[str, str]:
    """Returns the record to store. The server is only a digest, since its address may hold a password."""
    server = hashlib.sha256(settings.base_url.encode()).hexdigest()[:8] if settings.base_url else ""
    return {"model": "" if settings.local else settings.model or "", "effort": settings.effort or "", "server": server}


def with_model(settings: Settings, name: str) -> Settings:
    if name.partition("/")[0] in PROVIDERS and not settings.base_url:  # the flags were for the old one
        settings = replace(settings, local=False, api=None) if name != settings.model else settings
    return replace(settings, model=name, ladder=None)


def with_choices(
    settings: Settings, stored: SessionLog, warn: Callable[[str], None], flags: Collection[str] = ()
) -> Settings:
    """Returns the settings with a stored session's choices, except where one of the `flags` says otherwise."""
    if not (chosen := _last_choices(stored)) or "local" in flags or "ladder" in flags:
        return settings
    kept, model = settings, chosen.get("model")
    try:
        if model and "model" not in flags and chosen.get("server") == choices_in(settings)["server"]:
            kept = with_model(settings, model)
        if "effort" not in flags:
            kept = changed(kept, effort=chosen.get("effort") or None)
        if kept.model != settings.model:
            endpoint.resolve(kept)
    except UsageError as error:
        warn(f"This session's model, {model}, cannot be used. {error}")
        return settings
    return settings if kept.local else kept


def _last_choices(stored: SessionLog) -> dict[str, str] | None:
    """Finds the last record without parsing the whole log, which the session is about to do."""
    chosen = None
    with suppress(OSError, ValueError), stored.path.open("rb") as lines:
        for line in lines:
            if b'"chosen":{' in line and isinstance(event := decode(line), Info):
                chosen = event.chosen
    return chosen
