"""A call and its result in Claude Code's words, which rules and hooks are written for."""

import os
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from hicode.agent.toolbox import Output
from hicode.errors import ToolError
from hicode.tools.base import Action
from hicode.tools.mcp import ExternalTool
from hicode.workspace.moving_in.permissions import Use

_TOOLS = {"shell": "Bash", "read": "Read", "grep": "Grep", "edit": "Edit", "rewrite": "Edit", "write": "Write"}
_ARGUMENTS = {"path": "file_path", "background": "run_in_background", "code": "new_string"}


def use_of(action: Action, cwd: Path) -> Use:
    if isinstance(action, ExternalTool):
        return Use(action.offered.spec.name)
    path = cwd / os.path.expanduser(action.path) if hasattr(action, "path") else None
    return Use(_TOOLS.get(action.name, action.name), getattr(action, "command", ""), path)


def input_of(action: Any, cwd: Path) -> dict[str, Any]:
    if isinstance(action, ExternalTool):
        return action.arguments
    values = {name: value for name, value in asdict(action).items() if value is not None}
    if path := use_of(action, cwd).path:
        values["path"] = os.path.realpath(path) if ".." in path.parts else str(path)
    if "timeout" in values:
        values["timeout"] *= 1000
    return {_their_name(action, name): value for name, value in values.items()}


def with_input(action: Any, given: dict[str, Any]) -> Action:
    """Returns the call with the arguments that a hook has put in place of the model's."""
    if isinstance(action, ExternalTool):
        return replace(action, arguments=given)
    values = asdict(action)
    new = {name: given[theirs] for name in values if (theirs := _their_name(action, name)) in given}
    if isinstance(new.get("timeout"), int | float):
        new["timeout"] /= 1000
    try:
        changed: Action = TypeAdapter(type(action)).validate_python(values | new)
    except ValidationError as error:
        problem = error.errors()[0]
        raise ToolError(f"Nothing ran: a hook gave a wrong {problem['loc'][0]}. {problem['msg']}.") from None
    return changed


def response_of(use: Use, output: Output) -> object:
    if use.tool == "Bash":
        return {"stdout": output.text, "stderr": "", "interrupted": False, "exit_code": output.exit_code}
    if use.path:
        return {"filePath": str(use.path), "success": True, "content": output.text}
    return [{"type": "text", "text": output.text}]


def _their_name(action: Action, name: str) -> str:
    return name if action.name == "grep" else _ARGUMENTS.get(name, name)
