"""Counting the organizations that first appeared, and that left for good, in each year."""

from collections.abc import Sequence
from typing import Unpack

import polars as pl

from bmfkit.core.errors import warn
from bmfkit.core.files import PathLike
from bmfkit.core.vintage import month_number
from bmfkit.query.fields import group_keys
from bmfkit.query.filter_spec import Filters, takes_filters
from bmfkit.query.geography import with_county_states
from bmfkit.query.load import areas_asked
from bmfkit.timeline.snapshots import is_in_scope
from bmfkit.timeline.unified import scan_unified, year_of
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import Workspace

COUNTS = ["already_listed", "births", "exits"]


@takes_filters
def births_and_exits(
    by: str | Sequence[str] | None = None,
    *,
    root: PathLike | None = None,
    allow_mixed_rules: bool = False,
    **filters: Unpack[Filters],
) -> pl.DataFrame:
    """Count organizations by the year in which they first appeared, and the year in which they left for good.

    Unless every vintage covers the nation, births include organizations that moved in, and exits include those that
    moved out. The unified table is brought up to date first.

    Args:
        by: Filter names or columns to group by, besides the year. Each organization's newest record decides its group.
            A column of your own gets the suffix _bmf if the result already uses its name.
        root: The workspace. By default, $BMFKIT_ROOT or the current folder.
        allow_mixed_rules: Do not warn that the vintages were built under different rules.
        **filters: As in `load`. They apply to each organization's newest record.

    Returns:
        A row for each `year` and group, with `already_listed`, `births`, `exits`, `net` and `months`. An organization
        is `already_listed`, not a birth, if it was in the first vintage that covers it. `months` is the time that the
        counts cover, from the last release before the year to the year's own last release.

    Raises:
        UsageError: A grouping or a filter is unknown.
        NotFoundError: No vintage has been built, or none covers a state in the filters.

    Example:
        >>> bmfkit.births_and_exits().row(0, named=True)
        {'year': 2026, 'already_listed': 901, 'births': 4, 'exits': 5, 'net': -1, 'months': 1}
    """
    table, manifests = scan_unified(Workspace.at(root), filters, allow_mixed_rules)
    if not all(manifest.scope.national for manifest in manifests):
        warn("Not every vintage covers the nation, so an exit has closed or moved, and a birth may have moved in.")
    keys = group_keys(table, by, taken=["year", *COUNTS, "net", "months"])
    rows = table.select(
        **keys,
        _is_birth=_is_birth(manifests),
        _first_year=year_of(pl.col("first_vintage_ym")),
        _exit_year=year_of(pl.col("exit_vintage_ym")),
    ).collect()
    arrivals = rows.group_by(*keys, year="_first_year").agg(
        already_listed=(~pl.col("_is_birth")).sum(),
        births=pl.col("_is_birth").sum(),
    )
    exits = rows.group_by(*keys, year="_exit_year").agg(exits=pl.len())

    # Start from every year and group, so that a year with no births or exits still has a row.
    counts = _months_per_year(manifests, areas_asked(filters))
    if keys:
        counts = counts.join(rows.select(list(keys)).unique(), how="cross")
    counts = counts.join(arrivals, on=["year", *keys], how="left", nulls_equal=True)
    counts = counts.join(exits, on=["year", *keys], how="left", nulls_equal=True)
    counts = counts.with_columns(pl.col(COUNTS).fill_null(0).cast(pl.Int32))
    net = pl.col("births") - pl.col("exits")
    counts = counts.select("year", *keys, *COUNTS, net.alias("net"), "months")
    return with_county_states(counts.sort("year", *keys, nulls_last=True))


def _is_birth(manifests: Sequence[Manifest]) -> pl.Expr:
    """Test whether some vintage covered an organization before the first vintage that lists it."""
    conditions = {}  # Only the first vintage of each scope needs a condition.
    for position, manifest in enumerate(manifests):
        scope = (tuple(manifest.scope.areas), manifest.scope.only_charities)
        if scope not in conditions:
            later_vintages = [later.vintage for later in manifests[position + 1 :]]
            conditions[scope] = is_in_scope(manifest) & pl.col("first_vintage_ym").is_in(later_vintages)
    return pl.any_horizontal(conditions.values())


def _months_per_year(manifests: Sequence[Manifest], areas: Sequence[str]) -> pl.DataFrame:
    """Return each `year` that has a vintage of these areas, and the `months` since the previous year's last release."""
    if areas:
        manifests = [manifest for manifest in manifests if set(areas) & set(manifest.scope.areas)]
    last_months = {int(manifest.vintage[:4]): month_number(manifest.release) for manifest in manifests}
    years = pl.DataFrame({"year": list(last_months), "end": list(last_months.values())}).cast(pl.Int32).sort("year")
    start = pl.col("end").shift(fill_value=month_number(manifests[0].release))
    return years.select("year", months=pl.col("end") - start)
