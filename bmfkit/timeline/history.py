"""One organization through the vintages."""

from heapq import merge

import polars as pl

from bmfkit.core.errors import NotFoundError
from bmfkit.core.files import PathLike
from bmfkit.core.wording import counted
from bmfkit.query.filters import parse_eins
from bmfkit.query.records import in_words, revocations_of
from bmfkit.timeline.field_changes import NEW, Comparison
from bmfkit.timeline.releases import Month, covers, months_of
from bmfkit.transforms.dictionary import FILED_COLUMNS
from bmfkit.workspace import catalog
from bmfkit.workspace.paths import REVOCATIONS, Workspace

EVENTS = pl.Schema(dict.fromkeys(("vintage", "event", "field", "old", "new", "kind", "description"), pl.String))


def history(ein: str | int, *, root: PathLike | None = None) -> pl.DataFrame:
    """An organization's timeline, oldest first.

    `event` is first_seen; changed, with the field, its values, the kind and a description; gap, the first vintage
    of an absence, and returned; last_seen; and left, the first vintage without it, if it has not come back. For gap and
    left, `kind` says what the absence proves: "delisted" from the nation's list, or only "closed or moved".
    If the revocation list is held, there are also revoked and reinstated, each under its month, with its date as `new`.

    Args:
        ein: In any spelling.
        root: The workspace.
    """
    workspace, key = Workspace.at(root), parse_eins([ein])[0]
    months = months_of(catalog.history(workspace))
    scans = (catalog.scan_processed(workspace, month.manifest) for month in months)
    rows = pl.collect_all(scan.filter(ein=key).select("ein", *FILED_COLUMNS.values()) for scan in scans)

    events: list[dict[str, str]] = []
    last: tuple[Month, pl.DataFrame] | None = None
    missed: list[Month] = []  # the vintages since the last sighting that would have listed it
    for month, row in zip(months, rows, strict=True):
        if row.is_empty():
            if last and last[1].select(month.would_list(pl.lit(last[0].vintage))).item():
                missed.append(month)
            continue
        if not last:
            events.append(
                {
                    "vintage": month.vintage,
                    "event": "first_seen",
                    "field": "NAME",
                    "new": row[FILED_COLUMNS["NAME"]][0],
                    "description": _both_names(row),
                }
            )
        else:
            if _had_left(missed, row.head(1)) and missed[0].vintage not in month.same_release:
                events += [_absence("gap", missed), {"vintage": month.vintage, "event": "returned"}]
            pair = last[1].join(row.head(1), on="ein", suffix=NEW)
            changes = Comparison(last[0].manifest, month.manifest).changes(pair).drop("ein")
            events += [{"vintage": month.vintage, "event": "changed", **change} for change in changes.to_dicts()]
        last, missed = (month, row.head(1)), []
    revocations = _revocations(workspace, key)
    if not last and not revocations:
        partly = "" if all(month.manifest.scope.national for month in months) else " Not all of them cover the nation."
        raise NotFoundError(f"EIN {key} is not in the workspace's {counted(len(months), 'vintage')}.{partly}")
    events += [{"vintage": last[0].vintage, "event": "last_seen"}] if last else []
    events += [_absence("left", missed)] if missed else []
    return pl.DataFrame(list(merge(revocations, events, key=lambda event: event["vintage"])), EVENTS)


def _revocations(workspace: Workspace, ein: str) -> list[dict[str, str]]:
    rows = revocations_of(workspace, catalog.in_force(workspace, REVOCATIONS), pl.Series([ein]))
    posted = pl.format("For three missed returns; posted {}", in_words(pl.col("posting_date")))
    revoked = rows.select(
        date=pl.coalesce("effective_date", "posting_date"), event=pl.lit("revoked"), description=posted
    )
    reinstated = rows.filter("is_reinstated").select(
        date=pl.max_horizontal("reinstatement_date", "effective_date"), event=pl.lit("reinstated")
    )
    events = pl.concat([revoked, reinstated], how="diagonal").drop_nulls("date").sort("date", maintain_order=True)
    date = pl.col("date").cast(pl.String)
    return events.select(
        "event", "description", vintage=date.str.head(7), new=date, kind=pl.lit("exemption")
    ).to_dicts()


def _both_names(row: pl.DataFrame) -> str:
    """A chapter is filed under the national name, and has its own as the secondary."""
    name, secondary = row.select(FILED_COLUMNS["NAME"], FILED_COLUMNS["SORT_NAME"]).row(0)
    return f"{name} ({secondary})" if secondary else str(name or "")


def _had_left(missed: list[Month], row: pl.DataFrame) -> bool:
    """One that turns up in a state which the vintage that missed it did not cover had only moved."""
    return any(each.manifest.scope.national for each in missed) or bool(
        missed and row.select(covers(missed[0].manifest)).item()
    )


def _absence(event: str, missed: list[Month]) -> dict[str, str]:
    widest = max((each.manifest.scope for each in missed), key=lambda scope: scope.national)
    return {"vintage": missed[0].vintage, "event": event, "kind": widest.absence}
