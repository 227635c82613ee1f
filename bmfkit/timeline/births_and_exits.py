"""Births and exits, by year."""

from collections.abc import Sequence
from typing import Unpack

import polars as pl

from bmfkit.core.errors import warn
from bmfkit.core.files import PathLike
from bmfkit.core.vintage import month_number
from bmfkit.query.fields import groupings
from bmfkit.query.filters import Filters
from bmfkit.query.geography import with_county_states
from bmfkit.query.load import areas_asked
from bmfkit.timeline.releases import covers
from bmfkit.timeline.unified import scan_unified, year_of
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import Workspace

FIGURES = ["already_listed", "births", "exits"]


def births_and_exits(
    by: str | Sequence[str] | None = None,
    *,
    root: PathLike | None = None,
    allow_mixed_rules: bool = False,
    **filters: Unpack[Filters],
) -> pl.DataFrame:
    """Organizations by the year in which they first appeared, and in which they left for good.

    `months` is how many the year's figures cover, from the last release before it to its own last. Those in the first
    vintage to cover them are `already_listed`, not births. Outside a national vintage, births include those that moved
    in, and exits those that moved out. `by` and the filters go by each organization's newest record.

    Args:
        by: Filter names or columns to group by, besides the year.
        root: The workspace.
        allow_mixed_rules: Do not warn that the vintages were built under different rules.
        filters: As in `load`.
    """
    table, manifests = scan_unified(Workspace.at(root), filters, allow_mixed_rules)
    if not all(manifest.scope.national for manifest in manifests):
        warn("Not every vintage covers the nation, so an exit has closed or moved, and a birth may have moved in.")
    keys, first = groupings(table, by), pl.col("first_vintage_ym")
    firsts = {str((each.scope.areas, each.scope.only_charities)): each for each in reversed(manifests)}
    later = {each.vintage: [other.vintage for other in manifests[at + 1 :]] for at, each in enumerate(manifests)}
    is_birth = pl.any_horizontal(covers(each) & first.is_in(later[each.vintage]) for each in firsts.values())

    rows = table.select(
        *keys.values(), _birth=is_birth, _first=year_of(first), _exit=year_of(pl.col("exit_vintage_ym"))
    ).collect()
    entries = rows.group_by(*keys, year="_first").agg(already_listed=(~pl.col("_birth")).sum(), births=pl.sum("_birth"))
    exits = rows.group_by(*keys, year="_exit").agg(exits=pl.len())
    areas = areas_asked(filters)
    counts = _years([each for each in manifests if not areas or set(areas) & set(each.scope.areas)])
    if keys:
        counts = counts.join(rows.select(list(keys)).unique(), how="cross")
    for figures in (entries, exits):
        counts = counts.join(figures, ["year", *keys], "left", nulls_equal=True)
    counts = counts.with_columns(pl.col(FIGURES).fill_null(0).cast(pl.Int32))
    net = pl.col("births") - pl.col("exits")
    counts = counts.select("year", *keys, *FIGURES, net.alias("net"), "months")
    return with_county_states(counts.sort("year", *keys, nulls_last=True))


def _years(manifests: Sequence[Manifest]) -> pl.DataFrame:
    ends = {int(each.vintage[:4]): month_number(each.release) for each in manifests}
    years = pl.DataFrame({"year": list(ends), "end": list(ends.values())}).cast(pl.Int32).sort("year")
    start = pl.col("end").shift(fill_value=month_number(manifests[0].release))
    return years.select("year", months=pl.col("end") - start)
