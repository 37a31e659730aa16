"""How to start hicode and other agents against a scripted server, and what each calls its shell tool.

The peers' folder may hold `pi` and `codex` (npm prefixes with @mariozechner/pi-coding-agent and @openai/codex) and
`mini` (a virtual environment with mini-swe-agent).
"""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass, field

from tools.testing.scripted import Say, call

BARE = """import openai, sys
client = openai.OpenAI(base_url=sys.argv[1], api_key="none")
list(client.chat.completions.create(model="mock", messages=[{"role": "user", "content": "go"}], stream=True))
"""


@dataclass
class Agent:
    prepare: Callable  # given the server's URL, a home and the repository, returns the program and its variables
    task: list = field(default_factory=list)  # the arguments for one task
    shell: Callable | None = None
    conversation: list | None = None  # the arguments for a REPL
    finish: Say = field(default_factory=lambda: Say("Done."))


def hicode(*flags):
    def prepare(url, home, repository):
        options = ["--base-url", url, "-m", "mock", "-y", "--no-verify", "--max-steps", "3000", *flags]
        return [sys.executable, "-m", "hicode", *options], {}

    return Agent(prepare, ["go"], lambda command: call("shell", command=command), [])


def agents(peers):
    def pi(url, home, repository):
        provider = {"baseUrl": url, "api": "openai-completions", "apiKey": "dummy"}
        provider["models"] = [{"id": "mock", "contextWindow": 200_000}]
        (home / ".pi/agent").mkdir(parents=True)
        (home / ".pi/agent/models.json").write_text(json.dumps({"providers": {"mock": provider}}))
        variables = {"PI_OFFLINE": "1", "PI_TELEMETRY": "0", "PI_SKIP_VERSION_CHECK": "1"}
        return [peers / "pi/node_modules/.bin/pi", "--provider", "mock", "--model", "mock"], variables

    def mini(url, home, repository):
        variables = {"OPENAI_API_KEY": "dummy", "OPENAI_API_BASE": url, "MSWEA_CONFIGURED": "true"}
        variables |= {"MSWEA_COST_TRACKING": "ignore_errors", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
        variables |= {"LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True"}
        return [peers / "mini/bin/mini", "-m", "openai/mock", "-y", "--exit-immediately"], variables

    def codex(url, home, repository):
        (home / ".codex").mkdir()
        lines = [
            'model = "mock"',
            'model_provider = "mock"',
            "check_for_update_on_startup = false",
            'web_search = "disabled"',
            "tui.show_tooltips = false",
            f'projects."{repository}".trust_level = "trusted"',
        ]
        lines += [
            "analytics.enabled = false",
            "feedback.enabled = false",
            'otel.exporter = "none"',
            'otel.metrics_exporter = "none"',
        ]
        off = "apps plugins remote_plugin plugin_sharing tool_suggest daemon_auto_start daemon_updates in_app_updates"
        off += " api_key_model_discovery model_catalog_lookup skill_mcp_dependency_install workspace_dependencies"
        off += " api_key_cyber_access_programs bedrock_setup_wizard gcp_setup_wizard gateway_setup_wizard pets"
        off += " system_proxy_fallback"
        lines += [f"features.{name} = false" for name in off.split()]
        lines += [
            "[model_providers.mock]",
            'name = "mock"',
            f'base_url = "{url}"',
            'env_key = "KEY"',
            'wire_api = "responses"',
        ]
        (home / ".codex/config.toml").write_text("\n".join(lines))
        return [peers / "codex/node_modules/.bin/codex"], {"KEY": "dummy"}

    def bash(command):
        return call("bash", command=command)

    sandboxed = ["-s", "workspace-write"]
    others = {
        "pi": Agent(pi, ["-p", "go"], bash, []),
        "codex": Agent(codex, ["exec", *sandboxed, "go"], lambda command: call("exec_command", cmd=command), sandboxed),
        "mini": Agent(mini, ["-t", "go"], bash, finish=bash("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")),
    }
    bare = Agent(lambda url, home, repository: ([sys.executable, "-c", BARE, url], {}))
    found = {name: agent for name, agent in others.items() if peers and (peers / name).is_dir()}
    return {"hicode": hicode(), "hicode --no-sandbox": hicode("--no-sandbox"), **found, "bare SDK script": bare}
