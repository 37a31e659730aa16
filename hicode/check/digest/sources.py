"""The files that a digest may show, and which of them a runner means by a path."""

import functools
import heapq
import itertools
import os
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from hicode.check.file_kinds import is_test_file
from hicode.errors import ToolError
from hicode.text.strings import lines_of
from hicode.workspace.files import Files
from hicode.workspace.git.program import Git
from hicode.workspace.outline import Definition, definitions, language_of
from hicode.workspace.secrets import may_hold_secrets

LARGEST_SOURCE = 1 << 20
MOST_FILES_FOR_A_TEST = 200
MOST_FOLDERS = 3000
MOST_CHANGED, RECENT_COMMITS = 50, 10
_PLAIN_DIFF = ("--no-color", "--no-ext-diff", "--no-textconv", "--src-prefix=a/", "--dst-prefix=b/")
_INSTALLED = re.compile(r"(^|/)(node_modules|(site|dist)-packages|\.?venv|\.tox|\.cargo|\.rustup|pkg/mod)/")
_TOOLCHAIN = re.compile(r"/lib/(python|pypy|ruby)[\d.t]*/|/go[^/]*/(libexec/)?src/(?![\w-]+\.)|^/rustc/|^/usr/include/")


class Place(NamedTuple):
    path: str  # from the workspace's root
    line: int


@functools.lru_cache(maxsize=1 << 16)
def is_test(path: str) -> bool:
    return is_test_file(path) or bool(re.search(r"(^|/)tests?\.\w+$|Tests?\.java$", path))


def words(text: str) -> list[str]:
    """Split text into lower-case words, so that trimLeft, trim_left and TRIM LEFT are alike."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", text) if len(word) > 1]


class ProjectFiles:
    """The project's files that a digest may show, each read at most once."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self.root = files.location.root
        self._texts: dict[str, str] = {}
        self._lines: dict[str, list[str]] = {}
        self._likeliest: dict[str, list[str]] = {}
        self._by_name: dict[str, list[str]] = {}
        self.paths = [path for path in dict.fromkeys(self._listing()) if not _INSTALLED.search(path)]
        for path in self.paths:
            self._by_name.setdefault(path.rpartition("/")[2], []).append(path)

    def _listing(self) -> list[str]:
        if self._files.location.git_folders:
            return Git(self.root).paths("ls-files", "--cached", "--others", "--exclude-standard", may_fail=True)
        found = []
        for folder, inner, names in itertools.islice(os.walk(self.root), MOST_FOLDERS):
            inner[:] = sorted(name for name in inner if name[0] != "." and not _INSTALLED.search(f"{name}/"))
            found += [os.path.relpath(f"{folder}/{name}", self.root) for name in sorted(names) if name[0] != "."]
        return found

    def find(self, printed: str, near: str = "") -> str | None:
        """Return the project's file that a printed path means.

        The runner may have run in any folder, or in a copy of the project.
        """
        path = os.path.normpath(unquote(printed[7:]) if printed.startswith("file://") else printed)
        namesakes = self._by_name.get(path.rpartition("/")[2], [])
        if not namesakes:
            return None
        if Path(path).is_relative_to(self.root):
            return next((each for each in namesakes if self.root / each == Path(path)), None)
        if _INSTALLED.search(path) or _TOOLCHAIN.search(path):
            return None
        if os.path.isabs(path):
            return max((each for each in namesakes if path.endswith(f"/{each}")), key=len, default=None)
        starts = [(self.root / near).parent] if near and "/" not in path else []
        for start in [*starts, self._files.location.cwd, self.root]:
            if (inside := os.path.relpath(start / path, self.root)) in namesakes:
                return inside
        ending = "/" + re.sub(r"^(\.\./)+", "", path)
        fitting = [each for each in namesakes if f"/{each}".endswith(ending)]
        if len(fitting) > 1 and not near:
            return None
        return max(
            fitting,
            key=lambda each: len(os.path.commonpath([each, os.path.relpath(self.root / near, self.root)])),
            default=None,
        )

    @functools.cached_property
    def code(self) -> dict[str, frozenset[str]]:
        """Each source file, with the words of its path."""
        cached = functools.cache(lambda part: frozenset(words(part)))
        parts = {path: path.rpartition(".")[0].rpartition("/") for path in self.paths if language_of(path)}
        return {path: cached(folder) | cached(name) for path, (folder, _, name) in parts.items()}

    def likeliest(self, owner: str) -> list[str]:
        """Return the source files in the order in which to look for a test of this package, module or class."""
        if owner not in self._likeliest:
            wanted = set(words(owner))
            costs = [(-len(wanted & own) - is_test(path), len(path), path) for path, own in self.code.items()]
            self._likeliest[owner] = [path for _, _, path in heapq.nsmallest(MOST_FILES_FOR_A_TEST, costs)]
        return self._likeliest[owner]

    def text(self, path: str) -> str:
        if path not in self._texts:
            target = self.root / path
            try:
                # A link may lead out of the workspace, or to a file that git ignores.
                plain = os.path.realpath(target) == str(target) and target.stat().st_size <= LARGEST_SOURCE
                self._texts[path] = self._files.load(target).text if plain else ""
            except (OSError, ToolError, UnicodeError):
                self._texts[path] = ""
        return self._texts[path]

    def lines(self, path: str) -> list[str]:
        if path not in self._lines:
            self._lines[path] = lines_of(self.text(path))
        return self._lines[path]

    def has(self, place: Place) -> bool:
        return 0 < place.line <= len(self.lines(place.path))

    def outline(self, path: str) -> tuple[Definition, ...]:
        return definitions(path, self.text(path))

    def around(self, place: Place) -> Definition | None:
        """Return the innermost definition that holds the place, if there is one."""
        return next((each for each in self.outline(place.path)[::-1] if each.first <= place.line <= each.last), None)

    @functools.cached_property
    def diff(self) -> str:
        """The uncommitted changes, each with a line around it, less those to lock files and what may be secret."""
        changed = self._git("diff", "--name-only", "-z", "--no-renames", "HEAD").split("\0")
        paths = [path for path in changed if path and not (may_hold_secrets(path) or path.endswith(".lock"))][
            :MOST_CHANGED
        ]
        options = *_PLAIN_DIFF, "-U1", "--find-renames", "--irreversible-delete"
        return self._git("diff", *options, "HEAD", "--", *paths) if paths else ""

    def last_change(self, path: str, name: str) -> str:
        """Return the subject and hunk of the commit that last changed a definition, if it is one of the latest."""
        committed = [each for each in definitions(path, self._git("show", f"HEAD:{path}")) if each.name == name]
        recent = self._git("rev-list", "--first-parent", f"-{RECENT_COMMITS + 1}", "HEAD").split()
        if len(recent) < 2 or not committed:
            return ""
        lines, span = f"-L{committed[0].first},{committed[0].last}:{path}", f"{recent[-1]}..HEAD"
        return self._git("log", "-1", *_PLAIN_DIFF, "--format=%h %s (%as)", lines, span)

    def _git(self, *arguments: str) -> str:
        if not self._files.location.git_folders:
            return ""
        options = "--literal-pathspecs", "-c", "core.quotePath=false", "-c", "diff.autoRefreshIndex=false"
        return Git(self.root)(*options, *arguments, may_fail=True).decode(errors="replace")

    def shown(self, path: str) -> str:
        return self._files.location.shown(self.root / path)
