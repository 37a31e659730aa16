"""The bottom of the screen, drawn by a thread of its own so that it stays live while the main thread works."""

import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from prompt_toolkit.application import Application, get_app, run_in_terminal
from prompt_toolkit.data_structures import Size
from prompt_toolkit.enums import EditingMode
from prompt_toolkit.formatted_text import AnyFormattedText
from prompt_toolkit.input.vt100 import Vt100Input
from prompt_toolkit.key_binding import KeyBindingsBase
from prompt_toolkit.layout import FormattedTextControl, HSplit, Layout, Window
from prompt_toolkit.layout.screen import Char, Screen
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.styles import Style
from prompt_toolkit.utils import get_cwidth

from hicode.ui.repl import keyboard

T = TypeVar("T")
FRAME_SECONDS = 0.125
ESCAPE_SECONDS = 0.08  # in which the rest of an arrow key's sequence must follow its Esc
NARROWEST = 24  # columns of the narrowest window that we expect
STYLES = {
    "prompt": "ansicyan bold",
    "plan": "ansimagenta bold",
    "dim": "ansibrightblack",
    "waiting": "ansiyellow",
}


class _Output(Vt100_Output):
    is_holding = False
    speaks_kitty = False
    _way_back = ""  # from the keyboard's present mode

    def enable_bracketed_paste(self) -> None:
        """Also has modified keys reported. Both hold only while our input line has the terminal."""
        super().enable_bracketed_paste()
        self.write_raw(keyboard.KITTY_ON if self.speaks_kitty else keyboard.XTERM_ON)
        self._way_back = keyboard.KITTY_OFF if self.speaks_kitty else keyboard.XTERM_OFF

    def disable_bracketed_paste(self) -> None:
        super().disable_bracketed_paste()
        self.write_raw(self._way_back)
        self._way_back = ""

    def flush(self) -> None:
        if not self.is_holding:
            with contextlib.suppress(OSError):  # the terminal is gone; the run must still end in order
                super().flush()


def _size() -> Size:
    with contextlib.suppress(OSError):
        columns, rows = os.get_terminal_size(sys.stdout.fileno())
        return Size(rows or 24, columns or 80)
    return Size(24, 80)


def text_rows(text: Callable[[], AnyFormattedText]) -> Window:
    return Window(FormattedTextControl(text, show_cursor=False), dont_extend_height=True)


class Rows(HSplit):
    """The rows of the live region, drawn so that it can still be erased after a resize.

    The region is erased from the cursor's place, counting rows. Terminals differ in how a resize wraps the rows above
    the cursor, so unless it is near the region's start, the true cursor rests there and a drawn one stands in.
    """

    def write_to_screen(self, screen: Screen, *place: Any, **more: Any) -> None:
        super().write_to_screen(screen, *place, **more)
        if not self._may_keep_cursor(screen):
            for window, at in screen.cursor_positions.items():
                if screen.show_cursor and window is get_app().layout.current_window:
                    cell = screen.data_buffer[at.y][at.x]
                    screen.data_buffer[at.y][at.x] = Char(cell.char, f"{cell.style} reverse")
            screen.cursor_positions.clear()  # which leaves it in the corner
            screen.show_cursor = False

    def _may_keep_cursor(self, screen: Screen) -> bool:
        layout = get_app().layout
        at = screen.get_cursor_position(layout.current_window)
        before = layout.current_buffer.document.char_before_cursor if layout.current_buffer else ""
        is_composing = get_cwidth(before) > 1  # an input method shows its candidates at the true cursor
        return at.y == 0 and (at.x < NARROWEST or is_composing)


class Display:
    """Runs the drawing thread. Requests to it are carried out in order, and no caller waits for the screen."""

    def __init__(
        self, layout: Layout, keys: KeyBindingsBase, has_news: Callable[[], bool], on_end: Callable[[], None]
    ) -> None:
        self._output = _Output(sys.stdout, _size, os.environ.get("TERM"), ColorDepth.from_env(), enable_cpr=False)
        keys_in = Vt100Input(sys.stdin)
        keys_in.vt100_parser = keyboard.Translator(keys_in.vt100_parser, self._use_kitty_keys)
        self._app: Application[None] = Application(
            layout,
            Style.from_dict(STYLES),
            key_bindings=keys,
            erase_when_done=True,
            input=keys_in,
            output=self._output,
            terminal_size_polling_interval=0.2,
        )
        self._app.ttimeoutlen = ESCAPE_SECONDS
        self._has_news, self._on_end = has_news, on_end
        self._unwritten: list[str] = []
        self._started = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self.has_ended = False

    def start(self, vi_keys: bool) -> None:
        self._app.editing_mode = EditingMode.VI if vi_keys else EditingMode.EMACS
        if not self._started.is_set():
            self._thread.start()
            self._started.wait()

    def stop(self) -> None:
        self.call_soon(self._flush_scrollback)
        self.call_soon(lambda: None if self._app.is_done else self._app.exit())
        if self._started.is_set():
            self._thread.join()
        if not sys.stdout.isatty():  # it was closed, and failing to say so would change the exit code
            for stream in (sys.stdout, sys.stderr):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())

    def call_soon(self, action: Callable[[], object]) -> None:
        """Have the display's thread run the action, and then redraw."""

        def act() -> None:
            action()
            self._app.invalidate()

        if loop := self._app.loop:
            with contextlib.suppress(RuntimeError):  # it has just closed
                loop.call_soon_threadsafe(act, context=self._app.context)

    def write(self, text: str) -> None:
        """Write text into the scrollback, above the live region."""
        if self._thread.is_alive():
            self._unwritten.append(text)
            self.call_soon(self._flush_scrollback)
        else:
            self._output.write_raw(text)
            self._output.flush()

    def lend_terminal(self, program: Callable[[], T]) -> Future[T]:
        """Give the terminal to a program, such as a pager. Output waits until it has ended."""
        future: Future[T] = Future()

        def run() -> None:
            try:
                future.set_result(program())
            except Exception as error:
                future.set_exception(error)

        self.call_soon(lambda: run_in_terminal(run))
        return future

    def suspend(self) -> None:
        def stop_the_job() -> None:
            os.kill(0, signal.SIGTSTP)
            time.sleep(0.2)  # another thread takes the signal; this one must not draw before it has

        self.lend_terminal(stop_the_job)

    def _run(self) -> None:
        try:
            with contextlib.suppress(EOFError, OSError):
                self._app.run(self._begin, set_exception_handler=False)
        finally:
            self.has_ended = True
            self._started.set()
            self._on_end()

    def _begin(self) -> None:
        self._started.set()
        self.call_soon(lambda: self._output.write_raw(keyboard.KITTY_QUESTION))  # once the answer is no longer echoed
        self._next_frame()

    def _use_kitty_keys(self) -> None:
        self._output.speaks_kitty = True
        self._app.renderer.erase()  # drawing again sets the keyboard's mode
        self._app.invalidate()

    def _next_frame(self) -> None:
        if self._has_news():
            self._app.invalidate()
        if self._app.loop:
            self._app.loop.call_later(FRAME_SECONDS, self._next_frame)

    def _flush_scrollback(self) -> None:
        """Write the waiting text and redraw the region below it in one piece, so that nothing flickers."""
        if not (pieces := self._unwritten[:]) or self._app.is_done:
            return
        del self._unwritten[: len(pieces)]
        self._output.is_holding = True
        try:
            self._app.renderer.erase()
            self._output.write_raw("".join(pieces))
            self._app.renderer.render(self._app, self._app.layout)
        finally:
            self._output.is_holding = False
            self._output.flush()
