"""Decides what commands may write, read and reach, and which kind of sandbox holds them to it."""

import contextlib
import copy
import os
import re
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from hicode.errors import UsageError
from hicode.settings import Settings
from hicode.workspace.credentials import Credentials
from hicode.workspace.location import Location
from hicode.workspace.moving_in.homes import claude_home
from hicode.workspace.process.activation import outside_environments
from hicode.workspace.process.caches import caches, temporary_folders
from hicode.workspace.process.commands import parts_of, writes_git_config
from hicode.workspace.process.confining import bubblewrap, landlock, srt
from hicode.workspace.process.confining.kind import Kind, Launch, Limits, probe

_NO_CREDENTIALS = re.compile(
    r"\.(ssh|aws|gnupg|kube|netrc)\b|\(publickey|Host key verification|could not read Username|locate credentials"
    r"|gh auth login|failed to sign|401 (Unauthorized|Client Error)"
)
_NO_NETWORK = re.compile(
    r"Network is unreachable|name resolution|resolve host|Connection refused|to connect|EAI_AGAIN|ENOTFOUND"
    r"|network allowlist|[Tt]unnel.* (failed|error)|403 Forbidden"
)
_bubblewrap_works = bubblewrap.works


@dataclass
class Access:
    """The reasons for which the model may only look."""

    always: bool = False  # --read-only
    planning: bool = False  # plan mode, which the user may switch at any time
    for_this_turn: bool = False  # as in a review


class _Choice:
    """The kind of sandbox for a session and its children. It is probed once, when it is first needed."""

    def __init__(self, settings: Settings, root: Path) -> None:
        self._settings, self._root = settings, root
        self._probing = threading.Lock()
        self.failure: str | None = None  # None until the probe has run
        if settings.allowed_hosts and not self.candidate:
            raise UsageError(f"allowed_hosts needs the srt sandbox. Leave it on, and install it: {srt.INSTALL}")
        if settings.no_network and not (self.candidate and self.candidate.can_cut_network):
            raise UsageError("--no-network needs the bubblewrap or srt sandbox. Leave it on, and see `hicode doctor`.")

    @cached_property
    def candidate(self) -> Kind | None:
        if self._settings.no_sandbox:
            return None
        if not self._settings.allowed_hosts:
            if _bubblewrap_works(self._settings.no_network):
                return bubblewrap.Bubblewrap()
            if landlock.available():
                return landlock.Landlock()
        runtime = srt.Srt(self._root)
        return runtime if runtime.program else None

    def trusted(self, hosts: Sequence[str] | None, warn: Callable[[str], None]) -> Kind | None:
        why = ""
        with self._probing:
            if (kind := self.candidate) and self.failure is None:
                # The root is named so that a kind that cannot take its path fails here, and not at each command.
                why = probe(kind, Limits([], guarded=[self._root], hosts=hosts))
                self.failure = why and f"The {kind.name} sandbox failed its probe: {why}."
        if why:
            warn(
                f"{self.failure} {'Each command is asked, or needs --yes' if hosts is None else 'No command can run'}."
            )
        return None if self.failure else kind

    def close(self) -> None:
        if self.failure is not None and self.candidate:
            self.candidate.close()


class Sandbox:
    """The limits that commands run under. Except with Landlock, `guarded` folders stay read-only in writable ones."""

    def __init__(
        self,
        location: Location,
        settings: Settings,
        guarded: Sequence[Path] = (),
        warn: Callable[[str], None] = lambda text: None,
    ) -> None:
        self._location = location
        self._settings = settings
        self._guarded = guarded
        self._credentials = Credentials(location.root, settings.reveal)
        self._hosts = () if settings.no_network else settings.allowed_hosts or None
        self._choice = _Choice(settings, location.root)
        self.warn = warn  # called in whichever thread first needs the sandbox
        self._is_a_childs = False
        self.access = Access(always=settings.read_only)
        self._own_temporary: str | None = None
        self._always_writable: list[Path] = []

    def for_a_child(self) -> "Sandbox":
        """Returns a read-only sandbox with a temporary folder of its own. Builds can still use their caches."""
        other = copy.copy(self)
        other.access, other._own_temporary, other._is_a_childs = Access(always=True), None, True
        shared = {path.resolve() for path in caches(self._location)}
        other._always_writable = [path for path in self.writable if path in shared]
        return other

    def pinned(self) -> "Sandbox":
        """Returns this sandbox with the access that it has now, whatever mode or turn comes next."""
        _ = self.temporary  # made now, so that the two share it and this one removes it
        other = copy.copy(self)
        other.access = copy.copy(self.access)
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

    @property
    def kind(self) -> str | None:
        """The name of the kind that confines commands. The first look waits for its probe."""
        return self._trusted.name if self._trusted else None

    @property
    def expected_kind(self) -> str | None:
        """The same without waiting, for showing only: the probe may yet fail."""
        return self._choice.candidate.name if self._choice.candidate and not self._choice.failure else None

    @property
    def _trusted(self) -> Kind | None:
        return self._choice.trusted(self._hosts, self.warn)

    @property
    def writable(self) -> list[Path]:
        return [Path(self.temporary), *self._always_writable] if self.read_only else self._usually_writable

    @cached_property
    def _usually_writable(self) -> list[Path]:
        chosen = [self._location.root / os.path.expanduser(path) for path in self._settings.writable]
        builds = [*caches(self._location), *outside_environments(self._location)]
        for cache in [*builds, *chosen]:
            with contextlib.suppress(OSError):
                cache.mkdir(parents=True, exist_ok=True)
        temporary = [*temporary_folders(), Path(self.temporary)]
        paths = [*temporary, *builds, *chosen, self._location.root, *self._location.git_folders]
        return sorted({path.resolve() for path in paths if path.exists()})

    @cached_property
    def can_mount(self) -> bool:
        """Whether a command can be shown another folder at the workspace's path."""
        return self.kind == "bubblewrap" or (self._settings.no_sandbox and _bubblewrap_works(False))

    def start(self, launch: Launch, has_credentials: bool) -> subprocess.Popen[bytes]:
        """Starts a process within the limits, or raises OSError."""
        if not (kind := self._trusted):
            if self._hosts is not None:
                raise OSError(f"{self._choice.failure} Nothing else can limit the network")
            return bubblewrap.only_mounted(launch).start()
        hidden = [] if has_credentials else self._hidden_stores()
        revealed = [path for path in self._credentials.revealed if os.path.exists(path)]
        guarded = self._never_writable if kind.can_guard else []
        return kind.start(launch, Limits(self.writable, guarded, hidden, revealed, self._hosts))

    def _hidden_stores(self) -> list[Path]:
        return [path for path in self._credentials.hidden if os.path.exists(path)]

    @cached_property
    def _never_writable(self) -> list[Path]:
        return [
            *(path for path in self._guarded if not self._location.root.is_relative_to(path)),
            *self._git_controls(),
            *self._personal_rules(),
        ]

    def foresee(self, command: str) -> str:
        """Returns what part of a command is known not to work here, to be said before it runs."""
        writes_config = "git" in command and any(map(writes_git_config, parts_of(command) or ()))
        if writes_config and self._trusted and self._trusted.can_guard:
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

    def refused_a_write(self, output: str) -> bool:
        """Whether a command's output reads as if the sandbox had blocked a write."""
        return bool(self._trusted and re.search(f"{self._trusted.refusal}|could not (write|lock) config", output))

    def explain(self, output: str) -> str:
        """Returns a hint if the sandbox seems to be behind an error, since the error itself does not say so."""
        if self.kind == "srt" and re.search(r"kill: .*(No such process|not permitted)", output):
            return "[sandbox: a command cannot signal another. To stop a job, run its `kill -- -N` with nothing else]"
        if self.refused_a_write(output):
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
        if self._hosts and _NO_NETWORK.search(output):
            return "[sandbox: only listed hosts can be reached. The user can add one to the `allowed_hosts` setting]"
        return ""

    def close(self) -> None:
        if self._own_temporary:
            shutil.rmtree(self._own_temporary, ignore_errors=True)
        if not self._is_a_childs:
            self._choice.close()

    def _personal_rules(self) -> list[Path]:
        """Returns the file of the user's rules and hooks, whose folder they may make writable for a hook's log."""
        path = (claude_home() / "settings.json").resolve()
        return [] if path.is_relative_to(self._location.root) else [path]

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
