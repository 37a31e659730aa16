"""Adds files to an index and its store, quickly however many they are."""

import hashlib
import os
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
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
    ordered, began, objects = sorted(set(paths), key=os.fsencode), time.time(), index.parent / "objects"
    shares = [ordered[start : start + SHARE] for start in range(0, len(ordered), SHARE)]
    with tempfile.TemporaryDirectory(prefix="tmp_", dir=objects) as name:  # there git's gc tidies up after a kill
        folders = [Path(name, str(number)) for number in range(len(shares))]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            indexes = list(pool.map(partial(_add_apart, git), shares, folders))
        made = [file for folder in folders for pattern in ("pack/pack-*", "??/*") for file in folder.glob(pattern)]
        for file in sorted(made, key=lambda file: file.suffix == ".idx"):  # git finds a pack by its .idx
            (objects / file.parent.name).mkdir(exist_ok=True)
            file.replace(objects / file.parent.name / file.name)
        whole = Path(name, "index")
        whole.write_bytes(_joined(indexes))
        os.utime(whole, (began - 1, began - 1))  # git reads a file again if it is no older than the index
        git("update-index", "--index-version", "4", GIT_INDEX_FILE=str(whole))
        whole.replace(index)


def _add_apart(git: Git, paths: Sequence[str], folder: Path) -> bytes:
    """Stores what the store lacks in a folder two below its objects, and returns an index of the files.

    In the store itself, git would list the packs of all the other shares again for each file.
    """
    (folder / "pack").mkdir(parents=True)
    (folder / "info").mkdir()
    (folder / "info/alternates").write_text("../..\n")
    index = folder / "index"
    _add(git, paths, are_many=True, GIT_OBJECT_DIRECTORY=str(folder), GIT_INDEX_FILE=str(index), GIT_INDEX_VERSION="2")
    return index.read_bytes() if index.exists() else b""


def _add(git: Git, paths: Sequence[str], are_many: bool, **variables: str) -> None:
    # As "big" files they stream into one pack, which is far quicker than thousands of loose objects.
    packed = ["-c", "core.bigFileThreshold=1"] if are_many else []
    options = ("--add", "--remove", "--replace", "-z", "--stdin")
    # Without the padding, glibc hands zlib's buffers back to the system after each file, which triples the time.
    variables["MALLOC_TOP_PAD_"] = str(4 << 20)
    git(*packed, "update-index", *options, stdin=nul_separated(paths), may_fail=False, **variables)


def _joined(indexes: Sequence[bytes]) -> bytes:
    """Joins new indexes of version 2, whose entries stand alone. Their paths must follow each other in order."""
    count = sum(int.from_bytes(each[_HEADER - 4 : _HEADER]) for each in indexes)
    data = b"DIRC" + (2).to_bytes(4) + count.to_bytes(4) + b"".join(each[_HEADER:-_CHECKSUM] for each in indexes)
    return data + hashlib.sha1(data).digest()
