"""Nobody waits for tests that the verdict does not need, nor, in a conversation, for a slow suite."""

import contextlib
import shutil
from pathlib import Path

import pytest
from helpers import CALC, edit, git, is_running, shell, slow_case, wait_for, write, written_pid
from tools.testing.scripted import call

from hicode.api.assembly import Setup, connect
from hicode.api.controls import ControlledSession
from hicode.check import errand, reach, runs
from hicode.check.digest.sources import ProjectFiles
from hicode.check.pace import Pace
from hicode.check.work import start_of_work
from hicode.events import Checked, Edit, Info, Judged, Result, Verdict
from hicode.memory.turns import turns_of
from hicode.session.store import Store, overview
from hicode.settings import Manner, Settings
from hicode.ui.report.page import page
from hicode.workspace.files import Files
from hicode.workspace.location import Location
from hicode.workspace.process import sandbox

BREAK, MEND = edit("calc.py", "a * 2", "a * 3"), edit("calc.py", "a * 3", "a * 2")
HARMLESS = edit("calc.py", "a * 2", "2 * a")
DOUBLE = "test_calc.CalcTest.test_double"
PADDING = "#" * 5000  # so that test_calc.py is a small part of the tests


def unit_test(name, body, skip=False):
    mark = "    @unittest.skip('')\n" * skip
    start = "import os, time, unittest, calc\nclass T(unittest.TestCase):\n"
    return f"{start}{mark}    def test_{name}(self):\n        {body}\n"


@pytest.fixture
def green(buggy):
    write(buggy, {"calc.py": CALC.replace("a - b", "a + b"), "README.md": "# Calc\n"})
    return buggy


@pytest.fixture
def gate(green, tmp_path, monkeypatch):
    """A suite that waits for the file `go`, and notes each time that it gets there."""
    monkeypatch.setattr(errand, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(runs, "SLOW_SECONDS", -1)
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    monkeypatch.setattr("tempfile.tempdir", None)
    body = (
        f"open('{tmp_path}/pid', 'w').write(str(os.getpid())); open('{tmp_path}/runs', 'a').write('x')\n"
        f"        while not os.path.exists('{tmp_path}/go'): time.sleep(0.02)"
    )
    write(green, {"test_wait.py": unit_test("wait", body) + PADDING, "test_x.py": unit_test("x", "pass", skip=True)})
    return tmp_path


class Talk:
    def __init__(self, repo, server, stored=None, **given):
        given = {"base_url": server.url, "model": "scripted", "yes": True, "verify": "python -m unittest"} | given
        settings, self.server = Settings(**given), server
        self.session = ControlledSession(
            Setup(Location.find(repo), settings, connect(settings), stored, manner=Manner(conversational=True))
        )

    def __call__(self, *script):
        self.server.script = [*script, "Done."]
        return self.session.run("change it")

    def of(self, kind):
        return [event for event in self.session.events if isinstance(event, kind)]

    def hear(self, condition):
        wait_for(lambda: self.session.check_in_background.tell_news() or condition())

    def verdict(self):
        self.hear(lambda: not self.session.check_in_background.is_running)
        return self.of(Judged)[-1]


@pytest.fixture
def talk(repo, server):
    with contextlib.ExitStack() as stack:

        def opened(**given):
            stack.callback((each := Talk(repo, server, **given)).session.close)
            return each

        yield opened


def copies_left(session):
    return list(Path(session._context.shell.sandbox.temporary).glob("hicode-copy-*"))


@pytest.mark.parametrize("mounts", [True, slow_case(False)])
def test_the_verdict_is_about_the_files_as_the_turn_left_them(talk, green, gate, hicode, monkeypatch, mounts):
    if not mounts:
        monkeypatch.setattr(sandbox, "_bubblewrap_works", lambda _: False)
    user = talk()
    result = user(BREAK)
    assert (result.outcome, result.unchecked, result.answer) == ("unverified", "background", "Done.")
    write(green, {"calc.py": CALC.replace("a - b", "a + b")})
    user.hear(lambda: any(DOUBLE in each.text for each in user.of(Info)))  # before the suite can end
    user()
    assert f"Newly failing: {DOUBLE}" in hicode.prompt()
    write(gate, {"go": ""})
    judged = user.verdict()
    assert (judged.turn, judged.outcome, judged.check.newly_failing) == (1, "failed", (DOUBLE,))
    assert "have changed since" in judged.reason and not copies_left(user.session)
    assert [turn.outcome for turn in turns_of(user.session.events)[1]] == ["failed", "unverified"]


def test_a_green_turn_runs_the_suite_once_and_its_verdict_is_stored(talk, green, gate, hicode):
    user, new = talk(), unit_test("new", "self.assertEqual(calc.half(4), 2)")
    user(shell("echo 'def half(a): return a // 2' >> calc.py"), call("write", path="test_half.py", content=new))
    write(gate, {"go": ""})
    judged = user.verdict()
    assert (judged.outcome, judged.check.reproduced) == ("verified", ("test_half.T.test_new",))
    assert (gate / "runs").read_text() == "x"
    assert [run.purpose for run in judged.runs] == ["reach", "", "before", "proof"]
    user.session.close()
    log = Store(green).find(None)
    assert turns_of(log.events())[1][0].outcome == "verified" and "test_half.T.test_new" in page(
        list(log.events()), log.output_lines
    )


def test_a_newer_check_takes_an_older_ones_place_and_covers_its_work(talk, gate):
    user = talk()
    user(edit("test_calc.py", "def test_double", "def no_double"), BREAK)
    pid = written_pid(gate / "pid")
    user(shell("touch other.py"))
    assert not is_running(pid) and "takes the place" in user.of(Judged)[0].reason
    write(gate, {"go": ""})
    judged = user.verdict()
    assert (judged.turn, judged.outcome, judged.check.skipped_or_gone) == (2, "unverified", (DOUBLE,))


@pytest.fixture
def other_branch(green, gate):
    """A branch that lacks a module and its test."""
    write(green, {"more.py": "", "test_more.py": unit_test("more", "import more")})
    for command in ("add -A", "commit -m green", "switch -c other", "rm *more.py", "commit -m less", "switch -"):
        git(green, *command.split())


def test_a_switch_of_branch_does_not_settle_the_work_before_it(talk, gate, other_branch):
    user = talk()
    user(edit("test_calc.py", "def test_double", "def no_double"), BREAK)
    user(shell("git switch other"))
    user(shell("touch other.py"))
    write(gate, {"go": ""})
    judged = user.verdict()
    assert judged.outcome == "unverified" and DOUBLE in judged.check.skipped_or_gone


def test_a_late_verdict_does_not_make_a_switch_of_branch_part_of_the_work(talk, gate, other_branch):
    user = talk()
    user(HARMLESS)
    user(shell("git switch other"))
    write(gate, {"go": ""})
    assert user.verdict().outcome == "verified"
    user(shell("touch other.py"))
    assert user.verdict().outcome == "verified"


def test_plan_mode_does_not_take_a_running_checks_caches_away(talk, green, gate):
    write(green, {"test_near.py": unit_test("near", f"while not os.path.exists('{gate}/on'): time.sleep(0.02)")})
    user = talk()
    user(HARMLESS)
    user.session.planning = True
    write(gate, {"on": "", "go": ""})
    assert user.verdict().outcome == "verified"


@pytest.mark.parametrize("how", ["undo", "undo during the check", slow_case("rewind")])
def test_a_test_that_the_user_took_back_is_not_missed(talk, gate, how):
    user, new = talk(), unit_test("new", "self.assertEqual(calc.half(4), 2)")
    user(
        call("write", path="test_half.py", content=new),
        shell("python -m unittest test_half"),
        shell("echo 'def half(a): return a // 2' >> calc.py"),
    )
    if how == "undo during the check":
        user.session.undo.last_turn()
    write(gate, {"go": ""})
    assert user.verdict().outcome == "verified"
    user.session.undo.rewind(1) if how == "rewind" else user.session.undo.last_turn()
    user(HARMLESS)
    assert user.verdict().outcome == "verified"


def test_undoing_the_turn_that_settled_the_work_makes_it_due_again(talk, gate):
    user = talk()
    write(gate, {"go": ""})
    user(edit("test_calc.py", "def test_double", "def no_double"), BREAK)
    user(edit("test_calc.py", "def no_double", "def test_double"), MEND, HARMLESS)
    assert user.verdict().outcome == "verified" and (settled := start_of_work(user.session.events))
    user.session.undo.last_turn()
    user.session.undo.redo()
    assert start_of_work(user.session.events) == settled
    user.session.undo.last_turn()
    user(shell("touch other.py"))
    assert user.verdict().check.skipped_or_gone == (DOUBLE,)


def test_leaving_ends_the_check_and_interrupts_nothing(talk, green, gate):
    user = talk()
    user(HARMLESS)
    pid = written_pid(gate / "pid")
    user.session.undo.last_turn()
    user.session.check_in_background.stop("Stopped.")
    assert not is_running(pid) and not copies_left(user.session)
    (gate / "pid").unlink()
    user(shell("touch other.py"))
    pid = written_pid(gate / "pid")
    user.session.close()
    assert not is_running(pid) and [each.check for each in user.of(Judged)] == [None, None]
    assert overview(Store(green).find(None))["outcome"] == "unverified"


def test_stopping_a_check_that_is_waited_for_leaves_the_work_due(talk, gate):
    user = talk(attempts=2)
    user.session._journal.listeners.append(lambda _: (gate / "pid").exists() and user.session.cancel())
    result = user(HARMLESS)
    assert (result.outcome, result.unchecked, start_of_work(user.session.events)) == ("unverified", "stopped", 0)


def test_a_quick_check_sends_the_model_back(talk, green, monkeypatch):
    monkeypatch.setattr(errand, "PATIENCE_SECONDS", 1000)
    monkeypatch.setattr(runs, "SLOW_SECONDS", 1000)
    user = talk()
    assert user(BREAK, "Done.", MEND, HARMLESS).outcome == "verified" and not user.of(Judged)
    assert [run.exit_code for run in user.of(Checked) if not run.purpose] == [1, 1, 0]


@pytest.mark.parametrize(
    ("meanwhile", "doubt"),
    [
        ("echo >> calc.py", "changed calc.py in its copy"),
        slow_case("mkdir node_modules/new", "installed packages changed"),
    ],
)
def test_no_verdict_if_the_copy_does_not_hold_still(talk, green, gate, meanwhile, doubt):
    write(green, {"node_modules/old/x": "", ".gitignore": "node_modules\n"})
    user = talk(verify=f"python -m unittest && {{ {meanwhile}; true; }}")
    user(HARMLESS)
    write(gate, {"go": ""})
    judged = user.verdict()
    assert (judged.outcome, judged.check) == ("unverified", None) and doubt in judged.reason


@pytest.mark.slow
def test_no_verdict_if_tests_get_out_of_their_copy_to_files_that_change(talk, green, gate, monkeypatch):
    monkeypatch.setattr(sandbox, "_bubblewrap_works", lambda _: False)
    escape = f"import sys; sys.path.append('{green}/lib'); import outside\n"
    write(green, {"lib/outside.py": "", "test_out.py": escape})
    user = talk()
    user(HARMLESS)
    write(green, {"lib/outside.py": "x = 1"})
    write(gate, {"go": ""})
    assert "outside their copy" in user.verdict().reason


@pytest.mark.parametrize(("meanwhile", "outcome"), [({"calc.py": CALC}, "unverified"), slow_case({}, "verified")])
def test_a_runner_out_of_sight_gives_a_verdict_only_if_the_files_hold_still(talk, green, gate, meanwhile, outcome):
    user = talk(verify=f"until [ -e {gate}/go ]; do sleep 0.02; done")  # it may as well start a container
    user(HARMLESS)
    write(green, meanwhile)
    write(gate, {"go": ""})
    assert user.verdict().outcome == outcome


def test_a_change_to_documents_starts_no_slow_suite_and_stops_none(talk, gate):
    user = talk()
    user(HARMLESS)
    result = user(edit("README.md", "Calc", "Calculator"))
    assert (result.outcome, result.unchecked) == ("unverified", "skipped")
    write(gate, {"go": ""})
    assert (user.verdict().outcome, (gate / "runs").read_text()) == ("verified", "x")


@pytest.mark.parametrize(
    ("files", "command", "is_unread"),
    [
        ({"pyproject.toml": "readme = 'a.md'", "test_a.py": "pass"}, "pytest", True),
        ({"tests/test_docs.py": "open('a.md')"}, "pytest", False),
        ({"conftest.py": "Sybil(pattern='*.md')"}, "pytest", False),
        ({"src/lib.rs": 'include_str!("../docs/a.md")'}, "cargo test", False),
        ({"pyproject.toml": "addopts = '--doctest-glob=x'"}, "pytest", False),
        ({"docs/a.md": ">>> 1"}, "pytest", False),
        ({}, "pytest docs tests", False),
    ],
)
def test_which_documents_no_test_reads(repo, files, command, is_unread):
    write(repo, {"docs/a.md": ""} | files)
    assert reach.is_unread(["docs/a.md"], ProjectFiles(Files(Location.find(repo))), command) == is_unread


def test_the_tests_near_a_change_are_a_small_part_of_all(repo):
    tests = {"test_named.py": "", "test_uses.py": "parse(1)", "test_far.py": PADDING, "test_big.py": "parse" + PADDING}
    write(repo, {"named.py": "def parse(x):\n    pass\n"} | tests)
    near = reach.reaching([Edit("named.py", None, "new")], ProjectFiles(Files(Location.find(repo))), None)
    assert set(near.files) == {"test_named.py", "test_uses.py"}


def test_a_one_shot_run_hears_of_a_near_failure_before_the_suite_runs(hicode, gate):
    write(gate, {"go": ""})
    run = hicode.run(
        [BREAK, "Done.", MEND, HARMLESS, "Done."], "--verify", "python -m unittest; s=$?; sleep 0.5; exit $s"
    )
    assert f"Newly failing: {DOUBLE}" in hicode.prompt(2) and run.result["outcome"] == "verified"
    assert (gate / "runs").read_text() == "xx"  # before the work and after it
    assert hicode.prompt(1).count("do not start the whole suite") == 1


@pytest.mark.slow
def test_a_test_that_needs_an_earlier_file_is_no_failure_and_no_fix(talk, green, gate):
    needs = "\n    def test_ready(self):\n        import calc; assert calc.ready\n"
    write(
        green,
        {
            "test_a.py": unit_test("a", "calc.ready = True") + PADDING * 9,
            "test_calc.py": unit_test("b", "pass") + needs,
        },
    )
    write(gate, {"go": ""})
    user = talk()
    user(HARMLESS, edit("test_calc.py", "pass", "assert True"))
    judged = user.verdict()
    assert judged.runs[0].tests.failed and (judged.outcome, judged.check.fixed) == ("verified", ())
    assert not any(each.warning for each in user.of(Info))


@pytest.mark.slow
def test_a_case_that_vanishes_with_the_code_is_missed_on_the_starting_files(talk, green, gate):
    cases = "import pytest, calc\n@pytest.mark.parametrize('n', calc.SIZES)\ndef test_size(n): assert n < 3\n"
    write(green, {"calc.py": CALC.replace("a - b", "a + b") + "SIZES = [1, 2, 3]\n", "test_sizes.py": cases})
    write(gate, {"go": ""})
    user = talk(verify="python -m pytest -q")
    user(edit("calc.py", "2, 3]", "2]"))
    assert user.verdict().check.skipped_or_gone == ("test_sizes.py::test_size[3]",)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
def test_a_runner_that_picks_whole_files_tells_an_old_failure_from_a_new_one(talk, repo, monkeypatch):
    monkeypatch.setattr(errand, "PATIENCE_SECONDS", 1000)

    def script(title, body):
        return f"require('node:test')('{title}', () => {{ {body} }})\n"

    write(repo, {"old.test.js": script("old", "throw 1"), "good.test.js": script("good", "")})
    check = talk(verify="node --test")(
        call("write", path="new.test.js", content=script("new", "throw 1")), "Done."
    ).check
    assert (check.still_failing, check.newly_failing, check.fixed) == (("old.test.js::old",), ("new.test.js::new",), ())


def test_only_a_verdict_settles_work_whose_check_went_on():
    waiting = Result("unverified", 0, "s", "", files_changed=("a",), unchecked="background")
    events = [Info(""), waiting, Info("")]
    assert start_of_work(events) == start_of_work([*events, Judged(1, "", "unverified", "")]) == 0
    assert start_of_work([*events, Judged(1, "", "verified", "", Verdict("x", True))]) == 1


def test_the_pace_outlives_the_session_and_a_run_that_fails_early(tmp_path):
    Pace(tmp_path / "make").note(Checked("make", 2, False, 0.1))
    assert Pace(tmp_path / "make").seconds is None
    Pace(tmp_path / "make").note(Checked("make", 0, False, 40.2))
    Pace(tmp_path / "make").note(Checked("make", 2, False, 1))
    assert (Pace(tmp_path / "make").seconds, Pace(tmp_path / "other").seconds) == (40, None)
