"""The runs that it takes to know how the work stands. It is the same on the user's files and on a frozen copy."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from hicode.check import comparison, one_tree
from hicode.check.cases import Case, Selection, parent_of
from hicode.check.comparison import Evidence, Finding
from hicode.check.flakes import Flakes
from hicode.check.runners import starting
from hicode.check.runs import Runs, Scope
from hicode.check.suite import Ran, unaltered
from hicode.check.work import Work
from hicode.events import Checked, Verdict
from hicode.text.strings import counted

HEAD_START_SECONDS = 6  # for the tests that reach the change, or a quarter of the suite's time if that is more


@dataclass(frozen=True)
class Examined:
    finding: Finding
    ran: Ran  # the run that decided
    evidence: Evidence | None = None  # none unless all tests have run, on the right code


@dataclass(frozen=True)
class Examination:
    runs: Runs
    work: Work
    flakes: Flakes
    baseline: Checked | None  # a run of all tests on the starting files, if there has been one
    seen_failing: Collection[str]
    allow_failing: tuple[str, ...]

    def early(self, reaching: Selection) -> Examined | None:
        """Runs these tests ahead of the suite, and returns what the work has broken among them, if anything.

        A test may need those that come before it, so it must do better in the same company on the starting files.
        Even so, this is a warning and no verdict.
        """
        runs = self.runs
        if not runs.can_select(reaching):
            return None
        seconds = max(HEAD_START_SECONDS, (runs.pace.seconds or 0) / 4)
        ran = runs.run_briefly(Scope("reach", reaching, unaltered), seconds)
        old = self.baseline.tests.failed if self.baseline and self.baseline.tests else ()
        failed = Selection(tuple(name for name in _names(ran.cases, "failed") if name not in old))
        if not runs.can_select(failed):
            return None
        names = failed.names
        if files := self._from_the_start(reaching.files):
            before = runs.run_briefly(Scope("before", Selection(files=files), self.work.start()), seconds)
            if before.tests.failed or not before.checked.tests:  # else a test that is new counts too
                passed = set(_names(before.cases, "passed"))
                names = tuple(name for name in names if parent_of(name) in passed)
        if not names:
            return None
        again = runs.run_briefly(Scope("retry", Selection(names), unaltered), seconds)
        if not (names := tuple(name for name in names if name in again.tests.failed)) or self.other_copy(again):
            return None
        verdict = Verdict(runs.command, passed=False, newly_failing=names)
        return Examined(Finding("failed", f"The change breaks {counted(len(names), 'test')}.", verdict), again)

    def other_copy(self, ran: Ran) -> Examined | None:
        """Fails a run that loaded other code than the workspace's. That is for the user to mend, not the model."""
        if not (copies := self.runs.loaded_elsewhere(sorted(self.work.paths), ran)):
            return None
        command, path = self.runs.command, min(copies)
        reason = (
            f"The check `{command}` does not test this workspace: it loads {copies[path]}, not {path}. "
            "Install the project here (for Python as editable, in an environment of its own), or set PYTHONPATH."
        )
        return Examined(Finding("failed", reason, Verdict(command, passed=False)), ran)

    def whole(self, ran: Ran) -> Examined:
        """Takes a run of all tests, and makes the other runs that its verdict depends on."""
        baseline = self.baseline or self._late_baseline(ran)
        last = self.flakes.without_flaky(self.runs, baseline, ran)
        evidence = self.evidence(baseline, last)
        if half := self.work.old_tests:
            old = self.runs.run(Scope("old_tests", half.selection, half.alteration))
            evidence = replace(
                evidence,
                old_tests=old.checked,
                old_tests_were_all=not old.narrowed,
                old_tests_reached={case.name for case in old.cases},
                outlived=one_tree.outlived(old.cases, last.cases),
                changed_tests=half.paths,
                only_configuration_changed=not half.has_tests,
            )
        finding = comparison.compare(evidence)
        if finding.outcome in ("verified", "no_worse"):
            self.runs.roster.keep(last.tests)
        return Examined(finding, last, evidence)

    def reproduced(self, examined: Examined) -> tuple[str, ...]:
        """Runs the new tests on the starting code, and returns those that show the fix."""
        last, half = examined.ran, self.work.proof
        if not (examined.evidence and half and (last.tests.passed or last.checked.exit_code == 0)):
            return ()
        proof = self.runs.run(Scope("proof", half.selection, half.alteration))
        return comparison.reproduced(examined.evidence, proof.checked, half.paths)

    def evidence(self, baseline: Checked, last: Ran) -> Evidence:
        crashed = any(re.search(r"(?m)^\s*panic: ", case.detail) for case in last.cases)  # as Go's tests do
        evidence = Evidence(baseline, last.checked, self.seen_failing, tuple(self.flakes.flaky), self.allow_failing)
        return replace(evidence, passed_subtests=last.passed_subtests, crashed=crashed)

    def _late_baseline(self, last: Ran) -> Checked:
        """Makes up for a missing first run, in a copy of the starting files, as far as the verdict depends on it."""
        if not self.work.edits:
            return last.checked
        return self._short_baseline(last) or self.runs.run_afresh(Scope("baseline", tree=self.work.start())).checked

    def _short_baseline(self, last: Ran) -> Checked | None:
        """Returns what can stand for a run of all tests on the starting files, or None where that would leave doubt.

        A change to the code alone can make tests vanish, as when they are made from a table in it. Python's runners
        can be asked for those. With any other, only the roster tells of them.
        """
        runs, work, tests = self.runs, self.work, last.tests
        roster, finds_vanished = runs.roster.names(), starting.only_python_runners(runs.command)
        no_longer_passing = roster.union(map(parent_of, self.seen_failing)).difference(tests.passed)
        all_pass = last.checked.exit_code == 0 and tests.passed and not (tests.failed or tests.skipped)
        if roster and all_pass and not (no_longer_passing or work.old_tests or work.proof):
            return last.checked
        selection = self._old_results_that_matter(last)
        if not ((roster or finds_vanished) and selection and runs.can_select(selection)):
            return None
        before = runs.run(Scope("before", selection, work.start()))
        if not before.checked.tests:
            return None
        # A test that fails only apart from the others must not count as fixed.
        may_fail_only_apart = set(before.tests.failed).intersection(tests.passed).difference(self.seen_failing)
        not_reached = (roster & no_longer_passing) - {parent_of(case.name) for case in before.cases}
        return None if may_fail_only_apart or (not_reached and not finds_vanished) else before.checked

    def _old_results_that_matter(self, last: Ran) -> Selection | None:
        """Selects the tests that do not pass now, have failed in the work, or were changed; or None, for all tests."""
        tests, half = last.tests, self.work.old_tests
        # Apart from the others a test may fail for that reason alone, and so get an excuse.
        may_be_excused = any(comparison.is_allowed(name, self.allow_failing) for name in tests.failed)
        if may_be_excused or not tests.passed or (half and not half.selection):
            return None
        names = self._from_the_start([*tests.failed, *tests.skipped, *sorted(self.seen_failing)])
        names = names or self._from_the_start(tests.passed)[:1]  # a selection cannot be empty
        return Selection(names, half.paths if half else (), all_but=tests.passed)

    def _from_the_start(self, names: Iterable[str]) -> tuple[str, ...]:
        """Leaves out the files that the work added, and their tests. A runner may count a missing file as failed."""
        added = {edit.path for edit in self.work.edits if not edit.before}
        return tuple(name for name in dict.fromkeys(names) if name.partition("::")[0] not in added)


def _names(cases: list[Case], status: str) -> list[str]:
    return [case.name for case in cases if case.status == status]
