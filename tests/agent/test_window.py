"""Long runs, small windows, and what must stay in view."""

import itertools

import pytest
from helpers import FIX, edit, shell, slow_case, write
from tools.testing.scripted import call, calls

from hicode import Session
from hicode.memory.modes import MODES
from hicode.messages import MEMORY_TOOLS

RULE, NOISE = "Never touch the public API.", "seq -f 'noise line %g' 300"
SOURCE = "".join(f"def function_{number}():\n    return {number}\n" for number in range(500))


@pytest.mark.parametrize("steps", [101, slow_case(1001)])
def test_many_steps_in_a_small_window_with_no_help_from_the_model(hicode, repo, server, steps):
    write(repo, {"AGENTS.md": RULE, "a.py": SOURCE, "first.txt": "the-first-secret"})
    later = [call("read", path="a.py", offset=1 + number * 41 % 953, limit=40) for number in range(1, steps - 2)]
    script = [call("read", path="first.txt"), *later, call("recall", query="first-secret"), "Done."]
    server.window = 8192
    run = hicode.run(script, "--context-window", 8192, "--max-steps", 2000, task="Keep these words.")
    assert (run.code, run.result["steps"], len(server.requests)) == (0, steps, steps)
    assert all(RULE in hicode.prompt(index) and "Keep these words." in hicode.prompt(index) for index in range(steps))
    assert run.outputs[-1] == "subgoal 1, step 1: 1\tthe-first-secret\n"
    assert "This subgoal has grown long" in run.of("notice")[0]["text"]
    shrinking = run.of("merged") + run.of("tidied")
    assert run.of("tidied") and all(event["tokens_after"] < event["tokens_before"] for event in shrinking)


def test_merged_summaries_keep_constraints_changes_and_that_a_request_is_done(hicode):
    hicode.run(
        [
            calls(shell(NOISE), edit("notes.txt", "two", "2")),
            call("subgoal", next="End", constraints=["no new files"]),
            "X is done.",
        ],
        task="Task X",
    )
    steps = [
        calls(call("subgoal", next=f"Part {n}", outcome="words " * 60), shell(f"{NOISE} | tail -{80 + n}"))
        for n in range(30)
    ]
    run = hicode.run([*steps, "Done."], "-c", "--context-window", 8192, task="Task Y")
    prompt = hicode.prompt()
    assert run.of("merged") and prompt.index("Task X") < prompt.index("This request ended: done.") < prompt.index(
        "Task Y"
    )
    assert "Constraint: no new files" in prompt and "Changed: notes.txt" in prompt
    assert "noise line 150" in hicode.command("recall", 1).out


def test_a_fixed_part_that_cannot_fit_is_a_clear_stop(hicode, repo, server):
    write(repo, {"AGENTS.md": "A long rule. " * 5000})
    run = hicode.run(["Done."], "--context-window", 8192)
    assert (run.code, server.requests) == (3, []) and "alone do not fit" in run.result["reason"]


@pytest.mark.parametrize("message", ["word " * 200_000, "a" + " " * 10**6, "word " * 5500], ids=["MB", "gaps", "near"])
def test_a_message_that_cannot_fit_is_refused_and_not_stored(hicode, message):
    hicode.run(["Done."], "--context-window", 8192)
    with Session(hicode.folder, resume=True, base_url=hicode.server.url, model="m", context_window=8192) as session:
        before = session.events
        assert "does not fit" in session.run(message).reason
        assert session.events == before
        hicode.server.script = ["Fine."]
        assert session.run("a short one").answer == "Fine."
    assert hicode.run([], "--context-window", 8192, task="word " * 9000).result["exit_code"] == 3


def test_messages_that_fit_alone_are_refused_once_they_fill_the_window(repo, server):
    server.script = ["Fine."] * 2
    with Session(repo, base_url=server.url, model="m", context_window=16_000) as session:
        assert session.run("word " * 7000).answer == "Fine."
        assert session.run("more " * 7000).outcome == "limit"
        session._agent.inbox.put("more " * 7000)  # as if sent during the turn
        assert session.run("a short one").answer == "Fine."


def test_one_reply_whose_results_overflow_is_folded_with_no_model_call(hicode, server):
    server.window = 8192
    run = hicode.run([calls(*(shell(f"seq {n} 9999") for n in range(12))), "Done."], "--context-window", 8192)
    assert (run.code, len(server.requests)) == (0, 2) and "summarized unseen" in hicode.prompt()


def test_an_overflow_teaches_the_window_and_the_run_goes_on(hicode, server):
    server.window = 6000
    run = hicode.run([*(shell(f"seq {n} 1500") for n in range(12)), "Done."])
    assert run.code == 0 and "window of 6,000 tokens" in run.err and len(server.requests) == 14


@pytest.mark.parametrize("cycle", [[shell("ls")], [shell("ls"), call("subgoal", next="Again")]], ids=["one", "two"])
def test_a_loop_is_told_and_then_stopped(hicode, cycle):
    replies = itertools.cycle(cycle)
    run = hicode.run(lambda _: next(replies))
    assert (run.code, run.result["steps"] <= 6 * len(cycle)) == (3, True) and "repeating" in run.result["reason"]
    assert any("same call 3 times" in event["text"] for event in run.of("notice"))


@pytest.mark.parametrize(("script", "code"), [("touch f$(ls | wc -l)", 0), ("echo x >> f", 0), ("echo x > f", 3)])
def test_a_silent_script_is_a_loop_only_if_the_files_stay_the_same(hicode, script, code):
    assert hicode.run([*(shell(script) for _ in range(7)), "Done."], "--no-verify").code == code


def test_the_same_test_after_each_new_edit_is_no_loop(hicode):
    steps = [calls(call("write", path=f"f{number}", content=""), shell("false")) for number in range(8)]
    assert hicode.run([*steps, "Done."]).of("notice") == []


@pytest.mark.parametrize(
    "look",
    [
        call("read", path="a.py", offset=21, limit=6),
        shell("sed -n 21,26p a.py"),
        shell("grep -n -A5 'function_10(' a.py"),
    ],
    ids=["read", "sed", "grep"],
)
def test_what_was_read_last_is_carried_fresh_from_disk(hicode, repo, look):
    write(repo, {"a.py": SOURCE})
    hicode.run(
        [look, shell(f"{NOISE}; sed -i.bak 's/return 11$/return -1/' a.py"), call("subgoal", next="Edit"), "Done."]
    )
    assert "# a.py:21-26\ndef function_10():\n    return 10\ndef function_11():\n    return -1\n" in hicode.prompt()


def test_a_failed_check_brings_back_the_edits(hicode, buggy):
    script = [
        calls(call("subgoal", next="Edit"), FIX, shell(f"{NOISE}; sed -i.bak 's/a \\* 2/a * b/' calc.py")),
        *["Done."] * 4,
    ]
    hicode.run(script, "--verify", "python -m unittest")
    assert "from subgoal 1 (Edit)" in hicode.prompt(2) and "-    return a * 2\n+    return a * b" in hicode.prompt(2)
    assert "calc.py.bak\n@@" not in hicode.prompt(2)


def test_a_missed_edit_names_the_subgoal_that_changed_the_text(hicode, buggy):
    run = hicode.run(
        [calls(call("subgoal", next="Edit"), FIX), calls(call("subgoal", next="Again"), FIX), "Done."], "--no-verify"
    )
    assert "You changed it in subgoal 1 (Edit)" in run.outputs[-1] and "return a + b" in run.outputs[-1]


@pytest.mark.parametrize(
    ("mode", "tools", "visible"),
    [
        ("hierarchical", ["subgoal", "recall"], ["the-outcome"]),
        ("full", [], ["out-0.", "out-5.", "out-11."]),
        ("plan-only", ["subgoal"], ["out-0.", "out-5.", "out-11."]),
        ("no-summary", ["subgoal", "recall"], ["out-11."]),
        ("no-recall", ["subgoal"], ["the-outcome"]),
        ("no-summary-no-recall", ["subgoal"], ["out-11."]),
        ("masking", [], ["out-5.", "out-11."]),
    ],
)
def test_each_mode(hicode, server, mode, tools, visible):
    steps = [shell(f"seq 99; echo out-$(({number})).") for number in range(12)]
    hicode.run([*steps, call("subgoal", next="On", outcome="the-outcome"), "Done."], "--memory", mode)
    offered = [tool["function"]["name"] for tool in server.requests[0]["tools"]]
    assert [name for name in offered if name in MEMORY_TOOLS] == tools
    shown = hicode.whole() if MODES[mode].fold_to == "summary" else hicode.prompt()
    assert [each for each in ("out-0.", "out-5.", "out-11.", "the-outcome") if each in shown] == visible
    assert ("`recall`" in hicode.prompt(0)) == MODES[mode].recall
    hicode.run(["Done."], "-c")
    assert server.requests[-1]["tools"] == server.requests[0]["tools"]


def test_the_answer_that_the_user_replies_to_stays_while_it_fits(hicode, repo):
    write(repo, {"AGENTS.md": "A rule to follow. " * 200})
    hicode.run([shell("seq 150"), "Some long options. " * 100 + "Option two."], "--context-window", 4096)
    hicode.run(["Done."], "-c", "--context-window", 4096)
    assert "Option two." in hicode.prompt()
