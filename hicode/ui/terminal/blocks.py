"""How each event looks. Recorded text only ever goes into Text objects, so none of it is read as markup."""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from hicode.check.wording import (
    check_words,
    exit_words,
    failure_rows,
    is_left_running,
    listed_tests,
    named_tests,
    tests_words,
    turn_words,
)
from hicode.events import (
    Call,
    Checked,
    Facts,
    Judged,
    LastStep,
    Notice,
    Report,
    Restored,
    Result,
    SubgoalClosed,
    Tests,
    Tidied,
    ToolResult,
    Usage,
    Verdict,
)
from hicode.memory.card import Row, as_lines, fact_rows, report_rows
from hicode.memory.history import History, Subgoal
from hicode.text.strings import counted, first_few, lines_of, one_line, printable

TAIL_LINES = 5
ERROR_LINES = 4
DIFF_LINES = 40  # about a screenful; /diff has the rest
COMMAND_LINES = 12  # so that a long script does not fill the screen; an approval shows all of it
REPRODUCED = "Fails before the change, passes after"
_OUTCOME_STYLES = {
    "verified": "bold green",
    "no_worse": "bold green",
    "unverified": "bold yellow",
    "interrupted": "bold yellow",
}


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def row(text: str, style: str = "") -> Text:
    """Make one line of text that is cut at the screen's edge."""
    return Text(printable(text).expandtabs(4), style, no_wrap=True, overflow="ellipsis")


def fit_row(text: str, width: int) -> str:
    """Make text safe to print, and cut it to one row of this width."""
    line = row(text.replace("\n", " ")[:1000])
    line.truncate(max(1, width - 1), overflow="ellipsis")
    return line.plain


def user_message(text: str) -> RenderableType:
    """Show the user's message as it stood in the input line."""
    grid = Table.grid()
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    grid.add_row(Text("› ", "bold cyan"), plain(text))
    return grid


def reasoning(text: str) -> RenderableType:
    return indented(plain(text.strip(), "dim italic"))


def indented(block: RenderableType, depth: int = 2) -> RenderableType:
    return Padding(block, (0, 0, 0, depth), expand=False)


def markdown(text: str) -> RenderableType:
    from markdown_it import MarkdownIt
    from rich.markdown import Markdown

    block = Markdown("", code_theme="ansi_dark", hyperlinks=False)
    # With HTML on, List<T> and <br> would vanish from the text.
    block.parsed = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).parse(printable(text))
    for token in (child for parent in block.parsed for child in parent.children or ()):
        if token.markup == "__":  # far more often __init__ than bold
            token.type, token.tag, token.nesting, token.content = "text", "", 0, "__"
    return block


def restored(event: Restored) -> RenderableType:
    verbs = {"restored": True, "removed": False}
    groups = {verb: [edit.path for edit in event.edits if bool(edit.after) == exists] for verb, exists in verbs.items()}
    done = "; ".join(f"{verb} {first_few(paths, 12)}" for verb, paths in groups.items() if paths) or "no file changed"
    way_back = "" if event.action == "redo" else " /redo or `hicode undo --redo` reverses this."
    lines = [plain(f"{event.action.capitalize()}: {done}.{way_back}", "green")]
    if event.conflicts:
        lines.append(
            plain(
                f"Kept with your edits, since they were changed afterwards: {first_few(event.conflicts, 20)}", "yellow"
            )
        )
    if event.uncovered:
        lines.append(
            plain(f"Left alone, since no checkpoint has their past: {first_few(event.uncovered, 20)}", "yellow")
        )
    if event.unsure:
        way_on = "/undo all or `hicode undo --all` takes them back too." if event.action == "undo" else ""
        names = first_few(event.unsure, 20)
        lines.append(
            plain(
                f"Kept, since you may have changed them while a check or a job ran: {names}. {way_on}".rstrip(),
                "yellow",
            )
        )
    if event.history:
        lines.append(plain(f"Brought back in git: {first_few(event.history, 10)}", "green"))
    lines += [plain(f"Could not restore {path}: {cause}.", "red") for path, cause in event.failed[:20]]
    return Group(*lines)


def tokens(count: int) -> str:
    return f"{count / 1e6:.1f}M" if count >= 1e6 else f"{count / 1000:.1f}k" if count >= 1000 else str(count)


def duration(seconds: float) -> str:
    return f"{seconds:.1f}s" if seconds < 60 else f"{int(seconds // 60)}m{int(seconds % 60):02}s"


def money(cost: float | None) -> str:
    return "cost unknown" if cost is None else f"${cost:.4f}" if 0 < cost < 0.01 else f"${cost:.2f}"


def full_history_words(cost: float) -> str:
    return f"an estimated {money(cost)} with full history"


def usage_words(usage: Usage) -> str:
    about = "~" if usage.estimated else ""
    cached = f" ({usage.cached_tokens / usage.input_tokens:.0%} cached)" if usage.cached_tokens else ""
    read, written = tokens(usage.input_tokens), tokens(usage.output_tokens)
    return f"{about}{read} in{cached} · {about}{written} out · {money(usage.cost)}"


def _arguments(call: Call) -> dict[str, Any] | None:
    try:
        arguments = json.loads(call.arguments, strict=False)
    except (ValueError, RecursionError):
        return None
    return arguments if isinstance(arguments, dict) else None


def subject(call: Call) -> str:
    """Say in one line what a call works on, such as its command or path."""
    if (arguments := _arguments(call)) is None:
        return one_line(call.arguments, 80)
    if call.name in ("shell", "read", "grep", "edit", "write", "rewrite"):
        return one_line(
            " ".join(str(arguments[key]) for key in ("command", "pattern", "path", "place") if arguments.get(key)), 200
        )
    if call.name == "delegate" and isinstance(goals := arguments.get("goals"), list):
        return counted(len(goals), "goal")
    if call.name == "ask":
        return one_line(str(arguments.get("question", "")), 200)
    return one_line(" ".join(f"{key} {value}" for key, value in arguments.items()), 200)


def opened(label: str, done: list[str], plan: Sequence[str]) -> RenderableType:
    lines = [Text(), plain(f"▶ {label}", "bold cyan")]
    if done or plan:
        checklist = done + [f"☐ {one_line(goal, 30)}" for goal in plan]
        lines.append(plain("  " + "  ".join(checklist), "dim"))
    return Group(*lines)


def _heading(name: str, what: str, note: str, good: bool) -> RenderableType:
    mark = ("● ", "green") if good else ("✗ ", "red")
    return indented(
        Text.assemble(mark, plain(name, "bold"), " ", plain(what), plain(f"  {note}", "dim" if good else "red"))
    )


def tail(text: str, most: int = TAIL_LINES, hint: str = "") -> RenderableType:
    lines = [line for line in lines_of(text) if line.strip()]
    hidden = [row(f"… {counted(len(lines) - most, 'earlier line')}{hint}", "dim italic")] if len(lines) > most else []
    shown = (plain(line, "yellow") if line.startswith("[sandbox: ") else row(line, "dim") for line in lines[-most:])
    return indented(Group(*hidden, *shown), 4)


def call_result(call: Call, result: ToolResult, hint: str = "") -> RenderableType:
    """Show a call with the gist of its result. `hint` says how to see the lines that are left out."""
    body = []
    if not result.ok:
        body.append(indented(plain("\n".join(lines_of(result.text[:600])[:ERROR_LINES]), "red"), 4))
    elif result.command is not None:
        body.append(tail(output_of(result), hint=hint))
    if result.diff:
        body.append(indented(diff(result.diff, DIFF_LINES, hint=hint), 4))
    return Group(call_heading(call, result), *body)


def answer_in(result: ToolResult) -> str:
    """Return the user's answer to a question of the model's."""
    return result.text.partition("The user answers: ")[2] or "no answer, so the model decides"


def output_of(result: ToolResult) -> str:
    """Return a result's text without its last line on how the command ended, which the heading says."""
    output, _, status = result.text.rpartition("\n")
    return output if status == f"[exit {result.exit_code}]" or is_left_running(result) else result.text


def call_heading(call: Call, result: ToolResult, whole: bool = False) -> RenderableType:
    """Say what was called and how it went. With `whole`, no line of a command is left out."""
    what, body = subject(call), []
    if len(script := _command_lines(call)) > 1:
        what, body = one_line(script[0], 200), [_command_continuation(script[1:], whole)]
    if whole and script:
        what = script[0]
    if not result.ok:
        note = "not done"
    elif is_left_running(result):
        note = "running in the background"
    elif result.tool == "ask":
        note = one_line(answer_in(result), 200)
    elif result.command is not None:
        note = " · ".join(
            filter(None, [exit_words(result.exit_code), duration(result.seconds), _diff_size(result.diff)])
        )
    elif result.diff:
        note = _diff_size(result.diff)
    elif result.pictures:
        note = "picture " + first_few([f"{each.width}x{each.height}" for each in result.pictures], 4)
    elif result.read:
        note = f"lines {result.read[0].first}-{result.read[0].last}"
    else:
        note = "no matches" if result.text == "No matches." else counted(len(lines_of(result.text)), "line")
    went_well = result.ok and (result.command is None or result.exit_code == 0 or is_left_running(result))
    return Group(_heading(call.name, what, note, went_well), *body)


def _command_lines(call: Call) -> list[str]:
    command = (_arguments(call) or {}).get("command") if call.name == "shell" else None
    return lines_of(command.strip().replace("\r\n", "\n")) if isinstance(command, str) else []


def _command_continuation(lines: list[str], whole: bool) -> RenderableType:
    """Show a command's lines after the first. A long one keeps its end, since what follows a heredoc runs too."""
    rows = [Text.assemble(("│ ", "dim"), row(line[:500]), no_wrap=True, overflow="ellipsis") for line in lines]
    if not whole and (hidden := len(lines) - COMMAND_LINES) > 1:
        rows[COMMAND_LINES - 2 : -2] = [row(f"│ … {counted(hidden, 'more line')}", "dim italic")]
    return indented(Group(*rows), 4)


def _diff_size(text: str) -> str:
    hunks = re.sub(r"(?m)^diff --git .*\n(?:(?!@@|diff --git ).*\n)*", "", text)
    signs = [line[:1] for line in lines_of(hunks)]
    return f"+{signs.count('+')} -{signs.count('-')}" if "+" in signs or "-" in signs else ""


def diff(text: str, most: int | None = None, wrap: bool = False, hint: str = "") -> RenderableType:
    lines, rows = lines_of(text), []
    old = new = 0
    in_hunk = False
    for line in lines[:most]:
        if hunk := re.match(r"@@ -(\d+)\S* \+(\d+)", line):
            if in_hunk:
                rows.append(row("     ⋮", "dim"))
            old, new, in_hunk = int(hunk[1]), int(hunk[2]), True
        elif line.startswith("diff --git "):
            rows.append(row(line.rpartition(" b/")[2], "bold"))
            in_hunk = False
        elif in_hunk and line[:1] in "+- ":
            number = Text(f"{old if line[:1] == '-' else new:>5} ", "dim")
            style = {"+": "green", "-": "red"}.get(line[:1], "dim")
            rows.append(
                Text.assemble(
                    number,
                    row(f"{line[:1]} {line[1:]}".rstrip("\r"), style),
                    no_wrap=not wrap,
                    overflow="fold" if wrap else "ellipsis",
                )
            )
            old, new = old + (line[:1] != "+"), new + (line[:1] != "-")
        elif line.startswith(("GIT binary", "Binary files", "new mode", "deleted file", "rename from", "[…")):
            rows.append(row(f"      {line}", "dim"))
    if most and len(lines) > most:
        rows.append(row(f"      … {counted(len(lines) - most, 'more line')}{hint}", "dim italic"))
    return Group(*rows)


def pairs(rows: list[tuple[str, str]]) -> RenderableType:
    """Lay out labels and values in two columns."""
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for label, value in rows:
        table.add_row(plain(label), plain(value))
    return table


def fold_words(event: SubgoalClosed) -> str:
    before, after = tokens(event.tokens_before), tokens(event.tokens_after)
    if event.folded:
        return f"folded {before} → {after} tokens"
    return f"{before} tokens, to fold when that pays" if event.folds_later else f"kept raw, {before} tokens"


def tidied(event: Tidied) -> RenderableType:
    numbers = [number for number, _ in event.summaries]
    span = f"subgoals {numbers[0]}–{numbers[-1]}" if numbers[1:] else f"subgoal {numbers[0]}" if numbers else ""
    sizes = f"the prompt went from {tokens(event.tokens_before)} to {tokens(event.tokens_after)} tokens"
    done = f"Folded {span}" if span else "Let go of old code"
    return indented(plain(f"{done}; {sizes}. {one_line(event.left, 200)}".rstrip(), "dim"))


def status_mark(report: Report) -> str:
    return {None: "✓", "done": "✓", "deferred": "☐"}.get(report.status, "✗")


def card_rows(report: Report, facts: Facts, history: History) -> list[Row]:
    """Return a subgoal's card for a person: the rows of its summary, and the failures, as in the state of the work."""
    said = [each for each in report_rows(report) if each != ("Status", "done")]
    return [*said, *fact_rows(facts, history), *failures(facts.tests)]


def failures(tests: Tests | None) -> list[Row]:
    return failure_rows(tests.failed, dict(tests.errors)) if tests else []


def is_shown_closing(subgoal: Subgoal, event: SubgoalClosed) -> bool:
    """Say whether a subgoal gets a card. One that is simply a request and its answer does not."""
    return bool(event.folded or subgoal.goal or event.last_step != LastStep.IS_THE_ANSWER)


def passed_over(history: History) -> str:
    """Name the subgoals just before the open one that got no card, so that no number is skipped."""
    unseen: list[Subgoal] = []
    for subgoal in reversed(history.subgoals[:-1]):
        if subgoal.closed and is_shown_closing(subgoal, subgoal.closed):
            break
        unseen.insert(0, subgoal)
    if not unseen:
        return ""
    numbers = f"{unseen[0].number}–{unseen[-1].number}" if unseen[1:] else unseen[0].number
    return f"{numbers}. {first_few([one_line(each.title, 50) for each in unseen], 3, '; ')}"


def closed(event: SubgoalClosed, label: str, history: History, boxed: bool) -> RenderableType:
    size = fold_words(event)
    good = event.report.status in (None, "done")
    title = f"{status_mark(event.report)} {label}"
    rows = [each for each in card_rows(event.report, event.facts, history) if each != ("Status", "failed")]  # marked
    if event.last_step == LastStep.IS_THE_ANSWER:  # the check stands just above, with its failures
        rows = [each for each in rows if each not in failures(event.facts.tests)]
    if not (boxed and rows):
        outcome = f": {event.report.outcome}" if event.report.outcome else ""
        lines = as_lines(each for each in rows if each[0] != "Outcome")
        return Group(plain(f"  {title}{outcome} ({size})", "dim"), *(indented(plain(each), 4) for each in lines))
    labels = ["", *(label for label, _ in rows)]
    rows = [("" if label == above else label, text) for (label, text), above in zip(rows, labels, strict=False)]
    saved = (
        f", {tokens(event.tokens_before - event.tokens_after)} saved"
        if event.tokens_before > event.tokens_after
        else ""
    )
    card = Panel(
        pairs(rows),
        title=row(title, "green" if good else "red"),
        subtitle=row(size + saved, "cyan"),
        title_align="left",
        subtitle_align="right",
        border_style="dim",
    )
    return Padding(card, (0, 0, 0, 2))


def history(event: Notice) -> RenderableType:
    heading = plain("From earlier sessions, the model is told (--no-history turns this off):", "cyan")
    return indented(Group(heading, plain("\n".join(lines_of(event.text)[2:-1]), "dim")))


def proof_words(event: Checked) -> str:
    """Word a run of new tests on the starting code, where a failure is good news. Any other run gives ""."""
    if event.purpose != "proof" or event.exit_code is None:
        return ""
    if event.exit_code == 0:
        return "they pass without the change too"
    count = len(event.tests.failed) if event.tests else 0
    return "1 fails there, as it should" if count == 1 else f"{count or 'they'} fail there, as they should"


def checked(event: Checked, before: Checked | None = None) -> RenderableType:
    """Show a run of the check, less the failures that the run just `before` it showed."""
    if proof := proof_words(event):
        return _heading(check_words(event), one_line(event.command, 200), proof, True)
    note = f"{exit_words(event.exit_code)} · {duration(event.seconds)}"
    heading = _heading(check_words(event), one_line(event.command, 200), note, event.exit_code == 0)
    shown = failures(before.tests) if before and event.purpose != "user" else []
    news = [text for label, text in failures(event.tests) if (label, text) not in shown]
    lines = [tests_words(event.tests), *news] if event.tests else []
    return Group(heading, *(indented(plain(line, "dim"), 4) for line in lines))


def result_lists(event: Result, most: int, quoted: Callable[[str], str] | None = None) -> list[Row]:
    """Return the result's lists of files and tests that are not empty, each with its label.

    A name stands in the first list that it belongs to, and in none if the reason has it.
    """
    check, tests = event.check or Verdict("", False), event.test_files_changed
    needed = tuple(path for path in check.passes_only_with if path not in event.reason.replace(check.command, ""))
    file_lists = [
        ("Files changed", [path for path in event.files_changed if path not in (*tests, *needed)]),
        ("Test files changed", [path for path in tests if path not in needed]),
        ("Passes only with the changes to", needed),
    ]
    rows = [(label, first_few(list(map(quoted or str, paths)), most)) for label, paths in file_lists if paths]
    is_in_reason = listed_tests(check.skipped_or_gone, most) in event.reason
    told: set[str] = set()
    for label, names in [
        (REPRODUCED, check.reproduced),
        ("Flaky", check.flaky),
        ("Fixed", check.fixed),
        ("Still failing, as allowed", check.allowed),
        ("Still failing", check.still_failing),
        ("Newly failing", check.newly_failing),
        ("Skipped or gone", () if is_in_reason else check.skipped_or_gone),
    ]:
        if untold := [name for name in names if name not in told]:
            words = first_few(list(map(quoted, named_tests(untold))), most) if quoted else listed_tests(untold, most)
            rows.append((label, words))
        told.update(names)
    for rung in event.rungs:
        tries = f"{'won, ' * rung.won}{counted(rung.attempts, 'attempt')}, {money(rung.usage.cost)}"
        rows.append((f"Rung {rung.number}", f"{(quoted or str)(rung.name)} ({tries})"))
    return rows


def verdict(event: Result) -> RenderableType:
    """Show how a turn ended, and what it changed."""
    outcome = (
        "checking" if event.unchecked == "background" else event.outcome,
        _OUTCOME_STYLES.get(event.outcome, "bold red"),
    )
    lines = [Text.assemble(outcome, ": ", plain(event.reason)), *map(plain, as_lines(result_lists(event, 6)))]
    if count := len(event.files_switched):
        lines.append(plain(f"A switch of branch changed {counted(count, 'file')}."))
    elif not event.files_changed:
        was_red = event.outcome == "failed" and event.check and event.check.still_failing
        hint = " If that was a question, pass --read-only --no-verify." if was_red else ""
        lines.append(plain(f"No files changed.{hint}"))
    return Group(*lines, *([plain(f"Committed as {event.commit[:10]}.")] if event.commit else []))


def judged(event: Judged) -> RenderableType:
    """Show the verdict of a check that went on after its turn."""
    outcome = (event.outcome, _OUTCOME_STYLES.get(event.outcome, "bold red"))
    line = Text.assemble(plain(turn_words(event.turn, event.request)), " · ", outcome, ": ", plain(event.reason))
    rows = result_lists(Result(event.outcome, 0, "", event.reason, check=event.check), 6)
    whole = [run for run in event.runs if not run.purpose][-1:]
    return Group(*map(checked, whole), line, *map(plain, as_lines(rows)))


def result(event: Result) -> RenderableType:
    totals = f"{counted(event.steps, 'step')} · {duration(event.seconds)} · {usage_words(event.usage)}"
    totals += f" ({full_history_words(event.full_history_cost)})" if event.full_history_cost else ""
    return Group(Text(), verdict(event), plain(f"{totals} · session {event.session}", "dim"))
