"""A model behind an HTTP API."""

import copy
import hashlib
import json
import re
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hicode.errors import UsageError
from hicode.events import ReasoningDelta, Usage
from hicode.messages import Message, Prompt, ToolSpec
from hicode.models import anthropic, chat, constrained, efforts, prices, prose, responses
from hicode.models.base import Adapted, Completion, Final, ProviderError, RefusedSetting, StaleReasoning, Tell
from hicode.models.endpoint import Endpoint
from hicode.models.probe import ServerFacts, probe
from hicode.models.providers import PROVIDERS, Provider
from hicode.models.transport import Transport
from hicode.models.wire import Request, Wire
from hicode.settings import Settings

WIRES: dict[str, Wire] = {"chat": chat, "responses": responses, "anthropic": anthropic}
SMALL_WINDOW = 8192
OLLAMA_DEFAULT_WINDOW = 4096
OLLAMA_REPLY = 8192  # room to think: Ollama writes on past its window
ROUTER_REPLY = 16_000  # the limit on a reply until the window is known
LEAST_REPLY = 500
_OPTIONAL_FIELDS = {"include", "thinking", "stream_options", "cache_control", "prompt_cache_key"}


class RemoteModel:
    takes_pictures = True

    def __init__(self, endpoint: Endpoint, settings: Settings) -> None:
        self.notes: list[str] = []
        self.cuts_silently = False
        self._endpoint = endpoint
        self._refused_fields: set[str] = set()
        self._settings = settings
        self._transport = Transport(endpoint)
        self._facts: ServerFacts | None = None
        self._loading = threading.Lock()
        self._as_json = settings.tool_calls == "json"
        self._may_switch = settings.tool_calls == "auto" and endpoint.api == "chat"
        self._rejected_replays: set[int] = set()
        self._effort: str | None = settings.effort
        self._refused_efforts: set[str] = set()
        self._thinks = False
        self._asked_for = 0  # the last request's `max_tokens`
        self._longest_reply: int | None = None  # that the model or the account's credit allows
        if settings.price is not None and not {"input", "output"} <= settings.price.keys():
            raise UsageError("price needs both input and output, in dollars a million tokens: {input = 2, output = 10}")
        if self._as_json and endpoint.api != "chat":
            raise UsageError('tool_calls = "json" works with the chat API only. Add --api chat.')
        if not endpoint.model:
            self._take_the_servers_model()
        if endpoint.why or not settings.model:
            self.notes.append(f"Using {self.name} ({endpoint.why or 'the default there'}). -m picks another.")
        self._change_effort(self._effort)

    @property
    def name(self) -> str:
        return self._endpoint.name

    def sibling(self) -> "RemoteModel":
        """Returns this model with a connection of its own, and all that has been learnt of its service."""
        self.load()
        other = copy.copy(self)
        other.notes, other._transport = [], Transport(self._endpoint)
        other._refused_fields, other._refused_efforts = set(self._refused_fields), set(self._refused_efforts)
        other._rejected_replays = set()
        return other

    def load(self) -> None:
        with self._loading:
            if self._facts is None:
                self._transport.client  # noqa: B018
                is_hosted = self._endpoint.provider.prices is not None
                facts = ServerFacts() if is_hosted else probe(self._endpoint, self._transport)
                self.cuts_silently = facts.kind == "ollama"
                size = facts.window or self._settings.context_window or OLLAMA_DEFAULT_WINDOW
                if self.cuts_silently and size <= SMALL_WINDOW:
                    known = (
                        "gives this model a window of only"
                        if facts.window
                        else "did not tell its window, so it is taken as"
                    )
                    advice = "Start it with OLLAMA_CONTEXT_LENGTH=32768" if facts.window else "Pass --context-window"
                    self.notes.append(f"Ollama {known} {size:,} tokens. {advice} for better results.")
                self._facts = facts

    def hard_window(self) -> int | None:
        return self._facts.window if self._facts else None

    def window(self) -> int | None:
        self.load()
        if self.cuts_silently:
            return self.hard_window() or OLLAMA_DEFAULT_WINDOW
        return self.hard_window() or (
            None if self._is_local else prices.window(self._endpoint.model, self._endpoint.provider.prices)
        )

    def cost(self, usage: Usage) -> float | None:
        if self._settings.price:
            return prices.cost_at(self._settings.price, usage)
        self.load()
        return 0.0 if self._is_local else prices.cost(self._endpoint.model, self._endpoint.provider.prices, usage)

    def sends_bills(self) -> bool:
        return self._endpoint.provider.is_router and self._endpoint.api == "chat"

    @property
    def cache_seconds(self) -> float:
        return self._provider.cache_seconds

    def can_renew(self) -> bool:
        is_claude = self._provider.serves_claude(self._endpoint.model)
        return is_claude and not (self._as_json or self._settings.no_warming or self._endpoint.api == "responses")

    def renew(self, prompt: Prompt, tools: Sequence[ToolSpec]) -> Usage:
        return self._send(prompt, tools, lambda piece: None, overrides={"max_tokens": 1}).usage or Usage()

    def complete(self, prompt: Prompt, tools: Sequence[ToolSpec], tell: Tell) -> Completion:
        self.load()
        tell = tell if self._settings.show_reasoning else _without_reasoning(tell)
        try:
            if self._as_json:
                text, schema = constrained.as_text(prompt, tools), constrained.schema(tools, prompt)
                return constrained.from_text(self._send(text, (), _without_text(tell), schema))
            completion = self._send(prompt, tools, prose.hiding_thinking(tell))
        except ProviderError as error:
            if self._adapt(error, prompt):
                raise Adapted(str(error)) from None
            raise
        if completion.calls or self._has_called_natively(prompt):
            self._may_switch = False
        elif tools and self._cannot_call(prompt, tools, completion) and self._switch_to_json():
            raise Adapted("The model made no call.")
        return completion

    def _adapt(self, error: ProviderError, prompt: Prompt) -> bool:
        """Changes what the service refused, and returns whether the next request will differ.

        No change is made twice, so adapting comes to an end.
        """
        if isinstance(error, StaleReasoning):
            replays = {id(message.replay) for message in prompt.messages if message.replay} - self._rejected_replays
            self._rejected_replays |= replays
            return bool(replays)
        if not isinstance(error, RefusedSetting):
            return False
        refusal, refused = str(error), error.settings & _OPTIONAL_FIELDS
        if "api" in error.settings and self._endpoint.api == "chat":
            if self._settings.api:
                raise Final(f"{refusal} Pass --api responses.")
            self._endpoint, self._may_switch = replace(self._endpoint, api="responses"), False
            self.notes.append("This model needs the Responses API, so hicode uses that. --api responses starts there.")
        elif "effort" in error.settings and self._effort:
            self._refused_efforts.add(self._effort)
            self._change_effort(efforts.nearest(self._effort, refusal, self._refused_efforts))
        elif refused - self._refused_fields:
            self._refused_fields |= refused
            self.notes.append(f"Going on without {' and '.join(sorted(refused))}, which this model refuses.")
        elif "max_tokens" in error.settings and (most := _allowed_reply(refusal, self._asked_for)) >= LEAST_REPLY:
            self._longest_reply = most
            why = "The account's credit is low" if "afford" in refusal else "This model has a lower limit"
            self.notes.append(f"{why}, so replies are held to {most:,} tokens.")
        else:
            return "tools" in error.settings and self._switch_to_json()
        return True

    def _change_effort(self, level: str | None) -> None:
        if self._endpoint.api == "anthropic":
            level = anthropic.nearest_effort(self._endpoint.model, level)
        level = None if level in self._refused_efforts else level
        if level != self._effort:
            self.notes.append(f"This model has no effort '{self._effort}', so it gets {level or 'its default'}.")
        self._effort = level

    def _reply_tokens(self, prompt: Prompt) -> int | None:
        if self.cuts_silently:
            return max(prompt.reply_tokens or 0, OLLAMA_REPLY)
        if self._thinks and self._is_local:
            return None  # it may use all that is left of the window
        if self._endpoint.provider.is_router:
            return prompt.reply_tokens or ROUTER_REPLY
        return prompt.reply_tokens

    def abort(self) -> None:
        self._transport.hang_up()

    @property
    def _provider(self) -> Provider:
        """The provider that the server has shown itself to be, or else the one that was named."""
        return PROVIDERS.get(self._facts.kind, self._endpoint.provider) if self._facts else self._endpoint.provider

    @property
    def _is_local(self) -> bool:
        return bool(self._facts and self._facts.kind) and "cloud" not in self._endpoint.model

    def _take_the_servers_model(self) -> None:
        self.load()
        facts, endpoint = self._facts, self._endpoint
        if not (model := (facts and facts.model) or endpoint.provider.default_model):
            way_out = "Load one there, set a provider's key, or pass --local" if endpoint.why else "Name one with -m"
            raise UsageError(f"The server at {endpoint.host} lists no model, or did not answer. {way_out}.")
        self._endpoint = replace(endpoint, model=model)

    def _has_called_natively(self, prompt: Prompt) -> bool:
        """Whether the model made a native call before the session was resumed.

        Calls in JSON come with no id, and get one from hicode.
        """
        own = (call for message in prompt.messages if message.model == self.name for call in message.calls)
        return self._may_switch and any(not call.id.startswith("hicode_") for call in own)

    def _cannot_call(self, prompt: Prompt, tools: Sequence[ToolSpec], completion: Completion) -> bool:
        """Whether a reply shows that the model, which has made no call so far, cannot make one.

        On a local server, rambling or ignoring a failed check counts as well.
        """
        return prose.looks_like_a_call(completion.text, tools) or (
            self._is_local and ((completion.cut_off and not self._thinks) or prompt.sent_back)
        )

    def _switch_to_json(self) -> bool:
        if not self._may_switch:
            return False
        self._as_json, self._may_switch = True, False
        self.notes.append("This model's own tool calls do not work, so its replies are now held to a JSON schema.")
        return True

    def _send(
        self,
        prompt: Prompt,
        tools: Sequence[ToolSpec],
        tell: Tell,
        schema: dict[str, Any] | None = None,
        overrides: dict[str, Any] | None = None,
    ) -> Completion:
        endpoint = self._endpoint
        is_bound = endpoint.api == "anthropic" or self._provider.serves_claude(endpoint.model)
        preamble = _fingerprint(prompt, tools) if is_bound else None
        messages = tuple(self._with_valid_replay(each, preamble) for each in prompt.messages)
        prompt = replace(prompt, messages=messages, reply_tokens=self._reply_tokens(prompt))
        request = Request(self._provider, endpoint.model, prompt, tools, self._effort, schema, self._refused_fields)
        request = replace(request, shows_reasoning=self._settings.show_reasoning)
        wire = WIRES[endpoint.api]
        body = {name: value for name, value in wire.body(request).items() if name not in self._refused_fields}
        if "max_tokens" in body:
            body["max_tokens"] = self._asked_for = min(body["max_tokens"], self._longest_reply or body["max_tokens"])
        body |= overrides or {}
        tell = _without_reasoning(tell) if anthropic.narrates(body) else tell  # its notes become the reply's text
        if self.cuts_silently:
            _shed_reasoning(body, prompt, self.hard_window() or self._settings.context_window or OLLAMA_DEFAULT_WINDOW)
        completion = wire.read(self._transport.stream(wire.PATH, body, anthropic.headers(body), request.is_deep), tell)
        if preamble and completion.replay:
            completion = replace(completion, replay=completion.replay | {"preamble": preamble})
        text = prose.without_thinking(completion.text)
        self._thinks |= bool(completion.thinking) or text != completion.text
        if completion.calls and anthropic.narrates(body):
            text = "\n\n".join(filter(None, [text, completion.thinking]))
        return replace(completion, text=text)

    def _with_valid_replay(self, message: Message, preamble: str | None) -> Message:
        if not message.replay:
            return message
        if message.model != self.name or id(message.replay) in self._rejected_replays:
            return replace(message, replay=None)
        return message if message.replay.get("preamble", preamble) == preamble else replace(message, displaced=True)


def _allowed_reply(refusal: str, asked_for: int) -> int:
    """Returns a `max_tokens` below the refused one: what the refusal names, or else half."""
    if credit := re.search(r"can only afford (\d+)", refusal):
        return min(int(credit[1]), asked_for) * 3 // 4  # the balance falls with each step
    named = (int(number.replace(",", "")) for number in re.findall(r"\b\d{1,3},?\d{3}\b", refusal))
    return max((number for number in named if number < asked_for), default=asked_for // 2)


def _fingerprint(prompt: Prompt, tools: Sequence[ToolSpec]) -> str:
    """Identifies what comes before the messages, to which Claude's thinking is bound as well."""
    return hashlib.sha256(json.dumps([prompt.system, *map(vars, tools)]).encode()).hexdigest()[:16]


def _without_text(tell: Tell) -> Tell:
    return lambda piece: tell(piece) if isinstance(piece, Usage | ReasoningDelta) else None


def _without_reasoning(tell: Tell) -> Tell:
    return lambda piece: None if isinstance(piece, ReasoningDelta) else tell(piece)


def _shed_reasoning(body: dict[str, Any], prompt: Prompt, window: int) -> None:
    """Drops the oldest reasoning from the body until it fits, or the server would drop the task instead.

    Memory does not count reasoning, so it cannot make this room itself.
    """
    excess = len(json.dumps(body, ensure_ascii=False)) - window * 3.5
    for each in (message for message in prompt.messages if message.images):  # pictures take room by their pixels
        excess += sum(picture.tokens for picture in each.pictures) * 3.5 - sum(len(image.url) for image in each.images)
    for message in body.get("messages", []):
        if excess > 0:
            excess -= len(message.pop("reasoning", ""))
