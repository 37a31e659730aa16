from dataclasses import dataclass

from hicode.errors import ToolError
from hicode.memory import recall
from hicode.tools.base import Context, Output, Tool


@dataclass(frozen=True)
class Recall(Tool):
    name = "recall"
    subgoal: int | None = None
    step: int | None = None
    query: str | None = None
    page: int = 1
    session: str | None = None

    def run(self, context: Context) -> Output:
        journal = context.journal
        if self.session not in (None, "", journal.log.id):
            raise ToolError("Only this session can be recalled. Leave session out.")
        source = recall.Recall(journal.memory.history, journal.log.output_lines, context.files.changed_since)
        text, pages = recall.page_of(source.text(self.subgoal, self.step, self.query), self.page, context.limit)
        if pages > 1:
            text += f"\n[page {self.page} of {pages}" + (
                f"; go on with page={self.page + 1}]" if self.page < pages else "]"
            )
        return Output(text or "Nothing was recorded there.")
