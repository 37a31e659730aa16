"""Pictures of memory, for /subgoals and /context."""

import math
from collections import Counter

from rich.console import Group, RenderableType
from rich.text import Text
from rich.tree import Tree

from hicode.memory.history import History
from hicode.memory.tokens import estimate
from hicode.text.strings import counted, first_few, one_line
from hicode.ui.terminal import blocks, children

# The shares differ in shape as well as colour.
_SHARES = {
    "fixed": ("System prompt and tools", "█", "blue"),
    "user": ("Your messages and the answers", "▓", "green"),
    "summary": ("Summaries and the state of the work", "▒", "cyan"),
    "code": ("Code kept in view", "▞", "red"),
    "step": ("Raw steps", "▚", "yellow"),
    "notice": ("Notices and recalled text", "░", "magenta"),
}


def subgoals(history: History, tokens_in_view: Counter[int], waiting: list[int]) -> RenderableType:
    live = history.in_memory()
    trees: list[Tree] = []
    request = None
    for subgoal in history.begun:
        if subgoal.request != request:
            request = subgoal.request
            trees.append(Tree(blocks.row(one_line(request, 200) or "(before any request)", "bold"), guide_style="dim"))
        if closed := subgoal.closed:
            mark = blocks.status_mark(closed.report)
            is_folded = closed.folds_later and subgoal.number not in waiting
            after = estimate(closed.summary) if is_folded and closed.summary else closed.tokens_after
            size = f"{blocks.tokens(closed.tokens_before)} → {blocks.tokens(after)}"
        else:
            mark = "▶"
            size = blocks.tokens(tokens_in_view[subgoal.number])
        note = f"{counted(len(subgoal.steps), 'step')}, {size} tokens"
        note += ", waits to fold" * (subgoal.number in waiting)
        if subgoal.number not in live:
            mark, note = "↶", f"{note}, rewound"
        node = trees[-1].add(
            Text.assemble(blocks.plain(f"{mark} {subgoal.number}. {subgoal.title}"), (f"  {note}", "dim"))
        )
        for child in subgoal.children:
            note = f"  {counted(child.ended.steps, 'step')}" if child.ended else ""
            node.add(Text.assemble(blocks.plain(f"{children.mark(child)} {children.heading(child)}"), (note, "dim")))
    for goal in history.plan if trees else ():
        trees[-1].add(blocks.plain(f"☐ {goal}", "dim"))
    footer = [Text(waiting_words(waiting), "dim")] if waiting else []
    return Group(*trees, *footer) if trees else Text("No subgoals yet.")


def waiting_words(waiting: list[int]) -> str:
    numbers = f"{'subgoals' if waiting[1:] else 'subgoal'} {first_few(list(map(str, waiting)), 6)}"
    return f"The steps of {numbers} stay in the prompt until folding them pays. /fold does it now."


def context(sizes: Counter[str], window: int, width: int) -> RenderableType:
    sizes["fixed"] += sizes.pop("rules", 0)
    sizes["user"] += sizes.pop("answer", 0)
    sizes["summary"] += sizes.pop("state", 0)
    sizes["code"] += sizes.pop("carried", 0)
    cells, bar, legend = min(width, 80) - len(_SHARES), Text(), []
    used = sizes.total()
    for kind, (label, shape, colour) in _SHARES.items():
        size = sizes[kind]
        bar.append(shape * math.ceil(size * cells / max(window, used)), colour)
        legend.append(Text.assemble((shape, colour), f" {blocks.tokens(size):>6}  {label}"))
    bar.append("·" * (cells - len(bar)), "dim")
    return Group(bar, *legend, Text(f"{blocks.tokens(used)} of {blocks.tokens(window)} tokens ({used / window:.0%})"))
