"""Shows events as they come: in colour with a live region on a terminal, as plain lines anywhere else."""

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, TextIO

from rich.console import Console, RenderableType

from hicode import events
from hicode.memory.history import History
from hicode.text.strings import one_line
from hicode.ui.terminal import blocks, children, outputs, questions
from hicode.ui.terminal.checklist import Checklist
from hicode.ui.terminal.status import Status
from hicode.workspace.process.approval import Answer, Question

if TYPE_CHECKING:
    from hicode.api.controls import Gauges


RECENT_EVENTS = 100  # of a resumed session, among which a folded output is sought


class Screen:
    """Prints a session's events.

    With `answers` it prints the model's answers too, and with `transcript` also the user's messages and the results.
    """

    def __init__(self, stream: TextIO, answers: bool = False, transcript: bool = False) -> None:
        self.is_terminal = stream.isatty()
        width = None if self.is_terminal else 200
        self.console = Console(file=stream, highlight=False, markup=False, emoji=False, width=width)
        self.status = Status(self.console)
        self._answers = answers or transcript
        self._transcript = transcript
        self.opening_hint = ""  # how the user opens `folded`, where they can
        self.folded: events.ToolResult | events.Checked | None = None  # the last output that was shown in part
        self._history = History()
        self._checklist = Checklist()
        self._closed_subgoals: list[str] = []
        self._printed_characters = 0  # how much of the streaming reply is in the scrollback

    def follow(self, earlier: Sequence[events.Event], gauges: "Callable[[], Gauges] | None" = None) -> None:
        """Catch up, silently, with what a session already holds."""
        self._history = History(earlier)
        self.status.gauges, self.folded = gauges, None
        for event in earlier[-RECENT_EVENTS:]:
            self._note_if_folded(event)

    def working(self) -> contextlib.AbstractContextManager[None]:
        return self.status.shown() if self.is_terminal else contextlib.nullcontext()

    def ask(self, question: Question) -> Answer:
        with self.status.hidden():
            self.show(question)
            return questions.approve(question)

    def consult(self, question: str, options: Sequence[str]) -> str:
        with self.status.hidden():
            self.print(blocks.indented(blocks.plain(question, "bold")))
            return questions.consult(options)

    def show(self, question: Question) -> None:
        self.print(blocks.plain(f"  {question.action} ({question.why})", "bold yellow"))
        detail = blocks.diff(question.detail, wrap=True) if question.is_diff else blocks.plain(question.detail)
        self.print(blocks.indented(detail, 4))

    def __call__(self, news: events.Event | events.Live) -> None:
        self.status.children.hear(news)
        match news:
            case events.ReasoningDelta():
                finished, _, self.status.reasoning = (self.status.reasoning + news.text).rpartition("\n\n")
                self._print_reasoning(finished)
            case events.TextDelta():
                self._end_reasoning()
                self.status.streamed += news.text
                if self._answers and self.is_terminal and "\n" in news.text:
                    self._print_finished_paragraphs()
            case events.Activity():
                self._end_reasoning()
                self.status.activity, self.status.streamed, self._printed_characters = news, "", 0
            case events.Event():
                self._end_reasoning()
                self._checklist.apply(news)
                self._note_if_folded(news)
                for block in self._blocks(news):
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

    def _note_if_folded(self, event: events.Event) -> None:
        if isinstance(event, events.ToolResult | events.Checked) and outputs.is_folded(event, self.console.width):
            self.folded = event

    def _end_reasoning(self) -> None:
        rest, self.status.reasoning = self.status.reasoning, ""
        self._print_reasoning(rest)

    def _print_reasoning(self, text: str) -> None:
        if text.strip():
            self.print(blocks.reasoning(text))

    def _print_finished_paragraphs(self) -> None:
        """Move the reply's finished paragraphs to the scrollback, so that the live region stays small."""
        pending = self.status.streamed
        breaks = (found.end() for found in re.finditer(r"\n\n(?=\S)", pending))
        outside_code = [end for end in breaks if len(re.findall(r"^ *(?:```|~~~)", pending[:end], re.M)) % 2 == 0]
        if outside_code:
            self.status.streamed = pending[outside_code[-1] :]
            self._printed_characters += outside_code[-1]
            self.print(self._prose(pending[: outside_code[-1]]))
            self.print("")

    def _prose(self, text: str) -> RenderableType:
        return blocks.indented(blocks.markdown(text) if self.is_terminal else blocks.plain(text.strip()))

    def _passed_over(self) -> Iterator[RenderableType]:
        if not (self._history.current.goal or self._checklist.is_agreed) and (
            words := blocks.passed_over(self._history)
        ):
            yield blocks.plain(f"  Earlier: {words}", "dim")

    def _blocks(self, event: events.Event) -> Iterator[RenderableType]:
        current = self._history.current
        match event:
            case events.UserMessage():
                self._closed_subgoals = []
                if self._transcript:
                    yield blocks.plain(f"\n> {event.text.strip()}", "bold")
            case events.Steered():
                yield (
                    blocks.plain(f"\n> {event.text.strip()}", "bold")
                    if self._transcript
                    else blocks.user_message(event.text)
                )
            case events.Pinned() if self._transcript:
                yield blocks.plain(f"{'Unpinned' if event.removed else 'Pinned'}: {event.words}", "cyan")
            case events.Reply():
                rest, self.status.streamed, self._printed_characters = event.text[self._printed_characters :], "", 0
                if rest.strip() and (event.calls or self._answers):
                    yield self._prose(rest)
            case events.ToolResult(tool="ask", ok=True) if self._answers and not self._transcript:
                yield blocks.indented(blocks.plain(f"> {blocks.answer_in(event)}"))  # the question stands just above
            case events.ToolResult() if (reply := self._history.step.reply) and (
                event.tool not in ("subgoal", "delegate") or not event.ok
            ):
                call = next(call for call in reply.calls if call.id == event.call_id)
                yield blocks.call_result(call, event, self.opening_hint)
            case events.ChildEnded():
                yield children.card(self._history.children[event.child], event, self._history)
            case events.SubgoalOpened():
                yield from self._passed_over()
                yield blocks.opened(
                    self._checklist.label(event.number, event.goal), self._closed_subgoals[-4:], event.plan
                )
            case events.SubgoalClosed() if blocks.is_shown_closing(current, event):
                yield from self._passed_over()
                self._closed_subgoals.append(
                    f"{'☑' if event.report.status in (None, 'done') else '☒'} {one_line(current.title, 30)}"
                )
                label = self._checklist.label(event.number, current.title)
                yield blocks.closed(event, label, self._history, self.is_terminal)
            # One that only finishes a collapse, whose card stands just above, is no news.
            case events.Tidied() if event.left or event.tokens_after < event.tokens_before * 0.9:
                yield blocks.tidied(event)
            case events.Merged():
                sizes = f"{blocks.tokens(event.tokens_before)} → {blocks.tokens(event.tokens_after)} tokens"
                yield blocks.plain(f"  Merged the summaries up to subgoal {event.through} ({sizes})", "dim")
            case events.Notice(suspects=[_, *_]):
                yield blocks.indented(blocks.plain(f"Suspects: {', '.join(event.suspects)}", "dim"), 4)
            case events.Notice(kind="history"):
                yield blocks.history(event)
            case events.Checked():
                before = next((each for each in current.events[-1:] if isinstance(each, events.Checked)), None)
                yield blocks.checked(event, before)
            case events.Judged():
                yield blocks.judged(event)
            case events.Restored():
                yield blocks.restored(event)
            case events.Attempted():
                way_back = f"its files are put back (rewind to {event.kept_as} for them)"
                yield blocks.plain(f"  Attempt {event.attempt} failed; {way_back}. {event.reason}", "yellow")
            case events.Info():
                yield blocks.plain(event.text, "yellow" if event.warning else "dim")
            case events.Result() if self._transcript:
                yield blocks.result(event)
            case events.Result(outcome="interrupted"):
                unfinished, self.status.streamed, self._printed_characters = self.status.streamed, "", 0
                if unfinished.strip():
                    yield self._prose(unfinished)
