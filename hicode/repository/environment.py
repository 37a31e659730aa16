"""A repository as an environment: its prompt, its tools, its facts and its verdict."""

import platform
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from hicode.agent.environment import HookedEnvironment, Judgement, NextRequest, Turn
from hicode.agent.toolbox import Tool
from hicode.cancelling import Stop, Stuck
from hicode.check.command import Check
from hicode.check.file_kinds import is_test_file
from hicode.check.first_run import FirstRun
from hicode.check.verifier import Verifier
from hicode.errors import ToolError
from hicode.events import (
    EXIT_CODES,
    Activity,
    Checkpoint,
    Facts,
    LastStep,
    Notice,
    Report,
    Result,
    Span,
    UserMessage,
)
from hicode.mcp.servers import Servers
from hicode.memory.budget import Budget
from hicode.memory.history import Subgoal
from hicode.memory.modes import MODES, Mode
from hicode.memory.sources import Sources
from hicode.memory.turns import as_if_waited
from hicode.repository import facts, planning, state
from hicode.repository.attempts import Attempts
from hicode.repository.calls import Calls, run_on_record
from hicode.repository.custom_commands import CommandTurn, gather
from hicode.repository.delivery import Delivery
from hicode.repository.hooks import Hooks
from hicode.repository.overview import overview
from hicode.repository.rules import Rules
from hicode.repository.sources import FileSources
from hicode.session.changes import changed_paths
from hicode.session.context import Context
from hicode.session.past.archive import Archive
from hicode.session.readable_diff import readable_diff
from hicode.session.switches import only_switched
from hicode.settings import Manner, Settings
from hicode.text.prompts import notice, section
from hicode.tools.attachments import attach_files
from hicode.tools.base import Action
from hicode.tools.catalogue import CODING_TOOLS
from hicode.tools.pictures import attach_pictures
from hicode.workspace import skills
from hicode.workspace.git.program import GitError
from hicode.workspace.location import Location
from hicode.workspace.moving_in.permissions import Use


def coding_prompt(
    location: Location, mode: Mode, scratch: object = "$TMPDIR", skill_lines: str = "", rules: Sequence[str] = ()
) -> str:
    kept = f" {section('system', 'code-stays')}" if mode.fold_to == "summary" else ""
    parts = [section("system", "repository", cwd=location.cwd, system=platform.system(), scratch=scratch, kept=kept)]
    if skill_lines:
        parts.append(section("system", "skills", skills=skill_lines))
    return "\n\n".join([*parts, *rules])


class Repository(HookedEnvironment):
    offered: Mapping[type[Action], Collection[str]] = dict.fromkeys(CODING_TOOLS, ())  # each without these arguments
    has_brief_lessons = False

    def __init__(
        self,
        settings: Settings,
        context: Context,
        archive: Archive,
        servers: Servers,
        manner: Manner,
        close_subgoal: Callable[[Report, LastStep], None],
    ) -> None:
        self.context = context
        self.check = Check(settings, context)
        self.first_run = FirstRun(self.check, context, settings.read_only)
        self.verifier = Verifier(settings, context, manner, self.check, self.first_run, self._state_to_come)
        self.delivery = Delivery(context, self.check, self.verifier)
        self._settings, self._manner = settings, manner
        self._archive, self.servers = archive, servers
        self._journal, self._changes = context.journal, context.changes
        self._access = context.shell.sandbox.access
        self._rules = Rules(context)
        self.hooks = Hooks(settings.customs, context, self.first_run.move_to_a_copy)
        self._calls = Calls(context, self._rules, self.hooks, partial(run_on_record, context, self.first_run))
        self._own_tools = [self._calls.tool(action, without) for action, without in self.offered.items()]
        self._attempts = Attempts(settings, context, self.check, self.verifier, close_subgoal, self.has_brief_lessons)
        self._commit: str | None = None
        self.delivery.recover()

    def prompt(self) -> str:
        files, mode = self.context.files, MODES[self._settings.memory or self._journal.history.mode_name]
        skill_lines = "" if self._settings.no_skills else skills.listing(files.location, self._journal.warn)
        return coding_prompt(files.location, mode, files.scratch or "$TMPDIR", skill_lines, self._rules.standing())

    def overview(self) -> str:
        return overview(self.context.files.location)

    def tools(self) -> Sequence[Tool]:
        external = (self._calls.external_tool(self.servers, each) for each in self.servers.tools.values())
        return [*self._own_tools, *external]

    def admit(self, turn: Turn) -> None:
        self.hooks.admit(turn.task)

    def refusal(self, message: str) -> str:
        return self.hooks.refusal(message)

    def begin(self, turn: Turn) -> None:
        self._commit = None
        self._access.for_this_turn = turn.is_read_only
        self.hooks.follow_message()
        self.hooks.new_turn()
        self._changes.new_turn()
        self.verifier.new_turn()
        self.verifier.warn_of_idle_patterns()
        self._rules.new_turn()
        self._attempts.new_turn()
        if turn.task is not None:
            self.attach(turn.request if isinstance(turn, CommandTurn) else turn.task)
            self._keep_for_recall(turn.attached_log)
        for event in turn.briefing:
            self._journal.record(event)
        if isinstance(turn, CommandTurn):
            gather(turn, self._calls)
        if self._needs_first_run(turn):
            self.first_run.begin()
        if turn.task is not None:
            self._archive.remind(self._journal, turn.task)

    def require_permission_to_delegate(self, agent: str) -> None:
        with self.context.approval.call(Use("Agent", agent)):
            pass

    def note_shown(self, spans: Sequence[Span]) -> None:
        files = self.context.files
        for span in spans:
            with suppress(OSError, ToolError):
                target = files.resolve(span.path)
                files.mark_printed(target, files.load(target), set(range(span.first, span.last + 1)))

    def attach(self, message: str) -> None:
        self.hooks.follow_message()
        attach_pictures(message, self.context)
        attach_files(message, self.context, self._calls.carry_out)

    def next_request(self) -> NextRequest:
        if self.servers.pending:
            self._journal.tell(Activity("starting MCP servers"))
            self.servers.connect()
        self._rules.catch_up()
        self.first_run.tell_news()
        self.verifier.background.tell_news()
        self.verifier.tell_pace()
        planning.tell_mode(self._journal, self._access.planning and not self._access.for_this_turn)
        self._changes.prepare()
        return NextRequest(self.tools())

    def observe(self, subgoal: Subgoal) -> Facts:
        self._changes.catch_up()
        return facts.observe(subgoal)

    def sources(self) -> Sources:
        return FileSources(self.context)

    def state(self, budget: Budget) -> Sequence[str]:
        events = self._journal.events
        patch = readable_diff(self.context, start=0, without=only_switched(events))
        starts = [index for index, event in enumerate(events) if isinstance(event, UserMessage)]
        in_hand = next(filter(None, (changed_paths(events[start:]) for start in reversed(starts))), set[str]())
        diff = state.diff_lines(patch, budget.diff_characters, self._journal.history, self.sources(), in_hand)
        return diff + state.failing_lines(as_if_waited(events))

    def _state_to_come(self) -> str:
        has_state = self._journal.history.mode.fold_to == "summary"
        return "\n".join(self.state(self.context.budget())) if has_state else ""

    def rules_loaded(self) -> list[str]:
        return self._rules.loaded()

    def judge(self) -> Judgement:
        # The Stop hooks come first, so that the check sees their changes.
        if objection := self.hooks.objection(self._journal.history.step.text):
            self.repair_goal = "Do what the Stop hook asks"
            return Judgement("unverified", feedback=objection, keeps_earlier_answer=True)
        judgement = self.verifier.judge()
        if judgement.feedback:
            found = self.verifier.verdict
            is_old = found and found.still_failing and not (found.newly_failing or found.skipped_or_gone)
            did_harm = self._changes.so_far() and not is_old
            self.repair_goal = "Fix regressions" if did_harm else "Fix or explain what already failed"
        return judgement

    def use_ladder(self, settings: Settings) -> None:
        """Takes the number of attempts from the ladder of these settings, which may have none."""
        self._settings = replace(self._settings, ladder=settings.ladder)
        self._attempts.use_ladder(settings)

    def salvage(self, stuck: Stuck) -> Judgement:
        if self._settings.most_attempts == 1:
            raise stuck
        return self._attempts.salvage(stuck)

    def start_over(self, judgement: Judgement, answer: str) -> bool:
        return self._attempts.start_over(judgement, answer)

    def deliver(self, judgement: Judgement, answer: str, ask: Callable[[str], str]) -> Judgement:
        if judgement.outcome == "failed" or not (self._manner.committing or self._manner.patching):
            return judgement
        if problem := self.delivery.shortfall():
            ending = "nothing was committed" if self._manner.committing else "the patch is not what was checked"
            return Judgement("failed", f"{judgement.reason} But {ending}: {problem}")
        try:
            self._commit = self.delivery.commit(answer, ask) if self._manner.committing else None
        except (GitError, ToolError, OSError) as error:
            return Judgement("failed", f"{judgement.reason} But nothing was committed: {error}")
        return judgement

    def finish(self, result: Result) -> Result:
        changed, self._access.for_this_turn = set[str](), False
        try:
            self.first_run.stop()
            result = self._attempts.settle(result)
            self._changes.end_turn()
        except Stop as stop:
            reason = result.reason if result.outcome == "limit" else stop.reason
            result = replace(
                result,
                check=self.verifier.verdict,
                outcome=stop.outcome,
                exit_code=EXIT_CODES[stop.outcome],
                reason=reason,
            )
            changed = {*changed_paths(self._journal.this_turn()), *self._changes.unrecorded()}
        changed |= {change.path for change in self._changes.so_far(with_the_checks=True)}
        changed |= {path for event in self._journal.this_turn() if isinstance(event, Checkpoint) for path in event.lost}
        switched = changed & only_switched(self._journal.this_turn())
        changed -= switched
        return replace(
            result,
            files_changed=tuple(sorted(changed)),
            files_switched=tuple(sorted(switched)),
            test_files_changed=tuple(filter(is_test_file, sorted(changed))),
            commit=self._commit,
            unchecked=self.verifier.unchecked,
        )

    def _needs_first_run(self, turn: Turn) -> bool:
        """Returns whether the check runs before the model is asked. In a conversation, a turn may be a question."""
        return not self._manner.conversational and (turn.task is not None or not self.check.baseline())

    def _keep_for_recall(self, log: str) -> None:
        if log:
            stored = self.context.shell.capture_of(log, 1).path
            text = notice("log-kept", lines=log.count("\n"))
            self._journal.record(Notice("log", text, stored.name if stored else None))
