"""Sends requests through the vendors' SDKs. The two have the same shape, and only the one in use is imported."""

import contextlib
import importlib
import json
import socket
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from hicode import cancelling
from hicode.models.base import ProviderError
from hicode.models.endpoint import Endpoint
from hicode.models.failures import explain
from hicode.models.progress import Progress
from hicode.models.providers import BEARER_TOKEN
from hicode.models.wire import END
from hicode.text.addresses import is_loopback

CONNECT_SECONDS = 10
SILENCE_SECONDS = 600
DEEP_PATIENCE = 3  # at the highest efforts a model may think unseen for several times as long


class Transport:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._sockets: list[socket.socket] = []

    @cached_property
    def _sdk(self) -> Any:
        return importlib.import_module("anthropic" if self._endpoint.api == "anthropic" else "openai")

    @cached_property
    def client(self) -> Any:
        sdk, endpoint = self._sdk, self._endpoint
        # hicode retries, so that the user sees it. A key is always given, or the SDK would find one of its own.
        is_bearer = endpoint.api == "anthropic" and endpoint.key_variable == BEARER_TOKEN
        options = {"max_retries": 0, "auth_token" if is_bearer else "api_key": endpoint.key or "none"}
        if is_loopback(endpoint.base_url):
            import httpx2

            # No proxy is looked for, and plain HTTP spares the loading of certificates.
            transport = httpx2.HTTPTransport(verify=not endpoint.base_url.startswith("http://"))
            options["http_client"] = httpx2.Client(transport=transport)
        options["timeout"] = sdk.Timeout(SILENCE_SECONDS, connect=CONNECT_SECONDS)
        if endpoint.api == "anthropic":
            client = sdk.Anthropic(base_url=endpoint.base_url.rstrip("/").removesuffix("/v1"), **options)
        else:
            client = sdk.OpenAI(base_url=endpoint.base_url, **options)
            if endpoint.provider.name != "openai":
                client.organization = client.project = None
        if endpoint.provider.name not in ("", sdk.__name__):
            client._custom_headers = {}  # they come from the SDK's own variables, and are meant for its own service
        client._client.follow_redirects = False  # a key in a header of its own would follow to any host
        client._client.event_hooks["request"].append(lambda request: request.extensions.update(trace=self._trace))
        return client

    def _trace(self, event: str, details: dict[str, Any]) -> None:
        """Notes each new socket, so that `hang_up` can close it."""
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            still_open = [each for each in self._sockets if each.fileno() >= 0]
            self._sockets = [*still_open, details["return_value"].get_extra_info("socket")]
        elif event.endswith("send_request_headers.started"):  # it may have been cancelled while it connected
            cancelling.check()

    def hang_up(self) -> None:
        """Wakes the thread that reads a reply, and tells the service to stop writing, and billing, it."""
        for each in self._sockets:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(each, socket.SHUT_RDWR)  # a TLS socket's own method is not safe beside a read

    def look_up(self, url: str, body: dict[str, Any] | None = None, seconds: float = 3) -> dict[str, Any]:
        """Fetches JSON that hicode can do without, and returns {} on any failure."""
        try:
            if body is None:
                found = self.client.get(url, cast_to=object, options={"timeout": seconds})
            else:
                found = self.client.post(url, cast_to=object, body=body, options={"timeout": seconds})
        except (self._sdk.APIError, ValueError):
            return {}
        return found if isinstance(found, dict) else {}

    def stream(
        self, path: str, body: dict[str, Any], headers: dict[str, str], is_deep: bool = False
    ) -> Iterator[dict[str, Any]]:
        sdk, variable, host = self._sdk, self._endpoint.key_variable, self._endpoint.host
        # The typed resources take long to import, and walk over every message on every request.
        content = json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
        try:
            with self.client.post(
                path,
                cast_to=object,
                content=content,
                stream=True,
                stream_cls=sdk.Stream[object],
                options={"headers": headers},
            ) as events:
                progress = Progress(SILENCE_SECONDS * (DEEP_PATIENCE if is_deep else 1))
                pieces = progress.watching(events.response.iter_bytes())
                # Plain JSON is an error, or comes from a server that cannot stream.
                if "json" in events.response.headers.get("content-type", ""):
                    whole = json.loads(b"".join(pieces))
                    chunks: Iterable[Any] = [whole if isinstance(whole, dict) else {"error": whole}, END]
                else:  # the SDK's own reader would raise at an error, and drop the usage beside it
                    chunks = _parsed(events._decoder.iter_bytes(pieces))
                for chunk in (each for each in chunks if isinstance(each, dict)):
                    if chunk.get("error"):
                        yield {"usage": chunk.get("usage")}
                        raise explain(None, chunk["error"], {}, variable)
                    progress.note(chunk)
                    yield chunk
        except sdk.APIStatusError as error:
            status = error.status_code if error.status_code != 200 else None
            raise explain(status, error.body, error.response.headers, variable) from None
        except sdk.APIConnectionError as error:
            cause = str(error.__cause__ or error).rstrip(".")
            proxies = ", ".join(self._endpoint.proxy_variables)
            hint = f" A proxy is set in {proxies}." if proxies else ""
            raise ProviderError(f"The connection to {host} failed: {cause}.{hint}", retryable=True) from None
        except sdk.APIError as error:
            raise explain(None, error.body, {}, variable) from None
        except ProviderError:
            raise
        except Exception as error:  # the SDKs let broken JSON and some transport errors through as they are
            raise ProviderError(f"The reply from {host} could not be read: {error}.", retryable=True) from None


def _parsed(events: Iterable[Any]) -> Iterator[Any]:
    for event in events:
        if event.data.startswith("[DONE]"):
            yield END
            return
        if event.event == "error" and '"error":' not in event.data:
            yield {"error": event.data or "no reason given"}
        elif event.data and event.event != "ping":
            yield event.json()
