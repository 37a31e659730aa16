"""Which service to talk to, and with what key."""

import os
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from hicode.errors import UsageError
from hicode.settings import Settings

KEY_VARIABLES = ("HICODE_API_KEY", "OPENAI_API_KEY")
NO_MODEL = """No model is set. Either:
  export OPENAI_API_KEY=...   and pass -m MODEL
  pass --base-url http://localhost:8080/v1 -m MODEL   for any OpenAI-compatible server
`hicode demo` needs no model."""


@dataclass(frozen=True)
class Endpoint:
    model: str
    base_url: str
    key: str | None = field(default=None, repr=False)
    key_variable: str = "HICODE_API_KEY"

    @property
    def host(self) -> str:
        return urlsplit(self.base_url).netloc.rpartition("@")[2]


def secrets() -> list[str]:
    """Short values are placeholders such as "dummy"; hiding those would mangle ordinary text."""
    return [key for name in KEY_VARIABLES if len(key := os.environ.get(name, "").strip()) >= 12]


def resolve(settings: Settings) -> Endpoint:
    variable = next((name for name in KEY_VARIABLES if os.environ.get(name)), KEY_VARIABLES[-1])
    key = os.environ.get(variable, "").strip() or None
    base_url = settings.base_url or os.environ.get("OPENAI_BASE_URL")
    if not settings.model or not (base_url or key):
        raise UsageError(NO_MODEL)
    try:
        urlsplit(base_url or "").port  # noqa: B018
    except ValueError as error:
        raise UsageError(f"The base URL {base_url} is not valid: {error}.") from None
    return Endpoint(settings.model, base_url or "https://api.openai.com/v1", key, variable)
