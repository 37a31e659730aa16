"""This repository's sessions, as seen from one of them."""

import contextlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from hicode.errors import ToolError, UsageError
from hicode.events import Checked, Info, Notice
from hicode.journal import Journal
from hicode.memory.history import History
from hicode.memory.recall import Recall
from hicode.past import wording
from hicode.store.log import SessionLog
from hicode.store.sessions import Store
from hicode.workspace.files import Files
from hicode.workspace.location import Location

if TYPE_CHECKING:
    from hicode.past.index import Index

EVERY_SESSION = "all"
MOST_HITS = 12
MOST_NAMES = 2000
NAMED_BY_THE_USER = 3  # against 1 for a test that happens to fail


@dataclass(frozen=True)
class Archive:
    location: Location
    log: SessionLog
    history: History
    closed: bool = False  # to all sessions but this one

    def recall(
        self, session: str | None, subgoal: int | None = None, step: int | None = None, query: str | None = None
    ) -> Iterator[str]:
        if not session or self.log.id == session:
            return self._raw(self.log, self.history).text(subgoal, step, query)
        if self.closed:
            raise ToolError("Memory of other sessions is switched off. Leave session out.")
        if session == EVERY_SESSION:
            if not (query and query.strip()) or subgoal is not None or step is not None:
                raise ToolError("All sessions are searched by a query alone. For a subgoal or step, name a session.")
            return self._everywhere(query)
        log, history = self._open(session)
        if subgoal is None and step is None and not query:
            return (f"{each.number}  {each.title}\n" for each in history.begun)
        return self._raw(log, history).text(subgoal, step, query)

    def has(self, session: str) -> bool:
        return any(session in name for name in self._others())

    def remind(self, journal: Journal, task: str) -> None:
        """Tell the model what was tried before on the files and tests that this turn starts on."""
        if self.closed or not self.history.mode.recall or not self._others():
            return
        runs = [event.tests for event in journal.this_turn() if isinstance(event, Checked) and event.tests]
        names = dict.fromkeys([name for tests in runs for name in tests.failed][:MOST_NAMES], 1)
        names |= dict.fromkeys(self._names_in(task), NAMED_BY_THE_USER)
        try:
            turns = self._index().linked(names) if names else []
        except ToolError as error:
            journal.record(Info(f"{error} Going on without it.", warning=True))
            return
        told = "".join(each.text for each in journal.events if isinstance(each, Notice) and each.kind == "history")
        news = [turn for turn in turns if f"session {turn[0].session[-6:]}" not in told]
        if text := wording.note(news, self._marked, journal.memory.view.count):
            journal.record(Notice("history", text))

    def keep(self) -> None:
        """Index this session now, so that the next one does not start by doing so."""
        if not self.closed and self.history.step.number:
            with contextlib.suppress(ToolError):
                self._index(with_this=True).update()

    def _everywhere(self, query: str) -> Iterator[str]:
        if hits := self._index().search(query, MOST_HITS) if self._others() else []:
            yield f"Other sessions, the best {MOST_HITS} matches:\n" if hits[MOST_HITS - 1 :] else "Other sessions:\n"
            yield from (wording.hit_words(hit, query, self._marked) for hit in hits)
            yield f"\nSession {self.log.id}:\n"
        yield from self.recall(None, query=query)

    def _names_in(self, task: str) -> list[str]:
        words = list(dict.fromkeys(word.rstrip(".:") for word in re.findall(r"[\w./:+-]{3,}", task, re.ASCII)))
        words += re.findall(r"[\w./-]*[^\W\x00-\x7f][\w./-]*\.\w+", task[:10_000])
        names = [name for word in words for name in (word, *re.split(":+", word)) if re.search(r"\w[./_A-Z]", name)]
        paths = [os.path.relpath(self.location.cwd / name, self.location.root) for name in names[:MOST_NAMES]]
        return names[:MOST_NAMES] + paths

    def _marked(self, paths: list[str], since: float) -> list[str]:
        files = Files(self.location)
        shown = [self.location.shown(self.location.root / path) for path in paths]
        stale = [path for path in shown if files.changed_since(path, since)]
        return [f"{path} (changed since)" for path in stale] + [path for path in shown if path not in stale]

    def _others(self) -> list[str]:
        return [name for name in os.listdir(self.log.folder.parent) if name != self.log.id]

    def _open(self, wanted: str) -> tuple[SessionLog, History]:
        try:
            log = Store(self.location.root).find(wanted, everywhere=False)
            history = self.history if log.id == self.log.id else History(log.events())
        except UsageError as error:
            raise ToolError(f"{error} Session `{EVERY_SESSION}` with a query searches them.") from None
        if history.session.head and self.location.lacks([history.session.head]):
            raise ToolError(f"Session {log.id} was in another repository, which had this one's path.")
        return log, history

    def _raw(self, log: SessionLog, history: History) -> Recall:
        cwd = self.location.root / history.session.cwd
        return Recall(history, log.output_lines, Files(Location(self.location.root, cwd)).changed_since)

    def _index(self, with_this: bool = False) -> "Index":
        from hicode.past.index import Index

        return Index(self.log.workspace, "" if with_this else self.log.id, self.location.lacks)
