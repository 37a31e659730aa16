"""Names the branch that is checked out."""

from contextlib import suppress

from hicode.workspace.location import Location


def current_branch(location: Location) -> str:
    """Returns the branch, a detached commit's short id, or "". It runs no program, so a footer may ask often."""
    with suppress(OSError, IndexError):
        head = (location.git_folders[0] / "HEAD").read_text(errors="replace").strip()
        name = head.removeprefix("ref: refs/heads/") if head.startswith("ref: ") else head[:7]
        return "" if name == ".invalid" else name  # a repository with a reftable keeps the name elsewhere
    return ""
