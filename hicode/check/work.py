"""The work that the check judges: all since it last stood, however many turns that took."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from hicode.check.cases import Selection
from hicode.check.file_kinds import (
    MIXED_CONFIGURATION,
    TEST_CONFIGURATION,
    is_test_file,
    is_test_module,
    may_feed_tests,
)
from hicode.check.inline_tests import SUFFIXES, with_tests_of
from hicode.check.suite import Alteration
from hicode.errors import UsageError
from hicode.events import Checked, Checkpoint, Edit, Event, Judged, Result, ToolResult
from hicode.memory.turns import as_if_waited, awaiting_verdict, taken_back
from hicode.session.changes import Changes, changed_paths, changes_files
from hicode.session.switches import only_switched
from hicode.text.files import read_leniently, write_atomically
from hicode.workspace.files import path_matcher
from hicode.workspace.git import restore

_SCRIPT_NAME = re.compile(r"(test|check)(s|er|ing|suite|runner|all)?(?![a-z])|\.sh$")
# These tools read the files that they are given, and run none of them.
_READING = re.compile(
    r"(?<![\w.-])(mypy|pyright|ruff|flake8|pyflakes|pylint|black|isort|py_compile|compileall|eslint|prettier|tsc)"
    r" [^;&|\n]*"
)
_SETUP = re.compile(
    r"""(?:setupFiles\w*|globalSetup|testEnvironment)["']?\s*:\s*(?:\[[^]]*|\S+)"""
    r"|--(?:require|import)[ =]\S+|\S+\.sh\b"
)


def start_of_work(events: Sequence[Event]) -> int:
    """Returns where the work last stood. A switch of branch starts it afresh, unless some of it was still due."""
    start = _last_settled(events)
    for index in range(start, len(events)):
        match events[index]:
            case Result(outcome="unverified", check=None, files_switched=(_, *_)):
                if changed_paths(since := events[start:index]) - only_switched(since):
                    break
                start = index
    return start


def _last_settled(events: Sequence[Event]) -> int:
    undone = taken_back(events)
    for index in reversed(range(len(events))):
        match events[index]:
            case Judged(outcome="verified" | "no_worse"):
                if (ended := awaiting_verdict(events[:index]) or 0) not in undone:
                    return ended
            case _ if index in undone:
                pass
            case Result(outcome="verified" | "no_worse") | Checked(purpose="user"):
                return index
            case Result(outcome="unverified", check=None, files_changed=(_, *_), unchecked=""):  # there was no check
                return index
    return 0


def _standing(events: Sequence[Event], start: int) -> list[Event]:
    """Returns the events from `start` on, less the runs of tests on work that the user has taken back."""
    undone = taken_back(events)
    return [
        event
        for index, event in enumerate(events[start:], start)
        if not (index in undone and isinstance(event, Checked | ToolResult))
    ]


def stored_baseline(events: Sequence[Event], command: str) -> Checked | None:
    """Finds a recorded run of the check on the files that the work began with."""
    events = as_if_waited(events)
    start, has_changed = start_of_work(events), False
    for event in _standing(events, start):
        has_changed |= changes_files(event)
        is_candidate = isinstance(event, Checked) and event.first and event.command == command
        if is_candidate and isinstance(event, Checked) and (event.purpose == "baseline" or not has_changed):
            return event
    # The run that settled the work before serves, unless the user has changed files since.
    ended = next((event for event in reversed(events[:start]) if isinstance(event, Checkpoint)), None)
    began = next((event for event in events[start:] if isinstance(event, Checkpoint)), None)
    settling = events[start]
    if isinstance(settling, Result) and settling.check and ended and began and ended.tree == began.tree:
        runs = [event for event in events[:start] if isinstance(event, Checked) and event.purpose in ("", "user")]
        return runs[-1] if runs and runs[-1].command == command else None
    return None


def seen_failing(events: Sequence[Event]) -> set[str]:
    """Returns the tests that have failed in the work so far, in the check or in the model's own runs."""
    events = as_if_waited(events)
    work = _standing(events, start_of_work(events))
    runs = [
        each for each in work if isinstance(each, ToolResult) or (isinstance(each, Checked) and not _is_trial(each))
    ]
    return {name for run in runs if run.tests for name in run.tests.failed}


def is_named_in(text: str, path: str) -> bool:
    """Returns whether a whole word of a command or a setting leads to the file, from whichever folder."""
    for word in re.findall(r"[\w./@+-]+", re.sub(r"\$\w+", "", text)):
        if f"/{path}".endswith("/" + re.sub(r"^(\.*/)+", "", word)) or (word[0] == "/" and word.endswith(f"/{path}")):
            return True
    return False


def _is_trial(checked: Checked) -> bool:
    return checked.purpose in ("reach", "before", "old_tests", "proof", "commit")


@dataclass(frozen=True)
class HalfUndone:
    """A copy with either the tests' changes or the code's taken back, and the tests to run on it."""

    alteration: Alteration
    selection: Selection | None  # none for all tests
    paths: tuple[str, ...]  # the changed tests and configuration
    has_tests: bool = True  # and not only configuration


class Work:
    """The changed files, parted into the code and what tests it."""

    def __init__(self, changes: Changes, events: Sequence[Event], command: str) -> None:
        self._git, self._command = changes.checkpoints.git, _READING.sub("", command)
        self.edits = changes.net_since(start_of_work(events))
        self.paths = {edit.path for edit in self.edits}

    def start(self) -> Alteration:
        return self._taking_back(self.edits)

    def without(self, paths: Collection[str], others: Sequence[Edit] = ()) -> Alteration:
        """Takes back the changes to these files. One that no checkpoint has is new, and is removed."""
        known = {edit.path: edit for edit in self.edits}
        return self._taking_back([*others, *(known.get(path, Edit(path, None, None)) for path in paths)])

    @cached_property
    def old_tests(self) -> HalfUndone | None:
        """Pairs the starting tests with the new code, if a test or how tests run was changed or removed."""
        touched = [edit for edit in self._test_side if edit.before or self._is_configuration(edit.path)]
        texts = self._crossed(has_old_tests=True)
        if not (touched or texts):
            return None
        paths = (*(edit.path for edit in touched), *texts)
        has_tests = bool(texts) or any(map(is_test_file, paths))
        return HalfUndone(self._taking_back(self._test_side, texts), self._selection(paths), paths, has_tests)

    @cached_property
    def proof(self) -> HalfUndone | None:
        """Pairs the new tests with the starting code, if both were changed."""
        tests = [edit.path for edit in self._test_side if edit.after and not self._is_configuration(edit.path)]
        texts = self._crossed(has_old_tests=False)
        code = [edit for edit in self.edits if edit not in self._test_side]
        code = [edit for edit in code if not may_feed_tests(edit.path, is_new=not edit.before)]
        code = code or [edit for edit in self.edits if self._is_mixed(edit.path)]
        if not (code and (tests or texts)):
            return None
        modules = [path for path in tests if is_test_module(path)]
        paths = (*(modules or tests), *texts)
        return HalfUndone(self._taking_back(code, texts), self._selection(paths), paths)

    @cached_property
    def _test_side(self) -> list[Edit]:
        return [edit for edit in self.edits if is_test_file(edit.path) or self._is_configuration(edit.path)]

    @cached_property
    def _is_mixed(self) -> Callable[[str], bool]:
        return path_matcher(MIXED_CONFIGURATION)

    @cached_property
    def _is_only_configuration(self) -> Callable[[str], bool]:
        return path_matcher(TEST_CONFIGURATION)

    @cached_property
    def _setup_lines(self) -> str:
        """The parts of the runners' configuration that name a set-up file, and of recipes that name a shell script."""
        root, found = self._git.folder, []
        for folder in {root, *(root / parent for edit in self.edits for parent in Path(edit.path).parents)}:
            for path in folder.iterdir() if folder.is_dir() else ():
                name = str(path.relative_to(root))
                if path.suffix != ".py" and (self._is_only_configuration(name) or self._is_mixed(name)):
                    with suppress(UsageError):
                        found += _SETUP.findall(read_leniently(path))
        return "\n".join(found)

    def _is_configuration(self, path: str) -> bool:
        name = path.rpartition("/")[2]
        is_its_script = _SCRIPT_NAME.search(name) and not is_test_module(path) and is_named_in(self._command, path)
        is_named = "." in name and is_named_in(self._setup_lines, path)
        return bool(is_its_script or is_named) or self._is_only_configuration(path) or self._is_mixed(path)

    @cached_property
    def _versions(self) -> dict[str, list[bytes]]:
        """The text, before and after, of each changed file that may hold tests among other things."""
        return {
            edit.path: [self._git("cat-file", "blob", state.split()[1]) for state in (edit.before, edit.after)]
            for edit in self.edits
            if edit.path.endswith(SUFFIXES) and edit.before and edit.after and edit not in self._test_side
        }

    def _crossed(self, has_old_tests: bool) -> dict[str, bytes]:
        """Gives each file whose own tests were changed the old tests with the new code, or the reverse."""
        pairs = {path: (new, old) if has_old_tests else (old, new) for path, (old, new) in self._versions.items()}
        return {
            path: text for path, (code, tests) in pairs.items() if (text := with_tests_of(path, code, tests)) != code
        }

    def _selection(self, paths: Sequence[str]) -> Selection | None:
        """Selects these files only if all are test modules: any test may depend on a fixture or the configuration."""
        return Selection(files=tuple(paths)) if all(map(is_test_module, paths)) else None

    def _taking_back(self, edits: Sequence[Edit], texts: dict[str, bytes] | None = None) -> Alteration:
        def alter(root: Path) -> None:
            for edit in sorted(edits, key=lambda edit: edit.before is not None):  # removals make room
                if (root / edit.path).parent.resolve() != (root / edit.path).parent:  # it is shared with the user
                    continue
                if edit.before or (root / edit.path).is_file() or (root / edit.path).is_symlink():
                    restore.put(root, root / edit.path, edit.before, self._git)
            for path, text in (texts or {}).items():
                write_atomically(root / path, text)

        return alter
