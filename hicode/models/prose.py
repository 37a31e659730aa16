"""Finds what is in a reply's text but is no answer: reasoning in tags, and calls that the server did not parse."""

import re
from collections.abc import Sequence

from hicode.events import Activity, ReasoningDelta, Usage
from hicode.messages import ToolSpec
from hicode.models.base import Tell

_CODE = r"```.*?(?:```|\Z)|`[^`\n]+`"  # an answer may quote tags and calls in code
_TAG = "think(?:ing)?"
_THOUGHT = re.compile(
    rf"(?P<code>{_CODE})|<{_TAG}>.*?</{_TAG}>\s*|^[ \t]*<{_TAG}>.*|(?P<end></{_TAG}>\s*)", re.S | re.M
)
_OPENING_THOUGHT = re.compile(rf"\s*<{_TAG}>(.*?)(?:</{_TAG}>|</?[a-z]*\Z|\Z)", re.S)


def without_thinking(text: str) -> str:
    if "think" not in text:
        return text
    kept, position = "", 0
    for found in _THOUGHT.finditer(text):
        # Some templates open the tag themselves, so all before a lone end is reasoning.
        kept = "" if found["end"] else kept + text[position : found.start()] + (found["code"] or "")
        position = found.end()
    return (kept + text[position:]).lstrip("\n")


def hiding_thinking(tell: Tell) -> Tell:
    """Passes a stream on with its reasoning set apart. What may be the start of a tag waits for the next piece."""
    written = shown = thought = ""

    def pass_on(piece: str | Usage | Activity | ReasoningDelta) -> None:
        nonlocal written, shown, thought
        if not isinstance(piece, str):
            return tell(piece)
        written += piece
        if (opening := _OPENING_THOUGHT.match(written)) and len(opening[1]) > len(thought):
            tell(ReasoningDelta(opening[1][len(thought) :]))
            thought = opening[1]
        visible = without_thinking(written)
        before, bracket, rest = visible.rpartition("<")
        if bracket and "thinking".startswith(rest.removeprefix("/")):
            visible = before
        if visible.startswith(shown) and visible != shown:
            tell(visible[len(shown) :])
            shown = visible
        return None

    return pass_on


def looks_like_a_call(text: str, tools: Sequence[ToolSpec]) -> bool:
    """Whether the text holds a tool call that the server did not parse.

    Code counts only as a block that ends the reply: elsewhere it is being talked about.
    """
    text = text.rstrip()
    text = re.sub(_CODE, lambda code: code[0] * (code.end() == len(text) and "\n" in code[0]), text, flags=re.S)
    names = "|".join(re.escape(tool.name) for tool in tools)
    forms = (
        r"^\s*<(\w+:)?(tool_call|tool_use|function_call)s?>|<tool_call>\s*[{<]|<function=[\w.-]+>",
        r"\[TOOL_CALLS\]|<[|｜](tool.calls?|python_tag|DSML)",
        rf'(invoke name="|to=functions\.)({names})\b',
        rf'^[\s\[]*\{{[^\n]{{0,60}}?\s*"(name|tool)"\s*:\s*"({names})"\s*,\s*"(arguments|parameters|args|input)"',
        rf"\A\s*\[?({names})\(\w+=.*\)\]?\Z",
    )
    return any(re.search(form, text, re.M) for form in forms)
