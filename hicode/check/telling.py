"""Failures, as the model is told of them."""

import re
from collections.abc import Callable, Mapping, Sequence

from hicode.check.cases import Case
from hicode.check.digest import Digest, digest, digest_of_output
from hicode.check.digest.failures import errors_of
from hicode.check.file_kinds import is_test_file
from hicode.check.runs import Runs
from hicode.check.suite import Ran
from hicode.check.wording import failure_rows, listed_tests
from hicode.events import Notice
from hicode.memory.in_view import LEAST_LEFT_OUT, lines_in_view
from hicode.memory.recall import IN_VIEW
from hicode.session.context import Context, cut_hint
from hicode.session.readable_diff import readable_diff
from hicode.text.prompts import notice
from hicode.text.strings import clip
from hicode.workspace.files import Files
from hicode.workspace.process.capture import Capture

ALLOWED = "Failing, but the user lets these fail; leave them"
DODGED = "Skipped or gone, which is no fix; restore them"


Groups = Mapping[str, Sequence[Case]]  # failures under their labels, the most important first


def watching(runs: Runs, cases: Sequence[Case], with_history: bool) -> Callable[[Groups, Files, int], Digest]:
    """Returns a way to explain failures that first watches them run again, beside some passing ones among `cases`."""

    def explain(groups: Groups, files: Files, characters: int) -> Digest:
        traces = runs.watch([case for group in groups.values() for case in group], cases)
        return digest(groups, files, characters, traces=traces, with_history=with_history)

    return explain


def errors_only(groups: Groups, files: Files, characters: int) -> Digest:
    """Explains failures by their errors alone, with no source and no line numbers."""
    rows = [
        (label, words)
        for label, cases in groups.items()
        for _, words in failure_rows([case.name for case in cases], dict(errors_of(cases)))
    ]
    return Digest(clip("\n".join(f"{label}: {words}" for label, words in rows), characters), ())


def failures(cases: Sequence[Case], names: Sequence[str] | None = None) -> list[Case]:
    wanted = None if names is None else set(names)
    return [case for case in cases if case.status == "failed" and (wanted is None or case.name in wanted)]


def failure_notice(
    context: Context,
    template: str,
    groups: Groups,
    ran: Ran | None = None,
    named_only: Mapping[str, Sequence[str]] | None = None,
    explain: Callable[[Groups, Files, int], Digest] = digest,
    **values: object,
) -> Notice:
    """Words groups of failures for the model, with their source. `ran` is None while the check is still running."""
    size, groups = context.budget().failure_characters, {label: cases for label, cases in groups.items() if cases}
    lines = [
        f"{label}: {listed_tests(names, max(2, size // 800))}" for label, names in (named_only or {}).items() if names
    ]
    shown = Digest("", ())
    if groups:
        shown = explain(groups, context.files, size)
    elif ran and ran.checked.exit_code != 0 and not lines:
        shown = digest_of_output(ran.capture.text(), context.files, size)
    lines.append(_less_code_in_view(context, shown))
    stored = None
    if ran:
        stored, hint = kept_for_recall(context, ran.capture)
        lines.append("[it ran out of time]" if ran.checked.exit_code is None else f"[exit {ran.checked.exit_code}]")
        lines += [context.shell.sandbox.explain(ran.capture.tail), hint]
    text = notice(template, digest="\n".join(filter(None, lines)), **values)
    return Notice("check", text, stored, shown.read, suspects=shown.suspects)


def _less_code_in_view(context: Context, shown: Digest) -> str:
    """Replaces source that the prompt already shows by a note, as long as a fold is sure to keep that code."""
    text, view = shown.text, context.journal.view
    if context.journal.history.mode.fold_to != "summary" or view.tokens > context.budget().code_tokens:
        return text
    for span in shown.read:
        numbers = set(range(span.first, span.last + 1))
        if len(numbers) >= LEAST_LEFT_OUT and numbers <= lines_in_view(view, span.path, context.files.lines(span.path)):
            section = rf"(?m)^(# {re.escape(str(span))})(?:\n\d+\t.*)+"
            text = re.sub(section, rf"\1 [{IN_VIEW}]", text)
    return text


def kept_for_recall(context: Context, capture: Capture) -> tuple[str | None, str]:
    """Stores the raw output. Returns its file, and the line that tells the model how to recall it."""
    capture.store()
    capture.close()
    history = context.journal.history
    return capture.path.name if capture.path else None, cut_hint(
        history
    ) if capture.path and history.mode.recall else ""


def edits_behind(context: Context, output: str, state: str) -> str:
    """Recalls, unasked, the changes to the files in the traceback, or to any if it names none of them.

    Those that `state`, the state of the work, has whole are only named.
    """
    history, changed = context.journal.history, [change.path for change in context.changes.so_far()]
    paths = {path for path in changed if re.search(rf"(?<![\w.-]){re.escape(path.rpartition('/')[2])}\b", output)}
    if all(map(is_test_file, paths)):  # a failed assertion names only the test
        paths = set(changed)
    if not (history.mode.recall and (patch := readable_diff(context, paths))):
        return ""
    files = [each.partition("\n@@") for each in re.split(r"(?m)^(?=diff --git )", patch)]
    patch = "".join(
        f"{header}\n[in view above]\n" if hunks and hunks.rstrip("\n") in state else header + mark + hunks
        for header, mark, hunks in files
    )
    text = clip(re.sub(r"(?m)^(diff --git|index) .*\n", "", patch), context.limit // 3)
    return "\n" + notice("edits-recalled", subgoals=history.changed_in(paths) or "this turn", patch=text)
