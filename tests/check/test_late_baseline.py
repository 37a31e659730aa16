"""A conversation has no first run, and gives the verdict that one would have led to, with every runner."""

import json

import pytest
from helpers import edit, write
from test_runners import MODULES, needs
from test_waiting import talk  # noqa: F401

from hicode.check import errand, runs

UNITTEST = """import unittest, code_
class T(unittest.TestCase):
    def test_plain(self):
        if code_.OFF == 1: self.skipTest('')
    def test_other(self): pass
for n in code_.SIZES:
    setattr(T, f'test_size_{n}', lambda self, n=n: self.assertLess(n, code_.LIMIT))
"""
SCRIPT = """const code = require('./code');
(code.OFF == 1 ? it.skip : it)('plain', () => {});
it('other', () => {});
"""
SIZES = """const code = require('./code');
for (const n of code.SIZES) it(`size ${n}`, () => { if (n >= code.LIMIT) throw new Error('big') });
"""
GO = """package m
import ("fmt"; "testing")
func TestPlain(t *testing.T) { if OFF == 1 { t.Skip() } }
func TestOther(t *testing.T) {}
func TestSize(t *testing.T) {
    for _, n := range SIZES { t.Run(fmt.Sprint(n), func(t *testing.T) { if n >= LIMIT { t.Fail() } }) }
}
"""
RUST = """const LIMIT: i32 = 9;
macro_rules! sizes { ($($name:ident = $n:expr),*) => { $(#[test] fn $name() { assert!($n < LIMIT) })* } }
sizes![a = 1, b = 2, c = 3];
"""
VALUES = "OFF = 0\nLIMIT = 9\nSIZES = [1, 2, 3]\n"


def node(script, start=""):
    files = {"a.test.js": start + SCRIPT, "b.test.js": start + SIZES, "package.json": json.dumps({"name": "m"})}
    code = "".join(f"exports.{line}\n" for line in VALUES.splitlines())
    return script, "code.js", files | {"code.js": code}


PYTHON = {"code_.py": VALUES, "test_a.py": UNITTEST}
PROJECTS = {
    "unittest": ("python -m unittest", "code_.py", PYTHON),
    "pytest": ("python -m pytest", "code_.py", PYTHON),
    "node": node("node --test", "const { it } = require('node:test');\n"),
    "jest": node(f"{MODULES}/.bin/jest"),
    "vitest": node(f"{MODULES}/.bin/vitest run --globals"),
    "mocha": node(f"{MODULES}/.bin/mocha '*.test.js'"),
    "go": (
        "go test ./...",
        "m.go",
        {
            "go.mod": "module m\n",
            "m_test.go": GO,
            "m.go": "package m\nvar OFF = 0\nvar LIMIT = 9\nvar SIZES = []int{1, 2, 3}\n",
        },
    ),
    "cargo": (
        "cargo test --offline --lib",
        "src/lib.rs",
        {"Cargo.toml": '[package]\nname = "m"\nversion = "0.1.0"\n', "src/lib.rs": RUST, ".gitignore": "target\n"},
    ),
}


def runners(*left_out):
    slow = [name for name in PROJECTS if name not in ("unittest", *left_out)]
    return ["unittest", *(pytest.param(name, marks=[pytest.mark.slow, needs(name)]) for name in slow)]


@pytest.fixture
def turn(talk, repo, monkeypatch, runner):  # noqa: F811
    """Makes one change to the code in a new session, and returns the verdict that comes after the turn."""
    monkeypatch.setattr(errand, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(runs, "SLOW_SECONDS", -1)
    command, code, files = PROJECTS[runner]
    write(repo, files)

    def turn(old, new):
        user = talk(verify=command)
        user(edit(code, old, new))
        judged = user.verdict()
        write(repo, files)
        return judged

    return turn


@pytest.mark.parametrize("has_stood", [False, True])
@pytest.mark.parametrize("runner", runners("go"))  # Go's tables make subtests, which have no names while they pass
def test_a_test_that_vanishes_with_the_code_is_noticed(turn, runner, has_stood):
    if has_stood:
        assert turn("= 9", "= 8").outcome == "verified"
    judged = turn(", c = 3" if runner == "cargo" else ", 3", "")
    assert (judged.outcome, len(judged.check.skipped_or_gone)) == ("unverified", 1)


@pytest.mark.parametrize("runner", runners())
def test_once_the_check_has_stood_the_starting_files_get_only_the_tests_that_matter(turn, runner):
    turn("= 9", "= 8")
    green, red = turn("= 9", "= 7"), turn("= 9", "= 3")
    assert (green.outcome, [run.purpose for run in green.runs if run.purpose != "reach"]) == ("verified", [""])
    assert (red.outcome, len(red.check.newly_failing), red.check.still_failing) == ("failed", 1, ())
    if runner != "cargo":  # it cannot select
        skipping = turn("OFF = 0", "OFF = 1")
        assert (skipping.outcome, len(skipping.check.skipped_or_gone)) == ("unverified", 1)
        assert "baseline" not in [run.purpose for run in (*red.runs, *skipping.runs)]
