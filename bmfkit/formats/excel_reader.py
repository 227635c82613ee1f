"""The cells of an Excel workbook. Memory follows the cells that hold something, however far apart they are."""

import csv
import datetime as dt
import io
import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice, repeat
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile
from zlib import error as ZlibError

import openpyxl
import polars as pl
from openpyxl.cell.read_only import EMPTY_CELL

from bmfkit.core.errors import BmfError, DataError
from bmfkit.formats.header import SEARCHED_LINES

FORMULA_TAG = re.compile(rb"<(?:\w+:)?f[ >]")
RECALCULATE = "Open it in Excel or LibreOffice and save it, which works them out."

Row = tuple[int, dict[int, Any]]  # its number, from 1, and its values by column, from 0


@dataclass(frozen=True)
class Uncomputed:
    """A formula whose value was never saved, as when a program wrote the workbook."""

    cell: str


@dataclass(frozen=True)
class Book:
    values: Any
    formulas: Any  # the same workbook, opened for its formulas; None if it has none

    def sheets(self) -> list[tuple[str, bool]]:
        """Each one's name, and whether it is hidden."""
        return [(sheet.title, sheet.sheet_state != "visible") for sheet in self.values.worksheets]

    def rows(self, name: str) -> Iterator[Row]:
        """Those that hold anything."""
        written = _cells(self.formulas[name]) if self.formulas else repeat(())
        for number, (cells, as_written) in enumerate(zip(_cells(self.values[name]), written, strict=False), 1):
            row = {}
            for at, cell in [each for each in enumerate(cells) if each[1] is not EMPTY_CELL]:
                if cell.value not in (None, ""):
                    row[at] = cell.value
                elif as_written and as_written[at].data_type == "f" and cell.data_type == "n":  # "" would be text
                    row[at] = Uncomputed(cell.coordinate)
            if row:
                yield number, row

    def saved_values(self, name: str) -> dict[str, Any]:
        """The cells that are formulas, by their place, with the values that were saved for them."""
        rows = zip(_cells(self.values[name]), _cells(self.formulas[name]), strict=True)
        pairs = (pair for cells, as_written in rows for pair in zip(cells, as_written, strict=True))
        return {cell.coordinate: cell for cell, as_written in pairs if as_written.data_type == "f"}


def _cells(sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # some programs record a wrong size, which would hide rows
    rows = iter(sheet.rows)
    while True:
        with warnings.catch_warnings(action="ignore"):  # that sparklines and the like "will be removed"
            row = next(rows, None)
        if row is None:
            return
        yield row


@contextmanager
def readable(path: Path) -> Iterator[None]:
    try:
        yield
    except (BadZipFile, ZlibError, ParseError, KeyError, IndexError, TypeError, ValueError) as error:
        if isinstance(error, BmfError):
            raise
        raise DataError(f"{path.name} is not a readable workbook ({error}). Save it again as .xlsx.") from error


@contextmanager
def opened(path: Path) -> Iterator[Book]:
    with ExitStack() as stack, readable(path):

        def load(*, values: bool) -> Any:
            file = stack.enter_context(path.open("rb"))  # by its name, openpyxl would refuse a workbook called .csv
            with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
                return stack.enter_context(closing(openpyxl.load_workbook(file, read_only=True, data_only=values)))

        yield Book(load(values=True), load(values=False) if _has_formulas(path) else None)


def _has_formulas(path: Path) -> bool:
    """Looking for them among the cells would double the time for a workbook that has none."""
    with ZipFile(path) as archive:
        for name in archive.namelist():
            if name.startswith("xl/worksheets/"):
                with archive.open(name) as part:
                    before = b""
                    for chunk in iter(partial(part.read, 1 << 20), b""):
                        if FORMULA_TAG.search(before + chunk):
                            return True
                        before = chunk[-16:]
    return False


def sheet_as_csv(path: Path, name: str) -> Iterator[bytes]:
    """The columns that are used near the top, where the header is. Lines keep the numbers of their rows."""
    with opened(path) as book:
        rows, line = book.rows(name), 0
        batch = list(islice(rows, SEARCHED_LINES))
        columns = sorted({at for _, row in batch for at in row})
        while batch:
            text = io.StringIO()
            writer = csv.writer(text)
            for number, row in batch:
                values = [row.get(at) for at in columns]
                for formula in (value for value in values if isinstance(value, Uncomputed)):
                    raise DataError(
                        f"{path.name}/{name} has formulas with no saved value, as in {formula.cell}. {RECALCULATE}"
                    )
                text.write("\r\n" * (number - line - 1) if line else "")
                writer.writerow(map(as_text, values))
                line = number
            yield text.getvalue().encode()
            batch = list(islice(rows, 1000))


def as_series(cells: list[Any]) -> pl.Series:
    """A column keeps its type if its cells share one, and is text otherwise."""
    values = [None if isinstance(cell, Uncomputed) else cell for cell in cells]
    types = {type(value) for value in values if value is not None}
    if int in types and any(isinstance(value, int) and abs(value) >= 2**63 for value in values):
        types.add(str)
    if types == {int, float}:
        return pl.Series(values, dtype=pl.Float64)
    if types == {dt.datetime} and all(value is None or value.time() == dt.time() for value in values):
        return pl.Series(values).dt.date()
    if len(types) == 1:
        return pl.Series(values)
    return pl.Series([as_text(value) or None for value in values], dtype=pl.String)


def as_text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if cell is None or isinstance(cell, Uncomputed) else str(cell)
