"""Runs a turn for the user: shows its result, and in plan mode offers to carry out the plan."""

from collections.abc import Callable
from functools import partial

from hicode.api.controls import ControlledSession, Turn
from hicode.errors import UsageError
from hicode.events import Result
from hicode.repository.planning import steps_in
from hicode.ui.slash.front import Front
from hicode.ui.terminal import blocks

ACCEPT, EDIT, COMMENT = "Yes, go ahead", "Edit it first", "No, I will comment on it"


def take_turn(session: ControlledSession, front: Front, task: Callable[[], Turn | str]) -> Result:
    with front.working():
        result = session.run(task())
    if result.outcome != "interrupted" and (result.outcome != "unverified" or result.files_changed):
        front.print(blocks.result(result))
    return result


def offer_plan(session: ControlledSession, front: Front, answer: str) -> None:
    plan = "\n".join(f"{number}. {step}" for number, step in enumerate(steps_in(answer), 1))
    options = [ACCEPT, EDIT, COMMENT]
    while plan and (choice := front.choose("Carry out this plan?", options)) is not None and options[choice] != COMMENT:
        if options[choice] == ACCEPT:
            session.planning = False
            take_turn(session, front, partial(session.turn_for_plan, plan))
            return
        try:
            plan = front.edit(f"{plan}\n").strip()
            front.print(blocks.indented(blocks.markdown(plan)))
        except UsageError as error:
            front.print(blocks.plain(str(error), "red"))
    front.print(blocks.plain("Still in plan mode. Say what to change, or leave it with /plan.", "dim"))
