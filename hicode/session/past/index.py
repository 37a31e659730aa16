"""Indexes episodes in SQLite. The logs are the truth: the index follows them, and is rebuilt if lost or damaged."""

import json
import os
import re
import sqlite3
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from hicode.errors import ToolError, UsageError
from hicode.session.log import SessionLog
from hicode.session.past.episodes import Episode, records

VERSION = 1
MOST_LINKED = 12
_SCHEMA = (
    "CREATE TABLE sessions (id TEXT PRIMARY KEY, stamp TEXT, repository TEXT)",
    "CREATE TABLE episodes (id INTEGER PRIMARY KEY, session TEXT, turn INTEGER, time REAL, repository TEXT)",
    "CREATE INDEX by_turn ON episodes (session, turn)",
    "CREATE TABLE links (name TEXT, episode INTEGER, weight INTEGER, PRIMARY KEY (name, episode)) WITHOUT ROWID",
    "CREATE INDEX by_episode ON links (episode)",
    "CREATE VIRTUAL TABLE texts USING fts5(fields UNINDEXED, summary, steps, tokenize='porter unicode61')",
    f"PRAGMA user_version = {VERSION}",
)
# Scripts that are written without spaces get an unseen one around each character, or a sentence would be one word.
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")
_GAP, _NEXT_STEP = "\u200b", "\x1e"
_OURS = "episodes.session != :current AND episodes.repository NOT IN (SELECT value FROM json_each(:foreign))"

Found = TypeVar("Found")


@dataclass(frozen=True)
class Hit:
    episode: Episode
    steps: list[tuple[int, str]]


@dataclass(frozen=True)
class Index:
    """The index of a workspace's sessions, except the `current` one. `foreign` picks out other repositories."""

    folder: Path
    current: str = ""
    foreign: Callable[[list[str]], list[str]] = lambda identities: []

    def update(self) -> None:
        self._query(lambda database: None)

    def search(self, query: str, most: int) -> list[Hit]:
        """Returns the episodes that have all the words, best first."""
        words = " ".join('"' + _spaced(word).replace('"', '""') + '"' for word in query.replace("\0", " ").split())

        def best(database: sqlite3.Connection) -> list[Hit]:
            found = database.execute(
                f"""SELECT episodes.id FROM texts CROSS JOIN episodes ON episodes.id = texts.rowid
                WHERE texts MATCH :words AND {_OURS} ORDER BY bm25(texts, 0, 5, 1), time DESC LIMIT :most""",
                self._scope(database) | {"words": words or '""', "most": most},
            )
            rows = (
                database.execute("SELECT fields, steps FROM texts WHERE rowid = ?", row).fetchone() for row in found
            )
            return [Hit(Episode(**json.loads(fields)), _unpack_steps(steps)) for fields, steps in rows]

        return self._query(best)

    def linked(self, names: Mapping[str, int]) -> list[list[Episode]]:
        """Returns the turns that touched these files or tests.

        They are ordered by the link's weight times the name's, and then the newest first.
        """

        def turns(database: sqlite3.Connection) -> list[list[Episode]]:
            found = database.execute(
                f"""SELECT session, turn FROM json_each(:names) AS wanted CROSS JOIN links ON links.name = wanted.key
                CROSS JOIN episodes ON episodes.id = links.episode WHERE {_OURS} GROUP BY session, turn
                ORDER BY max(weight * wanted.value) DESC, max(time) DESC LIMIT {MOST_LINKED}""",
                self._scope(database) | {"names": json.dumps(names)},
            )
            members = "SELECT fields FROM episodes JOIN texts ON texts.rowid = id WHERE session = ? AND turn = ?"
            return [[Episode(**json.loads(row[0])) for row in database.execute(members, turn)] for turn in found]

        return self._query(turns)

    def _scope(self, database: sqlite3.Connection) -> dict[str, object]:
        identities = [repository for (repository,) in database.execute("SELECT DISTINCT repository FROM sessions")]
        return {"current": self.current, "foreign": json.dumps(self.foreign(identities))}

    def _query(self, ask: Callable[[sqlite3.Connection], Found]) -> Found:
        path = self.folder / "episodes.sqlite"
        for last_try in (False, True):
            try:
                path.touch(0o600)
                with closing(sqlite3.connect(path, timeout=5)) as database:
                    self._follow_logs(database)
                    return ask(database)
            except (sqlite3.Error, OSError) as error:
                if last_try or getattr(error, "sqlite_errorname", "") == "SQLITE_BUSY":
                    raise ToolError(f"The index of earlier sessions, {path}, cannot be used: {error}.") from None
                with suppress(OSError):
                    path.unlink()
        raise AssertionError

    def _follow_logs(self, database: sqlite3.Connection) -> None:
        version = database.execute("PRAGMA user_version").fetchone()[0]
        if version not in (0, VERSION):
            raise sqlite3.DatabaseError("it is in another format")
        if version and not self._outdated(database):
            return
        database.execute("PRAGMA secure_delete = ON")
        with database:
            database.execute("BEGIN IMMEDIATE")  # another hicode may be doing the same, so look again
            for statement in () if database.execute("PRAGMA user_version").fetchone()[0] else _SCHEMA:
                database.execute(statement)
            outdated = self._outdated(database)
            for session, stamp in outdated.items():
                _remove(database, session)
                if stamp:
                    _add(database, SessionLog(self.folder / "sessions" / session), stamp)
            if None in outdated.values():  # until it merges, FTS5 keeps a deleted row's words
                database.execute("INSERT INTO texts (texts) VALUES ('optimize')")

    def _outdated(self, database: sqlite3.Connection) -> dict[str, str | None]:
        """Returns the present stamp of each session whose log has changed, or None for one that is gone."""
        known = dict(database.execute("SELECT id, stamp FROM sessions"))
        sessions = f"{self.folder}/sessions"
        stamps = {name: _stamp(f"{sessions}/{name}/events.jsonl") for name in {*os.listdir(sessions), *known}}
        return {name: stamp for name, stamp in stamps.items() if stamp != known.get(name) and name != self.current}


def _stamp(path: str) -> str | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return f"{status.st_size} {status.st_mtime_ns}"


def _remove(database: sqlite3.Connection, session: str) -> None:
    rows = database.execute("SELECT id FROM episodes WHERE session = ?", (session,)).fetchall()
    for table in ("texts WHERE rowid", "links WHERE episode", "episodes WHERE id"):
        database.executemany(f"DELETE FROM {table} = ?", rows)
    database.execute("DELETE FROM sessions WHERE id = ?", (session,))


def _add(database: sqlite3.Connection, log: SessionLog, stamp: str) -> None:
    try:
        repository, found = records(log.id, log.events(), log.events_of_child)
    except (UsageError, OSError):  # `hicode sessions` shows it as unreadable
        repository, found = "", []
    database.execute("INSERT INTO sessions VALUES (?, ?, ?)", (log.id, stamp, repository))
    for record in found:
        place = (log.id, record.episode.turn, record.episode.time, repository)
        row = database.execute("INSERT INTO episodes VALUES (NULL, ?, ?, ?, ?)", place).lastrowid
        steps = "".join(f"{_NEXT_STEP}{number}\n{text.replace(_NEXT_STEP, ' ')}" for number, text in record.steps)
        texts = (row, json.dumps(vars(record.episode)), _spaced(record.summary), _spaced(steps))
        database.execute("INSERT INTO texts (rowid, fields, summary, steps) VALUES (?, ?, ?, ?)", texts)
        links = [(_storable(name), row, weight) for name, weight in record.links.items()]
        database.executemany("INSERT OR IGNORE INTO links VALUES (?, ?, ?)", links)


def _storable(text: str) -> str:
    return text.encode(errors="replace").decode()


def _spaced(text: str) -> str:
    return text if text.isascii() else _UNSPACED.sub(rf"{_GAP}\g<0>{_GAP}", _storable(text))


def _unpack_steps(steps: str) -> list[tuple[int, str]]:
    parts = (part.partition("\n") for part in steps.replace(_GAP, "").split(_NEXT_STEP)[1:])
    return [(int(number), text) for number, _, text in parts]
