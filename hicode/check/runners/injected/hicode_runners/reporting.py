"""Writes one run's results, in the form that `records.py` reads."""

from __future__ import annotations

import json
import os
import time
from typing import Any

VARIABLE = "HICODE_TESTS"
LONGEST_DETAIL = 40_000


class Reporter:
    def __init__(self, folder: str) -> None:
        with open(os.path.join(folder, "request.json")) as file:
            request = json.load(file)
        self.root: str = request["root"]
        self.as_typed: bool = request["as_typed"]
        self.selection: dict[str, list[str]] | None = request["selection"]
        self.watch: dict[str, Any] | None = request["watch"]
        self.folder = folder
        self._cwd: str = request.get("cwd", self.root)
        self._prefix = ""
        self.started_in = os.getcwd()  # loading the tests may change it
        # Opened once and kept, since tests may replace `open` or the whole file system.
        path = os.path.join(folder, f"{time.time_ns() // 1000}-{os.getpid()}.jsonl")
        self._file = open(path, "ab", buffering=0)  # noqa: SIM115
        self._encode = json.JSONEncoder().encode

    def names_start_at(self, folder: str) -> None:
        """Put a subfolder before its tests' names, since another folder's tests may have the same ones."""
        if not folder.startswith(f"{self._cwd}/"):
            return
        self._prefix = prefix = f"{folder[len(self._cwd) + 1 :]}/"
        for asked, key in ((self.selection, "names"), (self.selection, "all_but"), (self.watch, "failing")):
            if asked and key in asked:
                asked[key] = [name[len(prefix) :] for name in asked[key] if name.startswith(prefix)]

    def tracer(self) -> Any:
        """Return a tracer if the tests are to be watched."""
        if not self.watch:
            return None
        from .tracing import Tracer

        return Tracer(self.folder, self.root, **self.watch)

    def case(self, name: str, status: str, detail: str = "", file: str = "", line: int = 0, **more: bool) -> None:
        if len(detail) > LONGEST_DETAIL:
            detail = detail[: LONGEST_DETAIL // 2] + detail[-LONGEST_DETAIL // 2 :]
        name = name if name.startswith("(") else self._prefix + name
        self._write({"name": name, "status": status, "detail": detail, "file": file, "line": line, **more})

    def close(self, end: str | None) -> None:
        """End the report. `end` is "ran", "idle", or None if the run broke off."""
        if end:
            self._write({"end": end})
        self._file.close()
        os.environ[VARIABLE] = self.folder

    def withdraw(self) -> None:
        """Remove the report, so that the run is read from JUnit or the output."""
        self.close(None)
        os.remove(self._file.name)

    def _write(self, record: dict[str, Any]) -> None:
        try:
            self._file.write(self._encode(record).encode() + b"\n")
        except (OSError, ValueError):
            return


def claim() -> Reporter | None:
    """Return a reporter for the outermost runner, and None for any other.

    It takes the variable away, so that runs which its tests start report nothing.
    """
    drop_fallback()
    try:
        return Reporter(os.environ.pop(VARIABLE))
    except (KeyError, OSError, ValueError):
        return None


def drop_fallback() -> None:
    """Take back the options that make pytest write JUnit for us."""
    fallback = os.environ.get("HICODE_ADDOPTS", "")
    if fallback and "PYTEST_ADDOPTS" in os.environ:
        os.environ["PYTEST_ADDOPTS"] = os.environ["PYTEST_ADDOPTS"].replace(fallback, "").strip()


def subtest(parent: str, which: str) -> str:
    return f"{parent} (subtest: {which})"


def subtest_label(message: object, parameters: dict[str, str]) -> str:
    words = [] if message is None else [str(message)]
    return ", ".join(words + [f"{key}={value}" for key, value in parameters.items()]) or "unnamed"
