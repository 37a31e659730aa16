"""What the user can see of a session's memory, and do to it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from hicode.agent.loop import Agent
from hicode.errors import UsageError
from hicode.events import LastStep, Notice, Pinned, Report
from hicode.memory.folding import waiting_to_fold
from hicode.memory.recall import page_of
from hicode.session.past.archive import Archive
from hicode.session.pins import pins_in_view
from hicode.text.prompts import notice

LONGEST_PIN = 4000


class MemoryControls:
    def __init__(self, agent: Agent, archive: Archive) -> None:
        self._agent, self._journal = agent, agent.journal
        self._archive = replace(archive, closed=False)  # the user may look, whatever the model may

    def window_shares(self) -> tuple[Counter[str], int]:
        """Returns the prompt's tokens by the kind of text, and the size of the window."""
        view, replies = self._journal.view, self._agent.replies
        sizes = Counter({"fixed": view.system_tokens + replies.tool_tokens})
        for entry in view.entries:
            sizes[entry.kind] += entry.tokens
        return Counter({kind: replies.gauge.corrected(size) for kind, size in sizes.items()}), replies.budget().window

    def tokens_by_subgoal(self) -> Counter[int]:
        sizes = Counter[int]()
        for entry in self._journal.view.entries:
            sizes[entry.subgoal] += entry.tokens
        return sizes

    def fold(self, outcome: str) -> None:
        if has_steps := bool(self._journal.history.current.steps):
            self._agent.subgoals.close(Report(outcome=outcome), LastStep.FOLDS_TOO)
        if not (self._agent.window.fold_now() or has_steps):
            raise UsageError("There is nothing to fold: the open subgoal has no steps.")
        if outcome and not has_steps:
            self.pin(outcome)

    def waiting_to_fold(self) -> list[int]:
        """Returns the numbers of the closed subgoals whose steps are still in the prompt."""
        return [subgoal.number for subgoal in waiting_to_fold(self._journal.memory)]

    def pin(self, words: str, correcting: int | None = None) -> None:
        if len(words) > LONGEST_PIN:
            raise UsageError(f"That is over {LONGEST_PIN:,} characters, and would be in every request. Shorten it.")
        text = notice("corrected" if correcting else "pinned", text=words, number=correcting)
        self._journal.record(
            Pinned(f"Subgoal {correcting}: {words}" if correcting else words, text, subgoal=correcting)
        )

    def pins(self) -> list[Pinned]:
        return pins_in_view(self._journal)

    def unpin(self, pin: Pinned) -> None:
        self._journal.record(Pinned(pin.words, pin.text, removed=True))

    def has_session(self, name: str) -> bool:
        return self._archive.has(name)

    def look_up(self, session: str, query: str | None = None) -> Iterator[str]:
        """Finds text in a session for the user to read. The model is not shown it."""
        return self._archive.recall(session, query=query)

    def bring_back(self, session: str, subgoal: int | str) -> tuple[str, bool]:
        """Shows the model a subgoal's raw steps. Returns them, and whether it got all of them."""
        pieces = list(self._archive.recall(session, subgoal))
        text, pages = page_of(pieces, 1, self._agent.replies.budget().output_characters * 2)
        if pages > 1:
            arguments = f"session={session} subgoal={subgoal}" if session else f"subgoal={subgoal}"
            text += f"\n[cut here; recall {arguments} page=3 has more]"
        place = f"{subgoal} of session {session}" if session else subgoal
        pictures = self._archive.pictures(session, subgoal)
        self._journal.record(Notice("recall", notice("recalled", number=place, text=text), pictures=pictures))
        return "".join(pieces), pages == 1
