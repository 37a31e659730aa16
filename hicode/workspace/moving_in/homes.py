"""Where other agents keep their files."""

import os
from pathlib import Path

from hicode.workspace.location import Location

MOST_FOLDERS = 500


def claude_home() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")


def codex_home() -> Path:
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")


def main_checkout(location: Location) -> Path:
    """Returns the checkout that a linked work tree was added to, or else the root."""
    own, shared = location.git_folders or (location.root, location.root)
    return shared.parent if own != shared and shared.name == ".git" else location.root


def shown(path: Path, location: Location) -> str:
    """Returns a path as the user would write it."""
    is_at_home = path.is_relative_to(Path.home()) and not path.is_relative_to(location.root)
    return f"~/{path.relative_to(Path.home())}" if is_at_home else location.shown(path)


def files_below(top: Path) -> list[Path]:
    """Lists the files in a folder and in those below it, following links, but not in a circle."""
    found, seen = list[Path](), set[str]()
    for folder, inner, names in os.walk(top, followlinks=True):
        if os.path.realpath(folder) in seen or len(seen) == MOST_FOLDERS:
            inner.clear()
            continue
        seen.add(os.path.realpath(folder))
        inner[:] = sorted(name for name in inner if name[0] != "." and name not in ("node_modules", "__pycache__"))
        found += filter(os.path.isfile, (Path(folder, name) for name in sorted(names)))
    return found


def markdown_below(top: Path) -> list[Path]:
    return [path for path in files_below(top) if path.suffix == ".md"]
