"""polars expressions that several packages share."""

from collections.abc import Mapping

import polars as pl


def first_true(conditions: Mapping[str, pl.Expr], default: str | None = None) -> pl.Expr:
    """Return, for each row, the name of the first condition that is true, or else `default`. Null counts as false."""
    names = [pl.when(condition).then(pl.lit(name)) for name, condition in conditions.items()]
    return pl.coalesce(*names, pl.lit(default, pl.String))
