"""How children look: a live line for each while it works, and a card when it ends."""

from rich.console import Group, RenderableType

from hicode.events import ChildActivity, ChildEnded, ChildStarted, Event, Live, Result
from hicode.memory.card import Row
from hicode.memory.history import Child, History
from hicode.text.strings import counted, one_line
from hicode.ui.terminal import blocks

MOST_ROWS = 6


def heading(child: Child) -> str:
    return f"{child.number} " + (f"@{child.started.agent} " if child.started.agent else "") + child.title


def mark(child: Child) -> str:
    return blocks.status_mark(child.ended.report) if child.ended else "▶"


def effort_words(ended: ChildEnded) -> str:
    return f"{counted(ended.steps, 'step')} · {blocks.duration(ended.seconds)} · {blocks.usage_words(ended.usage)}"


def card_rows(child: Child, ended: ChildEnded, history: History) -> list[Row]:
    """Return a child's card. The report of one that the user asked for is the answer, and is not shown twice."""
    if not child.started.call_id:
        return []
    rows = [each for each in blocks.card_rows(ended.report, ended.facts, history) if each[0] != "Status"]
    return rows + ([("Code", ", ".join(map(str, ended.read)))] if ended.read else [])


def card(child: Child, ended: ChildEnded, history: History, whole: bool = False) -> RenderableType:
    style = "green" if ended.report.status == "done" else "yellow"
    rows = [(label, text if whole else one_line(text, 240)) for label, text in card_rows(child, ended, history)]
    if rows[MOST_ROWS:] and not whole:
        rows[MOST_ROWS - 1 :] = [("", f"… {len(rows) - MOST_ROWS + 1} more; recall {child.number} shows all")]
    title = blocks.row(f"{blocks.status_mark(ended.report)} {heading(child)}", style)
    body = Group(*([blocks.pairs(rows)] if rows else []), blocks.row(effort_words(ended), "dim"))
    return blocks.indented(Group(title, blocks.indented(body)))


class LiveChildren:
    """The children that are at work. One thread may tell it news while another draws it."""

    def __init__(self) -> None:
        self._working: dict[str, tuple[Child, ChildActivity]] = {}

    def hear(self, news: Event | Live) -> None:
        working = dict(self._working)
        match news:
            case ChildStarted():
                working[news.child] = Child(news), ChildActivity(news.child, "starting", 0)
            case ChildActivity() if news.child in working:
                working[news.child] = working[news.child][0], news
            case ChildEnded():
                working.pop(news.child, None)
            case Result():
                working = {}
        self._working = working

    def rows(self, width: int) -> list[RenderableType]:
        return [
            blocks.row(
                f"  {one_line(heading(child), width // 2)} · step {now.steps} · {one_line(now.label, 200)}", "dim"
            )
            for child, now in self._working.values()
        ]
