"""Tells a stream that is getting somewhere from one that is only kept alive."""

from collections.abc import Iterable, Iterator
from time import monotonic
from typing import Any

from hicode.models.base import ProviderError

_PAYLOADS = ("choices", "delta", "item", "content_block")
_LABELS = ("role", "type", "id", "format", "channel", "finish_reason")  # empty deltas repeat these


class Progress:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._latest = monotonic()

    def note(self, event: dict[str, Any]) -> None:
        if any(_has_text(event.get(key)) for key in _PAYLOADS):
            self._latest = monotonic()

    def watching(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        """Passes a body on until it stalls. This looks at bytes, since comments never become events."""
        for piece in pieces:
            yield piece
            if monotonic() - self._latest > self._seconds:
                raise ProviderError(f"The reply stalled: nothing new came for {self._seconds:g} s.", retryable=True)


def _has_text(value: Any) -> bool:
    if isinstance(value, dict):
        return any(_has_text(each) for key, each in value.items() if key not in _LABELS)
    return any(map(_has_text, value)) if isinstance(value, list) else isinstance(value, str) and bool(value.strip())
