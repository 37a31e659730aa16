"""The index of paths and identifiers that came up in a subgoal."""

import math
import re
from collections import Counter

from hicode.events import Notice, Reply, ToolResult
from hicode.memory.history import Subgoal

_PATH = r"(?<![\w/.-])/?(?:[\w.-]{1,80}/){0,20}[\w-]{1,80}\.[a-z]{1,4}\b(?![(.])"
_IDENTIFIER = r"\b(?:_*[A-Za-z][A-Za-z\d]*_\w+|_\w{3,}|[A-Za-z][a-z\d]+[A-Z]\w*|[A-Z]{2,}[a-z]\w+)"
_NAME = re.compile(f"{_PATH}|{_IDENTIFIER}")
_DEFINITION = re.compile(r"\b(?:def|class|fn|func|function|struct|enum|trait|interface|type) +(\w+)")


def names_in(text: str) -> list[str]:
    return _NAME.findall(text)


def mentioned_by(reply: Reply) -> list[str]:
    arguments = " ".join(call.arguments for call in reply.calls)
    return names_in(reply.text + " " + re.sub(r"\\[nt\"]", " ", arguments))


def index(subgoal: Subgoal, known: str, characters: int) -> tuple[tuple[int, tuple[str, ...]], ...]:
    """The names most likely to be wanted again that `known` lacks, each under the step that first had it."""
    first_seen: dict[str, int] = {}
    weights: dict[str, float] = {}
    step = max(min(subgoal.steps, default=1) - 1, 0)
    for event in subgoal.events:
        if isinstance(event, Reply):
            step, weight = event.step, 4.0  # what the model itself mentions is what it cares about
            mentions, defined = Counter(mentioned_by(event)), set()
        elif isinstance(event, ToolResult | Notice):
            step, weight = getattr(event, "step", step), 1.0
            mentions, defined = Counter(names_in(event.text)), set(_DEFINITION.findall(event.text))
        else:
            continue
        weight /= 1 + len(mentions) / 50  # one name among hundreds says little
        for name, count in mentions.items():
            first_seen.setdefault(name, step)
            weights[name] = weights.get(name, 0) + weight * (1 + math.log(count) + (name in defined))
    by_step: dict[int, list[str]] = {}
    for name in sorted(weights, key=lambda name: -weights[name] / (len(name) + 10)):
        if len(name) < characters and name not in known:
            characters -= len(name) + 1
            by_step.setdefault(first_seen[name], []).append(name)
    return tuple((step, tuple(names)) for step, names in sorted(by_step.items()))
