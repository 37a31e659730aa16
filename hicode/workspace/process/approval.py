"""Decides what may run, and asks the user where it cannot decide."""

import copy
import glob
import os
import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from pathlib import Path

from hicode import cancelling
from hicode.cancelling import Stop
from hicode.customs import Effect, Permission
from hicode.errors import ToolError, UsageError
from hicode.messages import EXTERNAL
from hicode.settings import Settings
from hicode.text.strings import one_line
from hicode.workspace.moving_in.permissions import READERS, WRITERS, Use, allows_part, covers
from hicode.workspace.process.commands import (
    Part,
    cannot_read_credentials,
    is_risky,
    needs_credentials,
    parts_of,
    readings,
    starts_with,
)
from hicode.workspace.process.sandbox import Sandbox


@dataclass(frozen=True)
class Question:
    action: str
    detail: str
    why: str
    always: str = ""  # what "always" would allow, if it is on offer
    is_diff: bool = False
    child: str = ""  # the number of the child that asks, such as "2.1"


@dataclass(frozen=True)
class Answer:
    allowed: bool
    always: bool = False
    comment: str = ""


@dataclass(frozen=True)
class _Grant:
    """What "always" gives. Another child's answer may give it while a question waits for its turn."""

    is_given: Callable[[], bool] = lambda: False
    give: Callable[[], object] = lambda: None


@dataclass(frozen=True)
class _Ruling:
    """What the rules and hooks make of the call that this thread has in hand."""

    use: Use
    why_ask: str = ""  # it is asked about even under --yes
    is_allowed: bool = False


Approver = Callable[[Question], Answer]
_ruling: ContextVar[_Ruling | None] = ContextVar("ruling", default=None)


class Approval:
    """Approves actions: a method returns if its action may go ahead.

    ToolError tells the model no; Stop ends the run.
    """

    def __init__(self, settings: Settings, sandbox: Sandbox, ask: Approver | None) -> None:
        self._settings = settings
        self._sandbox = sandbox
        self._ask = ask
        self._relay: Callable[[Approver, Question], Answer] = lambda approver, question: approver(question)
        self._allow, self._deny = _rules(settings.allow), _rules(settings.deny)
        self._allowed_commands: set[str] = set()
        self._seen_and_allowed: set[str] = set()
        self._edits_allowed = not settings.ask
        self._opened: list[Path] = []  # what an ask rule covers, and the user has let the model read

    def asking_through(self, relay: Callable[[Approver, Question], Answer]) -> "Approval":
        """Returns an approval with the same rules and answers so far, whose questions `relay` puts to the user."""
        other = copy.copy(self)
        other._relay = relay
        return other

    def set_mode(self, ask: bool, yes: bool) -> None:
        self._settings = replace(self._settings, ask=ask, yes=yes)
        self._edits_allowed = not ask

    @contextmanager
    def call(self, use: Use, hooks_decision: str = "", hooks_reason: str = "") -> Iterator[None]:
        """Holds one call, made within the block, to the user's rules. A hook's "allow" lifts no deny or ask rule."""
        ruling = self._ruling_on(use, hooks_decision, hooks_reason)
        if use.path and ruling.why_ask and (use.tool in READERS or self.withholds(use.path)):
            self._insist(Question("Read this?", str(use.path), ruling.why_ask), f"Reading {use.path}")
            if self.withholds(use.path):
                self._opened.append(Path(os.path.realpath(use.path)))
        elif ruling.why_ask and use.tool not in ("Bash", *WRITERS) and not use.tool.startswith(EXTERNAL):
            self._insist(Question(f"Call {use.tool}?", "", ruling.why_ask), use.tool)  # it has no question of its own
        token = _ruling.set(ruling)
        try:
            yield
        finally:
            _ruling.reset(token)

    def withholds(self, path: Path) -> bool:
        """Whether a rule keeps a file from the model, for good or until the user is asked."""
        use = Use("Read", path=path)
        if self._rule("deny", use):
            return True
        return bool(self._rule("ask", use)) and not any(map(Path(os.path.realpath(path)).is_relative_to, self._opened))

    def changed_hook(self, hook: str, scripts: str) -> None:
        """Approves a hook whose scripts have changed. A no ends the turn, since the hook may be a guard."""
        try:
            self._insist(
                Question("Run this changed hook?", hook, f"{scripts} changed during the session"), f"The {hook}"
            )
        except ToolError:
            raise Stop("denied", f"The changed {hook} was not allowed. Put {scripts} back to go on.") from None

    def command(self, command: str) -> None:
        settings = self._settings
        if self._sandbox.read_only and not self._sandbox.kind:
            raise ToolError("This run is read-only and there is no sandbox, so no command can run. Use read and grep.")
        ruling = self._ruling_in_hand(Use("Bash", command))
        is_settled = (settings.yes and not self._has_restrictions) or command in self._allowed_commands
        if is_settled and not ruling.why_ask:
            return
        parts = parts_of(command)
        for rule in self._deny:
            if any(starts_with(reading, rule) for part in parts or () for reading in readings(part)):
                raise ToolError(
                    f"The user's rules forbid `{' '.join(rule)}`, so none of this ran. Do not work around it."
                )
        if ruling.why_ask:
            why = "; ".join(filter(None, [ruling.why_ask, self._sandbox.foresee(command)]))
            self._insist(Question("Run this command?", command, why), f"`{one_line(command, 80)}`")
            self._seen_and_allowed.add(command)
            return
        if settings.yes and parts is None:
            raise ToolError("This is too intricate to check against the user's rules. Write it more simply.")
        unapproved = [part for part in parts or () if not (self._is_allowed(part) or self._is_waived(part, ruling))]
        if settings.yes or (parts is not None and not unapproved):
            return
        if why := self._why_ask(command, None if parts is None else unapproved):
            why = "; ".join(filter(None, [why, self._sandbox.foresee(command)]))
            rules = [] if parts is None or "<" in command else list(dict.fromkeys(map(_rule_for, unapproved)))
            is_general = bool(rules) and all(rules)
            always = ", ".join(f"`{' '.join(rule)} …`" for rule in rules) if is_general else "this very command"

            def is_given() -> bool:
                return command in self._allowed_commands or (is_general and all(map(self._is_allowed, unapproved)))

            def give() -> None:
                self._allowed_commands.add(command)
                self._allow.extend(tuple(map(glob.escape, rule)) for rule in rules if is_general)

            question = Question("Run this command?", command, why, always)
            if self._ask_user(question, f"`{one_line(command, 80)}`", _Grant(is_given, give)):
                self._seen_and_allowed.add(command)

    def untold_limit(self, command: str) -> str:
        """Returns what part of an approved command will not work, unless a question has told the user."""
        return "" if command in self._seen_and_allowed else self._sandbox.foresee(command)

    def gives_credentials(self, command: str) -> bool:
        """Whether an approved command line may read the user's credentials.

        Nothing that the user has not seen or allowed may ride along with a `git push`.
        """
        if not (self._sandbox.kind and re.search(r"\b(git|gh|docker|publish|twine)\b", command)):
            return False
        parts = parts_of(command)
        if command in self._seen_and_allowed:
            return parts is None or any(map(needs_credentials, parts))
        others = [part for part in parts or () if not needs_credentials(part)]
        return len(others) < len(parts or ()) and all(
            cannot_read_credentials(part) or self._is_allowed(part) for part in others
        )

    @property
    def asks_about_changes(self) -> bool:
        return not (self._edits_allowed or self._settings.yes)

    def change(self, path: str, diff: str) -> None:
        if self._sandbox.read_only:
            raise ToolError("This run is read-only. Describe the change instead.")
        ruling = _ruling.get() or _Ruling(Use("Edit"))
        if ruling.why_ask:
            self._insist(Question(f"Change {path}?", diff, ruling.why_ask, is_diff=True), f"Changing {path}")
        elif self.asks_about_changes and not ruling.is_allowed:
            question = Question(f"Change {path}?", diff, "--ask is on", "all file changes", is_diff=True)
            self._ask_user(question, f"Changing {path}", _Grant(give=self._allow_edits))

    def _allow_edits(self) -> None:
        self._edits_allowed = True

    def external(self, tool: str, arguments: str) -> None:
        """Approves a call of an MCP tool.

        That runs outside the sandbox, so the user is asked unless a rule allows it.
        """
        names = [(tool,), ("__".join(tool.split("__")[:2]),)]  # a rule may name the whole server
        if any(starts_with(name, rule) for name in names for rule in self._deny):
            raise ToolError(f"The user's rules forbid {tool}. Do not work around it.")
        ruling = self._ruling_in_hand(Use(tool))
        if ruling.why_ask:
            self._insist(Question(f"Call {tool}?", arguments, ruling.why_ask), tool)
            return
        is_allowed = ruling.is_allowed or any(starts_with(name, rule) for name in names for rule in self._allow)
        if self._settings.yes or is_allowed:
            return
        question = Question(f"Call {tool}?", arguments, "MCP servers run outside the sandbox", tool)
        self._ask_user(question, tool, _Grant(lambda: (tool,) in self._allow, lambda: self._allow.append((tool,))))

    def _ruling_on(self, use: Use, hooks_decision: str = "", hooks_reason: str = "") -> _Ruling:
        if rule := self._rule("deny", use):
            raise ToolError(
                f"The rule {rule} in {rule.source} forbids this, so nothing was done. Do not work around it."
            )
        if rule := self._rule("ask", use):
            return _Ruling(use, f"{rule.source} asks about {rule}")
        if hooks_decision == "ask":
            return _Ruling(use, hooks_reason)
        is_allowed = use.tool != "Bash" and bool(self._rule("allow", use))  # a command is allowed part by part
        return _Ruling(use, is_allowed=is_allowed or hooks_decision == "allow")

    def _ruling_in_hand(self, use: Use) -> _Ruling:
        """Returns the ruling on this thread's call, or a new one for what is no call, such as a detected check."""
        return ruling if (ruling := _ruling.get()) and ruling.use == use else self._ruling_on(use)

    def _rule(self, effect: Effect, use: Use) -> Permission | None:
        customs = self._settings.customs
        rules = (rule for rule in customs.permissions if rule.effect == effect)
        return next((rule for rule in rules if covers(rule, use, customs.folders)), None)

    @property
    def _has_restrictions(self) -> bool:
        """Whether there are rules that a command could slip past, if it cannot be parsed."""
        rules = (rule for rule in self._settings.customs.permissions if rule.effect != "allow")
        return bool(self._deny) or any(rule.tool == "Bash" for rule in rules)

    def _is_waived(self, part: Part, ruling: _Ruling) -> bool:
        """Whether a hook or a rule of Claude Code's spares the question. Neither was written to give credentials."""
        rules = self._settings.customs.permissions
        return (ruling.is_allowed and not is_risky(part)) or any(allows_part(rule, part) for rule in rules)

    def _is_allowed(self, part: Part) -> bool:
        # Allowing `git` is not meant to allow `git push`.
        return any(starts_with(part, rule) and is_risky(rule) >= is_risky(part) for rule in self._allow)

    def _why_ask(self, command: str, parts: list[Part] | None) -> str:
        if any(map(is_risky, parts or ())):
            return "it destroys git state or publishes"
        if self._settings.ask:
            return "--ask is on"
        if not self._sandbox.kind:
            return "there is no sandbox"
        if parts is None and (self._has_restrictions or re.search(r"\b(git|publish|upload|push)\b", command)):
            return "it cannot be parsed"
        return ""

    def _insist(self, question: Question, subject: str) -> None:
        """Asks a question that neither --yes nor an earlier answer settles."""
        self._ask_user(question, subject, _Grant(), "--yes does not answer this: run it at a terminal.")

    def _ask_user(self, question: Question, subject: str, grant: _Grant, way_out: str = "Pass --yes.") -> bool:
        """Raises unless the user allows it, and returns whether they were shown the question."""
        if (ask := self._ask) is None:
            raise Stop("denied", f"{subject} needs approval ({question.why}), and nobody is there. {way_out}")
        unasked = Answer(True)

        def ask_in_turn(question: Question) -> Answer:
            answer = unasked if grant.is_given() else ask(question)
            if answer.allowed and answer.always:
                grant.give()  # here, so that the next question in line finds it
            return answer

        try:
            answer = self._relay(ask_in_turn, question)
            cancelling.check()
        except Stop as stop:
            stop.before_start = True
            raise
        if not answer.allowed:
            comment = f" They say: {answer.comment}" if answer.comment else ""
            raise ToolError(f"The user did not allow this.{comment}")
        return answer is not unasked


def _rules(texts: tuple[str, ...]) -> list[Part]:
    try:
        return [rule for text in texts if (rule := tuple(shlex.split(text)))]
    except ValueError as error:
        raise UsageError(
            f"A rule in allow or deny is not valid: {error}. Write it like a command: git status"
        ) from None


def _rule_for(part: Part) -> Part:
    """Returns the rule that "always" would add: a program with its subcommand or module, or () if none is safe."""
    if is_risky(part) or "=" in part[0]:
        return ()
    if part[0].startswith("python") and part[1:2] == ("-m",):
        return part[:3]
    if part[0] in ("git", "npm", "pnpm", "yarn", "cargo", "go", "make") and part[1:] and part[1].isalpha():
        return part[:2]
    return part[:1] if part[0] in ("cd", "ls", "cat", "head", "tail", "grep", "wc", "echo", "pytest") else ()
