"""A finished log, arranged by what the user asked."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from hicode.events import (
    EXIT_CODES,
    ChildStarted,
    Event,
    Judged,
    Reply,
    Restored,
    Result,
    Rewound,
    SubgoalClosed,
    SubgoalOpened,
    ToolResult,
    UserMessage,
)
from hicode.memory.history import History, Subgoal


@dataclass
class LoggedTurn:
    request: str
    events: list[Event] = field(default_factory=list)
    subgoals: list[Subgoal] = field(default_factory=list)
    result: Result | None = None  # none if it was killed, or is still running
    undone: bool = False

    @property
    def outcome(self) -> str:
        return self.result.outcome if self.result else "unfinished"


def awaiting_verdict(events: Sequence[Event]) -> int | None:
    """Return the index of the result whose check still goes on in the background. There is one at most."""
    for index in reversed(range(len(events))):
        match events[index]:
            case Judged():
                return None
            case Result(unchecked="background"):
                return index
    return None


def with_verdict(result: Result, judged: Judged) -> Result:
    return replace(
        result,
        outcome=judged.outcome,
        exit_code=EXIT_CODES[judged.outcome],
        reason=judged.reason,
        check=judged.check,
        unchecked="" if judged.check else "stopped",
    )


def as_if_waited(events: Iterable[Event]) -> list[Event]:
    """Move the runs and the verdict of each check in the background to the end of the turn that they are about."""
    ordered: list[Event] = []
    for event in events:
        if not isinstance(event, Judged):
            ordered.append(event)
        elif (at := awaiting_verdict(ordered)) is not None and isinstance(result := ordered[at], Result):
            ordered[at : at + 1] = [*event.runs, with_verdict(result, event)]
    return ordered


def _places(events: Sequence[Event], *kinds: type[Event]) -> list[int]:
    return [index for index, event in enumerate(events) if isinstance(event, kinds)]


def index_of_message(events: Sequence[Event], turn: int) -> int:
    """Return the index of the user's message with this number, or for 0 of their last."""
    return _places(events, UserMessage)[turn - 1]


def start_of_subgoal(events: Sequence[Event], number: int) -> int:
    """Return the index of the event that ended the subgoal before this one, or 0 for the first."""
    return [0, *_places(events, SubgoalClosed, Rewound)][number - 1]


def taken_back(events: Sequence[Event]) -> set[int]:
    """Return the indices of the events whose work an undo or a rewind has taken back, and no redo has restored."""
    spans: list[range] = []
    for index in _places(events, Restored):
        start = index
        match events[index - 1], events[index]:
            case _, Restored(action="redo"):
                del spans[-1:]
                continue
            case _, Restored(action="undo", failed=(), turn=turn):
                start = index_of_message(events[:index], turn)
            case Rewound(number=number), Restored(failed=()):
                closed = start_of_subgoal(events, number)  # the turn before may end after this
                start = next((at for at in _places(events, Reply) if at > closed), index)
        spans.append(range(start, index))
    return {index for span in spans for index in span}


def turns_of(events: Iterable[Event]) -> tuple[History, list[LoggedTurn]]:
    """Arrange a log by turn.

    A subgoal that was interrupted and taken up again belongs to the last turn that worked on it.
    """
    history = History()
    turns: list[LoggedTurn] = []
    undone: list[list[LoggedTurn]] = []  # by each undo or rewind that no redo has reversed
    owners: dict[int, LoggedTurn] = {}
    for event in events:
        history.apply(event)
        if isinstance(event, UserMessage):
            turns.append(LoggedTurn(event.text))
        if not turns:
            continue
        turns[-1].events.append(event)
        match event:
            case Reply() | ToolResult() | SubgoalOpened() | ChildStarted():
                owners[history.current.number], turns[-1].result = turns[-1], None
            case Result():
                turns[-1].result = event
            case Judged() if (judged := turns[event.turn - 1]).result:
                judged.result = with_verdict(judged.result, event)
                judged.events += event.runs
            case Restored(action="undo") if not event.failed:
                undone.append([turn for turn in turns[event.turn - 1 :] if not turn.undone])
                for turn in undone[-1]:
                    turn.undone = True
            case Restored(action="redo"):
                for turn in undone.pop() if undone else ():
                    turn.undone = False
            case Restored():
                undone.append([])
    for number, turn in owners.items():
        if (subgoal := history.subgoals[number - 1]).steps or subgoal.goal or subgoal.children:
            turn.subgoals.append(subgoal)
    return history, turns
