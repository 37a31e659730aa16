"""Commands' and tests' results, in words."""

from collections.abc import Iterable, Mapping

from hicode.check.cases import by_test
from hicode.events import Checked, Tests, ToolResult
from hicode.text.strings import counted, first_few, one_line

MOST_ERRORS, LONGEST_ERROR, LONGEST_NAME = 3, 110, 120
_PURPOSES = {
    "known": "known failures",
    "reach": "tests near the change",
    "before": "some tests on the starting files",
    "retry": "once more",
    "baseline": "starting files",
    "old_tests": "starting tests on the new code",
    "commit": "only what a commit would hold",
    "proof": "new tests on the starting code",
    "watch": "which lines the failing tests run",
}


def check_words(checked: Checked) -> str:
    return f"check ({_PURPOSES[checked.purpose]})" if checked.purpose in _PURPOSES else "check"


def turn_words(number: int, request: str) -> str:
    return f'Turn {number} ("{request}")'


def exit_words(exit_code: int | None) -> str:
    return "did not finish" if exit_code is None else f"exit {exit_code}"


def is_left_running(event: ToolResult | Checked) -> bool:
    """Says whether a command became a background job."""
    last_line = event.text.rpartition("\n")[2] if isinstance(event, ToolResult) else ""
    return event.exit_code is None and last_line.startswith("[running in the background")


def tests_words(tests: Tests) -> str:
    """Counts a run's tests, and names none."""
    failed = f"{failing_words(tests.failed)}, " if tests.failed else ""
    skipped = f", {tests.skipped_count} skipped" if tests.skipped_count else ""
    return f"{failed}{tests.passed_count} passing{skipped}"


def failing_words(names: Iterable[str]) -> str:
    groups = by_test(names)
    cases = sum(map(len, groups.values()))
    return f"{cases} FAILING" + (f" in {counted(len(groups), 'test')}" if cases > len(groups) else "")


def named_tests(names: Iterable[str]) -> list[str]:
    """Names each test once, with the number of its cases if there are several."""
    return [_test_words(test, cases) for test, cases in by_test(names).items()]


def _test_words(test: str, cases: list[str]) -> str:
    if cases == [test] or (len(cases) == 1 and len(cases[0]) <= LONGEST_NAME):
        return one_line(cases[0], LONGEST_NAME)
    return f"{one_line(test, LONGEST_NAME)} ({counted(len(cases), 'case')})"


def listed_tests(names: Iterable[str], most: int) -> str:
    """Lists the first few tests, with an ellipsis for a file or class that is the same as the test's before."""
    words, last_owner = [], ""
    for test in named_tests(names):
        owner = test.partition("[")[0].rpartition("::")[0]
        words.append("…" + test.removeprefix(owner) if owner and owner == last_owner else test)
        last_owner = owner
    return first_few(words, most)


def failure_rows(failed: Iterable[str], errors: Mapping[str, str]) -> list[tuple[str, str]]:
    """Gives a row to each of the commonest errors, with the tests that have it, and one row to all other tests."""
    by_error: dict[str, list[str]] = {}
    for cases in by_test(failed).values():
        error = next((errors[name] for name in cases if name in errors), "")
        by_error.setdefault(one_line(error, LONGEST_ERROR), []).extend(cases)
    told = sorted(filter(None, by_error), key=lambda error: -len(by_error[error]))[:MOST_ERRORS]
    rows = [f"{listed_tests(by_error[error], 2)}: {error}" for error in told]
    if others := [name for error, names in by_error.items() if error not in told for name in names]:
        rows.append(listed_tests(others, 3 if told else 6))
    return [("Failing", row) for row in rows]
