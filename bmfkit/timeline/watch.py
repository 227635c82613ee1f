"""What became of each row of a watch list, so that none passes for unchanged without having been compared."""

from typing import Any

import polars as pl

from bmfkit.core.arguments import as_list
from bmfkit.core.errors import warn
from bmfkit.core.wording import counted
from bmfkit.lists.user_list import UserList
from bmfkit.query.filters import parse_eins

COMPARED = {"removed": "removed", "added": "added", "changed": "changed", "unchanged": "unchanged"}
UNCHECKED = {
    "no_ein": "with no EIN",
    "invalid_ein": "with no usable EIN",
    "in_neither": "in neither vintage",
    "out_of_scope": "in a state that only one vintage covers",
    "filtered_out": "left out by the filters",
}
STATUSES = COMPARED | UNCHECKED


def rows_to_watch(given: UserList | None, eins: Any) -> pl.DataFrame | None:
    """Each row's place, its cell as `given`, and its `ein`."""
    tables = [given.places().with_columns(given=given.cells["ein"], ein=given.eins)] if given else []
    if eins is not None:
        typed = as_list(eins, split=True)
        tables.append(
            pl.DataFrame(
                {"given": list(map(str, typed)), "ein": parse_eins(typed)}, {"given": pl.String, "ein": pl.String}
            )
        )
    return pl.concat(tables, how="diagonal") if tables else None


def with_status(watched: pl.DataFrame, was: pl.DataFrame, now: pl.DataFrame, changed: pl.Series) -> pl.DataFrame:
    """`was` and `now` have each vintage's EINs, with whether each `is_wanted` by the filters and `is_covered`."""

    def is_among(keys: pl.DataFrame, *flags: str) -> pl.Expr:
        return pl.col("ein").is_in(keys.filter(True, *flags)["ein"].implode())

    first_that_fits = {
        "no_ein": pl.col("given").str.strip_chars().fill_null("") == "",
        "invalid_ein": pl.col("ein").is_null(),
        "in_neither": ~is_among(was) & ~is_among(now),
        "filtered_out": ~is_among(was, "is_wanted") & ~is_among(now, "is_wanted"),
        "changed": pl.col("ein").is_in(changed.implode()),
        "unchanged": is_among(was) & is_among(now),
        "removed": is_among(was, "is_covered"),
        "added": is_among(now, "is_covered"),
        "out_of_scope": pl.lit(True),
    }
    rows = watched.with_columns(
        status=pl.coalesce(pl.when(fits).then(pl.lit(name)) for name, fits in first_that_fits.items())
    )
    if missed := unchecked(rows).height:
        share = f"{missed:,} of the watch list's {counted(rows.height, 'row')}"
        warn(f"{share} could not be checked: {_tally(rows, UNCHECKED)}.")
    return rows


def unchecked(watched: pl.DataFrame) -> pl.DataFrame:
    return watched.filter(pl.col("status").is_in(list(UNCHECKED)))


def account(watched: pl.DataFrame) -> str:
    return f"The watch list has {counted(watched.height, 'row')}: {_tally(watched, STATUSES) or 'nothing was checked'}."


def _tally(watched: pl.DataFrame, words: dict[str, str]) -> str:
    counts = dict(watched["status"].value_counts().rows())
    return ", ".join(f"{counts[status]:,} {word}" for status, word in words.items() if status in counts)
