"""Decides what may run, and asks the user where it cannot decide."""

import copy
import glob
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from hicode import cancelling
from hicode.cancelling import Stop
from hicode.errors import ToolError, UsageError
from hicode.settings import Settings
from hicode.text.strings import one_line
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


Approver = Callable[[Question], Answer]


class Approval:
    """Approves actions: a method returns if its action may go ahead.

    ToolError tells the model no; Stop ends the run.
    """

    def __init__(self, settings: Settings, sandbox: Sandbox, ask: Approver | None) -> None:
        self._settings = settings
        self._sandbox = sandbox
        self._ask = ask
        self._allow, self._deny = _rules(settings.allow), _rules(settings.deny)
        self._allowed_commands: set[str] = set()
        self._seen_and_allowed: set[str] = set()
        self._edits_allowed = not settings.ask

    def asking_through(self, relay: Callable[[Approver, Question], Answer]) -> "Approval":
        """Returns an approval with the same rules and answers so far, whose questions `relay` puts to the user."""
        other = copy.copy(self)
        other._ask = self._ask and partial(relay, self._ask)
        return other

    def set_mode(self, ask: bool, yes: bool) -> None:
        self._settings = replace(self._settings, ask=ask, yes=yes)
        self._edits_allowed = not ask

    def command(self, command: str) -> None:
        settings = self._settings
        if self._sandbox.read_only and not self._sandbox.kind:
            raise ToolError("This run is read-only and there is no sandbox, so no command can run. Use read and grep.")
        if (settings.yes and not self._deny) or command in self._allowed_commands:
            return
        parts = parts_of(command)
        for rule in self._deny:
            if any(starts_with(reading, rule) for part in parts or () for reading in readings(part)):
                raise ToolError(
                    f"The user's rules forbid `{' '.join(rule)}`, so none of this ran. Do not work around it."
                )
        if settings.yes and parts is None:
            raise ToolError("This is too intricate to check against the user's rules. Write it more simply.")
        unapproved = [part for part in parts or () if not self._is_allowed(part)]
        if settings.yes or (parts is not None and not unapproved):
            return
        if why := self._why_ask(command, None if parts is None else unapproved):
            why = "; ".join(filter(None, [why, self._sandbox.foresee(command)]))
            rules = [] if parts is None or "<" in command else list(dict.fromkeys(map(_rule_for, unapproved)))
            is_general = bool(rules) and all(rules)
            always = ", ".join(f"`{' '.join(rule)} …`" for rule in rules) if is_general else "this very command"
            if self._ask_user(Question("Run this command?", command, why, always), f"`{one_line(command, 80)}`"):
                self._allowed_commands.add(command)
                self._allow += [tuple(map(glob.escape, rule)) for rule in rules if is_general]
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
        if self.asks_about_changes:
            question = Question(f"Change {path}?", diff, "--ask is on", "all file changes", is_diff=True)
            self._edits_allowed = self._ask_user(question, f"Changing {path}")

    def external(self, tool: str, arguments: str) -> None:
        """Approves a call of an MCP tool.

        That runs outside the sandbox, so the user is asked unless a rule allows it.
        """
        names = [(tool,), ("__".join(tool.split("__")[:2]),)]  # a rule may name the whole server
        if any(starts_with(name, rule) for name in names for rule in self._deny):
            raise ToolError(f"The user's rules forbid {tool}. Do not work around it.")
        if self._settings.yes or any(starts_with(name, rule) for name in names for rule in self._allow):
            return
        if self._ask_user(Question(f"Call {tool}?", arguments, "MCP servers run outside the sandbox", tool), tool):
            self._allow.append((tool,))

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
        if parts is None and (self._deny or re.search(r"\b(git|publish|upload|push)\b", command)):
            return "it cannot be parsed"
        return ""

    def _ask_user(self, question: Question, subject: str) -> bool:
        """Asks the user, raises unless they allow it, and returns whether the answer was "always"."""
        if self._ask is None:
            raise Stop("denied", f"{subject} needs approval ({question.why}), and nobody is there. Pass --yes.")
        try:
            answer = self._ask(question)
            cancelling.check()
        except Stop as stop:
            stop.before_start = True
            raise
        if not answer.allowed:
            comment = f" They say: {answer.comment}" if answer.comment else ""
            raise ToolError(f"The user did not allow this.{comment}")
        return answer.always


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
