"""The slash commands, through a real session and a front end that answers as it is told."""

import contextlib
import io
import re
from dataclasses import replace

import pytest
from helpers import FIX, contents, edit, git, shell, write
from hypothesis import given, strategies
from rich.console import Console
from tools.testing.scripted import call, calls

from hicode.api.assembly import Setup, connect
from hicode.api.choices import with_choices
from hicode.api.controls import ControlledSession
from hicode.errors import UsageError
from hicode.events import SubgoalOpened
from hicode.repository.planning import steps_in, steps_of, title_of
from hicode.session.log import SessionLog
from hicode.settings import Manner, Settings
from hicode.text.prompts import notice
from hicode.ui.slash.commands import Commands
from hicode.ui.terminal.screen import Screen
from hicode.workspace.location import Location

PLAN = "add subtracts.\n\n1. **Mend add**: use + in calc.py\n2. Run the tests: all of them\n\nThat is all."


class User:
    width = 100
    working = contextlib.nullcontext

    def __init__(self, server):
        self.server, self.output = server, io.StringIO()
        self.choices, self.rewrite, self.offered, self.copied = [], None, None, None

    def __call__(self, line, *script, choices=()):
        self.server.script, self.choices, start = list(script), list(choices), self.output.tell()
        self.commands.run_line(line)
        assert not self.choices
        return " ".join(self.output.getvalue()[start:].split())

    def print(self, block):
        Console(file=self.output, width=200).print(block)

    page = print

    def choose(self, question, options):
        wanted = self.choices.pop(0)
        return next((index for index, option in enumerate(options) if wanted and wanted in option), None)

    def edit(self, text):
        return self.rewrite(text)

    def offer(self, text):
        self.offered = text

    def copy(self, text):
        self.copied = text


@pytest.fixture
def start(repo, server):
    with contextlib.ExitStack() as stack:

        def started(**given):
            user = User(server)
            settings = Settings(**{"base_url": server.url, "model": "scripted", "yes": True, "no_verify": True} | given)
            manner, screen = Manner(conversational=True), Screen(user.output, answers=True)
            setup = Setup(Location.find(repo), settings, connect(settings), listeners=[screen], manner=manner)
            user.session = stack.enter_context(ControlledSession(setup))
            user.commands = Commands(user.session, user, str, {})
            return user

        yield started


@pytest.fixture
def user(start):
    return start()


def is_out_of_plan_mode(prompt):
    return prompt.rfind(notice("planning")) <= prompt.rfind(notice("planning-over"))


def test_a_plan_changes_nothing_and_becomes_the_checklist(buggy, user, hicode):
    before = contents(buggy)
    attempts = calls(call("read", path="calc.py"), FIX, shell("echo x > notes.txt"))
    assert "Still in plan mode" in user("/plan fix add", attempts, PLAN, choices=["comment"])
    assert contents(buggy) == before and hicode.prompt().count("read-only") >= 3
    user.rewrite = lambda text: text + "3. Tidy up\n"
    user("also tidy", PLAN, FIX, call("subgoal", next="Run the tests"), "Done.", choices=["Edit", "Yes"])
    opened = [(event.goal, event.plan) for event in user.session.events if isinstance(event, SubgoalOpened)]
    assert opened == [("Mend add", ("Run the tests", "Tidy up")), ("Run the tests", ("Tidy up",))]
    assert "return a - b" in hicode.prompt(-3) and is_out_of_plan_mode(hicode.prompt(-3))
    assert "a + b" in (buggy / "calc.py").read_text() and not user.session.planning


def test_the_model_still_knows_of_plan_mode_after_a_fold(user, hicode):
    user("/plan")
    noise = calls(call("subgoal", next="Look"), call("grep", pattern="."), shell("seq 900"))
    user("rename", noise, call("subgoal", next="Think", outcome="seen"), "Which name do you want?")
    assert "<summary" in hicode.prompt() and hicode.prompt().count("Plan mode:") == 1
    assert user("/plan") == "Plan mode is off."


def test_leaving_plan_mode_does_not_lift_read_only(start, repo):
    user = start(read_only=True)
    user("/plan change it", "1. Change it", edit("notes.txt", "two", "2"), "Refused.", choices=["Yes"])
    assert "two" in (repo / "notes.txt").read_text()


@given(strategies.lists(strategies.from_regex(r"[a-z]+( [a-z]+){0,3}", fullmatch=True), min_size=1, max_size=12))
def test_the_plan_is_the_last_numbered_list(titles):
    plan = "".join(f"{number}. **{title}**: how\n   1. a detail\n\n" for number, title in enumerate(titles, 1))
    steps = steps_in(f"Found:\n1. a cause\n2. another\n\n{plan}```\n1. code\n```\nShall I?")
    assert [title_of(step) for step in steps] == [title[:79] + "…" if len(title) > 80 else title for title in titles]
    assert all("a detail" in step for step in steps)


@pytest.mark.parametrize(
    "answer",
    [
        "## Plan\n\n### Step 1: Add\nIn a.py:\n1. one\n2. two\n\n### Step 2 — Test\n- all",
        "1. Add\n2. Test\n\nQuestions:\n1. Is None blank?\n2. **Export it?**",
        "The plan:\n1. Add\n2. Test\n\nRisks:\n1. It may be slow",
        "1. Add\n1. Test",
        "  1) Add\n  2) Test",
        "**1. Add**\n- in a.py\n\nThat is quick.\n\n**2.** Test\r\n",
        "**Step 1:** Add\n\n**Step 2: Test**",
        "Found:\n- a cause\n\n**Plan**\n- [ ] Add\n  - in a.py\n- [ ] Test",
    ],
)
def test_a_plan_is_found_in_any_usual_markdown(answer):
    assert [title_of(step) for step in steps_in(answer)] == ["Add", "Test"]


@pytest.mark.parametrize("answer", ["First:\n1. Which name?\n2. Where?", "Either:\n- this\n- that", "10:30 is late."])
def test_questions_and_choices_are_no_plan(answer):
    assert steps_in(answer) == []


def test_a_step_keeps_what_stands_below_it():
    assert steps_in("## 1. Add\nIn a.py.\n## 2. Test\n- all\n## Notes\nNone.") == ["Add\n   In a.py.", "Test\n   - all"]


@pytest.mark.parametrize("plan", ["Keep it small.\n\n- Add\n- Test", "2. Add\n1. Test", "1. Add\nThen:\n1. Test"])
def test_an_edited_plan_loses_no_step(plan):
    assert steps_of(plan) == ["Add", "Test"]


def test_a_plan_rewritten_as_prose_is_one_subgoal(user):
    user.rewrite = lambda text: "Only mend add.\n"
    user("/plan fix add", PLAN, "Done.", choices=["Edit", "Yes"])
    assert [event.goal for event in user.session.events if isinstance(event, SubgoalOpened)] == ["Only mend add"]


def test_undo_goes_on_after_a_rewind(user, repo):
    user("first", edit("notes.txt", "one", "1"), "Done.")
    user("second", edit("notes.txt", "two", "2"), "Done.")
    user("/rewind 2")
    assert '/undo again takes back "first": notes.txt' in user("/undo")
    user("/undo")
    assert (repo / "notes.txt").read_text() == "one\ntwo\nthree\n"


def test_a_rewind_leaves_the_pins_as_they_are(user, hicode):
    def pinned():
        return sorted(pin.words for pin in user.session.memory.pins())

    user("first", edit("notes.txt", "one", "1"), "Done.")
    user("/pin stale")
    user("second", edit("notes.txt", "two", "2"), "Done.")
    for line in ("/unpin 1", "/pin keep the API", "/correct 1 early", "/correct 2 late", "/rewind 2"):
        user(line)
    assert pinned() == ["Subgoal 1: early", "keep the API"]
    user("/redo")
    assert pinned() == ["Subgoal 1: early", "Subgoal 2: late", "keep the API"]
    user("/rewind 2")
    user("again", "Done.")
    assert hicode.prompt().count("keep the API") == 1 and "stale" not in hicode.prompt()


def test_a_stored_session_shows_its_pins(user, hicode):
    user("look", "Seen.")
    user("/correct 1 it is the <parser>")
    assert "Pinned: Subgoal 1: it is the <parser>" in hicode.command("show").out
    assert "it is the &lt;parser&gt;" in hicode.command("report", "--out", "-").out


def test_undo_goes_back_turn_by_turn_and_names_each_first(user, repo):
    notes = repo / "notes.txt"
    user("first", edit("notes.txt", "one", "1"), "Done.")
    user("a question", "An answer.")
    user("second", edit("notes.txt", "two", "2"), shell("echo x > made.txt"), "Done.")
    user("another question", "An answer.")
    assert 'nothing was undone. /undo again takes back "second": made.txt, notes.txt' in user("/undo")
    user("/cost")
    assert 'takes back "second"' in user("/undo") and notes.read_text() == "1\n2\nthree\n"
    assert 'takes back "first": notes.txt' in user("/undo") and contents(repo) == {"notes.txt": b"1\ntwo\nthree\n"}
    assert "again" not in user("/undo") and notes.read_text() == "one\ntwo\nthree\n"
    user("/redo")
    user("/redo")
    assert contents(repo) == {"notes.txt": b"1\n2\nthree\n", "made.txt": b"x\n"}
    with pytest.raises(UsageError, match="no undo"):
        user("/redo")


def test_undo_goes_on_past_a_file_that_the_user_changed(user, repo):
    user("first", shell("echo x > made.txt"), "Done.")
    user("second", edit("notes.txt", "two", "2"), "Done.")
    write(repo, {"notes.txt": "mine\n"})
    assert 'changed afterwards: notes.txt /undo again takes back "first": made.txt' in user("/undo")
    user("/undo")
    assert contents(repo) == {"notes.txt": b"mine\n"}


def test_a_rewound_request_goes_back_to_the_input_line(user, hicode):
    user("look", "Seen.")
    user("Rename it", edit("notes.txt", "two", "2"), "Renamed.")
    user("/rewind 2")
    assert user.offered == "Rename it"
    user("/redo")
    user("and now", "Fine.")
    assert "Rename it" in hicode.prompt()
    user("/rewind 2")
    user("finish the rest", "Done.")
    assert "Rename it" not in hicode.prompt() and "Seen." in hicode.prompt()


def test_pins_and_corrections_outlast_folds_until_they_are_removed(user, hicode):
    noise = calls(call("subgoal", next="Look"), shell("seq 900"))
    user("look", noise, call("subgoal", next="Think", outcome="the cache is at fault"), "Seen.")
    user("/pin never touch the API")
    user.rewrite = lambda text: text.replace("cache", "parser")
    assert "2 Subgoal 1: Outcome: the parser is at fault" in user("/correct 1")
    user("go on", noise, call("subgoal", next="More", outcome="more"), "Done.")
    user("/compact")
    user("/unpin 1")
    user("and?", "So.")
    assert "the parser is at fault" in hicode.prompt() and "never touch" in hicode.prompt(-2)
    assert "never touch" not in hicode.prompt()
    with pytest.raises(UsageError, match="closed subgoal's number"):
        user("/correct 99 wrong")


def test_compact_folds_the_end_of_the_last_turn(user, hicode):
    user("count", shell("seq -f 'noise %g' 300"), "Counted.")
    user("/compact")
    user("and?", "So.")
    assert "noise 150" not in hicode.prompt() and "Counted." in hicode.prompt()


def test_the_check_can_be_changed_and_turned_off(buggy, user):
    assert "1 FAILING" in user("/verify python -m unittest")
    assert "verified: The check `python -m unittest` passes" in user("fix", FIX, "Done.")
    user("/verify off")
    assert "unverified" in user("break", edit("calc.py", "a * 2", "a * 3"), "Done.")


def test_effort_reaches_the_service_and_survives_a_change_of_model(user, server):
    assert user("/effort high") == "The model is scripted. The effort is high."
    user("/model other")
    user("hello", "Hello.")
    assert (server.requests[-1]["reasoning_effort"], server.requests[-1]["model"]) == ("high", "other")
    user("/effort default")
    user("hello", "Hello.")
    assert "reasoning_effort" not in server.requests[-1] and server.requests[-1]["model"] == "other"
    with pytest.raises(UsageError, match="'medium'"):
        user("/effort lots")


def test_a_review_sees_the_working_diff_and_changes_nothing(user, repo, hicode):
    with pytest.raises(UsageError, match="Nothing has changed"):
        user("/review")
    git(repo, "switch", "-c", "topic")
    write(repo, {"notes.txt": "one\nTWO\nthree\n", "new.txt": "new\n"})
    user("shout a bit", "My reasons are good.")
    found = call("report", outcome="One fault.", findings=["notes.txt:2 shouts"])
    shown = user("/review the spelling", edit("notes.txt", "TWO", "2"), found)
    assert re.search(r"the spelling.*shout a bit.*\+TWO.*new\.txt.*no tool 'edit'", hicode.prompt(), re.DOTALL)
    assert "My reasons" not in hicode.prompt() and shown.count("notes.txt:2 shouts") == 1
    assert "✓ 2.1 Review the changes" in user("/subgoals") and "+TWO" in user("/recall 2.1")
    git(repo, "commit", "-am", "Shout")
    user("/review main", "Still.")
    assert "The changes since main" in hicode.prompt() and hicode.prompt().count("+TWO") == 1
    user("mend it", edit("notes.txt", "TWO", "2"), "Done.")
    assert "2" in (repo / "notes.txt").read_text() and "- notes.txt:2 shouts" in hicode.prompt()


def test_skills_are_commands(user, repo, hicode):
    skill = "---\ndescription: Ship it\n{}\n---\nTag $ARGUMENTS, for $5."
    kinds = {"cut-release": "disable-model-invocation: true", "lore": "user-invocable: false", "undo": ""}
    write(repo, {f".agents/skills/{name}/SKILL.md": skill.format(line) for name, line in kinds.items()})
    meanings = user.commands.meanings()
    assert meanings["/cut-release"] == "Ship it" and "/lore" not in meanings and meanings["/undo"] != "Ship it"
    user("/cut-release v2", "Tagged.")
    assert "Tag v2, for $5." in hicode.prompt()
    write(repo, {".claude/commands/git/pr.md": "Open it for $1.", ".claude/commands/review.md": "Be strict."})
    user("/git:pr 7", "Opened.")
    user("/my:review", "Fine.")
    assert "Open it for 7." in hicode.prompt() and "Be strict." in hicode.prompt()


def test_init_copy_and_resume(start, hicode):
    earlier, user = start(), start()
    earlier("an earlier task", "Done.")
    user("/init", call("write", path="AGENTS.md", content="# Rules\n"), "Drafted.")
    assert "Write AGENTS.md" in hicode.prompt()
    user("/copy")
    assert user.copied == "Drafted."
    user("/resume", choices=[None])
    assert not user.commands.leaving
    user("/resume", choices=["an earlier task"])
    assert user.commands.resuming == earlier.session.id


def test_a_message_too_long_for_the_window_does_not_spoil_the_session(start, hicode):
    user = start(context_window=8000)
    with pytest.raises(UsageError, match="does not fit"):
        user("word " * 9000)
    assert "Error: No file can" in user("look", call("read", path="half\ud83d"), "Seen.")


@pytest.mark.parametrize(
    "prose",
    [
        "!!! warning\nSome prose\n> notes.txt has the figures",
        "![shot](a.png) > notes.txt",
        "!important > notes.txt has the figures",
        "! Careful\n> notes.txt has the figures",
        "/tmp is full",
        "/ divides",
        "/new\nis the route that fails",
    ],
)
def test_prose_that_starts_like_a_command_goes_to_the_model(user, repo, prose):
    before = contents(repo)
    user(prose, "Seen.")
    assert prose in user.server.requests[-1]["messages"][-1]["content"] and contents(repo) == before


@pytest.mark.parametrize("opening", ["!echo", "/verify echo"])
def test_several_lines_run_only_when_the_user_says_so(user, repo, opening):
    line = f"{opening} this\n> made"
    user(line, choices=[None])
    user(line, "Seen.", choices=["Send"])
    assert user.offered == line and len(user.server.requests) == 1 and not (repo / "made").exists()
    user(line, choices=["Run"])
    assert (repo / "made").exists()


def test_one_line_of_shell_runs_unasked(user):
    for line in (
        "! echo $((6*7))",
        "!A=42 printenv A",
        "!(echo 42)",
        "![ -d . ] && echo 42",
        "!:; echo 42",
        '!"echo" 42',
        "!>out echo 42; cat out",
        "!2>/dev/null echo 42",
    ):
        assert "42 [exit 0]" in user(line)
    assert "not found" in user("!gti status")


def test_jobs_are_listed_shown_and_stopped(user, hicode):
    jobs = [call("shell", command=f"echo up-{number}; sleep 300", background=True) for number in (1, 2)]
    user("serve", calls(*jobs), "Started.")
    assert "2 echo up-2; sleep 300" in user("/jobs") and user("/jobs 1") == "up-1"
    assert "Stopped job 1" in user("/jobs stop 1") and user.session.gauges().jobs == 1
    with pytest.raises(UsageError, match="No job 1"):
        user("/jobs stop 1")
    user("/jobs stop")
    assert "No job is running" in user("/jobs")
    user("and now?", "Seen.")
    assert hicode.prompt().count("stopped your background job") == 2


def test_status(repo, start):
    write(repo, {"AGENTS.md": "Be brief."})
    servers = {"docs": {"command": "x"}, "old": {"command": "x", "disabled": True}}
    shown = start(effort="low", verify="make", no_verify=False, deny=("rm",), mcp_servers=servers)("/status")
    for part in ("on main", "scripted, at low effort", "denied: rm", "Check make", "Rules AGENTS.md", "old (off)"):
        assert part in shown


def test_a_model_is_picked_from_the_providers_list_and_kept_for_a_resume(user, server):
    before, warnings = user.session.setup.settings, []
    assert "/model NAME" in user("/model")
    server.pages["/v1/models"] = {"data": [{"id": "text-embedding"}, {"id": "larger"}]}
    assert user.session.offered_models() == ["larger"]
    user("/model", choices=["larger"])
    user("/effort high")

    def resumed(settings, *flags):
        kept = with_choices(settings, SessionLog(user.session.log_file.parent), warnings.append, flags)
        return kept.model, kept.effort

    assert resumed(before) == ("larger", "high") and resumed(before, "model") == ("scripted", "high")
    assert resumed(replace(before, base_url="http://127.0.0.1:1/v1"), "effort") == ("scripted", None)
    assert warnings == []


def test_a_switch_of_branch_is_no_change_to_check_or_to_show(start, repo):
    git(repo, "branch", "old")
    write(repo, {"newer.txt": "newer\n"})
    git(repo, "add", ".")
    git(repo, "commit", "-m", "Add more")
    user = start(no_verify=False, verify="test -e newer.txt")
    assert "check" not in user("go back", shell("git switch -q old"), "Done.")
    assert user("/diff") == "No changes."
    user("/fold")
    user("and now?", "Nothing.")
    assert "git switch" in (sent := str(user.server.requests[-1]["messages"][1:])) and "newer" not in sent


def test_undo_names_the_turn_that_made_the_changes_and_not_a_stopped_question(user):
    user("a question", lambda body: user.session.cancel() or "Never mind.")
    user("first", edit("notes.txt", "one", "1"), "Done.")
    user("second", edit("notes.txt", "two", "2"), "Done.")
    assert '/undo again takes back "first": notes.txt' in user("/undo")
