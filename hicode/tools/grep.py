import itertools
import os
import re
from dataclasses import dataclass
from pathlib import Path

from hicode.agent.toolbox import Output
from hicode.errors import ToolError
from hicode.session.context import Context, captured
from hicode.text.strings import first_few
from hicode.tools.base import Action
from hicode.workspace.search import Match, search

MOST_MATCHES = 2000


@dataclass(frozen=True)
class GrepTool(Action):
    name = "grep"
    pattern: str
    path: str = "."
    glob: str | None = None

    def run(self, context: Context) -> Output:
        target = context.files.existing(self.path)
        if not (target.is_dir() or target.is_file()):
            raise ToolError(f"{self.path} is not a regular file or a folder.")
        files = context.files

        def is_left_out(path: Path) -> bool:
            return files.is_hidden(Path(os.path.realpath(path))) or files.is_withheld(path)

        matches, total = search(files.location, self.pattern, target, self.glob, MOST_MATCHES, is_left_out)
        context.secrets.notice(name for name in {each.path for each in matches} if ".env" in name)
        if not matches:
            return Output("No matches.")
        lines = [f"{match.path}:{match.line}:{match.text}" for match in matches]
        if total > len(matches):
            lines.append(f"[the first {len(matches)} of {total} matches; narrow the pattern, path or glob]")
        capture = context.shell.capture(context.limit // 2)
        capture.feed("\n".join(lines).encode(errors="replace"))
        capture.close()
        text, output_file = captured(capture, context.journal.history)
        if output_file:
            text += _cut_matches(matches, text, context.limit // 8)
        return Output(text, output_file=output_file)


def _cut_matches(matches: list[Match], text: str, characters: int) -> str:
    """Says where the matches are that `text` lacks. If not all files fit, it names those with the most."""
    shown = set(re.findall(r"(?m)^.+?:\d+:", text))
    cut: dict[str, list[int]] = {}
    for match in (each for each in matches if f"{each.path}:{each.line}:" not in shown):
        cut.setdefault(match.path, []).append(match.line)
    files = [f"{path}:{cut[path][0]} ({len(cut[path])})" for path in sorted(cut, key=lambda path: -len(cut[path]))]
    fitting = sum(size <= characters for size in itertools.accumulate(len(each) + 2 for each in files))
    return f"\n[Cut, as file:first line (matches): {first_few(files, max(fitting, 1))}]" if files else ""
