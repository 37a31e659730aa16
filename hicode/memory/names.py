"""The index of paths and identifiers that came up in a subgoal."""

import re
from collections import Counter

from hicode.events import Notice, Reply, ToolResult
from hicode.memory.history import Subgoal

_PATH = r"(?<![\w/.-])/?(?:[\w.-]{1,80}/){0,20}[\w-]{1,80}\.[a-z]{1,4}\b(?![(.])"
_IDENTIFIER = r"\b(?:_*[A-Za-z][A-Za-z\d]*_\w+|_\w{3,}|[A-Za-z][a-z\d]+[A-Z]\w*|[A-Z]{2,}[a-z]\w+)"
_NAME = re.compile(f"{_PATH}|{_IDENTIFIER}")


def index(subgoal: Subgoal, known: str, characters: int) -> tuple[tuple[int, tuple[str, ...]], ...]:
    """The most mentioned names that fit in `characters` and are not in `known`, under the step that first had them."""
    first_seen: dict[str, int] = {}
    mentions: Counter[str] = Counter()
    step = max(min(subgoal.steps, default=1) - 1, 0)
    for event in subgoal.events:
        if isinstance(event, Reply | ToolResult | Notice):
            step = getattr(event, "step", step)
            for name in _NAME.findall(event.text):
                first_seen.setdefault(name, step)
                mentions[name] += 1
    by_step: dict[int, list[str]] = {}
    visible = set(_NAME.findall(known))
    for name, _ in mentions.most_common():
        if name not in visible and len(name) < characters:
            characters -= len(name) + 1
            by_step.setdefault(first_seen[name], []).append(name)
    return tuple((step, tuple(names)) for step, names in sorted(by_step.items()))
