"""How a column is declared. The schemas, the dictionary, the lineage and the column reference derive from this."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True)
class Rule:
    """Something true of every value in a column. Nulls pass."""

    name: str
    holds: Callable[[pl.Expr], pl.Expr]


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    dtype: type[pl.DataType]
    expr: pl.Expr
    description: str
    rule: Rule | None = None
    #: The raw field that this column stands for. A filled field that gives null here counts as lost...
    parses: str | None = None
    #: ...unless it matches this, the IRS's way of saying "none".
    excused: str = "^[0-]+$"
    #: The lookup table that lists this column's valid codes.
    codes: str | None = None

    @property
    def nullable(self) -> bool:
        return self.dtype is not pl.Boolean


def matches(pattern: str) -> Rule:
    return Rule(f"matches {pattern}", lambda values: values.cast(pl.String).str.contains(f"^(?:{pattern})$"))


def between(lowest: int, highest: int) -> Rule:
    return Rule(f"is from {lowest} to {highest}", lambda values: values.is_between(lowest, highest))


def one_of(choices: Iterable[str]) -> Rule:
    valid = sorted(set(choices))
    name = f"is one of {', '.join(valid)}" if len(valid) <= 12 else "is in its lookup table"
    return Rule(name, lambda values: values.cast(pl.String).is_in(valid))


FIRST_OF_MONTH = Rule("is the first of a month", lambda dates: dates.dt.day() == 1)
NOT_BLANK = Rule("is not an empty string", lambda values: values.cast(pl.String).str.len_bytes() > 0)
