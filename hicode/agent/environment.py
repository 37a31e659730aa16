"""What the loop works in. It knows of no repository, file or test: only of this."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from hicode.agent.toolbox import Tool
from hicode.cancelling import Stuck
from hicode.events import Call, Event, Facts, Notice, Result, Span
from hicode.memory.budget import Budget
from hicode.memory.history import Subgoal
from hicode.memory.sources import Sources
from hicode.messages import Opening


@dataclass(frozen=True)
class Judgement:
    """How the work stands. `reason` is for the user; with `feedback`, the model is told that and goes on working."""

    outcome: Literal["verified", "no_worse", "unverified", "failed"]
    reason: str = ""
    feedback: str | Notice = ""
    keeps_earlier_answer: bool = False  # the answer that was sent back still stands, and this one adds to it
    is_last: bool = False  # the turn ends here, and a message that came during the check starts another


@dataclass(frozen=True)
class Turn:
    """One request from the user, with all that comes with it."""

    task: str | None  # none to go on with the turn that was stopped
    briefing: Sequence[Event] = ()  # recorded right after the user's words
    attached_log: str = ""  # long text that the model can search with recall
    is_read_only: bool = False
    by_a_child: bool = False  # the task and the briefing go to a child, whose report is the answer


@dataclass(frozen=True)
class NextRequest:
    """What the model may do in its next reply."""

    tools: Sequence[Tool]
    openings: Mapping[str, Sequence[Opening]] = field(default_factory=dict)  # by tool, the only calls that could work
    known_reply: tuple[str, Sequence[Call]] | None = None  # its text and calls, where the model need not be asked


class Environment(ABC):
    @abstractmethod
    def prompt(self) -> str:
        """Returns this environment's part of the system prompt. It is asked once, as the session opens."""

    @abstractmethod
    def tools(self) -> Sequence[Callable[..., object] | Tool]:
        """Returns the tools, as functions with annotated parameters and a docstring, before each request."""

    def tools_for_children(self) -> Sequence[Callable[..., object] | Tool]:
        """Returns the tools that change nothing and may run in several threads. With any, the model can delegate."""
        return ()

    def facts(self) -> Sequence[str]:
        """Returns what is true now, a line each, for the summary of the subgoal that is closing."""
        return ()

    def judge(self) -> Judgement:
        """Judges the work, each time that the model says that it is done."""
        return Judgement("unverified", "No check was run.")


class HookedEnvironment(Environment):
    """All that the loop calls. The hooks are not part of the Python API, so a caller's methods cannot clash."""

    repair_goal = "Mend what is wrong"

    @abstractmethod
    def tools(self) -> Sequence[Tool]: ...

    def overview(self) -> str:
        """Says how things stand as a session begins. It ends the system prompt, and is never brought up to date."""
        return ""

    def require_permission_to_delegate(self, agent: str) -> None:
        """Raises ToolError unless a child may start, as this named agent or, for "", as none."""

    def note_shown(self, spans: Sequence[Span]) -> None:
        """Notes that the model is being shown these lines, which a child has named."""

    def admit(self, turn: Turn) -> None:
        """Raises Stop for a turn that may not begin. Its task has not been recorded yet."""

    def refusal(self, message: str) -> str:
        """Returns why a message that comes during a turn may not be recorded, or ""."""
        return ""

    def begin(self, turn: Turn) -> None:
        """Prepares for a turn whose task has just been recorded."""

    def attach(self, message: str) -> None:
        """Records the pictures named in a user's message that has just been recorded."""

    def next_request(self) -> NextRequest:
        """Records what the model should hear before its next reply, and returns what it may do in that reply."""
        return NextRequest(self.tools())

    def observe(self, subgoal: Subgoal) -> Facts:
        return Facts(lines=tuple(self.facts()))

    def sources(self) -> Sources:
        """Gives access to the texts that tools have shown. The result may cache them: each fold asks for a new one."""
        return Sources()

    def state(self, budget: Budget) -> Sequence[str]:
        """Returns this environment's lines in the state of the work."""
        return ()

    def salvage(self, stuck: Stuck) -> Judgement:
        """Judges an attempt that was broken off, or raises to end the turn."""
        raise stuck

    def start_over(self, judgement: Judgement, answer: str) -> bool:
        """Prepares another attempt after one has ended, and returns whether there is to be one."""
        return False

    def deliver(self, judgement: Judgement, answer: str, ask: Callable[[str], str]) -> Judgement:
        """Hands over work that has come to its end, and returns the judgement as it then stands.

        `ask` puts a question to the model, apart from the conversation. Its answer may be empty.
        """
        return judgement

    def finish(self, result: Result) -> Result:
        """Cleans up, however the turn ended, and adds to the result what only the environment knows."""
        return result
