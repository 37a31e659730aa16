"""Before each request, makes the moves that the planner chooses, and sees that the prompt fits the context window."""

from collections.abc import Callable
from functools import cache, partial

from hicode.agent.replies import NOT_TAKEN, Replies
from hicode.agent.subgoals import Subgoals
from hicode.cancelling import Stop
from hicode.events import Event, Info, LastStep, Masked, Notice, Reply, Report, Result, Rewound, SubgoalOpened, Tidied
from hicode.memory import cuts, folding
from hicode.memory.history import Subgoal
from hicode.memory.merging import merge
from hicode.memory.planner import Move, Offer, Standing, next_move
from hicode.memory.summary import LEAST_NOISE, Surroundings
from hicode.models.base import REFUSAL
from hicode.session.journal import Journal
from hicode.session.pins import pins_in_view, restore_pins
from hicode.text.prompts import notice

REPLY_STEPS = 5  # the user's next message is often about the steps that ended a turn, so they stay this long
RECENT_SUMMARIES = 2
# No model has a window this small, and looking up the real one would hold up the first request.
SURELY_FITS = 3400
SHORT_MESSAGE = 2000  # characters, for which the window is not looked up
LONGEST_TOKEN = 16  # characters
NO_ROOM = "The system prompt, the tools, AGENTS.md and your messages alone do not fit"
Around = Callable[[], Surroundings]


class Window:
    def __init__(self, journal: Journal, replies: Replies, subgoals: Subgoals) -> None:
        self._journal = journal
        self._replies = replies
        self._subgoals = subgoals
        self._view = journal.view
        self._history = journal.history
        self._made: set[Move] = set()  # for the request in hand
        self._settled: Standing | None = None  # the last in which there was no move to make

    def make_room(self) -> None:
        view, mode, model = self._view, self._history.mode, self._replies.model
        if mode.observations_kept and len(view.observations()) > mode.observations_kept:
            self._journal.record(Masked(mode.observations_kept))
        if mode.fold_to and any(words in self._unanswered() for words in (REFUSAL, NOT_TAKEN)):
            self._set_steps_aside()
        is_known = self._replies.known_window or model.hard_window() or model.cuts_silently
        if not is_known and view.tokens + self._replies.tool_tokens < SURELY_FITS and not self._waiting():
            return
        self._made.clear()
        around = cache(self._subgoals.surroundings)  # the moves that are weighed share one look at the files
        while mode.fold_to and (now := self._standing()) != self._settled:
            if chosen := next_move(now, partial(self._offer, around)):
                self._made.add(chosen[0])
                self._record(chosen[1])
            else:
                self._settled = now
        if view.tokens > (room := self._replies.room()):
            if view.fixed_tokens > room:
                raise self._stop(NO_ROOM)
            raise self._stop("The conversation does not fit" + ("" if mode.fold_to else " in this memory mode"))

    def refusal(self, message: str) -> str:
        """Returns why a user's message may not be stored, if it would leave no room to work. It is never shortened."""
        if len(message) <= SHORT_MESSAGE:
            return ""
        window = self._replies.budget().window
        free = self._free() - window // 20
        if len(message) <= free * LONGEST_TOKEN and self._view.size(message) <= free:
            return ""
        return (
            f"The message has {len(message):,} characters, and does not fit a context window of {window:,} tokens "
            "beside what must stay there. It was not sent. Save it, and name the file."
        )

    def withdraw_refused_request(self) -> None:
        """Takes the user's last message out of the prompt if it was refused or too long, as the next would be too."""
        current, reason = self._history.current, self._unanswered()
        request = "" if current.steps or not reason else self._view.opening_request(current.number)
        if request and (REFUSAL in reason or (NO_ROOM in reason and len(request) > SHORT_MESSAGE)):
            pins = pins_in_view(self._journal)
            self._journal.record(Rewound(current.number, current.number, request))
            restore_pins(self._journal, pins)
            self._journal.warn("The message before this one could not be sent, and has left the conversation.")

    def fold_now(self) -> bool:
        """Folds the subgoals that wait, whether that pays or not. Returns whether there were any."""
        if waiting := self._waiting():
            self._record(self._fold(self._subgoals.surroundings, waiting, self._code_room(), clears=True))
        return bool(waiting)

    def _unanswered(self) -> str:
        """Returns why the last turn stopped, if the prompt has been neither answered nor folded since."""
        last = next(
            (each for each in reversed(self._journal.events) if isinstance(each, Result | Reply | Tidied)), None
        )
        return last.reason if isinstance(last, Result) and last.outcome in ("provider_error", "limit") else ""

    def _set_steps_aside(self) -> None:
        """Folds all steps and drops the kept code, since a prompt that was refused would be refused again."""
        if self._history.current.steps:
            self._record(self._close(LastStep.FOLDS_TOO, notice("refused")))
        if self._waiting() or self._view.total("code"):
            self._record(self._fold(self._subgoals.surroundings, self._waiting(), 0, clears=True))
            self._journal.record(Info("The last prompt was refused, so summaries now stand in place of its steps."))

    def _standing(self) -> Standing:
        view, free = self._view, self._free()
        cached = view.tokens_of_first(view.unchanged) if self._replies.cache.is_warm() else 0
        fill, summaries = (view.tokens - view.fixed_tokens) / free, view.closed_tokens() / free
        return Standing(view.tokens, cached, fill, summaries, self._history.step.number, self._replies.price)

    def _offer(self, around: Around, move: Move, is_forced: bool) -> Offer | None:
        if move in self._made and move != Move.FOLD:  # which must follow every close
            return None
        match move:
            case Move.FOLD | Move.FOLD_AND_CLEAR:
                return self._fold_what_is_due(around, is_forced, clears=move == Move.FOLD_AND_CLEAR)
            case Move.ASK_TO_CLOSE:
                return self._ask_to_close(is_forced)
            case Move.CLOSE:
                return self._close(LastStep.MOVES_ON)
            case Move.CLOSE_UNSEEN:
                return self._close(LastStep.FOLDS_TOO, notice("too-large") if self._history.step.results else "")
            case Move.HALVE_CODE | Move.DROP_CODE:
                code = self._view.total("code")
                return (
                    self._fold(around, [], code // 2 if move == Move.HALVE_CODE else 0, clears=True) if code else None
                )
            case Move.MERGE_OLD_SUMMARIES:
                return self._merge(RECENT_SUMMARIES, self._free() // 3)
            case Move.MERGE_ALL_SUMMARIES:
                return None if self._replied_to() else self._merge(0, self._free() // 3)
            case Move.DROP_DETAIL:
                return self._merge(0, 0)

    def _fold_what_is_due(self, around: Around, is_forced: bool, clears: bool) -> Offer | None:
        steps, waiting, is_warm = len(self._history.current.steps), self._waiting(), self._replies.cache.is_warm()
        if is_warm and not (is_forced or steps <= 1 or steps % REPLY_STEPS == 0):
            return None  # weighing a fold reads files and takes a diff, so not at every step
        if steps < REPLY_STEPS and (last := self._replied_to()) and (is_warm or _has_pictures(last)):
            waiting = [each for each in waiting if each is not last]
        if not (waiting or (clears and self._view.total("code"))):
            return None
        offer = self._fold(around, waiting, self._code_room(), clears or not is_warm)  # with no cache, clearing is free
        has_collapsed = any(each.closed and each.closed.collapsed for each in waiting)
        return offer if has_collapsed or offer.frees > LEAST_NOISE else None

    def _fold(self, around: Around, subgoals: list[Subgoal], code_tokens: int, clears: bool) -> Offer:
        view = self._view
        event = folding.fold(self._journal.memory, subgoals, code_tokens, around(), clears)
        untouched = view.tokens_of_first(cuts.common_start(view.entries, view.entries_after(event)))
        return Offer([event], event.tokens_before - event.tokens_after, untouched)

    def _ask_to_close(self, is_forced: bool) -> Offer | None:
        view, current, room = self._view, self._history.current, self._replies.room()
        plea = Notice("pressure", notice("close-subgoal"))
        has_asked = any(isinstance(event, Notice) and event.kind == plea.kind for event in current.events)
        if has_asked or not self._history.mode.subgoals or len(current.steps) < 2:
            return None
        own = view.foldable(LastStep.FOLDS_TOO)
        noise = sum(entry.tokens for entry in own if not entry.has_code)
        # Closing frees only the noise, so a subgoal that is mostly code goes on until the window is all but full.
        enough = room // 10 if is_forced else self._replies.budget().noise_tokens
        if view.tokens + view.size(plea.text) > room or (noise <= enough and view.tokens < room * 7 // 8):
            return None
        return Offer([plea], noise, view.tokens - sum(entry.tokens for entry in own))

    def _close(self, last_step: LastStep, warning: str = "") -> Offer:
        current, closing = self._history.current, self._subgoals.closing(Report(), last_step)
        events: list[Event] = [closing]
        events += [SubgoalOpened(current.number + 1, current.goal, self._history.plan)] if current.goal else []
        events += [Notice("too_large", warning)] if warning else []
        return Offer(events, closing.tokens_before - self._view.size(closing.summary + warning))

    def _merge(self, spared: int, characters: int) -> Offer | None:
        if (through := self._history.current.number - 1 - spared) < 1:
            return None
        merged = merge(self._journal.memory, through, characters)
        frees = merged.tokens_before - merged.tokens_after
        return Offer([merged], frees) if frees > merged.tokens_before / 10 else None

    def _record(self, offer: Offer) -> None:
        for event in offer.events:
            self._journal.record(event)

    def _waiting(self) -> list[Subgoal]:
        return folding.waiting_to_fold(self._journal.memory)

    def _free(self) -> int:
        """Returns the room for all that may leave the prompt."""
        return max(1, self._replies.room() - self._view.fixed_tokens)

    def _code_room(self) -> int:
        return min(self._replies.budget().code_tokens, self._free() // 2)

    def _replied_to(self) -> Subgoal | None:
        """Returns the subgoal whose answer the user may be replying to, as long as the prompt fits."""
        for last in self._history.subgoals[-2:-1]:
            ended_a_turn = last.closed and last.closed.last_step == LastStep.IS_THE_ANSWER and not last.closed.collapsed
            if ended_a_turn and self._view.tokens <= self._replies.room():
                return last
        return None

    def _stop(self, problem: str) -> Stop:
        way_out = "Shorten them, start a new session, or use a model with a larger window (--context-window)."
        return Stop("limit", f"{problem}: the context window is {self._replies.budget().window:,} tokens. {way_out}")


def _has_pictures(subgoal: Subgoal) -> bool:
    """Returns whether the subgoal showed a picture, which no summary can stand for."""
    return any(getattr(event, "pictures", ()) for event in subgoal.events)
