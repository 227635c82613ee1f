"""Organizations' rows, by EIN."""

import datetime as dt
from collections.abc import Sequence

import polars as pl

from bmfkit.analysis.fields import COMPUTED, Names, select
from bmfkit.analysis.places import PLACE_COLUMNS
from bmfkit.store import catalog
from bmfkit.store.manifest import Manifest
from bmfkit.store.workspace import Workspace

DATES = ("bmf_vintage", "bmf_release_date")


def months_searched(workspace: Workspace, manifest: Manifest, last_known: bool) -> Sequence[Manifest]:
    """This vintage, and with `last_known` those before it, newest first."""
    history = catalog.history(workspace) if last_known else []
    return [manifest, *(each for each in reversed(history) if each.order < manifest.order)]


def find_records(
    workspace: Workspace, manifest: Manifest, eins: pl.Series, columns: Names, last_known: bool
) -> pl.DataFrame:
    """The first row for each EIN that is found, under `_ein`, with the vintage that it was found in."""
    wanted, found = eins.drop_nulls().unique(), []
    asked = select(catalog.scan_processed(workspace, manifest), columns).collect_schema()
    for each in months_searched(workspace, manifest, last_known):
        table = catalog.scan_processed(workspace, each)
        names = [name for name in asked if name in (*table.collect_schema(), *PLACE_COLUMNS, *COMPUTED)]
        matching = table.filter(pl.col("ein").is_in(wanted.implode())).with_columns(_ein="ein")
        rows = select(matching, [*names, "_ein"]).collect()
        dated = {
            "bmf_vintage": pl.lit(each.vintage),
            "bmf_release_date": pl.lit(dt.date.fromisoformat(each.release_date)),
        }
        found.append(rows.filter(pl.col("_ein").is_first_distinct()).with_columns(**dated))
        if (wanted := wanted.filter(~wanted.is_in(rows["_ein"].implode()))).is_empty():
            break
    return pl.concat(found, how="diagonal_relaxed")


def records_beside(
    workspace: Workspace, manifest: Manifest, eins: pl.Series, columns: Names, last_known: bool
) -> pl.DataFrame:
    """A row for each of `eins`, in their order. It is null but for `_ein` if that is not found."""
    records = find_records(workspace, manifest, eins, columns, last_known)
    return eins.alias("_ein").to_frame().join(records, on="_ein", how="left", maintain_order="left")
