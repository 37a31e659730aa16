"""Replies that are no answer, and the bill for every attempt."""

import json

import pytest
from helpers import FIX, shell, write
from tools.testing.scripted import Fail, Say, Stream, call, calls

from hicode.messages import ToolSpec
from hicode.models import chat, prose

ANTHROPIC = ("--api", "anthropic")
TOOLS = [ToolSpec("read", "", {})]


@pytest.fixture
def price(tmp_path):
    return lambda text: write(tmp_path, {"config/hicode/config.toml": f"price = {{ {text} }}"})


@pytest.mark.parametrize("flags", [(), ("--no-verify",)])
def test_silence_after_a_correct_edit_is_judged_and_never_retried_unchanged(hicode, server, buggy, flags):
    run = hicode.run([FIX, *[Say()] * 9], *ANTHROPIC, *flags)
    assert (run.code, run.result["files_changed"]) == (0, ["calc.py"])
    assert len(set(map(json.dumps, server.requests))) == len(server.requests) == 4
    assert run.result["usage"]["output_tokens"] == 4 * 20
    assert hicode.run(["Yes."], "-c", *ANTHROPIC).code == 0


@pytest.mark.parametrize("first", [Say(), call("read", path="notes.txt")])
@pytest.mark.parametrize("silence", [Say(), "<think>Hm.</think>"])
def test_silence_with_nothing_done_is_exit_5(hicode, first, silence):
    run = hicode.run([first, *[silence] * 3])
    assert (run.code, run.result["answer"]) == (5, "") and "empty" in run.result["reason"]


def test_a_call_as_text_after_good_calls_is_asked_for_again(hicode):
    text = "Next: <function=shell><parameter=command>touch x</parameter></function>"
    run = hicode.run([shell("true"), text, shell("touch x"), "<think>So.</think>\nDone."])
    assert (run.code, run.result["files_changed"], run.result["answer"]) == (0, ["x"], "Done.")
    assert hicode.run([shell("true"), *[text] * 3]).code == 5


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('<tool_call>\n{"name": "read"}', True),
        ('I will look.\n```json\n{\n  "name": "read",\n  "arguments": {}\n}\n```', True),
        ('<invoke name="read">', True),
        ('[read(path="a")]', True),
        ("The parser takes `<function=read>`", False),
        ("It takes:\n```\n<function=read>\n```\nNow it works.", False),
        ('{"name": "read", "version": "1.0"}', False),
    ],
)
def test_what_looks_like_a_call(text, expected):
    assert prose.looks_like_a_call(text, TOOLS) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<think>a `b` c</think>\n\nDone.", "Done."),
        ("One. <thinking>a</thinking>Two.", "One. Two."),
        ("<think>never closed", ""),
        ("It strips `<think>` and `</think>`.", "It strips `<think>` and `</think>`."),
        ("opened by the template</think>Done.", "Done."),
    ],
)
def test_reasoning_leaves_the_text(text, expected):
    assert prose.without_thinking(text) == expected


def test_reasoning_is_not_streamed_as_text():
    heard = []
    tell = prose.hiding_thinking(heard.append)
    for character in "<think>Hm.</think>\na < b":
        tell(character)
    assert "".join(piece for piece in heard if isinstance(piece, str)) == "a < b"


COUNTS = {"input_tokens": 1000, "output_tokens": 20}
FAILURES = {
    "chat": Stream([{"choices": [], "usage": {"prompt_tokens": 1000, "completion_tokens": 20}}], drop=True),
    "anthropic": Stream([{"type": "message_start", "message": {"usage": COUNTS}}]),
    "responses": Stream([{"type": "response.failed", "response": {"error": {"message": "Oops"}, "usage": COUNTS}}]),
}


@pytest.mark.parametrize("api", FAILURES)
def test_failed_attempts_count_and_the_limit_stops_their_retries(hicode, server, price, monkeypatch, api):
    monkeypatch.setattr("hicode.cancelling.sleep", lambda seconds: None)
    price("input = 1000, output = 0")
    run = hicode.run([FAILURES[api]] * 6, "--api", api, "--max-cost", 1.5)
    assert (run.code, len(server.requests), run.result["usage"]["cost"]) == (3, 2, 2)
    run = hicode.run([FAILURES[api], Fail(500, {}), "Done."], "--api", api)
    assert run.result["usage"] == run.of("reply")[0]["usage"] and run.result["usage"]["output_tokens"] == 40


@pytest.mark.parametrize("failure", [lambda body: Stream([body]), lambda body: Fail(200, body)])
def test_usage_beside_an_error_counts(hicode, server, price, monkeypatch, failure):
    monkeypatch.setattr("hicode.cancelling.sleep", lambda seconds: None)
    price("input = 1000, output = 0")
    body = {"error": {"message": "Oops", "code": 502}, "usage": {"prompt_tokens": 1000, "completion_tokens": 20}}
    run = hicode.run([failure(body)] * 6, "--max-cost", 1.5)
    assert (run.code, len(server.requests), run.result["usage"]["cost"]) == (3, 2, 2)


@pytest.mark.parametrize("prompt", [10, 1010])
def test_a_gateway_may_count_the_cache_in_the_prompt_or_beside_it(prompt):
    counts = {"prompt_tokens": prompt, "completion_tokens": 5, "total_tokens": 1015}
    counts |= {"cache_read_input_tokens": 900, "cache_creation_input_tokens": 100}
    usage = chat.read(iter([{"choices": [{"finish_reason": "stop"}], "usage": counts}]), lambda piece: None).usage
    assert (usage.input_tokens, usage.output_tokens, usage.cached_tokens) == (1010, 5, 900)


def test_half_a_price_is_refused(hicode, price):
    price("input = 1")
    assert "needs both input and output" in hicode.run([]).err


@pytest.mark.parametrize(
    ("prices", "flags", "warnings"), [(", cache_read = 0.1", (), 1), ("", (), 0), (", cache_read = 0.1", ANTHROPIC, 0)]
)
def test_a_cache_that_never_hits_is_reported_once(hicode, price, prices, flags, warnings):
    price(f"input = 2, output = 10{prices}")
    run = hicode.run([*(shell(f"echo {number}") for number in range(7)), "Done."], *flags)
    assert sum("no cached tokens" in info["text"] and "$0.0" in info["text"] for info in run.of("info")) == warnings


@pytest.mark.parametrize(("api", "code"), [("anthropic", 0), ("chat", 1)])
def test_the_trial_goes_through_a_fold_a_recall_and_the_cache(hicode, server, price, api, code):
    def answer(body):
        assert "entry-11" not in json.dumps(body)
        return json.dumps(body).partition("entry-37 has the code ")[2][:6]

    price("input = 2, output = 10, cache_read = 0.1")
    server.script = [shell("ls"), calls(call("subgoal", next="Read the ledger"), call("ledger"))]
    server.script += [call("subgoal", next="Answer", outcome="Read."), call("question")]
    server.script += [call("recall", query="entry-37"), answer]
    run = hicode.command("doctor", "--trial", "--json", "--api", api, *hicode.model)
    found = {each["subject"]: each["status"] for each in run.events}
    assert [found[each] for each in ("calls", "fold", "recall", "cache")] == ["ok"] * 3 + [("ok", "fail")[code]]
    assert run.code == code
