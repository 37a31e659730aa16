"""What the screen says, in the user's terms."""

import io

import pytest
from helpers import CALC, FIX, git, shell, write
from hypothesis import given, strategies
from rich.cells import cell_len
from tools.testing.scripted import Stream, call

import hicode as package
from hicode import events
from hicode.api.controls import Gauges
from hicode.errors import how_to_install
from hicode.models import anthropic, prose, responses
from hicode.ui.terminal.checklist import Checklist
from hicode.ui.terminal.footer import footer
from hicode.ui.terminal.screen import Screen


def gauges(model="big", branch="main", goal="Mend add"):
    return Gauges(model, "high", branch, 2, goal, 3000, 100_000, events.Usage(cost=0.5), "")


def test_the_footer():
    assert footer(gauges(), 120) == "big · high effort · main · 2 jobs running · context 3% full · $0.50 · Mend add"


@given(strategies.text(), strategies.text(), strategies.text(), strategies.integers(80, 200))
def test_the_footer_fits_and_keeps_its_figures(model, branch, goal, width):
    line = footer(gauges(model * 9, branch * 9, goal * 9), width)
    assert cell_len(line) < width and "2 jobs running · context 3% full · $0.50" in line


def test_the_steps_of_an_accepted_plan_keep_their_numbers():
    checklist = Checklist()
    for event in (events.Notice("plan", ""), events.SubgoalOpened(2, "Mend add", ("Add a test", "Tidy up"))):
        checklist.apply(event)
    assert checklist.label(2, "Mend add") == "Step 1 of 3: Mend add (subgoal 2)"
    assert checklist.label(4, "Tidy") == "Step 3 of 3: Tidy (subgoal 4)"
    assert checklist.label(5, "Fix regressions") == "Fix regressions (subgoal 5)"
    checklist.apply(events.UserMessage("more"))
    assert checklist.label(6, "Mend add") == "6. Mend add"


def test_a_stop_leaves_what_had_streamed():
    output = io.StringIO()
    screen = Screen(output, answers=True)
    stopped = events.Result("interrupted", 130, "", "")
    for news in (events.ReasoningDelta("Hm."), events.TextDelta("Half a sen"), stopped, stopped):
        screen(news)
    assert output.getvalue() == "  Hm.\n  Half a sen\n"


@pytest.mark.parametrize("is_on", [False, True])
def test_reasoning_is_live_only_and_only_if_asked_for(repo, server, is_on):
    deltas = [{"reasoning_content": "Let me", "reasoning": "Let me"}, {"reasoning_content": " see"}, {"content": "Hi."}]
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    server.script, heard = [Stream([*chunks, {"choices": [{"delta": {}, "finish_reason": "stop"}]}, "[DONE]"])], []
    settings = {"base_url": server.url, "model": "scripted", "no_verify": True, "show_reasoning": is_on}
    with package.Session(repo, on_event=heard.append, **settings) as session:
        assert session.run("hello").answer == "Hi."
        assert "reasoning_delta" not in {event.type for event in session.events}
    assert "".join(news.text for news in heard if news.type == "reasoning_delta") == "Let me see" * is_on


def test_reasoning_comes_from_the_other_wires_and_from_tags():
    told = []
    stream = [
        {"type": "content_block_start", "index": 0, "content_block": {"type": "thinking", "thinking": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "thinking_delta", "thinking": "One "}},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
    ]
    anthropic.read(iter(stream), told.append)
    stream = [
        {"type": "response.reasoning_summary_text.delta", "delta": "two "},
        {"type": "response.completed", "response": {}},
    ]
    responses.read(iter(stream), told.append)
    tell = prose.hiding_thinking(told.append)
    for letter in "<think>a < b</think>Hi.":
        tell(letter)
    assert "".join(each.text for each in told if isinstance(each, events.ReasoningDelta)) == "One two a < b"
    assert "".join(each for each in told if isinstance(each, str)) == "Hi."


@pytest.fixture
def old_branch(repo):
    git(repo, "branch", "old")
    write(repo, {"newer.txt": "newer\n"})
    git(repo, "add", ".")
    git(repo, "commit", "-m", "Add more")


SWITCH = [call("subgoal", next="Switch"), shell("git switch -q old && echo mine > own.txt"), "Done."]


def test_a_switch_of_branch_is_not_shown_as_deleted_files(hicode, old_branch):
    shown = hicode.run(list(SWITCH), "--no-verify").err
    assert "git switched to old, which differs in 1 file" in shown and "Files changed: own.txt\n" in shown
    assert "newer.txt" not in shown and "+ mine" in shown


def test_a_switch_of_branch_is_listed_apart_and_undo_says_that_it_stands(hicode, old_branch):
    run = hicode.run(list(SWITCH), "--no-verify")
    assert (run.result["files_changed"], run.result["files_switched"]) == (["own.txt"], ["newer.txt"])
    assert [each["path"] for each in run.of("subgoal_closed")[-1]["facts"]["changed"]] == ["own.txt"]
    undone = hicode.command("undo")
    assert "still on the branch" in undone.out + undone.err


def test_a_change_that_breaks_nothing_is_not_blamed_for_regressions(hicode, buggy):
    script = [call("write", path="other.py", content="x = 1\n"), "Done.", "That failed before."]
    run = hicode.run(script, "--verify", "python -m unittest")
    assert run.of("subgoal_opened")[0]["goal"] == "Fix or explain what already failed"


def test_a_good_proof_is_no_failure(hicode, repo):
    write(
        repo, {"calc.py": CALC, "test_old.py": "import unittest\nclass T(unittest.TestCase):\n def test(self): pass\n"}
    )
    test = "import calc, unittest\nclass T(unittest.TestCase):\n def test(self): assert calc.add(1, 1) == 2\n"
    shown = hicode.run(
        [FIX, call("write", path="test_new.py", content=test), "Done."], "--verify", "python -m unittest"
    )
    assert "1 fails there, as it should" in shown.err and "✗" not in shown.err and "FAILING" not in shown.err


def test_a_question_in_a_red_repository_is_not_blamed_for_regressions(hicode, buggy):
    shown = hicode.run(["It adds.", "That failed before."], "--verify", "python -m unittest", task="what is add?").err
    assert "Fix or explain what already failed" in shown and "regressions" not in shown and "--read-only" in shown


def test_the_hint_for_an_extra_needs_no_checkout():
    assert how_to_install("ray").endswith(" 'ray>=2.40'") and "checkout" not in how_to_install("ray")
