"""The short names, like `state` and `revenue`, and their use in choosing columns, grouping and sorting."""

from collections.abc import Callable, Collection, Sequence
from typing import TypeAlias

import polars as pl

from bmfkit.core.arguments import as_list, option
from bmfkit.core.errors import UsageError, unknown_value
from bmfkit.core.parquet import rows_at
from bmfkit.query import geography

Names: TypeAlias = str | Sequence[str] | None

MOST_ROWS = 2**32 - 1  # the largest row count that polars supports
AMOUNTS = {"assets": "asset_amount", "income": "income_amount", "revenue": "revenue_amount"}
#: The IRS gives a subordinate (9) or an intermediate organization (7) the ruling date of its whole group exemption.
HAS_GROUP_RULING = pl.col("affiliation_code").is_in([7, 9]).fill_null(False)
#: The date of the organization's own ruling, which is unknown for an organization that has its group's.
OWN_RULING_DATE = pl.when(~HAS_GROUP_RULING).then("ruling_date")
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
    **{name: pl.col(column) for name, column in AMOUNTS.items()},
}
#: The short names that can also be requested as columns.
COMPUTED = (*AMOUNTS, "ruling_year", "tax_year")
#: The short names of places. Their expressions read the place tables, so they are built only when needed.
PLACES: dict[str, Callable[[], pl.Expr]] = {
    "city": geography.city,
    "county": lambda: geography.place("county_name"),
    "metro": lambda: geography.place("cbsa_name"),
}
#: Many states have a Jackson and a Washington County, so grouping by a place's name also groups by this field.
ALSO_GROUPED_BY = {"city": "state", "county": "county_fips", "county_name": "county_fips", "metro": "cbsa_code"}


def field(table: pl.LazyFrame, name: str, what: str) -> pl.Expr:
    """Return the expression for a short name or a column. `what` says what the name is for, in the error message."""
    if name in PLACES:
        return PLACES[name]().alias(name)
    if name in FIELDS:
        return FIELDS[name].alias(name)
    return _column(table, name, what, also_valid=[*PLACES, *FIELDS])


def _column(table: pl.LazyFrame, name: str, what: str, also_valid: Sequence[str]) -> pl.Expr:
    stored = {column.lower(): column for column in table.collect_schema()}
    if name in stored:
        return pl.col(stored[name])
    if name in geography.PLACE_COLUMNS:
        return geography.place(name)
    raise unknown_value(what, name, [*also_valid, *stored.values(), *geography.PLACE_COLUMNS])


def select(table: pl.LazyFrame, columns: Names, *, stored_only: bool = False) -> pl.LazyFrame:
    """Select stored, place and computed columns by name. None or "all" selects the stored columns.

    Pass `stored_only` for a table that is not the BMF, and so has no place or computed columns.
    """
    if not as_list(columns):
        return table
    stored = [column.lower() for column in table.collect_schema()]
    names = []
    for name in _lowercase(columns):
        names += stored if name == "all" else [name]

    chosen = []
    for name in dict.fromkeys(names):
        if stored_only and name not in stored:
            raise unknown_value("column", name, stored)
        if name in COMPUTED:
            chosen.append(FIELDS[name].alias(name))
        else:
            chosen.append(_column(table, name, "column", also_valid=COMPUTED))
    return table.select(chosen)


def groupings(table: pl.LazyFrame, by: Names) -> dict[str, pl.Expr]:
    """Return the keys to group by, by name."""
    names = []
    for name in _lowercase(by):
        if name in AMOUNTS:
            raise UsageError(f"Nearly every row has its own {name}. For bands, group by asset_code or income_code.")
        names.append(name)
        if name in ALSO_GROUPED_BY:
            names.append(ALSO_GROUPED_BY[name])
    return {name: field(table, name, "grouping").alias(name) for name in names}


def ranked(table: pl.LazyFrame, sort: Names, limit: int | None, *, stored_only: bool = False) -> pl.LazyFrame:
    """Sort the table and keep its first `limit` rows. Nulls come last, and ties keep their order.

    Amounts and counts sort largest first and everything else smallest first, unless the name starts with + or -.
    Pass `stored_only` for a table that is not the BMF, and so can be sorted only by its own columns.
    """
    if limit is not None:
        if limit < 0 or limit % 1:
            raise UsageError(f"{option('limit')} must be a whole number and cannot be negative, but is {limit}.")
        limit = int(limit)
    keys = []
    descending = []
    for signed_name in _lowercase(sort):
        name = signed_name.lstrip("+-")
        keys.append(_stored_sort_key(table, name) if stored_only else field(table, name, "name to sort by:"))
        descending.append(_sorts_descending(signed_name))

    if keys and limit is not None:
        # Sorting only the keys and then fetching a few rows is much faster than sorting every column.
        key_names = [f"key_{number}" for number in range(len(keys))]
        order = table.select(**dict(zip(key_names, keys, strict=True))).with_row_index("row")
        order = order.sort(key_names, descending=descending, nulls_last=True, maintain_order=True)
        table = rows_at(table, order.head(min(limit, MOST_ROWS)).collect()["row"])
    if keys:
        table = table.sort(keys, descending=descending, nulls_last=True, maintain_order=True)
    return table if limit is None else table.head(min(limit, MOST_ROWS))


def _stored_sort_key(table: pl.LazyFrame, name: str) -> pl.Expr:
    columns = table.collect_schema()
    if name in AMOUNTS and f"total_{name}" in columns:  # in a table of counts, `revenue` means `total_revenue`
        return pl.col(f"total_{name}")
    if name not in columns:
        raise unknown_value("column to sort by:", name, columns)
    return pl.col(name)


def _sorts_descending(name: str) -> bool:
    if name.startswith(("+", "-")):
        return name.startswith("-")
    return name in (*AMOUNTS, *AMOUNTS.values(), "count", "population") or name.startswith(("total_", "with_", "per_"))


def added_name(name: str, taken: Collection[str]) -> str:
    """Return the name for a column that a query adds. If the user's own column has that name, add the suffix _bmf."""
    while name in taken:
        name += "_bmf"
    return name


def _lowercase(names: Names) -> list[str]:
    return [name.lower() for name in as_list(names, split=True)]


def renames(columns: Collection[str], taken: Collection[str]) -> dict[str, str]:
    """Map each column whose name is taken to a free name that ends in _bmf, as `enrich` does."""
    return {name: added_name(name, {*columns, *taken}) for name in columns if name in taken}


def group_keys(table: pl.LazyFrame, by: Names, taken: Collection[str]) -> dict[str, pl.Expr]:
    """Return an expression for each key of `by`, under a name that is not taken."""
    keys = groupings(table, by)
    new_names = renames(keys, taken)
    return {new_names.get(name, name): key for name, key in keys.items()}
