"""A streamed request through the openai SDK."""

import json
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from hicode.models.base import ProviderError
from hicode.models.endpoint import Endpoint
from hicode.models.failures import explain

if TYPE_CHECKING:
    import openai

CONNECT_SECONDS = 10
SILENCE_SECONDS = 600


class Transport:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint

    @cached_property
    def _client(self) -> "openai.OpenAI":
        import openai  # takes a second, which the REPL's prompt should not wait for

        return openai.OpenAI(
            base_url=self._endpoint.base_url,
            api_key=self._endpoint.key or "none",
            max_retries=0,  # hicode retries, so that the user sees it
            timeout=openai.Timeout(SILENCE_SECONDS, connect=CONNECT_SECONDS),
        )

    def load(self) -> None:
        self._client  # noqa: B018

    def stream(self, path: str, body: dict[str, Any]) -> Iterator[dict[str, Any]]:
        import openai

        # The typed resources take long to import, and walk over every message on every request.
        content = json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
        variable = self._endpoint.key_variable
        try:
            with self._client.post(
                path, cast_to=object, content=content, stream=True, stream_cls=openai.Stream[object]
            ) as events:
                if "json" in events.response.headers.get(
                    "content-type", ""
                ):  # an error, or a server that cannot stream
                    whole = json.loads(events.response.read())
                    if not isinstance(whole, dict) or whole.get("error"):
                        raise explain(None, whole, {}, variable)
                    yield whole
                else:
                    yield from (event for event in events if isinstance(event, dict))
        except openai.APIStatusError as error:
            raise explain(error.status_code, error.body, error.response.headers, variable) from None
        except openai.APIConnectionError as error:
            cause = str(error.__cause__ or error).rstrip(".")
            raise ProviderError(f"The connection to {self._endpoint.host} failed: {cause}.", retryable=True) from None
        except openai.APIError as error:
            raise explain(None, error.body, {}, variable) from None
        except Exception as error:  # the SDK lets broken JSON and some transport errors through as they are
            if isinstance(error, ProviderError):
                raise
            raise ProviderError(f"The reply from {self._endpoint.host} could not be read: {error}.", True) from None
