"""Token counts without a tokenizer, and their correction by what the provider reports."""

import re

# Tokenizers spend about one token on a short word, a few digits, a bit of punctuation, or an indent.
_PIECE = re.compile(r"[A-Z]?[a-z]{1,7}|[A-Z]{1,4}|\d{1,2}|\n| {2,16}|([=\-_*#.])\1{2,15}|[!-/:-@\[-`{-~]{1,2}|[^\s]")


def estimate(text: str) -> int:
    return _PIECE.subn("", text)[1]


class Gauge:
    """Scales our count of a prompt to the provider's count of the last one."""

    def __init__(self) -> None:
        self.ratio = 1.0

    def learn(self, counted: int, reported: int) -> None:
        # A figure far below ours is a server that leaves out cached tokens or cut the prompt, not a tokenizer.
        if counted and reported > counted * 0.5:
            self.ratio = min(reported / counted, 4.0)

    def corrected(self, counted: int) -> int:
        return round(counted * self.ratio)
