"""Sparing git must never hide a change: the short cuts are held against git asked afresh."""

import os
import random
import shutil
import subprocess
import time

import pytest
from helpers import first_quick, git, write

from hicode.session.store import Store
from hicode.workspace import stamps
from hicode.workspace.git import checkpoints, filling
from hicode.workspace.git.checkpoints import Checkpoints
from hicode.workspace.git.program import GitError
from hicode.workspace.location import Location
from hicode.workspace.secrets import Secrets
from hicode.workspace.stamps import FolderWatch, Stamps

pytestmark = pytest.mark.skipif(not os.path.exists("/proc/self/mountinfo"), reason="other systems may always ask git")


def settle():
    """Lets the latest change grow old enough for its time to be trusted."""
    time.sleep(stamps.CLOCK_SLACK + 0.01)


def checkpoints_of(repo, session="one"):
    store = Store(repo)
    store.folder.mkdir(parents=True, exist_ok=True)
    return Checkpoints(Location.find(repo), store.checkpoints, session)


def by_hand(folder, command):
    subprocess.run(["bash", "-c", command], cwd=folder, capture_output=True)


def test_a_time_is_trusted_only_once_it_is_old(tmp_path, monkeypatch):
    write(tmp_path, {"a": "a"})
    path, written = str(tmp_path / "a"), (tmp_path / "a").stat().st_ctime
    known = Stamps([path])
    monkeypatch.setattr(time, "time", lambda: written + 0.01)
    assert [known.changed(), known.changed()] == [[path], [path]]
    monkeypatch.setattr(time, "time", lambda: written + 3)
    assert [known.changed(), known.changed()] == [[path], []]


def test_a_file_system_that_is_not_known_to_keep_times_always_counts_as_changed(tmp_path, monkeypatch):
    assert not stamps._keeps_times(os.stat("/proc").st_dev)
    monkeypatch.setattr(stamps, "_keeps_times", lambda _: False)
    watch, known = FolderWatch(tmp_path, lambda: lambda _: False), Stamps([str(tmp_path)])
    settle()
    assert all(watch.has_changed() and known.changed() for _ in range(2))


def test_a_lost_store_is_noticed_though_no_file_has_changed(repo):
    taken = checkpoints_of(repo)
    taken.begin()
    settle()
    taken.take()
    shutil.rmtree(Store(repo).checkpoints)
    with pytest.raises(GitError):
        taken.take()


def test_git_is_not_asked_while_nothing_changes(repo, monkeypatch):
    write(repo, {".gitignore": "node_modules\n", "node_modules/a": "a"})
    taken, secrets = checkpoints_of(repo), Secrets(Location.find(repo))
    tree = taken.begin()
    settle()
    taken.take(), secrets.search()
    write(repo, {"node_modules/b": "b"})
    monkeypatch.setattr(subprocess.Popen, "__init__", lambda *given, **_: pytest.fail(f"{given[1]} was run"))
    secrets.search()
    assert taken.take() == tree


CHANGES = [
    "echo {n} >> {file}",
    "mkdir -p {folder}/x/y",
    "echo {n} > {folder}/x/y/new",
    "cp -p {file} ../time && printf {n} | dd of={file} conv=notrunc && touch -r ../time {file}",
    "ln {file} ../link{n} && echo {n} >> ../link{n}",
    "python -c \"import mmap; f = open('{file}', 'r+b'); mmap.mmap(f.fileno(), 0)[0] = 65 + {n}\"",
    "chmod +x {file}",
    "rm -r {file}",
    "rm {file} && mkdir {file} && echo {n} > {file}/inside",
    "mv {folder} ../moved{n} && ln -s $(dirname $PWD)/moved{n} {folder}",
    "mv {folder} {folder}{n}",
    "echo '*.log' >> .gitignore; echo {n} > {folder}/{n}.log",
    ": > .gitignore",
    "git init {folder}/x; echo {n} > {folder}/x/nested",
]


@pytest.mark.parametrize("seed", first_quick(range(12), 2))
def test_snapshots_are_those_of_git_asked_every_time(repo, seed, monkeypatch):
    files, chance = ["a/one", "a/b/two", "c/three", "kept/in/four"], random.Random(seed)
    write(repo, dict.fromkeys(files, "some text\n") | {".gitignore": "kept\n"})
    monkeypatch.setattr(checkpoints, "MOST_STAMPED", 0 if seed % 4 == 3 else 2000)
    spared, asking = checkpoints_of(repo), checkpoints_of(repo, "two")
    spared.begin(), asking.begin()
    asking._folders = asking._files = None
    for number, change in enumerate(chance.sample(CHANGES, len(CHANGES))):
        if chance.random() < 0.8:
            settle()
            spared.take()
        file = chance.choice(files)
        by_hand(repo, change.format(n=number, file=file, folder=os.path.dirname(file)))
        if chance.random() < 0.5:
            settle()
        assert spared.take() == asking.take(), (change, file)


def test_a_change_is_not_lost_with_a_snapshot_that_fails(repo, monkeypatch):
    taken = checkpoints_of(repo)
    start = taken.begin()
    write(repo, {"new": "new", "notes.txt": "changed"})
    settle()
    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(checkpoints, "add_files", lambda *_: open("/"))  # noqa: SIM115
        taken.take()
    assert [edit.path for edit in taken.edits(start, taken.take())] == ["new", "notes.txt"]


@pytest.mark.parametrize(
    "change",
    [
        "cp ../value empty/inner/.env",
        "cp ../value logs/.env",  # each file there is ignored, but not the folder
        "mkdir -p new/inner; cp ../value new/inner/.env",
        "cp ../value by-file/.env; : > .gitignore",
        "cp ../value by-exclude/.env; : > .git/info/exclude",
        "cat ../value > tracked/.env; git rm -f --cached tracked/.env",
    ],
)
def test_a_new_env_file_is_found_after_a_quiet_spell(repo, change):
    write(repo.parent, {"value": "NEW_TOKEN=abc123def456ghi789\n"})
    write(repo, {"tracked/.env": "", ".gitignore": "by-file\n*.log\n", ".git/info/exclude": "by-exclude\n"})
    write(repo, dict.fromkeys(["by-file/a", "by-exclude/a", "logs/a.log"], ""))
    (repo / "empty/inner").mkdir(parents=True)
    git(repo, "add", "tracked")
    secrets = Secrets(Location.find(repo))
    settle()
    secrets.search()
    by_hand(repo, change)
    settle()
    secrets.search()
    assert secrets.mask("abc123def456ghi789") == "[secret:NEW_TOKEN]"


def test_a_first_snapshot_in_shares_is_the_same_and_whole(repo, monkeypatch):
    names = ["a.b", "a/b", "a-b", "a0", "é", os.fsdecode(b"\xff"), "\U0001f600", "line\nbreak", "long/" * 40 + "x"]
    write(repo, {name: f"text {number}" for number, name in enumerate(names)} | {"empty": ""})
    by_hand(repo, "ln -s a.b link; chmod +x a0")
    with monkeypatch.context() as patch:
        patch.setattr(filling, "SHARE", 2)
        taken = checkpoints_of(repo)
        tree = taken.begin()
    taken.git("fsck", "--strict", tree)
    plain = Checkpoints(Location.find(repo), Store(repo).folder / "plain.git", "plain")
    assert tree == plain.begin()
    write(repo, {"a.b": "text X"})  # of the same size, and perhaps in the same second
    assert [edit.path for edit in taken.edits(tree, taken.take())] == ["a.b"]


@pytest.mark.parametrize("is_named", [False, True])
def test_quick_writes_that_keep_the_size_and_an_old_time_are_each_seen(repo, is_named):
    taken, trees = checkpoints_of(repo), set()
    taken.begin()
    for number in range(6):
        write(repo, {"notes.txt": str(number)})
        os.utime(repo / "notes.txt", (1000, 1000))
        trees.add(taken.take_one("notes.txt") if is_named else taken.take())
    assert len(trees) == 6


def test_the_store_keeps_its_format_whatever_git_defaults_to(repo, tmp_path, monkeypatch):
    defaults = "GIT_DEFAULT_HASH=${GIT_DEFAULT_HASH:-sha256} GIT_DEFAULT_REF_FORMAT=${GIT_DEFAULT_REF_FORMAT:-reftable}"
    write(tmp_path, {"bin/git": f'#!/bin/sh\n{defaults} exec {shutil.which("git")} "$@"\n'})
    (tmp_path / "bin/git").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setattr(filling, "SHARE", 1)
    write(repo, {"a": "a"})
    taken = checkpoints_of(repo)
    tree = taken.begin()
    assert taken.git.paths("ls-tree", "--name-only", tree) == ["a", "notes.txt"]
    assert tree in taken.git.line("for-each-ref")
