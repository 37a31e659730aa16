"""Tells the model's own changes from those that git made as it went to another branch."""

from collections import Counter
from collections.abc import Iterable, Sequence

from hicode.events import Checkpoint, Event, FileChange, ToolResult
from hicode.memory.history import Subgoal


def only_switched(events: Sequence[Event]) -> set[str]:
    """Returns the paths that nothing in these events changed but a switch of branch."""
    return _only_switched((each for event in events if isinstance(event, Checkpoint) for each in event.changed), events)


def own_changes(subgoal: Subgoal) -> list[FileChange]:
    switched = _only_switched(subgoal.changed, subgoal.results)
    return [change for change in subgoal.changed if change.path not in switched]


def _only_switched(changes: Iterable[FileChange], events: Sequence[Event]) -> set[str]:
    switched = Counter(path for event in events if isinstance(event, ToolResult) for path in event.switched)
    return switched.keys() - (Counter(change.path for change in changes) - switched).keys()
