"""The tests that ran when the check last stood. They show what has gone since, with no run on the starting files."""

import json
from contextlib import suppress
from pathlib import Path

from hicode.check.cases import parent_of
from hicode.events import Tests
from hicode.text.files import write_atomically


class Roster:
    def __init__(self, path: Path) -> None:
        self._path = path

    def names(self) -> set[str]:
        """Returns none if the check has never stood in this workspace."""
        with suppress(OSError, ValueError, TypeError):
            return set(json.loads(self._path.read_bytes()))
        return set()

    def keep(self, tests: Tests) -> None:
        with suppress(OSError):
            write_atomically(self._path, json.dumps([*tests.passed, *map(parent_of, tests.failed)]).encode())
