"""One run of the check, in a thread of its own, so that the model can work meanwhile."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from hicode import cancelling
from hicode.cancelling import Cancellation
from hicode.check.cases import Case, Selection
from hicode.check.one_tree import latest_tree
from hicode.check.runners import injection
from hicode.check.running import TestRun
from hicode.check.watching import Trace
from hicode.check.wording import check_words
from hicode.errors import ToolError
from hicode.events import Activity, Checked, Tests
from hicode.session.context import Context
from hicode.workspace.git.program import GitError
from hicode.workspace.process.capture import Capture
from hicode.workspace.process.shell import Shell
from hicode.workspace.twin import Twin

SHOWN_CHARACTERS, KEPT_CHARACTERS = 16_000, 4000
PROGRESS_SECONDS = 0.25
# Changes the files of a fresh copy, given its root.
Alteration = Callable[[Path], None]


def unaltered(root: Path) -> None:
    """Leaves a copy as it is."""


class CannotCopy(cancelling.Stop):
    """The workspace could not be copied, as when the disk is full."""


@dataclass(frozen=True)
class Ran:
    checked: Checked
    cases: list[Case]
    capture: Capture
    narrowed: bool = False
    passed_subtests: frozenset[str] = frozenset()
    traces: Sequence[Trace] = ()
    loaded: frozenset[tuple[str, str]] = frozenset()  # Python's modules, each with the folder that it came from
    tree: str = ""  # the latest checkpoint as it began
    was_heard: bool = False  # by a reporter of ours, so the tests ran where the command did

    @property
    def tests(self) -> Tests:
        return self.checked.tests or Tests()


class SuiteRun:
    """One run of the check. It starts at once, on the user's files or in the shell that `copy` yields."""

    def __init__(
        self,
        context: Context,
        planned: Checked,
        timeout: float,
        selection: Selection | None,
        copy: AbstractContextManager[Shell] | None,
        show: Callable[[Activity], object],
    ) -> None:
        self.in_place, self._show = copy is None, show
        self.capture = context.shell.capture(SHOWN_CHARACTERS)
        self._context, self._planned = context, planned
        self._tree = latest_tree(context.journal.events)
        self._cancellation, self._closing = Cancellation(), ExitStack()
        self._shell = self._closing.enter_context(copy) if copy else context.shell
        self._selection = selection
        self._run = self._new_run()
        self._pending = cancelling.in_background(lambda: self._work(timeout))

    @property
    def is_over(self) -> bool:
        return self._pending.done()

    def cases(self) -> list[Case]:
        """Returns the tests' results so far, with a copy's paths turned into the user's."""
        cases, seen, real = self._run.cases(), str(self._shell.root), str(self._context.shell.root)
        return cases if seen == real else [replace(case, detail=case.detail.replace(seen, real)) for case in cases]

    def progress(self) -> str:
        statuses = [case.status for case in self._run.cases()]
        return f"{statuses.count('passed')} passed, {statuses.count('failed')} failed" if statuses else ""

    def wait(self, seconds: float = float("inf")) -> bool:
        """Waits while showing the user its progress, and returns whether the run is over."""
        end = time.monotonic() + seconds
        while not self.is_over and (left := end - time.monotonic()) > 0:
            label = " · ".join(
                filter(None, [f"{check_words(self._planned)}: {self._planned.command}", self.progress()])
            )
            self._show(Activity(label, self.capture.tail))
            cancelling.wait_for_any([self._pending], min(left, PROGRESS_SECONDS))
        return self.is_over

    def result(self) -> Ran:
        try:
            self.wait()
            return self._pending.result()
        finally:
            self.stop()

    def stop(self) -> None:
        self._cancellation.cancel()
        self._pending.exception()

    def _new_run(self) -> TestRun:
        return TestRun(self._shell.moved(self._planned.command), self._shell, self.capture, self._selection)

    def _work(self, timeout: float) -> Ran:
        started = time.monotonic()
        with self._closing, self._cancellation:
            try:
                exit_code = self._run.run(timeout, lambda tail: None).exit_code
                if injection.was_refused(self.capture.lines()):  # reporting must not change the result
                    self.capture = self._context.shell.capture(SHOWN_CHARACTERS)
                    self._run = self._new_run()
                    exit_code = self._run.run(timeout, lambda tail: None, with_junit=False).exit_code
            except (ToolError, OSError) as error:
                self.capture.feed(str(error).encode(errors="replace"))
                self.capture.close()
                exit_code = 126
            checked = replace(
                self._planned,
                exit_code=exit_code,
                seconds=round(time.monotonic() - started, 3),
                tests=self._run.tests(),
                output="" if exit_code == 0 else self.capture.tail[-KEPT_CHARACTERS:],
                time=round(time.time(), 3),
            )
            run = self._run
            return Ran(
                checked,
                self.cases(),
                self.capture,
                run.narrowed,
                run.passed_subtests(),
                run.traces,
                run.loaded,
                self._tree,
                run.was_heard(),
            )


@contextmanager
def shell_in(context: Context, copy: AbstractContextManager[Twin], alteration: Alteration) -> Iterator[Shell]:
    """Makes the copy, alters it, and yields a shell that works there."""
    with ExitStack() as stack:
        try:
            twin = stack.enter_context(copy)
            alteration(twin.root)
            shell = context.shell.within(twin)
        except (OSError, GitError) as error:
            raise CannotCopy(
                "limit",
                f"Cannot copy the workspace for the check: {error}. Make room, or set TMPDIR; then use --continue.",
            ) from None
        yield shell
