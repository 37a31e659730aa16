"""Searches file contents with ripgrep, or with git where that is missing. The two give the same results."""

import heapq
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from hicode import cancelling
from hicode.errors import ToolError
from hicode.workspace.files import path_matcher
from hicode.workspace.location import Location, environment_without_git

SECONDS = 60
LINE_BYTES = 300  # around the first match, so that a minified line cannot fill the output
BYTES_BEFORE_MATCH = 100
_ROW_START = re.compile(rb"([^\0]*)\0(\d+)[:\0](\d+)[:\0]")  # the path, line and column


@dataclass(frozen=True, order=True)
class Match:
    path: str
    line: int
    text: str


def search(
    location: Location,
    pattern: str,
    target: Path,
    glob: str | None,
    most: int,
    is_left_out: Callable[[Path], bool] = lambda path: False,
) -> tuple[list[Match], int]:
    """Returns the first matches by path and line, and how many there are in all. Files left out count for nothing."""
    if "\n" in pattern or "\0" in pattern:
        raise ToolError("The pattern must be a single line.")
    # Started from a repository's root, both programs read every .gitignore above the target.
    ignored = _is_ignored(location, target)
    in_git = bool(location.git_folders) and target.is_relative_to(location.root) and not ignored
    folder = location.root if in_git else target if target.is_dir() else target.parent
    command = _command(pattern, os.path.relpath(target, folder), target.is_dir() and not ignored, in_git)
    wanted = _glob_filter(glob, target if target.is_dir() else target.parent, location)
    total = 0

    def matches(output: IO[bytes]) -> Iterator[Match]:
        nonlocal total
        name_before, shown = b"", None
        for name, number, text in _rows(output):
            if name != name_before:
                path = folder / os.fsdecode(name)
                name_before, shown = name, location.shown(path) if wanted(path) and not is_left_out(path) else None
            if shown:
                total += 1
                yield Match(shown, number, text)

    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(
            command,
            cwd=folder,
            env=environment_without_git(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
        ) as process,
    ):
        output = process.stdout
        assert output
        reading = cancelling.in_background(lambda: (heapq.nsmallest(most, matches(output)), process.wait()))
        try:
            cancelling.wait_for_any([reading], SECONDS)
        finally:
            process.kill()
            found, status = reading.result()
        errors.seek(0)
        if status < 0:
            raise ToolError(f"The search took over {SECONDS} seconds. Give a narrower path.")
        if status > 1 and not found and (message := errors.read(600).decode(errors="replace").strip()):
            raise ToolError(f"The search failed. To match ( [ . * + ? as text, put \\ before them.\n{message}")
    return found, total


def _has_ripgrep() -> bool:
    return bool(shutil.which("rg"))


def _command(pattern: str, target: str, skip_ignored: bool, in_git: bool) -> list[str]:
    if _has_ripgrep():
        ignoring = ["--no-ignore-dot" if skip_ignored else "--no-ignore"]
        ignoring += [] if in_git else ["--no-require-git", "--no-ignore-parent"]
        options = [
            "--no-config",
            "--hidden",
            "--glob=!.git",
            "--encoding=none",
            "--engine=auto",
            "--crlf",
            "--no-messages",
        ]
        return ["rg", *options, *ignoring, "--null", "-nH", "--column", "--no-heading", "-e", pattern, "--", target]
    options = ["--no-index", "--no-color", "--column", "-zInP", f"--{'' if skip_ignored else 'no-'}exclude-standard"]
    settings = ["--literal-pathspecs", "-c", "grep.fullName=false", "-c", "submodule.recurse=false"]
    return ["git", *settings, "grep", *options, "-e", f"(*ANYCRLF){pattern}", "--", target]


def _rows(output: IO[bytes]) -> Iterator[tuple[bytes, int, str]]:
    while row := output.readline(8192):
        found = _ROW_START.match(row)
        text = row[found.end() :] if found else b""
        is_long = len(text.rstrip(b"\r\n")) > LINE_BYTES
        start = max(0, int(found[3]) - 1 - BYTES_BEFORE_MATCH) if found and is_long else 0
        # A line may be of any length, so only the part around the match is held.
        to_skip, text = max(0, start - len(text)), text[start:]
        while row and not row.endswith(b"\n"):
            row = output.readline(1 << 16)
            text = (text + row[to_skip:])[: 2 * LINE_BYTES]
            to_skip = max(0, to_skip - len(row))
        if found and b"\0" not in (text := text.rstrip(b"\r\n")):
            shown = text[:LINE_BYTES].decode(errors="replace")
            yield found[1], int(found[2]), ("…" if start else "") + shown + ("…" if len(text) > LINE_BYTES else "")


def _is_ignored(location: Location, target: Path) -> bool:
    if not location.git_folders or target == location.root:
        return False
    command = ["git", "check-ignore", "-q", "--no-index", "--", str(target)]
    return not subprocess.run(command, cwd=location.root, env=environment_without_git(), capture_output=True).returncode


def _glob_filter(glob: str | None, base: Path, location: Location) -> Callable[[Path], bool]:
    if not glob:
        return lambda path: True
    patterns = expand_braces(glob.removeprefix("./"))
    try:
        matches = path_matcher(["*", *patterns] if glob.startswith("!") else patterns)
    except ValueError:
        raise ToolError(f"{glob!r} is not a valid glob. Try one like *.py or src/**/*.ts.") from None
    agree = all if glob.startswith("!") else any
    return lambda path: agree(matches(os.path.relpath(path, start)) for start in (base, location.cwd))


def expand_braces(glob: str) -> list[str]:
    if not (group := re.search(r"\{([^{}]*)\}", glob)) or glob.count("{") > 4:
        return [glob]
    choices = [glob[: group.start()] + choice + glob[group.end() :] for choice in group[1].split(",")]
    return [each for choice in choices for each in expand_braces(choice)]
