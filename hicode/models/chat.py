"""The Chat Completions wire."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from hicode.events import Call, Usage
from hicode.messages import Message, Prompt, ToolSpec
from hicode.models import prices
from hicode.models.base import Completion, ProviderError
from hicode.models.endpoint import Endpoint
from hicode.models.transport import Transport


class ChatModel:
    def __init__(self, endpoint: Endpoint) -> None:
        self.name = endpoint.model
        self._transport = Transport(endpoint)

    def load(self) -> None:
        self._transport.load()

    def window(self) -> int | None:
        return prices.window(self.name, None)

    def cost(self, usage: Usage) -> float | None:
        return prices.cost(self.name, None, usage)

    def complete(self, prompt: Prompt, tools: Sequence[ToolSpec], on_text: Callable[[str], None]) -> Completion:
        body = {
            "model": self.name,
            "messages": _messages(prompt),
            "tools": [{"type": "function", "function": vars(tool)} for tool in tools],
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        text, finish, usage = "", None, None
        calls: list[dict[str, Any]] = []
        for chunk in self._transport.stream("/chat/completions", body):
            usage = _usage(chunk["usage"]) if chunk.get("usage") else usage
            for choice in chunk.get("choices") or []:
                delta = choice.get("delta") or choice.get("message") or {}
                if piece := _text(delta.get("content") or delta.get("refusal") or ""):
                    text += piece
                    on_text(piece)
                for part in delta.get("tool_calls") or []:
                    _accumulate(calls, part)
                finish = choice.get("finish_reason") or finish
        if finish in (None, "error") or (finish == "tool_calls" and not calls):
            raise ProviderError("The stream ended before the reply did.", retryable=True)
        if finish == "content_filter":
            raise ProviderError("The service's content filter stopped the reply.")
        made = tuple(Call(call["id"], call["name"], call["arguments"]) for call in calls)
        return Completion(text, made, usage, cut_off=finish in ("length", "model_length"))


def _text(content: Any) -> str:
    return content if isinstance(content, str) else "".join(part.get("text") or "" for part in content)


def _accumulate(calls: list[dict[str, Any]], part: dict[str, Any]) -> None:
    """Parts belong together by index; but some servers leave it out or repeat it, so a new id starts a new call."""
    function, index, identifier = part.get("function") or {}, part.get("index"), part.get("id")
    call = next((each for each in reversed(calls) if index is None or each["index"] == index), None)
    is_another = identifier != call["id"] if call and identifier else index is None
    if call is None or (is_another and function.get("name") and call["name"]):
        calls.append(call := {"index": index, "id": "", "name": "", "arguments": ""})
    call["id"] = call["id"] or identifier or ""
    call["name"] = call["name"] or function.get("name") or ""
    arguments = function.get("arguments") or ""
    call["arguments"] += arguments if isinstance(arguments, str) else json.dumps(arguments)


def _usage(usage: dict[str, Any]) -> Usage:
    details = usage.get("prompt_tokens_details") or {}
    return Usage(
        usage.get("prompt_tokens") or 0,
        usage.get("completion_tokens") or 0,
        details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0,
        details.get("cache_write_tokens") or 0,
    )


def _messages(prompt: Prompt) -> list[dict[str, Any]]:
    result: list[dict[str, Any]] = [{"role": "system", "content": prompt.system}]
    for message in prompt.messages:
        if message.role == "user" and result[-1]["role"] == "user":  # many chat templates insist that roles alternate
            result[-1]["content"] += "\n\n" + message.text
        else:
            result.append(_message(message))
    return result


def _message(message: Message) -> dict[str, Any]:
    result: dict[str, Any] = {"role": message.role, "content": message.text}
    if message.role == "tool":
        result["tool_call_id"] = message.call_id
    if message.calls:
        result["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": _valid(call.arguments)}}
            for call in message.calls
        ]
    return result


def _valid(arguments: str) -> str:
    """Servers parse the calls in the history, and fail on broken ones."""
    try:
        return arguments if isinstance(json.loads(arguments), dict) else "{}"
    except (ValueError, RecursionError):
        return "{}"
