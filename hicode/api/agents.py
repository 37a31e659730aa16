"""What a session's agent and its children are both made of: a system prompt, and the memory's tools."""

from collections.abc import Sequence

from hicode.agent.environment import HookedEnvironment
from hicode.agent.loop import Agent
from hicode.agent.replies import Replies
from hicode.agent.subgoals import Subgoals
from hicode.agent.toolbox import Tool
from hicode.agent.window import Window
from hicode.api.supplied import Supplied
from hicode.inbox import Inbox
from hicode.memory.modes import Mode
from hicode.session.journal import Journal
from hicode.session.past.archive import Archive
from hicode.settings import Settings
from hicode.text.prompts import section
from hicode.tools.base import as_tool
from hicode.tools.catalogue import memory_tools
from hicode.tools.memory import MemoryContext

_ONLY_IN_A_REPOSITORY = {"subgoal": ["keep"], "recall": ["session"]}


def system_prompt(mode: Mode, environment_prompt: str, role: str = "role") -> str:
    wanted = {role: True, "subgoals": mode.subgoals, "summaries": mode.fold_to == "summary"}
    wanted |= {"no-summaries": mode.fold_to == "last observation", "recall": mode.recall}
    return "\n\n".join([*(section("system", name) for name in wanted if wanted[name]), environment_prompt])


def agent_for(
    settings: Settings,
    journal: Journal,
    replies: Replies,
    subgoals: Subgoals,
    environment: HookedEnvironment,
    archive: Archive,
    more_tools: Sequence[Tool] = (),
) -> Agent:
    context, mode = MemoryContext(journal, subgoals, archive, replies.budget), journal.history.mode
    left_out = _ONLY_IN_A_REPOSITORY if isinstance(environment, Supplied) else {}
    tools = [as_tool(tool, lambda call: call.run(context), left_out.get(tool.name, ())) for tool in memory_tools(mode)]
    instructions = system_prompt(mode, "").removeprefix(section("system", "role"))
    window = Window(journal, replies, subgoals)
    return Agent(
        settings, journal, replies, window, subgoals, environment, [*tools, *more_tools], Inbox(), instructions
    )
