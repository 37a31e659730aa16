"""Parses a settings file of Claude Code's. The file is another program's, so it stops hicode only where it must."""

import json
import re
from pathlib import Path
from typing import Any, get_args

from hicode.customs import Effect
from hicode.errors import UsageError
from hicode.text.files import read_leniently

_STRING = r'"(?:[^"\\]|\\.)*"'
_COMMENT = r"//[^\n]*|/\*.*?\*/"
_LAST_COMMA = r",(?=\s*[]}])"
_RESTRICTS = re.compile(r"\b(deny|ask|PreToolUse)\b")


class Unusable(Exception):
    """The file cannot be used, and plainly forbids nothing."""


def read_settings(path: Path) -> dict[str, Any]:
    """Raises UsageError for a malformed file that may forbid something, and Unusable for any other."""
    if not path.is_file():
        raise Unusable("It is not a file.")
    text = read_leniently(path)
    try:
        return _parsed(text)
    except (ValueError, RecursionError) as error:
        if not _RESTRICTS.search(text.replace("\0", "")):  # UTF-16 has a NUL after each letter
            raise Unusable(f"It is malformed: {error}.") from None
        raise UsageError(
            f"{path} cannot be used: {error}. It may hold deny rules, so hicode does not start without it. "
            "Mend it, or move it away."
        ) from None


def _parsed(text: str) -> dict[str, Any]:
    strict = _blanked(_LAST_COMMA, _blanked(_COMMENT, text))
    document = json.loads(strict.rstrip() or "{}", object_pairs_hook=_without_loss)
    if not (isinstance(document, dict) and isinstance(rules := document.get("permissions") or {}, dict)):
        raise ValueError('it should hold {"permissions": {"deny": […]}}')
    for effect in get_args(Effect):
        if not isinstance(rules.get(effect) or [], list):
            raise ValueError(f"permissions.{effect} should be a list")
    return document


def _blanked(pattern: str, text: str) -> str:
    """Puts spaces where the pattern matches outside strings, so that an error still has the right line and column."""
    return re.sub(f"({_STRING})|{pattern}", lambda found: found[1] or re.sub(r"\S", " ", found[0]), text, flags=re.S)


def _without_loss(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Makes an object of JSON's pairs. A key that comes twice, as after a merge, keeps the rules of both."""
    table: dict[str, Any] = {}
    for key, value in pairs:
        if isinstance(earlier := table.get(key), list) and isinstance(value, list):
            value = earlier + value
        elif isinstance(earlier, dict) and isinstance(value, dict):
            value = _without_loss([*earlier.items(), *value.items()])
        elif isinstance(earlier, list | dict):
            raise ValueError(f"{key} is set twice")
        table[key] = value
    return table
