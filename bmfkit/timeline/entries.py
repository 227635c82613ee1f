"""Why an organization is in a vintage when it was not in the one before."""

import datetime as dt

import polars as pl

from bmfkit.store import catalog
from bmfkit.store.manifest import Manifest
from bmfkit.store.workspace import Workspace
from bmfkit.timeline.releases import covers
from bmfkit.vintage import shift

ENTRIES = ("newly_recognized", "returned", "moved_in", "returned_or_moved_in")
#: A ruling can take this many months to reach the list.
RULING_LAG = 3


def entries(workspace: Workspace, before: Manifest, added: pl.DataFrame) -> pl.Series:
    """From `ein` and `ruling_date`. An earlier sighting tells most, since a reinstated one gets a new ruling."""
    unseen, was_inside = added["ein"], dict[str, bool]()
    for earlier in reversed(catalog.trusted(catalog.built(workspace))):
        if earlier.order < before.order and len(unseen):
            seen = catalog.scan_processed(workspace, earlier).filter(pl.col("ein").is_in(unseen.implode()))
            was_inside |= dict(seen.select("ein", covers(before)).collect().rows())
            unseen = unseen.filter(~unseen.is_in(list(was_inside)))
    inside = pl.col("ein").replace_strict(was_inside, default=None, return_dtype=pl.Boolean)
    is_recent = pl.col("ruling_date") >= dt.date.fromisoformat(f"{shift(before.release, -RULING_LAG)}-01")
    entry = pl.coalesce(
        pl.when(inside).then(pl.lit("returned")),
        pl.when(~inside).then(pl.lit("moved_in")),
        pl.when(is_recent).then(pl.lit("newly_recognized")),
        pl.lit("returned" if before.scope.national else "returned_or_moved_in"),
    )
    return added.with_columns(entry=entry)["entry"]
