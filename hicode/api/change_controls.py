"""What the user can see of a session's changes to files."""

from dataclasses import replace

from hicode.events import FileChange
from hicode.repository.environment import Repository
from hicode.session.switches import only_switched


class ChangeControls:
    def __init__(self, repository: Repository) -> None:
        self._changes, self._delivery = repository.context.changes, repository.delivery
        self._journal, self._masked = repository.context.journal, repository.context.journal.masked

    def files_of_last_turn(self) -> tuple[FileChange, ...]:
        changes = self._changes.so_far(with_the_checks=True)
        return tuple(replace(change, path=self._masked(change.path)) for change in changes)

    def patch_of_last_turn(self) -> tuple[bytes, list[str]]:
        """Returns the patch, and the changed files that are held back from it."""
        edits, held_back = self._delivery.edits()
        return self._changes.patch({edit.path for edit in edits}), list(map(self._masked, held_back))

    def diff_of_all_turns(self) -> bytes:
        """Returns what the session has changed, less what only a switch of branch did."""
        own = {edit.path for edit in self._changes.for_git(0)} - only_switched(self._journal.events)
        return self._changes.patch(own, binary=False, start=0)
