import json
import os
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import contents, slow_case, write

from hicode.check import watching
from hicode.check.runners.injected.hicode_runners.go_tracing import build_flags
from hicode.check.runs import WHOLE, Runs
from hicode.settings import Settings
from hicode.workspace.location import Location
from hicode.workspace.process.sandbox import Sandbox
from hicode.workspace.process.shell import Shell

MODULES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "hicode-tests/node/node_modules")
BAD, GOOD = (True, ["both", "negative"]), (False, ["both", "positive"])


def needs(program):
    return pytest.mark.skipif(not (shutil.which(program) or (MODULES / program).exists()), reason=f"no {program}")


@pytest.fixture
def watch(repo, tmp_path, monkeypatch):
    """Runs a check, and then watches it. Gives each trace's verdict, and the `@marks` on its lines."""
    monkeypatch.setattr(watching, "SECONDS", 120)  # for a busy machine
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{MODULES}/.bin")
    location = Location.find(repo)
    shell = Shell(location, tmp_path, [], Sandbox(location, Settings(no_sandbox=True)), tmp_path / "ended")
    journal = SimpleNamespace(tell=lambda event: None, events=[], log=SimpleNamespace(workspace=tmp_path))
    changes = SimpleNamespace(switch_writer=lambda writer: None)
    context = SimpleNamespace(shell=shell, journal=journal, changes=changes, files=SimpleNamespace(location=location))

    def marks(trace):
        lines = [(repo / file).read_text().split("\n")[n - 1] for file in trace.lines for n in trace.lines[file]]
        return sorted(set(re.findall(r"@(\w+)$", "\n".join(lines), re.MULTILINE)))

    def watch(command, files, then=None):
        write(repo, files)
        runs = Runs(command, context, 120)
        ran = runs.run_unrecorded(WHOLE, 120)
        print(ran.capture.text())
        write(repo, then or {})
        before = contents(repo)
        traces = runs.watch([case for case in ran.cases if case.status == "failed"], ran.cases)
        assert contents(repo) == before
        return sorted(((trace.failed, marks(trace)) for trace in traces), reverse=True)

    yield watch
    shell.close()


PYTHON = {
    "sign.py": """LOADED = 1  # @load
def sign(n):
    n = int(n)  # @both
    if n < 0:
        return 1  # @negative
    return 1  # @positive
""",
    "test_sign.py": """import os, time, unittest
from sign import sign
class Sign(unittest.TestCase):
    def test_a_good(self):
        while os.path.exists("hang"):
            time.sleep(1)
        self.assertEqual(sign(2), 1)
    def test_bad(self):
        open("left", "a").write("more")
        self.assertEqual(sign(-2), -1)
    def test_flaky(self):
        self.assertTrue(os.path.exists("again"))
""",
}


@pytest.mark.parametrize(
    "command",
    ["python -m unittest", slow_case("pytest"), slow_case("pytest -p xdist -n2 --dist loadfile")],
)
def test_python(watch, command):
    assert watch(command, PYTHON, then={"again": ""}) == [BAD, GOOD]


@pytest.mark.slow
@pytest.mark.parametrize("command", ["pytest", "python -m unittest"])
def test_a_test_that_hangs_leaves_the_failing_ones_traces(watch, monkeypatch, command):
    monkeypatch.setattr(watching, "SECONDS", 8)
    assert watch(command, PYTHON, then={"again": "", "hang": ""}) == [BAD]


GO = {
    "go.mod": "module example.com/m\ngo 1.19\n",
    "sign/sign.go": """package sign
var loaded = load()
func load() int {
    return 1 // @load
}
func Of(n int) int {
    n *= loaded // @both
    if n < 0 {
        return 1 // @negative
    }
    return 1 // @positive
}
""",
    "broken/broken_test.go": "package broken\nvar x = missing\n",
}
GO_TESTS = """//go:build extra
package use
import ("example.com/m/sign"; "os"; "testing")
func bad(t *testing.T) { os.WriteFile("left", []byte(os.Args[0]), 0o600); if sign.Of(-2) != -1 { t.Fail() } }
func good(t *testing.T) { sign.Of(2) }
"""


@pytest.mark.slow
@needs("go")
@pytest.mark.parametrize(
    "tests",
    [
        "func TestGood(t *testing.T) { good(t) }\nfunc TestBad(t *testing.T) { bad(t) }",
        'func TestAll(t *testing.T) { t.Run("x", func(t *testing.T) { t.Run("a (b", good); t.Run("a (b", bad) }) }',
    ],
    ids=["tests", "subtests"],
)
def test_go(watch, tests):
    command = "go test -tags extra -coverprofile=c.out ./..."
    assert watch(command, GO | {"use/use_test.go": GO_TESTS + tests}) == [BAD, GOOD]


def test_only_the_flags_of_a_build_are_kept():
    arguments = ["-v", "-tags", "a,b", "-run", "X", "--mod=vendor", "-modern", "./..."]
    assert build_flags(arguments) == ["-tags", "a,b", "--mod=vendor"]


SIGN = """
const loaded = [1].map((n) => {
  return n; // @load
});


function sign(n) {
  n = Number(n); // @both
  if (n < 0) {
    return 1; // @negative
  }
  return 1; // @positive
}
function unused() {
  return 0; // @unused
}
"""
SIGN_TESTS = """
describe("sign", () => {
  it("good", async () => { await null; sign(2); });
  it("bad", () => { if (sign(-2) !== -1) throw new Error("no"); });
  it("flaky", () => { require("fs").readFileSync("again"); });
});
"""
COMMON = {"sign.js": SIGN + "exports.sign = sign;", "a.test.js": 'const { sign } = require("./sign");' + SIGN_TESTS}
TYPED = {
    "src/sign.ts": "interface Gone {\n  n: number;\n}\n"
    + SIGN.replace("function sign(n)", "export function sign(n: any)"),
    "a.test.ts": 'import { sign } from "./src/sign";' + SIGN_TESTS,
}
NODE_TEST = {"a.test.js": 'const { describe, it } = require("node:test");' + COMMON["a.test.js"]}
LAZY = {
    "sign.js": "const one = 1; // @load\n" + COMMON["sign.js"].replace("const loaded =", "const f = () =>"),
    "a.test.js": 'const sign = (n) => require("./sign").sign(n);' + SIGN_TESTS,
}
BUILD = "esbuild src/sign.ts --format=cjs --minify-whitespace --sourcemap --outfile=sign.js"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "files"),
    [
        pytest.param("node --test", COMMON | NODE_TEST, marks=needs("node"), id="node"),
        pytest.param("mocha a.test.js", COMMON, marks=needs("mocha"), id="mocha"),
        pytest.param("mocha a.test.js", LAZY, marks=needs("mocha"), id="mocha-lazy"),
        pytest.param(f"{BUILD} && mocha a.test.js", COMMON | TYPED, marks=needs("vitest"), id="mocha-built"),
        pytest.param("jest --coverage --maxWorkers=2", COMMON, marks=needs("jest"), id="jest"),
        pytest.param("jest", LAZY, marks=needs("jest"), id="jest-lazy"),
        pytest.param("vitest --globals", TYPED, marks=needs("vitest"), id="vitest"),
        pytest.param("vitest --globals --pool=threads", TYPED, marks=needs("vitest"), id="vitest-threads"),
    ],
)
def test_javascript(watch, command, files):
    package = {"package.json": json.dumps({"scripts": {"test": command}})}
    assert watch("npm test", files | package, then={"again": ""}) == [BAD, GOOD]
