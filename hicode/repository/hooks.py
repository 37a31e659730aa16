"""Runs the user's hooks at their moments, and makes what they say and change part of the turn."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from hicode.agent.toolbox import Output
from hicode.cancelling import Stop
from hicode.customs import Customs, Hook
from hicode.errors import ToolError
from hicode.events import Activity, Info, Instructed, Notice, UserMessage
from hicode.repository.claude_calls import input_of, response_of, use_of, with_input
from hicode.repository.rules import SESSION_START
from hicode.session.changes import Author, changed_paths
from hicode.session.context import Context
from hicode.session.readable_diff import readable_diff
from hicode.text.prompts import section, tagged
from hicode.text.strings import clip, first_few, one_line
from hicode.tools.base import Action
from hicode.workspace.moving_in.hook_tables import matches, scripts_of
from hicode.workspace.moving_in.permissions import Use, covers
from hicode.workspace.process.commands import parts_of
from hicode.workspace.process.hook_runs import Said, run_hook

MOST_STOPS_BLOCKED = 8  # in one turn
_STRICTEST_FIRST = ("deny", "ask", "allow")


class Hooks:
    def __init__(self, customs: Customs, context: Context, before_writing: Callable[[], None] | None) -> None:
        self._customs, self._context, self._before_writing = customs, context, before_writing
        self._journal, self._changes, self._location = context.journal, context.changes, context.files.location
        self._known_scripts = {script for hook in customs.hooks for script in hook.scripts}
        self._start = "startup" if self._journal.last_index(UserMessage) is None else "resume"  # empty once it has run
        self._stops_blocked = 0
        self._warned: set[str] = set()  # in this turn, since a hook that fails does so at each call
        self._is_writing = False  # the hooks of a message have run, and their changes are not yet on record
        self._for_the_message: list[str] = []

    def for_a_child(self, context: Context) -> "Hooks":
        """Returns the same hooks for a child's calls. They run in its sandbox, so they change no files."""
        other = Hooks(self._customs, context, None)
        other._known_scripts = self._known_scripts
        return other

    # Messages

    def admit(self, message: str | None) -> None:
        """Runs the hooks for a turn's message before it is recorded, and raises Stop if it may not be.

        `follow_message` must come once it is: only then do the hooks' changes have a turn to belong to.
        """
        starting = self._for("SessionStart", self._start) if self._start else []
        submitting = self._for("UserPromptSubmit") if message is not None else []
        if not (starting or submitting):
            return
        try:
            self._changes.new_turn()
            self._changes.switch_writer(Author.MODEL)
            if starting:
                said = self._run(starting, source=self._start)
                if said.decision == "deny":
                    self._journal.warn(said.reason)
                self._journal.record(Instructed(SESSION_START, said.context and tagged(said.context)))
            self._start = ""
            said = self._run(submitting, prompt=message)
            if said.decision == "deny":
                raise Stop("denied", f"Your message was not sent. {said.reason}")
        except Stop:
            self._changes.new_turn()  # what was changed for a refused message is no turn's
            self._changes.end_turn()
            raise
        self._is_writing, self._for_the_message = True, [said.context]

    def refusal(self, message: str) -> str:
        """Runs the hooks for a message that steers a turn, and returns why it may not be recorded, or ""."""
        try:
            if not (hooks := self._for("UserPromptSubmit")):
                return ""
            said, changes = self._run_on_record(hooks, prompt=message)
        except Stop as stop:
            if stop.outcome != "denied":
                raise
            return stop.reason
        if said.decision == "deny":
            self._tell([changes])
            return f"Your message was not sent. {said.reason}"
        self._for_the_message += [said.context, changes]
        return ""

    def follow_message(self) -> None:
        notes, self._for_the_message = self._for_the_message, []
        if self._is_writing:
            self._is_writing, start = False, len(self._journal.events)
            self._changes.switch_writer(Author.OTHERS)
            notes.append(self._news_of_changes(start))
        self._tell(notes)

    def new_turn(self) -> None:
        self._stops_blocked, self._warned = 0, set()

    # Tools

    def before_call(self, action: Action) -> tuple[Action, Said]:
        """Returns the call as it is to run, and what the hooks said. Raises ToolError if one blocks it."""
        cwd = self._location.cwd
        use = use_of(action, cwd)
        if not (hooks := self._for("PreToolUse", use.tool, use)):
            return action, Said()
        said, changes = self._run_on_record(hooks, tool_name=use.tool, tool_input=input_of(action, cwd))
        notes = [said.context, changes]
        if said.decision == "deny":
            raise ToolError(_joined([section("hooks", "blocked", reason=said.reason), *notes]))
        if said.new_input is not None and (changed := with_input(action, said.new_input)) != action:
            action = changed
            notes.append(section("hooks", "new-input", arguments=clip(str(said.new_input), 1000)))
            self._journal.record(Info(f"A hook changed the call to: {one_line(str(said.new_input), 200)}"))
        return action, replace(said, context=_joined(notes))

    def after_call(self, action: Action, output: Output, before: Said) -> Output:
        """Returns the result with what the hooks have to add. As in Claude Code, none runs after a failure."""
        cwd, notes = self._location.cwd, [before.context]
        use = use_of(action, cwd)
        try:
            if output.ok and not output.exit_code and (hooks := self._for("PostToolUse", use.tool, use)):
                given = {"tool_input": input_of(action, cwd), "tool_response": response_of(use, output)}
                said, changes = self._run_on_record(hooks, tool_name=use.tool, **given)
                notes += [said.reason if said.decision == "deny" else "", said.context, changes]
        except Stop as stop:
            stop.before_start = False
            raise
        return replace(output, text=f"{output.text}\n{tagged(_joined(notes))}") if any(notes) else output

    # The end of a turn

    def objection(self, answer: str) -> Notice | None:
        """Runs the Stop hooks, and returns what the model must hear if they send it back to work."""
        if not (hooks := self._for("Stop")):
            return None
        said, changes = self._run_on_record(
            hooks, stop_hook_active=self._stops_blocked > 0, last_assistant_message=answer
        )
        notes = [said.context, changes]
        if said.decision == "deny" and self._stops_blocked < MOST_STOPS_BLOCKED:
            self._stops_blocked += 1
            self._journal.record(Info(one_line(said.reason, 300)))
            return Notice("hook", tagged(_joined([section("hooks", "go-on", reason=said.reason), *notes])))
        if said.decision == "deny":
            self._journal.warn(
                f"Stop hooks sent the model back {MOST_STOPS_BLOCKED} times, which is all. {said.reason}"
            )
        self._tell(notes)
        return None

    # Running them

    def _for(self, event: str, name: str = "", use: Use | None = None) -> list[Hook]:
        """Returns the hooks that are to run now. Raises Stop if one has changed, and the user does not accept that."""

        def is_wanted(hook: Hook) -> bool:
            if not (hook.condition and use):
                return True
            return covers(hook.condition, use, self._customs.folders) or parts_of(use.command) is None

        fitting = [hook for hook in self._customs.hooks if hook.event == event and matches(hook.matcher, name)]
        hooks = list({(hook.command, hook.folder): hook for hook in fitting if is_wanted(hook)}.values())
        for hook in hooks:
            self._require_known_scripts(hook)
        return hooks

    def _run_on_record(self, hooks: Sequence[Hook], **given: Any) -> tuple[Said, str]:
        """Runs hooks between two snapshots. Returns what they said, and words for what they changed."""
        sandbox = self._context.shell.sandbox
        if self._before_writing is None or (sandbox.read_only and sandbox.kind):
            return self._run(hooks, **given), ""
        self._before_writing()
        with self._changes.running():
            start = len(self._journal.events)
            said = self._run(hooks, **given)
        return said, self._news_of_changes(start)

    def _run(self, hooks: Sequence[Hook], **given: Any) -> Said:
        """Runs hooks one after another, and returns their answers as one. The strictest decision counts."""
        answers = []
        for hook in hooks:
            self._journal.tell(Activity(str(hook)))
            said = run_hook(hook, self._common_input(hook) | given, self._context.shell)
            if said.warning and said.warning not in self._warned:
                self._warned.add(said.warning)
                self._journal.warn(said.warning)
            if said.halt and hook.event == "Stop":  # the turn is ending anyway, and the check is still due
                self._journal.warn(said.halt)
                return Said()
            if said.halt:
                raise Stop("denied", said.halt)
            if said.new_input is not None:  # the guards after it should judge what will run
                given["tool_input"] = given.get("tool_input", {}) | said.new_input
            answers.append(replace(said, reason=f"The {hook} says: {said.reason or said.decision}"))
        decision = next((each for each in _STRICTEST_FIRST if any(said.decision == each for said in answers)), "")
        return Said(
            decision,
            _joined([said.reason for said in answers if decision and said.decision == decision]),
            _joined([section("hooks", "context", text=said.context) for said in answers if said.context]),
            new_input=given["tool_input"] if any(said.new_input is not None for said in answers) else None,
        )

    def _common_input(self, hook: Hook) -> dict[str, Any]:
        return {
            "session_id": self._journal.log.id,
            "transcript_path": str(self._journal.log.path),
            "cwd": str(self._location.cwd),
            "permission_mode": "plan" if self._context.shell.sandbox.read_only else "default",
            "hook_event_name": hook.event,
        }

    def _require_known_scripts(self, hook: Hook) -> None:
        """Asks about scripts that were changed or removed, since a guard that the model can rewrite is none."""
        scripts = scripts_of(hook.command, hook.folder, self._location)
        now = {(path, "") for path, _ in hook.scripts if path not in dict(scripts)} | set(scripts)
        if changed := now - self._known_scripts:
            self._context.approval.changed_hook(str(hook), first_few(sorted(path for path, _ in changed), 5))
            self._known_scripts |= changed

    def _news_of_changes(self, start: int) -> str:
        if not (paths := sorted(changed_paths(self._journal.events[start:]))):
            return ""
        diff = clip(readable_diff(self._context, paths, start - 1), self._context.limit // 4)
        names = first_few([self._location.shown(self._location.root / path) for path in paths], 10)
        self._journal.record(Info(f"A hook changed {names}."))
        return section("hooks", "changed", paths=names, diff=diff)

    def _tell(self, notes: Sequence[str]) -> None:
        if any(notes):
            self._journal.record(Notice("hook", tagged(_joined(notes))))


def _joined(texts: Sequence[str]) -> str:
    return "\n".join(filter(None, texts))
