"""One session's folder: its append-only log, and the outputs too large for it."""

import fcntl
import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from hicode.errors import UsageError
from hicode.events import FORMAT_VERSION, Event, SessionStarted
from hicode.session.codec import UnknownEvent, decode, encode

LONGEST_LINE = 1 << 20


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:20]


def _name_of(event: Event) -> str:
    """Names an event by what stays the same when later versions give it more fields."""
    marks = [getattr(event, name, "") for name in ("type", "time", "tree", "at", "call_id", "path")]
    return _digest(json.dumps(marks).encode())


class SessionLog:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.id = folder.name
        self.workspace = folder.parent.parent  # what all sessions in one workspace share
        self.path = folder / "events.jsonl"
        self.outputs = folder / "outputs"
        self.end_mark = folder / "ended"  # touched when a process that ran commands ends, however it does
        self._exact = folder / "exact"  # records that masking altered; kept apart, since people pass logs on
        self._descriptor: int | None = None
        self._size = 0

    def child(self, number: str) -> "SessionLog":
        """Returns the log of one of this session's children, such as "2.1"."""
        log = SessionLog(self.folder / "children" / number)
        log.workspace, log.outputs = self.workspace, self.outputs
        return log

    def events_of_child(self, number: str) -> Iterator[Event]:
        """Yields a child's events, of which there are none if it was stopped before its first."""
        if (log := self.child(number)).path.exists():
            yield from log.events()

    def events(self) -> Iterator[Event]:
        with self.path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if not line.endswith(b"\n"):
                    return  # the line was torn by a crash, or is being written now
                try:
                    if number == 1:
                        self._check_version(json.loads(line))
                    yield decode(line)
                except UnknownEvent:
                    continue
                except ValueError:
                    raise UsageError(
                        f"{self.path} is damaged at line {number}. Remove that line and all after it to keep the rest."
                    ) from None

    def events_with_exact(self) -> Iterator[tuple[Event, Event]]:
        """Yields each event as the log has it, and with its records of paths and files unmasked."""
        stored = {path.name for path in self._exact.glob("*")}
        for event in self.events():
            name = _name_of(event) if stored else ""
            try:
                yield event, decode((self._exact / name).read_bytes()) if name in stored else event
            except ValueError:
                raise UsageError(f"{self._exact / name} is damaged. Remove it to go on without it.") from None

    def store_exact(self, masked: Event, exact: Event) -> None:
        self._exact.mkdir(0o700, exist_ok=True)
        (self._exact / _name_of(masked)).write_text(encode(exact))

    def _check_version(self, header: object) -> None:
        if not isinstance(header, dict) or header.get("type") != SessionStarted.type:
            raise ValueError("no header")
        if header.get("version") != FORMAT_VERSION:
            raise UsageError(f"Session {self.id} is in format {header.get('version')}. Upgrade hicode to open it.")

    def output_lines(self, name: str) -> Iterator[str]:
        try:
            with (self.outputs / Path(name).name).open(encoding="utf-8", errors="replace", newline="\n") as file:
                yield from iter(lambda: file.readline(LONGEST_LINE), "")
        except FileNotFoundError:
            yield "[This output is no longer on disk.]\n"

    def store_output(self, text: str) -> str:
        path = self.outputs / f"{os.urandom(5).hex()}.txt"
        path.touch(0o600)
        path.write_text(text, encoding="utf-8", errors="replace")
        return path.name

    def store_picture(self, data: bytes, media_type: str) -> str:
        path = self.outputs / f"{_digest(data)}.{media_type.rpartition('/')[2]}"
        self.outputs.mkdir(0o700, exist_ok=True)
        path.touch(0o600)
        path.write_bytes(data)
        return path.name

    def picture(self, name: str) -> bytes:
        """Returns a stored picture, or no bytes if it is gone or damaged.

        A service would refuse every request that held a damaged one.
        """
        path = self.outputs / Path(name).name
        try:
            data = path.read_bytes()
        except OSError:
            return b""
        return data if _digest(data) == path.stem else b""

    def lock(self) -> None:
        """Makes this process the log's one writer. The kernel lets go of the lock however the process ends."""
        descriptor = os.open(self.path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            raise UsageError(f"Session {self.id} is in use by another hicode. Wait for it to end.") from None
        self._descriptor = descriptor
        with self.path.open("rb") as file:
            self._size = sum(len(line) for line in file if line.endswith(b"\n"))
        if self._size != os.fstat(descriptor).st_size:
            os.ftruncate(descriptor, self._size)

    def append(self, line: str) -> None:
        """Writes the whole line or none of it."""
        assert self._descriptor is not None
        data = line.encode() + b"\n"
        try:
            written = 0
            while written < len(data):
                written += os.write(self._descriptor, data[written:])
        except OSError:
            os.ftruncate(self._descriptor, self._size)
            raise
        self._size += len(data)

    def discard(self) -> None:
        shutil.rmtree(self.folder)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
