"""Confines what commands can write and read: with bubblewrap where it works, else with Landlock."""

import contextlib
import copy
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from hicode.errors import UsageError
from hicode.settings import Settings
from hicode.workspace.credentials import Credentials
from hicode.workspace.location import Location
from hicode.workspace.process import landlock
from hicode.workspace.process.activation import outside_environments, poetry_cache
from hicode.workspace.process.commands import parts_of, writes_git_config

_BASE = ["--ro-bind", "/", "/", "--dev", "/dev", "--cap-drop", "ALL"]
_NO_WRITE = r"[Rr]ead-only file system|EROFS|could not (write|lock) config"
_NO_CREDENTIALS = re.compile(
    r"\.(ssh|aws|gnupg|kube|netrc)\b|\(publickey|Host key verification|could not read Username|locate credentials"
    r"|gh auth login|failed to sign|401 (Unauthorized|Client Error)"
)
_NO_NETWORK = re.compile(r"Network is unreachable|name resolution|resolve host|Connection refused|to connect|EAI_AGAIN")


@dataclass
class Access:
    """The reasons for which the model may only look."""

    always: bool = False  # --read-only
    planning: bool = False  # plan mode, which the user may switch at any time
    for_this_turn: bool = False  # as in a review


class Sandbox:
    """The limits that commands run under. With bubblewrap, `guarded` folders stay read-only inside writable ones."""

    def __init__(self, location: Location, settings: Settings, guarded: Sequence[Path] = ()) -> None:
        self._location = location
        self._settings = settings
        self._guarded = guarded
        self._credentials = Credentials(location.root, settings.reveal)
        if settings.no_network and self.kind != "bubblewrap":
            raise UsageError("--no-network needs the bubblewrap sandbox. Leave it on, and see `hicode doctor`.")
        self.access = Access(always=settings.read_only)
        self._own_temporary: str | None = None
        self._always_writable: list[Path] = []

    def for_a_child(self) -> "Sandbox":
        """Returns a read-only sandbox with a temporary folder of its own. Builds can still use their caches."""
        other = copy.copy(self)
        other.access, other._own_temporary = Access(always=True), None
        caches = {path.resolve() for path in _caches(self._location)}
        other._always_writable = [path for path in self.writable if path in caches]
        return other

    @property
    def read_only(self) -> bool:
        return self.access.always or self.access.planning or self.access.for_this_turn

    @property
    def temporary(self) -> str:
        """The commands' temporary folder. A read-only run gets one of its own, since the workspace may lie in /tmp."""
        if not self.read_only:
            return tempfile.gettempdir()
        self._own_temporary = self._own_temporary or tempfile.mkdtemp(prefix="hicode-")
        return self._own_temporary

    @cached_property
    def kind(self) -> Literal["bubblewrap", "landlock"] | None:
        if self._settings.no_sandbox:
            return None
        if _bubblewrap_works(self._settings.no_network):
            return "bubblewrap"
        return "landlock" if landlock.available() else None

    @property
    def writable(self) -> list[Path]:
        return [Path(self.temporary), *self._always_writable] if self.read_only else self._usually_writable

    @cached_property
    def _usually_writable(self) -> list[Path]:
        chosen = [self._location.root / os.path.expanduser(path) for path in self._settings.writable]
        caches = [*_caches(self._location), *outside_environments(self._location)]
        for cache in [*caches, *chosen]:
            with contextlib.suppress(OSError):
                cache.mkdir(parents=True, exist_ok=True)
        temporary = map(Path, ("/tmp", "/var/tmp", self.temporary))
        paths = [*temporary, *caches, *chosen, self._location.root, *self._location.git_folders]
        return sorted({path.resolve() for path in paths if path.exists()})

    @cached_property
    def can_mount(self) -> bool:
        """Whether a command can be shown another folder at the workspace's path."""
        return self.kind == "bubblewrap" or (self._settings.no_sandbox and _bubblewrap_works(False))

    def prefix(self, mounts: Sequence[str] = (), has_credentials: bool = False) -> list[str]:
        """Returns the arguments that go before a command to confine it. `mounts` are bubblewrap's own arguments."""
        program = shutil.which("bwrap") or "bwrap"
        if self.kind != "bubblewrap":
            return [program, "--dev-bind", "/", "/", *mounts, "--"] if mounts else []
        arguments = [program, *_base_arguments(self._settings.no_network)]
        for path in self.writable:
            arguments += ["--bind-try", str(path), str(path)]
        arguments += mounts
        for path in self._never_writable:
            arguments += ["--ro-bind-try", str(path), str(path)]
        return [*arguments, *([] if has_credentials else self._hiding_arguments()), "--"]

    def _hidden_stores(self) -> list[Path]:
        return [path for path in self._credentials.hidden if os.path.exists(path)]

    def _hiding_arguments(self) -> list[str]:
        """Returns bubblewrap's arguments that make the stores of credentials look empty.

        Programs that merely try a store take that better than an error.
        """
        arguments = []
        for store in self._hidden_stores():
            if not store.is_dir():
                arguments += ["--dev-bind", os.devnull, str(store)]
                continue
            arguments += ["--tmpfs", str(store)]
            for path in self._credentials.revealed:
                arguments += ["--ro-bind-try", str(path), str(path)] if path.is_relative_to(store) else []
            arguments += ["--remount-ro", str(store)]
        return arguments

    @cached_property
    def _never_writable(self) -> list[Path]:
        return [
            *(path for path in self._guarded if not self._location.root.is_relative_to(path)),
            *self._git_controls(),
        ]

    def before_exec(self, has_credentials: bool) -> contextlib.AbstractContextManager[Callable[[], None] | None]:
        if self.kind != "landlock":
            return contextlib.nullcontext()
        revealed = [path for path in self._credentials.revealed if os.path.exists(path)]
        return landlock.confinement(self.writable, [] if has_credentials else self._hidden_stores(), revealed)

    def foresee(self, command: str) -> str:
        """Returns what part of a command is known not to work here, to be said before it runs."""
        if self.kind == "bubblewrap" and "git" in command and any(map(writes_git_config, parts_of(command) or ())):
            return (
                "the sandbox keeps git's config read-only, so git will print an error and store no upstream, remote "
                "or setting, though a push still goes through. To store one, run the command yourself"
            )
        return ""

    def explain_credentials(self, command: str, output: str) -> str:
        """Returns a hint for the model if a command seems to have failed for want of hidden credentials."""
        if self.kind and _NO_CREDENTIALS.search(f"{command}\n{output}") and self._hidden_stores():
            return (
                "[sandbox: stores of credentials such as ~/.ssh are hidden, except from git and publishing commands "
                "on a line of their own. The user can allow a path with the `reveal` setting]"
            )
        return ""

    def explain(self, output: str) -> str:
        """Returns a hint if the sandbox seems to be behind an error, since the error itself does not say so."""
        refusal = f"{_NO_WRITE}|Permission denied|EACCES" if self.kind == "landlock" else _NO_WRITE
        if self.kind and re.search(refusal, output):
            if self.read_only:
                return "[sandbox: this run is read-only; only $TMPDIR can be written]"
            if "set up to track" in output or "upstream branch configuration" in output:
                return (
                    "[sandbox: git's config is read-only, so no upstream was stored, whatever git says. The rest is "
                    "not affected. Name the remote and the branch when you push or pull, and tell the user]"
                )
            return (
                "[sandbox: writes outside the workspace, temporary folders and caches, and to git's hooks and config, "
                "are blocked. The user can allow a folder with the `writable` setting, or pass --no-sandbox]"
            )
        if self._settings.no_network and _NO_NETWORK.search(output):
            return "[sandbox: the network is cut off. The user can allow it by leaving out --no-network]"
        return ""

    def close(self) -> None:
        if self._own_temporary:
            shutil.rmtree(self._own_temporary, ignore_errors=True)

    def _git_controls(self) -> list[Path]:
        """Returns the paths through which git could be made to run a program later, outside the sandbox."""
        folders = set(self._location.git_folders)
        folders |= {
            head.parent for folder in folders for depth in ("*", "*/*") for head in folder.glob(f"modules/{depth}/HEAD")
        }
        if self._location.git_folders and not self._settings.read_only:
            with contextlib.suppress(OSError):  # only what exists can be made read-only
                (self._location.git_folders[-1] / "hooks").mkdir(exist_ok=True)
        paths = [folder / name for folder in folders for name in ("hooks", "config", "config.worktree", "commondir")]
        pointer = self._location.root / ".git"
        return [path.resolve() for path in sorted(paths)] + ([pointer] if pointer.is_file() else [])


def _base_arguments(without_network: bool) -> list[str]:
    return [*_BASE, "--unshare-net"] if without_network else _BASE


def _bubblewrap_works(without_network: bool) -> bool:
    command = ["bwrap", *_base_arguments(without_network), "--", "true"]
    try:
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0
    except OSError:
        return False


def _caches(location: Location) -> list[Path]:
    """Returns the caches of the installed build tools.

    All of ~/.cache or ~/.cargo would be too much: programs are run from there.
    """

    def place(variable: str, default: Path) -> Path:
        return Path(os.environ.get(variable, "").partition(os.pathsep)[0] or default)

    home = Path.home()
    cache, cargo = place("XDG_CACHE_HOME", home / ".cache"), place("CARGO_HOME", home / ".cargo")
    go = place("GOPATH", home / "go") / "pkg"
    data = place("XDG_DATA_HOME", home / ".local/share")
    berry = place("YARN_GLOBAL_FOLDER", data / "yarn/berry" if "XDG_DATA_HOME" in os.environ else home / ".yarn/berry")
    gradle = place("GRADLE_USER_HOME", home / ".gradle")
    by_program = {
        "pip": [place("PIP_CACHE_DIR", cache / "pip")],
        "uv": [place("UV_CACHE_DIR", cache / "uv")],
        "npm": [place("npm_config_cache", home / ".npm")],
        "poetry": [poetry_cache() / "cache", poetry_cache() / "artifacts"],
        "pnpm": [place("PNPM_HOME", data / "pnpm") / "store", cache / "pnpm"],
        "yarn": [place("YARN_CACHE_FOLDER", cache / "yarn"), berry],
        "cargo": [cargo / "registry", cargo / "git"],
        "go": [place("GOCACHE", cache / "go-build"), place("GOMODCACHE", go / "mod"), go / "sumdb"],
    }
    by_file = {
        "pom.xml": [home / ".m2/repository", home / ".m2/wrapper"],
        "gradlew": [gradle / name for name in ("caches", "wrapper", "daemon", "native", ".tmp")],
    }
    found = [path for program, paths in by_program.items() if shutil.which(program) for path in paths]
    for name, paths in by_file.items():
        if any((folder / name).is_file() for folder in location.folders()):
            found += paths
    return [path for path in found if path.is_absolute()]
