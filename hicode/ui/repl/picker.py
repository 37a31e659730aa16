"""A menu to choose from: with the arrows, by number, or by typing."""

import textwrap
from collections.abc import Mapping, Sequence

from prompt_toolkit.formatted_text import StyleAndTextTuples
from rich.cells import chop_cells

from hicode.text.strings import one_line, printable
from hicode.ui.terminal.blocks import fit_row

MOST_ROWS = 10
MOVES = {"up": -1, "c-p": -1, "down": 1, "c-n": 1, "pageup": -MOST_ROWS, "pagedown": MOST_ROWS}


class Picker:
    """What the keys so far would choose.

    Typed words narrow the list; or, where `own_words` says what they are for, they are the answer. A word among the
    `shortcuts` picks the option with that index.
    """

    def __init__(self, options: Sequence[str], own_words: str = "", shortcuts: Mapping[str, int] | None = None) -> None:
        self.own_words = own_words
        self._options = options
        self._shortcuts = {str(index + 1): index for index in range(len(options))} | dict(shortcuts or {})
        self._typed = ""
        self._top = 0
        self._shown = list(range(len(options)))
        self.index: int | None = 0 if options else None

    @property
    def answer(self) -> int | str | None:
        """The marked option's index, or else the user's own words, or None while there is neither."""
        if self.index is not None:
            return self.index
        return self._typed if self._typed and self._are_own_words else None

    @property
    def _are_own_words(self) -> bool:
        return bool(self.own_words) and self._typed.lower() not in self._shortcuts

    def retype(self, text: str) -> None:
        self._typed, self._shown = text.strip(), list(range(len(self._options)))
        if not self._typed:
            self.index = 0 if self._options and not self.own_words else None  # erasing a refusal must not mean yes
        elif self.own_words or self._typed.isdecimal():
            self.index = self._shortcuts.get(self._typed.lower())
        else:
            words = self._typed.lower().split()
            self._shown = [at for at in self._shown if all(word in self._options[at].lower() for word in words)]
            self.index = next(iter(self._shown), None)

    def move(self, rows: int) -> None:
        if self._shown:
            place = 0 if self.index is None else self._shown.index(self.index) + rows
            self.index = self._shown[min(max(place, 0), len(self._shown) - 1)]

    def rows(self, width: int, height: int) -> StyleAndTextTuples:
        place = 0 if self.index is None else self._shown.index(self.index)
        room = _room(height)
        self._top = min(max(self._top, place - room + 1), place)
        rows: StyleAndTextTuples = []
        for index in self._shown[self._top : self._top + room]:
            mark, style = ("❯", "class:prompt") if index == self.index else (" ", "")
            lead = f"{mark} {index + 1:>{len(str(len(self._options)))}}. "
            for line in self._lines(self._options[index], width - len(lead) - 1):
                rows.append((style, "\n" * bool(rows) + fit_row(lead + line, width)))
                lead = " " * len(lead)
        return rows

    def hint(self, height: int) -> str:
        if self.own_words:
            keys = "↑↓ or a number · Enter chooses" if self._options else "Enter sends"
            return f"{keys} · Esc stops the model"
        if self.index is None and self._typed.isdecimal():
            return f"There is no {one_line(self._typed, 9)}. Give a number from 1 to {len(self._options)}."
        if self.index is None:
            return "Nothing matches · Esc cancels"
        if len(self._options) <= _room(height):
            return "↑↓ or a number · Enter chooses · Esc cancels"
        place = f"{self._shown.index(self.index) + 1} of {len(self._shown)}"
        return f"{place} · type to narrow · Enter chooses · Esc cancels"

    def _lines(self, option: str, width: int) -> list[str]:
        """Wrap an answer, which must be read whole. A list's entry keeps to one row."""
        if not self.own_words or width < 10:
            return [option]
        return [row for line in textwrap.wrap(printable(option), width) for row in chop_cells(line, width)] or [""]


def _room(height: int) -> int:
    return max(1, min(MOST_ROWS, height - 4))
