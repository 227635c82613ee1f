"""The watch list of a diff. Every row gets a status, so a row that was never compared cannot pass for unchanged."""

from typing import Any

import polars as pl

from bmfkit.core.arguments import as_list
from bmfkit.core.errors import warn
from bmfkit.core.wording import counted
from bmfkit.lists.user_list import UserList
from bmfkit.query.records import parse_eins
from bmfkit.timeline.presence import EIN_AS_ID, ID, is_among

#: Each status, and how a message words it.
COMPARED = {"removed": "removed", "added": "added", "changed": "changed", "unchanged": "unchanged"}
UNCHECKED = {
    "no_ein": "with no EIN",
    "invalid_ein": "with no usable EIN",
    "in_neither": "in neither vintage",
    "out_of_scope": "in a state that only one vintage covers",
    "filtered_out": "left out by the filters",
}
STATUS = pl.Enum([*COMPARED, *UNCHECKED])


def rows_to_watch(user_list: UserList | None, ein_filter: Any) -> pl.DataFrame | None:
    """Combine a user's list and the `ein` filter into one watch list. Return None if there is neither.

    Each row has its position in the user's list, the text that was `given`, and the normalized `ein`.
    """
    tables = []
    if user_list is not None:
        tables.append(user_list.locate_rows().with_columns(given=user_list.cells["ein"], ein=user_list.eins))
    if ein_filter is not None:
        values = as_list(ein_filter, split=True)
        columns = {"given": [str(value) for value in values], "ein": parse_eins(values)}
        tables.append(pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String)))
    return pl.concat(tables, how="diagonal") if tables else None


def with_status(watched: pl.DataFrame, statuses: pl.DataFrame) -> pl.DataFrame:
    """Add each row's `status`, given that of each ID in either vintage. Warn if any row could not be checked."""
    known = statuses.filter(is_among(watched.select(EIN_AS_ID)[ID]))
    status = (
        pl.when(pl.col("given").str.strip_chars().fill_null("") == "")
        .then(pl.lit("no_ein"))
        .when(pl.col("ein").is_null())
        .then(pl.lit("invalid_ein"))
        .otherwise(EIN_AS_ID.replace_strict(known[ID], known["status"].cast(pl.String), default="in_neither"))
    )
    rows = watched.with_columns(status=status)
    if unchecked := unchecked_rows(rows).height:
        share = f"{unchecked:,} of the watch list's {counted(rows.height, 'row')}"
        warn(f"{share} could not be checked: {_count_statuses(rows, UNCHECKED)}.")
    return rows


def unchecked_rows(watched: pl.DataFrame) -> pl.DataFrame:
    return watched.filter(pl.col("status").is_in(list(UNCHECKED)))


def watch_summary(watched: pl.DataFrame) -> str:
    counts = _count_statuses(watched, COMPARED | UNCHECKED) or "nothing was checked"
    return f"The watch list has {counted(watched.height, 'row')}: {counts}."


def _count_statuses(watched: pl.DataFrame, wording: dict[str, str]) -> str:
    counts = dict(watched["status"].value_counts().rows())
    return ", ".join(f"{counts[status]:,} {words}" for status, words in wording.items() if status in counts)
