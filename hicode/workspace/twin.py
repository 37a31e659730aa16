"""A throwaway copy of the workspace, for running tests on other files than the user's."""

import fcntl
import os
import shutil
import stat
import tempfile
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from hicode import cancelling
from hicode.workspace.git.program import Git
from hicode.workspace.location import Location

LARGEST_COPIED_FILE = 50 << 20
IGNORED_BYTES, IGNORED_FILES = 500 << 20, 20_000  # the most that is copied of one ignored folder
_PREFIX, _LOCK = "hicode-copy-", ".hicode-lock"
_INSTALLED = {".git", "node_modules", ".tox", ".nox"}
_CACHES = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis"}
_RUNNERS_CACHES = {".cache", ".vite", ".vite-temp", ".vitest"}  # in node_modules


@dataclass(frozen=True)
class Twin:
    """A throwaway copy of the workspace."""

    root: Path
    shared: tuple[str, ...]  # paths too large to copy, such as installed packages; each links to the real one


@contextmanager
def twin_of(location: Location, temporary: str, *left_out: Path) -> Iterator[Twin]:
    """Yields a copy of the workspace, and removes it afterwards.

    Times are kept, so build tools redo only what differs.
    """
    options = ("ls-files", "-oi", "--directory", "--exclude-standard")
    ignored = set(Git(location.root).paths(*options, may_fail=True)) if location.git_folders else set()
    with room_for_a_copy(temporary) as room:
        root, shared, waiting = room / (location.root.name or "root"), [], [""]
        while waiting:
            (root / (folder := waiting.pop())).mkdir()
            for entry in _entries(location.root / folder):
                cancelling.check()
                path, is_folder = folder + entry.name, entry.is_dir(follow_symlinks=False)
                if entry.name in _CACHES or Path(entry) in (*left_out, root.parent):
                    continue
                is_bulky = is_folder and f"{path}/" in ignored and not _is_installed(entry) and _is_bulky(entry)
                if is_bulky and _is_cache(entry):
                    continue  # two builds of different sources must not share one
                if is_bulky or (_is_installed(entry) if is_folder else _size(entry) > LARGEST_COPIED_FILE):
                    (root / path).symlink_to(entry.path)
                    shared.append(path)
                elif is_folder:
                    waiting.append(f"{path}/")
                elif entry.is_symlink() or (entry.is_file() and os.access(entry, os.R_OK)):
                    shutil.copy2(entry, root / path, follow_symlinks=False)
        yield Twin(root, tuple(shared))


@contextmanager
def room_for_a_copy(temporary: str) -> Iterator[Path]:
    """Yields a folder, and removes it afterwards. Those that a killed hicode has left behind go first."""
    for lock in Path(temporary).glob(f"{_PREFIX}*/{_LOCK}"):
        with suppress(OSError):
            if lock.parent.lstat().st_uid == os.getuid() and lock.is_file():
                with lock.open("rb") as left:
                    fcntl.flock(left, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(lock.parent)
    with tempfile.TemporaryDirectory(prefix=_PREFIX, dir=temporary, ignore_cleanup_errors=True) as name:
        room = Path(name).resolve()
        with (room / f"{_LOCK}.new").open("wb") as held:
            with suppress(OSError):
                fcntl.flock(held, fcntl.LOCK_EX)
                (room / f"{_LOCK}.new").rename(room / _LOCK)  # only now may others find it
            yield room


def is_shared(root: Path, path: str) -> bool:
    """Whether the file lies among installed packages, which a copy shares with the workspace."""
    return any(each.name in _INSTALLED or (root / each / "pyvenv.cfg").exists() for each in Path(path).parents)


def fingerprint(root: Path, left_out: Path, moment: Hashable) -> int:
    """Returns a number that changes with any file that could matter to a test, ignored or installed ones too.

    Installed packages have very many files, which are looked at only once for each `moment`.
    """
    marks, waiting = 0, [root]
    while waiting:
        for entry in _entries(waiting.pop()):
            if entry.name in _CACHES or entry.name == ".git" or entry.path == str(left_out):
                continue
            if not entry.is_dir(follow_symlinks=False):
                status = _status(entry)
                marks ^= hash((entry.path, status and (status.st_size, status.st_mode, status.st_mtime_ns)))
            elif _is_installed(entry):
                packages = [*Path(entry).glob("lib/*/site-packages/*.dist-info"), *Path(entry).glob("[!.]*")]
                marks ^= hash((entry.path, frozenset(packages), _installed_mark(entry.path, moment)))
            elif not _is_cache(entry):
                marks ^= hash(entry.path)
                waiting.append(Path(entry))
    return marks


@lru_cache(maxsize=64)
def _installed_mark(top: str, moment: Hashable) -> int:
    marks, waiting = 0, _entries(Path(top))
    while waiting:
        entry = waiting.pop()
        if entry.is_dir(follow_symlinks=False):
            waiting += [] if entry.name in _CACHES or entry.name in _RUNNERS_CACHES else _entries(entry)
        elif status := _status(entry):
            marks ^= hash((entry.path, status.st_size, status.st_mode, status.st_mtime_ns))
    return marks


def _entries(folder: Path | os.DirEntry[str]) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:
        return []


def _status(entry: os.DirEntry[str]) -> os.stat_result | None:
    try:
        return entry.stat(follow_symlinks=False)
    except OSError:
        return None


def _size(entry: os.DirEntry[str]) -> int:
    status = _status(entry)
    return status.st_size if status and stat.S_ISREG(status.st_mode) else 0


def _is_installed(folder: os.DirEntry[str]) -> bool:
    return folder.name in _INSTALLED or os.path.exists(f"{folder.path}/pyvenv.cfg")


def _is_cache(folder: os.DirEntry[str]) -> bool:
    return os.path.exists(f"{folder.path}/CACHEDIR.TAG")


def _is_bulky(folder: os.DirEntry[str]) -> bool:
    size, count, waiting = 0, 0, [folder]
    while waiting and size <= IGNORED_BYTES and count <= IGNORED_FILES:
        entries = _entries(waiting.pop())
        size, count = size + sum(map(_size, entries)), count + len(entries)
        waiting += [entry for entry in entries if entry.is_dir(follow_symlinks=False)]
    return size > IGNORED_BYTES or count > IGNORED_FILES
