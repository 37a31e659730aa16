"""The editor, as the slash commands see it."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any
from uuid import uuid4

from acp import schema
from rich.console import RenderableType

from hicode.errors import UsageError
from hicode.text.strings import printable
from hicode.ui.acp import markdown
from hicode.ui.acp.channel import Channel
from hicode.ui.acp.transcript import Transcript
from hicode.ui.slash.commands import WITHOUT_ARGUMENT, Commands
from hicode.ui.slash.turns import EDIT

TERMINAL_ONLY = ("/exit", "/new", "/resume", "/copy")


class EditorCommands(Commands):
    front: "EditorFront"

    def meanings(self) -> dict[str, str]:
        return {name: meaning for name, meaning in super().meanings().items() if name not in TERMINAL_ONLY}

    def offered(self) -> list[schema.AvailableCommand]:
        """List the commands for the editor's menu."""
        hint = schema.AvailableCommandInput(schema.UnstructuredCommandInput(hint="text"))
        meanings = {name[1:]: meaning for name, meaning in self.meanings().items()}
        return [
            schema.AvailableCommand(name=name, description=meaning, input=None if name in WITHOUT_ARGUMENT else hint)
            for name, meaning in meanings.items()
        ]

    def shell(self, command: str) -> None:
        if not command:
            return super().shell(command)
        return self.front.ran(*self.session.run_command(command))

    def resume(self, name: str) -> None:
        """Not available here: the editor resumes sessions."""
        raise UsageError("Here the editor starts, resumes and closes sessions. Use its own controls.")

    def new(self, _: str) -> None:
        """Not available here: the editor starts sessions."""
        self.resume("")

    exit = new


class EditorFront:
    width = markdown.WIDTH

    def __init__(self, channel: Channel, transcript: Callable[[], Transcript]) -> None:
        self._channel = channel
        self._transcript = transcript

    def print(self, block: RenderableType) -> None:
        self._transcript().say(markdown.from_block(block))

    def page(self, text: str) -> None:
        self._transcript().say(markdown.fenced(text))

    def ran(self, exit_code: int | None, output: str) -> None:
        """Show how a `!` command ended, and its output."""
        self._transcript().calls.end_own_card(went_well=exit_code == 0)
        self.page(output)

    def working(self) -> AbstractContextManager[None]:
        return nullcontext()

    def choose(self, question: str, options: Sequence[str]) -> int | None:
        card_id, title = uuid4().hex, printable(question)
        self._channel.send(schema.ToolCallStart(tool_call_id=card_id, title=title, kind="other", status="pending"))
        offered = [
            schema.PermissionOption(option_id=str(index), name=printable(option), kind="allow_once")
            for index, option in enumerate(options)
            if option != EDIT
        ]
        refusal = schema.PermissionOption(option_id="no", name="None of these", kind="reject_once")
        choice = None
        try:
            chosen = self._channel.ask(schema.ToolCallUpdate(tool_call_id=card_id, title=title), [*offered, refusal])
            choice = int(chosen) if chosen in [option.option_id for option in offered] else None
        finally:
            self._channel.send(
                schema.ToolCallProgress(tool_call_id=card_id, status="failed" if choice is None else "completed")
            )
        return choice

    def consult(self, question: str, options: Sequence[str], has_forms: bool) -> str:
        """Put the model's question to the user. Without forms, an editor can only offer the options as buttons."""
        if not has_forms:
            choice = self.choose(question, options) if options else None
            return "" if choice is None else options[choice]
        text = schema.ElicitationStringPropertySchema
        choices = {"choice": text(title="Choice", enum=list(map(printable, options)))} if options else {}
        fields: dict[str, Any] = choices | {"words": text(title="In your own words")}
        values = self._channel.fill_in(printable(question), schema.ElicitationSchema(properties=fields))
        return "\n".join(str(values[name]).strip() for name in fields if values.get(name)).strip()

    def edit(self, text: str) -> str:
        raise UsageError("hicode cannot open text for editing here. Put the new text after the command.")

    def offer(self, text: str) -> None:
        self.page(text)

    def copy(self, text: str) -> None:
        raise UsageError("hicode has no clipboard here. Use the editor's own.")
