"""A session's secrets: finds them in variables and files, keeps up as those change, and masks them."""

import contextlib
import os
import re
import threading
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from hicode.errors import ToolError
from hicode.text.decoding import marked
from hicode.text.masks import PLACEHOLDER, Masks
from hicode.workspace import secret_values
from hicode.workspace.credentials import Credentials
from hicode.workspace.location import Location, quick_git
from hicode.workspace.stamps import FolderWatch

ENV_FILES = (".env", ".env.*", ".env-*", ".envrc", "*.env")
EXAMPLES = (".env.example", ".env.sample", ".env.template", ".env.dist")
LARGEST_FILE = 1 << 20
_TEMPLATE = re.compile(r"\b(example|sample|template|dist)\b")
_SUSPECT = re.compile(r"(?i)(^|/)\.(env|netrc|npmrc|pypirc)|\.(pem|key)$|secret|credential")
_BACKUP = re.compile(r"(\.~\d+~|~|-e|[._-](bak|backup|old|orig|save|copy)\d*)$")


class Secrets:
    def __init__(self, location: Location, reveal: Sequence[str] = ()) -> None:
        self.credentials = Credentials(location.root, reveal)
        self._location = location
        self._reveal = reveal
        self._masks = Masks()
        self._lock = threading.RLock()  # background jobs and checks mask their output in threads of their own
        self._watched: dict[Path, object] = {}  # each file, with its state when it was last read
        self._contents: dict[bytes, Path] = {}  # all that those files have held, with the first to hold it
        self._examples = _committed_examples(location)
        self._add(each for name in sorted(os.environ) for each in secret_values.in_variable(name, os.environ[name]))
        self._watch(self.credentials.to_mask())
        self._searching = threading.Lock()
        self._folders = FolderWatch(location.root, self._ignored_folders, location.listing_files)
        self._search()

    @property
    def count(self) -> int:
        return len(self._masks)

    def mask(self, text: str) -> str:
        with self._lock:
            self._read_changed()
            return self._masks.mask(text)

    def search(self) -> None:
        """Looks for untracked .env files and watches them. It skips ignored folders, which can be vast."""
        with self._searching:
            if not self._location.git_folders or self._folders.has_changed():
                self._search()
            self._watch([])  # the files that are known may hold new values

    def _ignored_folders(self) -> Callable[[str], bool]:
        """Returns a test for the folders that the search does not enter."""
        root = self._location.root
        listed = quick_git(root, "ls-files", "-zoi", "--directory", "--exclude-standard").stdout.split(b"\0")
        # That lists folders too in which each file is ignored, as a .env is.
        names = b"".join(b"./%b\0" % each[:-1] for each in listed if each.endswith(b"/") and b".env" not in each)
        ignored = quick_git(root, "check-ignore", "-z", "--stdin", stdin=names).stdout if names else b""
        return {f"{name[2:]}/" for name in os.fsdecode(ignored).split("\0")}.__contains__

    def _search(self) -> None:
        root = self._location.root
        if self._location.git_folders:
            even_if_ignored = [f"--exclude=!{pattern}" for pattern in (*ENV_FILES, "*.env*[~.-]*", ".env_*")]
            options = ["-z", "--others", "--exclude-standard", *even_if_ignored, "--exclude=.env/"]
            listed = quick_git(root, "ls-files", *options, "--", "*.env*").stdout
            paths = [root / name for name in os.fsdecode(listed).split("\0")]
        else:
            paths = sorted([*root.glob("*.env*"), *root.glob("*/*.env*")])
        self._watch(filter(is_env_file, paths))

    def notice(self, names: Iterable[str]) -> None:
        """Watches any .env files among the paths that a call names: they may be new, or lie where no search goes."""
        paths = {self._location.cwd / os.path.expanduser(name) for name in set(names) if "\0" not in name}
        for path in sorted({*paths, *(Path(os.path.realpath(path)) for path in paths)}):
            if path not in self._watched and self.is_private(path):
                self._watch([path])

    def is_private(self, path: Path) -> bool:
        """Whether the path is a .env file that git does not track."""
        return is_env_file(path) and not self._is_tracked(path)

    def is_copy(self, path: Path, is_new: bool = False) -> bool:
        """Whether the file is a copy of a secret file, as that is or once was. If so, it is as secret.

        A new file counts even if up to half of the settings differ.
        """
        if _TEMPLATE.search(path.name) and ".env" in path.name:  # it is made from a copy, to be passed on
            return False
        original = path.with_name(_BACKUP.sub("", path.name) or path.name)
        with self._lock, contextlib.suppress(OSError):
            if original != path and original in self._watched:
                return True
            if self._contents and path.is_file() and path.stat().st_size <= LARGEST_FILE:
                data = path.read_bytes().strip()
                others = [content for content, first in self._contents.items() if first != path]
                return any(data == other or (is_new and _is_much_alike(data, other)) for other in others)
        return False

    def unmasked(self, text: str, file: str) -> str:
        """Puts the secrets back into text that is bound for a file. `file` is that file's present text.

        Raises ToolError for a secret that the file does not hold already.
        """
        with self._lock:
            shown, values = self.mask(file), self._masks.values()

        def value(found: re.Match[str]) -> str:
            placeholder = found[0]
            if placeholder in file or (placeholder not in values and shown == file):
                return placeholder
            if placeholder in shown and values[placeholder] in file:
                return values[placeholder]
            raise ToolError(
                f"Nothing was written: {placeholder} stands for a secret that this file does not hold. "
                "Refer to its variable, or leave it for the user to fill in."
            )

        return PLACEHOLDER.sub(value, text)

    def placeholders_in(self, text: str) -> list[str]:
        with self._lock:
            return [each for each in PLACEHOLDER.findall(text) if each in self._masks.values()]

    def unmasked_path(self, path: str) -> str:
        """Puts the secrets back into a path, if the file or folder that they name exists."""
        with self._lock:
            values = self._masks.values()
        parts = path.split("/")
        for index, part in enumerate(parts):
            real = PLACEHOLDER.sub(lambda found: values.get(found[0], found[0]), part)
            if real != part and os.path.lexists(self._location.cwd / "/".join([*parts[:index], real])):
                parts[index] = real
        return "/".join(parts)

    def _names_in_project(self) -> str:
        """Returns the paths of the tracked files, and of the other folders that git does not ignore."""
        root = self._location.root
        if not self._location.git_folders:
            return "\0".join(str(path.relative_to(root)) for depth in ("*/", "*/*/") for path in root.glob(depth))
        others = os.fsdecode(quick_git(root, "ls-files", "-zo", "--exclude-standard").stdout).split("\0")
        return os.fsdecode(quick_git(root, "ls-files", "-z").stdout) + "\0".join(set(map(os.path.dirname, others)))

    def _is_tracked(self, path: Path) -> bool:
        return bool(quick_git(self._location.root, "--literal-pathspecs", "ls-files", "--", str(path)).stdout)

    def _watch(self, paths: Iterable[Path]) -> None:
        with self._lock:
            for path in paths:
                if not self.credentials.is_revealed(path):
                    self._watched.setdefault(path, None)
            self._read_changed()

    def _read_changed(self) -> None:
        for path, before in self._watched.items():
            if not os.access(path, os.F_OK):  # most are not there, and this is run for every text
                continue
            with contextlib.suppress(OSError):
                status = path.stat()
                state = self._watched[path] = (status.st_ino, status.st_size, status.st_ctime_ns)
                if state != before and path.is_file() and status.st_size <= LARGEST_FILE:
                    parse = secret_values.in_env_file if is_env_file(path) else secret_values.in_configuration
                    mark, encoding = marked(data := path.read_bytes())
                    if data.strip():
                        self._contents.setdefault(data.strip(), path)
                    self._add(parse(data[len(mark) :].decode(encoding, "replace").replace("\r\n", "\n")))

    def _add(self, found: Iterable[secret_values.SecretValue]) -> None:
        names = cache(self._names_in_project)
        for name, value, after, is_guess in found:
            if is_guess and value in names():  # such as FLASK_APP=oauth2_gateway
                continue
            is_revealed = value in self._examples or any(fnmatchcase(name, pattern) for pattern in self._reveal)
            # With the workspace's own path masked, a session could not be opened again.
            if not is_revealed and (after or value not in str(self._location.cwd)) and not PLACEHOLDER.search(value):
                self._masks.add(name, value, after)


def is_env_file(path: Path) -> bool:
    """Whether the name is that of a .env file, or of a backup of one."""
    names = path.name, _BACKUP.sub("", path.name)
    return any(fnmatchcase(name, each) for name in names for each in ENV_FILES) and not _TEMPLATE.search(path.name)


def may_hold_secrets(path: str) -> bool:
    """Whether the name is reason enough not to show the file unasked. If git tracks it, its values are not masked."""
    return is_env_file(Path(path)) or bool(_SUSPECT.search(path))


def _is_much_alike(one: bytes, other: bytes) -> bool:
    """Whether both consist of settings, and share at least half of them."""
    lines = [{line for line in map(bytes.strip, each.splitlines()) if line[:1] not in b"#"} for each in (one, other)]
    shared = sum(b"=" in line for line in lines[0] & lines[1])
    return shared > 0 and 2 * shared >= max(map(len, lines))


def _committed_examples(location: Location) -> set[str]:
    """Returns the values in committed files such as .env.example, which are no secrets.

    A .env starts as a copy of one, and the values left as they were stand in the project's code too.
    """
    paths = [folder / name for folder in {location.root, location.cwd} for name in EXAMPLES]
    if not (names := [str(path) for path in paths if os.path.isfile(path)]):
        return set()
    options = ["-h", "--no-color", "--no-line-number", "--no-column", "-e", ""]
    text = quick_git(location.root, "--literal-pathspecs", "grep", *options, "HEAD", "--", *names).stdout
    return {each.value for each in secret_values.in_env_file(text.decode(errors="replace"))}
