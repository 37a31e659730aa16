"""Feeds one recorded run through hicode's memory, and keeps the bill."""

import json
import re
from collections import Counter
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from types import SimpleNamespace

from hicode import events
from hicode.agent.environment import HookedEnvironment
from hicode.agent.replies import Replies
from hicode.agent.subgoals import Subgoals
from hicode.agent.window import Window
from hicode.api.agents import system_prompt
from hicode.demo.script import ScriptedModel
from hicode.memory.budget import Budget
from hicode.memory.modes import MODES
from hicode.memory.recall import Recall, page_of
from hicode.memory.state import Memory
from hicode.memory.tokens import estimate
from hicode.repository.environment import coding_prompt
from hicode.repository.facts import observe
from hicode.session.journal import Journal
from hicode.settings import Settings
from hicode.tools.catalogue import specs_for
from hicode.workspace.location import Location

from .recorded import Disk, is_boundary, report

CACHE_WRITE, OUTPUT = 1.25, 5
WINDOW = 200_000
SHORTEST_CACHED = 1024
BATCH = 10
LONE_CALLS = "hierarchical, `subgoal` in a reply of its own"
CODE_LIMITS = {f"hierarchical, at most {tokens:,} tokens of code": tokens for tokens in (8000, 2000, 0)}
count = lru_cache(maxsize=50_000)(estimate)


def shared_prefix(previous, entries):
    """The cache model: whole messages are read from the cache as far as the previous request had the same."""
    tokens = 0
    for old, new in zip(previous, entries, strict=False):
        if old.message != new.message:
            break
        tokens += new.tokens
    return tokens


@dataclass(frozen=True)
class LessCode(Budget):
    code_tokens: int = 0


class Recording(HookedEnvironment):
    """Inferred: the runs have no diff either, so each edit adds filler as long as itself to the state of the work."""

    def __init__(self):
        self.disk, self.diff_size = Disk(), 0

    def prompt(self):
        return ""

    def tools(self):
        return ()

    def observe(self, subgoal):
        return observe(subgoal)

    def sources(self):
        return self.disk

    def state(self, budget):
        return ["+ changed line of code" for _ in range(min(self.diff_size, budget.diff_characters) // 40)]


class Priced(ScriptedModel):
    def __init__(self, cache_read):
        self.cache_read = cache_read

    def window(self):
        return WINDOW

    hard_window = window

    def cost(self, usage):
        plain = usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens
        return plain + usage.cached_tokens * self.cache_read + usage.cache_write_tokens * CACHE_WRITE


class Simulation:
    def __init__(self, run, mode, length, cache_read):
        self.run, self.length, self.cache_read, self.budget = run, length, cache_read, Budget(WINDOW)
        self.in_batches = mode == "masking in batches"
        self.lone_calls = mode == LONE_CALLS
        name = "masking" if self.in_batches else mode.partition(",")[0]
        self.mode = MODES[name]
        system = system_prompt(self.mode, coding_prompt(Location(Path("/testbed"), Path("/testbed")), self.mode))
        self.memory = Memory([events.Configured(name, system), events.UserMessage(run.task)], count)
        self.fixed = count(system) + count(json.dumps([vars(spec) for spec in specs_for(self.mode)]))
        self.recording, self.totals, self.sizes, self.misses = Recording(), Counter(), [], []
        journal = Journal(SimpleNamespace(append=lambda line: None), self.memory, (), [])
        replies = Replies(Priced(cache_read), journal, Settings())
        if mode in CODE_LIMITS:
            replies.budget = lambda: LessCode(WINDOW, code_tokens=CODE_LIMITS[mode])
        self.cache = replies.cache
        self.subgoals = Subgoals(journal, self.recording, replies.budget)
        self.window = Window(journal, replies, self.subgoals)
        self._previous = None
        self._numbers = {}  # a recorded step's number in the log, where recalls are steps too

    def play(self):
        seen = []
        for number, step in enumerate(self.run.steps, 1):
            self._make_room()
            closing = report(seen) if self.mode.subgoals and is_boundary(seen, self.length) else None
            seen = [] if closing else seen
            if closing and self.lone_calls:
                self._request()
                self._step("", [], closing)
                closing = None
            self._recall_if_needed(step)
            self.sizes.append(self._request())
            made = self._step(step.thought, [("shell", {"command": step.written})], closing)
            read, edited = self.recording.disk.note(step)
            self.recording.diff_size += step.diff_size
            change = events.FileChange(edited[0].path, "modified") if edited else None
            command = None if step.action.startswith("{") and step.tool != "shell" else step.written
            self._result(
                made[-1], step.observation, command=command, exit_code=0, read=read, edited=edited, change=change
            )
            self._numbers[number] = self.memory.history.step.number
            seen.append(step)
        return self

    def _step(self, thought, calls, closing):
        if not closing:
            return self._reply(thought, calls)
        given = {key: each for key, each in asdict(closing).items() if each and self.mode.fold_to == "summary"}
        made = self._reply(thought, [("subgoal", {"next": "Go on with the task", **given}), *calls])
        self.subgoals.close(closing, events.LastStep.MOVES_ON)
        self.memory.apply(events.SubgoalOpened(self.memory.history.current.number, "Go on with the task"))
        self._result(made[0], "Subgoal 1 is closed. Subgoal 2 is open.")
        self.totals["folds"] += 1
        return made

    def _make_room(self):
        if self.mode.fold_to:
            self.window.make_room()
        kept = self.mode.observations_kept
        if kept and len(self.memory.view.observations()) >= kept + (BATCH if self.in_batches else 1):
            self.memory.apply(events.Masked(kept))

    def _recall_if_needed(self, step):
        if not (step.names or step.lines):
            return
        messages = self.memory.view.prompt().messages
        calls = (
            str(value)
            for message in messages
            for call in message.calls
            for value in json.loads(call.arguments).values()
        )
        visible = "\n".join([*(message.text for message in messages), *calls])
        names = sorted(name for name in step.names if not re.search(rf"(?<!\w){re.escape(name)}(?!\w)", visible))
        lines = [line for line in step.lines if line not in visible]
        self.totals.update(
            names=len(step.names), names_missed=len(names), lines=len(step.lines), lines_missed=len(lines)
        )
        self.misses += [*names, *((self.run.steps[step.lines[line] - 1].written[:90], line) for line in lines)]
        if not (names or lines):
            return
        # One more request brings back all that is missing. Modes without recall pay the same to look it up again.
        self._request()
        self.totals["recalls"] += 1
        source, size = Recall(self.memory.history, None), self.budget.output_characters
        wanted = [{"step": number} for number in sorted({self._numbers[step.lines[line]] for line in lines})]
        texts = [page_of(source.text(**each), 1, size)[0] for each in wanted]
        for name in names:
            if not any(name in text for text in texts):
                wanted.append({"query": name})
                texts.append(page_of(source.text(query=name), 1, size)[0])
        for call, text in zip(self._reply("", [("recall", each) for each in wanted]), texts, strict=True):
            self._result(call, text)

    def _request(self):
        entries = list(self.memory.view.entries)
        tokens = self.fixed + sum(entry.tokens for entry in entries)
        cached = 0 if self._previous is None else self.fixed + shared_prefix(self._previous, entries)
        cached *= cached >= SHORTEST_CACHED
        self.totals.update(
            prompt=tokens, cached=cached, cost=cached * self.cache_read + (tokens - cached) * CACHE_WRITE
        )
        self._previous = entries
        self.cache.note_start()
        self.cache.note_reply(None, (), events.Usage())
        return tokens

    def _reply(self, text, calls):
        step = self.memory.history.step.number + 1
        made = tuple(
            events.Call(f"{step}.{index}", name, json.dumps(given)) for index, (name, given) in enumerate(calls)
        )
        self.memory.apply(events.Reply(step, text, made))
        self.totals["cost"] += OUTPUT * count(text + "".join(call.name + call.arguments for call in made))
        return made

    def _result(self, call, text, **more):
        self.memory.apply(events.ToolResult(self.memory.history.step.number, call.id, call.name, text, **more))
