"""The folders outside the workspace that builds write to."""

import contextlib
import os
import shutil
import sys
from pathlib import Path

from hicode.workspace.location import Location
from hicode.workspace.process.activation import poetry_cache

_DARWIN_USER_TEMP_DIR, _DARWIN_USER_CACHE_DIR = 65537, 65538


def temporary_folders() -> list[Path]:
    """Returns the system's temporary folders. Apple's programs use the user's two, whatever TMPDIR says."""
    names: list[str | None] = ["/tmp", "/var/tmp"]
    if sys.platform == "darwin":
        with contextlib.suppress(OSError, ValueError):
            names += map(os.confstr, (_DARWIN_USER_TEMP_DIR, _DARWIN_USER_CACHE_DIR))
    return [Path(name) for name in names if name]


def caches(location: Location) -> list[Path]:
    """Returns the caches of the installed build tools.

    All of ~/.cache or ~/.cargo would be too much: programs are run from there.
    """

    def place(variable: str, default: Path) -> Path:
        return Path(os.environ.get(variable, "").partition(os.pathsep)[0] or default)

    home = Path.home()
    cache, cargo = place("XDG_CACHE_HOME", home / ".cache"), place("CARGO_HOME", home / ".cargo")
    go = place("GOPATH", home / "go") / "pkg"
    data = place("XDG_DATA_HOME", home / ".local/share")
    is_mac = sys.platform == "darwin"
    native = home / "Library/Caches" if is_mac else cache
    pnpm = place("PNPM_HOME", place("XDG_DATA_HOME", home / "Library" if is_mac else data) / "pnpm")
    berry = place("YARN_GLOBAL_FOLDER", data / "yarn/berry" if "XDG_DATA_HOME" in os.environ else home / ".yarn/berry")
    gradle = place("GRADLE_USER_HOME", home / ".gradle")
    by_program = {
        "pip": [place("PIP_CACHE_DIR", native / "pip")],
        "uv": [place("UV_CACHE_DIR", cache / "uv")],
        "npm": [place("npm_config_cache", home / ".npm")],
        "poetry": [poetry_cache() / "cache", poetry_cache() / "artifacts"],
        "pnpm": [pnpm / "store", place("XDG_CACHE_HOME", native) / "pnpm"],
        "yarn": [place("YARN_CACHE_FOLDER", native / ("Yarn" if is_mac else "yarn")), berry],
        "cargo": [cargo / "registry", cargo / "git"],
        "go": [place("GOCACHE", native / "go-build"), place("GOMODCACHE", go / "mod"), go / "sumdb"],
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
