import shlex
from types import SimpleNamespace

import pytest
from helpers import edit, shell
from hypothesis import given
from hypothesis import strategies as st

from hicode.cancelling import Stop
from hicode.errors import ToolError
from hicode.settings import Settings
from hicode.workspace.process.approval import Answer, Approval
from hicode.workspace.process.commands import parts_of


def fate(command, sandbox=None, **settings):
    try:
        Approval(
            Settings(**settings), SimpleNamespace(kind=sandbox, read_only=False, foresee=lambda *_: ""), None
        ).command(command)
    except ToolError:
        return "refused"
    except Stop:
        return "asked"
    return "runs"


HIDING_PLACES = [
    "cd x && {}",
    "cd x; {}",
    "cd x\n{}",
    "cd x | {}",
    "cd x & {}",
    "cd $({})",
    'cd "`{}`"',
    "cd <({})",
    "cd ${{x:-`{}`}}",
    "({})",
    "if cd x; then {}; fi",
    "cd <<E\n$({})\nE",
    "cd <<E\n`{}`\nE",
    "A=1 {}",
    "env A=1 timeout 5 {}",
    "bash -lc '{}'",
    "eval '{}'",
    "trap '{}' EXIT",
    "bash -euo pipefail <<E\n{}\nE",
    "echo '{}' | sh",
]


@pytest.mark.parametrize("place", HIDING_PLACES)
def test_every_part_counts(place):
    assert fate(place.format("python y"), allow=("cd", "bash", "eval", "echo", "sh")) == "asked"
    assert fate(place.format("curl y"), "bubblewrap", deny=("curl",), yes=True) == "refused"
    assert fate(place.format("git push"), "bubblewrap") == "asked"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cd x && git status --short 2>&1 | cat >/dev/null", "runs"),
        ("cd x > file", "asked"),
        ("cd x > out.log", "runs"),
        ("PATH=.; cd x", "asked"),
        ("./cd x", "asked"),
        ("cd 'x", "asked"),
        ("$X y", "asked"),
        ("git push", "asked"),
    ],
)
def test_allow_rules(command, expected):
    assert fate(command, allow=("cd", "git", "cat", "> *.log")) == expected


RISKY = ["git reset --hard", "git -C x clean -fd", "/usr/bin/git p'us'h", "git >/dev/null push", "git checkout -- ."]
RISKY += ["git stash drop", "git branch -D x", "rm -rf .git", "npm publish", "git restore a"]
RISKY += [
    "git checkout HEAD a",
    "git checkout a.txt",
    "git checkout -qf main",
    "uv run twine upload",
    "git <<E push\nE",
]
RISKY += ["git submodule foreach git reset --hard", "npm -w a publish", "rm -rf .git*"]
ORDINARY = [
    "git clean -n",
    "git checkout v1.2",
    "git commit -m 'git push'",
    "git reset x",
    "git checkout -b fix",
    "rm -rf build .github",
    "$PYTHON x",
]


def test_inside_a_sandbox_only_risky_commands_are_asked():
    assert [command for command in RISKY + ORDINARY if fate(command, "landlock") == "asked"] == RISKY
    assert {fate(command, "landlock", ask=True) for command in ORDINARY} == {"asked"}
    assert fate("git push origin", "landlock", allow=("git push",)) == "runs"


@given(st.lists(st.lists(st.text("ab $`'\";|&>#(", min_size=1, max_size=6), max_size=3), min_size=1, max_size=3))
def test_quoted_words_come_back_as_they_were(commands):
    line = " && ".join(shlex.join(["prog", *words]) for words in commands)
    assert parts_of(line) == [("prog", *words) for words in commands]


def test_once_always_and_no_with_a_comment():
    answers = [Answer(True), Answer(True, always=True), Answer(False, comment="use make")]
    approval = Approval(
        Settings(), SimpleNamespace(kind=None, read_only=False, foresee=lambda *_: ""), lambda question: answers.pop(0)
    )
    for command in ("npm test", "npm test", "npm test -- -u"):
        approval.command(command)
    with pytest.raises(ToolError, match="They say: use make"):
        approval.command("npm install")


@pytest.mark.parametrize(
    ("flag", "reply"), [("--no-sandbox", shell("rm notes.txt")), ("--ask", edit("notes.txt", "two", "2"))]
)
def test_nobody_to_ask(hicode, repo, flag, reply):
    assert hicode.run([reply], flag, yes=False).code == 4
    assert (repo / "notes.txt").read_text() == "one\ntwo\nthree\n"


@pytest.mark.parametrize(
    ("allowed", "other"),
    [("rm -rf build", "rm -rf build src"), ("git push a", "git push a -f"), ("python - <<E\nE", "python x")],
)
def test_always_allows_no_more_than_it_shows(allowed, other):
    asked = []
    approval = Approval(
        Settings(),
        SimpleNamespace(kind=None, read_only=False, foresee=lambda *_: ""),
        lambda each: asked.append(each.detail) or Answer(True, True),
    )
    for command in (allowed, allowed, other):
        approval.command(command)
    assert asked == [allowed, other]


@pytest.mark.parametrize(
    ("first", "waiting", "always", "is_asked"),
    [
        ("ls a && cat b", "cat c", True, False),
        ("rm a", "rm a", True, False),
        ("mcp__db__query", "mcp__db__query", True, False),
        ("rm a", "rm b", True, True),
        ("cat a", "cat b && rm b", True, True),
        ("cat a", "cat b", False, True),
    ],
)
def test_always_answers_the_questions_that_siblings_have_waiting(first, waiting, always, is_asked):
    def use(approval, action):
        return approval.external(action, action) if action.startswith("mcp") else approval.command(action)

    def behind_a_sibling(approver, question):
        use(parent.asking_through(lambda approver, question: approver(question)), first)
        return approver(question)

    asked, sandbox = [], SimpleNamespace(kind=None, read_only=False, foresee=lambda *_: "a limit")
    parent = Approval(Settings(), sandbox, lambda each: asked.append(each.detail) or Answer(True, always))
    use(parent.asking_through(behind_a_sibling), waiting)
    assert asked == [first] + [waiting] * is_asked
    if first != waiting:  # only what was shown counts as seen
        assert bool(parent.untold_limit(waiting)) != is_asked
