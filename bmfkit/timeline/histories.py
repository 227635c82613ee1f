"""One organization through the vintages."""

import polars as pl

from bmfkit.analysis.eins import parse_eins
from bmfkit.errors import NotFoundError
from bmfkit.files import PathLike
from bmfkit.store import catalog
from bmfkit.store.workspace import Workspace
from bmfkit.timeline.fields import NEW, Comparison
from bmfkit.timeline.releases import Month, months_of
from bmfkit.transforms.as_filed import CARRIERS

EVENTS = pl.Schema(dict.fromkeys(("vintage", "event", "field", "old", "new", "kind"), pl.String))


def history(ein: str | int, *, root: PathLike | None = None) -> pl.DataFrame:
    """An organization's timeline, oldest first.

    `event` is first_seen; changed, with the field, its values and the kind; gap, the first vintage of an absence, and
    returned; last_seen; and left, the first vintage without it, if it has not come back.
    """
    workspace, key = Workspace.at(root), parse_eins([ein])[0]
    months = months_of(catalog.built(workspace))
    scans = (catalog.scan_processed(workspace, month.manifest) for month in months)
    rows = pl.collect_all(scan.filter(ein=key).select("ein", *CARRIERS.values()) for scan in scans)

    events: list[dict[str, str]] = []
    last: tuple[Month, pl.DataFrame] | None = None
    missing_since: str | None = None
    for month, row in zip(months, rows, strict=True):
        if row.is_empty():
            if last and not missing_since:
                has_left = month.would_list(pl.col(CARRIERS["STATE"]), pl.lit(last[0].vintage))
                missing_since = month.vintage if last[1].select(has_left).item() else None
            continue
        if not last:
            events.append(
                {"vintage": month.vintage, "event": "first_seen", "field": "NAME", "new": row[CARRIERS["NAME"]][0]}
            )
        else:
            if missing_since and missing_since not in month.same_release:
                events += [{"vintage": missing_since, "event": "gap"}, {"vintage": month.vintage, "event": "returned"}]
            pair = last[1].join(row.head(1), on="ein", suffix=NEW)
            changes = Comparison(last[0].manifest, month.manifest).changes(pair).drop("ein")
            events += [{"vintage": month.vintage, "event": "changed", **change} for change in changes.to_dicts()]
        last, missing_since = (month, row.head(1)), None
    if not last:
        partly = "" if all(month.manifest.scope.national for month in months) else " Not all of them cover the nation."
        raise NotFoundError(f"EIN {key} is in none of the workspace's {len(months)} vintages.{partly}")
    events.append({"vintage": last[0].vintage, "event": "last_seen"})
    return pl.DataFrame(events + ([{"vintage": missing_since, "event": "left"}] if missing_since else []), EVENTS)
