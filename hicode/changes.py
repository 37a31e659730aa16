"""What a turn has changed on disk, by whatever tool."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Literal

from hicode.events import Checkpoint, FileChange, ToolResult
from hicode.interrupts import Stop, shielded
from hicode.journal import Journal
from hicode.memory.summary import net_changes
from hicode.workspace.checkpoints import Checkpoints
from hicode.workspace.git import GitError


class Changes:
    def __init__(self, checkpoints: Checkpoints, journal: Journal) -> None:
        self.checkpoints = checkpoints
        self._journal = journal
        self._starting: Future[str] | None = None
        self.first: str | None = None
        self.last: str | None = None
        self._touched: set[str] = set()
        self._may_differ = False
        self._turn_start = 0

    def new_turn(self) -> None:
        self.first = self.last = None
        self._touched = set()
        self._turn_start = len(self._journal.events)
        if self._starting and self._starting.done():
            self._starting = None

    def prepare(self) -> None:
        """Start on the turn's first checkpoint while the model thinks."""
        if self._starting is None and self.first is None:
            self._starting = _in_background(self.checkpoints.begin)

    def before_writing(self) -> None:
        self._may_differ = True
        if self.first is None:
            self.prepare()
            assert self._starting
            self._record(self._starting.result, "start")
            self._starting = None

    def checkpoint(self, at: Literal["boundary", "end"]) -> None:
        if self.first and (self._may_differ or at == "end"):
            with shielded():
                self._record(self.checkpoints.take, at)
                self._may_differ = False

    def after_check(self) -> None:
        """The reports and caches that the check leaves behind are not the model's work."""
        if self.first:
            with shielded():
                self._record(self.checkpoints.take, "boundary", by_check=True)

    def so_far(self) -> tuple[FileChange, ...]:
        changes = self.checkpoints.changes(self.first, self.last) if self.first and self.last else ()
        return tuple(change for change in changes if change.path in self._touched) + self.uncovered()

    def uncovered(self) -> tuple[FileChange, ...]:
        """What the file tools changed in files that git ignores, and so no checkpoint holds."""
        results = [event for event in self._journal.events[self._turn_start :] if isinstance(event, ToolResult)]
        changes = net_changes(result.change for result in results if result.change)
        unseen = [change for change in changes if change.path not in self._touched]
        ignored = self.checkpoints.not_covered([change.path for change in unseen])
        return tuple(change for change in unseen if change.path in ignored)

    def patch(self) -> bytes:
        return self.checkpoints.patch(self.first, self.last, self._touched) if self.first and self.last else b""

    def close(self) -> None:
        self.checkpoints.cancel()
        if self._starting:
            self._starting.exception()
        self.checkpoints.close()

    def _record(self, take: Callable[[], str], at: Literal["start", "boundary", "end"], by_check: bool = False) -> None:
        try:
            tree = take()
            changed = self.checkpoints.changes(self.last, tree) if self.last and not by_check else ()
        except (GitError, OSError) as error:
            raise Stop("limit", f"Cannot take a checkpoint of the workspace: {error}.") from None
        self.first, self.last = self.first or tree, tree
        self._touched |= {change.path for change in changed}
        self._journal.record(Checkpoint(tree, at, changed))


def _in_background(work: Callable[[], str]) -> Future[str]:
    """Unlike an executor's, this thread does not hold up the exit."""
    future: Future[str] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
