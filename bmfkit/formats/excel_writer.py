"""Writing new Excel workbooks. Text is stored as text, so leading zeros are kept and nothing becomes a formula.

Every query imports this module, so openpyxl is imported only inside the functions that use it.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from bmfkit.core.errors import UsageError
from bmfkit.formats.header import MAX_COLUMNS
from bmfkit.formats.overwrite import keeping_earlier

MAX_ROWS = 1_048_576 - 1  # Excel's limit, minus the header
MAX_CELL_CHARACTERS = 32_767
MAX_EXACT_NUMBER = 10**15  # Excel keeps 15 digits
MAX_COLUMN_WIDTH = 45
NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")

#: The last sheet of a new workbook, which names its source. It is never read as data.
ABOUT_SHEET = "About (bmfkit)"

GREEN = "C6EFCE"
YELLOW = "FFEB9C"
RED = "FFC7CE"
GRAY = "E0E0E0"


@dataclass(frozen=True)
class WorkbookExtras:
    """What a workbook can hold besides the main table. Other formats ignore these."""

    sheets: Mapping[str, pl.DataFrame] = field(default_factory=dict)  # more tables, by sheet name
    colors: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # heading -> cell value -> fill color
    number_formats: Mapping[str, str] = field(default_factory=dict)  # heading -> Excel format, like "#,##0"

    def colors_of(self, heading: str) -> Mapping[str, str]:
        # An added column gets the suffix _bmf if the user has a column with the same name.
        return self.colors.get(heading.replace("_bmf", ""), {})


NO_EXTRAS = WorkbookExtras()


def write_workbook(path: Path, sheets: Mapping[str, pl.DataFrame], extras: WorkbookExtras = NO_EXTRAS) -> None:
    """Write a new workbook with one sheet for each table."""
    import openpyxl

    for table in (*sheets.values(), *extras.sheets.values()):
        check_table_fits(table)
    workbook = openpyxl.Workbook(write_only=True)
    for name, table in {**sheets, **extras.sheets}.items():
        add_sheet(workbook, name, table, extras)
    with keeping_earlier(path) as temporary:
        workbook.save(temporary)


def add_sheet(workbook: Any, name: str, table: pl.DataFrame, extras: WorkbookExtras) -> None:
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Font
    from openpyxl.utils import get_column_letter

    sheet = workbook.create_sheet(name)
    sheet.freeze_panes = "A2"
    for number, column in enumerate(table, 1):
        sheet.column_dimensions[get_column_letter(number)].width = column_width(column)
    column_colors = [extras.colors_of(heading) for heading in table.columns]
    number_formats = [extras.number_formats.get(heading) for heading in table.columns]

    headings = [WriteOnlyCell(sheet) for _ in table.columns]
    for cell, heading in zip(headings, table.columns, strict=True):
        set_cell(cell, excel_value(heading))
        cell.font = Font(name="Calibri", size=11, bold=True)
    sheet.append(headings)

    for row in table.iter_rows():
        cells = []
        for original, colors, number_format in zip(row, column_colors, number_formats, strict=True):
            value = excel_value(original)
            # Cell objects are slow, so a plain value is appended unless it needs a style or an explicit type.
            if colors or number_format or (isinstance(value, str) and value.startswith(("=", "#"))):
                cell = WriteOnlyCell(sheet)
                set_cell(cell, value, colors)
                if number_format:
                    cell.number_format = number_format
                cells.append(cell)
            else:
                cells.append(value)
        sheet.append(cells)


def set_cell(cell: Any, value: Any, colors: Mapping[str, str] | None = None) -> None:
    """Store a result of `excel_value` in a cell, and fill the cell if `colors` has a color for the value."""
    cell.value = value
    if isinstance(value, str):
        cell.data_type = "s"  # openpyxl would treat text that starts with = as a formula, and with # as an error
    if colors and cell.value in colors:
        from openpyxl.styles import PatternFill

        cell.fill = PatternFill("solid", fgColor=colors[cell.value])


def excel_value(value: Any) -> Any:
    """Return the value itself if a cell can hold it exactly, and otherwise as text. NaN and spaces become a blank."""
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if isinstance(value, bytes):
        return value.hex()
    has_too_many_digits = isinstance(value, int) and abs(value) >= MAX_EXACT_NUMBER
    if has_too_many_digits or isinstance(value, str | list | dict) or getattr(value, "tzinfo", None):
        text = NOT_IN_XML.sub(" ", str(value))
        return None if text.isspace() else text  # openpyxl writes such text in a form that Excel does not accept
    return value


def column_width(column: pl.Series) -> int:
    """Return a width, in characters, that fits the heading and the first values."""
    longest_value = max((len(str(value)) + 2 for value in column.head(1000)), default=0)
    return min(max(len(column.name), longest_value) + 3, MAX_COLUMN_WIDTH)


def check_rows_fit(rows: int) -> None:
    if rows > MAX_ROWS:
        raise UsageError(f"{rows:,} rows do not fit in an Excel sheet ({MAX_ROWS:,}). Filter, or write CSV or parquet.")


def check_table_fits(table: pl.DataFrame) -> None:
    check_rows_fit(table.height)
    if table.width > MAX_COLUMNS:
        raise UsageError(f"{table.width:,} columns do not fit in an Excel sheet. Write CSV or parquet.")
    for longest in table.select(pl.selectors.string().str.len_chars().max()):
        if (longest[0] or 0) > MAX_CELL_CHARACTERS:
            raise UsageError(f"{longest.name} has text longer than an Excel cell can hold. Write CSV or parquet.")
