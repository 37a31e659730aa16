"""The parts of a session in a repository that the tools and the check both work with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hicode.memory.budget import Budget
from hicode.memory.history import History
from hicode.session.changes import Changes
from hicode.session.journal import Journal
from hicode.workspace.files import Files
from hicode.workspace.process.approval import Approval
from hicode.workspace.process.capture import Capture
from hicode.workspace.process.shell import Shell
from hicode.workspace.secrets import Secrets

# Puts the model's question and its choices to the user, and returns their answer, or "" if they give none.
Asker = Callable[[str, Sequence[str]], str]


@dataclass(frozen=True)
class Context:
    files: Files
    shell: Shell
    journal: Journal
    changes: Changes
    budget: Callable[[], Budget]
    approval: Approval
    secrets: Secrets
    asker: Asker | None = None  # none if nobody is there

    @property
    def limit(self) -> int:
        """The most characters of one output that the model is shown."""
        return self.budget().output_characters


def captured(capture: Capture, history: History, limit: int | None = None) -> tuple[str, str | None]:
    """Returns an output as the model gets it, and the file that has all of it if that text is cut."""
    text = capture.text(limit).rstrip()
    if capture.total <= (limit or capture.limit):
        return text, None
    capture.store()
    capture.close()
    if capture.path is None:
        return text, None
    return f"{text}\n{cut_hint(history)}", capture.path.name


def cut_hint(history: History) -> str:
    """Tells the model how to see the rest of an output that was cut."""
    if not history.mode.recall:
        return "[cut; to see the middle, ask for less: narrow the call, or filter its output]"
    return f"[cut; for this whole output, call recall with step={history.step.number}, and add query to search it]"
