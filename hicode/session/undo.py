"""Undo, rewind and redo. Each is one more event, so each can itself be taken back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from hicode.cancelling import Stop
from hicode.errors import UsageError
from hicode.events import (
    Checkpoint,
    Edit,
    Event,
    Info,
    LastStep,
    Notice,
    Report,
    Restoration,
    Restored,
    Rewound,
    UserMessage,
)
from hicode.memory.card import reports_before
from hicode.memory.turns import index_of_message, start_of_subgoal, turns_of
from hicode.session.changes import Changes, changed_paths, changes_files
from hicode.session.journal import Journal
from hicode.session.pins import pins_in_view, restore_pins
from hicode.session.switches import only_switched
from hicode.text.prompts import notice
from hicode.text.strings import first_few, one_line
from hicode.workspace.git import history as git_history
from hicode.workspace.git.program import GitError


@dataclass(frozen=True)
class Undoable:
    """An earlier turn that can be undone. `start` is the index of its first event."""

    start: int
    request: str
    paths: tuple[str, ...]


class Undo:
    def __init__(self, journal: Journal, changes: Changes, close_subgoal: Callable[[Report, LastStep], None]) -> None:
        self._journal = journal
        self._changes = changes
        self._close_subgoal = close_subgoal

    def last_turn(self, everything: bool = False) -> Restored | None:
        """Undoes the last turn's changes to files.

        `everything` takes in those that may be the user's, as far back as the undo before it went.
        """
        journal = self._journal
        start = journal.turn_start()
        last = next((event for event in reversed(journal.this_turn()) if isinstance(event, Restored)), None)
        if everything and last and last.turn:
            start = index_of_message(journal.events, last.turn)
        if not any(map(_touched_files, journal.events[start:])):
            self._journal.record(Info("The last turn changed no files, so nothing was undone."))
            return None
        return self._restore(
            "undo", self._changes.edits_since(start, with_the_checks=True), start, everything=everything
        )

    def earlier_turn(self) -> Undoable | None:
        """Returns the latest turn whose changes still stand, unless that is the last turn."""
        journal = self._journal
        turns, end = turns_of(journal.events)[1], len(journal.events)
        while start := journal.turn_start(before=end):
            number, own = self._turn_number(start), journal.events[start:end]
            if not turns[number - 1].undone and any(map(_touched_files, own)):
                standing = {edit.path for edit in self._changes.net_since(start)}
                if paths := standing & changed_paths(own):  # else it was rewound
                    is_last = end == len(journal.events)
                    # Stopped turns count as part of the next, so the first may be a question that changed nothing.
                    first_change = next(at for at in range(start, end) if _touched_files(journal.events[at]))
                    request = turns[self._turn_number(first_change) - 1].request
                    return None if is_last else Undoable(start, request, tuple(map(journal.masked, sorted(paths))))
            end = start
        return None

    def back_to(self, turn: Undoable) -> Restored:
        """Undoes the changes to files of this turn and of all later ones."""
        edits = self._changes.edits_since(turn.start, with_the_checks=True)
        return self._restore("undo", edits, turn.start, request=turn.request)

    def redo(self) -> Restored | None:
        events, reversible = self._journal.events, list[int]()
        for index, event in enumerate(events):
            if isinstance(event, Restored):
                reversible = reversible[:-1] if event.action == "redo" else [*reversible, index]
        index = reversible[-1] if reversible else 0
        last, is_newest = events[index], index == self._journal.last_index(Restored)
        has_newer_work = (self._journal.last_index(UserMessage) or 0) > index
        if not isinstance(last, Restored) or (has_newer_work and not is_newest):
            raise UsageError("There is no undo or rewind to take back.")
        if isinstance(rewound := events[index - 1], Rewound):
            if has_newer_work:
                raise UsageError(f"There is newer work since. To give it up, rewind to subgoal {rewound.kept_as}.")
            return self.rewind(rewound.kept_as, "redo")
        return self._restore("redo", last.edits, index)

    def rewind(
        self, number: int, action: Restoration = "rewind", retracting: bool = False, everything: bool = False
    ) -> Restored | None:
        """Takes files and memory back to the start of a subgoal.

        With `retracting`, the request it began with leaves too.
        """
        journal, history = self._journal, self._journal.history
        if not 1 <= number <= len(history.begun):
            raise UsageError(f"There is no subgoal {number}; there are {len(history.begun)}.")
        start = start_of_subgoal(journal.events, number)
        edits = self._changes.edits_since(start, with_the_checks=True)
        if history.current.steps:
            self._close_subgoal(Report("abandoned"), LastStep.FOLDS_TOO)
        retracted = journal.view.opening_request(number) if retracting else ""
        pins = pins_in_view(journal)
        restored = self._restore(
            action, edits, start, Rewound(number, history.current.number, retracted), everything=everything
        )
        restore_pins(journal, pins)
        return restored

    def _restore(
        self,
        action: Restoration,
        edits: Sequence[Edit],
        start: int,
        rewound: Rewound | None = None,
        request: str = "",
        everything: bool = False,
    ) -> Restored:
        journal, history = self._journal, self._journal.history
        since = journal.events[start:] if action != "redo" else []
        taken = [event for event in since if isinstance(event, Checkpoint)]
        try:
            reverted = self._changes.take_back(edits, start, everything)
            copies = [journal.log.folder / event.history for event in reversed(taken) if event.history]
            repaired = tuple(words for copy in copies for words in git_history.restore(copy))
        except (GitError, OSError) as error:
            raise UsageError(f"Cannot restore from this session's checkpoints: {error}") from None
        uncovered = {*changed_paths(since)} - self._checkpointed_paths() | {
            path for event in taken for path in event.lost
        }
        uncovered |= set(reverted.only_copies)
        done, conflicts = reverted.done, reverted.conflicts
        restored = Restored(
            action, done, conflicts, tuple(sorted(uncovered)), reverted.failed, repaired, unsure=reverted.unsure
        )
        if rewound:
            journal.record(rewound)
        elif restored == Restored(action, ()):
            journal.record(Info("The files are already as they were; nothing was changed."))
            return restored
        if action == "undo":
            restored = replace(restored, turn=self._turn_number(start))
        try:
            journal.record(restored)
        except Stop:  # the disk is full, but the user must hear what was done
            journal.tell(restored)
            raise
        if only_switched(since).intersection(edit.path for edit in done):
            journal.warn("Git is still on the branch that it switched to, where these files now show as changes.")
        paths = first_few([history.shown(edit.path) for edit in done], 30) or "none"
        kept = (*conflicts, *restored.uncovered, *restored.unsure, *dict(reverted.failed))
        left = first_few([history.shown(path) for path in kept], 30) or "none"
        journal.record(
            Notice(
                "undo",
                notice("undo-earlier" if request else action, paths=paths, left=left, request=one_line(request, 80)),
            )
        )
        # The call that made them was the first step of the subgoal that is taken back.
        reports = reports_before(history, history.current) if action == "rewind" else []
        if reports and history.mode.fold_to == "summary":
            journal.record(Notice("report", "\n".join(reports)))
        return restored

    def _turn_number(self, start: int) -> int:
        return sum(isinstance(event, UserMessage) for event in self._journal.events[: start + 1])

    def _checkpointed_paths(self) -> set[str]:
        return {
            change.path for event in self._journal.events if isinstance(event, Checkpoint) for change in event.changed
        }


def _touched_files(event: Event) -> bool:
    if isinstance(event, Checkpoint) and (event.lost or event.history):
        return True
    return changes_files(event) or (isinstance(event, Checkpoint) and bool(event.by_check))
