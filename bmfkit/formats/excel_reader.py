"""Reading the cells of a workbook: .xlsx with openpyxl, and .xls and .ods with calamine.

For an .xlsx file, memory use depends on the filled cells, however far apart they are.
"""

import csv
import datetime as dt
import io
import re
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice, repeat
from pathlib import Path
from typing import Any, Literal, Protocol
from xml.etree.ElementTree import ParseError, iterparse
from zipfile import BadZipFile, ZipFile
from zlib import error as ZlibError

import polars as pl

from bmfkit.core.errors import BmfError, DataError
from bmfkit.formats.cells import cell_as_text
from bmfkit.formats.header import SEARCHED_LINES

OLD_EXCEL_MAGIC = b"\xd0\xcf\x11\xe0"  # starts an .xls file, and an .xlsx file that has a password
STRICT_NAMESPACE = b"http://purl.oclc.org/ooxml/"
ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
MAX_ODS_CELLS = 20_000_000
FORMULA_TAG = re.compile(rb"<(?:\w+:)?f[ >]")
RECALCULATE_ADVICE = "Open the workbook in Excel or LibreOffice and save it, which calculates the formulas."

#: A row's number, counted from 1, and the values of its filled cells by column position, counted from 0.
SheetRow = tuple[int, dict[int, Any]]


@dataclass(frozen=True)
class FormulaWithoutValue:
    """A formula cell that has no saved result, as is usual when a program wrote the workbook."""

    coordinate: str  # such as B2


class WorkbookReader(Protocol):
    """An open workbook in any format."""

    def sheets(self) -> list[tuple[str, bool]]:
        """Return the name of each sheet, and whether the sheet is hidden."""

    def rows(self, sheet: str) -> Iterator[SheetRow]:
        """Yield the rows that are not empty."""


@dataclass(frozen=True)
class CalamineReader:
    """An open .xls or .ods workbook."""

    workbook: Any

    def sheets(self) -> list[tuple[str, bool]]:
        from python_calamine import SheetTypeEnum, SheetVisibleEnum

        worksheets = [sheet for sheet in self.workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        return [(sheet.name, sheet.visible != SheetVisibleEnum.Visible) for sheet in worksheets]

    def rows(self, sheet: str) -> Iterator[SheetRow]:
        cells = self.workbook.get_sheet_by_name(sheet, load_merged_cells=False)
        if cells.start is None:  # an empty sheet
            return
        for number, values in enumerate(cells.iter_rows(), 1):
            row = {position: _as_openpyxl_value(value) for position, value in enumerate(values) if value != ""}
            if row:
                yield number, row


def _as_openpyxl_value(value: Any) -> Any:
    """Convert calamine's whole numbers and dates to openpyxl's types, so that every format gives the same columns."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if type(value) is dt.date:
        return dt.datetime.combine(value, dt.time())
    return value


@dataclass(frozen=True)
class XlsxReader:
    """An open .xlsx workbook. openpyxl reads either saved values or formulas, so the file may be opened twice."""

    values: Any
    formulas: Any  # None if the workbook has no formulas

    def sheets(self) -> list[tuple[str, bool]]:
        return [(sheet.title, sheet.sheet_state != "visible") for sheet in self.values.worksheets]

    def rows(self, sheet: str) -> Iterator[SheetRow]:
        from openpyxl.cell.read_only import EMPTY_CELL

        value_rows = _rows_of_cells(self.values[sheet])
        formula_rows = _rows_of_cells(self.formulas[sheet]) if self.formulas else repeat(())
        for number, (cells, formula_cells) in enumerate(zip(value_rows, formula_rows, strict=False), 1):
            row = {}
            for position, cell in enumerate(cells):
                if cell is EMPTY_CELL:
                    continue
                if cell.value not in (None, ""):
                    row[position] = cell.value
                    continue
                is_formula = formula_cells and formula_cells[position].data_type == "f"
                if is_formula and cell.data_type == "n":  # a formula whose saved result is "" has a text type
                    row[position] = FormulaWithoutValue(cell.coordinate)
            if row:
                yield number, row

    def formula_results(self, sheet: str) -> dict[str, Any]:
        """Return the formula cells by coordinate, each holding its saved result."""
        results = {}
        rows = zip(_rows_of_cells(self.values[sheet]), _rows_of_cells(self.formulas[sheet]), strict=True)
        for cells, formula_cells in rows:
            for cell, formula_cell in zip(cells, formula_cells, strict=True):
                if formula_cell.data_type == "f":
                    results[cell.coordinate] = cell
        return results


def _rows_of_cells(sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # some programs record a wrong size, which would hide rows
    rows = iter(sheet.rows)
    while True:
        # openpyxl warns that sparklines and the like "will be removed". Silence it, but not the caller, at each row.
        with warnings.catch_warnings(action="ignore"):
            row = next(rows, None)
        if row is None:
            return
        yield row


@contextmanager
def explaining_damage(path: Path) -> Iterator[None]:
    """Convert the many errors that openpyxl raises for a damaged workbook into a DataError."""
    try:
        yield
    except BmfError:
        raise
    except (BadZipFile, ZlibError, ParseError, KeyError, IndexError, TypeError, ValueError) as error:
        raise DataError(f"{path.name} is not a readable workbook ({error}). Save it again as .xlsx.") from error


def workbook_format(path: Path) -> Literal["xlsx", "xls", "ods"] | None:
    """Return the format of a workbook, judging by its content, or None for any other file."""
    with path.open("rb") as file:
        if file.read(4) == OLD_EXCEL_MAGIC:
            return "xls"
    with suppress(BadZipFile), ZipFile(path) as archive:
        names = archive.namelist()
        if "xl/workbook.xml" in names:
            return "xlsx"
        if "content.xml" in names and "META-INF/manifest.xml" in names:
            return "ods"
    return None


def open_workbook(path: Path) -> AbstractContextManager[WorkbookReader]:
    return open_xlsx(path) if workbook_format(path) == "xlsx" else _open_with_calamine(path)


@contextmanager
def _open_with_calamine(path: Path) -> Iterator[CalamineReader]:
    from python_calamine import CalamineError, CalamineWorkbook

    if workbook_format(path) == "ods":
        _check_ods_size(path)
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:  # the suffix can be wrong
            yield CalamineReader(workbook)
    except CalamineError as error:
        raise DataError(
            f"{path.name} is damaged, has a password, or is not a workbook ({error}). Save it as .xlsx or CSV."
        ) from error


def _check_ods_size(path: Path) -> None:
    """Refuse filled cells that are very far apart. calamine allocates all the cells between, or ends the process."""
    cells = 0
    rows = height = width = 0
    with explaining_damage(path), ZipFile(path) as archive, archive.open("content.xml") as content:
        for _, element in iterparse(content):
            if element.tag == f"{ODS_TABLE}table-row":
                rows += int(element.get(f"{ODS_TABLE}number-rows-repeated", 1))
                columns = 0
                for cell in element:
                    columns += int(cell.get(f"{ODS_TABLE}number-columns-repeated", 1))
                    if len(cell) or any(name.endswith(("value-type", "formula")) for name in cell.attrib):
                        height = rows
                        width = max(width, columns)
                element.clear()
            elif element.tag == f"{ODS_TABLE}table":
                cells += height * width
                rows = height = width = 0
    if cells > MAX_ODS_CELLS:
        raise DataError(f"{path.name} spans {cells:,} cells, over the limit of {MAX_ODS_CELLS:,}. Save it as .xlsx.")


@contextmanager
def open_xlsx(path: Path) -> Iterator[XlsxReader]:
    import openpyxl

    with ExitStack() as stack, explaining_damage(path):
        with ZipFile(path) as archive, archive.open("xl/workbook.xml") as part:
            if STRICT_NAMESPACE in part.read(4096):
                raise DataError(
                    f'{path.name} is a "Strict Open XML Spreadsheet", which bmfkit does not read. '
                    'In Excel, save it as "Excel Workbook (.xlsx)".'
                )

        def load(*, data_only: bool) -> Any:
            file = stack.enter_context(path.open("rb"))  # given a path, openpyxl would refuse a workbook named .csv
            with warnings.catch_warnings(action="ignore"):  # the warnings are about styles, which are not read
                workbook = openpyxl.load_workbook(file, read_only=True, data_only=data_only)
            return stack.enter_context(closing(workbook))

        values = load(data_only=True)
        formulas = load(data_only=False) if _has_formulas(path) else None
        yield XlsxReader(values, formulas)


def _has_formulas(path: Path) -> bool:
    """Search the raw XML for a formula. Asking openpyxl would double the time to read a workbook that has none."""
    with ZipFile(path) as archive:
        for name in archive.namelist():
            if not name.startswith("xl/worksheets/"):
                continue
            with archive.open(name) as file:
                overlap = b""  # a tag can be split between two chunks
                for chunk in iter(partial(file.read, 1 << 20), b""):
                    if FORMULA_TAG.search(overlap + chunk):
                        return True
                    overlap = chunk[-16:]
    return False


def sheet_as_csv(path: Path, sheet: str) -> Iterator[bytes]:
    """Yield a sheet as CSV text, with the columns that are used near the top, where the header is.

    Each empty row after the first filled one becomes a blank line, so that line numbers follow row numbers.
    """
    with open_workbook(path) as workbook:
        rows = workbook.rows(sheet)
        batch = list(islice(rows, SEARCHED_LINES))
        columns = used_columns(batch)
        previous_number = 0
        while batch:
            text = io.StringIO()
            writer = csv.writer(text)
            for number, row in batch:
                values = [row.get(position) for position in columns]
                if formulas := formulas_without_values(values):
                    raise DataError(
                        f"{path.name}/{sheet} has formulas with no saved value, as in {formulas[0]}. "
                        f"{RECALCULATE_ADVICE}"
                    )
                if previous_number:
                    text.write("\r\n" * (number - previous_number - 1))
                writer.writerow(map(cell_as_text, values))
                previous_number = number
            yield text.getvalue().encode()
            batch = list(islice(rows, 1000))


def used_columns(rows: list[SheetRow]) -> list[int]:
    """Return the positions of the columns that have a value in any of these rows."""
    return sorted({position for _, row in rows for position in row})


def formulas_without_values(cells: list[Any]) -> list[str]:
    """Return the coordinates of the cells that are formulas with no saved result."""
    return [cell.coordinate for cell in cells if isinstance(cell, FormulaWithoutValue)]


def saved_value(cell: Any) -> Any:
    return None if isinstance(cell, FormulaWithoutValue) else cell


def cells_as_series(cells: list[Any]) -> pl.Series:
    """Convert a column of cells. The column keeps its type if all its cells share one, and is text otherwise."""
    values = [saved_value(cell) for cell in cells]
    types = {type(value) for value in values if value is not None}
    overflows_int64 = int in types and any(isinstance(value, int) and abs(value) >= 2**63 for value in values)
    if not overflows_int64:
        if types == {int, float}:
            return pl.Series(values, dtype=pl.Float64)
        if types == {dt.datetime} and all(value is None or value.time() == dt.time() for value in values):
            return pl.Series(values).dt.date()  # Excel stores a date as midnight on that day
        if len(types) == 1:
            return pl.Series(values)
    return pl.Series([cell_as_text(value) for value in values], dtype=pl.String)
