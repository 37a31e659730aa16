"""What the three wire protocols have in common."""

import hashlib
import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from hicode.messages import Message, Prompt, ToolSpec
from hicode.models.base import Completion, Tell
from hicode.models.providers import Provider

END = {"type": "hicode.end"}  # the last event of a body that the server itself marked as whole


@dataclass(frozen=True)
class Request:
    """All that a request's body is built from. A message has its `replay` only if this very model wrote it."""

    provider: Provider
    model: str
    prompt: Prompt
    tools: Sequence[ToolSpec]
    effort: str | None = None
    schema: dict[str, Any] | None = None
    refused: Collection[str] = ()  # optional fields that this service does not take
    shows_reasoning: bool = False

    @property
    def is_deep(self) -> bool:
        return self.effort in ("xhigh", "max")


class Wire(Protocol):
    PATH: str

    def body(self, request: Request) -> dict[str, Any]: ...

    def read(self, events: Iterator[dict[str, Any]], tell: Tell) -> Completion: ...


def arguments_object(arguments: str) -> dict[str, Any]:
    """Parses a call's arguments, giving {} for broken ones: servers parse the calls in the history, and would fail."""
    try:
        parsed = json.loads(arguments, strict=False)
    except (ValueError, RecursionError):
        return {}
    return parsed if isinstance(parsed, dict) else {}


def cache_key(prompt: Prompt) -> str:
    return hashlib.sha256(prompt.system.encode(errors="replace")).hexdigest()[:32]


def cache_points(prompt: Prompt) -> set[int]:
    """Returns the indexes of the messages that a cached prefix should end with.

    They are where the next fold will begin, where this prompt parts from the previous one, and the last.
    """
    messages = prompt.messages
    markable = [index for index, message in enumerate(messages) if message.role != "assistant"]
    last_reply = max(
        (at for at, each in enumerate(messages[: prompt.unchanged + 1]) if each.role == "assistant"), default=0
    )
    # The service has an entry only where an earlier request ended, which is just before a reply.
    ends = (prompt.settled, last_reply, len(messages))
    return {index for end in ends for index in [each for each in markable if each < end][-1:]}


def replayed(message: Message, key: str, id_key: str, call_type: str) -> list[dict[str, Any]]:
    """Returns the reply's items as the provider gave them, or none if hicode had to change its calls' ids."""
    items: list[dict[str, Any]] = (message.replay or {}).get(key, [])
    ids = [item.get(id_key) for item in items if item.get("type") == call_type]
    return items if ids == [call.id for call in message.calls] else []
