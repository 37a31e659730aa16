"""A question that takes the keyboard from the draft until it is answered."""

from collections.abc import Callable
from concurrent.futures import Future

from prompt_toolkit.application import get_app
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.filters import Condition, has_focus
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import BufferControl, ConditionalContainer, HSplit, Window
from prompt_toolkit.layout.processors import AfterInput, ConditionalProcessor
from rich.console import Console

from hicode.ui.repl.display import text_rows
from hicode.ui.repl.editor import Editor
from hicode.ui.repl.picker import MOVES, Picker
from hicode.ui.terminal.blocks import fit_row

Choice = int | str | None  # an option's index, the user's own words, or nothing


class Dialog:
    """Only the display's thread may use it."""

    def __init__(self, editor: Editor, console: Console) -> None:
        self._editor, self._console = editor, console
        self._picker = Picker([])
        self._answered: Future[Choice] | None = None
        self._typed = Buffer(multiline=False, on_text_changed=lambda typed: self._picker.retype(typed.text))
        self.is_open = Condition(lambda: self._answered is not None)
        self.keys = KeyBindings()
        for key in MOVES:
            self.keys.add(key, filter=has_focus(self._typed))(self._mover(MOVES[key]))
        self.keys.add("enter", filter=has_focus(self._typed))(self._accept)
        is_empty = Condition(lambda: not self._typed.text)
        purpose = ConditionalProcessor(AfterInput(lambda: self._picker.own_words, "class:dim"), is_empty)
        typed = Window(
            BufferControl(self._typed, [purpose]),
            get_line_prefix=lambda _, wraps: "    " if wraps else "  > ",
            wrap_lines=True,
            height=lambda: None if self._typed.text or self._picker.own_words else 0,
            dont_extend_height=True,
        )
        options = ConditionalContainer(text_rows(self._options), Condition(lambda: bool(self._options())))
        self.rows = ConditionalContainer(HSplit([options, typed, text_rows(self._hints)]), self.is_open)

    @property
    def is_a_list(self) -> bool:
        """Whether the user is picking from a list, which they may leave without stopping any work."""
        return self.is_open() and not self._picker.own_words

    def open(self, picker: Picker, answered: Future[Choice]) -> None:
        self._picker, self._answered = picker, answered
        if self._editor.buffer.text and picker.own_words:  # an Enter that was meant for the draft must choose nothing
            picker.index = None
        self._editor.close_menus()
        get_app().layout.focus(self._typed)
        get_app().vi_state.reset()

    def close(self, choice: Choice = None) -> None:
        if answered := self._answered:
            self._answered = None
            get_app().layout.focus(self._editor.buffer)
            if choice is None and self._picker.own_words:
                self._editor.put_first(self._typed.text)
            self._typed.reset()
            answered.set_result(choice)

    def _accept(self, _: KeyPressEvent) -> None:
        if (choice := self._picker.answer) is not None:
            self.close(choice)
        elif self._typed.text.strip().isdecimal():  # no such number
            self._typed.text = ""

    def _mover(self, rows: int) -> Callable[[KeyPressEvent], None]:
        return lambda _: self._picker.move(rows)

    def _options(self) -> StyleAndTextTuples:
        return self._picker.rows(*self._console.size)

    def _hints(self) -> StyleAndTextTuples:
        draft, (width, height) = self._editor.buffer.text, self._console.size
        hints = [self._picker.hint(height), *[f"Your draft is kept: {draft}"] * bool(draft)]
        return [("class:dim", "\n".join(fit_row(f"  {hint}", width) for hint in hints))]
