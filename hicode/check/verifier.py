"""Decides whether the work is done. The model's word is not enough."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from signal import SIGINT

from hicode.agent.environment import Judgement
from hicode.cancelling import Stop
from hicode.check import comparison, reach, telling
from hicode.check.background import Background
from hicode.check.cases import THE_CHECK, Selection, tests_of
from hicode.check.command import Check
from hicode.check.comparison import Finding
from hicode.check.digest.sources import ProjectFiles
from hicode.check.examination import Examination, Examined
from hicode.check.file_kinds import is_test_module
from hicode.check.first_run import FirstRun
from hicode.check.flakes import Flakes
from hicode.check.protection import covers_tests, unmatched
from hicode.check.rounds import Rounds
from hicode.check.runs import Runs, Scope, files_state
from hicode.check.suite import CannotCopy, Ran
from hicode.check.work import Work, seen_failing
from hicode.events import Checked, Notice, Unchecked, Verdict
from hicode.session.changes import changed_paths
from hicode.session.context import Context
from hicode.session.switches import only_switched
from hicode.settings import Manner, Settings
from hicode.text.prompts import notice
from hicode.text.strings import first_few

NO_CHECK = Judgement("unverified", "No check was run.")
MOST_TRIES = 3  # at a run during which the files hold still


class Verifier:
    def __init__(
        self,
        settings: Settings,
        context: Context,
        manner: Manner,
        check: Check,
        first_run: FirstRun,
        coming_state: Callable[[], str],
    ) -> None:
        """`coming_state` gives the state of the work as the prompt will have it once the subgoal is closed."""
        self._settings, self._context, self._manner = settings, context, manner
        self._check, self._first_run, self._coming_state = check, first_run, coming_state
        self._changes, self._journal = context.changes, context.journal
        self._rounds, self._untried_patterns = Rounds(), settings.protect
        self.background = Background(context, check, self._conclude_late)
        self.new_turn()

    def warn_of_idle_patterns(self) -> None:
        """Warns, the first time that it is called, of each protecting pattern that matches nothing."""
        patterns, self._untried_patterns = self._untried_patterns, ()
        for pattern in unmatched(patterns, self._context.files.location):
            self._journal.warn(f"--protect {pattern} matches no file. Patterns are as in .gitignore.")

    def new_turn(self) -> None:
        self.verdict: Verdict | None = None
        self.unchecked: Unchecked = ""
        self._rounds = Rounds(self._rounds.explained if self._manner.conversational else set())
        self._flakes = Flakes(self._check)
        self._tried_first: dict[object, set[str]] = {}  # known failures, by the state of the files that they ran on
        self._reached_at: object = None  # the state of the files that the tests near the change last ran on

    def tell_pace(self) -> None:
        """Keeps in the model's view how long a slow suite takes, so that it does not start it itself."""
        runs = self._check.runs
        if runs and runs.is_slow and runs.pace.seconds:
            text = notice("check-is-slow", command=runs.command, seconds=runs.pace.seconds)
            start = self._journal.masked(text).rpartition(str(runs.pace.seconds))[0]
            if not any(entry.kind == "notice" and start in entry.message.text for entry in self._journal.view.entries):
                self._journal.record(Notice("check", text))

    def forget_explanations(self) -> None:
        """Lets every failure go back to the model again, as when the user has chosen another check."""
        self._rounds.explained.clear()

    def judge(self) -> Judgement:
        """Judges the work, with feedback for the model if it should go on."""
        if not self._manner.conversational:  # a job could go on changing what is being checked
            self._context.shell.stop_jobs()
        self._first_run.finish_if_in_place()
        self._changes.catch_up()
        answer_stands = self._rounds.note_response(changed_paths(self._journal.events[self._rounds.sent_at :]))
        try:
            judgement = self._judge_protected() or self._judge_check()
        except Stop as stop:
            if not (self._manner.conversational and (stop.outcome, stop.signal_number) == ("interrupted", SIGINT)):
                raise
            judgement = self._leave_unchecked("stopped", "The check was stopped. /verify runs it.")
        return replace(judgement, keeps_earlier_answer=answer_stands)

    def judge_finally(self) -> Judgement:
        """Judges the work, and sends nothing back to the model."""
        self._rounds.use_up()
        return self.judge()

    def _judge_check(self) -> Judgement:
        if self._manner.conversational and not self._rounds.problems and not self._has_own_changes():
            return NO_CHECK
        if judgement := self._spare_prose():
            return judgement
        if not (runs := self._check.ready()):
            return NO_CHECK
        self.background.stop("A newer turn's check takes the place of this one's, and covers its work.")
        if judgement := self._judge_in_background(runs):
            return judgement
        if judgement := self._judge_known_failures(runs) or self._judge_reaching_tests(runs):
            return judgement
        if self._first_run.finish() and (judgement := self._judge_known_failures(runs)):
            return judgement
        if not self._check.command:  # the first run showed it to be unusable
            return NO_CHECK
        for _ in range(MOST_TRIES):
            ran = runs.run()
            if not self._check.keep_if_usable(ran):
                return NO_CHECK
            examination = self._examination(runs)
            if other_copy := examination.other_copy(ran):
                return self._judge_whole_run(examination, other_copy)
            examined = examination.whole(ran)
            if not (moved := runs.unchecked_since(ran.tree, examination.work.paths)):
                return self._judge_whole_run(examination, examined)
            self._flakes = Flakes(self._check)  # its two runs were not on the same files
        self.verdict = Verdict(runs.command, passed=False)
        reason = f"{first_few(moved, 5)} changed during each run of `{runs.command}`, so it shows nothing of the files."
        return self._judge_protected() or Judgement("failed", reason)

    def _has_own_changes(self) -> bool:
        return bool({change.path for change in self._changes.so_far()} - only_switched(self._journal.this_turn()))

    def _leave_unchecked(self, why: Unchecked, reason: str) -> Judgement:
        self.verdict, self.unchecked = None, why
        return Judgement("unverified", reason, is_last=True)

    def _spare_prose(self) -> Judgement | None:
        """Spares a conversation the tests after a change to documents that no test reads, unless they are quick."""
        runs, paths = self._check.runs, [change.path for change in self._changes.so_far()]
        if not (self._manner.conversational and runs and not runs.is_quick and all(map(reach.is_prose, paths))):
            return None
        runs_tests = runs.can_select(Selection(files=tuple(paths)))  # an unknown command may well be about documents
        if not (runs_tests and reach.is_unread(paths, ProjectFiles(self._context.files), runs.command)):
            return None
        return self._leave_unchecked("skipped", "Only documents changed, which no test names. /verify runs the check.")

    def _judge_in_background(self, runs: Runs) -> Judgement | None:
        """Ends a conversation's turn before a slow check has. With None, the check is to be waited for."""
        needs_the_verdict = self._settings.most_attempts > 1 or self._settings.is_guided
        if not self._manner.conversational or needs_the_verdict or runs.is_quick or runs.cached():
            return None
        for _ in range(MOST_TRIES):
            if not (errand := self.background.begin(self._examination(runs), self._reaching(runs))):
                break
            with self.background.unless_kept(errand):
                errand.wait_while_quick(for_a_warning=True)
                if errand.warning and not errand.is_over and self._may_send_back(errand.warning):
                    errand.hand_over(runs)
                    return self._send_back_early(runs, errand.warning.finding, errand.warning.ran)
                errand.wait_while_quick()
                if errand.is_over and not errand.runs.is_slow:
                    self._flakes = errand.hand_over(runs) or self._flakes
                    break
                if self.background.keep(errand):
                    return self._leave_unchecked("background", f"The check `{runs.command}` goes on in the background.")
        return None

    def _may_send_back(self, early: Examined) -> bool:
        return self._rounds.may_send_back(set(early.finding.verdict.newly_failing))

    def _conclude_late(self, finding: Finding) -> tuple[Finding, set[str]]:
        """Returns what stands of a finding that came after its turn, and the problems that the model is to hear of."""
        if paths := self._forbidden_configuration(finding.verdict):
            return Finding("failed", _only_with(paths), replace(finding.verdict, passed=False)), set(paths)
        problems = _problems(finding) - self._rounds.explained if finding.outcome == "failed" else set()
        self._rounds.explained |= problems.intersection(finding.verdict.still_failing)  # an old failure is told once
        return finding, problems

    def _examination(self, runs: Runs) -> Examination:
        events = self._journal.events
        work, baseline = Work(self._changes, events, runs.command), self._check.baseline()
        return Examination(runs, work, self._flakes, baseline, seen_failing(events), self._settings.allow_failing)

    def _judge_whole_run(self, examination: Examination, examined: Examined) -> Judgement:
        finding = examined.finding
        self.verdict = finding.verdict
        if not examined.evidence:
            return Judgement("failed", finding.reason)
        # The check runs the model's code, which may have changed anything.
        judgement = (
            self._judge_protected()
            or self._judge_configuration(finding)
            or self._judge_finding(examination.runs, finding, examined.ran)
        )
        if not judgement.feedback:
            self.verdict = replace(self.verdict, reproduced=examination.reproduced(examined))
        return judgement

    def _reaching(self, runs: Runs) -> Selection:
        """Returns the tests to run ahead of the suite: none if they have run on these files, or it has."""
        state = files_state(self._context)
        if state == self._reached_at or runs.cached() or self._first_run.is_on_these_files():
            return Selection()
        self._reached_at, edits = state, Work(self._changes, self._journal.events, "").edits
        return reach.reaching(edits, ProjectFiles(self._context.files), self._changes.checkpoints.git)

    def _judge_reaching_tests(self, runs: Runs) -> Judgement | None:
        """Sends the work back early if it breaks some of a slow suite's tests that are near the change."""
        if not runs.is_slow or self._rounds.are_used_up:
            return None
        with suppress(CannotCopy):
            if early := self._examination(runs).early(self._reaching(runs)):
                return self._send_back_early(runs, early.finding, early.ran)
        return None

    def _send_back_early(self, runs: Runs, finding: Finding, ran: Ran) -> Judgement | None:
        judgement = self._judge_finding(runs, finding, ran)
        if not judgement.feedback:
            return None
        self.verdict = finding.verdict
        return judgement

    def _judge_known_failures(self, runs: Runs) -> Judgement | None:
        """Sends the work back early if a slow suite's known failures still fail: the rest could not change that."""
        if not runs.is_slow or self._rounds.are_used_up or runs.cached() or self._first_run.is_on_these_files():
            return None
        baseline = self._check.baseline()
        if baseline is None and self._first_run.is_running:
            baseline = Checked(runs.command, None, True, tests=tests_of(self._first_run.failures()))
        if not (baseline and baseline.tests):
            return None
        tried = self._tried_first.get(files_state(self._context), set())
        known = [name for name in baseline.tests.failed if not self._check.may_fail(name)]
        known += sorted(self._flakes.failed_twice)
        selection = Selection(tuple(name for name in known if name not in {*self._rounds.explained, *tried, THE_CHECK}))
        if not (selection.names and runs.can_select(selection)):
            return None
        ran = runs.run_afresh(Scope("known", selection))
        self._tried_first = {files_state(self._context): tried | set(selection.names)}
        examination = self._examination(runs)
        if other_copy := examination.other_copy(ran):
            return self._judge_whole_run(examination, other_copy)
        if set(ran.tests.failed).isdisjoint(selection.names):
            return None
        finding = comparison.compare(examination.evidence(baseline, ran))
        verdict = replace(
            finding.verdict,
            fixed=tuple(name for name in finding.verdict.fixed if name in selection.names),
            newly_failing=tuple(name for name in finding.verdict.newly_failing if name in selection.names),
        )
        return self._send_back_early(runs, replace(finding, outcome="failed", verdict=verdict), ran)

    def _judge_protected(self) -> Judgement | None:
        if not self._settings.protect:
            return None
        paths = {change.path for change in self._changes.so_far(with_the_checks=True)}
        # An earlier turn's change is no more allowed than this one's.
        paths |= {edit.path for edit in Work(self._changes, self._journal.events, "").edits}
        if not (protected := sorted(filter(self._context.files.is_protected, paths))):
            return None
        shown = first_few([self._journal.history.shown(path) for path in protected], 20)
        reason = f"Protected files changed: {first_few(protected, 5)}."
        return self._fail_for_files(reason, protected, notice("protected-changed", paths=shown))

    def _judge_configuration(self, finding: Finding) -> Judgement | None:
        """Fails work that makes protected tests pass by changing a file such as pyproject.toml."""
        if not (paths := self._forbidden_configuration(finding.verdict)):
            return None
        self.verdict, feedback = (
            replace(finding.verdict, passed=False),
            notice("only-with-configuration", paths=first_few(paths, 5)),
        )
        return self._fail_for_files(_only_with(paths), paths, feedback)

    def _forbidden_configuration(self, verdict: Verdict) -> list[str]:
        files = self._context.files
        paths = [path for path in verdict.passes_only_with if not (files.is_protected(path) or is_test_module(path))]
        return paths if paths and covers_tests(self._settings.protect, files.location) else []

    def _fail_for_files(self, reason: str, paths: list[str], feedback: str) -> Judgement:
        if not self._rounds.may_send_back(set(paths)):
            return Judgement("failed", reason)
        self._rounds.send_back(set(paths), len(self._journal.events), did_harm=True)
        return Judgement("failed", reason, Notice("protect", feedback))

    def _judge_finding(self, runs: Runs, finding: Finding, ran: Ran) -> Judgement:
        verdict, rounds = finding.verdict, self._rounds
        old = [name for name in verdict.still_failing if name not in verdict.allowed]
        problems = _problems(finding)
        if finding.outcome != "failed" or not rounds.may_send_back(problems):
            return Judgement(finding.outcome, finding.reason)
        groups = {
            "Newly failing": telling.failures(ran.cases, verdict.newly_failing),
            "Failing before too": telling.failures(ran.cases, [name for name in old if name not in rounds.explained]),
        }
        named = {telling.DODGED: finding.dodged}
        explain = telling.watching(runs, ran.cases, with_history=False)  # the model's own changes follow
        feedback = telling.failure_notice(
            self._context, "check-failed", groups, ran, named, explain, command=verdict.command
        )
        edits = telling.edits_behind(self._context, ran.capture.text(), self._coming_state())
        in_doubt = () if verdict.fixed else {change.path for change in self._changes.so_far()}
        rounds.send_back(problems, len(self._journal.events), bool(verdict.newly_failing or finding.dodged), in_doubt)
        return Judgement("failed", finding.reason, replace(feedback, text=feedback.text + edits))


def _problems(finding: Finding) -> set[str]:
    verdict = finding.verdict
    old = (name for name in verdict.still_failing if name not in verdict.allowed)
    return {*verdict.newly_failing, *old, *(f"{name} (dodged)" for name in finding.dodged)} or {THE_CHECK}


def _only_with(paths: list[str]) -> str:
    return f"The tests are protected, and pass only with the changes to {first_few(paths, 5)}."
