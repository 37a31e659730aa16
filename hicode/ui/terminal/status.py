"""The live region at the bottom of the screen: what is streaming in, a timer, and the footer."""

import contextlib
import os
import sys
import termios
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from rich.console import Console, Group, RenderableType
from rich.segment import SegmentLines

from hicode.events import Activity
from hicode.text.strings import one_line
from hicode.ui.terminal import blocks
from hicode.ui.terminal.children import LiveChildren
from hicode.ui.terminal.footer import footer

if TYPE_CHECKING:
    from rich.live import Live

    from hicode.api.controls import Gauges

SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


class Status:
    def __init__(self, console: Console) -> None:
        self.activity = Activity("starting")
        self.streamed = ""
        self.reasoning = ""
        self.children = LiveChildren()
        self.gauges: Callable[[], Gauges] | None = None
        self._console = console
        self._started = 0.0
        self._region: Live | None = None

    def begin(self) -> None:
        self._started, self.activity = time.monotonic(), Activity("starting")
        self.streamed = self.reasoning = ""

    @contextlib.contextmanager
    def shown(self) -> Iterator[None]:
        self.begin()
        self._start()
        try:
            yield
        finally:
            self._stop()

    @contextlib.contextmanager
    def hidden(self) -> Iterator[None]:
        was_shown = self._region is not None
        self._stop()
        try:
            yield
        finally:
            if was_shown:
                self._start()

    def progress(self, most_streamed_rows: int, stop_keys: str) -> RenderableType:
        """Render the live region without its footer."""
        console, elapsed = self._console, time.monotonic() - self._started
        parts: list[RenderableType] = []
        if text := (self.streamed.strip() or self.reasoning.strip())[-6000:]:
            block = blocks.indented(blocks.markdown(text)) if self.streamed.strip() else blocks.reasoning(text)
            lines = console.render_lines(block, pad=False)
            parts.append(SegmentLines(lines[-max(1, most_streamed_rows) :], new_lines=True))
        elif self.activity.output:
            parts.append(blocks.tail("\n".join(self.activity.output[-2000:].split("\n")[-4:])))
        spinner = SPINNER[int(elapsed * 8) % len(SPINNER)]
        parts.append(
            blocks.row(f"{spinner} {elapsed:.0f}s · {stop_keys} stops · {one_line(self.activity.label, 200)}", "cyan")
        )
        parts += self.children.rows(console.width)
        if self.gauges and (check := self.gauges().check) and not self.activity.label.startswith("check"):
            parts.append(blocks.row(f"  check in the background: {check}", "dim"))
        return Group(*parts)

    def _render(self) -> RenderableType:
        below = [blocks.row(footer(self.gauges(), self._console.width), "dim")] if self.gauges else []
        return Group(self.progress(self._console.height - 6, "Ctrl-C"), *below)

    def _start(self) -> None:
        from rich.live import Live

        if not self._console.is_dumb_terminal:
            _set_echo(False)  # what the user types ahead would tear the region
            self._region = Live(
                console=self._console,
                get_renderable=self._render,
                transient=True,
                refresh_per_second=8,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._region.start(refresh=True)

    def _stop(self) -> None:
        if self._region:
            with contextlib.suppress(OSError):
                self._region.stop()
            self._region = None
            _set_echo(True)


def _set_echo(on: bool) -> None:
    with contextlib.suppress(termios.error, OSError, ValueError, AttributeError):
        if os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp():  # a background job would be stopped for trying
            modes = termios.tcgetattr(sys.stdin)
            modes[3] = modes[3] | termios.ECHO if on else modes[3] & ~termios.ECHO
            termios.tcsetattr(sys.stdin, termios.TCSANOW, modes)
