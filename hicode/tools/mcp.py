import json
from dataclasses import dataclass
from typing import Any

from hicode.errors import ToolError
from hicode.mcp.servers import Offered
from hicode.text import clip
from hicode.tools.base import Context, Output, Tool, captured


@dataclass(frozen=True)
class External(Tool):
    """A call to an MCP server, which checks the arguments itself."""

    writes = True
    offered: Offered
    arguments: dict[str, Any]

    def run(self, context: Context) -> Output:
        offered = self.offered
        context.approval.external(offered.spec.name, json.dumps(self.arguments, indent=2, ensure_ascii=False))
        try:
            answer, failed = offered.connection.call(offered.tool, self.arguments)
        except ToolError as error:
            raise ToolError(f"The MCP server {offered.server} failed: {error}.") from None
        if failed:
            raise ToolError(clip(answer, context.limit) or "The tool failed, and did not say why.")
        text, output_file = captured(context.shell.capture_of(answer, context.limit), context.journal.memory.history)
        return Output(text or "[no output]", output_file=output_file)
