"""One test's result, in the same form for every runner."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from hicode.events import Checked, Tests

SUBTEST = " (subtest: "
THE_CHECK = "(the check)"  # stands for a failure that no test is named for
_PARAMETERS = re.compile(r"(?<=[\w)])\[.*\]$", re.DOTALL)


@dataclass(frozen=True)
class Case:
    """`name` is the same in every run and every copy of the project.

    A subtest is named `PARENT (subtest: WHICH)`, and is a case only if it failed or was skipped. A test with a failed
    subtest is not also a case that passed.
    """

    name: str
    status: Literal["passed", "failed", "skipped"]
    detail: str = ""  # of a failure: the assertion or exception, its traceback and the test's output
    file: str = ""  # from the workspace's root, if known
    line: int = 0
    # A file, module or package that could not be loaded or built. The names of its tests would start with its own;
    # where they would not, its name is in parentheses, such as "(build)".
    unloaded: bool = False
    xfailed: bool = False  # "skipped", since it failed as pytest was told to expect


@dataclass(frozen=True)
class Selection:
    """The tests with these names, and all in these files. A runner that cannot pick so exactly runs more."""

    names: tuple[str, ...] = ()
    files: tuple[str, ...] = ()  # from the workspace's root
    watched: tuple[str, ...] = ()  # if any, the lines that each test executes are reported; these are known to fail
    all_but: tuple[str, ...] = ()  # if any, a runner that is able to also runs every test that is not among these


def parent_of(name: str) -> str:
    return name.partition(SUBTEST)[0]


def by_test(names: Iterable[str]) -> dict[str, list[str]]:
    """Groups names under their test: parametrized cases and subtests together, and any other name by itself."""
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(_PARAMETERS.sub("", parent_of(name)), []).append(name)
    return groups


def failing_in(run: Checked) -> list[str]:
    """Returns the names of a run's failures, with THE_CHECK for one that failed without naming a test."""
    if run.tests and run.tests.failed:
        return list(run.tests.failed)
    return [] if run.exit_code == 0 else [THE_CHECK]


def tests_of(cases: Iterable[Case]) -> Tests:
    """Sums up a run's cases. Where two have one name, a failure counts rather than a pass, and a skip is kept."""
    cases = list(cases)
    failed = dict.fromkeys(case.name for case in cases if case.status == "failed")
    passed = dict.fromkeys(case.name for case in cases if case.status == "passed" and case.name not in failed)
    skipped = dict.fromkeys(case.name for case in cases if case.status == "skipped")
    unloaded = dict.fromkeys(case.name for case in cases if case.unloaded and case.status == "failed")
    return Tests(tuple(failed), tuple(passed), len(passed), len(skipped), tuple(skipped), tuple(unloaded))
