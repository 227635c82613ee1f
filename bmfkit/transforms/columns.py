"""How a column is declared. The schemas, the dictionary, the lineage and the column reference derive from this."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date
from typing import TypedDict

import polars as pl

from bmfkit.transforms.text import any_of


@dataclass(frozen=True)
class Rule:
    """Something true of every value in a column, whatever the raw rows and the lookup tables hold. Nulls pass.

    A broken rule stops a run, so it must mean a fault of ours. What is odd in the IRS's data is for the other gates.
    """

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


def matches(pattern: str, name: str | None = None) -> Rule:
    """The whole value fits the pattern. Give a name where the pattern is too long to show in a report."""
    return Rule(name or f"matches {pattern}", lambda values: values.cast(pl.String).str.contains(f"^(?:{pattern})$"))


def numbered_like(zeros: str) -> Rule:
    """Digits in the shape of `zeros`, but not `zeros` itself: that is the IRS's "none", which we give as null."""
    shape = matches(zeros.replace("0", "[0-9]"))
    return Rule(
        f"is digits in the form {zeros}, not all zero",
        lambda values: shape.holds(values) & (values.cast(pl.String) != zeros),
    )


def between(lowest: int, highest: int) -> Rule:
    return Rule(f"is from {lowest} to {highest}", lambda values: values.is_between(lowest, highest))


def one_of(choices: Iterable[str | None], name: str | None = None) -> Rule:
    """The value is among the choices. A null one, such as a label that a user left blank, is ignored."""
    valid = sorted({choice for choice in choices if choice is not None})
    name = name or (f"is one of {', '.join(valid)}" if len(valid) <= 12 else "is in its lookup table")
    return Rule(name, lambda values: values.cast(pl.String).is_in(valid))


def joined_from(choices: Iterable[str | None], name: str) -> Rule:
    """The value is one or more of the choices, joined by semicolons."""
    # Splitting the value would also cut a user's label that holds a semicolon.
    choice = any_of(choice for choice in choices if choice is not None)
    return matches(f"{choice}(?:; {choice})*", name)


FIRST_OF_MONTH = Rule(
    "is the first of a month from 1600 to 2199",
    lambda dates: (dates.dt.day() == 1) & dates.is_between(date(1600, 1, 1), date(2199, 12, 1)),
)
#: Free text is tested row by row, two million times, so it gets no more than this.
NOT_BLANK = Rule("is not an empty string", lambda values: values.cast(pl.String).str.len_bytes() > 0)


class ColumnEntry(TypedDict):
    """A column as the dictionary describes it. Lists are joined by commas."""

    name: str
    type: str
    description: str
    source_columns: str
    stage: str
    transform: str
    lookup_tables: str | None
