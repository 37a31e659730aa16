"""Guesses which tests a change reaches, from their text. A guess decides what runs first, and never a verdict."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import PurePosixPath

from hicode.check.cases import Selection
from hicode.check.digest.sources import ProjectFiles, words
from hicode.check.file_kinds import MIXED_CONFIGURATION, TEST_CONFIGURATION, is_test_file, is_test_module
from hicode.events import Edit
from hicode.workspace.files import path_matcher
from hicode.workspace.git.program import Git
from hicode.workspace.outline import definitions, language_of

LARGEST_SHARE = 1 / 3  # of the tests' text; more is no head start
MOST_FILES, MOST_CHANGED = 8, 50
_PROSE = re.compile(r"(?i)\.(md|markdown|rst|adoc)$|^(readme|licen[cs]e|changes|changelog|authors|notice)(\.txt)?$")


def reaching(edits: Sequence[Edit], project: ProjectFiles, store: Git) -> Selection:
    """Picks the test files that changed, are named after a changed file, or name a changed definition."""
    texts = {path: project.text(path) for path in project.paths if is_test_module(path)}
    code = [edit for edit in edits if language_of(edit.path) and not is_test_file(edit.path)][:MOST_CHANGED]
    scores = Counter[str]()
    scores.update({edit.path: 1000 for edit in edits if edit.path in texts})
    stems = [_stem(edit.path) for edit in code]
    scores.update({path: 100 for path in texts if _stem(path) and _stem(path) in stems})
    names = set[str]().union(*(_changed_names(edit, project.text(edit.path), store) for edit in code))
    used = {path: names.intersection(re.findall(r"\w+", text)) for path, text in texts.items() if names}
    users = Counter(name for each in used.values() for name in each)
    scores.update({path: sum(100 // users[name] for name in each) for path, each in used.items()})  # rare names count
    room, chosen = sum(map(len, texts.values())) * LARGEST_SHARE, list[str]()
    for path, score in scores.most_common():
        if score and len(texts[path]) <= room and len(chosen) < MOST_FILES:
            room -= len(texts[path])
            chosen.append(path)
    return Selection(files=tuple(chosen))


def is_prose(path: str) -> bool:
    return bool(_PROSE.search(path)) and not is_test_file(path)


def is_unread(paths: Collection[str], project: ProjectFiles, command: str) -> bool:
    """Returns whether the tests, their set-up and the check show no sign of reading any of these documents."""
    if any(">>>" in project.text(path) for path in paths):
        return False
    places = [PurePosixPath(path) for path in paths]
    signs = [re.escape(place.name) for place in places]
    signs += [rf"[*\"']{re.escape(place.suffix)}\b" for place in places if place.suffix]
    signs += [rf"[\"'/ ]{re.escape(place.parts[0])}[\"']" for place in places if place.parts[1:]]
    # A manifest names the README for the package's description, and its folder of documents for the archive.
    sign, is_manifest = re.compile("|".join(signs)), path_matcher(("pyproject.toml", "Cargo.toml", "setup.cfg"))
    is_set_up = path_matcher((*TEST_CONFIGURATION, *MIXED_CONFIGURATION))
    for path in project.paths:
        if is_manifest(path):
            if re.search(r"doctest.glob|markdown.docs|codeblocks", project.text(path)):
                return False
        elif (is_test_file(path) or is_set_up(path) or path.endswith(".rs")) and sign.search(project.text(path)):
            return False
    return not (sign.search(command) or any(place.parts[0] in re.split(r"[\s/]", command) for place in places))


def _stem(path: str) -> list[str]:
    return [word for word in words(PurePosixPath(path).stem) if word not in ("test", "tests", "spec")]


def _changed_names(edit: Edit, text: str, store: Git) -> set[str]:
    """Returns the words in the names of the definitions that differ, and of those that hold them."""

    def bodies(source: str) -> set[tuple[str, str]]:
        lines = source.split("\n")
        return {(each.name, "\n".join(lines[each.first - 1 : each.last])) for each in definitions(edit.path, source)}

    before = store("cat-file", "blob", edit.before.split()[1]).decode(errors="replace") if edit.before else ""
    return {word for name, _ in bodies(before) ^ bodies(text) for word in re.findall(r"\w+", name)}
