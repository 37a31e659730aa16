"""The rungs of a ladder as settings and as models, and what can be known of them before any work."""

import difflib
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from hicode.errors import UsageError
from hicode.messages import Message, Prompt
from hicode.models import endpoint
from hicode.models.base import Final, Model, ProviderError, has_price
from hicode.models.remote import RemoteModel
from hicode.models.transport import Transport
from hicode.settings import Settings
from hicode.text.prompts import section

LISTING_SECONDS = 5
_NO_SUCH_MODEL = re.compile(r"(invalid|unknown|valid|no such) model|model.{0,100}not (be )?(found|exist)", re.I)


def rungs_of(settings: Settings) -> list[Settings]:
    """Returns the settings of each rung. With no ladder, the settings are themselves the only one."""
    return [on_rung(settings, rung) for rung in settings.ladder or [{}]]


def rung_name(model: Model, rung: Settings) -> str:
    return f"{model.name}@{rung.effort}" if rung.effort else model.name


def vet_ladder(settings: Settings, warn: Callable[[str], None]) -> None:
    """Raises UsageError for a rung that could not work, since it may be needed only when much has been spent."""
    rungs = list(enumerate(rungs_of(settings), 1))
    one_a_model = {rung.model: (number, rung) for number, rung in reversed(rungs)}.values()
    for require, chosen in ((_require_usable, rungs), (_require_known, list(one_a_model))):
        for number, rung in chosen:
            try:
                require(rung)
            except endpoint.NoModel:
                raise
            except UsageError as error:
                raise UsageError(f"Rung {number} of the ladder: {error}") from None
            except ProviderError as error:
                warn(f"Rung {number} of the ladder could not be tried, and may not work. {error}")


def on_rung(settings: Settings, rung: dict[Any, Any]) -> Settings:
    if settings.model and rung.get("model", settings.model) != settings.model:  # these were about the other model
        settings = replace(settings, price=None, context_window=None, api=settings.api if settings.base_url else None)
    return replace(settings, ladder=None, **rung)


def _require_usable(rung: Settings) -> None:
    model = RemoteModel(endpoint.resolve(rung), rung)
    if rung.max_cost and not has_price(model):
        way_out = 'Write the rung as {model = "…", price = {input = …, output = …}} in your settings.'
        raise UsageError(f"The price of {model.name} is unknown, so a cost limit cannot hold. {way_out}")


def _require_known(rung: Settings) -> None:
    """Looks for the model in the service's list. Lists leave out aliases, so a missing one is asked for a word."""
    place = endpoint.resolve(rung)
    listed = listed_models(place)
    if listed is None or not place.model or place.model in listed:
        return
    model = RemoteModel(place, replace(rung, effort=None, tool_calls="native"))
    words = section("asides", "greeting")
    try:
        model.complete(Prompt(words, (Message("user", words),), reply_tokens=16), (), lambda piece: None)
    except ProviderError as error:
        if error.retryable:
            raise
        if isinstance(error, Final) or error.status == 404 or _NO_SUCH_MODEL.search(str(error)):
            hint = "".join(f" Did you mean {each}?" for each in difflib.get_close_matches(place.model, listed, n=1))
            raise UsageError(f"{model.name} cannot be used. {error}{hint}") from None


def listed_models(place: endpoint.Endpoint) -> list[str] | None:
    """Returns the names that a service lists: none if it refuses or is away, and None if it keeps no list."""
    path = "/v1/models?limit=1000" if place.api == "anthropic" else "/models"
    try:
        rows = Transport(place).client.get(path, cast_to=object, options={"timeout": LISTING_SECONDS})["data"]
        return [str(row["id"]).removeprefix("models/") for row in rows]
    except (ValueError, LookupError, TypeError):
        return None
    except Exception as error:  # each SDK has errors of its own
        return None if getattr(error, "status_code", None) in (404, 405, 501) else []
