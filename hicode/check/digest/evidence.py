"""The sources of evidence on where a fault is. Each scores lines from 0 to 1, and says why."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hicode.check.digest.failures import Failure
from hicode.check.digest.sources import Place, ProjectFiles, is_test
from hicode.check.watching import Lines, Trace

OUTER_FRAME = 0.6  # of the score of the frame inside it
EARLIER_STATEMENT = 0.5  # for a line that ran before the statement at which its test failed
_FILE_OR_HUNK = re.compile(r"(?m)^\+\+\+ b/(.*?)\t?$|^@@ \S+ \+(\d+).*\n((?:[-+ \\].*\n)*)")


class Lead(NamedTuple):
    place: Place
    score: float
    why: str


def in_traceback(failure: Failure) -> Iterator[Lead]:
    for depth, place in enumerate(failure.frames):
        yield Lead(place, OUTER_FRAME**depth, "in the traceback" if depth else "where it fails")
    for place in failure.mentions:
        yield Lead(place, OUTER_FRAME, "named in the error")


def executed(traces: Sequence[Trace]) -> Iterator[Lead]:
    """Scores the lines that failing tests ran by Ochiai's formula: the fewer passing tests ran one, the higher."""
    failing = [trace for trace in traces if trace.failed]
    bad = Counter(place for trace in failing for place in _places(trace.lines) if not is_test(place.path))
    good = Counter(place for trace in traces if not trace.failed for place in _places(trace.lines))
    at_the_end = {place for trace in failing for place in _places(trace.last or trace.lines)}
    scores = {
        place: count / math.sqrt(count + good[place]) * (1 if place in at_the_end else EARLIER_STATEMENT)
        for place, count in bad.items()
    }
    best, passing = max(scores.values(), default=1), len(traces) - len(failing)
    for place, score in scores.items():
        others = f", and in {good[place] or 'none'} of {passing} passing nearby" if passing else ""
        yield Lead(place, score / best, f"ran in the failing test{others}")


def changed(sources: ProjectFiles) -> Iterator[Lead]:
    """Scores the lines that differ from the last commit."""
    path = ""
    for name, start, hunk in _FILE_OR_HUNK.findall(sources.diff):
        path = name or path
        if start and path in sources.code and not is_test(path):
            marks = "".join(re.findall(r"(?m)^[-+ ]", hunk))
            for change in re.finditer(r"[-+]+", marks):
                first = int(start) + len(marks[: change.start()].replace("-", ""))
                for line in range(first, first + change[0].count("+")) or [first - 1]:
                    yield Lead(Place(path, line), 1, "changed since the last commit")


def _places(lines: Lines) -> Iterator[Place]:
    return (Place(path, line) for path, numbers in lines.items() for line in numbers)
