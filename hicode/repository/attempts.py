"""Several attempts at one request. A failed one leaves only its lesson; if all fail, the best comes back."""

import math
import re
from collections.abc import Callable
from dataclasses import replace

from hicode.agent.environment import Judgement
from hicode.agent.ladder import failed_attempts
from hicode.cancelling import Stuck
from hicode.check.cases import failing_in
from hicode.check.command import Check
from hicode.check.digest import digest
from hicode.check.telling import failures
from hicode.check.verifier import Verifier
from hicode.events import (
    Attempted,
    LastStep,
    Notice,
    Report,
    Result,
    Rewound,
    SubgoalClosed,
    UserMessage,
    Verdict,
)
from hicode.memory.card import delegated_line
from hicode.session.context import Context
from hicode.session.readable_diff import readable_diff
from hicode.settings import Settings
from hicode.text.prompts import notice, section
from hicode.text.strings import clip, first_few, one_line

MOST_IDLE = 2  # answers in a row that changed nothing; it was a question, or the model has given its reasons


class Attempts:
    def __init__(
        self,
        settings: Settings,
        context: Context,
        check: Check,
        verifier: Verifier,
        close_subgoal: Callable[[Report, LastStep], None],
        has_brief_lessons: bool,
    ) -> None:
        self._check, self._close_subgoal, self._has_brief_lessons = check, close_subgoal, has_brief_lessons
        self._settings, self._context, self._verifier = settings, context, verifier
        self._journal, self._changes = context.journal, context.changes
        self._idle = 0

    def use_ladder(self, settings: Settings) -> None:
        self._settings = replace(self._settings, ladder=settings.ladder)

    def new_turn(self) -> None:
        self._idle = 0

    def salvage(self, stuck: Stuck, must_pass: bool = False) -> Judgement:
        """Judges an attempt that was broken off. A check that passed all along says nothing of it."""
        judgement, verdict = self._verifier.judge_finally(), self._verifier.verdict
        if judgement.outcome == "failed":
            return Judgement("failed", f"{stuck.reason} {judgement.reason}")
        if verdict and verdict.fixed:
            return judgement
        self._verifier.verdict = None
        if self._is_last(must_pass):
            raise stuck
        return Judgement("failed", stuck.reason)

    def start_over(self, judgement: Judgement, answer: str, must_pass: bool = False) -> bool:
        """Puts a failed attempt's files back if there is to be another, and returns whether there is."""
        if judgement.outcome != "failed" or self._settings.read_only:
            return False
        self._idle = self._idle + 1 if answer and not self._changes.net_since(self._start()) else 0
        if self._is_last(must_pass) or self._idle == MOST_IDLE:
            return False
        self._fold(judgement.reason, answer)
        self._verifier.new_turn()
        return True

    def settle(self, result: Result) -> Result:
        """Ends the turn with the best attempt's files and result, which after a failure may be an earlier one's."""
        earlier = self._earlier()
        result = replace(result, check=self._verifier.verdict, attempts=len(earlier) + 1)
        if not earlier or result.outcome not in ("failed", "limit", "provider_error"):
            return result
        if result.outcome != "failed" and (ran := self._check.current_run()) and not failing_in(ran.checked):
            return result  # it was stopped with a fix in hand
        best = min(reversed(earlier), key=lambda each: _faults(each.check))
        is_judged = result.outcome == "failed"
        is_same = not (self._changes.net_since(self._start()) or self._changes.net_since(self._end_of(best)))
        if is_same or _faults(best.check) >= _faults(result.check if is_judged else None):
            return (
                replace(result, reason=f"{result.reason} This was the best of {result.attempts} attempts.")
                if is_judged
                else result
            )
        self._fold(result.reason, result.answer, cut_short=not is_judged)
        self._restore(since=self._end_of(best))
        self._journal.record(Notice("attempt", notice("best-attempt", number=best.attempt)))
        left = f"Attempt {best.attempt}, the best of {result.attempts}, is left in place."
        reason = f"{best.reason} {left}" if is_judged else f"{result.reason} {left}"
        return replace(result, reason=reason, answer=best.answer, check=best.check)

    def _is_last(self, must_pass: bool) -> bool:
        """Returns whether no attempt follows. Unless tests `must_pass`, an old failure is no reason to undo work."""
        verdict = self._verifier.verdict
        is_wanted = self._settings.attempts or self._settings.ladder or must_pass or (verdict and verdict.newly_failing)
        return not is_wanted or failed_attempts(self._journal) + 1 >= self._settings.most_attempts

    def _start(self) -> int:
        return self._journal.last_index(UserMessage) or 0

    def _earlier(self) -> list[Attempted]:
        return [event for event in self._journal.events[self._start() :] if isinstance(event, Attempted)]

    def _end_of(self, attempt: Attempted) -> int:
        """Returns the index of the event that closed the attempt's last subgoal, before its files were put back."""
        closings = enumerate(self._journal.events)
        return max(at for at, each in closings if isinstance(each, SubgoalClosed) and each.number < attempt.kept_as)

    def _fold(self, reason: str, answer: str, cut_short: bool = False) -> None:
        history, earlier = self._journal.history, self._earlier()
        self._context.shell.stop_jobs()
        self._changes.catch_up()
        first = earlier[-1].kept_as + 1 if earlier else self._first_subgoal()
        lesson = self._lesson(len(earlier) + 1, first, reason, answer)
        if history.current.steps:
            self._close_subgoal(Report("abandoned"), LastStep.FOLDS_TOO)
        self._restore(since=self._start())
        self._context.files.forget_seen()
        self._journal.record(
            Attempted(
                first,
                history.current.number,
                attempt=len(earlier) + 1,
                lesson=lesson,
                folded=history.mode.fold_to is not None,
                reason=reason,
                answer=answer,
                check=self._verifier.verdict,
                cut_short=cut_short,
            )
        )

    def _first_subgoal(self) -> int:
        before = self._journal.events[: self._start()]
        return 1 + sum(isinstance(event, SubgoalClosed | Rewound) for event in before)

    def _restore(self, since: int) -> None:
        """Puts files back in the model's name, so that patches and undo come out as if they were never changed."""
        if edits := self._changes.edits_since(since):
            with self._changes.running():
                reverted = self._changes.take_back(edits, since)
            if kept := [*reverted.conflicts, *reverted.only_copies, *reverted.unsure, *dict(reverted.failed)]:
                self._journal.warn(f"Could not put back, and left as they are: {first_few(kept, 10)}")

    def _lesson(self, number: int, first: int, reason: str, answer: str) -> str:
        history, room = self._journal.history, self._context.budget().diff_characters
        closed = [each.closed for each in history.subgoals[first - 1 :] if each.closed]
        said = [line for each in closed for line in (each.report.outcome, *each.report.findings)]
        lines = [f"Noted: {one_line(line, 300)}" for line in list(dict.fromkeys(filter(None, said)))[-8:]]
        lines += [delegated_line(child) for each in history.subgoals[first - 1 :] for child in each.children][-8:]
        lines += [f"Claimed: {one_line(answer, 400)}"] if answer else []
        patch = readable_diff(self._context, start=self._start())
        changed = re.sub(r"(?m)^(diff --git |index |--- |@@| ).*\n", "", self._journal.masked(patch)).replace(
            "+++ b/", "In "
        )
        lines.append(f"Changed:\n{clip(changed, room).rstrip()}" if changed else "Changed nothing.")
        lines += [] if self._has_brief_lessons else [f"Result: {reason}"]
        if changed and (ran := self._check.current_run()):
            if failed := failures(ran.cases):
                lines.append(digest({"Failing": failed}, self._context.files, room // 3, with_source=False).text)
            elif ran.checked.exit_code:
                lines.append(clip(ran.capture.tail.strip(), room // 3))
        last = max(first, history.current.number - (not history.current.steps))
        body = section("notices", "attempt", number=number, lines="\n".join(lines))
        return f'<summary subgoals="{first}-{last}">\n{body}\n</summary>'


def _faults(verdict: Verdict | None) -> tuple[float, int]:
    """Scores a failed attempt, lower being better. Worst is one that hung, did not build or broke a rule."""
    if verdict is None or not (verdict.still_failing or verdict.newly_failing or verdict.skipped_or_gone):
        return math.inf, 0
    harm = len(verdict.newly_failing) + len(verdict.skipped_or_gone)
    return harm - len(verdict.fixed), harm
