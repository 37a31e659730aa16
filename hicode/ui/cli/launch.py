"""Turns the command line's options into settings, a task and a model, and starts the command."""

import sys
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from hicode import settings as configuration
from hicode.api.assembly import Setup, connect, locate_to_reopen, reopen, settings_for
from hicode.api.choices import with_choices
from hicode.errors import UsageError
from hicode.events import Info
from hicode.memory.budget import ASSUMED_WINDOW
from hicode.models.base import Model
from hicode.models.endpoint import NoModel
from hicode.models.rungs import rungs_of
from hicode.settings import Settings
from hicode.text.strings import printable
from hicode.ui.cli import destinations
from hicode.ui.cli.one_shot import Outputs, one_shot
from hicode.ui.cli.task_input import UNREAD_INPUT, input_is_waiting, read_task
from hicode.ui.terminal import questions
from hicode.workspace.location import Location


def launch(options: dict[str, Any]) -> int:
    if options["go_on"] or options["resume"] is not None:
        stored, location = reopen(locate_to_reopen(options["folder"]), options["resume"])
    else:
        stored, location = None, Location.find(options["folder"])
    settings = _settings(options, location)
    settings = with_choices(settings, stored, _tell, flags=_flags(options)) if stored else settings
    given = read_task(options["task"], options["task_file"], _tell)
    has_task = bool(given.words or given.document)
    outputs = Outputs(options["json"], options["patch"], options["summary"], options["commit"])
    if not has_task and outputs == Outputs() and questions.someone_is_there() and sys.stdout.isatty():
        from hicode.ui.repl.conversation import converse

        return converse(Setup(location, *_connect_or_ask(settings), stored))
    if not has_task and stored is None:
        if input_is_waiting():
            raise UsageError(UNREAD_INPUT)
        raise UsageError(
            'Give a task, as in: hicode "fix failing test". The REPL needs a terminal, and no output flags.'
        )
    destinations.require_usable(outputs.patch, "--patch", location.root)
    destinations.require_usable(outputs.summary, "--summary", location.root)
    if outputs.commit and not location.git_folders:
        raise UsageError(f"--commit needs a git repository, and {location.root} is not one. Use --patch.")
    settings, model = _connect_or_ask(settings)
    task, log = given.message(lambda: _window(settings, model), _tell)
    if is_told := input_is_waiting():
        _tell(UNREAD_INPUT)
    exit_code = one_shot(Setup(location, settings, model, stored), task, outputs, log)
    if not is_told and input_is_waiting():  # the program before the pipe was slow
        _tell(UNREAD_INPUT)
    return exit_code


def _window(settings: Settings, model: Model) -> int:
    window = rungs_of(settings)[0].context_window or model.window() or ASSUMED_WINDOW
    return min(window, model.hard_window() or window)


def launch_doctor(options: dict[str, Any]) -> int:
    from hicode.ui.cli.doctor import examine

    location = Location.find(options["folder"])
    return examine(_settings(options, location), location, options["json"])


def launch_acp(options: dict[str, Any]) -> None:
    configuration.load(None, _flags(options), lambda path, risky: False)  # a bad flag is told at once
    from hicode.ui.acp.serving import serve

    serve(_flags(options), options["trust"])


def launch_batch(options: dict[str, Any]) -> int:
    from hicode.ui.cli import batches

    settings = configuration.load(None, _flags(options), lambda path, risky: False)
    if options["max_total_cost"] is not None and not options["max_total_cost"] > 0:
        raise UsageError("--max-total-cost must be more than 0.")
    return (batches.compare if "modes" in options else batches.batch)(options, settings)


def _flags(options: dict[str, Any]) -> dict[str, Any]:
    """Return the settings that flags gave. A switch that was left out is False, and must not undo a file's True."""
    flags = {field.name: options.get(field.name) for field in fields(Settings)}
    return {name: value for name, value in flags.items() if value not in (None, [], ()) and value is not False}


def _settings(options: dict[str, Any], location: Location) -> Settings:
    flags = _flags(options)
    flags["protect"] = [each for pattern in flags.get("protect", ()) for each in location.from_root(pattern)]

    def trust(path: Path, risky: dict[str, Any]) -> bool:
        return options["trust"] or questions.trust(path, risky)

    return settings_for(location, flags, trust, _tell)


def _tell(text: str) -> None:
    print(printable(f"hicode: {text}"), file=sys.stderr)


def _connect_or_ask(settings: Settings) -> tuple[Settings, Model]:
    """Connect to the model. If none is set and someone is at the terminal, ask for one and remember it."""
    try:
        return settings, connect(settings, _tell)
    except NoModel:
        if not questions.someone_is_there():
            raise
    choice = questions.choose_model()
    settings = replace(settings, **choice)
    model = connect(settings, _tell)
    configuration.remember(choice)
    return settings, model


def launch_demo(json: bool) -> int:
    from hicode.demo import script

    location = Location.find(script.copy_project())
    note = f"Demo: the model is scripted. The loop, tools, memory and check are real, at work in {location.cwd}"
    note += f"\nAfterwards, read a folded subgoal with: hicode recall 1 -C {location.cwd}"
    setup = Setup(location, script.settings(), script.ScriptedModel(), notes=[Info(note)])
    return one_shot(setup, script.TASK, Outputs(json))
