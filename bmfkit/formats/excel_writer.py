"""New Excel workbooks. Text is stored as text, so that zeros are kept and nothing becomes a formula."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import openpyxl
import polars as pl
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import PatternFill
from openpyxl.utils import get_column_letter

from bmfkit.core.errors import UsageError
from bmfkit.core.files import atomic
from bmfkit.formats.excel_reader import opened
from bmfkit.formats.header import MAX_COLUMNS

# What a workbook can hold beside a table.


GREEN, YELLOW, RED, GREY = "C6EFCE", "FFEB9C", "FFC7CE", "E0E0E0"


@dataclass(frozen=True)
class WorkbookExtras:
    sheets: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    #: By heading, a fill for each value.
    colours: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    def colours_of(self, heading: str) -> Mapping[str, str]:
        return self.colours.get(heading.replace("_bmf", ""), {})


NO_EXTRAS = WorkbookExtras()


MAX_ROWS = 1_048_576 - 1  # Excel's limit, less the header
MAX_CELL_CHARACTERS = 32_767
SIGNATURE = "bmfkit"  # until a person saves the workbook, which makes it theirs
WIDEST_COLUMN = 45
MAX_EXACT_NUMBER = 10**15
NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_workbook(path: Path, sheets: Mapping[str, pl.DataFrame], extras: WorkbookExtras = NO_EXTRAS) -> None:
    for table in (*sheets.values(), *extras.sheets.values()):
        check_table(table)
    workbook = openpyxl.Workbook(write_only=True)
    workbook.properties.lastModifiedBy = SIGNATURE
    for name, table in {**sheets, **extras.sheets}.items():
        add_sheet(workbook, name, table, extras)
    with atomic(path) as draft:
        workbook.save(draft)


def add_sheet(workbook: Any, name: str, table: pl.DataFrame, extras: WorkbookExtras) -> None:
    sheet = workbook.create_sheet(name)
    sheet.freeze_panes = "A2"
    for number, column in enumerate(table, 1):
        sheet.column_dimensions[get_column_letter(number)].width = width_of(column)
    coloured = {at: colours for at, heading in enumerate(table.columns) if (colours := extras.colours_of(heading))}
    for row in chain([table.columns], table.iter_rows()):
        cells = [_appendable(sheet, storable(value)) for value in row]
        for at, colours in coloured.items():
            cells[at] = colour(put(WriteOnlyCell(sheet), storable(row[at])), colours)
        sheet.append(cells)


def width_of(column: pl.Series) -> int:
    longest = max(len(column.name), *(len(str(value)) + 2 for value in column.head(1000)), 0)
    return min(longest + 3, WIDEST_COLUMN)


def colour(cell: Any, colours: Mapping[str, str]) -> Any:
    if cell.value in colours:
        cell.fill = PatternFill("solid", fgColor=colours[cell.value])
    return cell


def is_as_written(path: Path) -> bool:
    """Whether bmfkit was the last to save a workbook. 0.1.0 did not sign its own, but gave their sheets these names."""
    with opened(path) as book:
        by, sheets = book.values.properties, set(book.values.sheetnames)
    is_unsigned = (by.creator, by.lastModifiedBy) == ("openpyxl", None)
    return by.lastModifiedBy == SIGNATURE or (is_unsigned and sheets <= {"bmf", "added", "removed", "changed"})


def check_fits(rows: int) -> None:
    if rows > MAX_ROWS:
        raise UsageError(f"{rows:,} rows do not fit in an Excel sheet ({MAX_ROWS:,}). Filter, or write CSV or parquet.")


def check_table(table: pl.DataFrame) -> None:
    check_fits(table.height)
    if table.width > MAX_COLUMNS:
        raise UsageError(f"{table.width:,} columns do not fit in an Excel sheet. Write CSV or parquet.")
    for column in table.select(pl.selectors.string().str.len_chars().max()):
        if (column[0] or 0) > MAX_CELL_CHARACTERS:
            raise UsageError(f"{column.name} has text longer than an Excel cell can hold. Write CSV or parquet.")


def storable(value: Any) -> Any:
    """The value as a cell can hold it exactly: itself, or else as text."""
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    is_inexact = isinstance(value, int) and abs(value) >= MAX_EXACT_NUMBER
    if is_inexact or isinstance(value, str | bytes | list | dict) or getattr(value, "tzinfo", None):
        return NOT_IN_XML.sub(" ", value.hex() if isinstance(value, bytes) else str(value))
    return value


def put(cell: Any, value: Any) -> Any:
    cell.value = value
    if isinstance(value, str):
        cell.data_type = "s"  # openpyxl takes text that starts with = for a formula, and with # for an error
    return cell


def _appendable(sheet: Any, value: Any) -> Any:
    """A cell object is slow, so only the text that needs one gets one."""
    return put(WriteOnlyCell(sheet), value) if isinstance(value, str) and value.startswith(("=", "#")) else value
