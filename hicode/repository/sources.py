"""The workspace's files, as memory asks about them."""

import os
from collections.abc import Sequence

from hicode.errors import ToolError
from hicode.memory.sources import Part, Sources
from hicode.session.context import Context
from hicode.text.notebooks import as_shown
from hicode.text.strings import lines_of
from hicode.workspace.outline import definitions


class FileSources(Sources):
    """Reads each file once, masked as its copies in the prompt are, or those would all look outdated."""

    def __init__(self, context: Context) -> None:
        self._context, self._files = context, context.files
        self._lines: dict[str, list[str]] = {}
        self._parts: dict[str, Sequence[Part]] = {}

    def lines(self, path: str) -> Sequence[str]:
        if path not in self._lines:
            self._context.secrets.notice([path])  # `keep` can name a file that no other call has
            text = as_shown(path, "".join(f"{line}\n" for line in self._files.lines(path)))
            self._lines[path] = lines_of(self._context.journal.masked(text))
        return self._lines[path]

    def parts(self, path: str) -> Sequence[Part]:
        if path not in self._parts:
            self._parts[path] = definitions(path, "\n".join(self.lines(path)) + "\n")
        return self._parts[path]

    def real(self, path: str) -> str | None:
        try:
            target = self._files.resolve(path)
        except (ToolError, UnicodeError):
            return None
        return self._files.location.shown(target) if os.path.isfile(target) else None
