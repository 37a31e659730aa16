"""What every model adapter offers."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self, runtime_checkable

from hicode.events import Activity, Call, ReasoningDelta, Usage
from hicode.messages import Prompt, ToolSpec

# Is called as a reply streams in, with each piece of text and the latest token count, which a failure does not undo.
# A slow model in this process also says how far it has come.
Tell = Callable[[str | Usage | Activity | ReasoningDelta], None]
REFUSAL = "The model or its service refused to go on"


class Billed(Usage):
    """Usage whose `cost` is what the service says that it charged."""


@dataclass(frozen=True)
class Completion:
    text: str
    calls: tuple[Call, ...] = ()
    usage: Usage | None = None
    cut_off: bool = False  # the reply reached its length limit
    replay: dict[str, Any] | None = None
    thinking: str = ""  # the model's reasoning, as far as the service shows it
    objection: str = ""  # why the service could not make a reply of what the model wrote


class ProviderError(Exception):
    # These hold the service's own words and its HTTP status, where something in the request may be at fault.
    refusal = ""
    status: int | None = None

    def __init__(self, message: str, retryable: bool = False, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retryable = retryable
        self.retry_after = retry_after

    def refusing(self, words: str, status: int | None) -> Self:
        """Attaches the service's own words and its HTTP status, and returns this error."""
        self.refusal, self.status = words, status
        return self


class Overflow(ProviderError):
    """The prompt was too long. `window` is the true limit, where the service named it."""

    def __init__(self, message: str, window: int | None) -> None:
        super().__init__(message)
        self.window = window


class Declined(ProviderError):
    """The model, or the service's content filter, would not go on."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"{REFUSAL}: {reason.rstrip('.')}. Reword the request, rewind it, or try another model.")


class Flawed(ProviderError):
    """What the model wrote is no usable reply. It may do better once it is told."""


class StaleReasoning(ProviderError):
    """Reasoning that was sent back no longer belongs to what comes before it."""


class RefusedSetting(ProviderError):
    """The service does not take some part of the request that can be changed."""

    settings: frozenset[str] = frozenset()

    def naming(self, settings: Collection[str]) -> Self:
        self.settings = frozenset(settings)
        return self


class Final(ProviderError):
    """No change to the request would help."""


class Adapted(ProviderError):
    """The adapter has learnt what this service needs. Ask again at once."""


@runtime_checkable
class Proofreader(Protocol):
    """A model in this process, whose odds for each token can be seen."""

    def pick_word(self, question: str, words: Sequence[str]) -> str:
        """Returns the one of `words` that the model finds likeliest as the answer to the question."""

    def continue_text(self, text: str, is_whole: Callable[[str], bool]) -> str | None:
        """Returns the likeliest continuation of `text`, or None if `is_whole` does not accept it soon."""

    def doubts(
        self, text: str, line_of: Callable[[int], object], is_whole: Callable[[int, str], bool]
    ) -> Iterator[tuple[int, str]]:
        """Yields the offset and the model's own text wherever it would have written something else, likeliest first.

        `line_of` returns None for an offset that is not in question. `is_whole` says when a continuation is long
        enough.
        """


@runtime_checkable
class Renewable(Protocol):
    """A model behind a service that may restart a cached prompt's lifetime when it is sent again."""

    def can_renew(self) -> bool:
        """Returns whether `renew` is known to work, and is allowed."""

    def renew(self, prompt: Prompt, tools: Sequence[ToolSpec]) -> Usage:
        """Sends a prompt again, for the shortest possible reply. Raises ProviderError."""


@runtime_checkable
class Billing(Protocol):
    """A model behind a service that may say what each request cost."""

    def sends_bills(self) -> bool:
        """Returns whether it is known to."""


class Model(Protocol):
    cuts_silently: bool  # the server drops what does not fit the window, rather than refusing the request
    takes_pictures: bool  # true unless the model is known to refuse them
    notes: list[str]  # messages for the user; whoever shows one removes it

    @property
    def name(self) -> str: ...

    @property
    def cache_seconds(self) -> float:
        """How long a prompt stays in the cache, from the start of the last request that used it."""

    def load(self) -> None:
        """Does the slow imports now. It may be called from another thread, or not at all."""

    def hard_window(self) -> int | None:
        """Returns at once the window that the server itself has named, which no setting can enlarge."""

    def window(self) -> int | None:
        """Returns the context window in tokens, if it is known."""

    def cost(self, usage: Usage) -> float | None:
        """Returns the cost of this usage in US dollars, if the price is known."""

    def complete(self, prompt: Prompt, tools: Sequence[ToolSpec], tell: Tell) -> Completion:
        """Asks for one reply, without retrying. Raises ProviderError."""

    def abort(self) -> None:
        """Ends the request that another thread is making."""


def has_price(model: Model) -> bool:
    """Returns whether the cost of this model's requests will be known."""
    return (isinstance(model, Billing) and model.sends_bills()) or model.cost(Usage(1, 1)) is not None


def priced(model: Model, usage: Usage) -> Usage:
    """Returns one request's usage with its cost: the service's own figure, or else that of the model's price."""
    return Usage(**vars(usage)) if isinstance(usage, Billed) else replace(usage, cost=model.cost(usage))
