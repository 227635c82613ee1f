"""Arguments that take one value or several."""

from collections.abc import Iterable
from typing import Any


def as_list(value: Any, *, split: bool = False) -> list[Any]:
    """None is no values. With `split`, "WY,MT" is two."""
    if value is None:
        return []
    values = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not split:
        return values
    return [part for each in values for part in (map(str.strip, each.split(",")) if isinstance(each, str) else [each])]
