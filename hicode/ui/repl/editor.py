"""The REPL's input line."""

import re
from collections.abc import Callable
from pathlib import Path

from prompt_toolkit.application import get_app
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import CompleteEvent, Completer, ThreadedCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, emacs_insert_mode, has_focus, is_searching, vi_insert_mode
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import AnyContainer, BufferControl, CompletionsMenu, VSplit, Window
from prompt_toolkit.layout.processors import AfterInput, ConditionalProcessor, HighlightIncrementalSearchProcessor
from prompt_toolkit.search import stop_search
from prompt_toolkit.widgets import SearchToolbar

from hicode.text.strings import without_terminal_codes
from hicode.ui.slash.lines import SHELL, looks_like_command

KEYS = {
    "!COMMAND": "Run it yourself, outside the sandbox; the model sees the output",
    "@PATH": "Send a file with the message; type any letters of its path, then Tab",
    "Shift-Enter": "A new line; so is Alt-Enter, Ctrl-J, or \\ before Enter",
    "Ctrl-G": "Write the message in $EDITOR",
    "Ctrl-O": "Open the last folded output in full",
    "Ctrl-R": "Search the history",
    "Enter": "While the model works, queue a message for its next step",
    "Up": "Take back the last queued message",
    "Esc, Ctrl-C": "Stop the model or the command, and keep the conversation",
    "Shift-Tab": "Switch plan mode on or off",
}


class _History(FileHistory):
    def __init__(self, path: Path, mask: Callable[[str], str]) -> None:
        path.touch(mode=0o600)
        super().__init__(path)
        self._mask = mask

    def store_string(self, string: str) -> None:
        super().store_string(self._mask(string).encode(errors="replace").decode())


def _keys() -> KeyBindings:
    keys, in_input = KeyBindings(), has_focus("DEFAULT_BUFFER")

    @keys.add("enter", filter=in_input)
    def send(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        chosen = buffer.complete_state and buffer.complete_state.current_completion
        if chosen and chosen.text.startswith("@"):  # it was picked from the list, and the message is not finished
            buffer.complete_state = None
            buffer.insert_text("" if chosen.text.endswith("/") else " ")
        elif buffer.document.text_before_cursor.endswith("\\"):
            buffer.delete_before_cursor()
            buffer.newline(copy_margin=False)
        elif _is_typing(event) and not looks_like_command(buffer.text):
            buffer.newline(copy_margin=False)  # a paste, in a terminal that does not mark them
        else:
            buffer.validate_and_handle()

    @keys.add("escape", "enter", filter=in_input)
    @keys.add("c-j", filter=in_input)
    def new_line(event: KeyPressEvent) -> None:
        if event.data == "\n" and re.fullmatch(r"/[\w-]+( .*)?", event.current_buffer.text):
            event.current_buffer.validate_and_handle()  # typed ahead, when the terminal turns Enter into this
        else:
            event.current_buffer.newline(copy_margin=False)

    @keys.add(Keys.BracketedPaste)
    def paste(event: KeyPressEvent) -> None:
        buffer, text = event.current_buffer, without_terminal_codes(re.sub(r"\r\n?", "\n", event.data))
        if in_input() and not buffer.document.text_before_cursor.strip() and SHELL.match(text.lstrip()):
            text = "\\" + text.lstrip()  # pasted prose may start like a command, so only a typed ! runs one
        buffer.insert_text(text if buffer.multiline() else text.replace("\n", " "))

    @keys.add(Keys.Any, filter=emacs_insert_mode | vi_insert_mode, save_before=lambda event: not event.is_repeat)
    def insert(event: KeyPressEvent) -> None:
        if event.data == without_terminal_codes(event.data):  # a key with no use would insert its escape sequence
            event.current_buffer.insert_text(event.data * event.arg)

    @keys.add("tab", filter=in_input)
    def complete(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.complete_state:
            buffer.complete_next()
        elif buffer.completer:  # at once, or keys typed right after it would overtake it
            found = list(buffer.completer.get_completions(buffer.document, CompleteEvent(completion_requested=True)))
            if len(found) == 1:
                buffer.apply_completion(found[0])
            elif found:
                buffer.start_completion(select_first=True)
            elif not buffer.document.current_line_before_cursor.strip():
                buffer.insert_text("    ")

    return keys


def _is_typing(event: KeyPressEvent) -> bool:
    return any(press.data.isprintable() for press in event.key_processor.input_queue if press.data)


class Editor:
    """The draft, with its history and completions."""

    def __init__(
        self, send: Callable[[str], None], prompt: Callable[[], StyleAndTextTuples], placeholder: Callable[[], str]
    ) -> None:
        self._send = send
        self.buffer = Buffer(name="DEFAULT_BUFFER", complete_while_typing=True, accept_handler=self._accept)
        self.keys = _keys()
        search = SearchToolbar(backward_search_prompt="search back: ", forward_search_prompt="search on: ")
        hint = ConditionalProcessor(AfterInput(placeholder, "class:dim"), Condition(lambda: not self.buffer.text))
        control = BufferControl(
            self.buffer,
            [HighlightIncrementalSearchProcessor(), hint],
            search_buffer_control=search.control,
            preview_search=True,
        )
        draft = Window(
            control,
            wrap_lines=True,
            dont_extend_height=True,
            get_line_prefix=lambda row, wraps: "  " if row or wraps else prompt(),
        )
        menu = CompletionsMenu(max_height=8, scroll_offset=1, z_index=0)
        self.rows: list[AnyContainer] = [draft, VSplit([menu]), search]

    def attach(self, completer: Completer, history: Path, mask: Callable[[str], str]) -> None:
        """Use a session's completions, and its file for the history."""
        self.buffer.completer = ThreadedCompleter(completer)
        self.buffer.history = _History(history, mask)

    def put_first(self, text: str) -> None:
        """Insert text before what the user has typed."""
        if text:
            self.replace("\n".join(filter(None, [text, self.buffer.text])))

    def replace(self, text: str) -> None:
        self.buffer.document = Document(text)

    def close_menus(self) -> None:
        self.buffer.complete_state = None
        if is_searching():
            stop_search()

    def _accept(self, buffer: Buffer) -> bool:
        line = buffer.text.strip()
        buffer.reset(append_to_history=bool(line))
        get_app().vi_state.reset()
        self._send(line)
        return False
