"""The check that goes on after its turn. All here runs in the session's thread, and records what an errand finds."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from hicode.check import one_tree, telling
from hicode.check.cases import Selection
from hicode.check.command import Check
from hicode.check.comparison import Finding
from hicode.check.digest import digest
from hicode.check.errand import Errand
from hicode.check.examination import Examination, Examined
from hicode.check.file_kinds import is_source
from hicode.check.flakes import Flakes
from hicode.check.frozen import FrozenRuns
from hicode.check.wording import listed_tests, turn_words
from hicode.events import Activity, Checked, Info, Judged, Notice, UserMessage
from hicode.memory.turns import awaiting_verdict, turns_of
from hicode.session.changes import Author
from hicode.session.context import Context
from hicode.session.store import state_home
from hicode.text.prompts import notice
from hicode.text.strings import one_line
from hicode.workspace.git.program import GitError
from hicode.workspace.twin import twin_of

Conclusion = Callable[[Finding], tuple[Finding, set[str]]]


class Background:
    def __init__(self, context: Context, check: Check, conclude: Conclusion) -> None:
        """`conclude` gives what stands of a finding, and the problems that the model is to hear of."""
        self._context, self._journal, self._check, self._conclude = context, context.journal, check, conclude
        self._errand: Errand | None = None
        self._told: set[str] = set()  # the failures that the errand has warned of
        self._writing_checks: set[str] = set()  # commands that change the work, so that a copy will not do

    @property
    def is_running(self) -> bool:
        return self._errand is not None

    def progress(self) -> str:
        errand = self._errand
        return (errand.runs.progress() or "running") if errand else ""

    def begin(self, examination: Examination, reaching: Selection) -> Errand | None:
        """Freezes the files, and starts to examine them. Returns None if the check has to run in place."""
        context = replace(self._context, shell=self._context.shell.pinned())
        live, work = examination.runs, examination.work
        if live.command in self._writing_checks:
            return None
        self._journal.tell(Activity("copying the workspace"))
        context.changes.switch_writer(Author.OTHERS)
        tree, checkpoints = one_tree.latest_tree(self._journal.events), context.changes.checkpoints
        with ExitStack() as closing:
            try:
                twin = twin_of(context.files.location, context.shell.sandbox.temporary, state_home())
                frozen = closing.enter_context(twin)
                paths = checkpoints.git.paths("ls-tree", "-r", "--name-only", tree)
            except (OSError, GitError):
                return None
            guarded = {path for path in paths if is_source(path) or path in work.paths} - checkpoints.ignored
            guarded |= set(filter(context.files.is_protected, paths))
            _ = work.old_tests, work.proof  # they read the user's files, which are still those of the turn
            apart = replace(examination, runs=FrozenRuns(live, context, frozen, guarded), flakes=Flakes(self._check))
            return Errand(context, apart, reaching, tree, closing.pop_all())

    @contextmanager
    def unless_kept(self, errand: Errand) -> Iterator[None]:
        """Stops the errand at the end of the block, unless it is to go on after the turn."""
        try:
            yield
        finally:
            if self._errand is not errand:
                self._end(errand)

    def keep(self, errand: Errand) -> bool:
        """Lets the errand go on after the turn, unless the files have changed since they were copied."""
        if self._check.runs and not self._check.runs.unchecked_since(errand.tree, errand.paths):
            self._errand, self._told = errand, set()
        return self._errand is errand

    def tell_news(self) -> None:
        """Records what the check has found since this was last called."""
        if not (errand := self._errand):
            return
        if errand.is_over:
            self._finish(errand, tells_the_model=True)
        elif (warning := errand.warning) and not self._told:
            self._told = set(names := warning.finding.verdict.newly_failing)
            broken = f"{warning.finding.reason.removesuffix('.')}: {listed_tests(names, 3)}"
            self._journal.warn(f"{turn_words(*self._turn())}, so far: {broken}. The check goes on.")
            self._tell_of(self._failures(errand, warning, self._told))

    def stop(self, why: str) -> None:
        """Ends the check. One that has its verdict already gives that, and one that a kill ended is closed too."""
        if (errand := self._errand) and errand.is_over:
            self._finish(errand, tells_the_model=False)
        elif errand:
            self._end(errand)
            self._record_no_verdict(why, *errand.runs.done)
        elif awaiting_verdict(self._journal.events) is not None:
            self._record_no_verdict(why)

    def _end(self, errand: Errand) -> None:
        self._errand = None
        errand.stop()
        if live := self._check.runs:
            live.is_slow = errand.runs.is_slow
        if errand.runs.rewritten:
            self._writing_checks.add(errand.runs.command)

    def _finish(self, errand: Errand, tells_the_model: bool) -> None:
        examined, runs = errand.outcome(), tuple(errand.runs.done)
        self._end(errand)
        if isinstance(examined, str):
            self._record_no_verdict(f"{examined} /verify runs it in place.")
            return
        if not self._check.keep_if_usable(examined.ran):
            self._record_no_verdict("No check was run.", *runs)
            return
        finding, problems = self._conclude(examined.finding)
        is_news = tells_the_model and problems - self._told and examined.evidence
        failures = self._failures(errand, replace(examined, finding=finding), problems) if is_news else None
        reason = finding.reason + ("" if errand.files_are_the_same else " The files have changed since.")
        self._journal.record(Judged(*self._turn(), finding.outcome, reason, finding.verdict, runs))
        self._tell_of(failures)
        if self._told and finding.outcome != "failed":
            self._journal.record(Notice("check", notice("check-passed-late", command=errand.runs.command)))

    def _tell_of(self, failures: Notice | None) -> None:
        if failures:
            self._journal.record(failures)
            self._journal.record(Info("The model gets these failures with its next request."))

    def _failures(self, errand: Errand, examined: Examined, problems: set[str]) -> Notice | None:
        """Words failures for the model's next request, unless the user has taken that turn back."""
        number, request = self._turn()
        if turns_of(self._journal.events)[1][number - 1].undone:
            return None
        finding, ran = examined.finding, examined.ran
        new, old = finding.verdict.newly_failing, finding.verdict.still_failing
        groups = {
            "Newly failing": telling.failures(ran.cases, [name for name in new if name in problems]),
            "Failing before too": telling.failures(ran.cases, [name for name in old if name in problems]),
        }
        return telling.failure_notice(
            self._context,
            "check-failed-late",
            groups,
            ran,
            {telling.DODGED: finding.dodged},
            digest if errand.files_are_the_same else telling.errors_only,
            command=errand.runs.command,
            request=request,
            reason=finding.reason,
        )

    def _record_no_verdict(self, why: str, *runs: Checked) -> None:
        self._journal.record(Judged(*self._turn(), "unverified", why, None, runs))

    def _turn(self) -> tuple[int, str]:
        """Returns the number and the first words of the message whose work is being checked."""
        events = self._journal.events
        messages = [event for event in events[: awaiting_verdict(events)] if isinstance(event, UserMessage)]
        return len(messages), one_line(messages[-1].text, 50)
