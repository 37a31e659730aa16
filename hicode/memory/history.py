"""Everything that happened, arranged by subgoal and step. Nothing is ever taken out of it."""

import posixpath
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from hicode.events import (
    Attempted,
    Checked,
    Checkpoint,
    ChildEnded,
    ChildStarted,
    Configured,
    Event,
    FileChange,
    LastStep,
    Notice,
    Reply,
    Report,
    Restored,
    Result,
    Rewound,
    SessionStarted,
    SubgoalClosed,
    SubgoalOpened,
    ToolResult,
    Usage,
    UserMessage,
    Warmed,
)
from hicode.memory.modes import MODES, mode_of
from hicode.text.strings import one_line

_relative = lru_cache(maxsize=4096)(posixpath.relpath)  # every fold asks again for each changed file


@dataclass
class Step:
    """A reply and all that followed it. Step 0 has no reply: it holds what came before the first."""

    number: int
    subgoal: int
    reply: Reply | None = None
    results: list[ToolResult] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)

    @property
    def text(self) -> str:
        return self.reply.text if self.reply else ""


@dataclass
class Child:
    """A subgoal that an agent of its own worked on. Its steps are in its own log."""

    started: ChildStarted
    ended: ChildEnded | None = None

    @property
    def number(self) -> str:
        return self.started.child

    @property
    def title(self) -> str:
        return one_line(self.started.goal.strip().partition("\n")[0], 80)


@dataclass
class Subgoal:
    number: int
    goal: str = ""  # empty while it is implicit
    request: str = ""
    events: list[Reply | ToolResult | Notice | Checked] = field(default_factory=list)
    changed: list[FileChange] = field(default_factory=list)
    previous: int = 0  # the subgoal that it follows in memory, which is the one before unless a rewind came between
    closed: SubgoalClosed | None = None
    children: list[Child] = field(default_factory=list)

    @property
    def title(self) -> str:
        return self.goal or self.request.strip().partition("\n")[0][:80]

    @property
    def results(self) -> list[ToolResult]:
        return [event for event in self.events if isinstance(event, ToolResult)]

    @property
    def steps(self) -> list[int]:
        return sorted({event.step for event in self.events if isinstance(event, Reply | ToolResult)})


class History:
    """A session's subgoals and steps.

    There is always a current subgoal: closing one starts the next, unnamed and empty.
    """

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.session = SessionStarted(0, "", "", "", time=0)
        self.subgoals = [Subgoal(1)]
        self.steps = [Step(0, 1)]
        self.mode_name = "hierarchical"
        self.overview = ""
        self.mode = MODES[self.mode_name]
        self.turn_start = 0  # the first step after the user last spoke
        self.usage = Usage()
        self._billed = Usage()  # the usage when the last turn ended
        self.plan: tuple[str, ...] = ()
        self.unresolved: tuple[str, ...] = ()  # as the model last listed them
        self._from_root = False
        self.changed_at: dict[str, int] = {}  # a path from the root, and the last step known to have changed it
        for event in events:
            self.apply(event)

    @property
    def current(self) -> Subgoal:
        return self.subgoals[-1]

    @property
    def step(self) -> Step:
        return self.steps[-1]

    @property
    def begun(self) -> list[Subgoal]:
        return [each for each in self.subgoals if each.goal or each.events or each.closed or each.children]

    @property
    def children(self) -> dict[str, Child]:
        return {child.number: child for subgoal in self.subgoals for child in subgoal.children}

    @property
    def all_steps(self) -> int:
        """How many steps there were, those of children too."""
        return self.step.number + sum(child.ended.steps for child in self.children.values() if child.ended)

    def in_memory(self) -> set[int]:
        """Return the numbers of the subgoals that no rewind has left behind."""
        numbers, number = set(), self.current.number
        while number:
            numbers.add(number)
            number = self.subgoals[number - 1].previous
        return numbers

    def changed_in(self, paths: Collection[str]) -> str:
        """Name the last few subgoals that changed any of these paths from the root, or return "" if none did."""
        found = [each for each in self.subgoals if any(change.path in paths for change in each.changed)]
        return ", ".join(f"subgoal {each.number} ({each.title})" for each in found[-3:])

    def shown(self, path: str) -> str:
        """Rewrite a path from the root as the model would write it from the working folder."""
        cwd = self.session.root if self._from_root else self.session.cwd
        return _relative(posixpath.join("/", self.session.root, path), cwd or "/")

    def apply(self, event: Event) -> None:
        match event:
            case SessionStarted():
                self.session = event
            case UserMessage():
                self.current.request, self.turn_start = event.text, len(self.steps)
                self._billed = self.usage  # with what a killed turn, or the pause after the last, has cost
            case Warmed():
                self.usage += event.usage
            case ChildStarted():
                self.current.children.append(Child(event))
            case ChildEnded():
                self.children[event.child].ended = event
                self.usage += event.usage
            case Configured():
                self.mode_name, self.overview, self.mode = event.memory, event.overview, mode_of(event)
            case Reply():
                self.usage += event.usage
                self.steps.append(Step(event.step, self.current.number, event))
            case Result():  # it also counts the attempts that gave no reply
                self.usage = self._billed = self._billed + event.usage
            case ToolResult():
                self.step.results.append(event)
                if event.change:
                    self.current.changed.append(event.change)
                    self.changed_at[event.change.path] = event.step
            case Notice():
                self.step.notices.append(event)
                if event.kind == "continue":
                    self._billed = self.usage
            case Checkpoint():
                self._checkpoint(event)
            case SubgoalOpened():
                self.current.goal = event.goal
                self.plan = event.plan
            case SubgoalClosed():
                self._close(event)
            case Restored():
                restored = {edit.path for edit in event.edits}
                self.current.changed = [change for change in self.current.changed if change.path not in restored]
                self.changed_at |= {edit.path: self.step.number + 1 for edit in event.edits}
            case Attempted():
                self.current.goal, self.plan, self.unresolved = f"(the end of attempt {event.attempt})", (), ()
                previous = self.subgoals[event.number - 1].previous if event.folded else self.current.previous
                self.subgoals.append(Subgoal(event.kept_as + 1, request=self.current.request, previous=previous))
            case Rewound():
                target = self.subgoals[event.number - 1]
                self.current.goal, self.plan = f"(as it was before the rewind to {event.number})", ()
                self.unresolved = ()
                request = "" if event.retracted else target.request
                self.subgoals.append(Subgoal(event.kept_as + 1, request=request, previous=target.previous))
        if isinstance(event, Reply | ToolResult | Notice | Checked):
            self.current.events.append(event)

    def _checkpoint(self, event: Checkpoint) -> None:
        self._from_root = event.from_root
        self.current.changed += event.changed
        self.changed_at |= {change.path: self.step.number for change in event.changed}

    def _close(self, event: SubgoalClosed) -> None:
        closing = self.current
        closing.closed = event
        following = Subgoal(closing.number + 1, request=closing.request, previous=closing.number)
        if event.last_step == LastStep.MOVES_ON and (reply := self.step.reply):
            closing.events = [each for each in closing.events if each is not reply]
            following.events.append(reply)
            self.step.subgoal = following.number
        if event.last_step == LastStep.MOVES_ON and event.report != Report():  # not when hicode closed it
            self.unresolved = event.report.unresolved
        self.subgoals.append(following)
