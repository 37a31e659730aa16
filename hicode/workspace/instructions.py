"""Finds the files that instruct agents, follows their imports, and decides which of them may be read."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from hicode.errors import UsageError
from hicode.settings import user_file
from hicode.text import front_matter
from hicode.text.files import LARGEST_DOCUMENT, read_document
from hicode.workspace.credentials import Credentials
from hicode.workspace.files import path_matcher
from hicode.workspace.location import Location, quick_git
from hicode.workspace.moving_in.homes import claude_home, codex_home, markdown_below
from hicode.workspace.search import expand_braces
from hicode.workspace.secrets import is_env_file

NAMES = ("AGENTS.md", "CLAUDE.md")  # of these, only the first that a folder has is read
FURTHER_NAMES = (".claude/CLAUDE.md", "CLAUDE.local.md")
DEEPEST_IMPORT = 5
MOST_IMPORTS = 100
_DEPENDENCY_FOLDERS = {".git", "node_modules", ".venv", "site-packages"}
_MENTION = re.compile(r"(?<![\w@/.\\+-])@((?:[\w./~+-]|\\ )+)")
_PACKAGE = re.compile(r"[\w-]+/[\w-]+")


@dataclass(frozen=True)
class Document:
    path: Path  # the path as it was named, so it may be a link
    text: str
    is_personal: bool = False  # the user's own, and no part of the repository


@dataclass(frozen=True)
class Scoped:
    """A file of rules that holds only for the files that its `paths` match, from `folder`."""

    file: Path
    folder: Path
    patterns: tuple[str, ...]
    matches: Callable[[str | Path], bool]
    is_personal: bool

    def covers(self, path: Path) -> bool:
        return path.is_relative_to(self.folder) and self.matches(path.relative_to(self.folder))


class Instructions:
    def __init__(
        self,
        location: Location,
        credentials: Credentials,
        warn: Callable[[str], None],
        is_withheld: Callable[[Path], bool] = lambda path: False,
    ) -> None:
        self._location = location
        self._credentials = credentials
        self._warn = warn
        self._is_withheld = is_withheld

    def standing(self) -> list[Document]:
        """Returns the instructions that always apply: the user's, then each folder's from the root down."""
        homes = [user_file().with_name(NAMES[0]), claude_home() / NAMES[1], codex_home() / NAMES[0]]
        personal = [*filter(os.path.isfile, homes), *markdown_below(claude_home() / "rules")]
        files = personal + [file for folder in reversed(self._location.folders()) for file in self._files_in(folder)]
        seen = {real(each.file) for each in self.scoped()}
        documents = []
        for file in files:
            try:
                documents += self.read(file, seen, is_personal=file in personal)
            except UsageError as error:
                if file == homes[0] or (file.name in NAMES and file.parent in self._location.folders()):
                    raise
                self._warn(f"{error} Going on without it.")
        return documents

    def scoped(self) -> list[Scoped]:
        """Returns the user's rules with `paths`, and those of the folders from the root down to the working folder."""
        places = [(file, self._location.root, True) for file in markdown_below(claude_home() / "rules")]
        for folder in reversed(self._location.folders()):
            places += [(file, folder, False) for file in self._readable(markdown_below(folder / ".claude/rules"))]
        found = []
        for file, folder, is_personal in places:
            if patterns := front_matter.items(front_matter.split(_text_if_readable(file))[0].get("paths", "")):
                whole = [
                    re.sub(r"^(!?)(\.?/)?", r"\1/", each) for pattern in patterns for each in expand_braces(pattern)
                ]
                try:
                    found.append(Scoped(file, folder, tuple(patterns), path_matcher(whole), is_personal))
                except ValueError as error:
                    self._warn(f"{self._location.shown(file)} always holds, since its paths are not valid: {error}")
        return found

    def governing(self, folder: Path) -> list[Path]:
        """Returns the instruction files of a folder that is not on the way to the working folder.

        A dependency has no say.
        """
        if folder in self._location.folders() or real(folder) != folder:
            return []
        if _DEPENDENCY_FOLDERS.intersection(folder.relative_to(self._location.root).parts):
            return []
        files = [file for file in self._files_in(folder) if not self._is_withheld(file)]
        return files if files and not self._is_ignored(folder) else []

    def folders_below(self, folder: Path) -> list[Path]:
        """Returns the folders in this one that have an instruction file, as far as git knows."""
        patterns = [f":(glob)**/{name}" for name in NAMES]
        listed = quick_git(folder, "ls-files", "-zco", "--exclude-standard", "--", *patterns).stdout
        return [(folder / name).parent for name in os.fsdecode(listed).split("\0") if name]

    def read(self, file: Path, seen: set[Path], is_personal: bool = False) -> list[Document]:
        """Returns the file and then its imports, nearest first.

        `seen` has the real paths to leave out, and gains those that are read. Raises UsageError for the file itself. An
        import that cannot be had is left out, with a warning.
        """
        if real(file) in seen:
            return []
        found = [(Document(file, read_document(file), is_personal), 0)]
        seen.add(real(file))
        room = LARGEST_DOCUMENT - file.stat().st_size
        for document, depth in found:  # the list grows as imports are found
            for name, path in _imports(document):
                if real(path) in seen:
                    continue
                if len(found) > MOST_IMPORTS:
                    self._warn(f"{self._location.shown(file)} has over {MOST_IMPORTS} imports. The rest are left out.")
                    return [each for each, _ in found]
                try:
                    imported = self._read_import(path, document, depth + 1, room)
                except UsageError as error:
                    self._warn(f"@{name} in {self._location.shown(document.path)} is left out. {error}")
                    continue
                seen.add(real(path))
                room -= len(imported.text.encode())
                found.append((imported, depth + 1))
        return [each for each, _ in found]

    def _read_import(self, path: Path, importer: Document, depth: int, room: int) -> Document:
        target = real(path)
        if problem := self.refusal(target, importer.is_personal):
            raise UsageError(problem)
        if not os.path.isfile(target):
            raise UsageError("There is no such file.")
        if depth > DEEPEST_IMPORT:
            raise UsageError(f"Imports go at most {DEEPEST_IMPORT} deep.")
        if target.stat().st_size > room:
            raise UsageError(f"A file and its imports may have {LARGEST_DOCUMENT >> 20} MB in all. Shorten them.")
        return Document(target, read_document(target), not target.is_relative_to(self._location.root))

    def _files_in(self, folder: Path) -> list[Path]:
        first = islice(self._readable(folder / name for name in NAMES), 1)
        further = [*(folder / name for name in FURTHER_NAMES), *markdown_below(folder / ".claude/rules")]
        return [*first, *self._readable(further)]

    def _readable(self, paths: Iterable[Path]) -> Iterator[Path]:
        for path in filter(os.path.isfile, paths):
            if real(path) != path and (problem := self.refusal(real(path), is_link=True)):
                self._warn(f"The link {self._location.shown(path)} is left out. {problem}")
            else:
                yield path

    def refusal(self, target: Path, is_personal: bool = False, is_link: bool = False) -> str:
        """Returns why a file may not be read, or "" if it may.

        A repository must not get what it does not hold sent to the model by naming it, or by linking to it.
        """
        root, credentials = self._location.root, self._credentials
        if credentials.is_hidden(target) or target in map(real, credentials.to_mask()) or is_env_file(target):
            return "It may hold secrets."
        if is_personal:
            return ""
        if self._is_withheld(target):
            return "A rule keeps it from being read."
        if not target.is_relative_to(root):
            return "It lies outside the workspace."
        if ".git" in (part.lower() for part in target.relative_to(root).parts):
            return "It belongs to git itself."
        if not (is_link and target.name in (*NAMES, "CLAUDE.local.md")) and self._is_ignored(target):
            return "It may hold secrets, since git ignores it."
        return ""

    def _is_ignored(self, path: Path) -> bool:
        """Whether git ignores the path, in the workspace's repository or in one inside it."""
        folders = [each for each in path.parents if each.is_relative_to(self._location.root)]
        repositories = [each for each in folders if os.path.lexists(each / ".git")]
        return any(quick_git(each, "check-ignore", "-q", str(path)).returncode == 0 for each in repositories)


def _text_if_readable(path: Path) -> str:
    try:
        return read_document(path)
    except UsageError:  # the user hears of it when the file is loaded
        return ""


def real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _imports(document: Document) -> Iterable[tuple[str, Path]]:
    # Most texts name no file at all, and need not wait for a Markdown parser.
    if not any(_mentions(document.text, document.path)):
        return ()
    from markdown_it import MarkdownIt

    blocks = MarkdownIt("commonmark", {"html": False}).disable(["emphasis", "escape"]).parse(document.text)
    prose = " ".join(token.content for block in blocks for token in block.children or () if token.type == "text")
    return _mentions(re.sub(r"(?s)<!--.*?(-->|$)", " ", prose), document.path)


def _mentions(text: str, source: Path) -> Iterator[tuple[str, Path]]:
    """Yields the name and path of each file that the text mentions with @.

    A word after @ is more often a person, a package or a decorator, so it must name a file or end in .md.
    """
    folders = dict.fromkeys([source.parent, real(source).parent])
    for name in dict.fromkeys(each.rstrip(".").replace("\\ ", " ") for each in _MENTION.findall(text)):
        paths = [folder / os.path.expanduser(name) for folder in folders]
        present = [path for path in paths if os.path.isfile(path)]
        if (present or name.endswith(".md")) and not _PACKAGE.fullmatch(name):
            yield name, (present or paths)[0]
