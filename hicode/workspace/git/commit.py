"""Commits a run's changes and nothing else, through an index of its own and with the repository's hooks."""

import contextlib
import json
import shlex
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from hicode.events import Edit
from hicode.text.strings import first_few
from hicode.workspace.git.program import Git, GitError, nul_separated
from hicode.workspace.location import Location
from hicode.workspace.process.shell import Shell

HOOK_SECONDS = 1800
RECENT_COMMITS = 12
LOCK_SECONDS = 3  # editors hold the index for moments at a time
_UNDER_WAY = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")


def commit(
    location: Location,
    store: Git,
    edits: Sequence[Edit],
    message: str,
    shell: Shell,
    pending: Path,
    still_stands: Callable[[], bool],
) -> str | None:
    """Commits the edits, and returns the commit's id, or None if they change nothing. Raises GitError with the reason.

    While git runs, `pending` holds what `finish_interrupted` would need after a kill. `still_stands` is asked if a hook
    rewrites the files.
    """
    git = Git(location.root)
    if any((location.git_folders[0] / name).exists() for name in _UNDER_WAY):
        raise GitError("a merge or rebase is under way")
    head = git.line("rev-parse", "--quiet", "--verify", "HEAD", may_fail=True)
    with tempfile.TemporaryDirectory(dir=shell.sandbox.temporary) as name:
        folder = Path(name)
        own = Git(location.root, {"GIT_INDEX_FILE": str(folder / "index")})
        own("read-tree", head or "--empty")
        committed, staged = _index_entries(own), _index_entries(git)
        _require_committable(location.root, edits, committed)
        filtering = Git(location.root, stoppable=True)
        edits = [
            Edit(
                edit.path, *(_store_filtered(filtering, store, edit.path, state) for state in (edit.before, edit.after))
            )
            for edit in edits
        ]
        wanted = {edit.path: _apply_edit(git, edit, committed.get(edit.path), folder) for edit in edits}
        # The user's index gets the same change, or it would show as staged in reverse.
        to_stage = {edit.path: _apply_edit(git, edit, staged.get(edit.path), folder) for edit in edits}
        if all(committed.get(path) == state for path, state in wanted.items()):
            return None
        _update_index(own, wanted)
        pending.write_text(json.dumps([head, {path: [staged.get(path), to] for path, to in to_stage.items()}]))
        try:
            _run_git_commit(own, message, folder, shell)
            result = _entries_at_head(location.root, folder)
            alone = {edit.path for edit in edits if wanted[edit.path] == edit.after}  # a hook may reformat these
            expected, paths = committed | wanted, (result.keys() | committed.keys() | wanted.keys()) - alone
            if strays := sorted(path for path in paths if result.get(path) != expected.get(path)):
                raise GitError(f"a hook added your own changes to it ({first_few(strays, 5)}), so it was taken back")
            rewritten = sorted(path for path in alone if result.get(path) != wanted[path])
            if rewritten and not still_stands():
                raise GitError(f"the check does not pass since a hook rewrote {first_few(rewritten, 5)}")
            _update_index(git, {path: result.get(path) if to == wanted[path] else to for path, to in to_stage.items()})
            return git.line("rev-parse", "HEAD")
        except BaseException:
            # A commit that the user made while a hook ran has another tree, and stays.
            if _entries_at_head(location.root, folder) == _index_entries(own):
                git("update-ref", *(["HEAD", head] if head else ["-d", "HEAD"]))
            raise
        finally:
            pending.unlink()


def branch_and_subjects(root: Path) -> tuple[str, list[str]]:
    """Returns the branch's name and its latest subjects. Those of merges and bots say nothing of people's style."""
    git = Git(root)
    log = git("log", "--no-merges", "--no-show-signature", "-n100", "--format=%an%x00%s", may_fail=True)
    rows = (row.partition("\0") for row in log.decode(errors="replace").split("\n"))
    subjects = [subject for author, _, subject in rows if subject and not author.endswith("[bot]")]
    return git.line("branch", "--show-current", may_fail=True), subjects[:RECENT_COMMITS]


def finish_interrupted(location: Location, pending: Path) -> None:
    """Brings the user's index up to a commit that was made just before a kill, except where they have staged more."""
    if not pending.exists():
        return
    with contextlib.suppress(ValueError, GitError):
        git, (head, changes) = Git(location.root), json.loads(pending.read_text())
        made = git.line("rev-list", "--reverse", "HEAD", *([f"^{head}"] if head else [])).split()[:1]
        in_it = git.paths("diff-tree", "-r", "--root", "--name-only", "--no-commit-id", *made) if made else []
        staged = _index_entries(git)
        _update_index(
            git, {path: to for path, (was, to) in changes.items() if path in in_it and staged.get(path) == was}
        )
    pending.unlink()


def _require_committable(root: Path, edits: Sequence[Edit], committed: dict[str, str]) -> None:
    """Raises GitError for an edit in another repository, or one that may have moved the user's uncommitted file."""
    for edit in edits:
        if any(committed.get(str(parent), "").startswith("160000") for parent in Path(edit.path).parents):
            raise GitError(f"{edit.path} is in a submodule")
        for folder in (each for each in Path(edit.path).parents[:-1] if (root / each / ".git").exists()):
            if not any(path.startswith(f"{folder}/") for path in committed):
                raise GitError(f"{edit.path} is in another repository, {folder}")
        if edit.after is None and edit.path not in committed and any(other.before is None for other in edits):
            raise GitError(f"your uncommitted {edit.path} is gone, and what it held may be in one of the new files")


def _run_git_commit(own: Git, message: str, folder: Path, shell: Shell) -> None:
    """Runs `git commit` in the sandbox, since a hook may run code that the model has changed."""
    (folder / "message").write_text(message, errors="replace")
    command = f"cd {shlex.quote(str(own.folder))} && git commit --quiet --file {shlex.quote(str(folder / 'message'))}"
    capture = shell.capture(2000)
    if shell.with_credentials().run(command, capture, HOOK_SECONDS, own.variables).exit_code != 0:
        raise GitError(f"git or a hook refused:\n{capture.text()}{shell.sandbox.explain(capture.tail)}".rstrip())


def _entries_at_head(root: Path, folder: Path) -> dict[str, str]:
    scratch = Git(root, {"GIT_INDEX_FILE": str(folder / "head")})
    scratch("read-tree", "HEAD", may_fail=True)
    return _index_entries(scratch)


def _index_entries(git: Git) -> dict[str, str]:
    rows = (row.split("\t", 1) for row in git.paths("ls-files", "--stage"))
    return {path: state.rpartition(" ")[0] for state, path in rows}


def _update_index(git: Git, states: dict[str, str | None]) -> None:
    nothing = "0 " + "0" * len(git.line("hash-object", "--stdin"))
    rows = [f"{state or nothing}\t{path}" for path, state in sorted(states.items(), key=lambda pair: bool(pair[1]))]
    deadline = time.monotonic() + LOCK_SECONDS
    while True:
        try:
            git("update-index", "-z", "--index-info", stdin=nul_separated(rows))
            return
        except GitError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def _store_filtered(git: Git, store: Git, path: str, state: str | None) -> str | None:
    """Stores a checkpoint's file in the user's repository, through its filters, and returns the mode and blob."""
    if state is None:
        return None
    mode, blob = state.split()
    filters = "--no-filters" if mode == "120000" else f"--path={path}"
    return f"{mode} {git.line('hash-object', '-w', '--stdin', filters, stdin=store('cat-file', 'blob', blob))}"


def _apply_edit(git: Git, edit: Edit, onto: str | None, folder: Path) -> str | None:
    """Applies the edit alone to a version of the file that may lack the user's uncommitted changes."""
    if onto in (edit.before, edit.after):
        return edit.after
    if onto and edit.before and edit.after:
        for name, state in (("onto", onto), ("before", edit.before), ("after", edit.after)):
            (folder / name).write_bytes(git("cat-file", "blob", state.split()[1]))
        try:
            merged = git("merge-file", "-p", "-q", *(str(folder / name) for name in ("onto", "before", "after")))
        except GitError:
            pass
        else:
            mode = (onto if edit.before[:6] == edit.after[:6] else edit.after).split()[0]
            return f"{mode} {git.line('hash-object', '-w', '--stdin', '--no-filters', stdin=merged)}"
    raise GitError(f"the change to {edit.path} cannot be separated from your uncommitted work on it")
