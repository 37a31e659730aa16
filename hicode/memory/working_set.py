"""The code that is carried across a fold."""

import re
from collections.abc import Callable, Iterator, Sequence

from hicode.events import Span
from hicode.memory.history import History
from hicode.text import numbered

# Gives a file's lines as they are now; none if it cannot be read.
Reader = Callable[[str], Sequence[str]]
STEPS_BACK = 40
LONGEST_LINE = 400
WHOLE_FILE = 10**9


def parse_span(text: str) -> Span:
    if found := re.fullmatch(r"(.+?):\s*L?(\d{1,9})(?:\s*[-:]\s*L?(\d{1,9}))?", text.strip()):
        first, last = sorted((int(found[2]), int(found[3] or found[2])))
        return Span(found[1], max(first, 1), last)
    return Span(text.strip(), 1, WHOLE_FILE)


def carry(history: History, keep: Sequence[Span], read: Reader, characters: int) -> str:
    """The ranges that the model named, or else those read or edited last, as far as they fit."""
    files: dict[str, Sequence[str]] = {}
    chosen: dict[str, set[int]] = {}
    for span in keep or _recent(history):
        lines = files[span.path] = files[span.path] if span.path in files else read(span.path)
        taken = chosen.setdefault(span.path, set())
        wanted = [number for number in range(span.first, min(span.last, len(lines)) + 1) if number not in taken]
        sizes = [min(len(lines[number - 1]), LONGEST_LINE) + 5 for number in wanted]
        if not keep and sum(sizes) > characters:  # the top of a long file is seldom the part that matters
            continue
        for number, size in zip(wanted, sizes, strict=True):
            if size > characters:
                break
            characters -= size
            taken.add(number)
    parts = [
        f"{Span(path, first, last)}\n{numbered(map(_cut, files[path][first - 1 : last]), first)}"
        for path, numbers in chosen.items()
        for first, last in runs(numbers)
    ]
    return "<code-kept-in-view>\n" + "\n".join(parts) + "\n</code-kept-in-view>" if parts else ""


def runs(numbers: set[int]) -> list[tuple[int, int]]:
    firsts = sorted(number for number in numbers if number - 1 not in numbers)
    lasts = sorted(number for number in numbers if number + 1 not in numbers)
    return list(zip(firsts, lasts, strict=True))


def _cut(line: str) -> str:
    return line if len(line) <= LONGEST_LINE else line[:LONGEST_LINE] + "[… line cut]"


def _recent(history: History) -> Iterator[Span]:
    """Newest first, within this request. The latest step is left out, since it stays in the prompt."""
    live = history.in_memory()
    for step in reversed(history.steps[max(history.turn_start, len(history.steps) - STEPS_BACK) : -1]):
        if step.subgoal in live:
            for result in reversed(step.results):
                yield from result.edited + result.read
