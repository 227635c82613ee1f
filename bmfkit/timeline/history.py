"""The events in one organization's life, across every vintage."""

import heapq
from collections.abc import Sequence
from itertools import pairwise

import polars as pl

from bmfkit.core.errors import NotFoundError
from bmfkit.core.files import PathLike
from bmfkit.core.wording import counted
from bmfkit.query.records import RULING_COLUMNS, date_in_words, parse_eins, revocations_of
from bmfkit.timeline.field_changes import IMPORTANCE, NEW_SUFFIX, Comparison
from bmfkit.timeline.presence import Timeline
from bmfkit.timeline.spells import find_spells
from bmfkit.transforms.dictionary import FILED_COLUMNS
from bmfkit.workspace import catalog
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import REVOCATIONS, Workspace

EVENTS_SCHEMA = pl.Schema(dict.fromkeys(("vintage", "event", "field", "old", "new", "kind", "description"), pl.String))
#: The order of the events of one vintage.
EVENT_ORDER = ("first_seen", "returned", "changed", "last_seen", "gap", "left")
Event = dict[str, str]


def history(ein: str | int, *, root: PathLike | None = None) -> pl.DataFrame:
    """List what happened to one organization across the workspace's vintages.

    Args:
        ein: The organization's EIN, with or without its hyphen and leading zero.
        root: The workspace. By default, $BMFKIT_ROOT or the current folder.

    Returns:
        A row for each event, oldest first. `event` is one of:

        - first_seen: The first vintage that lists the organization. If an earlier vintage shows that it was absent,
          `kind` is newly_recognized or returned_or_moved_in, like `entry` in `diff`.
        - changed: An IRS `field` went from `old` to `new`. `kind` and `description` are as in `diff`.
        - gap, returned: The first vintage of an absence, and the vintage that ended it.
        - last_seen: The last vintage that lists the organization.
        - left: The first vintage without the organization, if it has not come back or has only turned up elsewhere.
        - revoked, reinstated: From the revocation list, if the workspace has it. `new` is the date.

        For gap and left, `kind` is "delisted" if a national vintage lacked the organization, or else "closed or moved".

    Raises:
        UsageError: `ein` is not a valid EIN.
        NotFoundError: Neither a vintage nor the revocation list has the EIN.

    Example:
        >>> bmfkit.history("07-0000007").select("vintage", "event", "field").rows()
        [('2026-03', 'first_seen', 'NAME'), ('2026-04', 'changed', 'STREET'), ('2026-04', 'last_seen', None)]
    """
    workspace = Workspace.at(root)
    ein = parse_eins([ein])[0]
    manifests = catalog.history(workspace)
    listings = _listing_events(manifests, _rows_of(workspace, manifests, ein))
    revocations = _revocation_events(workspace, ein)
    if not listings and not revocations:
        message = f"EIN {ein} is not in the workspace's {counted(len(manifests), 'vintage')}."
        if not all(manifest.scope.national for manifest in manifests):
            message += " Not all of them cover the nation."
        raise NotFoundError(message)
    events = heapq.merge(revocations, listings, key=lambda event: event["vintage"])
    return pl.DataFrame(list(events), EVENTS_SCHEMA)


def _rows_of(workspace: Workspace, manifests: Sequence[Manifest], ein: str) -> list[pl.DataFrame]:
    """Return the EIN's first row in each vintage, or an empty frame where it is not listed."""
    columns = dict.fromkeys(["ein", *FILED_COLUMNS.values(), *RULING_COLUMNS])
    tables = [catalog.scan_processed(workspace, manifest) for manifest in manifests]
    matches = pl.collect_all(table.filter(ein=ein).select(list(columns)) for table in tables)
    return [rows.head(1) for rows in matches]


def _listing_events(manifests: Sequence[Manifest], rows: Sequence[pl.DataFrame]) -> list[Event]:
    records = [(manifest, row) for manifest, row in zip(manifests, rows, strict=True) if row.height]
    if not records:
        return []
    spells = find_spells(Timeline(manifests), [row.lazy() for row in rows]).to_dicts()
    first, last = spells[0], spells[-1]
    events = [
        {"vintage": first["first_vintage"], "event": "first_seen", "kind": first["entry"], **_name(records[0][1])}
    ]
    for ended, started in pairwise(spells):
        if started["is_start_observed"]:
            events.append({"vintage": ended["exit_vintage"], "event": "gap", "kind": ended["exit_reason"]})
            events.append({"vintage": started["first_vintage"], "event": "returned"})
        else:  # It turned up in another state, where it may have been listed all along.
            events.append({"vintage": ended["exit_vintage"], "event": "left", "kind": ended["exit_reason"]})
    events.append({"vintage": last["last_vintage"], "event": "last_seen"})
    if last["exit_vintage"]:
        events.append({"vintage": last["exit_vintage"], "event": "left", "kind": last["exit_reason"]})

    for (old, old_row), (new, new_row) in pairwise(records):
        if not old_row.equals(new_row):
            changes = Comparison(old, new).changes(old_row.join(new_row, on="ein", suffix=NEW_SUFFIX))
            changes = changes.drop("ein").sort(IMPORTANCE, maintain_order=True)
            events += [{"vintage": new.vintage, "event": "changed", **change} for change in changes.to_dicts()]
    vintages = [manifest.vintage for manifest in manifests]
    return sorted(events, key=lambda event: (vintages.index(event["vintage"]), EVENT_ORDER.index(event["event"])))


def _name(row: pl.DataFrame) -> Event:
    name, secondary_name = row.select(FILED_COLUMNS["NAME"], FILED_COLUMNS["SORT_NAME"]).row(0)
    # A chapter is filed under its national organization's name, so only the secondary name identifies it.
    description = f"{name} ({secondary_name})" if secondary_name else name
    return {"field": "NAME", "new": name, "description": description or ""}


def _revocation_events(workspace: Workspace, ein: str) -> list[Event]:
    rows = revocations_of(workspace, catalog.in_force(workspace, REVOCATIONS), pl.Series([ein]))
    revoked = rows.select(
        date=pl.coalesce("effective_date", "posting_date"),
        event=pl.lit("revoked"),
        description=pl.format("For three missed returns; posted {}", date_in_words(pl.col("posting_date"))),
    )
    reinstated = rows.filter("is_reinstated").select(
        date=pl.max_horizontal("reinstatement_date", "effective_date"),
        event=pl.lit("reinstated"),
    )
    events = pl.concat([revoked, reinstated], how="diagonal").drop_nulls("date").sort("date", maintain_order=True)
    date = pl.col("date").cast(pl.String)
    events = events.select("event", "description", vintage=date.str.head(7), new=date, kind=pl.lit("exemption"))
    return events.to_dicts()
