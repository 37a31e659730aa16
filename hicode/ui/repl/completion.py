"""Completes a `/command`, and an `@path` by fuzzy match over the workspace's files."""

import os
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import wait
from itertools import chain, islice
from pathlib import Path

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from hicode.cancelling import in_background
from hicode.text.mentions import as_mention
from hicode.text.strings import printable
from hicode.workspace.location import Location, quick_git

MOST_OFFERED = 50
MOST_WALKED = 100_000  # outside git, where the folder may be a whole home
STALE_SECONDS = 5
FIRST_LISTING_SECONDS = 2  # that a completion waits for it
UNWALKED = {"node_modules", "__pycache__"}


class Paths:
    """Paths to search, of which a folder's ends in a slash."""

    def __init__(self, files: Sequence[str]) -> None:
        folders = {os.path.dirname(file) for file in files}
        folders = {folder[: end.start()] + "/" for folder in folders if folder for end in re.finditer("/|$", folder)}
        paths = sorted({*files, *folders}, key=lambda path: (path.startswith("."), path.count("/"), len(path), path))
        self._rows = [(path, path.lower(), os.path.basename(path.rstrip("/")).lower()) for path in paths]

    def best(self, typed: str) -> Iterator[str]:
        """Yield the paths that have the typed letters in order, with the closest kind of match first."""
        letters, seen = typed.lower(), set[str]()
        has_letters = re.compile("".join(f"[^{each}]*+{each}" for each in map(re.escape, letters))).match
        kinds: list[Callable[[str, str], object]] = [
            lambda path, name: name.startswith(letters) or path.startswith(letters),
            lambda path, name: letters in name,
            lambda path, name: letters in path,
        ]
        for is_match in kinds:
            for path, lowered, name in self._rows:
                if is_match(lowered, name) and path not in seen:
                    seen.add(path)
                    yield path
        # A long name has almost any letters somewhere, so the fewer others lie around them, the closer the match.
        scattered = {
            path: len(name if has_letters(name) else lowered)
            for path, lowered, name in self._rows
            if path not in seen and has_letters(lowered)
        }
        yield from sorted(scattered, key=scattered.__getitem__)


def _files_in(location: Location) -> list[str]:
    if location.git_folders:
        listed = quick_git(location.cwd, "ls-files", "-z", "--cached", "--others", "--exclude-standard").stdout
        return list(filter(None, os.fsdecode(listed).split("\0")))
    return list(islice(_walk(location.cwd), MOST_WALKED))


def _walk(top: Path) -> Iterator[str]:
    for folder, folders, files in os.walk(top):
        folders[:] = [name for name in folders if not name.startswith(".") and name not in UNWALKED]
        inside = os.path.relpath(folder, top)
        yield from (name if inside == "." else f"{inside}/{name}" for name in files)


class Completions(Completer):
    def __init__(self, commands: Mapping[str, str], location: Location) -> None:
        self._commands, self._location = commands, location
        self._paths = Paths([])
        self._listed_at = 0.0
        self._listing = in_background(self._list, delay=0.3)  # after the first frame

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        typed = document.text_before_cursor
        if re.fullmatch(r"/[\w-]*", typed):
            for name, meaning in self._commands.items():
                if name.startswith(typed):
                    yield Completion(name, -len(typed), display_meta=meaning)
        elif mention := re.search(r"""(?:^|(?<=[\s(]))@(?:"([^"\n]*)|(\S*))$""", typed[-500:]):
            for path in self._matches(mention[1] or mention[2] or ""):
                yield Completion(as_mention(path), -len(mention[0]), display=path)

    def _matches(self, typed: str) -> list[str]:
        if self._listing.done() and time.monotonic() > self._listed_at + STALE_SECONDS:
            self._listing = in_background(self._list)
        wait([self._listing], 0.1 if self._listed_at else FIRST_LISTING_SECONDS)
        cwd = self._location.cwd
        listed = (path for path in self._paths.best(typed) if path != typed or not typed.endswith("/"))
        # The disk also has what git ignores, and what lies outside; but a bare @ should not offer build folders.
        on_disk = self._entries(typed) if typed else []
        found = (path for path in chain(listed, on_disk) if os.path.lexists(cwd / os.path.expanduser(path)))
        if typed.startswith(("/", "~", "./", "../")):
            found = (path for path in on_disk)
        return list(dict.fromkeys(islice((path for path in found if path == printable(path)), MOST_OFFERED)))

    def _entries(self, typed: str) -> list[str]:
        parent, start = os.path.split(typed)
        try:
            with os.scandir(self._location.cwd / os.path.expanduser(parent)) as entries:
                found = [each for each in entries if each.name.startswith(start) and (start or each.name[0] != ".")]
        except (OSError, ValueError):
            return []
        return sorted(os.path.join(parent, each.name) + "/" * os.path.isdir(each) for each in found)

    def _list(self) -> None:
        self._paths, self._listed_at = Paths(_files_in(self._location)), time.monotonic()
