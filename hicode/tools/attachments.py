"""Sends the files that a user names as `@path` along with their message."""

import os
from collections.abc import Callable

from hicode.agent.toolbox import Output
from hicode.errors import ToolError
from hicode.events import Info, Notice
from hicode.session.context import Context
from hicode.text.mentions import mentioned_files
from hicode.text.prompts import section, tagged
from hicode.text.strings import first_few
from hicode.tools.base import Action
from hicode.tools.pictures import is_picture
from hicode.tools.read import ReadTool

MOST_FILES = 20


def attach_files(message: str, context: Context, carry_out: Callable[[Action], Output]) -> None:
    """Records each named file as a call of `read` gives it, so that all of that tool's limits and rules hold."""
    journal, cwd = context.journal, context.files.location.cwd

    def exists(path: str) -> bool:
        return "\0" not in path and os.path.exists(cwd / os.path.expanduser(path))

    mentions = [each for each in mentioned_files(message, exists) if not is_picture(each.path)]
    used = 0
    for index, (path, first, count) in enumerate(mentions):
        if index == MOST_FILES or used > context.budget().window * 3 // 4:  # in characters: a fifth of the window
            rest = first_few([each.path for each in mentions[index:]], 5)
            journal.warn(f"Not attached, since the message is full: {rest}. The model can still read them.")
            return
        try:
            shown = carry_out(ReadTool(path, first, count))
        except ToolError as error:
            journal.warn(f"Not attached: {error}")
            journal.record(Notice("file", tagged(section("conversation", "file-failed", path=path, problem=error))))
        else:
            used += len(shown.text)
            text = tagged(section("conversation", "file", path=path, text=shown.text))
            journal.record(Notice("file", text, read=shown.read))
            journal.record(Info(f"Attached {path}{_extent(shown)}."))


def _extent(shown: Output) -> str:
    if "are too many to show" in shown.text and "Its outline:]" in shown.text:
        return ", as an outline"
    return f", lines {shown.read[0].first}-{shown.read[0].last}" if shown.read else ""
