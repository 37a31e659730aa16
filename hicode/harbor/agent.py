"""hicode as an agent of Harbor's: `harbor run -a hicode.harbor.agent:Hicode`."""

import asyncio
import contextlib
import shlex
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from harbor.agents.agent_auth_resolution import (
    ModelConnectionSpec,
    ProviderAccess,
    ResolvedModelConnection,
    require_api_key_for_default_endpoint,
)
from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed.base import ApiError, BaseInstalledAgent, NonZeroAgentExitCodeError
from harbor.agents.options import Cli, InstalledAgentOptions
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext
from harbor.models.model_api_format import ModelApiFormat
from pydantic import Field, FilePath, ValidationInfo, field_validator

from hicode import settings
from hicode.errors import UsageError
from hicode.events import EXIT_CODES, UserMessage
from hicode.harbor import wheel
from hicode.harbor.jobs import account
from hicode.harbor.trajectory import as_atif
from hicode.memory.history import History
from hicode.models.endpoint import OWN_KEY
from hicode.models.providers import PROVIDERS
from hicode.session.log import SessionLog

HOME = "/installed-agent/hicode"  # in the container
# The container is the sandbox, and tasks install packages and write anywhere in it.
UNATTENDED = "--json --yes --no-sandbox --no-history"
WIRES = {
    ModelApiFormat.OPENAI_CHAT_COMPLETIONS: "chat",
    ModelApiFormat.OPENAI_RESPONSES: "responses",
    ModelApiFormat.ANTHROPIC_MESSAGES: "anthropic",
}


class Options(InstalledAgentOptions):
    memory: Annotated[settings.MemoryMode, Cli("--memory")] = "hierarchical"
    max_steps: Annotated[int | None, Cli("--max-steps")] = None
    max_cost: Annotated[float | None, Cli("--max-cost")] = Field(None, description="US dollars for each trial.")
    max_time: Annotated[float | None, Cli("--max-time")] = Field(None, description="Seconds for each trial.")
    context_window: Annotated[int | None, Cli("--context-window")] = None
    reasoning_effort: Annotated[str | None, Cli("--effort")] = None
    verify: Annotated[str | None, Cli("--verify")] = Field(None, description="The check. Default: none.")
    config: FilePath | None = Field(None, description="A config.toml of hicode's, for its other settings.")
    source: str | None = Field(None, description="A wheel, or a URL such as git+https://…. Default: this very copy.")

    @field_validator("max_steps", "max_cost", "max_time", "context_window", "reasoning_effort", "verify")
    @classmethod
    def _check_as_setting(cls, value: Any, info: ValidationInfo) -> Any:
        """Refuse a bad value now, rather than in each of some hundred containers."""
        try:
            settings.changed(settings.Settings(), **{str(info.field_name).removeprefix("reasoning_"): value})
        except UsageError as error:
            raise ValueError(str(error)) from None
        return value

    @field_validator("source")
    @classmethod
    def _can_be_installed(cls, source: str | None) -> str | None:
        if source and "://" not in source and not (source.endswith(".whl") and Path(source).is_file()):
            raise ValueError(f"{source} is neither a URL nor a wheel on this machine.")
        return source

    @field_validator("version")
    @classmethod
    def _has_no_version(cls, version: str | None) -> None:
        if version:
            raise ValueError("No index has hicode. To run another version, give its wheel or git URL as `source`.")


class Hicode(BaseInstalledAgent):
    capabilities = AgentCapabilities(atif=True, base_url=True, reasoning_effort=True, native_config=True)
    options_model = Options
    MODEL_CONNECTION = ModelConnectionSpec(
        agent_provider_access=ProviderAccess([OWN_KEY]), supported_api_formats=list(WIRES)
    )

    @staticmethod
    def name() -> str:
        return "hicode"

    def get_version_command(self) -> str:
        return f"{HOME}/venv/bin/python -I -c 'import hicode; print(hicode.__version__)'"

    @classmethod
    def check_model_credentials(cls, connection: ResolvedModelConnection, *, env: Mapping[str, str], **_: Any) -> None:
        _model_flags_and_variables(connection, env)
        require_api_key_for_default_endpoint(connection, cls.name())

    async def install(self, environment: BaseEnvironment) -> None:
        await self.ensure_system_dependencies(environment, ("bash", "curl", "git"))
        source = self.options.source
        if not source:
            source = await self._upload(environment, wheel.NAME, wheel.own_wheel())
        elif "://" not in source:
            source = await self._upload(environment, Path(source).name, Path(source).read_bytes())
        script = await self._upload(environment, "install.sh", _container_file("install.sh"))
        await self.exec_as_root(environment, shlex.join(["bash", script, source]))

    async def configure(self, environment: BaseEnvironment) -> None:
        for name in ("run.sh", "stop.sh", "launch.py"):
            await self._upload(environment, name, _container_file(name))
        # The state is not kept among the logs, since it holds a copy of the workspace.
        await self.exec_as_root(environment, f"mkdir -p -m 777 {HOME}/state")
        if self.options.config:
            config = await self._upload(environment, "config.toml", self.options.config.read_bytes())
            folder = '"${XDG_CONFIG_HOME:-$HOME/.config}/hicode"'
            await self.exec_as_agent(environment, f"mkdir -p {folder} && cp {config} {folder}")

    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        model, variables = _model_flags_and_variables(self.model_connection, self._get_env_prefixed(""))
        await self._upload(environment, "instruction.md", self.render_instruction(instruction).encode())
        # A detected check would be a benchmark's whole suite, which can take hours and is often red from the start.
        check = "" if self.options.verify else "--no-verify"
        logs = shlex.quote(str(self.environment_logs_dir))
        command = (
            f"bash {HOME}/run.sh {UNATTENDED} {check} {shlex.join(model)} {self.build_cli_flags()} "
            f"</dev/null >{logs}/events.jsonl 2>{logs}/hicode.txt "
            f"|| {{ code=$?; tail -n 8 {logs}/hicode.txt; exit $code; }}"
        )
        try:
            ended = await environment.exec(command=command, env=variables)
        except asyncio.CancelledError:
            # At its timeout Harbor only stops waiting. hicode would spend on, and edit files under the verifier.
            with contextlib.suppress(Exception):
                await environment.exec(command=f"bash {HOME}/stop.sh", timeout_sec=60)
            raise
        if ended.return_code:
            # Harbor does not count the reward after an ApiError, and can try the trial again.
            gave_up = await environment.exec(command=f"grep -q '\"model_gave_up\": *true' {logs}/events.jsonl")
            lost_service = ended.return_code == EXIT_CODES["provider_error"] and gave_up.return_code != 0
            kind = ApiError if lost_service else NonZeroAgentExitCodeError
            raise kind(f"hicode exited {ended.return_code}:\n{ended.stdout or ''}{ended.stderr or ''}")

    def populate_context_post_run(self, context: AgentContext) -> None:
        try:
            events = list(SessionLog(self.logs_dir).events())
        except (OSError, UsageError) as error:  # raising would keep the verifier from running
            self.logger.warning(f"hicode's events cannot be read: {error}")
            return
        if not any(isinstance(event, UserMessage) for event in events):
            return
        usage = History(events).usage
        context.n_input_tokens, context.n_cache_tokens = usage.input_tokens, usage.cached_tokens
        context.n_output_tokens, context.cost_usd = usage.output_tokens, usage.cost
        context.metadata = {"hicode": account(events)}
        (self.logs_dir / "trajectory.json").write_text(as_atif(events))

    async def _upload(self, environment: BaseEnvironment, name: str, data: bytes) -> str:
        """Upload a file that any user can read, and return its path in the container."""
        target = f"{HOME}/{name}"
        await self.exec_as_root(environment, f"mkdir -p -m 755 {HOME}")
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, name)).write_bytes(data)
            file.chmod(0o644)
            await environment.upload_file(file, target)
        return target


def _container_file(name: str) -> bytes:
    return (Path(__file__).parent / "container" / name).read_bytes()


def _model_flags_and_variables(
    connection: ResolvedModelConnection, ambient: Mapping[str, str]
) -> tuple[list[str], dict[str, str]]:
    """Return hicode's flags and variables for the model that Harbor resolved.

    No other provider's key enters the container.
    """
    if not connection.model_id:
        raise ValueError("Name the model, as in: -m anthropic/claude-sonnet-5-6")
    name = "/".join(filter(None, [connection.provider, connection.model_id]))
    url, key = connection.user_supplied_base_url, connection.api_key
    if provider := PROVIDERS.get(name.partition("/")[0]):
        flags = ["--model", name]
        variables = {each: ambient.get(each) for each in (*provider.keys, *provider.urls)}
        variables |= {each: value for each, value in ((provider.keys[0], key), (provider.urls[0], url)) if value}
    elif url:
        flags, variables = ["--model", connection.model_id, "--base-url", url], {OWN_KEY: key}
    else:
        raise ValueError(f"hicode does not know where {name} is. Give --base-url, or one of: {'/, '.join(PROVIDERS)}/")
    if connection.model_api_format:
        flags += ["--api", WIRES[connection.model_api_format]]
    return flags, {each: value for each, value in variables.items() if value}
