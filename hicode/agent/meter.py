"""The bill: every attempt counts, whatever became of its reply."""

from collections.abc import Callable
from dataclasses import replace
from threading import Lock

from hicode.cancelling import Stop
from hicode.events import Usage
from hicode.models.base import Model, priced

LEAST_CACHED = 1024  # services cache no shorter prefix
MISSES_TO_WARN = 3  # steps in a row; one miss may be only an expired cache


class Meter:
    """A turn's steps and money. A child's meter passes its spending on to its `parent`, whose limit holds."""

    def __init__(self, most: float | None, warn: Callable[[str], None]) -> None:
        self.parent: Meter | None = None
        self._spending = Lock()
        self._most = most
        self._warn = warn
        self._warned: set[str] = set()
        self.start_turn()

    def start_turn(self) -> None:
        self.turn = self._unlogged = self._lap = Usage()
        self.steps = self._previous_prompt = 0
        self._misses: list[float] = []  # what each of the latest steps would have saved

    def add(self, model: Model, usage: Usage) -> None:
        """Adds one request to the bill. It is priced alone, since some prices rise with a prompt's length."""
        usage = priced(model, usage)
        self.spend(usage)
        self._unlogged += usage

    def spend(self, usage: Usage) -> None:
        """Adds usage that has its cost already."""
        with self._spending:
            self.turn += usage
            self._lap += usage
        if self.parent:
            self.parent.spend(usage)

    def take_lap(self) -> Usage:
        """Returns the turn's usage since this was last asked."""
        usage, self._lap = self._lap, Usage()
        return usage

    def take(self) -> Usage:
        """Returns the usage that no event has yet: a reply's own, and that of the failed requests before it."""
        usage, self._unlogged = self._unlogged, Usage()
        return usage

    def allows(self, dollars: float) -> bool:
        """Says whether spending this much more would stay within the limit."""
        if self.parent:
            return self.parent.allows(dollars)
        return not self._most or (self.turn.cost or 0) + dollars < self._most

    def enforce_limit(self) -> None:
        if self._most and self.turn.cost is None:
            raise Stop("limit", "The service did not say what a reply cost, so --max-cost cannot hold. Set `price`.")
        if not self.allows(0):
            raise Stop("limit", f"The cost limit of ${self._most:g} was reached (--max-cost).")

    def watch_cache(self, model: Model, usage: Usage) -> None:
        """Warns once if a service that prices cached tokens lower keeps reporting none."""
        repeated, self._previous_prompt = min(self._previous_prompt, usage.input_tokens), usage.input_tokens
        if self.parent or usage.cached_tokens or repeated < LEAST_CACHED or model.name in self._warned:
            self._misses.clear()
            return
        if (saving := (model.cost(usage) or 0) - (model.cost(replace(usage, cached_tokens=repeated)) or 0)) > 0:
            self._misses.append(saving)
        if len(self._misses) == MISSES_TO_WARN:
            self._warned.add(model.name)
            self._warn(
                f"{model.name} has reported no cached tokens for {MISSES_TO_WARN} steps. That has cost about "
                f"${sum(self._misses):.4f} of the ${self.turn.cost or 0:.4f} so far, and grows with the prompt. "
                "A gateway may be dropping the cache marks; `hicode doctor --trial` tests the cache."
            )
