"""Bubblewrap, which shows a command its own view of Linux's files."""

import os
import shutil
import subprocess

from hicode.workspace.process.confining.kind import Kind, Launch, Limits


class Bubblewrap(Kind):
    name = "bubblewrap"

    def start(self, launch: Launch, limits: Limits) -> subprocess.Popen[bytes]:
        arguments = _base(without_network=limits.hosts is not None)
        for path in limits.writable:
            arguments += ["--bind-try", str(path), str(path)]
        arguments += launch.mounts
        for path in limits.guarded:
            arguments += ["--ro-bind-try", str(path), str(path)]
        return launch.behind(*arguments, *_hiding(limits), "--").start()


def works(without_network: bool) -> bool:
    command = [*_base(without_network), "--", "true"]
    try:
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0
    except OSError:
        return False


def only_mounted(launch: Launch) -> Launch:
    """Returns the launch with its mounts, if it has any, and no limits."""
    return launch.behind(_program(), "--dev-bind", "/", "/", *launch.mounts, "--") if launch.mounts else launch


def _program() -> str:
    return shutil.which("bwrap") or "bwrap"


def _base(without_network: bool) -> list[str]:
    network = ["--unshare-net"] if without_network else []
    return [_program(), "--ro-bind", "/", "/", "--dev", "/dev", "--cap-drop", "ALL", *network]


def _hiding(limits: Limits) -> list[str]:
    """Returns the arguments that make hidden paths look empty.

    Programs that merely try a store of credentials take that better than an error.
    """
    arguments = []
    for store in limits.hidden:
        if not store.is_dir():
            arguments += ["--dev-bind", os.devnull, str(store)]
            continue
        arguments += ["--tmpfs", str(store)]
        for path in limits.revealed:
            arguments += ["--ro-bind-try", str(path), str(path)] if path.is_relative_to(store) else []
        arguments += ["--remount-ro", str(store)]
    return arguments
