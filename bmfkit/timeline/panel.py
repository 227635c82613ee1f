"""Panel data: a row for each organization and year, or for each tax return."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, Unpack

import polars as pl

from bmfkit.core.arguments import as_list, option
from bmfkit.core.errors import cite, unknown_value, warn
from bmfkit.core.files import PathLike
from bmfkit.core.parquet import aligned, rows_at
from bmfkit.core.vintage import month_number
from bmfkit.core.wording import listed
from bmfkit.query.fields import AMOUNTS, FIELDS, select
from bmfkit.query.filter_spec import Filters, takes_filters
from bmfkit.query.load import BRIEF_COLUMNS, areas_asked, checked_conditions
from bmfkit.query.records import first_row_per_ein
from bmfkit.timeline.snapshots import is_in_scope
from bmfkit.workspace import catalog
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import Workspace

#: The columns that identify a tax return.
RETURN_KEY = ["ein", "tax_period_ymd"]
#: The columns that every panel starts with, for each value of `by`.
LEADING_COLUMNS = {
    "year": ["ein", "year", "vintage", "is_entry", "is_exit", "tax_year"],
    "tax_year": ["ein", "tax_year", "tax_period_ymd", "vintage"],
}
DEFAULT_COLUMNS = [*(name for name in BRIEF_COLUMNS if name not in AMOUNTS.values()), "ruling_date", *AMOUNTS.values()]


@takes_filters
def panel(
    by: Literal["year", "tax_year"] = "year",
    *,
    root: PathLike | None = None,
    columns: str | Sequence[str] | None = None,
    **filters: Unpack[Filters],
) -> pl.DataFrame:
    """Build a table with a row for each organization and year, or for each tax return.

    Args:
        by: With "year", each year's rows come from its last release. The amounts are those of the latest return, so
            they often repeat the previous year's. With "tax_year", each return appears once, which suits adding up
            money.
        root: The workspace. By default, $BMFKIT_ROOT or the current folder.
        columns: The columns to add after the panel's own. By default, the name, place, kind, ruling date and amounts.
        **filters: As in `load`. They apply to each row separately, so an organization can pass in only some years.

    Returns:
        The rows, sorted by EIN and time, with the `vintage` that each is from and the `tax_year` of its amounts.

        By year, `is_entry` means that the EIN was not listed in the panel's previous year, and `is_exit` that it is
        not listed in the next. Both ignore the filters, and are null if no such vintage could have listed the EIN.

    Raises:
        UsageError: `by`, a column or a filter is unknown.
        NotFoundError: No vintage has been built, or none covers a state in the filters.

    Example:
        >>> bmfkit.panel(ein="07-0000002").select("ein", "year", "vintage", "tax_year").rows()
        [('07-0000002', 2026, '2026-04', 2024)]
    """
    if by not in LEADING_COLUMNS:
        raise unknown_value(f"value for {option('by')}", by, LEADING_COLUMNS)
    workspace = Workspace.at(root)
    manifests = catalog.history(workspace)
    if by == "year":
        manifests = _last_release_of_each_year(manifests, areas_asked(filters))
        table = _rows_by_year(workspace, manifests)
        order = ["ein", "year"]
    else:
        _warn_of_long_gaps(manifests)
        table = _rows_by_return(workspace, manifests)
        order = RETURN_KEY
    conditions = checked_conditions(table, filters, *manifests)
    table = table.filter(True, *conditions.values())
    requested = as_list(columns, split=True) or DEFAULT_COLUMNS
    return select(table, [*LEADING_COLUMNS[by], *requested]).collect().sort(order)


def _scan_all(workspace: Workspace, manifests: Sequence[Manifest]) -> list[pl.LazyFrame]:
    return aligned([catalog.scan_processed(workspace, manifest) for manifest in manifests])


def _last_release_of_each_year(manifests: Sequence[Manifest], areas: Sequence[str]) -> list[Manifest]:
    by_year = defaultdict(list)
    for manifest in manifests:
        by_year[manifest.release[:4]].append(manifest)
    chosen = [catalog.default(candidates, areas) for candidates in by_year.values()]
    cite(f"The years' last releases: {listed((manifest.vintage for manifest in chosen), most=40)}.")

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
    tables = _scan_all(workspace, manifests)
    eins = [table.select("ein").drop_nulls().collect().to_series() for table in tables]

    def is_absent_from(position: int) -> pl.Expr:
        """Return null if there is no vintage at this position, or if the vintage could not have listed the row."""
        if not 0 <= position < len(manifests):
            return pl.lit(None, pl.Boolean)
        is_listed = pl.col("ein").is_in(eins[position].implode())
        return pl.when(is_listed | is_in_scope(manifests[position])).then(~is_listed)

    years = []
    for position, (manifest, table) in enumerate(zip(manifests, tables, strict=True)):
        rows = first_row_per_ein(table).with_columns(
            vintage=pl.lit(manifest.vintage),
            year=pl.lit(int(manifest.release[:4]), pl.Int32),
            is_entry=is_absent_from(position - 1),
            is_exit=is_absent_from(position + 1),
        )
        years.append(rows)
    return pl.concat(years)


def _warn_of_long_gaps(manifests: Sequence[Manifest]) -> None:
    for before, after in pairwise(manifests):
        if month_number(after.release) - month_number(before.release) > 12:
            warn(
                f"The workspace has no vintage between {before.vintage} and {after.vintage}, "
                "so returns from that period are missing."
            )


def _rows_by_return(workspace: Workspace, manifests: Sequence[Manifest]) -> pl.LazyFrame:
    """Take one record for each tax return. Every vintage is read, because a return can be listed for under a year."""
    tables = _scan_all(workspace, manifests)
    best = _best_records(manifests, tables)
    parts = []
    for manifest, table in zip(manifests, tables, strict=True):
        rows = rows_at(table, best.filter(vintage=manifest.vintage)["row"])
        parts.append(rows.with_columns(vintage=pl.lit(manifest.vintage)))
    return pl.concat(parts)


def _best_records(manifests: Sequence[Manifest], tables: Sequence[pl.LazyFrame]) -> pl.DataFrame:
    """Find the `vintage` and `row` of each return's best record, reading only the keys into memory.

    Later vintages sometimes lose a return's amounts, so the best record is the latest of those with the most amounts.
    """
    amount_count = pl.sum_horizontal(FIELDS[name].is_not_null() for name in AMOUNTS).cast(pl.Int8)
    best = pl.DataFrame()
    for manifest, table in zip(reversed(manifests), reversed(tables), strict=True):
        keys = table.select(*RETURN_KEY, amount_count=amount_count, vintage=pl.lit(manifest.vintage))
        records = first_row_per_ein(keys.with_row_index("row")).drop_nulls().collect()
        if best.is_empty():
            best = records
            continue
        compared = records.join(best.select(*RETURN_KEY, best_count="amount_count"), on=RETURN_KEY, how="left")
        better = compared.filter(pl.col("amount_count") > pl.col("best_count").fill_null(-1)).drop("best_count")
        best = pl.concat([best.join(better, on=RETURN_KEY, how="anti"), better])
    return best
