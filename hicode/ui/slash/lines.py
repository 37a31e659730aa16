"""Tells commands from prose that merely starts like one, as pasted text may."""

import re
from collections.abc import Callable

SHELL = re.compile(r"!(?![!=]|\[(?!\[ )\S)")  # not Markdown's `!!! note` or `![picture](path)`
AS_TEXT = "\\!"  # starts a message whose own first character is "!"
SLASH = re.compile(r"/(?:([\w-]+(?::[\w-]+)*)(?:\s+(.*))?)?\Z", re.DOTALL)  # so /etc/hosts is a path


def looks_like_command(line: str) -> bool:
    return bool(SHELL.match(line) or SLASH.match(line)) or line in ("exit", "quit")


def reads_as_shell(text: str, is_known: Callable[[str], bool]) -> bool:
    """Say whether text starts as a shell command does. `is_known` says whether the shell can run a name."""
    if re.fullmatch(r"([\w-]+( [\w./-]+)?)?", text):  # too short for prose, so a typo gets the shell's own error
        return True
    if re.match(r"""\w+=|[.~]*/|[($`]|(\d*|&)[<>]|(["'])[^\n]*/[^\n]*\2""", text):
        return True
    return is_known(re.sub(r"""["'\\]""", "", re.split(r"[\s;|&<>]", text)[0]))
