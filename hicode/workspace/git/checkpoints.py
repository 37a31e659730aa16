"""Snapshots of the workspace, byte for byte, in a git store of hicode's own. The user's repository is only read."""

import contextlib
import os
import shutil
import stat
import time
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path, PurePath
from typing import Literal

from hicode.events import Edit, FileChange
from hicode.workspace.git.filling import add_files
from hicode.workspace.git.hidden import new_protected
from hicode.workspace.git.ignored import Listings, mark_of, worth_keeping
from hicode.workspace.git.patches import merged, patch_of, tree_of
from hicode.workspace.git.program import Git, GitError, nul_separated
from hicode.workspace.location import Location
from hicode.workspace.stamps import CLOCK_SLACK, FolderWatch, Stamps

MOST_FILES = 300_000
LARGEST_UNTRACKED = 100 << 20
MOST_STAMPED = 2000  # beyond this many files and folders, git is quicker at looking them over
# These are left out even where no .gitignore says so, unless the user's repository tracks them.
CACHES: tuple[str, ...] = (
    "__pycache__/",
    "*.pyc",
    ".pytest_cache/",
    ".mypy_cache/",
    ".ruff_cache/",
    ".hypothesis/",
    ".tox/",
)
CACHES += (".venv/", "node_modules/", ".hicode-*.tmp")


class Checkpoints:
    def __init__(self, location: Location, store: Path, session: str, protect: tuple[str, ...] = ()) -> None:
        self.location = location
        self._store = store
        self._session = session
        self._protect = protect
        self.history_mirror = store / "history"
        self._index = store / f"index-{session}"
        variables = {"GIT_DIR": str(store), "GIT_WORK_TREE": str(location.root), "GIT_INDEX_FILE": str(self._index)}
        # Else git passes over names that mean .git on Windows.
        variables |= {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "core.protectNTFS", "GIT_CONFIG_VALUE_0": "false"}
        self.git = Git(location.root, variables, isolated=True)
        # With an index, git would take the time to load it, and read the live files where they look the same.
        self._objects = Git(location.root, variables | {"GIT_INDEX_FILE": str(store / "no-index")}, isolated=True)
        self._folders: FolderWatch | None = None  # it is there once the turn's ignored folders are known
        self._files: Stamps | None = None  # all that the index holds, if that is little
        self._last_patch: tuple[object, bytes] = None, b""
        self._excludes: list[str] = []
        self._left_out: set[str] = set()
        self._tracked: set[str] = set()  # files that the user tracks in spite of the ignore rules
        self.ignored: set[str] = set()  # files that git ignores, and that are covered all the same
        self._missing: set[str] = set()  # covered files that are out of the index, and go back in if they exist
        self._uncovered_marks: dict[str, object] = {}
        self._samples: dict[str, list[Path]] = {}  # some files of each folder that is too large to cover
        self._listings = Listings()
        self._began = 0.0
        self._nested_repositories: set[str] = set()
        self._edits: dict[tuple[str, str], list[Edit]] = {}
        self._merged: dict[tuple[str, ...], str | None] = {}
        self._copied: set[str] = set()
        self._backdated: set[str] = set()  # files that may change again with no sign that git would see
        self._tree: str | None = None

    def begin(self) -> str:
        """Takes the first snapshot of a turn, which settles the files that the turn's snapshots cover."""
        self._began, self._folders, self._files = time.time(), None, None
        self._prepare_store()
        self._tracked = wanted = set(self._read_ignore_rules())
        now_ignored = set(self.git.paths("ls-files", "-ci", *self._excludes)) - wanted
        if now_ignored:
            self.git("update-index", "--force-remove", "-z", "--stdin", stdin=nul_separated(now_ignored))
        self._left_out, self._tree, self._missing = set(), None, set()
        tree = self.take(wanted)
        # What is ignored now stays out, or a change to .gitignore would make the user's old files look newly added.
        listed = set(self.git.paths("ls-files", "-oi", "--directory", *self._excludes))
        listed -= {os.path.dirname(path.rstrip("/")) + "/" for path in listed}
        users = [path for path in listed if not self._store.is_relative_to(self.location.root / path)]
        self.ignored, self._samples = worth_keeping(self.location.root, users)
        self._uncovered_marks = self._marks({*self._samples, *self._left_out})
        self._listings = Listings(self.location.root / path for path, sample in self._samples.items() if sample)
        self._left_out |= listed
        if self._protect:
            patterns = [f"--exclude={pattern}" for pattern in self._protect]
            self.ignored |= {
                path for path in self.git.paths("ls-files", "-oi", *patterns) if self._is_outside_git_folders(path)
            }
        if self.ignored:
            tree = self.take(self.ignored)
        self._folders = FolderWatch(self.location.root, lambda: self._is_passed_over)
        self._files = Stamps()
        self._stamp_too(self.git.paths("ls-files"))
        if self._index.exists():  # the copy gives the next session a head start
            shutil.copy2(self._index, copy := self._index.with_suffix(".copy"))
            copy.replace(self._store / "index")
        return tree

    def take(self, forced: set[str] | None = None) -> str:
        """Takes a snapshot and returns its tree. The `forced` paths are in it whatever the ignore rules say."""
        self._copied.clear()
        for _ in range(4):
            try:
                return self._take(forced)
            except GitError:  # git maps files into memory, and dies if a running program cuts one short
                self._index.with_name(self._index.name + ".lock").unlink(missing_ok=True)
                self._tree = None
                self._add_copies()
        return self._take(forced)

    def _add_copies(self) -> None:
        """Stores the files that are being written just now from copies, and holds them so for this snapshot."""
        paths = self.git.paths("ls-files", "-co", *self._excludes)
        for path in [
            each for each in paths if not self._is_left_out(each) and _was_just_written(self.location.root / each)
        ][:50]:
            with contextlib.suppress(OSError):
                blob = self.git.line("hash-object", "-w", "--stdin", stdin=(self.location.root / path).read_bytes())
                mode = "100755" if os.access(self.location.root / path, os.X_OK) else "100644"
                self.git("update-index", "--add", "--cacheinfo", mode, blob, path)
                self._copied.add(path)

    def _take(self, forced: set[str] | None) -> str:
        began = time.time()
        folders, files = (self._folders, self._files) if self._index.exists() else (None, None)
        self._folders = self._files = None  # what they notice would be lost with a snapshot that fails
        may_have_new = folders is None or folders.has_changed()
        may_have_changed = files is None or bool(files.changed())
        new = self._new_files(self.git.paths("ls-files", "-o", *self._excludes), "") if may_have_new else []
        # `begin`, which forces files in, covers the protected ones that were there before.
        hidden = new_protected(self.git, self._protect if forced is None else ()) - {*new, *self._tracked}
        self.ignored |= hidden
        new += sorted(hidden)
        if len(new) > MOST_FILES:
            raise OSError(f"it has over {MOST_FILES:,} files that git does not ignore. Work in a smaller folder (-C)")
        differing = self.git.paths("diff-files", "--name-only") if may_have_changed else []
        self._forget_backdated(self._backdated - self._copied)
        changed = [path for path in differing if path not in self._copied]
        present = [path for path in changed + sorted({*(forced or ()), *self._missing}) if self._is_still_there(path)]
        gone = [path for path in set(changed) - set(present) if not self._unreadable(path)]
        self._missing = (self._missing | self.ignored.intersection(gone)) - set(present)
        for path in new:
            if (size := self._size(path)) is not None and size <= LARGEST_UNTRACKED:
                present.append(path)
            else:
                self._left_out.add(path)
        if gone:
            self.git("update-index", "--force-remove", "-z", "--stdin", stdin=nul_separated(gone))
        if present:
            add_files(self.git, self._index, present)
        if self._tree is None or gone or present:
            self._tree = self._keep_tree(self.git.line("write-tree"))
        self._folders, self._files = folders, files
        self._stamp_too(present)
        self._note_backdated(present, began)
        return self._tree

    def _note_backdated(self, paths: Collection[str], added: float) -> None:
        if len(paths) <= MOST_STAMPED:
            self._backdated |= {path for path in paths if _was_just_backdated(self.location.root / path, added)}

    def _forget_backdated(self, paths: set[str]) -> None:
        """Takes these files out of the index, so that git reads them again."""
        if there := set(filter(self._is_still_there, paths)):
            self._missing, self._tree = self._missing | there, None
            self.git("update-index", "--force-remove", "-z", "--stdin", stdin=nul_separated(there))
        self._backdated -= paths

    def _stamp_too(self, paths: Collection[str]) -> None:
        """Has the next snapshot look at these files of the index, and at their folders, which may turn into links."""
        if self._files is None or len(self._files) + len(paths) > MOST_STAMPED:
            self._files = None
        else:
            names = {name for path in paths for name in (path, *map(str, PurePath(path).parents[:-1]))}
            self._files.doubt(os.path.join(self.location.root, name) for name in names)

    def take_one(self, path: str) -> str:
        """Takes a snapshot with this file as it is now, whatever the ignore rules say, and all others as they were."""
        if self._is_still_there(path):
            began = time.time()
            self._stamp_too([path])
            self._forget_backdated(self._backdated & {path})
            self.git("update-index", "--add", "--replace", "--", path)
            self._note_backdated([path], began)
            is_ignored = self.git.paths("ls-files", "-ci", *self._excludes, "--", f":(literal){path}")
            if is_ignored and path not in self._tracked:
                self.ignored.add(path)
        else:
            self.git("update-index", "--force-remove", "--", path)
            if os.path.lexists(self.location.root / path):  # it may become readable with no change to its folder
                self._folders = None
        self._tree = self._keep_tree(self.git.line("write-tree"))
        return self._tree

    def lost(self) -> tuple[str, ...]:
        """Returns the paths that were too large to cover, and have been changed or removed since the last call."""
        before, self._uncovered_marks = self._uncovered_marks, self._marks(self._uncovered_marks)
        return tuple(sorted(path for path in before if before[path] and before[path] != self._uncovered_marks[path]))

    def moved_in(self, edits: Sequence[Edit], lost: Collection[str]) -> tuple[str, ...]:
        """Picks the files of the latest edits that may hold the only copy of something that no checkpoint covers.

        These are the files that came with an old time, and all that came while uncovered files went. Where more
        went than came, a folder was cleaned out, as before a build.
        """
        departed, known = self._listings.departed(), {edit.before.split()[1] for edit in edits if edit.before}
        has_gone = bool(departed) or not all(os.path.lexists(self.location.root / path) for path in lost)
        may_have_moved = has_gone and len(departed) <= len(edits)
        found = []
        for edit in edits:
            if edit.after and edit.after.split()[1] not in known:
                with contextlib.suppress(OSError):
                    status = (self.location.root / edit.path).lstat()
                    is_old = status.st_mtime < self._began - CLOCK_SLACK
                    # Tools such as tar and `cp -p` give old times too, so a replaced file needs both signs.
                    is_moved = has_gone and (is_old or status.st_ino in departed)
                    if is_moved or (not edit.before and (may_have_moved or is_old)):
                        found.append(edit.path)
        return tuple(found)

    def _marks(self, paths: Iterable[str]) -> dict[str, object]:
        return {path: mark_of(self.location.root / path, self._samples.get(path, ())) for path in paths}

    def unrecorded(self) -> list[str]:
        """Returns the files that differ from the last snapshot. This writes nothing, so it works on a full disk."""
        new = self._new_files(self.git.paths("ls-files", "-o", *self._excludes, may_fail=True), "")
        return self.git.paths("diff-files", "--name-only", may_fail=True) + new

    def repositories(self) -> list[Path]:
        """Returns each .git in the workspace, and the folder that holds the workspace's history, wherever that is."""
        paths = [*self.git.paths("ls-files"), *self._left_out, *self._nested_repositories]
        folders = {path.rpartition("/")[0] for path in paths}
        for folder in list(folders):
            while (folder := os.path.dirname(folder)) not in folders:
                folders.add(folder)
        found = [self.location.root / folder / ".git" for folder in sorted({"", *folders})]
        for path in sorted(path for path, sample in self._samples.items() if sample):  # they may hold clones
            with contextlib.suppress(OSError):
                found += sorted(
                    each for near in ("*/.git", "*/*/.git") for each in (self.location.root / path).glob(near)
                )
        return list(dict.fromkeys([*self.location.git_folders[-1:], *filter(os.path.lexists, found)]))

    def edits(self, old: str, new: str) -> list[Edit]:
        if (old, new) in self._edits:
            return self._edits[old, new]
        fields = self._objects.paths("diff-tree", "-r", "--raw", old, new) if old != new else []
        edits = []
        for row, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old_blob, new_blob, letter = row.lstrip(":").split()
            before, after = f"{old_mode} {old_blob}", f"{new_mode} {new_blob}"
            edits.append(Edit(path, None if letter == "A" else before, None if letter == "D" else after))
        return self._edits.setdefault((old, new), edits)

    def change(self, edit: Edit) -> FileChange:
        kind: Literal["deleted", "modified", "added"] = (
            "deleted" if not edit.after else "modified" if edit.before else "added"
        )
        return FileChange(edit.path, kind, edit.path in self.ignored)

    def net(self, edits: Iterable[Edit]) -> list[Edit]:
        """Combines edits into one for each file.

        What somebody else did to a file between two of them is left out, where git can part them.
        """
        by_path: dict[str, Edit] = {}
        for edit in edits:
            earlier = by_path.get(edit.path, Edit(edit.path, edit.before, edit.before))
            after = edit.after
            if earlier.after != edit.before and earlier.after and edit.before and edit.after:
                after = self._merge(earlier.after, edit.before, edit.after) or after
            by_path[edit.path] = Edit(edit.path, earlier.before, after)
        return [edit for _, edit in sorted(by_path.items()) if edit.before != edit.after]

    def _merge(self, *states: str) -> str | None:
        if states not in self._merged:
            self._merged[states] = merged(self._objects, *states)
        return self._merged[states]

    def patch(self, edits: Sequence[Edit], binary: bool = True) -> bytes:
        """Returns the patch of edits that `net` has combined."""
        if self._last_patch[0] != (key := (tuple(edits), binary)):
            self._last_patch = key, patch_of(self._objects, edits, binary)
        return self._last_patch[1]

    def blend(self, old: str, new: str, paths: Collection[str]) -> str:
        """Returns the tree `old`, with these paths as they are in `new`."""
        states = {edit.path: edit.after for edit in self.edits(old, new) if edit.path in paths}
        return self._keep_tree(tree_of(self._objects, old, states))

    def cancel(self) -> None:
        """Abandons a snapshot that another thread is taking."""
        self.git.cancel()

    def close(self) -> None:
        self._index.unlink(missing_ok=True)
        self._index.with_suffix(".rules").unlink(missing_ok=True)

    def _keep_tree(self, tree: str) -> str:
        """Gives a tree a ref, so that git does not collect it, and returns the tree."""
        reference = self._store / "refs" / self._session / tree
        reference.parent.mkdir(exist_ok=True)
        reference.write_text(tree + "\n")
        return tree

    def _prepare_store(self) -> None:
        if not self._store.exists():
            # Built aside and moved into place, since two sessions may start at once.
            fresh = self._store.with_name(f"new-{self._session}.git")
            # Refs and a first index are written by hand, in these formats. Git 3 defaults to others.
            formats = {"GIT_DEFAULT_HASH": "sha1", "GIT_DEFAULT_REF_FORMAT": "files"}
            Git(self._store.parent, formats, isolated=True)("init", "--bare", "--quiet", "--template=", str(fresh))
            (fresh / "info").mkdir()
            (fresh / "info/attributes").write_text("* -text -eol -filter -ident -working-tree-encoding !diff\n")
            with (fresh / "config").open("a") as config:
                config.write(
                    "[gc]\n\tpackRefs = false\n[core]\n\tcompression = 1\n\tquotepath = false\n[index]\n\tversion = 4\n"
                )
            with contextlib.suppress(OSError):
                fresh.rename(self._store)
            shutil.rmtree(fresh, ignore_errors=True)
        self._index.with_name(self._index.name + ".lock").unlink(missing_ok=True)  # left by a killed run
        if not self._index.exists():
            with contextlib.suppress(FileNotFoundError):
                shutil.copy2(self._store / "index", self._index)

    def _read_ignore_rules(self) -> list[str]:
        """Reads the ignore rules, and returns the files that the user's repository tracks in spite of them."""
        root, user = self.location.root, Git(self.location.root)
        files = self.location.ignore_files()
        self._excludes = ["--exclude-per-directory=.gitignore", *(f"--exclude={name}" for name in CACHES)]
        rules = self._index.with_suffix(".rules")  # a copy, since a command may change or remove them
        rules.write_bytes(b"\n".join(file.read_bytes() for file in files if file.is_file()))
        self._excludes.append(f"--exclude-from={rules}")
        if (state := self._store.parents[1]).is_relative_to(root):  # HICODE_HOME lies in the workspace
            self._excludes.append(f"--exclude=/{state.relative_to(root)}/")
        return user.paths("ls-files", "-ci", *self._excludes, may_fail=True) if self.location.git_folders else []

    def _new_files(self, listed: list[str], prefix: str) -> list[str]:
        """Returns the files to add of those listed, looking inside nested repositories, which git lists as folders."""
        found = []
        for path in (prefix + each for each in listed):
            if not self._is_outside_git_folders(path.rstrip("/")) or self._is_left_out(path):
                continue
            if path.endswith("/"):
                self._nested_repositories.add(path)
                folder = self.location.root / path
                variables = {"GIT_WORK_TREE": str(folder), "GIT_INDEX_FILE": str(self._store / "no-index")}
                inside = Git(folder, self.git.variables | variables, isolated=True)
                found += self._new_files(inside.paths("ls-files", "-o", *self._excludes), path)
            else:
                found.append(path)
        return found

    def _is_outside_git_folders(self, path: str) -> bool:
        return ".git" not in path.lower().split("/")

    def _is_left_out(self, path: str) -> bool:
        while self._left_out and path:
            if path in self._left_out:
                return True
            path = path[: path.rfind("/", 0, -1) + 1]
        return False

    def _is_passed_over(self, folder: str) -> bool:
        return folder in self._left_out or f"{os.path.basename(folder[:-1])}/" in CACHES

    def _size(self, path: str) -> int | None:
        """Returns a file's size, or None for anything that git could not store under that name."""
        full = f"{self.location.root}/{path}"
        try:
            status = os.lstat(full)
        except OSError:
            return None
        storable = stat.S_ISLNK(status.st_mode) or (stat.S_ISREG(status.st_mode) and os.access(full, os.R_OK))
        return status.st_size if storable else None

    def _unreadable(self, path: str) -> bool:
        full = self.location.root / path
        return os.path.isfile(full) and not os.access(full, os.R_OK)

    def _is_still_there(self, path: str) -> bool:
        folder = os.path.dirname(os.path.join(self.location.root, path))
        return self._size(path) is not None and os.path.realpath(folder) == folder  # not by way of a new link


def _was_just_written(path: Path) -> bool:
    try:
        status = path.lstat()
    except OSError:
        return False
    return stat.S_ISREG(status.st_mode) and status.st_size <= LARGEST_UNTRACKED and status.st_mtime > time.time() - 2


def _was_just_backdated(path: Path, now: float) -> bool:
    """Git compares whole seconds, so it misses a second change like `cp -p` in the same one that keeps the size."""
    try:
        status = path.lstat()
    except OSError:
        return False
    return int(status.st_mtime) < int(status.st_ctime) and status.st_ctime >= int(now - CLOCK_SLACK)


def forget(store: Path, sessions: list[str]) -> None:
    """Removes deleted sessions' snapshots. Young objects wait for a later call: a running session may need them."""
    (store / "index").unlink(missing_ok=True)
    for session in sessions:
        shutil.rmtree(store / "refs" / session, ignore_errors=True)
        for file in store.glob(f"index-{session}*"):
            file.unlink()
    if store.exists():
        Git(store, {"GIT_DIR": str(store)}, isolated=True)("gc", "--quiet", "--prune=1.hour.ago", may_fail=True)
