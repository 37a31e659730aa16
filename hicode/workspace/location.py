"""Finds the workspace: the repository around the working folder, or else that folder itself."""

import os
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

from hicode.errors import UsageError


def environment_without_git() -> dict[str, str]:
    """Returns the environment without the variables that point git at a repository or an index.

    Started from a git hook, hicode inherits those of that hook.
    """
    pointers = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")
    return {name: value for name, value in os.environ.items() if name not in pointers}


@dataclass(frozen=True)
class Location:
    root: Path
    start: Path  # the folder in which hicode was started
    git_folders: tuple[Path, ...] = ()  # this work tree's, then the one that all work trees share; none outside git
    identity: str = ""  # a mark of this clone, a space, and the commit that is checked out; either may be missing

    @property
    def cwd(self) -> Path:
        """The working folder: the one in which hicode was started, or the root while that one is gone."""
        return self.start if os.path.isdir(self.start) else self.root

    @classmethod
    def find_again(cls, folder: Path) -> "Location":
        """Finds the workspace of a folder that may have been renamed or removed since."""
        start = folder.expanduser().resolve()
        return replace(cls.find(next(each for each in (start, *start.parents) if each.is_dir())), start=start)

    @classmethod
    def find(cls, folder: Path) -> "Location":
        cwd = folder.expanduser().resolve()
        if not cwd.is_dir():
            raise UsageError(f"{folder} is not a folder.")
        found = quick_git(cwd, "rev-parse", "--show-toplevel", "--git-dir", "--git-common-dir", "--revs-only", "HEAD")
        if found.returncode:
            return cls(cwd, cwd)
        lines = os.fsdecode(found.stdout).splitlines()
        root, *git_folders = [(cwd / line).resolve() for line in lines[:3]]
        # A folder that the repository around it ignores is no part of that repository.
        if root != cwd and (root not in cwd.parents or quick_git(root, "check-ignore", "-q", str(cwd)).returncode == 0):
            return cls(cwd, cwd)
        return cls(root, cwd, tuple(git_folders), f"{_clone_mark(git_folders[1])} {''.join(lines[3:])}")

    def of_other_repositories(self, identities: list[str]) -> list[str]:
        """Returns the identities that belong to another clone which once had this path, on a commit unknown here.

        A session from before `git init` has no identity, and belongs to the folder.
        """
        own = self.identity.partition(" ")[0]
        others = [each for each in identities if each not in ("", self.identity)]
        others = [each for each in others if not (own and each.startswith(f"{own} "))]
        commits = "".join(f"{each.partition(' ')[2]}\n" for each in others).encode()
        if not (commits.strip() and self.git_folders):
            return others
        answers = quick_git(self.root, "cat-file", "--batch-check", stdin=commits).stdout.decode().splitlines()
        known = {line.split()[0] for line in answers if " commit " in line}
        return [each for each in others if each.partition(" ")[2] not in known]

    def ignore_files(self) -> list[Path]:
        """Returns the files of ignore rules other than .gitignore: the user's own, then the repository's."""
        personal = os.fsdecode(quick_git(self.root, "config", "--path", "core.excludesFile").stdout).removesuffix("\n")
        own = self.root / (personal or _personal_git_folder() / "ignore")
        return [own, *(each / "info/exclude" for each in self.git_folders[1:])]

    def listing_files(self) -> list[Path]:
        """Returns the files other than .gitignore that decide what git lists as untracked."""
        personal = [Path.home() / ".gitconfig", _personal_git_folder() / "config"]
        return [*self.ignore_files(), *personal, self.git_folders[0] / "index", self.git_folders[1] / "config"]

    def folders(self) -> list[Path]:
        """Returns the folders from the working folder up to the root."""
        return [self.cwd, *self.cwd.parents][: len(self.cwd.parts) - len(self.root.parts) + 1]

    def shown(self, path: Path) -> str:
        """Returns a path as it is shown: relative to the working folder, if it is in the workspace."""
        return os.path.relpath(path, self.cwd) if path.is_relative_to(self.root) else str(path)

    def from_root(self, pattern: str) -> list[str]:
        """Returns a pattern from the command line, and its form from the root if that differs.

        It may have been meant from the working folder, as the shell completes it.
        """
        path = Path(os.path.normpath(self.cwd / pattern))
        if path.is_relative_to(self.root) and "/" in pattern and f"{path}" != f"{self.root}/{pattern.rstrip('/')}":
            return [pattern, f"/{path.relative_to(self.root)}" if path != self.root else "*"]
        return [pattern]


def _personal_git_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "git"


def _clone_mark(git_folder: Path) -> str:
    try:
        return str((git_folder / "description").stat().st_ctime_ns)  # git writes it once, with the repository
    except OSError:
        return ""


def quick_git(folder: Path, *arguments: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    # This avoids GitPython, whose import would hold up the first request.
    try:
        return subprocess.run(
            ["git", *arguments],
            cwd=folder,
            env=environment_without_git() | {"GIT_NO_LAZY_FETCH": "1"},
            input=stdin,
            capture_output=True,
        )
    except FileNotFoundError:
        raise UsageError("hicode needs git, and there is none on the PATH. Install git.") from None
