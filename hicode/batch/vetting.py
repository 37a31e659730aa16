"""Learns from a task's tests whether it can be judged, before a model is paid for it."""

import hashlib
import re
from pathlib import Path

from hicode.batch.judging import CannotJudge, HiddenTestRun, HiddenTests
from hicode.batch.tasks import Task
from hicode.settings import Settings
from hicode.text.strings import clip, first_few
from hicode.workspace.git.program import Git
from hicode.workspace.location import Location

_MEND = "Mend `setup` or `judge`"


def vet(task: Task, location: Location, settings: Settings) -> str:
    """Raise CannotJudge if the task cannot be judged. Otherwise return a remark for the user, or ""."""
    tests = HiddenTests(task, location, settings)
    before = tests.run()
    unfixed = before.unfixed(task)
    if not unfixed:
        raise CannotJudge("All of FAIL_TO_PASS pass before any change. Mend `base_commit` or `test_patch`.")
    if task.patch:
        tests.apply_patch(task.patch)
        after = tests.run()
        _require_finished(after)
        if names := after.unfixed(task) + after.broken(task):
            raise _refusal(after, "Even with the task's own `patch`, these do not pass", names)
    else:
        _require_finished(before)
        _require_an_environment(task, before, location)
    # These are no obstacle, since SWE-bench has such rows: its harness misreads the test that follows a failed subtest.
    early = [name for name in task.FAIL_TO_PASS if name not in unfixed]
    return f"Some of FAIL_TO_PASS pass already, and count as progress: {first_few(early, 3)}" if early else ""


def _require_finished(test_run: HiddenTestRun) -> None:
    if test_run.exit_code is None:
        raise _refusal(test_run, "Its tests ran out of time. Raise HICODE_VERIFY_TIMEOUT, or narrow its `judge`.")
    if test_run.exit_code in (126, 127):
        raise _refusal(test_run, f"Its tests could not start. {_MEND}.")


def _require_an_environment(task: Task, test_run: HiddenTestRun, location: Location) -> None:
    """Refuse a task whose environment looks broken.

    With no solution to try, this goes by signs: a test may well fail to load for want of the fix.
    """
    absent = [name for name in task.FAIL_TO_PASS if test_run.statuses.of(name) == "absent"]
    if broken := test_run.broken(task):
        raise _refusal(test_run, "These of PASS_TO_PASS do not pass before any change", broken)
    or_prove = "If the fix is what mends that, give the task its `patch`."
    if (absent or not task.PASS_TO_PASS) and (modules := _foreign_modules(test_run.missing_modules, task, location)):
        raise _refusal(test_run, f"Its tests need {first_few(modules, 3)}. Install that in `setup`. {or_prove}")
    if skipped := [name for name in task.FAIL_TO_PASS if test_run.statuses.of(name) == "skipped"]:
        raise _refusal(test_run, f"These of FAIL_TO_PASS are skipped: {first_few(skipped, 3)}. {_MEND}. {or_prove}")
    if absent and not test_run.has_unloaded:
        advice = f"Mend the names, `setup` or `judge`, which must print each test's name. {or_prove}"
        raise _refusal(test_run, f"These of FAIL_TO_PASS were not reported: {first_few(absent, 3)}. {advice}")


def _foreign_modules(modules: frozenset[str], task: Task, location: Location) -> list[str]:
    """Return the missing modules that are no part of the project, and that the task does not ask for."""
    known = set(re.findall(r"\w+", task.problem_statement))
    known |= {part.removesuffix(".py") for path in Git(location.root).paths("ls-files") for part in path.split("/")}
    return sorted(module for module in modules if "." not in module and module not in known)


def _refusal(test_run: HiddenTestRun, why: str, names: list[str] | None = None) -> CannotJudge:
    if names:
        listed = first_few([f"{name} [{test_run.statuses.of(name)}]" for name in names], 3)
        why += f": {listed}. {_MEND}, or take them off the list."
    ending = "\n".join(test_run.tail.splitlines()[-8:])
    return CannotJudge(f"{why}\n$ {clip(test_run.command, 300)}\n{ending}".rstrip())


def vetted_mark(task: Task, settings: Settings, folder: Path) -> Path:
    """Return the file that marks the task as vetted. Its name changes with the task and the sandbox's settings."""
    limits = settings.no_sandbox, settings.no_network, settings.read_only, settings.writable, settings.verify_timeout
    return folder / "vetted" / hashlib.sha256(ascii((task, limits, *settings.allowed_hosts)).encode()).hexdigest()[:32]
