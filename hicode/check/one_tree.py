"""A verdict is about one tree.

It is the tree that the tests really loaded, and the one that is committed or put in the patch. A test counts as fixed
only if that same test was seen to fail and then seen to pass. Where hicode cannot tell, it says so and does not say
`verified`.

This module finds where a run's tree is not the workspace's, or not the delivered one. `comparison` matches the tests.
"""

import json
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from hicode.check.cases import Case
from hicode.check.file_kinds import MIXED_CONFIGURATION, TEST_CONFIGURATION, is_source, is_test_file, may_feed_tests
from hicode.events import Checkpoint, Edit, Event
from hicode.workspace.files import path_matcher

_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg")


def latest_tree(events: Sequence[Event]) -> str:
    return next((event.tree for event in reversed(events) if isinstance(event, Checkpoint)), "")


def unchecked(since_the_run: Iterable[Edit], work: Collection[str], outputs: Collection[str]) -> list[str]:
    """Picks the files whose change outdates a run: any of the work's, and others that are not mere outputs.

    A new file is taken for an output unless it is code, or says how tests run.
    """
    # The model's own runs of the tests make their outputs part of the work.
    work = {path for path in work if not (path in outputs and may_feed_tests(path, is_new=True))}
    is_configuration = path_matcher((*TEST_CONFIGURATION, *MIXED_CONFIGURATION))
    return [
        edit.path
        for edit in since_the_run
        if edit.path in work
        or (edit.path not in outputs and (edit.before or is_source(edit.path) or is_configuration(edit.path)))
    ]


def towards(delivered: Iterable[Edit], since_the_start: Iterable[Edit]) -> list[Edit]:
    """Returns the edits which, taken back, turn a tree into the starting one with only the delivered edits."""
    wanted, actual = ({edit.path: edit for edit in edits} for edits in (delivered, since_the_start))
    edits = [
        Edit(
            path,
            wanted[path].after if path in wanted else actual[path].before,
            actual[path].after if path in actual else wanted[path].before,
        )
        for path in sorted({*wanted, *actual})
    ]
    return [edit for edit in edits if edit.before != edit.after]


def loaded_elsewhere(
    root: Path, changed: Iterable[str], loaded: Collection[tuple[str, str]], frozen: Path | None = None
) -> dict[str, Path]:
    """Maps each changed file to the different copy of it that the tests loaded, as from another checkout.

    `loaded` has each outermost Python module or package: the folder that it was found in, and its path from there.
    `frozen` is a copy of the workspace, if the verdict is about that.
    """
    found, files = {}, frozen or root
    for path in changed:
        if (linked := _linked_copy(root, path)) and _content(linked) != _content(files / path):
            found[path] = linked
        for folder, unit in loaded:
            # Every `python -m` has a __main__.py, and a test's temporary copy is gone by now.
            if unit == "__main__.py" or not Path(folder, unit).exists():
                continue
            if (at := f"/{path}/".find(f"/{unit}/")) < 0:
                continue
            own, copy = root / path[:at], Path(folder, path[at:])
            if Path(folder).name in ("site-packages", "dist-packages"):
                is_copy = _holds_a_projects_code(root, path[:at]) and (str(own), unit) not in loaded
                is_copy &= copy.exists() or (path.endswith(".py") and not is_test_file(path))  # wheels leave files out
            else:
                is_copy = not Path(folder).is_relative_to(root) and f"{folder}/".endswith(f"/{path[:at]}")
            is_code = path[at:] == unit or (own / unit / "__init__.py").exists()
            if is_copy and is_code and _content(copy) != _content(files / path):
                found[path] = copy
    return found


def outlived(old_tests: Sequence[Case], last: Sequence[Case]) -> set[str]:
    """Returns the failing old tests that run less often now, so that a pass under their name is a namesake's."""
    before, now = (Counter((case.name, case.file) for case in cases) for cases in (old_tests, last))
    passing = {case.name for case in last if case.status == "passed"}
    failed = (case for case in old_tests if case.status == "failed" and case.name in passing)
    return {case.name for case in failed if now[case.name, case.file] < before[case.name, case.file]}


def _linked_copy(root: Path, path: str) -> Path | None:
    """Returns what Node loads for the file when its package is imported by name, if that is in another checkout."""
    package = next((each for each in Path(path).parents[:-1] if (root / each / "package.json").is_file()), None)
    if package is None or "node_modules" in package.parts:
        return None
    with suppress(ValueError, KeyError, TypeError, OSError):
        name = json.loads((root / package / "package.json").read_bytes())["name"]
        links = (folder / "node_modules" / name for folder in (root / package).parents)
        target = next((link.resolve() for link in links if link.exists()), root)
        if not target.is_relative_to(root) and "node_modules" not in target.parts:
            return target / Path(path).relative_to(package)
    return None


def _holds_a_projects_code(root: Path, folder: str) -> bool:
    project = re.sub(r"(^|/)(src|lib|python)/$", "", folder)
    return not project or any(os.path.isfile(root / project / name) for name in _MANIFESTS)


def _content(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except OSError:
        return None
