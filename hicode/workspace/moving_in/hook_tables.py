"""Reads hooks in Claude Code's form, and finds the scripts that they run."""

import hashlib
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from hicode.customs import Hook, Unused
from hicode.messages import EXTERNAL
from hicode.text.strings import one_line
from hicode.workspace.location import Location
from hicode.workspace.moving_in import permissions
from hicode.workspace.moving_in.homes import files_below

SECONDS = {"SessionStart": 600, "UserPromptSubmit": 30, "PreToolUse": 600, "PostToolUse": 600, "Stop": 600}
LARGEST_SCRIPT = 4 << 20
ENV_FILE = "CLAUDE_ENV_FILE"  # where Claude Code lets a hook leave variables for later commands
_HOOKED_TOOLS = tuple(tool for tool in permissions.TOOLS if tool != "Agent")  # none runs as a child starts
_SCRIPT_SUFFIXES = {".sh", ".bash", ".zsh", ".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".rb", ".pl", ".php", ".jq"}
_INTERPRETER = re.compile(r"(.*/)?((ba|z|da)?sh|python[\d.]*|node|tsx|ts-node|bun|deno|ruby|perl|php|run|source|\.)")
_PROJECT = re.compile(r"\$\{CLAUDE_PROJECT_DIR[^}]*\}|\$CLAUDE_PROJECT_DIR|\$\(git rev-parse --show-toplevel[^)]*\)")


def hooks_in(table: object, source: str, folder: Path, location: Location) -> Iterator[Hook | Unused]:
    """Yields each hook of a `hooks` table, or the reason why it cannot be used."""
    if not isinstance(table, dict):
        yield Unused(source, "hooks", "It should have a list for each event.")
        return
    for event, groups in table.items():
        if event not in SECONDS:
            yield Unused(source, f"{event} hooks", f"hicode's events are {', '.join(SECONDS)}.")
            continue
        for group in groups if isinstance(groups, list) else [None]:
            if not (isinstance(group, dict) and isinstance(group.get("hooks"), list)):
                yield Unused(source, f"a {event} hook", 'Write [{"matcher": …, "hooks": [{"command": …}]}].')
                continue
            for entry in group["hooks"]:
                try:
                    yield (hook := _hook(event, group.get("matcher") or "", entry, source, folder, location))
                    if event == "SessionStart" and _mentions(hook, ENV_FILE):
                        yield Unused(source, ENV_FILE, "It is not set. Export the variables before you start hicode.")
                except ValueError as error:
                    command = entry.get("command") if isinstance(entry, dict) else None
                    what = f"{event} hook `{one_line(str(command), 80)}`" if command else f"a {event} hook"
                    yield Unused(source, what, str(error))


def matches(matcher: str, name: str) -> bool:
    """Matches a list of exact names, or else a regular expression anywhere in the name."""
    if matcher in ("", "*"):
        return True
    if re.fullmatch(r"[\w ,|-]+", matcher):
        return name in map(str.strip, re.split(r"[,|]", matcher))
    return bool(re.search(matcher, name))


def scripts_of(command: str, folder: Path, location: Location) -> tuple[tuple[str, str], ...]:
    """Returns the workspace's scripts that a hook runs by name, each with a digest."""
    digests = {
        str(path.relative_to(location.root)): hashlib.sha256(content).hexdigest()[:32]
        for path, content in _scripts(command, folder)
        if path.is_relative_to(location.root)
    }
    return tuple(sorted(digests.items()))


def _mentions(hook: Hook, name: str) -> bool:
    return name in hook.command or any(name.encode() in content for _, content in _scripts(hook.command, hook.folder))


def _scripts(command: str, folder: Path) -> Iterator[tuple[Path, bytes]]:
    """Yields the scripts that a hook runs by name, each with its content.

    Those in one folder of .claude, such as hooks, come together, since they import each other.
    """
    text = _PROJECT.sub(".", command)
    words = re.findall(r"[\w./~@+-]+", text.replace('"', ""))
    with suppress(ValueError):
        words += shlex.split(text, comments=True)
    words = [word for word in words if not word.startswith("-")]

    def place(word: str) -> Path:
        return folder / os.path.expanduser(word)

    # A file that is only handed to a linter is no script, and the model may well be at work on it.
    scripts = {place(word) for word in words if "/" in word and os.access(place(word), os.X_OK)}
    scripts |= {place(word) for before, word in pairwise(words) if _INTERPRETER.fullmatch(before)}
    for name in set(re.findall(r"\.claude/[\w-]+(?=/)", text)):
        beside = files_below(folder / name)
        scripts |= {path for path in beside if path.suffix in _SCRIPT_SUFFIXES or os.access(path, os.X_OK)}
    for path in (Path(os.path.normpath(each)) for each in scripts if os.path.isfile(each)):
        with suppress(OSError), path.open("rb") as file:
            yield path, file.read(LARGEST_SCRIPT)


def _hook(event: str, matcher: object, entry: Any, source: str, folder: Path, location: Location) -> Hook:
    if not isinstance(entry, dict) or entry.get("type", "command") != "command":
        raise ValueError("hicode runs only hooks of the type command.")
    command, arguments = entry.get("command"), entry.get("args")
    if not (isinstance(command, str) and command.strip() and isinstance(arguments, list | None)):
        raise ValueError("It needs a command, and any args as a list.")
    if entry.get("async") or entry.get("asyncRewake") or entry.get("shell", "bash") != "bash":
        raise ValueError("hicode runs no hook in the background, or in another shell than bash.")
    timeout = entry.get("timeout", SECONDS[event])
    if not (isinstance(timeout, int | float) and 0 < timeout < 1e9):
        raise ValueError("Its timeout should be a number of seconds.")
    if arguments is not None:
        command = shlex.join(str(word).replace("${CLAUDE_PROJECT_DIR}", str(folder)) for word in [command, *arguments])
    condition = permissions.parse(entry["if"], "ask", source, folder) if entry.get("if") else None
    if condition and not event.endswith("ToolUse"):
        raise ValueError("Only the hooks of tools can have an `if`.")
    scripts = scripts_of(command, folder, location)
    return Hook(event, _usable_matcher(event, matcher), command, timeout, source, folder, condition, scripts)


def _usable_matcher(event: str, matcher: object) -> str:
    if event in ("UserPromptSubmit", "Stop"):
        return ""
    if not isinstance(matcher, str):
        raise ValueError("Its matcher should be text, such as Edit|Write.")
    names = ("startup", "resume") if event == "SessionStart" else _HOOKED_TOOLS
    try:
        if any(matches(matcher, name) for name in names) or EXTERNAL.rstrip("_") in matcher:
            return matcher
    except re.error as error:
        raise ValueError(f"Its matcher is not a regular expression: {error}.") from None
    if event != "SessionStart" and re.search(r"\.[*+]", matcher) and not re.match(r"\W*[A-Z]", matcher):
        return matcher  # it may be meant for a server's tools
    raise ValueError(f"Its matcher, {one_line(matcher, 60)}, fits none of {', '.join(names)}.")
