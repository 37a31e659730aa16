"""Shows events as they come: in colour with a live line on a terminal, as plain lines anywhere else."""

import contextlib
import time
from collections.abc import Callable
from typing import ParamSpec, Self, TextIO, TypeVar

from rich.console import Console, Group, RenderableType
from rich.live import Live as LiveRegion

from hicode import events
from hicode.memory.history import History
from hicode.text import one_line
from hicode.ui import blocks

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")
SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


class Screen:
    """With `transcript`, the user's messages, the answers and the results are shown too."""

    def __init__(self, stream: TextIO, transcript: bool = False) -> None:
        self.is_terminal = stream.isatty()
        self.console = Console(
            file=stream, highlight=False, markup=False, emoji=False, width=None if self.is_terminal else 200
        )
        self._transcript = transcript
        self._history = History()
        self._done: list[str] = []
        self._activity = events.Activity("starting")
        self._streamed = ""
        self._started = time.monotonic()
        self._region: LiveRegion | None = None

    def __enter__(self) -> Self:
        self._started = time.monotonic()
        self._resume()
        return self

    def __exit__(self, *_: object) -> None:
        self._pause()

    def __call__(self, news: events.Event | events.Live) -> None:
        match news:
            case events.TextDelta():
                self._streamed += news.text
            case events.Activity():
                self._activity, self._streamed = news, ""
            case _:
                if block := self._block(news):
                    self.print(block)
                self._history.apply(news)

    def print(self, block: RenderableType) -> None:
        with contextlib.suppress(OSError):  # the terminal is gone; the run must still end in order
            if self.is_terminal:
                self.console.print(block)
            else:
                lines = self.console.render_lines(block, pad=False)
                self.console.file.write("".join("".join(part.text for part in line).rstrip() + "\n" for line in lines))
                self.console.file.flush()

    def conclude(self, result: events.Result) -> None:
        self.print(blocks.result(result))

    def pausing(self, question: Callable[Arguments, Answer]) -> Callable[Arguments, Answer]:
        def ask(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Answer:
            self._pause()
            try:
                return question(*arguments, **keywords)
            finally:
                self._resume()

        return ask

    def _block(self, event: events.Event) -> RenderableType | None:
        match event:
            case events.UserMessage():
                self._done = []
                return blocks.plain(f"\n> {event.text.strip()}", "bold") if self._transcript else None
            case events.Reply():
                self._streamed = ""
                if event.text.strip() and (event.calls or self._transcript):
                    return blocks.indented(blocks.plain(event.text.strip()))
            case events.ToolResult() if (reply := self._history.step.reply) and (
                event.tool != "subgoal" or not event.ok
            ):
                return blocks.call_result(next(call for call in reply.calls if call.id == event.call_id), event)
            case events.SubgoalOpened():
                return blocks.opened(event, self._done[-4:])
            case events.SubgoalClosed() if event.folded or self._history.current.goal:
                title = self._history.current.title
                self._done.append(f"{'☑' if event.report.status in (None, 'done') else '☒'} {one_line(title, 30)}")
                return blocks.closed(event, title, self.is_terminal and event.last_step != "answer")
            case events.Checked():
                return blocks.checked(event)
            case events.Info():
                return blocks.plain(event.text, "yellow" if event.warning else "dim")
            case events.Result():
                self._pause()
                return blocks.result(event) if self._transcript else None
        return None

    def _status(self) -> RenderableType:
        elapsed = time.monotonic() - self._started
        spinner = SPINNER[int(elapsed * 8) % len(SPINNER)]
        line = blocks.row(f"{spinner} {elapsed:.0f}s · Ctrl-C stops · {one_line(self._activity.label, 200)}", "cyan")
        return Group(blocks.tail((self._streamed or self._activity.output)[-2000:], 3), line)

    def _resume(self) -> None:
        if self.is_terminal and not self.console.is_dumb_terminal:
            self._region = LiveRegion(
                console=self.console,
                get_renderable=self._status,
                transient=True,
                refresh_per_second=8,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._region.start()

    def _pause(self) -> None:
        if self._region:
            with contextlib.suppress(OSError):
                self._region.stop()
            self._region = None
