"""The input line that stays live while the agent works, with the work in hand above it and the footer below."""

import contextlib
import io
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from pathlib import Path
from queue import SimpleQueue
from typing import TextIO, TypeVar, cast

from prompt_toolkit.application import get_app
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.filters import Condition, has_focus, is_searching, vi_mode, vi_navigation_mode
from prompt_toolkit.formatted_text import ANSI, AnyFormattedText, StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent, merge_key_bindings
from prompt_toolkit.key_binding.vi_state import InputMode
from prompt_toolkit.layout import ConditionalContainer, HSplit, Layout
from prompt_toolkit.layout.containers import VerticalAlign

from hicode import cancelling
from hicode.cancelling import Cancellation, Stop
from hicode.errors import UsageError
from hicode.text.strings import one_line, printable
from hicode.ui.repl import programs
from hicode.ui.repl.completion import Completions
from hicode.ui.repl.dialog import Choice, Dialog
from hicode.ui.repl.display import FRAME_SECONDS, Display, Rows, text_rows
from hicode.ui.repl.editor import Editor
from hicode.ui.repl.line import Line
from hicode.ui.repl.picker import Picker
from hicode.ui.slash.commands import Commands
from hicode.ui.slash.lines import AS_TEXT, SHELL, looks_like_command
from hicode.ui.terminal import blocks, outputs
from hicode.ui.terminal.blocks import fit_row
from hicode.ui.terminal.footer import footer
from hicode.ui.terminal.screen import Screen
from hicode.workspace.process.approval import Answer, Question

T = TypeVar("T")
LONG_SECONDS = 10.0  # work this long ends with a bell, since the user may have looked away
PAUSE_SECONDS = 1.0  # typing must stop for this long before a question takes the keyboard
FOOTER_SECONDS = 1.0  # between two looks at the jobs and the branch, while nothing else goes on
MOST_QUEUED_ROWS = 4
BELL = "\a"
TERMINAL_CLOSED = Stop("interrupted", "The terminal was closed.", signal.SIGHUP)


class _Scrollback(io.TextIOBase):
    """A terminal to write to, whose text goes above the line."""

    def __init__(self, write: Callable[[str], None]) -> None:
        self._write = write

    def isatty(self) -> bool:
        return True

    def write(self, text: str) -> int:
        if text:
            self._write(text)
        return len(text)


class LiveLine(Line):
    """An input line that takes keys while the agent works.

    The main thread calls the public methods. The display's thread handles the keys and the drawing.
    """

    def __init__(self) -> None:
        super().__init__()
        self.screen = Screen(cast(TextIO, _Scrollback(self.write)), answers=True)
        self.screen.opening_hint = " (Ctrl-O opens it all)"
        self._running = Cancellation()
        self._lines: SimpleQueue[str] = SimpleQueue()
        self._is_idle = self._is_working = self._question_waits = False
        self._typed_at = -PAUSE_SECONDS
        self._frame: tuple[object, AnyFormattedText] = (None, "")
        self._footer_drawn: StyleAndTextTuples = []
        self._footer_checked_at = 0.0
        self._editor = Editor(self._queue, self._prompt, self._placeholder)
        self._editor.buffer.on_text_changed += self._note_typing
        self._dialog = Dialog(self._editor, self.screen.console)
        keys = merge_key_bindings([self._editor.keys, self._keys(), self._dialog.keys])
        layout = Layout(self._rows(), self._editor.buffer)
        self._display = Display(layout, keys, self._has_news, lambda: self._running.cancel(TERMINAL_CLOSED))

    def __exit__(self, *_: object) -> None:
        self._display.stop()

    def attach(self, commands: Commands, history: Path) -> None:
        self._session, setup = commands.session, commands.session.setup
        self._editor.attach(Completions(commands.meanings(), setup.location), history, commands.mask)
        self._display.start(setup.settings.vi_keys)

    def read(self, running: Cancellation) -> str:
        self._running = running
        if self._display.has_ended:
            raise TERMINAL_CLOSED
        self._display.call_soon(self._pass_on_next_line)
        self._listen_for_the_check(until=lambda: not self._lines.empty())
        line = cancelling.next_in(self._lines)
        self.screen.print(blocks.user_message(line))
        return line

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        was_working, started = self._is_working, time.monotonic()
        self.screen.status.begin()
        self._is_working = True
        try:
            yield
        finally:
            self._is_working = was_working
        with contextlib.suppress(Stop):
            cancelling.check()  # whoever stopped it is looking
            if time.monotonic() - started >= LONG_SECONDS and not was_working:
                self.write(BELL)

    def approve(self, question: Question) -> Answer:
        always = {f"Yes, and always this session: {one_line(question.always, 200)} (a)": Answer(True, always=True)}
        answers = {"Yes, once (y)": Answer(True), **(always if question.always else {}), "No (n)": Answer(False)}
        options = list(answers)
        shortcuts = {"y": 0, "yes": 0, "a": len(options) - 2, "always": len(options) - 2}
        shortcuts |= dict.fromkeys(["n", "no"], len(options) - 1)
        self._wait_for_a_pause()
        self.screen.show(question)
        self.write(BELL)
        choice = self._ask(Picker(options, "or type what the model should do instead", shortcuts))
        self.screen.print(blocks.plain(f"  > {options[choice][:-4] if isinstance(choice, int) else choice}"))
        return answers[options[choice]] if isinstance(choice, int) else Answer(False, comment=choice or "")

    def consult(self, question: str, options: Sequence[str]) -> str:
        self._wait_for_a_pause()
        self.screen.print(blocks.indented(blocks.plain(question, "bold")))
        self.write(BELL)
        choice = self._ask(Picker(options, "or type your own answer" if options else "type your answer"))
        return options[choice] if isinstance(choice, int) else choice or ""

    def choose(self, question: str, options: Sequence[str]) -> int | None:
        self._wait_for_a_pause()
        self.screen.print(blocks.plain(question, "bold"))
        index = choice if isinstance(choice := self._ask(Picker(options)), int) else None
        self.screen.print(blocks.row(f"  {'Cancelled.' if index is None else options[index]}", "dim"))
        return index

    def offer(self, text: str) -> None:
        self._display.call_soon(lambda: self._editor.put_first(text))

    def lend_terminal(self, program: Callable[[], T]) -> T:
        previous = signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is the program's
        try:
            return cancelling.result_of(self._display.lend_terminal(program))
        finally:
            signal.signal(signal.SIGINT, previous)

    def write(self, text: str) -> None:
        self._display.write(text)

    # Questions

    def _wait_for_a_pause(self) -> None:
        """Wait until the user stops typing, so that the rest of a sentence is never taken for an answer."""
        try:
            while (left := self._typed_at + PAUSE_SECONDS - time.monotonic()) > 0:
                self._question_waits = True
                cancelling.sleep(left)
        finally:
            self._question_waits = False

    def _ask(self, picker: Picker) -> Choice:
        answered: Future[Choice] = Future()
        self._display.call_soon(lambda: self._dialog.open(picker, answered))
        try:
            return cancelling.result_of(answered)
        finally:
            self._display.call_soon(self._dialog.close)

    # Keys

    def _note_typing(self, _: Buffer) -> None:
        self._typed_at = time.monotonic()

    def _queue(self, line: str) -> None:
        self.inbox.put(line, held=looks_like_command(line))
        if self._is_idle:
            self._pass_on_next_line()
            self._typed_at = -PAUSE_SECONDS

    def _pass_on_next_line(self) -> None:
        """Pass the next queued line to the main thread, or become idle if there is none."""
        if self._lines.empty() and (line := self.inbox.take_first()):
            self._is_idle = False
            self._lines.put(line)
        else:
            self._is_idle = self._lines.empty()

    def _keys(self) -> KeyBindings:
        keys, buffer = KeyBindings(), self._editor.buffer
        in_draft, is_idle = has_focus(buffer), Condition(lambda: self._is_idle)
        in_menu = Condition(lambda: buffer.complete_state is not None)
        # An Alt key comes as Esc with the other key right behind it.
        is_alone = Condition(lambda: not get_app().key_processor.input_queue)

        @keys.add("c-c", filter=~is_idle & ~is_searching)
        @keys.add("escape", filter=~is_idle & ~is_searching & ~in_menu, eager=is_alone)
        def stop(event: KeyPressEvent) -> None:
            if self._dialog.is_a_list:
                self._dialog.close()
            else:
                cause = "the user" if event.key_sequence[0].key == "escape" else "SIGINT"
                self._running.cancel(Stop("interrupted", f"Stopped by {cause}."))

        @keys.add("escape", filter=is_idle | in_menu | is_searching, eager=is_alone)
        def close_menus(_: KeyPressEvent) -> None:
            self._editor.close_menus()

        # With nothing typed, Esc still stops the model.
        is_inserting = vi_mode & in_draft & ~vi_navigation_mode & Condition(lambda: bool(buffer.text))

        @keys.add("escape", filter=is_inserting, eager=is_alone)
        def leave_insert_mode(event: KeyPressEvent) -> None:
            self._editor.close_menus()
            if event.app.vi_state.input_mode != InputMode.NAVIGATION:
                buffer.cursor_position += buffer.document.get_cursor_left_position()
            event.app.vi_state.reset()
            event.app.vi_state.input_mode = InputMode.NAVIGATION
            buffer.exit_selection()

        @keys.add("c-c", filter=is_idle & in_draft)
        def clear(_: KeyPressEvent) -> None:
            buffer.reset(append_to_history=True)  # one press too many must not cost the draft
            get_app().vi_state.reset()

        @keys.add("c-d", filter=in_draft & Condition(lambda: not buffer.text))
        def leave(_: KeyPressEvent) -> None:
            self._queue("/exit")

        @keys.add("up", filter=in_draft & ~in_menu & Condition(lambda: buffer.document.on_first_line))
        def take_back(_: KeyPressEvent) -> None:
            if line := self.inbox.take_back():
                self._editor.put_first(line)
            else:
                buffer.auto_up()

        @keys.add("s-tab", filter=in_draft & ~in_menu)
        def toggle_planning(_: KeyPressEvent) -> None:
            if self._is_idle and self._session:
                self._session.planning = not self._session.planning

        @keys.add("c-g", filter=in_draft)
        @keys.add("c-x", "c-e", filter=in_draft)
        def edit(_: KeyPressEvent) -> None:
            self._display.lend_terminal(self._edit_the_draft)

        keys.add("c-o")(lambda _: self._display.lend_terminal(self._open_the_folded_output))
        keys.add("c-z")(lambda _: self._display.suspend())
        return keys

    def _edit_the_draft(self) -> None:
        try:
            self._editor.replace(programs.edit(self._editor.buffer.text).removesuffix("\n"))
        except (UsageError, OSError) as error:
            self.screen.print(blocks.plain(str(error), "red"))

    def _open_the_folded_output(self) -> None:
        if not (self._session and self.screen.folded):
            self.screen.print(blocks.plain("No output has been folded yet.", "dim"))
        elif not programs.page(text := printable(outputs.in_full(self.screen.folded, self._session.stored_output))):
            self.write(f"{text}\n")

    # Drawing

    def _has_news(self) -> bool:
        """Say whether to draw again though no key was pressed. A job may end, or the branch change, at any time."""
        if self._is_working:
            return True
        if not self._is_idle or time.monotonic() < self._footer_checked_at + FOOTER_SECONDS:
            return False
        self._footer_checked_at, drawn = time.monotonic(), self._footer_drawn
        self._footer_drawn = self._footer()
        return self._footer_drawn != drawn

    def _rows(self) -> Rows:
        at_work = ConditionalContainer(text_rows(self._progress), Condition(lambda: self._is_working))
        queued = ConditionalContainer(text_rows(self._queued_rows), Condition(lambda: bool(self.inbox.waiting)))
        usual = HSplit([at_work, queued, *self._editor.rows, text_rows(self._footer)])
        return Rows([ConditionalContainer(usual, ~self._dialog.is_open), self._dialog.rows], align=VerticalAlign.TOP)

    def _progress(self) -> AnyFormattedText:
        """Render the work in hand, at most once a frame while a reply streams, however fast the user types."""
        console, status = self.screen.console, self.screen.status
        is_streaming = bool(status.streamed or status.reasoning)
        key = (time.monotonic() // FRAME_SECONDS, console.size, status.activity, is_streaming)
        if key != self._frame[0] or not is_streaming:
            with console.capture() as capture:
                console.print(status.progress(console.height // 3, "Esc or Ctrl-C"))
            self._frame = (key, ANSI(capture.get().removesuffix("\n")))
        return self._frame[1]

    def _queued_rows(self) -> StyleAndTextTuples:
        waiting = self.inbox.waiting
        rows = [f"  ↳ {item.text}" for item in waiting[-MOST_QUEUED_ROWS:]]
        hint = f"    {len(waiting)} queued · Up takes the last one back"
        width = self.screen.console.width
        return [*(("class:waiting", fit_row(row, width) + "\n") for row in rows), ("class:dim", fit_row(hint, width))]

    def _prompt(self) -> StyleAndTextTuples:
        return [("class:plan" if self._session and self._session.planning else "class:prompt", "› ")]

    def _placeholder(self) -> str:
        return "" if self._is_idle else "Type to steer; Enter queues it" if self._is_working else "…"

    def _footer(self) -> StyleAndTextTuples:
        width = self.screen.console.width
        draft = self._editor.buffer.text.lstrip()
        if self._question_waits:
            return [("class:waiting", fit_row("A question waits for a pause in your typing.", width))]
        if SHELL.match(draft):
            return [
                ("class:waiting", fit_row("Enter runs this as a command, outside the sandbox. \\! sends text.", width))
            ]
        if draft.startswith(AS_TEXT):
            return [("class:waiting", fit_row("This goes to the model as text. Delete the \\ to run it.", width))]
        if not self._session:
            return []
        modes = {"normal mode · ": vi_navigation_mode(), "plan mode · ": self._session.planning}
        mode = "".join(words for words, is_on in modes.items() if is_on)
        return [("class:plan", mode), ("class:dim", footer(self._session.gauges(), width - len(mode)))]
