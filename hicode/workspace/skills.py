"""Skills, whose front matter says when the rest is worth reading, and custom commands, which only the user calls."""

import contextlib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from hicode.errors import UsageError
from hicode.settings import user_file
from hicode.text import front_matter
from hicode.text.files import read_document
from hicode.text.strings import one_line
from hicode.workspace.location import Location
from hicode.workspace.moving_in.homes import claude_home, markdown_below

FOLDERS = (".agents/skills", ".claude/skills", ".codex/skills", ".github/skills")
MOST_SKILLS = 100
DESCRIPTIONS_CHARACTERS = 8000
LONGEST_DESCRIPTION = 1024
_SHELL_LINE = re.compile(r"(?<!\S)!`([^`\n]+)`|^```!\n(.*?)\n```$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    path: str
    hidden: bool  # the model is not told of it
    is_command: bool
    text: str
    fields: Mapping[str, str]
    is_personal: bool = False

    @property
    def shell_lines(self) -> list[str]:
        """The commands that it runs before the model is asked, with their placeholders."""
        return [inline or block for inline, block in _SHELL_LINE.findall(self.text)]


def find(location: Location, warn: Callable[[str], None]) -> list[Skill]:
    """Returns all skills and custom commands.

    Of two with one name, a skill counts before a command, and then the nearer: the working folder's, the root's, then
    the user's.
    """
    skills: dict[str, Skill] = {}
    for path in _files(location):
        try:
            skill = _read(path, location.shown(path))
            skills.setdefault(skill.name, replace(skill, is_personal=_is_personal(path, location)))
        except UsageError as error:
            warn(f"A skill is left out. {error}")
    for top in [*(folder / ".claude/commands" for folder in location.folders()), claude_home() / "commands"]:
        for path in markdown_below(top):
            try:
                if top.parent != claude_home() and not _is_plainly_inside(path, location):
                    raise UsageError(f"{location.shown(path)} links to what is not a Markdown file of the workspace.")
                command = _read_command(path, top, location.shown(path))
                skills.setdefault(command.name, replace(command, is_personal=_is_personal(path, location)))
            except UsageError as error:
                warn(f"A command is left out. {error}")
    return list(skills.values())


def typed_name(skill: Skill) -> str:
    return re.sub(r"[^\w:-]+", "-", skill.name)


def called(name: str, commands: Mapping[str, Skill]) -> Skill | None:
    """Returns the command of this name. Its folder, as in `git:commit`, may be left out if no other has that name."""
    namesakes = [skill for whole, skill in commands.items() if whole.rpartition(":")[2] == name]
    return commands.get(name) or (namesakes[0] if len(namesakes) == 1 else None)


def listing(location: Location, warn: Callable[[str], None]) -> str:
    """Returns the list of skills for the model, with a line for each."""
    listed = [skill for skill in find(location, warn) if not skill.hidden]
    if len(listed) > MOST_SKILLS:
        warn(f"There are {len(listed)} skills; the model is told of the nearest {MOST_SKILLS}.")
    listed = listed[:MOST_SKILLS]
    width = min(LONGEST_DESCRIPTION, DESCRIPTIONS_CHARACTERS // max(1, len(listed)))
    return "\n".join(f"- {skill.name} ({skill.path}): {one_line(skill.description, width)}" for skill in listed)


def _files(location: Location) -> list[Path]:
    def within(folders: list[Path]) -> list[Path]:
        found: list[Path] = []
        for folder in folders:
            with contextlib.suppress(OSError):
                found += sorted(path for path in folder.glob("*/SKILL.md") if path.is_file())
        return found

    own = within([folder / name for folder in location.folders() for name in FOLDERS])
    personal = within(
        [user_file().parent / "skills", *(Path.home() / name for name in FOLDERS), claude_home() / "skills"]
    )
    # As with AGENTS.md, a repository's link must not bring in a file from elsewhere.
    return list(dict.fromkeys([path for path in own if path.resolve().is_relative_to(location.root)] + personal))


def _is_personal(path: Path, location: Location) -> bool:
    return not path.is_relative_to(location.root) or location.root == Path.home()


def _is_plainly_inside(path: Path, location: Location) -> bool:
    return path.resolve().is_relative_to(location.root) and path.resolve().suffix == ".md"


def _read(path: Path, shown: str) -> Skill:
    fields, text = front_matter.split(read_document(path))
    if not fields.get("description"):
        raise UsageError(f"{shown} needs front matter between --- lines, with a description.")
    hidden = fields.get("disable-model-invocation", "").lower().startswith("true")
    is_command = not fields.get("user-invocable", "").lower().startswith("false")
    name = one_line(fields.get("name") or path.parent.name, 64)
    return Skill(name, fields["description"], shown, hidden, is_command, text, fields)


def _read_command(path: Path, top: Path, shown: str) -> Skill:
    fields, text = front_matter.split(read_document(path))
    if not text:
        raise UsageError(f"{shown} has no text.")
    meaning = [fields.get("argument-hint"), fields.get("description") or text.partition("\n")[0].lstrip("# ")]
    name = ":".join(path.relative_to(top).with_suffix("").parts)
    return Skill(name, ": ".join(filter(None, meaning)), shown, True, True, text, fields)
