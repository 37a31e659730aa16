"""Reads the descriptions of servers, in the form that other agents use too."""

import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from hicode.errors import ToolError, UsageError
from hicode.settings import Trust
from hicode.text.files import read_document
from hicode.text.strings import first_few

REPOSITORY_FILE = ".mcp.json"


@dataclass(frozen=True)
class Server:
    type: Literal["stdio", "http", "streamable-http"] | None = None
    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    cwd: str = ""
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)


def from_repository(root: Path, trust: Trust) -> dict[str, Any]:
    """Returns the servers in the repository's .mcp.json, if the user trusts them."""
    path = root / REPOSITORY_FILE
    if not path.is_file():
        return {}
    try:
        document = json.loads(read_document(path))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid JSON: {error}.") from None
    servers = document.get("mcpServers", None if document else {}) if isinstance(document, dict) else None
    if servers is None and isinstance(document, dict):
        raise UsageError(f"{path} has {first_few(list(document), 5)}, but its servers must be under mcpServers.")
    if not isinstance(servers, dict):
        raise UsageError(f'{path} should hold {{"mcpServers": {{NAME: {{"command": …}}}}}}.')
    return servers if servers and trust(path, servers) else {}


def parse(entry: object) -> Server:
    try:
        server = TypeAdapter(Server).validate_python(_with_variables_expanded(entry))
    except ValidationError as error:
        problem = error.errors()[0]
        raise ToolError(f"its {'.'.join(map(str, problem['loc'])) or 'entry'} is wrong: {problem['msg']}") from None
    if bool(server.command) == bool(server.url):
        raise ToolError("it needs either a command or a url")
    if server.url and not re.match(r"(?i)https?://", server.url):
        raise ToolError("its url must start with http:// or https://")
    return server


def _with_variables_expanded(value: object) -> object:
    if isinstance(value, dict):
        return {name: _with_variables_expanded(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_with_variables_expanded(each) for each in value]
    if isinstance(value, int | float):
        return json.dumps(value)
    return re.sub(r"\$\{(\w+)(?::-([^}]*))?\}", _variable, value) if isinstance(value, str) else value


def _variable(found: re.Match[str]) -> str:
    value = os.environ.get(found[1]) or found[2]
    if value is None:
        raise ToolError(f"it needs the variable {found[1]}, which is not set")
    return value
