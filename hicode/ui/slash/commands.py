"""The user's commands. A method's docstring is its line in /help."""

import difflib
import time
from collections.abc import Callable, Mapping
from typing import Any

from hicode.api.controls import ControlledSession, Turn, Undoable
from hicode.errors import UsageError
from hicode.events import Result, Rewound, Usage
from hicode.memory.card import as_lines, report_rows
from hicode.memory.history import History
from hicode.memory.recall import number_and_child
from hicode.session.past.archive import EVERY_SESSION
from hicode.session.store import Store, overview
from hicode.text.prompts import section
from hicode.text.strings import clip, counted, first_few, one_line
from hicode.ui.slash import overviews, standing
from hicode.ui.slash.front import Front
from hicode.ui.slash.lines import AS_TEXT, SHELL, SLASH, reads_as_shell
from hicode.ui.slash.turns import offer_plan, take_turn
from hicode.ui.terminal import blocks, recalled
from hicode.workspace.skills import Skill, called, typed_name

NAMES = (
    *("plan", "review", "init", "diff", "verify", "undo", "redo", "rewind"),
    *("subgoals", "recall", "context", "fold", "pin", "unpin", "correct"),
    *("model", "effort", "reasoning", "status", "jobs", "cost", "copy", "resume", "new", "help", "exit"),
)
OTHER_NAMES = {"": "help", "quit": "exit", "clear": "new", "compact": "fold"}
WITHOUT_ARGUMENT = {"diff", "redo", "subgoals", "context", "reasoning", "status", "cost", "copy", "new", "help", "exit"}
WITH_PROSE = {"plan", "review", "init", "fold", "pin", "correct"}
MOST_SESSIONS = 30  # in the list of /resume; an older one is named by its id


class Commands:
    def __init__(
        self, session: ControlledSession, front: Front, mask: Callable[[str], str], keys: Mapping[str, str]
    ) -> None:
        """Set up the commands for a session. `keys` are the front end's own lines in /help."""
        self.keys = keys
        self.mask = mask
        self.session = session
        self.front = front
        self.leaving = ""  # "exit" or "new", once the user has asked to leave this session
        self.resuming: str | None = None  # the session to go on with, when leaving for a "new" one
        self._next_to_undo: Undoable | None = None  # the user has just been told of it

    def meanings(self) -> dict[str, str]:
        """Return each command and skill with its line of help."""
        own = {f"/{name}": getattr(self, name).__doc__.rstrip(".") for name in NAMES}
        skills = {f"/{name}": one_line(skill.description, 100) for name, skill in self._skills().items()}
        return own | {"/compact": "The same as /fold"} | skills

    def run_line(self, line: str) -> None:
        """Run a line as a command, a shell command or a message for the model."""
        line = "/exit" if line in ("exit", "quit") else line
        if line != "/undo":
            self._next_to_undo = None
        if command := SLASH.match(line):
            name, argument = command.groups("")
            self._run(line, OTHER_NAMES.get(name, name), argument)
        elif SHELL.match(line) and reads_as_shell(line[1:].strip(), self.session.can_run):
            self._unless_prose(line, lambda: self.shell(line[1:].strip()))
        elif line:
            self._send(line[1:] if line.startswith(AS_TEXT) else line)

    def _run(self, line: str, name: str, argument: str) -> None:
        if f"my:{name}" in (skills := self._skills()):
            self._say(f"This is hicode's /{name}. Yours is /my:{name}.", "dim")
        if name in WITH_PROSE:
            getattr(self, name)(argument)
        elif name in WITHOUT_ARGUMENT and argument:
            if "\n" not in line:
                raise UsageError(f"/{name} takes no argument.")
            self._send(line)
        elif name in NAMES:
            self._unless_prose(line, lambda: getattr(self, name)(argument))
        elif skill := called(name, skills):
            self._send(self.session.turn_for_skill(skill, argument))
        else:
            close = difflib.get_close_matches(name, [*NAMES, *skills], n=1, cutoff=0.75 if argument else 0.6)
            if "\n" not in line and (close or not argument):
                raise UsageError(f"There is no /{name}. " + (f"Did you mean /{close[0]}?" if close else "See /help."))
            self._send(line)

    def _unless_prose(self, line: str, run: Callable[[], None]) -> None:
        """Run a command of one line. Ask about a longer one, since a paste can start with any word."""
        options = ["Send it to the model", "Run it as a command"]
        choice = self.front.choose("This has several lines. What is it for?", options) if "\n" in line else 1
        if choice is None:
            self.front.offer(line)
        elif choice:
            run()
        else:
            self._send(line)

    def _skills(self) -> dict[str, Skill]:
        named = {typed_name(skill): skill for skill in self.session.skills()}
        return {f"my:{name}" if name in (*NAMES, *OTHER_NAMES) else name: skill for name, skill in named.items()}

    def _send(self, message: Turn | str) -> None:
        result = take_turn(self.session, self.front, lambda: message)
        if self.session.planning and result.exit_code in (0, 1):
            offer_plan(self.session, self.front, result.answer)

    def plan(self, request: str) -> None:
        """[REQUEST]: plan first, changing nothing; again to leave plan mode."""
        self.session.planning = bool(request) or not self.session.planning
        if request:
            self._send(request)
        else:
            is_on = self.session.planning
            self._say("Plan mode: nothing changes until you accept a plan." if is_on else "Plan mode is off.", "cyan")

    def review(self, what: str) -> None:
        """[BRANCH or what to look for]: review the uncommitted changes."""
        take_turn(self.session, self.front, lambda: self.session.turn_for_review(what))

    def init(self, wishes: str) -> None:
        """Draft an AGENTS.md for this repository."""
        self._send(section("tasks", "init", focus=wishes))

    def shell(self, command: str) -> None:
        if not command:
            raise UsageError("Put a command after the !, as in: !git status")
        with self.front.working():
            _, output = self.session.run_command(command)
        self._say(output)

    def subgoals(self, _: str) -> None:
        """The subgoals, with raw and folded sizes."""
        memory, history = self.session.memory, History(self.session.events)
        self.front.print(overviews.subgoals(history, memory.tokens_by_subgoal(), memory.waiting_to_fold()))

    def recall(self, what: str) -> None:
        """[SESSION] N: bring a subgoal's raw steps back. TEXT: search all sessions."""
        if not what:
            raise UsageError("Give a subgoal's number (see /subgoals), or text to find.")
        name, _, number = what.rpartition(" ")
        if self.session.memory.has_session(what):
            found = self.session.memory.look_up(what)
        elif number_and_child(number)[0] is not None and (not name or self.session.memory.has_session(name)):
            _, is_whole = self.session.memory.bring_back(name, number)
            store = Store(self.session.setup.location.root)
            log = store.find(name or self.session.id, everywhere=False)
            steps = recalled.subgoal_steps(log, History(log.events()), number, boxed=True)
            self.front.page("".join(recalled.as_text(steps, self.front.width)).rstrip())
            extent = "This is" if is_whole else "The first part of this is"
            self._say(f"{extent} back in the model's context for the next turn.", "cyan")
            return
        else:
            found = self.session.memory.look_up(EVERY_SESSION, what)
        self.front.page(clip("".join(found), 200_000).rstrip())

    def context(self, _: str) -> None:
        """What fills the window."""
        self.front.print(overviews.context(*self.session.memory.window_shares(), self.front.width))
        if waiting := self.session.memory.waiting_to_fold():
            self._say(overviews.waiting_words(waiting), "dim")

    def fold(self, outcome: str) -> None:
        """Close the open subgoal, with any text as its outcome, and fold all that waits."""
        self.session.memory.fold(outcome)
        self._say(f"All is folded. The prompt has {blocks.tokens(self.session.gauges().tokens)} tokens.", "dim")

    def pin(self, fact: str) -> None:
        """TEXT: keep a fact in the prompt for good. Alone: list them."""
        if fact:
            self.session.memory.pin(fact)
        pins = [(str(number), pin.words) for number, pin in enumerate(self.session.memory.pins(), 1)]
        self.front.print(blocks.pairs(pins) if pins else "Nothing is pinned. Try: /pin the API must not change")

    def unpin(self, number: str) -> None:
        """N: take a pinned fact or a correction out of the prompt."""
        pins = self.session.memory.pins()
        if not (number.isdecimal() and 1 <= int(number) <= len(pins)):
            raise UsageError("Give the number of a pinned fact. /pin lists them.")
        self.session.memory.unpin(pins[int(number) - 1])
        self._say(f"Unpinned: {pins[int(number) - 1].words}")

    def correct(self, what: str) -> None:
        """N [TEXT]: correct subgoal N's summary; without TEXT, in your editor."""
        number, text = (*what.split(maxsplit=1), "", "")[:2]
        closed = {str(each.number): each.closed for each in History(self.session.events).begun if each.closed}
        if number not in closed:
            raise UsageError("Give a closed subgoal's number, as in: /correct 2 the cause is the cache. See /subgoals.")
        if not text:
            summary = "\n".join(as_lines(report_rows(closed[number].report)))
            if (text := self.front.edit(f"{summary}\n").strip()) in ("", summary):
                raise UsageError("Nothing was changed, so the summary stands.")
        self.session.memory.pin(text, correcting=int(number))
        self.pin("")

    def diff(self, _: str) -> None:
        """What this session has changed."""
        patch = self.session.changes.diff_of_all_turns()
        self.front.print(blocks.diff(self.mask(patch.decode(errors="replace")), wrap=True) if patch else "No changes.")

    def verify(self, command: str) -> None:
        """Run the check. COMMAND: make that the check. off: have none. stop: end one in the background."""
        if command == "stop":
            if not self.session.check_in_background.is_running:
                raise UsageError("No check is running in the background.")
            self.session.check_in_background.stop("The check was stopped. /verify runs it.")
            return
        if command == "off":
            self.session.use_check(None)
            self._say("There is no check now. /verify COMMAND sets one.")
            return
        if command:
            self.session.use_check(command)
        with self.front.working():
            self.session.run_check()

    def undo(self, what: str) -> None:
        """Take back the last turn's file changes; again for the turn before."""
        if what not in ("", "all"):
            raise UsageError("/undo takes no argument, or `all` for changes that may be your own.")
        if self._next_to_undo and not what:
            self.session.undo.back_to(self._next_to_undo)
        else:
            self.session.undo.last_turn(everything=bool(what))
        self._next_to_undo = turn = self.session.undo.earlier_turn()
        if turn:
            self._say(f'/undo again takes back "{one_line(turn.request, 60)}": {first_few(turn.paths, 5)}', "cyan")

    def redo(self, _: str) -> None:
        """Bring back what was last undone or rewound."""
        self.session.undo.redo()

    def rewind(self, number: str) -> None:
        """N: put files and memory back to the start of subgoal N."""
        if not number.isdecimal():
            raise UsageError("Give a subgoal's number, as in: /rewind 2. See /subgoals.")
        self.session.undo.rewind(int(number), retracting=True)
        if retracted := [event for event in self.session.events if isinstance(event, Rewound)][-1].retracted:
            self.front.offer(retracted)

    def model(self, name: str) -> None:
        """[NAME]: change the model; without NAME, pick from the provider's list."""
        if name := name or self._pick_model():
            self.session.use_model(name)
        else:
            self._say(f"The model is {self.session.model.name}. /model NAME changes it.")

    def _pick_model(self) -> str:
        with self.front.working():
            names = self.session.offered_models()
        if not (others := [name for name in names if name != self.session.model.name]):
            return ""
        choice = self.front.choose("Which model?", [f"{self.session.model.name} (in use)", *others])
        return others[choice - 1] if choice else ""

    def effort(self, level: str) -> None:
        """Show how hard the model reasons, or set it: low, medium, high, … or default."""
        if level:
            self.session.use_effort(None if level == "default" else level)
        if level in ("", "default"):
            self._say(f"The effort is {self.session.setup.settings.effort or 'the default of the model'}.")

    def reasoning(self, _: str) -> None:
        """Show the model's reasoning as it streams; again to hide it."""
        self.session.show_reasoning(is_shown := not self.session.setup.settings.show_reasoning)
        self._say("Reasoning is shown, as far as the provider sends it." if is_shown else "Reasoning is hidden.")

    def status(self, _: str) -> None:
        """The model, sandbox, check, rules, hooks and MCP servers."""
        self.front.print(blocks.pairs(standing.status_rows(self.session)))

    def jobs(self, what: str) -> None:
        """List the background jobs. N: show its output. stop [N]: stop it, or all."""
        jobs = self.session.jobs
        match what.split():
            case [] | ["stop"] | ["stop", "all"] if not jobs.running():
                self._say("No job is running in the background.")
            case []:
                self.front.print(blocks.pairs(standing.job_rows(self.session)))
                self._say("/jobs N shows one's output, /jobs stop N stops it, and /jobs stop stops all.", "dim")
            case ["stop", *numbers]:
                for job in jobs.running() if numbers in ([], ["all"]) else list(map(jobs.numbered, numbers)):
                    jobs.stop(job)
                    self._say(f"Stopped job {job.number}: {jobs.title(job)}")
            case _:
                self.front.page(jobs.numbered(what).output.text().rstrip() or "It has printed nothing.")

    def copy(self, _: str) -> None:
        """Copy the last answer."""
        answers = [event.answer for event in self.session.events if isinstance(event, Result) and event.answer]
        if not answers:
            raise UsageError("There is no answer to copy yet.")
        self.front.copy(answers[-1])

    def resume(self, name: str) -> None:
        """[SESSION]: go on with an earlier session, picked from a list."""
        store = Store(self.session.setup.location.root)
        if name:
            chosen = store.find(name, everywhere=False).id
        else:
            logs = [log for log in store.sessions() if log.id != self.session.id][:MOST_SESSIONS]
            if not (rows := [row for row in map(overview, logs) if row["task"]]):
                raise UsageError("There is no other session in this workspace.")
            if (choice := self.front.choose("Go on with which session?", list(map(_session_line, rows)))) is None:
                return
            chosen = rows[choice]["session"]
        self.leaving, self.resuming = "new", chosen

    def cost(self, _: str) -> None:
        """Tokens and money so far."""
        bill = self.session.bill()
        self._say(blocks.usage_words(bill.usage))
        if bill.renewals:
            spent = blocks.money(sum(bill.renewals, Usage()).cost)
            self._say(f"Of that, {spent} for {counted(len(bill.renewals), 'request')} that kept the cache warm.")
        if bill.full_history_cost:
            self._say(f"It would have been {blocks.full_history_words(bill.full_history_cost)}.")

    def new(self, _: str) -> None:
        """Start a new session."""
        self.leaving = "new"

    def help(self, _: str) -> None:
        """This list."""
        self.front.print(blocks.pairs(list((self.meanings() | dict(self.keys)).items())))

    def exit(self, _: str) -> None:
        """Leave; so does Ctrl-D."""
        self.leaving = "exit"

    def _say(self, text: str, style: str = "") -> None:
        self.front.print(blocks.plain(text, style))


def _session_line(row: dict[str, Any]) -> str:
    when = time.strftime("%b %d %H:%M", time.localtime(row["time"]))
    return f"{when}  {row['outcome']:10}  {one_line(row['task'], 100)}"
