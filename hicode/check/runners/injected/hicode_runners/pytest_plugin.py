"""Pytest: a plugin that reports each result as it comes, and picks the selected tests."""

from __future__ import annotations

import ast
import contextlib
import os
import re
import traceback
from collections.abc import Generator
from typing import Any

from .reporting import Reporter, claim, drop_fallback, subtest, subtest_label

NO_TESTS = 5


def attach(config: Any) -> None:
    drop_fallback()
    initialize = config.PytestPluginManager.__init__

    def initialize_with_plugin(manager: Any, *arguments: Any, **options: Any) -> None:
        initialize(manager, *arguments, **options)
        manager.register(PytestStart())

    config.hookimpl(hookwrapper=True)(PytestStart.pytest_load_initial_conftests)
    config.hookimpl(hookwrapper=True)(PytestWatcher.pytest_runtest_protocol)
    config.hookimpl(optionalhook=True)(XdistMessenger.pytest_configure_node)
    config.PytestPluginManager.__init__ = initialize_with_plugin


class PytestStart:
    results: PytestResults | None = None

    def pytest_load_initial_conftests(self, early_config: Any) -> Generator[None, Any, None]:
        reporter = claim()
        if reporter:
            reporter.names_start_at(_root_of(early_config))
            self.results = PytestResults(reporter, early_config)
            early_config.add_cleanup(self.results.close)
        outcome = yield
        if reporter and self.results and outcome.excinfo and outcome.excinfo[0].__name__ == "ConftestImportFailure":
            error = outcome.excinfo[1]
            cause = error.__cause__ or error
            frames = [each for each in traceback.format_tb(cause.__traceback__) if not re.search("_pytest|<fro", each)]
            detail = "".join(frames + traceback.format_exception_only(type(cause), cause))
            reporter.case("(conftest)", "failed", detail, str(error.path), unloaded=True)
            self.results.end = "ran"
            self.results.close()

    def pytest_configure(self, config: Any) -> None:
        wanted = getattr(config, "workerinput", {}).get("hicode")  # xdist's workers collect for themselves
        if self.results:
            reporter = self.results.reporter
            config.pluginmanager.register(self.results)
            if not reporter.as_typed:
                config.option.continue_on_collection_errors = True
            if tracer := reporter.tracer():
                # All in this process, and to the end whatever fails.
                vars(config.option).update(dist="no", tx=[], numprocesses=0, maxfail=0, reruns=0)
                config.pluginmanager.register(PytestWatcher(tracer, reporter.root))
            wanted = reporter.selection and {"root": [reporter.root], **reporter.selection}
        if wanted:
            picker = PytestPicker if hasattr(config, "stash") and not wanted["all_but"] else ItemPicker
            config.pluginmanager.register(picker(wanted, _root_of(config)))
            config.pluginmanager.register(XdistMessenger(wanted))
            if coverage := config.pluginmanager.getplugin("_cov"):
                coverage.options.cov_fail_under = 0  # a few tests cannot reach it


class PytestResults:
    def __init__(self, reporter: Reporter, config: Any) -> None:
        self.reporter = reporter
        self.end: str | None = "idle"
        self._config = config
        self._failures: dict[str, str] = {}
        self._stopped = False

    def close(self) -> None:
        self.reporter.close(self.end)

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed and not self._only_lists():
            self._report_case(report.nodeid or "(collection)", report, report.outcome, unloaded=report.failed)

    def pytest_runtest_logreport(self, report: Any) -> None:
        name, context = report.nodeid, getattr(report, "context", None)
        if hasattr(context, "kwargs"):
            self._report_case(subtest(name, _subtest_label(report)), report, report.outcome)
        elif report.failed and re.fullmatch(r"contains \d+ failed subtests?", str(report.longrepr)):
            return
        elif report.outcome in ("failed", "skipped") or (report.passed and report.when == "call"):
            self._report_case(name, report, report.outcome)

    def pytest_keyboard_interrupt(self, excinfo: Any) -> None:
        self._stopped = excinfo.typename != "Interrupted"  # which is pytest's own decision, unlike pytest.exit()

    def pytest_internalerror(self) -> None:
        self._stopped = True

    def pytest_sessionstart(self) -> None:
        self.end = "idle" if self._only_lists() else None

    def pytest_sessionfinish(self, session: Any, exitstatus: int) -> None:
        if not (self._stopped or self._only_lists()):
            self.end = "idle" if exitstatus == 4 and not self._failures else "ran"  # 4 is a wrong command line
        if exitstatus == NO_TESTS and self.reporter.selection:
            session.exitstatus = 0

    def _only_lists(self) -> bool:
        options = ("collectonly", "showfixtures", "show_fixtures_per_test", "setuponly", "setupplan", "cacheshow")
        return any(getattr(self._config.option, option, False) for option in options)

    def _report_case(self, name: str, report: Any, status: str, unloaded: bool = False) -> None:
        detail = ""
        if status == "failed":
            output = "".join(f"\n--- {title} ---\n{text}" for title, text in report.sections)
            detail = self._failures.get(name, "") + report.longreprtext + output
            self._failures = {name: detail + "\n"}  # for a teardown that fails too
        file = report.nodeid.partition("::")[0]
        place, line, _ = getattr(report, "location", None) or ("", None, "")
        line = line + 1 if place == file and line is not None else 0
        path, xfailed = os.path.join(_root_of(self._config), file), status == "skipped" and hasattr(report, "wasxfail")
        self.reporter.case(name, status, detail, path, line, unloaded=unloaded, xfailed=xfailed)


class PytestWatcher:
    """Traces each test, the failing ones first."""

    def __init__(self, tracer: Any, root: str) -> None:
        self._tracer, self._root, self._has_failed = tracer, root, False

    def pytest_collection_finish(self, session: Any) -> None:
        session.items.sort(key=lambda item: item.nodeid.replace(self._root, ".") not in self._tracer.failing)

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._has_failed |= report.failed

    def pytest_runtest_protocol(self, item: Any) -> Generator[None, Any, None]:
        name, self._has_failed = item.nodeid.replace(self._root, "."), False
        self._tracer.start(name, str(getattr(item, "path", None) or item.fspath))
        yield
        self._tracer.stop(name, self._has_failed)
        item.session.shouldstop = self._tracer.is_late() and name not in self._tracer.failing


class ItemPicker:
    """Keeps only the selected tests, once all have been collected."""

    def __init__(self, wanted: dict[str, list[str]], folder: str) -> None:
        self._root, self._names = wanted["root"][0], set(wanted["names"])
        self._all_but = set(wanted["all_but"])
        self._whole = {os.path.join(self._root, file) for file in wanted["files"]}
        self._whole |= {os.path.normpath(os.path.join(folder, name)) for name in self._names if "::" not in name}
        self._partly = {os.path.normpath(os.path.join(folder, name.partition("::")[0])) for name in self._names}

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        names = [item.nodeid.replace(self._root, ".") for item in items]
        # Parameters may differ from run to run, and xdist adds a group's name.
        wider = {re.split(r"[\[@]", name)[0] for name in self._names.difference(names)}
        # With all of their cases, since those are counted where their names differ.
        wider |= {name.partition("[")[0] for name in names if self._all_but and name not in self._all_but}
        items[:] = [
            item
            for item, name in zip(items, names)  # noqa: B905
            if name in self._names
            or any(node.nodeid.partition("[")[0] in wider for node in item.listchain())
            or self._is_whole(str(getattr(item, "path", None) or item.fspath))
        ]

    def _is_whole(self, path: str) -> bool:
        return any(f"{path}/".startswith(f"{each}/") for each in self._whole)


class PytestPicker(ItemPicker):
    """Also keeps the other files from being imported, which needs pytest 7."""

    def pytest_ignore_collect(self, collection_path: Any) -> bool | None:
        path = str(collection_path)
        is_module = path.endswith(".py") and collection_path.name != "__init__.py"
        return (is_module and path not in self._partly and not self._is_whole(path)) or None


class XdistMessenger:
    """Passes the selection on to xdist's workers."""

    def __init__(self, wanted: dict[str, list[str]]) -> None:
        self._wanted = wanted

    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["hicode"] = self._wanted


def _root_of(config: Any) -> str:
    return str(getattr(config, "rootpath", None) or config.rootdir)


def _subtest_label(report: Any) -> str:
    parameters = dict(report.context.kwargs)
    for key, value in parameters.items():
        if not type(report).__module__.startswith("_pytest"):  # pytest's own hold representations already
            parameters[key] = repr(value)
        elif hasattr(report, "node"):  # and make them once more on the way from xdist's worker
            with contextlib.suppress(ValueError, SyntaxError):
                parameters[key] = ast.literal_eval(value)
    return subtest_label(report.context.msg, parameters)
