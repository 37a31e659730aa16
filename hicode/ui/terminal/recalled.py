"""Past steps for a person to read: as the screen showed them, but with all of their output."""

import io
import re
from collections.abc import Iterable, Iterator

from rich.console import Console, RenderableType

from hicode.events import Checked, Notice, Reply, ToolResult
from hicode.memory.delegated import as_one_subgoal
from hicode.memory.history import History, Subgoal
from hicode.memory.recall import IN_VIEW, Outputs, Recall, number_and_child
from hicode.session.log import SessionLog
from hicode.session.past.archive import history_of_child
from hicode.text.strings import lines_of, printable
from hicode.ui.terminal import blocks, children

Happening = Reply | ToolResult | Notice | Checked
Piece = RenderableType  # a plain string is a line of output, which is neither wrapped nor cut
# The tags around hicode's notices, and its hints that only a model can follow.
_FOR_THE_MODEL = re.compile(
    r"</?(?:hicode|attached)\b[^>\n]*>|\n?\[(?:recall|cut; for this whole output, call recall with) step=\d+[^]\n]*\]"
)


def subgoal_steps(log: SessionLog, history: History, number: str, boxed: bool) -> Iterator[Piece]:
    """Yield the title, the steps and the card of a subgoal, which may be a child."""
    whole, child_number = number_and_child(number)
    if child_number:
        own, child = history_of_child(log, history, child_number), history.children[child_number]
        yield blocks.plain(f"▶ {child_number} {child.started.goal}", "bold cyan")
        yield from _steps(as_one_subgoal(own), own)
        yield from [children.card(child, child.ended, history, whole=True)] if child.ended else []
        return
    Recall(history, lambda name: ()).require(subgoal=whole or 0)
    subgoal = history.subgoals[(whole or 0) - 1]
    yield blocks.plain(f"▶ {whole}. {subgoal.title}", "bold cyan")
    yield from _steps(subgoal, history)
    if subgoal.closed:
        yield blocks.closed(subgoal.closed, f"{whole}. {subgoal.title}", history, boxed)


def _steps(subgoal: Subgoal, history: History) -> Iterator[Piece]:
    shown_step = None
    for event in subgoal.events:
        if isinstance(event, Reply | ToolResult) and event.step != shown_step:
            shown_step = event.step
            yield blocks.plain(f"  Step {event.step}", "cyan")
        yield from _pieces(event, history, None)


def one_step(history: History, outputs: Outputs, number: int) -> Iterator[Piece]:
    """Yield one step, with even the output that was too long for the model."""
    Recall(history, outputs).require(step=number)
    yield blocks.plain(f"Step {number}, in subgoal {history.steps[number].subgoal}", "bold cyan")
    own, step = [], 0
    for event in (event for subgoal in history.subgoals for event in subgoal.events):
        if (step := getattr(event, "step", step)) == number:
            own.append(event)
    for event in sorted(own, key=lambda event: not isinstance(event, Reply)):
        yield from _pieces(event, history, outputs)


def as_text(pieces: Iterable[Piece], width: int, coloured: bool = False) -> Iterator[str]:
    console = Console(file=io.StringIO(), width=width, force_terminal=coloured, markup=False, highlight=False)
    for piece in pieces:
        if isinstance(piece, str):
            yield f"    {printable(piece)}".rstrip() + "\n"
            continue
        with console.capture() as captured:
            console.print(piece)
        yield "".join(f"{line.rstrip()}\n" for line in lines_of(captured.get()))


def _pieces(event: Happening, history: History, outputs: Outputs | None) -> Iterator[Piece]:
    match event:
        case Reply() if event.text.strip():
            yield blocks.indented(blocks.plain(event.text.strip()))
        case ToolResult() if (reply := history.steps[event.step].reply) and (event.tool != "subgoal" or not event.ok):
            call = next(call for call in reply.calls if call.id == event.call_id)
            yield blocks.call_heading(call, event, whole=True)
            if not event.ok or event.command is not None or not (event.diff or event.tool == "recall"):
                yield from _output(blocks.output_of(event), event.output_file, outputs)
            if event.diff:
                yield blocks.indented(blocks.diff(event.diff, wrap=True), 4)
        case Checked():
            yield blocks.checked(event)
        case Notice(kind="history"):
            yield blocks.history(event)
        case Notice() if event.kind != "recall":
            yield blocks.plain("  In full:" if outputs and event.output_file else "  The model was told:", "dim")
            yield from _output(event.text, event.output_file, outputs)


def _output(text: str, file: str | None, outputs: Outputs | None) -> Iterator[str]:
    if outputs and file:
        return (line.removesuffix("\n") for line in outputs(file))
    text = _FOR_THE_MODEL.sub("", text).replace(IN_VIEW, "shown earlier")
    return iter(lines_of(text.strip("\n")))
