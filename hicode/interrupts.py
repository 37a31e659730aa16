"""Ending a turn early: by a signal, the clock or a limit."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

StopOutcome = Literal["limit", "denied", "provider_error", "interrupted"]


class Stop(BaseException):
    """Not an Exception, so that no library's catch-all swallows it."""

    def __init__(self, outcome: StopOutcome, reason: str, signal_number: int = signal.SIGINT) -> None:
        super().__init__(reason)
        self.outcome = outcome
        self.reason = reason
        self.before_start = outcome == "denied"  # nothing of the call in hand has run
        self.signal_number = signal_number


_shields = 0
_deferred: list[Stop] = []


def _on_signal(number: int, _frame: object) -> None:
    if number == signal.SIGALRM:
        stop = Stop("limit", "The time limit was reached (--max-time).")
    else:
        stop = Stop("interrupted", f"Stopped by {signal.Signals(number).name}.", number)
    if not _shields:
        raise stop
    _deferred.append(stop)


@contextmanager
def shielded(forget: bool = False) -> Iterator[None]:
    """Hold signals back until the block is over, so that it happens whole. For the main thread only.

    With `forget` they are dropped, for a block that is ending the work anyway.
    """
    global _shields
    _shields += 1
    try:
        yield
    finally:
        _shields -= 1
        if not _shields and _deferred:
            stop = _deferred.pop()
            _deferred.clear()
            if not forget:
                raise stop


@contextmanager
def stoppable() -> Iterator[None]:
    """Turn SIGINT, SIGTERM, SIGHUP and the alarm into Stop."""
    numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGALRM]
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # nohup
        numbers.append(signal.SIGHUP)
    previous = {number: signal.signal(number, _on_signal) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    signal.setitimer(signal.ITIMER_REAL, min(seconds or 0, 1e8))
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
