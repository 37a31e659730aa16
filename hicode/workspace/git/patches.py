"""Makes patches, trees and merges from what a store holds. The `store` of each function must have no index."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from hicode.events import Edit
from hicode.workspace.git.program import Git, GitError, nul_separated

LARGEST_COMPARED = 4 << 20
EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"


def patch_of(store: Git, edits: Sequence[Edit], binary: bool) -> bytes:
    """Returns the patch of edits, of which each file has one.

    A very large file counts as binary, since git would need many times its size to compare it.
    """
    large = _large_paths(store, edits) if edits and binary else set()  # for such a patch git ignores its own threshold
    small = [edit for edit in edits if edit.path not in large]
    rest = _patch(store, small, binary, f"core.bigFileThreshold={LARGEST_COMPARED}")
    return rest + _patch(store, [edit for edit in edits if edit.path in large], binary, "diff.default.binary=true")


def tree_of(store: Git, base: str | None, states: Mapping[str, str | None]) -> str:
    """Returns the tree `base`, or an empty one, with these files in these states."""
    entries = [f"{state or '0 ' + '0' * 40}\t{path}" for path, state in states.items()]
    with tempfile.TemporaryDirectory() as folder:
        index = os.path.join(folder, "index")
        if base:
            store("read-tree", base, GIT_INDEX_FILE=index)
        store("update-index", "-z", "--index-info", stdin=nul_separated(entries), GIT_INDEX_FILE=index)
        return store.line("write-tree", GIT_INDEX_FILE=index)


def merged(store: Git, onto: str, before: str, after: str) -> str | None:
    """Returns the state `onto` with the change from `before` to `after`, or None if git cannot merge them."""
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("onto", "before", "after")]
        try:
            for file, state in zip(files, (onto, before, after), strict=True):
                file.write_bytes(store("cat-file", "blob", state.split()[1]))
            content = store("merge-file", "-p", "-q", *map(str, files))
            return f"{after.split()[0]} {store.line('hash-object', '-w', '--stdin', stdin=content)}"
        except GitError:
            return None


def _large_paths(store: Git, edits: Sequence[Edit]) -> set[str]:
    blobs = [(edit.path, state.split()[1]) for edit in edits for state in (edit.before, edit.after) if state]
    names = "".join(f"{blob}\n" for _, blob in blobs).encode()
    sizes = store.line("cat-file", "--batch-check=%(objectsize)", stdin=names).split("\n")
    return {
        path for (path, _), size in zip(blobs, sizes, strict=True) if size.isdigit() and int(size) > LARGEST_COMPARED
    }


def _patch(store: Git, edits: Sequence[Edit], binary: bool, setting: str) -> bytes:
    if not edits:
        return b""
    old = {f"old/{edit.path}": edit.before for edit in edits if edit.before}
    new = {f"new/{edit.path}": edit.after for edit in edits if edit.after}
    both = tree_of(store, None, old | new)
    trees = f"{both}:old" if old else EMPTY_TREE, f"{both}:new" if new else EMPTY_TREE
    return store("-c", setting, "diff-tree", "-r", *(["--binary"] if binary else ["-p", "-M100%"]), *trees, "--")
