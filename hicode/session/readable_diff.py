"""The changes as a model may see them."""

from collections.abc import Collection

from hicode.session.context import Context


def readable_diff(
    context: Context, paths: Collection[str] | None = None, start: int | None = None, without: Collection[str] = ()
) -> str:
    """Returns `Changes.patch` as text, without the files that the user's rules keep from being read."""
    files, changes = context.files, context.changes
    wanted = [edit.path for edit in changes.for_git(start) if paths is None or edit.path in paths]
    readable = {path for path in wanted if path not in without and not files.is_withheld(files.location.root / path)}
    return changes.patch(readable, binary=False, start=start).decode(errors="replace")
