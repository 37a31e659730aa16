"""What a command did to the files, for the user to read."""

from contextlib import suppress

from hicode.events import Checkpoint, Edit
from hicode.session.changes import Changes
from hicode.session.journal import Journal
from hicode.text.strings import first_few
from hicode.workspace.git.checkpoints import Checkpoints
from hicode.workspace.git.patches import LARGEST_COMPARED
from hicode.workspace.git.program import GitError

LONGEST_DIFF = 50_000
MOST_FILES = 20


def diff_since(start: int, changes: Changes, journal: Journal) -> str:
    """Returns a command's changes as git's diff. `start` is how many events there were before it ran."""
    changed = [each for event in journal.events[start:] if isinstance(event, Checkpoint) for each in event.changed]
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
