"""Building pandera schemas from the column declarations, and validating a column's values with them.

pandera is imported inside the functions, because importing it takes 0.3 seconds.
"""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import polars as pl

from bmfkit.quality.measurements import EXAMPLES, Row
from bmfkit.transforms.columns import Column, Rule

if TYPE_CHECKING:
    import pandera.polars as pa
    from pandera.errors import SchemaError

#: pandera copies each failing value into its error. Uncapped, a broken national file would take gigabytes.
MAX_FAILURE_CASES = 1000


def schema_of(columns: Sequence[Column]) -> "pa.DataFrameSchema":
    """Return the pandera schema of a table with these columns."""
    import pandera.polars as pa

    return pa.DataFrameSchema({column.name: _column_schema(column) for column in columns})


def validate_column(column: Column, values: pl.Series) -> list[Row]:
    """Validate every value of a column with pandera, and return a row for each check that failed.

    A row has the `column`, the `check`, the first few distinct `values` that failed, and the exact `count` of failures.
    Taking one column at a time keeps memory small, however many values fail.
    """
    if isinstance(values.dtype, pl.Enum):
        # An Enum's categories are its distinct values. The rows are needed only to count failures.
        if not _pandera_errors(column, values.dtype.categories):
            return []
        values = values.cast(pl.String)
    return [_describe(column, error) for error in _pandera_errors(column, values)]


def _column_schema(column: Column, max_failure_cases: int | None = None) -> "pa.Column":
    import pandera.polars as pa

    checks = []
    if column.rule:
        apply_rule = partial(_apply_rule, column.rule)
        checks.append(pa.Check(apply_rule, name=column.rule.name, n_failure_cases=max_failure_cases))
    return pa.Column(column.dtype, checks, name=column.name, nullable=column.nullable, description=column.description)


def _apply_rule(rule: Rule, data: "pa.PolarsData") -> pl.LazyFrame:
    """Return whether each value passes. A rule never rejects a null: `nullable` decides that."""
    values = pl.col(data.key)
    return data.lazyframe.select((rule.holds(values) | values.is_null()).fill_null(True))


def _pandera_errors(column: Column, values: pl.Series) -> list["SchemaError"]:
    from pandera.config import ValidationDepth, config_context
    from pandera.errors import SchemaErrors

    schema = _column_schema(column, MAX_FAILURE_CASES)
    # This context overrides PANDERA_VALIDATION_ENABLED and PANDERA_VALIDATION_DEPTH.
    with config_context(validation_enabled=True, validation_depth=ValidationDepth.SCHEMA_AND_DATA):
        try:
            schema.validate(values.to_frame(column.name), lazy=True)
        except SchemaErrors as errors:
            return list(errors.schema_errors)
    return []


def _describe(column: Column, error: "SchemaError") -> Row:
    check = error.check if isinstance(error.check, str) else error.check.name
    if error.check_output is None:  # the column failed as a whole, as when it has the wrong type
        return {"column": column.name, "check": check, "values": [str(error.failure_cases)], "count": 1}
    # The failure cases are capped, but the check's output says for every value whether it passed.
    has_passed = error.check_output.to_series()
    examples = error.failure_cases.to_series().cast(pl.String).unique(maintain_order=True).head(EXAMPLES)
    return {"column": column.name, "check": check, "values": examples.to_list(), "count": int((~has_passed).sum())}
