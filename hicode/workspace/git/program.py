"""Calls to git, through GitPython's command interface."""

import contextlib
import io
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

from hicode import cancelling
from hicode.workspace.location import environment_without_git


class GitError(Exception):
    pass


class Git:
    """Runs git commands in one folder.

    With `isolated`, git is cut off from the user's configuration and variables. With `stoppable`, a cancel ends it:
    that is for what may be slow and does no harm half done, such as a fetch.
    """

    def __init__(
        self, folder: Path, variables: Mapping[str, str] | None = None, isolated: bool = False, stoppable: bool = False
    ) -> None:
        self._stoppable = stoppable
        self.folder = folder
        self.variables = dict(variables or {})
        kept = environment_without_git()
        unwanted = [name for name in os.environ if name.startswith("GIT_") and (isolated or name not in kept)]
        if isolated:
            self.variables |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
        self._unwanted = unwanted
        self._processes: set[subprocess.Popen[bytes]] = set()
        self._cancelled = False

    def __call__(self, *arguments: str, stdin: bytes = b"", may_fail: bool = False, **variables: str) -> bytes:
        with tempfile.TemporaryFile() as source:
            source.write(stdin)
            source.seek(0)
            with self._started(arguments, source, variables) as process:
                return self._finished(process, may_fail)

    @contextlib.contextmanager
    def reading(self, *arguments: str, may_fail: bool = False) -> Iterator[io.BufferedReader]:
        """Runs git and yields its output as a stream, since it may be too large to hold. Read the stream to its end."""
        with self._started(arguments, None, {}) as process:
            assert process.stdout
            with open(process.stdout.fileno(), "rb", closefd=False) as output:
                yield output
            self._finished(process, may_fail)

    @contextlib.contextmanager
    def _started(
        self, arguments: Sequence[str], source: BinaryIO | None, variables: dict[str, str]
    ) -> Iterator[subprocess.Popen[bytes]]:
        import git  # it takes a tenth of a second, which the first request should not wait for

        variables = self.variables | variables
        # GitPython can add variables but not take any away.
        unset = [f"-u{name}" for name in self._unwanted if name not in variables]
        handle = git.Git(self.folder).execute(  # it ends the process when it is let go
            [*(["env", *unset] if unset else []), "git", *arguments],
            istream=source,
            env=variables,
            as_process=True,
            start_new_session=True,  # Ctrl-C must not tear a write
        )
        process = handle.proc
        assert process
        self._processes.add(process)
        try:
            if self._cancelled:
                process.terminate()
            yield process
        finally:
            self._processes.discard(process)

    def _finished(self, process: subprocess.Popen[bytes], may_fail: bool) -> bytes:
        output, errors = _communicate_unless_cancelled(process) if self._stoppable else process.communicate()
        if process.returncode and not may_fail:
            raise GitError(os.fsdecode(errors or output).strip() or f"git exited with {process.returncode}")
        return bytes(output)

    def cancel(self) -> None:
        self._cancelled = True
        for process in list(self._processes):
            process.terminate()

    def line(self, *arguments: str, stdin: bytes = b"", may_fail: bool = False, **variables: str) -> str:
        """Runs git and returns its output as text, without the last newline."""
        return os.fsdecode(self(*arguments, stdin=stdin, may_fail=may_fail, **variables)).removesuffix("\n")

    def paths(self, *arguments: str, may_fail: bool = False, **variables: str) -> list[str]:
        """Runs git with -z and returns the fields of its output."""
        output = self(arguments[0], "-z", *arguments[1:], stdin=b"", may_fail=may_fail, **variables)
        return os.fsdecode(output).split("\0")[:-1]


def _communicate_unless_cancelled(process: subprocess.Popen[bytes]) -> tuple[bytes, bytes]:
    try:
        return cancelling.abandonable(process.communicate)
    except BaseException:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)  # this ends its filters and helpers too
        raise


def nul_separated(paths: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)
