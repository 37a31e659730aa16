"""The words of a subgoal's summary, and of the state of the work."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from hicode.events import (
    Facts,
    FileChange,
    LastStep,
    Notice,
    Reply,
    Report,
    SubgoalClosed,
    ToolResult,
)
from hicode.memory import names
from hicode.memory.history import Child, History, Subgoal
from hicode.memory.sources import Sources
from hicode.memory.state import Memory
from hicode.text.strings import first_few, one_line

USUAL_LENGTH = 450  # characters of hicode's rows; the index gets what the others leave
LONGEST_LABEL = 16
Row = tuple[str, str]  # a label, which may be empty, and its text


def summarized(
    memory: Memory,
    subgoal: Subgoal,
    closed: SubgoalClosed,
    sources: Sources,
    remarks: Sequence[str] = (),
) -> tuple[Facts, str]:
    """Return the facts with their index, and the subgoal's card.

    The model's report is in its call, which stays in the prompt untouched, since a provider may have signed it. So the
    report is written out only when that call leaves: at the head of the next summary.
    """
    history, report, facts = memory.history, closed.report, closed.facts
    rows = _lasting_rows(report) if closed.last_step != LastStep.MOVES_ON else []
    own = as_lines(fact_rows(facts, history))
    staying = [entry.message.text for entry in memory.view.entries if entry.kind in ("user", "summary", "code")]
    if closed.last_step == LastStep.MOVES_ON and history.step.reply:  # it stays, and is indexed when it leaves
        staying.append(names.words_of(history.step.reply))
    known = "\n".join([*staying, *(each.text for each in closed.code), repr(report), *own])
    room = min(closed.tokens_before // 2, USUAL_LENGTH - len("".join(own)))
    facts = replace(facts, names=names.index(subgoal, known, room, sources))
    index = [f"Also seen: {names.index_words(facts.names)}"] if facts.names else []
    lines = [*own, *map(delegated_line, subgoal.children), *index, *_picture_lines(subgoal, history), *remarks]
    is_empty = not lines and all(label == "Status" for label, _ in rows)
    lines = [*as_lines(rows), *([_calls_line(subgoal)] if is_empty else lines)]
    lines = [f"Goal: {subgoal.title}", *lines] if subgoal.goal else lines
    return facts, summary_block(subgoal, closed.last_step, history, lines)


def delegated_line(child: Child) -> str:
    """Word what is kept of a child once its summary has left the prompt."""
    outcome = f" → {one_line(child.ended.report.outcome, 300)}" if child.ended else ""
    return f"Delegated: {child.number} {child.title}{outcome}"


def reports_due(history: History, subgoal: Subgoal, last_step: LastStep) -> list[str]:
    """Write out the reports whose calls leave the prompt when this subgoal folds."""
    opening_reply_stays = last_step == LastStep.MOVES_ON and subgoal.events[:1] == [history.step.reply]
    return [] if opening_reply_stays else reports_before(history, subgoal)


def state_of_work(
    history: History, environment_lines: Sequence[str], plan: Sequence[str], unresolved: Sequence[str]
) -> str:
    """Write the state of the work.

    It is the one part of the prompt that is replaced, and only where a fold rewrites it anyway.
    """
    lines = list(environment_lines)
    if plan:
        lines.append(f"Plan, still to do: {'; '.join(plan)}")
    lines += [f"Unresolved: {question}" for question in unresolved]
    lines += [f"Put off: {goal}" for goal in _deferred_goals(history)]
    opening = f'<state-of-work step="{history.step.number}" note="any steps below are newer">'
    return "\n".join([opening, *lines, "</state-of-work>"]) if lines else ""


def _deferred_goals(history: History) -> list[str]:
    """Return the goals that were deferred and have not been opened again under the same name."""
    goals: dict[str, str] = {}
    for subgoal in (history.subgoals[number - 1] for number in sorted(history.in_memory())):
        if subgoal.closed and subgoal.closed.report.status == "deferred":
            goals[subgoal.title.casefold()] = subgoal.title
        else:
            goals.pop(subgoal.goal.casefold(), None)
    return list(goals.values())


def _picture_lines(subgoal: Subgoal, history: History) -> list[str]:
    own = {id(event) for event in subgoal.events if isinstance(event, ToolResult | Notice) and event.pictures}
    places = [
        f"{picture.name} (step {step.number})"
        for step in (history.steps if own else ())
        for record in list[ToolResult | Notice]([*step.results, *step.notices])
        if id(record) in own
        for picture in record.pictures
    ]
    return [f"Pictures, no longer in view: {first_few(places, 8)}"] if places else []


def reports_before(history: History, subgoal: Subgoal) -> list[str]:
    """Write out the reports on earlier subgoals that were made in the reply that opened this one."""
    reports: list[str] = []
    number = subgoal.previous
    while number and (earlier := history.subgoals[number - 1]).closed and earlier.closed.last_step == LastStep.MOVES_ON:
        if lines := as_lines(_lasting_rows(earlier.closed.report)):
            reports.insert(0, "\n".join([f'<report subgoal="{number}">', *lines, "</report>"]))
        if any(isinstance(event, Reply) for event in earlier.events):  # else one reply closed several
            break
        number = earlier.previous
    return reports


def _lasting_rows(report: Report) -> list[Row]:
    """Return a report's rows, leaving what is unresolved to the state of the work, which can change."""
    return report_rows(replace(report, unresolved=()))


def _calls_line(subgoal: Subgoal) -> str:
    """Say what the steps were, for a summary that has nothing else to say."""
    calls = Counter(result.tool for result in subgoal.results if result.tool != "subgoal")
    return "Calls: " + (", ".join(f"{count} {tool}" for tool, count in calls.items()) or "none")


def net_changes(changes: Iterable[FileChange]) -> tuple[FileChange, ...]:
    net: dict[str, FileChange] = {}
    for change in changes:
        was_added = change.path in net and net[change.path].kind == "added"
        if was_added and change.kind == "deleted":
            del net[change.path]
        elif not was_added:
            net[change.path] = change
    return tuple(net.values())


def summary_block(subgoal: Subgoal, last_step: LastStep, history: History, lines: list[str]) -> str:
    steps = subgoal.steps or [history.step.number]
    last = steps[-1]
    if last_step == LastStep.MOVES_ON and last == history.step.number:
        last = max(steps[0], last - 1)
    return "\n".join([f'<summary subgoal="{subgoal.number}" steps="{steps[0]}-{last}">', *lines, "</summary>"])


def report_rows(report: Report) -> list[Row]:
    """Return the model's half of a card."""
    rows = [("Status", report.status or ""), ("Outcome", report.outcome)]
    rows += [("Finding", each) for each in report.findings]
    rows += [("Unresolved", each) for each in report.unresolved]
    rows += [("Constraint", each) for each in report.constraints]
    return [row for row in rows if row[1]]


def fact_rows(facts: Facts, history: History) -> list[Row]:
    """Return hicode's half of a card. What was read is told only where nothing else happened."""
    changed = [
        history.shown(each.path) + ("" if each.kind == "modified" else f" ({each.kind})") for each in facts.changed
    ]
    rows = [("Changed", first_few(changed, 8))] if changed else []
    for line in facts.lines:
        label, _, text = line.partition(": ")
        rows.append((label, text) if label and text and len(label) <= LONGEST_LABEL else ("", line))
    read = list(dict.fromkeys(span.path for span in facts.read))
    return rows or ([("Read", first_few(read, 4))] if read else [])


def as_lines(rows: Iterable[Row]) -> list[str]:
    return [f"{label}: {text}" if label else text for label, text in rows]
