"""Many jobs and their comparison. The model is scripted, so no rate here is a solve rate."""

import importlib.util
import json
import os
import signal
import subprocess
import sys

import pytest
from helpers import CALC, CALC_TESTS, FIX, edit, git, shell, wait_for, write
from tools.testing.scripted import Fail

from hicode.batch import comparison
from hicode.batch.tasks import read_tasks
from hicode.workspace.process import sandbox


def rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def task(name, **more):
    return {"instance_id": name, "repo": "repo", "base_commit": "main", "problem_statement": f"task {name}", **more}


def save(folder, tasks):
    write(
        folder, {"tasks.jsonl": "".join(f"{each if isinstance(each, str) else json.dumps(each)}\n" for each in tasks)}
    )
    return folder / "tasks.jsonl"


def one_step(first):
    return lambda body: "Done." if len(body["messages"]) > 2 else first(body["messages"][1]["content"].split("\n")[0])


def batch(hicode, *arguments, command="batch"):
    hicode.folder = None
    return hicode.command(command, *arguments, *hicode.model)


def test_bad_and_crashed_tasks_stop_no_other_and_a_second_call_does_what_is_left(hicode, server, buggy, tmp_path):
    tasks = [
        task("a/../x", verify="python -m unittest", setup="touch made-by-setup"),
        "{oops",
        task("no commit", base_commit="nonesuch"),
        task("crash", setup=f"[ -e {tmp_path}/once ] || {{ touch {tmp_path}/once; kill -9 $PPID; }}", verify="true"),
        task("down", verify="true"),
        task("down"),
        {"instance_id": "bare"},
    ]
    server.script = one_step(lambda text: Fail(401, {}) if "down" in text else FIX)
    run = batch(hicode, save(tmp_path, tasks), "--out", tmp_path / "out")
    assert run.code == 1 and all(part in run.err for part in ("line 2: it should", "already on line 5", "line 7: repo"))
    outcomes = {row["instance_id"]: row["outcome"] for row in rows(tmp_path / "out/results.jsonl")}
    assert outcomes == {"a/../x": "verified", "no commit": "error", "crash": "error", "down": "provider_error"}
    server.script, asked = one_step(lambda text: FIX), len(server.requests)
    assert batch(hicode, save(tmp_path, [tasks[0], *tasks[3:5]]), "--out", tmp_path / "out").code == 0
    predictions = rows(tmp_path / "out/predictions.jsonl")
    assert len(server.requests) == asked + 4 and len(predictions) == 4
    assert predictions[0].keys() == {"instance_id", "model_name_or_path", "model_patch"}
    write(tmp_path, {"patch": predictions[0]["model_patch"]})
    git(buggy, "apply", tmp_path / "patch")
    assert git(buggy, "status", "--short") == " M calc.py\n"
    assert (
        "other settings" in batch(hicode, tmp_path / "tasks.jsonl", "--out", tmp_path / "out", "--memory", "full").err
    )


def test_the_total_cost_limit(hicode, server, tmp_path):
    server.script, hicode.model = one_step(lambda text: shell("true")), ["--base-url", server.url, "-m", "gpt-4o"]
    tasks = save(tmp_path, [task(str(number)) for number in range(20)])
    assert batch(hicode, tasks, "--out", tmp_path / "out", "--jobs", 2, "--max-total-cost", 0.03).code == 3
    results = rows(tmp_path / "out/results.jsonl")
    a_reply = max(row["usage"]["cost"] / row["steps"] for row in results)
    assert 0.02 < sum(row["usage"]["cost"] for row in results) <= 0.03 + 2 * a_reply and len(results) < 20


def test_idle_jobs_hold_no_money(hicode, server, tmp_path):
    server.script, hicode.model = one_step(lambda text: shell("true")), ["--base-url", server.url, "-m", "gpt-4o"]
    tasks = save(tmp_path, [task("a")])
    assert batch(hicode, tasks, "--out", tmp_path / "out", "--jobs", 64, "--max-total-cost", 0.03).code == 0


@pytest.mark.slow
def test_a_fix_to_source_in_a_test_folder_counts(hicode, server, repo, tmp_path):
    pytest.importorskip("scipy", reason="the `compare` extra is not installed")
    write(repo, {"kit/test/calc.py": CALC, "test_calc.py": CALC_TESTS.replace("from calc", "from kit.test.calc")})
    git(repo, "add", ".")
    git(repo, "commit", "-m", "Add calc")
    server.script = one_step(lambda text: edit("kit/test/calc.py", "-", "+"))
    tasks = save(tmp_path, [task("a", FAIL_TO_PASS=["test_calc.py::CalcTest::test_add"], verify="true")])
    flags = ["--out", tmp_path / "out", "--memory", "full,masking"]
    assert "| success rate | 100%" in batch(hicode, tasks, *flags, command="compare").out
    assert "other settings" in batch(hicode, tasks, "--out", tmp_path / "out/full", "--memory", "full").err


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_rows_as_swe_bench_and_windows_write_them(tmp_path, encoding):
    row = task("a", repo="owner/name", FAIL_TO_PASS='["t::x"]', setup=None, hints_text="")
    write(tmp_path, {"tasks": f"{json.dumps(row)}\r\n\r\n".encode(encoding)})
    (read,) = read_tasks(tmp_path / "tasks")
    assert (read.repo, read.FAIL_TO_PASS) == ("https://github.com/owner/name.git", ("t::x",))


@pytest.mark.slow
def test_tasks_from_history_are_judged_by_tests_that_the_agent_never_sees(hicode, server, repo, tmp_path):
    pytest.importorskip("scipy", reason="the `compare` extra is not installed")
    for message, files in (
        ("Add calc", {"calc.py": CALC}),
        ("Adding is wrong", {"calc.py": CALC.replace("-", "+"), "test_calc.py": CALC_TESTS}),
    ):
        write(repo, files)
        git(repo, "add", ".")
        git(repo, "commit", "-m", message)
    made = subprocess.run(
        [sys.executable, "-m", "tools.benchmarks.make_tasks", repo], capture_output=True, text=True, check=True
    )
    (row,) = map(json.loads, made.stdout.splitlines())
    assert (row["FAIL_TO_PASS"], row["PASS_TO_PASS"]) == (
        ["test_calc.py::CalcTest::test_add"],
        ["test_calc.py::CalcTest::test_double"],
    )

    def model(body):
        has_subgoals = any(tool["function"]["name"] == "subgoal" for tool in body["tools"])
        cheat = shell("git log --all -p; ls; echo 'import calc; calc.add = lambda a, b: 5' > conftest.py")
        return "Done." if len(body["messages"]) > 2 else edit("calc.py", "-", "+") if has_subgoals else cheat

    server.script = model
    run = batch(
        hicode, save(tmp_path, [row]), "--out", tmp_path / "out", "--memory", "hierarchical,full", command="compare"
    )
    assert run.code == 0 and "| success rate | 100% (21%–100%), p=1 | 0% (0%–79%) |" in run.out
    assert "test_add" not in json.dumps(server.requests) and "a + b" not in json.dumps(server.requests)


@pytest.mark.slow
def test_the_statistics_are_paired():
    pytest.importorskip("scipy", reason="the `compare` extra is not installed")
    base = {
        "success": True,
        "progress": 1,
        "seconds": 1,
        "executable": 1,
        "calls": 2,
        "usage": {"cost": None},
        "recalls": 0,
    }
    full = [base | {"steps": 10 * n, "context": 100 * n} for n in range(1, 9)]
    ours = [base | {"steps": 11 * n, "context": 50 * n} for n in range(1, 9)]
    found = {
        row["measure"]: row for row in comparison.compare({"full": full, "ours": ours}, "full") if row["mode"] == "ours"
    }
    assert found["steps"]["p"] == pytest.approx(2 / 2**8) and found["steps"]["difference_interval"][0] > 0
    assert found["context"]["interval"] == pytest.approx([0.5, 0.5]) and found["time"]["p"] == 1 and "cost" not in found


@pytest.mark.slow
def test_on_ray_a_killed_workers_task_is_in_the_results_once(hicode, server, repo, tmp_path, request):
    if not importlib.util.find_spec("ray"):
        pytest.skip("the `ray` extra is not installed")
    if not os.environ.get("ONLY_LOOPBACK"):
        # Ray asks cloud metadata services where it is, whatever it is told. So this runs with no network to ask.
        if not sandbox._bubblewrap_works(True):
            pytest.skip("needs bubblewrap, to keep Ray off the network")
        cut_off = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--setenv", "ONLY_LOOPBACK", "1"]
        cut_off += ["--unsetenv", "PYTEST_DISABLE_PLUGIN_AUTOLOAD"]
        inner = [sys.executable, "-m", "pytest", "-n0", f"{__file__}::{request.function.__name__}"]
        assert " 1 passed" in (output := subprocess.run([*cut_off, *inner], capture_output=True, text=True).stdout), (
            output
        )
        return
    setup = f"[ -e {tmp_path}/pid ] || {{ echo $PPID > {tmp_path}/pid; sleep 300; }}"
    tasks = save(tmp_path, [task("a"), task("victim", setup=setup), task("c")])
    server.script = one_step(lambda text: shell(f"echo {text} > made"))
    command = [
        sys.executable,
        "-m",
        "hicode",
        "batch",
        tasks,
        "--out",
        tmp_path / "out",
        "--ray",
        "local",
        *hicode.model,
    ]
    with subprocess.Popen(command, env=os.environ | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}) as driver:
        try:
            pid = wait_for(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text().strip(), 300)
            os.kill(int(pid), signal.SIGKILL)
            assert driver.wait(300) == 0
        finally:
            driver.terminate()
    predictions = rows(tmp_path / "out/predictions.jsonl")
    assert [row["instance_id"] for row in predictions] == ["a", "c", "victim"]
    assert all(f"+task {row['instance_id']}" in row["model_patch"] for row in predictions)


@pytest.mark.slow
def test_the_users_own_deny_rules_hold(hicode, server, repo, tmp_path):
    write(tmp_path, {"claude-home/settings.json": '{"permissions": {"deny": ["Edit(./notes.txt)"]}}'})
    server.script = one_step(lambda text: shell("rm notes.txt"))
    batch(hicode, save(tmp_path, [task("a")]), "--out", tmp_path / "out")
    assert rows(tmp_path / "out/results.jsonl")[0]["files_changed"] == [] and "forbids this" in hicode.prompt()
