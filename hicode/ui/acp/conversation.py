"""One session, with a thread of its own in which it opens, takes its turns one by one, and closes."""

import asyncio
import contextvars
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, TypeVar

import acp
from acp import schema

from hicode.api.assembly import Setup
from hicode.api.controls import ControlledSession
from hicode.cancelling import Cancellation, Stop
from hicode.errors import UsageError
from hicode.events import Event, Live, Result, Usage
from hicode.models.base import REFUSAL
from hicode.ui.acp import prompts
from hicode.ui.acp.channel import Channel
from hicode.ui.acp.front import EditorCommands, EditorFront
from hicode.ui.acp.transcript import Transcript
from hicode.workspace.process.approval import Answer, Question

T = TypeVar("T")
TURN_FAILED = -32603
LISTENING_SECONDS = 0.2
MODES = {
    "ask": ("Ask", "Ask before each command and each file change"),
    "default": ("Default", "Ask only about what is risky or outside the sandbox"),
    "yes": ("No questions", "Ask nothing; the sandbox stays as it is"),
    "plan": ("Plan", "Change nothing, and end in a plan"),
}


class Conversation:
    def __init__(self, client: acp.Client, has_forms: bool) -> None:
        self._has_forms = has_forms
        self._channel = Channel(client)
        self._thread = ThreadPoolExecutor(1)
        self._closing = ExitStack()
        self._closed: asyncio.Future[None] | None = None
        self._listening: asyncio.Task[None] | None = None
        self._turns: set[Cancellation] = set()  # the running one and those that wait
        self._asking = ""  # the mode that applies when plan mode is off
        self._known_mode = ""  # the mode that the editor shows
        self._transcript: Transcript | None = None  # none until the editor has been shown what the session holds

    @property
    def id(self) -> str:
        return self._channel.session_id

    async def open(self, setup: Callable[[], Setup]) -> None:
        await self._in_thread(lambda: self._open(setup()))

    async def replay(self) -> None:
        await self._in_thread(self._replay)

    async def prompt(self, blocks: Sequence[prompts.Block]) -> schema.PromptResponse:
        turn = Cancellation()
        self._turns.add(turn)
        try:
            return await self._in_thread(lambda: self._take_turn(blocks, turn))
        finally:
            turn.cancel()  # it still runs if the request was withdrawn
            self._turns.remove(turn)
            if self._listening is None or self._listening.done():
                self._listening = asyncio.create_task(self._listen_for_the_check())

    async def _listen_for_the_check(self) -> None:
        """Between turns, have the session's thread pass on what a check in the background finds."""
        check = self._session.check_in_background
        while self._closed is None and await self._in_thread(lambda: check.is_running):
            await asyncio.sleep(LISTENING_SECONDS)
            if self._closed is None:
                await self._in_thread(check.tell_news)

    def cancel(self) -> None:
        for turn in self._turns:
            turn.cancel()

    async def close(self) -> None:
        if self._closed is None:
            self.cancel()
            self._closed = self._in_thread(self._closing.close)
            self._thread.shutdown(wait=False)
        await asyncio.shield(self._closed)

    def offer_commands(self) -> None:
        self._channel.send(schema.AvailableCommandsUpdate(available_commands=self._commands.offered()))

    def modes(self) -> schema.SessionModeState:
        modes = [schema.SessionMode(id=key, name=name, description=text) for key, (name, text) in MODES.items()]
        return schema.SessionModeState(current_mode_id=self._known_mode, available_modes=modes)

    def set_mode(self, mode: str) -> None:
        if mode not in MODES:
            raise UsageError(f"There is no mode {mode!r}. The modes are: {', '.join(MODES)}.")
        if mode not in ("plan", self._asking):
            self._asking = mode
            self._session.set_approval(ask=mode == "ask", yes=mode == "yes")
        self._session.planning = mode == "plan"
        self._send_mode_if_changed()

    def _in_thread(self, work: Callable[[], T]) -> asyncio.Future[T]:
        return asyncio.wrap_future(self._thread.submit(contextvars.Context().run, work))

    def _open(self, setup: Setup) -> None:
        self._setup = replace(setup, listeners=[self._on_event], approver=self._approve, asker=self._consult)
        self._session = self._closing.enter_context(ControlledSession(self._setup))
        self._front = EditorFront(self._channel, self._shown)
        self._commands = EditorCommands(self._session, self._front, self._session.masked, {})
        self._asking = self._known_mode = "yes" if setup.settings.yes else "ask" if setup.settings.ask else "default"
        self._session.warm_up()
        self._channel.session_id = self._session.id

    def _replay(self) -> Transcript:
        self._transcript = Transcript(self._channel, self._session)
        return self._transcript

    def _shown(self) -> Transcript:
        """Return the transcript, after showing the editor the session so far if it has not seen it."""
        return self._transcript or self._replay()

    def _on_event(self, news: Event | Live) -> None:
        if self._transcript:
            self._transcript.on_event(news)
            self._send_mode_if_changed()

    def _approve(self, question: Question) -> Answer:
        return self._shown().calls.ask(question)

    def _consult(self, question: str, options: Sequence[str]) -> str:
        return "" if self._asking == "yes" else self._front.consult(question, options, self._has_forms)

    def _send_mode_if_changed(self) -> None:
        if (mode := "plan" if self._session.planning else self._asking) != self._known_mode:
            self._known_mode = mode
            self._channel.send(schema.CurrentModeUpdate(current_mode_id=mode))

    def _take_turn(self, blocks: Sequence[prompts.Block], turn: Cancellation) -> schema.PromptResponse:
        transcript, start = self._shown(), len(self._session.events)
        try:
            with turn, TemporaryDirectory(prefix="hicode-prompt-") as folder:
                turn.check()
                try:
                    _, window = self._session.memory.window_shares()
                    self._commands.run_line(prompts.line(blocks, self._setup.location, Path(folder), window))
                finally:
                    turn.check()  # whatever else went wrong, a turn that was cancelled must say so
        except Stop as stop:
            transcript.calls.end_own_card(went_well=False)
            if stop.outcome != "interrupted":
                raise acp.RequestError(TURN_FAILED, stop.reason, {"outcome": stop.outcome}) from None
            return schema.PromptResponse(stop_reason="cancelled")
        finally:
            transcript.end_turn()
            self._send_mode_if_changed()
        results = [event for event in self._session.events[start:] if isinstance(event, Result)]
        if not results:
            return schema.PromptResponse(stop_reason="end_turn")
        usage = _tokens(sum((result.usage for result in results), Usage()))
        return _CountedResponse(stop_reason=_stop_reason(results[-1]), usage=usage)


def _stop_reason(result: Result) -> Literal["end_turn", "cancelled", "max_turn_requests", "max_tokens", "refusal"]:
    """Return the protocol's word for how a turn ended, or raise RequestError if it has none."""
    if result.outcome == "interrupted":
        return "cancelled"
    if result.outcome in ("verified", "no_worse", "unverified", "failed"):
        return "end_turn"
    if result.outcome == "limit" and "--max-steps)" in result.reason:
        return "max_turn_requests"
    if result.outcome == "limit" and ("output limit" in result.reason or "context window" in result.reason):
        return "max_tokens"
    if result.model_gave_up and REFUSAL in result.reason:
        return "refusal"
    raise acp.RequestError(TURN_FAILED, result.reason, {"outcome": result.outcome})


class _CountedResponse(schema.PromptResponse):
    """A response with the turn's tokens, for editors built before the protocol moved them into `usage_update`."""

    usage: schema.Usage


def _tokens(usage: Usage) -> schema.Usage:
    """Convert usage to the counts that older editors expect, with cached tokens apart from the other input."""
    return schema.Usage(
        total_tokens=usage.input_tokens + usage.output_tokens,
        input_tokens=max(0, usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens),
        output_tokens=usage.output_tokens,
        cached_read_tokens=usage.cached_tokens,
        cached_write_tokens=usage.cache_write_tokens,
    )
