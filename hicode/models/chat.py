"""Builds requests and reads replies in the Chat Completions protocol."""

import hashlib
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from hicode.events import Call, ReasoningDelta, Usage
from hicode.messages import Message
from hicode.models.anthropic import CACHED
from hicode.models.base import Billed, Completion, Declined, ProviderError, Tell
from hicode.models.failures import explain, is_cut_off
from hicode.models.wire import END, Request, arguments_object, cache_key, cache_points
from hicode.text.prompts import notice
from hicode.text.strings import one_line

PATH = "/chat/completions"
# This is the signature that Gemini documents for calls that it did not make itself.
UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
REASONING_FIELDS = ("reasoning_content", "reasoning")  # each goes back under the name that it came with
Content = str | list[dict[str, Any]]


def body(request: Request) -> dict[str, Any]:
    provider = request.provider
    result: dict[str, Any] = {"model": request.model, "messages": _messages(request), "stream": True}
    if request.tools:
        result["tools"] = [{"type": "function", "function": vars(tool)} for tool in request.tools]
    if request.schema:
        result["response_format"] = {"type": "json_schema", "json_schema": {"name": "reply", "schema": request.schema}}
    if not provider.no_stream_options:
        result["stream_options"] = {"include_usage": True}
    if provider.takes_cache_key:
        result["prompt_cache_key"] = cache_key(request.prompt)
    # With no limit, a confused local model writes until the window is full, and a router holds the most against credit.
    if (provider.owner or provider.is_router) and request.prompt.reply_tokens:
        result["max_tokens"] = request.prompt.reply_tokens
    if request.effort:
        result |= (
            {"reasoning": {"effort": request.effort}} if provider.is_router else {"reasoning_effort": request.effort}
        )
    return result


def read(events: Iterator[dict[str, Any]], tell: Tell) -> Completion:
    text, usage, has_ended, is_refusal = "", None, False, False
    finishes: dict[str, str] = {}  # each reason, with the one that a router had from upstream
    calls: list[dict[str, Any]] = []
    replay: dict[str, Any] = {}
    for chunk in events:
        has_ended = chunk is END
        if chunk.get("usage"):
            tell(usage := _usage(chunk["usage"]))
        for choice in chunk.get("choices") or []:
            if choice.get("error"):
                raise explain(None, choice["error"], {}, "the key")
            delta = choice.get("delta") or choice.get("message") or {}
            is_refusal |= bool(delta.get("refusal"))
            if thought := _thought_in(delta):
                tell(ReasoningDelta(thought))
            if piece := _text(delta.get("content") or delta.get("refusal") or ""):
                text += piece
                tell(piece)
            for field in REASONING_FIELDS:
                if delta.get(field) and isinstance(delta[field], str):
                    replay[field] = replay.get(field, "") + delta[field]
            for part in delta["content"] if isinstance(delta.get("content"), list) else []:
                if part.get("type") == "thinking":
                    so_far = replay.get("thinking_chunk", {})
                    thought = _text(so_far.get("thinking", "")) + _text(part.get("thinking") or "")
                    replay["thinking_chunk"] = so_far | part | {"thinking": [_text_part(thought, False)]}
            for detail in delta.get("reasoning_details") or []:
                _add_reasoning_part(replay.setdefault("reasoning_details", []), detail)
            for part in delta.get("tool_calls") or []:
                _add_call_part(calls, part)
            if (finish := choice.get("finish_reason")) and finish != "null":
                finishes[finish] = choice.get("native_finish_reason") or ""
    cut_off = sum(is_cut_off(*each) for each in finishes.items()) > 0
    if is_refusal:
        raise Declined(one_line(text, 400))
    if not (finishes or (has_ended and usage)) or ("tool_calls" in finishes and not calls):
        raise ProviderError("The stream ended before the reply did.", retryable=True)
    if any(extras := [call.get("extra_content") for call in calls]):
        replay["extra_content"] = extras
    made = tuple(Call(call["id"], call["name"], call["arguments"]) for call in calls)
    thinking = replay.get("reasoning_content") or replay.get("reasoning", "")
    if "reasoning_details" in replay or "reasoning_content" in replay:  # "reasoning" then only repeats them
        replay.pop("reasoning", None)
    return Completion(text, made, usage, cut_off, replay or None, thinking)


def _thought_in(delta: dict[str, Any]) -> str:
    """Returns a delta's reasoning once, though a service may repeat it in several fields."""
    parts = delta["content"] if isinstance(delta.get("content"), list) else []
    plain = (delta[field] for field in REASONING_FIELDS if delta.get(field) and isinstance(delta[field], str))
    return next(plain, "".join(_text(part.get("thinking") or "") for part in parts))


def _add_reasoning_part(details: list[dict[str, Any]], part: dict[str, Any]) -> None:
    """Adds a streamed part to its block of reasoning. A block's signature comes with its last part."""
    field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(part.get("type", ""))
    last = details[-1] if details else {}
    if field and not last.get("signature") and all(last.get(key) == part.get(key) for key in ("type", "index")):
        last |= {key: value for key, value in part.items() if value} | {
            field: (last.get(field) or "") + (part.get(field) or "")
        }
    else:
        details.append(dict(part))


def _text(content: Any) -> str:
    return content if isinstance(content, str) else "".join(part.get("text") or "" for part in content)


def _add_call_part(calls: list[dict[str, Any]], part: dict[str, Any]) -> None:
    """Adds a streamed part to the tool call with the same index.

    Some servers leave the index out or repeat it, so a new id starts a new call.
    """
    function, index, identifier = part.get("function") or {}, part.get("index"), part.get("id")
    call = next((each for each in reversed(calls) if index is None or each["index"] == index), None)
    is_another = identifier != call["id"] if call and identifier else index is None
    if call is None or (is_another and function.get("name") and call["name"]):
        calls.append(call := {"index": index, "id": "", "name": "", "arguments": ""})
    call["id"] = call["id"] or identifier or ""
    call["name"] = call["name"] or function.get("name") or ""
    if part.get("extra_content"):
        call["extra_content"] = part["extra_content"]
    arguments = function.get("arguments") or ""
    call["arguments"] += arguments if isinstance(arguments, str) else json.dumps(arguments)


def _usage(usage: dict[str, Any]) -> Usage:
    details = usage.get("prompt_tokens_details") or {}
    read_in, written, total = (usage.get(f"{kind}_tokens") or 0 for kind in ("prompt", "completion", "total"))
    cached = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0
    cached = cached or usage.get("cache_read_input_tokens") or 0
    stored = details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens") or 0
    # Some gateways count as Claude does, leaving the cache out of the prompt's tokens.
    if read_in < cached + stored or total == read_in + written + cached + stored:
        read_in += cached + stored
    counts = read_in, max(written, total - read_in), cached, stored  # Gemini's thinking is only in the total
    charges = [usage.get("cost")]
    if usage.get("is_byok"):  # with the user's own key, `cost` is only the router's fee
        charges.append((usage.get("cost_details") or {}).get("upstream_inference_cost"))
    known = [each for each in charges if isinstance(each, int | float) and 0 <= each < math.inf]
    return Billed(*counts, float(sum(known))) if known == charges else Usage(*counts)


def _messages(request: Request) -> list[dict[str, Any]]:
    prompt, provider = request.prompt, request.provider
    is_claude = provider.serves_claude(request.model)
    is_marked = is_claude and "cache_control" not in request.refused  # Claude caches only what is marked
    points = cache_points(prompt)
    result: list[dict[str, Any]] = [
        {"role": "system", "content": [_text_part(prompt.system, True)] if is_marked else prompt.system}
    ]
    for index, message in _with_images_after_results(prompt.messages):
        entry = _message(message, request, is_claude)
        if message.images or (is_marked and message.role != "assistant"):
            entry["content"] = [_text_part(message.text, is_marked and index in points)]
            entry["content"] += [{"type": "image_url", "image_url": {"url": image.url}} for image in message.images]
        if message.role == "user" and result[-1]["role"] == "tool" and provider.no_user_after_tool:
            result.append({"role": "assistant", "content": "I have seen the results."})
        if message.role == "user" and result[-1]["role"] == "user":  # many chat templates insist that roles alternate
            result[-1]["content"] = _joined(result[-1]["content"], entry["content"])
        else:
            result.append(entry)
    return result


def _with_images_after_results(messages: Sequence[Message]) -> Iterator[tuple[int | None, Message]]:
    """Yields each message with its index, moving the images of tool results into user messages after them.

    A tool's message holds only text, and nothing may come between two results.
    """
    waiting: list[Message] = []
    for index, message in enumerate(messages):
        if message.role == "tool" and message.images:
            names = ", ".join(picture.name for picture in message.pictures)
            waiting.append(Message("user", notice("pictures-of-a-result", names=names), images=message.images))
            message = replace(message, images=())
        yield index, message
        if index + 1 == len(messages) or messages[index + 1].role != "tool":
            yield from ((None, each) for each in waiting)
            waiting = []


def _joined(first: Content, second: Content) -> Content:
    if isinstance(first, str) and isinstance(second, str):
        return f"{first}\n\n{second}"
    return [part for each in (first, second) for part in ([_text_part(each, False)] if isinstance(each, str) else each)]


def _text_part(text: str, cached: bool) -> dict[str, Any]:
    return {"type": "text", "text": text} | (CACHED if cached else {})


def _message(message: Message, request: Request, is_claude: bool) -> dict[str, Any]:
    provider, replay = request.provider, message.replay or {}

    def provider_id(call_id: str) -> str:
        return hashlib.sha256(call_id.encode()).hexdigest()[:9] if provider.nine_character_ids else call_id

    result: dict[str, Any] = {"role": message.role, "content": message.text}
    if message.role == "tool":
        result["tool_call_id"] = provider_id(message.call_id)
    if "reasoning_details" in replay and not (is_claude and message.displaced):
        result["reasoning_details"] = replay["reasoning_details"]
    if message.role == "assistant" and provider.always_reasoning_content:
        result["reasoning_content"] = replay.get("reasoning_content", "")
    if message.calls:
        result |= {field: replay[field] for field in REASONING_FIELDS if field in replay}
    if "thinking_chunk" in replay:
        result["content"] = [replay["thinking_chunk"], *([_text_part(message.text, False)] if message.text else [])]
    extras = replay.get("extra_content") or ([UNSIGNED] if provider.thought_signatures else [])
    for index, call in enumerate(message.calls):
        function = {"name": call.name, "arguments": _as_valid_json(call.arguments)}
        extra = {"extra_content": extras[index]} if index < len(extras) and extras[index] else {}
        result.setdefault("tool_calls", []).append(
            {"id": provider_id(call.id), "type": "function", "function": function, **extra}
        )
    return result


def _as_valid_json(arguments: str) -> str:
    return json.dumps(arguments_object(arguments), ensure_ascii=False)
