"""One job in CI: the log, the commit, the summary, the events and the action."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml
from helpers import CHECKOUT, FIX, edit, finished, first_quick, git, shell, slow_case, wait_for, write
from markdown_it import MarkdownIt
from tools.docs import event_schema
from tools.testing.scripted import Fail, call, calls

from hicode.api.assembly import Setup, connect
from hicode.api.controls import ControlledSession
from hicode.events import Judged, Result, Usage, Warmed
from hicode.inbox import Inbox
from hicode.session.codec import encode
from hicode.session.store import Store
from hicode.settings import Settings
from hicode.ui.report.account import account
from hicode.workspace.location import Location

LINES = "".join(f"line {number}\n" for number in range(20))


def test_a_raw_log_gives_its_failure_and_the_rest_is_recallable(hicode, tmp_path):
    noise = [f"\x1b[32mCompiling unit-{number}\x1b[0m with error handling" for number in range(40_000)]
    failure = ["    def test_add():", "\x1b[31mE   assert -1 == 5\x1b[0m", "FAILED test_calc.py::test_add"]
    lines = [*noise[:20_000], *failure, *noise[20_000:], "##[error]Process completed with exit code 1."]
    write(tmp_path, {"log": "".join(f"build\ttest\t2026-01-02T03:04:05.6789012Z {line}\r\n" for line in lines)})
    run = hicode.run([call("recall", query="unit-777 "), "Done."], "--task-file", tmp_path / "log", task=None)
    prompt = hicode.prompt(0)
    assert "    def test_add():\nE   assert -1 == 5\nFAILED test_calc.py::test_add" in prompt
    assert len(prompt) < 8000 and "2026-01" not in prompt and "\x1b" not in prompt
    assert run.outputs[0].startswith("subgoal 1, step 0: Compiling unit-777 with")


def test_a_long_written_task_stays_word_for_word(hicode, tmp_path):
    write(tmp_path, {"task": (text := "An error is to be avoided. 12:00:00 is noon.\n" * 500)})
    hicode.run(["Done."], "--task-file", tmp_path / "task", task=None)
    assert hicode.prompt().endswith(text)


@pytest.fixture
def busy(repo):
    write(repo, {"shared.txt": LINES, ".gitattributes": "*.bat text eol=crlf\n", "a.bat": "old\r\n"})
    git(repo, "add", ".")
    git(repo, "commit", "-m", "More")
    write(repo, {"shared.txt": LINES.replace("line 0", "staged"), "untracked": "x\n"})
    git(repo, "add", "shared.txt")
    write(repo, {"shared.txt": LINES.replace("line 0", "staged").replace("line 19", "unstaged")})
    return repo


def hook(repo, body, name="pre-commit"):
    write(repo, {f".git/hooks/{name}": f"#!/bin/sh\n{body}\n"})
    (repo / ".git/hooks" / name).chmod(0o755)


def test_only_the_agents_own_changes_are_committed(hicode, busy):
    script = [
        edit("shared.txt", "line 9", "agent"),
        edit("a.bat", "old", "new"),
        shell("rm notes.txt; touch new"),
        "Why.",
    ]
    run = hicode.run(script, "--commit", task="Do it")
    subject = "Change a.bat, new, and 2 more"
    assert git(busy, "log", "-1", "--format=%H %B").strip() == f"{run.result['commit']} {subject}\n\nWhy."
    assert git(busy, "show", "HEAD:shared.txt") == LINES.replace("line 9", "agent")
    assert git(busy, "show", ":shared.txt") == LINES.replace("line 9", "agent").replace("line 0", "staged")
    assert git(busy, "status", "--short") == "MM shared.txt\n?? untracked\n"


@pytest.mark.parametrize(
    ("body", "change", "words"),
    first_quick(
        [
            ("echo lint says no; exit 1", edit("notes.txt", "two", "2"), "lint says no"),
            ("git add untracked", edit("notes.txt", "two", "2"), "taken back"),
            ("true", edit("shared.txt", "unstaged", "both"), "cannot be separated"),
            ("true", edit("untracked", "x", "y"), "cannot be separated"),
            ("true", shell("mv shared.txt moved.txt"), "cannot be separated"),
            ("true", shell("rm shared.txt"), "cannot be separated"),
            ("true", shell("mv untracked moved.txt"), "may be in one of the new files"),
            ("touch .git/index.lock", edit("notes.txt", "two", "2"), "index.lock"),
        ],
        3,
    ),
)
def test_a_commit_that_cannot_be_made_is_reported_and_git_is_as_it_was(hicode, busy, body, change, words):
    hook(busy, body)
    before = git(busy, "rev-parse", "HEAD"), git(busy, "ls-files", "--stage")
    run = hicode.run([change, "Done."], "--commit")
    assert (run.code, run.result["commit"]) == (1, None) and words in run.result["reason"]
    assert (git(busy, "rev-parse", "HEAD"), git(busy, "ls-files", "--stage")) == before


@pytest.mark.slow
def test_a_commit_that_is_interrupted_is_taken_back(hicode, repo):
    hook(repo, "touch .git/hooked; sleep 300", "post-commit")
    process = hicode.spawn([edit("notes.txt", "two", "2"), "Done."], "--commit", "go")
    wait_for((repo / ".git/hooked").exists)
    process.terminate()
    assert finished(process).result["commit"] is None
    assert (git(repo, "rev-list", "--count", "HEAD"), git(repo, "status", "--short")) == ("1\n", " M notes.txt\n")


@pytest.mark.parametrize(
    "answer",
    [
        "http://a.example/`<img src=x>`",
        "Title\n===",
        "a\n---",
        "/merge",
        "fixes GH-1",
        "fixes https://a.example/o/r/issues/1",
    ],
)
def test_an_answer_cannot_act_on_a_pull_request(answer):
    text = account(Result("unverified", 0, "id", "", answer), [], [])
    assert not re.search(r"(?m)<img|^(===|---|/merge)|GH-1|https://", text)


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        ("See:\n```python\nif a < b:\n\tc[0] = '@x #1'\n```\n<img src=x>", "if a < b:\n\tc[0] = '@x #1'\n"),
        ("1. See:\n   ~~~ <img src=x>\n   a < b\n   ~~~\n<img src=x>", "a < b\n"),
        ("> ```\n> a < b\n<img src=x>", "a < b\n"),
        ("<div>\n```mermaid\na < b", "a < b\n"),
        ("See:\n\n    a < b\n\n<img src=x>", "a < b\n"),
        ("````\n```\n/merge\n<img src=x>\n````", "```\n/merge\n<img src=x>\n"),
    ],
)
def test_code_in_an_answer_stays_code(answer, code):
    text = account(Result("unverified", 0, "id", "", answer), [], [])
    assert [token.content for token in MarkdownIt().parse(text) if token.type == "fence"] == [code]
    page = MarkdownIt().render(text)
    assert "<h2>Change</h2>" in page and not re.search("<img|<div|mermaid", page) and "\n/merge" not in text


def test_the_summary_has_cause_change_and_evidence_as_text(hicode, buggy, tmp_path):
    answer = "`add` subtracted. <img src=x> ![a](b) @all closes #1"
    hicode.run([FIX, answer], "--verify", "python -m unittest", "--summary", tmp_path / "summary.md")
    text = (tmp_path / "summary.md").read_text()
    assert text.startswith("**verified**") and "## Cause\n\n`add` subtracted. &lt;img src=x> !\\[a]" in text
    assert "@all" not in text and "#1" not in text and "- `calc.py` (modified)" in text
    assert (
        "- Before: `python -m unittest`, exit 1, 1 failing" in text and "- Fixed: `test_calc.CalcTest.test_add`" in text
    )


@pytest.mark.slow
def test_sigterm_still_gives_the_patch_the_summary_and_the_result(hicode, repo, tmp_path):
    outputs = ["--patch", tmp_path / "patch", "--summary", tmp_path / "summary"]
    process = hicode.spawn([shell("touch begun; sleep 300")], *outputs, "--commit", "go")
    wait_for((repo / "begun").exists)
    process.terminate()
    assert finished(process).result["exit_code"] == 143 and git(repo, "rev-list", "--count", "HEAD") == "1\n"
    assert (
        "b/begun" in (tmp_path / "patch").read_text() and "No check has confirmed" in (tmp_path / "summary").read_text()
    )


def test_every_kind_of_event_fits_the_published_schema(hicode, buggy):
    published = json.loads((CHECKOUT / "docs/events.schema.json").read_text())
    assert published == event_schema.schema(), "python -m tools.docs.event_schema"
    steps = [calls(call("subgoal", next=f"Part {n}", outcome="words " * 99), shell(f"seq {n} 300")) for n in range(12)]
    steps += [FIX, edit("test_calc.py", "(4), 8", "(5), 10")]
    hicode.run([*steps, "Done."], "--context-window", 6000, "--verify", "python -m unittest")
    hicode.run([*steps[:4], "Done."], "-c", "--context-window", 6000, "--no-verify")
    hicode.command("undo", "--rewind", 2)
    hicode.run(
        [calls(*(shell(f"echo {n}") for n in range(11))), Fail(500, {}), "Done."],
        "-c",
        "--memory",
        "masking",
        "--no-verify",
    )
    write(buggy, {"part/AGENTS.md": "A rule.\n"})
    hicode.run([call("read", path="part"), *["Done."] * 4], "-c", "--verify", "false", "--attempts", 2)
    settings, inbox = Settings(base_url=hicode.server.url, model="scripted", no_verify=True), Inbox()
    setup = Setup(Location.find(buggy), settings, connect(settings), Store(buggy).find(None), inbox=inbox)
    with ControlledSession(setup) as session:
        hicode.server.script = [call("delegate", goals=["look"]), "Seen.", "Done."]
        session.memory.pin("a fact")
        inbox.put("and this")
        session.run("go on")
    events = [json.loads(line) for line in Store(buggy).find(None).path.read_text().splitlines()]
    late = [Warmed(Usage()), Judged(1, "do the task", "verified", "")]  # these come only after long waits
    events[1:1] = [json.loads(encode(event)) for event in late]
    validator = jsonschema.Draft202012Validator(published)
    for event in events:
        validator.validate(event)
    assert len({event["type"] for event in events}) == len(published["oneOf"])
    assert not validator.is_valid(events[-1] | {"outcome": "great"})


@pytest.fixture
def action(buggy, server, tmp_path):
    """Runs action.yml's own steps as the runner would."""
    definition = yaml.safe_load((CHECKOUT / "action.yml").read_text())
    install, step, _upload = definition["runs"]["steps"]
    assert "${{" not in install["run"] + step["run"]
    files = {"GITHUB_OUTPUT": tmp_path / "output", "GITHUB_STEP_SUMMARY": tmp_path / "job", "RUNNER_TEMP": tmp_path}
    environment = os.environ | files | {"GITHUB_ACTION_PATH": CHECKOUT}
    bash = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c"]

    def start(really_install=False, **given):
        if really_install:
            subprocess.run([*bash, install["run"]], env=environment, cwd=buggy, check=True)
        else:
            write(
                tmp_path,
                {
                    f"hicode-venv/bin/{name}": f'#!/bin/sh\nexec {sys.executable} {flags} "$@"\n'
                    for name, flags in (("python", ""), ("hicode", "-m hicode"))
                },
            )
            for program in tmp_path.glob("hicode-venv/bin/*"):
                program.chmod(0o755)
        inputs = {name: each["default"] for name, each in definition["inputs"].items()}
        inputs |= {"base-url": server.url, "model": "scripted", "verify": "python -m unittest", **given}
        variables = {
            name: inputs[re.fullmatch(r"\${{ inputs\.(\S+) }}", value)[1]] for name, value in step["env"].items()
        }
        return subprocess.Popen([*bash, step["run"]], env=environment | variables, cwd=buggy)

    start.outputs = lambda: dict(line.split("=", 1) for line in (tmp_path / "output").read_text().splitlines())
    start.declared = definition["outputs"].keys()
    return start


@pytest.mark.parametrize("really_install", [slow_case(True) if os.environ.get("CI") else False])  # it takes the network
def test_the_action_takes_a_strangers_text_as_data(action, hicode, server, buggy, tmp_path, really_install):
    task = '--help"; touch owned; echo "$(touch owned)\n`touch owned`'
    server.script = [FIX, "Fixed."]
    assert action(really_install, task=task).wait(600) == 0
    outputs = action.outputs()
    assert outputs.keys() == action.declared and outputs["outcome"] == "verified"
    assert (
        task in hicode.prompt() and not (buggy / "owned").exists() and "## Evidence" in (tmp_path / "job").read_text()
    )
    assert "+    return a + b" in Path(outputs["report"]).read_text()
    git(buggy, "apply", "--reverse", outputs["patch"])


@pytest.mark.slow
def test_the_action_names_the_rung_that_won(action, server):
    server.script = [edit("calc.py", "a - b", "a * b"), "Done.", "I cannot.", FIX, "Done."]
    assert action(task="go", ladder="small\nbig@high\n").wait(60) == 0 and action.outputs()["rung"] == "big@high"


@pytest.mark.slow
def test_a_cancelled_action_still_has_its_outputs(action, server, buggy):
    server.script = [shell("touch begun; sleep 300")]
    process = action(task="go")
    wait_for((buggy / "begun").exists)
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 143 and action.outputs()["outcome"] == "interrupted"


def test_the_examples_are_valid(repo):
    assert "PUSH_TOKEN" not in str(yaml.safe_load((CHECKOUT / "examples/gitlab-repair.yml").read_text())["repair"])
    if not shutil.which("actionlint"):
        pytest.skip("actionlint is not installed; tools/test --all installs it")
    workflow = (CHECKOUT / "examples/github-repair.yml").read_text().replace("uses: OWNER/hicode@REF", "uses: ./")
    write(repo, {".github/workflows/repair.yml": workflow, "action.yml": (CHECKOUT / "action.yml").read_text()})
    subprocess.run(["actionlint"], cwd=repo, check=True)
