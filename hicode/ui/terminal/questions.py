"""Questions for the person at the terminal."""

import hashlib
import json
import select
import sys
import termios
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hicode import cancelling
from hicode.errors import UsageError
from hicode.models.providers import PROVIDERS
from hicode.session.store import state_home
from hicode.text.strings import one_line, printable
from hicode.workspace.process.approval import Answer, Question


def someone_is_there() -> bool:
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))


def ask(question: str) -> str:
    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # what was typed ahead was no answer to this
    print(printable(question), end="", file=sys.stderr, flush=True)
    return next_line().strip()


def next_line() -> str:
    """Wait for a line of input, or for the run to be cancelled. Returns "" at the end of input."""
    while not select.select([sys.stdin], [], [], cancelling.POLL_SECONDS)[0]:
        cancelling.check()
    return sys.stdin.readline()


def consult(options: Sequence[str]) -> str:
    """Return the option that the user picks by its number, or their own words."""
    numbered = {str(number): option for number, option in enumerate(options, 1)}
    print(printable("".join(f"  {number}. {text}\n" for number, text in numbered.items())), end="", file=sys.stderr)
    said = ask("  A number, or your own answer: " if options else "  > ")
    return numbered.get(said, said)


def approve(question: Question) -> Answer:
    print(printable(choices(question)), file=sys.stderr)
    return meaning_of(ask("  > "))


def choices(question: Question) -> str:
    always = f"  [a] always this session: {one_line(question.always, 200)}\n" if question.always else ""
    return f"  [y] once\n{always}  [n] no; or type what the model should do instead"


def meaning_of(said: str) -> Answer:
    if said.lower() in ("y", "yes", "a", "always"):
        return Answer(True, always=said[0] in "aA")
    return Answer(False, comment="" if said.lower() in ("n", "no") else said)


def choose_model() -> dict[str, Any]:
    """Ask which model to use, and return the settings that select it."""
    print(
        "No model is set, and no key or local server was found.\n"
        "  [1] Run a small model on this machine (a download of 2.5 GB)\n"
        "  [2] Use a compatible server, by its URL\n"
        "  [3] Use a hosted service, with a key",
        file=sys.stderr,
    )
    match ask("  > "):
        case "1":
            return {"local": True}
        case "2":
            url = ask("  Its URL, such as http://localhost:8080/v1: ")
            return {"base_url": url if "://" in url else f"http://{url}"}
    names = ", ".join(provider.keys[0] for provider in PROVIDERS.values() if provider.default_model)
    raise UsageError(f"Set one of these and run hicode again; it stores no keys: {names}.")


def trust(path: Path, values: dict[str, Any]) -> bool:
    """Ask whether to trust a file's risky settings. A yes is remembered until the file changes those values."""
    mark = (
        state_home()
        / "trusted"
        / hashlib.sha256(json.dumps([str(path), values], sort_keys=True, default=str).encode()).hexdigest()
    )
    if mark.exists():
        return True
    if not someone_is_there():
        names = ", ".join(values)
        print(
            printable(f"hicode: ignoring {names} in {path}, which is not trusted. Pass --trust to use it."),
            file=sys.stderr,
        )
        return False
    listing = "".join(f"  {name} = {json.dumps(value, default=str)}\n" for name, value in values.items())
    if ask(f"{path} sets:\n{listing}Trust these settings? [y/N] ").lower() not in ("y", "yes"):
        return False
    state_home().mkdir(mode=0o700, parents=True, exist_ok=True)
    mark.parent.mkdir(exist_ok=True)
    mark.touch()
    return True
