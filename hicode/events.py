"""The events that a log can hold. A session is a list of these and nothing else.

Stored logs and `--json` readers depend on every name here: add fields with defaults, never rename or remove one.
"""

from dataclasses import dataclass, field
from enum import StrEnum
from time import time as now
from typing import Any, ClassVar, Literal

FORMAT_VERSION = 1
PIXELS_A_TOKEN = 750  # Anthropic's rule; the other services count about as many tokens, or fewer

Outcome = Literal["verified", "no_worse", "unverified", "failed", "limit", "denied", "provider_error", "interrupted"]
EXIT_CODES = {"verified": 0, "no_worse": 0, "unverified": 0, "failed": 1, "limit": 3, "denied": 4, "provider_error": 5}
Unchecked = Literal["", "background", "stopped", "skipped"]
Restoration = Literal["undo", "redo", "rewind"]
Status = Literal["done", "failed", "abandoned", "deferred"]


class LastStep(StrEnum):
    """What becomes of a subgoal's latest reply and its results when the subgoal closes."""

    MOVES_ON = "next"  # they join the next subgoal, since the model has yet to see the results
    IS_THE_ANSWER = "answer"  # the reply stays in the prompt, after the summary
    FOLDS_TOO = "own"


@dataclass(frozen=True)
class Call:
    id: str
    name: str
    arguments: str  # JSON as the model wrote it, so possibly malformed


@dataclass(frozen=True)
class Usage:
    """The tokens and cost of requests.

    `input_tokens` includes the cached ones. `cost` is in US dollars, and null when the price is unknown.
    """

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    cost: float | None = 0.0
    estimated: bool = False

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            None if self.cost is None or other.cost is None else self.cost + other.cost,
            self.estimated or other.estimated,
        )


@dataclass(frozen=True)
class Span:
    """Lines of a file, counted from 1, both ends included."""

    path: str
    first: int
    last: int

    def __str__(self) -> str:
        return f"{self.path}:{self.first}-{self.last}"


@dataclass(frozen=True)
class Excerpt:
    """Code in the prompt. `text` is a heading, and then the lines of `span` as they were at the time."""

    span: Span
    text: str


@dataclass(frozen=True)
class Picture:
    """A picture as the model gets it. `name` says where it came from, and `file` is among the session's outputs."""

    name: str
    file: str
    media_type: str
    width: int
    height: int

    @property
    def tokens(self) -> int:
        return self.width * self.height // PIXELS_A_TOKEN + 1

    def __str__(self) -> str:
        return f"{self.name} ({self.width}x{self.height})"


@dataclass(frozen=True)
class FileChange:
    """A file that was added, modified or deleted. `path` is relative to the workspace's root."""

    path: str
    kind: Literal["added", "modified", "deleted"]
    ignored: bool = False  # git ignores the file, or it is a copy of a secret one, so no patch or commit holds it


@dataclass(frozen=True)
class Edit:
    """A file's git mode and blob before and after, as "100644 9daeaf…"; null where there is no file."""

    path: str
    before: str | None
    after: str | None


@dataclass(frozen=True)
class Tests:
    """One run of a test suite. Names are there as far as the runner gave them.

    `unloaded` are those of `failed` that stand for a whole file or package that could not be loaded. `errors` pairs
    some of `failed` with what went wrong, in a line.
    """

    failed: tuple[str, ...] = ()
    passed: tuple[str, ...] = ()
    passed_count: int = 0
    skipped_count: int = 0
    skipped: tuple[str, ...] = ()
    unloaded: tuple[str, ...] = ()
    errors: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Report:
    """The part of a subgoal's summary that the model writes."""

    status: Status | None = None
    outcome: str = ""
    findings: tuple[str, ...] = ()
    unresolved: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()


@dataclass(frozen=True)
class Command:
    command: str
    exit_code: int | None
    step: int


@dataclass(frozen=True)
class Facts:
    """The part of a subgoal's summary that hicode records by itself.

    `names` pairs a step with the paths, and the definitions as `path:line name`, first seen there. `lines` are the
    environment's facts in words, as the model gets them.
    """

    changed: tuple[FileChange, ...] = ()
    read: tuple[Span, ...] = ()
    commands: tuple[Command, ...] = ()
    tests: Tests | None = None
    names: tuple[tuple[int, tuple[str, ...]], ...] = ()
    lines: tuple[str, ...] = ()
    failures: tuple[str, ...] = ()  # those of `tests`, in words


@dataclass(frozen=True)
class Event:
    type: ClassVar[str]
    time: float = field(default_factory=lambda: round(now(), 3), kw_only=True, compare=False)


@dataclass(frozen=True)
class SessionStarted(Event):
    """The first line of every log.

    `repository` is an opaque mark that tells the repository from others at the same path. `environment` names the class
    of a caller's own environment, and is empty for a repository.
    """

    type = "session"
    version: int
    id: str
    root: str
    cwd: str
    repository: str = ""
    environment: str = ""


@dataclass(frozen=True)
class Configured(Event):
    """What stands at the head of every prompt from here on."""

    type = "configured"
    memory: str
    system: str
    overview: str = ""  # the end of `system`: how things stood when the session began
    guided: bool = False  # hicode opens and closes the subgoals, and the model cannot recall


@dataclass(frozen=True)
class UserMessage(Event):
    type = "user"
    text: str


@dataclass(frozen=True)
class Steered(Event):
    """What the user said in the middle of a turn. It stays in the prompt like their other words, and starts no turn."""

    type = "steered"
    text: str


@dataclass(frozen=True)
class Notice(Event):
    """Something that hicode tells the model. Unless it is about earlier sessions, it leaves with its subgoal."""

    type = "notice"
    kind: str
    text: str
    output_file: str | None = None
    read: tuple[Span, ...] = ()  # the code that it shows
    pictures: tuple[Picture, ...] = ()
    suspects: tuple[str, ...] = ()  # of a failed check: the likeliest places of the fault


@dataclass(frozen=True)
class Instructed(Event):
    """A file of rules joins the prompt for good, in place of any earlier text from `path`. An empty text removes it.

    `folder` is the one whose rules it is among. Both are relative to the workspace's root.
    """

    type = "instructed"
    path: str
    text: str
    folder: str = ""


@dataclass(frozen=True)
class Reply(Event):
    """A reply from the model. `replay` is what the provider wants back with this reply, such as signed reasoning."""

    type = "reply"
    step: int
    text: str
    calls: tuple[Call, ...] = ()
    usage: Usage = Usage()
    model: str = ""
    seconds: float = 0.0
    replay: dict[str, Any] | None = None


@dataclass(frozen=True)
class ToolResult(Event):
    """The result of a tool call.

    `ok` says that the call could be carried out; a command that ran and failed is `ok` with its `exit_code`.
    """

    type = "tool_result"
    step: int
    call_id: str
    tool: str
    text: str
    ok: bool = True
    seconds: float = 0.0
    command: str | None = None
    exit_code: int | None = None
    output_file: str | None = None
    read: tuple[Span, ...] = ()
    edited: tuple[Span, ...] = ()
    change: FileChange | None = None
    diff: str = ""
    tests: Tests | None = None
    pictures: tuple[Picture, ...] = ()
    switched: tuple[str, ...] = ()  # files that changed only because git went to another branch or commit


@dataclass(frozen=True)
class SubgoalOpened(Event):
    type = "subgoal_opened"
    number: int
    goal: str
    plan: tuple[str, ...] = ()


@dataclass(frozen=True)
class SubgoalClosed(Event):
    """A subgoal has ended with a summary.

    `text` joins the prompt, with `code` behind it. If `folded`, the raw steps leave, or only the outputs of the calls
    in `collapsed` if there are any. With `folds_later`, what is left of the steps waits until a "tidied" event puts
    `summary` in its place.
    """

    type = "subgoal_closed"
    number: int
    report: Report
    facts: Facts
    text: str
    folded: bool
    last_step: LastStep
    tokens_before: int = 0
    tokens_after: int = 0
    carried: str = ""  # only in older logs: code that left again with the next subgoal
    code: tuple[Excerpt, ...] = ()  # it counts in `tokens_after`
    state: str = ""  # only in older logs: it replaces the state of the work
    folds_later: bool = False
    asked_for: tuple[Span, ...] = ()  # the code that `keep` named, whether or not it was in view already
    summary: str = ""
    collapsed: tuple[str, ...] = ()  # calls, by their ids


@dataclass(frozen=True)
class ChildStarted(Event):
    """A child agent has begun on a goal. `child` is its number under the open subgoal, such as "2.1".

    Its own events are in a log of their own. `agent` is the named agent whose instructions it follows.
    """

    type = "child_started"
    child: str
    goal: str
    call_id: str = ""  # of the `delegate` call; empty if the user asked for it
    agent: str = ""
    model: str = ""


@dataclass(frozen=True)
class ChildEnded(Event):
    """A child has ended. `text` is its summary with the code in `read`, for the result of the `delegate` call.

    `stopped` says why it could not finish. Its `usage` and `steps` are part of those of the turn's result.
    """

    type = "child_ended"
    child: str
    report: Report
    facts: Facts
    text: str
    read: tuple[Span, ...] = ()
    stopped: str = ""
    steps: int = 0
    usage: Usage = Usage()
    seconds: float = 0.0


@dataclass(frozen=True)
class Tidied(Event):
    """A batch of changes to the closed subgoals from `since` on.

    Those in `summaries` fold. All of their code gives way to `code`, and `left` names what is no longer in view.
    """

    type = "tidied"
    since: int
    summaries: tuple[tuple[int, str], ...]
    code: tuple[Excerpt, ...]
    left: str
    state: str
    tokens_before: int = 0
    tokens_after: int = 0


@dataclass(frozen=True)
class Merged(Event):
    """The summaries of subgoals up to `through` give way to `blocks`: texts, each with the last subgoal it covers."""

    type = "merged"
    through: int
    blocks: tuple[tuple[int, str], ...]
    tokens_before: int = 0
    tokens_after: int = 0


@dataclass(frozen=True)
class Masked(Event):
    """All tool results but the last `keep` are hidden."""

    type = "masked"
    keep: int


@dataclass(frozen=True)
class Warmed(Event):
    """During a pause, hicode sent the last prompt again, to keep it in the provider's cache."""

    type = "warmed"
    usage: Usage


@dataclass(frozen=True)
class Checkpoint(Event):
    """The workspace as a git tree in hicode's own store. `changed` is since this turn's previous checkpoint.

    `changed` is the model's doing and `by_check` the check's; `by_others` are files of the model's that somebody else
    changed. `lost` are paths that no checkpoint holds, and that a command changed or removed.
    At an "end", `diff_file` has the changes since the last "start", for reading, and `history` names the copy of
    git's own files if the turn damaged them.
    """

    type = "checkpoint"
    tree: str
    at: Literal["start", "boundary", "end"]
    changed: tuple[FileChange, ...] = ()
    diff_file: str | None = None
    by_check: tuple[FileChange, ...] = ()
    by_others: tuple[str, ...] = ()
    lost: tuple[str, ...] = ()
    history: str = ""
    unsure: tuple[str, ...] = ()  # those of `changed` that a background job or somebody else may have written
    moved_in: tuple[str, ...] = ()  # files that may be the only copy of something that no checkpoint holds
    from_root: bool = False  # the working folder is gone, so paths start from the root


@dataclass(frozen=True)
class Restored(Event):
    """The user had files put back. `conflicts` had changed since; `uncovered` are in no checkpoint.

    Each of `failed` is a path and why it could not be written. `history` says what was put back in git's own folders.
    """

    type = "restored"
    action: Restoration
    edits: tuple[Edit, ...]
    conflicts: tuple[str, ...] = ()
    uncovered: tuple[str, ...] = ()
    failed: tuple[tuple[str, str], ...] = ()
    history: tuple[str, ...] = ()
    turn: int = 0  # the number of the user's message that an undo went back to; 0 for their last
    unsure: tuple[str, ...] = ()  # files that were left, since a change to them may be the user's


@dataclass(frozen=True)
class Rewound(Event):
    """Memory is back at the start of subgoal `number`. What it held lives on as the start of subgoal `kept_as`.

    `retracted` is the request that the subgoal began with, if that left the prompt too.
    """

    type = "rewound"
    number: int
    kept_as: int
    retracted: str = ""


@dataclass(frozen=True)
class Pinned(Event):
    """A fact or a correction from the user. `text` stays in the prompt as their messages do, until it is `removed`."""

    type = "pinned"
    words: str
    text: str
    removed: bool = False
    subgoal: int | None = None  # the subgoal that it corrects


@dataclass(frozen=True)
class Checked(Event):
    """hicode ran the check. `exit_code` is null if it ran out of time. `output` is the end of it, if it failed.

    `purpose` is "user" if the user asked for it, and "baseline" if it ran on a copy of the starting files.
    """

    type = "check"
    command: str
    exit_code: int | None
    first: bool
    seconds: float = 0.0
    tests: Tests | None = None
    output: str = ""
    purpose: str = ""


@dataclass(frozen=True)
class Tried(Checked):
    """hicode ran tests only to inform the verdict.

    `purpose` says which: the "known" failures, the tests that "reach" the change, a "retry" of new failures, some
    tests on the files as they were "before", the "old_tests" on the new code, the new tests on the starting code as
    "proof", or the check on just what a "commit" holds.
    """

    type = "trial"


@dataclass(frozen=True)
class Info(Event):
    """A message for the user alone, such as news of a retry. The model does not see it."""

    type = "info"
    text: str
    warning: bool = False
    chosen: dict[str, str] | None = None  # the user's model and effort from here on, which a resume keeps


@dataclass(frozen=True)
class Verdict:
    """How the last check compares with the first.

    `allowed` are those of `still_failing` that the user lets fail. `reproduced` are tests that the run added or
    changed, which fail on the starting code and pass now. `passes_only_with` are changed tests and test configuration
    without which the check fails.
    """

    command: str
    passed: bool
    fixed: tuple[str, ...] = ()
    still_failing: tuple[str, ...] = ()
    newly_failing: tuple[str, ...] = ()
    skipped_or_gone: tuple[str, ...] = ()
    allowed: tuple[str, ...] = ()
    flaky: tuple[str, ...] = ()
    reproduced: tuple[str, ...] = ()
    passes_only_with: tuple[str, ...] = ()


@dataclass(frozen=True)
class Attempted(Rewound):
    """An attempt failed, and its files were put back. Rewinding to subgoal `kept_as` brings it back.

    If `folded`, all since the turn's first reply gives way to the `lesson`s; else the lesson is only added.
    """

    type = "attempt"
    attempt: int = 1
    lesson: str = ""
    folded: bool = True
    reason: str = ""
    answer: str = ""
    check: Verdict | None = None
    cut_short: bool = False  # a limit or the service ended it, so it may be made again on the same rung


@dataclass(frozen=True)
class RungBill:
    """What one rung of a ladder did in a run. `number` counts from 1, and `name` is MODEL or MODEL@EFFORT."""

    number: int
    name: str
    attempts: int = 1
    usage: Usage = Usage()
    won: bool = False


@dataclass(frozen=True)
class Result(Event):
    """The end of a turn, and the last line of `--json`. Paths are relative to the workspace's root.

    In a conversation, `unchecked` says why changes that are still due for the check have no verdict. One that goes on
    in the "background" ends in a "judged" event.
    """

    type = "result"
    outcome: Outcome
    exit_code: int
    session: str
    reason: str
    answer: str = ""
    steps: int = 0
    subgoals: int = 0
    files_changed: tuple[str, ...] = ()
    test_files_changed: tuple[str, ...] = ()
    check: Verdict | None = None
    usage: Usage = Usage()
    seconds: float = 0.0
    commit: str | None = None
    attempts: int = 1
    model_gave_up: bool = False  # a `provider_error` where the service worked: a refusal, or no usable reply
    full_history_cost: float | None = None  # an estimate of `usage.cost`, had nothing been folded
    rungs: tuple[RungBill, ...] = ()  # those of a ladder that were used; their usage adds up to `usage`
    unchecked: Unchecked = ""
    files_switched: tuple[str, ...] = ()  # changed only by a switch of branch, and so not in `files_changed`


@dataclass(frozen=True)
class Judged(Event):
    """The check that went on after a turn has ended. Its outcome, about that turn's files, replaces the result's.

    `turn` is the number of the user's message, and `request` its first words. `check` is null if there is no verdict,
    as when a newer check took its place. `runs` have no events of their own.
    """

    type = "judged"
    turn: int
    request: str
    outcome: Literal["verified", "no_worse", "unverified", "failed"]
    reason: str
    check: Verdict | None = None
    runs: tuple[Checked, ...] = ()


@dataclass(frozen=True)
class TextDelta:
    """More text of the reply that is streaming in. It is shown live, and never stored."""

    type: ClassVar[str] = "text_delta"
    text: str


@dataclass(frozen=True)
class Activity:
    """Says what hicode is waiting for. It is shown live, and never stored.

    Text that streamed in before it is over or void.
    """

    type: ClassVar[str] = "activity"
    label: str
    output: str = ""


@dataclass(frozen=True)
class ChildActivity:
    """Says what a child is waiting for, after so many steps. It is shown live, and never stored."""

    type: ClassVar[str] = "child_activity"
    child: str
    label: str
    steps: int


@dataclass(frozen=True)
class ReasoningDelta:
    """More of the model's reasoning, if the `show_reasoning` setting is on. It is shown live, and never stored."""

    type: ClassVar[str] = "reasoning_delta"
    text: str


Live = TextDelta | ReasoningDelta | Activity | ChildActivity
