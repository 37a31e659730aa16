"""Plan mode: the model may only look, its answer ends in a plan, and the accepted plan becomes the checklist."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field

from hicode.events import Event, Notice, SubgoalOpened
from hicode.memory.history import History
from hicode.session.journal import Journal
from hicode.text.prompts import notice
from hicode.text.strings import one_line

_NUMBERED = re.compile(
    r"(?P<heading>#+ +)?(?P<bold>\*\*)?(?:(?:step|subgoal|phase) +(?=\d+[:.)]|\d+ [—–-])|(?=\d+[.)]))"
    r"(?P<number>\d+)(?:[:.)]| [—–-])(?P<closed>\*\*)? +(?P<text>.*)",
    re.IGNORECASE,
)
_BULLET = re.compile(r"[-*+] +(?:\[ \] +)?(.*)")
_NAMES_A_PLAN = re.compile(r"\b(plan|steps|subgoals)\W*$", re.IGNORECASE)


@dataclass
class _List:
    lead: str  # the line above it
    form: str
    steps: list[str] = field(default_factory=list)
    number: int = 0  # of its last step

    @property
    def is_named(self) -> bool:
        return bool(_NAMES_A_PLAN.search(self.lead))

    @property
    def asks(self) -> bool:
        return all(step.split("\n")[0].rstrip("*_ ").endswith("?") for step in self.steps)


def steps_in(answer: str) -> list[str]:
    """Finds the plan in an answer: its last list that is called one, or else its last numbered list of no questions."""
    lists = [each for each in _lists(answer) if not each.asks]
    numbered = [each for each in lists if each.form != "bullets"]
    named = [each for each in numbered or lists if each.is_named]
    return (named or numbered)[-1].steps if named or numbered else []


def steps_of(plan: str) -> list[str]:
    """Splits text that is all plan into steps, in whatever form the user has left it."""
    lists = _lists(plan)
    numbered = [each for each in lists if each.form != "bullets"]
    return [step for each in numbered or lists for step in each.steps] or [plan]


def _lists(text: str) -> list[_List]:
    """Finds the lists in Markdown. A step takes in what is indented below it, and a heading its whole section."""
    lists: list[_List] = []
    current, lead = None, ""
    for line in filter(str.strip, re.sub(r"(?ms)^```.*?^```", "", textwrap.dedent(text)).splitlines()):
        form, number, words = _item(line)
        if current and (
            line[0].isspace()
            or (current.form == "headings" and form != "headings" and not line.startswith("#"))
            or (current.form != "bullets" and form == "bullets")
        ):
            current.steps[-1] += f"\n{line}" if line[0].isspace() else f"\n   {line}"
        elif form:
            if number > 1 and not current:  # prose stood between two steps
                current = next((each for each in reversed(lists) if each.form == form), None)
            if not current or current.form != form or number == 1 < current.number:
                lists.append(current := _List(lead, form))
            current.steps.append(words)
            current.number = number
        else:
            current, lead = None, line
    return lists


def _item(line: str) -> tuple[str, int, str]:
    """Parses a list item into its form, number and words. The form is empty for any other line."""
    if item := _NUMBERED.fullmatch(line):
        bold = "**" if item["bold"] and not item["closed"] else ""
        return "headings" if item["heading"] else "numbers", int(item["number"]), bold + item["text"]
    return ("bullets", 0, item[1]) if (item := _BULLET.fullmatch(line)) else ("", 0, "")


def title_of(step: str) -> str:
    heading = re.split(r": | [—–-] |\n", step.replace("**", ""), maxsplit=1)[0]
    return one_line(heading, 80).rstrip(".:")


def checklist(steps: Sequence[str], history: History) -> list[Event]:
    """Makes the events that open a plan's first step as a subgoal, and list the others."""
    if not (steps and history.mode.subgoals):
        return []
    first, *later = map(title_of, steps)
    text = notice("plan-accepted", first=first, later="; ".join(later) or "none")
    return [Notice("plan", text), SubgoalOpened(history.current.number, first, tuple(later))]


def tell_mode(journal: Journal, is_planning: bool) -> None:
    """Tells the model whether it is planning, unless the prompt says so. A fold may have taken that away."""
    begins, ends = notice("planning"), notice("planning-over")
    in_view = [entry.message.text for entry in journal.view.entries if entry.message.text in (begins, ends)]
    if is_planning != (in_view[-1:] == [begins]):
        journal.record(Notice("planning", begins if is_planning else ends))
