"""The subject of a commit says what changed, in the style of the log. The model is scripted."""

import pytest
from helpers import FIX, git, shell, slow_case, write
from tools.testing.scripted import Fail, Say

from hicode.events import Edit
from hicode.repository.subjects import Subjects

PLAIN = ["Add a parser (#12)", "Mend the cache"]
TYPED = ["feat(ui): add a menu", "fix: close the file"]
TAGGED = ["SHOP-11: Add a basket", "SHOP-12: Round prices"]
CHECK = ("--verify", "python -m unittest", "--commit")
LOG = ".....F...\nFAILED test_add"


@pytest.mark.parametrize(
    ("log", "reply", "subject"),
    [
        (PLAIN, "make add return the sum.\n\nIt subtracted.", "Make add return the sum"),
        (PLAIN, 'Here is the subject:\n```\n"Make add add"\n```', "Make add add"),
        (PLAIN, "**Subject:** `Make add add`", "Make add add"),
        (PLAIN, "`add` sums, as does `total`", "`add` sums, as does `total`"),
        (PLAIN, "Read UTF-8 names (#13)", "Read UTF-8 names"),
        (PLAIN, "Make add add (#7)", "Make add add (#7)"),
        (TYPED, "fix(calc): Make add add", "fix(calc): make add add"),
        (TYPED, "Fix the sum", "fix: fix the sum"),
        (TYPED, "fix: JSON keeps its order", "fix: JSON keeps its order"),
        (TAGGED, "SHOP-40: make add add", "SHOP-40: Make add add"),
        (TAGGED, "SHOP-13: Make add add", "Make add add"),
        (TYPED, "fix(#13): close the socket", "fix: close the socket"),
        (TYPED, "fix: #13 close the socket", "fix: close the socket"),
        (["Added a menu."], "Made add add", "Made add add."),
        ([], "修复加法", "修复加法"),
    ],
)
def test_a_reply_is_unwrapped_and_put_in_the_logs_style(log, reply, subject):
    assert Subjects("see issue 7", "shop-40-sums", log).from_reply(reply) == subject


@pytest.mark.parametrize(
    "reply",
    [
        *("", "Done.", "I found the problem.", "fix: I found it", "The bug was in add.", "Which diff do you mean?"),
        *('{"name": "shell"}', "Found it. Now add adds.", "Mend the cache", "word " * 30),
        *("Make add add, closes #13", "Use #333 for borders"),
    ],
)
def test_talk_is_no_subject(reply):
    assert Subjects("fix it", "main", PLAIN).from_reply(reply) == ""


@pytest.mark.parametrize(
    ("task", "log", "edit", "subject"),
    [
        ("make add add", PLAIN, ("a", "b"), "Make add add"),
        ("I found the problem.", PLAIN, ("a", "b"), "Change calc.py"),
        ("Yes, please go on.", PLAIN, ("a", "b"), "Change calc.py"),
        ("why is it red?", PLAIN, (None, "b"), "Add calc.py"),
        (LOG, TYPED, ("a", None), "chore: remove calc.py"),
    ],
)
def test_with_no_model_it_is_the_task_or_the_files(task, log, edit, subject):
    assert Subjects(task, "main", log).plain([Edit("calc.py", *edit)]) == subject


def test_the_subject_is_asked_for_apart_and_billed(hicode, server, buggy):
    git(buggy, "commit", "--allow-empty", "-m", "Bump a thing", "--author", "helper[bot] <bot@example.com>")
    run = hicode.run([FIX, "I found the problem.", "Make add return the sum"], *CHECK, task=LOG)
    assert git(buggy, "log", "-1", "--format=%B").strip() == "Make add return the sum\n\nI found the problem."
    assert run.result["answer"] == "I found the problem." and run.result["usage"]["output_tokens"] == 60
    assert len(server.requests[-1]["messages"]) == 2 and "tools" not in server.requests[-1]
    assert "+    return a + b" in hicode.prompt() and "<earlier-subjects>\nAdd calc\nStart\n" in hicode.prompt()


@pytest.mark.slow
@pytest.mark.parametrize("flags", [["--api", "responses"], ["--api", "anthropic"]])
def test_each_wire_can_ask_for_it(hicode, buggy, flags):
    hicode.run([FIX, "Done.", "Make add add"], *CHECK, *flags)
    assert git(buggy, "log", "-1", "--format=%s") == "Make add add\n"


@pytest.mark.parametrize(
    ("reply", "flags", "requests"),
    [
        (Fail(500, {}), [], 3),
        slow_case("Make add add", ["--max-steps", 2], 2),
        slow_case("Make add add", ["--max-cost", 0.03], 2),
        slow_case(Say("Make add add", delay=60), ["--max-time", 30], 3),
    ],
)
def test_a_failure_or_a_limit_still_commits(hicode, server, buggy, reply, flags, requests):
    (buggy / ".hicode.toml").write_text("price = {input = 0, output = 1000}")
    run = hicode.run([FIX, "I found the problem.", reply], *CHECK, "--trust", *flags, task=LOG)
    assert (run.code, len(server.requests)) == (0, requests)
    assert git(buggy, "log", "-1", "--format=%s") == "Change calc.py\n"


def test_the_question_shows_no_file_that_may_not_be_read(hicode, repo):
    write(repo, {".claude/settings.json": '{"permissions": {"deny": ["Read(notes.txt)"]}}', "go": "echo 4 >>notes.txt"})
    run = hicode.run([shell("sh go"), "Done.", "Count to four"], "--no-verify", "--commit")
    assert run.result["commit"] and "<diff>" in hicode.prompt() and "three" not in hicode.prompt()
