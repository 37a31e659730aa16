"""One task from start to exit, and what it prints and writes."""

import contextlib
import os
import sys
import traceback
from dataclasses import dataclass, replace
from pathlib import Path

from hicode.api import signals
from hicode.api.assembly import Setup
from hicode.api.controls import ControlledSession, MessageTooLong
from hicode.cancelling import Stop
from hicode.errors import UsageError
from hicode.events import EXIT_CODES, Event, Live, Result
from hicode.session.codec import encode
from hicode.settings import Manner
from hicode.text.strings import first_few, printable
from hicode.ui.cli import destinations
from hicode.ui.terminal import blocks, questions
from hicode.ui.terminal.screen import Screen


@dataclass(frozen=True)
class Outputs:
    """What the output flags ask a run to print, write or commit."""

    json: bool = False
    patch: Path | None = None
    summary: Path | None = None
    commit: bool = False


def one_shot(setup: Setup, task: str | None, outputs: Outputs, log: str = "") -> int:
    screen = Screen(sys.stderr)
    setup = replace(
        setup,
        listeners=[_print_json, screen] if outputs.json else [screen],
        approver=screen.ask if questions.someone_is_there() else None,
        asker=screen.consult if questions.someone_is_there() and not (setup.settings.yes or outputs.json) else None,
        manner=Manner(committing=outputs.commit, patching=bool(outputs.patch)),
    )
    with signals.cancelling(), ControlledSession(setup) as session:
        screen.follow(session.events, session.gauges)
        with screen.working():
            try:
                result = session.run(replace(session.turn_for_task(task), attached_log=log))
            except MessageTooLong as error:
                result, outputs = error.result, Outputs(outputs.json)  # there is no turn to write about
            except UsageError:
                raise
            except Exception as error:
                result = _as_our_fault(error, session)
        try:
            _write_outputs(session, result, outputs, screen)
        except (UsageError, Stop) as error:  # the result must say so, since the exit code will
            result = replace(result, outcome="limit", exit_code=EXIT_CODES["limit"], reason=f"{result.reason} {error}")
        if outputs.json:
            _print(encode(result))
        elif result.answer:
            _print_answer(result.answer)
        screen.print(blocks.result(result))
    return result.exit_code


def _as_our_fault(error: Exception, session: ControlledSession) -> Result:
    """Report an unexpected exception as a bug in hicode, in the result that the stopped run has left."""
    traceback.print_exception(error)
    if not isinstance(result := session.events[-1], Result):
        raise error
    reason = f"This is a bug in hicode; please report it: {error!r}. The session is intact, and --continue goes on."
    return replace(result, outcome="failed", exit_code=EXIT_CODES["failed"], reason=reason)


def _write_outputs(session: ControlledSession, result: Result, outputs: Outputs, screen: Screen) -> None:
    if outputs.summary:
        from hicode.ui.report.account import account  # other runs start sooner without its Markdown parser

        _write(outputs.summary, account(result, session.this_turn(), session.changes.files_of_last_turn()).encode())
    if outputs.patch or result.commit:
        patch, held_back = session.changes.patch_of_last_turn()
        if outputs.patch:
            _write(outputs.patch, patch)
        if held_back:
            where, why = "patch" if outputs.patch else "commit", "git ignores them or they would give away a secret"
            screen.print(blocks.plain(f"Not in the {where}, since {why}: {first_few(held_back, 10)}", "yellow"))


def _print_answer(answer: str) -> None:
    if sys.stdout.isatty():
        Screen(sys.stdout).print(blocks.markdown(answer))
    else:
        _print(printable(answer.strip()))


def _write(path: Path, data: bytes) -> None:
    destinations.write(path, data, "The changes are in the workspace.")


def _print_json(news: Event | Live) -> None:
    if isinstance(news, Event) and not isinstance(news, Result):  # the result waits for the outputs
        _print(encode(news))


def _print(line: str) -> None:
    # A reader that has gone away is no reason to leave the user's files half edited.
    try:
        print(line, flush=True)
    except OSError:
        with contextlib.suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
