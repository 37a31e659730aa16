"""The REPL, through a real pseudo-terminal."""

import re
import signal
import sys
from contextlib import ExitStack

import pytest
from helpers import FIX, edit, is_running, shell, wait_for, write, written_pid
from tools.testing.scripted import Say, call, calls
from tools.testing.terminal import Terminal


class Repl(Terminal):
    def ready(self):
        """Until an empty prompt stands above the footer."""
        self.until(lambda: re.search(r"^›\n+[^\n]* context [^\n]*\Z", self.text, re.MULTILINE))

    def enter(self, line, expected):
        self.ready()
        self.type(line + "\r")
        self.see(expected)


@pytest.fixture
def repl(hicode, server):
    with ExitStack() as stack:

        def start(script, *flags, **options):
            server.script = list(script)
            command = [sys.executable, "-m", "hicode", *hicode.model, *flags]
            return stack.enter_context(Repl(command, hicode.folder, PAGER="cat", **options))

        yield start


def test_a_whole_conversation(repl, hicode, buggy):
    script = [
        calls(call("subgoal", next="Locate", plan=["Edit"]), shell("seq -f 'noise %g' 300")),
        calls(call("subgoal", next="Edit", outcome="add subtracts"), FIX),
        "It is **fixed**.\n\n- now List<T> adds in __init__.py",
        "Seen.",
    ]
    screen = repl(script, "--verify", "python -m unittest", "--yes")
    screen.enter("fix it", "verified")
    for part in ("☐ Edit", "exit 0 ·", "295 earlier lines", "add subtracts", " saved", "2 +     return a + b"):
        assert part in screen.text
    assert screen.text.count("It is fixed.") == 1 and "• now List<T> adds in __init__.py" in screen.text
    assert b"\x1b[?1049h" not in screen.raw
    screen.enter("/subgoals", "✓ 1. Locate  1 step")
    screen.enter("/context", "Summaries")
    screen.enter("/recall noise 77", "subgoal 1, step 1: noise 77")
    screen.enter("/recall 1", "back in the model's context")
    screen.enter("!echo mine-$((6*7))", "mine-42")
    screen.enter("look", "Seen.")
    assert "noise 150" in hicode.prompt() and "mine-42" in hicode.prompt()
    screen.enter("/diff", "\ncalc.py\n")
    screen.enter("/undo", "nothing was undone")
    screen.enter("/rewind 2", "Rewind: restored calc.py")
    screen.enter("/verify", "1 FAILING")
    screen.enter("/fold", "All is folded")
    screen.enter("/fold", "nothing to fold")
    screen.enter("/redo", "Redo: restored calc.py")
    wait_for(lambda: "a + b" in (buggy / "calc.py").read_text())
    screen.enter("/cost", " out · cost unknown")
    screen.enter("/model other", "The model is other.")
    screen.enter("/hlep", "Did you mean /help?")
    screen.enter("/help", "Search the history")
    screen.enter("/new", "other · main · context")
    screen.enter("/subgoals", "No subgoals yet.")
    screen.ready()
    screen.type("\x04")
    assert screen.exit_code() == 0
    assert len(hicode.command("sessions").out.splitlines()) == 1
    repl([], "-c").see("Resumed")


@pytest.mark.slow
def test_ctrl_c_stops_the_model_or_the_command_and_keeps_the_conversation(repl, hicode, repo):
    screen = repl([Say("Never.", delay=30), shell("echo $$ > pid; exec sleep 300"), "Steered."], "--yes")
    screen.enter("first", "Ctrl-C stops")
    screen.until(lambda: hicode.server.requests)
    screen.type("\x03")
    screen.enter("second", "sleep 300")
    pid = written_pid(repo / "pid")
    screen.type("\x03")
    screen.enter("third", "Steered.")
    assert not is_running(pid) and all(word in hicode.prompt() for word in ("first", "second", "Stopped by SIGINT"))
    screen.ready()
    screen.child.kill(signal.SIGTERM)
    assert screen.exit_code() == 143


@pytest.mark.slow
def test_the_model_is_told_that_a_request_was_stopped(repl, hicode):
    screen = repl([Say("Never.", delay=30), "Fine.", "Again."])
    screen.enter("delete it all", "Ctrl-C stops")
    screen.until(lambda: hicode.server.requests)
    screen.type("\x03")
    screen.enter("only look", "Fine.")
    screen.enter("more", "Again.")
    assert [hicode.prompt(index).count("stopped your previous turn") for index in range(3)] == [0, 1, 1]


@pytest.mark.slow
def test_plan_mode_and_pins_are_in_sight_after_a_change_of_session(repl, hicode):
    screen = repl(["Seen.", "Which?"])
    screen.enter("look", "Seen.")
    screen.enter("/pin keep the API", "1  keep the API")
    screen.enter("/plan", "Plan mode")
    screen.enter("/new", "› /new")
    screen.enter("/resume", "Enter chooses")
    screen.type("\r")
    screen.see("Pinned:")
    screen.enter("change it", "Which?")
    assert "Plan mode:" in hicode.prompt()


@pytest.mark.slow
def test_input(repl, hicode, repo):
    write(repo, {"editor": '#!/bin/sh\necho "from the editor" > "$1"\n'})
    (repo / "editor").chmod(0o755)
    screen = repl([f"Reply {number}." for number in range(8)], VISUAL=str(repo / "editor"))
    typed = [
        ("\x1b[200~one\rtwo\rthree\x1b[201~", "  three", "one\ntwo\nthree"),
        ("\x1b[200~!!! warning\r> notes.txt has it\x1b[201~", "has it", "!!! warning\n> notes.txt has it"),
        ("!!! note\r!touch unmarked", "unmarked", "!!! note\n!touch unmarked"),
        ("bare\rpaste", "  paste", "bare\npaste"),
        ("see @not\t", "@notes.txt", "see @notes.txt"),
        ("\x07", "from the editor", "from the editor"),
    ]
    for number, (keys, shown, sent) in enumerate(typed):
        screen.ready()
        screen.type(keys)
        screen.see(shown)
        assert len(hicode.server.requests) == number
        screen.type("\r")
        screen.see(f"Reply {number}.")
        assert hicode.server.requests[-1]["messages"][-1]["content"].partition("\n\n<hicode>")[0] == sent
    screen.ready()
    screen.type("\x12two")
    screen.see("search")
    screen.type("\r")
    screen.type("\r")
    screen.see("Reply 6.")
    assert hicode.prompt().endswith("one\ntwo\nthree")


@pytest.mark.slow
def test_questions(repl, hicode, repo):
    script = [shell("touch a"), shell("touch b"), shell("touch b"), edit("notes.txt", "two", "2"), "Done."]
    screen = repl(script, "--ask")
    screen.enter("go", "❯ 1. Yes, once")
    for asked, answer in enumerate(["not that one", "a", "y"], 1):
        screen.until(lambda asked=asked: screen.text.count("(--ask is on)") == asked and "Yes, once (y)" in screen.text)
        screen.type(answer + "\r")
    screen.see("Done.")
    assert "They say: not that one" in hicode.prompt() and "2 + 2" in screen.text
    assert [(repo / name).exists() for name in "ab"] == [False, True]


@pytest.mark.slow
def test_trust_is_asked_once(repl, repo):
    write(repo, {".hicode.toml": 'verify = "make lint"'})
    screen = repl([])
    screen.see("Trust these settings?")
    screen.type("y\r")
    screen.see("check: make lint")
    repl([]).see("check: make lint")


@pytest.mark.slow
@pytest.mark.parametrize("columns", [60, 200])
def test_odd_text_at_any_width_without_colour(repl, repo, columns):
    goal, odd = "修复测试" * 20, "[/'A', 1] [red]"
    write(repo, {f"{odd}\x1b[2J": ""})
    script = [
        calls(call("subgoal", next=goal), shell(f'seq 99; echo "{odd}"'), call("read", path=f"{odd}\x1b[2J")),
        call("subgoal", next="End", outcome=f"{odd} {goal}"),
        "\x1b]0;title\x07答案",
    ]
    screen = repl(script, "--yes", columns=columns, NO_COLOR="1")
    screen.enter("日本語", "\\x1b]0;title\\x07答案")
    screen.ready()
    assert screen.text.count(odd) >= 4 and "\\x1b[2J" in screen.text and "Ctrl-C stops" not in screen.text
    assert {row[-1].data for row in screen.rows if row[2].data in "╭│╰"} == {"╮", "│", "╯"}
    assert not re.search(rb"\x1b\[(\d+;)*(3[0-8]|9[0-7])[;m]", screen.raw)
    screen.resize(80)
    screen.enter("/context", "Summaries")
    assert re.search(r"^█[^\n]{70,79}$", screen.text, re.MULTILINE)


@pytest.mark.slow
def test_with_no_model_the_choices_are_offered_once(repl, hicode, server):
    hicode.model, server.pages = [], {"/v1/models": {"data": [{"id": "mine"}]}}
    screen = repl([])
    screen.until(lambda: screen.text.endswith(">"))
    screen.type("2\r")
    screen.see("Its URL")
    screen.type(server.url + "\r")
    screen.see("Using mine")
    repl([]).see("Using mine")


@pytest.mark.slow
def test_recall_of_an_earlier_session(repl, hicode):
    script = [calls(call("subgoal", next="Count"), shell("seq -f 'noise %g' 300")), "Done."]
    session = hicode.run(script).result["session"][-6:]
    screen = repl(["Seen."])
    screen.enter(f"/recall {session}", "1  Count")
    screen.enter(f"/recall {session} 1", "back in the model's context")
    screen.enter("look", "Seen.")
    assert f"subgoal 1 of session {session}:" in hicode.prompt() and "noise 150" in hicode.prompt()
    screen.ready()
    screen.type("exit\r")
    assert screen.exit_code() == 0


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["verified", "stopped", "killed"])
def test_a_slow_check_does_not_hold_the_prompt(repl, hicode, buggy, tmp_path, ending):
    check = f"until [ -e {tmp_path}/go ]; do sleep 0.05; done; python -m unittest"
    screen = repl([FIX, "Fixed.", "Seen."], "--verify", check, "--yes", TMPDIR=str(tmp_path))
    screen.enter("fix it", "goes on in the background")
    screen.see("check: running")
    screen.enter("/undo", "restored calc.py")
    screen.enter("look", "Seen.")
    if ending == "verified":
        write(tmp_path, {"go": ""})
        screen.see('Turn 1 ("fix it") · verified')
    elif ending == "stopped":
        screen.enter("/verify stop", "unverified: The check was stopped.")
    screen.child.kill(signal.SIGKILL)
    screen.child.wait()
    words = {"verified": "verified: The check `", "stopped": "was stopped", "killed": "never ended"}
    repl([], "--continue", "--no-verify").see(words[ending])
