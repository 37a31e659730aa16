"""The third level: old summaries as a line each, and the oldest as a line for them all."""

from itertools import groupby

from hicode.events import Merged
from hicode.memory.history import History, Subgoal
from hicode.memory.state import Memory
from hicode.memory.summary import net_changes
from hicode.text import one_line, some


def merge(memory: Memory, through: int, characters: int) -> Merged:
    """One block for each request, so that the user's messages keep their places. `characters` bounds the detail."""
    history, view = memory.history, memory.view
    live = history.in_memory()
    subgoals = [each for each in history.subgoals[:through] if each.number in live and each.closed]
    requests = [entry.subgoal for entry in view.entries if entry.kind == "user"]
    groups = [list(group) for _, group in groupby(subgoals, key=lambda each: sum(n <= each.number for n in requests))]
    blocks = []
    for group in reversed(groups):
        text, characters = _block(history, group, characters)
        blocks.append((group[-1].number, text))
    before = sum(entry.tokens for entry in view.entries if entry.kind != "user" and entry.subgoal <= through)
    return Merged(through, tuple(reversed(blocks)), before, sum(view.size(text) for _, text in blocks))


def _block(history: History, group: list[Subgoal], characters: int) -> tuple[str, int]:
    """Constraints are kept first, then the files changed, then lines from the newest back."""
    closed = [each.closed for each in group if each.closed]
    constraints = dict.fromkeys(each for event in closed for each in event.report.constraints)
    changed = [
        history.shown(change.path) for change in net_changes(each for event in closed for each in event.facts.changed)
    ]
    kept = []
    for line in [f"Constraint: {one_line(each, 300)}" for each in constraints] + [
        f"Changed: {some(changed[::-1], 12)}"
    ] * bool(changed):
        if len(line) <= characters:
            kept.append(line)
            characters -= len(line)
    lines: list[str] = []
    for subgoal in reversed(group):
        if len(line := _line(subgoal)) > characters:
            lines.append(f"{group[0].number}-{subgoal.number}: not shown")
            break
        lines.append(line)
        characters -= len(line)
    ending = [f"This request ended: {closed[-1].report.status}."] * (closed[-1].last_step == "answer")
    body = "\n".join([*reversed(lines), *kept, *ending])
    return f'<summary subgoals="{group[0].number}-{group[-1].number}">\n{body}\n</summary>', characters


def _line(subgoal: Subgoal) -> str:
    assert subgoal.closed
    report = subgoal.closed.report
    status = f" ({report.status})" if report.status else ""
    outcome = (
        report.outcome
        or next(iter(report.findings), "")
        or "; ".join(each.command for each in subgoal.closed.facts.commands[-2:])
    )
    return f"{subgoal.number}. {one_line(subgoal.title, 50)}{status}: {one_line(outcome, 120)}".rstrip(": ")
