"""Carries updates and questions from a session's thread to the editor."""

import asyncio
import logging
from collections.abc import Coroutine, Sequence
from typing import Any, TypeVar

import acp
from acp import schema

from hicode import cancelling
from hicode.cancelling import Stop

T = TypeVar("T")


class Channel:
    """Sends messages to the editor in the order given. Make it in the event loop; use it from any thread."""

    def __init__(self, client: acp.Client) -> None:
        self.session_id = ""
        self._client = client
        self._loop = asyncio.get_running_loop()

    def send(self, update: Any) -> None:
        """Send an update without waiting, so that an editor that has stopped reading cannot hold up a stop."""
        asyncio.run_coroutine_threadsafe(self._send(update), self._loop)

    def ask(self, about: schema.ToolCallUpdate, options: Sequence[schema.PermissionOption]) -> str:
        """Ask the user, and return the chosen option's id. Raises Stop if the turn is cancelled first."""
        request = self._client.request_permission(session_id=self.session_id, tool_call=about, options=list(options))
        if not isinstance(outcome := self._answer_to(request).outcome, schema.AllowedOutcome):
            raise Stop("interrupted", "The run was cancelled.")
        return outcome.option_id

    def fill_in(self, message: str, form: schema.ElicitationSchema) -> dict[str, Any]:
        """Have the user fill in a form, and return its values, or none if they will not."""
        mode = schema.ElicitationFormSessionMode(session_id=self.session_id, requested_schema=form)
        answer = self._answer_to(self._client.create_elicitation(message=message, mode=mode))
        return dict(answer.content or {}) if isinstance(answer, schema.AcceptElicitationResponse) else {}

    def _answer_to(self, request: Coroutine[Any, Any, T]) -> T:
        pending = asyncio.run_coroutine_threadsafe(request, self._loop)
        try:
            return cancelling.result_of(pending)
        except ConnectionError:
            raise Stop("interrupted", "The editor has gone.") from None
        except acp.RequestError as error:
            raise Stop("denied", f"The editor could not put the question: {error}") from None
        finally:
            pending.cancel()

    async def _send(self, update: Any) -> None:
        try:
            await self._client.session_update(session_id=self.session_id, update=update)
        except ConnectionError:
            pass  # the end of the input follows, and stops the run
        except Exception:
            logging.exception("An update could not be sent")
