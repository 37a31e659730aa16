"""Says which calls a rule in Claude Code's form covers."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path

from hicode.customs import Effect, Permission
from hicode.messages import EXTERNAL
from hicode.workspace.files import path_matcher
from hicode.workspace.process import places
from hicode.workspace.process.commands import Part, is_risky, parts_of, readings

READERS = ("Read", "Grep", "Glob")
WRITERS = ("Edit", "Write", "MultiEdit", "NotebookEdit")
TOOLS = ("Bash", "Read", "Grep", "Edit", "Write")  # hicode's own, by Claude Code's names
_RULE = re.compile(r"([\w*.-]+)(?:\((.*)\))?", re.DOTALL)
_BY_ARGUMENT = re.compile(r"(command|file_path|path|timeout|description|run_in_background|dangerously\w+) *:(?!\*$)")


@dataclass(frozen=True)
class Use:
    """A call as rules and hooks see it. `path` is absolute, with its links not yet followed."""

    tool: str
    command: str = ""
    path: Path | None = None


def parse(text: object, effect: Effect, source: str = "", folder: Path = Path("/")) -> Permission:
    """Reads a rule. Raises ValueError, with the reason, for one that could have no effect."""
    if not (isinstance(text, str) and (found := _RULE.fullmatch(text.strip()))):
        raise ValueError("Write a rule as Tool or Tool(pattern), such as Bash(rm *).")
    tool, specifier = found[1], (found[2] or "").strip()
    rule = Permission(effect, tool, "" if specifier == "*" else specifier, source, folder)
    if "*" in tool and effect == "allow" and not re.match(rf"{EXTERNAL}[^*]+__", tool):
        raise ValueError("An allow rule must name its tool, or its MCP server.")
    if _BY_ARGUMENT.match(rule.specifier):
        raise ValueError("hicode has no rules by the name of an argument.")
    if tool.startswith(EXTERNAL) or "*" in tool:
        if rule.specifier:
            raise ValueError("Such a rule takes nothing in brackets.")
    elif tool in READERS + WRITERS and rule.specifier:
        if not all(matches for _, matches in _anchored(rule, [folder])):
            raise ValueError("Its path is not a pattern as in .gitignore.")
    elif tool not in TOOLS:
        raise ValueError("hicode has no such tool.")
    return rule


def covers(rule: Permission, use: Use, folders: Sequence[Path]) -> bool:
    """Whether a rule is about a call. For a command, it is enough that the rule is about one part."""
    if not rule.specifier:
        group = {"Read": READERS, "Edit": WRITERS}.get(rule.tool, ())
        is_its_server = rule.tool.startswith(EXTERNAL) and use.tool.startswith(f"{rule.tool}__")
        return fnmatchcase(use.tool, rule.tool) or use.tool in group or is_its_server
    if rule.tool == "Bash":
        forms = [" ".join(reading) for part in parts_of(use.command) or () for reading in readings(part)]
        return use.tool == "Bash" and any(_fits(rule, each) for each in [*forms, use.command.strip()])
    if use.tool == "Bash":
        named = places.files_in(use.command, folders[0], only_written=rule.tool in WRITERS)
        return any(_covers_path(rule, path, folders) for path in named)
    # What may not be read may not be edited, since an edit's errors quote the file.
    is_relevant = (use.tool in WRITERS) == (rule.tool in WRITERS) or (rule.tool in READERS and rule.effect != "allow")
    return bool(use.path and is_relevant and _covers_path(rule, use.path, folders))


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


def _covers_path(rule: Permission, path: Path, folders: Sequence[Path]) -> bool:
    """A link and its target must both be allowed, and either may be denied."""

    def is_covered(form: str) -> bool:
        inside = _as_compared(form) + "/_" * os.path.isdir(form)  # a folder stands for what it holds
        return any(
            matches and inside.startswith(start) and matches(inside.removeprefix(start))
            for start, matches in _anchored(rule, folders)
        )

    if "\0" in str(path):
        return False
    forms = {os.path.normpath(path), os.path.realpath(path)}
    return (all if rule.effect == "allow" else any)(map(is_covered, forms))


def _anchored(rule: Permission, folders: Sequence[Path]) -> Iterator[tuple[str, Callable[[str], bool] | None]]:
    """Yields each folder from which a rule's path may start, with the test for paths from there."""
    pattern = rule.specifier
    if pattern.startswith("//"):
        starts, pattern = [Path("/")], pattern[1:]
    elif pattern.startswith("~/"):
        starts, pattern = [Path.home()], pattern[1:]
    elif pattern.startswith("/"):
        starts = [rule.folder]
    elif pattern.startswith("../"):
        above, pattern = re.split(r"(?<=\.\.)(?=/(?!\.\./))", pattern, maxsplit=1)
        starts = [folder / above for folder in folders]
    else:
        starts, pattern = list(folders), re.sub(r"^\.(/|$)", "/", pattern)
        if rule.effect != "allow" and re.fullmatch(r"[^/]+/\*\*", pattern):
            pattern = f"**/{pattern}"
    matches = _matcher(_as_compared("/**" if pattern == "/" else pattern))
    for start in {form(each) for each in starts for form in (os.path.normpath, os.path.realpath)}:
        yield _as_compared(start).rstrip("/") + "/", matches


@lru_cache(maxsize=1024)
def _matcher(pattern: str) -> Callable[[str], bool] | None:
    try:
        return None if pattern.startswith(("!", "#")) else path_matcher([pattern])
    except ValueError:
        return None


def _as_compared(path: str) -> str:
    return path.lower() if sys.platform == "darwin" else path  # its file systems ignore case
