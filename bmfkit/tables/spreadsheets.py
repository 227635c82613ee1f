"""Excel workbooks, in and out."""

import csv
import datetime as dt
import io
import warnings
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import openpyxl
import polars as pl
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.utils import get_column_letter

from bmfkit.errors import DataError, UsageError
from bmfkit.tables.headers import SEARCHED_LINES, expected_count, header_index

MAX_ROWS = 1_048_576 - 1  # Excel's limit, less the header
MAX_CELL_CHARACTERS = 32_767
MAX_EXACT_NUMBER = 10**15


@contextmanager
def _workbook(path: Path) -> Iterator[openpyxl.Workbook]:
    try:
        with (
            warnings.catch_warnings(action="ignore"),  # about styles, which are not read
            path.open("rb") as file,
            closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as workbook,
        ):
            yield workbook
    except (BadZipFile, ParseError, KeyError) as error:
        raise DataError(f"{path.name} is not a readable workbook ({error}). Save it again as .xlsx.") from error


def sheet_names(path: Path) -> list[str]:
    with _workbook(path) as workbook:
        return [sheet.title for sheet in workbook.worksheets]


def _rows(path: Path, expect: Collection[str], name: str | None) -> Iterator[tuple[Any, ...]]:
    """The rows of the named sheet, or else of the first whose header has the most expected names."""
    with _workbook(path) as workbook:
        sheets: list[Any] = [workbook[name]] if name else workbook.worksheets
        for sheet in sheets:
            sheet.reset_dimensions()  # some programs record a wrong size, which would hide rows

        def fit(sheet: Any) -> tuple[int, bool]:
            top = list(islice(sheet.values, SEARCHED_LINES))
            return max((expected_count(row, expect) for row in top), default=0), any(map(any, top))

        yield from max(sheets, key=fit).values


def sheet_as_csv(path: Path, expect: Collection[str], name: str | None) -> Iterator[bytes]:
    rows = _rows(path, expect, name)
    batch = list(islice(rows, 2000))
    width = max(map(len, batch), default=0)
    while batch:
        text = io.StringIO()
        csv.writer(text).writerows([*map(_as_text, row[:width]), *[""] * (width - len(row))] for row in batch)
        yield text.getvalue().encode()
        batch = list(islice(rows, 2000))


def sheet_columns(path: Path, expect: Collection[str], name: str | None) -> tuple[list[str], list[pl.Series]]:
    """A sheet's header and columns. A column keeps its type if its cells share one, and is text otherwise."""
    rows = [row for row in _rows(path, expect, name) if any(cell is not None for cell in row)]
    if not rows:
        raise DataError(f"{name or path.name} is empty: it has no header and no rows.")
    rows = rows[header_index(rows[:SEARCHED_LINES], expect) :]
    columns = [[row[at] if at < len(row) else None for row in rows] for at in range(max(map(len, rows)))]
    columns = [column for column in columns if any(cell is not None for cell in column)]
    return [_as_text(column[0]) for column in columns], [_as_series(column[1:]) for column in columns]


def _as_series(cells: list[Any]) -> pl.Series:
    types = {type(cell) for cell in cells if cell is not None}
    if types == {int, float}:
        return pl.Series(cells, dtype=pl.Float64)
    if types == {dt.datetime} and all(cell is None or cell.time() == dt.time() for cell in cells):
        return pl.Series(cells).dt.date()
    if len(types) == 1:
        return pl.Series(cells)
    return pl.Series([_as_text(cell) or None for cell in cells], dtype=pl.String)


def _as_text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if cell is None else str(cell)


def write_workbook(path: Path, sheets: Mapping[str, pl.DataFrame]) -> None:
    """Text is stored as text, so that zeros are kept and nothing becomes a formula."""
    for table in sheets.values():
        check_fits(table.height)
        lengths = table.select(pl.selectors.string().str.len_chars().max())
        for column in lengths:
            if (column[0] or 0) > MAX_CELL_CHARACTERS:
                raise UsageError(f"{column.name} has text longer than an Excel cell can hold. Write CSV or parquet.")
    workbook = openpyxl.Workbook(write_only=True)
    for name, table in sheets.items():
        sheet = workbook.create_sheet(name)
        sheet.freeze_panes = "A2"
        for number, heading in enumerate(table.columns, 1):
            sheet.column_dimensions[get_column_letter(number)].width = max(14, len(heading) + 2)
        sheet.append([_cell(sheet, heading) for heading in table.columns])
        for row in table.iter_rows():
            sheet.append([_cell(sheet, value) for value in row])
    workbook.save(path)


def check_fits(rows: int) -> None:
    if rows > MAX_ROWS:
        raise UsageError(f"{rows:,} rows do not fit in an Excel sheet ({MAX_ROWS:,}). Filter, or write CSV or parquet.")


def _cell(sheet: Any, value: Any) -> Any:
    is_inexact = isinstance(value, int) and abs(value) >= MAX_EXACT_NUMBER
    if not (is_inexact or isinstance(value, str | list | dict) or getattr(value, "tzinfo", None)):
        return value
    text = ILLEGAL_CHARACTERS_RE.sub(" ", str(value))
    if not text.startswith(("=", "#")):  # all that openpyxl would take for a formula or an error
        return text
    cell = WriteOnlyCell(sheet, text)
    cell.data_type = "s"
    return cell
