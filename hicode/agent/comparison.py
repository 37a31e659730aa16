"""Estimates what a session would have cost with full history."""

from collections.abc import Sequence

from hicode.events import ChildEnded, Event, Reply, Usage, Warmed
from hicode.memory.growth import Growth
from hicode.memory.tokens import estimate
from hicode.messages import MEMORY_TOOLS
from hicode.models.base import Model


class FullHistoryBill:
    """Prices the same replies at the same times, with nothing folded and none of the memory's calls or instructions."""

    def __init__(self) -> None:
        self._prompts, self._events_seen, self._dollars = Growth(), 0, 0.0
        self._cached, self._used_at, self._model = 0, 0.0, ""
        self._is_caching = False  # whether the service has reported any use of a cache
        self._turn_start, self._before_turn = 0, 0.0

    def start_turn(self, events_so_far: int) -> None:
        """Marks where a turn begins. The events before are priced only when a total is asked for."""
        self._turn_start, self._before_turn = events_so_far, self._dollars

    def of_turn(self) -> float:
        """Returns the turn's share of the last total."""
        return self._dollars - self._before_turn

    def total(self, events: Sequence[Event], model: Model, overhead: int) -> float:
        """Returns the dollars so far. `overhead` is the tokens that the memory's instructions add to each request."""
        for index, event in enumerate(events[self._events_seen :], self._events_seen):
            if isinstance(event, Warmed):
                self._dollars += model.cost(Usage(self._cached, 1, self._cached)) or 0
                self._used_at = event.time
            elif isinstance(event, ChildEnded):
                self._dollars += event.usage.cost or 0
            elif isinstance(event, Reply) and event.usage.input_tokens:
                self._add(event, model, overhead)
            self._prompts.apply(event)
            if index < self._turn_start:
                self._before_turn = self._dollars
        self._events_seen = len(events)
        return self._dollars

    def _add(self, reply: Reply, model: Model, overhead: int) -> None:
        usage, started = reply.usage, reply.time - reply.seconds
        own_calls = [call for call in reply.calls if call.name in MEMORY_TOOLS]
        is_warm = reply.model == self._model and started - self._used_at < model.cache_seconds
        self._cached, self._used_at, self._model = self._cached if is_warm else 0, started, reply.model
        self._is_caching |= bool(usage.cached_tokens or usage.cache_write_tokens)
        if own_calls and len(own_calls) == len(reply.calls):  # full history would not have needed this request
            return
        tokens = max(1, usage.input_tokens - overhead + self._prompts.full.tokens - self._prompts.actual.tokens)
        output = max(0, usage.output_tokens - sum(estimate(call.arguments) for call in own_calls))
        cached = min(self._cached, tokens) if self._is_caching else 0
        written = tokens - cached if usage.cache_write_tokens else 0
        self._dollars += model.cost(Usage(tokens, output, cached, written)) or 0
        self._cached = tokens
