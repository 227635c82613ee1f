"""Accounting for the change in the number of organizations from each year to the next."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Unpack

import polars as pl

from bmfkit.core.arguments import option
from bmfkit.core.errors import UsageError, warn
from bmfkit.core.files import PathLike
from bmfkit.core.parquet import rows_at
from bmfkit.core.vintage import month_number
from bmfkit.core.wording import listed
from bmfkit.query.fields import group_keys
from bmfkit.query.filter_spec import Filters, takes_filters
from bmfkit.query.geography import with_county_states
from bmfkit.query.load import areas_over_time, checked_conditions
from bmfkit.query.records import RULING_COLUMNS
from bmfkit.timeline.presence import ID, ROW, Timeline, covers, is_among, listing, scan_vintages, touching, year_ends
from bmfkit.timeline.unified import warn_of_mixed_rules
from bmfkit.workspace import catalog
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import Workspace
from bmfkit.workspace.scope import STRAY_SHARE

PERIOD_COLUMNS = ["start_vintage", "end_vintage", "months"]
COUNTS = ["start", "births", "returns", "moved_in", "exits", "moved_out", "coverage_change", "net", "end"]
#: The count that each kind of entry belongs to.
FLOW_OF_ENTRY = {
    "newly_recognized": "births",
    "returned_or_moved_in": "births",
    "returned": "returns",
    "moved_in": "moved_in",
}


@takes_filters
def births_and_exits(
    by: str | Sequence[str] | None = None,
    *,
    root: PathLike | None = None,
    as_of: str | dt.date | None = None,
    allow_mixed_rules: bool = False,
    **filters: Unpack[Filters],
) -> pl.DataFrame:
    """Count the organizations at the start and end of each year, and the entries and exits that explain the change.

    Each row compares two vintages: the last one before the year, and the year's own last one. The first year starts at
    the first vintage. A past year's row does not change when you add a later month.

    Args:
        by: Filter names or columns to group by, besides the year. A column of your own gets the suffix _bmf if the
            result already uses its name.
        root: The workspace. By default, $BMFKIT_ROOT or the current folder.
        as_of: Use only the vintages that had been released by this date.
        allow_mixed_rules: Do not warn that the vintages were built under different rules.
        **filters: As in `load`. The filters and `by` apply to each vintage's own records.

    Returns:
        A row for each `year` and group, in which `start + net = end`. It has these columns:

        - start_vintage, end_vintage, months: The two vintages that are compared, and the time between them.
        - start, end: The number of organizations in each.
        - births: Organizations that are listed at the end, and in no vintage up to the start.
        - returns: Organizations that are listed at the end, and had left before the start.
        - exits: Organizations that are listed at the start and absent at the end.
        - moved_in, moved_out: Organizations whose record moved into or out of the filters or the group.
        - coverage_change: Organizations in states that only the end covers, minus those that only the start covers.
        - net: births + returns + moved_in - exits - moved_out + coverage_change.

    Raises:
        UsageError: A grouping or a filter is unknown, or `as_of` is not a date.
        NotFoundError: No vintage had been released by `as_of`, or none covers a state in the filters.

    Example:
        >>> bmfkit.births_and_exits().select("year", "start", "births", "exits", "end").rows()
        [(2026, 901, 4, 5, 900)]
    """
    workspace = Workspace.at(root)
    manifests = catalog.history(workspace, as_of)
    areas = areas_over_time(workspace, manifests, filters)
    compared = [touching(manifests, areas)[0], *year_ends(manifests, areas)]
    if not allow_mixed_rules:
        warn_of_mixed_rules(compared)
    if not all(manifest.scope.national for manifest in compared):
        warn(
            "Not every vintage covers the nation, so exits include organizations that moved to a state that is not "
            "covered, and births include those that moved from one."
        )

    tables = scan_vintages(workspace, compared)
    distinct_tables = {manifest.vintage: table for manifest, table in zip(compared, tables, strict=True)}
    conditions = checked_conditions(pl.concat(distinct_tables.values()), filters, *compared)
    passes = pl.all_horizontal(True, *conditions.values()).fill_null(False)
    keys = group_keys(tables[-1], by, ["year", *PERIOD_COLUMNS, *COUNTS], *compared)
    if "vintage" in keys:
        raise UsageError(
            f"The rows are already by year. For each month's count, use count with {option('by', 'vintage')}."
        )
    group = pl.struct(key.alias(name) for name, key in keys.items()) if keys else pl.lit(True)

    # This is a generator, so that only two vintages are in memory at a time.
    sides = (Side.read(manifest, table, passes, group) for manifest, table in zip(compared, tables, strict=True))
    flows = [_flows(start, end) for start, end in pairwise(sides)]
    timeline = Timeline(manifests)
    sightings = timeline.sightings_before(workspace, compared[-2], pl.concat(flows)[ID].drop_nulls())

    years = []
    for (start, end), rows in zip(pairwise(compared), flows, strict=True):
        entry = timeline.entry(start, sightings).replace_strict(FLOW_OF_ENTRY)
        counts = _totals(rows.with_columns(pl.col("flow").fill_null(entry)), is_grouped=bool(keys))
        year = counts.with_columns(
            year=pl.lit(int(end.release[:4]), pl.Int32),
            start_vintage=pl.lit(start.vintage),
            end_vintage=pl.lit(end.vintage),
            months=pl.lit(month_number(end.release) - month_number(start.release), pl.Int32),
        )
        years.append(year.select("year", *keys, *PERIOD_COLUMNS, *COUNTS))
    table = pl.concat(years).sort("year", *keys, nulls_last=True)
    _warn_of_changed_coverage(table)
    return with_county_states(table)


def _warn_of_changed_coverage(table: pl.DataFrame) -> None:
    size = pl.max_horizontal(pl.sum("start"), pl.sum("end"))
    years = table.group_by("year").agg(has_changed=pl.col("coverage_change").abs().sum() > STRAY_SHARE * size)
    if changed := years.filter("has_changed")["year"].sort().to_list():
        warn(
            f"In {listed(changed)}, the start and the end cover different states. The organizations there are counted "
            f"in coverage_change, and their births and exits are missing. Use {option('state')} to choose the states."
        )


@dataclass(frozen=True)
class Side:
    """The start or the end of a year."""

    manifest: Manifest
    table: pl.LazyFrame
    #: Every organization that the vintage lists.
    ids: pl.Series
    #: The ID, ROW and `group` of each organization that passes the filters.
    members: pl.DataFrame

    @classmethod
    def read(cls, manifest: Manifest, table: pl.LazyFrame, passes: pl.Expr, group: pl.Expr) -> "Side":
        listed = listing(table, passes=passes, group=group)
        return cls(manifest, table, listed[ID], listed.filter("passes").drop("passes"))

    def total(self, flow: str) -> pl.DataFrame:
        return self.members.group_by("group").agg(flow=pl.lit(flow), size=pl.len().cast(pl.Int32))

    def not_in(self, other: "Side") -> pl.DataFrame:
        """Return the members that are not in the same group of the other side, and their status in its vintage."""
        missing = self.members.join(other.members, on=[ID, "group"], how="anti").sort(ROW)
        records = self.table.select(*RULING_COLUMNS, is_covered=covers(other.manifest, self.manifest))
        return missing.hstack(rows_at(records, missing[ROW]).collect()).with_columns(is_listed=is_among(other.ids))


def _flows(start: Side, end: Side) -> pl.DataFrame:
    """Return the rows that add up to a year's counts. Each has a `group`, a `flow` that names a count, and a `size`.

    The flow of an entry is null, because only the earlier vintages can tell a birth from a return.
    """
    is_listed = pl.col("is_listed")
    is_unobserved = ~is_listed & ~pl.col("is_covered")
    coverage_change = pl.when(is_unobserved).then(pl.lit("coverage_change"))
    departures = start.not_in(end).select(
        "group",
        flow=coverage_change.when(is_listed).then(pl.lit("moved_out")).otherwise(pl.lit("exits")),
        size=pl.when(is_unobserved).then(-1).otherwise(1),
    )
    arrivals = end.not_in(start).select(
        "group",
        pl.when(~is_listed & ~is_unobserved).then(ID),
        *RULING_COLUMNS,
        flow=coverage_change.when(is_listed).then(pl.lit("moved_in")),
        size=1,
    )
    return pl.concat([start.total("start"), end.total("end"), departures, arrivals], how="diagonal")


def _totals(flows: pl.DataFrame, *, is_grouped: bool) -> pl.DataFrame:
    sums = {name: pl.col("size").filter(pl.col("flow") == name).sum() for name in COUNTS if name != "net"}
    totals = flows.group_by("group").agg(**sums) if is_grouped else flows.select(**sums)
    gains = pl.sum_horizontal("births", "returns", "moved_in", "coverage_change")
    totals = totals.with_columns(net=gains - pl.sum_horizontal("exits", "moved_out"))
    return totals.unnest("group") if is_grouped else totals
