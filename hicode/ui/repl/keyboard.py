"""Turns what modern terminals send for keys into the old codes that prompt_toolkit knows, and drops all else.

Without this, a sequence that it does not know would be read as Esc followed by text.
"""

import re
from collections.abc import Callable

from prompt_toolkit.input.ansi_escape_sequences import ANSI_SEQUENCES
from prompt_toolkit.input.vt100_parser import Vt100Parser

ESC = "\x1b"
NEW_LINE = f"{ESC}\r"  # as Alt-Enter sends it
PASTE_START, PASTE_END = f"{ESC}[200~", f"{ESC}[201~"
SHIFT, ALT, CTRL, LOCKS = 1, 2, 4, 64 | 128
# What to send so that Shift-Enter is reported: xterm's way, which a few terminals take for a text style, and kitty's.
XTERM_ON, XTERM_OFF = f"{ESC}[>4;1m{ESC}[0m", f"{ESC}[>4m{ESC}[0m"
KITTY_QUESTION, KITTY_ON, KITTY_OFF = f"{ESC}[?u", f"{ESC}[>5u", f"{ESC}[<u"

_SEQUENCE = re.compile(r"\x1b(?:\[\[[A-E]|\[[0-?]*(?:\$(?!y)|[ -/]*[@-~])|O[A-Za-z]|[]P_][^\x07\x1b]*(?:\x07|\x1b\\))")
_UNFINISHED = re.compile(r"\x1b(?:\[[0-?]*[ -/]*|O|[]P_][^\x07\x1b]*\x1b?)?\Z")
_KITTY_ANSWER = re.compile(r"\x1b\[\?\d*u")
_KITTY_KEY = re.compile(
    r"\x1b\[(?P<code>\d{1,7})(?::(?P<shifted>\d{0,7})(?::(?P<base>\d{1,7}))?)?(?:;(?P<held>\d{1,3}))?u"
)
_XTERM_KEY = re.compile(r"\x1b\[27;(?P<held>\d{1,3});(?P<code>\d{1,7})~")
_MODIFIED = re.compile(r"\x1b\[(\d+);(\d{1,3})([~A-Z])")
_PRIVATE_USE = range(0xE000, 0xF900)  # where kitty numbers the keys that are no characters
_KEYPAD = dict(
    enumerate([*"0123456789./*-+\r=,", *(f"{ESC}[{end}" for end in [*"DCAB", "5~", "6~", *"HF", "2~", "3~"])], 57399)
)


def as_old_code(sequence: str) -> str:
    """Return what an old terminal sends for the key of this sequence, or "" if it is no key that we know."""
    if key := _KITTY_KEY.fullmatch(sequence) or _XTERM_KEY.fullmatch(sequence):
        parts = {name: int(value) for name, value in key.groupdict().items() if value}
        held = (max(parts.get("held", 1), 1) - 1) & ~LOCKS
        # A shortcut goes by the key's place, whatever the alphabet.
        is_foreign = held & (CTRL | ALT) and parts["code"] > 127
        return _key(parts.get("base" if is_foreign else "shifted", parts["code"]), held)
    if key := _MODIFIED.fullmatch(sequence):
        held = (int(key[2]) - 1) & ~LOCKS
        sequence = f"{ESC}[{key[1]};{held + 1}{key[3]}" if held else f"{ESC}[{key[1] * (key[3] == '~')}{key[3]}"
    return sequence if sequence in ANSI_SEQUENCES else ""


def _key(code: int, held: int) -> str:
    if held > SHIFT | ALT | CTRL or code > 0x10FFFF or 0xD800 <= code < 0xE000:
        return ""
    key = _KEYPAD.get(code, "") if code in _PRIVATE_USE else chr(code)
    if len(key) != 1:
        return key
    if key == "\r" and held:
        return NEW_LINE
    if key == "\t" and held & SHIFT:
        return f"{ESC}[Z"
    if held & CTRL and key.isprintable():
        key = "_" if key in "/-" else "@" if key == " " else key
        key = chr(ord(key) & 0x1F) if "@" <= key <= "z" else ""
    return ESC + key if key and held & ALT else key


class Translator(Vt100Parser):
    """Stands before prompt_toolkit's parser. A paste passes untouched."""

    def __init__(self, parser: Vt100Parser, on_kitty: Callable[[], None]) -> None:
        self._parser, self._on_kitty = parser, on_kitty
        self._held = ""  # the start of a sequence whose rest has yet to come
        self._is_in_paste = False

    def feed(self, data: str) -> None:
        data, self._held = self._held + data, ""
        if unfinished := _UNFINISHED.search(data):
            data, self._held = data[: unfinished.start()], unfinished[0]
        self._parser.feed(_SEQUENCE.sub(self._translated, data))

    def flush(self) -> None:
        """Take what is held for keys of their own, as nothing has followed; but only a slow line splits `Esc [ 1`."""
        if not (self._is_in_paste or re.match(r"\x1b(\[.|]\d+;)", self._held)):
            held, self._held = self._held, ""
            self._parser.feed(held)
        self._parser.flush()

    def _translated(self, found: re.Match[str]) -> str:
        sequence = found[0]
        if self._is_in_paste or sequence == PASTE_START:
            self._is_in_paste = sequence != PASTE_END
            return sequence
        if _KITTY_ANSWER.fullmatch(sequence):
            self._on_kitty()
        return as_old_code(sequence)
