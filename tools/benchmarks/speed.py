"""Start-up, the cost of a step, a large repository and a long session, beside other agents.

Usage: python -m tools.benchmarks.speed [--peers FOLDER] [--rounds N] [--only start steps large long]

Everything runs against a scripted server on loopback. tools/benchmarks/agents.py describes the peers' folder. Linux
only; with peers, run it where there is no other network, as under `bwrap --dev-bind / / --unshare-net`.
"""

import argparse
import itertools
import os
import subprocess
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from tools.benchmarks.agents import agents
from tools.testing.scripted import Server, call, calls
from tools.testing.terminal import Terminal

STEPS, LONG_STEPS, STEPS_A_SUBGOAL = 30, 2000, 10
KEY = "§"


@dataclass
class Run:
    launch: float  # seconds to the first request
    gaps: list  # seconds from each reply to the next request
    processor: list  # at each request, the seconds that the process and its ended children have computed
    peak: float  # megabytes of all its processes' peaks, at the last request


@contextmanager
def prepared(agent, server, repository):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        command, variables = agent.prepare(server.url, Path(home), repository)
        common = {"PATH": os.environ["PATH"], "HOME": home, "TMPDIR": home, "LANG": "C.UTF-8", "DO_NOT_TRACK": "1"}
        yield list(map(str, command)), variables | common


def processor_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def peak_megabytes(pid):
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    children = [each for task in Path(f"/proc/{pid}/task").glob("*/children") for each in task.read_text().split()]
    return int(status.get("VmHWM", "0").split()[0]) / 1024 + sum(map(peak_megabytes, children))


def measure(agent, replies, repository):
    script, processor, peaks = [*replies, agent.finish], [], []

    def reply(request):
        processor.append(processor_seconds(process.pid))
        peaks.extend([peak_megabytes(process.pid)] if len(script) == 1 else [])
        return script.pop(0)

    with Server(reply) as server, prepared(agent, server, repository) as (command, variables):
        server.strict, started = False, time.perf_counter()
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        process = subprocess.Popen([*command, *agent.task], cwd=repository, env=variables, text=True, **pipes)
        errors = process.communicate(timeout=900)[1]
        assert not script, f"{command[0]} stopped early:\n{errors[-2000:]}"
        gaps = [asked - answered for answered, asked in zip(server.answered, server.times[1:], strict=False)]
        return Run(server.times[0] - started, gaps, processor, peaks[0])


def seconds_to_keys(agent, repository):
    """Returns the seconds until the program itself, and not the terminal's echo, shows a key that is typed."""
    with Server() as server, prepared(agent, server, repository) as (command, variables):
        alone = ["env", "-i", "TERM=xterm-256color", *(f"{name}={value}" for name, value in variables.items())]
        started = time.perf_counter()
        with Terminal([*alone, *command, *agent.conversation], repository) as terminal:
            terminal.child.delaybeforesend = None

            def shows_a_key():
                if not terminal.child.getecho():
                    terminal.type(KEY)
                return KEY.encode() in terminal.raw

            terminal.until(shows_a_key)
            return time.perf_counter() - started


def printing(number):
    """A command that prints about 4 KB, and that might write for all that an agent can tell."""
    return f"awk 'BEGIN {{ for (n = {10_000 + number}; n < {10_660 + number}; n++) print n }}'"


def long_session(agent):
    """Yields the steps of subgoals that each read and edit one of ten files, and run commands."""
    for step in range(LONG_STEPS):
        subgoal, place = divmod(step, STEPS_A_SUBGOAL)
        path = f"package0/module{subgoal % 10}.py"
        if place == 0:
            opening = call("subgoal", next=f"Part {subgoal + 1}", outcome=f"Part {subgoal} is done.")
            yield calls(opening, call("read", path=path))
        elif place == 5:
            old, new = ("value", "amount") if subgoal // 10 % 2 == 0 else ("amount", "value")
            yield call("edit", path=path, old_string=old, new_string=new, replace_all=True)
        else:
            yield agent.shell(printing(step))


def timed(command, folder=None):
    started = time.perf_counter()
    subprocess.run(command, cwd=folder, capture_output=True, check=True)
    return time.perf_counter() - started


def make_repository(folder, files):
    for number in range(files):
        path = folder / f"package{number // 100}" / f"module{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"value = {number}\n" * 20)
    time.sleep(1.1)  # or git takes every file for one that may just have changed
    identity = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com", "-c", "gc.auto=0"]
    for arguments in (["init"], ["-c", "core.bigFileThreshold=1", "add", "."], [*identity, "commit", "-m", "Start"]):
        timed(["git", *arguments], folder)
    return folder


def start_figures(agent, small):
    yield "Launch to first request, s", measure(agent, [], small).launch
    if agent.conversation is not None:
        yield "Launch to a REPL that takes keys, s", seconds_to_keys(agent, small)


def step_figures(agent, small):
    run = measure(agent, [agent.shell(printing(number)) for number in range(STEPS)], small)
    yield "A step, ms", median(run.gaps) * 1000
    yield "Peak memory, MB", run.peak
    run = measure(agent, [agent.shell(f"echo {number} >> package0/module0.py") for number in range(STEPS)], small)
    timed(["git", "checkout", "--", "."], small)
    yield "A step that changes a file, ms", median(run.gaps) * 1000


def large_figures(agent, large):
    run = measure(agent, [agent.shell(f"echo {number} >> package0/module0.py") for number in range(9)], large)
    timed(["git", "checkout", "--", "package0/module0.py"], large)
    yield "50,000 files: the first command, s", run.gaps[0]
    yield "50,000 files: a later command that writes, ms", median(run.gaps[1:]) * 1000


def long_figures(agent, small):
    run = measure(agent, list(long_session(agent)), small)
    timed(["git", "checkout", "--", "."], small)
    for first in (100, LONG_STEPS - 200):
        seconds = run.processor[first + 200] - run.processor[first]
        yield f"CPU a step, from step {first:,} to {first + 200:,}, ms", seconds / 200 * 1000
    yield f"Peak memory after {LONG_STEPS:,} steps, MB", run.peak


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", nargs="+", default=["start", "steps", "large", "long"])
    options = parser.parse_args()
    everyone = agents(options.peers and options.peers.resolve())
    with_tools = [name for name, agent in everyone.items() if agent.shell]
    print(f"| | {' | '.join(everyone)} |\n|{' --- |' * (len(everyone) + 1)}")

    def rows(figures, names, repository, rounds):
        """Prints medians. The agents take turns, so that a slow minute falls on all of them."""
        values = defaultdict(lambda: defaultdict(list))
        for _, name in itertools.product(range(rounds), names):
            for label, value in figures(everyone[name], repository):
                values[label][name].append(value)
        for label, found in values.items():
            digits = 2 if label.endswith(", s") else 0
            cells = [f"{median(found[name]):.{digits}f}" if name in found else "" for name in everyone]
            print(f"| {label} | {' | '.join(cells)} |", flush=True)

    with tempfile.TemporaryDirectory() as scratch:
        small = make_repository(Path(scratch, "small"), 10)
        if "start" in options.only:
            rows(start_figures, everyone, small, options.rounds)
        if "steps" in options.only:
            rows(step_figures, with_tools, small, options.rounds)
        if "long" in options.only:
            rows(long_figures, ["hicode"], small, 1)
        if "large" in options.only:
            large = make_repository(Path(scratch, "large"), 50_000)
            rows(large_figures, with_tools, large, min(3, options.rounds))
            status = median(timed(["git", "status"], large) for _ in range(options.rounds))
            print(f"\n`git status` on the 50,000 files: {status * 1000:.0f} ms")


if __name__ == "__main__":
    main()
