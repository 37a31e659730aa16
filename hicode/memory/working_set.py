"""The code that is carried across a fold."""

import re
from collections.abc import Callable, Sequence

from hicode.events import Span
from hicode.memory.history import History
from hicode.memory.names import mentioned_by, names_in

# Gives a file's lines as they are now; none if it cannot be read.
Reader = Callable[[str], Sequence[str]]
STEPS_BACK = 40
MIND_STEPS = 4
BLOCK_LINES = 20
NARROW_LINES = 40
DECAY = 0.85
EDIT_WEIGHT = 4  # code that was edited once tends to be edited again
LEAST_SCORE = 0.3
LONGEST_LINE = 400
WHOLE_FILE = 10**9


class _Files(dict[str, Sequence[str]]):
    def __init__(self, read: Reader) -> None:
        self._read = read

    def __missing__(self, path: str) -> Sequence[str]:
        return self.setdefault(path, self._read(path))


def parse_span(text: str) -> Span:
    if found := re.fullmatch(r"(.+?):\s*L?(\d{1,9})(?:\s*[-:]\s*L?(\d{1,9}))?", text.strip()):
        first, last = sorted((int(found[2]), int(found[3] or found[2])))
        return Span(found[1], max(first, 1), last)
    return Span(text.strip(), 1, WHOLE_FILE)


def carry(history: History, keep: Sequence[Span], read: Reader, characters: int) -> str:
    """The ranges that the model named, or else the best of those read or edited lately, as far as they fit."""
    files = _Files(read)
    chosen: dict[str, set[int]] = {}
    for span in keep or _ranked(history, files):
        lines, taken = files[span.path], chosen.setdefault(span.path, set())
        for number in range(span.first, min(span.last, len(lines)) + 1):
            if number not in taken:
                if (characters := characters - len(_cut(lines[number - 1])) - 1) < 0:
                    break
                taken.add(number)
        if characters < 0:
            break
    parts = [
        "\n".join([f"# {Span(path, first, last)}", *map(_cut, files[path][first - 1 : last])])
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


def _ranked(history: History, files: _Files) -> list[Span]:
    """Blocks of lines, best first: recent ones, from narrow reads, with names that the model has been mentioning."""
    live = history.in_memory()
    steps = [step for step in history.steps[history.turn_start :][-STEPS_BACK:] if step.subgoal in live]
    on_its_mind = {name for step in steps[-MIND_STEPS:] if step.reply for name in mentioned_by(step.reply)}
    scores: dict[Span, float] = {}
    for age, step in enumerate(reversed(steps[:-1])):  # the latest step stays in the prompt anyway
        for result in step.results:
            for span in result.read + result.edited:
                lines = files[span.path]
                last = min(span.last, len(lines))
                weight = (
                    DECAY**age
                    * (EDIT_WEIGHT if span in result.edited else 1)
                    / max(1, (last - span.first) / NARROW_LINES)
                )
                for first in range(span.first, last + 1, BLOCK_LINES):
                    block = Span(span.path, first, min(last, first + BLOCK_LINES - 1))
                    shared = len(on_its_mind.intersection(names_in("\n".join(lines[first - 1 : block.last]))))
                    scores[block] = scores.get(block, 0) + weight * (1 + shared)
    return sorted((block for block in scores if scores[block] >= LEAST_SCORE), key=lambda block: -scores[block])
