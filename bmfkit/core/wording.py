"""Formatting counts, lists and users' text for messages."""

import re
from collections.abc import Iterable

CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def counted(number: int, one: str, several: str | None = None) -> str:
    """Return "1 row" or "1,200 rows". Given both forms, return "1 row has" or "2 rows have"."""
    if number == 1:
        return f"1 {one}"
    return f"{number:,} {several or one + 's'}"


def clipped(text: str, most: int = 60) -> str:
    """Shorten a long text to its start and its end, which in a message say what is wrong and what to do."""
    if len(text) <= most:
        return text
    return f"{text[: most * 2 // 3]} ... {text[-most // 3 + 5 :]}"


def listed(items: Iterable[object], most: int = 8) -> str:
    """Join the first few items with commas, and say how many more there are."""
    names = [clipped(str(item), 100) for item in items]
    rest = len(names) - most
    if rest <= 1:
        return ", ".join(names)
    return f"{', '.join(names[:most])} and {rest:,} more"


def printable(text: object) -> str:
    """Replace control characters, so that text from a file cannot steer the terminal."""
    return CONTROL_CHARACTERS.sub(" ", str(text))
