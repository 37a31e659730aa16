"""Reads Claude Code's settings and hicode's own hooks. What a repository grants or runs counts only if trusted."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from hicode.customs import Customs, Effect, Hook, Permission, Unused
from hicode.settings import REPOSITORY_FILE, Settings, Trust, repository_hooks, user_file
from hicode.text.strings import one_line
from hicode.workspace import skills
from hicode.workspace.location import Location
from hicode.workspace.moving_in import permissions
from hicode.workspace.moving_in.homes import claude_home, main_checkout, shown
from hicode.workspace.moving_in.hook_tables import hooks_in
from hicode.workspace.moving_in.leftovers import leftovers
from hicode.workspace.moving_in.settings_files import Unusable, read_settings

Found = Permission | Hook | Unused
NOT_TRUSTED = "It is not trusted. Agree when hicode asks at a terminal, or pass --trust."
_READ = {"permissions", "hooks", "disableAllHooks"}
_INSTEAD = {
    "model": "Set hicode's `model`.",
    "env": "Export these variables before you start hicode.",
    "mcpServers": "Servers are read from .mcp.json at the root.",
    "disabledMcpjsonServers": "Give such a server `disabled: true` in .mcp.json.",
    "sandbox": "hicode has a sandbox of its own.",
    "permissions.defaultMode": "Use --ask, --yes or --read-only.",
    "permissions.additionalDirectories": "hicode reads anywhere. To let commands write there, set `writable`.",
} | dict.fromkeys(get_args(Effect), "It belongs inside `permissions`.")


def read_customs(location: Location, settings: Settings, trust: Trust) -> Customs:
    """Raises UsageError for a file whose deny rules cannot be known."""
    personal, root = claude_home() / "settings.json", location.root
    found: list[Found] = []
    hooks_are_off = False
    for path, folder in _settings_files(location).items():
        source, is_personal = shown(path, location), path == personal
        try:
            document = read_settings(path)
        except Unusable as error:
            found.append(Unused(source, "", str(error)))
            continue
        own = [*_permissions(document, source, folder), *_other_keys(document, source)]
        own += hooks_in(document.get("hooks") or {}, source, location.cwd if is_personal else folder, location)
        # Switching the user's guards off is a grant too.
        is_off = document.get("disableAllHooks", hooks_are_off) is True
        switch = {"disableAllHooks": is_off} if is_off != hooks_are_off else {}
        if is_personal or _is_trusted(path, own, trust, switch):
            hooks_are_off = is_off
            found += own
        else:
            found += map(_untrusted, own)
    if hooks_are_off:
        why = "disableAllHooks is set."
        found = [Unused(each.source, str(each), why) if isinstance(each, Hook) else each for each in found]
    found += hooks_in(settings.hooks, shown(user_file(), location), location.cwd, location)
    own = list(hooks_in(repository_hooks(root), shown(root / REPOSITORY_FILE, location), root, location))
    found += own if _is_trusted(root / REPOSITORY_FILE, own, trust, {}) else map(_untrusted, own)
    found += leftovers(location, settings)
    return Customs(
        tuple(each for each in found if isinstance(each, Permission)),
        tuple(each for each in found if isinstance(each, Hook)),
        tuple(dict.fromkeys(each for each in found if isinstance(each, Unused))),
        tuple(location.folders()),
        frozenset() if settings.no_skills else _trusted_lines(location, trust),
    )


def _trusted_lines(location: Location, trust: Trust) -> frozenset[str]:
    own = [each for each in skills.find(location, lambda problem: None) if each.shell_lines and not each.is_personal]
    risky = {f"the `!` lines of /{each.name}": each.shell_lines for each in own}
    is_trusted = risky and trust(location.root / ".claude", risky)
    return frozenset(line for each in own for line in each.shell_lines if is_trusted)


def personal_restrictions(location: Location) -> Customs:
    """Returns the user's own deny and ask rules, for a run that takes nothing else from anyone's set-up."""
    path = claude_home() / "settings.json"
    try:
        found = _permissions(read_settings(path), shown(path, location), claude_home())
    except Unusable:
        return Customs()
    rules = tuple(each for each in found if isinstance(each, Permission) and each.effect != "allow")
    return Customs(rules, folders=tuple(location.folders()))


def _settings_files(location: Location) -> dict[Path, Path]:
    """Returns the settings files, the most general first, each with the folder that it speaks of."""
    files = {claude_home() / "settings.json": claude_home()}
    for folder in reversed(location.folders()):
        files.setdefault(folder / ".claude/settings.json", folder)
        if folder == location.root:  # git ignores the local file, so a linked work tree has no copy of it
            files.setdefault(main_checkout(location) / ".claude/settings.local.json", folder)
        files.setdefault(folder / ".claude/settings.local.json", folder)
    return {path: folder for path, folder in files.items() if os.path.lexists(path)}


def _permissions(document: dict[str, Any], source: str, folder: Path) -> Iterator[Found]:
    for effect in reversed(get_args(Effect)):
        for text in (document.get("permissions") or {}).get(effect) or ():
            if effect == "allow" and str(text).partition("(")[0] in (*permissions.READERS, "LS"):
                continue  # reading needs no permission here
            try:
                yield permissions.parse(text, effect, source, folder)
            except ValueError as error:
                is_kind_of_tool = effect == "allow" and "no such tool" in str(error)
                name = str(text).partition("(")[0] if is_kind_of_tool else str(text)
                yield Unused(source, f"{effect} {one_line(name, 80)}", str(error))


def _other_keys(document: dict[str, Any], source: str) -> Iterator[Unused]:
    inner = [f"permissions.{key}" for key in document.get("permissions") or {} if key not in get_args(Effect)]
    for key in [*inner, *(key for key in document if key not in _READ and key[:1].isalpha())]:
        yield Unused(source, one_line(key, 60), _INSTEAD.get(key, "hicode has no such setting."))


def _is_trusted(path: Path, found: list[Found], trust: Trust, risky: dict[str, Any]) -> bool:
    """Asks about what a file grants and runs. The scripts' digests are part of it, so a change is asked about."""
    if allowed := [str(each) for each in found if isinstance(each, Permission) and each.effect == "allow"]:
        risky = risky | {"allow rules": allowed}
    hooks, scripts = dict[str, list[str]](), dict[str, str]()
    for hook in (each for each in found if isinstance(each, Hook)):
        when = f"{hook.matcher or '*'}{f' if {hook.condition}' if hook.condition else ''}"
        hooks.setdefault(str(hook), []).append(when if hook.command in str(hook) else f"{when}: {hook.command}")
        scripts |= hook.scripts
    risky = risky | hooks | ({"their scripts": scripts} if scripts else {})
    return not risky or trust(path, risky)


def _untrusted(found: Found) -> Found:
    if isinstance(found, Hook):
        return Unused(found.source, str(found), NOT_TRUSTED, is_told=True)
    if isinstance(found, Permission) and found.effect == "allow":
        return Unused(found.source, "allow rules", NOT_TRUSTED, is_told=True)
    return found
