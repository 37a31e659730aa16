"""The one way that anything happens: an event is stored, then memory and the listeners see it.

Masking is for what leaves, and never alters hicode's own records of paths and files. The model's memory, the listeners
and the log get each event masked; `Journal.events`, which hicode acts on, has those records as they were.
"""

import json
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar, cast

from hicode.cancelling import Stop
from hicode.events import Activity, Checkpoint, Event, Info, Instructed, Live, Restored, Result, ToolResult, UserMessage
from hicode.memory.state import Memory
from hicode.session.codec import decode, encode
from hicode.session.log import SessionLog
from hicode.text.strings import redact

E = TypeVar("E", bound=Event)
Listener = Callable[[Event | Live], object]
_JSON_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"')


class Journal:
    """Records a session's events, without secrets. `keys` are the providers' keys; `mask` hides all other secrets."""

    def __init__(
        self,
        log: SessionLog,
        memory: Memory,
        keys: Sequence[str],
        listeners: list[Listener],
        mask: Callable[[str], str] = lambda text: text,
    ) -> None:
        self.log = log
        self.memory = memory
        self.history, self.view = memory.history, memory.view
        self.listeners = listeners
        self.events: list[Event] = []
        self.masked_events: list[Event] = []
        self._keys = keys
        self._mask = mask

    def for_child(self, number: str, listener: Listener) -> "Journal":
        """Begins the journal of a child, which masks the same secrets."""
        log = self.log.child(number)
        log.folder.mkdir(0o700, parents=True, exist_ok=True)
        log.lock()
        journal = Journal(log, Memory(count=self.view.count), self._keys, [listener], self._mask)
        journal.record(replace(self.history.session, id=number, time=round(time.time(), 3)))
        return journal

    def record(self, event: E) -> E:
        """Stores an event and passes it to memory and the listeners. Returns it as it was stored, without secrets."""
        line, exact = encode(event), event
        if (clean := self._masked_json(line)) != line:
            line, event = clean, cast(E, decode(clean))
            exact = _with_records(event, of=exact)
        try:
            if exact != event:
                self.log.store_exact(event, exact)
            self.log.append(line)
        except OSError as error:
            if not isinstance(event, Result | Info):  # the user must hear how it ended, stored or not
                reason = f"Cannot write to {self.log.path}: {error.strerror}. Make room, then use --continue."
                raise Stop("limit", reason) from None
        self._take_in(event, exact)
        self.tell(event)
        return event

    def _take_in(self, masked: Event, exact: Event) -> None:
        self.events.append(exact)
        self.masked_events.append(masked)
        self.memory.apply(masked)

    def masked(self, text: str) -> str:
        return self._mask(redact(text, self._keys))

    def _masked_json(self, line: str) -> str:
        """Masks a line of JSON string by string, so that escapes hide nothing and numbers stay numbers."""
        texts = json.loads(f"[{','.join(_JSON_STRING.findall(line))}]")
        if self.masked(together := "\0".join(texts)) == together:
            return line
        return _JSON_STRING.sub(lambda found: json.dumps(self.masked(json.loads(found[0]))), line)

    def warn(self, text: str) -> None:
        self.record(Info(text, warning=True))

    def store(self, text: str) -> str:
        """Stores text that is too large for the log beside it, and returns its name among the outputs."""
        return self.log.store_output(self.masked(text))

    def load(self, complete: Callable[["Journal"], None]) -> None:
        """Reads a stored log, and lets `complete` add what a kill left out. The listeners hear only the first line."""
        listeners, self.listeners = self.listeners, []
        for event, exact in self.log.events_with_exact():
            self._take_in(event, exact)
        complete(self)
        self.listeners = listeners
        self.tell(self.events[0])

    def last_index(self, kind: type[Event]) -> int | None:
        return next(
            (index for index in reversed(range(len(self.events))) if isinstance(self.events[index], kind)), None
        )

    def this_turn(self) -> list[Event]:
        return self.events[self.turn_start() :]

    def turn_start(self, before: int | None = None) -> int:
        """Returns the index of the event that began the last turn, or the last turn before index `before`.

        A turn takes in the stopped ones just before it: their changes are still due for the check and for undo.
        """
        start = None
        for index in reversed(range(len(self.events) if before is None else before)):
            event = self.events[index]
            if isinstance(event, UserMessage):
                start = index
            elif start is not None and _ends_a_turn(event):
                break
        return start or 0

    def tell(self, news: Event | Live) -> None:
        """Passes news to the listeners without storing it."""
        if isinstance(news, Activity):
            news = replace(news, label=self.masked(news.label), output=self.masked(news.output))
        for listener in self.listeners:
            listener(news)


def _with_records(masked: Event, of: E) -> E:
    """Returns the masked event, with its records of paths and files as they are in the original."""
    match of:
        case Checkpoint() | Restored():
            return of
        case ToolResult():
            return cast(E, replace(cast(ToolResult, masked), change=of.change))
        case Instructed():
            return cast(E, replace(cast(Instructed, masked), folder=of.folder))
    return cast(E, masked)


def _ends_a_turn(event: Event) -> bool:
    return isinstance(event, Restored) or (isinstance(event, Result) and event.exit_code in (0, 1))
