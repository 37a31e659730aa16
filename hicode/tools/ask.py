from dataclasses import dataclass

from hicode.agent.toolbox import Output
from hicode.errors import ToolError
from hicode.session.context import Context
from hicode.text.prompts import section
from hicode.text.strings import one_line
from hicode.tools.base import Action

MOST_CHOICES = 9
LONGEST_CHOICE = 300


@dataclass(frozen=True)
class AskTool(Action):
    name = "ask"
    question: str
    choices: tuple[str, ...] = ()

    def run(self, context: Context) -> Output:
        masked = context.journal.masked
        choices = list(dict.fromkeys(one_line(masked(each), LONGEST_CHOICE) for each in self.choices if each.strip()))
        if not self.question.strip():
            raise ToolError("question is empty.")
        if len(choices) > MOST_CHOICES:
            raise ToolError(f"Give at most {MOST_CHOICES} choices.")
        answer = context.asker(masked(self.question.strip()), choices) if context.asker else ""
        return Output(section("conversation", "answered" if answer else "unanswered", answer=answer))
