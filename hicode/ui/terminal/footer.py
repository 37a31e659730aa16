"""The last line of the screen: the model, the branch, and how things stand."""

from typing import TYPE_CHECKING

from rich.cells import cell_len

from hicode.text.strings import counted, one_line, printable
from hicode.ui.terminal import blocks

if TYPE_CHECKING:
    from hicode.api.controls import Gauges

SHORTEST_NAME = 12  # cells that the model's name and the branch keep


def footer(gauges: "Gauges", width: int) -> str:
    """Write the footer. On a narrow screen the subgoal's title gives way first, then the names, then the effort."""
    used = f"{gauges.tokens / gauges.window:.0%} full" if gauges.window else f"{blocks.tokens(gauges.tokens)} tokens"
    names = [one_line(printable(name), 200) for name in (gauges.model, gauges.branch)]
    effort = f"{gauges.effort} effort" if gauges.effort else ""
    jobs = f"{counted(gauges.jobs, 'job')} running" if gauges.jobs else ""
    check = f"check: {gauges.check}" if gauges.check else ""
    cost = blocks.money(gauges.usage.cost) if gauges.usage.cost else ""

    def line(goal: str = "") -> str:
        return " · ".join(filter(None, [names[0], effort, names[1], jobs, check, f"context {used}", cost, goal]))

    while cell_len(line()) >= width and cell_len(longer := max(names, key=cell_len)) > SHORTEST_NAME:
        names[names.index(longer)] = f"…{longer[2:]}"  # such names differ at their ends
    effort = effort if cell_len(line()) < width else ""
    has_room = width - cell_len(line()) > SHORTEST_NAME
    return blocks.fit_row(line(one_line(gauges.goal, 200) if has_room else ""), width)
