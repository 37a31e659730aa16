"""Settings, from the flags, the environment, the repository's file and the user's, in that order."""

import difflib
import json
import os
import re
import tomllib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import Field, TypeAdapter, ValidationError

from hicode.customs import Customs
from hicode.errors import UsageError
from hicode.text.files import read_document, write_atomically
from hicode.text.rungs import read_ladder

REPOSITORY_FILE = ".hicode.toml"
# A repository may set only these before it is trusted: none picks an endpoint, runs a program or allows more.
HARMLESS = {"protect", "deny", "memory"}
RESTRICTIONS = {"ask", "read_only", "no_network", "no_history", "no_skills", "no_warming", "no_delegate"}
FOR_A_REPOSITORY = {
    "verify",
    "allow_failing",
    "protect",
    "ask",
    "read_only",
    "no_network",
    "deny",
    "mcp_servers",
    "hooks",
    "attempts",
    "ladder",
    "guided",
}
LOCAL_ATTEMPTS = 16
LIMITS = {"max_steps", "max_cost", "max_time"}

Api = Literal["chat", "responses", "anthropic"]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
Rung = Annotated[dict[Literal["model", "effort", "price", "context_window"], Any], Field(min_length=1)]
Host = Annotated[str, Field(pattern=r"^(localhost|(\*\.)?[\w-]+(\.[\w-]+)+|\[[0-9a-fA-F:]+\])(:[1-9][0-9]{0,4})?$")]
PriceKind = Literal["input", "output", "cache_read", "cache_write"]
MemoryMode = Literal["hierarchical", "full", "plan-only", "no-summary", "no-recall", "no-summary-no-recall", "masking"]


@dataclass(frozen=True)
class Settings:
    model: str | None = None
    base_url: Annotated[str, Field(pattern=r"^https?://[^/\s]\S*$")] | None = None
    api: Api | None = None
    local: bool = False
    effort: Effort | None = None
    show_reasoning: bool = False
    vi_keys: bool = False
    tool_calls: Literal["auto", "native", "json"] = "auto"
    context_window: Annotated[int, Field(ge=1024)] | None = None
    memory: MemoryMode | None = None  # None means hierarchical, or the mode of the session being resumed
    no_history: bool = False
    no_skills: bool = False
    no_warming: bool = False
    no_delegate: bool = False
    child_model: Annotated[str, Field(pattern=r"\S")] | None = None
    verify: Annotated[str, Field(pattern=r"\S")] | None = None
    no_verify: bool = False
    verify_timeout: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 1800
    allow_failing: tuple[str, ...] = ()
    protect: tuple[str, ...] = ()
    yes: bool = False
    ask: bool = False
    read_only: bool = False
    no_sandbox: bool = False
    no_network: bool = False
    allowed_hosts: tuple[Host, ...] = ()  # if there are none, the network is open
    writable: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    reveal: tuple[str, ...] = ()  # paths and variables that are not treated as secrets
    price: dict[PriceKind, Annotated[float, Field(ge=0, allow_inf_nan=False)]] | None = None  # dollars a million tokens
    mcp_servers: dict[str, Any] = field(default_factory=dict)  # each is checked as it starts
    hooks: dict[str, list[Any]] = field(default_factory=dict)  # the user's own, by event, as they are written
    mcp_timeout: Annotated[float, Field(gt=0, le=86_400)] = 30
    max_steps: Annotated[int, Field(gt=0)] = 500
    max_cost: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    max_time: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    retries: Annotated[int, Field(ge=0)] = 5
    attempts: Annotated[int, Field(ge=1, le=100)] | None = None  # None means 1, or LOCAL_ATTEMPTS with `local`
    ladder: tuple[Rung, ...] | None = None  # one list, which a higher source replaces
    guided: bool | None = None  # None means that only the embedded model is guided
    customs: Customs = field(default_factory=Customs)  # what was found for this workspace; nothing can set it

    @property
    def is_guided(self) -> bool:
        return self.local if self.guided is None else self.guided

    @property
    def most_attempts(self) -> int:
        return self.attempts or len(self.ladder or ()) or (LOCAL_ATTEMPTS if self.local else 1)


@dataclass(frozen=True)
class Manner:
    """How a front end wants its turns done. No file or variable can set these."""

    conversational: bool = False  # the check runs only after changes
    committing: bool = False
    patching: bool = False


_TYPES: dict[str, Any] = {each.name: each.type for each in fields(Settings) if each.name != "customs"}
_LISTS = {name for name, kind in _TYPES.items() if get_origin(kind) is tuple}
# Given the repository's file and its settings that need trust, says whether to use them.
Trust = Callable[[Path, dict[str, Any]], bool]


def user_file() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "hicode" / "config.toml"


def as_flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def load(root: Path | None, given: dict[str, Any], trust: Trust, spelled: Callable[[str], str] = as_flag) -> Settings:
    """Merges the settings from all sources, with `given` winning. `spelled` names one of those in an error."""
    user = _from_file(user_file())
    repository = _from_file(root / REPOSITORY_FILE) if root else {}
    repository.pop("hooks", None)  # they are trusted together with their scripts
    variables = {name: value for name in _TYPES if (value := os.environ.get(f"HICODE_{name.upper()}"))}
    environment = _validated(variables, lambda name: f"HICODE_{name.upper()}")
    risky = {name: value for name, value in repository.items() if _needs_trust(name, value, Settings(**user))}
    if root and risky and not trust(root / REPOSITORY_FILE, risky):
        repository = {name: value for name, value in repository.items() if name not in risky}
    merged: dict[str, Any] = {}
    for layer in (user, repository, environment, _validated(given, spelled)):
        if layer.get("verify") and layer.get("no_verify"):
            raise UsageError("Both verify and no-verify are set. Choose one.")
        if layer.get("ask") and layer.get("yes"):
            raise UsageError("Both ask and yes are set. Choose one.")
        if layer.get("ask"):
            merged["yes"] = False
        if layer.get("local") and layer.get("base_url"):
            raise UsageError("Both local and base-url are set. Choose one.")
        if layer.get("local") and layer.get("ladder"):
            raise UsageError("Both local and ladder are set. Choose one; a rung can be a local server's: ollama/NAME.")
        chosen = layer.keys() & {"model", "effort"}
        if layer.get("local") or any(chosen & rung.keys() for rung in merged.get("ladder") or ()):
            merged.pop("ladder", None)  # or it would overrule a choice that was made higher up
        if layer.get("local"):  # a model named further down is some service's
            merged.pop("model", None)
        elif (
            "base_url" in layer
            or layer.get("ladder")
            or ("model" in layer and not re.search(r"\.gguf$|GGUF", layer["model"], re.IGNORECASE))
        ):
            merged["local"] = False
        if "verify" in layer:
            merged["no_verify"] = False
        layer["mcp_servers"] = merged.get("mcp_servers", {}) | layer.get("mcp_servers", {})
        earlier = merged.get("hooks", {})
        layer["hooks"] = earlier | {
            event: earlier.get(event, []) + new for event, new in layer.get("hooks", {}).items()
        }
        merged |= {name: merged.get(name, ()) + value if name in _LISTS else value for name, value in layer.items()}
    return Settings(**merged)


def repository_hooks(root: Path) -> dict[str, list[Any]]:
    return dict(_from_file(root / REPOSITORY_FILE).get("hooks", {}))


def changed(settings: Settings, **values: Any) -> Settings:
    """Returns a copy of the settings with these values, which are validated."""
    return replace(settings, **_validated(values, str))


def remember(values: dict[str, Any]) -> None:
    """Adds settings to the user's file, except those that it has already."""
    path = user_file()
    stored = _from_file(path)
    lines = "".join(f"{name} = {json.dumps(value)}\n" for name, value in values.items() if name not in stored)
    try:
        write_atomically(path.resolve(), (lines + (read_document(path) if path.exists() else "")).encode())
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None


def _needs_trust(name: str, value: Any, user: Settings) -> bool:
    if name in LIMITS:
        return bool(value > (getattr(user, name) or value))
    return not (name in HARMLESS or (name in RESTRICTIONS and value))


def _from_file(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    try:
        table = tomllib.loads(read_document(path))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None
    values = {name.replace("-", "_"): value for name, value in table.items()}
    require_known(values, path)
    return _validated(values, lambda name: f"{name} in {path}")


def require_known(names: Iterable[str], source: object) -> None:
    for name in set(names) - _TYPES.keys():
        close = difflib.get_close_matches(name.lower(), _TYPES, n=1)
        hint = f"Did you mean {close[0]}?" if close else f"The settings are: {', '.join(_TYPES)}."
        raise UsageError(f"{source}: there is no setting {name!r}. {hint}")


def _validated(values: dict[str, Any], source: Callable[[str], str]) -> dict[str, Any]:
    valid = {}
    for name, value in values.items():
        if name in _LISTS and isinstance(value, str):
            value = [line.strip() for line in value.splitlines() if line.strip()]
        try:
            given = read_ladder(value, get_args(Effort)) if name == "ladder" else value
            valid[name] = TypeAdapter(_TYPES[name]).validate_python(given)
        except ValidationError as error:
            hints = {
                "base_url": "It should be a URL such as http://localhost:8080/v1",
                "verify": "Give a command",
                "allowed_hosts": "List hosts such as pypi.org, *.github.com or example.com:443",
            }
            raise UsageError(
                f"{source(name)} cannot be {value!r}. {hints.get(name, error.errors()[0]['msg'])}."
            ) from None
    if rungs := valid.get("ladder"):
        valid["ladder"] = tuple(_validated(rung, lambda key: f"A rung's {key} in {source('ladder')}") for rung in rungs)
    return valid
