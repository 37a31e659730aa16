"""Builds requests and reads replies in OpenAI's Responses protocol, with no state kept on the server."""

import re
from collections.abc import Iterator
from typing import Any

from hicode.events import Call, ReasoningDelta, Usage
from hicode.messages import Message
from hicode.models.base import Completion, Declined, Flawed, ProviderError, Tell
from hicode.models.failures import explain, is_cut_off
from hicode.models.wire import Request, cache_key, replayed
from hicode.text.strings import one_line

PATH = "/responses"


def body(request: Request) -> dict[str, Any]:
    prompt, items = request.prompt, []
    version = re.match(r"gpt-(\d+)(?:\.(\d+))?", request.model)
    takes_breakpoints = (
        request.provider.name == "openai" and version and (int(version[1]), int(version[2] or 0)) >= (5, 6)
    )
    for index, message in enumerate(prompt.messages):
        items += _items(message)
        if takes_breakpoints and index == prompt.settled - 1 and message.role == "user":  # where the next fold begins
            items[-1]["content"][-1]["prompt_cache_breakpoint"] = {"mode": "explicit"}
    result = {
        "model": request.model,
        "instructions": prompt.system,
        "input": items,
        "tools": [{"type": "function", "strict": False, **vars(tool)} for tool in request.tools],
        "stream": True,
        "store": False,
        "prompt_cache_key": cache_key(prompt),
    }
    reasoning = {"effort": request.effort} if request.effort else {}
    if not request.model.startswith(("gpt-4", "gpt-3")):  # models that do not reason refuse it
        result["include"] = ["reasoning.encrypted_content"]
        reasoning |= {"summary": "auto"} if request.shows_reasoning else {}
    return result | ({"reasoning": reasoning} if reasoning else {})


def _items(message: Message) -> list[dict[str, Any]]:
    content = [{"type": "input_text", "text": message.text}]
    content += [{"type": "input_image", "image_url": image.url, "detail": "auto"} for image in message.images]
    if message.role == "user":
        return [{"role": "user", "content": content}]
    if message.role == "tool":
        output = content if message.images else message.text
        return [{"type": "function_call_output", "call_id": message.call_id, "output": output}]
    if items := replayed(message, "items", "call_id", "function_call"):
        return items
    text = [{"role": "assistant", "content": message.text}] if message.text else []
    calls = [
        {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
        for call in message.calls
    ]
    return text + calls


def read(events: Iterator[dict[str, Any]], tell: Tell) -> Completion:
    items, response, usage, gap = [], None, None, ""
    for event in events:
        if counts := (event.get("response") or {}).get("usage"):
            tell(usage := _usage(counts))
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                tell(gap + event["delta"])
                gap = ""
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                tell(ReasoningDelta(event["delta"]))
            case "response.reasoning_summary_part.done":
                tell(ReasoningDelta("\n\n"))
            case "response.output_item.done":
                items.append(event["item"])
                gap = "\n\n" if _text(event["item"]) else gap
            case "response.completed" | "response.incomplete":
                response = event["response"] | {"status": event["type"].removeprefix("response.")}
            case "response.failed":
                raise explain(None, event["response"].get("error"), {}, "the key")
            case "error":
                raise explain(None, event, {}, "the key")
    if response is None:
        raise ProviderError("The stream ended before the reply did.", retryable=True)
    items = items or response.get("output") or []
    if response.get("error"):
        raise explain(None, response["error"], {}, "the key")
    cut_off = is_cut_off((response.get("incomplete_details") or {}).get("reason") or response["status"])
    messages = [item for item in items if _text(item)]
    if refusal := "".join(part.get("refusal") or "" for item in messages for part in item["content"]):
        raise Declined(one_line(refusal, 400))
    calls = tuple(
        Call(item["call_id"], item["name"], item["arguments"]) for item in items if item["type"] == "function_call"
    )
    answers = [item for item in messages if item.get("phase") != "commentary"]
    if messages and not (answers or calls or cut_off):
        raise Flawed("It was only commentary, with no call and no final answer.")
    text = "\n\n".join(map(_text, messages if calls or cut_off else answers))
    # Reasoning without its encrypted content could only be looked up on the server, which has not kept it.
    can_replay = all(item.get("encrypted_content") for item in items if item["type"] == "reasoning")
    replay = {"items": items} if can_replay else None
    return Completion(text, calls, usage, cut_off, replay)


def _text(item: dict[str, Any]) -> str:
    parts = item.get("content") or [] if item["type"] == "message" else []
    return "".join(part.get("text") or part.get("refusal") or "" for part in parts)


def _usage(counts: dict[str, Any]) -> Usage:
    details = counts.get("input_tokens_details") or {}
    return Usage(
        counts.get("input_tokens") or 0,
        counts.get("output_tokens") or 0,
        details.get("cached_tokens") or 0,
        details.get("cache_write_tokens") or 0,
    )
