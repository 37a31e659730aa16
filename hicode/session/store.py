"""Where sessions live: a folder for each workspace, and in it one for each session."""

import hashlib
import os
import time
from pathlib import Path
from typing import Any

from hicode.errors import UsageError
from hicode.events import Judged, Reply, Result, SessionStarted, UserMessage
from hicode.session.log import SessionLog

CHECKPOINTS = "checkpoints.git"
HISTORY_COPIES = "history"  # how the names of a session's copies of git's folders begin
SHORTEST_ID = 6  # so that a number meant as something else names no session


def state_home() -> Path:
    if chosen := os.environ.get("HICODE_HOME"):
        return Path(chosen).expanduser().resolve()
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state").resolve() / "hicode"


class Store:
    def __init__(self, root: Path) -> None:
        self.home = state_home()
        self.root = root
        self.folder = self.home / "workspaces" / hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
        self.checkpoints = self.folder / CHECKPOINTS

    def create(self) -> SessionLog:
        log = SessionLog(self.folder / "sessions" / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}")
        try:
            for folder in (self.home, self.folder.parent, self.folder, log.folder.parent, log.folder, log.outputs):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            log.lock()
        except OSError as error:
            raise UsageError(
                f"Cannot store sessions in {self.home}: {error.strerror}. Set HICODE_HOME to a folder you can write."
            ) from None
        return log

    def sessions(self, everywhere: bool = False) -> list[SessionLog]:
        """Returns this workspace's sessions, or every workspace's, the most recently written first."""
        paths = self.folder.parent.glob(f"{'*' if everywhere else self.folder.name}/sessions/*/events.jsonl")
        return [SessionLog(path.parent) for path in sorted(paths, key=lambda path: -path.stat().st_mtime_ns)]

    def find(self, wanted: str | None, everywhere: bool = True) -> SessionLog:
        """Finds a session by any part of its id that no other has. With None, it finds this workspace's latest."""
        if wanted is None:
            if sessions := self.sessions():
                return sessions[0]
            raise UsageError(f"There is no session yet in {self.root}. `hicode sessions --all` lists the others.")
        if len(wanted) < SHORTEST_ID:
            raise UsageError(f"{wanted!r} is too short for a session. Give {SHORTEST_ID} or more characters of its id.")
        found = [log for log in self.sessions(everywhere) if wanted in log.id]
        if len(found) != 1:
            problem = f"{len(found)} sessions match" if found else "No session matches"
            raise UsageError(
                f"{problem} {wanted!r}"
                + (". `hicode sessions --all` lists their ids." if everywhere else " in this repository.")
            )
        return found[0]


def overview(log: SessionLog) -> dict[str, Any]:
    """Returns a session's row in the list of sessions."""
    row: dict[str, Any] = {"session": log.id, "time": log.path.stat().st_mtime, "root": "", "task": "", "steps": 0}
    row["outcome"], turns = "unfinished", 0
    try:
        for event in log.events():
            match event:
                case SessionStarted():
                    row["root"] = event.root
                case UserMessage():
                    turns += 1
                    row |= {"task": row["task"] or event.text, "outcome": "unfinished"}
                case Reply():
                    row["steps"] = event.step
                case Result():
                    row["outcome"] = event.outcome
                case Judged() if event.turn == turns:
                    row["outcome"] = event.outcome
    except UsageError:
        row["outcome"] = "unreadable"
    return row
