"""Replays recordings of real model services through hicode's wires on loopback, and counts those that come out right.

Usage: python -m tools.benchmarks.recordings FOLDER...

It reads VCR cassettes (*.yaml, as in pydantic-ai) and files of one event a line (*.chunks.txt, as in vercel/ai), and
takes each stream and each error of Chat Completions, Responses and Messages. `recorded_replies` says what is right.
"""

import argparse
import json
import re
from collections import Counter
from pathlib import Path

import yaml
from tools.benchmarks.recorded_replies import STREAM, expected, parsed
from tools.testing.scripted import Raw, Server

from hicode.messages import Message, Prompt
from hicode.models.base import Adapted, ProviderError
from hicode.models.endpoint import Endpoint
from hicode.models.providers import OTHER
from hicode.models.remote import RemoteModel
from hicode.settings import Settings

PATHS = {"/chat/completions": "chat", "/responses": "responses", "/messages": "anthropic"}
OPENINGS = {"response.created": "responses", "message_start": "anthropic"}


class _DataLoader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
    """Reads plain data, and takes any Python object for null."""


_DataLoader.add_multi_constructor("tag:yaml.org,2002:python/", lambda *_: None)


def in_cassette(path):
    cassette = yaml.load(path.read_bytes(), _DataLoader)
    for each in cassette.get("interactions", []) if isinstance(cassette, dict) else []:
        if "request" not in each:  # a WebSocket's frame
            continue
        request, response = each["request"], each["response"]
        api = next((api for end, api in PATHS.items() if request["uri"].partition("?")[0].endswith(end)), None)
        if not api or request["method"] != "POST":
            continue
        status, body = int(response["status"]["code"]), response.get("parsed_body") or response["body"]["string"]
        if status >= 400:
            yield api, Raw(status, "application/json", body if isinstance(body, str) else json.dumps(body))
        elif isinstance(body, str) and re.search("^data:", body, re.M):
            yield api, Raw(status, STREAM, body)


def in_chunks(path):
    """Yields each reply in the file, with the framing that the file leaves out."""
    events = [parsed(line) for line in path.read_text().split("\n") if line.strip()]
    if not events or not all(isinstance(event, dict) for event in events):
        return
    if any("delta" in choice for event in events for choice in event.get("choices") or []):
        replies, has_finished = [""], False
        for event in events:
            choices = event.get("choices") or []
            if has_finished and any("role" in each["delta"] and not event.get("usage") for each in choices):
                replies, has_finished = [*replies, ""], False
            replies[-1] += f"data: {json.dumps(event)}\n\n"
            has_finished |= any(each.get("finish_reason") for each in choices)
        yield from (("chat", Raw(200, STREAM, f"{each}data: [DONE]\n\n")) for each in replies)
    elif events[0].get("type") in OPENINGS:
        replies = {}
        for event in events:
            if event.get("type") in OPENINGS and (reply := event.get("response") or event["message"]):
                lines = replies.setdefault(reply.get("id"), [])
            lines.append(f"event: {event.get('type')}\ndata: {json.dumps(event)}\n\n")
        yield from ((OPENINGS[events[0]["type"]], Raw(200, STREAM, "".join(each))) for each in replies.values())


def recordings(folders):
    for path in sorted(path for folder in folders for path in folder.rglob("*")):
        if read := in_cassette if path.suffix == ".yaml" else in_chunks if path.name.endswith(".chunks.txt") else None:
            yield from ((path, api, raw) for api, raw in read(path))


def outcome(server, api, raw):
    """Returns what hicode makes of a recording, in the terms of `expected`."""
    server.script = [raw]
    model = RemoteModel(Endpoint(OTHER, "recorded", server.url, api), Settings(tool_calls="native"))
    try:
        reply = model.complete(Prompt("system", (Message("user", "go"),)), (), lambda piece: None)
    except ProviderError as error:
        kinds = {"Flawed": "flawed", "Declined": "refusal"}
        may_pass = error.retryable and not isinstance(error, Adapted)
        return {"end": kinds.get(type(error).__name__, "wait" if may_pass else "error"), "reason": str(error)}
    usage = reply.usage
    return {
        "end": "cut" if reply.cut_off else "whole",
        "text": reply.text.split(),
        "calls": [(call.name, parsed(call.arguments or "{}")) for call in reply.calls],
        "tokens": usage and (usage.input_tokens, usage.input_tokens + usage.output_tokens),
        "cost": usage and usage.cost,
    }


def differences(wanted, got):
    def agrees(key):
        if key == "reason":
            return " ".join(wanted[key].split())[:200] in got.get(key, "")
        return wanted[key] == got.get(key)

    return [f"{key}: {str(wanted[key])[:90]} != {str(got.get(key))[:90]}" for key in wanted if not agrees(key)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folders", nargs="+", type=Path)
    folders, right, total = parser.parse_args().folders, Counter(), Counter()
    with Server() as server:
        server.strict, server.wires = False, dict.fromkeys(PATHS, "any")
        for path, api, raw in recordings(folders):
            group = f"{api} {'streams' if raw.kind == STREAM else 'errors'}"
            wrong = differences(expected(api, raw), outcome(server, api, raw))
            total[group] += 1
            right[group] += not wrong
            if wrong:
                print(f"wrong: {path}: {'; '.join(wrong)!r}")
    if not total:
        parser.error("There is no cassette or *.chunks.txt of these APIs in those folders.")
    for group in sorted(total):
        print(f"{group}: {right[group]} of {total[group]}")
    print(f"Replayed, not live: {right.total()} of {total.total()} right")


if __name__ == "__main__":
    main()
