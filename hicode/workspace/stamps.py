"""Tells from the times of files and folders that nothing has changed, which spares asking git.

Every doubt counts as a change.
"""

import contextlib
import os
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

CLOCK_SLACK = 0.05  # seconds by which a file's time can lag behind the clock
COARSE_SLACK = 2.05  # the same, where times are kept in whole seconds
# Others, such as network shares and FAT, may leave a folder's time alone when its entries change.
_KEEP_TIMES = {"ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "tmpfs", "overlay"}


class Stamps:
    """Paths, each with its status when it was last looked at."""

    def __init__(self, paths: Iterable[str] = ()) -> None:
        self._stamps: dict[str, object] = dict.fromkeys(paths)

    def __contains__(self, path: str) -> bool:
        return path in self._stamps

    def __len__(self) -> int:
        return len(self._stamps)

    def doubt(self, paths: Iterable[str]) -> None:
        """Adds paths, which count as changed at the next look."""
        self._stamps |= dict.fromkeys(paths)

    def note(self, path: str, now: float) -> None:
        """Adds a path as it is, unless it has changed since about `now`."""
        self._stamps[path] = _stamp(path, now)

    def changed(self) -> list[str]:
        """Returns the paths that may have changed since the last look."""
        now, before = time.time(), self._stamps
        self._stamps = {path: _stamp(path, now) for path in before}
        return [path for path, stamp in self._stamps.items() if stamp is None or stamp != before[path]]


class FolderWatch:
    """Tells whether git might list other untracked files than before: a folder's entries or an ignore rule changed.

    `skipping` is called whenever a rule has changed. It returns a test for the folders that do not matter, which gets
    a path from the root with a slash at its end. `rule_files` are those other than .gitignore that the list rests on.
    """

    def __init__(
        self,
        root: Path,
        skipping: Callable[[], Callable[[str], bool]],
        rule_files: Callable[[], Iterable[Path]] = tuple,
    ) -> None:
        self._root, self._skipping, self._rule_files = os.path.join(root, ""), skipping, rule_files
        self._is_skipped: Callable[[str], bool] | None = None
        self._folders, self._rules = Stamps(), Stamps()

    def has_changed(self) -> bool:
        """Whether anything may have changed since the last call. Ask git after this, not before."""
        if not _keeps_times(_device(self._root)):
            return True
        is_skipped, self._is_skipped, now = self._is_skipped, None, time.time()  # a failure leaves it forgotten
        changed = self._folders.changed()
        if is_skipped and not self._rules.changed() and not any(map(os.path.islink, changed)):
            self._rules.doubt(file for file in self._walk(changed, is_skipped) if file not in self._rules)
        else:
            self._folders, self._rules = Stamps([self._root]), Stamps()
            is_skipped, changed = self._skipping(), self._folders.changed()
            for file in [*map(str, self._rule_files()), *self._walk(changed, is_skipped)]:
                for path in (file, os.path.realpath(file)):
                    self._rules.note(path, now)
        self._is_skipped = is_skipped
        return bool(changed)

    def _walk(self, folders: list[str], is_skipped: Callable[[str], bool]) -> list[str]:
        """Adds the new folders below these, and returns the .gitignore files on the way."""
        waiting, found, now = list(folders), [], time.time()
        while waiting:
            with contextlib.suppress(OSError), os.scandir(waiting.pop()) as entries:
                for entry in entries:
                    if not entry.is_dir(follow_symlinks=False):
                        if entry.name.lower() == ".gitignore":
                            found.append(entry.path)
                    elif entry.name == ".git" or entry.path in self._folders:
                        continue
                    elif not is_skipped(f"{entry.path.removeprefix(self._root)}/"):
                        self._folders.note(entry.path, now)
                        waiting.append(entry.path)
        return found


def _stamp(path: str, now: float) -> object:
    """Returns a value that any change to the path alters, or None if one might not."""
    try:
        status = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return "missing"
    except OSError:
        return None
    # A second change within the same tick of the file system's clock would leave the same time.
    slack = CLOCK_SLACK if status.st_ctime_ns % 10**9 else COARSE_SLACK
    if status.st_ctime > now - slack or not _keeps_times(status.st_dev):
        return None
    return status.st_dev, status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _device(path: str) -> int | None:
    try:
        return os.stat(path).st_dev
    except OSError:
        return None


@cache
def _keeps_times(device: int | None) -> bool:
    """Whether the device's file system is known to give each change a new time."""
    if device is None:
        return False
    try:
        mounts = [line.split() for line in Path("/proc/self/mountinfo").read_bytes().decode("latin-1").split("\n")]
    except OSError:  # not Linux, so only the system's own disk is known
        return device == _device(tempfile.gettempdir())
    number = f"{os.major(device)}:{os.minor(device)}"
    # A btrfs subvolume has a number that no mount shows.
    return all(row[row.index("-") + 1] in _KEEP_TIMES for row in mounts if row[2:3] == [number])
