"""Whom each row is about: its EIN, or else the one that its name matches."""

from collections.abc import Sequence

import polars as pl

from bmfkit.analysis.lists import UserList
from bmfkit.matching.queries import places
from bmfkit.matching.words import spelled, state_names
from bmfkit.progress import Progress
from bmfkit.standing.held import Held
from bmfkit.store import catalog
from bmfkit.store.manifest import Manifest
from bmfkit.store.workspace import BMF, REVOCATIONS, Workspace
from bmfkit.unstable import updated


def identified(given: UserList, times: Sequence[Held], progress: Progress) -> pl.DataFrame:
    """Each row's `ein`, typed `name` and `state`, whether it `is_by_name`, and in `identity` how the search went.

    It `is_vouched_for` if `match` found or offered its EIN. A name is sought in the BMF of each of the
    `times`, until it is matched.
    """
    has_name = pl.col("name").str.contains(r"\S").fill_null(False)
    state = places(given.cells)["state"] if {"state", "zip", "city", "street"} & set(given.cells.columns) else None
    state = state if state is None else state.set(~state.is_in(list(state_names())).fill_null(True), None)
    rows = pl.DataFrame({"ein": given.eins, "name": given.column("name")}).with_row_index("row")
    rows = rows.with_columns(
        state=pl.lit(state, pl.String),
        is_by_name=False,
        identity=pl.when(has_name).then(pl.lit("no BMF to seek its name in")).otherwise(pl.lit("no name")),
    )
    # An EIN that a person has rejected must not come back.
    is_sought = pl.col("ein").is_null() & has_name & ~pl.lit(given.matched["seen"])
    rows = rows.with_columns(
        identity=pl.when(given.matched["seen"])
        .then(pl.lit("`match` and its review left it without one"))
        .otherwise("identity")
    )
    for number, held in enumerate(times):
        sought = rows.filter(is_sought)["row"]
        if len(sought) and (bmf := held.lists[BMF]):
            found = _matched(held.workspace, bmf, given.cells[sought], progress).with_columns(sought)
            rows = updated(rows, found.filter("is_by_name") if number else found, "row")
    rows = updated(rows, _revoked_namesakes(times[0], rows.filter(pl.col("ein").is_null(), has_name)), "row")
    was_offered = given.matched["was_offered"] & given.matched["ein"].eq_missing(given.eins)
    return rows.drop("row").with_columns(is_vouched_for=pl.col("is_by_name") | was_offered)


def _revoked_namesakes(held: Held, rows: pl.DataFrame) -> pl.DataFrame:
    """The revoked are not in the BMF, so their names match nothing. This adds a warning to the `identity`."""
    if rows.is_empty() or not (revocations := held.lists[REVOCATIONS]):
        return rows.select("row", "identity").clear()
    listed = catalog.scan_processed(held.workspace, revocations).filter(~pl.col("is_reinstated"))
    if not rows["state"].has_nulls():
        listed = listed.filter(pl.col("state").is_in(rows["state"].implode()))
    names = listed.select("org_name", other="ein", where="state").collect()
    pairs = rows.with_columns(key=spelled(rows["name"])).join(names.with_columns(key=spelled(names["org_name"])), "key")
    pairs = pairs.filter(pl.col("where") == pl.coalesce("state", "where")).sort("other").unique("row", keep="first")
    hint = pl.format("{}; the revocation list has that name in {}, under {}", "identity", "where", "other")
    return pairs.select("row", identity=hint)


def _matched(workspace: Workspace, bmf: Manifest, cells: pl.DataFrame, progress: Progress) -> pl.DataFrame:
    from bmfkit.matching.index import index_of  # a list of EINs is spared the import of scipy
    from bmfkit.matching.verdicts import MATCHED, REVIEW, matches

    best, reason, is_matched = pl.col("candidates").list.first(), pl.col("reason"), pl.col("match") == MATCHED
    return matches(index_of(workspace, [bmf], progress), cells, progress).select(
        ein=pl.when(is_matched).then(best),
        is_by_name=is_matched,
        identity=pl.when(is_matched)
        .then(reason)
        .when(match=REVIEW)
        .then(pl.format("its name has no sure match in the BMF, though it may be {} ({})", best, reason))
        .otherwise(pl.format("its name was not found in the BMF ({})", reason)),
    )
