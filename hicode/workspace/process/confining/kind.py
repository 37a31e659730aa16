"""What every kind of sandbox is given, and the probe that it must pass before it is trusted."""

import contextlib
import os
import signal
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

PROBE_SECONDS = 30


@dataclass(frozen=True)
class Limits:
    writable: Sequence[Path]
    guarded: Sequence[Path] = ()  # read-only even inside a writable folder
    hidden: Sequence[Path] = ()
    revealed: Sequence[Path] = ()  # readable even inside a hidden folder
    hosts: Sequence[str] | None = None  # None leaves the network open


@dataclass(frozen=True)
class Launch:
    """A process that is yet to start, in a group of its own, with no input and one pipe for its output."""

    arguments: Sequence[str]
    cwd: Path
    environment: Mapping[str, str]
    mounts: Sequence[str] = ()  # bubblewrap's own arguments
    is_job: bool = False  # it lasts as long as anything holds its output open

    def behind(self, *prefix: str) -> "Launch":
        return replace(self, arguments=[*prefix, *self.arguments])

    def start(self) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            self.arguments,
            cwd=self.cwd,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )


class Kind(ABC):
    name: str
    refusal = "[Rr]ead-only file system|EROFS"  # how programs report a blocked write
    can_guard = True
    can_cut_network = True

    @abstractmethod
    def start(self, launch: Launch, limits: Limits) -> subprocess.Popen[bytes]:
        """Starts the process within the limits, or raises OSError."""

    def close(self) -> None:
        return None


def probe(kind: Kind, limits: Limits) -> str:
    """Returns why this kind cannot be trusted, or nothing if a write inside works and one outside fails."""
    try:
        with tempfile.TemporaryDirectory(prefix="hicode-probe-") as name:
            folder = Path(name).resolve()
            (inside := folder / "inside").mkdir()
            launch = Launch(["/bin/sh", "-c", "echo > ../outside; echo > written"], inside, os.environ)
            guarded = [path for path in limits.guarded if not inside.is_relative_to(path)]
            with kind.start(launch, replace(limits, writable=[inside], guarded=guarded)) as process:
                try:
                    output = process.communicate(timeout=PROBE_SECONDS)[0].decode(errors="replace")
                finally:
                    with contextlib.suppress(ProcessLookupError, PermissionError):
                        os.killpg(process.pid, signal.SIGKILL)
            if (folder / "outside").exists():
                return "it let a write outside through"
            if not (inside / "written").exists():
                return " ".join(output.split())[:300].rstrip(".") or "a write inside failed"
    except subprocess.TimeoutExpired:
        return f"it did not answer in {PROBE_SECONDS} s"
    except OSError as error:
        return str(error)
    return ""
