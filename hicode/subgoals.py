"""Crossing from one subgoal to the next."""

from hicode.changes import Changes
from hicode.events import Report, SubgoalOpened
from hicode.journal import Journal
from hicode.memory import summary
from hicode.memory.summary import LastStep


class Subgoals:
    def __init__(self, journal: Journal, changes: Changes) -> None:
        self._journal = journal
        self._changes = changes

    def close(self, report: Report, last_step: LastStep) -> None:
        self._changes.checkpoint("boundary")
        self._journal.record(summary.close(self._journal.memory, report, last_step))

    def open(self, goal: str, plan: tuple[str, ...] | None = None) -> int:
        """With no new plan, the old one goes on from this goal."""
        history = self._journal.memory.history
        if plan is None:
            plan = history.plan[1:]
        if plan and plan[0].casefold() == goal.casefold():
            plan = plan[1:]
        self._journal.record(SubgoalOpened(history.current.number, goal, plan))
        return history.current.number
