"""What passes between an agent and its child: the user's words go in, and a summary with code comes out."""

from collections.abc import Sequence

from hicode.events import Facts, Report, Span
from hicode.memory import locating, working_set
from hicode.memory.card import as_lines, fact_rows, report_rows
from hicode.memory.history import Child, History, Subgoal
from hicode.memory.in_view import lines_shown
from hicode.memory.sources import Sources
from hicode.memory.state import Memory
from hicode.memory.view import View
from hicode.text.strings import clip, first_few


def users_words(view: View, characters: int, without: str) -> str:
    """Return the user's messages and pinned facts. Where they do not all fit, the older ones are cut first."""
    said = [entry.message.text for entry in view.entries if entry.kind == "user" and entry.message.text != without]
    share = max(200, characters // (2 * len(said) or 1))
    texts = [*(clip(text, share) for text in said[:-1]), *(clip(text, characters // 2) for text in said[-1:])]
    return clip("\n\n".join(texts), characters)


def as_one_subgoal(history: History) -> Subgoal:
    return Subgoal(1, events=[event for subgoal in history.subgoals for event in subgoal.events])


def report_so_far(history: History, reason: str) -> Report:
    """Make the report of a child that was stopped, from its reports on its own subgoals and its last words."""
    reports = [subgoal.closed.report for subgoal in history.subgoals if subgoal.closed]
    said = [step.text.strip() for step in history.steps if step.text.strip()]
    found = [*(line for report in reports for line in (report.outcome, *report.findings)), *said[-3:]]
    return Report("failed", f"Stopped before it had finished. {reason}", tuple(filter(None, found)), history.unresolved)


def summary_of(child: Child, steps: int, report: Report, facts: Facts, history: History, characters: int) -> str:
    said = "\n".join(as_lines(report_rows(report)))
    lines = [f"Goal: {child.title}", clip(said, characters)]
    lines += [f"[cut; the whole report is in step {steps} of subgoal {child.number}]"] if len(said) > characters else []
    lines += [*as_lines(fact_rows(facts, history)), *facts.failures]
    lines += ["The tests ran in a throwaway copy, with any changes that were tried there."] if facts.tests else []
    return "\n".join([f'<summary subgoal="{child.number}" steps="{min(1, steps)}-{steps}">', *lines, "</summary>"])


def code_for_parent(
    keep: Sequence[str], parent: Memory, beside: Sequence[Span], sources: Sources, tokens: int
) -> tuple[list[str], tuple[Span, ...]]:
    """Return the code that a child named, as a read shows it, without what the parent has in view or gets `beside`."""

    def shown(path: str) -> set[int]:
        given = locating.numbers_in((span.first, span.last) for span in beside if span.path == path)
        return given | lines_shown(parent.view.entries, path, sources.lines(path))

    wants, problems = working_set.asked_for(keep, sources)
    choice = working_set.choose(wants, shown, sources, tokens, parent.view.count)
    lines = []
    for excerpt in choice.code:
        heading, *code = excerpt.text.split("\n")
        lines += [heading, *(f"{number}\t{line}" for number, line in enumerate(code, excerpt.span.first))]
    if choice.left:
        lines.append(f"Also named, but not shown for lack of room: {working_set.described(choice.left, sources)}")
    if problems:
        lines.append(f"Named, but not found: {first_few(problems, 8, '; ')}")
    return lines, tuple(excerpt.span for excerpt in choice.code)


def as_answer(report: Report) -> str:
    """Word a report for the user, in Markdown."""
    items = [*report.findings, *(f"Not settled: {each}" for each in report.unresolved)]
    return "\n\n".join(filter(None, [report.outcome, "\n".join(f"- {item}" for item in items)]))
