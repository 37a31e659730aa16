"""The commands that work on stored sessions."""

import json
import shutil
import sys
import time
from pathlib import Path

from hicode.api import signals
from hicode.errors import UsageError
from hicode.events import Checkpoint
from hicode.memory.history import History
from hicode.memory.recall import number_and_child
from hicode.session.codec import encode
from hicode.session.log import SessionLog
from hicode.session.past.archive import EVERY_SESSION, Archive, history_of_child, titles
from hicode.session.past.index import Index
from hicode.session.store import CHECKPOINTS, Store, overview
from hicode.text.strings import counted, first_few, one_line, printable
from hicode.ui.cli import destinations
from hicode.workspace.git import checkpoints
from hicode.workspace.location import Location


def store_of(folder: Path) -> Store:
    return Store(Location.find(folder).root)


def list_sessions(folder: Path, everywhere: bool, as_json: bool) -> None:
    rows = [overview(log) for log in store_of(folder).sessions(everywhere)]
    if not rows and not as_json:
        print("No sessions yet." if everywhere else "No sessions here. Add --all for every folder's.", file=sys.stderr)
    for row in rows:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(row["time"]))
        steps = counted(row["steps"], "step")
        line = f"{row['session']}  {when}  {row['outcome']:14} {steps:>10}  {one_line(row['task'], 50)}"
        print(json.dumps(row) if as_json else printable(line + (f"  ({row['root']})" if everywhere else "")))


def delete_sessions(folder: Path, everywhere: bool, session: str | None, days: float | None, as_json: bool) -> None:
    store = store_of(folder)
    doomed = [] if session is None else [store.find(session)]
    if days is not None:
        doomed += [log for log in store.sessions(everywhere) if log.path.stat().st_mtime < time.time() - days * 86400]
    deleted = []
    for log in {log.id: log for log in doomed}.values():
        try:
            log.lock()
        except UsageError as in_use:
            if days is None:
                raise
            print(in_use, file=sys.stderr)
            continue
        log.discard()
        log.close()
        deleted.append(log)
    for workspace in {log.workspace for log in deleted}:
        snapshots = workspace / CHECKPOINTS
        if any((workspace / "sessions").iterdir()):
            checkpoints.forget(snapshots, [log.id for log in deleted if log.workspace == workspace])
        else:
            shutil.rmtree(snapshots, ignore_errors=True)
        Index(workspace).update()
    ids = [log.id for log in deleted]
    names = f": {first_few(ids, 5)}" if ids else ""
    print(json.dumps({"deleted": ids}) if as_json else f"Deleted {counted(len(ids), 'session')}{names}.")


def undo(folder: Path, session: str | None, redo: bool, rewind: int | None, everything: bool = False) -> int:
    from hicode.api.assembly import Setup, locate_to_reopen, reopen
    from hicode.api.controls import ControlledSession
    from hicode.settings import Settings
    from hicode.ui.terminal.screen import Screen

    if redo and rewind is not None:
        raise UsageError("Give --redo or --rewind, not both.")
    here, screen = locate_to_reopen(folder), Screen(sys.stdout)
    log, location = reopen(here, session)
    if location.root != here.root:
        print(printable(f"In {location.root}:"))
    setup = Setup(location, Settings(no_verify=True), None, log, [screen])
    with signals.cancelling(), ControlledSession(setup) as opened:
        screen.follow(opened.events)
        if redo:
            restored = opened.undo.redo()
        elif rewind is not None:
            restored = opened.undo.rewind(rewind, everything=everything)
        else:
            restored = opened.undo.last_turn(everything)
        checkpoints = [event for event in opened.events if isinstance(event, Checkpoint)]
    # A file that the check made is left too, but nothing of the user's is amiss for that.
    outputs = {each.path for event in checkpoints for each in event.by_check if each.kind == "added"}
    if restored is None:
        return 0
    return 1 if restored.conflicts or restored.uncovered or restored.failed or {*restored.unsure} - outputs else 0


def show(folder: Path, session: str | None, as_json: bool) -> None:
    from hicode.ui.terminal.screen import Screen

    screen = Screen(sys.stdout, transcript=True)
    for event in store_of(folder).find(session).events():
        if as_json:
            print(encode(event))
        else:
            screen(event)


def show_trajectory(folder: Path, session: str | None) -> None:
    from hicode.harbor.trajectory import as_atif

    log = store_of(folder).find(session)
    print(as_atif(list(log.events()), log.events_of_child))


def report(folder: Path, session: str | None, out: Path) -> None:
    from hicode.ui.report.page import page

    store = store_of(folder)
    log = store.find(session)
    html = page(list(log.events()), log.output_lines, log.events_of_child).encode()
    if str(out) == "-":
        sys.stdout.buffer.write(html)
        return
    destinations.require_usable(out, "--out", store.root)
    destinations.write(out, html, "Name a file in a folder that exists.")
    print(printable(f"Wrote {out}."), file=sys.stderr)


def recall(folder: Path, session: str | None, what: str, step: int | None, query: str | None) -> None:
    subgoal = None if number_and_child(what)[0] is None else what
    query = query or (what if subgoal is None else None)
    whole = subgoal is None and step is None
    location, scope = Location.find(folder), None
    if session == EVERY_SESSION or (session is None and whole and query):
        session, scope = None, EVERY_SESSION
    log = Store(location.root).find(session)
    history = History(log.events())
    if whole and not (query or scope):
        print(printable(titles(history).rstrip()))
        return
    if not (query or scope):
        _print_steps(log, history, subgoal, step)
        return
    if not scope:
        location = Location(Path(history.session.root), Path(history.session.cwd))
    for piece in Archive(location, log, history, is_running=False).recall(scope, subgoal, step, query):
        sys.stdout.write(printable(piece))


def _print_steps(log: SessionLog, history: History, subgoal: str | None, step: int | None) -> None:
    from hicode.ui.terminal import recalled
    from hicode.ui.terminal.screen import Screen

    screen = Screen(sys.stdout)
    if step is None:
        pieces = recalled.subgoal_steps(log, history, subgoal or "", screen.is_terminal)
    else:
        child = number_and_child(subgoal or "")[1]
        pieces = recalled.one_step(history_of_child(log, history, child) if child else history, log.output_lines, step)
    sys.stdout.writelines(recalled.as_text(pieces, screen.console.width, screen.is_terminal))
