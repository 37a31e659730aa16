"""How a child's work ends: the `report` tool, and the summary that is read off the child's log."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from hicode.agent import arguments
from hicode.agent.toolbox import Output, Tool
from hicode.cancelling import Stop
from hicode.errors import ToolError
from hicode.events import ChildEnded, Facts, Report, Result, ToolResult
from hicode.memory.budget import ASSUMED_WINDOW, Budget
from hicode.memory.delegated import report_so_far, summary_of
from hicode.memory.history import Child, History
from hicode.session.journal import Journal
from hicode.session.log import SessionLog
from hicode.text.prompts import section


@dataclass(frozen=True)
class ReportCall:
    outcome: str
    status: Literal["done", "failed"] = "done"
    findings: tuple[str, ...] = ()
    unresolved: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()


@dataclass(frozen=True)
class Ending:
    """How a child ended, according to its log."""

    history: History
    seconds: float
    report: Report
    keep: tuple[str, ...] = ()
    stopped: str = ""


def report_tool(has_code: bool) -> Tool:
    spec = arguments.spec("report", section("tools", "report"), ReportCall)
    if not has_code:
        del spec.parameters["properties"]["keep"]

    def accept(given: str) -> Output:
        if not arguments.parse(spec, ReportCall, given).outcome.strip():
            raise ToolError("outcome is empty. Say what you found, or why you found nothing.")
        return Output("Reported.")

    return Tool(spec, accept, ends_turn=True)


def ending_of(log: SessionLog, number: str, otherwise: str) -> Ending:
    """Reads a child's ending. `otherwise` is why it stopped, if its log does not say."""
    events = list(log.events_of_child(number))
    history, result = History(events), next((each for each in events if isinstance(each, Result)), None)
    seconds = round(max(0, events[-1].time - events[0].time), 3) if events else 0
    accepted = {each.call_id for each in history.step.results if each.tool == "report" and each.ok}
    for call in history.step.reply.calls if history.step.reply else ():
        if call.id in accepted:
            said = arguments.parse(report_tool(has_code=True).spec, ReportCall, call.arguments)
            report = Report(said.status, said.outcome, said.findings, said.unresolved)
            return Ending(history, seconds, report, said.keep)
    if result and result.exit_code == 0:  # it answered in plain words
        return Ending(history, seconds, Report("done", result.answer))
    reason = result.reason if result else otherwise
    return Ending(history, seconds, report_so_far(history, reason), stopped=reason)


def ended(child: Child, ending: Ending, facts: Facts, parent: History, characters: int) -> ChildEnded:
    history, steps = ending.history, ending.history.step.number
    text = summary_of(child, steps, ending.report, facts, parent, characters)
    return ChildEnded(
        child.number, ending.report, facts, text, (), ending.stopped, steps, history.usage, ending.seconds
    )


def as_output(endings: Iterable[ChildEnded]) -> Output:
    endings = list(endings)
    return Output("\n".join(each.text for each in endings), read=tuple(span for each in endings for span in each.read))


def recover(journal: Journal) -> None:
    """Ends the children of a session that was killed, and answers the `delegate` call with what they had found."""
    history, step = journal.history, journal.history.step
    for child in (each for each in history.children.values() if not each.ended):
        ending = ending_of(journal.log, child.number, "hicode was killed.")
        with suppress(Stop):  # a full disk must not keep the session from opening
            journal.record(ended(child, ending, Facts(), history, Budget(ASSUMED_WINDOW).output_characters))
    answered = {result.call_id for result in step.results}
    waiting = [call for call in (step.reply.calls if step.reply else ()) if call.id not in answered]
    own = [each for each in history.current.children if waiting and each.started.call_id == waiting[0].id]
    outputs = [
        as_output(each.ended for each in own if each.ended),
        *[Output("It did not run.", ok=False)] * len(waiting),
    ]
    for call, output in zip(waiting if own else (), outputs, strict=False):
        with suppress(Stop):
            journal.record(ToolResult(step.number, call.id, call.name, **vars(output)))
