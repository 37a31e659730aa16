"""How a session stands, for /status and /jobs."""

import time

from hicode.api.controls import ControlledSession
from hicode.settings import Settings
from hicode.text.strings import first_few
from hicode.ui.terminal import blocks

MOST_NAMES = 12


def status_rows(session: ControlledSession) -> list[tuple[str, str]]:
    gauges, settings = session.gauges(), session.setup.settings
    limits = {"read-only": settings.read_only, "plan mode": session.planning, "no network": settings.no_network}
    window = f" of {blocks.tokens(gauges.window)}" if gauges.window else ""
    servers = [f"{name} ({state})" for name, state in session.servers().items()]
    rows = [
        ("Session", session.id),
        ("Folder", f"{session.setup.location.cwd}" + (f", on {gauges.branch}" if gauges.branch else "")),
        ("Model", gauges.model + (f", at {gauges.effort} effort" if gauges.effort else "")),
        ("Context", f"{blocks.tokens(gauges.tokens)}{window} tokens"),
        ("Sandbox", ", ".join([session.sandbox or "none", *(name for name, holds in limits.items() if holds)])),
        ("Approval", _approval_words(settings, has_sandbox=bool(session.sandbox))),
        ("Check", session.check or "none"),
        ("Rules", first_few(session.rules(), MOST_NAMES) or "none"),
        ("Hooks", first_few(list(map(str, session.customs.hooks)), MOST_NAMES, "\n") or "none"),
        ("MCP servers", first_few(servers, MOST_NAMES) or "none"),
    ]
    if unused := list(dict.fromkeys(each.source for each in session.customs.unused)):
        rows.append(("Not all used", f"{first_few(unused, MOST_NAMES)}; see `hicode doctor`"))
    rows += [("Jobs", f"{gauges.jobs} running; see /jobs")] if gauges.jobs else []
    return [(label, session.masked(text, anew=False)) for label, text in rows]


def _approval_words(settings: Settings, has_sandbox: bool) -> str:
    usual = "asks about risky commands" if has_sandbox else "asks about each command"
    mode = "asks nothing" if settings.yes else "asks about each command and change" if settings.ask else usual

    def rules(effect: str) -> list[str]:
        return [str(rule) for rule in settings.customs.permissions if rule.effect == effect]

    lists = {"allowed": [*settings.allow, *rules("allow")], "asked": rules("ask")}
    lists |= {"denied": [*settings.deny, *rules("deny")], "protected": list(settings.protect)}
    return "\n".join([mode, *(f"{name}: {first_few(items, MOST_NAMES)}" for name, items in lists.items() if items)])


def job_rows(session: ControlledSession) -> list[tuple[str, str]]:
    return [
        (str(job.number), f"{session.jobs.title(job)}  ({blocks.duration(time.monotonic() - job.started)})")
        for job in session.jobs.running()
    ]
