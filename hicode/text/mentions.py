"""Finds `@path` in what a user wrote, as people type paths and as terminals paste them."""

import contextlib
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

LONGEST_PATH = 1024
MOST_SUFFIXES = 3  # within one path
_START = re.compile(r"(?<![A-Za-z0-9_@/.-])@(?=\S)")  # the @ of an address or of logo@2x.png starts no path
_QUOTED_TEXT = re.compile(r'^ *```.*?^ *```|<attached name="(?P<name>[^\n]*)">\n.*?\n</attached>', re.S | re.M)
_WORD = re.compile(r""""([^"\n]+)"|'([^'\n]+)'|((?:\\.|\S)+)""")
_LINES = re.compile(r"(?::|#L?)([1-9]\d{0,8})(?:[-:]L?(\d{1,9}))?")
_PATH_END = re.compile(r"""(?=[,;:#!?)\]}>`'"*]|[^\0-\x7f]|\.+(?!\w))|\Z""")


class Mention(NamedTuple):
    path: str
    first: int = 1
    lines: int | None = None  # all of them


def mentioned_files(text: str, exists: Callable[[str], bool]) -> list[Mention]:
    """Returns each mentioned path that exists, once, with any lines that follow it as in `a.py:5-9` or `a.py#L5`.

    Blocks of code and attached documents are not searched, and what an editor has attached is not named again.
    """
    attached = {found["name"] for found in _QUOTED_TEXT.finditer(text)}
    text, mentions = _QUOTED_TEXT.sub("", text), []
    for start in _START.finditer(text):
        word = _WORD.match(text, start.end(), start.end() + LONGEST_PATH)
        assert word
        written = word[1] or word[2] or re.sub(r"\\(.)", r"\1", word[3])
        # Punctuation may be the sentence's or the name's, so the longest name that exists wins.
        paths = (written[: end.start()] for end in reversed(list(_PATH_END.finditer(written))))
        path = next((each for each in paths if re.search(r"\w", each) and exists(each)), "")
        lines = _LINES.match(written, len(path))
        if path and attached.isdisjoint([written, path + (lines[0] if lines else "")]):
            first = int(lines[1]) if lines else 1
            mentions.append(Mention(path, first, max(1, int(lines[2] or first) - first + 1) if lines else None))
    return list(dict.fromkeys(mentions))


def as_mention(path: str) -> str:
    """Writes a path so that it is found again as one mention."""
    return f'@"{path}"' if re.search(r"[\s\\]", path) else f"@{path}"


def mentioned(text: str, suffixes: Sequence[str], exists: Callable[[str], bool]) -> list[str]:
    """Returns each mentioned path that has one of these suffixes, once.

    One that does not exist counts only if it is plainly a path.
    """
    ending = re.compile(rf"(?:{'|'.join(map(re.escape, suffixes))})(?![A-Za-z0-9_]|\.[A-Za-z0-9])['\"]?", re.IGNORECASE)
    paths = []
    for start in _START.finditer(text):
        line = re.split(r"\n|\s@\S", text[start.end() : start.end() + LONGEST_PATH], maxsplit=1)[0]
        written = [line[: end.end()] for end in islice(ending.finditer(line), MOST_SUFFIXES)]
        # Tab and the user's shell both leave spaces bare, so only the disk can tell where such a path ends.
        bare = (each.strip("'\"") for each in written)
        plain = [path for each in written for path in _as_one_word(each)]
        paths.append(next(filter(exists, [*plain, *bare]), plain[0] if plain else ""))
    return list(dict.fromkeys(filter(None, paths)))


def _as_one_word(written: str) -> Iterator[str]:
    with contextlib.suppress(ValueError):
        if len(words := shlex.split(written)) == 1:
            yield words[0]
