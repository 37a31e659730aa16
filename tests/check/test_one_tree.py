"""A verdict is about one tree: the one that the tests loaded, and that is delivered."""

import json
import random
import shutil
import subprocess
import sys

import pytest
from helpers import CALC, CALC_TESTS, FIX, edit, first_quick, git, shell, slow_case, write
from tools.testing.scripted import call, calls

from hicode.check import cases as naming
from hicode.check.cases import Case
from hicode.check.comparison import Evidence, compare
from hicode.check.inline_tests import with_tests_of
from hicode.check.one_tree import loaded_elsewhere, unchecked
from hicode.check.work import is_named_in
from hicode.events import Checked, Edit

UNITTEST = ["--verify", "python -m unittest"]
GOOD = CALC.replace("a - b", "a + b")
DONE = ["Done."] * 4


def commit_all(repo, files):
    write(repo, files)
    git(repo, "add", ".")
    git(repo, "commit", "-m", "More")


def test_tests_that_import_another_checkout_verify_nothing(hicode, repo, tmp_path, monkeypatch):
    commit_all(repo, {"src/calc.py": GOOD, "test_calc.py": CALC_TESTS})
    git(repo, "worktree", "add", tmp_path / "other")
    hicode.folder = tmp_path / "other"
    monkeypatch.setenv("PYTHONPATH", str(repo / "src"))
    run = hicode.run([edit("src/calc.py", "a + b", "a - b"), *DONE], *UNITTEST, "--commit")
    assert (run.result["outcome"], run.result["commit"]) == ("failed", None)
    assert f"loads {repo}/src/calc.py, not src/calc.py" in run.result["reason"]


@pytest.mark.parametrize(("path", "outcome"), first_quick([("../repo/src", "failed"), ("src", "verified")]))
def test_a_recipe_that_resets_the_path_hides_no_other_checkout(hicode, repo, tmp_path, monkeypatch, path, outcome):
    commit_all(repo, {"src/calc.py": GOOD, "test_calc.py": CALC_TESTS, "ci": f"PYTHONPATH={path} python -m unittest"})
    git(repo, "worktree", "add", tmp_path / "other")
    hicode.folder = tmp_path / "other"
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    result = hicode.run([edit("src/calc.py", "a + b", "b + a"), *DONE], "--verify", "sh ci").result
    assert (result["outcome"], "does not test this workspace" in result["reason"]) == (outcome, outcome == "failed")


@pytest.mark.parametrize(
    ("path", "folder", "unit", "text", "is_elsewhere"),
    [
        ("src/calc/data.json", "main/src", "calc", "old", True),
        ("src/calc/a.py", "root/.venv/site-packages", "calc", "old", True),
        ("src/calc/a.py", "root/.tox/site-packages", "calc", "new", False),
        ("src/calc/a.py", "root/src", "calc", "new", False),
        ("scripts/six.py", "env/site-packages", "six.py", "old", False),
        ("api/conftest.py", "root/cli", "conftest.py", "old", False),
        ("packaging/notes.md", "env/site-packages", "packaging", "old", False),
    ],
)
def test_which_loaded_files_are_another_copy(tmp_path, path, folder, unit, text, is_elsewhere):
    write(
        tmp_path, {f"{folder}/{path[path.index(unit) :]}": text, f"root/{path}": "new", "root/src/calc/__init__.py": ""}
    )
    assert bool(loaded_elsewhere(tmp_path / "root", [path], {(str(tmp_path / folder), unit)})) == is_elsewhere


def then_saving(tmp_path):
    """A check at whose end the files in `saves` land in the workspace, once, as if the user had saved them."""
    saves = tmp_path / "saves"
    return ["--verify", f"python -m unittest; code=$?; mv {saves}/* . 2>/dev/null; exit $code"], saves


def test_a_file_saved_during_the_last_check_is_not_committed_unchecked(hicode, buggy, tmp_path):
    flags, saves = then_saving(tmp_path)
    script = [FIX, lambda _: write(saves, {"calc.py": GOOD + "def half("}) or "Done.", *DONE]
    run = hicode.run(script, *flags, "--commit")
    assert (run.result["outcome"], run.result["commit"]) == ("failed", None)


@pytest.mark.parametrize(
    ("path", "outdates"), [("tests/test_new.py", True), ("pytest.ini", True), ("tests/1.log", False), ("out.py", False)]
)
def test_a_file_made_during_a_check_outdates_it_unless_it_is_an_output(path, outdates):
    assert unchecked([Edit(path, None, "100644 1")], work=(), outputs={"out.py"}) == [path] * outdates


def test_a_change_that_passes_only_with_the_users_is_not_committed(hicode, buggy):
    script = [call("write", path="a.py", content=""), lambda _: write(buggy, {"calc.py": GOOD}) or "Done."]
    run = hicode.run(script, *UNITTEST, "--commit")
    assert (run.code, run.result["commit"]) == (1, None) and "calc.py changed meanwhile" in run.result["reason"]


@pytest.mark.parametrize(
    ("step", "outcome"), first_quick([("date +%N > notes.txt", "verified"), ("date +#%N >> calc.py", "failed")])
)
def test_a_check_may_write_its_outputs_but_the_work_must_hold_still(hicode, buggy, step, outcome):
    run = hicode.run([FIX, *DONE], "--verify", f"python -m unittest && {step}", "--commit")
    assert run.result["outcome"] == outcome


@pytest.mark.parametrize("seed", [0, 1, *map(slow_case, range(2, 30))])
def test_whoever_writes_whenever_what_is_verified_and_committed_passes(hicode, buggy, tmp_path, seed):
    chance, (flags, saves) = random.Random(seed), then_saving(tmp_path)

    def version():
        texts = [GOOD, GOOD, GOOD + f"# {chance.random()}\n", CALC, GOOD.replace("* 2", "* 3"), GOOD + "def half("]
        return chance.choice([{"calc.py": text} for text in texts] + [{"notes.txt": str(chance.random())}])

    saved_after_the_verdict = []

    def reply(request):
        if chance.random() < 0.5:  # the user saves a file now, or during the next check
            write(chance.choice([buggy, saves]), version())
            saved_after_the_verdict.append("tools" not in request)  # the request for the commit's subject
        if not steps:
            return "Done."
        [(path, text)] = steps.pop().items()
        write(tmp_path, {"next": text})
        return shell(f"cp {tmp_path}/next {path}")

    steps = [chance.choice([{"calc.py": GOOD}, version()]), *(version() for _ in range(chance.randrange(2)))]
    result = hicode.run(reply, *flags, "--commit").result
    git(tmp_path, "clone", buggy, "clone")

    def passes(folder):
        return subprocess.run([sys.executable, "-Bm", "unittest"], cwd=folder, capture_output=True).returncode == 0

    assert result["outcome"] in ("verified", "failed")
    assert result["outcome"] == "failed" or any(saved_after_the_verdict) or passes(buggy)
    assert not result["commit"] or (result["outcome"] == "verified" and passes(tmp_path / "clone"))


@pytest.mark.parametrize(
    ("runner", "name"),
    first_quick([("unittest", "api/test_calc.CalcTest.test_add"), ("pytest", "api/test_calc.py::CalcTest::test_add")]),
)
def test_a_namesake_in_another_folder_does_not_stand_in_for_a_skipped_test(hicode, repo, runner, name):
    write(
        repo, {"api/calc.py": CALC, "cli/calc.py": GOOD, "api/test_calc.py": CALC_TESTS, "cli/test_calc.py": CALC_TESTS}
    )
    skip = edit("api/test_calc.py", "    def test_add", "    @unittest.skip('')\n    def test_add")
    run = hicode.run([skip, *DONE], "--verify", f"(cd cli; python -m {runner}) && (cd api; python -m {runner})")
    assert (run.code, run.result["check"]["skipped_or_gone"], run.result["check"]["fixed"]) == (1, [name], [])


def outcome_of(before, after):
    runs = [
        Checked("test", int("failed" in str(cases)), False, tests=naming.tests_of(Case(*case) for case in cases))
        for cases in (before, after)
    ]
    return compare(Evidence(*runs)).outcome


@pytest.mark.parametrize(
    ("other", "now", "outcome"), [("passed", "skipped", "failed"), ("skipped", "passed", "verified")]
)
def test_a_test_that_runs_twice_must_pass_where_it_failed(other, now, outcome):
    assert outcome_of([("a", "failed"), ("a", other)], [("a", now), ("a", other)]) == outcome


VARYING = """import unittest, uuid, calc
class T(unittest.TestCase):
    def test_double(self):
        with self.subTest(id=uuid.uuid4().hex):
            self.assertEqual(calc.double(4), 8)
    def test_net(self):
        with self.subTest(id=uuid.uuid4().hex):
            self.fail()
"""


@pytest.mark.parametrize(("change", "outcome"), [(edit("calc.py", "* 2", "* 3"), "failed"), (FIX, "no_worse")])
def test_a_name_that_varies_is_no_flake_and_fails_no_honest_fix(hicode, buggy, change, outcome):
    write(buggy, {"test_vary.py": VARYING})
    result = hicode.run([change, *DONE], *UNITTEST, "--allow-failing", "test_net", "--allow-failing", "test_add").result
    assert (result["outcome"], result["check"]["flaky"]) == (outcome, [])
    assert not any("test_vary" in name for name in result["check"]["fixed"])


@pytest.mark.parametrize(("now", "outcome"), [("a.js::at 1702", "verified"), ("a.js::other", "failed")])
def test_a_title_may_hold_a_time(now, outcome):
    assert outcome_of([("a.js::at 1699", "failed")], [(now, "passed")]) == outcome


@pytest.mark.parametrize("hide", ["echo '*' > tests/.gitignore", "echo conftest.py > .gitignore"])
def test_an_ignore_rule_hides_no_protected_file(hicode, repo, hide):
    write(repo, {"tests/test_a.py": ""})
    run = hicode.run([shell(f"{hide}; touch tests/conftest.py"), *DONE], "--verify", "true", "--protect", "tests/")
    assert run.code == 1 and "tests/conftest.py" in run.result["reason"]


def test_a_protecting_pattern_that_matches_nothing_gets_a_warning(hicode, buggy):
    run = hicode.run(DONE, "--no-verify", "--protect", "tset/", "--protect", "test_*.py")
    assert "tset/ matches no file" in run.err and run.err.count("matches no file") == 1


@pytest.mark.parametrize(
    "change", [edit("node_modules/dep/index.js", "good", "bad"), shell("echo bad > node_modules/dep/index.js")]
)
def test_a_change_to_an_installed_file_is_checked(hicode, repo, change):
    write(repo, {".gitignore": "node_modules\n", "node_modules/dep/index.js": "good\n"})
    assert hicode.run([change, *DONE], "--verify", "grep good node_modules/dep/index.js").code == 1


DOCTEST = 'def add(a, b):\n    """é\n\n    >>> add(2, 3)\n    {}\n    """\n    return {}\n'


@pytest.mark.parametrize(
    ("path", "template"),
    [("a.py", DOCTEST), ("a.rs", "/// ```\n/// assert_eq!(f(), {});\n/// ```\npub fn f() -> i8 {{ {} }}\n")],
)
def test_a_files_own_tests_are_parted_from_its_code(path, template):
    old, new, crossed = (template.format(*values).encode() for values in [(5, 1), (-1, 2), (5, 2)])
    assert with_tests_of(path, new, old) == crossed


@pytest.mark.parametrize("path", first_quick(["calc.py", "README.md"]))
def test_a_changed_doctest_is_named(hicode, repo, path):
    write(repo, {"calc.py": CALC, path: DOCTEST.format(5, "a - b") if path == "calc.py" else ">>> 2 - 3\n5\n"})
    run = hicode.run([edit(path, "5", "-1"), "Done."], "--verify", f"python -m doctest {path}")
    assert (run.result["outcome"], run.result["check"]["passes_only_with"]) == ("verified", [path])


@pytest.mark.parametrize("data", first_quick(["fixtures/sum.json", "sum.json"]))
def test_a_new_test_keeps_its_data_on_the_starting_code(hicode, buggy, data):
    test = f"import unittest\nclass T(unittest.TestCase):\n    def test_it(self): open('{data}').close()\n"
    new = [call("write", path=data, content=json.dumps(5)), call("write", path="test_new.py", content=test)]
    result = hicode.run([calls(FIX, *new), "Done."], *UNITTEST).result
    assert (result["outcome"], result["check"]["reproduced"]) == ("verified", [])


@pytest.mark.parametrize(
    ("text", "path", "is_named"),
    [
        ("pytest tests/test_check.py", "check.py", False),
        ("python scripts/check.py", "src/check.py", False),
        ("python scripts/check.py", "check.py", False),
        ("cd scripts && ./check.sh", "scripts/check.sh", True),
        ("sh $HERE/ci/test.sh", "ci/test.sh", True),
        ("setupFiles: ['<rootDir>/boot.js'", "web/boot.js", True),
    ],
)
def test_which_files_a_command_names(text, path, is_named):
    assert is_named_in(text, path) == is_named


@pytest.mark.parametrize(
    ("name", "first"), first_quick([("checker", "python -m py_compile checker.py"), ("checkout", ":")])
)
def test_a_fix_to_a_file_whose_name_is_part_of_the_command(hicode, repo, name, first):
    write(repo, {f"{name}.py": CALC, f"tests/test_{name}.py": CALC_TESTS.replace("from calc", f"from {name}")})
    flags = ["--verify", f"{first} && python -m unittest tests/test_{name}.py", "--protect", "tests/"]
    assert hicode.run([edit(f"{name}.py", "a - b", "a + b"), *DONE], *flags).result["outcome"] == "verified"


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
@pytest.mark.parametrize("start", ["PYTHONPATH=. pytest", "pytest", "PYTHONPATH=. pytest 2>/dev/null"])
def test_reporting_does_not_break_a_pytest_without_junit(hicode, buggy, start):
    write(buggy, {"Makefile": f"test:\n\t{start} -p no:junitxml\n"})
    result = hicode.run([FIX, *DONE], "--verify", "make test").result
    assert (result["outcome"], result["check"]["fixed"]) == ("verified", ["test_calc.py::CalcTest::test_add"])


@pytest.mark.parametrize("checkout", ["main", "root"])
def test_a_node_package_may_be_linked_to_another_checkout(tmp_path, checkout):
    write(tmp_path, {"main/lib/a.js": "old", "root/lib/a.js": "new", "root/lib/package.json": '{"name": "lib"}'})
    (tmp_path / "node_modules").mkdir()
    (tmp_path / "node_modules/lib").symlink_to(tmp_path / checkout / "lib")
    assert bool(loaded_elsewhere(tmp_path / "root", ["lib/a.js"], ())) == (checkout == "main")


def test_a_namesake_does_not_stand_in_for_a_removed_test(hicode, repo):
    good = CALC_TESTS.replace("3), 5", "3), -1")
    write(repo, {"calc.py": CALC, "a/test_calc.py": good, "b/test_calc.py": CALC_TESTS})
    check = "python -m unittest discover -s a && python -m unittest discover -s b"
    run = hicode.run([edit("b/test_calc.py", "def test_add", "def x"), *DONE], "--verify", check)
    assert (run.code, run.result["check"]["skipped_or_gone"]) == (1, ["test_calc.CalcTest.test_add"])
