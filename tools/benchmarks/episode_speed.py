"""What 10,000 stored episodes add to start-up: python -m tools.benchmarks.episode_speed [ROUNDS]

The sessions are made up, 2,000 of five subgoals each, with this project's source as their output. Every one of them
touches the file that the task names and has the word that is searched for, which is the slowest case.
"""

import os
import random
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

from tools.benchmarks.agents import hicode
from tools.benchmarks.speed import make_repository, measure
from tools.testing.scripted import call

from hicode import events
from hicode.session.codec import encode
from hicode.session.past.index import Index
from hicode.session.store import Store
from hicode.workspace.location import Location

SOURCE = "".join(path.read_text() for path in sorted(Path(events.__file__).parent.rglob("*.py")))
SHARED_FILE = "package0/module0.py"


def session(log, location, chance):
    yield events.SessionStarted(events.FORMAT_VERSION, log.id, str(location.root), str(location.cwd), location.identity)
    yield events.UserMessage(f"Fix problem {chance.randrange(10**6)}")
    for number in range(1, 6):
        start = chance.randrange(len(SOURCE) - 4000)
        change = events.FileChange(SHARED_FILE if number == 3 else f"file{chance.randrange(500)}.py", "modified")
        yield events.SubgoalOpened(number, f"Part {number}")
        yield events.Reply(number, "", (events.Call(f"c{number}", "shell", '{"command": "make"}'),))
        yield events.ToolResult(
            number, f"c{number}", "shell", f"rounding\n{SOURCE[start : start + 4000]}", change=change
        )
        yield events.SubgoalClosed(number, events.Report("done", "It works."), events.Facts(), "", True, "own")
    yield events.Result("verified", 0, log.id, "")


def with_state(home):
    agent = hicode()

    def prepare(*places):
        return agent.prepare(*places)[0], {"HICODE_HOME": str(home)}

    return replace(agent, prepare=prepare, task=["go", SHARED_FILE])


def main(rounds):
    with tempfile.TemporaryDirectory() as scratch:
        location = Location.find(make_repository(Path(scratch, "repository"), 10))
        os.environ["HICODE_HOME"] = full = f"{scratch}/full"
        store, chance = Store(location.root), random.Random(0)
        for _ in range(2000):
            log = store.create()
            log.append("\n".join(map(encode, session(log, location, chance))))
            log.close()
        started = time.perf_counter()
        Index(store.folder).update()
        size = (store.folder / "episodes.sqlite").stat().st_size / 1e6
        print(f"Rebuilding the index: {time.perf_counter() - started:.1f} s, {size:.0f} MB")
        search = [call("recall", session="all", query="rounding")]
        runs = [
            [measure(with_state(home), search, location.root) for home in (f"{scratch}/empty{number}", full)]
            for number in range(rounds)
        ]
        none, many = (median(pair[side].launch for pair in runs) for side in (0, 1))
        searching = median(loaded.gaps[0] - empty.gaps[0] for empty, loaded in runs)
        print(f"First request: {none:.3f} s with no episodes, {many:.3f} s with 10,000 ({many / none - 1:+.1%})")
        print(f"A search by the model: {searching * 1000:.0f} ms more ({searching / none:.1%} of start-up)")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 21)
