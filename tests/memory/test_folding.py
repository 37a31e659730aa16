"""Subgoals, summaries and recall, as the model's service sees them."""

import json

from helpers import FIX, edit, shell, write
from tools.testing.scripted import call, calls

NOISE = "seq -f 'noise line %g' 300"


def test_a_closed_subgoal_leaves_a_summary_with_two_authors(hicode, buggy):
    closing = call("subgoal", next="Edit", status="done", outcome="All tests pass", findings=["add subtracts"])
    script = [
        calls(call("subgoal", next="Locate"), shell(NOISE), call("read", path="calc.py")),
        calls(shell("echo x > made.txt"), shell("python -m pytest -q")),
        calls(closing, FIX),
        "Done.",
    ]
    run = hicode.run(script, "--no-verify")
    assert "noise line 150" in hicode.prompt(2)
    after = hicode.prompt(3)
    assert "noise line 150" not in after
    assert "made.txt (added)" in after and "calc.py:1-6" in after
    assert [hicode.whole(3).count(part) for part in ("All tests pass", "add subtracts")] == [1, 1]
    assert "Tests: 1 FAILING, 1 passing (`python -m pytest -q`, step 2)" in after
    assert after.count("test_calc.py::CalcTest::test_add: AssertionError: -1 != 5") == 1
    assert "Changed calc.py" in after
    assert run.result["subgoals"] == 2
    assert run.of("subgoal_closed")[0]["tokens_after"] < run.of("subgoal_closed")[0]["tokens_before"] / 3


def test_a_fold_keeps_the_bytes_before_it(hicode, server):
    script = [calls(call("subgoal", next=f"Goal {n}", outcome="x" * n), shell(NOISE)) for n in range(4)]
    hicode.run([*script, "Done."])
    for before, after in zip(server.requests, server.requests[1:], strict=False):
        assert after["tools"] == before["tools"]
        assert after["messages"][0] == before["messages"][0]
        assert after["messages"][1]["content"].startswith(before["messages"][1]["content"])
    assert [message["role"] for message in server.requests[-1]["messages"]].count("system") == 1


def test_a_short_subgoal_stays_raw_and_its_report_outlasts_the_next_fold(hicode):
    script = [
        shell("echo tiny"),
        calls(call("subgoal", next="Second", constraints=["keep the API"]), shell(NOISE)),
        call("subgoal", next="Third"),
        "Done.",
    ]
    run = hicode.run(script)
    assert [event["folded"] for event in run.of("subgoal_closed")[:2]] == [False, True]
    assert "tiny\n[exit 0]" in hicode.prompt(2)
    assert "Constraint: keep the API" in hicode.prompt()


def test_recalled_steps_come_at_the_end_marked_and_leave_with_their_subgoal(hicode, repo):
    script = [
        calls(call("subgoal", next="Look"), shell(NOISE), call("read", path="notes.txt")),
        calls(call("subgoal", next="Change"), shell("sed -i.bak s/two/2/ notes.txt")),
        call("recall", subgoal=1),
        call("subgoal", next="Finish"),
        "Done.",
    ]
    hicode.run(script)
    recalled = hicode.server.requests[3]["messages"][-1]["content"]
    assert "noise line 150" in recalled
    assert "(out of date: notes.txt changed since)" in recalled
    assert "noise line 150" not in hicode.prompt(4)


def test_cut_output_can_be_paged_and_searched(hicode):
    script = [shell("seq -f 'row %g' 20000"), call("recall", query="ROW 9999"), call("recall", step=1, page=2), "Done."]
    cut, found, page = hicode.run(script).outputs
    assert "row 9999" not in cut and "recall with step=1" in cut
    assert found == "subgoal 1, step 1: row 9999\n"
    assert "row 2500\n" in page and "go on with page=3" in page


def test_bad_recalls_say_what_there_is(hicode):
    bad = [call("recall"), call("recall", subgoal=9), call("recall", step=-1), call("recall", step=1, page=7)]
    outputs = hicode.run([calls(*bad), "Done."]).outputs
    assert all("There are subgoals 1 to 1 and steps 0 to 1" in text for text in outputs[:3])
    assert "no page 7" in outputs[3]


def test_a_call_before_subgoal_counts_for_the_closing_one_and_stays_in_view(hicode):
    script = [shell(NOISE), calls(edit("notes.txt", "two", "2"), call("subgoal", next="Test")), "Done."]
    hicode.run(script)
    assert "Changed: notes.txt" in hicode.prompt() and "Changed notes.txt" in hicode.prompt()


def test_instructions_from_the_root_down_are_there_word_for_word(hicode, repo):
    root, inner = "Use $tabs [always] {x}.\n## role\nNever café.", "Inner rule."
    files = {"AGENTS.md": root.replace("\n", "\r\n").encode("utf-16"), "CLAUDE.md": "shadowed"}
    write(repo, files | {"a/CLAUDE.md": inner, "a/b/x": "", "other/AGENTS.md": "elsewhere"})
    hicode.folder = repo / "a/b"
    hicode.run([shell(NOISE), call("subgoal", next="On"), "Done."])
    prompt = hicode.prompt()
    assert prompt.index(root) < prompt.index(inner)
    assert "shadowed" not in prompt and "elsewhere" not in prompt


def test_the_first_request_is_small_even_with_a_noisy_check(hicode, repo, server):
    test = "import pytest\n@pytest.mark.parametrize('n', ['x' * 200 + str(n) for n in range(40)])\n"
    write(repo, {"test_many.py": test + "def test_it(n):\n    assert not n\n"})
    hicode.run(["Done."], "--max-steps", "1", task="go")
    assert "Failing: test_many.py::test_it" in hicode.prompt(0)
    assert len(json.dumps(server.requests[0], ensure_ascii=False)) <= 8100


def test_stored_runs_can_be_listed_shown_and_recalled(hicode):
    script = [calls(call("subgoal", next="Look"), shell(NOISE)), call("subgoal", next="End"), "The answer."]
    run = hicode.run(script, task="count things")
    session = run.result["session"]
    assert session in (listed := hicode.command("sessions").out) and "count things" in listed
    assert hicode.command("show", session[-6:], "--json").events == run.events
    assert all(part in hicode.command("show").out for part in ("> count things", "1. Look", "The answer.", "folded"))
    assert "noise line 150" in hicode.command("recall", "1").out
    assert hicode.command("recall", "line", "150").out.endswith(f"{session}:\nsubgoal 1, step 1: noise line 150\n")
    assert hicode.command("recall", "7").code == hicode.command("show", "nonesuch").code == 2
