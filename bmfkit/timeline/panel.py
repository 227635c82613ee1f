"""Panel data: a row for each organization and year, or for each tax return."""

import datetime as dt
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, Unpack

import polars as pl

from bmfkit.core.arguments import as_list, option
from bmfkit.core.errors import cite, unknown_value, warn
from bmfkit.core.files import PathLike
from bmfkit.core.parquet import compacted, rows_at
from bmfkit.core.vintage import month_number
from bmfkit.core.wording import listed
from bmfkit.query.fields import AMOUNTS, field, select
from bmfkit.query.filter_spec import Filters, takes_filters
from bmfkit.query.filters import passing
from bmfkit.query.load import BRIEF_COLUMNS, areas_over_time, checked_conditions
from bmfkit.timeline.presence import EIN_AS_ID, ID, ROW, STATE, covers, listing, scan_vintages, touching, year_ends
from bmfkit.workspace import catalog
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import Workspace
from bmfkit.workspace.scope import STRAY_SHARE, area_of

#: The returns of a tax year start to be replaced by the next year's this many months after the tax year's December.
FIRST_REPLACED_MONTHS = 6
#: Nearly all of them have been listed this many months after that December.
ALL_LISTED_MONTHS = 15
#: A return is listed for about a year, so a longer gap between vintages can miss it.
LONGEST_GAP_MONTHS = 12
#: The columns that every panel starts with, for each value of `by`.
LEADING_COLUMNS = {
    "year": ["ein", "year", "vintage", "is_entry", "is_exit", "tax_year"],
    "tax_year": ["ein", "tax_year", "tax_period_ymd", "vintage", "is_tax_year_incomplete"],
}
DEFAULT_COLUMNS = [*(name for name in BRIEF_COLUMNS if name not in AMOUNTS.values()), "ruling_date", *AMOUNTS.values()]


@takes_filters
def panel(
    by: Literal["year", "tax_year"] = "year",
    *,
    root: PathLike | None = None,
    as_of: str | dt.date | None = None,
    columns: str | Sequence[str] | None = None,
    **filters: Unpack[Filters],
) -> pl.DataFrame:
    """Build a table with a row for each organization and year, or for each tax return.

    Args:
        by: With "year", each year's rows come from its last release. The amounts are those of the latest return, so
            they often repeat the previous year's. With "tax_year", each return appears once, which suits adding up
            money.
        root: The workspace. By default, $BMFKIT_ROOT or the current folder.
        as_of: Use only the vintages that had been released by this date.
        columns: The columns to add after the panel's own. By default, the name, place, kind, ruling date and amounts.
        **filters: As in `load`. They apply to each row separately, so an organization can pass in only some years.

    Returns:
        The rows, sorted by EIN and time, with the `vintage` that each is from and the `tax_year` of its amounts.

        By year, `is_entry` means that the EIN was not listed in the panel's previous year, and `is_exit` that it is
        not listed in the next. Both ignore the filters, and are null if no such vintage could have listed the EIN.

        By tax year, `is_tax_year_incomplete` is true if the vintages miss many of that tax year's returns, so that its
        totals are too low. A tax year is complete if the vintages of each state in the panel run from June of the next
        year to March of the year after that, with no gap of over 12 months.

    Raises:
        UsageError: `by`, a column or a filter is unknown, or `as_of` is not a date.
        NotFoundError: No vintage had been released by `as_of`, or none covers a state in the filters.

    Example:
        >>> bmfkit.panel(ein="07-0000002").select("ein", "year", "vintage", "tax_year").rows()
        [('07-0000002', 2026, '2026-04', 2024)]
    """
    if by not in LEADING_COLUMNS:
        raise unknown_value(f"value for {option('by')}", by, LEADING_COLUMNS)
    workspace = Workspace.at(root)
    manifests = catalog.history(workspace, as_of)
    if by == "year":
        manifests = _last_release_of_each_year(manifests, areas_over_time(workspace, manifests, filters))
        table = _rows_by_year(workspace, manifests)
        order = ["ein", "year"]
    else:
        table = _rows_by_return(workspace, manifests)
        order = ["ein", "tax_period_ymd"]
    table = passing(table, checked_conditions(table, filters, *manifests))
    if by == "tax_year":  # after filtering, because the flag depends on which states the panel has
        table = table.with_columns(is_tax_year_incomplete=_is_tax_year_incomplete(table, manifests))
    requested = as_list(columns, split=True) or DEFAULT_COLUMNS
    rows = compacted(select(table, [*LEADING_COLUMNS[by], *requested], *manifests)).collect()
    # Sorting every column at once would hold two copies of the panel.
    positions = rows.select(pl.arg_sort_by(order)).to_series()
    return pl.DataFrame([rows.drop_in_place(name).gather(positions) for name in rows.columns])


def _last_release_of_each_year(manifests: Sequence[Manifest], areas: Sequence[str]) -> list[Manifest]:
    chosen = year_ends(manifests, areas)
    cite(f"Each year is from its last release: {listed((manifest.vintage for manifest in chosen), most=40)}.")

    coverages = {frozenset(manifest.scope.areas) for manifest in chosen}
    if areas:
        coverages = {covered.intersection(areas) for covered in coverages}
    if len(coverages) > 1:
        warn(
            "The years cover different states, so their counts cannot be compared. "
            f"Use {option('state')} to choose a state that every year covers."
        )
    return chosen


def _rows_by_year(workspace: Workspace, manifests: Sequence[Manifest]) -> pl.LazyFrame:
    """Stack one vintage per year, and flag the organizations that are absent from the previous and next years."""
    tables = scan_vintages(workspace, manifests)
    listings = [listing(table) for table in tables]

    def is_absent_from(position: int, source: Manifest) -> pl.Expr:
        """Return null if there is no vintage at this position, or if the organization is unobserved in it."""
        if not 0 <= position < len(manifests):
            return pl.lit(None, pl.Boolean)
        is_listed = EIN_AS_ID.is_in(listings[position][ID].implode())
        return pl.when(is_listed | covers(manifests[position], source)).then(~is_listed)

    years = []
    for position, (manifest, table) in enumerate(zip(manifests, tables, strict=True)):
        rows = rows_at(table, listings[position][ROW]).with_columns(
            year=pl.lit(int(manifest.release[:4]), pl.Int32),
            is_entry=is_absent_from(position - 1, manifest),
            is_exit=is_absent_from(position + 1, manifest),
        )
        years.append(rows)
    return pl.concat(years)


def _rows_by_return(workspace: Workspace, manifests: Sequence[Manifest]) -> pl.LazyFrame:
    """Take one record for each tax return. Every vintage is read, because a return can be listed for under a year."""
    tables = scan_vintages(workspace, manifests)
    best = _best_records(tables)
    parts = [rows_at(table, best.filter(position=position)[ROW]) for position, table in enumerate(tables)]
    return pl.concat(parts)


def _best_records(tables: Sequence[pl.LazyFrame]) -> pl.DataFrame:
    """Find the `position` of the table and the ROW of each return's best record, reading only the keys into memory.

    Later vintages sometimes lose a return's amounts, so the best record is the latest of those with the most amounts.
    """
    amount_count = pl.sum_horizontal(pl.col(column).is_not_null() for column in AMOUNTS.values()).cast(pl.Int8)
    # One integer for the EIN and the period joins faster than the two columns.
    return_id = EIN_AS_ID.cast(pl.Int64) * 2**32 + pl.col("tax_period_ymd").cast(pl.Int64)

    def records_of(position: int) -> pl.DataFrame:
        records = listing(tables[position], return_id=return_id, amount_count=amount_count, position=pl.lit(position))
        return records.drop(ID).drop_nulls("return_id")

    best = records_of(len(tables) - 1)
    for position in reversed(range(len(tables) - 1)):
        known = best.lazy().select("return_id", best_count="amount_count")
        compared = records_of(position).lazy().join(known, on="return_id", how="left")
        better = (
            compared.filter(pl.col("amount_count") > pl.col("best_count").fill_null(-1)).drop("best_count").collect()
        )
        best = pl.concat([best.remove(pl.col("return_id").is_in(better["return_id"].implode())), better])
    return best


def _complete_years(manifests: Sequence[Manifest]) -> dict[str, tuple[int, ...]]:
    """Return, for each area, the tax years of which its vintages have nearly all the returns."""
    complete = {}
    for area in {area for manifest in manifests for area in manifest.rows_by_area}:
        months = [month_number(manifest.release) for manifest in touching(manifests, [area])]
        years = range(months[0] // 12 - 1, months[-1] // 12)
        complete[area] = tuple(year for year in years if _is_complete(year, months))
    return complete


def _is_tax_year_incomplete(table: pl.LazyFrame, manifests: Sequence[Manifest]) -> pl.Expr:
    """Test whether the vintages miss many returns of a record's tax year, in its own state or the panel's others."""
    tax_year = field(table, "tax_year", "column")
    complete = _complete_years(manifests)
    areas_by_years = defaultdict(list)  # Most states have the same vintages, and so the same complete years.
    for area, years in complete.items():
        areas_by_years[years].append(area)
    own_area = area_of(pl.col(STATE))
    tests = [tax_year.is_in(years) & own_area.is_in(areas) for years, areas in areas_by_years.items() if years]
    return ~pl.any_horizontal(False, *tests) | tax_year.is_in(_years_lacking_states(table, tax_year, complete))


def _years_lacking_states(table: pl.LazyFrame, tax_year: pl.Expr, complete: dict[str, tuple[int, ...]]) -> list[int]:
    """Return the tax years that are complete for only some of the panel's states, so that a total would be too low."""
    if len(set(complete.values())) < 2:
        return []
    returns = table.group_by(area_of(pl.col(STATE)), tax_year).len()
    sizes = dict(returns.group_by("area").agg(pl.max("len")).collect().rows())  # each area's returns in a full year
    years = {year for area in sizes for year in complete[area]}
    lacking = {year: sum(size for area, size in sizes.items() if year not in complete[area]) for year in years}
    return [year for year, size in lacking.items() if size > STRAY_SHARE * sum(sizes.values())]


def _is_complete(tax_year: int, months: Sequence[int]) -> bool:
    december = month_number(f"{tax_year}-12")
    start = december + FIRST_REPLACED_MONTHS
    end = december + ALL_LISTED_MONTHS
    gaps = [later - earlier for earlier, later in pairwise(months) if later > start and earlier < end]
    return months[0] <= start and months[-1] >= end and max(gaps) <= LONGEST_GAP_MONTHS
