"""How much of the window each kind of text may take."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Budget:
    window: int

    @property
    def output_characters(self) -> int:
        """One tool result, or one page of a recall: about an eighth of a small window."""
        return max(800, min(16_000, self.window * 3 // 8))
