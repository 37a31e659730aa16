"""Names subgoals on the screen. Those of an accepted plan go by the numbers that the user agreed to."""

from hicode.events import Event, Notice, SubgoalOpened, UserMessage
from hicode.tools.plans import plan_after


class Checklist:
    def __init__(self) -> None:
        self.is_agreed = False  # whether this turn carries out an accepted plan
        self._steps: tuple[str, ...] = ()

    def apply(self, event: Event) -> None:
        match event:
            case UserMessage():
                self.is_agreed, self._steps = False, ()
            case Notice(kind="plan"):
                self.is_agreed = True
            case SubgoalOpened() if self.is_agreed and not self._steps:
                self._steps = (event.goal, *event.plan)

    def label(self, number: int, title: str) -> str:
        if not self._steps:
            return f"{number}. {title}"
        others = plan_after(title, self._steps)
        places = (at for at, step in enumerate(self._steps) if others[at : at + 1] != (step,))
        if (place := next(places, None)) is None:
            return f"{title} (subgoal {number})"
        step = f"Step {place + 1} of {len(self._steps)}: {title}"
        return step if number == place + 1 else f"{step} (subgoal {number})"
