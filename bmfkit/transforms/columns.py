"""How a column and its rule are declared. The schemas, the data dictionary and the manual derive from these."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date
from typing import TypedDict

import polars as pl

from bmfkit.transforms.text import any_of

#: The name of a `one_of` rule lists its choices if there are no more than this.
MAX_CHOICES_IN_NAME = 12


@dataclass(frozen=True)
class Rule:
    """A condition that every value of a column must meet. Nulls always pass.

    A broken rule fails the gate `processed_schema` and stops the run. A rule should therefore hold for any raw rows
    and any lookup tables, so that a failure means a bug in the transform. Other gates report oddities in the data.

    Attributes:
        name: The condition in words, as reports show it.
        holds: A function that takes the column as an expression, and returns a Boolean expression.

    Example:
        >>> rule = Rule("is not negative", lambda values: values >= 0)
        >>> pl.DataFrame({"amount": [5, -5]}).select(rule.holds(pl.col("amount")))["amount"].to_list()
        [True, False]
    """

    name: str
    holds: Callable[[pl.Expr], pl.Expr]


@dataclass(frozen=True, eq=False)
class Column:
    """A column that a transform adds.

    Attributes:
        name: The column's name, in lower case.
        dtype: Its polars type. A Boolean column must never be null.
        expr: The expression that computes it. The result is cast to `dtype`.
        description: Its entry in the data dictionary.
        rule: A condition that every value must meet.
        parses: The raw field that this column is the parsed form of. The quality report counts a value as lost where
            that field is filled and this column is null.
        excused: A pattern for the raw values that do not count as lost. By default these are zeros, which the IRS
            writes for "none".
        codes: The lookup table that lists this column's valid codes. The quality report counts codes that it lacks.
    """

    name: str
    dtype: type[pl.DataType]
    expr: pl.Expr
    description: str
    rule: Rule | None = None
    parses: str | None = None
    excused: str = "^[0-]+$"
    codes: str | None = None

    @property
    def nullable(self) -> bool:
        return self.dtype is not pl.Boolean


def matches(pattern: str, name: str | None = None) -> Rule:
    """Return a rule that the whole value matches a regular expression. Reports show `name`, or else the pattern."""
    return Rule(name or f"matches {pattern}", lambda values: values.cast(pl.String).str.contains(f"^(?:{pattern})$"))


def numbered_like(zeros: str) -> Rule:
    """Return a rule that the value has digits in the form of `zeros`, such as "00-0000000", and is not all zeros.

    The IRS writes zeros for "none", and a transform must turn them into null.
    """
    shape = matches(zeros.replace("0", "[0-9]"))
    return Rule(
        f"is digits in the form {zeros}, not all zero",
        lambda values: shape.holds(values) & (values.cast(pl.String) != zeros),
    )


def between(lowest: int, highest: int) -> Rule:
    """Return a rule that the value is from `lowest` to `highest`, including both."""
    return Rule(f"is from {lowest} to {highest}", lambda values: values.is_between(lowest, highest))


def one_of(choices: Iterable[str | None], name: str | None = None) -> Rule:
    """Return a rule that the value, as text, is one of the choices. Reports show `name`, or else the choices.

    A choice of None, such as a label that a user left blank, is ignored.
    """
    valid = sorted({choice for choice in choices if choice is not None})
    if not name:
        name = f"is one of {', '.join(valid)}" if len(valid) <= MAX_CHOICES_IN_NAME else "is in its lookup table"
    return Rule(name, lambda values: values.cast(pl.String).is_in(valid))


def joined_from(choices: Iterable[str | None], name: str) -> Rule:
    """Return a rule that the value is one or more of the choices, joined by semicolons."""
    # This is a pattern, because splitting the value would also cut a user's label that contains a semicolon.
    any_choice = any_of(choice for choice in choices if choice is not None)
    return matches(f"{any_choice}(?:; {any_choice})*", name)


#: The rule for a month, which is stored as the date of its first day.
FIRST_OF_MONTH = Rule(
    "is the first of a month from 1600 to 2199",
    lambda dates: (dates.dt.day() == 1) & dates.is_between(date(1600, 1, 1), date(2199, 12, 1)),
)
#: The rule for free text. It is tested on each of two million rows, so it has to be cheap.
NOT_BLANK = Rule("is not an empty string", lambda values: values.cast(pl.String).str.len_bytes() > 0)


class ColumnEntry(TypedDict):
    """One row of the data dictionary. `source_columns` and `lookup_tables` are lists joined by commas."""

    name: str
    type: str
    description: str
    source_columns: str
    stage: str
    transform: str
    lookup_tables: str | None
