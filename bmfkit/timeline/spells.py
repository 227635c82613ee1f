"""Spells: the unbroken periods in which each organization was listed."""

import datetime as dt
from collections.abc import Sequence
from typing import Unpack

import polars as pl

from bmfkit.core.arguments import as_list
from bmfkit.core.files import PathLike
from bmfkit.core.parquet import compacted, rows_at
from bmfkit.core.vintage import month_number
from bmfkit.query.fields import renames, select
from bmfkit.query.filter_spec import Filters, takes_filters
from bmfkit.query.filters import passing
from bmfkit.query.load import checked_conditions
from bmfkit.query.records import RULING_COLUMNS
from bmfkit.timeline.presence import ID, ROW, STATE, SUBSECTION, Timeline, is_among, listing, scan_vintages
from bmfkit.workspace import catalog
from bmfkit.workspace.paths import Workspace

SPELL_COLUMNS = [
    "first_vintage",
    "last_vintage",
    "exit_vintage",
    "months",
    "is_start_observed",
    "prior_vintage",
    "entry",
    "exit_reason",
]


@takes_filters
def spells(
    *,
    root: PathLike | None = None,
    as_of: str | dt.date | None = None,
    columns: str | Sequence[str] | None = None,
    **filters: Unpack[Filters],
) -> pl.DataFrame:
    """List each unbroken period in which an organization was listed, for example for a survival analysis.

    A spell ends at the first vintage that covers the organization's state and does not list it. A missing month, or a
    vintage of other states, does not end a spell.

    Args:
        root: The workspace. By default, $BMFKIT_ROOT or the current folder.
        as_of: Use only the vintages that had been released by this date, so that later months cannot change the result.
        columns: Columns to add from the spell's first record. A column of your own gets the suffix _bmf if the result
            already uses its name.
        **filters: As in `load`. They apply to the spell's first record.

    Returns:
        A row for each spell, sorted by `ein` and time, with these columns:

        - first_vintage, last_vintage: The first and last vintages that list the organization.
        - exit_vintage: The first vintage from which it is absent. Null if it has not been seen to leave.
        - months: The time from `first_vintage` to `exit_vintage`, or to `last_vintage` if there is no exit.
        - is_start_observed: Whether an earlier vintage shows that the organization was absent.
        - prior_vintage: The latest such vintage, so the spell began between this one and `first_vintage`.
        - entry: newly_recognized, returned_or_moved_in, returned or moved_in, as in `diff`. Null if the start was not
          observed.
        - exit_reason: "delisted" if a national vintage lacks the organization, or else "closed or moved".

    Raises:
        UsageError: A column or a filter is unknown, or `as_of` is not a date.
        NotFoundError: No vintage had been released by `as_of`, or none covers a state in the filters.

    Example:
        >>> bmfkit.spells(ein="07-9000000").select("first_vintage", "last_vintage", "exit_vintage").rows()
        [('2026-03', '2026-03', '2026-04')]
    """
    workspace = Workspace.at(root)
    manifests = catalog.history(workspace, as_of)
    tables = scan_vintages(workspace, manifests)
    found = find_spells(Timeline(manifests), tables)
    if not filters and not columns:
        return found.drop(ROW)

    records = pl.concat(
        rows_at(table, found.filter(first_vintage=manifest.vintage)[ROW])
        for manifest, table in zip(manifests, tables, strict=True)
    )
    records = passing(records, checked_conditions(records, filters, *manifests))
    details = select(records, ["ein", "vintage", *as_list(columns, split=True)], *manifests)
    details = compacted(details.rename(renames(details.collect_schema(), SPELL_COLUMNS)))
    keys = ["ein", "first_vintage"]
    return found.drop(ROW).join(details.collect(), left_on=keys, right_on=["ein", "vintage"], maintain_order="left")


def find_spells(timeline: Timeline, tables: Sequence[pl.LazyFrame]) -> pl.DataFrame:
    """Return the `ein`, the SPELL_COLUMNS and the first ROW of every spell, given a table for each vintage."""
    starts, ends = _starts_and_ends(timeline, tables)
    entry = pl.lit(None, pl.String)
    entered = [starts.filter(pl.col("prior_vintage").is_null()).with_columns(entry=entry)]
    past_spells = ends.filter(pl.col(ID).is_duplicated())
    for (vintage,), rows in starts.drop_nulls("prior_vintage").group_by("prior_vintage"):
        entered.append(rows.with_columns(entry=timeline.entry(timeline.manifests[vintage], past_spells)))

    # Each organization has as many starts as ends, so sorting both pairs them up.
    rows = pl.concat(entered).sort(ID, "first_vintage").hstack(ends.sort(ID, "last_vintage").drop(ID))

    def month(vintage: pl.Expr) -> pl.Expr:
        numbers = {vintage: month_number(release) for vintage, release in timeline.releases.items()}
        return vintage.replace_strict(numbers, return_dtype=pl.Int32)

    rows = rows.with_columns(
        months=month(pl.coalesce("exit_vintage", "last_vintage")) - month(pl.col("first_vintage")),
        is_start_observed=pl.col("prior_vintage").is_not_null(),
    )
    return rows.select("ein", *SPELL_COLUMNS, ROW).cast({timeline.dtype: pl.String})


def _starts_and_ends(timeline: Timeline, tables: Sequence[pl.LazyFrame]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Go through the vintages in order, with only one vintage's EINs in memory at a time."""
    sightings = timeline.no_sightings()
    starts = []
    ends = []
    for manifest, table in zip(timeline.manifests.values(), tables, strict=True):
        listed = listing(table, STATE, SUBSECTION)
        step = timeline.advance(sightings, listed, manifest)
        advanced = step.select(*sightings.columns, ROW, "prior_vintage", "starts_spell").collect()
        started = advanced.filter("starts_spell").sort(ROW)
        records = rows_at(table.select("ein", *RULING_COLUMNS), started[ROW]).collect()
        starts.append(started.select(ID, ROW, "prior_vintage", first_vintage=timeline.name(manifest)).hstack(records))
        ends.append(sightings.drop_nulls("exit_vintage").filter(is_among(started[ID])))
        sightings = advanced.select(sightings.columns)
    return pl.concat(starts), pl.concat([*ends, sightings])
