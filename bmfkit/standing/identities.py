"""Whom each row is about: its EIN, or else the one that its name matches."""

from collections.abc import Sequence

import polars as pl

from bmfkit.analysis.lists import UserList
from bmfkit.matching.queries import places
from bmfkit.matching.words import state_names
from bmfkit.progress import Progress
from bmfkit.standing.held import Held
from bmfkit.store.workspace import BMF


def identified(given: UserList, times: Sequence[Held], progress: Progress) -> pl.DataFrame:
    """Each row's `ein`, typed `name` and `state`, whether it `is_by_name`, and in `identity` how the search went.

    A name is sought in the BMF of each of the `times`, until it is matched.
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
    if given.was_matched:  # an EIN that a person has rejected must not come back
        return rows.with_columns(identity=pl.lit("`match` and its review left it without one")).drop("row")
    for number, held in enumerate(times):
        sought = rows.filter(pl.col("ein").is_null(), has_name)["row"]
        if len(sought) and held.lists[BMF]:
            found = _matched(held, given.cells[sought], progress).with_columns(sought)
            rows = rows.update(found.filter("is_by_name") if number else found, on="row")
    return rows.sort("row").drop("row")


def _matched(held: Held, cells: pl.DataFrame, progress: Progress) -> pl.DataFrame:
    from bmfkit.matching.index import index_of  # a list of EINs is spared the import of scipy
    from bmfkit.matching.verdicts import MATCHED, REVIEW, matches

    months = [each for each in (held.lists[BMF],) if each]
    best, reason, is_matched = pl.col("candidates").list.first(), pl.col("reason"), pl.col("match") == MATCHED
    return matches(index_of(held.workspace, months, progress), cells, progress).select(
        ein=pl.when(is_matched).then(best),
        is_by_name=is_matched,
        identity=pl.when(is_matched)
        .then(reason)
        .when(match=REVIEW)
        .then(pl.format("its name has no sure match in the BMF, though it may be {} ({})", best, reason))
        .otherwise(pl.format("its name was not found in the BMF ({})", reason)),
    )
