"""The last turns of a session, in brief, for someone who comes back to it."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType

from hicode.events import Event, Reply, Restored, Result, Steered, ToolResult, UserMessage
from hicode.memory.turns import as_if_waited
from hicode.text.strings import counted, lines_of
from hicode.ui.terminal import blocks

TURNS, CALLS, MESSAGE_LINES = 3, 4, 8


def recap(events: Sequence[Event]) -> Iterator[RenderableType]:
    events = as_if_waited(events)
    starts = [index for index, event in enumerate(events) if isinstance(event, UserMessage)]
    if earlier := len(starts[:-TURNS]):
        yield blocks.plain(f"… {counted(earlier, 'earlier turn')}; /subgoals lists all the work", "dim italic")
    for start, end in list(zip(starts, [*starts[1:], None], strict=False))[-TURNS:]:
        yield ""
        yield from _turn(events[start:end])


def _turn(events: Sequence[Event]) -> Iterator[RenderableType]:
    calls = {call.id: call for event in events if isinstance(event, Reply) for call in event.calls}
    results = [event for event in events if isinstance(event, ToolResult) and event.tool != "subgoal"]
    shown = results[-CALLS:]
    for event in events:
        match event:
            case UserMessage() | Steered():
                lines = lines_of(event.text.strip()[:2000])
                yield blocks.user_message("\n".join(lines[:MESSAGE_LINES] + ["…"] * bool(lines[MESSAGE_LINES:])))
            case ToolResult() if event in shown and event.call_id in calls:
                if event is shown[0] and len(results) > CALLS:
                    yield blocks.plain(f"  … {counted(len(results) - CALLS, 'earlier call')}", "dim italic")
                yield blocks.call_heading(calls[event.call_id], event)
            case Restored():
                yield blocks.restored(event)
            case Result():
                if event.answer:
                    yield blocks.indented(blocks.markdown(event.answer))
                if event.outcome != "unverified" or event.files_changed:
                    yield blocks.verdict(event)
    if not any(isinstance(event, Result) for event in events):
        yield blocks.plain("That turn was cut off before its end.", "yellow")
