"""`hicode batch` and `hicode compare`, which takes a tasks file or the folders of Harbor jobs."""

import importlib.util
import json
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from hicode.api import signals
from hicode.api.assembly import connect, connect_rungs
from hicode.batch import comparison
from hicode.batch.job import JobOutput
from hicode.batch.pools import LocalPool, Pool, RayPool
from hicode.batch.results import FINAL, Results
from hicode.batch.schedule import WorkItem, run_all, vet_all
from hicode.batch.tasks import Task, read_tasks
from hicode.batch.vetting import vetted_mark
from hicode.errors import UsageError, how_to_install
from hicode.events import Usage
from hicode.harbor.jobs import Pairing, pair
from hicode.memory.modes import MODES
from hicode.models.base import has_price
from hicode.settings import Settings
from hicode.text.strings import counted, first_few, one_line, printable
from hicode.ui.terminal import blocks


def batch(options: dict[str, Any], settings: Settings) -> int:
    return _run(options, settings, {settings.memory or "hierarchical": options["out"]}, judged=False)


def compare(options: dict[str, Any], settings: Settings) -> int:
    modes = list(dict.fromkeys(name.strip() for name in options["modes"].split(",")))
    if len(modes) < 2 or not set(modes) <= MODES.keys():
        raise UsageError(f"--memory takes two or more of these, with commas: {', '.join(MODES)}.")
    _require_scipy()
    return _run(options, settings, {mode: options["out"] / mode for mode in modes}, judged=True)


def compare_jobs(jobs: list[Path], out: Path) -> int:
    """Compare the memory modes of Harbor jobs that have run."""
    _require_scipy()
    found = pair(jobs)
    baseline = "full" if "full" in found.records else next(iter(found.records))
    rows = comparison.compare(found.records, baseline)
    text = comparison.as_markdown(rows, printable(_jobs_title(found)), baseline)
    print(text, end="")
    figures = {"model": found.model, "tasks": found.tasks, "baseline": baseline, "rows": rows}
    tally = {"trials": found.trials, "unpaired_tasks": found.unpaired, "failed_trials": found.failed}
    try:
        out.mkdir(parents=True, exist_ok=True)
        (out / "comparison.json").write_text(json.dumps({**figures, **tally}, indent=1))
        (out / "comparison.md").write_text(text, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"Cannot write in {out}: {error.strerror}. Give another --out.") from None
    return 0


def _require_scipy() -> None:
    if not importlib.util.find_spec("scipy"):
        raise UsageError(f"compare needs an extra. {how_to_install('compare')}")


def _run(options: dict[str, Any], settings: Settings, folders: dict[str, Path], judged: bool) -> int:
    problems = [row for row in _rows(options["tasks"], judged) if isinstance(row, str)]
    for problem in problems:
        print(f"hicode: {printable(problem)}", file=sys.stderr)
    ids = [row.instance_id for row in _rows(options["tasks"], judged) if isinstance(row, Task)]
    if not ids:
        raise UsageError(f"{options['tasks']} has no task that can be run.")
    limited = replace(settings, max_cost=options["max_total_cost"] or settings.max_cost)
    model = connect(limited, lambda text: print(printable(text), file=sys.stderr))
    if limited.max_cost and not has_price(model):
        raise UsageError(f"The price of {model.name} is unknown, so a cost limit cannot hold. Use --max-steps.")
    name = ",".join(rung.name for rung in connect_rungs(settings, model)) if settings.ladder else model.name
    del model  # an embedded one is large
    with signals.raising(), ExitStack() as stack:
        results = {}
        for mode, folder in folders.items():
            results[mode] = Results(folder, name, mode, judged)
            stack.callback(results[mode].close)
        if any(not each.is_done(instance) for each in results.values() for instance in ids):
            with closing(RayPool(options["ray"]) if options["ray"] else LocalPool()) as pool:
                refused = _vet(options, settings, list(results.values()), pool) if judged else set()
                _run_remaining(options, settings, list(results.values()), pool, judged, refused)
        outcomes = Counter(each.outcome(each.get(instance)) for each in results.values() for instance in ids)
        tally = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())
        print(printable(f"{tally}; results in {options['out']}"), file=sys.stderr)
        if outcomes["unjudged"]:
            print("Unjudged runs are kept. Run the command again to judge them, with no model.", file=sys.stderr)
        if judged:
            _write_comparison(results, ids, options["out"], name)
    unfinished = outcomes.keys() - set(FINAL)
    return 1 if problems or unfinished - {"not started", "out_of_budget"} else 3 if unfinished else 0


def _rows(path: Path, judged: bool) -> Iterator[Task | str]:
    for row in read_tasks(path):
        if isinstance(row, Task) and judged and not row.FAIL_TO_PASS:
            yield f"{path}: {row.instance_id} has no FAIL_TO_PASS, so it cannot be judged"
        else:
            yield row


def _tasks(path: Path, judged: bool) -> Iterator[Task]:
    return (row for row in _rows(path, judged) if isinstance(row, Task))


def _vet(options: dict[str, Any], settings: Settings, modes: list[Results], pool: Pool) -> set[str]:
    """Try the tasks' tests before any model is paid, and return the ids of those that cannot be judged.

    Those are tried again by the next call; the others only if they change.
    """

    def modes_without_a_run(task: Task) -> list[Results]:
        return [each for each in modes if not each.finished_run(task.instance_id)]

    def due() -> Iterator[Task]:
        tasks = _tasks(options["tasks"], judged=True)
        return (
            task
            for task in tasks
            if modes_without_a_run(task) and not vetted_mark(task, settings, options["out"]).exists()
        )

    refused: set[str] = set()
    if not (count := sum(1 for _ in due())):
        return refused
    print(f"Trying the tests of {counted(count, 'task')}, before any request to the model.", file=sys.stderr)
    with _progress_bar(count) as advance:
        for task, record in vet_all(due(), settings, pool, options["jobs"]):
            if record["outcome"] == "error":
                refused.add(task.instance_id)
                for each in modes_without_a_run(task):
                    each.put(task.instance_id, JobOutput(record))
                advance(f"{task.instance_id} cannot be judged, so it is not run", record["reason"], "")
            else:
                mark = vetted_mark(task, settings, options["out"])
                mark.parent.mkdir(exist_ok=True)
                mark.touch()
                advance(f"{task.instance_id} can be judged", record["reason"], "")
    return refused


def _run_remaining(
    options: dict[str, Any], settings: Settings, modes: list[Results], pool: Pool, judged: bool, refused: set[str]
) -> None:
    """Run and judge every task that is not done yet, in every mode."""

    def work(has_run: bool) -> Iterator[WorkItem]:
        # A task's modes run side by side, so that a slow hour at the provider favours none of them.
        for task in _tasks(options["tasks"], judged):
            for each in modes:
                is_left = not each.is_done(task.instance_id) and (has_run or task.instance_id not in refused)
                if is_left and bool(each.finished_run(task.instance_id)) == has_run:
                    yield task, each, replace(settings, memory=each.memory)  # type: ignore[arg-type]

    to_judge, to_run = (sum(1 for _ in work(has_run)) for has_run in (True, False))
    ordered = chain(work(has_run=True), work(has_run=False))  # judging is free, so it must not wait for the budget
    spent = Usage()
    with _progress_bar(to_judge + to_run) as advance:
        for (task, results, _), record, usage in run_all(
            ordered, to_run, pool, options["jobs"], options["max_total_cost"]
        ):
            spent += usage
            is_well = record["outcome"] in ("verified", "no_worse", "unverified")
            why = record.get("unjudged") or ("" if is_well else one_line(record["reason"], 200))
            if record.get("left_out") and not record["success"]:
                why += f" Its tests fail, without its changes to {first_few(record['left_out'], 3)}."
            label = f"{task.instance_id} ({results.memory})" if judged else task.instance_id
            advance(f"{label} {results.outcome(record)}", why.strip(), blocks.money(spent.cost))


@contextmanager
def _progress_bar(count: int) -> Iterator[Callable[[str, str, str], None]]:
    """Show a progress bar, and yield a function to call with what has ended, why, and the bar's new label."""
    console, numbers = Console(stderr=True, highlight=False), iter(range(1, count + 1))
    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), "{task.description}")
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task("", total=count)

        def advance(what: str, why: str, description: str) -> None:
            line = f"[{next(numbers, count)}/{count}] {what}" + (f": {why}" if why else "")
            console.print(blocks.plain(line.replace("\n", "\n    ")), soft_wrap=True)
            progress.update(bar, advance=1, description=description)

        yield advance


def _write_comparison(results: dict[str, Results], ids: list[str], folder: Path, model: str) -> None:
    paired = [instance for instance in ids if all(each.is_done(instance) for each in results.values())]
    if not paired:
        print("No task finished in every mode, so there is nothing to compare.", file=sys.stderr)
        return
    records = {
        mode: [_for_comparison(each.get(instance) or {}) for instance in paired] for mode, each in results.items()
    }
    baseline = "full" if "full" in results else next(iter(results))
    rows = comparison.compare(dict(records), baseline)
    title = f"{printable(model)}, on the {counted(len(paired), 'task')} of {len(ids)} that finished in every mode."
    if len(paired) < len(ids):
        title += " Those left out may be the costliest. Mend any error named for them, and run the command again."
    (folder / "comparison.json").write_text(
        json.dumps({"model": model, "tasks": paired, "baseline": baseline, "rows": rows}, indent=1)
    )
    (folder / "comparison.md").write_text(text := comparison.as_markdown(rows, title, baseline), encoding="utf-8")
    print(text, end="")


def _for_comparison(record: dict[str, Any]) -> dict[str, Any]:
    return record | {"patch": "", "cut_short": record["outcome"] == "limit"}


def _jobs_title(found: Pairing) -> str:
    trials = ", ".join(f"{count} {mode}" for mode, count in found.trials.items())
    parts = [f"{found.model}, on {counted(len(found.tasks), 'task')} with a reward in every mode. Trials: {trials}."]
    for job in dict.fromkeys(Path(trial).parent for trial in found.failed):
        reasons = Counter(why for trial, why in found.failed.items() if Path(trial).parent == job)
        tally = ", ".join(f"{count} {why}" for why, count in reasons.most_common())
        parts.append(f"Trials left out of {job.name}: {tally}.")
    if found.unpaired:
        parts.append(f"Tasks left out, as missing in a mode or changed between jobs: {first_few(found.unpaired, 5)}.")
    if found.differing:
        parts.append(f"The jobs differ in more than memory: {', '.join(found.differing)}.")
    return " ".join(parts)
