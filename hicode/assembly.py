"""Puts an agent together from its parts, and takes it apart again."""

import platform
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from hicode.agent import Agent
from hicode.asking import Asker
from hicode.changes import Changes
from hicode.errors import ToolError, UsageError
from hicode.events import FORMAT_VERSION, Configured, Session, Usage
from hicode.interrupts import Stop, shielded
from hicode.journal import Journal, Listener
from hicode.memory.state import Memory
from hicode.memory.tokens import estimate
from hicode.models import endpoint
from hicode.models.base import Model
from hicode.models.tokenizer import cached_tokenizer
from hicode.prompting import section
from hicode.settings import Settings
from hicode.store.sessions import Store
from hicode.subgoals import Subgoals
from hicode.text import one_line
from hicode.tools.base import Context
from hicode.tools.toolbox import Toolbox
from hicode.verifier import Verifier
from hicode.workspace.checkpoints import Checkpoints
from hicode.workspace.files import Files
from hicode.workspace.location import Location
from hicode.workspace.shell import Shell


def system_prompt(location: Location) -> str:
    parts = [section("system", "role", cwd=location.cwd, system=platform.system())]
    parts += [section("system", name) for name in ("subgoals", "recall")]
    parts += [section("system", "instructions", path=path, text=text) for path, text in location.instructions()]
    return "\n\n".join(parts)


def connect(settings: Settings) -> Model:
    chosen = endpoint.resolve(settings)
    from hicode.models.chat import ChatModel

    return ChatModel(chosen)


@contextmanager
def open_agent(
    settings: Settings,
    location: Location,
    model: Model,
    listeners: list[Listener],
    confirm: Callable[[str], bool] | None,
) -> Iterator[Agent]:
    if settings.max_cost and model.cost(Usage(1, 1)) is None:
        raise UsageError(
            f"The price of {model.name} is unknown, so --max-cost cannot hold. Use --max-steps or --max-time."
        )
    system, secrets, store = system_prompt(location), endpoint.secrets(), Store(location.root)
    files = Files(location, settings.protect)

    def approve(command: str) -> None:
        if settings.yes:
            return
        if confirm is None:
            raise Stop("denied", f"`{one_line(command, 80)}` needs approval and there is nobody to ask. Pass --yes.")
        if not confirm(command):
            raise ToolError("The user did not allow this command.")

    stack = ExitStack()
    try:
        log = store.create()
        stack.callback(log.close)
        journal = Journal(log, Memory(count=cached_tokenizer() or estimate), secrets, listeners)
        journal.record(Session(FORMAT_VERSION, log.id, str(location.root), str(location.cwd)))
        journal.record(Configured(settings.memory, system))
        changes = Changes(Checkpoints(location, store.checkpoints, log.id, settings.protect), journal)
        stack.callback(changes.close)
        shell = Shell(location, log.outputs, secrets)
        stack.callback(shell.close)
        asker, subgoals = Asker(model, journal, settings), Subgoals(journal, changes)
        context = Context(files, shell, journal, subgoals, asker.budget, approve)
        verifier = Verifier(settings, context, changes)
        yield Agent(settings, journal, asker, Toolbox(context, changes), subgoals, verifier, changes)
    finally:
        with shielded(forget=True):
            stack.close()
