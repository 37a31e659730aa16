"""Makes sure that nothing hicode started outlives it."""

import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import Iterable
from pathlib import Path

# This script outlives hicode by a moment, even after SIGKILL: the end of its input is its cue. The last line names the
# live process groups. The marker in the environment finds, on Linux, daemons that have left their group.
_WATCHDOG = """
while read -r line && [ "$line" != end ]; do groups=$line; done
touch "$2"
for group in $groups; do kill -s KILL -- "-$group"; done
for file in $(grep -lsazxF -e "$1" /proc/[0-9]*/environ); do file=${file#/proc/}; kill -s KILL "${file%/environ}"; done
"""


class Reaper:
    def __init__(self, end_mark: Path) -> None:
        self._end_mark = end_mark
        self.marker = {f"HICODE_RUN_{os.urandom(8).hex().upper()}": "1"}
        self._reporting = threading.Lock()  # commands start and end in several threads
        self._groups: set[int] = set()
        self._watchdog: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        """Starts the watchdog before a command, so that a kill in that command's first moment leaves nothing."""
        with self._reporting:
            self._watchdog = self._watchdog or subprocess.Popen(
                ["/bin/sh", "-c", _WATCHDOG, "hicode-watchdog", f"{next(iter(self.marker))}=1", self._end_mark],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={"PATH": os.environ.get("PATH", os.defpath)},
                cwd="/",
                bufsize=0,
                start_new_session=True,
            )

    def watch(self, group: int) -> None:
        with self._reporting:
            self._groups.add(group)
            self._tell_watchdog()

    def watches(self, group: int) -> bool:
        return group in self._groups

    def end(self, group: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal.SIGKILL)
        with self._reporting:
            self._groups.discard(group)
            self._tell_watchdog()

    def end_all(self, groups: Iterable[int]) -> None:
        """Kills those of the groups that are still watched.

        The number of one that has ended may be another's by now.
        """
        for group in self._groups.intersection(groups):
            self.end(group)

    def close(self) -> None:
        if self._watchdog:
            self._watchdog.communicate(b"end\n")  # a forked child of the host may hold the pipe open
            self._watchdog = None

    def _tell_watchdog(self) -> None:
        if self._watchdog and self._watchdog.stdin:
            with contextlib.suppress(OSError, ValueError):
                self._watchdog.stdin.write(" ".join(map(str, list(self._groups))).encode() + b"\n")
