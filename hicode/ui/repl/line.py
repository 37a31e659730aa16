"""Where the user types. This plain form is for terminals that cannot move their cursor."""

import contextlib
import select
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Self, TypeVar

from hicode import cancelling
from hicode.api.controls import ControlledSession
from hicode.cancelling import Cancellation
from hicode.inbox import Inbox
from hicode.ui.slash.commands import Commands
from hicode.ui.terminal import blocks, questions
from hicode.ui.terminal.screen import Screen
from hicode.workspace.process.approval import Answer, Question

T = TypeVar("T")


class Line:
    """A plain input line, which reads only between turns. `LiveLine` extends it."""

    def __init__(self) -> None:
        self.inbox = Inbox()
        self._session: ControlledSession | None = None
        self.screen = Screen(sys.stdout, answers=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def attach(self, commands: Commands, history: Path) -> None:
        """Attach the line to the commands' session."""
        self._session = commands.session

    def read(self, running: Cancellation) -> str:
        """Wait for the next line to run. The keys that stop its work will cancel `running`."""
        was_typed_ahead = _is_waiting()
        self.write("› ")
        self._listen_for_the_check(until=_is_waiting)
        text = questions.next_line()
        while text and not was_typed_ahead and _is_waiting() and (more := questions.next_line()):
            text += more  # lines that come at once are a paste, and none of them is a command of its own
        return text or "/exit"

    def _listen_for_the_check(self, until: Callable[[], bool]) -> None:
        """Pass on what a check in the background finds while the user is idle."""
        while self._session and (check := self._session.check_in_background).is_running:
            check.tell_news()
            if until():
                return
            cancelling.sleep(cancelling.POLL_SECONDS)

    def working(self) -> AbstractContextManager[None]:
        return contextlib.nullcontext()

    def approve(self, question: Question) -> Answer:
        return self.screen.ask(question)

    def consult(self, question: str, options: Sequence[str]) -> str:
        """Put the model's question to the user, and return the option that they pick, or their own words."""
        return self.screen.consult(question, options)

    def choose(self, question: str, options: Sequence[str]) -> int | None:
        numbered = {str(number): option for number, option in enumerate(options, 1)}
        self.screen.print(blocks.plain("\n".join([question, *(f"  {n}. {text}" for n, text in numbered.items())])))
        said = questions.ask("  A number, or nothing: ")
        return int(said) - 1 if said in numbered else None

    def offer(self, text: str) -> None:
        """Show text that the user may want to send."""
        self.screen.print(blocks.plain(text))

    def lend_terminal(self, program: Callable[[], T]) -> T:
        """Give the terminal to a program, such as a pager, until it ends."""
        return program()

    def write(self, text: str) -> None:
        """Write text to the terminal unchanged, escape codes included."""
        print(text, end="", flush=True)


def _is_waiting() -> bool:
    return bool(select.select([sys.stdin], [], [], 0)[0])
