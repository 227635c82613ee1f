"""pandera schemas, derived from the column declarations."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import polars as pl

from bmfkit.transforms.columns import Column, Rule

if TYPE_CHECKING:
    import pandera.polars as pa


def schema_of(columns: Sequence[Column]) -> "pa.DataFrameSchema":
    import pandera.polars as pa

    def declare(column: Column) -> pa.Column:
        checks = [pa.Check(partial(_check, column.rule), name=column.rule.name)] if column.rule else []
        return pa.Column(column.dtype, checks, nullable=column.nullable, description=column.description)

    return pa.DataFrameSchema({column.name: declare(column) for column in columns})


def _check(rule: Rule, data: Any) -> pl.LazyFrame:
    frame: pl.LazyFrame = data.lazyframe
    return frame.select(rule.holds(pl.col(data.key)).fill_null(True))


def breaks_schema(column: Column, values: pl.Expr) -> pl.Expr:
    """True for each value that the schema rejects."""
    broken = ~column.rule.holds(values) if column.rule else pl.lit(False)
    return broken & values.is_not_null() if column.nullable else broken | values.is_null()


def failure_cases(columns: Sequence[Column], rows: pl.DataFrame) -> list[dict[str, Any]]:
    """What pandera rejects in these rows: a column, a check and some values for each failure."""
    from pandera.config import ValidationDepth, config_context
    from pandera.errors import SchemaErrors

    try:
        with config_context(validation_enabled=True, validation_depth=ValidationDepth.SCHEMA_AND_DATA):
            schema_of(columns).validate(rows, lazy=True)
    except SchemaErrors as errors:
        cases = errors.failure_cases.group_by("column", "check", maintain_order=True)
        found: list[dict[str, Any]] = cases.agg(
            values=pl.col("failure_case").unique(maintain_order=True).head(5)
        ).to_dicts()
        return found
    return []
