"""Adds files to an index and its store, quickly however many they are."""

import hashlib
import os
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hicode.workspace.git.program import Git, nul_separated

MOST_LOOSE = 500
SHARE = 4000  # files for one process, which compares each with all that it has packed
_HEADER, _CHECKSUM = 12, 20  # bytes around an index's entries


def add_files(git: Git, index: Path, paths: Sequence[str]) -> None:
    """Stores the files as they are now. `index` is the one that `git` uses, and lies in the store."""
    if len(paths) <= SHARE or index.exists():
        _add(git, paths, are_many=len(paths) > MOST_LOOSE)
        return
    ordered, began = sorted(set(paths), key=os.fsencode), time.time()
    scratch = tempfile.TemporaryDirectory(prefix="tmp_", dir=index.parent / "objects")  # where git's gc tidies up
    with scratch as folder, ThreadPoolExecutor(os.cpu_count()) as pool:

        def index_from(start: int) -> bytes:
            own = Path(folder, str(start))
            _add(git, ordered[start : start + SHARE], are_many=True, GIT_INDEX_FILE=str(own), GIT_INDEX_VERSION="2")
            return own.read_bytes() if own.exists() else b""

        whole = Path(folder, "whole")
        whole.write_bytes(_joined(list(pool.map(index_from, range(0, len(ordered), SHARE)))))
        os.utime(whole, (began - 1, began - 1))  # git reads a file again if it is no older than the index
        git("update-index", "--index-version", "4", GIT_INDEX_FILE=str(whole))
        whole.replace(index)


def _add(git: Git, paths: Sequence[str], are_many: bool, **variables: str) -> None:
    # As "big" files they stream into one pack, which is far quicker than thousands of loose objects.
    packed = ["-c", "core.bigFileThreshold=1"] if are_many else []
    options = ("--add", "--remove", "--replace", "-z", "--stdin")
    # Without the padding, glibc hands zlib's buffers back to the system after each file, which triples the time.
    git(*packed, "update-index", *options, stdin=nul_separated(paths), MALLOC_TOP_PAD_=str(4 << 20), **variables)


def _joined(indexes: Sequence[bytes]) -> bytes:
    """Joins new indexes of version 2, whose entries stand alone. Their paths must follow each other in order."""
    count = sum(int.from_bytes(each[_HEADER - 4 : _HEADER]) for each in indexes)
    data = b"DIRC" + (2).to_bytes(4) + count.to_bytes(4) + b"".join(each[_HEADER:-_CHECKSUM] for each in indexes)
    return data + hashlib.sha1(data).digest()
