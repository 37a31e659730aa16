"""Crossing from one subgoal to the next."""

from collections.abc import Callable, Sequence
from functools import cache

from hicode.agent.environment import HookedEnvironment
from hicode.events import LastStep, Report, SubgoalClosed, SubgoalOpened
from hicode.memory import summary
from hicode.memory.budget import Budget
from hicode.memory.summary import Surroundings
from hicode.session.journal import Journal


class Subgoals:
    def __init__(self, journal: Journal, environment: HookedEnvironment, budget: Callable[[], Budget]) -> None:
        self._journal = journal
        self._environment = environment
        self._budget = budget

    def surroundings(self) -> Surroundings:
        facts = self._environment.observe(self._journal.history.current)
        return Surroundings(self._environment.sources(), facts, cache(lambda: self._environment.state(self._budget())))

    def closing(
        self,
        report: Report,
        last_step: LastStep,
        keep: Sequence[str] = (),
        ends_turn: bool = False,
    ) -> SubgoalClosed:
        """Makes the event that would close the current subgoal, without recording it."""
        memory = self._journal.memory
        return summary.close(memory, report, last_step, self._budget(), self.surroundings(), keep, ends_turn)

    def close(self, report: Report, last_step: LastStep, ends_turn: bool = False) -> None:
        self._journal.record(self.closing(report, last_step, ends_turn=ends_turn))

    def open(self, goal: str, plan: tuple[str, ...]) -> int:
        number = self._journal.history.current.number
        self._journal.record(SubgoalOpened(number, goal, plan))
        return number
