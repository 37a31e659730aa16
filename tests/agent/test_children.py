"""Delegation, with a scripted model that plays the parent and each child."""

import json
import shutil
import signal
import subprocess
import threading

import pytest
from helpers import FIX, contents, finished, git, is_running, shell, slow_case, wait_for, write, written_pid
from tools.testing.scripted import Fail, Say, call, calls

import hicode as api
from hicode.events import ChildEnded, ChildStarted, Facts, Info, Report, Result, Usage
from hicode.memory.history import History
from hicode.session.store import Store
from hicode.workspace import named_agents
from hicode.workspace.location import Location


def delegate(*goals):
    return call("delegate", goals=list(goals))


def report(outcome, **more):
    return call("report", outcome=outcome, **more)


def tools_of(request):
    return [tool["function"]["name"] for tool in request["tools"]]


def text_of(request):
    return "\n".join(message["content"] or "" for message in request["messages"])


class Cast:
    """A script for the parent, and one for each child by its goal. A reply may be a function of the request."""

    def __init__(self, parent, **children):
        self.scripts = {name: list(script) for name, script in {"parent": parent, **children}.items()}
        self.requests = {name: [] for name in self.scripts}

    def __call__(self, request):
        name = request["messages"][1]["content"].split()[0] if "report" in tools_of(request) else "parent"
        self.requests[name].append(request)
        return self.scripts[name].pop(0)


@pytest.fixture
def model(server, monkeypatch):
    monkeypatch.setenv("HICODE_BASE_URL", server.url)
    monkeypatch.setenv("HICODE_MODEL", "scripted")


def test_children_work_side_by_side_and_only_their_summaries_and_code_come_back(hicode, buggy):
    both = threading.Barrier(2, timeout=30)  # neither is answered until the other has asked

    def once_both_ask(reply):
        return lambda request: (both.wait(), reply)[1]

    found = report("add subtracts", findings=["calc.py:2 has a - b"], keep=["calc.py:add", "nowhere.py"])
    cast = Cast(
        [delegate("where is the bug?", "what do the notes say?"), FIX, "Done."],
        where=[once_both_ask(shell("echo NOI''SE")), found],
        what=[once_both_ask(call("read", path="notes.txt")), "They count to three."],
    )
    run = hicode.run(cast, "--no-verify")
    before, after = cast.requests["parent"][:2]
    assert after["messages"][: len(before["messages"])] == before["messages"] and after["tools"] == before["tools"]
    result = after["messages"][-1]["content"]
    assert result.startswith('<summary subgoal="1.1" steps="1-2">\nGoal: where is the bug?\nStatus: done\nOutcome: add')
    assert "2\t    return a - b" in result and "nowhere.py (no such text file)" in result and "double" not in result
    assert "Outcome: They count to three." in result and "NOISE" not in text_of(after)
    assert run.of("tool_result")[0]["read"] == [{"path": "calc.py", "first": 1, "last": 2}]
    # A reader that knows nothing of children sees the parent's story, and the right totals.
    assert [each["step"] for each in run.of("reply")] == [1, 2, 3] and run.result["steps"] == 7
    assert run.result["usage"]["output_tokens"] == 7 * 20 and run.result["files_changed"] == ["calc.py"]
    assert "✓ 1.1 where is the bug?" in run.err


def test_a_child_starts_from_the_users_words_the_rules_the_state_and_its_goal(hicode, buggy):
    write(buggy, {"AGENTS.md": "Never use tabs."})
    cast = Cast([Say("My secret theory.", FIX.calls), delegate("check it"), "Done."], check=[report("Fine.")])
    hicode.run(cast, "--no-verify", task="mend the sum")
    (request,) = cast.requests["check"]
    assert all(each in text_of(request) for each in ("mend the sum", "Never use tabs.", "+    return a + b"))
    assert "secret theory" not in text_of(request) and len(request["messages"]) == 2
    assert tools_of(request) == ["shell", "read", "grep", "subgoal", "recall", "report"]


@pytest.mark.parametrize("sandbox", ["bubblewrap", slow_case("landlock"), None])
def test_a_child_runs_tests_and_tries_changes_but_the_users_files_stay(hicode, buggy, monkeypatch, sandbox):
    if sandbox != "bubblewrap":
        monkeypatch.setattr("hicode.workspace.process.sandbox._bubblewrap_works", lambda without_network: False)
    write(buggy, {"notes.txt": "uncommitted\n"})
    before = contents(buggy, skip="")
    tries = [
        shell(f"sed -i 's/a - b/a + b/' {buggy}/calc.py && rm notes.txt && python -m unittest"),
        shell("git stash; git commit -qam mine"),
        FIX,
    ]
    cast = Cast([delegate("try a plus"), "Done."], **{"try": [calls(*tries), report("It works.")]})
    run = hicode.run(cast, "--no-verify", *["--no-sandbox"] * (sandbox is None))
    tested, _, edited = (message["content"] for message in cast.requests["try"][-1]["messages"][-3:])
    assert "OK" in tested and "There is no tool 'edit'" in edited
    assert contents(buggy, skip="") == before and run.result["files_changed"] == []
    assert "Tests: 2 passing" in run.outputs[0] and "throwaway copy" in run.outputs[0]


def test_without_a_sandbox_questions_come_one_at_a_time_in_the_runs_thread(repo, server, model):
    server.script = cast = Cast(
        [delegate("one", "two"), "Done."],
        one=[shell("echo a > x"), report("a")],
        two=[shell("echo b > x"), report("b")],
    )
    asked = []

    def approve(question):
        asked.append((question.action, threading.current_thread()))
        return question.child == "1.1"

    with api.Session(repo, approve=approve, no_sandbox=True, no_verify=True) as session:
        session.run("look")
    names = "1.1 (one)", "1.2 (two)"
    assert set(asked) == {(f"Subgoal {each}: Run this command?", threading.current_thread()) for each in names}
    assert "[exit 0]" in text_of(cast.requests["one"][-1]) and "did not allow" in text_of(cast.requests["two"][-1])


def test_children_that_fail_loop_or_run_out_report_that_and_the_others_go_on(hicode):
    noted = call("subgoal", next="more", outcome="Half known", findings=["a clue"])
    cast = Cast(
        [delegate("fails", "loops", "dawdles", "works"), "Done."],
        fails=[shell("ls"), noted, Fail(400, {"error": {"message": "no such thing"}})],
        loops=[shell("ls")] * 8,
        dawdles=[shell(f"echo {number}") for number in range(8)],
        works=[report("All well.")],
    )
    run = hicode.run(cast, "--no-verify", "--max-steps", 34)
    ended = {each["child"]: each for each in run.of("child_ended")}
    assert "no such thing" in ended["1.1"]["stopped"] and "Finding: a clue" in ended["1.1"]["text"]
    assert "repeating" in ended["1.2"]["stopped"] and "steps" in ended["1.3"]["stopped"]
    assert "one step left" in text_of(cast.requests["dawdles"][-1])
    assert ended["1.4"]["report"]["status"] == "done" and (run.code, run.result["answer"]) == (0, "Done.")


def test_children_spend_from_the_turns_cost_limit(hicode, repo):
    write(repo.parent, {"config/hicode/config.toml": "price = {input = 0, output = 50_000}"})  # a dollar a reply
    busy = [shell(f"echo {number}") for number in range(20)]
    run = hicode.run(Cast([delegate("one", "two"), "Done."], one=busy, two=busy), "--no-verify", "--max-cost", 5)
    assert run.code == 3 and 5 <= run.result["usage"]["cost"] <= 6
    assert run.result["usage"]["cost"] == pytest.approx(len(hicode.server.requests))


def test_a_stop_ends_all_children_and_their_commands_and_keeps_what_they_found(repo, server, model):
    waits = Say("The notes have three lines.", shell("echo; sleep 600").calls)
    server.script = Cast([delegate("slow", "quick"), "Done."], slow=[waits], quick=[report("Found it.")])
    seen = set()

    def watch(event):
        seen.add(event.type if event.type == "child_ended" else getattr(event, "label", "")[:4])
        if {"child_ended", "echo"} <= seen:
            seen.clear()
            session.cancel()

    with api.Session(repo, on_event=watch, yes=True, no_verify=True) as session:
        assert session.run("look").outcome == "interrupted"
        assert session.run().answer == "Done."
    assert all(each in text_of(server.requests[-1]) for each in ("Outcome: Found it.", "The notes have three lines."))


@pytest.mark.slow
def test_after_a_kill_the_finished_children_are_kept_and_no_command_lives_on(hicode, repo, tmp_path):
    cast = Cast(
        [calls(delegate("slow", "quick"), shell("ls"))],
        slow=[shell(f"echo $$ > {tmp_path}/pid; sleep 600")],
        quick=[report("Found it.", keep=["notes.txt"])],
    )
    process = hicode.spawn(cast, "--no-verify", "--no-sandbox", "look")
    pid = written_pid(tmp_path / "pid")
    wait_for(lambda: "child_ended" in Store(repo).find(None).path.read_text())
    process.send_signal(signal.SIGKILL)
    finished(process)
    wait_for(lambda: not is_running(pid))
    assert hicode.run(["Done."], "--no-verify", "--continue", task="").code == 0
    assert all(each in hicode.prompt() for each in ("Found it.", "2\ttwo", "hicode was killed", "It did not run."))
    with api.Session(repo, resume=True, base_url=hicode.server.url, model="scripted") as session:
        assert sum(each.steps for each in session.events if isinstance(each, ChildEnded)) == 2


def test_a_childs_steps_are_reached_by_recall_search_and_the_report(hicode, repo, tmp_path):
    recalls = [call("recall", **each) for each in ({"subgoal": "1.1"}, {"subgoal": 1.1, "step": 1}, {"query": "zebra"})]
    wrong = [call("recall", subgoal="1.10"), call("recall", subgoal="x")]
    cast = Cast(
        [shell("echo gir''affe"), delegate("look"), calls(call("recall", subgoal=1), *recalls, *wrong), "Done."],
        look=[calls(shell("printf ze; echo bra; true"), call("recall", session="parent", step=1)), report("Seen.")],
    )
    parent, whole, step, found, missing, bad = hicode.run(cast, "--no-verify").outputs[2:]
    assert "giraffe" in text_of(cast.requests["look"][-1])
    assert "zebra" in whole and "## Step 2" in whole and "zebra" in step and "## Step 2" not in step
    assert found == "subgoal 1.1, step 1: zebra\n" and "The children are 1.1." in missing and "such as 2" in bad
    assert "Seen." in parent and "\nzebra" not in parent
    hicode.folder = None
    assert "zebra" in hicode.command("recall", "1.1", "-C", repo).out
    assert "zebra" in hicode.command("recall", "1.1", "--step", 1, "-C", repo).out
    assert "subgoal 1.1: look (done)" in hicode.command("recall", "zebra", "-C", repo).out
    assert "1.1  look" in hicode.command("recall", "-C", repo).out
    assert all(each in hicode.command("report", "--out", "-", "-C", repo).out for each in ("1.1 look", "zebra"))


@pytest.mark.parametrize("goals", [[], ["a"] * 5, ["a", " "]])
def test_a_wrong_number_of_goals_is_refused(hicode, goals):
    assert "Give 1 to 4 goals" in hicode.tool(delegate(*goals))


def test_settings_choose_the_childrens_model_or_turn_the_tool_off(hicode, monkeypatch):
    monkeypatch.setenv("HICODE_CHILD_MODEL", "cheap")
    cast = Cast([delegate("look"), "Done."], look=[report("Seen.")])
    hicode.run(cast, "--no-verify")
    assert [request["model"] for request in hicode.server.requests] == ["scripted", "cheap", "scripted"]
    for setting in ("HICODE_NO_DELEGATE", "HICODE_GUIDED"):
        with monkeypatch.context() as patched:
            patched.setenv(setting, "1")
            hicode.run(["Done."], "--no-verify")
        assert "delegate" not in json.dumps(hicode.server.requests[-1])


def test_a_named_agent_gives_instructions_and_narrows_tools(hicode, repo):
    agent = "---\nname: critic\ndescription: Finds fault\ntools: Read, Edit\nmodel: opus\n---\nBe harsh."
    write(repo, {".claude/agents/team/c.md": agent})
    cast = Cast([delegate("@nobody look"), delegate("@critic: look at it"), "Done."], look=[report("Bad.")])
    run = hicode.run(cast, "--no-verify")
    assert "@critic: Finds fault" in json.dumps(cast.requests["parent"][0]["tools"])
    assert "There is no agent @nobody" in run.outputs[0]
    (request,) = cast.requests["look"]
    assert "Be harsh." in text_of(request) and tools_of(request) == ["read", "subgoal", "recall", "report"]
    assert "a child cannot use Edit, and hicode does not use its model" in run.err


@pytest.mark.parametrize(
    ("fields", "allowed"),
    [
        ("", "shell read grep mcp__db__get"),
        ("tools: [Grep, 'Bash']", "shell grep"),
        ("tools:\n  - Glob\n  - mcp__db", "grep mcp__db__get"),
        ("tools: Bash(git diff:*), Read", "read"),
        ("disallowedTools: Bash(rm *), mcp__*", "read grep"),
    ],
)
def test_an_agents_tools_are_read_as_people_write_them(repo, fields, allowed):
    write(
        repo, {".claude/agents/a.md": f"---\r\ndescription: d\r\n{fields}\r\n---\r\ntext", ".claude/agents/b.md": "x"}
    )
    warnings = []
    (agent,) = named_agents.find(Location.find(repo), warnings.append).values()
    assert list(filter(agent.may_use, ["shell", "read", "grep", "mcp__db__get"])) == allowed.split()
    assert len(warnings) == 1 and "b.md needs front matter" in warnings[0]


def test_an_environment_of_ones_own_can_give_children_its_harmless_tools(tmp_path, server, model):
    class Library(api.Environment):
        def prompt(self):
            return "You are in a library."

        def tools(self):
            return [self.look_up, self.burn]

        def tools_for_children(self):
            return [self.look_up]

        def look_up(self, word: str):
            return f"{word} is on shelf 9"

        def burn(self):
            raise AssertionError

    server.script = cast = Cast([delegate("find"), "Done."], find=[call("look_up", word="owl"), report("Shelf 9.")])
    with api.Session(tmp_path, environment=Library()) as session:
        assert session.run("where are the owls?").steps == 4
        assert [each.child for each in session.events if isinstance(each, ChildStarted)] == ["1.1"]
    assert tools_of(cast.requests["find"][0]) == ["look_up", "subgoal", "recall", "report"]
    assert "Outcome: Shelf 9." in text_of(server.requests[-1]) and "on shelf" not in text_of(server.requests[-1])


def test_rules_and_hooks_hold_for_children(hicode, repo):
    guard = {"matcher": "Bash", "hooks": [{"type": "command", "command": "echo not that >&2; exit 2"}]}
    settings = {"permissions": {"deny": ["Read(./notes.txt)", "Task(critic)"]}, "hooks": {"PreToolUse": [guard]}}
    write(repo, {".claude/settings.json": json.dumps(settings), ".claude/agents/critic.md": "---\ndescription: d\n---"})
    cast = Cast(
        [delegate("@critic look"), delegate("look"), "Done."],
        look=[calls(call("read", path="notes.txt"), shell("ls")), report("No.", keep=["notes.txt"])],
    )
    refused, summary = hicode.run(cast, "--no-verify", "--trust").outputs
    read, listed = (message["content"] for message in cast.requests["look"][-1]["messages"][-2:])
    assert "forbids this" in refused and "forbids this" in read and "not that" in listed and "three" not in summary


def test_without_a_sandbox_a_child_cannot_commit_in_a_linked_work_tree(hicode, repo, tmp_path):
    hicode.folder = tmp_path / "linked"
    git(repo, "worktree", "add", "-q", str(hicode.folder))
    cast = Cast([delegate("look"), "Done."], look=[shell("git commit --allow-empty -m mine"), report("No.")])
    hicode.run(cast, "--no-verify", "--no-sandbox")
    assert "Use git only to look" in text_of(cast.requests["look"][-1]) and "mine" not in git(repo, "log", "--all")


def test_stores_of_credentials_in_the_workspace_are_not_copied(hicode, repo, monkeypatch):
    monkeypatch.setenv("HOME", str(repo))
    write(repo, {".kube/config": "the way in"})
    look = shell("touch new; cat $TMPDIR/hicode-copy-*/*/{notes.txt,.kube/config}")
    cast = Cast([delegate("look"), "Done."], look=[look, report("No.")])
    hicode.run(cast, "--no-verify")
    assert "three" in (seen := text_of(cast.requests["look"][-1])) and "the way in" not in seen


def test_a_failed_probe_is_told_from_the_runs_thread(repo, server, model, monkeypatch):
    monkeypatch.setattr("hicode.workspace.process.sandbox.probe", lambda *_: "it broke")
    server.script = Cast([delegate("look"), "Done."], look=[shell("ls"), report("Seen.")])
    threads = []

    def hear(event):
        threads.extend([threading.current_thread()] if isinstance(event, Info) and "it broke" in event.text else [])

    with api.Session(repo, on_event=hear, approve=lambda question: True, no_verify=True) as session:
        session.run("look")
    assert threads == [threading.current_thread()]


def test_the_hosts_ctrl_c_leaves_every_child_ended(repo, server, model, monkeypatch):
    def interrupt(errands):
        raise KeyboardInterrupt

    monkeypatch.setattr("hicode.agent.children.Errands.run_next", interrupt)
    server.script = Cast([delegate("one", "two")], one=[], two=[])
    with api.Session(repo, no_verify=True) as session:
        with pytest.raises(KeyboardInterrupt):
            session.run("look")
        assert [each.child for each in session.events if isinstance(each, ChildEnded)] == ["1.1", "1.2"]


def test_a_childs_outcome_outlasts_a_fold(hicode, cold_cache):
    found = report("It is a zebra.", findings=["It has stripes. " * 40])
    cast = Cast(
        [calls(call("subgoal", next="find"), delegate("look")), call("subgoal", next="more"), "Done."], look=[found]
    )
    hicode.run(cast, "--no-verify")
    assert "Delegated: 1.1 look → It is a zebra." in hicode.prompt() and "has stripes. It" not in hicode.prompt()


@pytest.mark.parametrize(("memory", "can_recall"), [("hierarchical", True), ("full", False)])
def test_a_child_hears_of_recall_only_if_it_has_the_tool(hicode, memory, can_recall):
    cast = Cast([delegate("look"), "Done."], look=[report("Seen.")])
    hicode.run(cast, "--no-verify", "--memory", memory)
    assert ('session="parent"' in text_of(cast.requests["look"][0])) == can_recall


def test_what_is_wrong_with_the_child_model_is_laid_to_that_setting(hicode, server, monkeypatch, repo):
    write(repo.parent, {"config/hicode/config.toml": 'price = {input = 1, output = 1}\nchild_model = "cheap"'})
    run = hicode.run([], "--no-verify", "--max-cost", 1)
    assert run.code == 2 and "The price of child_model cheap is unknown" in run.err and server.requests == []
    run = hicode.run(Cast([delegate("look"), "Done."], look=[Fail(404, {})]), "--no-verify")
    assert "cheap, comes from the child_model setting" in run.err
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("HICODE_CHILD_MODEL", "anthropic/cheap")
    hicode.model = ["-m", "openai/x"]
    assert "child_model cannot be used. anthropic needs a key" in hicode.run([], "--no-verify").err


def test_a_trajectory_has_the_children_and_their_tokens_add_up(hicode):
    cast = Cast([delegate("one", "two"), "Done."], one=[shell("ls"), report("a")], two=[report("b")])
    hicode.run(cast, "--no-verify")
    document = json.loads(hicode.command("show", "--atif").out)
    children = document["subagent_trajectories"]
    (result,) = next(each for each in document["steps"] if each.get("tool_calls"))["observation"]["results"]
    assert result["subagent_trajectory_ref"] == [{"trajectory_id": each["trajectory_id"]} for each in children]
    steps = [step for each in (document, *children) for step in each["steps"] if "metrics" in step]
    assert sum(each["metrics"]["prompt_tokens"] for each in steps) == document["final_metrics"]["total_prompt_tokens"]


def test_a_childs_outcome_outlasts_a_failed_attempt(hicode, buggy):
    wrong = call("edit", path="calc.py", old_string="a - b", new_string="a * b")
    cast = Cast([delegate("look"), wrong, "Done.", "I cannot.", FIX, "Done."], look=[report("It is a zebra.")])
    assert hicode.run(cast, "--verify", "python -m unittest", "--attempts", 2).code == 0
    assert "Delegated: 1.1 look → It is a zebra." in hicode.prompt()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("uv"), reason="needs uv")
def test_uv_runs_a_childs_copy_of_an_editable_project(hicode, repo):
    backend = '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"'
    write(repo, {"pyproject.toml": f'[project]\nname = "pk"\nversion = "1"\n{backend}', "src/pk/__init__.py": "N = 1"})
    subprocess.run(["uv", "sync", "-q"], cwd=repo, check=True)
    tries = shell("echo 'N = 6 * 7' > src/pk/__init__.py; uv run python -c 'import pk; print(pk.N)'")
    cast = Cast([delegate("look"), "Done."], look=[tries, report("Seen.")])
    hicode.run(cast, "--no-verify")
    assert "42\n[exit 0]" in text_of(cast.requests["look"][-1])


def test_a_child_that_is_ended_after_its_turns_result_is_billed_once():
    started, usage = ChildStarted("1.1", "look"), Usage(100)
    ended, result = ChildEnded("1.1", Report(), Facts(), "", usage=usage), Result("limit", 3, "id", "", usage=usage)
    for events in ([started, ended], [started, ended, result], [started, result, ended]):
        assert History(events).usage.input_tokens == 100
