"""Named agents: Markdown files in Claude Code's format that give a child its instructions, and narrow its tools."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from hicode.errors import UsageError
from hicode.messages import EXTERNAL
from hicode.text import front_matter
from hicode.text.files import read_document
from hicode.workspace.location import Location
from hicode.workspace.moving_in.homes import claude_home, markdown_below, shown

MOST_AGENTS = 40
_TOOLS = {"bash": "shell", "shell": "shell", "read": "read", "ls": "read", "grep": "grep", "glob": "grep"}
_NOT_MISSED = {"todowrite", "todoread"}  # every child has subgoals
_FIELDS = {"name", "description", "tools", "disallowedTools", "maxTurns", "color"}


@dataclass(frozen=True)
class NamedAgent:
    description: str
    path: str
    instructions: str
    allowed: tuple[str, ...]  # patterns of tools' names
    forbidden: tuple[str, ...]
    most_steps: int | None
    shortfall: str  # tells the user what the file asks for that a child cannot do

    def may_use(self, tool: str) -> bool:
        def is_among(patterns: tuple[str, ...]) -> bool:
            return any(fnmatchcase(tool, each) or tool.startswith(f"{each}__") for each in patterns)

        return is_among(self.allowed) and not is_among(self.forbidden)


def find(location: Location, warn: Callable[[str], None]) -> dict[str, NamedAgent]:
    """Returns the agents by name. Of two with one name, the project's counts."""
    own = [path for folder in location.folders() for path in markdown_below(folder / ".claude/agents")]
    # As with AGENTS.md, a repository's link must not bring in a file from elsewhere.
    own = [path for path in own if path.resolve().is_relative_to(location.root)]
    agents: dict[str, NamedAgent] = {}
    for path in [*own, *markdown_below(claude_home() / "agents")]:
        try:
            agents.setdefault(*_read(path, shown(path, location)))
        except UsageError as error:
            warn(f"An agent is left out. {error}")
    if len(agents) > MOST_AGENTS:
        warn(f"There are {len(agents)} named agents; the model is told of the nearest {MOST_AGENTS}.")
    return dict(list(agents.items())[:MOST_AGENTS])


def _read(path: Path, source: str) -> tuple[str, NamedAgent]:
    fields, instructions = front_matter.split(read_document(path))
    if not fields.get("description"):
        raise UsageError(f"{source} needs front matter between --- lines, with a description.")
    name = re.sub(r"[^\w.-]+", "-", fields.get("name") or path.stem).strip(".-")[:64]
    asked = _names(fields.get("tools") or "*")
    lacking = [each for each in asked if not (_as_ours(each) or each.lower() in _NOT_MISSED)]
    unused = [key for key, value in fields.items() if key not in _FIELDS and value not in ("", "inherit", "default")]
    problems = [f"a child cannot use {', '.join(lacking)}"] if lacking else []
    problems += [f"hicode does not use its {', '.join(unused)}"] if unused else []
    # A tool that is forbidden for some uses is forbidden for all, and one allowed only for some is not allowed.
    forbidden = [each.partition("(")[0] for each in _names(fields.get("disallowedTools", ""))]
    turns = fields.get("maxTurns", "")
    return name, NamedAgent(
        fields["description"],
        source,
        instructions,
        tuple(filter(None, map(_as_ours, asked))),
        tuple(filter(None, map(_as_ours, forbidden))),
        int(turns) if re.fullmatch(r"[0-9]{1,6}", turns) else None,
        f"The agent {name} ({source}) asks for more than it gets: {', and '.join(problems)}." if problems else "",
    )


def _names(listed: str) -> list[str]:
    """Splits a list of tools, written on one line or as a YAML list."""
    return re.findall(r"[\w*][\w*.-]*(?:\([^)]*\))?", listed)


def _as_ours(tool: str) -> str:
    return tool if tool == "*" or tool.startswith(EXTERNAL) else _TOOLS.get(tool.lower(), "")
