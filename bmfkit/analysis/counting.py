"""Counts and totals by group."""

import datetime as dt
from collections.abc import Sequence
from typing import Unpack

import polars as pl

from bmfkit.analysis.filters import FIELDS, Filters
from bmfkit.analysis.loading import scan
from bmfkit.arguments import as_list
from bmfkit.errors import unknown
from bmfkit.files import PathLike

TOTALS = ("assets", "income", "revenue")


def count(
    by: str | Sequence[str] | None = None,
    vintage: str | None = None,
    *,
    root: PathLike | None = None,
    as_of: str | dt.date | None = None,
    **filters: Unpack[Filters],
) -> pl.DataFrame:
    """Organizations and their total assets, income and revenue, by filter names or columns, largest group first.

    Nulls are a group of their own. A total is null where no organization in the group gives the amount.
    """
    table = scan(vintage, root=root, as_of=as_of, **filters)
    names = [name.lower() for name in as_list(by, split=True)]
    if "county" in names:
        from bmfkit.analysis.places import add_geography

        table = add_geography(table)
        names.insert(names.index("county") + 1, "county_fips")  # many states have a Washington County
    groupings = {name: field for name, field in FIELDS.items() if name not in TOTALS} | {
        "county": pl.col("county_name")
    }
    valid = groupings | {name: pl.col(name) for name in table.collect_schema()}
    for name in names:
        if name not in valid:
            raise unknown("grouping", name, valid)
    keys = {name: valid[name] for name in names}
    figures = [pl.len().cast(pl.Int64).alias("count")]
    figures += [pl.when(FIELDS[name].count() > 0).then(FIELDS[name].sum()).alias(f"total_{name}") for name in TOTALS]
    if not keys:
        return table.select(figures).collect()
    counts = table.group_by(key.alias(name) for name, key in keys.items()).agg(figures)
    return counts.sort("count", *keys, descending=[True, *[False] * len(keys)], nulls_last=True).collect()
