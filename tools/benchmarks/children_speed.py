"""Whether children work side by side: python -m tools.benchmarks.children_speed [ROUNDS]

A scripted model takes a second for each reply. Each child reads, searches and runs commands, in ten steps.
"""

import os
import sys
import tempfile
from pathlib import Path
from statistics import median

from tools.benchmarks.speed import make_repository
from tools.testing.scripted import Say, Server, call

import hicode

STEPS = 10


def reply_to(request, children):
    step = sum(message["role"] == "assistant" for message in request["messages"])
    if not any(tool["function"]["name"] == "report" for tool in request["tools"]):
        return "Done." if step else call("delegate", goals=[f"Look at part {each}" for each in range(children)])
    path = f"package0/module{step}.py"
    looks = [call("read", path=path), call("grep", pattern=f"{step}$"), call("shell", command=f"python3 {path}")]
    made = looks[step % 3] if step < STEPS - 1 else call("report", outcome="Seen.", keep=[path])
    return Say(calls=made.calls, delay=1)


def seconds(folder, children):
    """From the parent's call to its next request."""
    with Server(lambda request: reply_to(request, children)) as server:
        with hicode.Session(folder, base_url=server.url, model="scripted", yes=True, no_verify=True) as session:
            result = session.run("Look around")
        assert (result.exit_code, result.steps) == (0, 2 + children * STEPS), result
        return server.times[-1] - server.answered[0]


def main(rounds=3):
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["HICODE_HOME"] = os.environ["XDG_CONFIG_HOME"] = f"{scratch}/state"
        make_repository(folder := Path(scratch, "repository"), 200)
        one, four = (median(seconds(folder, children) for _ in range(rounds)) for children in (1, 4))
    print(f"one child {one:.1f} s, four {four:.1f} s: {four / one:.2f}×")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
