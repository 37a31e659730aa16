"""Puts our reporters into a command's environment, so that they reach a runner behind make, npm or a script."""

import contextlib
import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from hicode.check import watching
from hicode.check.cases import Selection, parent_of
from hicode.workspace.process.commands import parts_of
from hicode.workspace.process.shell import Shell

INJECTED = Path(__file__).with_name("injected")
PYTEST_PIPE = "junit"
LOADED = "loaded"

# Go and cargo load no reporter, so `test` goes through a program of ours that comes first on the PATH.
_STAND_IN = """#!/bin/sh
real=$(PATH=${{PATH#*{folder}:}}; command -v {program}) && [ "$real" != "$0" ] || real={found}
case "$HICODE_TESTS:$1:$2" in
  ?*:test:* | ?*:+*:test) exec {python} -I -S -B -c {code} "$real" "$@" ;;
esac
exec "$real" "$@"
"""
# Puts our reporters back for a Python whose recipe has reset PYTHONPATH.
_PYTHON_STAND_IN = """#!/bin/sh
real=$(PATH=${{PATH#*{folder}:}}; command -v {program}) && [ "$real" != "$0" ] || real={found}
case "$HICODE_TESTS:$PYTHONPATH" in
  :* | *{injected}*) ;;
  *) export PYTHONPATH={injected}"${{PYTHONPATH:+:$PYTHONPATH}}" ;;
esac
exec "$real" "$@"
"""


def prepare(
    command: str, shell: Shell, folder: Path, selection: Selection | None, as_typed: bool, with_junit: bool
) -> str:
    """Set up the reporters in `folder`, and return the command to run instead.

    The shell sets the variables, on top of whatever the project's environment sets.
    """
    chosen = selection and {
        "names": [parent_of(name) for name in selection.names],
        "files": selection.files,
        "all_but": selection.all_but,
    }
    request: dict[str, object] = {"root": str(shell.root), "as_typed": as_typed, "selection": chosen, "watch": None}
    request["cwd"] = str(shell.cwd)
    if selection and selection.watched:
        request["watch"] = {"failing": selection.watched, "seconds": watching.SECONDS}
    (folder / "request.json").write_text(json.dumps(request))
    injected, hook = shlex.quote(str(INJECTED)), json.dumps(str(INJECTED / "node/hook.cjs"), ensure_ascii=False)
    settings = [
        f"HICODE_TESTS={shlex.quote(str(folder))}",
        f'PYTHONPATH={injected}"${{PYTHONPATH:+:$PYTHONPATH}}"',
        f'NODE_OPTIONS={shlex.quote(f"--require {hook}")}"${{NODE_OPTIONS:+ $NODE_OPTIONS}}"',
    ]
    for program in ("go", "cargo"):
        if re.search(rf"\b(?:{program}|make|just|task|sh)\b|\./", command) or not as_typed:
            _write_stand_in(_STAND_IN, program, folder, shell)
    if not as_typed and _may_hide_another_checkout(command, shell):
        for program in ("python", "python3", "pytest", "coverage"):
            _write_stand_in(_PYTHON_STAND_IN, program, folder, shell)
    settings.append(f'PATH={shlex.quote(str(folder))}:"$PATH"')
    if not as_typed:
        settings.append(f"HICODE_LOADED={shlex.quote(str(folder / LOADED))}")
        # These are for a pytest that cannot load our plugin; the plugin takes them away again. Pytest expands the
        # variable, so that a pytest started by a test writes elsewhere.
        report = f"--junitxml={folder / PYTEST_PIPE}$PYTEST_CURRENT_TEST"
        junit = [report, "-o", "junit_family=xunit1"] if with_junit and not _has_own_junit(command, shell) else []
        options = shlex.join([*junit, "--continue-on-collection-errors"])
        settings += [f"HICODE_ADDOPTS={shlex.quote(options)}", "PYTEST_CURRENT_TEST=", "CI=true"]
        settings.append(f'PYTEST_ADDOPTS="$PYTEST_ADDOPTS "{shlex.quote(options)}')
    (folder / "environment").write_text("".join(f"export {setting}\n" for setting in settings))
    command = _add_to_assignments("PYTHONPATH", f"{injected}:", command)
    command = _add_to_assignments("NODE_OPTIONS", shlex.quote(f"--require {hook} "), command)
    return f". {shlex.quote(str(folder / 'environment'))}; {command}"


def _has_own_junit(command: str, shell: Shell) -> bool:
    """Say whether the project sets up pytest's JUnit report or turns it off. Our option would then be in the way."""
    settings = ("pytest.ini", "pytest.toml", "pyproject.toml", "setup.cfg", "tox.ini")
    return _is_in_any(rb"junit-?xml", settings, shell) or _is_in_any(rb"no:junitxml", _recipes(command), shell)


def _may_hide_another_checkout(command: str, shell: Shell) -> bool:
    """Say whether the environment lies outside the workspace, and a recipe may shut out our reporter."""
    venvs = (shell.root / ".venv", Path(shell.environment.get("VIRTUAL_ENV", shell.root)))
    is_outside = any(not Path(os.path.realpath(each)).is_relative_to(shell.root) for each in venvs)
    return is_outside and _is_in_any(rb"PYTHONPATH\s*:?=", _recipes(command), shell)


def _recipes(command: str) -> list[str]:
    """Return the names of the files that may hold what the command runs."""
    return ["Makefile", "makefile", "GNUmakefile", "justfile", "package.json", *re.findall(r"[\w./-]+", command)]


def _is_in_any(pattern: bytes, names: Sequence[str], shell: Shell) -> bool:
    for path in (folder / name for folder in {shell.root, shell.cwd} for name in names):
        with contextlib.suppress(OSError):
            if path.is_file() and path.stat().st_size < 1 << 20 and re.search(pattern, path.read_bytes()):
                return True
    return False


def was_refused(output: Iterable[str]) -> bool:
    """Say whether a pytest has stopped at our option, as one does whose JUnit plugin is off."""
    return any(re.search(r"unrecognized arguments:.* --junitxml=\S*hicode-tests-", line) for line in output)


def _write_stand_in(template: str, program: str, folder: Path, shell: Shell) -> None:
    if found := shutil.which(program, path=shell.environment.get("PATH")):
        code = f"import sys; sys.path.append({str(INJECTED)!r}); from hicode_runners.{program} import main; main()"
        values = {"folder": str(folder), "program": program, "found": found, "python": sys.executable, "code": code}
        values["injected"] = str(INJECTED)
        (folder / program).write_text(template.format_map({key: shlex.quote(each) for key, each in values.items()}))
        (folder / program).chmod(0o755)


def _add_to_assignments(variable: str, ours: str, command: str) -> str:
    """Add our part to the command's own assignments, since `PYTHONPATH=src pytest` would drop it.

    Text that only looks like an assignment is left alone.
    """
    if f"{variable}=" not in command:
        return command
    assignments = 0
    for part in parts_of(command) or ():
        for word in part[1:] if part[0] in ("env", "export") else part:
            if not re.match(r"\w+=", word):
                break
            assignments += bool(re.match(f"{variable}=[^~]", word))
    is_plain = assignments == command.count(f"{variable}=")
    return command.replace(f"{variable}=", f"{variable}={ours}") if is_plain else command
