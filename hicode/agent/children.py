"""Runs children side by side, each in a thread with a journal of its own.

Only the parent's thread writes to the parent's journal or asks the user: children send it work through a queue.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from concurrent import futures
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from queue import SimpleQueue
from typing import Any, Protocol, TypeVar

from hicode import cancelling
from hicode.agent import arguments, reporting
from hicode.agent.environment import HookedEnvironment
from hicode.agent.replies import Replies
from hicode.agent.toolbox import Output, Tool
from hicode.cancelling import Cancellation, Stop
from hicode.errors import ToolError
from hicode.events import Activity, ChildActivity, ChildEnded, ChildStarted, Event, Info, Live, Reply, Result
from hicode.memory.card import state_of_work
from hicode.memory.delegated import as_one_subgoal, code_for_parent, users_words
from hicode.memory.history import Child
from hicode.session.journal import Journal, Listener
from hicode.text.prompts import notice, section
from hicode.text.strings import first_few, one_line

MOST_GOALS = 4
FEWEST_STEPS = 2  # one to look, and one to report
DESCRIPTIONS_CHARACTERS = 4000
T = TypeVar("T")


@dataclass(frozen=True)
class DelegateCall:
    goals: tuple[str, ...]


@dataclass(frozen=True)
class Goal:
    text: str
    agent: str = ""
    briefing: Sequence[Event] = ()  # in place of the state of the work

    @property
    def may_recall_parent(self) -> bool:
        return not self.briefing  # a reviewer must not learn the author's reasoning


@dataclass(frozen=True)
class Assignment:
    """All that a child gets from its parent."""

    number: str
    title: str
    goal: Goal
    message: str
    most_steps: int
    listener: Listener
    in_parent: Callable[[Callable[[], Any]], Any]  # runs something in the parent's thread, and waits for its result


class Workers(Protocol):
    """Makes and runs the agents that are children."""

    def can_work(self) -> bool: ...

    def is_offered(self) -> bool:
        """Returns whether the model may delegate."""

    def named(self) -> Mapping[str, str]:
        """Returns the named agents, each with what it is for."""

    def model_name(self) -> str: ...

    def work(self, assignment: Assignment) -> Result:
        """Does the whole of a child's work, in the calling thread."""


class Errands:
    """Work that children send to the parent's thread."""

    def __init__(self) -> None:
        self._waiting: SimpleQueue[Callable[[], object]] = SimpleQueue()

    def send(self, errand: Callable[[], object]) -> None:
        self._waiting.put(errand)

    def wait_for(self, work: Callable[[], T]) -> T:
        result: Future[T] = Future()

        def errand() -> None:
            try:
                cancelling.check()  # nobody is asked on behalf of a child that has been stopped
                result.set_result(work())
            except Stop as stop:
                result.set_exception(stop)

        self.send(errand)
        return cancelling.result_of(result)

    def run_next(self) -> None:
        self._waiting.get()()


class Children:
    def __init__(
        self, journal: Journal, replies: Replies, environment: HookedEnvironment, workers: Workers, most_steps: int
    ) -> None:
        self._journal, self._replies, self._environment = journal, replies, environment
        self.workers, self._most_steps = workers, most_steps
        self.stops: dict[str, Stop] = {}  # by number, what ended the children that could not finish

    def tools(self) -> list[Tool]:
        if not self.workers.is_offered():
            return []
        spec = arguments.spec("delegate", section("tools", "delegate"), DelegateCall)
        if named := self.workers.named():
            width = min(400, DESCRIPTIONS_CHARACTERS // len(named))
            lines = "\n".join(f"@{name}: {one_line(purpose, width)}" for name, purpose in named.items())
            spec = replace(spec, description=f"{spec.description}\n{section('tools', 'delegate-agents', agents=lines)}")
        return [Tool(spec, lambda given: self._delegate(arguments.parse(spec, DelegateCall, given).goals))]

    def _delegate(self, texts: Sequence[str]) -> Output:
        if not (1 <= len(texts) <= MOST_GOALS and all(map(str.strip, texts))):
            raise ToolError(f"Give 1 to {MOST_GOALS} goals, none of them empty. Nothing ran.")
        if self._steps_each(len(texts)) < FEWEST_STEPS:
            raise ToolError("Too few steps are left to delegate. Finish with what you have.")
        step = self._journal.history.step
        call = step.reply.calls[len(step.results)] if step.reply else None
        goals = [self._goal_of(text) for text in texts]
        for agent in dict.fromkeys(goal.agent for goal in goals):
            self._environment.require_permission_to_delegate(agent)
        endings = self.run(goals, call.id if call else "")
        self._environment.note_shown([span for each in endings for span in each.read])
        return reporting.as_output(endings)

    def _goal_of(self, text: str) -> Goal:
        found, named = re.match(r"\s*@([\w.-]*\w)[:,]?\s+(?=\S)", text), self.workers.named()
        if not (found and named):
            return Goal(text.strip())
        if found[1] not in named:
            raise ToolError(f"There is no agent @{found[1]}, so nothing ran. There are: {first_few(list(named), 20)}.")
        return Goal(text[found.end() :].strip(), found[1])

    def _steps_each(self, children: int) -> int:
        """Shares out the steps that are left, but for one in which the parent can answer."""
        return (self._most_steps - self._replies.meter.steps - 1) // children

    def run(self, goals: Sequence[Goal], call_id: str = "") -> list[ChildEnded]:
        """Runs a child for each goal, and returns when all have ended. A cancelled run ends them all in good order."""
        messages, steps = list(map(self._message, goals)), max(1, self._steps_each(len(goals)))
        errands = Errands()
        running: dict[str, Future[Result]] = {}
        endings: dict[str, ChildEnded] = {}

        def end(number: str, working: Future[Result]) -> None:
            ended = self._ended(number, working, list(endings.values()), len(goals))
            self._replies.meter.steps += ended.steps
            endings[number] = ended  # first, so that a full disk does not have it ended twice
            endings[number] = self._journal.record(ended)

        def end_later(number: str, working: Future[Result]) -> None:
            errands.send(lambda: end(number, working))

        with Cancellation() as together:
            try:
                for goal, message in zip(goals, messages, strict=True):
                    child = self._start(goal, call_id)
                    number, listener = child.number, self._listener(child.number, errands)
                    assignment = Assignment(number, child.title, goal, message, steps, listener, errands.wait_for)
                    running[number] = cancelling.in_background(partial(self._work, assignment))
                    running[number].add_done_callback(partial(end_later, number))
                while len(endings) < len(running):
                    errands.run_next()
            finally:
                together.cancel()
                futures.wait(running.values())
                for number in [each for each in running if each not in endings]:  # the host's Ctrl-C, or a full disk
                    with suppress(Stop):
                        end(number, running[number])
        return [endings[number] for number in running]

    def _start(self, goal: Goal, call_id: str) -> Child:
        subgoal = self._journal.history.current
        number = f"{subgoal.number}.{len(subgoal.children) + 1}"
        self._journal.record(ChildStarted(number, goal.text, call_id, goal.agent, self.workers.model_name()))
        return subgoal.children[-1]

    def _work(self, assignment: Assignment) -> Result:
        with Cancellation():
            return self.workers.work(assignment)

    def _listener(self, number: str, errands: Errands) -> Listener:
        steps = 0

        def hear(news: Event | Live) -> None:
            nonlocal steps
            steps += isinstance(news, Reply)
            if isinstance(news, Activity) and not news.output:
                errands.send(partial(self._journal.tell, ChildActivity(number, news.label, steps)))
            elif isinstance(news, Info) and news.warning:
                errands.send(partial(self._journal.warn, f"Subgoal {number}: {news.text}"))

        return hear

    def _message(self, goal: Goal) -> str:
        """Writes a child's one message: its goal, the user's words and the state of the work."""
        history, budget = self._journal.history, self._replies.budget()
        words = users_words(self._journal.view, budget.output_characters, without=goal.text)
        parts = [goal.text, notice("child-background", words=words) if words else ""]
        if not goal.briefing:
            parts.append(state_of_work(history, self._environment.state(budget), history.plan, history.unresolved))
        return "\n\n".join(filter(None, parts))

    def _ended(self, number: str, working: Future[Result], earlier: Sequence[ChildEnded], siblings: int) -> ChildEnded:
        journal, budget, error = self._journal, self._replies.budget(), working.exception()
        ending = reporting.ending_of(journal.log, number, str(error))
        outcome = "provider_error" if error else working.result().outcome
        if ending.stopped and outcome in ("limit", "denied", "provider_error", "interrupted"):
            self.stops[number] = Stop(outcome, ending.stopped)
        facts = self._environment.observe(as_one_subgoal(ending.history))
        event = reporting.ended(
            journal.history.children[number], ending, facts, journal.history, budget.read_characters // max(2, siblings)
        )
        room = min(budget.output_characters // 4, budget.code_tokens // (2 * siblings))
        beside = [span for each in earlier for span in each.read]
        code, spans = code_for_parent(ending.keep, journal.memory, beside, self._environment.sources(), room)
        return replace(event, text="\n".join([event.text, *code]), read=spans)
