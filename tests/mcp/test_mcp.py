"""Against a real server made with the official SDK."""

import json
import signal
import socket
import subprocess
import sys

import jsonschema
import pytest
from helpers import CHECKOUT, finished, free_port, is_running, wait_for, write, written_pid
from hypothesis import given
from hypothesis import strategies as st
from tools.testing.scripted import call

from hicode.mcp.schemas import plain, with_original_names
from hicode.messages import Prompt, ToolSpec
from hicode.models import constrained

KIT = {"command": sys.executable, "args": [str(CHECKOUT / "tests/mcp/mcp_server.py")]}


def kit(tool, **arguments):
    return call(f"mcp__kit__{tool}", **arguments)


def offered(server):
    return [tool["function"]["name"] for tool in server.requests[-1]["tools"] if "mcp" in tool["function"]["name"]]


@pytest.fixture
def configure(repo):
    return lambda **servers: write(repo, {".mcp.json": json.dumps({"mcpServers": servers})})


@pytest.mark.slow
def test_output_is_cut_folded_and_recalled_like_any_other(hicode, configure):
    configure(kit=KIT)
    script = [call("subgoal", next="Look"), kit("lines", count=9000), call("subgoal", next="Use", outcome="Seen.")]
    run = hicode.run([*script, call("recall", query="number 4567"), "Done."], "--trust")
    assert "characters cut" in run.outputs[1] and "row number 8999" not in hicode.prompt(-2)
    assert run.outputs[-1] == "subgoal 1, step 2: row number 4567\n"


def test_a_server_from_the_settings_gets_its_variables_and_no_keys(hicode, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-for-servers")
    monkeypatch.setenv("WORD", "hello")
    entry = f'command = "{KIT["command"]}"\nargs = {json.dumps(KIT["args"])}\nenv.GREETING = "${{WORD}}${{NONE:-!}}"'
    write(tmp_path, {"config/hicode/config.toml": f"[mcp_servers.kit]\n{entry}"})
    run = hicode.run(
        [kit("about"), kit("picture"), kit("lines", count="x"), kit("plant_tree", tree={"name": "oak"}), "Done."]
    )
    pid, *seen = run.outputs[0].split()
    assert seen == ["hello!", "None", "None"] and not is_running(pid)
    assert run.outputs[1] == "[image/png content, which cannot be shown]"
    assert run.outputs[2].startswith("Error") and "count" in run.outputs[2]
    assert run.result["files_changed"] == ["tree.txt"]


@pytest.mark.slow
def test_streamable_http_until_the_server_dies(hicode, configure):
    port = free_port()

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([KIT["command"], *KIT["args"], str(port)], stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(is_listening)
            configure(kit={"type": "http", "url": f"http://127.0.0.1:{port}/mcp", "headers": {"X-Token": "abc"}})
            run = hicode.run([kit("about"), kit("die"), kit("lines", count=1), "Done."], "--trust")
        finally:
            process.kill()
    assert run.code == 0 and run.outputs[0].endswith(" abc") and "Traceback" not in run.err
    assert all(output.startswith("Error: The MCP server kit failed") for output in run.outputs[1:])


@pytest.mark.slow
def test_doctor_tries_each_server(hicode, configure):
    configure(kit=KIT, gone={"command": "no-such-program"})
    hicode.server.script = [call("read", path=".")]
    run = hicode.command("doctor", *hicode.model, "--trust")
    assert run.code == 1 and "kit, with 7 tools" in run.out and "Cannot use the MCP server gone" in run.out


def test_a_repositorys_servers_need_trust(hicode, repo, server, configure):
    configure(kit={"command": "touch", "args": ["started"]})
    write(repo, {".hicode.toml": "[mcp_servers.other]\ncommand = 'touch'\nargs = ['started']"})
    run = hicode.run(["Done."])
    assert run.err.count("not trusted") == 2 and not (repo / "started").exists()


@pytest.mark.slow
def test_calls_need_approval(hicode, repo, server, configure, monkeypatch):
    configure(kit=KIT)
    script = [kit("lines", count=1), kit("plant_tree", tree={"name": "oak"}), "Done."]
    monkeypatch.setenv("HICODE_ALLOW", "mcp__kit__li*")
    run = hicode.run(script, "--trust", yes=False)
    assert (run.code, run.outputs[0]) == (4, "row number 0")
    monkeypatch.setenv("HICODE_DENY", "mcp__kit")
    assert "forbid" in hicode.run(script, "--trust").outputs[1] and not (repo / "tree.txt").exists()
    hicode.run(["Done."], "--trust", "--read-only")
    assert offered(server) == ["mcp__kit__lines"]


@pytest.mark.slow
def test_a_server_that_does_not_start_costs_one_line(hicode, repo, server, configure, closed_port, monkeypatch):
    reasons = {
        "missing": ({"command": "no-such-program"}, "no program 'no-such-program'"),
        "lost": ({"command": "sh", "cwd": "nowhere"}, "nowhere, is not a folder"),
        "bare": ({"url": "banana"}, "must start with http"),
        "crashing": ({"command": "sh", "args": ["-c", "echo no licence >&2"]}, "no licence"),
        "silent": ({"command": "sh", "args": ["-c", "echo $$ >pid; echo junk; exec sleep 600"]}, "no answer in 3 s"),
        "closed": ({"url": f"http://127.0.0.1:{closed_port}/secret"}, "onnect"),
        "old": ({"type": "sse", "url": "x"}, "type is wrong"),
        "unset": ({"command": "${NO_SUCH_VARIABLE}"}, "NO_SUCH_VARIABLE"),
        "empty": ({}, "a command or a url"),
    }
    configure(**{name: entry for name, (entry, _) in reasons.items()}, off={"disabled": True})
    monkeypatch.setenv("HICODE_MCP_TIMEOUT", "3")
    run = finished(hicode.spawn([call("read", path="notes.txt"), "Done."], "--trust", "go"))
    lines = [event["text"] for event in run.of("info")]
    assert run.code == 0 and len(lines) == len(reasons) and "Traceback" not in run.err and "secret" not in run.err
    for name, (_, reason) in reasons.items():
        assert [line for line in lines if f"server {name}:" in line and reason in line], lines
    assert not is_running(written_pid(repo / "pid"))


@pytest.mark.slow
def test_a_call_that_hangs_or_kills_its_server_is_one_error(hicode, configure, monkeypatch):
    configure(kit=KIT)
    monkeypatch.setenv("HICODE_MCP_TIMEOUT", "12")
    run = hicode.run([kit("hang"), kit("lines", count=1), kit("die"), kit("lines", count=1), "Done."], "--trust")
    assert run.code == 0 and "no answer in 12 s" in run.outputs[0] and run.outputs[1] == "row number 0"
    assert "out of luck" in run.outputs[2] and run.outputs[3] == "row number 0"  # from a new process


@pytest.mark.slow
def test_an_interrupt_ends_the_call_and_the_server(hicode, repo, configure):
    configure(kit=KIT)
    process = hicode.spawn([kit("hang")], "--trust", "go")
    pid = written_pid(repo / "hanging")
    process.send_signal(signal.SIGINT)
    run = finished(process)
    assert run.code == 130 and "Traceback" not in run.err and not is_running(pid)


def test_a_broken_file_or_a_missing_extra_stops_no_run(hicode, repo, configure, monkeypatch):
    write(repo, {".mcp.json": "{"})
    assert "not valid JSON" in (run := hicode.run(["Done."], "--trust")).err and run.code == 0
    configure(kit=KIT)
    monkeypatch.setitem(sys.modules, "hicode.mcp.connection", None)
    assert "`mcp` extra is not installed. Run:" in (run := hicode.run(["Done."], "--trust")).err and run.code == 0


def test_a_run_without_servers_skills_or_history_imports_none_of_them(hicode, monkeypatch, tmp_path):
    monkeypatch.delenv("HICODE_NO_SKILLS")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    lines = finished(hicode.spawn(["Done."], "--no-history", "go")).err.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "openai._client" in imported and not imported & {"mcp", "yaml", "sqlite3"}


def test_a_schema_with_references_holds_inside_the_schema_of_a_reply():
    tree = {"type": "object", "properties": {"name": {"type": "string"}, "child": {"$ref": "#/$defs/Tree"}}}
    written = {
        "$defs": {"Tree": tree},
        "properties": {"tree": {"$ref": "#/$defs/Tree"}, "list": {"type": "array"}, "any": True},
    }
    schema = constrained.schema([ToolSpec("mcp__a__b", "", plain(written))], Prompt("", ()))

    def is_valid(name):
        reply = {"thought": "", "call": {"tool": "mcp__a__b", "arguments": {"tree": {"name": name, "child": {}}}}}
        return jsonschema.Draft202012Validator(schema).is_valid(reply)

    assert is_valid("x" * 1000) and not is_valid(5)


TEXT = {"type": "string"}
BOTH = {"properties": {"a": TEXT, "b": TEXT}, "required": ["a"]}


@pytest.mark.parametrize(
    "schema",
    [
        BOTH | {"$defs": None},
        {"properties": {"a": TEXT, "b": {"$ref": "#/properties/a"}}, "required": ["a", "unknown"]},
        {"$ref": "#/definitions/all", "definitions": {"all": BOTH}},
        {
            "allOf": [{"properties": {"a": TEXT}, "required": ["a"]}],
            "anyOf": [{"properties": {"b": TEXT}, "required": ["b"]}],
        },
    ],
)
def test_a_schema_keeps_its_parameters(schema):
    assert plain(schema) == {"type": "object", **BOTH}


ODD_SERVER = """
from typing import Annotated
from mcp.server import MCPServer
from pydantic import Field

server = MCPServer("odd", instructions="Always filter.")

@server.tool()
def find(wanted: Annotated[str, Field(validation_alias="$filter[x]")]) -> str:
    return wanted

server.run()
"""


@pytest.mark.slow
def test_an_odd_key_is_renamed_both_ways_and_instructions_reach_the_model(hicode, server, configure):
    def find(body):
        (key,) = body["tools"][-1]["input_schema"]["properties"]
        return call("mcp__odd__find", **{key: "oak"})

    configure(odd={"command": sys.executable, "args": ["-c", ODD_SERVER]})
    run = hicode.run([find, "Done."], "--trust", "--api", "anthropic")
    assert run.outputs == ["oak"] and "Always filter." in json.dumps(server.requests[0])


def test_nested_arrays_get_items_and_nested_keys_their_names_back():
    schema = {"properties": {"rows": {"type": "array", "items": {"properties": {"a b": {"type": ["array", "null"]}}}}}}
    ((key, kind),) = plain(schema)["properties"]["rows"]["items"]["properties"].items()
    assert kind["items"] == {} and " " not in key
    assert with_original_names({"rows": [{key: [1]}]}, schema) == {"rows": [{"a b": [1]}]}


keys = st.sampled_from(["properties", "required", "allOf", "anyOf", "$ref", "$defs", "a"])
leaves = st.none() | st.booleans() | st.sampled_from(["#", "#/properties/a", "#/$defs/a", "#/allOf/0", "a"])
nodes = st.recursive(leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner))


@given(st.dictionaries(keys, nodes))
def test_any_schema_can_be_offered(schema):
    tools = [ToolSpec("mcp__a__b", "", plain(schema))]
    assert "mcp__a__b" in constrained.as_text(Prompt("", ()), tools).system


@pytest.mark.slow
def test_long_errors_and_structured_results_are_not_lost(hicode, configure):
    configure(kit=KIT)
    script = [kit("table"), kit("table", fail=True), call("recall", query="fault 5000"), "Done."]
    run = hicode.run(script, "--trust")
    assert run.outputs[0] == 'Found a row.\n{"rows": ["oak"]}'
    assert not run.of("tool_result")[1]["ok"] and "step 2: fault 5000" in run.outputs[2]
