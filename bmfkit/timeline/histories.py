"""One organization through the vintages."""

import polars as pl

from bmfkit.analysis.eins import parse_eins
from bmfkit.errors import NotFoundError
from bmfkit.files import PathLike
from bmfkit.store import catalog
from bmfkit.store.workspace import Workspace
from bmfkit.timeline.fields import NEW, Comparison
from bmfkit.timeline.releases import Month, covers, months_of
from bmfkit.transforms.as_filed import CARRIERS
from bmfkit.wording import counted

EVENTS = pl.Schema(dict.fromkeys(("vintage", "event", "field", "old", "new", "kind", "description"), pl.String))


def history(ein: str | int, *, root: PathLike | None = None) -> pl.DataFrame:
    """An organization's timeline, oldest first.

    `event` is first_seen; changed, with the field, its values, the kind and a description; gap, the first vintage
    of an absence, and returned; last_seen; and left, the first vintage without it, if it has not come back. For gap and
    left, `kind` says what the absence proves: "delisted" from the nation's list, or only "closed or moved".
    """
    workspace, key = Workspace.at(root), parse_eins([ein])[0]
    months = months_of(catalog.history(workspace))
    scans = (catalog.scan_processed(workspace, month.manifest) for month in months)
    rows = pl.collect_all(scan.filter(ein=key).select("ein", *CARRIERS.values()) for scan in scans)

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
                    "new": row[CARRIERS["NAME"]][0],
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
    if not last:
        partly = "" if all(month.manifest.scope.national for month in months) else " Not all of them cover the nation."
        raise NotFoundError(f"EIN {key} is not in the workspace's {counted(len(months), 'vintage')}.{partly}")
    events.append({"vintage": last[0].vintage, "event": "last_seen"})
    return pl.DataFrame(events + ([_absence("left", missed)] if missed else []), EVENTS)


def _both_names(row: pl.DataFrame) -> str:
    """A chapter is filed under the national name, and has its own as the secondary."""
    name, secondary = row.select(CARRIERS["NAME"], CARRIERS["SORT_NAME"]).row(0)
    return f"{name} ({secondary})" if secondary else str(name or "")


def _had_left(missed: list[Month], row: pl.DataFrame) -> bool:
    """One that turns up in a state which the vintage that missed it did not cover had only moved."""
    return any(each.manifest.scope.national for each in missed) or bool(
        missed and row.select(covers(missed[0].manifest)).item()
    )


def _absence(event: str, missed: list[Month]) -> dict[str, str]:
    widest = max((each.manifest.scope for each in missed), key=lambda scope: scope.national)
    return {"vintage": missed[0].vintage, "event": event, "kind": widest.absence}
