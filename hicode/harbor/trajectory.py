"""A session in ATIF, Harbor's Agent Trajectory Interchange Format."""

import json
from collections.abc import Callable, Container, Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from hicode import __version__
from hicode.errors import UsageError
from hicode.events import (
    Attempted,
    Call,
    ChildStarted,
    Configured,
    Event,
    Instructed,
    Masked,
    Merged,
    Notice,
    Pinned,
    Reply,
    Result,
    Rewound,
    Steered,
    SubgoalClosed,
    Tidied,
    ToolResult,
    Usage,
    UserMessage,
    Warmed,
)
from hicode.memory.history import History

AtifStep = dict[str, Any]
NOTES = (
    "A step with extra.context_management changes a part of the prompt, so its boundary is 'partial', not 'replace'. "
    "A fold takes the steps whose extra.subgoal is among its extra.subgoals out of the prompt, and puts in its "
    "observation. final_metrics also counts requests that gave no reply, and those of subagents."
)


def as_atif(events: Sequence[Event], events_of_child: Callable[[str], Iterable[Event]] = lambda number: ()) -> str:
    numbers = [event.child for event in events if isinstance(event, ChildStarted)]
    children = {number: own for number in numbers if (own := _trajectory(list(events_of_child(number)), ()))}
    if not (document := _trajectory(events, children)):
        raise UsageError("That session is empty, so it has no trajectory.")
    if children:
        document["subagent_trajectories"] = [
            own | {"session_id": document["session_id"], "trajectory_id": number} for number, own in children.items()
        ]
    # A file name that is not UTF-8 leaves a lone surrogate, for which Harbor would refuse the whole document.
    return json.dumps(json.loads(json.dumps(document, ensure_ascii=False).encode(errors="replace")), indent=2)


def _trajectory(events: Sequence[Event], embedded: Container[str]) -> dict[str, Any] | None:
    """Convert one agent's events. `embedded` has the numbers of the children that its calls may refer to."""
    history = History(events)
    if not (steps := _steps(events, history, embedded)):
        return None
    model = next((event.model for event in events if isinstance(event, Reply)), None)
    ending = next(event for event in reversed(events) if not isinstance(event, Warmed))
    totals = {f"total_{name}": value for name, value in _metrics(history.usage).items()}
    return {
        "schema_version": "ATIF-v1.7",
        "session_id": history.session.id,
        "agent": {
            "name": "hicode",
            "version": __version__,
            "model_name": model,
            "extra": {"memory": history.mode_name},
        },
        "steps": steps,
        "notes": NOTES,
        "final_metrics": totals | {"total_steps": len(steps)},
        "extra": {"outcome": ending.outcome, "reason": ending.reason} if isinstance(ending, Result) else None,
    }


def _steps(events: Sequence[Event], history: History, embedded: Container[str]) -> list[AtifStep]:
    children = [child.started for child in history.children.values() if child.number in embedded]
    subgoals = {id(event): subgoal.number for subgoal in history.subgoals for event in subgoal.events}
    steps: list[AtifStep] = []
    latest_reply: AtifStep = {}
    for event in events:
        if isinstance(event, ToolResult):  # a fold may lie between a call and its result
            latest_reply.setdefault("observation", {"results": []})["results"].append(_observation(event, children))
        elif step := _step(event):
            time = datetime.fromtimestamp(event.time, UTC).isoformat(timespec="milliseconds")
            steps.append({"step_id": len(steps) + 1, "timestamp": time, **step})
            if id(event) in subgoals:
                steps[-1].setdefault("extra", {})["subgoal"] = subgoals[id(event)]
            if isinstance(event, Reply):
                latest_reply = steps[-1]
    return steps


def _step(event: Event) -> AtifStep | None:
    """Convert an event to a step, or return None if the model does not see it."""
    match event:
        case Configured():
            return {"source": "system", "message": event.system}
        case Pinned(removed=True) | Instructed(text=""):
            return _context_change("pruning", "A pinned fact or a file of rules left the prompt.", [])
        case UserMessage() | Steered() | Pinned():
            return {"source": "user", "message": event.text}
        case Notice() | Instructed():
            return {"source": "system", "message": event.text}
        case Reply():
            return {
                "source": "agent",
                "model_name": event.model or None,
                "message": event.text,
                "tool_calls": [_call(call) for call in event.calls] or None,
                "metrics": _metrics(event.usage),
                "extra": {"step": event.step},
            }
        case SubgoalClosed():
            texts = [event.text, *(excerpt.text for excerpt in event.code), event.state]
            if event.folded:
                return _fold(event, f"Subgoal {event.number} was folded.", texts, [event.number])
            return _context_change("injection", f"Subgoal {event.number} ended.", texts) if any(texts) else None
        case Tidied():
            texts = [*dict(event.summaries).values(), *(each.text for each in event.code), event.left, event.state]
            return _fold(event, "Closed subgoals were tidied.", texts, list(dict(event.summaries)))
        case Merged():
            texts, merged = [text for _, text in event.blocks], list(range(1, event.through + 1))
            return _fold(event, f"Subgoals up to {event.through} were merged.", texts, merged)
        case Masked():
            return _context_change("pruning", f"All tool results but the last {event.keep} were hidden.", [])
        case Attempted():
            kind = "compaction" if event.folded else "injection"
            return _context_change(kind, f"Attempt {event.attempt} failed, and was put back.", [event.lesson])
        case Rewound():
            return _context_change("pruning", f"Memory went back to the start of subgoal {event.number}.", [])
    return None


def _fold(event: SubgoalClosed | Tidied | Merged, message: str, texts: list[str], subgoals: list[int]) -> AtifStep:
    sizes = {"tokens_before": event.tokens_before, "tokens_after": event.tokens_after}
    return _context_change("compaction", message, texts, subgoals=subgoals, **sizes)


def _context_change(kind: str, message: str, texts: list[str], **extra: Any) -> AtifStep:
    return {
        "source": "system",
        "message": message,
        "observation": {"results": [{"content": text} for text in texts if text]},
        "extra": {"context_management": {"type": kind, "boundary": "partial"}, **extra},
    }


def _call(call: Call) -> dict[str, Any]:
    named = {"tool_call_id": call.id, "function_name": call.name}
    try:
        arguments = json.loads(call.arguments, strict=False)
        json.dumps(arguments, allow_nan=False)
    except (ValueError, RecursionError):
        arguments = None
    if isinstance(arguments, dict):
        return named | {"arguments": arguments}
    return named | {"arguments": {}, "extra": {"malformed_arguments": call.arguments}}


def _observation(result: ToolResult, children: Sequence[ChildStarted]) -> dict[str, Any]:
    observation = {"source_call_id": result.call_id, "content": result.text, "extra": {"ok": result.ok}}
    own = [{"trajectory_id": each.child} for each in children if each.call_id == result.call_id]
    return observation | ({"subagent_trajectory_ref": own} if own else {})


def _metrics(usage: Usage) -> dict[str, Any]:
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "cached_tokens": usage.cached_tokens,
        "cost_usd": usage.cost,
    }
