"""Both sandboxes, for real."""

import os
import pwd
import shutil
import tempfile
from pathlib import Path

import pytest
from helpers import CHECKOUT, edit, git, shell, write

from hicode import Session
from hicode.workspace.process import landlock, sandbox
from hicode.workspace.process.commands import writes_git_config


@pytest.fixture(params=["bubblewrap", "landlock"])
def kind(request, monkeypatch):
    if request.param == "landlock":
        monkeypatch.setattr(sandbox, "_bubblewrap_works", lambda _: False)
    if not (landlock.available() if request.param == "landlock" else sandbox._bubblewrap_works(True)):
        pytest.skip(f"{request.param} does not work here")
    return request.param


bubblewrap_only = pytest.mark.parametrize("kind", ["bubblewrap"], indirect=True)


@pytest.fixture
def outside():
    """A scratch folder that is not among the temporary ones."""
    home = Path(pwd.getpwuid(os.getuid()).pw_dir)  # a test's own HOME is a temporary folder
    parent = home if os.access(home, os.W_OK) else CHECKOUT
    with tempfile.TemporaryDirectory(dir=parent, prefix=".hicode-test-") as folder:
        write(Path(folder), {"precious": "safe"})
        yield Path(folder)


def test_writes_are_confined_with_nothing_asked(hicode, repo, kind, outside):
    (repo / "link").symlink_to(outside)
    tries = [f"echo x > {outside}/new", "echo x >> link/precious", "rm link/precious", "truncate -s 0 link/precious"]
    allowed = "echo x > inside && mkdir d && mv inside d/ && rm $(mktemp) && git commit -qm x --allow-empty"
    run = hicode.run([*map(shell, tries), shell(allowed), "Done."], yes=False)
    assert run.outputs[-1] == "[exit 0]"
    assert all("`writable` setting" in output for output in run.outputs[:-1]) and "`writable` setting" in run.err
    assert [path.read_text() for path in outside.iterdir()] == ["safe"]


def test_the_check_is_confined_too_and_yes_does_not_lift_it(hicode, kind, outside, monkeypatch):
    check = ["--verify", f"touch {outside}/new"]
    assert hicode.run(["Done."] * 4, *check).code == 1 and "[sandbox:" in hicode.prompt()
    assert hicode.run(["Done."], *check, "--no-sandbox").code == 0
    monkeypatch.setenv("HICODE_WRITABLE", str(outside))
    assert hicode.run(["Done."], *check).code == 0


def test_read_only(hicode, repo, kind):
    script = [shell("echo x > notes.txt"), edit("notes.txt", "two", "2"), shell("cat notes.txt > $(mktemp)"), "Done."]
    outputs = hicode.run(script, "--read-only").outputs
    assert "read-only" in outputs[0] and "read-only" in outputs[1] and outputs[2] == "[exit 0]"
    assert "no command can run" in hicode.tool(shell("rm notes.txt"), "--read-only", "--no-sandbox")
    assert git(repo, "status", "--short") == ""


@bubblewrap_only
@pytest.mark.parametrize("worktree", [False, True])
def test_gits_hooks_and_config_and_hicodes_state_are_read_only(hicode, repo, kind, worktree):
    if worktree:
        git(repo, "worktree", "add", "../other")
        hicode.folder = repo.parent / "other"
    tries = [f"touch {repo}/.git/hooks/pre-commit", "git config core.pager x", "mv .git gone", "touch $HICODE_HOME/x"]
    run = hicode.run([*map(shell, tries), shell("git commit -qm x --allow-empty"), "Done."])
    assert [event["exit_code"] == 0 for event in run.of("tool_result")] == [False] * 4 + [True]


@bubblewrap_only
@pytest.mark.parametrize("yes", [False, True])
def test_a_push_says_beforehand_that_it_sets_no_upstream(repo, server, kind, tmp_path, yes):
    git(repo, "init", "--bare", str(tmp_path / "remote.git"))
    git(repo, "remote", "add", "origin", str(tmp_path / "remote.git"))
    server.script, heard = [shell("git push -u origin HEAD:topic"), "Done."], []

    def approve(question):
        heard.append(question)
        return True

    with Session(repo, base_url=server.url, model="m", yes=yes, approve=approve, on_event=heard.append) as session:
        session.run("push")
    before, after = (str(each) for each in heard if "no upstream" in str(each))
    assert "will print an error" in before and "no upstream was stored" in after
    assert git(tmp_path / "remote.git", "rev-parse", "topic") == git(repo, "rev-parse", "HEAD")


def test_which_commands_write_git_s_config():
    writing = ["push -fu o b", "-C a push --set-upstream o b", "branch -u o/b", "switch -t o/b", "config user.name A"]
    others = ["push o b", "push o fix-u", "add -u", "config user.name", "config --get a.b c", "remote -v"]
    assert [line for line in writing + others if writes_git_config(("git", *line.split()))] == writing


def test_no_network_cuts_it_or_refuses_to_start(hicode, server, kind):
    connect = shell(f"exec 3<>/dev/tcp/127.0.0.1/{server.port}")
    assert hicode.tool(connect) == "[exit 0]"
    if kind == "bubblewrap":
        assert "network is cut off" in hicode.tool(connect, "--no-network")
    else:
        assert hicode.run([], "--no-network").code == 2


PROJECTS = {
    "pytest": {"test_a.py": "import multiprocessing\ndef test_a(tmp_path):\n    multiprocessing.Lock()\n"},
    "npm": {"package.json": '{"scripts": {"test": "node --test"}}', ".npmrc": "update-notifier=false\n"},
    "cargo": {"Cargo.toml": '[package]\nname = "a"\nversion = "0.1.0"\n', "src/lib.rs": "#[test]\nfn a() {}\n"},
    "go": {"go.mod": "module a\n", "a_test.go": 'package a\nimport "testing"\nfunc TestA(t *testing.T) {}\n'},
}


@pytest.mark.slow
@pytest.mark.parametrize("program", PROJECTS)
def test_ordinary_test_runs_work_inside(hicode, repo, kind, program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    write(repo, PROJECTS[program])
    run = hicode.run(["Done."], yes=False)
    assert run.result["outcome"] == "verified" and program in run.result["check"]["command"], hicode.prompt()
