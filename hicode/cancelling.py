"""Ends a run early. Each run has a Cancellation of its own, and every long wait keeps checking it.

So a stop is raised only at a wait, and whatever lies between two waits happens whole.
"""

import contextvars
import math
import queue
import signal
import threading
import time
from collections.abc import Callable
from concurrent import futures
from typing import Literal, Self, TypeVar

POLL_SECONDS = 0.02
StopOutcome = Literal["limit", "denied", "provider_error", "interrupted"]
T = TypeVar("T")


class Stop(BaseException):
    """Ends the run with an outcome. It is not an Exception, so that no library's catch-all swallows it."""

    def __init__(self, outcome: StopOutcome, reason: str, signal_number: int = signal.SIGINT) -> None:
        super().__init__(reason)
        self.outcome = outcome
        self.reason = reason
        self.before_start = outcome == "denied"  # nothing of the call in hand has run
        self.signal_number = signal_number


class Stuck(Stop):
    """The model is getting nowhere. That ends an attempt, and the run only if it was the last."""

    def __init__(self, reason: str) -> None:
        super().__init__("limit", reason)


class GaveUp(Stop):
    """The service works, but the model refused or gave no usable reply."""

    def __init__(self, reason: str) -> None:
        super().__init__("provider_error", reason)


class Cancellation:
    """Lets the code in its `with` block, and the background work begun there, be cancelled or run out of time.

    Code inside two of them obeys both.
    """

    def __init__(self, seconds: float | None = None) -> None:
        self.deadline = time.monotonic() + (seconds or math.inf)
        self._outer = _current.get()
        self._stop: Stop | None = None

    def __enter__(self) -> Self:
        self._token = _current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)
        self.cancel()  # this stops the work that the block left in the background

    def cancel(self, stop: Stop | None = None) -> None:
        """Makes the next check raise Stop. It takes no lock, so any thread or a signal handler may call it."""
        self._stop = self._stop or stop or Stop("interrupted", "The run was cancelled.")

    def check(self) -> None:
        if self._stop:
            raise self._stop
        if self._outer:
            self._outer.check()
        if time.monotonic() > self.deadline:
            raise Stop("limit", "The time limit was reached (--max-time).")


_current: contextvars.ContextVar[Cancellation | None] = contextvars.ContextVar("cancellation", default=None)


def check() -> None:
    """Raises Stop if the run that this code is part of has been cancelled, or is out of time."""
    if cancellation := _current.get():
        cancellation.check()


def seconds_left() -> float:
    """Returns how long the run that this code is part of may still take."""
    cancellation = _current.get()
    return cancellation.deadline - time.monotonic() if cancellation else math.inf


def sleep(seconds: float) -> None:
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        check()
        time.sleep(min(left, POLL_SECONDS))


def wait_for_any(pending: list[futures.Future[T]], seconds: float | None = None) -> None:
    end = time.monotonic() + (math.inf if seconds is None else seconds)
    while time.monotonic() < end and not futures.wait(pending, POLL_SECONDS, futures.FIRST_COMPLETED).done:
        check()


def result_of(pending: futures.Future[T]) -> T:
    wait_for_any([pending])
    return pending.result()


def next_in(items: queue.SimpleQueue[T]) -> T:
    """Waits for the queue's next item, unless the run is cancelled first."""
    while True:
        check()
        try:
            return items.get(timeout=POLL_SECONDS)
        except queue.Empty:
            continue


def abandonable(work: Callable[[], T]) -> T:
    """Runs slow work in a thread and waits for its result, unless the run is cancelled first.

    It is for work that cannot check the cancellation itself, and does no harm if nobody waits for its end.
    """
    return result_of(in_background(work))


def in_background(work: Callable[[], T], delay: float = 0) -> futures.Future[T]:
    """Runs work in a thread that, unlike an executor's, does not hold up the exit.

    `delay` leaves the interpreter to other threads first.
    """
    future: futures.Future[T] = futures.Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    thread = threading.Timer(delay, contextvars.copy_context().run, [run])
    thread.daemon = True
    thread.start()
    return future
