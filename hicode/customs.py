"""What the user and the repository have set up for agents: rules of permission, hooks, and what is of no use here.

It is read once, before a session opens, so editing those files grants nothing in that session.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from hicode.text.strings import first_few, one_line

Effect = Literal["allow", "ask", "deny"]


@dataclass(frozen=True)
class Permission:
    """A rule in Claude Code's form, `Tool` or `Tool(specifier)`."""

    effect: Effect
    tool: str
    specifier: str = ""
    source: str = ""  # its file, as the user is shown it
    folder: Path = Path("/")  # where a path that starts with one slash starts

    def __str__(self) -> str:
        return f"{self.tool}({self.specifier})" if self.specifier else self.tool


@dataclass(frozen=True)
class Hook:
    event: str
    matcher: str
    command: str
    timeout: float
    source: str
    folder: Path  # where it runs, which is its CLAUDE_PROJECT_DIR
    condition: Permission | None = None  # it runs only for calls that this covers
    scripts: tuple[tuple[str, str], ...] = ()  # the workspace's files that it runs, each with a digest

    def __str__(self) -> str:
        return f"{self.event} hook `{one_line(self.command, 80)}`"


@dataclass(frozen=True)
class Unused:
    """Something that was found and has no effect. `what` is empty for a whole file."""

    source: str
    what: str
    why: str
    is_told: bool = False  # the user has heard of it already, with the matter of trust

    def __str__(self) -> str:
        return f"{self.what} in {self.source}: {self.why}" if self.what else f"{self.source}: {self.why}"


@dataclass(frozen=True)
class Customs:
    permissions: tuple[Permission, ...] = ()
    hooks: tuple[Hook, ...] = ()
    unused: tuple[Unused, ...] = ()
    folders: tuple[Path, ...] = ()  # from the working folder up to the root
    trusted_lines: frozenset[str] = frozenset()  # the `!` lines of the repository's commands that may run

    def news_of_unused(self) -> str:
        """Names all that is unused in one message, or returns "" if there is nothing to tell."""
        by_source: dict[str, list[str]] = {}
        for each in (each for each in self.unused if not each.is_told):
            by_source.setdefault(each.source, []).extend([each.what] if each.what else [])
        places = [f"{source} ({first_few(parts, 8)})" if parts else source for source, parts in by_source.items()]
        return f"Found but not used: {first_few(places, 12, '; ')}. `hicode doctor` says why." if places else ""
