"""Work that is started before it is needed."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def in_background(work: Callable[[], T], delay: float = 0) -> Future[T]:
    """Unlike an executor's, this thread does not hold up the exit. `delay` leaves the interpreter to others first."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    thread = threading.Timer(delay, run)
    thread.daemon = True
    thread.start()
    return future
