"""Turns a skill or custom command into a turn: its arguments filled in, with the outputs and files that it asks for."""

import os
import re
import shlex
from collections.abc import Collection
from dataclasses import dataclass

from hicode.agent.environment import Turn
from hicode.agent.toolbox import Output
from hicode.check.wording import exit_words
from hicode.errors import ToolError, UsageError
from hicode.events import Info, Notice
from hicode.repository.calls import Calls
from hicode.session.context import Context
from hicode.text import front_matter
from hicode.text.prompts import section, tagged
from hicode.text.strings import clip, one_line
from hicode.tools.base import Action
from hicode.tools.read import ReadTool
from hicode.tools.shell import ShellTool
from hicode.workspace.instructions import real
from hicode.workspace.location import Location
from hicode.workspace.skills import Skill

LONGEST_TEXT = 50_000
MOST_FILES = 10
NOT_TRUSTED = "It is not trusted. Agree when hicode next starts at a terminal, or pass --trust."
_FILE = re.compile(r"(?<![\w@/.-])@([\w./~+-]*\w)")


@dataclass(frozen=True)
class CommandTurn(Turn):
    request: str = ""  # the user's own words
    commands: tuple[str, ...] = ()  # to run before the model is asked
    untrusted: tuple[str, ...] = ()  # those of them that may not run
    files: tuple[str, ...] = ()  # to show it, if they exist


@dataclass(frozen=True)
class _Prelude(ShellTool):
    """A command's `!` line. It is approved and confined like the model's own, but belongs to no step."""

    def run(self, context: Context) -> Output:
        capture = context.shell.capture(context.limit)
        code = context.shell.run(self.command, capture, self.timeout).exit_code
        text = f"{clip(capture.text().rstrip(), context.limit)}\n[{exit_words(code)}]".lstrip("\n")
        return Output(text, self.command, code, capture.path.name if capture.path else None)


def turn_for(skill: Skill, request: str, location: Location, trusted: Collection[str] = ()) -> CommandTurn:
    if len(skill.text) > LONGEST_TEXT:
        raise UsageError(f"{skill.path} is over {LONGEST_TEXT:,} characters. Ask the model to read it instead.")
    values = _values(skill, request, location)
    commands = {_filled(line, values, is_shell=True): line for line in skill.shell_lines}
    untrusted = [command for command, line in commands.items() if not (skill.is_personal or line in trusted)]
    text = _filled(skill.text, values, is_shell=False)
    prompt = ("tasks", "skill") if skill.path.endswith("/SKILL.md") else ("moving-in", "command")
    task = section(*prompt, name=skill.name, request=request, path=skill.path, text=text)
    files = [name for name in dict.fromkeys(_FILE.findall(text)) if name not in _FILE.findall(request)]
    return CommandTurn(task, request=request, commands=tuple(commands), untrusted=tuple(untrusted), files=tuple(files))


def gather(turn: CommandTurn, calls: Calls) -> None:
    """Records the outputs and files. A command has no more rights than the model, whoever wrote it."""
    journal, cwd = calls.context.journal, calls.context.files.location.cwd

    def attach(what: str, action: Action, refusal: str = "") -> None:
        try:
            if refusal:
                raise ToolError(refusal)
            output = calls.carry_out(action)
        except ToolError as error:
            journal.warn(f"{what} is left out. {error}")
            journal.record(Notice("command", tagged(section("moving-in", "not-attached", what=what, problem=error))))
            return
        text = tagged(section("moving-in", "attached", what=what, text=output.text))
        journal.record(Notice("command", text, output.output_file, output.read, output.pictures))
        journal.record(Info(f"Attached {what}{f' ({exit_words(output.exit_code)})' if output.exit_code else ''}."))

    for command in turn.commands:
        attach(f"!`{one_line(command, 200)}`", _Prelude(command), NOT_TRUSTED if command in turn.untrusted else "")
    files = {name: path for name in turn.files if os.path.isfile(path := real(cwd / os.path.expanduser(name)))}
    for index, (name, path) in enumerate(files.items()):
        too_many = f"A command brings at most {MOST_FILES} files." if index >= MOST_FILES else ""
        attach(f"@{name}", ReadTool(name), too_many or calls.rules.refusal(path))


def _values(skill: Skill, request: str, location: Location) -> dict[str, list[str]]:
    """Returns the words for each placeholder. The first is the text as prose has it, and the rest as a shell does."""
    try:
        words = shlex.split(request)
    except ValueError:  # prose, with an apostrophe
        words = request.split()
    # Claude Code counted from $1 at first, and from $0 later. A command that has no $0 is taken for an older one.
    first = 0 if re.search(r"\$0(?![\d.])", skill.text) else 1
    values = {f"${number}": word for number, word in enumerate(words, first)}
    values |= {f"$ARGUMENTS[{number}]": word for number, word in enumerate(words)}
    names = front_matter.items(skill.fields.get("arguments", ""))
    values |= {f"${name}": "".join(words[number : number + 1]) for number, name in enumerate(names)}
    values["${CLAUDE_PROJECT_DIR}"] = str(location.root)
    values["${CLAUDE_SKILL_DIR}"] = os.path.dirname(os.path.normpath(location.cwd / skill.path))
    return {name: [word, word] for name, word in values.items()} | {"$ARGUMENTS": [request, *words]}


def _filled(text: str, values: dict[str, list[str]], is_shell: bool) -> str:
    """Fills in the placeholders. In a shell command the user's words stay words, within quotes too."""

    def value(found: re.Match[str]) -> str:
        if found[2] not in values or (found[1] and is_shell):
            return found[0]
        if found[1]:
            return found[2]
        prose, *words = values[found[2]]
        if not is_shell:
            return prose
        quote = _open_quote(text[: found.start()])
        return f"{quote}{shlex.quote(prose)}{quote}" if quote else shlex.join(words)

    return re.sub(r"(\\?)(\$(?:ARGUMENTS\[\d+\]|\{\w+\}|\d+|\w+))", value, text)


def _open_quote(start: str) -> str:
    """Returns the quotation mark that is open at the end of the start of a shell command, or ""."""
    outer, quote = list[str](), ""
    for token in re.findall(r"\\.|\$\(|.", start, re.DOTALL):
        if quote == "'":
            quote = "" if token.endswith("'") else quote
        elif token == "$(" or (token == "(" and not quote):
            outer, quote = [*outer, quote], ""
        elif token == ")" and outer and not quote:
            quote = outer.pop()
        elif token == '"' or (token == "'" and not quote):
            quote = "" if quote else token
    return quote
