"""The configured servers, and their tools as the model gets them. The SDK is imported only if there are any."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from hicode.errors import ToolError, how_to_install
from hicode.mcp import config, schemas
from hicode.messages import EXTERNAL, ToolSpec
from hicode.settings import Settings
from hicode.text.strings import counted

if TYPE_CHECKING:
    from hicode.mcp.connection import Connection

LONGEST_NAME = 64  # the longest tool name that every provider takes
LONGEST_DESCRIPTION = 2000  # characters; descriptions go into every request


@dataclass(frozen=True)
class Offered:
    """A server's tool as it is offered to the model. `tool` is the server's own name for it."""

    spec: ToolSpec
    server: str
    tool: str
    only_reads: bool


class Servers:
    def __init__(self, settings: Settings, folder: Path, warn: Callable[[str], None]) -> None:
        self.tools: dict[str, Offered] = {}
        self._settings = settings
        self._folder = folder
        self._warn = warn
        self._unstarted = {name: entry for name, entry in settings.mcp_servers.items() if not _is_disabled(entry)}
        self._starting: dict[str, Connection] = {}
        self.connected: dict[str, Connection] = {}
        self._given_up: set[str] = set()
        self._connections: list[Connection] = []

    @property
    def pending(self) -> bool:
        return bool(self._unstarted or self._starting)

    def states(self) -> dict[str, str]:
        """Says how each configured server stands."""
        tools = [each.server for each in self.tools.values()]
        states = {name: "off" if _is_disabled(each) else "failed" for name, each in self._settings.mcp_servers.items()}
        states |= dict.fromkeys([*self._unstarted, *self._starting], "starts with the next message")
        return states | {name: counted(tools.count(name), "tool") for name in self.connected.keys() - self._given_up}

    def connect(self) -> None:
        """Connects to all servers at once, reporting and leaving out any that fails.

        After an interrupt, call it again.
        """
        self._start()
        for name, connection in list(self._starting.items()):
            try:
                tools, instructions = connection.tools(), connection.instructions[:LONGEST_DESCRIPTION]
                for tool in tools:
                    only_reads = bool(tool.annotations and tool.annotations.read_only_hint)
                    if only_reads or not self._settings.read_only:
                        description = (tool.description or tool.name)[:LONGEST_DESCRIPTION]
                        if instructions:  # they go with the first tool: the system prompt is already fixed
                            description += f"\n\nAbout all tools of the server {name}: {instructions}"
                            instructions = ""
                        spec = ToolSpec(
                            self._unique_tool_name(name, tool.name), description, schemas.plain(tool.input_schema)
                        )
                        self.tools[spec.name] = Offered(spec, name, tool.name, only_reads)
                self.connected[name] = connection
            except ToolError as error:
                self._leave_out(name, error)
            del self._starting[name]

    def connection(self, name: str) -> "Connection":
        """Returns the connection to a server. One that broke is opened again, until that fails too."""
        if self.connected[name].broken and name not in self._given_up:
            self.connected[name].hang_up()
            self.connected[name] = self.connected[name].reconnected()
            self._connections.append(self.connected[name])
        try:
            self.connected[name].tools()
        except ToolError:
            self._given_up.add(name)
            raise
        return self.connected[name]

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
            return self._leave_all_out(f"the `mcp` extra is not installed. {how_to_install('mcp')}")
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

    def _unique_tool_name(self, server: str, tool: str) -> str:
        whole = f"{EXTERNAL}{server}__{tool}"
        name = re.sub(r"[^\w-]", "_", whole, flags=re.ASCII)
        if len(name) <= LONGEST_NAME and name not in self.tools:
            return name
        return f"{name[: LONGEST_NAME - 7]}_{hashlib.sha256(ascii(whole).encode()).hexdigest()[:6]}"


def _is_disabled(entry: object) -> bool:
    return isinstance(entry, dict) and (entry.get("disabled") is True or entry.get("enabled") is False)
