"""The repository's part of the state of the work: the diff so far, and the tests that fail."""

import re
from collections.abc import Sequence

from hicode.check.cases import by_test, parent_of
from hicode.check.wording import failing_words, failure_rows, listed_tests
from hicode.events import Attempted, Checked, Event, ToolResult
from hicode.memory.history import History
from hicode.memory.sources import Sources
from hicode.session.changes import changes_files
from hicode.text.strings import first_few

MOST_FILES = 20
_BEYOND_IMPORTS = re.compile(r"(?m)^[-+](?![-+]|\s*(import |from |use |#include|\w*,?$))")


def failing_lines(events: Sequence[Event]) -> list[str]:
    """Says which tests fail, going by each one's latest result, so that a run of some tests clears no others."""
    failing: dict[str, None] = {}
    errors: dict[str, str] = {}
    at_first: tuple[str, ...] = ()
    has_run, is_outdated = False, False
    for event in events:
        is_outdated |= isinstance(event, Attempted) or (isinstance(event, ToolResult) and changes_files(event))
        if not isinstance(event, Checked | ToolResult) or not event.tests:
            continue
        purpose = event.purpose if isinstance(event, Checked) else "known"
        if purpose in ("reach", "before", "old_tests", "proof", "commit") or (purpose == "baseline" and has_run):
            continue
        ran = {*event.tests.passed, *event.tests.skipped, *map(parent_of, event.tests.failed)}
        is_whole = purpose in ("", "user", "baseline")
        failing = {name: None for name in failing if not (is_whole or _was_run(name, ran))}
        failing |= dict.fromkeys(event.tests.failed)
        errors = {name: error for name, error in errors.items() if name not in event.tests.failed}
        errors |= event.tests.errors
        at_first = event.tests.failed if isinstance(event, Checked) and event.first else at_first
        has_run, is_outdated = True, is_outdated and purpose == "baseline"
    if not has_run:
        return []
    count = failing_words(failing) if failing else "none failing"
    lines = [f"Tests, as last run: {count}" + (" (files were edited since)" if is_outdated else "")]
    lines += [f"{label}: {words}" for label, words in failure_rows(failing, errors)]
    still = by_test(failing)
    mended = [name for test, cases in by_test(at_first).items() if test not in still for name in cases]
    return lines + ([f"Failed at first, and no longer: {listed_tests(mended, 3)}"] if mended else [])


def diff_lines(patch: str, characters: int, history: History, sources: Sources, in_hand: set[str]) -> list[str]:
    """Words a patch: the smallest diffs of the files `in_hand` whole, as far as they fit, and the others in outline."""
    files = [text for text in re.split(r"(?m)^(?=diff --git )", patch) if text]
    whole, outlined = [], []
    for text in sorted(
        files, key=lambda text: ("\nnew file mode" in text[:400], not _BEYOND_IMPORTS.search(text), len(text))
    ):
        header, _, hunks = text.partition("\n@@")
        path = history.shown(_path(header))
        kind = next((word for word in ("new", "deleted") if f"\n{word} file mode" in header), "")
        if moved := re.search(r"(?m)^rename from (.*)", header):
            kind = f"moved from {history.shown(moved[1])}"
        if _path(header) in in_hand and hunks and kind != "deleted" and len(hunks) + len(path) <= characters:
            characters -= len(hunks) + len(path)
            whole.append(f"--- {path}" + (f" ({kind})" if kind else "") + f"\n@@{hunks}".rstrip("\n"))
        else:
            outlined.append((path, kind, hunks))
    shown_in_hand = set(map(history.shown, in_hand))
    outlined.sort(key=lambda each: each[0] not in shown_in_hand)
    lines = [_outline(path, kind, hunks, sources) for path, kind, hunks in outlined[:MOST_FILES]]
    if len(outlined) > MOST_FILES:
        lines.append(f"and {len(outlined) - MOST_FILES} more files")
    return ["Your changes so far:", *whole, *lines] if files else []


def _was_run(name: str, ran: set[str]) -> bool:
    return parent_of(name) in ran or any(each.startswith((f"{name}::", f"{name}.", f"{name} > ")) for each in ran)


def _path(header: str) -> str:
    renamed = re.search(r"(?m)^rename to (.*)", header)
    both = header.partition("\n")[0].removeprefix("diff --git ")
    return renamed[1] if renamed else both[len(both) // 2 + 1 :].strip('"').removeprefix("b/")


def _outline(path: str, kind: str, hunks: str, sources: Sources) -> str:
    added, removed = (len(re.findall(rf"(?m)^{sign}", hunks)) for sign in (r"\+", "-"))
    if kind in ("new", "deleted") or not hunks:
        return f"--- {path} ({kind or 'its mode, or not text'}" + (f", {added} lines)" if added else ")")
    places, line = [], 0
    for row in f"@@{hunks}".split("\n"):
        if start := re.match(r"@@ \S+ \+(\d+)", row):
            line = int(start[1]) - 1
            continue
        line += not row.startswith("-")
        if row.startswith(("+", "-")):
            around = [part.name for part in sources.parts(path) if part.first <= line <= part.last]
            places.append(around[-1] if around else f"near line {line // 10 * 10 or 1}")
    counts = f"+{added} -{removed}, in {first_few(list(dict.fromkeys(places)), 6)}"
    return f"--- {path} ({kind}, {counts})" if kind else f"--- {path} ({counts})"
