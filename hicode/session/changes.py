"""Tracks what a turn has changed on disk, and who changed it.

A snapshot is taken before and after anything of hicode's that can write: what differs across it is
that thing's doing, and what differs between two of them is somebody else's. The user may be at work during a check
or beside a background job, so what changes then is listed, but is not known to be the model's.
"""

import json
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import replace
from enum import Enum, auto
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Literal

from hicode import cancelling
from hicode.cancelling import Stop, in_background
from hicode.errors import UsageError
from hicode.events import Checkpoint, Edit, Event, FileChange, Info, Reply, Restored, Result, ToolResult
from hicode.session.journal import Journal
from hicode.session.store import HISTORY_COPIES
from hicode.text.strings import first_few
from hicode.workspace.git import history
from hicode.workspace.git.checkpoints import Checkpoints
from hicode.workspace.git.program import GitError
from hicode.workspace.git.restore import Reverted, revert

LARGEST_CLAIMS_FILE = 4 << 20


class Author(Enum):
    MODEL = auto()
    JOB = auto()  # a background job of the model's, or anybody else while one runs
    CHECK = auto()
    OTHERS = auto()


class Reach(Enum):
    """Where and when a tool can write."""

    NAMED_FILES = auto()
    ANY_FILE = auto()  # any file, but only while the tool runs
    ANY_TIME = auto()  # any file, even after the call, as a background job can


class Claims:
    """Tells the sessions that share a workspace what each changed, so that none takes another's work for its own."""

    def __init__(self, workspace: Path) -> None:
        self._path = workspace / "claims.jsonl"
        self._read_to = 0

    def forget_earlier(self) -> None:
        """Makes `unclaimed` ignore every claim made so far."""
        self._read_to = self._path.stat().st_size if self._path.exists() else 0

    def unclaimed(self, edits: Iterable[Edit]) -> list[Edit]:
        """Returns the edits that no session has claimed since `forget_earlier`."""
        claimed = set()
        with suppress(OSError, ValueError), self._path.open("rb") as file:
            file.seek(self._read_to)
            claimed = {tuple(json.loads(line)) for line in file if line.endswith(b"\n")}
        return [edit for edit in edits if (edit.path, edit.after) not in claimed]

    def claim(self, edits: Iterable[Edit]) -> None:
        lines = "".join(json.dumps([edit.path, edit.after]) + "\n" for edit in edits)
        with suppress(OSError), self._path.open("ab" if self._read_to < LARGEST_CLAIMS_FILE else "wb", 0) as file:
            file.write(lines.encode())


class Changes:
    def __init__(
        self,
        checkpoints: Checkpoints,
        journal: Journal,
        jobs_are_running: Callable[[], bool],
        is_secret_copy: Callable[[Path, bool], bool],
    ) -> None:
        self._is_secret_copy = is_secret_copy
        self.checkpoints = checkpoints
        self._journal = journal
        self._jobs_are_running = jobs_are_running
        self._claims = Claims(journal.log.workspace)
        self._first_snapshot: Future[str] | None = None
        self._last_tree: str | None = None  # None until the turn needs its first checkpoint
        self._writer = Author.OTHERS  # who made whatever differs from the last tree
        self._repositories: list[Path] = []
        self._history_mark: object = None  # the state of git's refs when hicode last ran something

    # Taking snapshots

    def prepare(self, delay: float = 0.05) -> None:
        """Starts on the turn's first checkpoint while the model thinks, once the request is out."""
        if self._first_snapshot is None and self._last_tree is None:
            self._first_snapshot = in_background(self._take_first_snapshot, delay)

    def switch_writer(self, writer: Author) -> None:
        """Takes a snapshot, puts the changes so far down to the previous writer, and those to come down to `writer`."""
        if self._last_tree is None:
            self._record_start()
        self._snapshot(self.checkpoints.take)
        before, self._history_mark = self._history_mark, history.mark_of(self._repositories)
        if self._writer == Author.OTHERS and before != self._history_mark:  # somebody else has committed
            with _stopping_on_failure():
                self._save_history()
        self._writer = writer
        if writer == Author.OTHERS and self._jobs_are_running():
            self._writer = Author.JOB

    @contextmanager
    def running(self, writer: Author = Author.MODEL) -> Iterator[None]:
        """Puts whatever changes within the block down to `writer`."""
        self.switch_writer(writer)
        try:
            yield
        finally:
            self.switch_writer(Author.OTHERS)

    @contextmanager
    def writing(self, target: Path) -> Iterator[None]:
        """Puts a change to this one file within the block down to the model.

        The file is covered even if git ignores it.
        """
        root = self.checkpoints.git.folder
        if not target.is_relative_to(root):
            yield
            return
        if self._last_tree is None:
            self._record_start()
        take = partial(self.checkpoints.take_one, str(target.relative_to(root)))
        self._snapshot(take, just_covered=str(target.relative_to(root)))
        writer, self._writer = self._writer, Author.MODEL
        try:
            yield
            self._snapshot(take)
        finally:
            self._writer = writer

    def catch_up(self) -> None:
        """Records what background jobs, which write at any time, have changed since the last snapshot."""
        if self._last_tree and self._writer == Author.JOB:
            self.switch_writer(Author.OTHERS)

    def end_turn(self) -> None:
        if self._last_tree:
            try:
                self._snapshot(self.checkpoints.take, "end")
            finally:
                self._last_tree = None

    def new_turn(self) -> None:
        if self._first_snapshot and self._first_snapshot.done():  # it is out of date
            self._first_snapshot = None
            self._discard_history()
        self._writer = Author.JOB if self._jobs_are_running() else Author.OTHERS

    def recover(self) -> None:
        """Takes the last checkpoint that a killed turn lacks, leaving out what was written after the kill."""
        journal = self._journal
        index = journal.last_index(Checkpoint)
        if index is None or not isinstance(last := journal.events[index], Checkpoint) or last.at == "end":
            return
        mark = journal.log.end_mark
        ended = max(journal.events[-1].time + 0.01, _change_time(mark) if mark.exists() else 0)
        with _stopping_on_failure():
            tree, root = self.checkpoints.begin(), self.checkpoints.git.folder
            edits = [
                each for each in self.checkpoints.edits(last.tree, tree) if _change_time(root / each.path) <= ended
            ]
            edits = [each for each in edits if each.before or each.path not in self.checkpoints.ignored]
            edits = [each for each in edits if each.after or not os.path.lexists(root / each.path)]
            if _was_waiting_for_model(journal.this_turn()):
                edits = []
            tree = self.checkpoints.blend(last.tree, tree, {edit.path for edit in edits})
            unsure = () if _was_in_a_call(journal.this_turn()) else tuple(edit.path for edit in edits)
            self._record_end(Checkpoint(tree, "end", self._as_changes(edits), unsure=unsure))

    def close(self) -> None:
        self.checkpoints.cancel()
        if self._first_snapshot:
            self._first_snapshot.exception()
            self._discard_history()
        self.checkpoints.close()

    def _take_first_snapshot(self) -> str:
        tree = self.checkpoints.begin()
        self._discard_history()
        self._repositories = self.checkpoints.repositories()
        self._history_mark = history.mark_of(self._repositories)
        self._save_history()
        return tree

    def _save_history(self) -> None:
        history.save(self._repositories, self.checkpoints.history_mirror, self._history_copy)

    def _record_start(self) -> None:
        self.prepare(delay=0)
        assert self._first_snapshot
        cancelling.wait_for_any([self._first_snapshot])
        starting, self._first_snapshot = self._first_snapshot, None
        with _stopping_on_failure():
            self._last_tree = starting.result()
        self._journal.record(Checkpoint(self._last_tree, "start", from_root=self._is_from_root()))

    def _snapshot(
        self, take: Callable[[], str], at: Literal["boundary", "end"] = "boundary", just_covered: str = ""
    ) -> None:
        assert self._last_tree
        with _stopping_on_failure():
            tree = take()
            edits, lost = self.checkpoints.edits(self._last_tree, tree), self.checkpoints.lost()
        edits = [edit for edit in edits if edit.before or edit.path != just_covered]
        own = [] if self._writer == Author.OTHERS else self._claims.unclaimed(edits)
        if own:
            self._claims.claim(own)
        self._claims.forget_earlier()
        changes, moved_in = self._as_changes(own), self.checkpoints.moved_in(own, lost)
        others = {edit.path for edit in self.checkpoints.edits(self._last_tree, tree)} - {edit.path for edit in own}
        event = Checkpoint(
            tree,
            at,
            changed=changes if self._writer in (Author.MODEL, Author.JOB) else (),
            by_check=changes if self._writer == Author.CHECK else (),
            by_others=tuple(sorted(others & changed_paths(self._journal.this_turn()))) if others else (),
            lost=() if self._writer == Author.OTHERS else lost,
            unsure=tuple(edit.path for edit in own if self._writer == Author.JOB),
            moved_in=moved_in,
            from_root=self._is_from_root(),
        )
        if news := [edit.path for edit in edits if edit.path in others and edit.path not in self.checkpoints.ignored]:
            self._journal.record(Info(f"Changed meanwhile, but not by the model: {first_few(news, 10)}"))
        if at == "end":
            self._record_end(event)
        elif tree != self._last_tree or event.lost:
            self._journal.record(event)
        self._last_tree = tree

    def _is_from_root(self) -> bool:
        return self.checkpoints.location.cwd != self.checkpoints.location.start

    def _as_changes(self, edits: Sequence[Edit]) -> tuple[FileChange, ...]:
        """Describes new edits. A copy of a secret file counts as ignored, so no diff, patch or commit holds it."""
        root = self.checkpoints.git.folder
        self.checkpoints.ignored |= {
            edit.path for edit in edits if self._is_secret_copy(root / edit.path, not edit.before)
        }
        return tuple(map(self.checkpoints.change, edits))

    def _record_end(self, event: Checkpoint) -> None:
        """Records the turn's last checkpoint, and warns of damage to git's history.

        The diff is stored now, since only now is it known which secrets to leave out.
        """
        events, diff_file, kept = [*self._journal.events, event], None, ""
        start = max(index for index, each in enumerate(events) if isinstance(each, Checkpoint) and each.at == "start")
        with suppress(GitError, OSError, UsageError):
            edits = _without_ignored(self.checkpoints.net(self._edits(events, start, False)), events)
            if patch := self.checkpoints.patch(edits, binary=False):
                diff_file = self._journal.store(patch.decode(errors="replace"))
        if damage := history.damage(self._history_copy):
            kept = self._history_copy.rename(f"{self._history_copy}-{len(events)}").name
        self._discard_history()
        self._journal.record(replace(event, diff_file=diff_file, history=kept))
        if doubted := _never_surely_the_models(events[start:]):
            self._journal.warn(f"Listed as the model's changes, though they may be yours: {first_few(doubted, 10)}")
        if damage:
            self._journal.warn(f"{'; '.join(damage)}. `hicode undo {self._journal.log.id}` brings that back.")

    @property
    def _history_copy(self) -> Path:
        return self._journal.log.folder / HISTORY_COPIES

    def _discard_history(self) -> None:
        shutil.rmtree(self._history_copy, ignore_errors=True)

    # Reading the changes

    def edits_since(self, start: int, with_the_checks: bool = False) -> list[Edit]:
        """Returns the model's changes after event `start` and the user's undoing of them, oldest first."""
        return self._edits(self._journal.events, start, with_the_checks)

    def take_back(self, edits: Sequence[Edit], start: int, everything: bool = False) -> Reverted:
        """Takes back edits that were made after event `start`. Undo, rewind and failed attempts all come here.

        Only what is known to be the model's is taken back unasked, and nothing is deleted whose content is stored
        nowhere. With `everything`, the user has asked for the changes that may be their own too.
        """
        events, git = self._journal.events, self.checkpoints.git
        taken = [(index, event) for index, event in enumerate(events) if isinstance(event, Checkpoint)]
        arrivals, unsure = set[Edit](), set[Edit]()
        for (_, earlier), (index, event) in pairwise(taken):
            doubted = set() if everything else {*event.unsure, *(change.path for change in event.by_check)}
            if index > start and (doubted or event.moved_in):
                made = self.checkpoints.edits(earlier.tree, event.tree)
                arrivals |= {edit for edit in made if edit.path in event.moved_in}
                unsure |= {edit for edit in made if edit.path in doubted}
        return revert(git.folder, git, edits, events[start].time, arrivals, unsure)

    def net_since(self, start: int) -> list[Edit]:
        """Returns one edit for each file that the model has left changed since event `start`."""
        return self.checkpoints.net(self.edits_since(start))

    def so_far(self, with_the_checks: bool = False) -> tuple[FileChange, ...]:
        """Returns this turn's changes.

        `with_the_checks` adds the user's files that only the check rewrote or removed.
        """
        start = self._journal.turn_start()
        edits = {edit.path: edit for edit in self.net_since(start)}
        if with_the_checks:
            edits = {
                edit.path: edit for edit in self.checkpoints.net(self.edits_since(start, True)) if edit.before
            } | edits
        ignored = ignored_paths(self._journal.events)
        return tuple(replace(self.checkpoints.change(edits[path]), ignored=path in ignored) for path in sorted(edits))

    def unrecorded(self) -> list[str]:
        """Returns the files that differ from the last snapshot, for when a new one has failed."""
        with suppress(GitError, OSError):
            return self.checkpoints.unrecorded()
        return []

    def for_git(self, start: int | None = None) -> list[Edit]:
        """Returns the edits that a patch or commit can hold: those of this turn, or those since event `start`."""
        edits = self.net_since(self._journal.turn_start() if start is None else start)
        return _without_ignored(edits, self._journal.events)

    def patch(self, paths: Collection[str] | None = None, binary: bool = True, start: int | None = None) -> bytes:
        with _stopping_on_failure():
            edits = [edit for edit in self.for_git(start) if paths is None or edit.path in paths]
            return self.checkpoints.patch(edits, binary)

    def _edits(self, events: Sequence[Event], start: int, with_the_checks: bool) -> list[Edit]:
        """Collects the edits that the events after `start` record.

        Once the model has changed a file, what the check does to it counts too, such as formatting it.
        """
        edits: list[Edit] = []
        tree, touched = "", set[str]()
        for index, event in enumerate(events):
            if isinstance(event, Checkpoint):
                touched = set() if event.at == "start" else touched | {change.path for change in event.changed}
                paths = touched - set(event.by_others) | {change.path for change in event.by_check if with_the_checks}
                if index > start and paths:
                    try:
                        edits += [edit for edit in self.checkpoints.edits(tree, event.tree) if edit.path in paths]
                    except GitError as error:
                        raise UsageError(f"This session's checkpoints cannot be read: {error}") from None
                tree = event.tree
            elif isinstance(event, Restored) and index > start:
                edits += event.edits
        return edits


def changes_files(event: Event) -> bool:
    """Whether the event records a change by the model."""
    return bool((isinstance(event, Checkpoint) and event.changed) or (isinstance(event, ToolResult) and event.change))


def changed_paths(events: Sequence[Event]) -> set[str]:
    """Returns the paths that the model changed in these events."""
    paths = {change.path for event in events if isinstance(event, Checkpoint) for change in event.changed}
    return paths | {event.change.path for event in events if isinstance(event, ToolResult) and event.change}


def ignored_paths(events: Sequence[Event]) -> set[str]:
    taken = [event for event in events if isinstance(event, Checkpoint)]
    return {change.path for event in taken for change in event.changed + event.by_check if change.ignored}


def _never_surely_the_models(events: Sequence[Event]) -> list[str]:
    """Returns the paths, other than ignored ones, that changed only while the user may have been at work."""
    taken = [event for event in events if isinstance(event, Checkpoint)]
    sure = {change.path for event in taken for change in event.changed if change.path not in event.unsure}
    return sorted({path for event in taken for path in event.unsure} - sure - ignored_paths(events))


def _without_ignored(edits: list[Edit], events: Sequence[Event]) -> list[Edit]:
    ignored = ignored_paths(events)
    return [edit for edit in edits if edit.path not in ignored]


def _was_waiting_for_model(turn: Sequence[Event]) -> bool:
    """Whether the turn was killed while it waited for the model: all calls had ended, and none had left a job."""
    if any(isinstance(event, Result) for event in turn):  # the turn was not killed; a snapshot failed
        return False
    replies = [event for event in turn if isinstance(event, Reply)]
    results = [event for event in turn if isinstance(event, ToolResult)]
    has_jobs = any(result.command and result.exit_code is None for result in results)
    answered = {result.call_id for result in results}
    return (
        bool(replies and replies[-1].calls) and not has_jobs and all(call.id in answered for call in replies[-1].calls)
    )


def _was_in_a_call(turn: Sequence[Event]) -> bool:
    """Whether the turn was killed during one of the model's calls, or ended because a snapshot failed."""
    answered = {event.call_id for event in turn if isinstance(event, ToolResult)}
    calls = {call.id for event in turn if isinstance(event, Reply) for call in event.calls}
    return bool(calls - answered) or any(isinstance(event, Result) for event in turn)


@contextmanager
def _stopping_on_failure() -> Iterator[None]:
    try:
        yield
    except (GitError, OSError) as error:
        raise Stop("limit", f"Cannot take a checkpoint of the workspace: {error}.") from None


def _change_time(path: Path) -> float:
    """Returns when a file last changed, or for one that is gone, when its folder did."""
    return next(each for each in (path, *path.parents) if os.path.lexists(each)).lstat().st_ctime
