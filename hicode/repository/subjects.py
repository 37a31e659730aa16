"""A commit's subject: the model's if it is usable, else a plain true one, and either in the style of the log."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hicode.events import Edit
from hicode.text.prompts import section
from hicode.text.strings import clip, first_few, one_line, printable

USUAL_WIDTH, MOST_WIDTH = 72, 100
LONGEST_REQUEST = 300  # characters; a longer one is a report or a log, and no subject
_TYPE = re.compile(r"(feat|fix|docs|style|refactor|perf|test|build|ci|chore|revert)(\([^)]*\))?!?: ")
_TICKET = re.compile(r"[(\[]?(#|\b[A-Za-z][A-Za-z0-9]*-)(\d+)\b[)\]]?:?")
_PREFIXES = re.compile(r"((\S+:|\[[^] ]*\]|#\d+|[A-Z]+-\d+) )*")
_WRAPPING = re.compile(r"^([-*>]|#+) |^\W*(commit )?(subject|message)( line)?\W*:\W*? ", re.I)
_TALK = re.compile(r"(I|[Ww]e|It|Let me|Sure|Sorry|Here|Done|The)\b(?![-/:])|[{<]|.*(\w\w[.!?] +[A-Z]|[?:]$)")
_NAMES_NO_CHANGE = re.compile(r"(please |yes|ok|continue|go on|go ahead|try again|(do|fix) (it|this|that)|\W)+", re.I)


@dataclass(frozen=True)
class Subjects:
    """`log` has the repository's latest subjects."""

    task: str
    branch: str
    log: Sequence[str]

    @property
    def width(self) -> int:
        return min(MOST_WIDTH, max([USUAL_WIDTH, *map(len, self.log)]))

    def question(self, answer: str, diff: str, room: int) -> str:
        """Asks for the subject. The diff gets `room` characters, and the words around it a share of that."""
        log = "\n".join(one_line(each, MOST_WIDTH) for each in self.log)
        texts = {"task": clip(self.task, room // 4), "answer": clip(answer, room // 4), "diff": clip(diff, room)}
        return section("asides", "commit-subject", **texts, branch=self.branch, log=log, width=self.width)

    def from_reply(self, reply: str) -> str:
        """Returns the subject in the model's reply, or "" if it has none that can be used."""
        lines = (line.strip() for line in printable(reply).splitlines())
        line = next((line for line in lines if line and not line.startswith("```") and not line.endswith(":")), "")
        line = _WRAPPING.sub("", line)
        while quoted := re.fullmatch(r"""(\*\*|["'`])((?:(?!\1).)+)\1\.?""", line):
            line = quoted[2]
        line = self._without_borrowed_tags(line)
        words = _parts(line)[1]
        is_too_short = " " not in words and words.isascii()  # some scripts have no spaces
        if is_too_short or _TALK.match(words) or line in self.log or len(line) > MOST_WIDTH:
            return ""
        return self._styled(line)

    def plain(self, edits: Sequence[Edit]) -> str:
        """Returns a subject that needs no model: a short request itself, or else what became of the files."""
        is_one_line = len(self.task) <= LONGEST_REQUEST and "\n" not in self.task
        if is_one_line and not (_TALK.match(self.task) or _NAMES_NO_CHANGE.fullmatch(self.task)):
            return one_line(self._styled(self.task), self.width)
        are_new, are_gone = not any(edit.before for edit in edits), not any(edit.after for edit in edits)
        verb = "Add" if are_new else "Remove" if are_gone else "Change"
        return one_line(self._styled(f"{verb} {first_few([edit.path for edit in edits], 2)}"), self.width)

    def _without_borrowed_tags(self, line: str) -> str:
        """Drops the tags of tickets that nobody has named. Returns "" if the sentence would break without one."""
        for tag in reversed([tag for tag in _TICKET.finditer(line) if self._is_borrowed(tag)]):
            before, after = line[: tag.start()], line[tag.end() :]
            is_among_words, is_bracketed = bool(_parts(before)[1]), tag[0][0] in "(["
            if is_among_words and not is_bracketed:
                return ""
            is_scope = before[-1:].isalpha() and tag[0].endswith(":")  # as in fix(SHOP-1):
            line = f"{before}:{after}" if is_scope else before + after
        return " ".join(line.split())

    def _is_borrowed(self, tag: re.Match[str]) -> bool:
        """Returns whether this is a tag like those of the log, for a ticket that nobody has named."""
        is_a_tag = tag[1] == "#" or self._usually(lambda each: tag[1] in each)
        return is_a_tag and not re.search(rf"(?<!\d){tag[2]}(?!\d)", f"{self.task} {self.branch}")

    def _styled(self, subject: str) -> str:
        """Mends what a hook is likeliest to refuse: the type, the first letter's case and the full stop."""
        prefixes, words = _parts(subject.rstrip("."))
        if self._usually(_TYPE.match) and not _TYPE.match(prefixes):
            prefixes = ("fix: " if words.lower().startswith("fix") else "chore: ") + prefixes
        if re.match(r"[A-Za-z][a-z]* ", words):  # a name from the code keeps its case
            if self._usually(lambda each: _parts(each)[1][:1].islower()):
                words = words[0].lower() + words[1:]
            elif self._usually(lambda each: _parts(each)[1][:1].isupper()):
                words = words[0].upper() + words[1:]
        return prefixes + words + "." * self._usually(lambda each: each.endswith("."))

    def _usually(self, holds: Callable[[str], object]) -> bool:
        return sum(bool(holds(each)) for each in self.log) > len(self.log) / 2


def _parts(subject: str) -> tuple[str, str]:
    """Splits a subject into its tags and prefixes, and its words."""
    end = found.end() if (found := _PREFIXES.match(subject)) else 0
    return subject[:end], subject[end:]
