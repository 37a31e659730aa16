"""The configured servers, and their tools as the model gets them. The SDK is imported only if there are any."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hicode.errors import ToolError
from hicode.mcp import config
from hicode.messages import EXTERNAL, ToolSpec
from hicode.settings import Settings

if TYPE_CHECKING:
    from hicode.mcp.connection import Connection

LONGEST_NAME = 64  # that every provider takes
LONGEST_DESCRIPTION = 2000
MOST_REFERENCES = 200


@dataclass(frozen=True)
class Offered:
    spec: ToolSpec
    server: str
    tool: str
    connection: "Connection"


class Servers:
    def __init__(self, settings: Settings, folder: Path, warn: Callable[[str], None]) -> None:
        self.tools: dict[str, Offered] = {}
        self._settings = settings
        self._folder = folder
        self._warn = warn
        self._unstarted = {name: entry for name, entry in settings.mcp_servers.items() if not _is_disabled(entry)}
        self._starting: dict[str, Connection] = {}
        self._connections: list[Connection] = []

    @property
    def pending(self) -> bool:
        return bool(self._unstarted or self._starting)

    def connect(self) -> None:
        """All at once, and once: one that fails is reported and left out. After an interrupt, call it again."""
        self._start()
        for name, connection in list(self._starting.items()):
            try:
                for tool in connection.tools():
                    if not self._settings.read_only or (tool.annotations and tool.annotations.read_only_hint):
                        description = (tool.description or tool.name)[:LONGEST_DESCRIPTION]
                        spec = ToolSpec(self._name(name, tool.name), description, _parameters(tool.input_schema))
                        self.tools[spec.name] = Offered(spec, name, tool.name, connection)
            except ToolError as error:
                self._leave_out(name, error)
            del self._starting[name]

    def close(self) -> None:
        for connection in self._connections:
            connection.hang_up()
        for connection in self._connections:
            connection.join()

    def _start(self) -> None:
        if self._settings.no_network:
            return self._leave_all_out("they run outside the sandbox, where --no-network cannot hold")
        try:
            from hicode.mcp.connection import Connection
        except ImportError:
            return self._leave_all_out("the `mcp` extra is not installed. In hicode's folder: pip install '.[mcp]'")
        for name, entry in list(self._unstarted.items()):
            del self._unstarted[name]
            try:
                self._starting[name] = Connection(config.parse(entry), self._folder, self._settings.mcp_timeout)
                self._connections.append(self._starting[name])
            except ToolError as error:
                self._leave_out(name, error)
        return None

    def _leave_out(self, name: str, why: ToolError) -> None:
        self._warn(f"Cannot use the MCP server {name}: {why}.")

    def _leave_all_out(self, why: str) -> None:
        self._warn(f"Cannot use MCP servers ({', '.join(self._unstarted)}): {why}.")
        self._unstarted.clear()

    def _name(self, server: str, tool: str) -> str:
        whole = f"{EXTERNAL}{server}__{tool}"
        name = re.sub(r"[^\w-]", "_", whole, flags=re.ASCII)
        if len(name) <= LONGEST_NAME and name not in self.tools:
            return name
        return f"{name[: LONGEST_NAME - 7]}_{hashlib.sha256(ascii(whole).encode()).hexdigest()[:6]}"


def _is_disabled(entry: object) -> bool:
    return isinstance(entry, dict) and (entry.get("disabled") is True or entry.get("enabled") is False)


def _parameters(schema: dict[str, Any]) -> dict[str, Any]:
    """A plain object with its references written out, since some providers refuse anything else."""
    definitions = {**schema.get("definitions", {}), **schema.get("$defs", {})}
    allowance = iter(range(MOST_REFERENCES))

    def written_out(node: Any, within: tuple[str, ...]) -> Any:
        if isinstance(node, list):
            return [written_out(each, within) for each in node]
        if not isinstance(node, dict):
            return node
        if isinstance(reference := node.get("$ref"), str):
            name = reference.rpartition("/")[2]
            target = definitions.get(name) if name not in within and next(allowance, None) is not None else None
            rest = {key: value for key, value in node.items() if key != "$ref"}
            return written_out((target if isinstance(target, dict) else {}) | rest, (*within, name))
        return {key: written_out(value, within) for key, value in node.items()}

    properties = written_out(schema.get("properties") or {}, ())
    properties = {name: kind if isinstance(kind, dict) else {} for name, kind in properties.items()}
    return {"type": "object", "properties": properties, "required": schema.get("required") or []}
