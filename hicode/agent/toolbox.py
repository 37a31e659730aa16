"""Carries out the model's calls. Whatever happens, each gets a result."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hicode import cancelling
from hicode.cancelling import Stop
from hicode.errors import ToolError
from hicode.events import Activity, Call, FileChange, Picture, Span, Tests, ToolResult
from hicode.messages import ToolSpec
from hicode.session.journal import Journal
from hicode.text.strings import first_few, one_line


@dataclass(frozen=True)
class Output:
    """The tool's part of a ToolResult."""

    text: str
    command: str | None = None
    exit_code: int | None = None
    output_file: str | None = None
    read: tuple[Span, ...] = ()
    edited: tuple[Span, ...] = ()
    change: FileChange | None = None
    diff: str = ""
    tests: Tests | None = None
    ok: bool = True
    pictures: tuple[Picture, ...] = ()
    switched: tuple[str, ...] = ()


@dataclass(frozen=True)
class Tool:
    spec: ToolSpec
    run: Callable[[str], Output]  # takes the arguments as the model wrote them
    ends_turn: bool = False  # a call that succeeds is the model's last word


def run_calls(calls: Sequence[Call], tools: Sequence[Tool], journal: Journal) -> None:
    def record(call: Call, output: Output) -> None:
        step, seconds = journal.history.step.number, round(time.monotonic() - started, 3)
        journal.record(ToolResult(step, call.id, call.name, seconds=seconds, **vars(output)))

    for index, call in enumerate(calls):
        started, running = time.monotonic(), None
        try:
            cancelling.check()
            running = call
            journal.tell(Activity(call.name))
            record(call, _named(call.name, tools).run(call.arguments))
        except ToolError as error:
            record(call, Output(f"Error: {error}", ok=False))
        except Stop as stop:
            answered = {result.call_id for result in journal.history.step.results}
            for each in calls[index:]:
                fate = "It may have run in part." if each is running and not stop.before_start else "It did not run."
                if each.id not in answered:
                    record(each, Output(f"{stop.reason} {fate}", ok=False))
            raise


def _named(name: str, tools: Sequence[Tool]) -> Tool:
    for tool in tools:
        if tool.spec.name == name:
            return tool
    names = first_few([tool.spec.name for tool in tools], 40)
    raise ToolError(f"There is no tool {one_line(name, 60)!r}. The tools are: {names}.")
