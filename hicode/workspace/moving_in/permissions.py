"""Says which calls a rule in Claude Code's form covers."""

import os
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from pathlib import Path

from hicode.customs import Effect, Permission
from hicode.messages import EXTERNAL
from hicode.workspace.files import path_matcher
from hicode.workspace.process import places
from hicode.workspace.process.commands import Part, is_risky, is_run_by, parts_of, readings

READERS = ("Read", "Grep", "Glob")
WRITERS = ("Edit", "Write", "MultiEdit", "NotebookEdit")
TOOLS = ("Bash", "Read", "Grep", "Edit", "Write", "Agent")  # hicode's own, by Claude Code's names
_RULE = re.compile(r"([\w*.-]+)(?:\((.*)\))?", re.DOTALL)
# A rule against one of these as a whole is written to make the model use the project's manager instead.
_UNMANAGED_TOOL = re.compile(r"(python3?|pytest|pip3?( install)?)([: ]?\*)?")
_MANAGERS = ("uv", "poetry")
_BY_ARGUMENT = re.compile(r"(command|file_path|path|timeout|description|run_in_background|dangerously\w+) *:(?!\*$)")


@dataclass(frozen=True)
class Use:
    """A call as rules and hooks see it. `path` is absolute, with its links not yet followed."""

    tool: str
    command: str = ""  # or the name of an agent
    path: Path | None = None

    @cached_property
    def command_forms(self) -> list[str]:
        """The whole line, and each way to read each of its parts."""
        return self._forms(parts_of(self.command) or [])

    @cached_property
    def unmanaged_forms(self) -> list[str]:
        """The same without the parts that a project's manager runs, as in `uv run python`."""
        return self._forms([part for part in parts_of(self.command) or () if not is_run_by(part, _MANAGERS)])

    def _forms(self, parts: list[Part]) -> list[str]:
        return [self.command.strip(), *(" ".join(reading) for part in parts for reading in readings(part))]

    @cached_property
    def path_forms(self) -> list[str]:
        """The path as it is named and as it really is. A folder stands for what it holds."""
        if not self.path or "\0" in str(self.path):
            return []
        forms = {os.path.normpath(self.path), os.path.realpath(self.path)}
        return [_as_compared(form) + "/_" * os.path.isdir(form) for form in forms]


def parse(text: object, effect: Effect, source: str = "", folder: Path = Path("/")) -> Permission:
    """Reads a rule. Raises ValueError, with the reason, for one that could have no effect."""
    if not (isinstance(text, str) and (found := _RULE.fullmatch(text.strip()))):
        raise ValueError("Write a rule as Tool or Tool(pattern), such as Bash(rm *).")
    tool, specifier = found[1], (found[2] or "").strip()
    tool = "Agent" if tool == "Task" else tool  # its older name
    rule = Permission(effect, tool, "" if specifier == "*" else specifier, source, folder)
    if "*" in tool and effect == "allow" and not re.match(rf"{EXTERNAL}[^*]+__", tool):
        raise ValueError("An allow rule must name its tool, or its MCP server.")
    if _BY_ARGUMENT.match(rule.specifier):
        raise ValueError("hicode has no rules by the name of an argument.")
    if tool.startswith(EXTERNAL) or "*" in tool:
        if rule.specifier:
            raise ValueError("Such a rule takes nothing in brackets.")
    elif tool in READERS + WRITERS and rule.specifier:
        _anchored(rule, (folder,), Path.home())
    elif tool not in TOOLS:
        raise ValueError("hicode has no such tool.")
    return rule


def covers(rule: Permission, use: Use, folders: Sequence[Path]) -> bool:
    """Whether a rule is about a call. For a command, it is enough that the rule is about one part."""
    if not rule.specifier:
        group = {"Read": READERS, "Edit": WRITERS}.get(rule.tool, ())
        is_its_server = rule.tool.startswith(EXTERNAL) and use.tool.startswith(f"{rule.tool}__")
        return fnmatchcase(use.tool, rule.tool) or use.tool in group or is_its_server
    if "Agent" in (rule.tool, use.tool):
        return rule.tool == use.tool and fnmatchcase(use.command, rule.specifier)
    if rule.tool == "Bash":
        forms = use.unmanaged_forms if _UNMANAGED_TOOL.fullmatch(rule.specifier) else use.command_forms
        return use.tool == "Bash" and any(_fits(rule, each) for each in forms)
    if use.tool == "Bash":
        named = places.files_in(use.command, folders[0], only_written=rule.tool in WRITERS)
        return any(_covers_path(rule, Use("Read", path=path), folders) for path in named)
    # What may not be read may not be edited, since an edit's errors quote the file.
    is_relevant = (use.tool in WRITERS) == (rule.tool in WRITERS) or (rule.tool in READERS and rule.effect != "allow")
    return is_relevant and _covers_path(rule, use, folders)


def allows_part(rule: Permission, part: Part) -> bool:
    """Whether a rule lets one part of a command line run. `Bash(git *)` is not meant to allow `git push`."""
    if (rule.effect, rule.tool) != ("allow", "Bash"):
        return False
    is_meant = is_risky(tuple(rule.specifier.removesuffix(":*").split())) >= is_risky(part)
    return is_meant and (not rule.specifier or (part[0] != ">" and _fits(rule, " ".join(part))))


def _fits(rule: Permission, command: str) -> bool:
    """Matches a command. A last `:*` or ` *` stands for any further words, or for none."""
    forms = []
    for text in (rule.specifier, " ".join(re.sub(r"""["']""", "", rule.specifier).split())):  # as parts have no quotes
        pattern = re.sub(r"([?[])", r"[\1]", text)
        stem = re.sub(r"[: ]\*$", "", pattern)
        forms += [stem, f"{stem} *"] if stem != pattern else [pattern]
        forms += [pattern] if rule.effect != "allow" else []  # `npm run deploy:*` may be meant for deploy:live
    return any(fnmatchcase(command, form) for form in forms)


def _covers_path(rule: Permission, use: Use, folders: Sequence[Path]) -> bool:
    """A link and its target must both be allowed, and either may be denied."""
    starts, matches = _anchored(rule, tuple(folders), Path.home())
    covered = [
        any(form.startswith(start) and matches(form.removeprefix(start)) for start in starts) for form in use.path_forms
    ]
    return any(covered) and (all(covered) or rule.effect != "allow")


@lru_cache(maxsize=4096)
def _anchored(rule: Permission, folders: tuple[Path, ...], home: Path) -> tuple[set[str], Callable[[str], bool]]:
    """Returns the folders from which a rule's path may start, and the test for a path from there."""
    pattern = rule.specifier
    if pattern.startswith("//"):
        starts, pattern = [Path("/")], pattern[1:]
    elif pattern.startswith("~/"):
        starts, pattern = [home], pattern[1:]
    elif pattern.startswith("/"):
        starts = [rule.folder]
    elif pattern.startswith("../"):
        below = re.sub(r"^(\.\./)+", "", pattern)
        starts, pattern = [folder / pattern.removesuffix(below) for folder in folders], f"/{below}"
    else:
        starts, pattern = list(folders), re.sub(r"^\.(/|$)", "/", pattern)
        if rule.effect != "allow" and re.fullmatch(r"[^/]+/\*\*", pattern):
            pattern = f"**/{pattern}"
    try:
        if pattern.startswith(("!", "#")):
            raise ValueError
        matches = path_matcher([_as_compared("/**" if pattern == "/" else pattern)])
    except (ValueError, re.error):
        raise ValueError("Its path is not a pattern as in .gitignore, or is a negated one.") from None
    forms = (form(each) for each in starts for form in (os.path.normpath, os.path.realpath))
    return {_as_compared(form).rstrip("/") + "/" for form in forms}, matches


def _as_compared(path: str) -> str:
    return path.lower() if sys.platform == "darwin" else path  # its file systems ignore case
