"""A session with the further controls that hicode's own front ends need. None of these is promised."""

import re
import shlex
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from hicode.agent.environment import Turn
from hicode.api.assembly import Setup, connect, ladder_for
from hicode.api.change_controls import ChangeControls
from hicode.api.choices import choices_in, with_model
from hicode.api.job_controls import JobControls
from hicode.api.memory_controls import MemoryControls
from hicode.api.session import MessageTooLong, Session
from hicode.cancelling import Stop, abandonable
from hicode.check.wording import exit_words
from hicode.customs import Customs
from hicode.errors import UsageError
from hicode.events import (
    Activity,
    Event,
    Info,
    Notice,
    Result,
    Rewound,
    Usage,
    Warmed,
)
from hicode.memory.history import History
from hicode.models.base import Model
from hicode.models.listing import offered_models
from hicode.models.rungs import rungs_of
from hicode.repository.custom_commands import turn_for
from hicode.repository.environment import Repository
from hicode.repository.planning import checklist, steps_of
from hicode.session.context import captured
from hicode.session.undo import Undo, Undoable
from hicode.settings import Settings, changed
from hicode.text.prompts import notice, section
from hicode.text.strings import clip
from hicode.workspace.git.branch import current_branch
from hicode.workspace.git.working_diff import branch_point, working_diff
from hicode.workspace.skills import Skill, called, typed_name
from hicode.workspace.skills import find as find_skills

__all__ = ["Bill", "ControlledSession", "Gauges", "MessageTooLong", "Turn", "Undoable"]


@dataclass(frozen=True)
class Gauges:
    model: str
    effort: str | None
    branch: str
    jobs: int  # in the background
    goal: str
    tokens: int  # of the next request
    window: int | None
    usage: Usage
    check: str  # how far one in the background has come


@dataclass(frozen=True)
class Bill:
    usage: Usage
    renewals: list[Usage]  # the requests among it that kept the cache warm
    full_history_cost: float | None  # an estimate


class ControlledSession(Session):
    def __init__(self, setup: Setup) -> None:
        self._open(setup)
        assert isinstance(self._parts.environment, Repository)
        self._repository = self._parts.environment
        self._context = self._repository.context
        self.changes = ChangeControls(self._repository)
        self.jobs = JobControls(self._context)
        self.undo = Undo(self._journal, self._context.changes, self._parts.subgoals.close)
        self.check_in_background = self._repository.verifier.background
        self.check_in_background.stop("The check never ended. /verify runs it.")  # if hicode was killed during one
        assert self._closing
        self._closing.callback(self.check_in_background.stop, "The check was stopped on leaving.")

    @cached_property
    def memory(self) -> MemoryControls:
        return MemoryControls(self._agent, self._parts.archive)

    def run(self, task: Turn | str | None = None) -> Result:
        turn = task if isinstance(task, Turn) else Turn(task)
        ends = [event for event in self._journal.this_turn() if isinstance(event, Result | Rewound)]
        was_stopped = bool(ends) and isinstance(ends[-1], Result) and ends[-1].outcome == "interrupted"
        if turn.task and was_stopped and self._setup.manner.conversational:  # else the two requests read as one
            turn = replace(turn, briefing=[*turn.briefing, Notice("stopped", notice("stopped"))])
        return self._take(turn)

    # How things stand

    @property
    def model(self) -> Model:
        return self._agent.replies.model

    @property
    def sandbox(self) -> str | None:
        return self._context.shell.sandbox.expected_kind

    @property
    def check(self) -> str | None:
        return self._repository.check.command

    @property
    def customs(self) -> Customs:
        """The hooks and Claude Code's rules that are in force, and what was found and is not used."""
        return self._setup.settings.customs

    @property
    def log_file(self) -> Path:
        return self._journal.log.path

    @property
    def setup(self) -> Setup:
        """What the session was made from, with the model, effort and check that the user has chosen since."""
        return replace(self._setup, model=self.model)

    def rules(self) -> list[str]:
        """Names the files of instructions that the model has."""
        return self._repository.rules_loaded()

    def servers(self) -> dict[str, str]:
        """Says how each MCP server stands."""
        return self._repository.servers.states()

    def stored_output(self, name: str) -> Path:
        """Returns the file that has the whole of an output that was cut."""
        return self._journal.log.outputs / Path(name).name

    def masked(self, text: str, anew: bool = True) -> str:
        """Masks the secrets in text that does not pass the journal. `anew` first looks for secrets added since."""
        if anew:
            self._context.secrets.search()
        return self._journal.masked(text)

    def this_turn(self) -> list[Event]:
        return self._journal.masked_events[self._journal.turn_start() :]

    def gauges(self) -> Gauges:
        replies, history = self._agent.replies, self._journal.history
        return Gauges(
            self.model.name,
            self._setup.settings.effort,
            current_branch(self._setup.location),
            len(self.jobs.running()),
            history.current.goal,
            replies.gauge.corrected(replies.request_tokens()),
            replies.known_window,
            history.usage,
            self._repository.first_run.progress() or self.check_in_background.progress(),
        )

    def bill(self) -> Bill:
        pending = [event.usage for event in self._agent.replies.cache.renewals]
        recorded = [event.usage for event in self._journal.events if isinstance(event, Warmed)]
        return Bill(sum(pending, self._journal.history.usage), recorded + pending, self._agent.full_history_cost())

    # The model

    def warm_up(self) -> None:
        """Says which model it is, and loads it while the user types."""
        self._agent.replies.pass_on_notes()
        self._agent.replies.start_loading(delay=0.2)

    def offered_models(self) -> list[str]:
        settings = self._setup.settings
        return [] if settings.local else abandonable(lambda: offered_models(settings))

    def use_model(self, name: str) -> None:
        self._reconnect(with_model(self._setup.settings, name))
        self.keep_choices()

    def use_effort(self, effort: str | None) -> None:
        if self._setup.settings.local:
            raise UsageError("The embedded model has no effort to set.")
        self._reconnect(changed(rungs_of(self._setup.settings)[0], effort=effort))
        self.keep_choices()

    def keep_choices(self) -> None:
        """Says which model and effort are in use, and stores that for a resume."""
        settings = self._setup.settings
        words = f"The model is {self.model.name}." + (f" The effort is {settings.effort}." if settings.effort else "")
        self._journal.record(Info(words, chosen=choices_in(settings)))

    def show_reasoning(self, is_shown: bool) -> None:
        if self._setup.settings.local:
            raise UsageError("The embedded model has no reasoning to show.")
        self._reconnect(replace(self._setup.settings, show_reasoning=is_shown))

    def _reconnect(self, settings: Settings) -> None:
        self._agent.replies.use(connect(settings, self._journal.warn), rungs_of(settings)[0])
        self._agent.ladder = ladder_for(settings, self._journal, self._agent.replies)
        self._repository.use_ladder(settings)
        self._setup = replace(self._setup, settings=settings)

    # Turns of a special kind

    @property
    def planning(self) -> bool:
        """Whether plan mode is on, in which the model may only look and is asked for a plan."""
        return self._context.shell.sandbox.access.planning

    @planning.setter
    def planning(self, is_on: bool) -> None:
        self._context.shell.sandbox.access.planning = is_on

    def turn_for_plan(self, plan: str) -> Turn:
        """Makes the turn that carries out an accepted plan, with its steps as the checklist."""
        return Turn(section("tasks", "plan", plan=plan), checklist(steps_of(plan), self._journal.history))

    def turn_for_review(self, what: str) -> Turn:
        """Makes the turn that reviews all uncommitted work. `what` is a branch to compare with, or what to look for."""
        root = self._setup.location.root
        point = branch_point(root, what) if what else None
        base, focus = (what, "") if point else ("the last commit", what)
        if not (patch := working_diff(root, point or "HEAD")):
            raise UsageError(f"Nothing has changed since {base}. To review a branch, name its base: /review main")
        capture = self._context.shell.capture_of(patch, self._context.limit * 2)
        by_a_child = bool(self._agent.children and self._agent.children.workers.can_work())
        patch, output_file = captured(capture, History() if by_a_child else self._journal.history)
        diff = Notice("diff", notice("working-diff", base=base, patch=patch), output_file)
        return Turn(
            section("tasks", "review", base=base, focus=focus), [diff], is_read_only=True, by_a_child=by_a_child
        )

    def skills(self) -> list[Skill]:
        found = [] if self._setup.settings.no_skills else find_skills(self._setup.location, lambda warning: None)
        return [skill for skill in found if skill.is_command]

    def turn_for_skill(self, skill: Skill, request: str) -> Turn:
        return turn_for(skill, request, self._setup.location, self._setup.settings.customs.trusted_lines)

    def turn_for_task(self, task: str | None) -> Turn:
        """Makes the turn for a task, which may call a skill or custom command, as in `/fix-issue 12`."""
        found = re.fullmatch(r"/([\w:-]+)(?:\s+(.*))?", task or "", re.DOTALL)
        if found and (skill := called(found[1], {typed_name(each): each for each in self.skills()})):
            return self.turn_for_skill(skill, found[2] or "")
        if found:
            self._journal.warn(f"There is no skill or custom command /{found[1]}, so the task goes as it is.")
        return Turn(task)

    # Commands

    def can_run(self, name: str) -> bool:
        """Returns whether the user's shell has a program, builtin or keyword of this name."""
        shell = self._context.shell
        return shell.run(f"type -- {shlex.quote(name[:255])}", shell.capture(1000), 10, confined=False).exit_code == 0

    def run_command(self, command: str, seconds: float = 86_400) -> tuple[int | None, str]:
        """Runs the user's command outside the sandbox, and tells the model. Returns the exit code and the output."""
        shell, exit_code = self._context.shell, None
        capture = shell.capture(16_000)

        def show(tail: str) -> None:
            self._journal.tell(Activity(command, tail))

        show("")
        with suppress(Stop):  # the cancellation stays in force for the caller
            exit_code = shell.run(command, capture, seconds, on_output=show, confined=False).exit_code
        output = f"{capture.text().rstrip()}\n[{exit_words(exit_code)}]".lstrip("\n")
        text = notice("user-command", command=command, output=clip(output, self._context.limit))
        self._journal.record(Notice("command", text, capture.path.name if capture.path else None))
        return exit_code, output

    def use_check(self, command: str | None) -> None:
        self.check_in_background.stop("The check was stopped, since you chose another or none.")
        self._repository.check.use(command)
        self._repository.verifier.forget_explanations()
        self._setup = replace(
            self._setup, settings=replace(self._setup.settings, verify=command, no_verify=not command)
        )

    def set_approval(self, ask: bool, yes: bool) -> None:
        """Sets what the user is asked about, as --ask and --yes do. Any thread may call it."""
        self._context.approval.set_mode(ask, yes)
        self._setup = replace(self._setup, settings=replace(self._setup.settings, ask=ask, yes=yes))

    def run_check(self) -> None:
        self.check_in_background.stop("/verify takes the place of its check.")
        try:
            if not self._repository.first_run.run_for_user():
                raise UsageError("There is no check. Name one: /verify COMMAND")
        finally:
            self._context.changes.end_turn()
