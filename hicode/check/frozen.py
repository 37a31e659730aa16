"""Runs of the check on the files as they were at one moment, whatever becomes of the user's afterwards.

They are made outside the session's thread, so nothing here writes the journal or takes a checkpoint.
"""

import filecmp
import os
import shutil
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from hicode import cancelling
from hicode.check import one_tree
from hicode.check.runs import Runs, Scope
from hicode.check.suite import Ran, SuiteRun, shell_in, unaltered
from hicode.events import Activity, Checked
from hicode.session.context import Context
from hicode.workspace.twin import Twin, is_shared, room_for_a_copy


class FrozenRuns(Runs):
    """Each run gets a copy of its own of `frozen`, so none sees what another wrote. `guarded` must hold still."""

    def __init__(self, live: Runs, context: Context, frozen: Twin, guarded: Collection[str]) -> None:
        super().__init__(live.command, context, live.timeout)
        self.pace, self.is_slow = live.pace, live.is_slow
        self.done: list[Checked] = []
        self.rewritten: list[str] = []  # those of `guarded` that a run of all tests changed
        self.activity, self.launched_at = Activity("copying the workspace"), time.monotonic()
        self._frozen, self._guarded = frozen, guarded
        self._loaded: set[tuple[str, str]] = set()
        self._packages = self._installed()

    def progress(self) -> str:
        return self.activity.label.partition(f"{self.command} · ")[2]

    def results(self) -> dict[str, Ran]:
        """Returns the last run for each purpose."""
        return {purpose: ran for purpose, (_, ran) in self._cache.items()}

    def record(self, ran: Ran) -> Ran:
        checked, masked = ran.checked, self._journal.masked
        if (tests := checked.tests) and masked(
            names := "\0".join(tests.passed + tests.failed + tests.skipped)
        ) != names:
            kinds = tests.failed, tests.passed, tests.skipped, tests.unloaded  # named as the stored runs name them
            failed, passed, skipped, unloaded = (tuple(map(masked, each)) for each in kinds)
            checked = replace(
                checked, tests=replace(tests, failed=failed, passed=passed, skipped=skipped, unloaded=unloaded)
            )
        self.done.append(checked)
        self._loaded |= ran.loaded
        self._note_pace(checked)
        return replace(ran, checked=checked)

    def loaded_elsewhere(self, changed: Sequence[str], ran: Ran) -> dict[str, Path]:
        return one_tree.loaded_elsewhere(self._context.shell.root, changed, ran.loaded, self._frozen.root)

    def have_packages_changed(self) -> bool:
        """Returns whether anything was installed or removed in the folders that the copy shares with the workspace."""
        return self._installed() != self._packages

    def may_have_left_the_copy(self) -> bool:
        """Returns whether tests may have read the user's files.

        A container or a build server does, whatever the command sees. So may any test, by an absolute path, unless
        the copy is shown at the workspace's own path.
        """
        root, whole = self._context.shell.root, self.latest_whole()
        if not (whole and whole.was_heard):
            return True
        if self._context.shell.sandbox.can_mount:
            return False
        packages = [root / path for path in self._frozen.shared if path.endswith("node_modules")]
        links = [each for folder in packages for each in (*folder.glob("[!.]*"), *folder.glob("@*/*"))]
        targets = [*(Path(*each) for each in self._loaded), *(each.resolve() for each in links if each.is_symlink())]
        inside = (str(each.relative_to(root) / "_") for each in targets if each.is_relative_to(root))
        return any(not is_shared(root, path) for path in inside)

    def _installed(self) -> set[Path]:
        folders = [self._context.shell.root / path for path in self._frozen.shared if Path(path).name != ".git"]
        return {
            each
            for folder in folders
            for each in folder.glob("[!.]*" if folder.name == "node_modules" else "lib/*/site-packages/*.dist-info")
        }

    def _state(self) -> object:
        return self._frozen

    def _launch(self, planned: Checked, scope: Scope, seconds: float) -> SuiteRun:
        copy = shell_in(self._context, self._copy(is_watched=not scope.purpose), scope.tree or unaltered)
        self.launched_at = time.monotonic()
        return SuiteRun(self._context, planned, seconds, scope.selection, copy, self._show)

    def _show(self, activity: Activity) -> None:
        self.activity = activity

    @contextmanager
    def _copy(self, is_watched: bool) -> Iterator[Twin]:
        frozen, temporary = self._frozen, self._context.shell.sandbox.temporary
        with room_for_a_copy(temporary) as room:
            root = room / frozen.root.name
            shutil.copytree(frozen.root, root, symlinks=True, copy_function=_copy_file)
            yield Twin(root, frozen.shared)
            if is_watched:
                self.rewritten += [path for path in self._guarded if _differs(frozen.root / path, root / path)]


def _copy_file(source: str, target: str) -> None:
    cancelling.check()
    shutil.copy2(source, target)


def _differs(before: Path, after: Path) -> bool:
    if before.is_symlink() or not before.is_file():  # it is shared, or was never copied
        return False
    return not (os.access(after, os.R_OK) and filecmp.cmp(before, after))
