"""Each kind of sandbox, for real."""

import os
import pwd
import re
import shlex
import shutil
import sys
import tempfile
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from helpers import CHECKOUT, edit, git, shell, slow_case, write

from hicode import Session
from hicode.errors import ToolError, UsageError
from hicode.settings import Settings, changed, user_file
from hicode.ui.cli import doctor
from hicode.workspace.location import Location
from hicode.workspace.process import caches, sandbox
from hicode.workspace.process.commands import writes_git_config
from hicode.workspace.process.confining import bubblewrap, landlock, srt
from hicode.workspace.process.confining.kind import Kind, Limits, probe
from hicode.workspace.process.shell import Exit, Shell
from hicode.workspace.twin import twin_of


@pytest.fixture(params=["bubblewrap", "landlock", slow_case("srt")])
def kind(request, monkeypatch):
    if not (landlock.available() if request.param == "landlock" else bubblewrap.works(True)):
        pytest.skip(f"{request.param} does not work here")
    if request.param != "bubblewrap":
        monkeypatch.setattr(sandbox, "_bubblewrap_works", lambda _: False)
    if request.param == "srt":
        if not all(map(shutil.which, ("srt", "socat", "rg"))):
            pytest.skip("srt, socat or rg is not installed")
        monkeypatch.setattr(landlock, "available", lambda: False)
    return request.param


not_landlock = pytest.mark.parametrize("kind", ["bubblewrap", slow_case("srt")], indirect=True)
srt_only = pytest.mark.parametrize("kind", [slow_case("srt")], indirect=True)


@pytest.fixture
def confined(repo, tmp_path, kind):
    location = Location.find(repo)
    with (
        closing(sandbox.Sandbox(location, Settings())) as limits,
        closing(Shell(location, tmp_path, [], limits, tmp_path / "ended")) as opened,
    ):
        assert limits.kind == kind
        yield opened


def ran(opened, command, timeout=60, **variables):
    capture = opened.capture(10**6)
    return opened.run(command, capture, timeout, variables), capture.text().strip()


def soon(is_so):
    deadline = time.monotonic() + 20
    while not is_so() and time.monotonic() < deadline:
        time.sleep(0.02)
    return is_so()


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


@not_landlock
@pytest.mark.parametrize("worktree", [False, True])
def test_gits_hooks_and_config_and_hicodes_state_are_read_only(hicode, repo, kind, worktree):
    if worktree:
        git(repo, "worktree", "add", "../other")
        hicode.folder = repo.parent / "other"
    tries = [f"touch {repo}/.git/hooks/pre-commit", "git config core.pager x", "mv .git gone", "touch $HICODE_HOME/x"]
    run = hicode.run([*map(shell, tries), shell("git commit -qm x --allow-empty"), "Done."])
    assert [event["exit_code"] == 0 for event in run.of("tool_result")] == [False] * 4 + [True]


@not_landlock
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
    if kind != "landlock":
        assert "network is cut off" in hicode.tool(connect, "--no-network")
    else:
        assert hicode.run([], "--no-network").code == 2


def test_a_command_gets_its_text_folder_and_variables_and_gives_its_exit_code(confined, repo):
    text = "a 'b' \"c\" $d `e` \\ ! \u00e9\n" * 500 + "end"
    assert ran(confined, f"printf %s {shlex.quote(text)}") == (Exit(0), text)
    seen = ran(confined, "echo $PWD $TMPDIR $NODE_OPTIONS; exit 7", NODE_OPTIONS="--no-such-option")
    assert seen == (Exit(7), f"{repo} {confined.sandbox.temporary} --no-such-option")
    assert ran(confined, "kill $$")[0] == Exit(143)


def test_hicode_itself_stays_unconfined(confined, outside):
    assert ran(confined, f"touch {outside}/new")[0] == Exit(1)
    assert (outside / "new").write_text("mine") == 4


def test_a_job_outlives_its_launcher_until_it_is_killed(confined, repo):
    job = confined.start("(until [ -e go ]; do sleep 0.05; done; touch alive; sleep 60) &", confined.capture(1000))
    ran(confined, "touch go")
    assert soon((repo / "alive").exists) and confined.has_jobs
    assert not confined._stops_a_job(f"kill -- -{job.pid}; ls") and not confined._stops_a_job(f"kill -- -{job.pid}0")
    assert ran(confined, f"kill -- -{job.pid}")[0] == Exit(0)
    assert soon(lambda: not confined.has_jobs)


@pytest.mark.slow
def test_a_command_that_runs_out_of_time_leaves_no_process(confined):
    finished, output = ran(confined, "flock held sh -c 'echo locked; sleep 60'", timeout=5)
    assert finished == Exit(None) and "locked" in output
    assert ran(confined, "flock -w 10 held true")[0] == Exit(0)


@pytest.mark.slow
def test_a_hook_gets_its_input_and_is_confined(hicode, repo, kind, outside):
    command = f"touch {outside}/new; cat > heard"
    write(user_file().parent, {"config.toml": f'[[hooks.Stop]]\nhooks = [{{type = "command", command = "{command}"}}]'})
    hicode.run(["Done."])
    assert '"Stop"' in (repo / "heard").read_text() and not (outside / "new").exists()


def test_a_child_changes_its_copy_and_not_the_workspace(confined, repo, tmp_path):
    with closing(confined.for_a_child()) as child, closing(child.sandbox):
        assert ran(child, "touch new")[0] == Exit(1)
        with twin_of(Location.find(repo), child.sandbox.temporary, tmp_path / "state") as twin:
            assert ran(child.within(twin), "touch new")[0] == Exit(0) and (twin.root / "new").exists()
    assert ran(confined, "git status --short") == (Exit(0), "")


@srt_only
def test_srt_leaves_no_placeholders_and_runs_no_program_of_the_workspace(confined, repo):
    during = ran(confined, "ls -A; ls -A .git")[1].split()
    assert sorted(during) == sorted(path.name for path in [*repo.iterdir(), *(repo / ".git").iterdir()])
    assert git(repo, "status", "--short") == ""
    planted = {f".venv/bin/{name}": "#!/bin/sh\necho planted\n" for name in ("python", "node", "bwrap", "socat", "rg")}
    write(repo, planted)
    for name in planted:
        (repo / name).chmod(0o755)
    assert ran(confined, "mkdir .vscode && touch .gitmodules && command -v node")[1] == f"{repo}/.venv/bin/node"


@pytest.fixture
def sites():
    """The addresses of two loopback servers, and a list of those that were reached."""
    reached = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            reached.append(f"127.0.0.1:{self.server.server_port}")
            self.send_response(200)
            self.end_headers()

    servers = [HTTPServer(("127.0.0.1", 0), Handler) for _ in range(2)]
    for each in servers:
        threading.Thread(target=each.serve_forever, daemon=True).start()
    yield *(f"127.0.0.1:{each.server_port}" for each in servers), reached
    for each in servers:
        each.shutdown()
        each.server_close()


@srt_only
@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_only_allowed_hosts_are_reached(hicode, kind, sites, monkeypatch):
    allowed, denied, reached = sites
    monkeypatch.setattr(sandbox, "_bubblewrap_works", bubblewrap.works)  # the list alone must choose srt
    monkeypatch.setenv("HICODE_ALLOWED_HOSTS", allowed)
    by_proxy = [shell(f"curl -sS --noproxy '' http://{host}") for host in (allowed, denied)]
    outputs = hicode.run([*by_proxy, shell(f"curl -sS --noproxy '*' http://{denied}"), "Done."]).outputs
    assert outputs[0] == "[exit 0]" and all("`allowed_hosts`" in output for output in outputs[1:])
    assert "network is cut off" in hicode.tool(by_proxy[0], "--no-network")
    assert reached == [allowed]


def test_hosts_must_be_names_and_need_srt(repo, monkeypatch):
    good = ("pypi.org", "*.github.com", "localhost:80", "127.0.0.1:8080", "[::1]")
    assert changed(Settings(), allowed_hosts=good).allowed_hosts == good
    for bad in ("*", "*.com", "https://pypi.org", "pypi.org/simple", "a.org, b.org", ""):
        with pytest.raises(UsageError, match="List hosts such as"):
            changed(Settings(), allowed_hosts=[bad])
    location = Location.find(repo)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(UsageError, match=srt.INSTALL):
        sandbox.Sandbox(location, Settings(allowed_hosts=good))


def test_the_probe_wants_a_write_inside_and_none_outside():
    class Fake(Kind):
        def __init__(self, *prefix):
            self.prefix = prefix

        def start(self, launch, limits):
            return launch.behind(*self.prefix).start()

    assert probe(Fake(), Limits([])) == "it let a write outside through"
    assert probe(Fake("true"), Limits([])) == "a write inside failed"
    assert probe(Fake("sh", "-c", "echo no socat."), Limits([])) == "no socat"
    assert "No such file" in probe(Fake("/missing"), Limits([]))


def test_the_probe_passes_where_the_workspace_holds_the_temporary_folder(repo, kind, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(repo))
    with closing(sandbox.Sandbox(Location.find(repo), Settings())) as limits:
        assert limits.kind == kind


@pytest.fixture
def broken_srt(tmp_path, monkeypatch):
    """Another program of that name is the only candidate."""
    write(tmp_path, {"bin/srt": "#!/bin/sh\n"})
    (tmp_path / "bin/srt").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setattr(sandbox, "_bubblewrap_works", lambda _: False)
    monkeypatch.setattr(landlock, "available", lambda: False)


def test_a_failed_probe_is_told_and_commands_are_asked(hicode, repo, broken_srt):
    assert "its probe" not in hicode.run(["Done."], yes=False).out
    run = hicode.run([shell("touch new"), "Done."], yes=False)
    assert run.code == 4 and run.out.count("failed its probe") == 1 and not (repo / "new").exists()
    [(status, _, text)] = doctor._sandbox(Settings(), Location.find(repo))
    assert status == "FAIL" and srt.INSTALL in text


@pytest.mark.parametrize("limit", [{"no_network": True}, {"allowed_hosts": ("localhost",)}])
def test_after_a_failed_probe_nothing_runs_with_more_network_than_was_set(repo, tmp_path, broken_srt, limit):
    location = Location.find(repo)
    with closing(sandbox.Sandbox(location, Settings(**limit))) as limits, pytest.raises(ToolError, match="its probe"):
        ran(Shell(location, tmp_path, [], limits, tmp_path / "ended"), "true")


def test_what_is_chosen_for_a_mac(repo, tmp_path, monkeypatch):
    """Only the platform's name is a Mac's here."""
    location = Location.find(repo)
    (tmp_path / "link").symlink_to(repo)
    limits = Limits([tmp_path / "link"], guarded=[repo / ".git/commondir"])
    assert str(repo / ".git/commondir") not in srt.configuration_for(limits, tmp_path)["filesystem"]["denyWrite"]
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        patch.setattr(sandbox, "_bubblewrap_works", lambda _: False)
        patch.setattr(os, "environ", {"HOME": str(tmp_path), "PATH": ""})
        [(_, _, advice)] = doctor._sandbox(Settings(), location)
        paths = srt.configuration_for(limits, tmp_path)["filesystem"]
        patch.setattr(shutil, "which", lambda name: name)
        found = caches.caches(location)
    assert srt.INSTALL in advice
    assert paths["allowWrite"] == [str(repo)] and str(repo / ".git/commondir") in paths["denyWrite"]
    assert {tmp_path / "Library" / name for name in ("Caches/pip", "Caches/go-build", "pnpm/store")} <= set(found)


def test_srt_is_given_no_path_that_it_would_take_for_a_pattern(tmp_path):
    with pytest.raises(OSError, match=re.escape("a[1] for a pattern")):
        srt.configuration_for(Limits([], guarded=[tmp_path], hidden=[tmp_path / "a[1]"]), tmp_path)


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


@not_landlock
def test_a_hook_may_log_beside_the_users_rules_which_stay_read_only(confined, tmp_path):
    write(tmp_path, {"claude-home/settings.json": "{}"})
    ran(confined, f"cd {tmp_path}/claude-home; echo a > log; echo b > settings.json")
    assert [(tmp_path / "claude-home" / name).read_text() for name in ("log", "settings.json")] == ["a\n", "{}"]
