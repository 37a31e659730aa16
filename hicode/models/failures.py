"""Sorts a service's errors and finish reasons into a few kinds, whoever has wrapped them.

A reply is good only if it is known to be. An error that is of no kind here is retried if its status says that it may
pass, and is otherwise final.
"""

import contextlib
import json
import re
import time
from collections.abc import Iterator, Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from hicode.models.base import Declined, Final, Flawed, Overflow, ProviderError, RefusedSetting, StaleReasoning
from hicode.text.strings import one_line

_WHOLE = {"stop", "tool_calls", "function_call", "end_turn", "tool_use", "stop_sequence", "eos", "eos_token", "end"}
_WHOLE |= {"complete", "completed", "tool_call"}
_CUT_OFF = {"length", "model_length", "max_tokens", "max_output_tokens", "pause_turn"}
_BROKEN_OFF = {"error", "network_error", "insufficient_system_resource", "abort", "aborted", "cancelled", "failed"}

# What a request can do without or change, by the words that refuse it.
SETTINGS = {
    "api": r"/v1/responses",
    "max_tokens": r"can only afford \d|max_(output_|completion_)?tokens\b|max(imum)? (output )?tokens you requested",
    "effort": r"effort\b|between_tools|thinking\.type\W+disabled|thinking.level|(valid|supported) levels"
    r"|(reasoning|thinking) (is mandatory|can(no|')t be (disabled|turned off))"
    r"|['\"](none|minimal|xhigh|max)['\"] is not supported|not support ['\"](none|minimal|xhigh|max)['\"]",
    "include": r"encrypted content is not supported",
    "thinking": r"adaptive thinking is not supported|thinking\.\S*(type|display)|anthropic-beta",
    "stream_options": r"stream_options",
    "cache_control": r"cache_control",
    "prompt_cache_key": r"prompt_cache_key",
    "tools": r"(not|n't) support(ed)? (for )?tool|tools? .*not support|--jinja|enable-auto-tool-choice",
}
# The first row that matches holds: the advice at the end of an error often names a setting that is not at fault.
_KINDS: dict[type[ProviderError], str] = {
    Flawed: r"tool_use_failed|output_parse_failed|malformed_(function|tool)_call|unexpected_tool_call"
    r"|too_many_tool_calls|tool call validation failed"
    r"|(error parsing|failed to parse) tool call(?! arguments as json)|invalid sequence as part of tooluse",
    Overflow: r"context.(length|window|size|limit).{0,20}(exceed|overflow)|max(imum)? (context|prompt|model) length"
    r"|(exceed\w*|greater than|longer than) [^.]{0,40}(context.(size|window|length|limit)|input length)"
    r"|exceed\w* [^.]{0,30}(?<!output )(?<!daily )(?<!monthly )token limit"
    r"|(prompt|input|conversation|context)( is)?.too.(long|large)|input tokens? (count.*)?exceed|context length of only"
    r"|too many (input |prompt )?tokens(?!,? (per|please wait))|reduce the length of the (messages|prompt)"
    r"|range of input length|tokens \+ .max_new_tokens",
    StaleReasoning: r"signature|thinking\W+blocks?\b|bound to a different|encrypted.content(?! is not supported)"
    r"|'reasoning' (item|was provided without)",
    Declined: r"content.(filter|policy|management policy)"
    r"|^(image_)?(refusal|safety|recitation|sensitive|blocklist|spii)$"
    r"|prohibited_content|guardrail_intervened|(was|been) flagged",
    RefusedSetting: "|".join(SETTINGS.values()),
}
_WINDOW = re.compile(
    r"(?:(?:context|prompt) (?:length|size|window) (?:is |of (?:only )?|\()|limit(?: of|:) |model length of "
    r"|tokens allowed \(?|> |n_ctx: |model with )(\d{1,3}(?:,\d{3})+|\d{4,})"
)
_ALLOWANCE = re.compile(r"\blimit:? (\d+)\b.*?\brequested:? ~?(\d+)", re.I)
_OUT_OF_CREDIT = re.compile(r"insufficient_quota|spend(ing)?[_ ]limit|billing_hard_limit|credit balance", re.I)
_REFUSED_REQUEST = re.compile(r"invalid_request|invalid_prompt|authentication|permission|not_found|policy")
_SPAN = r"(\d+(?:\.\d+)?) ?(ms|milli|s|m|h)[a-z]*"
_WAIT = re.compile(rf"(?:retryDelay:|(?:try|retry)(?: again)? (?:in|after)|wait)(?: about)? ((?:{_SPAN} ?)+)", re.I)
_SECONDS = {"ms": 0.001, "milli": 0.001, "s": 1, "m": 60, "h": 3600}
_REASON_KEYS = ("", "message", "msg", "detail", "error", "raw")
_ECHO_KEYS = ("failed_generation", "input", "flagged_input", "previous_errors", "usage", "choices")  # not the reason


def is_cut_off(finish: str, upstream: str = "") -> bool:
    """Returns whether a reply reached its length limit, and raises unless it did that or is known to be whole.

    `upstream` is the reason that a router was given, which counts only if it is known to be bad.
    """
    reason = finish.lower()
    if reason in _CUT_OFF or upstream.lower() in _CUT_OFF:
        return True
    kind = _kind(upstream) or _kind(reason)
    said = one_line(upstream if _kind(upstream) else finish, 200)
    if kind is Overflow:
        raise Overflow(f"The reply ended in {said}", None)
    if kind is Declined:
        raise Declined(said)
    if kind is None and reason in _WHOLE:
        return False
    if kind is None and reason in _BROKEN_OFF:
        raise ProviderError(f"The service broke off its reply ({said}).", retryable=True)
    raise Flawed(f"It ended in {said}.")


def explain(status: int | None, body: Any, headers: Mapping[str, str], key_variable: str) -> ProviderError:
    """Turns a service's error into one of its kind. `status` is None for an error that arrived inside a stream."""
    fields = list(_fields(body))
    words = "; ".join(f"{key}: {value}" for key, value in fields)
    codes = (value for key, value in fields if key in ("code", "status_code") and re.fullmatch(r"[45]\d\d", value))
    status = status or int(next(codes, 0)) or (429 if re.search("rate.limit", words, re.I) else None)
    reasons = dict.fromkeys(value for key, value in fields if key in _REASON_KEYS)
    said = one_line(": ".join(reasons) or words or "no reason given", 600)
    message = f"{said} (HTTP {status})" if status else said
    kind = None if status in (401, 429) else _kind(words)

    if kind is Flawed:
        return Flawed(said)
    if kind is Declined:
        return Declined(message)
    if window := _outgrown_allowance(words):
        return Overflow(message, window)
    if kind is Overflow:
        named = _WINDOW.search(words)
        return Overflow(message, int(named[1].replace(",", "")) if named else None)
    if status == 413 or re.search(r"request.too.large(?!.*output tokens per)", words, re.I):  # pictures may be why
        return Overflow(message, None).refusing(said, status)
    if status in (401, 403):
        return Final(f"The service refused the key: {message}. Check {key_variable}.")
    if status == 402 or _OUT_OF_CREDIT.search(words):
        message = f"The account is out of credit: {message}."
        return RefusedSetting(message).naming(_settings(words)) if kind is RefusedSetting else Final(message)

    way_out = " Check the model's name, and that --base-url is whole (most end in /v1)." if status == 404 else ""
    may_pass = status in (408, 409, 429) or status >= 500 if status else not _REFUSED_REQUEST.search(words)
    error = (kind or ProviderError)(f"{message}.{way_out}", may_pass, _retry_after(headers, words))
    if isinstance(error, RefusedSetting):
        error.naming(_settings(words))
    return error if status == 429 else error.refusing(said, status)


def _kind(words: str) -> type[ProviderError] | None:
    return next((kind for kind, pattern in _KINDS.items() if re.search(pattern, words, re.I)), None)


def _settings(words: str) -> set[str]:
    return {name for name, pattern in SETTINGS.items() if re.search(pattern, words, re.I)}


def _fields(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Yields each plain value in an error with its key, also from the errors that a gateway quotes as JSON text."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with contextlib.suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, dict):
        for name, each in value.items():
            yield from () if name in _ECHO_KEYS else _fields(each, name)
    elif isinstance(value, list):
        for each in value:
            yield from _fields(each, key)
    elif value not in (None, ""):
        yield key, str(value)


def _outgrown_allowance(words: str) -> int | None:
    """Returns a rate limit's tokens if this one prompt has more, so that no wait would help."""
    found = _ALLOWANCE.search(words.replace(",", ""))
    if not found or re.search("output tokens per|requests per", words, re.I):
        return None
    return int(found[1]) if int(found[2]) > int(found[1]) else None


def _retry_after(headers: Mapping[str, str], words: str) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with contextlib.suppress(KeyError, ValueError):
            return max(0.0, float(headers[name]) * unit)
    with contextlib.suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    if not (told := _WAIT.search(words)):
        return None
    return sum(float(count) * _SECONDS[unit] for count, unit in re.findall(_SPAN, told[1].lower()))
