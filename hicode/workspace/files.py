"""The model's access to files: reading anywhere, writing only in the workspace and never over unseen text."""

import copy
import difflib
import os
import re
import stat
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from hicode.errors import ToolError, UsageError
from hicode.text.files import TextFile, shared_lines, write_atomically
from hicode.text.strings import REDACTED, clip, lines_of
from hicode.workspace.location import Location

LARGEST_FILE = 10 << 20


def unified_diff(old: str, new: str, context: int = 3) -> str:
    before, after = lines_of(old), lines_of(new)
    # difflib is slow and imprecise on long files, so it gets only the part that differs.
    head = max(0, shared_lines(before, after) - context)
    tail = max(0, shared_lines(before[head + context :][::-1], after[head + context :][::-1]) - context)
    lines = difflib.unified_diff(
        before[head : len(before) - tail], after[head : len(after) - tail], n=context, lineterm=""
    )
    return "\n".join(
        re.sub(r"(?<=[-+])\d+", lambda start: str(int(start[0]) + head), line) if line.startswith("@@") else line
        for line in list(lines)[2:]
    )


def path_matcher(patterns: Sequence[str]) -> Callable[[str | Path], bool]:
    """Returns a test of paths against patterns, by the rules of .gitignore. A bad pattern raises ValueError."""
    if not patterns:
        return lambda path: False
    from pathspec import GitIgnoreSpec  # most runs have no patterns, and start sooner without it

    return GitIgnoreSpec.from_lines(patterns).match_file


@dataclass(frozen=True)
class SeenText:
    """A file as the model last knew it, and the numbers of the lines that it was not shown whole."""

    text: str
    unread: frozenset[int] = frozenset()

    @classmethod
    def unopened(cls, text: str) -> "SeenText":
        return cls(text, frozenset(number for number, line in enumerate(lines_of(text), 1) if line.strip()))

    def showing(self, numbers: Iterable[int]) -> "SeenText":
        return SeenText(self.text, self.unread.difference(numbers))

    def changed_to(self, text: str, by_the_model: bool) -> "SeenText":
        """Returns the record for the file's new text. Lines that stay are as well known as they were."""
        if text == self.text:
            return self
        old, new = lines_of(self.text), lines_of(text)
        head = shared_lines(old, new)
        end = len(old) - shared_lines(old[head:][::-1], new[head:][::-1])
        growth = len(new) - len(old)
        unread = {number + growth * (number > end) for number in self.unread if not head < number <= end}
        unknown = {old[number - 1] for number in self.unread if head < number <= end}
        if unknown or not by_the_model:
            known = set(old[head:end]) - unknown
            between = enumerate(new[head : end + growth], head + 1)
            unread |= {number for number, line in between if line.strip() and line not in known}
        return SeenText(text, frozenset(unread))


class Files:
    def __init__(
        self,
        location: Location,
        protect: tuple[str, ...] = (),
        scratch: Path | None = None,
        is_hidden: Callable[[Path], bool] = lambda path: False,
        is_withheld: Callable[[Path], bool] = lambda path: False,
    ) -> None:
        self.is_hidden = is_hidden
        self.is_withheld = is_withheld  # by the user's rules
        self.scratch = scratch
        self.location = location
        try:
            self.is_protected = path_matcher(protect)
        except ValueError as error:
            raise UsageError(f"protect takes .gitignore patterns: {error}") from None
        self._seen: dict[Path, SeenText] = {}

    def resolve(self, path: str) -> Path:
        if "\0" in path:
            raise ToolError("A path cannot contain a NUL character.")
        target = Path(os.path.realpath(self.location.cwd / os.path.expanduser(path)))
        if self.is_hidden(target):
            raise ToolError(f"{path} holds credentials. The user can allow it with the `reveal` setting.")
        return target

    def existing(self, path: str) -> Path:
        """Resolves a path that must exist. The error for one that does not suggests similar names."""
        target = self.resolve(path)
        if target.exists():
            return target
        folder = next(parent for parent in target.parents if parent.is_dir())
        close = difflib.get_close_matches(target.relative_to(folder).parts[0], os.listdir(folder), n=3)
        hint = f" Similar: {', '.join(self.location.shown(folder / name) for name in close)}." if close else ""
        raise ToolError(f"{path} does not exist (paths start from {self.location.cwd}).{hint}")

    def writable(self, path: str) -> Path:
        """Resolves a path that the model wants to write. Raises ToolError if it may not."""
        target, root = self.resolve(path), self.location.root
        if self.scratch and target.is_relative_to(self.scratch):
            return target
        if not target.is_relative_to(root):
            places = f"inside it, or in {self.scratch}" if self.scratch else "inside it"
            raise ToolError(f"{path} leads to {target}, outside the workspace {root}. Write only {places}.")
        inside = target.relative_to(root)
        if ".git" in (part.lower() for part in inside.parts):
            raise ToolError(f"{path} belongs to git itself and cannot be written.")
        if self.is_protected(inside):
            raise ToolError(f"{path} is protected by the user and must not change. Find another way.")
        if target.is_file() and not (target.stat().st_mode & 0o222 and os.access(target, os.W_OK)):
            raise ToolError(f"{path} is read-only.")
        return target

    def content(self, target: Path, largest: int, way_out: str = "Make a smaller copy.") -> bytes:
        status, name = target.stat(), self.location.shown(target)
        if self.is_withheld(target):
            raise ToolError(f"The user's rules keep {name} from being read.")
        if not stat.S_ISREG(status.st_mode):
            raise ToolError(f"{name} is not a regular file.")
        if status.st_size > largest:
            raise ToolError(f"{name} is over {largest >> 20} MB. {way_out}")
        return target.read_bytes()

    def load(self, target: Path) -> TextFile:
        data = self.content(target, LARGEST_FILE, "Use grep, or shell with sed or tail.")
        try:
            return TextFile.decode(data, target.name)
        except ToolError as error:
            raise ToolError(f"Cannot open {self.location.shown(target)}: {error}.") from None

    def lines(self, path: str) -> list[str]:
        """Returns a file's lines, or none if it is not a text file that can be read."""
        try:
            return lines_of(self.load(self.resolve(path)).text)
        except (OSError, ToolError, UnicodeError):
            return []

    def unseen(self) -> "Files":
        """Returns the same access for a reader that has seen nothing yet."""
        other = copy.copy(self)
        other._seen = {}
        return other

    def forget_seen(self) -> None:
        self._seen.clear()

    def mark_seen(self, target: Path, file: TextFile, shown: Iterable[int]) -> str:
        """Notes the lines that the model was shown, and returns a diff from what it last knew of the file."""
        before = self._seen.get(target) or SeenText.unopened(file.text)
        self._seen[target] = before.changed_to(file.text, by_the_model=False).showing(shown)
        return unified_diff(before.text, file.text, context=0) if before.text != file.text else ""

    def mark_printed(self, target: Path, file: TextFile, shown: set[int]) -> None:
        """Notes the lines that a command printed. Unlike `read`, that does not show changes elsewhere in the file."""
        is_current = target not in self._seen or self._seen[target].text == file.text
        if shown and (is_current or SeenText.unopened(file.text).unread <= shown):
            self.mark_seen(target, file, shown)

    def unread(self, target: Path, file: TextFile | None) -> frozenset[int]:
        """Returns the lines that the model was never shown.

        Raises ToolError if the file changed after it saw the rest.
        """
        name, seen = self.location.shown(target), self._seen.get(target)
        if file is None:
            if self._seen.pop(target, None):
                raise ToolError(
                    f"Nothing was written: {name} was deleted after you read it. To recreate it, call again."
                )
            return frozenset()
        if seen and seen.text != file.text:
            raise ToolError(
                f"Nothing was written: {name} changed after you read it. Read it again and keep these changes:\n"
                + clip(unified_diff(seen.text, file.text), 3000)
            )
        return (seen or SeenText.unopened(file.text)).unread

    def save(self, target: Path, old: TextFile | None, new: TextFile) -> TextFile:
        """Writes a file, and returns it as it was saved."""
        text = new.text
        if REDACTED in text and not (old and REDACTED in old.text):
            raise ToolError(f"Nothing was written: {REDACTED} stands for a secret. Use edit on the lines around it.")
        try:
            new = new.replacing(old, target.name)
            data = new.encode()
        except ToolError as error:
            raise ToolError(f"Nothing was written: {error}.") from None
        write_atomically(target, data)
        seen = self._seen.get(target) if old else SeenText("")
        # An edit does not show the model what somebody else changed elsewhere in the file.
        if seen and seen.text == (old.text if old else ""):
            self._seen[target] = seen.changed_to(text.replace("\r\n", "\n"), by_the_model=True)
        return new

    def changed_since(self, path: str, time: float) -> bool:
        try:
            return self.resolve(path).stat().st_mtime > time + 0.001  # the log keeps milliseconds
        except OSError:
            return True
