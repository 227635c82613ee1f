"""The review sheets that `match` and `check` added to a workbook in earlier runs, and which of them can be replaced."""

from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

import polars as pl

from bmfkit.formats.csv_reader import EmptyTable
from bmfkit.formats.header import HeaderSpec, normal_name
from bmfkit.formats.tables import open_tables
from bmfkit.lists.user_list import REVIEW_SHEET


def read_sheets(path: Path, headings: Collection[str], prefix: str = REVIEW_SHEET) -> dict[str, pl.DataFrame]:
    """Read the file's tables whose names start with `prefix`. The `headings` identify each table's header row."""
    header = HeaderSpec({normal_name(heading) for heading in headings})
    tables = {}
    with open_tables(path) as (locations, read):
        for location in locations:
            name = str(location.inner)
            if name.startswith(prefix):
                with suppress(EmptyTable):
                    tables[name] = read(location, header).rows
    return tables


def list_review_sheets(names: Iterable[str]) -> list[str]:
    """Return the review sheets, oldest first. This goes by their numbers, because their tabs may have been moved."""
    return sorted((name for name in names if name.startswith(REVIEW_SHEET)), key=lambda name: (len(name), name))


def find_replaceable(
    sheets: Mapping[str, pl.DataFrame], headings: Collection[str], would_lose_entries: Callable[[str], bool]
) -> list[str]:
    """Return the review sheets that a new one can replace without losing a reviewer's work, newest first.

    Args:
        sheets: The review sheets that this command wrote, by name.
        headings: The columns that this command writes. A sheet with a value in any other column must stay.
        would_lose_entries: Given a sheet's name, tests whether the new sheet lacks something typed in those columns.
    """
    own = {normal_name(heading) for heading in headings}

    def is_replaceable(name: str) -> bool:
        filled = {normal_name(column.name) for column in sheets[name] if column.count()}
        return filled <= own and not would_lose_entries(name)

    # Stop at the first sheet that must stay, so that the new sheet's number is still the highest.
    return list(takewhile(is_replaceable, reversed(list_review_sheets(sheets))))
