"""Rows that occur twice, as when eo_pr.csv is added to eo4.csv."""

from collections.abc import Sequence

import polars as pl

EXACT_REPEAT = "exact repeat"


def exact_repeats(raw: pl.LazyFrame, fields: Sequence[str]) -> pl.DataFrame:
    """The `row` number and EIN of each row that equals an earlier one in all of these fields."""
    # Comparing whole rows is slow, and only rows that share an EIN can be equal.
    eins = raw.select(pl.col("EIN").hash()).collect().to_series()
    if eins.n_unique() == len(eins):
        return pl.DataFrame(schema={"row": pl.UInt32, "EIN": pl.String})
    shared = eins.filter(eins.is_duplicated()).unique().implode()
    candidates = raw.with_row_index("row").filter(pl.col("EIN").hash().is_in(shared))
    hashed = candidates.select("row", "EIN", content=pl.struct(fields).hash()).collect()
    return hashed.filter(~pl.struct("EIN", "content").is_first_distinct()).drop("content")


def without_rows(raw: pl.LazyFrame, repeats: pl.DataFrame) -> pl.LazyFrame:
    return raw.with_row_index("row").filter(~pl.col("row").is_in(repeats["row"].implode())).drop("row")
