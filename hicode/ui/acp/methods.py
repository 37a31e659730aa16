"""What the editor can ask for. The SDK calls these methods by their names."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import acp
from acp import RequestError, schema
from acp.connection import StreamDirection, StreamEvent

from hicode import __version__
from hicode.api.assembly import Setup, connect, reopen, settings_for
from hicode.api.choices import with_choices
from hicode.errors import ToolError, UsageError
from hicode.events import Info
from hicode.settings import Manner
from hicode.ui.acp import listing
from hicode.ui.acp.conversation import Conversation
from hicode.ui.acp.prompts import Block
from hicode.ui.terminal import questions
from hicode.workspace.location import Location

INVALID_PARAMS, INTERNAL_ERROR, NOT_FOUND = -32602, -32603, -32002
McpServer = schema.McpServerStdio | schema.HttpMcpServer | schema.SseMcpServer | schema.AcpMcpServer


class Methods:
    def __init__(self, flags: dict[str, Any], trusting: bool) -> None:
        self._flags = flags
        self._trusting = trusting
        self._conversations: list[Conversation] = []
        self._has_forms = False

    def on_connect(self, client: acp.Client) -> None:
        self._client = client

    def on_message(self, event: StreamEvent) -> None:
        """Offer a new session's commands once its id has been sent, since the editor takes no update before then."""
        result = event.message.get("result")
        if event.direction == StreamDirection.OUTGOING and result and (new := self._find(result.get("sessionId"))):
            new.offer_commands()

    async def initialize(
        self, client_capabilities: schema.ClientCapabilities | None = None, **_: object
    ) -> schema.InitializeResponse:
        elicitation = client_capabilities.elicitation if client_capabilities else None
        self._has_forms = elicitation is not None and elicitation.form is not None
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_info=schema.Implementation(name="hicode", version=__version__),
            auth_methods=[],
            agent_capabilities=schema.AgentCapabilities(
                load_session=True,
                prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
                mcp_capabilities=schema.McpCapabilities(http=True),
                session_capabilities=schema.SessionCapabilities(
                    list=schema.SessionListCapabilities(), close=schema.SessionCloseCapabilities()
                ),
            ),
        )

    async def new_session(self, cwd: str, mcp_servers: list[McpServer], **_: object) -> schema.NewSessionResponse:
        with _as_request_errors():
            conversation = await self._open(cwd, mcp_servers, None)
            return schema.NewSessionResponse(session_id=conversation.id, modes=conversation.modes())

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: list[McpServer], **_: object
    ) -> schema.LoadSessionResponse:
        with _as_request_errors():
            conversation = self._find(session_id) or await self._open(cwd, mcp_servers, session_id)
            await conversation.replay()
            conversation.offer_commands()
            return schema.LoadSessionResponse(modes=conversation.modes())

    async def list_sessions(self, cwd: str | None, cursor: str | None, **_: object) -> schema.ListSessionsResponse:
        with _as_request_errors():
            return await asyncio.to_thread(listing.page, None if cwd is None else _absolute(cwd), cursor)

    async def prompt(self, session_id: str, prompt: list[Block], **_: object) -> schema.PromptResponse:
        with _as_request_errors():
            return await self._require_open(session_id).prompt(prompt)

    async def cancel(self, session_id: str, **_: object) -> None:
        if conversation := self._find(session_id):
            conversation.cancel()

    async def set_session_mode(self, session_id: str, mode_id: str, **_: object) -> None:
        with _as_request_errors():
            self._require_open(session_id).set_mode(mode_id)

    async def close_session(self, session_id: str, **_: object) -> None:
        await self._close(self._require_open(session_id))

    async def close_all(self) -> None:
        await asyncio.gather(*map(self._close, list(self._conversations)))

    async def _close(self, conversation: Conversation) -> None:
        if conversation in self._conversations:
            self._conversations.remove(conversation)
        await conversation.close()

    def _find(self, session_id: str | None) -> Conversation | None:
        return next((each for each in self._conversations if session_id and each.id == session_id), None)

    def _require_open(self, session_id: str) -> Conversation:
        if conversation := self._find(session_id):
            return conversation
        raise RequestError(NOT_FOUND, f"Session {session_id!r} is not open. Load it, or start a new one.")

    async def _open(self, cwd: str, servers: list[McpServer], stored_id: str | None) -> Conversation:
        conversation = Conversation(self._client, self._has_forms)
        self._conversations.append(conversation)  # before it opens, since the input may end meanwhile
        try:
            await conversation.open(partial(self._setup, cwd, servers, stored_id))
        except BaseException:
            await self._close(conversation)
            raise
        return conversation

    def _setup(self, cwd: str, servers: list[McpServer], stored_id: str | None) -> Setup:
        location, stored, notes = Location.find(_absolute(cwd)), None, list[Info]()
        if stored_id is not None:
            if not listing.has_session(location, stored_id):
                raise RequestError(NOT_FOUND, f"There is no session {stored_id!r} in {location.root}. Start a new one.")
            stored, location = reopen(location, stored_id)

        def warn(text: str) -> None:
            notes.append(Info(text, warning=True))

        def trust(path: Path, risky: dict[str, Any]) -> bool:
            if not (is_trusted := self._trusting or questions.trust(path, risky)):
                way_out = "Run `hicode` there once and agree, or pass --trust."
                warn(f"Ignoring {', '.join(risky)} in {path}, which is not trusted. {way_out}")
            return is_trusted

        settings = settings_for(location, self._flags, trust, warn)
        settings = replace(
            settings, mcp_servers=settings.mcp_servers | {each.name: _server_settings(each) for each in servers}
        )
        settings = with_choices(settings, stored, warn) if stored else settings
        return Setup(location, settings, connect(settings), stored, manner=Manner(conversational=True), notes=notes)


def _absolute(cwd: str) -> Path:
    if not Path(cwd).is_absolute() or "\0" in cwd:
        raise UsageError(f"cwd must be an absolute path, and {cwd!r} is not one.")
    return Path(cwd)


def _server_settings(server: McpServer) -> dict[str, Any]:
    """Convert the editor's MCP server to an entry of `mcp_servers`.

    An unknown kind is reported when the servers start.
    """
    if isinstance(server, schema.McpServerStdio):
        return {"command": server.command, "args": server.args, "env": {each.name: each.value for each in server.env}}
    if isinstance(server, schema.HttpMcpServer):
        return {"url": server.url, "headers": {each.name: each.value for each in server.headers}}
    return {"type": server.type}


@contextmanager
def _as_request_errors() -> Iterator[None]:
    """Turn exceptions into RequestErrors with the cause in the message, which is the part that editors show."""
    try:
        yield
    except RequestError:
        raise
    except (UsageError, ToolError) as error:
        raise RequestError(INVALID_PARAMS, str(error)) from None
    except Exception as error:
        logging.exception("A request failed")
        raise RequestError(INTERNAL_ERROR, f"hicode failed on that: {error!r}. The session is intact.") from None
