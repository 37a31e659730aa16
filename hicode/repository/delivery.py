"""The turn's work as a commit or a patch. What is delivered is what was checked, and holds no secret."""

import io
import os
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from hicode.check import one_tree
from hicode.check.command import Check
from hicode.check.runs import Scope
from hicode.check.verifier import Verifier
from hicode.check.work import Work
from hicode.events import Activity, Checkpoint, Edit, ToolResult
from hicode.repository.subjects import Subjects
from hicode.session.changes import Author
from hicode.session.context import Context
from hicode.session.readable_diff import readable_diff
from hicode.text.decoding import marked
from hicode.text.strings import first_few
from hicode.workspace.git import commit
from hicode.workspace.git.program import Git
from hicode.workspace.twin import is_shared

PIECE, OVERLAP = 1 << 20, 1 << 14  # characters of a file that are searched at a time


class Delivery:
    def __init__(self, context: Context, check: Check, verifier: Verifier) -> None:
        self._context, self._check, self._verifier = context, check, verifier
        self._changes, self._journal = context.changes, context.journal
        self._pending = context.journal.log.folder / "commit.json"

    def recover(self) -> None:
        commit.finish_interrupted(self._context.files.location, self._pending)

    def edits(self) -> tuple[list[Edit], list[str]]:
        """Returns the edits to deliver, and the changed files that are held back."""
        edits = [edit for edit in self._changes.for_git() if not self._gives_away_a_secret(edit)]
        return edits, sorted({change.path for change in self._changes.so_far()} - {edit.path for edit in edits})

    def shortfall(self) -> str:
        """Says why the delivered files would not do by themselves. What a build wrote is not needed."""
        turn = self._journal.this_turn()
        results = [event for event in turn if isinstance(event, ToolResult)]
        named = {result.change.path for result in results if result.change} | self._named_by_commands(results)
        edits, held_back = self.edits()
        ignored = {change.path for change in self._changes.so_far() if change.ignored}
        needed = {path for path in held_back if path in named or path not in ignored} | self._uncovered(named)
        drift = self._drift(edits, held_back)
        if drift and not self._stands_without((), self._back_from(self._present_tree(), edits, held_back)):
            paths = first_few([edit.path for edit in drift], 5)
            return f"{paths} changed meanwhile, and the check does not pass on the files as they would be delivered."
        if not needed:
            return ""
        names = f"{first_few(sorted(needed), 5)}, which git ignores or which would give away a secret"
        if self._verifier.verdict is None:
            if not edits:
                return f"all of the change is in {names}."
            if missing := self._source_among(needed):
                return f"part of the change is missing, since {first_few(missing, 5)} would give away a secret."
            return ""
        root = self._context.files.location.root
        if any(is_shared(root, path) for path in needed) or not self._stands_without(needed):
            return f"the check does not pass without the changes to {names}."
        return ""

    def commit(self, answer: str, ask: Callable[[str], str]) -> str | None:
        location, store, edits = self._context.files.location, self._changes.checkpoints.git, self.edits()[0]
        message = self._journal.masked(f"{self._subject(answer, edits, ask)}\n\n{answer.strip()}\n")
        self._journal.tell(Activity("git commit"))
        with self._changes.running(Author.CHECK):
            return commit.commit(location, store, edits, message, self._context.shell, self._pending, self._stands)

    def _drift(self, edits: list[Edit], held_back: list[str]) -> list[Edit]:
        """Returns how the tree that was checked differs from the one to deliver, as when the user saved a file."""
        last = self._check.runs and self._check.runs.latest_whole()
        return self._back_from(last.tree, edits, held_back) if last and edits and self._verifier.verdict else []

    def _present_tree(self) -> str:
        self._changes.switch_writer(Author.OTHERS)
        return one_tree.latest_tree(self._journal.events)

    def _back_from(self, tree: str, edits: list[Edit], held_back: list[str]) -> list[Edit]:
        checkpoints, turn = self._changes.checkpoints, self._journal.events[self._journal.turn_start() :]
        taken = [event for event in turn if isinstance(event, Checkpoint)]
        built = {change.path for event in taken for change in event.by_check if change.kind == "added"}
        apart = {*held_back, *checkpoints.ignored, *built} - {edit.path for edit in edits}
        back = one_tree.towards(edits, checkpoints.edits(taken[0].tree, tree)) if taken else []
        return [edit for edit in back if edit.path not in apart]

    def _stands(self) -> bool:
        self._changes.switch_writer(Author.CHECK)  # so that the hook's changes are on record
        return self._verifier.verdict is None or self._stands_without(())

    def _stands_without(self, paths: Collection[str], others: Sequence[Edit] = ()) -> bool:
        """Returns whether the check does as well in a copy that lacks the changes to these files, and the `others`."""
        runs = self._check.runs
        if not (runs and (last := runs.latest_whole())):
            return False
        work = Work(self._changes, self._journal.events, runs.command)
        trial = runs.run_afresh(Scope("commit", tree=work.without(paths, others)))
        is_as_good = (
            set(trial.tests.failed) <= set(last.tests.failed) and trial.tests.passed_count >= last.tests.passed_count
        )
        return is_as_good and trial.checked.exit_code in (0, last.checked.exit_code)

    def _subject(self, answer: str, edits: list[Edit], ask: Callable[[str], str]) -> str:
        request, root = self._journal.history.current.request.strip(), self._context.files.location.root
        subjects = Subjects(request, *commit.branch_and_subjects(root))
        diff = readable_diff(self._context, {edit.path for edit in edits})
        self._journal.tell(Activity("writing the commit's subject"))
        question = subjects.question(answer, self._journal.masked(diff), self._context.budget().diff_characters)
        return subjects.from_reply(ask(self._journal.masked(question)) if edits else "") or subjects.plain(edits)

    def _source_among(self, held_back: set[str]) -> list[str]:
        """Picks the held-back files that belong to the change: not a .env, nor a backup such as `sed -i.bak` leaves."""
        root, edits = self._context.files.location.root, self._changes.net_since(self._journal.turn_start())
        return [
            edit.path
            for edit in self._changes.for_git()
            if edit.path in held_back
            and not self._context.secrets.is_private(root / edit.path)
            and not any(_is_backup(edit, of) for of in edits)
        ]

    def _gives_away_a_secret(self, edit: Edit) -> bool:
        if not edit.before and self._adds_a_secret_name(edit.path):
            return True
        # A patch shows old lines too, so only what git has already is safe to pass on.
        store, states = self._changes.checkpoints.git, filter(None, (edit.before, edit.after))
        held = {line for state in states for line in self._secret_lines(store, state.split()[1])}
        return bool(held and held - self._secret_lines(Git(store.folder), f"HEAD:{edit.path}", may_fail=True))

    def _adds_a_secret_name(self, path: str) -> bool:
        """Returns whether the file, or a folder of it that git does not have yet, is named after a secret."""
        git, places = Git(self._context.files.location.root), (Path(path), *Path(path).parents)
        named = (each for each in places if self._journal.masked(each.name) != each.name)
        return any(not git("rev-parse", "--verify", "--quiet", f"HEAD:{each}", may_fail=True) for each in named)

    def _secret_lines(self, git: Git, blob: str, may_fail: bool = False) -> set[str]:
        found, rest = set[str](), ""
        with git.reading("cat-file", "blob", blob, may_fail=may_fail) as data:
            mark, encoding = marked(data.peek(4))
            data.read(len(mark))
            stream = io.TextIOWrapper(data, encoding, "replace")
            while piece := stream.read(PIECE) + stream.readline(OVERLAP):
                text = rest + piece.replace("\0", "")  # so UTF-16 with no mark is searched too
                rest = "" if text.endswith("\n") else text[-OVERLAP:]
                if (masked := self._journal.masked(text)) != text:
                    found |= set(text.split("\n")) - set(masked.split("\n"))
        return found

    def _named_by_commands(self, results: list[ToolResult]) -> set[str]:
        location, paths = self._context.files.location, set[str]()
        for command in {result.command or "" for result in results}:
            folder = location.cwd
            for piece in re.split(r"(?=\bcd\s)", command):
                words = re.findall(r"[\w./@+-]{1,200}", piece)
                if words[1:] and words[0] == "cd" and os.path.isdir(folder / words[1]):
                    folder /= words[1]
                paths |= {os.path.realpath(start / word) for start in {location.cwd, folder} for word in words}
        return {os.path.relpath(path, location.root) for path in paths}

    def _uncovered(self, paths: set[str]) -> set[str]:
        """Picks the files that were written in this turn, and that no checkpoint has."""
        root, turn = self._context.files.location.root, self._journal.this_turn()
        start = next((event.time for event in turn if isinstance(event, Checkpoint)), None)
        files = [path for path in paths if not path.startswith("../") and os.path.isfile(root / path)]
        written = [path for path in files if start and (root / path).stat().st_mtime >= start - 0.02]
        written = [path for path in written if ".git" not in path.split("/")]
        store = self._changes.checkpoints.git
        return set(written) - set(store.paths("ls-files", "--", *written, GIT_LITERAL_PATHSPECS="1") if written else ())


def _is_backup(copy: Edit, of: Edit) -> bool:
    return not copy.before and bool(of.after) and copy.after == of.before and copy.path.startswith(of.path)
