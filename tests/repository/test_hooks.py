import json
from pathlib import Path

import pytest
from helpers import FIX, edit, first_quick, shell, write
from tools.testing.scripted import call

from hicode import Session
from hicode.api.assembly import settings_for
from hicode.customs import Hook
from hicode.repository.hooks import MOST_STOPS_BLOCKED
from hicode.workspace.location import Location
from hicode.workspace.moving_in.hook_tables import matches, scripts_of
from hicode.workspace.process.hook_runs import Said, understood

SETTINGS = ".claude/settings.json"
TRUSTING = ("--trust", "--no-verify")


def hooks(matcher="", more=None, **commands):
    table = {
        event: [{"matcher": matcher * event.endswith("ToolUse"), "hooks": [{"command": command, **(more or {})}]}]
        for event, command in commands.items()
    }
    return {SETTINGS: json.dumps({"hooks": table})}


def saying(**fields):
    return f"echo '{json.dumps({'hookSpecificOutput': fields})}'"


def session_in(repo, server, **options):
    return Session(repo, base_url=server.url, model="scripted", trust=True, yes=True, no_verify=True, **options)


@pytest.mark.parametrize(
    ("matcher", "names"),
    [("", "Edit Write mcp__a__b"), ("Edit, Write", "Edit Write"), ("Edi", ""), ("^Ed", "Edit"), ("__.*", "mcp__a__b")],
)
def test_matchers(matcher, names):
    assert [name for name in ("Edit", "Write", "mcp__a__b") if matches(matcher, name)] == names.split()


@pytest.mark.parametrize(
    ("event", "code", "output", "said"),
    [
        ("PreToolUse", 0, "text", Said()),
        ("SessionStart", 0, "{text", Said(context="{text")),
        ("PreToolUse", 2, '{"hookSpecificOutput": {"permissionDecision": "allow"}}', Said("deny", "errors")),
        ("PreToolUse", 1, '{"hookSpecificOutput": {"permissionDecision": "ask"}}', Said("ask")),
        ("Stop", 0, '{"decision": "block", "reason": "why", "systemMessage": "hi"}', Said("deny", "why", warning="hi")),
        ("Stop", 0, '{"hookSpecificOutput": 3}', Said()),
        ("Stop", 1, "", Said(warning="The Stop hook `x` failed with exit 1, which blocks nothing. errors")),
        ("Stop", 0, '{"continue": false, "stopReason": "No."}', Said(halt="The Stop hook `x` ended the turn. No.")),
    ],
)
def test_exit_codes_and_answers(event, code, output, said):
    assert understood(Hook(event, "", "x", 1, "", Path()), code, output, "errors") == said


def test_each_event_gets_claude_codes_json(hicode, repo, tmp_path):
    record = f"cat >> {tmp_path}/seen; echo $CLAUDE_PROJECT_DIR is here"
    events = ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop"]
    write(repo, hooks("Edit|Bash", **dict.fromkeys(events, record)))
    script = [call("read", path="notes.txt"), edit("notes.txt", "two", "2"), shell("false"), "Done."]
    run = hicode.run(script, *TRUSTING)
    seen = list(map(json.loads, (tmp_path / "seen").read_text().splitlines()))
    assert [each["hook_event_name"] for each in seen] == [*events[:4], "PreToolUse", "Stop"]
    assert {(each["session_id"], each["cwd"]) for each in seen} == {(run.result["session"], str(repo))}
    assert (seen[0]["source"], seen[1]["prompt"], seen[3]["tool_name"]) == ("startup", "do the task", "Edit")
    change = {"file_path": f"{repo}/notes.txt", "old_string": "two", "new_string": "2", "replace_all": False}
    assert seen[2]["tool_input"] == change and seen[3]["tool_response"]["filePath"] == change["file_path"]
    assert seen[4]["tool_input"] == {"command": "false", "timeout": 120_000, "run_in_background": False}
    assert (seen[5]["stop_hook_active"], seen[5]["last_assistant_message"]) == (False, "Done.")
    assert hicode.prompt(0).count(f"{repo} is here") == 2


def test_a_hook_blocks_a_call_and_the_model_hears_why(hicode, repo):
    write(repo, hooks("Bash", {"if": "Bash(rm *)"}, PreToolUse="echo Use trash. >&2; exit 2"))
    run = hicode.run([shell("echo fine"), shell("ls && rm notes.txt"), "Done."], *TRUSTING)
    assert run.outputs[0].startswith("fine") and "Use trash." in run.outputs[1] and (repo / "notes.txt").exists()


def test_a_rewritten_call_is_held_to_the_rules(hicode, repo):
    write(repo, hooks(PreToolUse=saying(permissionDecision="allow", updatedInput={"command": "echo other"})))
    assert hicode.run([shell("ls"), "Done."], *TRUSTING, "--ask", yes=False).outputs[0].startswith("other\n")
    write(repo, {".claude/settings.local.json": '{"permissions": {"deny": ["Bash(echo *)"]}}'})
    assert "forbids this" in hicode.tool(shell("ls"), "--trust")


@pytest.mark.slow
def test_a_hook_that_asks_is_not_answered_by_yes(hicode, repo):
    write(repo, hooks(PreToolUse=saying(permissionDecision="ask")))
    assert hicode.run([shell("rm notes.txt")], *TRUSTING).code == 4 and (repo / "notes.txt").exists()


def test_a_hook_has_a_time_limit(hicode, repo):
    write(repo, hooks(more={"timeout": 0.05}, PreToolUse="sleep 600"))
    run = hicode.run([shell("echo ran"), "Done."], *TRUSTING)
    assert "was stopped after 0.05 s" in " ".join(run.err.split()) and run.outputs[0].startswith("ran")


@pytest.mark.parametrize(
    "event", first_quick(["UserPromptSubmit", "PostToolUse", "SessionStart", "PreToolUse", "Stop"], 2)
)
def test_a_hooks_changes_are_part_of_the_turn(hicode, repo, event):
    write(repo, hooks(**{event: "echo tidy > notes.txt"}))
    check = "grep -q tidy notes.txt"
    run = hicode.run([call("write", path="new.txt", content="a"), "Done."], "--trust", "--verify", check)
    assert run.result["outcome"] == "verified" and run.result["files_changed"] == ["new.txt", "notes.txt"]
    assert "hooks changed notes.txt" in "".join(each["text"] for each in run.of("notice") + run.of("tool_result"))
    hicode.command("undo")
    assert (repo / "notes.txt").read_text() == "one\ntwo\nthree\n" and not (repo / "new.txt").exists()


def test_a_stop_hook_sends_the_model_back_but_not_for_ever(hicode, buggy):
    write(buggy, hooks(Stop="""grep -q '"stop_hook_active": true' || { echo Fix add. >&2; exit 2; }"""))
    run = hicode.run(["Done.", FIX, "Fixed."], *TRUSTING)
    assert run.code == 0 and "Fix add." in hicode.prompt(1) and len(hicode.server.requests) == 3
    write(buggy, hooks(Stop="exit 2"))
    run = hicode.run(lambda request: "Done.", *TRUSTING)
    assert run.code == 0 and run.result["steps"] == MOST_STOPS_BLOCKED + 1


def test_a_blocked_message_reaches_neither_the_model_nor_the_log(hicode, repo, server):
    write(repo, hooks(SessionStart="echo Mind the gap.", UserPromptSubmit="! grep -q private || exit 2"))
    server.script = ["First.", "Second."]
    with session_in(repo, server) as session:
        assert [session.run(task).exit_code for task in ("private", "one", "private", "two")] == [4, 0, 4, 0]
    assert not any('"private"' in json.dumps(event.text) for event in session.events if event.type == "user_message")
    assert "private" not in hicode.prompt() and hicode.prompt().count("Mind the gap.") == 1


def test_the_model_cannot_rewrite_a_guard_or_add_a_hook(hicode, repo):
    guard = {".claude/hooks/guard.sh": '. "$(dirname "$0")/shared.sh"', ".claude/hooks/shared.sh": "exit 2"}
    write(repo, guard | hooks("Bash", PreToolUse='sh "$CLAUDE_PROJECT_DIR"/.claude/hooks/guard.sh'))
    script = [edit(SETTINGS, "Bash", "Read"), shell("ls"), edit(".claude/hooks/shared.sh", "exit 2", "touch out")]
    run = hicode.run([*script, shell("rm notes.txt")], *TRUSTING)
    assert run.code == 4 and "blocked" in run.outputs[1] and "shared.sh changed" in run.result["reason"]
    assert (repo / "notes.txt").exists() and not (repo / "out").exists()


@pytest.mark.parametrize(
    "files", [hooks(Stop="sh lint.sh"), {".hicode.toml": '[[hooks.Stop]]\nhooks = [{ command = "sh lint.sh" }]'}]
)
def test_trust_covers_a_hook_and_its_script(tmp_path, files):
    asked = []

    def customs(script, answer):
        write(tmp_path, files | {"lint.sh": script})
        location = Location(tmp_path, tmp_path)
        return settings_for(location, {}, lambda path, risky: asked.append(risky) or answer, print).customs

    assert [hook.command for hook in customs("true", True).hooks] == ["sh lint.sh"]
    untrusted = customs("false", False)
    assert not untrusted.hooks and [each.what for each in untrusted.unused] == ["Stop hook `sh lint.sh`"]
    assert len(asked) == 2 and asked[0] != asked[1]


@pytest.mark.parametrize(
    ("command", "scripts"),
    [
        ('uv run --quiet "${CLAUDE_PROJECT_DIR}/a b.py" app.py', ["a b.py"]),
        ("cd $CLAUDE_PROJECT_DIR && ./lint >> log.txt", ["lint"]),
        ("ruff check app.py ./app.py .", []),
        ("node .claude/hooks/a.js", [".claude/hooks/a.js", ".claude/hooks/lib/b.js"]),
    ],
)
def test_which_files_are_a_hooks_scripts(tmp_path, command, scripts):
    beside = [f".claude/hooks/{name}" for name in ("a.js", "lib/b.js", "log.json")]
    write(tmp_path, dict.fromkeys(["a b.py", "app.py", "lint", "log.txt", *beside], ""))
    (tmp_path / "lint").chmod(0o755)
    assert [path for path, _ in scripts_of(command, tmp_path, Location(tmp_path, tmp_path))] == scripts


def test_a_message_that_steers_passes_the_hooks_too(hicode, repo, server):
    write(repo, hooks(UserPromptSubmit="! grep -q private || exit 2; echo Checked."))
    server.script = ["Done."]
    with session_in(repo, server) as session:
        for text in ("private", "and this"):
            session._setup.inbox.put(text)
        session.run("one")
    assert "private" not in hicode.prompt() and "and this" in hicode.prompt() and hicode.prompt().count("Checked.") == 2


def test_the_users_hooks_need_no_trust_and_a_repository_cannot_switch_them_off(tmp_path):
    write(tmp_path, {"claude-home/settings.json": hooks(Stop="a")[SETTINGS], SETTINGS: '{"disableAllHooks": true}'})
    write(tmp_path, {"config/hicode/config.toml": '[[hooks.Stop]]\nhooks = [{ command = "b", args = ["c d"] }]'})
    for trusted, commands in ((False, ["a", "b 'c d'"]), (True, ["b 'c d'"])):
        found = settings_for(Location(tmp_path, tmp_path), {}, lambda *_, answer=trusted: answer, print).customs
        assert [hook.command for hook in found.hooks] == commands


def test_a_hook_runs_in_the_folder_of_its_settings(hicode, repo, server):
    guard = hooks("Bash", PreToolUse="sh guard.sh")
    write(repo, guard | {"guard.sh": "echo outer >&2; exit 2"})
    write(repo / "lib", guard | {"guard.sh": "echo inner >&2; exit 2"})
    server.script = [shell("true"), "Done."]
    with session_in(repo / "lib", server) as session:
        session.run("one")
    assert "says: outer" in hicode.prompt() and "says: inner" in hicode.prompt()


def test_a_hook_that_the_sandbox_hinders_is_named_once_though_it_exits_0(hicode, repo):
    write(repo, hooks("Read", PreToolUse="echo log: Read-only file system >&2"))
    run = hicode.run([call("read", path="notes.txt"), call("read", path=SETTINGS), "Done."], *TRUSTING)
    told = " ".join(run.err.split())
    assert told.count("could not write") == 1 and "`writable` setting" in told


@pytest.mark.parametrize(
    ("command", "is_named"),
    [('echo A=1 >> "$CLAUDE_ENV_FILE"', True), ("sh start.sh", True), ("sh ../home.sh", True), ("echo hi", False)],
)
def test_a_hook_that_leaves_variables_is_told_that_they_are_lost(tmp_path, command, is_named):
    project, script = tmp_path / "project", 'echo A=1 >> "$CLAUDE_ENV_FILE"'
    write(tmp_path, {"home.sh": script, "project/start.sh": script})
    write(project, hooks(SessionStart=command))
    customs = settings_for(Location(project, project), {}, lambda *_: True, print).customs
    assert customs.hooks and ("CLAUDE_ENV_FILE" in customs.news_of_unused()) == is_named


def test_a_hook_for_starting_a_child_is_named_as_unused(tmp_path):
    write(tmp_path, hooks("Task|Agent", PreToolUse="exit 2"))
    customs = settings_for(Location(tmp_path, tmp_path), {}, lambda *_: True, print).customs
    assert not customs.hooks and "exit 2" in customs.news_of_unused()


def test_a_hooks_diff_shows_no_file_that_may_not_be_read(hicode, repo):
    document = json.loads(hooks(Stop="echo more | tee -a private.txt notes.txt")[SETTINGS])
    write(repo, {SETTINGS: json.dumps(document | {"permissions": {"deny": ["Read(private.txt)"]}})})
    write(repo, {"private.txt": "hush\n"})
    (told,) = [each["text"] for each in hicode.run(["Done."], *TRUSTING).of("notice") if "hooks" in each["text"]]
    assert "notes.txt, private.txt" in told and "three" in told and "hush" not in told
