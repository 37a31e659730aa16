"""The tools `subgoal` and `recall`. Every environment gets them, as far as the memory mode has them."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile

from hicode.agent.subgoals import Subgoals
from hicode.agent.toolbox import Output
from hicode.errors import ToolError
from hicode.events import LastStep, Report, Status
from hicode.memory.budget import Budget
from hicode.memory.history import History
from hicode.memory.recall import page_of
from hicode.session.journal import Journal
from hicode.session.past.archive import Archive
from hicode.text.strings import one_line
from hicode.tools.plans import plan_after


@dataclass(frozen=True)
class MemoryContext:
    journal: Journal
    subgoals: Subgoals
    archive: Archive
    budget: Callable[[], Budget]


@dataclass(frozen=True)
class SubgoalTool:
    name = "subgoal"
    next: str
    plan: tuple[str, ...] | None = None
    status: Status | None = None
    outcome: str = ""
    findings: tuple[str, ...] = ()
    unresolved: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()

    def run(self, context: MemoryContext) -> Output:
        if not self.next.strip():
            raise ToolError("next is empty. Name the next subgoal; or, if all is done, reply without a tool call.")
        history = context.journal.history
        current = history.current
        report = Report(self.status, self.outcome, self.findings, self.unresolved, self.constraints)
        goal, before = one_line(self.next, 300), _unannounced(history)
        plan = plan_after(goal, history.plan) if self.plan is None else plan_after(goal, self.plan, is_new=True)
        # With no work behind it, an outcome alone repeats the last answer, and is not worth a number.
        if current.goal or current.results or report != Report(self.status, self.outcome) or self.keep:
            context.journal.record(context.subgoals.closing(report, LastStep.MOVES_ON, self.keep))
            before += f"Subgoal {current.number} is closed. "
        return Output(f"{before}Subgoal {context.subgoals.open(goal, plan)} is open.")


def _unannounced(history: History) -> str:
    """Accounts for the numbers that the model was never told of: requests that it answered without a subgoal."""
    unnamed = takewhile(
        lambda each: not each.goal and each.closed and each.closed.last_step == LastStep.IS_THE_ANSWER,
        reversed(history.subgoals[:-1]),
    )
    if history.current.goal or not (found := [each.number for each in unnamed]):
        return ""
    numbers = f"Subgoals {found[-1]}-{found[0]}" if found[1:] else f"Subgoal {found[0]}"
    return f"{numbers} ended with your last answer. "


@dataclass(frozen=True)
class RecallTool:
    name = "recall"
    subgoal: str | int | float | None = None  # offered as text, since 2.10 is not 2.1
    step: int | None = None
    query: str | None = None
    page: int = 1
    session: str | None = None

    def run(self, context: MemoryContext) -> Output:
        subgoal = None if self.subgoal in (None, "") else str(self.subgoal)
        pieces = context.archive.recall(self.session, subgoal, self.step, self.query)
        text, pages = page_of(pieces, self.page, context.budget().output_characters)
        if pages > 1:
            text += f"\n[page {self.page} of {pages}" + (
                f"; go on with page={self.page + 1}]" if self.page < pages else "]"
            )
        is_opening = self.page == 1 and not self.query
        pictures = context.archive.pictures(self.session, subgoal, self.step) if is_opening else ()
        if pictures:
            text += f"\n[Pictures shown again: {', '.join(picture.name for picture in pictures)}]"
        return Output(text or "Nothing was recorded there.", pictures=pictures)
