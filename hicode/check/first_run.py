"""The run of the check that later work is compared with. If it is slow, the model starts without it."""

import time

from hicode.check import telling
from hicode.check.cases import Case
from hicode.check.command import Check
from hicode.check.runs import WHOLE, Runs, Scope, files_state
from hicode.check.suite import Ran, SuiteRun
from hicode.check.work import Work
from hicode.events import Info, Notice, ToolResult
from hicode.session.changes import Author
from hicode.session.context import Context
from hicode.text.prompts import notice

PATIENCE_SECONDS = 20


class FirstRun:
    def __init__(self, check: Check, context: Context, is_read_only: bool) -> None:
        self._check, self._context, self._journal = check, context, context.journal
        self._is_read_only = is_read_only
        self._runs: Runs  # those of the command that was last started
        self._running: SuiteRun | None = None
        self._copied_at: object = None  # the state of the files, if the copy is of them as they were then
        self._told: dict[str, Case] = {}

    @property
    def is_running(self) -> bool:
        return self._running is not None

    def is_on_these_files(self) -> bool:
        return self.is_running and self._copied_at == files_state(self._context)

    def failures(self) -> list[Case]:
        """Returns the failures that a run in the background has found so far."""
        if not self._running:
            return []
        return list((self._told | {case.name: case for case in telling.failures(self._running.cases())}).values())

    def progress(self) -> str:
        running = self._running
        return (running.progress() or "running") if running and not running.is_over else ""

    def begin(self) -> None:
        """Runs the check, if there is one, and tells the model what it has found by the time that patience ends."""
        if hint := self._check.hint():
            self._journal.warn(hint)
        if not (runs := self._check.ready()):
            return
        self._runs, self._told, self._copied_at = runs, {}, None
        if not (ran := runs.cached()):
            deadline = time.monotonic() + PATIENCE_SECONDS
            self._running = runs.start(WHOLE, is_first=True)
            if not self._running.wait(deadline - time.monotonic()):
                runs.is_slow = True
                self._journal.record(Info(f"The check goes on in the background ({self.progress()})."))
                self._tell("first-check-running", self._running.cases(), None)
                return
            ran = self.finish()
        if ran:
            self._tell_all(ran, "first-check-passed", "first-check-failed")

    def run_for_user(self) -> bool:
        """Runs the check to its end because the user asked. Returns whether there is one."""
        if not (runs := self._check.ready()):
            return False
        self._runs, ran = runs, runs.run_afresh(Scope("user"))
        if is_usable := self._check.keep_if_usable(ran):
            self._tell_all(runs.remember(ran), "check-passes", "check-fails")
        return is_usable

    def tell_news(self) -> None:
        """Tells the model what a run in the background has found since it was last told."""
        if self._running and self._running.is_over:
            if ran := self.finish():
                counts = f", with {len(ran.tests.failed)} failing and {ran.tests.passed_count} passing"
                self._tell_more(ran.cases, ran, f"has ended{counts if ran.checked.tests else ''}")
        elif self._running and any(case.name not in self._told for case in self.failures()):
            self._journal.record(Info(f"The check in the background: {self.progress()}."))
            self._tell_more(self._running.cases(), None, "is still running, and has found more")

    def move_to_a_copy(self) -> None:
        """Starts a run on the user's files again in a copy of the starting ones, since the model is about to write."""
        running = self._running
        if self._is_read_only or not (running and running.in_place):
            return
        if running.is_over:
            self.tell_news()
            return
        self.stop()
        work = Work(self._context.changes, self._journal.events, self._runs.command)
        self._copied_at = None if work.edits else files_state(self._context)
        self._running = self._runs.start(Scope("baseline", tree=work.start()), is_first=True)

    def finish_if_in_place(self) -> None:
        """Waits for a run that is still on the user's files. The model has changed none of them, so its end decides."""
        if self._running and self._running.in_place:
            self.finish()

    def finish(self) -> Ran | None:
        """Waits for the run, and returns it unless there was none or the check proved unusable."""
        if not (running := self._running):
            return None
        running.wait()
        self._running = None
        ran = self._runs.finish(running)
        if not self._check.keep_if_usable(ran):
            return None
        if running.in_place or self._copied_at:
            self._runs.remember(ran, state=None if running.in_place else self._copied_at)
        return ran

    def stop(self) -> None:
        running, self._running = self._running, None
        if running:
            running.stop()
            if running.in_place:
                self._context.changes.switch_writer(Author.OTHERS)

    def _tell_all(self, ran: Ran, if_passing: str, if_failing: str) -> None:
        self._told = {}
        if ran.checked.exit_code == 0 and not ran.tests.failed:
            self._journal.record(Notice("check", notice(if_passing, command=ran.checked.command)))
        else:
            self._tell(if_failing, ran.cases, ran)

    def _tell_more(self, cases: list[Case], ran: Ran | None, state: str) -> None:
        self._tell("check-found-more", cases, ran, is_late=True, state=state)

    def _tell(self, template: str, cases: list[Case], ran: Ran | None, is_late: bool = False, **values: str) -> None:
        """Tells the failures that the model has not heard of, be it from this run or from one of its own."""
        turn = self._journal.this_turn() if is_late else []
        own = (event.tests for event in turn if isinstance(event, ToolResult) and event.tests)
        known = {*self._told, *(name for tests in own for name in (*tests.failed, *tests.passed))}
        news = [case for case in telling.failures(cases) if case.name not in known]
        allowed = [case.name for case in news if self._check.may_fail(case.name)]
        groups = {"Failing": [case for case in news if case.name not in allowed]}
        explain = telling.watching(self._runs, cases, with_history=not self._told)
        self._told |= {case.name: case for case in telling.failures(cases)}
        if is_late and self._context.changes.so_far():
            explain = telling.errors_only  # the files are no longer those that ran
        if news or ran or not is_late:
            named, command = {telling.ALLOWED: allowed}, self._check.command
            has_details = ran and (news or not self._told)
            self._journal.record(
                telling.failure_notice(
                    self._context,
                    template,
                    groups,
                    ran if has_details else None,
                    named,
                    explain,
                    command=command,
                    **values,
                )
            )
