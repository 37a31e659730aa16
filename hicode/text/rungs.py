"""Reads a ladder as users write it: rungs such as `MODEL`, `EFFORT` and `MODEL@EFFORT`, or tables."""

import re
from collections.abc import Collection


def read_ladder(written: object, efforts: Collection[str]) -> object:
    """Returns the rungs as tables. What is neither text nor a list is left as it is, for validation to refuse."""
    if isinstance(written, str):
        written = [each for each in re.split(r"[,\n]", written) if each.strip()]
    if not isinstance(written, list | tuple):
        return written
    return [_as_table(each.strip(), efforts) if isinstance(each, str) else each for each in written]


def _as_table(rung: str, efforts: Collection[str]) -> dict[str, str]:
    if rung in efforts:
        return {"effort": rung}
    # Only a plain word is an effort: some models' names have an @ before a date or a path.
    if not (found := re.fullmatch(r"(.*)@([A-Za-z]*)", rung)):
        return {"model": rung} if rung else {}
    return ({"model": found[1]} if found[1] else {}) | {"effort": found[2]}
