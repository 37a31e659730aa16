"""`hicode report`: reads the session and its snapshots, and writes the page."""

from pathlib import Path

from hicode.errors import UsageError
from hicode.events import Checkpoint, ToolResult
from hicode.memory.turns import Turn
from hicode.models.endpoint import secrets
from hicode.store.log import SessionLog
from hicode.store.sessions import CHECKPOINTS
from hicode.text import printable, redact
from hicode.ui.report.page import page
from hicode.workspace.checkpoints import Checkpoints
from hicode.workspace.git import GitError
from hicode.workspace.location import Location


def write_report(log: SessionLog, out: Path) -> None:
    html = page(list(log.events()), lambda turn: redact(_patch(log, turn), secrets()))
    try:
        out.write_text(html, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"Cannot write {out}: {error.strerror}. Name a file in a folder that exists.") from None
    print(printable(f"Wrote {out}."))


def _patch(log: SessionLog, turn: Turn) -> str:
    """From the snapshots; the tools' own diffs stand in for files that are in none."""
    taken = [event for event in turn.events if isinstance(event, Checkpoint)]
    touched, patch = {change.path for event in taken for change in event.changed}, ""
    if touched:
        anywhere = Location(log.folder, log.folder)  # the workspace may be gone
        checkpoints = Checkpoints(anywhere, log.workspace / CHECKPOINTS, log.id)
        try:
            patch = checkpoints.patch(taken[0].tree, taken[-1].tree, touched, binary=False).decode(errors="replace")
        except (GitError, OSError):
            patch, touched = "The snapshots are gone, so changes made by commands are missing here.\n", set()
    edits = [(each.change.path, each.diff) for each in turn.events if isinstance(each, ToolResult) and each.change]
    return patch + "".join(f"diff --git a/{path} b/{path}\n{diff}\n" for path, diff in edits if path not in touched)
