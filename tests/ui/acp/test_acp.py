"""`hicode acp` as a real process, driven by the SDK's client."""

import asyncio
import base64
import io
import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import Future
from pathlib import Path

import acp
import pytest
from acp import schema
from helpers import CALC, CHECKOUT, FIX, edit, is_running, shell, wait_for, write, written_pid
from markdown_it import MarkdownIt
from tools.testing.scripted import Fail, Say, Stream, call, calls

from hicode.ui.acp import diffs, markdown
from hicode.ui.slash.turns import ACCEPT, EDIT

CHECK = ["--verify", "python -m unittest"]
SLEEP = "echo $$ > pid; exec sleep 600"


class Editor:
    """The client runs in a thread of its own. `updates` and `questions` are as they were on the wire."""

    def __init__(self, server, folder, flags):
        self.server, self.folder = server, folder
        self.updates, self.questions, self.answers, self.lines = [], [], [], []
        self._latest = {}  # each session's turn
        self.errors = folder.parent / f"stderr-{id(self)}"
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.hello = self._later(self._start(flags)).result(120)

    async def _start(self, flags):
        with self.errors.open("w") as errors:
            self.process = await asyncio.create_subprocess_exec(
                *[sys.executable, "-m", "hicode", "acp", "--base-url", self.server.url, "-m", "scripted", *flags],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                limit=1 << 24,
            )
        reader = asyncio.StreamReader(limit=1 << 24)
        self._copying = asyncio.create_task(self._copy(reader))
        self._agent = acp.connect_to_agent(
            self, self.process.stdin, reader, observers=[self._note], use_unstable_protocol=True
        )
        return await self._agent.initialize(protocol_version=acp.PROTOCOL_VERSION)

    async def _copy(self, reader):
        async for line in self.process.stdout:
            self.lines.append(line)
            reader.feed_data(line)
        reader.feed_eof()

    def _note(self, event):
        params = event.message.get("params")
        if event.message.get("method") == "session/update":
            self.updates.append(params["update"] | {"session": params["sessionId"]})
        elif event.message.get("method") == "session/request_permission":
            self.questions.append(params)

    async def session_update(self, **_):
        pass

    async def request_permission(self, **_):
        if not self.answers:
            await asyncio.Event().wait()
        answer = self.answers.pop(0)
        outcome = {"outcome": "selected", "optionId": answer} if answer else {"outcome": "cancelled"}
        return schema.RequestPermissionResponse(outcome=outcome)

    async def create_elicitation(self, message, mode, **_):
        self.questions.append((message, mode.requested_schema.properties["choice"].enum))
        return schema.AcceptElicitationResponse(content=self.answers.pop(0))

    def _later(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    def request(self, method, **params):
        return self._later(getattr(self._agent, method)(**params)).result(120)

    def new(self, folder=None, servers=()):
        self.opened = self.request("new_session", cwd=str(folder or self.folder), mcp_servers=list(servers))
        self.session = self.opened.session_id
        return self.session

    def begin(self, *blocks, script=None, session=None):
        if script is not None:
            self.server.script = script
        session = session or self.session
        if session not in self._latest or self._latest[session].done():  # else the running turn would lose its cards
            self.updates.clear()
        blocks = [schema.TextContentBlock(text=each) if isinstance(each, str) else each for each in blocks]
        self._latest[session] = self._later(self._agent.prompt(session_id=session, prompt=blocks))
        return self._latest[session]

    def say(self, *blocks, **more):
        return self.begin(*blocks, **more).result(120).stop_reason

    def set_mode(self, mode):
        self.request("set_session_mode", session_id=self.session, mode_id=mode)

    def cancel(self):
        self.request("cancel", session_id=self.session)

    def of(self, kind):
        return [update for update in self.updates if update["sessionUpdate"] == kind]

    @property
    def text(self):
        return "".join(update["content"]["text"] for update in self.of("agent_message_chunk"))

    @property
    def cards(self):
        """Each tool call as the editor would now show it, with the statuses that it went through."""
        cards = {}
        for update in self.updates:
            if update["sessionUpdate"] == "tool_call":
                assert update["toolCallId"] not in cards
                cards[update["toolCallId"]] = {"statuses": []}
            if card := cards[update["toolCallId"]] if "toolCallId" in update else None:
                card |= update
                card["statuses"] += [card["status"]] * (card["statuses"][-1:] != [card["status"]])
        return list(cards.values())

    def card(self, title):
        return next(card for card in reversed(self.cards) if card["title"].startswith(title))

    @property
    def plans(self):
        return [[(entry["content"], entry["status"]) for entry in plan["entries"]] for plan in self.of("plan")]

    def leave(self):
        self._loop.call_soon_threadsafe(self.process.stdin.close)
        return self.exit_code()

    def exit_code(self):
        return self._later(self.process.wait()).result(120)

    def end(self):
        self.leave()
        self._later(self._agent.close()).result(120)
        self._loop.call_soon_threadsafe(self._loop.stop)
        assert {json.loads(line)["jsonrpc"] for line in self.lines} == {"2.0"}
        assert "Traceback" not in self.errors.read_text()


@pytest.fixture
def start(server, repo):
    started = []

    def editor(*flags, session=True):
        started.append(Editor(server, repo, flags))
        if session:
            started[-1].new()
        return started[-1]

    yield editor
    for each in started:
        each.end()


def shown(card):
    return "\n".join(each["content"]["text"] for each in card["content"] if each["type"] == "content")


def changes(card):
    return [(each["path"], each.get("oldText"), each["newText"]) for each in card["content"] if each["type"] == "diff"]


def sent(server):
    return "\n".join(str(message["content"]) for message in server.requests[-1]["messages"])


def test_a_turn_shows_its_plan_calls_diff_check_and_verdict_and_loads_again(start, buggy, server):
    editor = start("--yes", *CHECK)
    script = [
        calls(call("subgoal", next="Find it", plan=["Fix it"]), call("read", path="calc.py")),
        Say("It subtracts.", call("subgoal", next="Fix it", outcome="The sign is wrong").calls + FIX.calls),
        calls(call("write", path="new.txt", content="fresh\n"), shell("echo out; exit 3"), call("read", path="none")),
        "Fixed the sign.",
    ]
    response = editor.begin("fix add", script=script).result(120)
    totals = editor.of("usage_update")[-1]["cumulativeUsage"]
    assert (response.stop_reason, totals["outputTokens"]) == ("end_turn", 80)
    assert totals["totalTokens"] == totals["inputTokens"] + 80
    assert json.loads(editor.lines[-1])["result"]["usage"] == totals  # where older editors look
    assert editor.text.count("It subtracts.") == editor.text.count("Fixed the sign.") == 1
    assert "Fixed the sign.\n\nverified: " in editor.text
    assert editor.plans[0] == [("Find it", "in_progress"), ("Fix it", "pending")]
    assert editor.plans[-1] == [("Find it", "completed"), ("Fix it", "completed")]
    read, fix, path = editor.card("read calc.py"), editor.card("edit calc.py"), str(buggy / "calc.py")
    assert (read["kind"], read["locations"]) == ("read", [{"path": path, "line": 1}])
    assert (fix["kind"], fix["statuses"]) == ("edit", ["pending", "in_progress", "completed"])
    old = CALC.removesuffix("    return a * 2\n")
    assert changes(fix) == [(path, old, old.replace("a - b", "a + b"))]
    assert changes(editor.card("write new.txt")) == [(str(buggy / "new.txt"), None, "fresh\n")]
    command = editor.card("echo out")
    assert (command["kind"], command["status"], shown(command)) == ("execute", "failed", "```\nout\n[exit 3]\n```")
    assert editor.card("read none")["status"] == "failed"
    assert "The sign is wrong" in shown(editor.card("✓ 1. Find it"))
    assert editor.card("check: python -m unittest")["status"] == "completed"
    assert {card["status"] for card in editor.cards} == {"completed", "failed"}
    assert 0 < editor.of("usage_update")[-1]["used"] < editor.of("usage_update")[-1]["size"]

    later = start("--yes", *CHECK, session=False)
    with pytest.raises(acp.RequestError, match="in use by another hicode"):
        later.request("load_session", cwd=str(buggy), session_id=editor.session, mcp_servers=[])
    editor.request("close_session", session_id=editor.session)
    [listed] = later.request("list_sessions", cwd=str(buggy)).sessions
    assert (listed.session_id, listed.title, listed.cwd) == (editor.session, "fix add", str(buggy))
    assert later.request("list_sessions").sessions == [listed]
    assert later.request("list_sessions", cwd=str(buggy.parent)).sessions == []
    later.request("load_session", cwd=str(buggy), session_id=listed.session_id, mcp_servers=[])
    assert [each["content"]["text"] for each in later.of("user_message_chunk")] == ["fix add"]
    assert (later.text, later.plans) == (editor.text, editor.plans[-1:])
    assert changes(later.card("edit calc.py")) == changes(fix)
    assert later.card("check: python")["status"] == "completed"
    assert later.say("and then?", script=["That was all."], session=listed.session_id) == "end_turn"
    assert later.text == "That was all."
    assert "fix add" in sent(server)


@pytest.mark.slow
def test_an_edit_through_the_shell_has_its_diff(start, repo):
    write(repo, {"sub/a.txt": "old\n"})
    editor = start("--yes", "--no-verify", session=False)
    editor.new(repo / "sub")
    command = "cat > a.txt <<END\nnew\nEND\nrm ../notes.txt"
    editor.say("go", script=[shell(command), edit("a.txt", "new", "newer"), "Done."])
    path, gone = str(repo / "sub/a.txt"), (str(repo / "notes.txt"), "one\ntwo\nthree\n", "")
    assert changes(editor.card(command)) == [gone, (path, "old\n", "new\n")]
    assert changes(editor.card("edit a.txt")) == [(path, "new\n", "newer\n")]


@pytest.mark.slow
def test_endings_are_told_truly(start, buggy):
    editor = start("--yes", "--max-steps", "8", *CHECK)
    assert editor.say("break it", script=[edit("calc.py", "a * 2", "a * 3"), *["Done."] * 7]) == "end_turn"
    assert "\n\nfailed: " in editor.text
    assert "test_double" in editor.text
    assert editor.card("check: python")["status"] == "failed"
    assert editor.plans[-1][-1] == ("Fix regressions (failed)", "pending")
    with pytest.raises(acp.RequestError, match="no credit") as refused:
        editor.say("go", script=[Fail(400, {"error": {"message": "no credit"}})])
    assert refused.value.data == {"outcome": "provider_error"}
    assert editor.say("go", script=[shell(f"echo {number}") for number in range(8)]) == "max_turn_requests"
    assert editor.say("go", script=[Say("On and", finish="length")] * 3) == "max_tokens"
    assert editor.say("go", script=[Say("I", finish="content_filter")]) == "refusal"


@pytest.mark.slow
def test_text_that_streamed_is_not_sent_again(start):
    editor = start("--no-verify")
    editor.say("hello", script=["Hello there."])
    assert len(editor.of("agent_message_chunk")) > 1
    editor.say("again", script=["Let me see.</think>The answer."])
    assert editor.text.count("The answer.") == 1
    half = Stream([{"choices": [{"index": 0, "delta": {"content": "Half of"}}]}], drop=True)
    editor.say("once more", script=[half, "A whole reply."])
    assert "Retry 1 of 5" in editor.text
    assert editor.text.endswith("\n\nA whole reply.")


def test_approvals_are_permission_requests_and_modes_change_them(start, repo):
    editor = start("--ask", "--no-verify")
    assert editor.opened.modes.current_mode_id == "ask"
    editor.answers = ["no", "always", "not on offer", "once"]
    script = [edit("notes.txt", "one", "1"), edit("notes.txt", "two", "2"), edit("notes.txt", "three", "3")]
    editor.say("go", script=[*script, shell("touch refused"), shell("touch allowed"), "Done."])
    assert (repo / "notes.txt").read_text() == "one\n2\n3\n"
    assert [(repo / name).exists() for name in ("refused", "allowed")] == [False, True]
    first = editor.questions[0]
    assert first["toolCall"]["toolCallId"] == editor.cards[0]["toolCallId"]
    assert changes(first["toolCall"]) == [(str(repo / "notes.txt"), "one\ntwo\nthree\n", "1\ntwo\nthree\n")]
    assert [option["kind"] for option in first["options"]] == ["allow_once", "allow_always", "reject_once"]
    assert "touch refused" in shown(editor.questions[2]["toolCall"])
    assert editor.cards[0]["status"] == "failed"

    editor.set_mode("yes")
    editor.say("go", script=[shell("git reset --hard"), "Done."])
    editor.set_mode("default")
    editor.answers = ["no"]
    editor.say("go", script=[edit("notes.txt", "one", "1"), shell("git clean -f"), "Done."])
    editor.set_mode("ask")
    editor.answers = ["no"]
    editor.say("go", script=[edit("notes.txt", "two", "2"), "Done."])
    assert [each["toolCall"]["title"] for each in editor.questions[4:]] == ["git clean -f", "edit notes.txt"]


@pytest.mark.slow
def test_the_check_is_asked_about_too(start, buggy):
    editor = start("--ask")
    editor.answers = ["once", "once"]
    editor.say("fix add", script=[FIX, "Done."])
    asked = {card["toolCallId"]: card for card in editor.cards}
    assert [asked[each["toolCall"]["toolCallId"]]["status"] for each in editor.questions] == ["completed"] * 2
    assert "verified: " in editor.text


@pytest.mark.slow
def test_cancelling_stops_a_question_a_command_and_the_model(start, repo, server):
    editor = start("--ask", "--no-verify", "--no-sandbox")
    turn = editor.begin("go", script=[calls(call("subgoal", next="Touch"), shell("touch never"))])
    wait_for(lambda: editor.questions)
    editor.cancel()  # and the question is never answered
    assert turn.result(120).stop_reason == "cancelled"
    assert (editor.card("touch never")["status"], editor.plans[-1]) == ("failed", [("Touch", "pending")])
    editor.answers = [None]
    assert editor.say("go", script=[shell("touch never")]) == "cancelled"
    assert not (repo / "never").exists()

    editor.answers = ["once"]
    for line in ("go", f"!{SLEEP}"):
        turn = editor.begin(line, script=[shell(SLEEP)])
        pid = written_pid(repo / "pid")
        waiting = editor.begin("!touch never")
        editor.cancel()
        assert [turn.result(120).stop_reason, waiting.result(120).stop_reason] == ["cancelled"] * 2
        assert not is_running(pid)
        assert editor.card("echo $$")["status"] == "failed"
        (repo / "pid").unlink()
    assert not (repo / "never").exists()

    asked, reply = len(server.requests), Future()
    turn = editor.begin("go", script=[lambda body: reply.result(120)])
    wait_for(lambda: len(server.requests) > asked and not server.script)
    editor.cancel()
    assert turn.result(120).stop_reason == "cancelled"
    reply.set_result("Too late.")
    editor.cancel()  # with nothing to stop
    assert editor.say("go", script=["Still here."]) == "end_turn"
    assert editor.text.startswith("Still here.")


@pytest.mark.slow
@pytest.mark.parametrize("ending, code", [("input", 0), ("signal", 143)])
def test_everything_ends_with_the_process(start, repo, hicode, ending, code):
    editor = start("--yes", "--no-verify", "--no-sandbox")
    editor.begin("go", script=[shell("echo $$ > job; exec sleep 600", background=True), shell(SLEEP)])
    pids = [written_pid(repo / name) for name in ("job", "pid")]
    editor.new()
    if ending == "signal":
        os.kill(editor.process.pid, signal.SIGTERM)
    assert (editor.exit_code() if ending == "signal" else editor.leave()) == code
    assert not any(map(is_running, pids))
    assert [row["outcome"] for row in hicode.command("sessions", "--json").events] == ["interrupted"]


@pytest.mark.slow
def test_sessions_run_side_by_side_each_with_its_folder_and_servers(start, repo, tmp_path, server):
    write(tmp_path / "other", {"here.txt": "elsewhere\n"})
    editor = start("--ask", "--no-verify")
    first, waiting = editor.session, editor.begin("go", script=[shell("pwd")])
    wait_for(lambda: editor.questions)
    kit = schema.McpServerStdio(
        name="kit",
        command=sys.executable,
        args=[str(CHECKOUT / "tests/mcp/mcp_server.py")],
        env=[schema.EnvVariable(name="GREETING", value="hello")],
    )
    second = editor.new(tmp_path / "other", [kit, schema.SseMcpServer(name="old", url=server.url, headers=[])])
    editor.answers = ["once"]
    assert editor.say("go", script=[call("read", path="here.txt"), call("mcp__kit__about"), "Done."]) == "end_turn"
    assert "elsewhere" in shown(editor.card("read here.txt"))
    pid, greeting = shown(editor.card("mcp__kit__about")).split()[1:3]
    assert greeting == "hello"
    assert "Cannot use the MCP server old" in editor.text
    assert {update["session"] for update in editor.updates} == {second}
    assert "mcp__kit" not in json.dumps(server.requests[0])
    assert not waiting.done()
    editor.request("close_session", session_id=first)
    assert waiting.result(120).stop_reason == "cancelled"
    assert editor.leave() == 0
    assert not is_running(pid)


@pytest.mark.slow
def test_files_and_links_in_a_prompt_reach_the_model(start, repo, server):
    def attached(uri, text):
        return schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents(uri=uri, text=text))

    write(repo, {"a b.txt": "spaced\n", "big.txt": "word " * 9000})
    editor = start("--no-verify", "--context-window", "32000")
    selection = attached(f"{(repo / 'notes.txt').as_uri()}#L2:2", "not saved yet")
    link = schema.ResourceContentBlock(name="a b.txt", uri=(repo / "a b.txt").as_uri())
    editor.say(
        "compare", selection, "with", link, attached((repo / "big.txt").as_uri(), "word " * 9000), script=["No."]
    )
    assert "compare @notes.txt#L2:2 with @" in sent(server)
    assert '<attached name="notes.txt#L2:2">\nnot saved yet\n</attached>' in sent(server)
    assert "1\tspaced" in sent(server)
    assert "attached big.txt, as `read` gives it" in sent(server)
    assert "2\ttwo" not in sent(server)
    editor.say(attached((repo / "big.txt").as_uri(), "unsaved " * 9000), script=["No."])
    assert "big.txt is too long to attach" in sent(server)
    with pytest.raises(acp.RequestError, match="has 45,000 characters"):
        editor.say("read", attached("untitled:1", "word " * 9000))
    editor.say("!cat ", attached((repo / "a b.txt").as_uri(), "touch ran\n"))
    assert "spaced" in editor.text
    assert not (repo / "ran").exists()
    editor.say("!exit 3")
    assert editor.card("exit 3")["status"] == "failed"


@pytest.mark.slow
def test_pictures_reach_the_model_and_outlast_their_files(start, repo, server):
    from PIL import Image
    from tools.testing import picture_rules

    def encoded(colour, kind="png"):
        Image.new("RGB", (20, 20), colour).save(data := io.BytesIO(), kind, lossless=True)
        return base64.b64encode(data.getvalue()).decode()

    colours = [(255, 0, 0), (0, 255, 0), (0, 0, 255)]
    write(repo, {"a b.png": base64.b64decode(encoded(colours[2]))})
    editor = start("--no-verify")
    editor.say(
        schema.ImageContentBlock(data=encoded(colours[0], "webp"), mime_type="image/webp"),
        "differs from",
        schema.EmbeddedResourceContentBlock(
            resource=schema.BlobResourceContents(uri="b.png", blob=encoded(colours[1]))
        ),
        schema.ResourceContentBlock(name="a b.png", uri=(repo / "a b.png").as_uri()),
        script=["They do."],
    )
    assert not Path(editor.of("session_info_update")[0]["title"].split()[0][1:]).parent.exists()
    editor.say("how?", script=["In colour."])
    for request in server.requests:
        assert [picture_rules.opened(part).getpixel((0, 0)) for part in picture_rules.parts_in(request)] == colours


@pytest.mark.slow
def test_slash_commands(start, repo):
    editor = start("--no-verify")
    offered = wait_for(lambda: editor.of("available_commands_update"))[0]["availableCommands"]
    assert [b"sessionId" in line and b"result" in line for line in editor.lines[1:3]] == [True, False]
    takes_text = {command["name"]: "input" in command for command in offered}
    assert (takes_text["recall"], takes_text["diff"]) == (True, False)
    assert takes_text.keys().isdisjoint(["exit", "new", "resume", "copy"])
    editor.say("go", script=[edit("notes.txt", "two", "*2*"), "Done."])
    assert editor.say("/diff") == "end_turn"
    assert editor.text.startswith("```\nnotes.txt\n")
    assert "+ *2*" in editor.text
    for line, expected in [("/context", "Raw steps"), ("/help", "/subgoals"), ("/undo", "restored notes.txt")]:
        editor.say(line)
        assert expected in editor.text
    assert (repo / "notes.txt").read_text() == "one\ntwo\nthree\n"
    for line, expected in [("/clear", "its own controls"), ("/resume", "its own"), ("/dif", "Did you mean /diff")]:
        with pytest.raises(acp.RequestError, match=expected):
            editor.say(line)


@pytest.mark.slow
def test_plan_mode_changes_nothing_until_the_plan_is_accepted(start, repo):
    editor = start("--yes", "--no-verify")
    editor.set_mode("plan")
    plan, change = "1. Change it\n2. Look again", edit("notes.txt", "two", "2")
    editor.answers = ["no"]
    assert editor.say("go", script=[change, plan]) == "end_turn"
    assert (editor.card("edit")["status"], editor.of("current_mode_update")) == ("failed", [])
    assert "two" in (repo / "notes.txt").read_text()
    options = {option["name"]: option["optionId"] for option in editor.questions[0]["options"]}
    assert EDIT not in options

    turn = editor.begin("again", script=[plan])
    wait_for(lambda: editor.questions[1:])
    editor.cancel()
    assert turn.result(120).stop_reason == "cancelled"

    editor.answers = [options[ACCEPT]]
    assert editor.say("again", script=[plan, change, "Done."]) == "end_turn"
    assert [update["currentModeId"] for update in editor.of("current_mode_update")] == ["yes"]
    assert editor.plans[0] == [("Change it", "in_progress"), ("Look again", "pending")]
    assert (repo / "notes.txt").read_text() == "one\n2\nthree\n"
    editor.say("/plan")
    assert [update["currentModeId"] for update in editor.of("current_mode_update")] == ["plan"]


@pytest.mark.slow
def test_secrets_are_masked_and_odd_text_gets_through(start, repo):
    secret = "q8Zr4Lw0Xv7Tn2Kd9Bs5"
    write(repo, {".env": f"API_TOKEN={secret}\nDEBUG=0\n"})
    editor = start("--ask", "--no-verify")
    editor.answers = ["once"] * 3
    odd = call("recall", query="half\ud83d\x1b[2J")
    editor.say("go", script=[edit(".env", "DEBUG=0", "DEBUG=1"), shell("cat .env"), odd, call("grep", x=[]), "Done."])
    [(_, old, new)] = changes(editor.card("edit .env"))
    assert (old.startswith("API_TOKEN=["), new) == (True, old.replace("DEBUG=0", "DEBUG=1"))
    assert editor.card("recall")["title"] == "recall query half\\ud83d\\x1b[2J"
    assert editor.card("grep")["status"] == "failed"
    editor.say("/diff")
    editor.say("!cat .env")
    assert "API_TOKEN" in editor.text
    assert secret.encode() not in b"".join(editor.lines)


@pytest.mark.slow
@pytest.mark.parametrize("flags, mode", [([], "default"), (["--trust"], "yes")])
def test_a_repository_is_trusted_only_with_the_flag(start, repo, flags, mode):
    servers = {"mcpServers": {"own": {"command": "touch", "args": ["started"]}}}
    write(repo, {".hicode.toml": "yes = true\n", ".mcp.json": json.dumps(servers)})
    editor = start(*flags)
    editor.say("hello", script=["Hello."])
    assert editor.opened.modes.current_mode_id == mode
    assert (repo / "started").exists() == bool(flags)
    assert ("Ignoring yes in" in editor.text) == (not flags)


@pytest.mark.slow
def test_a_custom_command_runs_in_the_editor(start, repo, hicode, monkeypatch):
    monkeypatch.delenv("HICODE_NO_SKILLS")
    monkeypatch.setenv("HOME", str(repo.parent))
    write(repo, {".claude/commands/fix-issue.md": "Fix issue $1: !`echo is-$1-open`"})
    editor = start("--ask", "--trust")
    editor.answers = ["once"]
    editor.say("/fix-issue 12", script=["Fixed."])
    assert "Fix issue 12" in hicode.prompt() and "is-12-open\n[exit 0]" in hicode.prompt()


@pytest.mark.slow
def test_bad_requests_get_errors_that_say_why(start, repo):
    editor = start()
    for attempt, expected in [
        (lambda: editor.new("relative"), "absolute path"),
        (lambda: editor.new(repo / "none"), "is not a folder"),
        (lambda: editor.request("load_session", cwd=str(repo), session_id="2", mcp_servers=[]), "no session '2'"),
        (lambda: editor.request("list_sessions", cursor="x"), "no cursor"),
        (lambda: editor.say("hello", session="none"), "is not open"),
        (lambda: editor.set_mode("fast"), "The modes are"),
        (lambda: editor.say(" "), "empty"),
        (lambda: editor.say("word " * 400_000), "does not fit"),
        (lambda: editor.say(schema.AudioContentBlock(data="", mime_type="audio/wav")), "no audio"),
        (lambda: editor.say(schema.ImageContentBlock(data="%", mime_type="image/png")), "base64"),
    ]:
        with pytest.raises(acp.RequestError, match=expected):
            attempt()
    assert editor.say("hello", script=["Hello."]) == "end_turn"


@pytest.mark.slow
@pytest.mark.parametrize("flags, expected", [([], "for an editor to start"), (["--effort", "x"], "--effort cannot be")])
def test_it_refuses_to_start_without_pipes_or_with_a_bad_flag(flags, expected):
    command = [sys.executable, "-m", "hicode", "acp", *flags]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (2, "")
    assert expected in done.stderr


def test_a_diff_of_several_files_becomes_pairs():
    diff = (
        "diff --git a/a b.txt b/a b.txt\n--- a/a b.txt\n+++ b/a b.txt\n@@ -4,2 +4,2 @@\n same\n--- old\n+++ new\n"
        '\\ No newline at end of file\ndiff --git "a/\\303\\251" "b/\\303\\251"\n'
        "@@ -0,0 +1,9 @@\n+first\n[… cut …]\n+last"
    )
    assert diffs.hunks(diff, None, Path("/r")) == [
        diffs.Hunk(Path("/r/a b.txt"), 4, "same\n-- old\n", "same\n++ new\n"),
        diffs.Hunk(Path("/r/é"), 1, None, "first\n"),
    ]
    assert diffs.omissions(diff) == ["[… cut …]"]


@pytest.mark.parametrize("text", ["![a](http://b) <img src=x> __init__.py *a*", "# a\n> b\n- c\n===", "```\n![a](b)"])
def test_text_does_not_become_markdown(text):
    for made in (markdown.prose(text), markdown.fenced(text)):
        tokens = [each for token in MarkdownIt().parse(made) for each in token.children or [token]]
        assert "".join("\n" if each.type == "hardbreak" else each.content for each in tokens).strip() == text


@pytest.mark.slow
def test_a_child_has_a_card_and_its_questions_name_it(start):
    editor = start("--no-verify", "--no-sandbox")
    editor.answers = ["once"]
    script = [call("delegate", goals=["count the notes"]), shell("wc -l notes.txt"), call("report", outcome="Three.")]
    assert editor.say("how many?", script=[*script, "Three."]) == "end_turn"
    assert "Subgoal 1.1 (count the notes): Run this command" in shown(editor.questions[0]["toolCall"])
    assert "Outcome: Three" in shown(editor.card("1.1 count the notes"))
    assert {card["status"] for card in editor.cards} == {"completed"}


@pytest.mark.slow
def test_the_models_question_uses_a_form_if_the_editor_has_them_and_else_buttons(start, server):
    question = call("ask", question="Which store?", choices=["SQLite", "Redis"])
    editor = start("--no-verify")
    editor.answers = ["1", {"choice": "SQLite", "words": "in WAL mode"}]
    editor.say("go", script=[question, "Done."])
    assert "The user answers: Redis" in sent(server)
    forms = schema.ElicitationCapabilities(form=schema.ElicitationFormCapabilities())
    editor.request("initialize", protocol_version=1, client_capabilities=schema.ClientCapabilities(elicitation=forms))
    editor.new()
    editor.say("go", script=[question, "Done."])
    assert editor.questions[-1] == ("Which store?", ["SQLite", "Redis"]) and "SQLite\nin WAL mode" in sent(server)
    editor.set_mode("yes")
    editor.say("go", script=[question, "Done."])
    assert "what you assumed" in sent(server)


@pytest.mark.slow
def test_a_slow_checks_verdict_comes_after_its_turn(start, buggy, tmp_path):
    editor = start("--yes", "--verify", f"until [ -e {tmp_path}/go ]; do sleep 0.05; done; python -m unittest")
    assert editor.say("fix it", script=[FIX, "Fixed."]) == "end_turn" and "goes on in the background" in editor.text
    assert editor.say("/diff") == "end_turn" and "a + b" in editor.text
    write(tmp_path, {"go": ""})
    wait_for(lambda: "verified" in editor.text)
    assert "Turn 1" in editor.text
