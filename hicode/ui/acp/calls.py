"""Shows work as tool call cards in the editor: the model's calls, and hicode's own work, such as the check."""

import json
import os
import time
from pathlib import Path
from typing import Any
from uuid import uuid4

from acp import schema

from hicode.check.wording import check_words, exit_words, tests_words
from hicode.events import Activity, Call, Checked, ChildActivity, ChildEnded, SubgoalClosed, ToolResult
from hicode.memory.card import as_lines
from hicode.memory.history import Child, History
from hicode.text.strings import clip, one_line, printable
from hicode.ui.acp import diffs, markdown
from hicode.ui.acp.channel import Channel
from hicode.ui.terminal import blocks, children
from hicode.workspace.process.approval import Answer, Question

KINDS: dict[str, schema.ToolKind] = {
    "read": "read",
    "grep": "search",
    "recall": "search",
    "edit": "edit",
    "write": "edit",
    "shell": "execute",
    "subgoal": "think",
    "delegate": "think",
}
LONGEST_OUTPUT = 16_000
PROGRESS_SECONDS = 0.3


class CallCards:
    def __init__(self, channel: Channel, history: History) -> None:
        self._channel = channel
        self._history = history
        self._unanswered: list[Call] = []  # they run in this order
        self._own_card_id = ""  # the id of the open card for hicode's own work
        self._last_progress: tuple[str, Activity | None, float] = ("", None, 0)  # card, activity, time sent

    def show_calls(self, calls: tuple[Call, ...]) -> None:
        self._unanswered = list(calls)
        for call in calls:
            if call.name != "subgoal":  # the plan shows those
                self._announce(call)

    def show_result(self, result: ToolResult) -> None:
        call = next((each for each in self._unanswered if each.id == result.call_id), None)
        if call is None:
            return
        self._unanswered.remove(call)
        if call.name == "subgoal":
            if result.ok:
                return
            self._announce(call)
        changes = self._hunks(result.diff, call)
        content = _diff_content(changes, result.diff)
        if KINDS.get(call.name) != "edit" or not content or "parse" in result.text:
            content.insert(0, _output_content(result.text))
        places = [(hunk.path, hunk.line) for hunk in changes]
        places = places or [(self._absolute(span.path), span.first) for span in result.read]
        locations = [schema.ToolCallLocation(path=printable(str(path)), line=line) for path, line in places[:50]]
        status = _status(result.ok and not result.exit_code and not _was_killed(result))
        self._update(call.id, status=status, content=content, locations=locations or None)

    def show_activity(self, activity: Activity) -> None:
        """Show progress on the card of the running call, or on a card of hicode's own if no call is running."""
        if not self._unanswered and activity.label == "thinking":
            self.end_own_card()
            return
        if self._unanswered and self._unanswered[0].name == "subgoal":
            return
        title = None if self._unanswered else printable(one_line(activity.label, 200))
        card = self._unanswered[0].id if self._unanswered else self._ensure_own_card(activity.label)
        last_card, last, sent = self._last_progress
        if card != last_card or (activity != last and time.monotonic() > sent + PROGRESS_SECONDS):
            self._last_progress = (card, activity, time.monotonic())
            content = [_output_content(activity.output[-2000:])] if activity.output else None
            self._update(card, status="in_progress", title=title, content=content)

    def show_check(self, run: Checked) -> None:
        title = f"{check_words(run)}: {run.command}"
        words = ", ".join([exit_words(run.exit_code), *([tests_words(run.tests)] if run.tests else [])])
        words = (proof := blocks.proof_words(run)) or "\n".join([words, *as_lines(blocks.failures(run.tests))])
        content = [_text_content(markdown.prose(words)), *([_output_content(run.output)] if run.output else [])]
        card, self._own_card_id = self._ensure_own_card(title), ""
        self._update(
            card,
            title=printable(one_line(title, 200)),
            status=_status(run.exit_code == 0 or bool(proof)),
            content=content,
        )

    def show_closed_subgoal(self, event: SubgoalClosed, title: str) -> None:
        rows = "\n".join(as_lines(blocks.card_rows(event.report, event.facts, self._history)))
        if earlier := blocks.passed_over(self._history):
            self._start(uuid4().hex, f"Earlier: {earlier}", kind="think", status="completed")
        self._start(
            uuid4().hex,
            f"{blocks.status_mark(event.report)} {event.number}. {title} ({blocks.fold_words(event)})",
            kind="think",
            status="completed",
            content=[_text_content(markdown.prose(rows))] if rows else None,
        )

    def show_child(self, child: Child) -> None:
        self._start(_card_of(child.number), children.heading(child), kind="think", status="in_progress")

    def show_child_activity(self, activity: ChildActivity) -> None:
        words = f"Step {activity.steps}: {one_line(activity.label, 200)}"
        self._update(_card_of(activity.child), content=[_text_content(markdown.prose(words))])

    def end_child(self, event: ChildEnded) -> None:
        rows = as_lines(children.card_rows(self._history.children[event.child], event, self._history))
        content = [_text_content(markdown.prose("\n".join([*rows, children.effort_words(event)])))]
        self._update(_card_of(event.child), status=_status(event.report.status == "done"), content=content)

    def end_own_card(self, went_well: bool = True) -> None:
        """Close the card of hicode's own work, if one is open."""
        if self._own_card_id:
            self._update(self._own_card_id, status=_status(went_well), content=[])
            self._own_card_id = ""

    def fail_unanswered(self) -> None:
        """Mark as failed the calls that a crash left without a result."""
        for call in self._unanswered:
            if call.name != "subgoal":
                self._update(call.id, status="failed")
        self._unanswered = []

    def ask(self, question: Question) -> Answer:
        call = self._unanswered[0] if self._unanswered and not question.child else None
        card = call.id if call else self._ensure_own_card(question.detail)
        if question.is_diff:
            detail = _diff_content(self._hunks(question.detail, call), question.detail)
        else:
            detail = [_text_content(markdown.fenced(question.detail))]  # never cut: it is what the user allows
        about = schema.ToolCallUpdate(
            tool_call_id=card,
            title=printable(_title(call) if call else one_line(question.detail, 200)),
            kind=KINDS.get(call.name, "other") if call else "execute",
            status="pending",
            content=[_text_content(markdown.prose(f"{question.action} ({question.why})")), *detail],
        )
        always = f"Always this session: {printable(one_line(question.always, 200))}"
        options = [
            schema.PermissionOption(option_id="once", name="Allow once", kind="allow_once"),
            *[schema.PermissionOption(option_id="always", name=always, kind="allow_always")] * bool(question.always),
            schema.PermissionOption(option_id="no", name="Reject", kind="reject_once"),
        ]
        chosen = self._channel.ask(about, options)
        if chosen not in [option.option_id for option in options[:-1]]:
            self.end_own_card(went_well=False)
            return Answer(False)
        self._update(card, status="in_progress", content=[])
        if question.child:  # its own card shows how the command goes
            self.end_own_card()
        return Answer(True, always=chosen == "always")

    def _announce(self, call: Call) -> None:
        path = self._path(call)
        self._start(
            call.id,
            _title(call),
            kind=KINDS.get(call.name, "other"),
            status="pending",
            locations=[schema.ToolCallLocation(path=printable(str(path)))] if path else None,
            raw_input=_arguments(call),
        )

    def _ensure_own_card(self, title: str) -> str:
        """Return the id of the card for hicode's own work, and open one if there is none."""
        if not self._own_card_id:
            self._own_card_id = uuid4().hex
            self._start(self._own_card_id, one_line(title, 200), kind="execute", status="in_progress")
        return self._own_card_id

    def _start(self, card: str, title: str, **fields: Any) -> None:
        self._channel.send(schema.ToolCallStart(tool_call_id=card, title=printable(title), **fields))

    def _update(self, card: str, **fields: Any) -> None:
        self._channel.send(schema.ToolCallProgress(tool_call_id=card, **fields))

    def _hunks(self, diff: str, call: Call | None) -> list[diffs.Hunk]:
        return diffs.hunks(diff, self._path(call) if call else None, Path(self._history.session.root))

    def _path(self, call: Call) -> Path | None:
        path = _arguments(call).get("path") if call.name in KINDS else None
        return self._absolute(path) if path and isinstance(path, str) and "\0" not in path else None

    def _absolute(self, path: str) -> Path:
        return Path(os.path.normpath(Path(self._history.session.cwd, os.path.expanduser(path))))


def _card_of(child: str) -> str:
    return f"child-{child}"


def _arguments(call: Call) -> dict[str, Any]:
    try:
        # Through UTF-8 and back, since half a surrogate pair could not be sent.
        given = json.dumps(json.loads(call.arguments, strict=False), ensure_ascii=False, allow_nan=False)
        arguments = json.loads(given.encode(errors="replace"))
    except (ValueError, RecursionError):
        return {}
    return arguments if isinstance(arguments, dict) else {}


def _title(call: Call) -> str:
    if call.name == "shell" and (command := str(_arguments(call).get("command", "")).strip()):
        return clip(command, 2000)
    return f"{call.name} {blocks.subject(call)}".strip()


def _was_killed(result: ToolResult) -> bool:
    return result.command is not None and result.text.rpartition("\n")[2].startswith("[killed")


def _status(is_good: bool) -> schema.ToolCallStatus:
    return "completed" if is_good else "failed"


def _diff_content(changes: list[diffs.Hunk], diff: str) -> list[Any]:
    pairs = [
        schema.FileEditToolCallContent(path=printable(str(hunk.path)), old_text=hunk.old, new_text=hunk.new)
        for hunk in changes
    ]
    return [*pairs, *(_text_content(markdown.prose(line)) for line in diffs.omissions(diff))]


def _output_content(text: str) -> schema.ContentToolCallContent:
    return _text_content(markdown.fenced(clip(text.rstrip(), LONGEST_OUTPUT)))


def _text_content(text: str) -> schema.ContentToolCallContent:
    return schema.ContentToolCallContent(content=schema.TextContentBlock(text=text))
