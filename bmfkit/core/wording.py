"""Counts and lists as a sentence has them."""

from collections.abc import Iterable


def counted(number: int, one: str, several: str | None = None) -> str:
    """1 row, 1,200 rows; or, given both forms, 1 row has, 2 rows have."""
    return f"{number:,} {one if number == 1 else several or one + 's'}"


def clipped(text: str, most: int = 60) -> str:
    """The start and the end of a long text. In a message, those say what is wrong and what to do."""
    return text if len(text) <= most else f"{text[: most * 2 // 3]} ... {text[-most // 3 + 5 :]}"


def listed(items: Iterable[object], most: int = 8) -> str:
    """The first few, and how many more there are."""
    names = [clipped(str(item), 100) for item in items]
    rest = len(names) - most
    return ", ".join(names) if rest <= 1 else f"{', '.join(names[:most])} and {rest:,} more"
