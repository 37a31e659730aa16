"""The REPL's loop: it reads a line, runs it as a turn or a command, and repeats."""

import signal
from dataclasses import replace
from functools import partial
from typing import get_args

from rich.console import Console

from hicode import __version__, cancelling
from hicode.api import signals
from hicode.api.assembly import Setup, connect, reopen
from hicode.api.choices import choices_in, with_choices
from hicode.api.controls import ControlledSession
from hicode.cancelling import Stop, StopOutcome
from hicode.errors import ToolError, UsageError
from hicode.events import Info, Result
from hicode.memory.history import History
from hicode.models.endpoint import secrets
from hicode.session.store import Store
from hicode.settings import Manner
from hicode.text.strings import counted, redact
from hicode.ui.repl.editor import KEYS
from hicode.ui.repl.front import TerminalFront
from hicode.ui.repl.line import Line
from hicode.ui.repl.live_line import LiveLine
from hicode.ui.slash.commands import Commands
from hicode.ui.terminal import blocks
from hicode.ui.terminal.recap import recap
from hicode.ui.terminal.screen import Screen
from hicode.workspace.location import Location
from hicode.workspace.secrets import Secrets

STOPS = get_args(StopOutcome)


def converse(setup: Setup) -> int:
    line = Line() if Console().is_dumb_terminal else LiveLine()
    setup = replace(
        setup,
        listeners=[line.screen],
        approver=line.approve,
        asker=line.consult,
        inbox=line.inbox,
        manner=Manner(conversational=True),
    )
    with signals.cancelling(), line:
        session = ControlledSession(setup)
        try:
            while True:
                commands = _begin(session, line)
                if not (following := _until_leaving(commands, line)):
                    break
                following.planning = session.planning  # whoever turned it on counts on nothing changing
                ended, session = session, following
                ended.close()
        finally:
            session.close()
        if History(session.events).step.number:
            line.screen.print(blocks.plain(f"To go on: hicode --resume {session.id}", "dim"))
    return 0


def _begin(session: ControlledSession, line: Line) -> Commands:
    setup = session.setup
    commands, location = Commands(session, TerminalFront(line), partial(_masked, setup), KEYS), setup.location
    line.screen.follow(session.events, session.gauges)
    _greet(commands, line.screen, location, resumed=setup.stored is not None)
    line.attach(commands, Store(location.root).folder / "history")
    return commands


def _until_leaving(commands: Commands, line: Line) -> ControlledSession | None:
    """Run lines until the user leaves this session, and return the session to go on with, if any.

    That one opens while this one is still open, so that a failure to open it costs nothing.
    """
    session, screen = commands.session, line.screen
    while commands.leaving != "exit":
        cancelling.check()  # for a signal that came between two lines
        commands.leaving, commands.resuming = "", None
        earlier, was_stopped = len(session.events), False
        screen.print("")
        try:
            with signals.cancelling() as running:
                commands.run_line(line.read(running).strip())
                running.check()
            if commands.leaving not in ("", "exit"):
                return ControlledSession(_following(session, commands.resuming))
        except (UsageError, ToolError) as error:
            screen.print(blocks.plain(str(error), "red"))
        except Exception as error:  # a fault of ours should not cost the user their conversation
            screen.print(blocks.plain(f"hicode failed on that: {error!r}. The session is intact.", "red"))
        except Stop as stop:
            if stop.signal_number != signal.SIGINT:
                raise
            screen.print(blocks.plain("Stopped. Say what to do next.", "yellow"))
            was_stopped = True
        if was_stopped or any(isinstance(each, Result) and each.outcome in STOPS for each in session.events[earlier:]):
            _return_queued_lines(line)
    return None


def _following(session: ControlledSession, name: str | None) -> Setup:
    """Return the setup for the next session: the stored one called `name`, or a new one."""
    setup = session.setup
    if name is None:
        return replace(setup, stored=None, notes=())
    stored, location = reopen(setup.location, name)
    if stored.id == session.id:
        raise UsageError(f"You are in session {session.id} already.")
    if location.root != setup.location.root:  # its settings and their trust are not these
        raise UsageError(f"Session {stored.id} was in {location.root}. Open it with: hicode --resume {stored.id}")
    notes: list[Info] = []
    settings = with_choices(setup.settings, stored, lambda text: notes.append(Info(text, warning=True)))
    model = setup.model if settings == setup.settings else connect(settings)
    return replace(setup, stored=stored, location=location, settings=settings, model=model, notes=notes)


def _return_queued_lines(line: Line) -> None:
    """Put queued messages back in the input line after a stop, since they counted on the work going on."""
    waiting = line.inbox.take_all()
    line.offer("\n".join(item.text for item in waiting if not item.held))
    for command in (item.text for item in waiting if item.held):
        line.screen.print(blocks.plain(f"Not run: {command} (Up finds it)", "yellow"))


def _masked(setup: Setup, text: str) -> str:
    """Mask secrets in text that does not pass the journal. They are sought anew, since the user works between turns."""
    return Secrets(setup.location, setup.settings.reveal).mask(redact(text, secrets()))


def _greet(commands: Commands, screen: Screen, location: Location, resumed: bool) -> None:
    session = commands.session
    screen.print(blocks.plain(f"hicode {__version__} · {location.cwd}", "bold"))
    screen.print(
        blocks.plain(f"sandbox: {session.sandbox or 'none'} · check: {session.check or 'none'} · /help", "dim")
    )
    session.warm_up()
    settings = session.setup.settings
    kept = [event.chosen for event in session.events if isinstance(event, Info) and event.chosen]
    if (settings.model or settings.effort) and not settings.ladder and kept[-1:] != [choices_in(settings)]:
        session.keep_choices()
    if resumed:
        steps = counted(History(session.events).step.number, "step")
        screen.print(blocks.plain(f"Resumed {session.id}, {steps}.", "dim"))
        for block in recap(session.events):
            screen.print(block)
        if session.memory.pins():
            screen.print(blocks.plain("\nPinned:", "bold"))
            commands.pin("")
