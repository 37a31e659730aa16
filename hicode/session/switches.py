"""Tells the model's own changes from those that git made as it went to another branch."""

from collections import Counter
from collections.abc import Iterable, Sequence

from hicode.events import Checkpoint, Event, FileChange, ToolResult


def only_switched(events: Sequence[Event], changes: Iterable[FileChange] | None = None) -> set[str]:
    """Returns the paths that only a switch of branch changed. `changes` default to those of the events' checkpoints."""
    if changes is None:
        changes = (change for event in events if isinstance(event, Checkpoint) for change in event.changed)
    switched = Counter(path for event in events if isinstance(event, ToolResult) for path in event.switched)
    return switched.keys() - (Counter(change.path for change in changes) - switched).keys()
