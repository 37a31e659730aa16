"""The Python API. All that is public here is promised for good; docs/api.md describes it."""

import inspect
import os
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, TypeVar

from hicode.agent.environment import Environment, Turn
from hicode.agent.loop import Agent
from hicode.api.assembly import Setup, assemble, connect, kind_of, locate_to_reopen, reopen, settings_for
from hicode.cancelling import Cancellation, Stop
from hicode.errors import UsageError
from hicode.events import EXIT_CODES, Event, Info, Live, Result, UserMessage
from hicode.settings import FOR_A_REPOSITORY, require_known
from hicode.workspace.location import Location
from hicode.workspace.process.approval import Answer, Question

Given = TypeVar("Given")
Returned = TypeVar("Returned")


class MessageTooLong(UsageError):
    """A message was refused, and not stored. `result` says so to a caller that expects a turn's result."""

    def __init__(self, result: Result) -> None:
        super().__init__(result.reason)
        self.result = result


class Session:
    """A conversation with the agent, in a repository or in an environment of your own.

    `settings` have their names in config.toml, and win over the variables and files. `resume` is a stored session's
    id, or True for the latest in `cwd`. `trust` is the command line's --trust.
    """

    def __init__(
        self,
        cwd: str | os.PathLike[str] = ".",
        *,
        resume: str | bool | None = None,
        environment: Environment | None = None,
        on_event: Callable[[Event | Live], object] | None = None,
        approve: Callable[[Question], Answer | bool] | None = None,
        trust: bool = False,
        **settings: Any,
    ) -> None:
        require_known(settings, "Session")
        if any(map(inspect.iscoroutinefunction, (on_event, approve))):
            raise UsageError("on_event and approve must be plain functions. From asyncio, run the session in a thread.")
        if environment and (idle := sorted(name for name in settings.keys() & FOR_A_REPOSITORY if settings[name])):
            raise UsageError(
                f"{', '.join(idle)} would have no effect on an environment of your own. Guard its tools in them."
            )
        location, stored, warnings = (locate_to_reopen if resume else Location.find)(Path(cwd)), None, list[str]()
        if resume:
            stored, location = reopen(location, None if resume is True else resume, kind_of(environment))

        def is_trusted(path: Path, risky: dict[str, Any]) -> bool:
            if not trust:
                warnings.append(f"Ignoring {', '.join(risky)} in {path}. Pass trust=True to use it.")
            return trust

        def approver(question: Question) -> Answer:
            answer = approve(question) if approve else False
            return answer if isinstance(answer, Answer) else Answer(answer is True)

        given = {name: value for name, value in settings.items() if value is not None}
        chosen = settings_for(location, given, is_trusted, warnings.append, spelled=str)
        model = connect(chosen, warnings.append)
        self._open(
            Setup(
                location,
                chosen,
                model,
                stored,
                listeners=[on_event] if on_event else [],
                approver=approver if approve else None,
                environment=environment,
                notes=[Info(text, warning=True) for text in warnings],
            )
        )

    def _open(self, setup: Setup) -> None:
        self._setup = setup
        self._busy = threading.RLock()
        self._running: Cancellation | None = None
        self._callback_error: BaseException | None = None
        guarded = replace(
            setup,
            listeners=[self._guarded(listener, None) for listener in setup.listeners],
            approver=self._guarded(setup.approver, Answer(False)) if setup.approver else None,
        )
        with ExitStack() as closing:
            self._parts = assemble(guarded, closing)
            self._closing: ExitStack | None = closing.pop_all()
        self._journal = self._parts.journal

    def _guarded(self, callback: Callable[[Given], Returned], instead: Returned) -> Callable[[Given], Returned]:
        """Wraps a caller's function so that its error stops the run in good order, and is raised after it."""

        def call(given: Given) -> Returned:
            try:
                return callback(given)
            except (Exception, KeyboardInterrupt) as error:
                if not self._running:
                    raise
                self._callback_error = self._callback_error or error
                self._running.cancel(Stop("interrupted", f"The front end failed: {error!r}."))
                return instead

        return call

    @property
    def id(self) -> str:
        return self._journal.log.id

    @property
    def events(self) -> tuple[Event, ...]:
        """The session's events so far, those from before a resume too."""
        return tuple(self._journal.masked_events)

    def run(self, task: str | None = None) -> Result:
        """Do one task, in this thread. With none, go on with the one that was stopped."""
        try:
            return self._take(Turn(task))
        except MessageTooLong as error:
            return error.result

    def _take(self, turn: Turn) -> Result:
        if not (self._journal.last_index(UserMessage) if turn.task is None else turn.task.strip()):
            raise UsageError("The task is empty. Say what to do.")
        if self._running or not self._busy.acquire(blocking=False):
            raise UsageError("This session is running a task already. Wait for it, or open another session.")
        try:
            if self._closing is None:
                raise UsageError(f"This session is closed. Open it again with resume={self.id!r}.")
            with Cancellation(self._setup.settings.max_time) as self._running:
                with suppress(Stop):  # the run meets it again, and ends in good order
                    if refusal := self._agent.window.refusal(turn.task or ""):
                        raise MessageTooLong(Result("limit", EXIT_CODES["limit"], self.id, refusal))
                try:
                    self._parts.environment.admit(turn)
                except Stop as stop:
                    code = EXIT_CODES.get(stop.outcome, 128 + stop.signal_number)
                    raise MessageTooLong(Result(stop.outcome, code, self.id, stop.reason)) from None
                result = self._agent.run(turn)
            if self._callback_error:
                raise self._callback_error
            return result
        finally:
            self._running = self._callback_error = None
            self._busy.release()

    def cancel(self) -> bool:
        """Stop the run, from any thread. Returns whether there was one."""
        if running := self._running:
            running.cancel()
        return running is not None

    def close(self) -> None:
        """Stop the run and whatever it started, and let go of the stored session."""
        self.cancel()
        with self._busy:
            if self._running:
                raise UsageError("A session cannot be closed from within its own run. Call cancel().")
            closing, self._closing = self._closing, None
            if closing:
                closing.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _agent(self) -> Agent:
        assert self._parts.agent
        return self._parts.agent
