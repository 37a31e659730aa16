"""One examination of a frozen copy, in a thread of its own that outlives the turn."""

import contextvars
import time
from concurrent import futures
from contextlib import ExitStack
from dataclasses import replace

from hicode import cancelling
from hicode.cancelling import Cancellation
from hicode.check.cases import Selection
from hicode.check.examination import Examination, Examined
from hicode.check.flakes import Flakes
from hicode.check.frozen import FrozenRuns
from hicode.check.runs import Runs, files_state
from hicode.check.suite import PROGRESS_SECONDS
from hicode.session.context import Context
from hicode.text.strings import first_few

PATIENCE_SECONDS = 3  # with one run of a suite whose pace is not known


class Errand:
    def __init__(
        self, context: Context, examination: Examination, reaching: Selection, tree: str, closing: ExitStack
    ) -> None:
        """Starts at once. `tree` is the checkpoint that the copy is of, and `closing` removes the copy."""
        assert isinstance(examination.runs, FrozenRuns)
        self.runs, self.tree, self.paths = examination.runs, tree, examination.work.paths
        self.warning: Examined | None = None  # what the tests near the change have shown
        self._context, self._examination, self._state = context, examination, files_state(context)
        self._doubt = ""
        apart = contextvars.Context()  # from the turn's own cancellation
        self._cancellation = apart.run(Cancellation)
        self._pending = apart.run(cancelling.in_background, lambda: self._work(reaching, closing))

    @property
    def is_over(self) -> bool:
        return self._pending.done()

    @property
    def files_are_the_same(self) -> bool:
        return self._state == files_state(self._context)

    def wait_while_quick(self, for_a_warning: bool = False) -> None:
        """Waits for the end, or for a warning, until one run has taken long enough to show that the suite is slow."""
        runs = self.runs
        while not (self.is_over or runs.is_slow or (for_a_warning and self.warning)):
            if not runs.is_quick and time.monotonic() > runs.launched_at + PATIENCE_SECONDS:
                return
            self._context.journal.tell(runs.activity)
            cancelling.wait_for_any([self._pending], PROGRESS_SECONDS)

    def outcome(self) -> Examined | str:
        """Returns what it has found, or why that is no verdict. It must be over."""
        if error := self._pending.exception():
            return error.reason if isinstance(error, cancelling.Stop) else f"The check broke off: {error!r}."
        if self.runs.may_have_left_the_copy() and not self.files_are_the_same:
            return "The tests may have read your files outside their copy, and those changed meanwhile."
        return self._doubt or self._pending.result()

    def hand_over(self, live: Runs) -> Flakes | None:
        """Ends it, and lets its runs stand as if they had been made in place. Returns what second runs have shown."""
        was_over = self.is_over
        self.stop()
        if was_over and isinstance(self.outcome(), str):
            return None
        for run in self.runs.done:
            self._context.journal.record(run)
        if not (was_over and self.files_are_the_same):
            return None
        for purpose, ran in self.runs.results().items():
            live.remember(replace(ran, tree=self.tree), purpose)
        return self._examination.flakes

    def stop(self) -> None:
        """Ends its processes and removes its copies."""
        self._cancellation.cancel()
        futures.wait([self._pending])

    def _work(self, reaching: Selection, closing: ExitStack) -> Examined:
        examination, runs = self._examination, self.runs
        with closing, self._cancellation:
            self.warning = examination.early(reaching)
            ran = runs.run()
            examined = examination.other_copy(ran) or examination.whole(ran)
            if (finding := examined.finding).outcome != "failed":
                verdict = replace(finding.verdict, reproduced=examination.reproduced(examined))
                examined = replace(examined, finding=replace(finding, verdict=verdict))
            if runs.rewritten:
                self._doubt = f"The check changed {first_few(sorted(set(runs.rewritten)), 5)} in its copy of the files."
            elif runs.have_packages_changed():
                self._doubt = "The installed packages changed during the check."
            return examined
