"""Brings each instruction to the model once, before the work that it governs."""

import os
from collections.abc import Iterable
from pathlib import Path

from hicode.errors import ToolError, UsageError
from hicode.events import Info, Instructed
from hicode.session.context import Context
from hicode.text import front_matter
from hicode.text.prompts import notice, section, tagged
from hicode.text.strings import first_few
from hicode.tools.base import Action
from hicode.workspace.instructions import NAMES, Document, Instructions, Scoped, real
from hicode.workspace.location import Location
from hicode.workspace.process import places
from hicode.workspace.process.commands import only_looks

MOST_UNNAMED = 10  # folders whose rules come for one command that does not name them
SESSION_START = "SessionStart hooks"  # stands for a path: what they say stays in the prompt as rules do


def standing_sections(documents: Iterable[Document], location: Location) -> list[str]:
    """Words the instructions that always hold, for the system prompt."""
    sections = []
    for each in documents:
        name = "own-instructions" if each.is_personal else "instructions"
        sections.append(section("system", name, path=location.shown(each.path), text=each.text))
    return sections


class Rules:
    """The folders' instructions. What the model has seen is read off the prompt, so a resume or rewind loses none."""

    def __init__(self, context: Context) -> None:
        self._journal, self._location = context.journal, context.files.location
        credentials = context.secrets.credentials
        self._instructions = Instructions(self._location, credentials, self._warn_once, context.files.is_withheld)
        self.refusal = self._instructions.refusal
        self._scoped: dict[Path, Scoped] = {}  # each file counts as a folder, which its patterns lead to
        self._standing: set[Path] = set()
        # A file is read once a turn, so that editing it does not rewrite the prompt again and again.
        self._by_folder: dict[Path, dict[Path, str]] = {}
        self._texts: dict[Path, str] = {}
        self._warned: set[str] = set()

    def standing(self) -> list[str]:
        documents = self._instructions.standing()
        self._standing = {real(each.path) for each in documents}
        self._scoped = {each.file: each for each in self._instructions.scoped()}
        self._announce([each.path for each in documents])
        return standing_sections(documents, self._location)

    def loaded(self) -> list[str]:
        """Names the files whose instructions are in the prompt."""
        brought = [self._location.root / entry.source for entry in self._journal.view.entries if entry.kind == "rules"]
        return [self._location.shown(path) for path in [*sorted(self._standing), *brought]]

    def new_turn(self) -> None:
        """Reads the instructions in the prompt again, since the user may have changed or removed them."""
        self._by_folder, self._texts = {}, {}
        shown = [entry.source for entry in self._journal.view.entries if entry.kind == "rules"]
        shown = [path for path in shown if path != SESSION_START]
        folders = [
            Path(os.path.normpath(self._location.root / event.folder))
            for event in self._journal.events
            if isinstance(event, Instructed) and event.path in shown
        ]
        current = self._bring(folders)
        for path in shown:
            if path not in current:
                self._journal.record(Instructed(path, ""))

    def before_call(self, action: Action) -> None:
        """Raises ToolError for a change that the model chose without knowing the rules for it."""
        command = getattr(action, "command", "")
        changes = bool(action.reach) and not (command and only_looks(command))
        try:
            folders = self._folders(self._paths_of(action, command, changes))
        except ValueError:  # no path can hold it, as the tool will say
            return
        governing, steps = self._bring(folders), self._journal.history.steps
        step = steps[-1].number if steps else None  # a custom command's calls come before any
        unseen = [each.source for each in self._journal.view.entries if each.source in governing and each.step == step]
        if changes and unseen:
            paths = first_few([self._journal.history.shown(path) for path in unseen], 5)
            raise ToolError(section("notices", "rules-first", paths=paths))

    def catch_up(self) -> None:
        """Brings the instructions for files that the last step changed without naming them."""
        history = self._journal.history
        changed = {path for path, step in history.changed_at.items() if step == history.step.number}
        folders = self._folders(self._location.root / each for each in sorted(changed))
        self._bring([folder for folder in folders if self._rules_of(folder)][:MOST_UNNAMED])

    def _paths_of(self, action: Action, command: str, changes: bool) -> list[Path]:
        root, cwd = self._location.root, self._location.cwd
        if not command:
            return [cwd.joinpath(*(os.path.expanduser(getattr(action, key, "") or "") for key in ("path", "glob")))]
        paths = places.named_in(command, cwd, with_patterns=changes)
        if changes and places.rewrites_found_files(command):
            tops = sorted({real(path) for path in paths if os.path.isdir(path) and real(path).is_relative_to(root)})
            paths += [each for top in tops or [cwd] for each in self._instructions.folders_below(top)][:MOST_UNNAMED]
        return paths

    def _folders(self, paths: Iterable[Path]) -> list[Path]:
        """Lists the workspace's folders that are or hold these paths, the outer ones first, then scoped rules."""
        root = self._location.root
        inside = [target for path in dict.fromkeys(paths) if (target := real(path)).is_relative_to(root)]
        depth = len(root.parts)
        above = (Path(*path.parts[:end]) for path in inside for end in range(depth + 1, len(path.parts) + 1))
        scoped = [file for file, rule in self._scoped.items() if any(map(rule.covers, inside))]
        return [*filter(os.path.isdir, dict.fromkeys(above)), *scoped]

    def _bring(self, folders: Iterable[Path]) -> set[str]:
        """Puts their rules into the prompt, unless they are there. Returns the paths of all of them, from the root."""
        root, governing, brought = self._location.root, set[str](), []
        for folder in dict.fromkeys(folders):
            for file, text in self._rules_of(folder).items():
                governing.add(path := self._journal.masked(os.path.relpath(file, root)))
                shown = [entry.message.text for entry in self._journal.view.entries if entry.source == path]
                if shown != [self._journal.masked(text)]:
                    self._journal.record(Instructed(path, text, os.path.relpath(folder, root)))
                    brought += [file] if text != self._unreadable(file) else []
        self._announce(brought)
        return governing

    def _rules_of(self, folder: Path) -> dict[Path, str]:
        """Returns a folder's instructions by file, worded for the model."""
        if folder not in self._by_folder and (files := self._files_of(folder)):
            texts = {path: text for file in files for path, text in self._texts_of(file, folder).items()}
            self._by_folder[folder] = {path: self._texts.setdefault(path, text) for path, text in texts.items()}
        return self._by_folder.get(folder, {})

    def _files_of(self, folder: Path) -> list[Path]:
        if rule := self._scoped.get(folder):  # it may have become a link since
            may_read = rule.is_personal or real(folder) == folder or not self.refusal(real(folder), is_link=True)
            return [folder] if may_read and os.path.isfile(folder) else []
        return self._instructions.governing(folder) if folder.is_relative_to(self._location.root) else []

    def _texts_of(self, file: Path, folder: Path) -> dict[Path, str]:
        rule, shown = self._scoped.get(file), self._location.shown
        try:
            documents = self._instructions.read(file, set(self._standing), bool(rule and rule.is_personal))
        except UsageError as error:  # no reason to stop in the middle of the work
            self._warn_once(f"{error} Until then, the model is only told that it is there.")
            return {file: self._unreadable(file)}
        texts = self._worded(file, documents)
        if texts and rule:
            values = {"patterns": ", ".join(rule.patterns), "text": front_matter.split(documents[0].text)[1]}
            texts[real(file)] = tagged(section("moving-in", "scoped-rules", path=shown(file), **values))
        elif texts and file not in (folder / name for name in NAMES):
            texts[real(file)] = notice("rules", folder=shown(folder), path=shown(file), text=documents[0].text)
        return texts

    def _worded(self, file: Path, documents: list[Document]) -> dict[Path, str]:
        """Words each file the same by whichever way it is reached, so that one copy serves all folders."""
        shown = self._location.shown
        texts = {real(each.path): each.text for each in documents if each.text.strip()}
        if texts and real(file) != file:
            texts = {file: f"@{os.path.relpath(real(file), file.parent)}"} | texts
        return {
            path: notice(
                "rules" if path.name in NAMES else "rules-imported",
                folder=shown(path.parent),
                path=shown(path),
                text=text,
            )
            for path, text in texts.items()
        }

    def _unreadable(self, file: Path) -> str:
        return notice("rules-unreadable", path=self._location.shown(file))

    def _announce(self, files: list[Path]) -> None:
        if files:
            self._journal.record(Info(f"Rules loaded: {first_few(list(map(self._location.shown, files)), 10)}"))

    def _warn_once(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self._journal.warn(text)
