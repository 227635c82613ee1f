"""Counts and lists as a sentence has them."""

from collections.abc import Iterable


def counted(number: int, one: str, several: str | None = None) -> str:
    """1 row, 1,200 rows; or, given both forms, 1 row has, 2 rows have."""
    return f"{number:,} {one if number == 1 else several or one + 's'}"


def listed(items: Iterable[object], most: int = 8) -> str:
    """The first few, and how many more there are."""
    names = [str(item) for item in items]
    rest = len(names) - most
    return ", ".join(names) if rest <= 1 else f"{', '.join(names[:most])} and {rest:,} more"
