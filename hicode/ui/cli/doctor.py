"""`hicode doctor`: tries each thing that a run needs, and says how to mend what fails."""

import json
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from typing import Literal

from hicode.api.agents import system_prompt
from hicode.api.assembly import connect
from hicode.check.detection import detect_check, hint_for
from hicode.errors import UsageError
from hicode.mcp.servers import Servers
from hicode.memory.modes import MODES
from hicode.messages import Message, Prompt
from hicode.models.base import Adapted, ProviderError, has_price
from hicode.models.endpoint import secrets
from hicode.repository.environment import coding_prompt
from hicode.repository.rules import standing_sections
from hicode.settings import Settings
from hicode.text.prompts import section
from hicode.text.strings import counted, first_few, printable, redact
from hicode.tools.catalogue import specs_for
from hicode.workspace import skills
from hicode.workspace.credentials import Credentials
from hicode.workspace.instructions import Instructions
from hicode.workspace.location import Location
from hicode.workspace.process.activation import search_path
from hicode.workspace.process.confining import srt
from hicode.workspace.process.sandbox import Sandbox

Finding = tuple[Literal["ok", "note", "FAIL"], str, str]


def examine(settings: Settings, location: Location, as_json: bool) -> int:
    checks = (_git, _sandbox, _check, _customs, _extensions, _model)
    return show((finding for check in checks for finding in check(settings, location)), as_json)


def show(findings: Iterable[Finding], as_json: bool) -> int:
    """Print the findings as they come, and return the exit code."""
    failed = False
    for status, subject, text in findings:
        text = redact(text, secrets())
        line = printable(f"{status:5}{subject:14}{text}".replace("\n", "\n" + " " * 19))
        print(json.dumps({"status": status.lower(), "subject": subject, "text": text}) if as_json else line, flush=True)
        failed |= status == "FAIL"
    return int(failed)


def _git(settings: Settings, location: Location) -> Iterator[Finding]:
    version = subprocess.run(["git", "--version"], capture_output=True, text=True).stdout.strip()
    if location.git_folders:
        yield "ok", "git", f"{version}; the workspace is {location.root}"
    else:
        yield (
            "note",
            "git",
            f"{version}; {location.root} is not a repository that git accepts. Undo and --patch still work.",
        )


def _sandbox(settings: Settings, location: Location) -> Iterator[Finding]:
    failures: list[str] = []
    try:
        with closing(Sandbox(location, settings, warn=failures.append)) as sandbox:
            kind = sandbox.kind
    except UsageError as error:
        failures.append(str(error))
    if failures:
        yield "FAIL", "sandbox", failures[0]
    elif kind in ("bubblewrap", "srt"):
        hosts = () if settings.no_network else settings.allowed_hosts
        yield "ok", "sandbox", f"{kind}; it reaches only {', '.join(hosts)}" if hosts else kind
    elif kind:
        yield (
            "ok",
            "sandbox",
            f"Landlock. Bubblewrap would also guard git's hooks and allow --no-network. {_bubblewrap_advice()}",
        )
    else:
        way_out = _bubblewrap_advice() if sys.platform == "linux" else f"To get one, run: {srt.INSTALL}"
        if settings.no_sandbox:
            way_out = "It is switched off."
        yield "note", "sandbox", f"None, so each command is asked, or needs --yes. {way_out}"


def _bubblewrap_advice() -> str:
    if not shutil.which("bwrap"):
        return "Install bubblewrap."
    return (
        "Bubblewrap is installed, but cannot make a user namespace. On Ubuntu 24.04 and later AppArmor forbids that: "
        "install apparmor-profiles, copy /usr/share/apparmor/extra-profiles/bwrap-userns-restrict to /etc/apparmor.d, "
        "and reload AppArmor. A container may forbid it too."
    )


def _check(settings: Settings, location: Location) -> Iterator[Finding]:
    if command := not settings.no_verify and (settings.verify or detect_check(location, search_path(location))):
        yield "ok", "check", f"{command} ({'from the settings' if settings.verify else 'detected'}; not run)"
    else:
        hint = hint_for(location, search_path(location)) or "Pass --verify CMD, or set verify in .hicode.toml."
        yield "note", "check", f"None, so runs end unverified. {hint}"


def _customs(settings: Settings, location: Location) -> Iterator[Finding]:
    customs = settings.customs
    for source in dict.fromkeys(rule.source for rule in customs.permissions):
        counts = Counter(rule.effect for rule in customs.permissions if rule.source == source)
        yield "ok", "permissions", f"{source}: {', '.join(f'{count} {effect}' for effect, count in counts.items())}"
    if any(rule.effect != "allow" and rule.specifier and rule.tool != "Bash" for rule in customs.permissions):
        limit = "A path rule stops the file tools and commands that name the path, not a script, `grep -r .` or git."
        yield "note", "permissions", limit
    yield from (("ok", "hooks", f"{hook}, from {hook.source}; not run") for hook in customs.hooks)
    yield from (("note", "not used", str(each)) for each in customs.unused)


def _extensions(settings: Settings, location: Location) -> Iterator[Finding]:
    problems: list[str] = []
    if listed := not settings.no_skills and skills.listing(location, problems.append):
        yield "ok", "skills", f"{len(listed.splitlines())} listed"
    if found := not settings.no_skills and skills.find(location, lambda problem: None):
        yield (
            "ok",
            "commands",
            first_few([f"/{skills.typed_name(each)}" for each in found if each.is_command], 20) or "none",
        )
    yield from (("note", "skills", problem) for problem in problems)
    problems.clear()
    with closing(Servers(settings, location.root, problems.append)) as servers:
        if servers.pending:
            servers.connect()
        for name in servers.connected:
            count = sum(tool.server == name for tool in servers.tools.values())
            yield "ok", "MCP", f"{name}, with {counted(count, 'tool')}"
    yield from (("FAIL", "MCP", problem) for problem in problems)


def _model(settings: Settings, location: Location) -> Iterator[Finding]:
    mode = MODES["hierarchical"]
    left_out: list[str] = []
    try:
        documents = Instructions(location, Credentials(location.root, settings.reveal), left_out.append).standing()
        yield from (("note", "rules", problem) for problem in dict.fromkeys(left_out))
        model = connect(settings, lambda text: print(text, file=sys.stderr))
        prompt = Prompt(
            system_prompt(mode, coding_prompt(location, mode, rules=standing_sections(documents, location))),
            (Message("user", section("notices", "doctor")),),
            reply_tokens=1000,
        )
        completion = None
        while completion is None:
            with suppress(Adapted):
                completion = model.complete(prompt, specs_for(mode), lambda piece: None)
    except (UsageError, ProviderError) as error:
        yield "FAIL", "model", str(error)
        return
    window = model.window()
    size = f"window {window:,} tokens" if window else "window unknown (set --context-window)"
    price = "price known" if has_price(model) else "price unknown (set price to use --max-cost)"
    yield "ok", "model", f"{model.name}; {size}; {price}"
    yield from (("note", "model", note) for note in model.notes)
    if completion.calls:
        yield "ok", "tool calling", f"It called {completion.calls[0].name}."
    else:
        yield "FAIL", "tool calling", "It made no call when asked to. Try HICODE_TOOL_CALLS=json, or another model."
