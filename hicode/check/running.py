"""Runs a command that may run tests, and gathers each test's result."""

import contextlib
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from hicode.check.cases import Case, Selection, tests_of
from hicode.check.digest.failures import errors_of
from hicode.check.runners import injection, junit, starting
from hicode.check.runners.output import from_output
from hicode.check.runners.records import Records, loaded_modules
from hicode.check.watching import Trace, traces_in
from hicode.events import Checked, Tests
from hicode.workspace.process.capture import Capture
from hicode.workspace.process.shell import Exit, Shell


class TestRun:
    """A command and its tests' results. With `as_typed`, the command does and prints just what it would without us."""

    __test__ = False

    def __init__(
        self, command: str, shell: Shell, capture: Capture, selection: Selection | None = None, as_typed: bool = False
    ) -> None:
        self._command, self._shell, self._capture, self._as_typed = command, shell, capture, as_typed
        self.narrowed = selection is not None and starting.can_select(command, shell.cwd, selection)
        self._selection = selection if self.narrowed else None
        self._records = Records(shell.root)
        self._late: list[Case] = []  # from JUnit or the output, which are read at the end
        self._tests: Tests | None = None
        self.traces: list[Trace] = []
        self.loaded: frozenset[tuple[str, str]] = frozenset()

    def run(self, timeout: float, on_output: Callable[[str], None], with_junit: bool = True) -> Exit:
        shell = self._shell
        if self._as_typed and not starting.may_test(self._command):
            return shell.run(self._command, self._capture, timeout, {}, on_output)
        with contextlib.ExitStack() as stack:
            scratch = tempfile.TemporaryDirectory("", "hicode-tests-", shell.sandbox.temporary, True)
            folder = Path(stack.enter_context(scratch))
            started = folder.stat().st_mtime_ns  # by the clock that stamps files, which lags
            command = injection.prepare(self._command, shell, folder, self._selection, self._as_typed, with_junit)
            stack.enter_context(self._records.following(folder))
            piped = [] if self._as_typed else stack.enter_context(junit.piped(folder / injection.PYTEST_PIPE))
            finished = shell.run(command, self._capture, timeout, {}, on_output)
            self.traces = list(traces_in(folder, shell.root))
            self.loaded = loaded_modules(folder / injection.LOADED)
        tests = self._gather(b"".join(piped), started)
        self._tests = None if finished.exit_code is None else tests
        return finished

    def cases(self) -> list[Case]:
        return [*self._records.cases(), *self._late]

    def tests(self) -> Tests | None:
        return self._tests

    def was_heard(self) -> bool:
        """Returns whether a reporter of ours was loaded, which it is not in a container or a build server."""
        return bool(self._records.heard)

    def passed_subtests(self) -> frozenset[str]:
        return frozenset(self._records.passed_subtests)

    def _gather(self, piped: bytes, started: int) -> Tests | None:
        command, root, heard = self._command, self._shell.root, self._records.heard
        documents, folder = junit.split(piped), self._shell.folder
        # A runner that has reported may have written the same as JUnit too.
        if not (heard or documents or self._as_typed) or starting.writes_junit(command, directly=heard):
            written = junit.written(command, folder, folder / self._shell.cwd.relative_to(root), started)
            documents += [each for each in written if not (heard and junit.is_pytests(each))]
        reports = [cases for each in documents if (cases := junit.parse(each, root)) is not None]
        self._late = [case for cases in reports for case in cases]
        if heard or reports:
            is_whole = not self._records.broke_off and bool(reports or self._records.ended)
            cases = self.cases()
            return replace(tests_of(cases), errors=errors_of(cases)) if is_whole else None
        if self._as_typed and not starting.only_python_runners(command):
            return None
        if tests := from_output(self._capture.lines()):
            self._late = [Case(name, "failed", unloaded=name in tests.unloaded) for name in tests.failed]
            self._late += [Case(name, "skipped") for name in tests.skipped]
            self._late += [Case(name, "passed") for name in tests.passed]
        return tests


def run_check(
    command: str, first: bool, shell: Shell, capture: Capture, timeout: float, on_output: Callable[[str], None]
) -> Checked:
    started = time.time()
    run = TestRun(command, shell, capture)
    finished = run.run(timeout, on_output)
    return Checked(command, finished.exit_code, first, round(time.time() - started, 3), run.tests())
