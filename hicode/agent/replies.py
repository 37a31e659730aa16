"""Getting the model's next reply: retries, token counts and cost."""

import contextvars
import json
import random
import re
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from queue import SimpleQueue
from typing import Literal

from hicode import cancelling
from hicode.agent.caching import Cache
from hicode.agent.meter import Meter
from hicode.agent.pictures import Pictures
from hicode.cancelling import GaveUp, Stop
from hicode.errors import UsageError
from hicode.events import Activity, Call, Info, ReasoningDelta, Reply, TextDelta, Usage
from hicode.memory.budget import ASSUMED_WINDOW, Budget
from hicode.memory.tokens import Gauge
from hicode.messages import Opening, Prompt, ToolSpec
from hicode.models.base import (
    Adapted,
    Completion,
    Declined,
    Flawed,
    Model,
    Overflow,
    ProviderError,
    RefusedSetting,
    has_price,
)
from hicode.models.prose import looks_like_a_call
from hicode.session.journal import Journal
from hicode.settings import Settings
from hicode.text.prompts import notice

LONGEST_BACKOFF = 60  # seconds
LONGEST_WAIT = 900  # a service that asks for more has run out for the hour or the day
MOST_OVERFLOWS = 4
SMALLEST_LIKELY_WINDOW = 16_000  # of a server that does not tell
NOT_TAKEN = "If --continue meets this again, start a new session."  # ends a refusal that the prompt may have caused
USUAL_CACHE_READ, USUAL_CACHE_WRITE = 0.1, 1.25  # as shares of the plain price
Flaw = Literal["cut_off", "empty", "call_as_text", "unusable"]  # why a reply is neither calls nor an answer


class Replies:
    def __init__(self, model: Model, journal: Journal, settings: Settings) -> None:
        self._journal = journal
        self.settings = settings
        self._retries = settings.retries
        self._call_ids: set[str] = set()
        self._tools: Sequence[ToolSpec] = ()
        self.tool_tokens = 0
        self._objection = ""  # the service's, to the latest reply
        self._openings: Mapping[str, Sequence[Opening]] = {}
        self.meter = Meter(settings.max_cost, journal.warn)
        self.cache = Cache(journal, self.meter.allows)
        self.use(model)

    def offer(self, tools: Sequence[ToolSpec], openings: Mapping[str, Sequence[Opening]]) -> None:
        self._openings = openings
        if tools != self._tools:
            self._tools = tools
            self.tool_tokens = self._journal.view.count(json.dumps([vars(tool) for tool in tools]))

    def use(self, model: Model, settings: Settings | None = None) -> None:
        if self.settings.max_cost and not cancelling.abandonable(lambda: has_price(model)):
            way_out = "Put price = {input = …, output = …} in your settings, or use --max-steps."
            raise UsageError(f"The price of {model.name} is unknown, so --max-cost cannot hold. {way_out}")
        self.settings = settings or self.settings
        self.model, self.gauge, self._doubted = model, Gauge(), False
        self._pictures = Pictures(model, self._journal)
        self.known_window = self.settings.context_window
        self.cache.use(model)
        self._loading: Future[None] | None = None

    def start_loading(self, delay: float = 0) -> Future[None]:
        if self._loading is None or (self._loading.done() and self._loading.exception()):
            # Outside the run's cancellation, since the next run may be the one that waits for it.
            self._loading = contextvars.Context().run(cancelling.in_background, self.model.load, delay)
        return self._loading

    def budget(self) -> Budget:
        self.known_window = self.known_window or cancelling.abandonable(self.model.window) or ASSUMED_WINDOW
        self.known_window = min(self.known_window, self.model.hard_window() or self.known_window)
        return Budget(self.known_window)

    def price(self, tokens: int, cached: int) -> float:
        """Returns the price of a prompt whose view has `tokens`, of which the first `cached` are in the cache.

        Where it is unknown or nothing, the usual shares stand in: a free model's long prompt costs time and attention.
        """
        tokens, cached = (self.gauge.corrected(each + self.tool_tokens) for each in (tokens, cached))
        usage = Usage(tokens, cached_tokens=cached, cache_write_tokens=tokens - cached)
        return self.model.cost(usage) or cached * USUAL_CACHE_READ + (tokens - cached) * USUAL_CACHE_WRITE

    def record_renewals(self) -> None:
        """Puts on the bill what keeping the cache warm has cost."""
        for renewal in self.cache.take_renewals():
            self.meter.spend(renewal.usage)
            with suppress(Stop):  # a full disk must not keep a turn from ending
                self._journal.record(renewal)

    def close(self) -> None:
        self.cache.stop()
        self.record_renewals()

    def room(self) -> int:
        """Returns how many tokens the view may have, by our own count."""
        budget = self.budget()
        ratio, margin = self.gauge.ratio, 0
        if self.model.cuts_silently:  # no error would correct a count that is too low, so assume a token a digit
            digits = sum(map(str.isdigit, "".join(entry.message.text for entry in self._journal.view.entries)))
            ratio, margin = max(ratio, 1.1), digits // 2
        return (
            int((budget.window - budget.reply_tokens) / ratio)
            - self.tool_tokens
            - margin
            + self._pictures.unsent_tokens()
        )

    def ask(self, make_room: Callable[[], None]) -> tuple[Reply, Flaw | None]:
        """Returns the model's reply and its flaw. One that was cut off has no calls: half a call must never run."""
        step, started = self._journal.history.step.number + 1, time.monotonic()
        completion = None
        try:
            completion = self._with_a_guess(make_room)
        finally:
            self._pictures.settle(was_answered=completion is not None)
        self.pass_on_notes()
        self._objection = completion.objection
        if completion.objection:
            self._journal.warn(f"The reply could not be used. {completion.objection}")
        if completion.usage and completion.usage.input_tokens:
            self._learn_count(completion.usage.input_tokens)
            self.meter.watch_cache(self.model, completion.usage)
        calls = () if completion.cut_off else self._identified(completion.calls, step)
        replay = None if completion.cut_off else completion.replay
        seconds = round(time.monotonic() - started, 3)
        text = completion.text if completion.text.strip() else ""
        return Reply(step, text, calls, self.meter.take(), self.model.name, seconds, replay), self._flaw(completion)

    def given(self, text: str, calls: Sequence[Call]) -> Reply:
        step = self._journal.history.step.number + 1
        return Reply(step, text, self._identified(calls, step), model=self.model.name)

    def notice_of(self, flaw: Flaw) -> str:
        """Returns what the model is told about its latest reply."""
        return notice(flaw.replace("_", "-"), reason=self._objection)

    def _flaw(self, completion: Completion) -> Flaw | None:
        if completion.objection:
            return "unusable"
        if completion.cut_off:
            return "cut_off"
        if completion.calls:
            return None
        if not completion.text.strip():
            return "empty"
        return "call_as_text" if looks_like_a_call(completion.text, self._tools) else None

    def request_tokens(self) -> int:
        """Returns the size of the next request, by our own count."""
        return self._journal.view.tokens + self.tool_tokens - self._pictures.unsent_tokens()

    def _learn_count(self, reported: int) -> None:
        counted = self.request_tokens()
        text = counted - self._pictures.sent_tokens()  # some models spend only a few hundred tokens on any picture
        # A count under half of what was sent is a sign that the server cuts the prompt.
        if text > 2000 and reported < self.gauge.corrected(text) / 2 and not self._doubted:
            self._doubted = True
            doubt = f"The server counted {reported:,} tokens of about {counted:,} sent."
            self._journal.warn(f"{doubt} If it is dropping some, pass its true --context-window.")
        self.gauge.learn(counted, reported)

    def _usage_of(self, completion: Completion) -> Usage:
        if completion.usage and completion.usage.input_tokens:
            return completion.usage
        view, corrected = self._journal.view, self.gauge.corrected
        written = view.count(completion.text + "".join(call.arguments for call in completion.calls))
        reported = completion.usage.output_tokens if completion.usage else 0
        return Usage(corrected(self.request_tokens()), reported or corrected(written), estimated=True)

    def _with_a_guess(self, make_room: Callable[[], None]) -> Completion:
        """Gives a refusal in unknown words one try as an overflow, if the prompt is near the window."""
        try:
            return self._with_retries(make_room)
        except ProviderError as error:
            failure = _stop_for(error)
            if not (_is_unknown_refusal(error) and self._is_near_the_window()):
                raise failure from None
        before = self.known_window
        self.known_window = min(self.budget().window, self.gauge.corrected(self.request_tokens()) * 3 // 4)
        self._journal.warn(
            f"{failure.reason.removesuffix(NOT_TAKEN)}In case the prompt was too long, it is sent once more, shorter."
        )
        try:
            make_room()
        except Stop as stop:
            self.known_window = before
            raise (failure if stop.outcome == "limit" else stop) from None
        try:
            return self._with_retries(make_room)
        except ProviderError as error:
            self.known_window = before
            raise _stop_for(error) from None

    def _is_near_the_window(self) -> bool:
        window = self.budget().window
        if window == ASSUMED_WINDOW and not (self.settings.context_window or self.model.window()):
            window = SMALLEST_LIKELY_WINDOW
        return self.gauge.corrected(self.request_tokens()) >= window / 2

    def _with_retries(self, make_room: Callable[[], None]) -> Completion:
        journal, attempt, overflows = self._journal, 0, 0
        while True:
            self.pass_on_notes()
            self.cache.stop()
            self.record_renewals()
            self.meter.enforce_limit()
            make_room()
            journal.tell(Activity("thinking"))
            try:
                return self._streamed()
            except Adapted:
                continue
            except Overflow as error:
                if self._pictures.adapt(error):
                    continue
                if (overflows := overflows + 1) > MOST_OVERFLOWS:
                    raise Stop("limit", f"The prompt stays over the model's context window: {error}") from None
                self._learn_window(error, is_repeated=overflows > 1)
            except Flawed as error:
                return Completion("", objection=str(error))
            except Declined as error:
                raise GaveUp(str(error)) from None
            except ProviderError as error:
                if self._pictures.adapt(error):
                    continue
                if not error.retryable or attempt == self._retries:
                    raise
                if (error.retry_after or 0) > LONGEST_WAIT:
                    raise Stop("provider_error", f"{error} Go on after that wait, with --continue.") from None
                self.meter.enforce_limit()
                backoff = min(LONGEST_BACKOFF, 2**attempt * random.uniform(0.75, 1.0))
                wait = backoff if error.retry_after is None else error.retry_after
                attempt += 1
                journal.warn(f"{error} Retry {attempt} of {self._retries} in {wait:.1f} s.")
                cancelling.sleep(wait)

    def _streamed(self) -> Completion:
        """Asks the model in another thread, so that this one can stop at once, and passes its pieces to listeners."""
        model, prompt, tools = self.model, self._prompt(), self._tools
        pieces: SimpleQueue[str | Usage | Activity | ReasoningDelta | None] = SimpleQueue()
        self.cache.note_start()
        pending = cancelling.in_background(lambda: model.complete(prompt, tools, pieces.put))
        pending.add_done_callback(lambda _: pieces.put(None))
        usage, shown = None, ""
        try:
            while (piece := cancelling.next_in(pieces)) is not None:
                if isinstance(piece, Usage):
                    usage = piece
                elif isinstance(piece, Activity | ReasoningDelta):
                    self._journal.tell(piece)
                else:
                    shown += piece
                    self._journal.tell(TextDelta(piece))
            completion = _outcome(pending)
            usage = self._usage_of(completion)
            self.cache.note_reply(prompt, tools, usage)
        finally:
            if not pending.done():
                model.abort()
            if usage:
                self.meter.add(model, usage)
        if not completion.text.startswith(shown):  # it turned out to be reasoning
            self._journal.tell(Activity("thinking"))
        return completion

    def pass_on_notes(self) -> None:
        while self.model.notes:
            self._journal.record(Info(self.model.notes.pop(0)))

    def _prompt(self) -> Prompt:
        memory = self._journal.memory
        step = memory.history.step
        sent_back = bool(step.reply and step.notices) and step.notices[-1].kind == "check"
        is_known = self.known_window or self.model.hard_window()
        prompt = self._pictures.loaded(memory.view.prompt())
        reply_tokens = self.budget().reply_tokens if is_known else None
        return replace(prompt, reply_tokens=reply_tokens, sent_back=sent_back, openings=self._openings)

    def _learn_window(self, error: Overflow, is_repeated: bool) -> None:
        size = self.request_tokens()
        guess = self.gauge.corrected(size * 3 // 4 if is_repeated else size)
        window = min(self.budget().window, error.window or guess)
        self.known_window = window
        if self._journal.view.tokens <= self.room():  # then it is our count that was wrong
            self.gauge.ratio = window / size
        self._journal.warn(f"The prompt was too long. Going on with a window of {window:,} tokens.")

    def _identified(self, calls: Sequence[Call], step: int) -> tuple[Call, ...]:
        """Gives each call a unique id and a name that every provider takes. Some servers give none, or repeat them."""
        if not self._call_ids:
            replies = (each.reply for each in self._journal.history.steps if each.reply)
            self._call_ids = {call.id for reply in replies for call in reply.calls}
        result = []
        for index, call in enumerate(calls):
            if call.id in self._call_ids or not re.fullmatch(r"[\w-]{1,40}", call.id, re.ASCII):
                call = replace(call, id=f"hicode_{step}_{index}")
            self._call_ids.add(call.id)
            result.append(replace(call, name=re.sub(r"[^\w-]", "_", call.name, flags=re.ASCII)[:64] or "unnamed"))
        return tuple(result)


def _is_unknown_refusal(error: ProviderError) -> bool:
    """Returns whether the request was refused for no known reason, or for a setting that could not be changed."""
    return type(error) in (ProviderError, RefusedSetting) and error.status in (400, 422)


def _stop_for(error: ProviderError) -> Stop:
    return Stop("provider_error", f"{error} {NOT_TAKEN}" if _is_unknown_refusal(error) else str(error))


def _outcome(pending: Future[Completion]) -> Completion:
    try:
        return pending.result()
    except (TypeError, AttributeError, KeyError) as error:
        raise Stop("provider_error", f"The service's reply is not in the form of its API ({error!r}).") from None
