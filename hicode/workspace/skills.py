"""Skills: folders with a SKILL.md, whose front matter says when the rest is worth reading."""

import contextlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from hicode.errors import UsageError
from hicode.settings import user_file
from hicode.text.files import read_document
from hicode.text.strings import one_line
from hicode.workspace.location import Location

FOLDERS = (".agents/skills", ".claude/skills", ".codex/skills", ".github/skills")
MOST_SKILLS = 100
DESCRIPTIONS_CHARACTERS = 8000
LONGEST_DESCRIPTION = 1024
_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(.*?)\n---[ \t]*$", re.DOTALL | re.MULTILINE)
_FIELD = re.compile(r"(?m)^([\w-]+):(.*(?:\n(?:[ \t].*)?$)*)")


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    path: str
    hidden: bool  # the model is not told of it
    is_command: bool
    text: str


def find(location: Location, warn: Callable[[str], None]) -> list[Skill]:
    """Returns all skills.

    Of two with one name, the nearer counts: the working folder's, the root's, then the user's.
    """
    skills: dict[str, Skill] = {}
    for path in _files(location):
        try:
            skill = _read(path, location.shown(path))
            skills.setdefault(skill.name, skill)
        except UsageError as error:
            warn(f"A skill is left out. {error}")
    return list(skills.values())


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
    personal = within([user_file().parent / "skills", *(Path.home() / name for name in FOLDERS)])
    # As with AGENTS.md, a repository's link must not bring in a file from elsewhere.
    return list(dict.fromkeys([path for path in own if path.resolve().is_relative_to(location.root)] + personal))


def front_matter(path: Path) -> tuple[dict[str, str], str]:
    """Returns a Markdown file's fields, and the text below them."""
    document = read_document(path).replace("\r\n", "\n")
    found = _FRONT_MATTER.match(document)
    fields = {key: _value(text) for key, text in _FIELD.findall(found[1] if found else "")}
    return fields, document[found.end() if found else 0 :].strip()


def _read(path: Path, shown: str) -> Skill:
    fields, text = front_matter(path)
    if not fields.get("description"):
        raise UsageError(f"{shown} needs front matter between --- lines, with a description.")
    hidden = fields.get("disable-model-invocation", "").lower().startswith("true")
    is_command = not fields.get("user-invocable", "").lower().startswith("false")
    name = one_line(fields.get("name") or path.parent.name, 64)
    return Skill(name, fields["description"], shown, hidden, is_command, text)


def _value(text: str) -> str:
    """Parses a value of the front matter.

    Unquoted text is taken as written: people put colons and # in it, which other agents let pass.
    """
    if (text := text.strip())[:1] in ("'", '"', ">", "|"):
        import yaml

        with contextlib.suppress(yaml.YAMLError):
            return str(yaml.load(f"key: {text}", yaml.BaseLoader)["key"]).strip()
    return text
