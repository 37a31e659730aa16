"""Which tools there are, in the order that the model gets them."""

from typing import Any

from hicode.memory.modes import Mode
from hicode.messages import ToolSpec
from hicode.tools.ask import AskTool
from hicode.tools.base import spec_of
from hicode.tools.edit import EditTool
from hicode.tools.grep import GrepTool
from hicode.tools.memory import RecallTool, SubgoalTool
from hicode.tools.read import ReadTool
from hicode.tools.shell import ShellTool
from hicode.tools.write import WriteTool

CODING_TOOLS = (ShellTool, ReadTool, GrepTool, EditTool, WriteTool, AskTool)


def memory_tools(mode: Mode) -> list[Any]:
    return [tool for tool, wanted in ((SubgoalTool, mode.subgoals), (RecallTool, mode.recall)) if wanted]


def specs_for(mode: Mode) -> list[ToolSpec]:
    """Returns the tools of a request in a repository, without those of MCP servers."""
    return [spec_of(tool) for tool in (*CODING_TOOLS, *memory_tools(mode))]
