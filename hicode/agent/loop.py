"""The loop: ask the model, run its calls, and when it says that it is done, let the environment judge."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from hicode import cancelling
from hicode.agent.asides import ask_aside
from hicode.agent.children import Children, Goal
from hicode.agent.comparison import FullHistoryBill
from hicode.agent.environment import HookedEnvironment, Judgement, NextRequest, Turn
from hicode.agent.ladder import Ladder
from hicode.agent.replies import Flaw, Replies
from hicode.agent.subgoals import Subgoals
from hicode.agent.toolbox import Tool, run_calls
from hicode.agent.window import Window
from hicode.cancelling import GaveUp, Stop, Stuck, result_of
from hicode.events import EXIT_CODES, LastStep, Notice, Outcome, Report, Result, Steered, ToolResult, UserMessage
from hicode.inbox import Inbox
from hicode.memory.delegated import as_answer
from hicode.memory.loops import STOP_AT, TELL_AT, Loops
from hicode.memory.tokens import estimate
from hicode.messages import EXTERNAL
from hicode.session.journal import Journal
from hicode.settings import Settings
from hicode.text.prompts import notice, tagged

MOST_FLAWS_IN_A_ROW = 3
GIVING_UP: dict[Flaw, str] = {
    "cut_off": f"{MOST_FLAWS_IN_A_ROW} replies in a row hit the model's output limit.",
    "empty": "The model's replies were empty, or only reasoning. Try again, or another model.",
    "call_as_text": 'The model keeps writing its calls as text. Try tool_calls = "json".',
    "unusable": "The service could not use the model's replies. Try again, or another model.",
}


@dataclass
class Progress:
    first_subgoal: int
    started: float
    has_called: bool = False
    answers: list[str] = field(default_factory=list)

    @property
    def answer(self) -> str:
        return "\n\n".join(dict.fromkeys(filter(None, self.answers)))


@dataclass
class Agent:
    settings: Settings
    journal: Journal
    replies: Replies
    window: Window
    subgoals: Subgoals
    environment: HookedEnvironment
    memory_tools: Sequence[Tool]
    inbox: Inbox
    memory_instructions: str = ""  # the part of the system prompt that full history would not need
    children: Children | None = None
    ladder: Ladder | None = None
    _full_history: FullHistoryBill = field(default_factory=FullHistoryBill)

    def run(self, turn: Turn) -> Result:
        """Works on one turn. However that ends, the log ends with the result."""
        progress = Progress(self.journal.history.current.number, time.monotonic())
        self._full_history.start_turn(len(self.journal.events))
        self.replies.meter.start_turn()
        try:
            if turn.task is not None:
                self.window.withdraw_refused_request()
            self.journal.record(Notice("continue", notice("continue")) if turn.task is None else UserMessage(turn.task))
            self._take_rung()
            self.replies.start_loading()  # while the environment begins, which may be slow
            if turn.by_a_child:
                judgement = self._leave_to_a_child(turn, progress)
            else:
                self.environment.begin(turn)
                judgement = self._work_in_attempts(progress)
                judgement = self.environment.deliver(judgement, progress.answer, self._aside)
        except Stop as stop:
            return self._finish(progress, stop.outcome, stop.reason, 128 + stop.signal_number, isinstance(stop, GaveUp))
        except BaseException as error:  # the host's Ctrl-C, or a bug: what was changed must still be on record
            self._finish(
                progress, "interrupted", f"Stopped by {error!r}.", 130 if isinstance(error, KeyboardInterrupt) else 1
            )
            raise
        return self._finish(progress, judgement.outcome, judgement.reason)

    def full_history_cost(self) -> float | None:
        """Estimates what the session so far would have cost with nothing folded, if it folds and has a price."""
        history = self.journal.history
        if not (history.usage.cost and (history.mode.fold_to or history.mode.observations_kept)):
            return None
        overhead = estimate(self.memory_instructions + json.dumps([vars(tool.spec) for tool in self.memory_tools]))
        return self._full_history.total(self.journal.events, self.replies.model, overhead)

    def offer_tools(self, request: NextRequest) -> list[Tool]:
        tools = [*request.tools, *self.memory_tools, *(self.children.tools() if self.children else ())]
        tools.sort(key=lambda tool: tool.spec.name.startswith(EXTERNAL))
        self.replies.offer([tool.spec for tool in tools], request.openings)
        return tools

    def _leave_to_a_child(self, turn: Turn, progress: Progress) -> Judgement:
        """Makes a child's report this agent's answer, word for word."""
        assert self.children and turn.task
        self.environment.begin(replace(turn, briefing=()))
        (ended,) = self.children.run([Goal(turn.task, briefing=turn.briefing)])
        if answer := as_answer(ended.report):
            progress.answers.append(self.journal.record(self.replies.given(answer, ())).text)
        cancelling.check()
        if stop := self.children.stops.get(ended.child):
            raise stop
        self.subgoals.close(Report("done"), LastStep.IS_THE_ANSWER, ends_turn=True)
        return Judgement("unverified", "No check was run.")

    def _work_in_attempts(self, progress: Progress) -> Judgement:
        while True:
            try:
                judgement = self._work_until_judged(progress)
            except Stuck as stuck:
                judgement = self.environment.salvage(stuck)
                self.subgoals.close(Report("failed" if judgement.outcome == "failed" else "done"), LastStep.FOLDS_TOO)
            if not self.environment.start_over(judgement, progress.answer):
                return judgement
            progress.answers.clear()
            self._take_rung()

    def _take_rung(self) -> None:
        if self.ladder:
            self.full_history_cost()  # so that the replies so far are priced as their own model's
            self.ladder.begin_attempt()

    def _aside(self, question: str) -> str:
        return ask_aside(self.replies, question) if self.replies.meter.steps < self.settings.max_steps else ""

    def _work_until_judged(self, progress: Progress) -> Judgement:
        while True:
            progress.answers.append(self._work_until_answered(progress))
            if self.inbox.has_message:
                continue
            judgement = self.environment.judge()
            if not judgement.keeps_earlier_answer:
                del progress.answers[-2:-1]
            report = Report("failed" if judgement.outcome == "failed" else "done")
            self.subgoals.close(report, LastStep.IS_THE_ANSWER, ends_turn=not judgement.feedback)
            if not (feedback := judgement.feedback):
                if self.inbox.has_message and not judgement.is_last:  # it came during the check
                    continue
                return judgement
            self.subgoals.open(self.environment.repair_goal, self.journal.history.plan)
            self.journal.record(feedback if isinstance(feedback, Notice) else Notice("check", tagged(feedback)))

    def _work_until_answered(self, progress: Progress) -> str:
        flaws_in_a_row, loops = 0, Loops()
        while True:
            result_of(self.replies.start_loading())
            if self.replies.meter.steps < self.settings.max_steps:  # else a message would be taken, and never answered
                self._before_sending()  # first, since the environment goes by what a fold leaves in view
            request = self.environment.next_request()
            self._enforce_limits()
            tools, known = self.offer_tools(request), request.known_reply
            if self.replies.meter.steps == self.settings.max_steps - 1 and any(tool.ends_turn for tool in tools):
                self.journal.record(Notice("last_step", notice("child-last-step")))
            reply, flaw = (self.replies.given(*known), None) if known else self.replies.ask(self._before_sending)
            self.replies.meter.steps += 1
            progress.has_called |= bool(reply.calls)
            self.journal.record(reply)
            flaws_in_a_row = flaws_in_a_row + 1 if flaw else 0
            if flaw and flaws_in_a_row == MOST_FLAWS_IN_A_ROW:
                if flaw == "empty" and progress.has_called:  # some models fall silent when they are done
                    return ""
                if self.ladder and self.ladder.can_climb:
                    raise Stuck(GIVING_UP[flaw])
                raise Stop("limit", GIVING_UP[flaw]) if flaw == "cut_off" else GaveUp(GIVING_UP[flaw])
            if flaw:  # the same request would get the same reply
                self.journal.record(Notice(flaw, self.replies.notice_of(flaw)))
            elif reply.calls:
                start = len(self.journal.events)
                run_calls(reply.calls, tools, self.journal)
                if last_word := _last_word(self.journal.history.step.results, tools):
                    return last_word
                self._break_loop(loops.repeats(self.journal.history.step, self.journal.events[start:]))
            else:
                return self.journal.history.step.text

    def _before_sending(self) -> None:
        """Catches up with the user and the window. It runs again after each wait, such as the check or a retry."""
        self._hear_user()
        self.window.make_room()

    def _hear_user(self) -> None:
        delivered: list[Steered] = []

        def hear(text: str) -> None:
            if refusal := self.window.refusal(text) or self.environment.refusal(text):
                self.journal.warn(refusal)
            else:
                delivered.append(self.journal.record(Steered(text)))

        self.inbox.deliver(hear)
        for message in delivered:  # afterwards, since a stop during a delivery would queue that message again
            self.environment.attach(message.text)

    def _break_loop(self, repeats: int) -> None:
        if repeats >= STOP_AT:
            raise Stuck("The model kept repeating the same call with the same result.")
        if repeats >= TELL_AT:
            self.journal.record(Notice("loop", notice("loop", count=repeats)))

    def _enforce_limits(self) -> None:
        if self.replies.meter.steps >= self.settings.max_steps:
            raise Stop("limit", f"The limit of {self.settings.max_steps} steps was reached (--max-steps).")
        self.replies.meter.enforce_limit()

    def _finish(
        self, progress: Progress, outcome: Outcome, reason: str, interrupted_code: int = 0, gave_up: bool = False
    ) -> Result:
        self.replies.record_renewals()
        with_full_history = self.full_history_cost()
        result = Result(
            outcome,
            EXIT_CODES.get(outcome, interrupted_code),
            self.journal.log.id,
            reason,
            progress.answer,
            self.replies.meter.steps,
            len(self.journal.history.begun[progress.first_subgoal - 1 :]),
            usage=self.replies.meter.turn,
            model_gave_up=gave_up,
            full_history_cost=with_full_history and self._full_history.of_turn(),
        )
        result = self.environment.finish(result)
        if result.exit_code == 0 and _has_nothing_to_show(result):
            outcome, reason = "provider_error", GIVING_UP["empty"]
            result = replace(result, outcome=outcome, exit_code=EXIT_CODES[outcome], reason=reason, model_gave_up=True)
        result = self.ladder.end_turn(result) if self.ladder else result
        return self.journal.record(
            replace(result, seconds=round(time.monotonic() - progress.started, 3), time=round(time.time(), 3))
        )


def _last_word(results: Sequence[ToolResult], tools: Sequence[Tool]) -> str:
    """Returns the result of a call that has ended the turn, if there is one."""
    ending = {tool.spec.name for tool in tools if tool.ends_turn}
    return next((result.text for result in results if result.ok and result.tool in ending), "")


def _has_nothing_to_show(result: Result) -> bool:
    """Returns whether there is no answer, no change and no word from a caller's own judge."""
    has_changes = result.files_changed or result.files_switched
    return not (result.answer or has_changes or (result.outcome == "verified" and not result.check))
