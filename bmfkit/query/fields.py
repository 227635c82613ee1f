"""What each short name stands for: in filters, groupings, sorting and cohorts. And the choice of columns."""

from collections.abc import Callable, Sequence

import polars as pl

from bmfkit.core.arguments import as_list
from bmfkit.core.errors import UsageError, unknown_value
from bmfkit.core.parquet import rows_at
from bmfkit.query import geography

MOST_ROWS = 2**32 - 1  # that polars can count
AMOUNTS = {"assets": "asset_amount", "income": "income_amount", "revenue": "revenue_amount"}
#: The postcard, Form 990-N, asks for no amount, and the IRS fills in three zeros. A full return almost never has them.
NOT_REPORTED = pl.all_horizontal(pl.col(*AMOUNTS.values()) == 0).fill_null(False)
FIELDS = {
    "state": pl.col("org_addr_state"),
    "zip": pl.col("org_addr_zip5"),
    "foreign": pl.col("org_addr_is_foreign"),
    "kind": pl.col("org_kind"),
    "subsection": pl.col("subsection_code"),
    "foundation": pl.col("foundation_code"),
    "ntee": pl.col("ntee_code_clean"),
    "subsector": pl.col("nteev2_subsector"),
    "group": pl.col("group_exemption_number"),
    "ruling_year": pl.col("ruling_date").dt.year(),
    "tax_year": pl.col("tax_period_ymd").dt.year(),
    **{name: pl.when(~NOT_REPORTED).then(column) for name, column in AMOUNTS.items()},
}
#: Those that can also be asked for as columns.
COMPUTED = (*AMOUNTS, "ruling_year", "tax_year")
#: These read tables, so they are made only when they are used.
PLACES: dict[str, Callable[[], pl.Expr]] = {
    "city": geography.city,
    "county": lambda: geography.place("county_name"),
    "metro": lambda: geography.place("cbsa_name"),
}
#: Many states have a Jackson and a Washington County, so a grouping by name brings what tells them apart.
CODES = {"city": "state", "county": "county_fips", "county_name": "county_fips", "metro": "cbsa_code"}
Names = str | Sequence[str] | None


def field(table: pl.LazyFrame, name: str, what: str) -> pl.Expr:
    """A short name, or any column."""
    if name in PLACES or name in FIELDS:
        return (PLACES[name]() if name in PLACES else FIELDS[name]).alias(name)
    return _column(table, name, what, [*PLACES, *FIELDS])


def _column(table: pl.LazyFrame, name: str, what: str, others: Sequence[str] = ()) -> pl.Expr:
    own = {column.lower(): column for column in table.collect_schema()}
    if name in own:
        return pl.col(own[name])
    if name in geography.PLACE_COLUMNS:
        return geography.place(name)
    raise unknown_value(what, name, [*others, *own.values(), *geography.PLACE_COLUMNS])


def select(table: pl.LazyFrame, columns: Names) -> pl.LazyFrame:
    """Of the table's columns, the place columns and the computed ones. None, or "all", is the table's own."""
    names = [name.lower() for name in as_list(columns, split=True)]
    if not names:
        return table
    own = [column.lower() for column in table.collect_schema()]
    chosen = dict.fromkeys(each for name in names for each in (own if name == "all" else [name]))
    return table.select(
        FIELDS[name].alias(name) if name in COMPUTED else _column(table, name, "column", COMPUTED) for name in chosen
    )


def groupings(table: pl.LazyFrame, by: Names) -> dict[str, pl.Expr]:
    names = [name.lower() for name in as_list(by, split=True)]
    if amounts := [name for name in names if name in AMOUNTS]:
        raise UsageError(f"Nearly every row has its own {amounts[0]}. For bands, group by asset_code or income_code.")
    with_codes = (each for name in names for each in (name, CODES.get(name)) if each)
    return {name: field(table, name, "grouping").alias(name) for name in with_codes}


def ranked(table: pl.LazyFrame, sort: Names, limit: int | None, *, by_columns: bool = False) -> pl.LazyFrame:
    """Amounts and counts sort largest first, and all else smallest first, unless a - or + before the name says which.

    Nulls come last, and ties keep their order. `by_columns` is for a table that is not of organizations.
    """
    if limit is not None and limit < 0:
        raise UsageError(f"A limit cannot be negative, as {limit} is.")
    keys, descending = [], []
    for given in as_list(sort, split=True):
        name = given.lower().lstrip("+-")
        if by_columns and (name := f"total_{name}" if name in AMOUNTS else name) not in table.collect_schema():
            raise unknown_value("column to sort by:", name, table.collect_schema())
        keys.append(pl.col(name) if by_columns else field(table, name, "name to sort by:"))
        is_size = name in (*AMOUNTS, *AMOUNTS.values(), "count", "population") or name.startswith(
            ("total_", "with_", "per_")
        )
        descending.append(given.startswith("-") or (is_size and not given.startswith("+")))
    if keys and limit is not None:  # only the keys are sorted, and then a few rows are fetched
        order = table.select(key.alias(str(at)) for at, key in enumerate(keys)).with_row_index("row")
        first = order.sort(map(str, range(len(keys))), descending=descending, nulls_last=True, maintain_order=True)
        table = rows_at(table, first.head(min(limit, MOST_ROWS)).collect()["row"])
    table = table.sort(keys, descending=descending, nulls_last=True, maintain_order=True) if keys else table
    return table if limit is None else table.head(min(limit, MOST_ROWS))
