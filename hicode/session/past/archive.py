"""Lets one session search and recall all the sessions of its repository."""

import contextlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

from hicode.errors import ToolError, UsageError
from hicode.events import Checked, Notice, Picture
from hicode.memory.history import History
from hicode.memory.recall import Recall, nothing_matches, number_and_child
from hicode.session.journal import Journal
from hicode.session.log import SessionLog
from hicode.session.past import wording
from hicode.session.past.episodes import ANYWHERE
from hicode.session.store import SHORTEST_ID, Store
from hicode.text.strings import first_few
from hicode.workspace.files import Files
from hicode.workspace.location import Location

if TYPE_CHECKING:
    from hicode.session.past.index import Index

EVERY_SESSION, PARENT = "all", "parent"
MOST_HITS = 12
MOST_OWN_LINES = 40
MOST_NAMES = 2000
NAMED_BY_THE_USER = 3  # the weight of a name in the task, against 1 for a test that happens to fail


def titles(history: History) -> str:
    """Lists a session's subgoals and their children, a line each."""
    lines = []
    for subgoal in history.begun:
        lines.append(f"{subgoal.number}  {subgoal.title}\n")
        lines += [f"{child.number}  {child.title}\n" for child in subgoal.children]
    return "".join(lines)


def history_of_child(log: SessionLog, history: History, number: str) -> History:
    if number not in history.children:
        known = first_few(list(history.children), 20)
        raise ToolError(
            f"There is no subgoal {number}. " + (f"The children are {known}." if known else "None was delegated.")
        )
    return History(log.events_of_child(number))


@dataclass(frozen=True)
class Archive:
    location: Location
    log: SessionLog
    history: History
    closed: bool = False  # true if only this session may be recalled
    is_running: bool = True
    parent: "Archive | None" = None  # for a child, that of the session which gave it its goal

    def recall(
        self, session: str | None, subgoal: int | str | None = None, step: int | None = None, query: str | None = None
    ) -> Iterator[str]:
        if self.parent and session == PARENT:
            return self.parent.recall(None, subgoal, step, query)
        if not session or (self.log.id == session and (subgoal or step is not None or query)):
            recall, number = self._scope(self.log, self.history, subgoal)
            return recall.text(number, step, query)
        if self.closed:
            raise ToolError("Memory of other sessions is switched off. Leave session out.")
        if session == EVERY_SESSION:
            if not (query and query.strip()) or subgoal is not None or step is not None:
                raise ToolError("All sessions are searched by a query alone. For a subgoal or step, name a session.")
            return self._search_all_sessions(query)
        log, history = self._open(session)
        if subgoal is None and step is None and not query:
            return iter([titles(history)])
        recall, number = self._scope(log, history, subgoal)
        return recall.text(number, step, query)

    def pictures(self, session: str | None, subgoal: int | str | None, step: int | None = None) -> tuple[Picture, ...]:
        """Returns the pictures that go with what `recall` gave.

        Another session's are copied, since it may be deleted.
        """
        if self.parent and session == PARENT:
            return self.parent.pictures(None, subgoal, step)
        if subgoal is None and step is None:
            return ()
        log, history = self._open(session) if session and session != self.log.id else (self.log, self.history)
        recall, number = self._scope(log, history, subgoal)
        pictures = recall.pictures(number, step)
        for picture in pictures if log is not self.log else ():
            if data := log.picture(picture.file):
                with contextlib.suppress(OSError):  # then the model is told that it is not stored
                    self.log.store_picture(data, picture.media_type)
        return tuple(pictures)

    def has(self, session: str) -> bool:
        return len(session) >= SHORTEST_ID and any(session in name for name in os.listdir(self.log.folder.parent))

    def remind(self, journal: Journal, task: str) -> None:
        """Tells the model what was tried before on the files and tests that this turn starts on."""
        if self.closed or not self.history.mode.recall or not self._other_sessions():
            return
        runs = [event.tests for event in journal.this_turn() if isinstance(event, Checked) and event.tests]
        names = dict.fromkeys([name for tests in runs for name in tests.failed][:MOST_NAMES], 1)
        names |= dict.fromkeys(self._names_in(task), NAMED_BY_THE_USER)
        try:
            turns = self._index().linked(names) if names else []
        except ToolError as error:
            journal.warn(f"{error} Going on without it.")
            return
        told = "".join(each.text for each in journal.events if isinstance(each, Notice) and each.kind == "history")
        news = [turn for turn in turns if wording.mention(turn[0]) not in told]
        if text := wording.note(news, self._mark_changed, journal.view.count):
            journal.record(Notice("history", text))

    def keep(self) -> None:
        """Indexes this session now, so that the next one does not start by doing so."""
        if not self.closed and self.history.step.number:
            with contextlib.suppress(ToolError):
                self._index(with_this=True).update()

    def _search_all_sessions(self, query: str) -> Iterator[str]:
        hits = self._index(with_this=not self.is_running).search(query, MOST_HITS)
        yield from (wording.hit_words(hit, query, self._mark_changed) for hit in hits)
        if len(hits) == MOST_HITS:
            yield f"These are the best {MOST_HITS}; more words would narrow them.\n"
        lines = (
            self.recall(None, query=query)
            if self._is_of_this_repository(self.history)
            else iter([nothing_matches(query)])
        )
        if not hits:
            yield from lines
        elif (first := list(islice(lines, MOST_OWN_LINES))) != [nothing_matches(query)]:
            yield from [f"\nLines in session {self.log.id}:\n", *first]
            if next(lines, None) is not None:
                yield "Name that session for the rest.\n"

    def _names_in(self, task: str) -> Iterator[str]:
        """Yields the names of files and tests in a task.

        A word that is a file's path means that file. Another that looks like a name may be any file's or test's.
        """
        quoted = re.findall(r"""["'`]([^"'`\n]{1,200})["'`]""", task)
        words = re.findall(r"[\w./:+-]{2,200}", task) + re.findall(r"[\w./:+-]{2,200}", task, re.ASCII)
        words = [part for word in words for part in (word.rstrip(".:"), *re.split(":+", word.rstrip(".:")))]
        root, cwd = self.location.root, self.location.cwd
        for word in list(dict.fromkeys(quoted + words))[:MOST_NAMES]:
            if path := next((folder / word for folder in (cwd, root) if os.path.isfile(folder / word)), None):
                yield os.path.relpath(path, root)
            elif re.search(r"\w[./_A-Z]", word):
                yield from (word, ANYWHERE + word)

    def _mark_changed(self, paths: list[str], since: float) -> list[str]:
        files = Files(self.location)
        shown = [self.location.shown(self.location.root / path) for path in paths]
        stale = [path for path in shown if files.changed_since(path, since)]
        return [f"{path} (changed since)" for path in stale] + [path for path in shown if path not in stale]

    def _other_sessions(self) -> list[str]:
        return [name for name in os.listdir(self.log.folder.parent) if name != self.log.id]

    def _open(self, wanted: str) -> tuple[SessionLog, History]:
        try:
            log = Store(self.location.root).find(wanted, everywhere=False)
            history = self.history if log.id == self.log.id else History(log.events())
        except UsageError as error:
            raise ToolError(f"{error} Session `{EVERY_SESSION}` with a query searches them.") from None
        if not self._is_of_this_repository(history):
            raise ToolError(f"Session {log.id} was in another repository, which had this one's path.")
        return log, history

    def _is_of_this_repository(self, history: History) -> bool:
        return not self.location.of_other_repositories([history.session.repository])

    def _scope(self, log: SessionLog, history: History, subgoal: int | str | None) -> tuple[Recall, int | None]:
        """Returns the history that has a subgoal, and its number there. A child is the whole of a history."""
        files = Files(Location(self.location.root, self.location.root / history.session.cwd))

        def open_child(number: str) -> Recall:
            return Recall(history_of_child(log, history, number), log.output_lines, files.changed_since, child=number)

        number, child = number_and_child(str(subgoal))
        if subgoal is not None and number is None:
            raise ToolError(
                f"subgoal is a number such as 2, or 2.1 for a child. To find {subgoal!r}, give it as query."
            )
        if child:
            return open_child(child), None
        return Recall(history, log.output_lines, files.changed_since, open_child), number

    def _index(self, with_this: bool = False) -> "Index":
        from hicode.session.past.index import Index

        return Index(self.log.workspace, "" if with_this else self.log.id, self.location.of_other_repositories)
