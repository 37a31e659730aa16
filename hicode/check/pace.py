"""How long a check takes. It is kept for the workspace, so that a new session knows it before its first run."""

from contextlib import suppress
from pathlib import Path

from hicode.events import Checked


class Pace:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.seconds: int | None = None
        with suppress(OSError, ValueError):
            self.seconds = int(self._path.read_text())

    def note(self, whole: Checked) -> None:
        """Takes in a run of all tests. One that failed may have stopped early, so it gives only a lower bound."""
        seconds = round(whole.seconds)
        if whole.exit_code != 0:
            if self.seconds is None and not (seconds or (whole.tests and whole.tests.passed_count)):
                return
            seconds = max(seconds, self.seconds or 0)
        self.seconds = seconds
        with suppress(OSError):
            self._path.write_text(str(seconds))
