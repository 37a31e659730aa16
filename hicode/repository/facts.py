"""What hicode itself saw in a subgoal."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from hicode.check.wording import exit_words, failure_rows, is_left_running, tests_words
from hicode.events import Checked, Command, Facts, Span, Tests, ToolResult, Tried
from hicode.memory.card import as_lines, net_changes
from hicode.memory.history import Subgoal
from hicode.session.switches import own_changes
from hicode.text.strings import counted, one_line
from hicode.workspace.process.commands import only_looks

MOST_QUOTED = 3
LONGEST_COMMAND, LONGEST_TEST_COMMAND = 80, 140
_ON_OTHER_FILES = ("baseline", "before", "old_tests", "proof", "commit")


@dataclass(frozen=True)
class _Run:
    command: str
    step: int
    event: ToolResult | Checked


def observe(subgoal: Subgoal) -> Facts:
    runs: dict[str, _Run] = {}  # the last of each command, in order
    last_tests, is_outdated, step = None, False, max(min(subgoal.steps, default=1) - 1, 0)
    for event in subgoal.events:
        step = getattr(event, "step", step)
        is_outdated |= isinstance(event, ToolResult) and bool(event.change)
        if not isinstance(event, ToolResult | Checked) or event.command is None:
            continue
        if isinstance(event, Checked) and event.purpose in _ON_OTHER_FILES:
            continue
        run = _Run(event.command.strip(), step, event)
        if event.tests:
            last_tests, is_outdated = run, False
        if not (isinstance(event, ToolResult) and event.read and event.exit_code == 0 and not event.tests):
            runs.pop(run.command, None)
            runs[run.command] = run
    # A look that found something is no news: the code in view and the index have what it found.
    others = [
        run
        for run in runs.values()
        if not run.event.tests and (run.event.exit_code != 0 or not only_looks(run.command))
    ]
    lines = [_ran_line(others)] if others else []
    tests = last_tests.event.tests if last_tests else None
    if last_tests and tests:
        lines.append(_tests_line(last_tests, tests, is_outdated))
        tests = replace(tests, passed=tests.passed if len(tests.passed) <= 2 else (), skipped=())
    made = tuple(
        Command(one_line(re.sub(r"(?s)\n.+", "…", run.command), LONGEST_COMMAND), run.event.exit_code, run.step)
        for run in runs.values()
    )
    read = joined(span for result in subgoal.results for span in result.read)
    failures = as_lines(failure_rows(tests.failed, dict(tests.errors))) if tests else []
    changed = net_changes(own_changes(subgoal))
    return Facts(changed, read, made, tests, lines=tuple(lines), failures=tuple(failures))


def _ran_line(runs: list[_Run]) -> str:
    """Quotes the last few commands that are short enough to quote whole, and counts the others."""
    quoted = [run for run in runs if _is_quotable(run.command, LONGEST_COMMAND)][-MOST_QUOTED:]
    words = [f"`{run.command}` {_ending(run.event)}" for run in quoted]
    if rest := [run for run in runs if run not in quoted]:
        first, last = rest[0].step, rest[-1].step
        failed = sum(run.event.exit_code != 0 and not is_left_running(run.event) for run in rest)
        count = counted(len(rest), "other command" if quoted else "long command")
        steps = f"step {last}" if first == last else f"steps {first}-{last}"
        words.append(f"{count} ({steps}" + (f", {failed} failed)" if failed else ")"))
    return "Ran: " + "; ".join(words)


def _tests_line(run: _Run, tests: Tests, is_outdated: bool) -> str:
    """Counts a run's tests. The state of the work names the failures, since they change and a summary does not."""
    notes = [f"`{run.command}`"] if _is_quotable(run.command, LONGEST_TEST_COMMAND) else []
    notes += ["some tests only"] if isinstance(run.event, Tried) else []
    notes += [exit_words(run.event.exit_code)] if run.event.exit_code != 0 and not tests.failed else []
    notes.append(f"step {run.step}")
    return f"Tests: {tests_words(tests)} ({', '.join(notes)})" + ("; files were edited since" if is_outdated else "")


def _is_quotable(command: str, longest: int) -> bool:
    return "\n" not in command and 0 < len(command) <= longest


def _ending(event: ToolResult | Checked) -> str:
    """Says how a command ended. After a pipe the exit code is the last program's, and says nothing of the others."""
    if event.exit_code == 0 and re.search(r"(?<!\|)\|(?!\|)", event.command or ""):
        return "(a pipe hides its exit code)"
    return "started in the background" if is_left_running(event) else exit_words(event.exit_code)


def joined(spans: Iterable[Span]) -> tuple[Span, ...]:
    """Joins the spans that overlap or touch."""
    result: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.path, span.first)):
        if result and result[-1].path == span.path and span.first <= result[-1].last + 1:
            result[-1] = replace(result[-1], last=max(result[-1].last, span.last))
        else:
            result.append(span)
    return tuple(result)
