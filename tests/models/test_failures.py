"""The kinds that errors and finish reasons are sorted into, and what follows from each."""

import json

import pytest
from helpers import first_quick, shell, write
from tools.testing.scripted import Fail, Raw, Say, Stream, call

from hicode.events import Usage
from hicode.messages import Message, Prompt, ToolSpec
from hicode.models import anthropic, chat, efforts, progress, responses
from hicode.models.base import Billed, Declined, Final, Flawed, Overflow, ProviderError, RefusedSetting, StaleReasoning
from hicode.models.endpoint import Endpoint
from hicode.models.failures import explain, is_cut_off
from hicode.models.providers import OTHER
from hicode.models.remote import RemoteModel
from hicode.models.wire import END
from hicode.settings import Settings

STALE = (
    "messages.1.content.0: Invalid `signature` in `thinking` block. Remove the block, or set "
    "`thinking.block_binding.prefix_mismatch_behavior`. That requires a value in the `anthropic-beta` header."
)
TOO_LARGE = "Request too large for m on tokens per min (TPM): Limit 30000, Requested 34954."
COUNTS = {"prompt_tokens": 10, "completion_tokens": 5}
WRAPPERS = {
    "plain": lambda error: {"error": error},
    "in a list": lambda error: [{"error": error}],
    "openrouter": lambda error: {
        "error": {"message": "Provider returned error", "metadata": {"raw": json.dumps({"error": error})}}
    },
    "as text": lambda error: {"error": {"message": json.dumps({"type": "error", "error": error})}},
    "upstream": lambda error: {"error": {"type": "request_fail", "upstream_error": {"error": error}}},
}


def refusal(words, status=400, **more):
    return Fail(status, {"error": {"message": words, **more}}, {})


def read(wire, *events):
    return wire.read(iter(events), lambda piece: None)


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
@pytest.mark.parametrize(
    ("status", "words", "kind"),
    [
        (400, "prompt too long; exceeded max context length by 1200 tokens", Overflow),
        (400, "Input is too long for requested model.", Overflow),
        (400, "Your request exceeded model token limit: 262144", Overflow),
        (400, "Range of input length should be [1, 30720]", Overflow),
        (400, "Please reduce the length of the messages or completion.", Overflow),
        (500, "Context size has been exceeded.", Overflow),
        (429, TOO_LARGE, Overflow),
        (413, TOO_LARGE, Overflow),
        (429, "Request too large for this tier", Overflow),
        (429, "Request too large on output tokens per minute (OTPM): Limit 1000, Requested 2048", ProviderError),
        (429, "Rate limit reached on tokens per min (TPM): Limit 30000, Used 29000, Requested 2000.", ProviderError),
        (429, "Too many tokens, please wait before trying again.", ProviderError),
        (400, STALE, StaleReasoning),
        (400, "The encrypted content for item rs_1 could not be verified.", StaleReasoning),
        (400, "Encrypted content is not supported with this model.", RefusedSetting),
        (400, "Reasoning is mandatory for this endpoint and cannot be disabled.", RefusedSetting),
        (400, "Tool call validation failed: there is no tool 'x'", Flawed),
        (500, "error parsing tool call: invalid character", Flawed),
        (400, "The prompt triggered the content management policy.", Declined),
        (403, "The request signature we calculated does not match.", Final),
        (402, "Insufficient credits", Final),
        (400, "Something new", ProviderError),
    ],
)
def test_an_error_has_its_kind_and_reason_whoever_wraps_it(wrap, status, words, kind):
    error = explain(status, wrap({"message": words}), {}, "KEY")
    assert type(error) is kind and words.rstrip(".") in str(error)


def test_what_an_error_quotes_does_not_decide_its_kind():
    body = {"detail": [{"msg": "Field required", "input": "the prompt is too long for this signature"}]}
    assert type(explain(422, body, {}, "")) is ProviderError


@pytest.mark.parametrize(
    ("words", "window"),
    [(TOO_LARGE, 30_000), ("prompt too long; exceeded max context length by 1200 tokens", None)],
)
def test_only_a_limit_is_taken_for_the_window(words, window):
    assert explain(400, words, {}, "").window == window


@pytest.mark.parametrize(
    ("words", "seconds"),
    [
        ("Please try again in 36s. Visit us", 36),
        ("Please try again in 1m30.5s.", 90.5),
        ("Please try again in 500ms.", 0.5),
        ("Please retry after 20 seconds.", 20),
        ("Try again in 2 minutes", 120),
        ("Please retry in 45.5s.", 45.5),
        ("Try again later.", None),
    ],
)
def test_a_wait_in_words_is_read(words, seconds):
    error = explain(429, {"error": {"message": words}}, {}, "")
    assert error.retryable and error.retry_after == seconds


def test_a_wait_is_kept_unless_it_is_for_hours(hicode, monkeypatch):
    waits = []
    monkeypatch.setattr("hicode.cancelling.sleep", waits.append)
    run = hicode.run([refusal("Try again in 1m36s.", 429), refusal("Try again in 7h2m.", 429)])
    assert (run.code, waits) == (5, [96]) and "7h2m" in run.result["reason"]


@pytest.mark.parametrize(
    ("reasons", "kind"),
    [
        (["function_call_filter: MALFORMED_FUNCTION_CALL"], Flawed),
        (["stop", "MALFORMED_FUNCTION_CALL"], Flawed),
        (["stop", "TOO_MANY_TOOL_CALLS"], Flawed),
        (["stop", "IMAGE_SAFETY"], Declined),
        (["OTHER"], Flawed),
        (["schema_enforcement_failed"], Flawed),
        (["content_filter: RECITATION"], Declined),
        (["SAFETY"], Declined),
        (["refusal"], Declined),
        (["model_context_window_exceeded"], Overflow),
        (["error"], ProviderError),
    ],
)
def test_a_finish_that_is_not_known_to_be_good_is_no_answer(reasons, kind):
    with pytest.raises(ProviderError) as raised:
        is_cut_off(*reasons)
    assert raised.type is kind


def test_good_finishes():
    assert [is_cut_off(*each) for each in (["STOP"], ["eos"], ["stop", "new"], ["length"])] == [False] * 3 + [True]
    assert is_cut_off("stop", "MAX_TOKENS")


def test_a_flawed_reply_never_runs_and_the_model_is_told(hicode):
    error = {"message": "missing properties: 'command'", "code": "tool_use_failed", "failed_generation": "{"}
    malformed = Say("Half", shell("touch never").calls, finish="function_call_filter: MALFORMED_FUNCTION_CALL")
    run = hicode.run([Fail(400, {"error": error}), Stream([{"error": error}]), shell("true"), malformed, "Done."])
    assert (run.code, run.result["answer"], run.result["files_changed"]) == (0, "Done.", [])
    assert hicode.prompt().count("missing properties") == 2
    assert hicode.run([malformed] * 3).code == 5


def test_with_no_finish_reason_a_reply_needs_its_usage_and_its_end():
    text, usage = {"choices": [{"delta": {"content": "Four."}}]}, {"usage": COUNTS}
    assert read(chat, text, usage, END).text == "Four."
    for events in ([text, usage], [text, END]):
        with pytest.raises(ProviderError, match="ended before"):
            read(chat, *events)


def test_claudes_reply_may_be_whole_in_its_first_event():
    whole = {"content": [{"type": "tool_use", "id": "1", "name": "a", "input": {}}], "stop_reason": "tool_use"}
    assert [call.name for call in read(anthropic, {"type": "message_start", "message": whole}).calls] == ["a"]


def message(text, phase=None, kind="text"):
    return {"type": "message", "phase": phase, "content": [{kind: text}]}


def completed(*items):
    return {"type": "response.completed", "response": {"output": list(items)}}


def test_commentary_is_not_the_answer():
    look, call = message("Let me look.", "commentary"), {"type": "function_call", "call_id": "1", "name": "a"}
    assert read(responses, completed(look, message("It is four.", "final_answer"))).text == "It is four."
    assert read(responses, completed(look, look, call | {"arguments": "{}"})).text == "Let me look.\n\nLet me look."
    with pytest.raises(Flawed):
        read(responses, completed(look))


@pytest.mark.parametrize(
    ("wire", "event"),
    [
        (chat, {"choices": [{"delta": {"refusal": "I cannot."}, "finish_reason": "stop"}]}),
        (responses, completed(message("I cannot.", kind="refusal"))),
        (anthropic, {"type": "message_delta", "delta": {"stop_reason": "refusal"}}),
    ],
)
def test_a_refusal_is_no_answer(wire, event):
    with pytest.raises(Declined):
        read(wire, event)


@pytest.mark.parametrize(
    ("api", "filler", "stalls"),
    [
        ("chat", ": processing", True),
        ("chat", 'data: {"choices": [{"delta": {"role": "assistant", "content": ""}}]}', True),
        ("chat", 'data: {"choices": [{"delta": {"content": " "}, "finish_reason": "null"}]}', True),
        ("anthropic", 'event: ping\ndata: {"type": "ping"}', True),
        ("responses", 'data: {"type": "keepalive"}', True),
        ("chat", 'data: {"choices": [{"delta": {"reasoning": "hm"}}]}', False),
    ],
)
def test_no_progress_is_a_stall(server, monkeypatch, api, filler, stalls):
    now = [0]

    def slowly(response):
        for now[0] in range(0, 1000, 100):
            yield f"{filler}\n\n".encode()

    monkeypatch.setattr(progress, "monotonic", lambda: now[0])
    monkeypatch.setattr("httpx2.Response.iter_bytes", slowly)
    server.script = [Raw(200, "text/event-stream", "")]
    model = RemoteModel(Endpoint(OTHER, "m", server.url, api), Settings())
    with pytest.raises(ProviderError, match="stalled" if stalls else "ended before") as raised:
        model._send(Prompt("system", (Message("user", "go"),)), (), lambda piece: None)
    assert raised.value.retryable and now == [700 if stalls else 900]


@pytest.mark.parametrize(
    ("level", "words", "expected"),
    [
        ("none", "'none' is not supported with this model. Supported values are: 'low', 'medium', 'xhigh'.", "low"),
        ("none", "It does not support 'none'. Supported values are: 'minimal', 'low'.", "minimal"),
        ("xhigh", "This model does not support effort level 'xhigh'. Supported levels: high, low, max.", "high"),
        ("max", 'level "max" not supported, valid levels: low, medium, high, xhigh', "xhigh"),
        ("low", "reasoning_effort must be one of `none` or `default`", "none"),
        ("none", '"thinking.type.between_tools" is not supported for this model.', "low"),
        ("max", "Invalid reasoning effort", "xhigh"),
        ("medium", "Invalid reasoning effort", None),
        ("high", "Unsupported parameter: 'reasoning.effort' is not supported with this model.", None),
    ],
)
def test_the_nearest_effort(level, words, expected):
    assert "effort" in explain(400, words, {}, "").settings
    assert efforts.nearest(level, words, {level}) == expected


def test_a_refused_effort_is_changed_with_a_note(hicode, server):
    words = "Unsupported value: 'none' is not supported with this model. Supported values are: 'low' and 'high'."
    run = hicode.run([refusal(words, param="reasoning.effort"), "Done."], "--api", "responses", "--effort", "none")
    assert server.requests[-1]["reasoning"] == {"effort": "low"} and "so it gets low" in run.err
    run = hicode.run(["Done."], "--api", "anthropic", "-m", "claude-sonnet-5-6", "--effort", "none")
    assert server.requests[-1]["output_config"] == {"effort": "low"} and "so it gets low" in run.err
    assert hicode.run(lambda body: refusal("Bad effort"), "--effort", "max").code == 5


def test_stale_blocks_go_and_thinking_stays(hicode, server):
    run = hicode.run([shell("true"), refusal(STALE), "Done."], "--api", "anthropic", "--effort", "high")
    assert run.code == 0 and server.requests[-1]["thinking"] and "signature" not in json.dumps(server.requests[-1])


def test_a_change_of_tools_displaces_thinking(server):
    server.script, messages = ["One.", "Two.", "Three."], (Message("user", "go"),)
    for tools in ("a", "a", "b"):
        model = RemoteModel(Endpoint(OTHER, "m", server.url, "anthropic"), Settings())
        reply = model.complete(Prompt("system", messages), [ToolSpec(tools, "", {})], lambda piece: None)
        messages += (Message("assistant", reply.text, model="m", replay=reply.replay), Message("user", "more"))
    assert ["signature" in json.dumps(request) for request in server.requests] == [False, True, False]


@pytest.mark.parametrize("failure", [refusal("Something new"), refusal("Too large. Limit 7000, Requested 9000", 429)])
def test_a_prompt_that_is_refused_near_the_window_shrinks(hicode, server, failure):
    steps = [shell(f"seq {number} 1500") for number in range(4)]
    run = hicode.run([*steps, failure, "Done."], "--context-window", 16_000)
    assert run.code == 0 and len(json.dumps(server.requests[-1])) < len(json.dumps(server.requests[-2])) * 0.8


def test_an_unknown_refusal_gets_one_try_near_the_window_and_none_far_from_it(hicode, server):
    failures = [refusal("Something new")] * 3
    run = hicode.run([*(shell(f"seq {number} 1500") for number in range(4)), *failures], "--context-window", 16_000)
    assert (run.code, len(server.requests)) == (5, 6) and "Something new" in run.result["reason"]
    server.requests.clear()
    assert (hicode.run(failures).code, len(server.requests)) == (5, 1)


@pytest.mark.parametrize(
    ("bill", "expected"),
    [
        ({"cost": 0.5, "cost_details": {"upstream_inference_cost": 0.5}}, Billed(10, 5, cost=0.5)),
        ({"cost": 0.5, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}}, Billed(10, 5, cost=2.5)),
        ({"cost": 0}, Billed(10, 5)),
        ({"cost": -1}, Usage(10, 5)),
        ({"cost": {"total_cost": 1}}, Usage(10, 5)),
    ],
)
def test_the_services_bill_is_read(bill, expected):
    assert read(chat, {"choices": [{"finish_reason": "stop"}], "usage": COUNTS | bill}).usage == expected


def test_a_routers_bill_holds_the_limit_for_a_model_with_no_price(hicode, server, monkeypatch):
    def billed(**bill):
        return Stream([{"choices": [{"finish_reason": "length"}], "usage": COUNTS | bill}])

    monkeypatch.setenv("OPENROUTER_BASE_URL", server.url)
    hicode.model = ["-m", "openrouter/new/model", "--max-cost", "0.75"]
    run = hicode.run([billed(cost=0.5)] * 3)
    assert (run.code, run.result["usage"]["cost"]) == (3, 1.0)
    assert "cannot hold" in hicode.run([billed()] * 3).result["reason"]


@pytest.mark.parametrize(
    ("words", "asked"),
    first_quick(
        [
            ("max_tokens: 32000 > 8192, the most for m-20241022", [32000, 8192]),
            ("`max_tokens` must be less than or equal to 8,000", [32000, 8000]),
            ("max_tokens is too large", [32000, 16000, 8000]),
        ]
    ),
)
def test_a_refused_limit_on_the_reply_is_lowered(hicode, server, words, asked):
    run = hicode.run(lambda body: refusal(words) if body["max_tokens"] > 8192 else "Done.", "--api", "anthropic")
    assert (run.code, [body["max_tokens"] for body in server.requests]) == (0, asked)


@pytest.mark.parametrize("words", ["Flagged by the content policy", "Something new"])
@pytest.mark.parametrize("task", ["", "try another way"])
def test_continuing_does_not_send_a_refused_output_again(hicode, repo, words, task):
    write(repo, {"odd.txt": "POISON\n" * 30})
    steps = [shell("cat odd.txt"), call("read", path="odd.txt")]
    assert hicode.run([*steps, refusal(words)]).code == 5
    assert hicode.run(["Done."], "-c", task=task).code == 0
    assert "POISON" not in hicode.prompt() and "do the task" in hicode.prompt() and task in hicode.prompt()


@pytest.mark.parametrize(
    ("message", "words"),
    [("POISON", "Flagged by the content policy"), ("POISON " * 20_000, "The maximum context length is 16000 tokens")],
    ids=["refused", "too long"],
)
def test_a_message_that_cannot_be_sent_blocks_no_later_one(hicode, message, words):
    hicode.run(["Done."])
    assert hicode.run([refusal(words)], "-c", task=message).code in (3, 5)
    assert hicode.run(["Done."], "-c", task="something else").code == 0
    assert "POISON" not in hicode.prompt() and "do the task" in hicode.prompt()
