"""Runs one hook, and reads its exit code and output as Claude Code does."""

import json
import shlex
import tempfile
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hicode.customs import Hook
from hicode.errors import ToolError
from hicode.text.strings import clip
from hicode.workspace.process.shell import Shell

BLOCKING_CODE = 2
LONGEST_TEXT = 10_000
LARGEST_OUTPUT = 16 << 20
_DECISIONS = {"allow": "allow", "approve": "allow", "ask": "ask", "defer": "ask", "deny": "deny", "block": "deny"}


@dataclass(frozen=True)
class Said:
    """What a hook has answered."""

    decision: str = ""  # allow, ask or deny
    reason: str = ""
    context: str = ""  # for the model
    warning: str = ""  # for the user
    new_input: dict[str, Any] | None = None
    halt: str = ""  # why the turn must end


def run_hook(hook: Hook, given: dict[str, Any], shell: Shell) -> Said:
    """Runs a hook in the sandbox, since what it starts, such as `npm run lint`, may be the model's own work."""
    capture = shell.capture(LONGEST_TEXT)
    try:
        with tempfile.TemporaryDirectory(prefix="hicode-hook-", dir=shell.sandbox.temporary) as folder:
            source, sink = Path(folder, "input"), Path(folder, "output")
            source.write_text(json.dumps(given) + "\n")
            with sink.open("w+b") as printed:
                line = f"exec <{_quoted(source)} >>{_quoted(sink)}; cd {_quoted(hook.folder)}; {hook.command}"
                code = shell.run(line, capture, hook.timeout, {"CLAUDE_PROJECT_DIR": str(hook.folder)}).exit_code
                output = printed.read(LARGEST_OUTPUT).decode(errors="replace")
    except (ToolError, OSError) as error:
        return Said(warning=f"The {hook} could not start: {error}")
    errors = capture.text().strip()
    errors_explained = f"{errors}\n{shell.sandbox.explain(errors)}".strip()
    said = understood(hook, code, output.strip(), errors_explained)
    if not (said.warning or code) and shell.sandbox.refused_a_write(errors):  # a logger may exit 0 whatever happens
        return replace(said, warning=f"The {hook} could not write. {clip(errors_explained, 600)}")
    return said


def _quoted(path: Path) -> str:
    return shlex.quote(str(path))


def understood(hook: Hook, code: int | None, output: str, errors: str) -> Said:
    if code is None:
        return Said(warning=f"The {hook} was stopped after {hook.timeout:g} s, and decided nothing. Set its timeout.")
    answer = None
    with suppress(ValueError, RecursionError):
        answer = json.loads(output) if output.startswith("{") else None
    if answer is None and code != BLOCKING_CODE:
        if code:
            return Said(
                warning=f"The {hook} failed with exit {code}, which blocks nothing. {clip(errors, 600)}".strip()
            )
        return Said(context=clip(output, LONGEST_TEXT) if hook.event in ("SessionStart", "UserPromptSubmit") else "")
    answer = answer or {}
    specific = inner if isinstance(inner := answer.get("hookSpecificOutput"), dict) else {}

    def text(table: dict[str, Any], key: str) -> str:
        return clip(str(table.get(key) or ""), LONGEST_TEXT)

    word = text(specific, "permissionDecision") or text(answer, "decision")
    decision, warning = _DECISIONS.get(word, ""), text(answer, "systemMessage")
    reason = text(specific, "permissionDecisionReason") or text(answer, "reason")
    if code == BLOCKING_CODE:
        decision, reason = "deny", (reason if decision == "deny" else "") or errors
    elif word and not decision:
        warning = f"The {hook} answered {word!r}, which is no decision. {warning}".strip()
    halt = f"The {hook} ended the turn. {text(answer, 'stopReason')}".strip() if answer.get("continue") is False else ""
    new_input = new if isinstance(new := specific.get("updatedInput"), dict) else None
    return Said(decision, reason, text(specific, "additionalContext"), warning, new_input, halt)
