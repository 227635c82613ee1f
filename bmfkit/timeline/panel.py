"""The organizations, year by year."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Unpack

import polars as pl

from bmfkit.core.arguments import as_list
from bmfkit.core.errors import cite, unknown_value, warn
from bmfkit.core.files import PathLike
from bmfkit.core.parquet import aligned, rows_at
from bmfkit.core.vintage import month_number
from bmfkit.core.wording import listed
from bmfkit.query.fields import AMOUNTS, FIELDS, select
from bmfkit.query.filters import Filters
from bmfkit.query.load import BRIEF, areas_asked, checked_conditions
from bmfkit.timeline.releases import covers
from bmfkit.workspace import catalog
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import Workspace

RETURN = ["ein", "tax_period_ymd"]
USUAL_COLUMNS = [*(name for name in BRIEF if name not in AMOUNTS.values()), "ruling_date", *AMOUNTS.values()]


def panel(
    by: str = "year",
    *,
    root: PathLike | None = None,
    columns: str | Sequence[str] | None = None,
    **filters: Unpack[Filters],
) -> pl.DataFrame:
    """A row for each `ein` and `year`, from the year's last release, with the `tax_year` that its amounts are of.

    `is_entry` says that the EIN was not listed in the panel's previous year, and `is_exit` that it is not in the next,
    whatever the filters. Each is null where no such vintage could have listed it. Most years' amounts only repeat an
    earlier return. Three zeros mean that no amount was reported, and are null here.

    Args:
        by: "year"; or "tax_year", for each return once, from the latest of its fullest records.
        root: The workspace.
        columns: Those to give for each row.
        filters: As in `load`. They go by each year's own row.
    """
    if by not in ("year", "tax_year"):
        raise unknown_value("panel", by, ["year", "tax_year"])
    workspace = Workspace.at(root)
    held = catalog.history(workspace)
    used = _year_ends(held, areas_asked(filters)) if by == "year" else held
    tables = aligned([catalog.scan_processed(workspace, manifest) for manifest in used])
    table = pl.concat((_years if by == "year" else _returns)(used, tables))
    table = table.filter(True, *checked_conditions(table, filters, *used).values())
    table = table.with_columns(**{column: FIELDS[name] for name, column in AMOUNTS.items()})
    own = (
        ["year", "vintage", "is_entry", "is_exit", "tax_year"]
        if by == "year"
        else ["tax_year", "tax_period_ymd", "vintage"]
    )
    chosen = select(table, ["ein", *own, *(as_list(columns, split=True) or USUAL_COLUMNS)])
    return chosen.collect().sort("ein", "year" if by == "year" else "tax_period_ymd")


def _year_ends(held: Sequence[Manifest], areas: Sequence[str]) -> list[Manifest]:
    years = defaultdict(list)
    for manifest in held:
        years[manifest.release[:4]].append(manifest)
    ends = [catalog.default(manifests, areas) for manifests in years.values()]
    cite(f"The years' last releases: {listed((each.vintage for each in ends), most=40)}.")
    grounds = {tuple(area for area in each.scope.areas if not areas or area in areas) for each in ends}
    if len(grounds) > 1:
        warn("The years cover different states, so their counts cannot be compared. Give a state that all cover.")
    return ends


def _first_rows(table: pl.LazyFrame, manifest: Manifest) -> pl.LazyFrame:
    """One for each EIN, as everywhere else."""
    return table.filter(pl.col("ein").is_not_null() & pl.col("ein").is_first_distinct()).with_columns(
        vintage=pl.lit(manifest.vintage)
    )


def _years(ends: Sequence[Manifest], tables: Sequence[pl.LazyFrame]) -> list[pl.LazyFrame]:
    def is_absent_from(position: int) -> pl.Expr:
        if not 0 <= position < len(ends):
            return pl.lit(None, pl.Boolean)
        is_listed = pl.col("ein").is_in(eins[position].implode())
        return pl.when(is_listed | covers(ends[position])).then(~is_listed)

    eins = [table.select("ein").drop_nulls().collect().to_series() for table in tables]
    return [
        _first_rows(table, manifest).with_columns(
            year=pl.lit(int(manifest.release[:4]), pl.Int32),
            is_entry=is_absent_from(at - 1),
            is_exit=is_absent_from(at + 1),
        )
        for at, (manifest, table) in enumerate(zip(ends, tables, strict=True))
    ]


def _returns(held: Sequence[Manifest], tables: Sequence[pl.LazyFrame]) -> list[pl.LazyFrame]:
    """Every month is read, since a return can be the latest for less than a year. Only its keys are held.

    A return's amounts sometimes vanish from later lists, so the latest of its fullest records is taken.
    """
    for before, after in pairwise(held):
        if month_number(after.release) - month_number(before.release) > 12:
            warn(f"Nothing is held between {before.vintage} and {after.vintage}, so returns of that time are missing.")
    given = pl.sum_horizontal(FIELDS[name].is_not_null() for name in AMOUNTS).cast(pl.Int8)
    best = pl.DataFrame()
    for manifest, table in zip(reversed(held), reversed(tables), strict=True):
        keys = _first_rows(table.with_row_index("row").select("row", *RETURN, given=given), manifest)
        found = keys.drop_nulls().collect()
        if best.height:
            known = found.join(best.select(*RETURN, best="given"), RETURN, "left")
            found = known.filter(pl.col("given") > pl.col("best").fill_null(-1)).drop("best")
            found = pl.concat([best.join(found, RETURN, "anti"), found])
        best = found
    return [
        rows_at(table, best.filter(vintage=manifest.vintage)["row"]).with_columns(vintage=pl.lit(manifest.vintage))
        for manifest, table in zip(held, tables, strict=True)
    ]
