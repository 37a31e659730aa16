"""Extracts from a session's log what is worth finding again."""

import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from hicode.events import Checked, Event, LastStep, Report, ToolResult, Tried
from hicode.memory.card import net_changes, report_rows
from hicode.memory.history import Child, History, Subgoal
from hicode.memory.recall import Recall
from hicode.memory.turns import LoggedTurn, turns_of
from hicode.session.switches import own_changes
from hicode.text.strings import first_few, one_line

# These weights say how strongly an episode is tied to a file or a test.
READ, SEEN_FAILING, WORKED_ON = 1, 2, 4
ANYWHERE = "*/"  # this goes before the last part of a name, to match it in any folder or module


@dataclass(frozen=True)
class Episode:
    """A subgoal, with the time and the ending of the turn that it was part of. Paths are from the root."""

    session: str
    turn: int
    subgoal: int | str  # text for a child, such as "2.1"
    time: float
    request: str
    ending: str
    title: str
    status: str
    said: str
    changed: list[str]
    read: list[str]


@dataclass(frozen=True)
class Record:
    """An episode with the text that it is searched by, and the weights of its links to files and tests."""

    episode: Episode
    summary: str
    steps: list[tuple[int, str]]
    links: dict[str, int]


def records(
    session: str, events: Iterable[Event], events_of_child: Callable[[str], Iterable[Event]] = lambda number: ()
) -> tuple[str, list[Record]]:
    """Returns the identity of the session's repository, and a record for each of its episodes."""
    history, turns = turns_of(events)
    found = []
    for number, turn in enumerate(turns):
        for subgoal in turn.subgoals:
            found.append(own := _record(session, history, number, turn, subgoal))
            found += [_of_child(own.episode, each, History(events_of_child(each.number))) for each in subgoal.children]
    return history.session.repository, found


def _of_child(parent: Episode, child: Child, history: History) -> Record:
    """Makes a record that only a search finds: it is of no turn, since its parent's tells what came of it."""
    report = child.ended.report if child.ended else Report()
    said = " ".join([report.outcome, *report.findings])
    episode = replace(parent, turn=-1, subgoal=child.number, title=child.title, said=one_line(said, 300), changed=[])
    steps = Recall(history, lambda name: ()).searchable_steps(None)
    return Record(replace(episode, status=report.status or "unfinished"), f"{child.started.goal}\n{said}", steps, {})


def _record(session: str, history: History, number: int, turn: LoggedTurn, subgoal: Subgoal) -> Record:
    report = subgoal.closed.report if subgoal.closed else Report()
    status = (report.status or "done") if subgoal.closed else "unfinished"
    answered = subgoal.steps and subgoal.closed and subgoal.closed.last_step == LastStep.IS_THE_ANSWER
    answer = history.steps[subgoal.steps[-1]].text if answered else ""
    changed = [change.path for change in net_changes(own_changes(subgoal))]
    read = {_from_root(history, span.path) for result in subgoal.results for span in result.read}
    episode = Episode(
        session,
        number,
        subgoal.number,
        (turn.result or turn.events[-1]).time,
        one_line(turn.request, 80),
        _ending(turn),
        one_line(subgoal.title, 80),
        status if subgoal.number in history.in_memory() else "rewound by the user",
        one_line(" ".join([report.outcome, *report.findings, answer]), 300),
        changed,
        sorted(path for path in read if not path.startswith("../")),
    )
    links = (
        _links(READ, episode.read) | _links(SEEN_FAILING, tests=_failing_tests(subgoal)) | _links(WORKED_ON, changed)
    )
    if changed and turn.result and (check := turn.result.check):
        links |= _links(
            WORKED_ON, tests=check.fixed + check.still_failing + check.newly_failing + check.skipped_or_gone
        )
    summary = [turn.request[:2000], subgoal.title, answer, *(value for _, value in report_rows(report)), *changed]
    steps = Recall(history, lambda name: ()).searchable_steps(subgoal.number)
    return Record(episode, "\n".join(summary), steps, links)


def _ending(turn: LoggedTurn) -> str:
    parts = [turn.outcome]
    if turn.result and (check := turn.result.check):
        groups = {"fixed": check.fixed, "still failing": check.still_failing, "broke": check.newly_failing}
        for label, names in groups.items():
            functions = list(dict.fromkeys(one_line(_function_name(name), 50) for name in names))
            if names:
                parts.append(f"{label} {first_few(functions, 2)}")
    if turn.undone:
        parts.append("then undone by the user")
    return "; ".join(parts)


def _failing_tests(subgoal: Subgoal) -> list[str]:
    runs = [
        event for event in subgoal.events if isinstance(event, ToolResult | Checked) and not isinstance(event, Tried)
    ]
    return [name for run in runs if run.tests for name in run.tests.failed]


def _from_root(history: History, shown: str) -> str:
    return posixpath.relpath(posixpath.join(history.session.cwd, shown), history.session.root)


def _function_name(test: str) -> str:
    return re.split(r"::|\.", re.split(r"[\[ ]", test)[0])[-1]


def _file_of(test: str) -> str:
    """Returns a test's file. pytest names it; unittest names its module, before the class and the method."""
    return test.partition("::")[0] if "::" in test else "/".join(test.partition(" ")[0].split(".")[:-2]) + ".py"


def _links(weight: int, files: Sequence[str] = (), tests: Sequence[str] = ()) -> dict[str, int]:
    """Links files and tests with this weight, under each name that people use: the whole, and the last part."""
    files = [*files, *map(_file_of, tests)]
    short = [*map(posixpath.basename, files), *map(_function_name, tests)]
    return dict.fromkeys([*files, *tests, *(ANYWHERE + name for name in short)], weight)
