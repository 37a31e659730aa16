"""The live input line and the terminal's other controls, through a real pseudo-terminal."""

import base64
import os
import re
import shlex
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack

import pytest
from helpers import git, is_running, shell, wait_for, write, written_pid
from test_repl import Repl
from tools.testing.scripted import Say, call

pytestmark = pytest.mark.slow
ESC, UP, DOWN, SHIFT_TAB, CTRL_C, CTRL_Z = "\x1b", "\x1b[A", "\x1b[B", "\x1b[Z", "\x03", "\x1a"
GATE = "echo $$ > pid; until [ -e open ]; do sleep 0.05; done"
# hicode with one more command, which evaluates its argument against the front end, and with every turn a long one.
DRIVER = """
import runpy
from hicode.ui.repl import live_line
from hicode.ui.slash.commands import Commands

run, meanings, live_line.LONG_SECONDS = Commands.run_line, Commands.meanings, 0


def with_one_more(self, line):
    if not line.startswith("/try "):
        return run(self, line)
    self.front.print(f"gave {eval(line[5:], {'front': self.front, 'commands': self})!r}")


Commands.run_line = with_one_more
Commands.meanings = lambda self: meanings(self) | {"/fix-the-docs": "A skill"}
runpy.run_module("hicode", run_name="__main__")
"""


class Live(Repl):
    def queue(self, line):
        self.type(line + "\r")
        self.see(f"↳ {line}")

    def holds(self, draft):
        """Until the line is idle, with this in it."""
        shown = re.escape(draft.replace("\n", "\n  "))
        self.until(lambda: re.search(rf"\n\n› {shown}\n[^\n]* context [^\n]*\Z", self.text))


@pytest.fixture
def repl(hicode, server):
    with ExitStack() as stack:

        def start(script=(), *flags, driven=False, **options):
            server.script = list(script)
            command = [sys.executable, *(["-c", DRIVER] if driven else ["-m", "hicode"]), *hicode.model, *flags]
            return stack.enter_context(Live(command, hicode.folder, **options))

        yield start


def program(folder, name, body):
    write(folder, {name: f"#!/bin/sh\n{body}\n"})
    (folder / name).chmod(0o755)
    return str(folder / name)


def test_messages_join_the_turn_and_commands_wait_for_its_end(repl, hicode, repo):
    screen = repl([shell(GATE), "Done as you said."], "--yes")
    screen.enter("go", "until [ -e open ]")
    screen.queue("use tabs")
    screen.queue("!echo after-$((6*7))")
    screen.queue("/cost")
    screen.queue("and spaces")
    screen.type(UP)
    screen.see("› and spaces")
    screen.type(f"\x15{ESC}[Dfirst{ESC}\rsecond\r")
    screen.see("↳ first second")
    screen.type("a draft")
    screen.see("› a draft")
    (repo / "open").touch()
    screen.holds("a draft")
    assert hicode.prompt().endswith("use tabs\n\nfirst\nsecond") and len(hicode.server.requests) == 2
    assert not any(words in hicode.prompt() for words in ("and spaces", "/cost", "after-", "a draft"))
    assert re.search(r"› use tabs\n› first\n  second\n  Done as you said.*after-42.*› /cost", screen.text, re.DOTALL)
    assert not any(left in screen.text for left in ("↳", "queued", "stops", "Type to steer"))
    assert b"\a" not in screen.raw


@pytest.mark.parametrize("key", [ESC, CTRL_C])
def test_a_stop_loses_nothing_and_runs_nothing(repl, hicode, repo, key):
    screen = repl([shell(GATE), "Going on."], "--yes")
    screen.enter("go", "until [ -e open ]")
    pid = written_pid(repo / "pid")
    screen.queue("too late")
    screen.queue("!touch ran")
    screen.type("a draft")
    screen.see("› a draft")
    screen.type(key)
    screen.holds("too late\na draft")
    assert "Not run: !touch ran" in screen.text and not (repo / "ran").exists() and not is_running(pid)
    screen.type(CTRL_C)
    screen.ready()
    screen.type(UP)
    screen.holds("too late\na draft")
    screen.type("\r")
    screen.see("Going on.")
    assert hicode.prompt().count("too late") == 1


def test_what_a_limit_leaves_undelivered_returns_to_the_line(repl, repo):
    screen = repl([shell(GATE)], "--yes", "--max-steps", "1")
    screen.enter("go", "until [ -e open ]")
    screen.queue("one more thing")
    (repo / "open").touch()
    screen.holds("one more thing")


def test_typing_never_answers_a_question(repl, hicode, repo):
    asked = threading.Event()
    screen = repl([lambda _: asked.wait(60) and shell("touch made"), "Left alone."], "--ask")
    screen.enter("go", "thinking")
    screen.type("y")
    screen.see("› y")
    asked.set()
    screen.until(lambda: screen.type(" \x7f") or "A question waits" in screen.text)
    screen.type("\r")
    screen.see("↳ y")
    screen.type("a")
    screen.see("Your draft is kept: a")
    screen.type("\r")
    screen.type("n\r")
    screen.holds("a")
    assert not (repo / "made").exists() and hicode.prompt().endswith("\ny") and screen.raw.count(b"\a") == 1


def test_the_scrollback_stays_clean_when_narrow_and_after_a_resize(repl, repo):
    rows = [f"Paragraph {number}." for number in range(30)]
    script = [Say("\n\n".join(rows[:15]), shell(f"seq -f '%070g' 9; {GATE}").calls), "\n\n".join(rows[15:])]
    screen = repl(script, "--yes", columns=90, rows=20)
    screen.enter("go", "0009")
    screen.queue("noted")
    screen.type("word " * 15 + "end")
    screen.see("word end")
    screen.resize(60, 20)
    screen.until(lambda: re.search(r"\n  [a-z ]+ end\n", screen.text))
    (repo / "open").touch()
    screen.until(lambda: "Paragraph 29." in screen.text and "stops" not in screen.text)
    assert re.findall(r"Paragraph \d+\.", screen.text) == rows
    assert [screen.text.count(once) for once in ("› go", "noted", "› word", " context ")] == [1, 1, 1, 1]


def test_ctrl_z_suspends_and_comes_back(hicode, server, repo):
    server.script = [shell(GATE), "Done."]
    with Live(["bash", "--norc", "-i"], repo, PS1="shell> ", HISTFILE="/dev/null") as screen:
        screen.type(shlex.join([sys.executable, "-m", "hicode", *hicode.model, "--yes"]) + "\r")
        screen.ready()
        for draft in ("go", "more"):
            screen.type(draft)
            screen.see(f"› {draft}")
            screen.type(CTRL_Z)
            screen.until(lambda: screen.text.endswith("shell>"))
            assert not screen.screen.cursor.hidden and " context " not in screen.text
            screen.type("fg\r")
            screen.see(f"› {draft}")
            screen.type("\r")
            screen.see("until [ -e open ]")
        screen.see("↳ more")
        (repo / "open").touch()
        screen.see("Done.")
        screen.ready()
        assert "^Z" not in screen.text and not screen.screen.cursor.hidden and hicode.prompt().endswith("more")


def test_shift_tab_the_bell_and_a_name_with_hyphens(repl, repo):
    screen = repl([shell(GATE), "Done."], "--yes", driven=True)
    screen.ready()
    screen.type(SHIFT_TAB)
    screen.see("plan mode · ")
    screen.enter("/try commands.session.planning", "gave True")
    screen.ready()
    screen.type(SHIFT_TAB)
    screen.enter("go", "until [ -e open ]")
    screen.type(SHIFT_TAB + "/fix-t\t")
    screen.see("› /fix-the-docs")
    assert "plan mode" not in screen.text and b"\a" not in screen.raw
    (repo / "open").touch()
    screen.until(lambda: b"\a" in screen.raw)


def test_from_shift_tab_to_an_accepted_plan(repl, hicode):
    screen = repl(["1. Look\n2. Change it", "Carried out."])
    screen.ready()
    screen.type(SHIFT_TAB)
    screen.enter("how would you?", "❯ 1. Yes, go ahead")
    screen.type("\r")
    screen.see("Carried out.")
    screen.ready()
    assert "plan mode" not in screen.text and len(hicode.server.requests) == 2


def test_the_picker(repl):
    screen = repl(driven=True, columns=60)
    for keys, given in [(DOWN * 13 + UP + "\r", 12), ("27\r", 26), ("99\r3\r", 2), (ESC, None), (UP + "\r", 0)]:
        screen.enter("/try front.choose('Which?', [f'\\x1b[2J item {n} ' * 9 for n in range(30)])", "1 of 30")
        assert "❯  1. \\x1b[2J item 0" in screen.text and " 11. " not in screen.text
        screen.type(keys)
        screen.see(f"gave {given}\n")
    screen.ready()
    assert "Esc cancels" not in screen.text and "Stopped" not in screen.text


def test_the_pager_the_editor_and_the_offer(repl, tmp_path):
    pager = program(tmp_path, "pager", f"cat > {tmp_path}/paged")
    editor = program(tmp_path, "editor", 'grep -q quit "$1" && exit 1; printf " and more" >> "$1"')
    screen = repl(driven=True, PAGER=pager, VISUAL=editor)
    screen.enter("/try front.page('SHORT'.lower())", "short\ngave None")
    assert not (tmp_path / "paged").exists()
    screen.enter("/try front.page('\\x1b[2J\\n' * 50) or 'paged'", "gave 'paged'")
    assert (tmp_path / "paged").read_text().split() == ["\\x1b[2J"] * 50
    screen.enter("/try front.edit('é')", "gave 'é and more'")
    screen.enter("/try front.edit('quit')", "(exit")  # one word, wherever the long path makes the line wrap
    screen.enter("/try front.offer('one\\ntwo') or 'offered'", "gave 'offered'")
    screen.holds("one\ntwo")


def test_a_missing_pager_or_editor(repl):
    screen = repl(driven=True, PAGER="no-such-pager", VISUAL="no-such-editor")
    screen.enter("/try front.page('\\n'.join(map(str, range(50))))", "49\ngave None")
    screen.ready()
    screen.type("kept\x07")
    screen.see("`no-such-editor` cannot be run")
    screen.see("› kept")


@pytest.mark.parametrize("connection", ["", "10.0.0.1 1 10.0.0.2 22"])
def test_the_clipboard(repl, tmp_path, connection):
    program(tmp_path / "bin", "pbcopy", f"cat > {tmp_path}/copied")
    screen = repl(driven=True, PATH=f"{tmp_path}/bin:{os.environ['PATH']}", SSH_CONNECTION=connection, SSH_TTY="")
    screen.enter("/try front.copy('é')", "Asked the terminal" if connection else "Copied.")
    if connection:
        assert b"\x1b]52;c;" + base64.b64encode("é".encode()) in screen.raw and not (tmp_path / "copied").exists()
    else:
        assert (tmp_path / "copied").read_text() == "é" and b"\x1b]52" not in screen.raw


def test_a_session_that_cannot_be_opened_does_not_end_this_one(repl, hicode):
    other = hicode.run(["The other answer."]).result["session"]
    holder = repl([], "--resume", other)
    holder.ready()
    screen = repl(["Mine.", "Still mine."])
    screen.enter("my words", "Mine.")
    screen.enter(f"/resume {other}", "in use")
    screen.enter("more", "Still mine.")
    assert "my words" in hicode.prompt()
    holder.type("\x04")
    assert holder.exit_code() == 0
    screen.enter("/resume", "❯ 1. ")
    screen.type("\r")
    screen.see("The other answer.")


def test_a_terminal_that_cannot_move_its_cursor(repl, hicode):
    screen = repl(["Plain."], TERM="dumb")
    screen.until(lambda: screen.text.endswith("›"))
    screen.type("hello\r!touch pasted\r")
    screen.see("Plain.")
    assert "hello\n!touch pasted" in hicode.prompt()
    screen.type("\x04")
    assert screen.exit_code() == 0 and b"\x1b" not in screen.raw


def test_closing_the_terminal_ends_the_turn_in_order(repl, hicode, repo):
    screen = repl([shell(GATE)], "--yes")
    screen.enter("go", "until [ -e open ]")
    pid = written_pid(repo / "pid")
    screen.child.ptyproc.fileobj.close()
    wait_for(lambda: not screen.child.isalive())
    assert screen.child.exitstatus == 129 and not is_running(pid)
    assert "interrupted" in hicode.command("sessions").out


def test_the_models_question_is_answered_from_the_menu_or_in_words(repl, hicode):
    question = call("ask", question="Which store?", choices=["SQLite", "Redis"])
    screen = repl([question, "First.", question, "Second.", question])
    for keys, answer, reply in [(DOWN + "\r", "Redis", "First."), ("2 files\r", "2 files", "Second.")]:
        screen.enter("go", "❯ 1. SQLite")
        screen.type(keys)
        screen.see(reply)
        assert hicode.prompt().endswith(f"The user answers: {answer}") and f"> {answer}" in screen.text
    screen.enter("go", "❯ 1. SQLite")
    screen.type(ESC)
    screen.see("Stopped.")


def test_ctrl_o_opens_even_what_was_too_long_for_the_model(repl, tmp_path):
    pager = program(tmp_path, "pager", f"cat > {tmp_path}/part; mv {tmp_path}/part {tmp_path}/paged")
    screen = repl([shell("seq 20000"), shell("echo short"), "Done."], "--yes", PAGER=pager)
    screen.enter("go", "Done.")
    screen.type("\x0f")
    wait_for(lambda: screen.read() and (tmp_path / "paged").exists())
    assert (tmp_path / "paged").read_text().split("\n")[:-1] == ["$ seq 20000", *map(str, range(1, 20001))]
    assert "Ctrl-O" in screen.text


def test_a_terminal_that_speaks_kittys_protocol_is_left_as_it_was_found(repl):
    screen = repl()
    screen.ready()
    screen.until(lambda: b"\x1b[?u" in screen.raw)
    screen.type(f"{ESC}[?0u")
    screen.until(lambda: b"\x1b[>5u" in screen.raw)
    screen.type(f"{ESC}[100;5u")  # Ctrl-D
    assert screen.exit_code() == 0
    screen.read()
    assert screen.raw.count(b"\x1b[>5u") == screen.raw.count(b"\x1b[<u")
    assert screen.raw.count(b"\x1b[>4;1m") == screen.raw.count(b"\x1b[>4m")


def test_new_keys_pasted_commands_and_vi(repl, hicode, repo):
    screen = repl(["One.", "Two.", "Three."], HICODE_VI_KEYS="1")
    screen.enter(f"a{ESC}[13;2ub{ESC}[I{ESC}[1;5P{ESC}[200~{ESC}[31mc{ESC}[201~", "One.")
    assert hicode.prompt().endswith("\na\nbc")
    screen.ready()
    screen.type(f"{ESC}[200~!touch is the command that fails{ESC}[201~")
    screen.see("goes to the model as text")
    screen.type("\r")
    screen.see("Two.")
    assert hicode.prompt().endswith("\n!touch is the command that fails") and not (repo / "fails").exists()
    screen.ready()
    screen.type(f"keep drop{ESC}")
    screen.see("normal mode")
    screen.type("bDx\r")
    screen.see("Three.")
    assert hicode.prompt().endswith("\nkeep")


def test_the_footer_follows_the_jobs_and_the_branch(repl, repo):
    screen = repl([call("shell", command=GATE, background=True), "Started."], "--yes")
    screen.enter("go", "main · 1 job running")
    screen.ready()
    git(repo, "switch", "-c", "feature")
    (repo / "open").touch()
    screen.see("feature · context")
    assert "running in the background" in screen.text and "did not finish" not in screen.text


def test_a_resume_shows_the_last_turns_and_keeps_the_choices(repl, hicode):
    screen = repl([f"Answer {number}." for number in range(5)])
    for number in range(4):
        screen.enter(f"question {number}", f"Answer {number}.")
    screen.enter("/model other", "The model is other.")
    screen.enter("/effort high", "The effort is high.")
    screen.ready()
    screen.type("\x04")
    assert screen.exit_code() == 0
    hicode.model = hicode.model[:2]
    screen = repl([], "-c")
    screen.see("other · high effort")
    assert re.findall(r"question \d|Answer \d", screen.text) == [
        f"{word} {number}" for number in (1, 2, 3) for word in ("question", "Answer")
    ]


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux, which wraps its rows anew as pyte does not")
def test_narrowing_the_window_leaves_one_copy_of_the_draft(hicode, repo, tmp_path):
    def tmux(*arguments):
        command = ["tmux", "-u", "-f", "/dev/null", "-L", f"hicode-test-{os.getpid()}", *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    def shown():
        return tmux("capture-pane", "-p", "-S", "-100")

    start = f"seq 60; {shlex.join([sys.executable, '-m', 'hicode', *hicode.model])}"
    tmux("new-session", "-d", "-x", "120", "-y", "30", "-c", str(repo), start)
    try:
        wait_for(lambda: " context " in shown())
        tmux("send-keys", "-l", f"START {'word ' * 40}")
        wait_for(lambda: "START" in shown())
        for columns in (70, 50):
            tmux("resize-window", "-x", str(columns))
            wait_for(lambda columns=columns: max(map(len, shown().splitlines())) <= columns)
            tmux("send-keys", "-l", f" at{columns}")
            wait_for(lambda columns=columns: f"at{columns}" in "".join(shown().split()))
        assert shown().count("START") == shown().count(" context ") == 1 and "sandbox:" in shown()
    finally:
        tmux("kill-server")
