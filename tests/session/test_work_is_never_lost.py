"""The user's work is never lost: whatever hicode ran can be undone, and what is committed was checked."""

import contextlib
import errno
import os
import random
import subprocess
import time

import pytest
from helpers import FIX, contents, edit, finished, first_quick, git, shell, slow_case, wait_for, write
from tools.testing.scripted import Server, call, calls

import hicode as api
from hicode.events import UserMessage
from hicode.memory.state import Memory
from hicode.repository import delivery
from hicode.session.changes import Author, Changes
from hicode.session.journal import Journal
from hicode.session.store import Store
from hicode.ui.terminal.screen import Screen
from hicode.workspace.git import restore
from hicode.workspace.git.checkpoints import Checkpoints
from hicode.workspace.location import Location

UNITTEST = ("--verify", "python -m unittest")


@pytest.mark.parametrize(
    "command",
    first_quick(
        [
            "find . -mindepth 1 -delete",
            "find .git inner/.git -type f -exec truncate -s 0 {} +",
            "python -c \"import shutil; shutil.rmtree('.git/objects'); shutil.rmtree('inner')\"",
            "git update-ref -d refs/heads/side; git stash clear; "
            "git reflog expire --expire=now --all; git gc --prune=now",
        ]
    ),
)
def test_history_that_a_command_erased_comes_back(hicode, repo, command):
    write(repo, {"inner/a": "a", "notes.txt": "stashed"})
    for words in ("stash", "checkout -b side", "commit --allow-empty -m Side", "checkout main"):
        git(repo, *words.split())
    for words in ("init", "add .", "commit -m Inner"):
        git(repo / "inner", *words.split())

    def everything():
        logs = [git(folder, "log", "--all", "-p", "--format=%H %D") for folder in (repo, repo / "inner")]
        return logs, git(repo, "stash", "list"), git(repo, "status", "--short"), contents(repo)

    before = everything()
    run = hicode.run([shell(command), "Done."], "--no-sandbox")
    assert "brings that back" in " ".join(run.err.split())
    assert hicode.command("undo").code == 0
    assert everything() == before


def by_hand(folder, commands):
    subprocess.run(["bash", "-ec", commands], cwd=folder, check=True, capture_output=True)


STASHES = "for each in a b; do echo $each > notes.txt; git stash -m $each; done"
PRUNE = "git reflog expire --expire=now --all; git gc -q --prune=now"
CLONE = "git init; git commit --allow-empty -m Inner"
LOSSES = {
    "the newer stash": (STASHES, "git stash drop", "git stash list --format=%s | sort"),
    "the older stash": (STASHES, "git stash drop stash@{1}; git gc --prune=now", "git stash list --format=%s | sort"),
    "a detached head": (
        "git checkout --detach; git commit --allow-empty -m Off",
        f"git checkout main; {PRUNE}",
        "git log --all --format=%s",
    ),
    "the index": ("echo staged > notes.txt; git add .; echo more > notes.txt", "rm .git/index", "git diff --cached"),
    "a garbled index": (":", "echo garbage > .git/index", "git status"),
    "a garbled branch": (":", ": > .git/refs/heads/main", "git log"),
    "a garbled file": (
        ":",
        "f=.git/objects/$(git rev-parse :notes.txt | sed 's,..,&/,'); chmod u+w $f; echo garbage > $f",
        "git log -p",
    ),
    "a repository with no files": (f"mkdir a; cd a; {CLONE}", "rm -rf a", "git -C a log"),
    "a clone in a large ignored folder": (
        f"echo vendor > .gitignore; mkdir -p vendor/a; cd vendor/a; touch $(seq 300); {CLONE}",
        "rm -rf vendor/a/.git",
        "git -C vendor/a log",
    ),
}


@pytest.mark.parametrize(("before", "command", "look"), first_quick(LOSSES, 3))
def test_a_lost_part_of_a_repository_comes_back(hicode, repo, tmp_path, before, command, look):
    by_hand(repo, f"{before}; cd {repo}; {look} > ../before")
    assert "brings that back" in " ".join(hicode.run([shell(command), "Done."]).err.split())
    assert hicode.command("undo").code == 0
    by_hand(repo, f"{look} > ../after")
    assert (tmp_path / "after").read_text() == (tmp_path / "before").read_text() != ""


def test_bringing_history_back_moves_no_branch_that_was_packed(hicode, repo):
    hicode.run([shell(f"git commit --amend -m New; {PRUNE}"), "Done."])
    assert hicode.command("undo").code == 0
    assert git(repo, "log", "--format=%s", "main") == "New\n"
    assert git(repo, "log", "--format=%s", "refs/hicode/restored/heads/main") == "Start\n"


def test_a_commit_that_the_user_makes_during_the_turn_comes_back(hicode, repo):
    def later(_):
        git(repo, "commit", "--allow-empty", "-m", "Meanwhile")
        return shell("rm -rf .git")

    hicode.run([shell("touch made"), later, "Done."], "--no-sandbox")
    assert hicode.command("undo").code == 0 and git(repo, "log", "--format=%s") == "Meanwhile\nStart\n"


def test_a_stash_of_the_models_own_is_no_damage(hicode, repo):
    run = hicode.run([edit("notes.txt", "two", "2"), shell("git stash"), shell("git stash pop"), "Done."])
    assert run.result["files_changed"] == ["notes.txt"] and "hicode undo" not in " ".join(run.err.split())


@pytest.mark.parametrize("command", ["rm notes.txt; mkdir -p notes.txt/a", "rm git~1", "sed -n 1p notes.txt -i"])
def test_odd_changes_are_undone(hicode, repo, command):
    write(repo, {"git~1": "a name that Windows keeps for .git"})
    before = contents(repo)
    assert hicode.run([shell(command), "Done."]).result["files_changed"]
    assert hicode.command("undo").code == 0 and contents(repo) == before


def test_a_new_repository_in_its_place_is_kept_beside_the_old_history(hicode, repo):
    old = git(repo, "rev-parse", "HEAD")
    hicode.run([shell("rm -rf .git; git init -q; git commit -qm New --allow-empty"), "Done."], "--no-sandbox")
    assert "refs/hicode/restored/heads/main" in " ".join(hicode.command("undo").out.split())
    assert git(repo, "rev-parse", "refs/hicode/restored/heads/main") == old != git(repo, "rev-parse", "HEAD")


def test_committing_and_packing_are_no_damage(hicode, repo):
    run = hicode.run([edit("notes.txt", "two", "2"), shell("git commit -qam Two && git gc -q"), "Done."])
    assert run.outputs[-1] == "[exit 0]" and "hicode undo" not in " ".join(run.err.split())
    assert not list(Store(repo).find(None).folder.glob("history*"))


def test_what_a_test_overwrites_during_the_check_is_listed_and_undone_when_asked(hicode, repo):
    write(repo, {"draft.txt": "hours of work"})
    writes = "open('draft.txt', 'w'); open('report', 'w')"
    test = f"import unittest\nclass T(unittest.TestCase):\n    def test(self): {writes}\n"
    run = hicode.run([call("write", path="test_a.py", content=test), "Done."], *UNITTEST)
    assert run.result["files_changed"] == ["draft.txt", "test_a.py"]
    undone = hicode.command("undo")
    assert undone.code == 1 and "a job ran: draft.txt, report." in " ".join(undone.out.split())
    assert hicode.command("undo", "--all").code == 0
    assert contents(repo) == {"draft.txt": b"hours of work", "notes.txt": b"one\ntwo\nthree\n"}


def test_ignored_files_are_undone_and_stay_out_of_the_patch(hicode, repo, tmp_path):
    files = {".gitignore": "*.local\nnode_modules\n", "a.local": "a", "b.local": "b", "node_modules/c.js": "c"}
    write(repo, files)
    before = contents(repo)
    script = [
        edit("a.local", "a", "x"),
        shell("rm b.local"),
        edit("node_modules/c.js", "c", "x"),
        edit("notes.txt", "two", "2"),
    ]
    run = hicode.run([*script, call("write", path="d.local", content=""), "Done."], "--patch", tmp_path / "patch")
    assert run.result["files_changed"] == ["a.local", "b.local", "d.local", "node_modules/c.js", "notes.txt"]
    assert (tmp_path / "patch").read_text().count("diff --git") == 1 and "Not in the patch" in run.err
    assert hicode.command("undo").code == 0 and contents(repo) == before


@pytest.mark.parametrize("command", ["rm -r data", "rm data/*"])
def test_what_was_too_large_to_keep_is_named_and_undo_fails(hicode, repo, command):
    write(repo, {".gitignore": "data\n"} | {f"data/{number}": "" for number in range(300)})
    assert hicode.run([shell(command), "Done."]).result["files_changed"] == ["data/"]
    undone = hicode.command("undo")
    assert undone.code == 1 and "no checkpoint has their past: data/" in undone.out


@pytest.mark.parametrize("flag", ["--commit", slow_case("--patch=../fix.patch")])
@pytest.mark.parametrize(
    "fix",
    [call("write", path="gen/flag", content=""), shell("mkdir gen; touch gen/flag"), shell("mkdir gen; cd gen; >flag")],
    ids=["tool", "shell", "after cd"],
)
def test_a_fix_that_git_ignores_is_not_passed_off_as_delivered(hicode, repo, monkeypatch, fix, flag):
    monkeypatch.chdir(repo)
    write(repo, {".git/info/exclude": "gen\n"})
    run = hicode.run([fix, edit("notes.txt", "two", "2"), "Done."], "--verify", "test -e gen/flag", flag)
    assert (run.code, run.result["commit"]) == (1, None) and "without the changes to gen/flag" in run.result["reason"]


def test_a_fix_in_a_folder_that_was_ignored_until_now_is_not_passed_off_as_delivered(hicode, repo):
    by_hand(repo, "echo lib > .gitignore; git add .; git commit -m Ignore; mkdir lib; touch lib/old")
    run = hicode.run([shell("rm .gitignore; touch lib/new"), "Done."], "--verify", "test -e lib/new", "--commit")
    assert (run.code, run.result["commit"]) == (1, None) and "without the changes to lib/new" in run.result["reason"]


def test_a_fix_is_committed_without_an_ignored_file_or_a_secret_that_it_does_not_need(hicode, buggy, monkeypatch):
    monkeypatch.setenv("HICODE_API_KEY", "sk-0123456789abcdefghij")
    write(buggy, {".git/info/exclude": ".env\n", ".env": "KEY=sk-0123456789abcdefghij\nMODE=a\n"})
    run = hicode.run([FIX, shell("sed -i.bak s/=a/=b/ .env"), "Done."], *UNITTEST, "--commit")
    assert run.code == 0 and git(buggy, "show", "--name-only", "--format=") == "calc.py\n"
    assert "Not in the commit" in run.err and ".env.bak" in run.err


def test_a_patch_shows_no_secret_beside_a_changed_line(hicode, repo, tmp_path, monkeypatch):
    monkeypatch.setenv("CACHE_KEY", "python-dependencies")
    write(repo, {".env": "API_TOKEN=abc123def456ghi789\nMODE=a\n"})
    script = [edit(".env", "MODE=a", "MODE=b"), edit("notes.txt", "two", "python-dependencies"), "Done."]
    assert "Not in the patch" in hicode.run(script, "--patch", tmp_path / "patch").err
    patch = (tmp_path / "patch").read_text()
    assert "+python-dependencies" in patch and "abc123" not in patch


TOKEN = "tok_4eC39HqLyjWDarjtT1zdp7dc"


@pytest.mark.parametrize("flag", ["--commit", slow_case("--patch=../fix.patch")])
@pytest.mark.parametrize(
    ("command", "missing"),
    [
        ("echo $API_TOKEN >> old.py", "old.py"),
        ("echo $API_TOKEN > new.py", "new.py"),
        ("mv old.py old.pyw", "old.pyw"),
        ("sed -i.bak s/=a/=b/ .env", None),
        ("sed -i~ s/=a/=b/ .env open.env old.py", None),
    ],
)
def test_with_no_check_source_that_is_held_back_fails_the_run(hicode, repo, monkeypatch, command, missing, flag):
    monkeypatch.chdir(repo)
    monkeypatch.setenv("API_TOKEN", TOKEN)
    write(repo, {"old.py": f"key = '{TOKEN}'\nmode=a\n", ".gitignore": ".env\n"})
    git(repo, "add", ".")
    git(repo, "commit", "-m", "Old")
    write(repo, dict.fromkeys([".env", "open.env"], f"API_TOKEN={TOKEN}\nMODE=a\n"))
    run = hicode.run([edit("notes.txt", "two", "2"), shell(command), "Done."], "--no-verify", flag)
    assert run.code == (1 if missing else 0)
    assert bool(run.result["commit"]) == (flag == "--commit" and not missing)
    assert (f"part of the change is missing, since {missing} " in run.result["reason"]) == bool(missing)


@pytest.mark.parametrize(
    ("padding", "encoding"),
    [
        ("''", "utf-16"),
        slow_case("''", "utf-16-be"),
        slow_case("''", "utf-32"),
        slow_case("'line\\n' * 2200000", "utf-8"),
        (f"'x' * {delivery.PIECE + delivery.OVERLAP - 9}", "utf-8"),
    ],
)
def test_a_secret_is_found_in_a_file_of_any_size_and_encoding(hicode, repo, monkeypatch, padding, encoding):
    monkeypatch.setenv("API_TOKEN", TOKEN)
    make = f"""import os
for name, end in ('secret', os.environ['API_TOKEN']), ('plain', ''):
    open(name, 'w', encoding='{encoding}').write({padding} + end)"""
    run = hicode.run([shell(f'python -c "{make}"'), "Done."], "--verify", "true", "--commit")
    assert run.code == 0 and git(repo, "show", "--name-only", "--format=") == "plain\n"


def test_a_committed_secret_holds_nothing_back_where_git_converts_line_endings(hicode, repo, monkeypatch):
    monkeypatch.setenv("API_TOKEN", TOKEN)
    write(repo, {"old.py": f"key = '{TOKEN}'\r\nmode = 1\r\n", ".gitattributes": "*.py text eol=crlf\n"})
    git(repo, "add", ".")
    git(repo, "commit", "-m", "Old")
    assert hicode.run([edit("old.py", "mode = 1", "mode = 2"), "Done."], "--no-verify", "--commit").result["commit"]


@pytest.mark.slow
def test_two_runs_take_none_of_each_others_work(hicode, repo, server, tmp_path):
    write(repo, {"shared.txt": "".join(f"line {number}\n" for number in range(20))})
    git(repo, "add", ".")
    git(repo, "commit", "-m", "Share")
    waiting = shell(f"touch mine {tmp_path}/begun; until [ -e {tmp_path}/go ]; do sleep 0.05; done")
    script = [edit("shared.txt", "line 1\n", "first\n"), waiting, edit("shared.txt", "line 9\n", "again\n"), "Done."]
    first = hicode.spawn(script, "--commit", "one")
    wait_for((tmp_path / "begun").exists)
    other = Server([edit("shared.txt", "line 18\n", "second\n"), shell("touch theirs"), "Done."])
    with other, api.Session(repo, base_url=other.url, model="scripted", yes=True) as session:
        assert session.run("two").files_changed == ("shared.txt", "theirs")
    write(tmp_path, {"go": ""})
    run = finished(first)
    assert run.result["files_changed"] == ["mine", "shared.txt"]
    committed = git(repo, "show", "HEAD:shared.txt")
    assert "first" in committed and "again" in committed and "second" not in committed
    hicode.command("undo", run.result["session"])
    assert (repo / "theirs").exists() and "second" in (repo / "shared.txt").read_text()


def test_what_the_user_writes_while_being_asked_is_the_users(repo, server):
    def approve(_):
        write(repo, {"notes.txt": "the user's"})
        return True

    server.script = [shell("touch made"), "Done."]
    with api.Session(repo, base_url=server.url, model="scripted", ask=True, approve=approve) as session:
        assert session.run("go").files_changed == ("made",)


@pytest.mark.slow
def test_after_a_kill_in_a_hook_the_index_agrees_with_the_commit(hicode, repo):
    write(repo, {".git/hooks/post-commit": "#!/bin/sh\ntouch .git/hooked; sleep 300\n"})
    (repo / ".git/hooks/post-commit").chmod(0o755)
    process = hicode.spawn([edit("notes.txt", "two", "2"), "Done."], "--commit", "go")
    wait_for((repo / ".git/hooked").exists)
    process.kill()
    finished(process)
    hicode.run(["Done."], "-c", task=None)
    assert (git(repo, "rev-list", "--count", "HEAD"), git(repo, "status", "--short")) == ("2\n", "")


def no_space(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_on_a_full_disk_the_cause_and_the_files_are_true(hicode, repo, monkeypatch):
    take = Checkpoints.take
    monkeypatch.setattr(Checkpoints, "take", lambda *given: no_space() if (repo / "made").exists() else take(*given))
    run = hicode.run([edit("notes.txt", "two", "2"), shell("touch made"), "Done."])
    assert (run.code, run.result["exit_code"], run.result["files_changed"]) == (3, 3, ["made", "notes.txt"])
    assert "No space left" in run.result["reason"]
    monkeypatch.setattr(Checkpoints, "take", take)
    with monkeypatch.context() as full:
        full.setattr(restore, "write_atomically", no_space)
        undone = hicode.command("undo")
    assert (
        undone.code == 1
        and "Could not restore notes.txt: No space left" in undone.out
        and "your edits" not in undone.out
    )
    assert hicode.command("undo").code == 0 and sorted(contents(repo)) == ["notes.txt"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_an_output_that_cannot_be_written_is_in_the_result_and_the_exit_code(hicode):
    run = hicode.run([edit("notes.txt", "two", "2"), "Done."], "--patch", "/dev/full")
    assert (run.code, run.result["exit_code"]) == (3, 3) and "No space left" in run.result["reason"]


def test_a_very_large_text_file_is_not_diffed_line_by_line(hicode, repo):
    hicode.run([shell("seq 1500000 > big.txt"), "Done."])
    (stored,) = Store(repo).find(None).outputs.iterdir()
    assert "Binary files" in stored.read_text()


@pytest.mark.slow
def test_a_very_large_text_file_is_binary_in_a_patch_that_applies(hicode, repo, tmp_path):
    hicode.run([shell("seq 700000 > big.txt; echo four >> notes.txt"), "Done."], "--patch", tmp_path / "patch")
    patch, after = (tmp_path / "patch").read_text(), contents(repo)
    assert patch.count("GIT binary patch") == 1 and "\n+four\n" in patch
    git(repo, "stash", "-u")
    git(repo, "apply", tmp_path / "patch")
    assert contents(repo) == after


@pytest.mark.parametrize(("rewritten", "code"), [("2", 0), ("broken", 1)])
def test_what_a_hook_rewrites_is_checked_again(hicode, repo, rewritten, code):
    write(repo, {".git/hooks/pre-commit": f"#!/bin/sh\necho {rewritten} > notes.txt; git add notes.txt\n"})
    (repo / ".git/hooks/pre-commit").chmod(0o755)
    run = hicode.run([edit("notes.txt", "two", "2"), "Done."], "--verify", "grep -q 2 notes.txt", "--commit")
    assert run.code == code and ("a hook rewrote notes.txt" in run.result["reason"]) == bool(code)
    assert git(repo, "show", "HEAD:notes.txt") == ("one\ntwo\nthree\n" if code else "2\n")
    assert git(repo, "diff", "--cached") == ""


def test_a_nested_repositorys_file_is_not_committed_to_the_outer_one(hicode, repo):
    by_hand(repo, f"mkdir inner; cd inner; {CLONE}")
    run = hicode.run([call("write", path="inner/a", content="a"), "Done."], "--commit")
    assert (run.code, run.result["commit"]) == (1, None) and "another repository" in run.result["reason"]


def test_a_bug_in_a_listener_is_reported_as_hicodes(hicode, monkeypatch):
    monkeypatch.setattr(Screen, "__call__", lambda _, news: {}["oops"] if news.type == "text_delta" else None)
    run = hicode.run([calls(shell("true")), "Done."])
    assert (run.code, run.result["exit_code"]) == (1, 1) and "a bug in hicode" in run.result["reason"]


# A stateful property: the tree against a plain model of it.

PATHS = ["tracked", "dir/tracked", "untracked", "dir/new", "kept.local"]


class World:
    """`tree` is what the files should hold, and `steps` has each change of the last turn by hicode."""

    def __init__(self, hicode, seed):
        self.hicode, self.repo, self.chance, self.count = hicode, hicode.folder, random.Random(seed), 0
        write(self.repo, {"tracked": "a", "dir/tracked": "b", ".git/info/exclude": "*.local\n"})
        git(self.repo, "add", ".")
        git(self.repo, "commit", "-m", "More")
        write(self.repo, {"untracked": "c", "kept.local": "d"})
        self.tree, self.steps, self.began = self.on_disk(), [], False

    def on_disk(self):
        return {path: (self.repo / path).read_text() if (self.repo / path).exists() else None for path in PATHS}

    def pick(self, may_delete=True):
        """A command may delete the ignored file, but only the user or a tool makes it: see the manual."""
        self.count += 1
        return self.chance.choice(PATHS), None if may_delete and self.chance.random() < 0.25 else f"text {self.count}"

    def by_the_user(self, path, text):
        if text is None:
            (self.repo / path).unlink(missing_ok=True)
        else:
            write(self.repo, {path: text})

    def change(self, path, text):
        if self.tree[path] != text:
            self.steps.append((path, self.tree[path], text))
        self.tree[path] = text

    def command(self):
        path, text = self.pick()
        path = "untracked" if path == "kept.local" and self.tree[path] is None else path
        self.change(path, text)
        return f"rm -f {path}" if text is None else f"mkdir -p dir; printf '{text}' > {path}"

    def turn(self):
        self.steps, self.unseen, self.unsure, script = [], [], [], []
        for _ in range(self.chance.randint(1, 4)):
            meanwhile = self.pick() if self.chance.random() < 0.4 else None
            if meanwhile and (meanwhile[0] != "kept.local" or self.tree["kept.local"]):
                self.tree[meanwhile[0]] = meanwhile[1]
            else:
                meanwhile = None
            path, text = self.pick(may_delete=False)
            if self.tree[path] and self.chance.random() < 0.5:
                reply = edit(path, self.tree[path], text)
                self.change(path, text)
            else:
                reply = shell(self.command())
            script.append(lambda _, reply=reply, user=meanwhile: (user and self.by_the_user(*user), reply)[1])
        flags = ["-c"] if self.began else []
        if self.chance.random() < 0.25:
            self.killed(script, flags)
        else:
            armed = self.repo.parent / f"armed-{self.count}"
            script.append(lambda _: (armed.touch(), (self.repo / "notes.txt").touch(), "Done.")[2])
            seen = len(self.steps)  # nothing tells this write from one by the user during the check
            check = f"if [ -e {armed} ]; then rm {armed}; {self.command()}; fi"
            self.unsure = self.steps[seen:]
            assert self.hicode.run(script, *flags, "--verify", check).code == 0
        self.began = True

    def killed(self, script, flags):
        begun = self.repo.parent / f"begun-{self.count}"
        seen, command = len(self.steps), self.command()
        self.unseen = self.steps[seen:]
        process = self.hicode.spawn([*script, shell(f"{command}; touch {begun}; sleep 300")], *flags, "go")
        wait_for(begun.exists)
        mark = Store(self.repo).find(None).end_mark
        mark.unlink(missing_ok=True)
        process.kill()
        finished(process)
        wait_for(mark.exists)
        time.sleep(0.05)  # so that the user's next edit is later by the file system's clock too

    def undo(self):
        """Back through the model's own steps, as far as each file is what that step left."""
        before, blocked, everything = dict(self.tree), set(), self.chance.random() < 0.3
        for path, old, new in reversed(self.steps):
            is_allowed = everything or (path, old, new) not in self.unsure
            if self.tree[path] == new and path not in blocked and is_allowed:
                self.tree[path] = old
            elif self.tree[path] != old:
                blocked.add(path)
        undone = self.hicode.command("undo", *["--all"] * everything)
        assert self.on_disk() == self.tree
        assert undone.code == (1 if blocked else 0), self.steps
        assert all(path in undone.out for path in blocked)
        if self.tree != before and self.chance.random() < 0.5:
            assert self.hicode.command("undo", "--redo").code == 0
            self.tree = before


@pytest.mark.parametrize("seed", first_quick(range(6)))
def test_undo_restores_all_that_hicode_changed_and_nothing_of_the_users(hicode, seed):
    world = World(hicode, seed)
    history = git(world.repo, "log", "--all"), git(world.repo, "ls-files", "--stage")
    for _ in range(3):
        world.turn()
        assert world.on_disk() == world.tree
        if world.chance.random() < 0.5:
            path, text = world.pick(may_delete=False)
            world.by_the_user(path, text)
            world.tree[path] = text
            # No snapshot lies between a killed command and the user, so both changes count as the user's.
            world.steps = [step for step in world.steps if not (step in world.unseen and step[0] == path)]
        world.undo()
        assert world.on_disk() == world.tree
    assert (git(world.repo, "log", "--all"), git(world.repo, "ls-files", "--stage")) == history


# A property of many short turns: the model, a check and a job act through `Changes`, and the user at any time.


def act_at_random(changes, jobs, repo, chance):
    """Returns the texts that must outlive an undo, and those that must not."""
    last, precious, the_models = {}, set(), set()

    def save(text):
        path = chance.choice(["notes.txt", "a", "dir/b", "dir/c"])
        write(repo, {path: text})
        return path

    for step in range(chance.randint(4, 8)):
        text, kind = f"step {step}", chance.choice(["model", "model", "user", "check", "job", "move"])
        if kind == "model":
            with changes.running():
                save(text)
            the_models.add(text)
        elif kind == "move":
            with changes.running():
                (repo / f"data/{step}").rename(repo / f"moved-{step}")
            with changes.running():
                write(repo, {f"moved-{step}": text})
            precious.add(f"row {step}")
            the_models.add(text)
        elif kind == "job":
            with changes.running():
                jobs.append(step)
        else:
            with changes.running(Author.CHECK) if kind == "check" else contextlib.nullcontext():
                last[save(text)] = text
    return precious | set(last.values()), the_models


@pytest.mark.parametrize("seed", first_quick(range(30), 3))
def test_taking_back_keeps_the_users_last_words_and_every_only_copy(repo, seed):
    write(repo, {".gitignore": "data\n"} | {f"data/{number}": f"row {number}" for number in range(201)})
    store, jobs = Store(repo), []
    with contextlib.closing(store.create()) as log:
        journal = Journal(log, Memory(), [], [])
        journal.record(UserMessage("go"))
        checkpoints = Checkpoints(Location.find(repo), store.checkpoints, log.id)
        changes = Changes(checkpoints, journal, lambda: bool(jobs), lambda *_: False)
        changes.switch_writer(Author.OTHERS)
        kept, gone = act_at_random(changes, jobs, repo, random.Random(seed))
        changes.end_turn()
        changes.take_back(changes.edits_since(0, with_the_checks=seed % 2 == 0), 0)
    texts = {data.decode() for data in contents(repo).values()}
    assert kept <= texts and not gone & texts
