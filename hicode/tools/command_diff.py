"""What a command did to the files, for the user to read."""

import re
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

from hicode.agent.toolbox import Output
from hicode.events import Checkpoint, Edit, FileChange
from hicode.session.changes import Changes
from hicode.session.context import Context
from hicode.text.strings import counted, first_few
from hicode.workspace.git.checkpoints import Checkpoints
from hicode.workspace.git.patches import LARGEST_COMPARED
from hicode.workspace.git.program import GitError
from hicode.workspace.location import Location, quick_git

LONGEST_DIFF = 50_000
MOST_FILES = 20


def with_diff(output: Output, start: int, context: Context) -> Output:
    """Adds a command's changes to its output, as git's diff. `start` is how many events there were before it ran."""
    events = context.journal.events
    changed = [each for event in events[start:] if isinstance(event, Checkpoint) for each in event.changed]
    if not changed:
        return output
    branch, brought = _last_switch(context.files.location, since=events[start - 1].time)
    switched = set[str]()
    with suppress(GitError, OSError):
        edits = context.changes.net_since(start - 1) if brought else []
        switched = {edit.path for edit in edits if edit in brought}
    diff = _diff([each for each in changed if each.path not in switched], start, context.changes)
    if switched:
        diff += f"[… git switched to {branch}, which differs in {counted(len(switched), 'file')}]\n"
    return replace(output, diff=diff, switched=tuple(sorted(switched)))


def _last_switch(location: Location, since: float) -> tuple[str, set[Edit]]:
    """Returns where git's last switch of branch went and what that did to the files, if it came after this time."""
    if not location.git_folders:
        return "", set()
    form = "--no-show-signature", "--date=unix", "--format=%H %gd %gs"
    log = quick_git(location.root, "reflog", "-n", "20", *form).stdout
    for move, earlier in pairwise(log.decode(errors="replace").splitlines()):
        found = re.fullmatch(r"(\w+) HEAD@\{(\d+)\} checkout: moving from \S+ to (.+)", move)
        if found and int(found[2]) >= int(since):
            listed = quick_git(
                location.root, "diff-tree", "-r", "-z", "--no-renames", earlier.split()[0], found[1]
            ).stdout
            rows = re.findall(r":(\d+) (\d+) (\w+) (\w+) \w+\0([^\0]+)", listed.decode(errors="surrogateescape"))
            return found[3], {Edit(row[4], _state(row[0], row[2]), _state(row[1], row[3])) for row in rows}
    return "", set()


def _state(mode: str, blob: str) -> str | None:
    return f"{mode} {blob}" if int(mode) else None


def _diff(changed: list[FileChange], start: int, changes: Changes) -> str:
    if not changed:
        return ""
    wanted = [each.path for each in changed if not each.ignored][:MOST_FILES]  # an ignored file may hold secrets
    patch, shown = "", set[str]()
    with suppress(GitError, OSError):  # the command has run, and its result must not be lost over this
        edits = _small(changes.checkpoints, [edit for edit in changes.net_since(start - 1) if edit.path in wanted])
        patch = changes.checkpoints.patch(edits, binary=False).decode(errors="replace")
        shown = {edit.path for edit in edits}
    if len(patch) > LONGEST_DIFF:  # between lines, so that no secret is split before the journal masks it
        patch = patch[:LONGEST_DIFF].rpartition("\n")[0] + "\n[… the rest of the diff is cut …]\n"
    if others := [each.path for each in changed if each.path not in shown]:
        patch += f"[… changed, but not shown: {first_few(others, 10)}]\n"
    return patch


def _small(checkpoints: Checkpoints, edits: list[Edit]) -> list[Edit]:
    """Picks as many of the edits as can be compared in little time and memory."""
    blobs = [state.split()[1] for edit in edits for state in (edit.before, edit.after) if state]
    listed = checkpoints.git("cat-file", "--batch-check=%(objectsize)", stdin="\n".join(blobs).encode())
    sizes, room, kept = iter(listed.split()), LARGEST_COMPARED, []
    for edit in edits:
        if (size := sum(int(next(sizes)) for state in (edit.before, edit.after) if state)) <= room:
            room -= size
            kept.append(edit)
    return kept
