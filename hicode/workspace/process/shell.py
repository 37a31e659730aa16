"""Runs commands: each in a fresh shell and its own process group, with no terminal and no input."""

import contextlib
import copy
import os
import re
import select
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hicode import cancelling
from hicode.errors import ToolError
from hicode.text.strings import redact
from hicode.workspace.location import Location, environment_without_git
from hicode.workspace.process.activation import activation
from hicode.workspace.process.capture import Capture
from hicode.workspace.process.confining.kind import Launch
from hicode.workspace.process.reaper import Reaper
from hicode.workspace.process.sandbox import Sandbox
from hicode.workspace.secrets import Secrets
from hicode.workspace.twin import Twin

UNATTENDED = {
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "MANPAGER": "cat",
    "EDITOR": "false",
    "VISUAL": "false",
    "GIT_EDITOR": "false",
    "GIT_SEQUENCE_EDITOR": "false",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_OPTIONAL_LOCKS": "0",  # or a mere `git status` rewrites the user's index
    "DEBIAN_FRONTEND": "noninteractive",
    "TERM": "dumb",
    "PYTHONUNBUFFERED": "1",
    "PYTHONDONTWRITEBYTECODE": "1",  # Python would miss an edit of the same size within the same second
}
POLL_SECONDS = 0.05
GRACE_SECONDS = 0.3


@dataclass(frozen=True)
class Exit:
    exit_code: int | None  # None if it ran out of time
    left_processes: bool = False


@dataclass(frozen=True)
class Job:
    number: int
    command: str
    group: int
    output: Capture
    follower: threading.Thread
    started: float


class Shell:
    def __init__(
        self,
        location: Location,
        outputs: Path,
        keys: Sequence[str],
        sandbox: Sandbox,
        end_mark: Path,
        secrets: Secrets | None = None,
    ) -> None:
        self.sandbox = sandbox
        self.root = location.root
        self.folder = location.root  # where the files are that commands see at `root`
        self._location = location
        self._mounts: list[str] = []
        self._outputs = outputs
        self._keys = keys
        self._secrets = secrets
        self._has_credentials = False
        self._program = shutil.which("bash") or "/bin/sh"
        self._end_mark = end_mark
        self._reaper = Reaper(end_mark)
        self._jobs: list[Job] = []
        inherited = environment_without_git().items()
        self.environment = {name: value for name, value in inherited if not any(key in value for key in keys)}
        self.environment |= UNATTENDED | self._reaper.marker

    @property
    def cwd(self) -> Path:
        """Where commands start: the working folder, or the root if these files lack that folder."""
        inside = self._location.start.relative_to(self._location.root)
        return self.root / inside if os.path.isdir(self.folder / inside) else self.root

    def with_credentials(self) -> "Shell":
        """Returns a shell in the same sandbox that can read ~/.ssh and the other stores of credentials."""
        other = copy.copy(self)
        other._has_credentials = True
        return other

    def pinned(self) -> "Shell":
        """Returns a shell for work that outlives its turn, which a later change of mode does not affect."""
        other = copy.copy(self)
        other.sandbox = self.sandbox.pinned()
        return other

    def for_a_child(self) -> "Shell":
        """Returns a shell with processes of its own, which can write nothing in the workspace if there is a sandbox."""
        return Shell(
            self._location, self._outputs, self._keys, self.sandbox.for_a_child(), self._end_mark, self._secrets
        )

    def within(self, twin: Twin) -> "Shell":
        """Returns a shell that works in a copy of the workspace.

        Where it can, it shows the copy at the workspace's own path, so that absolute paths and editable installs lead
        into it.
        """
        other = copy.copy(self)
        other.folder = twin.root
        # A build folder outside the workspace would be shared, and cargo would take the copy's build for the user's.
        target = str((self.root if self.sandbox.can_mount else twin.root) / "target")
        other.environment = self.environment | {"CARGO_TARGET_DIR": target, "CARGO_BUILD_BUILD_DIR": target}
        if self.sandbox.can_mount:
            if self.sandbox.read_only and activation(self._location):
                other.environment["UV_NO_SYNC"] = "1"  # uv takes copied files for changed ones, and would install again
            other._mounts = ["--bind", str(twin.root), str(self.root)]
            for path in twin.shared:
                (twin.root / path).unlink()
                if (self.root / path).is_dir():
                    (twin.root / path).mkdir()
                other._mounts += self._sharing(self.root / path)
            return other
        other.root = twin.root
        inherited = self.environment.get("PYTHONPATH", "").split(os.pathsep)
        paths = [other.moved(path) for path in [*inherited, *self._python_folders()] if path]
        # The installed packages are the real ones, so no package manager may adapt them to the copy.
        other.environment |= {"UV_NO_SYNC": "1", "npm_config_verify_deps_before_run": "false"}
        other.environment |= {"PYTHONPATH": os.pathsep.join(paths)} if paths else {}
        return other

    def _sharing(self, path: Path) -> list[str]:
        """Returns the mounts that give a copy this path of the real workspace."""
        if not self.sandbox.read_only:
            return ["--bind", str(path), str(path)]
        mounts = ["--ro-bind", str(path), str(path)]
        with contextlib.suppress(OSError):
            if (path / "vitest").exists():  # it does not start unless it can write its configuration there
                (path / ".vite-temp").mkdir(exist_ok=True)
                mounts += ["--tmpfs", str(path / ".vite-temp")]
        return mounts

    def _python_folders(self) -> list[str]:
        """Returns the folders that an editable install of the project would lead to."""
        projects = [
            each for each in self._location.folders() if any(each.glob("pyproject.toml")) or any(each.glob("setup.py"))
        ]
        return [str(each / "src" if (each / "src").is_dir() else each) for each in projects]

    def moved(self, text: str) -> str:
        """Returns the text with the workspace's path changed to the one at which this shell sees the files."""
        return re.sub(rf"{re.escape(str(self._location.root))}(?![\w.-])", lambda _: str(self.root), text)

    def capture(self, limit: int) -> Capture:
        return Capture(self._outputs, limit, self._masked)

    def _masked(self, text: str) -> str:
        text = redact(text, self._keys)
        return self._secrets.mask(text) if self._secrets else text

    def capture_of(self, text: str, limit: int) -> Capture:
        """Cleans and keeps text from elsewhere as if it were a command's output."""
        capture = self.capture(limit)
        capture.feed(text.encode(errors="replace"))
        capture.close()
        return capture

    def run(
        self,
        command: str,
        capture: Capture,
        timeout: float,
        variables: Mapping[str, str] | None = None,
        on_output: Callable[[str], None] = lambda tail: None,
        confined: bool = True,
    ) -> Exit:
        cancelling.check()
        known = self._secrets.count if self._secrets else 0
        process = self._spawn(command, variables or {}, confined and not self._stops_a_job(command))
        try:
            return _follow(process, capture, time.monotonic() + timeout, on_output)
        finally:
            self._finish(process, capture)
            if self._secrets:  # it may have made a .env file, and printed it
                self._secrets.search()
                if self._secrets.count > known:
                    capture.mask_again()

    def start(self, command: str, capture: Capture) -> subprocess.Popen[bytes]:
        """Starts a background job. It ends by itself, by `kill`, or with hicode."""
        capture.store()
        process = self._spawn(command, {}, is_job=True)

        def follow() -> None:
            # A launcher such as `server &` exits at once; the job is whatever still holds the output open.
            assert process.stdout
            while data := os.read(process.stdout.fileno(), 1 << 16):
                capture.feed(data)
            capture.feed(f"\n[exit {process.wait()}]\n".encode())
            capture.close()
            process.stdout.close()
            if not _signal_group(process.pid, 0):
                self._reaper.end(process.pid)

        job = threading.Thread(target=follow, daemon=True)
        job.start()
        self._jobs.append(Job(len(self._jobs) + 1, command, process.pid, capture, job, time.monotonic()))
        job.join(1)  # this is long enough to see one that fails to start
        return process

    @property
    def has_jobs(self) -> bool:
        return bool(self.jobs)

    @property
    def jobs(self) -> list[Job]:
        """The background jobs that are still running."""
        return [job for job in self._jobs if job.follower.is_alive()]

    def stop_job(self, job: Job) -> None:
        if job.follower.is_alive() and _signal_group(job.group, signal.SIGTERM):
            job.follower.join(GRACE_SECONDS)
        self._reaper.end_all([job.group])
        job.follower.join(GRACE_SECONDS)

    def stop_jobs(self) -> None:
        self._reaper.end_all(job.group for job in self._jobs)
        for job in self._jobs:
            job.follower.join(GRACE_SECONDS)

    def close(self) -> None:
        self._reaper.close()
        for job in self._jobs:
            job.follower.join(GRACE_SECONDS)

    def _stops_a_job(self, command: str) -> bool:
        """Whether the command does nothing but signal a live job, which srt would not let it reach."""
        found = re.fullmatch(r"kill(?: -[A-Z0-9]+)? -- -([0-9]+)", command.strip())
        return any(found and job.group == int(found[1]) and self._reaper.watches(job.group) for job in self._jobs)

    def _spawn(
        self, command: str, variables: Mapping[str, str], confined: bool = True, is_job: bool = False
    ) -> subprocess.Popen[bytes]:
        mounts = [*self._mounts, "--chdir", str(self.cwd)] if self._mounts else []
        if self._secrets:
            self._secrets.notice(word for word in re.findall(r"[\w./~-]+", command) if ".env" in word)
        environment = self.environment | {"TMPDIR": self.sandbox.temporary} | activation(self._location)
        cwd = self.root if mounts else self.cwd
        launch = Launch([self._program, "-c", command], cwd, environment | dict(variables), mounts, is_job)
        try:
            self._reaper.start()
            process = self.sandbox.start(launch, self._has_credentials) if confined else launch.start()
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            raise ToolError(f"The command could not start: {error}.") from None
        self._reaper.watch(process.pid)
        return process

    def _finish(self, process: subprocess.Popen[bytes], capture: Capture) -> None:
        assert process.stdout
        if _signal_group(process.pid, signal.SIGTERM):  # it gets a chance to remove lock files and the like
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(GRACE_SECONDS)
        self._reaper.end(process.pid)
        process.wait()
        deadline = time.monotonic() + GRACE_SECONDS
        while time.monotonic() < deadline and _read(process, capture, 0):
            pass
        process.stdout.close()
        capture.close()


def _follow(
    process: subprocess.Popen[bytes], capture: Capture, deadline: float, on_output: Callable[[str], None]
) -> Exit:
    # The shell's exit ends the command, not the end of the output, which a stray child could hold open for ever.
    while process.poll() is None:
        cancelling.check()
        if time.monotonic() > deadline:
            return Exit(None)
        data = _read(process, capture, POLL_SECONDS)
        if data:
            on_output(capture.tail)
        elif data is not None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(POLL_SECONDS)
    code = process.returncode
    return Exit(128 - code if code < 0 else code, _signal_group(process.pid, 0))


def _read(process: subprocess.Popen[bytes], capture: Capture, seconds: float) -> bytes | None:
    """Feeds the next output to the capture and returns it: None if nothing came in time, and empty at the end."""
    assert process.stdout
    if not select.select([process.stdout], [], [], seconds)[0]:
        return None
    data = os.read(process.stdout.fileno(), 1 << 16)
    capture.feed(data)
    return data


def _signal_group(group: int, number: int) -> bool:
    try:
        os.killpg(group, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True
