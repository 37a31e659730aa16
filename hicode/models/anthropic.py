"""Anthropic's Messages wire."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from hicode.events import Call, Usage
from hicode.messages import Message
from hicode.models.base import Completion, ProviderError
from hicode.models.wire import Request, arguments_object, cache_points, replayed

PATH = "/v1/messages"
MOST_OUTPUT = 32_000
CACHED = {"cache_control": {"type": "ephemeral"}}
_DELTA_FIELDS = {"text_delta": "text", "thinking_delta": "thinking", "signature_delta": "signature"}


def body(request: Request) -> dict[str, Any]:
    prompt, points = request.prompt, cache_points(request.prompt)
    turns: list[dict[str, Any]] = []
    for index, message in enumerate(prompt.messages):
        if not (blocks := _blocks(message)):
            continue
        if index in points:
            blocks[-1] |= CACHED
        role = "assistant" if message.role == "assistant" else "user"
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        else:
            turns.append({"role": role, "content": blocks})
    result = {
        "model": request.model,
        "max_tokens": min(prompt.reply_tokens or MOST_OUTPUT, MOST_OUTPUT),
        "system": [{"type": "text", "text": prompt.system, **CACHED}],
        "tools": [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in request.tools
        ],
        "messages": turns,
        "stream": True,
    }
    if request.effort not in (None, "none", "minimal"):
        result |= {"thinking": {"type": "adaptive"}, "output_config": {"effort": request.effort}}
    return result


def _blocks(message: Message) -> list[dict[str, Any]]:
    if message.role == "tool":
        return [{"type": "tool_result", "tool_use_id": message.call_id, "content": message.text}]
    # A thinking block is bound to all that came before it, so after a fold it has to go.
    if not message.displaced and (blocks := replayed(message, "blocks", "id", "tool_use")):
        return list(blocks)
    text: list[dict[str, Any]] = [{"type": "text", "text": message.text}] if message.text.strip() else []
    calls = [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments_object(call.arguments)}
        for call in message.calls
    ]
    return text + calls


def read(events: Iterator[dict[str, Any]], on_text: Callable[[str], None]) -> Completion:
    blocks: dict[int, dict[str, Any]] = {}
    arguments: dict[int, str] = {}
    counts: dict[str, Any] = {}
    stop = None
    for event in events:
        match event.get("type"):
            case "message_start":
                counts |= event["message"].get("usage") or {}
            case "content_block_start":
                blocks[event["index"]] = dict(event["content_block"])
            case "content_block_delta":
                index, delta = event["index"], event["delta"]
                if field := _DELTA_FIELDS.get(delta["type"]):
                    blocks[index][field] = (blocks[index].get(field) or "") + delta[field]
                if field == "text":
                    on_text(delta["text"])
                arguments[index] = arguments.get(index, "") + delta.get("partial_json", "")
            case "message_delta":
                stop = event["delta"].get("stop_reason") or stop
                counts |= {name: value for name, value in (event.get("usage") or {}).items() if value is not None}
    if stop is None:
        raise ProviderError("The stream ended before the reply did.", retryable=True)
    if stop == "refusal":
        raise ProviderError("The model refused to go on.")
    calls = []
    for index, block in blocks.items():
        if block["type"] == "tool_use":
            calls.append(Call(block["id"], block["name"], arguments.get(index) or json.dumps(block.get("input") or {})))
            block["input"] = arguments_object(calls[-1].arguments)
    kept = [block for block in blocks.values() if block["type"] != "text" or block["text"].strip()]
    cached, stored = counts.get("cache_read_input_tokens") or 0, counts.get("cache_creation_input_tokens") or 0
    usage = Usage((counts.get("input_tokens") or 0) + cached + stored, counts.get("output_tokens") or 0, cached, stored)
    text = "".join(block["text"] for block in blocks.values() if block["type"] == "text")
    replay = {"blocks": kept} if any("thinking" in block["type"] for block in kept) else None
    return Completion(text, tuple(calls), usage, stop not in ("end_turn", "tool_use", "stop_sequence"), replay)
