"""Brings raw steps back from the history: by subgoal, by step or by search, a page at a time."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from hicode.errors import ToolError
from hicode.events import Notice, Picture, Reply, ToolResult
from hicode.memory.history import History, Step
from hicode.messages import MOST_PICTURES

MOST_MATCHES = 2000
MATCH_WIDTH = 200
PICTURES_OF_A_SUBGOAL = 4
IN_VIEW = "unchanged, and still in view above"  # what a read says of the lines that it leaves out

# Gives the lines of an output that was too large for the log.
Outputs = Callable[[str], Iterable[str]]
Record = Reply | ToolResult | Notice


@dataclass(frozen=True)
class Recall:
    history: History
    outputs: Outputs
    changed_on_disk: Callable[[str, float], bool] = lambda path, since: False
    open_child: Callable[[str], "Recall"] | None = None
    child: str = ""  # the number of the child whose history this is

    def text(self, subgoal: int | None = None, step: int | None = None, query: str | None = None) -> Iterator[str]:
        """Yield the recalled text in pieces, since one output can be too large to hold in memory."""
        if subgoal is None and step is None and not (query or self.child):
            raise ToolError(f"Give subgoal, step or query. {self._valid_numbers()}")
        records = self._records(subgoal, step)
        if query:
            children = [each for each in self.history.children if subgoal in (None, number_and_child(each)[0])]
            opened = [self.open_child(each) for each in children] if self.open_child and step is None else []
            return self._search([(self, records), *((each, each._records(None, None)) for each in opened)], query)
        return (piece for number, record in records for piece in self._raw(number, record, whole=step is not None))

    def pictures(self, subgoal: int | None, step: int | None) -> list[Picture]:
        """Return a step's pictures, or the last few of a subgoal."""
        records = [record for _, record in self._records(subgoal, step) if not isinstance(record, Reply)]
        pictures = list(dict.fromkeys(picture for record in records for picture in record.pictures))
        return pictures[-(PICTURES_OF_A_SUBGOAL if step is None else MOST_PICTURES) :]

    def searchable_steps(self, subgoal: int | None) -> list[tuple[int, str]]:
        """Return a subgoal's text by step, as the model saw it, without the outputs that are only on disk."""
        records = self._records(subgoal, None)
        return [(number, "\n".join(self._searchable(record, whole=False))) for number, record in records]

    def require(self, subgoal: int | None = None, step: int | None = None) -> None:
        """Raise ToolError unless the subgoal or step exists."""
        self._records(subgoal, step)

    def _valid_numbers(self) -> str:
        subgoals, steps = len(self.history.begun), self.history.step.number
        return f"There are subgoals 1 to {subgoals} and steps 0 to {steps}." if steps else "There are no steps yet."

    def _records(self, subgoal: int | None, step: int | None) -> list[tuple[int, Record]]:
        steps = self.history.steps
        if step is not None:
            if not 0 <= step < len(steps):
                raise ToolError(f"There is no step {step}. {self._valid_numbers()}")
            return _numbered_records([steps[step]])
        if subgoal is None:
            return _numbered_records(steps)
        if not 1 <= subgoal <= len(self.history.begun):
            raise ToolError(
                f"There is no subgoal {subgoal}. {self._valid_numbers()} To find a number as text, give it as query."
            )
        own = self.history.subgoals[subgoal - 1].events
        members = {id(event) for event in own}
        # A reply that opened the next subgoal may have made calls for this one first.
        members |= {id(steps[event.step].reply) for event in own if isinstance(event, ToolResult)}
        numbers = self.history.subgoals[subgoal - 1].steps
        near = steps[max(0, numbers[0] - 1) : numbers[-1] + 1] if numbers else steps
        return [(number, record) for number, record in _numbered_records(near) if id(record) in members]

    def _raw(self, number: int, record: Record, whole: bool) -> Iterator[str]:
        if isinstance(record, Reply):
            yield f"## Step {number}\n" + (f"{record.text}\n" if record.text else "")
            yield from (f"Call: {call.name} {call.arguments}\n" for call in record.calls)
            return
        yield f"Result of {record.tool}{self._staleness(record)}:\n" if isinstance(record, ToolResult) else "Notice:\n"
        if whole and record.output_file:
            yield from self.outputs(record.output_file)
            yield "\n"
        else:
            yield record.text.replace(f" are {IN_VIEW}]", " were left out, being in view then]") + "\n"

    def _staleness(self, result: ToolResult) -> str:
        later = {self.history.shown(path) for path, step in self.history.changed_at.items() if step > result.step}
        paths = {span.path for span in result.read + result.edited}
        stale = sorted(path for path in paths if path in later or self.changed_on_disk(path, result.time))
        return f" (out of date: {', '.join(stale)} changed since)" if stale else ""

    @staticmethod
    def _search(logs: list[tuple["Recall", list[tuple[int, Record]]]], query: str) -> Iterator[str]:
        """Yield the lines that have the phrase, or if none does, the lines that have all of its words."""
        for terms in ([query], query.split()) if " " in query.strip() else ([query.strip()],):
            patterns = [re.compile(re.escape(term), re.IGNORECASE) for term in terms]
            found = 0
            for log, number, record in ((log, *each) for log, records in logs for each in records):
                for line in log._searchable(record):
                    if (hit := patterns[0].search(line)) and all(pattern.search(line) for pattern in patterns[1:]):
                        start = max(0, hit.start() - MATCH_WIDTH // 2) if len(line) > MATCH_WIDTH else 0
                        where = f"subgoal {log.child or log.history.steps[number].subgoal}, step {number}"
                        yield f"{where}: {line[start : start + MATCH_WIDTH].rstrip()}\n"
                        if (found := found + 1) == MOST_MATCHES:
                            yield f"Stopped at {MOST_MATCHES} matches; narrow the query, or add subgoal or step.\n"
                            return
            if found:
                return
        yield nothing_matches(query)

    def _searchable(self, record: Record, whole: bool = True) -> Iterable[str]:
        if isinstance(record, Reply):
            calls = [f"{call.name} {call.arguments}" for call in record.calls if call.name != "recall"]
            return record.text.split("\n") + calls
        if (record.tool if isinstance(record, ToolResult) else record.kind) in ("recall", "history"):
            return ()
        return self.outputs(record.output_file) if whole and record.output_file else record.text.split("\n")


def number_and_child(text: str) -> tuple[int, str] | tuple[None, str]:
    """Parse a subgoal's number. "2" gives (2, ""), the child "2.1" gives (2, "2.1"), and anything else (None, "")."""
    found = re.fullmatch(r"(\d{1,9})(?:\.0|(\.\d{1,9}))?", text.strip(), re.ASCII)
    return (int(found[1]), found[0] if found[2] else "") if found else (None, "")


def nothing_matches(query: str) -> str:
    return f"Nothing recorded matches {query!r}. The query is plain text, not a pattern.\n"


def _numbered_records(steps: Iterable[Step]) -> list[tuple[int, Record]]:
    return [(step.number, record) for step in steps for record in (step.reply, *step.results, *step.notices) if record]


def page_of(pieces: Iterable[str], page: int, size: int) -> tuple[str, int]:
    """Return one page of the text, counted from 1, and the number of pages."""
    start, seen = (page - 1) * size, 0
    kept = []
    for piece in pieces:
        if seen < start + size and seen + len(piece) > start:
            kept.append(piece[max(0, start - seen) : start + size - seen])
        seen += len(piece)
    pages = max(1, math.ceil(seen / size))
    if not 1 <= page <= pages:
        raise ToolError(f"There is no page {page}; the pages are 1 to {pages}.")
    return "".join(kept), pages
