"""Turns events into the editor's updates, the same way live and from a stored log."""

from uuid import uuid4

from acp import schema

from hicode import events
from hicode.api.controls import ControlledSession
from hicode.events import Usage
from hicode.memory.history import Child, History, Subgoal
from hicode.text.strings import printable
from hicode.ui.acp import listing, markdown
from hicode.ui.acp.calls import CallCards
from hicode.ui.acp.channel import Channel
from hicode.ui.terminal import blocks


class Transcript:
    def __init__(self, channel: Channel, session: ControlledSession) -> None:
        """Show the editor all that the session holds so far."""
        self._channel = channel
        self._session = session
        self._history = History()
        self.calls = CallCards(channel, self._history)
        self._streamed = ""  # the text so far of the reply that is coming in
        self._stream_was_broken = False  # whether other activity has come since that text
        self._message_id = ""
        self._follows_text = False
        self._first_subgoal = 0  # the number of the subgoal that the latest turn began in
        self._is_working = False
        self._plan: list[schema.PlanEntry] = []
        self._usage: schema.UsageUpdate | None = None
        for event in session.events:
            self._replay(event)
        self.end_turn()

    def on_event(self, news: events.Event | events.Live) -> None:
        if isinstance(news, events.TextDelta):
            if self._stream_was_broken or not self._streamed:
                self._streamed, self._stream_was_broken, self._message_id = "", False, ""
            self._streamed += news.text
            self._write(news.text)
        elif isinstance(news, events.ReasoningDelta):
            self._channel.send(schema.AgentThoughtChunk(content=schema.TextContentBlock(text=printable(news.text))))
        elif isinstance(news, events.Activity):
            self._stream_was_broken = True
            self.calls.show_activity(news)
        elif isinstance(news, events.ChildActivity):
            self.calls.show_child_activity(news)
        else:
            self._show(news)
            self._send_plan()
            if isinstance(news, events.Reply):
                self._send_usage()

    def say(self, text: str) -> None:
        """Send a message of hicode's own, in Markdown."""
        self._message_id = ""
        self._write(text)
        self._message_id = ""

    def end_turn(self) -> None:
        self.calls.end_own_card()
        self.calls.fail_unanswered()
        self._is_working = self._follows_text = False
        self._send_plan()
        self._send_usage()

    def _replay(self, event: events.Event) -> None:
        """Show a stored event, with the parts that the editor or the commands show by themselves in a live turn."""
        self._show(event)
        if isinstance(event, events.UserMessage | events.Steered):
            text = schema.TextContentBlock(text=printable(event.text))
            self._follows_text = False
            self._channel.send(schema.UserMessageChunk(content=text, message_id=str(uuid4())))
        elif isinstance(event, events.Result) and (event.outcome != "unverified" or event.files_changed):
            self.say(markdown.from_block(blocks.result(event)))

    def _show(self, event: events.Event) -> None:
        current = self._history.current
        match event:
            case events.UserMessage():
                if not self._first_subgoal:
                    self._channel.send(schema.SessionInfoUpdate(title=listing.title(event.text)))
                if not self._is_working:
                    self._first_subgoal = current.number
                self.calls.fail_unanswered()
                self._is_working = True
            case events.Reply():
                self._finish_text(event.text)
                self.calls.fail_unanswered()
                self.calls.show_calls(event.calls)
            case events.ToolResult():
                self.calls.show_result(event)
            case events.ChildStarted():
                self.calls.show_child(Child(event))
            case events.ChildEnded():
                self.calls.end_child(event)
            case events.Checked():
                self.calls.show_check(event)
            case events.SubgoalClosed() if blocks.is_shown_closing(current, event):
                self.calls.show_closed_subgoal(event, current.title)
            case events.Notice(kind="history"):
                self.say(markdown.from_block(blocks.history(event)))
            case events.Judged():
                self.say(markdown.from_block(blocks.judged(event)))
            case events.Restored():
                self.say(markdown.from_block(blocks.restored(event)))
            case events.Info():
                self.say(markdown.prose(event.text))
            case events.Result():
                self.calls.end_own_card(went_well=event.exit_code == 0)
                self._is_working, self._streamed = False, ""
        self._history.apply(event)

    def _finish_text(self, whole: str) -> None:
        """Send the part of a reply that has not streamed in. What has streamed cannot be taken back."""
        streamed, self._streamed = self._session.masked(self._streamed, anew=False), ""
        if whole.strip() not in streamed:
            if not (streamed and whole.startswith(streamed)):
                streamed = self._message_id = ""
            self._write(whole[len(streamed) :])

    def _write(self, text: str) -> None:
        if not self._message_id:  # not every editor sets messages apart by their ids
            self._message_id, text = str(uuid4()), "\n\n" * self._follows_text + text
        self._follows_text = True
        content = schema.TextContentBlock(text=printable(text.replace("\r", "")))
        self._channel.send(schema.AgentMessageChunk(content=content, message_id=self._message_id))

    def _send_plan(self) -> None:
        history, in_memory = self._history, self._history.in_memory()
        named = [each for each in history.subgoals[self._first_subgoal - 1 :] if each.goal and each.number in in_memory]
        plan = [*map(self._entry_for, named), *(_entry(goal, "pending") for goal in history.plan)]
        if plan != self._plan:
            self._plan = plan
            self._channel.send(schema.AgentPlanUpdate(entries=plan))

    def _entry_for(self, subgoal: Subgoal) -> schema.PlanEntry:
        if subgoal.closed is None:
            return _entry(subgoal.goal, "in_progress" if self._is_working else "pending")
        if (status := subgoal.closed.report.status) in (None, "done"):
            return _entry(subgoal.goal, "completed")
        return _entry(f"{subgoal.goal} ({status})", "pending")  # the protocol has no status for these

    def _send_usage(self) -> None:
        gauges = self._session.gauges()
        if gauges.window:
            cost = None if gauges.usage.cost is None else schema.Cost(amount=gauges.usage.cost, currency="USD")
            totals = _totals(gauges.usage)
            usage = schema.UsageUpdate(used=gauges.tokens, size=gauges.window, cost=cost, cumulative_usage=totals)
            if usage != self._usage:
                self._usage = usage
                self._channel.send(usage)


def _totals(usage: Usage) -> schema.CumulativeUsage:
    return schema.CumulativeUsage(
        total_tokens=usage.input_tokens + usage.output_tokens,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cached_read_tokens=usage.cached_tokens,
        cached_write_tokens=usage.cache_write_tokens,
    )


def _entry(goal: str, status: schema.PlanEntryStatus) -> schema.PlanEntry:
    return schema.PlanEntry(content=printable(goal), priority="medium", status=status)
