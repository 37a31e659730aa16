"""Builds requests and reads replies in Anthropic's Messages protocol."""

import json
import re
from collections.abc import Iterator
from typing import Any

from hicode.events import Call, ReasoningDelta, Usage
from hicode.messages import Message
from hicode.models.base import Completion, ProviderError, Tell
from hicode.models.failures import is_cut_off
from hicode.models.wire import Request, arguments_object, cache_points, replayed

PATH = "/v1/messages"
MOST_OUTPUT = 32_000
DEEP_OUTPUT = 64_000  # thinking counts as output, and the highest efforts need this much
UPDATES_BETA = {"anthropic-beta": "thinking-display-updates-2026-08-18"}
# These models always think, and write their notes between calls as thinking blocks, which are empty unless asked for.
_NARRATES = re.compile(r"claude-((sonnet|opus)-(5[-.][5-9]\b|[6-9]\b)|(fable|mythos)-\d)")
_THINKS_BETWEEN_TOOLS = re.compile(r"sonnet-5[-.]5\b")  # the only one of them that can skip thinking up front
CACHED = {"cache_control": {"type": "ephemeral"}}
_DELTA_FIELDS = {"text_delta": "text", "thinking_delta": "thinking", "signature_delta": "signature"}


def body(request: Request) -> dict[str, Any]:
    prompt, points = request.prompt, cache_points(request.prompt)
    turns: list[dict[str, Any]] = []
    for index, message in enumerate(prompt.messages):
        if not (blocks := _content_blocks(message)):
            continue
        if index in points:
            blocks[-1] |= CACHED
        role = "assistant" if message.role == "assistant" else "user"
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        else:
            turns.append({"role": role, "content": blocks})
    return {
        "model": request.model,
        "max_tokens": DEEP_OUTPUT if request.is_deep else min(prompt.reply_tokens or MOST_OUTPUT, MOST_OUTPUT),
        "system": [{"type": "text", "text": prompt.system, **CACHED}],
        "tools": [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in request.tools
        ],
        "messages": turns,
        "stream": True,
        **_thinking_fields(request.model, request.effort, request.shows_reasoning),
    }


def nearest_effort(model: str, effort: str | None) -> str | None:
    """Returns the nearest level that this model is known to have."""
    must_think = _NARRATES.search(model) and not _THINKS_BETWEEN_TOOLS.search(model)
    return "low" if effort == "minimal" or (effort == "none" and must_think) else effort


def _thinking_fields(model: str, effort: str | None, is_shown: bool) -> dict[str, Any]:
    """Returns the request's fields that set how hard this model thinks."""
    level = {"output_config": {"effort": "low" if effort == "none" else effort}} if effort else {}
    if _NARRATES.search(model):
        is_off = effort == "none"
        return {"thinking": {"type": "between_tools"} if is_off else {"type": "adaptive", "display": "updates"}} | level
    if effort == "none":
        return {"thinking": {"type": "disabled"}}
    display = {"display": "summarized"} if is_shown else {}
    return {"thinking": {"type": "adaptive"} | display} | level if effort else {}


def headers(body: dict[str, Any]) -> dict[str, str]:
    return UPDATES_BETA if body.get("thinking", {}).get("display") == "updates" else {}


def narrates(body: dict[str, Any]) -> bool:
    """Whether the text of the reply's thinking blocks is notes for the user, rather than reasoning."""
    return bool(headers(body)) or body.get("thinking") == {"type": "between_tools"}


def _content_blocks(message: Message) -> list[dict[str, Any]]:
    images = [
        {"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.base64}}
        for image in message.images
    ]
    if message.role == "tool":
        content = [{"type": "text", "text": message.text}, *images] if images else message.text
        return [{"type": "tool_result", "tool_use_id": message.call_id, "content": content}]
    # A thinking block is bound to all that came before it, so after a fold it has to go.
    if not message.displaced and (blocks := replayed(message, "blocks", "id", "tool_use")):
        return list(blocks)
    text: list[dict[str, Any]] = [{"type": "text", "text": message.text}] if message.text.strip() else []
    calls = [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments_object(call.arguments)}
        for call in message.calls
    ]
    return text + images + calls


def read(events: Iterator[dict[str, Any]], tell: Tell) -> Completion:
    blocks: dict[int, dict[str, Any]] = {}
    arguments: dict[int, str] = {}
    counts: dict[str, Any] = {}
    stop = None
    for event in events:
        match event.get("type"):
            case "message_start":
                message = event["message"]  # which may be whole already
                blocks |= dict(enumerate(message.get("content") or []))
                stop = message.get("stop_reason")
                counts |= message.get("usage") or {}
                tell(_usage(counts))
            case "content_block_start":
                blocks[event["index"]] = dict(event["content_block"])
            case "content_block_delta":
                index, delta = event["index"], event["delta"]
                if field := _DELTA_FIELDS.get(delta["type"]):
                    blocks[index][field] = (blocks[index].get(field) or "") + delta[field]
                if field == "text":
                    tell(delta["text"])
                elif field == "thinking":
                    tell(ReasoningDelta(delta["thinking"]))
                arguments[index] = arguments.get(index, "") + delta.get("partial_json", "")
            case "message_delta":
                stop = event["delta"].get("stop_reason") or stop
                counts |= {name: value for name, value in (event.get("usage") or {}).items() if value is not None}
                tell(_usage(counts))
    if stop is None:
        raise ProviderError("The stream ended before the reply did.", retryable=True)
    cut_off = is_cut_off(stop)
    calls = []
    for index, block in blocks.items():
        if block["type"] == "tool_use":
            calls.append(Call(block["id"], block["name"], arguments.get(index) or json.dumps(block.get("input") or {})))
            block["input"] = arguments_object(calls[-1].arguments)
    kept = [block for block in blocks.values() if block["type"] != "text" or block["text"].strip()]
    text = "".join(block["text"] for block in blocks.values() if block["type"] == "text")
    replay = {"blocks": kept} if any("thinking" in block["type"] for block in kept) else None
    thinking = "\n\n".join(block["thinking"] for block in kept if block.get("thinking"))
    return Completion(text, tuple(calls), _usage(counts), cut_off, replay, thinking)


def _usage(counts: dict[str, Any]) -> Usage:
    cached, stored = counts.get("cache_read_input_tokens") or 0, counts.get("cache_creation_input_tokens") or 0
    return Usage((counts.get("input_tokens") or 0) + cached + stored, counts.get("output_tokens") or 0, cached, stored)
