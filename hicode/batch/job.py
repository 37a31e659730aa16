"""One stage of a task, in a checkout of its own. It takes and returns plain values, so it can run on any machine."""

import io
import os
import tarfile
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from hicode.api import signals
from hicode.api.assembly import Setup, connect
from hicode.api.controls import ControlledSession
from hicode.batch.judging import CannotJudge, HiddenTests
from hicode.batch.measures import measures
from hicode.batch.tasks import Task
from hicode.batch.vetting import vet
from hicode.cancelling import Stop
from hicode.errors import ToolError, UsageError
from hicode.models.base import Model
from hicode.models.rungs import rungs_of
from hicode.settings import Settings
from hicode.text.strings import clip
from hicode.workspace.git.program import Git, GitError
from hicode.workspace.location import Location
from hicode.workspace.moving_in.reading import personal_restrictions

SETUP_SECONDS = 3600


@dataclass(frozen=True)
class Job:
    task: Task
    settings: Settings
    variables: dict[str, str] = field(repr=False)
    stage: Literal["vet", "run", "judge"] = "run"  # only a run has a model
    patch: str = field(default="", repr=False)  # the patch to judge
    archive: bytes | None = field(default=None, repr=False)  # the repository, for another machine


@dataclass(frozen=True)
class JobOutput:
    record: dict[str, Any]
    log: bytes = b""  # compressed


def failure(reason: str) -> JobOutput:
    return JobOutput({"outcome": "error", "reason": reason})


def run_job(job: Job) -> JobOutput:
    """Run one stage of a task. It changes the environment and signal handlers, so it needs a process of its own."""
    try:
        with (
            signals.cancelling(),
            tempfile.TemporaryDirectory(prefix="hicode-task-", ignore_cleanup_errors=True) as name,
        ):
            os.environ.update(job.variables, HICODE_HOME=f"{name}/state")
            source = job.task.repo
            if job.archive:
                with tarfile.open(fileobj=io.BytesIO(job.archive)) as archive:
                    archive.extractall(source := f"{name}/source", filter="data")
            return {"vet": _vet, "run": _run, "judge": _judge}[job.stage](job, source)
    except (CannotJudge, GitError, UsageError, ToolError, OSError, Stop) as error:
        return failure(str(error))


def fetch(source: str, commit: str, folder: Path) -> Git:
    """Fetch one commit as the branch `base`, with no history and no remote, since later commits hold the answer."""
    folder.mkdir()
    git = Git(folder, {"GIT_TERMINAL_PROMPT": "0"}, stoppable=True)
    if os.path.isdir(source):
        commit = Git(Path(source)).line("rev-parse", "--verify", f"{commit}^{{commit}}")
    git("init", "--quiet", "--initial-branch=unborn")
    git(
        "fetch", "--quiet", "--depth=1", "--no-tags", "--no-write-fetch-head", "--", source, f"{commit}:refs/heads/base"
    )
    return git


def archived(task: Task) -> bytes:
    """Pack the task's base commit as a tar archive, for a machine that cannot see its folder."""
    with tempfile.TemporaryDirectory() as name:
        buffer, folder = io.BytesIO(), fetch(task.repo, task.base_commit, Path(name, "source")).folder
        with tarfile.open(fileobj=buffer, mode="w") as archive:
            archive.add(folder, ".")
        return buffer.getvalue()


@contextmanager
def _checkout(job: Job, source: str) -> Iterator[Location]:
    """Yield a fresh checkout of the task, after running its `setup`."""
    with tempfile.TemporaryDirectory(prefix="hicode-checkout-", ignore_cleanup_errors=True) as name:
        git = fetch(source, "refs/heads/base" if job.archive else job.task.base_commit, Path(name, "checkout"))
        git("checkout", "--quiet", "base")
        location = Location.find(git.folder)
        if job.task.setup:  # in a session of its own, since it may make the virtual environment that the next finds
            with ControlledSession(Setup(location, _unattended(job), None)) as session:
                exit_code, output = session.run_command(job.task.setup, SETUP_SECONDS)
            if exit_code != 0:
                raise UsageError(f"setup failed:\n{clip(output, 1500)}")
        yield location


def _unattended(job: Job) -> Settings:
    settings = replace(job.settings, verify=job.task.verify or job.settings.verify, yes=True, ask=False)
    return replace(settings, no_history=True, mcp_servers={})  # a task stands alone, and stays in its sandbox


def _session(location: Location, settings: Settings, model: Model) -> ControlledSession:
    return ControlledSession(Setup(location, replace(settings, customs=personal_restrictions(location)), model))


def _vet(job: Job, source: str) -> JobOutput:
    with _checkout(job, source) as location:
        return JobOutput({"outcome": "can be judged", "reason": vet(job.task, location, job.settings)})


def _run(job: Job, source: str) -> JobOutput:
    settings = _unattended(job)
    model = connect(rungs_of(settings)[0])  # a ladder was vetted once, for all tasks
    with _checkout(job, source) as location, _session(location, settings, model) as session:
        commit = Git(location.root).line("rev-parse", "refs/heads/base")
        result = session.run(job.task.problem_statement)
        record = {
            name: getattr(result, name)
            for name in ("outcome", "reason", "steps", "seconds", "files_changed", "attempts", "model_gave_up")
        }
        record |= {
            "model": result.rungs[-1].name if result.rungs else model.name,
            "rungs": list(map(asdict, result.rungs)),
            "patch": session.changes.patch_of_last_turn()[0].decode(errors="surrogateescape"),
        }
        record |= {"base_commit": commit, "usage": vars(result.usage), **measures(session.events)}
        return JobOutput(record, zlib.compress(session.log_file.read_bytes()))


def _judge(job: Job, source: str) -> JobOutput:
    task = job.task
    with _checkout(job, source) as location:
        tests = HiddenTests(task, location, job.settings)
        left_out = tests.apply_patch(job.patch)
        test_run = tests.run()
    if test_run.suggests_broken_environment(task):
        _vet(job, source)  # raises if the environment has broken since; else the patch is to blame
    unfixed = test_run.unfixed(task)
    progress = (len(task.FAIL_TO_PASS) - len(unfixed)) / len(task.FAIL_TO_PASS)
    return JobOutput({"success": not (unfixed or test_run.broken(task)), "progress": progress, "left_out": left_out})
