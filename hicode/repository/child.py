"""A repository as a child sees it: files can only be read, and commands that may write run in a throwaway copy."""

import platform
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace

from hicode.agent.children import Assignment
from hicode.agent.environment import HookedEnvironment, Turn
from hicode.agent.toolbox import Output, Tool
from hicode.errors import ToolError
from hicode.events import Activity, Facts
from hicode.memory.budget import Budget
from hicode.memory.history import Subgoal
from hicode.memory.sources import Sources
from hicode.repository import facts
from hicode.repository.calls import Calls
from hicode.repository.environment import Repository
from hicode.repository.rules import Rules
from hicode.repository.sources import FileSources
from hicode.session.journal import Journal
from hicode.session.store import state_home
from hicode.text.prompts import section
from hicode.tools.base import Action
from hicode.tools.grep import GrepTool
from hicode.tools.read import ReadTool
from hicode.tools.shell import ShellTool
from hicode.workspace.named_agents import NamedAgent
from hicode.workspace.process.approval import Answer, Approver, Question
from hicode.workspace.process.commands import only_looks, parts_of
from hicode.workspace.process.shell import Shell
from hicode.workspace.twin import twin_of


class ChildRepository(HookedEnvironment):
    def __init__(
        self,
        parent: Repository,
        journal: Journal,
        budget: Callable[[], Budget],
        assignment: Assignment,
        named: NamedAgent | None,
        closing: ExitStack,
    ) -> None:
        def ask(approver: Approver, question: Question) -> Answer:
            number = assignment.number
            question = replace(question, action=f"Subgoal {number}: {question.action}", child=number)
            answer: Answer = assignment.in_parent(lambda: approver(question))
            return answer

        shell = parent.context.shell.for_a_child()
        shell.sandbox.warn = lambda text: assignment.in_parent(lambda: parent.context.journal.warn(text))
        closing.callback(shell.sandbox.close)
        closing.callback(shell.close)
        files, approval = parent.context.files.unseen(), parent.context.approval.asking_through(ask)
        self._context = replace(
            parent.context, files=files, shell=shell, journal=journal, budget=budget, approval=approval
        )
        self._parent, self._named, self._closing = parent, named, closing
        self._rules = Rules(self._context)
        self._calls = Calls(self._context, self._rules, parent.hooks.for_a_child(self._context), self._run)
        self._in_the_copy: Shell | None = None

    def prompt(self) -> str:
        parts = [section("system", "child-repository", cwd=self._context.files.location.cwd, system=platform.system())]
        parts += self._rules.standing()
        if self._named:
            parts.append(section("system", "named-agent", path=self._named.path, text=self._named.instructions))
        return "\n\n".join(parts)

    def tools(self) -> Sequence[Tool]:
        calls, servers = self._calls, self._parent.servers
        tools = [calls.tool(ShellTool, ["background"]), calls.tool(ReadTool), calls.tool(GrepTool)]
        tools += [calls.external_tool(servers, each) for each in servers.tools.values() if each.only_reads]
        return [tool for tool in tools if not self._named or self._named.may_use(tool.spec.name)]

    def begin(self, turn: Turn) -> None:
        if self._named and self._named.shortfall:
            self._context.journal.warn(self._named.shortfall)
        for event in turn.briefing:
            self._context.journal.record(event)

    def observe(self, subgoal: Subgoal) -> Facts:
        return facts.observe(subgoal)

    def sources(self) -> Sources:
        return FileSources(self._context)

    def _run(self, action: Action) -> Output:
        if not isinstance(action, ShellTool) or (only_looks(action.command) and not self._in_the_copy):
            return action.run(self._context)
        sandbox = self._context.shell.sandbox
        if not (sandbox.kind or sandbox.can_mount) and _may_write_with_git(action.command):
            raise ToolError("The copy shares the user's .git, and no sandbox guards it. Use git only to look.")
        shell = self._in_the_copy = self._in_the_copy or self._make_a_copy()
        return replace(action, command=shell.moved(action.command)).run(replace(self._context, shell=shell))

    def _make_a_copy(self) -> Shell:
        context = self._context
        context.journal.tell(Activity("copying the workspace"))
        twin = twin_of(context.files.location, context.shell.sandbox.temporary, state_home())
        return context.shell.within(self._closing.enter_context(twin))


def _may_write_with_git(command: str) -> bool:
    lines = [" ".join(part) for part in parts_of(command) or [tuple(command.split())] if "git" in part]
    return not all(map(only_looks, lines))
