"""Writes a session's HTML page: how it ended, the chart, then each request with its diff and subgoals."""

import json
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from hicode.check.wording import check_words, exit_words, tests_words
from hicode.events import Call, Checked, Event, Info, Notice, Pinned, Reply, Report, Restored, Steered, ToolResult
from hicode.memory.delegated import as_one_subgoal
from hicode.memory.growth import growth
from hicode.memory.history import Child, History, Subgoal
from hicode.memory.recall import Outputs
from hicode.memory.turns import LoggedTurn, turns_of
from hicode.repository.facts import observe
from hicode.text.strings import counted, first_few, one_line
from hicode.ui.report.chart import chart
from hicode.ui.report.diffs import changes, diff
from hicode.ui.report.markup import Markup, tag
from hicode.ui.terminal import blocks, children

ChildEvents = Callable[[str], Iterable[Event]]  # by the child's number
HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
"""


def page(events: Sequence[Event], outputs: Outputs, events_of_child: ChildEvents = lambda number: ()) -> str:
    history, turns = turns_of(events)
    session, points = history.session, growth(events)
    title = one_line(turns[0].request, 100) if turns else "An empty session"
    models = dict.fromkeys(step.reply.model for step in history.steps if step.reply)
    about = [time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(session.time)), *models, f"{history.mode_name} memory"]
    totals = f"{counted(history.all_steps, 'step')} · {blocks.usage_words(history.usage)}"
    body = [tag("h1", title), tag("p.dim.prose", " · ".join([f"hicode session {session.id}", *about]), "\n", totals)]
    body += [_outcome(turns[-1])] if turns else []
    body += [tag("h2", "Context by step"), chart(points)] if points else []
    for number, turn in enumerate(turns, 1):
        heading = []
        if turns[1:]:
            heading = [tag("h2.turn", f"Request {number}"), tag("pre", turn.request), _outcome(turn)]
        elif turn.request != title:
            heading = [tag("h2", "Request"), tag("pre", turn.request)]
        body.append(tag("section", heading, _turn(history, turn, outputs, events_of_child)))
    style = Markup((Path(__file__).parent / "style.css").read_text(encoding="utf-8"))
    return f"{HEAD}{tag('title', f'hicode: {title}')}\n{tag('style', style)}\n{tag('main', body)}\n</html>\n"


def _outcome(turn: LoggedTurn) -> Markup:
    reason = turn.result.reason if turn.result else "It was killed, or is still running."
    mood = {
        "verified": "good",
        "no_worse": "good",
        "unverified": "unsure",
        "interrupted": "unsure",
        "unfinished": "unsure",
    }
    return tag("p.outcome", tag(f"b.{mood.get(turn.outcome, 'bad')}", turn.outcome), " ", _with_code_spans(reason))


def _turn(history: History, turn: LoggedTurn, outputs: Outputs, events_of_child: ChildEvents) -> Iterator[Markup]:
    rows: list[tuple[str, str]] = []
    if result := turn.result:
        if result.answer:
            yield from [tag("h2", "Answer"), tag("p.prose", _with_code_spans(result.answer.strip()))]
        rows += blocks.result_lists(result, 50)
        rows += [("Commit", result.commit or ""), ("Took", blocks.duration(result.seconds))]
    for event in turn.events:
        if isinstance(event, Steered):
            rows.append(("Said meanwhile", event.text))
        if isinstance(event, Pinned):
            rows.append(("Unpinned" if event.removed else "Pinned", event.words))
        if isinstance(event, Restored):
            rows.append((f"Later {event.action}", first_few([edit.path for edit in event.edits], 50)))
    warnings = dict.fromkeys(event.text for event in turn.events if isinstance(event, Info) and event.warning)
    yield _table(rows + [("Warning", text) for text in list(warnings)[:20]])
    runs = [event for event in turn.events if isinstance(event, Checked) and not event.purpose]
    if runs and runs[-1].output:
        yield from [tag("h2", "How the last check ended"), tag("pre", runs[-1].output)]
    yield tag("h2", "Diff")
    yield from changes(turn, outputs)
    if turn.subgoals:
        yield tag("h2", "Subgoals")
    for subgoal in turn.subgoals:
        yield _subgoal(history, subgoal)
        yield from (_child(history, child, History(events_of_child(child.number))) for child in subgoal.children)


def _child(parent: History, child: Child, own: History) -> Markup:
    ended = child.ended
    rows = [("Goal", child.started.goal), *(children.card_rows(child, ended, parent) if ended else ())]
    return tag(
        f"article.child.{'unsure' if not ended else 'good' if ended.report.status == 'done' else 'bad'}",
        tag(
            "h3",
            f"{children.heading(child)} ",
            tag("small.dim", children.effort_words(ended) if ended else "never ended"),
        ),
        _table(rows),
        tag("details.steps", tag("summary", counted(own.step.number, "raw step")), _steps(own, as_one_subgoal(own))),
    )


def _subgoal(history: History, subgoal: Subgoal) -> Markup:
    closed, size = subgoal.closed, "never closed"
    facts = closed.facts if closed and closed.facts.lines else observe(subgoal)
    rows = blocks.card_rows(closed.report if closed else Report(), facts, history)
    if closed:
        size = blocks.fold_words(closed)
    mood = "unsure" if not closed else "good" if closed.report.status in (None, "done") else "bad"
    size += "" if subgoal.number in history.in_memory() else ", rewound"
    steps = subgoal.steps
    extent = f" ({steps[0]}–{steps[-1]})" if steps[1:] else ""
    kept = closed and (closed.summary or closed.text)
    folded = [tag("h4", "What the model kept"), tag("pre", kept)] if kept else []
    return tag(
        f"article.{mood}",
        tag("h3", f"{subgoal.number}. {subgoal.title} ", tag("small.dim", size)),
        _table(rows),
        tag(
            "details.steps", tag("summary", counted(len(steps), "raw step") + extent), _steps(history, subgoal), folded
        ),
    )


def _steps(history: History, subgoal: Subgoal) -> Iterator[Markup]:
    calls = {
        call.id: call for number in subgoal.steps if (reply := history.steps[number].reply) for call in reply.calls
    }
    for event in subgoal.events:
        match event:
            case Reply():
                yield tag("h4", f"Step {event.step}")
                if event.text.strip():
                    yield tag("p.prose", event.text.strip())
                answered = {result.call_id for result in history.steps[event.step].results}
                yield from (_call(call, "no result") for call in event.calls if call.id not in answered)
            case ToolResult():
                note = exit_words(event.exit_code) if event.command is not None else "" if event.ok else "not done"
                yield _call(calls[event.call_id], note)
                if event.command is not None or not event.diff:
                    yield tag("pre", event.text)
                if event.diff:
                    yield diff(event.diff, with_names=event.command is not None)
            case Notice():
                yield tag("pre.notice", event.text)
            case Checked():
                note = exit_words(event.exit_code) + (f", {tests_words(event.tests)}" if event.tests else "")
                yield tag("p.call", tag("b", f"{check_words(event)} "), event.command, " ", tag("span.dim", note))
                yield from [_table(rows)] if (rows := blocks.failures(event.tests)) else []


def _call(call: Call, note: str) -> Markup:
    try:
        pairs = json.loads(call.arguments, strict=False).items()
        words = [value if key in ("command", "path") else f"{key}={value}" for key, value in pairs]
        arguments = " ".join(map(str, words))
    except (ValueError, AttributeError, RecursionError):
        arguments = call.arguments
    return tag("p.call", tag("b", f"{call.name} "), arguments, " ", tag("span.dim", note))


def _table(rows: Sequence[tuple[str, str]]) -> Markup:
    return tag(
        "dl",
        [cell for label, value in rows if value for cell in (tag("dt", label), tag("dd", _with_code_spans(value)))],
    )


def _with_code_spans(text: str) -> list[str]:
    return [tag("code", part) if index % 2 else part for index, part in enumerate(re.split(r"`([^`\n]+)`", text))]
