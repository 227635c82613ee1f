"""The events in one organization's life, across every vintage."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from bmfkit.core.errors import NotFoundError
from bmfkit.core.files import PathLike
from bmfkit.core.wording import counted
from bmfkit.query.records import date_in_words, parse_eins, revocations_of
from bmfkit.timeline.field_changes import NEW_SUFFIX, Comparison
from bmfkit.timeline.snapshots import Snapshot, is_in_scope, snapshots_of
from bmfkit.transforms.dictionary import FILED_COLUMNS
from bmfkit.workspace import catalog
from bmfkit.workspace.paths import REVOCATIONS, Workspace

EVENTS_SCHEMA = pl.Schema(dict.fromkeys(("vintage", "event", "field", "old", "new", "kind", "description"), pl.String))
Event = dict[str, str]


def history(ein: str | int, *, root: PathLike | None = None) -> pl.DataFrame:
    """List what happened to one organization across the workspace's vintages.

    Args:
        ein: The organization's EIN, with or without its hyphen and leading zero.
        root: The workspace. By default, $BMFKIT_ROOT or the current folder.

    Returns:
        A row for each event, oldest first. `event` is one of:

        - first_seen, last_seen: The first and last vintages that list the organization.
        - changed: An IRS `field` went from `old` to `new`. `kind` and `description` are as in `diff`.
        - gap, returned: The first vintage of an absence, and the vintage that ended it.
        - left: The first vintage without the organization, if it has not come back.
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
    snapshots = snapshots_of(catalog.history(workspace))
    listings = _listing_events(snapshots, _rows_of(workspace, snapshots, ein))
    revocations = _revocation_events(workspace, ein)
    if not listings and not revocations:
        message = f"EIN {ein} is not in the workspace's {counted(len(snapshots), 'vintage')}."
        if not all(snapshot.manifest.scope.national for snapshot in snapshots):
            message += " Not all of them cover the nation."
        raise NotFoundError(message)
    events = heapq.merge(revocations, listings, key=lambda event: event["vintage"])
    return pl.DataFrame(list(events), EVENTS_SCHEMA)


@dataclass(frozen=True)
class Sighting:
    """The organization's row in one snapshot."""

    snapshot: Snapshot
    row: pl.DataFrame


def _rows_of(workspace: Workspace, snapshots: Sequence[Snapshot], ein: str) -> list[pl.DataFrame]:
    """Return the EIN's first row in each snapshot, or an empty frame where it is not listed."""
    tables = [catalog.scan_processed(workspace, snapshot.manifest) for snapshot in snapshots]
    matches = pl.collect_all(table.filter(ein=ein).select("ein", *FILED_COLUMNS.values()) for table in tables)
    return [rows.head(1) for rows in matches]


def _listing_events(snapshots: Sequence[Snapshot], rows: Sequence[pl.DataFrame]) -> list[Event]:
    events: list[Event] = []
    last: Sighting | None = None
    missed: list[Snapshot] = []  # The snapshots since the last sighting that should have listed the organization.
    for snapshot, row in zip(snapshots, rows, strict=True):
        if row.is_empty():
            if last is not None and _should_list(snapshot, last):
                missed.append(snapshot)
            continue
        current = Sighting(snapshot, row)
        if last is None:
            events.append(_first_seen_event(current))
        else:
            if _is_gap(missed, current):
                events.append(_absence_event("gap", missed))
                events.append({"vintage": snapshot.vintage, "event": "returned"})
            events += _change_events(last, current)
        last = current
        missed = []
    if last is not None:
        events.append({"vintage": last.snapshot.vintage, "event": "last_seen"})
    if missed:
        events.append(_absence_event("left", missed))
    return events


def _should_list(snapshot: Snapshot, last: Sighting) -> bool:
    return bool(last.row.select(snapshot.would_list(pl.lit(last.snapshot.vintage))).item())


def _is_gap(missed: Sequence[Snapshot], current: Sighting) -> bool:
    """Decide whether an organization that has reappeared had really left."""
    if not missed or missed[0].vintage in current.snapshot.same_release:
        return False
    if any(snapshot.manifest.scope.national for snapshot in missed):
        return True
    # If it reappears in a state that the first snapshot without it did not cover, it had only moved.
    return bool(current.row.select(is_in_scope(missed[0].manifest)).item())


def _first_seen_event(first: Sighting) -> Event:
    name, secondary_name = first.row.select(FILED_COLUMNS["NAME"], FILED_COLUMNS["SORT_NAME"]).row(0)
    # A chapter is filed under its national organization's name, so only the secondary name identifies it.
    description = f"{name} ({secondary_name})" if secondary_name else name
    return {
        "vintage": first.snapshot.vintage,
        "event": "first_seen",
        "field": "NAME",
        "new": name,
        "description": description or "",
    }


def _change_events(last: Sighting, current: Sighting) -> list[Event]:
    pair = last.row.join(current.row, on="ein", suffix=NEW_SUFFIX)
    changes = Comparison(last.snapshot.manifest, current.snapshot.manifest).changes(pair).drop("ein")
    return [{"vintage": current.snapshot.vintage, "event": "changed", **change} for change in changes.to_dicts()]


def _absence_event(event: str, missed: Sequence[Snapshot]) -> Event:
    scopes = [snapshot.manifest.scope for snapshot in missed]
    widest = max(scopes, key=lambda scope: scope.national)
    return {"vintage": missed[0].vintage, "event": event, "kind": widest.absence}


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
