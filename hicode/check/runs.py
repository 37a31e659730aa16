"""Runs of one check command: each is recorded, and none is repeated on the same files."""

import hashlib
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hicode.check import one_tree, watching
from hicode.check.cases import Case, Selection
from hicode.check.pace import Pace
from hicode.check.roster import Roster
from hicode.check.running import TestRun
from hicode.check.suite import Alteration, CannotCopy, Ran, SuiteRun, shell_in, unaltered
from hicode.check.watching import Trace
from hicode.events import Activity, Checked, Edit, Result, ToolResult, Tried
from hicode.session.changes import Author
from hicode.session.context import Context
from hicode.session.store import state_home
from hicode.workspace.twin import fingerprint, twin_of

SLOW_SECONDS = 5  # below this, running some of the tests first saves nothing


@dataclass(frozen=True)
class Scope:
    """Which tests run on which files. By default it is all tests, on the user's files."""

    purpose: str = ""  # as the event records it
    selection: Selection | None = None
    tree: Alteration | None = None  # how a copy is to differ from the user's files


WHOLE = Scope()


def files_state(context: Context) -> object:
    """Returns a value that changes whenever the check's result may. An install can go outside the workspace."""
    commands = (event.command or "" for event in context.journal.events if isinstance(event, ToolResult))
    installs = sum(bool(re.search(r"\binstall\b", command)) for command in commands)
    moment = (
        context.journal.log.folder,
        sum(isinstance(each, ToolResult | Checked | Result) for each in context.journal.events),
    )
    return fingerprint(context.files.location.root, state_home(), moment), installs


class Runs:
    def __init__(self, command: str, context: Context, timeout: float) -> None:
        self.command = command
        kept = context.journal.log.workspace / f"check-{hashlib.sha256(os.fsencode(command)).hexdigest()[:16]}"
        self.pace, self.roster = Pace(kept.with_suffix(".seconds")), Roster(kept.with_suffix(".tests"))
        self.is_slow = (self.pace.seconds or 0) > SLOW_SECONDS
        self._context, self._journal, self.timeout = context, context.journal, timeout
        self._cache: dict[str, tuple[object, Ran]] = {}  # by purpose: the state of the files, and the run on them
        self._last_written: set[str] = set()
        self._outputs: set[str] = set()  # files that changed during two runs in a row, so the check writes them

    @property
    def is_quick(self) -> bool:
        """Whether the suite is known to take a few seconds at most."""
        return self.pace.seconds is not None and not self.is_slow

    def run(self, scope: Scope = WHOLE) -> Ran:
        """Returns the result on the files as they are, and runs the tests only if it is not known."""
        return self.cached(scope.purpose) or self.remember(self.run_afresh(scope), scope.purpose)

    def run_afresh(self, scope: Scope = WHOLE) -> Ran:
        return self.finish(self.start(scope, is_first=scope.purpose in ("user", "baseline")))

    def run_unrecorded(self, scope: Scope, seconds: float) -> Ran:
        planned = Tried(self.command, None, False, purpose=scope.purpose)
        return self._launch(planned, scope, seconds).result()

    def run_briefly(self, scope: Scope, seconds: float) -> Ran:
        """Runs tests in a copy for a limited time. A run that was cut short is not recorded."""
        ran = self.run_unrecorded(scope, seconds)
        return ran if ran.checked.exit_code is None else self.record(ran)

    def watch(self, failing: Sequence[Case], cases: Sequence[Case]) -> Sequence[Trace]:
        """Returns what some of these failing tests execute, and some passing ones. Nothing else comes of that run."""
        selection = watching.sample(failing, cases)
        if not (selection.watched and self.can_select(selection)):
            return ()
        try:
            return self.run_unrecorded(Scope("watch", selection, unaltered), watching.SECONDS).traces
        except CannotCopy:
            return ()

    def cached(self, purpose: str = "") -> Ran | None:
        """Returns the last run for this purpose, if no file has changed since."""
        state, ran = self._cache.get(purpose, (None, None))
        return ran if ran and state == self._state() else None

    def latest_whole(self) -> Ran | None:
        """Returns the last run of all tests, whatever has changed since."""
        return self._cache.get("", (None, None))[1]

    def remember(self, ran: Ran, purpose: str = "", state: object = None) -> Ran:
        self._cache[purpose] = state or self._state(), ran
        return ran

    def loaded_elsewhere(self, changed: Sequence[str], ran: Ran) -> dict[str, Path]:
        return one_tree.loaded_elsewhere(self._context.files.location.root, changed, ran.loaded)

    def unchecked_since(self, tree: str, work: Collection[str]) -> list[str]:
        """Returns the files that are no longer as in this checkpoint. If there are any, no result stands."""
        changes = self._context.changes
        changes.switch_writer(Author.OTHERS)
        paths = one_tree.unchecked(self._edits_since(tree), work, self._outputs | changes.checkpoints.ignored)
        if paths:
            self._cache = {purpose: (None, each) for purpose, (_, each) in self._cache.items()}
        return paths

    def _edits_since(self, tree: str) -> list[Edit]:
        return self._context.changes.checkpoints.edits(tree, one_tree.latest_tree(self._journal.events))

    def can_select(self, selection: Selection) -> bool:
        shell = self._context.shell
        return TestRun(self.command, shell, shell.capture(1), selection).narrowed

    def start(self, scope: Scope, is_first: bool) -> SuiteRun:
        """Starts a run in the background. `is_first` marks one that later work is compared with."""
        kind = Checked if scope.purpose in ("", "user", "baseline") else Tried
        return self._launch(kind(self.command, None, is_first, purpose=scope.purpose), scope, self.timeout)

    def finish(self, run: SuiteRun) -> Ran:
        """Waits for a run that was started, and records it."""
        ran = run.result()
        if run.in_place:
            self._context.changes.switch_writer(Author.OTHERS)
            written = {edit.path for edit in self._edits_since(ran.tree)}
            self._outputs |= written & self._last_written
            self._last_written = written
        return self.record(ran)

    def record(self, ran: Ran) -> Ran:
        ran = replace(ran, checked=self._journal.record(ran.checked))
        if ran.checked.exit_code and (hint := self._context.shell.sandbox.explain(ran.capture.tail)):
            self._journal.warn(hint)
        self._note_pace(ran.checked)
        return ran

    def _note_pace(self, run: Checked) -> None:
        if not isinstance(run, Tried):
            self.pace.note(run)
            self.is_slow = max(run.seconds, self.pace.seconds or 0) > SLOW_SECONDS

    def _state(self) -> object:
        return files_state(self._context)

    def _launch(self, planned: Checked, scope: Scope, seconds: float) -> SuiteRun:
        context, copy = self._context, None
        if scope.tree:
            self._journal.tell(Activity("copying the workspace"))
            twin = twin_of(context.files.location, context.shell.sandbox.temporary, state_home())
            copy = shell_in(context, twin, scope.tree)
        else:
            context.changes.switch_writer(Author.CHECK)
        return SuiteRun(context, planned, seconds, scope.selection, copy, self._journal.tell)
