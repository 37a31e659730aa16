"""Copies git's own folders before a turn's first command, so that no command can erase history for good."""

import contextlib
import filecmp
import hashlib
import json
import os
import re
import shutil
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from hicode.workspace.git.program import Git, GitError

LARGEST_COPIED = 32 << 20  # a larger pack is linked where it can be
RESTORED = "refs/hicode/restored/"
STASH = "refs/stash"
_NEVER_REWRITTEN = re.compile(r"(modules/.*/)?objects/([0-9a-f]{2}/[0-9a-f]+|pack/pack-\w+\.(pack|idx))")


def save(repositories: Sequence[Path], mirror: Path, copy: Path) -> None:
    """Copies the repositories into `mirror`, and links this turn's `copy` to that.

    The mirror lasts, so that each file is copied once.
    """
    if copy.exists():  # a later copy in the same turn goes inside the first
        copy /= f"later-{len(list(copy.glob('later-*'))):06}"
    copy.mkdir()
    for repository in repositories:
        own = mirror / _folder_name(repository)
        present = dict(_files(repository))
        mirrored = dict(_files(own))
        for name in mirrored.keys() - present.keys():
            (own / name).unlink(missing_ok=True)
        for name, mark in present.items():
            with contextlib.suppress(FileNotFoundError):  # git, or another session, is at work
                if mirrored.get(name) != mark:
                    _copy_atomically(repository / name, own / name, link=mark[0] > LARGEST_COPIED)
                _copy_atomically(own / name, copy / _folder_name(repository) / name, link=True)
        if repository.is_dir():
            for folder in ("refs", "objects"):  # git knows a repository by them, even when they are empty
                (copy / _folder_name(repository) / folder).mkdir(parents=True, exist_ok=True)
    (copy / "repositories.json").write_text(json.dumps([str(each) for each in repositories]))


def mark_of(repositories: Sequence[Path]) -> object:
    """Returns a value that changes with each new commit, branch or stash."""
    names = ("HEAD", "refs/heads", "refs/tags", STASH)
    return [dict(_files(f"{each}/{name}")) for each in repositories for name in names]


def damage(copy: Path) -> list[str]:
    """Describes what the repositories have lost since the copy. New commits, and refs that moved, are no damage."""
    found = []
    for repository, saved in _saved_repositories(copy):
        if not os.path.lexists(repository):
            found.append(f"{repository} is gone")
        elif saved.is_dir() and (changed := _changed_files(repository, saved)):
            if _is_broken(repository, saved, changed):
                found.append(f"{repository} has lost history")
            elif gone := sorted(_refs(saved).keys() - _refs(repository).keys()):
                found.append(f"{repository} has lost {', '.join(gone[:5])}")
            elif _dropped_stashes(repository, saved):
                found.append(f"{repository} has lost a stash")
    return list(dict.fromkeys(found))


def restore(copy: Path) -> list[str]:
    """Puts back what is missing, without moving any ref, and returns a description of each repair."""
    done = []
    for repository, saved in _saved_repositories(copy):
        changed = _changed_files(repository, saved)
        if changed and (saved.is_file() or _is_broken(repository, saved, changed)):
            _restore_files(repository, saved, changed)
            done.append(str(repository))
            for folder in ("refs", "objects") if saved.is_dir() else ():
                (repository / folder).mkdir(exist_ok=True)
        if saved.is_dir() and changed:
            done += _restore_refs(repository, saved, was_broken=str(repository) in done)
    return list(dict.fromkeys(done))


def _restore_files(repository: Path, saved: Path, changed: list[str]) -> None:
    is_usable = saved.is_dir() and _is_repository(repository)
    for name in changed:
        if not is_usable or name.startswith("objects/") or _NEVER_REWRITTEN.fullmatch(name):
            _copy_atomically(saved / name, repository / name, link=False)
    if is_usable:
        present = _refs(repository)  # one that was packed since has no file, and the old file would move it back
        for name in changed:
            is_lost = not _has_index(repository) if name == "index" else not os.path.lexists(repository / name)
            if is_lost and name not in present:
                _copy_atomically(saved / name, repository / name, link=False)


def _restore_refs(repository: Path, saved: Path, was_broken: bool) -> Iterator[str]:
    git, present = _git(repository), _refs(repository)
    for ref, commit in (_refs(saved) | _head(saved)).items():
        if ref not in present and ref != "HEAD":
            if (repository / ref).is_file():  # it is garbled, and git would not write over it
                (repository / ref).unlink()
            git("update-ref", "--create-reflog", ref, commit)
            if (saved / "logs" / ref).is_file():  # the stash is its log
                _copy_atomically(saved / "logs" / ref, repository / "logs" / ref, link=False)
            yield ref
        elif was_broken and ref != STASH and git("rev-list", "-1", commit, "--not", "--all"):
            git("update-ref", aside := RESTORED + ref.removeprefix("refs/"), commit)
            yield f"{ref} as {aside}, since there is a new one"
    for commit, subject in reversed(_dropped_stashes(repository, saved)):
        git("update-ref", "--create-reflog", "-m", subject, STASH, commit)
        yield f"the stash {subject!r}"


def _is_broken(repository: Path, saved: Path, changed: list[str]) -> bool:
    if not _is_repository(repository):
        return _is_repository(saved)
    if "index" in changed and not _has_index(repository):
        return True
    objects = [name for name in changed if _NEVER_REWRITTEN.fullmatch(name) and (repository / name).is_file()]
    if filecmp.cmpfiles(repository, saved, objects, shallow=False)[1]:
        return True
    if not any(name.startswith(("objects/", "modules/")) for name in changed):
        return False
    if any(
        name.startswith("modules/") and name.endswith("/HEAD") and not (repository / name).exists() for name in changed
    ):
        return True
    commits = [*_refs(saved).values(), *_head(saved).values(), *_stashes(saved)]
    try:  # the objects may only have been packed
        _git(repository)("rev-list", "--objects", "--quiet", "--stdin", stdin="\n".join(commits).encode())
    except GitError:
        return True
    return False


def _is_repository(folder: Path) -> bool:
    return folder.is_dir() and bool(_git(folder)("rev-parse", "--git-dir", may_fail=True))


def _refs(folder: Path) -> dict[str, str]:
    rows = _git(folder).line("for-each-ref", "--format=%(refname) %(objectname)", may_fail=True).splitlines()
    return {
        ref: commit for ref, commit in map(str.split, rows) if not ref.startswith(("refs/remotes/", "refs/bisect/"))
    }


def _has_index(folder: Path) -> bool:
    try:
        _git(folder)("ls-files", "--unmerged")
    except GitError:
        return False
    return (folder / "index").exists()


def _head(folder: Path) -> dict[str, str]:
    """Returns HEAD's commit in the form of `_refs`, since it may be on no branch."""
    commit = _git(folder).line("rev-parse", "--quiet", "--verify", "HEAD", may_fail=True)
    return {"HEAD": commit} if commit else {}


def _stashes(folder: Path) -> dict[str, str]:
    """Returns the stashes' subjects by their commits, newest first."""
    rows = _git(folder).paths(
        "log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", STASH, "--", may_fail=True
    )
    return {commit: subject for commit, _, subject in (row.partition(" ") for row in rows)}


def _dropped_stashes(repository: Path, saved: Path) -> list[tuple[str, str]]:
    before = _stashes(saved)
    present = _stashes(repository) if before else {}
    return [(commit, subject) for commit, subject in before.items() if commit not in present]


def _git(folder: Path) -> Git:
    variables = {"GIT_DIR": str(folder), "GIT_WORK_TREE": str(folder), "GIT_NO_LAZY_FETCH": "1"}
    # A command may have written the repository's hooks, and this runs outside the sandbox.
    variables |= {"GIT_CONFIG_COUNT": "2", "GIT_CONFIG_KEY_0": "core.hooksPath", "GIT_CONFIG_VALUE_0": os.devnull}
    variables |= {"GIT_CONFIG_KEY_1": "core.fsmonitor", "GIT_CONFIG_VALUE_1": ""}
    return Git(folder, variables, isolated=True)


def _changed_files(repository: Path, saved: Path) -> list[str]:
    present = dict(_files(repository))
    return [name for name, mark in _files(saved) if present.get(name) != mark]


def _saved_repositories(copy: Path) -> list[tuple[Path, Path]]:
    """Pairs each repository with its saved folder, those of the latest copy first."""
    later = [pair for each in sorted(copy.glob("later-*"), reverse=True) for pair in _saved_repositories(each)]
    listing = copy / "repositories.json"
    repositories = map(Path, json.loads(listing.read_text()) if listing.exists() else [])
    return later + [(each, copy / _folder_name(each)) for each in repositories if (copy / _folder_name(each)).exists()]


def _folder_name(repository: Path) -> str:
    return hashlib.sha256(os.fsencode(repository)).hexdigest()[:16]


def _files(top: Path | str) -> Iterator[tuple[str, tuple[int, int]]]:
    """Yields each file's name with its size and time. A .git that is a file has the empty name."""
    inside = (f"{folder}/{name}" for folder, _, names in os.walk(top) for name in names)
    for path in inside if os.path.isdir(top) else [str(top)]:
        with contextlib.suppress(OSError):
            status = os.stat(path)
            if stat.S_ISREG(status.st_mode) and not path.endswith(".lock") and os.access(path, os.R_OK):
                yield path[len(str(top)) + 1 :], (status.st_size, status.st_mtime_ns)


def _copy_atomically(source: Path, target: Path, link: bool) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f"{os.urandom(6).hex()}.lock")
    try:
        with contextlib.suppress(OSError):
            if link:
                os.link(source, temporary)
        if not temporary.exists():
            shutil.copy2(source, temporary)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
