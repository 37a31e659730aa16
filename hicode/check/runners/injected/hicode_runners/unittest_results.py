"""Unittest: listens to the result object of its text runner, which Django's runner uses too."""

from __future__ import annotations

import os
import re
import sys
import traceback
from typing import Any

from .reporting import Reporter, claim, subtest, subtest_label

NO_TESTS = 5
_STATUSES = {
    "addSuccess": "passed",
    "addFailure": "failed",
    "addError": "failed",
    "addUnexpectedSuccess": "failed",
    "addSkip": "skipped",
    "addExpectedFailure": "skipped",
    "addSubTest": "failed",
}
_waiting: list[Reporter] = []  # claimed while the tests load


def attach(main: Any) -> None:
    runner = main.runner.TextTestRunner
    parse, run = main.TestProgram.parseArgs, runner.run
    run_tests = main.TestProgram.runTests

    def load(program: Any, *arguments: Any, **options: Any) -> None:
        if not (reporter := claim()):
            return parse(program, *arguments, **options)  # type: ignore[no-any-return]
        try:
            parse(program, *arguments, **options)
        except Exception as error:
            frames = [each for each in traceback.format_tb(error.__traceback__)[1:] if "/unittest/" not in each]
            detail = "".join(frames + traceback.format_exception_only(type(error), error))
            reporter.case("(load)", "failed", detail, unloaded=True)
            reporter.close("ran")
            raise
        _waiting.append(reporter)
        return None

    def run_program(program: Any) -> None:
        is_narrowed = bool(_waiting and _waiting[0].selection)
        try:
            run_tests(program)
        except SystemExit as stop:
            if is_narrowed and stop.code == NO_TESTS:
                sys.exit(0)
            raise
        finally:
            if _waiting:  # a runner of another kind ran them
                _waiting.pop().withdraw()

    def run_and_report(self: Any, test: Any) -> Any:
        if not (reporter := _waiting.pop() if _waiting else claim()):
            return run(self, test)
        reporter.names_start_at(reporter.started_in)
        if reporter.selection:
            wanted = reporter.selection
            _narrow(test, wanted["names"], wanted["files"], set(wanted["all_but"]))
        if reporter.watch and hasattr(test, "_tests"):
            failing = reporter.watch["failing"]
            test._tests = sorted(_leaves(test), key=lambda each: _name(each) not in failing)
        make_result, end = self._makeResult, None
        self._makeResult = lambda: _with_listeners(make_result(), reporter)
        try:
            result = run(self, test)
            end = "ran" if not (result.shouldStop and result.wasSuccessful()) else None
            return result
        finally:
            del self._makeResult
            reporter.close(end)

    main.TestProgram.parseArgs, main.TestProgram.runTests, runner.run = load, run_program, run_and_report


def _with_listeners(result: Any, reporter: Reporter) -> Any:
    failures: dict[str, str] = {}

    def listen(method: str, status: str) -> None:
        original = getattr(result, method)

        def listener(test: Any, *more: Any, **options: Any) -> Any:
            nonlocal failures
            error = more[-1] if more else None
            if method != "addSubTest" or error:
                name, detail = _name(more[0] if method == "addSubTest" else test), ""
                if status == "failed":
                    detail = failures.get(name, "")
                    detail += result._exc_info_to_string(error, test) if error else "Unexpected success"
                    failures = {name: detail}  # for a teardown that fails too
                unloaded = status == "failed" and type(test).__name__ in ("_FailedTest", "_ErrorHolder")
                reporter.case(name, status, detail, *_place(test), unloaded=unloaded)
            else:
                reporter.case(_name(more[0]), "passed", "", "", 0)
            return original(test, *more, **options)

        setattr(result, method, listener)

    for method, status in _STATUSES.items():
        if hasattr(result, method):
            listen(method, status)
    if tracer := reporter.tracer():
        _trace_each_test(result, tracer)
    return result


def _trace_each_test(result: Any, tracer: Any) -> None:
    start, stop, problems = result.startTest, result.stopTest, 0

    def start_and_trace(test: Any) -> None:
        nonlocal problems
        start(test)
        problems = len(result.failures) + len(result.errors)
        tracer.start(_name(test), _place(test)[0])

    def stop_and_report(test: Any) -> None:
        tracer.stop(_name(test), len(result.failures) + len(result.errors) > problems)
        stop(test)
        result.shouldStop = tracer.is_late() and _name(test) not in tracer.failing

    result.startTest, result.stopTest, result.failfast = start_and_trace, stop_and_report, False


def _leaves(suite: Any) -> list[Any]:
    return [leaf for each in suite._tests for leaf in _leaves(each)] if hasattr(suite, "_tests") else [suite]


def _name(test: Any) -> str:
    if type(test).__name__ == "_SubTest":
        message = None if type(test._message) is object else test._message
        return subtest(
            _name(test.test_case), subtest_label(message, {k: repr(each) for k, each in test.params.items()})
        )
    if _stands_for_module(test):
        return str(test._testMethodName)
    fixture = re.fullmatch(r"(?:setUp|tearDown)\w+ \((.+)\)", test.id())
    return fixture[1] if fixture else str(test.id())


def _stands_for_module(test: Any) -> bool:
    return type(test).__module__ == "unittest.loader"


def _place(test: Any) -> tuple[str, int]:
    test = getattr(test, "test_case", test) if type(test).__name__ == "_SubTest" else test
    if _stands_for_module(test):
        paths = [os.path.join(folder, *_name(test).split(".")) + ".py" for folder in sys.path]
        return next((os.path.abspath(path) for path in paths if os.path.exists(path)), ""), 0
    file = getattr(sys.modules.get(type(test).__module__), "__file__", None) or ""
    code = getattr(getattr(test, getattr(test, "_testMethodName", ""), None), "__code__", None)
    return file and os.path.abspath(file), code.co_firstlineno if code and code.co_filename == file else 0


def _narrow(suite: Any, names: list[str], files: list[str], all_but: set[str]) -> None:
    def is_wanted(test: Any) -> bool:
        if hasattr(test, "_tests"):
            _narrow(test, names, files, all_but)
            return True
        if not hasattr(test, "id") or (all_but and _name(test) not in all_but):
            return True
        own = f"{_name(test)}."
        is_named = any(own.startswith(f"{name}.") or name.startswith(own) for name in names)
        return is_named or any(_place(test)[0].endswith(f"/{file}") for file in files)

    if hasattr(suite, "_tests"):
        suite._tests = list(filter(is_wanted, suite._tests))
