"""Carries out the model's calls. Whatever happens, each gets a result."""

import time
from collections.abc import Sequence

from hicode.changes import Changes
from hicode.errors import ToolError
from hicode.events import Activity, Call, ToolResult
from hicode.interrupts import Stop
from hicode.memory.modes import Mode
from hicode.text import one_line
from hicode.tools import arguments
from hicode.tools.base import Context, Output, Tool
from hicode.tools.edit import Edit
from hicode.tools.grep import Grep
from hicode.tools.read import Read
from hicode.tools.recall import Recall
from hicode.tools.shell import Shell
from hicode.tools.subgoal import Subgoal
from hicode.tools.write import Write


def tools_for(mode: Mode) -> list[type[Tool]]:
    return [Shell, Read, Grep, Edit, Write, *[Subgoal] * mode.subgoals, *[Recall] * mode.recall]


class Toolbox:
    def __init__(self, context: Context, changes: Changes, tools: Sequence[type[Tool]]) -> None:
        self.context = context
        self._changes = changes
        self._tools = {tool.name: tool for tool in tools}

    def run_all(self, calls: Sequence[Call]) -> None:
        for index, call in enumerate(calls):
            started = time.monotonic()
            try:
                self._record(call, self._run(call), True, started)
            except ToolError as error:
                self._record(call, Output(f"Error: {error}"), False, started)
            except Stop as stop:
                answered = {result.call_id for result in self.context.journal.memory.history.step.results}
                for each in calls[index:]:
                    fate = "It may have run in part." if each is call and not stop.before_start else "It did not run."
                    if each.id not in answered:
                        self._record(each, Output(f"{stop.reason} {fate}"), False, started)
                raise

    def _run(self, call: Call) -> Output:
        if call.name not in self._tools:
            raise ToolError(f"There is no tool {one_line(call.name, 60)!r}. The tools are: {', '.join(self._tools)}.")
        tool = arguments.parse(self._tools[call.name], call.arguments)
        self.context.journal.tell(Activity(getattr(tool, "command", call.name)))
        if tool.writes:
            self._changes.before_writing(isinstance(tool, Shell), any_time=isinstance(tool, Shell) and tool.background)
        try:
            return tool.run(self.context)
        except (OSError, UnicodeError) as error:
            raise ToolError(str(error)) from None

    def _record(self, call: Call, output: Output, ok: bool, started: float) -> None:
        journal = self.context.journal
        step, seconds = journal.memory.history.step.number, round(time.monotonic() - started, 3)
        journal.record(ToolResult(step, call.id, call.name, ok=ok, seconds=seconds, **vars(output)))
