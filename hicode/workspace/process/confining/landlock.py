"""Landlock, the Linux kernel's own way for a process to give up writing outside some folders, and reading others."""

import contextlib
import ctypes
import os
import struct
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hicode.workspace.process.confining.kind import Kind, Launch, Limits

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_NO_NEW_PRIVILEGES = 38
_PATH_BENEATH = 1
_WRITE_FILE, _READ_FILE, _TRUNCATE = 1 << 1, 1 << 2, 1 << 14
_MAKE_DEVICES = 1 << 6 | 1 << 11
_WRITES = _WRITE_FILE | sum(1 << bit for bit in range(4, 15))  # remove, make, move and truncate
_LEAST_VERSION = 3  # Linux 6.2; before it, any file could still be truncated
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts", "/dev/shm")


def available() -> bool:
    return sys.platform == "linux" and int(ctypes.CDLL(None).syscall(_CREATE_RULESET, None, 0, 1)) >= _LEAST_VERSION


class Landlock(Kind):
    name = "landlock"
    refusal = f"{Kind.refusal}|Permission denied|EACCES"
    can_guard = can_cut_network = False

    def start(self, launch: Launch, limits: Limits) -> subprocess.Popen[bytes]:
        # Landlock binds one thread and what it starts. A thread that then ends spares the full fork of `preexec_fn`.
        with ThreadPoolExecutor(1, "landlock") as thread:
            thread.submit(_confine_this_thread, limits).result()
            return thread.submit(launch.start).result()


def _confine_this_thread(limits: Limits) -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    syscall, prctl = libc.syscall, libc.prctl
    # What is made in a writable folder must be readable, so nothing there can be hidden.
    hidden = [path for path in limits.hidden if not any(map(path.is_relative_to, limits.writable))]
    ruleset = _checked(syscall(_CREATE_RULESET, struct.pack("Q", _WRITES | _READ_FILE), 8, 0))

    def allow(path: Path, access: int) -> None:
        with contextlib.suppress(FileNotFoundError, PermissionError):
            descriptor = os.open(path, getattr(os, "O_PATH", 0))
            result = syscall(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", access, descriptor), 0)
            os.close(descriptor)
            _checked(result)

    try:
        for path in [*limits.writable, *map(Path, _DEVICES)]:
            allow(path, _WRITES & ~_MAKE_DEVICES if path.is_dir() else _WRITE_FILE | _TRUNCATE)
        for path in [*_all_but(hidden, Path("/")), *limits.revealed]:
            allow(path, _READ_FILE)
        _checked(prctl(_NO_NEW_PRIVILEGES, 1, 0, 0, 0))
        _checked(syscall(_RESTRICT_SELF, ruleset, 0))
    finally:
        os.close(ruleset)


def _all_but(hidden: Sequence[Path], folder: Path) -> list[Path]:
    """Returns paths that cover all of a folder except the hidden ones.

    Landlock can only allow, so to hide a path is to allow all that lies beside it and beside its parents.
    """
    if folder in hidden:
        return []
    inside = [path for path in hidden if path.parts[: len(folder.parts)] == folder.parts]
    if not inside or not os.access(folder, os.R_OK):
        return [folder]
    return [path for entry in folder.iterdir() if not os.path.islink(entry) for path in _all_but(inside, entry)]


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), f"Landlock: {os.strerror(ctypes.get_errno())}")
    return result
