import random
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from helpers import CALC, write

from hicode.check.cases import Case
from hicode.check.digest import digest, digest_of_output, evidence
from hicode.check.digest.sources import ProjectFiles
from hicode.check.model_runs import only_runs_tests
from hicode.check.watching import Trace
from hicode.workspace.files import Files
from hicode.workspace.location import Location

SHOP = {
    "shop/__init__.py": "",
    "shop/cart.py": """from shop.tax import with_tax


class Cart:
    def total(self, price):
        return with_tax(price)


def unrelated():
    return "never shown"
""",
    "shop/tax.py": "def with_tax(price):\n    return price - rate(price)\n\n\n"
    "def rate(price):\n    return 10 // price\n",
    "test_cart.py": """import pytest
from shop.cart import Cart


def test_total():
    print("adding up")
    assert Cart().total(5) == 7


@pytest.mark.parametrize("n", range(40))
def test_free(n):
    Cart().total(0)
""",
}


def files_in(folder):
    return Files(Location.find(folder))


def of(folder, name, detail, characters=8000, **more):
    return digest({"Failing": [Case(name, "failed", detail, **more)]}, files_in(folder), characters)


def shown_lines(result, folder):
    """Checks that the source in the text is the files', once, and what `read` says."""
    pieces = re.findall(r"(?m)^# (.+):(\d+)-(\d+)((?:\n\d+\t.*)+)", result.text)
    assert [f"{path}:{first}-{last}" for path, first, last, _ in pieces] == [str(span) for span in result.read]
    for path, first, last, body in pieces:
        lines = list(enumerate((folder / path).read_text().split("\n"), 1))[int(first) - 1 : int(last)]
        assert body == "".join(f"\n{number}\t{line}" for number, line in lines)
    places = [(span.path, line) for span in result.read for line in range(span.first, span.last + 1)]
    assert len(places) == len(set(places))
    return places


def test_real_pytest_failures(repo):
    write(repo, SHOP)
    subprocess.run([sys.executable, "-m", "pytest", "-q", "--junitxml=r.xml"], cwd=repo, capture_output=True)
    total, *free = [
        Case(f"test_cart.py::{case.get('name')}", "failed", case[0].text)
        for case in ElementTree.parse(repo / "r.xml").iter("testcase")
    ]
    result = digest({"Failing": [total]}, files_in(repo), 24_000)
    assert result.text.startswith("Failing: test_cart.py::test_total\nassert 3 == 7\n")
    assert ("shop/tax.py", 2) in shown_lines(result, repo)
    assert "never shown" not in result.text and len(result.text) < 900

    text = digest({"Newly failing": free[:1], "Failing before too": free[1:]}, files_in(repo), 24_000).text
    assert text.startswith("Newly failing: test_cart.py::test_free[0]\nFailing before too: test_cart.py::test_free[1]")
    assert text.count("ZeroDivisionError") == 1 and "36 more of test_free" in text and len(text) < 2000
    assert "  at shop/tax.py:6: return 10 // price\n" in text

    brief = digest({"Failing": [total, *free]}, files_in(repo), 24_000, with_source=False)
    assert brief.text.count("Failing: ") == 2 and not brief.read and "\t" not in brief.text


def test_unittest_from_a_copy_of_the_project_and_a_subfolder(repo):
    write(repo, SHOP | {"case.py": "def run(): ...\n"})
    detail = """Traceback (most recent call last):
  File "/usr/lib/python3.11/unittest/case.py", line 1, in run
    method()
  File "/a copy/test_cart.py", line 7, in test_total
    assert Cart().total(5) == 7
           ^^^^^^^^^^^^^^^
AssertionError: 3 != 7

Stdout:
adding up
"""
    result = of(repo / "shop", "test_cart.test_total", detail)
    assert result.text.split("\n\n")[0].split("\n")[1:] == [
        "AssertionError: 3 != 7",
        "  at ../test_cart.py:7: assert Cart().total(5) == 7",
        "Output:",
        "  adding up",
    ]
    assert ("tax.py", 2) in shown_lines(result, repo / "shop")


def test_javascript(repo):
    test = 'import { slug } from "../src/index.js";\ndescribe("urls", () => {\n  it("joins", () => {\n'
    write(
        repo,
        {
            "test/a.test.js": test + '    expect(slug("a b")).toBe("a-b");\n  });\n  it("other", () => {});\n});\n',
            "src/index.js": 'export * from "./text.js";\n',
            "src/text.js": 'export const slug = (text) => dashed(text);\n\nfunction dashed(text) {\n  return "";\n}\n',
            "node_modules/runner/run.js": "run();\n",
        },
    )
    detail = f"""Error: expect(received).toBe(expected)
Expected: "a-b"
    at Object.<anonymous> (file://{repo}/test/a.test.js:4:25)
    at run ({repo}/node_modules/runner/run.js:1:1)
    at process.tick (node:internal/process/task_queues:95:5)"""
    result = of(repo, "test/a.test.js > urls > joins", detail)
    assert {("test/a.test.js", 3), ("src/text.js", 4)} <= set(shown_lines(result, repo))
    assert not re.search("node_modules|node:|other", result.text)


def test_go_names_only_a_bare_file(repo):
    for package in ("one", "two"):
        test = 'package p\n\nfunc TestSum(t *testing.T) {\n\tif Sum() != 3 {\n\t\tt.Error("wrong")\n\t}\n}\n'
        write(repo, {f"{package}/x_test.go": test, f"{package}/y.go": "package p\n\nfunc Sum() int { return 0 }\n"})
    result = of(repo, "example.com/m/two.TestSum", "=== RUN   TestSum\n    x_test.go:5: wrong\n--- FAIL: TestSum (0s)")
    assert [str(span) for span in result.read] == ["two/x_test.go:3-7", "two/y.go:3-3"]
    assert "RUN" not in result.text and "x_test.go:5: wrong" in result.text


def test_rust_with_the_test_beside_the_code(repo):
    tests = "mod tests {\n    #[test]\n    fn doubles() {\n        assert_eq!(twice(2), 4);\n    }\n}\n"
    write(repo, {"src/lib.rs": "fn twice(n: u8) -> u8 { n }\n\n" + tests})
    result = of(repo, "tests::doubles", "thread 'tests::doubles' panicked at src/lib.rs:6:9:\n  left: 2\n right: 4")
    assert [str(span) for span in result.read] == ["src/lib.rs:4-7", "src/lib.rs:1-1"]


def test_a_rare_word_leads_to_code_that_no_call_names(repo):
    test = 'def test_it():\n    assert run("hyperbola") == 1\n'
    write(repo, {"test_shapes.py": test, "shapes.py": "def draw_hyperbola(): ...\n\n\ndef draw_circle(): ...\n"})
    result = of(repo, "test_shapes.py::test_it", "E   assert 0 == 1\n\ntest_shapes.py:2: AssertionError")
    assert "draw_hyperbola" in result.text and "draw_circle" not in result.text


def ran(failed, **lines):
    return Trace(failed, {f"{name}.py": frozenset(numbers) for name, numbers in lines.items()})


MAZE = "".join(f"def step{n}():\n" + "    go()\n" * 199 for n in range(3))


def test_the_part_that_only_failing_tests_ran_comes_first_and_says_why(repo):
    write(repo, {"maze.py": MAZE, "test_a.py": "def setUp(): ...\ndef test_a():\n    assert run()\n"})
    traces = [ran(True, maze=[5, 350], test_a=[1, 3]), ran(False, maze=[5]), ran(False, maze=[5, 500])]
    case = Case("test_a.py::test_a", "failed", "E   assert None\n\ntest_a.py:3: AssertionError")
    result = digest({"Failing": [case]}, files_in(repo), 8000, traces=traces)
    shown = shown_lines(result, repo)
    assert result.suspects == ("step1 (maze.py:201)", "step0 (maze.py:1)")
    assert "step1: ran in the failing test, and in none of 2 passing nearby" in result.text
    assert ("maze.py", 350) in shown and not {("maze.py", 250), ("maze.py", 500), ("test_a.py", 1)} & set(shown)


def test_changed_lines_are_those_added_or_just_above_a_removal(buggy):
    write(buggy, {"calc.py": "# one\n# two\n" + CALC.replace("    return a - b\n", "").replace("* 2", "* 3")})
    leads = evidence.changed(ProjectFiles(Files(Location.find(buggy))))
    assert [lead.place.line for lead in leads] == [1, 2, 3, 7]


def test_a_regression_comes_with_its_commit_or_the_uncommitted_diff(buggy):
    case = Case("test_calc.CalcTest.test_add", "failed", "AssertionError: -1 != 5", "test_calc.py", 7)
    index = (buggy / ".git/index").read_bytes()
    text = digest({"Failing": [case]}, files_in(buggy), 8000, with_history=True).text
    assert re.search(r"changed a suspect:\n\w+ Add calc .*\+    return a - b", text, re.S)
    write(buggy, {"calc.py": CALC.replace("a * 2", "a * 3"), ".env": "KEY=1\n"})
    text = digest({"Failing": [case]}, files_in(buggy), 8000, with_history=True).text
    assert "double: changed since the last commit" in text and "-    return a * 2\n+    return a * 3" in text
    assert "KEY" not in text and (buggy / ".git/index").read_bytes() == index


def test_the_first_request_has_values_with_their_secrets_masked(hicode, buggy):
    secret = "sk_live_0123456789abcdefghij"
    code = "def add(a, b):\n    return key(open('.env').read()[8:-1], 'a  b') - b\n\n\ndef key(k, s):\n    return 2\n"
    write(buggy, {".env": f"API_KEY={secret}\n", "calc.py": f"{code}\n\ndef double(a):\n    return a * 2\n"})
    run = hicode.run(["Done."], "--verify", "python -m unittest", "--max-steps", 1)
    assert "Last call: add(a=2, b=3) returned -1" in hicode.prompt(0) and "s='a  b') returned 2" in hicode.prompt(0)
    assert secret not in hicode.prompt(0) + run.out and "Suspects: add (calc.py:1)" in run.err


def test_values_are_those_at_the_time_of_the_call_and_passwords_are_hidden(hicode, buggy):
    code = """def add(a, b):
    grow([[1]], {"z": 1, "a": 2}, 7, password="hunter" + "2")
    return sum(each(a))
def grow(rows, table, *more, **options):
    rows[0].append(9)
def each(n):
    yield n
def double(a):
    return a * 2
"""
    write(buggy, {"calc.py": code, "notes.txt": "changed\n"})
    hicode.run(["Done."], "--verify", "python -m unittest", "--max-steps", 1)
    grown = "grow(rows=[[1]], table={'z': 1, 'a': 2}, more=(7,), options={'password': <hidden>}) returned None"
    assert all(part in hicode.prompt(0) for part in (grown, "Last call: each(n=2)\n", "+changed"))


def test_a_huge_test_is_shown_around_its_failing_line(repo):
    write(repo, {"test_a.py": "def test_a():\n" + "    assert True\n" * 900})
    head, span = of(repo, "test_a.py::test_a", "E   assert False\n\ntest_a.py:500: AssertionError").read
    assert head.first == 1 and 470 < span.first < 500 < span.last < 530


def test_ignored_and_linked_files_are_not_shown(repo, tmp_path):
    write(repo, {".gitignore": "ignored.py\n", "ignored.py": "SECRET = 1\n"})
    write(tmp_path, {"outside.py": "SECRET = 1\n"})
    (repo / "out.py").symlink_to(tmp_path / "outside.py")
    (repo / "in.py").symlink_to("ignored.py")
    for name in ("ignored.py", "out.py", "in.py", "../outside.py", tmp_path / "outside.py"):
        assert "SECRET" not in of(repo, f"{name}::SECRE", f'  File "{name}", line 1\nOops', file=str(name), line=1).text
        assert not digest_of_output(f"{name}:1: error", files_in(repo), 2000).read


@pytest.mark.parametrize("place", ["src/a.ts(2,3): error TS1", "src/a.ts:2:3: E1 bad", "  --> src/a.ts:2:3"])
def test_output_without_cases_outside_git(tmp_path, place):
    write(tmp_path, {"p/src/a.ts": "function f() {\n  oops;\n}\n\nfunction g() {}\n"})
    noise = "compiling something\n" * 3000
    result = digest_of_output(f"{noise}{place}\n{noise}", files_in(tmp_path / "p"), 2000)
    assert place in result.text.split("\n") and "lines left out]" in result.text
    assert [str(span) for span in result.read] == ["src/a.ts:1-3"]


def test_every_name_is_given_when_the_causes_are_too_many(repo):
    cases = [Case(f"t{index}", "failed", f"Error{'x' * index}") for index in range(100)]
    text = digest({"Failing": cases}, files_in(repo), 3000).text
    assert set(re.findall(r"\bt\d+", text)) == {case.name for case in cases} and "other causes]" in text


def test_the_size_is_kept_whatever_fails(repo):
    chance = random.Random(11)
    body = "".join(
        f"def f{n}():\n" + f"    f{n + 1}('{'x' * (1200 if n == 13 else n)}')\n" * (n * 7 % 90 + 1) for n in range(40)
    )
    write(repo, {"code.py": body, "test_code.py": body})

    def line():
        path, number = chance.choice(["code.py", "test_code.py", "gone.py"]), chance.randrange(2000)
        text = "".join(chance.choices("abc é", k=5)) * chance.choice([0, 1, 16, 600])
        kinds = [f'  File "{path}", line {number}', f"{path}:{number}: ", f"E   {text}", f"Error: {text}", "Stdout:"]
        return chance.choice(kinds)

    def case():
        name = f"test_code.py::f{chance.randrange(50)}" + chance.choice(["", f"[{line()}]", f" (subtest: {line()})"])
        return Case(name, "failed", "\n".join(line() for _ in range(chance.choice([0, 3, 12]))))

    for _ in range(20):
        characters = chance.choice([800, 801, 1300, 4000, 24_000])
        labels = ["Failing", "Newly failing", "Failing before too"]
        groups = {label: [case() for _ in range(chance.choice([0, 1, 3, 25]))] for label in labels}
        for result in (
            digest(groups, files_in(repo), characters, chance.random() < 0.8),
            digest_of_output("\n".join(line() for _ in range(60)), files_in(repo), characters),
        ):
            assert len(result.text) <= characters
            shown_lines(result, repo)


@pytest.mark.parametrize(
    ("command", "is_shaped"),
    [("CI=1 pytest | tail -30", True), ("CI=1 pytest; python -c 'print(1)'", False), ("A=1; pytest", True)],
)
def test_only_a_command_that_just_runs_tests_is_shaped(command, is_shaped):
    assert only_runs_tests(command) == is_shaped
