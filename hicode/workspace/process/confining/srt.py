"""Anthropic's sandbox-runtime, which uses Seatbelt on macOS and bubblewrap on Linux, and can filter hosts."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

from hicode.workspace.process.confining.kind import Kind, Launch, Limits

INSTALL = "npm install -g @anthropic-ai/sandbox-runtime"
# srt lets every command write to these unless it is told otherwise.
_ITS_OWN_FOLDERS = ("/tmp/claude", "~/.npm/_logs", "~/.claude/debug")
# macOS's services for looking up names and proxies, and for checking certificates.
_NETWORK_SERVICES = ("com.apple.dnssd.service", "com.apple.SystemConfiguration.*", "com.apple.trustd.agent")
# These would steer srt itself, which runs outside the sandbox, so the command gets them only once it is inside.
_SET_INSIDE = ("PATH", "TMPDIR", "NODE_OPTIONS")


class Srt(Kind):
    name = "srt"
    refusal = f"{Kind.refusal}|Operation not permitted|EPERM"

    def __init__(self, root: Path) -> None:
        # Commands can write to the workspace, so no program that runs outside the sandbox may come from there.
        folders = [each for each in os.get_exec_path() if os.path.isabs(each)]
        self._path = os.pathsep.join(each for each in folders if not Path(each).resolve().is_relative_to(root))
        self.program = shutil.which("srt", path=self._path)

    def start(self, launch: Launch, limits: Limits) -> subprocess.Popen[bytes]:
        if launch.is_job:  # on Linux, srt ends all that a command has started as soon as the command exits
            launch = launch.behind("bash", "-o", "pipefail", "-c", '"$@" 2>&1 | cat', "job")
        environment = dict(launch.environment)
        inside = [f"{name}={environment.pop(name)}" for name in _SET_INSIDE if name in environment]
        line = shlex.join(["env", "-u", "HICODE_LINE", *inside, *launch.arguments])
        environment |= {"PATH": self._path, "TMPDIR": str(self._folder)}
        environment["HICODE_LINE"] = f"cd {shlex.quote(str(launch.cwd))} && exec {line}"
        configuration = json.dumps(configuration_for(limits, self._folder))
        arguments = ["node", str(Path(__file__).with_suffix(".mjs")), self._library.as_uri(), configuration]
        return Launch(arguments, self._folder, environment).start()

    def close(self) -> None:
        if "_folder" in vars(self):
            shutil.rmtree(self._folder, ignore_errors=True)

    @cached_property
    def _library(self) -> Path:
        library = Path(self.program or "srt").resolve().with_name("index.js")
        if not library.is_file():
            raise OSError(f"{self.program} is not npm's link into sandbox-runtime. Run `{INSTALL}`")
        return library

    @cached_property
    def _folder(self) -> Path:
        """Where srt runs and keeps its sockets, whose paths must be short.

        srt locks names such as .vscode and .gitmodules below the folder that it runs in, and on Linux puts empty files
        in their place. In the workspace that would break a checkout, and git and checkpoints would see those files.
        """
        return Path(tempfile.mkdtemp(prefix="hicode-srt-", dir="/tmp")).resolve()


def configuration_for(limits: Limits, folder: Path) -> dict[str, Any]:
    """Returns srt's settings for these limits, when it runs in `folder`."""
    unasked = [
        path
        for path in (Path(name).expanduser().resolve() for name in _ITS_OWN_FOLDERS)
        if not any(path.is_relative_to(each) or each.is_relative_to(path) for each in limits.writable)
    ]
    # On Linux a missing path would get an empty file in its place, and an empty .git/commondir breaks git.
    guarded = [path for path in [*limits.guarded, *unasked, folder] if sys.platform == "darwin" or path.exists()]
    is_cut_off = limits.hosts is not None and not limits.hosts
    return {
        "filesystem": {
            "allowWrite": _literal(limits.writable),
            "denyWrite": _literal(guarded),
            "denyRead": _literal(limits.hidden),
            "allowRead": _literal(limits.revealed),
        },
        "network": {
            **({} if limits.hosts is None else {"allowedDomains": list(limits.hosts)}),
            "deniedDomains": [],
            "allowLocalBinding": True,  # tests start servers
            "allowAllUnixSockets": True,
            "allowMachLookup": ["com.apple.FSEvents", *(() if is_cut_off else _NETWORK_SERVICES)],
        },
        "allowPty": True,
    }


def _literal(paths: Iterable[Path]) -> list[str]:
    """Returns the real paths, which is what macOS compares: /tmp and /var are links into /private there."""
    names = [os.path.realpath(path) for path in paths]
    for name in names:
        if re.search(r"[][*?]", name):
            raise OSError(f"srt would take {name} for a pattern. Use a path without *, ?, [ or ]")
    return names
