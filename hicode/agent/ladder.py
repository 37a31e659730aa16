"""Gives each attempt the model of its rung, and keeps each rung's bill."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from hicode.agent.replies import Replies
from hicode.events import Attempted, Info, Result, RungBill, UserMessage
from hicode.models.base import Model
from hicode.session.journal import Journal
from hicode.settings import Settings


@dataclass(frozen=True)
class Rung:
    name: str
    model: Model
    settings: Settings


def failed_attempts(journal: Journal) -> int:
    """Counts the attempts at the latest request that came to their end and failed."""
    since = journal.events[journal.last_index(UserMessage) or 0 :]
    return sum(isinstance(event, Attempted) and not event.cut_short for event in since)


class Ladder:
    """The log alone says which rung is due, so a resumed turn finds its own.

    `chosen` is the record of the user's choices, by which a resume finds the ladder itself.
    """

    def __init__(self, rungs: Sequence[Rung], journal: Journal, replies: Replies, chosen: dict[str, str]) -> None:
        self._rungs, self._journal, self._replies, self._chosen = rungs, journal, replies, chosen
        self._bills: list[RungBill] = []

    @property
    def can_climb(self) -> bool:
        return failed_attempts(self._journal) + 1 < len(self._rungs)

    def begin_attempt(self) -> None:
        self._close_bill()
        number = min(failed_attempts(self._journal) + 1, len(self._rungs))
        rung = self._rungs[number - 1]
        if self._bills and self._bills[-1].number == number:
            self._bills[-1] = replace(self._bills[-1], attempts=self._bills[-1].attempts + 1)
            return
        self._bills.append(RungBill(number, rung.name))
        self._stand_on(rung)
        self._journal.record(Info(f"Rung {number} of {len(self._rungs)}: {rung.name}", chosen=self._chosen))

    def end_turn(self, result: Result) -> Result:
        """Adds the rungs to the result, and goes back down, where the next request starts."""
        self._close_bill()
        bills, self._bills = self._bills, []
        if not bills:
            return result
        self._stand_on(self._rungs[0])
        return replace(result, rungs=(*bills[:-1], replace(bills[-1], won=result.exit_code == 0)))

    def _stand_on(self, rung: Rung) -> None:
        if self._replies.model is not rung.model:
            self._replies.use(rung.model, rung.settings)

    def _close_bill(self) -> None:
        if self._bills:
            self._replies.record_renewals()
            usage = self._bills[-1].usage + self._replies.meter.take_lap()
            self._bills[-1] = replace(self._bills[-1], usage=usage)
