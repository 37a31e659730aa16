"""Finds the files of other agents, and the parts of commands, that hicode does not use."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from hicode.customs import Unused
from hicode.errors import UsageError
from hicode.settings import Settings
from hicode.text.files import read_leniently
from hicode.text.strings import first_few
from hicode.workspace import named_agents, skills
from hicode.workspace.location import Location
from hicode.workspace.moving_in.homes import claude_home, codex_home, main_checkout, shown

LARGEST_STATE = 16 << 20
_INSTRUCTIONS = "To use its text, name the file with @ in AGENTS.md."
_SERVERS = "Copy its servers to `mcp_servers` in hicode's settings."
_OF_CLAUDE = {"output-styles": "hicode has no output styles.", "hooks.json": "Hooks are read from settings.json."}
_OF_CODEX = {
    "config.toml": "Copy `model` and `mcp_servers` to hicode's settings.",
    "hooks.json": "Copy its hooks to `hooks` in hicode's settings.",
    "rules": "Write its rules as `allow` and `deny` in hicode's settings.",
    "prompts": "Move them to .claude/commands.",
    "AGENTS.override.md": _INSTRUCTIONS,
}
_IN_A_PROJECT = {
    **{f".claude/{name}": why for name, why in _OF_CLAUDE.items()},
    **{f".codex/{name}": why for name, why in _OF_CODEX.items()},
    **dict.fromkeys(("AGENTS.override.md", ".cursorrules", ".cursor/rules"), _INSTRUCTIONS),
    **dict.fromkeys((".claude/mcp.json", ".claude/.mcp.json"), "Servers are read from .mcp.json at the root."),
}
_MANAGED = ("/etc/claude-code/managed-settings.json", "/Library/Application Support/ClaudeCode/managed-settings.json")
_FIELDS = {
    "allowed-tools": "A command grants nothing: its calls are approved like any others.",
    "disallowed-tools": "Write deny rules in the settings.",
    "hooks": "Hooks are read from the settings only.",
} | dict.fromkeys(("model", "effort", "context", "agent"), "A command runs in the session, with its model.")


def leftovers(location: Location, settings: Settings) -> Iterator[Unused]:
    places = {folder / name: why for folder in location.folders() for name, why in _IN_A_PROJECT.items()}
    places |= {claude_home() / name: why for name, why in _OF_CLAUDE.items()}
    places |= {codex_home() / name: why for name, why in _OF_CODEX.items()}
    above = [folder / "CLAUDE.md" for folder in location.root.parents if folder != main_checkout(location)]
    places |= dict.fromkeys(above, "It lies above the workspace. To use it, name it with @ in ~/.claude/CLAUDE.md.")
    places |= dict.fromkeys(map(Path, _MANAGED), "Copy its rules to your own settings.json.")
    yield from (Unused(shown(path, location), "", why) for path, why in places.items() if os.path.exists(path))
    for folder in location.folders():
        if _is_passed_over(folder / "CLAUDE.md", folder / "AGENTS.md"):
            yield Unused(shown(folder / "CLAUDE.md", location), "", f"AGENTS.md is read instead. {_INSTRUCTIONS}")
    state = (claude_home() if os.environ.get("CLAUDE_CONFIG_DIR") else Path.home()) / ".claude.json"
    if servers := [name for name in _servers_in(state, location) if name not in settings.mcp_servers]:
        yield Unused(shown(state, location), f"MCP servers {first_few(servers, 5)}", _SERVERS)
    agents = named_agents.find(location, lambda problem: None).values()
    if paths := [agent.path for agent in agents if agent.shortfall]:
        why = f"A child only reads and runs commands, with the session's settings. See {first_few(paths, 5)}."
        yield Unused("named agents", "some tools or fields", why)
    found = [] if settings.no_skills else skills.find(location, lambda problem: None)
    for field, why in _FIELDS.items():
        if names := [f"/{skill.name}" for skill in found if field in skill.fields]:
            yield Unused("commands and skills", field, f"{why} It is set in {first_few(names, 5)}.")


def _is_passed_over(claude: Path, agents: Path) -> bool:
    """Whether CLAUDE.md has something to say that the AGENTS.md beside it lacks."""
    with suppress(UsageError):
        if os.path.isfile(claude) and os.path.isfile(agents):
            text, read = re.sub(r"(?m)^(#.*|@?(\./)?AGENTS\.md)$", "", read_leniently(claude)), read_leniently(agents)
            is_new = any(line.strip() not in read for line in text.splitlines())
            return is_new and not re.search(r"@(\./)?CLAUDE\.md", read)
    return False


def _servers_in(state: Path, location: Location) -> list[str]:
    """Returns the names of the servers that `claude mcp add` has stored for all projects and for this one."""
    with suppress(UsageError, ValueError, RecursionError, AttributeError, TypeError):
        if os.path.isfile(state):
            document = json.loads(read_leniently(state, LARGEST_STATE))
            tables = [document, document.get("projects", {}).get(str(location.root), {})]
            return [str(name) for table in tables for name in table.get("mcpServers", {})]
    return []
