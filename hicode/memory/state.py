"""Memory: the history, and the view of it that the model gets."""

from collections.abc import Callable, Iterable

from hicode.events import Event
from hicode.memory.history import History
from hicode.memory.tokens import estimate
from hicode.memory.view import View


class Memory:
    def __init__(self, events: Iterable[Event] = (), count: Callable[[str], int] = estimate) -> None:
        self.history = History()
        self.view = View(count)
        for event in events:
            self.apply(event)

    def apply(self, event: Event) -> None:
        self.history.apply(event)
        self.view.apply(event)
