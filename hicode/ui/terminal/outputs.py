"""Outputs that the screen shows only in part."""

from collections.abc import Callable
from pathlib import Path

from rich.cells import cell_len

from hicode.events import Checked, Event, ToolResult
from hicode.text.strings import lines_of
from hicode.ui.terminal import blocks

LONGEST_OPENED = 8 << 20  # bytes; the stored file has the rest
MARGIN = 12  # cells before a line of a diff


def is_folded(event: Event, width: int) -> bool:
    """Say whether the screen leaves out some of an output. A file that was read is no output: the user has it."""
    if isinstance(event, Checked):
        return bool(event.output)
    if not isinstance(event, ToolResult) or event.tool in ("subgoal", "ask", "read"):
        return False
    lines, changes = lines_of(blocks.output_of(event)), lines_of(event.diff)
    if event.ok and event.command is None and not changes:
        return len(lines) > 1
    is_long = len(lines) > (blocks.TAIL_LINES if event.ok else blocks.ERROR_LINES) or len(changes) > blocks.DIFF_LINES
    return is_long or any(cell_len(line) > width - MARGIN for line in [*lines, *changes])


def in_full(event: ToolResult | Checked, stored: Callable[[str], Path]) -> str:
    """Return all of an output, even what was too long for the model. `stored` finds such an output's file."""
    heading = f"$ {event.command}" if event.command else ""
    if isinstance(event, Checked):
        return f"{heading}\n{event.output}"
    text = event.text
    if event.output_file and (path := stored(event.output_file)).is_file():
        with path.open("rb") as file:
            text = file.read(LONGEST_OPENED).decode(errors="replace") + (
                f"\n[The rest is in {path}]" if file.read(1) else ""
            )
    return "\n".join(filter(None, [heading, text.rstrip(), event.diff.rstrip()]))
