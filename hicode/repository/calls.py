"""The one place around every call in a repository: secrets, rules, hooks, permission, and the record of changes."""

from collections.abc import Callable, Collection
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

from hicode.agent.arguments import as_object
from hicode.agent.toolbox import Output, Tool
from hicode.check.first_run import FirstRun
from hicode.errors import ToolError
from hicode.mcp.servers import Offered, Servers
from hicode.repository.claude_calls import use_of
from hicode.repository.hooks import Hooks
from hicode.repository.rules import Rules
from hicode.session.changes import Reach
from hicode.session.context import Context
from hicode.text.masks import PLACEHOLDER
from hicode.tools.base import Action, as_tool
from hicode.tools.command_diff import with_diff
from hicode.tools.mcp import ExternalTool
from hicode.workspace.process.commands import only_looks


@dataclass(frozen=True)
class Calls:
    context: Context
    rules: Rules
    hooks: Hooks
    run: Callable[[Action], Output]  # runs a call that is allowed

    def tool(self, action: type[Action], without: Collection[str] = ()) -> Tool:
        return as_tool(action, self.carry_out, without)

    def external_tool(self, servers: Servers, offered: Offered) -> Tool:
        def run(given: str) -> Output:
            return self.carry_out(ExternalTool(servers, offered, as_object(offered.spec, given)))

        return Tool(offered.spec, run)

    def carry_out(self, action: Action) -> Output:
        context = self.context
        if hasattr(action, "path"):
            action = self._with_secrets(action)
        self.rules.before_call(action)
        action, said = self.hooks.before_call(action)
        with context.approval.call(use_of(action, context.files.location.cwd), said.decision, said.reason):
            output = self._run(action)
        return self.hooks.after_call(action, output, said)

    def _run(self, action: Action) -> Output:
        context = self.context
        action.require_permission(context)  # before the snapshot, so what the user edits while asked stays theirs
        try:
            return self.run(action)
        except (OSError, UnicodeError) as error:
            raise ToolError(str(error)) from None

    def _with_secrets(self, action: Any) -> Action:
        """Returns the call with values in place of the placeholders that it quotes, if its file already holds them."""
        secrets = self.context.secrets
        try:
            if PLACEHOLDER.search(action.path):
                action = replace(action, path=secrets.unmasked_path(action.path))
            secrets.notice([action.path])
        except UnicodeError as error:
            raise ToolError(f"No file can have that path: {error}") from None
        texts = {name: getattr(action, name, "") for name in ("old_string", "new_string", "content", "code")}
        quoting = {name: text for name, text in texts.items() if PLACEHOLDER.search(text)}
        file = "\n".join(self.context.files.lines(action.path)) if quoting else ""
        unmasked: Action = replace(action, **{name: secrets.unmasked(text, file) for name, text in quoting.items()})
        return unmasked


def run_on_record(context: Context, first_run: FirstRun, action: Action) -> Output:
    """Runs a call in the user's workspace, and records what it changes there."""
    command = getattr(action, "command", "")
    can_write = action.reach == Reach.ANY_TIME or (action.reach and not only_looks(command))
    cwd = context.files.location.cwd
    if can_write:
        first_run.move_to_a_copy()
    with context.changes.running() if can_write and action.reach != Reach.NAMED_FILES else nullcontext():
        start = len(context.journal.events)
        output = action.run(context)
    if (now := context.files.location.cwd) != cwd:
        output = replace(output, text=f"{output.text}\n[commands and paths now start from {now}, not {cwd}]")
    return with_diff(output, start, context) if command else output
