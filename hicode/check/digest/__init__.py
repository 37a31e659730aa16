"""A failure as a good engineer would look at it: what failed and why, the code at fault, and what changed there."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from hicode.check.cases import Case
from hicode.check.digest import evidence, naming
from hicode.check.digest.causes import CaseLocator, Cause, causes_of, describe, fitted
from hicode.check.digest.evidence import Lead
from hicode.check.digest.failures import Failure, places_in
from hicode.check.digest.neighbourhood import Neighbourhood
from hicode.check.digest.output import telling_lines
from hicode.check.digest.packing import pack, without_passwords
from hicode.check.digest.ranking import Suspect, ranked, suspect_at
from hicode.check.digest.sources import Place, ProjectFiles, is_test
from hicode.check.watching import Trace
from hicode.events import Span
from hicode.workspace.files import Files
from hicode.workspace.outline import Definition

MOST_CAUSES, MOST_TESTS_SHOWN, MOST_PLACES = 6, 2, 12
MOST_SUSPECTS, TOP_SUSPECTS = 30, 3
LEAST_SHARE = 0.15  # of the best score, for a suspect to be worth its tokens
MOST_CHARACTERS = 15_000  # every later request pays for them
_PATCH_NOISE = re.compile(r"(?m)^(index |--- a/|similarity ).*\n|^\n")


@dataclass(frozen=True)
class Digest:
    text: str
    read: tuple[Span, ...]  # the source lines that it shows: the tests', then the likeliest first
    suspects: tuple[str, ...] = ()  # the top few, in words


def digest(
    groups: Mapping[str, Sequence[Case]],
    files: Files,
    characters: int,
    with_source: bool = True,
    traces: Sequence[Trace] = (),
    with_history: bool = False,
) -> Digest:
    """Explain failed tests within `characters`. `groups` has the cases under their labels, the most important first."""
    sources = ProjectFiles(files)
    finder = CaseLocator(sources)
    causes = causes_of(groups, sources, finder)
    text = describe(
        causes, sources, characters, min(characters // 3, MOST_CHARACTERS // 4) if with_source else characters
    )
    if not (with_source and causes):
        return Digest(text, ())
    tests = [_test_of(cause.failures[0], *finder(cause.case), sources) for cause in causes[:MOST_CAUSES]]
    suspects = _suspects(causes[:MOST_CAUSES], tests, traces, sources)
    room = min(characters - len(text), max(MOST_CHARACTERS - len(text), MOST_CHARACTERS // 2))
    history = _history(suspects[:TOP_SUSPECTS], sources, room // 4) if with_history else ""
    values = [each for trace in traces for each in trace.values]
    shown = [test for test in tests if test][:MOST_TESTS_SHOWN]
    source, read = pack([*shown, *suspects], values, sources, room - len(history))
    names = [f"{each.name} ({sources.shown(each.path)}:{each.first})".lstrip() for each in suspects[:TOP_SUSPECTS]]
    return Digest(text + source + history, read, tuple(names))


def digest_of_output(output: str, files: Files, characters: int) -> Digest:
    """Explain the output of a check that has no cases, such as a compiler, a linter or a script."""
    sources = ProjectFiles(files)
    lines = telling_lines(output, max(characters // 2, min(characters * 3 // 4, 2000)))
    places = list(dict.fromkeys(place for line in lines for place in places_in(line, sources)))[:MOST_PLACES]
    text = "\n".join(lines if places else telling_lines(output, characters))
    source, read = pack([suspect_at(place, sources) for place in places], (), sources, characters - len(text))
    return Digest(text + source, read)


def _test_of(failure: Failure, path: str, test: Definition | None, sources: ProjectFiles) -> Suspect | None:
    """Find the failing test, pointing at where it stopped and at the row of its table that has the failure's words."""
    places = [place for place in (*failure.frames, *failure.mentions) if place.path == path or is_test(place.path)]
    if not test:
        return suspect_at(places[-1], sources) if places else None
    stops = [line for file, line in places if file == path and test.first <= line <= test.last][:1]
    said = set(re.findall(r"\w+", " ".join([failure.name, *failure.message[:6]])[:3000])) - {test.name}
    rows = [set(re.findall(r"\w+", line)) & said for line in sources.lines(path)[test.first - 1 : test.last]]
    counts = Counter(word for row in rows for word in row)
    likeness = [sum(1 / counts[word] for word in sorted(row)) for row in rows]
    lines = [*stops, test.first + likeness.index(max(likeness))] if any(likeness) else stops or [test.first]
    return Suspect(path, test.first, test.last, test.name, lines=dict.fromkeys(lines, 1.0))


def _suspects(
    causes: Sequence[Cause], tests: Sequence[Suspect | None], traces: Sequence[Trace], sources: ProjectFiles
) -> list[Suspect]:
    ran = list(evidence.executed(traces))
    starts = [test.path for test in tests if test] + [lead.place.path for lead in ran]
    starts += [place.path for cause in causes for place in (*cause.failures[0].frames, *cause.failures[0].mentions)]
    near = Neighbourhood(sources, [path for path in dict.fromkeys(starts) if path in sources.code])
    leads: dict[str, list[Lead]] = {"executed": ran, "changed": list(evidence.changed(sources))}
    for index, (cause, test) in enumerate(zip(causes, tests, strict=True)):
        for source, found in _leads_of(cause.failures[0], test, near):
            leads.setdefault(source, []).extend(lead._replace(score=lead.score / (1 + index) ** 0.5) for lead in found)
    suspects = [each for each in ranked(leads, sources) if _may_be_at_fault(each, tests)]
    return [each for each in suspects[:MOST_SUSPECTS] if each.score >= suspects[0].score * LEAST_SHARE]


def _leads_of(failure: Failure, test: Suspect | None, near: Neighbourhood) -> Iterator[tuple[str, list[Lead]]]:
    frames = list(evidence.in_traceback(failure))
    stops = [Lead(Place(test.path, line), 1, "") for line in list(test.lines)[:1]] if test else []
    statement = " ".join(near.sources.lines(test.path)[line - 1][:300] for line in test.lines) if test else ""
    yield "traceback", frames
    yield "referred", list(naming.referred_to(near, [*stops, *frames[:3]]))
    yield "words", list(naming.with_its_words(near, failure, statement))


def _may_be_at_fault(suspect: Suspect, tests: Sequence[Suspect | None]) -> bool:
    """Leave out the tests themselves, and their fixtures and helpers unless the failure is in one."""
    if any(test and (test.path, test.first) == (suspect.path, suspect.first) for test in tests):
        return False
    return not is_test(suspect.path) or "traceback" in suspect.best


def _history(suspects: Sequence[Suspect], sources: ProjectFiles, room: int) -> str:
    """Tell what is uncommitted, and what a recent commit did to the first suspect that one touched."""
    commit = next(filter(None, (sources.last_change(each.path, each.name) for each in suspects)), "")
    parts = {"Uncommitted changes:": sources.diff, "A recent commit changed a suspect:": commit}
    parts = {title: without_passwords(_PATCH_NOISE.sub("", text)) for title, text in parts.items() if text}
    blocks = [fitted([title, *text.splitlines()], room // len(parts) - 2) for title, text in parts.items()]
    return "".join("\n\n" + "\n".join(block) for block in blocks if block[2:])
