"""Choosing which of a file's tables to read, and reading a user's own tables whole.

A workbook or a zip can hold several tables. `choose_tables` reads those that fit the caller's purpose, and records why
it skipped the others, so that no table is skipped silently.
"""

import difflib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Generic, TypeVar

import polars as pl

from bmfkit.core.arguments import as_list, option
from bmfkit.core.errors import BmfError, DataError, UsageError, note, unknown_value, warn
from bmfkit.core.parquet import row_count, scan_file
from bmfkit.core.wording import counted, listed
from bmfkit.formats.archive import TableLocation, list_tables
from bmfkit.formats.cells import cell_as_text
from bmfkit.formats.csv_reader import LINE, OVERFLOW, CsvReader, EmptyTable
from bmfkit.formats.excel_reader import (
    RECALCULATE_ADVICE,
    WorkbookReader,
    cells_as_series,
    formulas_without_values,
    open_workbook,
    saved_value,
    used_columns,
)
from bmfkit.formats.header import SEARCHED_LINES, HeaderSpec, header_index, normal_name, unique_names

# The limits for a user's own table, which is held in memory.
MAX_ROWS = 5_000_000
MAX_CELLS = 400_000_000
MAX_SHEET_CELLS = 50_000_000  # lower, because each cell of a sheet is read as a Python object

T = TypeVar("T")


@dataclass(frozen=True)
class ReadOptions:
    """The user's instructions for reading a source. These fields are stored in JSON, so do not rename them."""

    sheets: list[str] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)  # maps a heading in the file to the field that it holds

    @classmethod
    def of(cls, sheet: str | Sequence[str] | None, columns: Mapping[str, str] | None) -> "ReadOptions":
        """Build the options from the `sheet` and `columns` arguments of a public call."""
        if not isinstance(columns or {}, Mapping):
            raise UsageError(f'{option("columns")} maps a heading to an IRS field, like {{"Tax ID": "EIN"}}.')
        return cls(as_list(sheet), dict(columns or {}))

    def __bool__(self) -> bool:
        return bool(self.sheets or self.columns)


class TableMismatch(BmfError):
    """A table holds something other than what the caller wants.

    If another table in the file fits, this one is skipped for the short `reason`. Otherwise the user gets `error`.
    """

    def __init__(self, reason: str, error: BmfError) -> None:
        super().__init__(reason)
        self.error = error


@dataclass(frozen=True)
class TableSelection(Generic[T]):
    """The tables of one file that were read, and the reason why each of the others was skipped."""

    read: Mapping[TableLocation, T]
    skipped: Mapping[TableLocation, str]

    def announce(self) -> None:
        """Tell the user which tables were read, if there was more than one to choose from."""
        names = [repr(location.inner) for location in self.read]
        path = next(iter(self.read)).path
        message = f"From {path.name}, read {listed(names, most=12)}."
        if self.skipped:
            warn(f"{message} Skipped {_describe_skipped(self.skipped)}.")
        elif len(names) > 1:
            note(message)


@dataclass(frozen=True)
class SheetTable:
    """One of a user's tables, in any format, with the place of each row and column in its file."""

    location: TableLocation
    rows: pl.DataFrame
    numbers: pl.Series  # the line number or sheet row of each row, counted from 1
    header_number: int = 0  # the same for the header, or 0 if the file has no header row
    positions: Sequence[int] = ()  # for a sheet, the position of each column, counted from 0
    #: For each column, the coordinates of any formulas that have no saved value. Those cells are null in `rows`.
    uncomputed: Mapping[str, Sequence[str]] = field(default_factory=dict)
    #: Other signs that the table may have been misread, as sentences for the user.
    problems: Sequence[str] = ()

    def warn_about_problems(self) -> None:
        """Warn the user. Call this only for a table that is going to be used."""
        for problem in self.problems:
            warn(f"{self.location.name}: {problem}")
        if self.uncomputed:
            warn(f"{self.describe_uncomputed(list(self.uncomputed))} Until then, they are read as blank.")

    def describe_uncomputed(self, columns: Sequence[str]) -> str:
        cells = [cell for name in columns for cell in self.uncomputed[name]]
        formulas = counted(len(cells), "formula")
        return (
            f"{self.location.name} has {formulas} with no saved value ({listed(cells, most=3)}). {RECALCULATE_ADVICE}"
        )


TableReader = Callable[[TableLocation, HeaderSpec], SheetTable]


def choose_tables(
    locations: Sequence[TableLocation], read: Callable[[TableLocation], T], sheets: Sequence[str] = ()
) -> TableSelection[T]:
    """Read the named sheets, which must all fit, or else every visible table that fits, of which there must be one.

    `read` raises TableMismatch for a table that does not fit. Empty tables are ignored unless they are named.
    """
    skipped = {}
    if sheets:
        candidates = list(dict.fromkeys(_find_sheet(locations, sheet) for sheet in sheets))
    else:
        candidates = [location for location in locations if not location.skip_reason]
        skipped = {location: location.skip_reason for location in locations if location.skip_reason}

    tables: dict[TableLocation, T] = {}
    mismatch_errors: list[BmfError] = []
    empty_errors: list[BmfError] = []
    for location in candidates:
        try:
            tables[location] = read(location)
        except EmptyTable as error:
            empty_errors.append(error)
        except TableMismatch as mismatch:
            skipped[location] = str(mismatch)
            mismatch_errors.append(mismatch.error)
    errors = mismatch_errors + empty_errors

    if sheets and errors:
        raise errors[0]
    if tables:
        return TableSelection(tables, skipped)
    if len(skipped) <= 1 and len(skipped) == len(mismatch_errors):  # there is no other table to suggest
        raise errors[0]
    summary = (
        f"No table in {locations[0].path.name} can be used: {_describe_skipped(skipped)}. "
        f"To read one of them, name it with {option('sheet')}."
    )
    if not errors:
        raise UsageError(summary)
    raise type(errors[0])(f"{summary} {errors[0]}")  # the type decides the exit code


def _describe_skipped(skipped: Mapping[TableLocation, str]) -> str:
    return listed((f"{location.inner!r} ({reason})" for location, reason in skipped.items()), most=12)


def _find_sheet(locations: Sequence[TableLocation], sheet: str) -> TableLocation:
    file_name = locations[0].path.name
    if locations[0].kind != "xlsx":
        raise UsageError(f"{file_name} is not a workbook, so it has no sheet {sheet!r}.")
    by_name = {str(location.inner).strip().casefold(): location for location in locations}
    if found := by_name.get(sheet.strip().casefold()):
        return found
    raise unknown_value(f"sheet of {file_name}:", sheet, (str(location.inner) for location in locations))


@contextmanager
def open_tables(path: Path) -> Iterator[tuple[list[TableLocation], TableReader]]:
    """Yield the tables in a user's file, and a function that reads any of them.

    The columns of a text file are read as text. Those of a parquet file or a workbook keep their types.
    """
    locations = list_tables(path)
    if locations[0].kind == "xlsx":
        with open_workbook(path) as workbook:
            yield locations, partial(_read_sheet, workbook)
    elif locations[0].kind == "parquet":
        yield locations, _read_parquet
    else:
        yield locations, _read_text


def read_table(path: Path, spec: HeaderSpec | None = None) -> pl.DataFrame:
    """Read a file that must hold exactly one table."""
    with open_tables(path) as (locations, read):
        selection = choose_tables(locations, lambda location: read(location, spec or HeaderSpec()))
    if len(selection.read) > 1:
        raise DataError(
            f"{path.name} holds {len(selection.read)} tables, but only one is expected. "
            "Save the table that you want in its own file."
        )
    [table] = selection.read.values()
    selection.announce()
    table.warn_about_problems()
    return table.rows


def _read_parquet(location: TableLocation, spec: HeaderSpec) -> SheetTable:
    try:
        table = scan_file(location.path)
        _check_size(location, row_count(location.path), len(table.collect_schema()))
        rows = table.collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise DataError(f"{location.name} is damaged or cut short ({error}). Get the file again.") from error
    return SheetTable(location, rows, numbers=pl.int_range(1, rows.height + 1, eager=True))


def _read_text(location: TableLocation, spec: HeaderSpec) -> SheetTable:
    reader = CsvReader(location, spec, lenient=True)
    *names, overflow_name = unique_names([*reader.header.names, ""])
    name_by_position = {str(position): name for position, name in enumerate(names)}

    schema = dict.fromkeys([*name_by_position, OVERFLOW], pl.String) | {LINE: pl.UInt32}
    batches = [pl.DataFrame(schema=schema)]  # a file with no rows yields no batches
    for batch in reader.batches(range(len(names))):
        batches.append(batch)
        _check_size(location, reader.lines_read, len(names))
    table = pl.concat(batches).with_columns(pl.col(pl.String).replace("", None))

    rows = table.select(pl.col(position).alias(name) for position, name in name_by_position.items())
    problems = _describe_doubtful_titles(reader.doubtful_title_lines())
    if long_lines := table.filter(pl.col(OVERFLOW).is_not_null())[LINE].to_list():
        rows = rows.with_columns(table[OVERFLOW].alias(overflow_name))
        problems.append(
            f"There are more cells than headings on line {listed(long_lines, most=5)}. "
            "The extra cells are in the last column."
        )
    return SheetTable(
        location, rows, numbers=table[LINE].cast(pl.Int64), header_number=reader.header.index + 1, problems=problems
    )


def _read_sheet(workbook: WorkbookReader, location: TableLocation, spec: HeaderSpec) -> SheetTable:
    rows = list(workbook.rows(str(location.inner)))
    if not rows:
        raise EmptyTable(f"{location.name} is empty: it has no header and no rows.")

    top = rows[:SEARCHED_LINES]
    top_positions = used_columns(top)
    top_cells = [[row.get(position) for position in top_positions] for _, row in top]
    index = header_index(top_cells, spec)
    titles = zip(top[:index], top_cells[:index], strict=True)
    doubtful_titles = [number for (number, _), cells in titles if spec.may_be_row(cells, top_cells[index])]

    header_number, header = rows[index]
    body = rows[index + 1 :]
    positions = used_columns(rows[index:])
    _check_size(location, len(body), len(positions), MAX_SHEET_CELLS)
    names = unique_names(cell_as_text(saved_value(header.get(position))) or "" for position in positions)

    columns = []
    uncomputed = {}
    for position, name in zip(positions, names, strict=True):
        cells = [row.get(position) for _, row in body]
        columns.append(cells_as_series(cells).alias(name))
        if formulas := formulas_without_values([header.get(position), *cells]):
            uncomputed[name] = formulas
    return SheetTable(
        location,
        pl.DataFrame(columns),
        numbers=pl.Series([number for number, _ in body], dtype=pl.Int64),
        header_number=header_number,
        positions=positions,
        uncomputed=uncomputed,
        problems=_describe_doubtful_titles(doubtful_titles),
    )


def _describe_doubtful_titles(numbers: Sequence[int]) -> list[str]:
    if not numbers:
        return []
    return [f"Row {listed(numbers, most=5)} is above the header, so it was treated as a title."]


def _check_size(location: TableLocation, rows: int, columns: int, max_cells: int = MAX_CELLS) -> None:
    if rows > MAX_ROWS or rows * columns > max_cells:
        raise DataError(
            f"{location.name} has at least {counted(rows, 'row')} of {counted(columns, 'column')}. The limit for a "
            f"table of your own is {MAX_ROWS:,} rows and {max_cells:,} cells. "
            "Split it, or keep only the columns you need."
        )


def read_named_tables(path: Path, columns: Mapping[str, Sequence[str]], noun: str) -> dict[str, pl.DataFrame]:
    """Read tables that are identified by name: the sheets of a workbook, or the CSV files in a folder.

    `columns` maps each known table name to that table's columns, and `noun` is what messages call such a table. A table
    with an unrelated name, such as Notes, is skipped with a warning. A name that looks like a typo is an error.
    """
    if not path.exists():
        raise UsageError(f"There is nothing at {path}. Give an .xlsx workbook or a folder of CSV files.")
    files = _named_csv_files(path, columns, noun) if path.is_dir() else [path]
    tables: dict[str, pl.DataFrame] = {}
    for file in files:
        with open_tables(file) as (locations, read):
            selection = choose_tables(locations, partial(_read_named_table, read, columns, noun))
        if selection.skipped:
            selection.announce()
        tables.update(selection.read.values())
    return tables


def _named_csv_files(folder: Path, columns: Mapping[str, Sequence[str]], noun: str) -> list[Path]:
    all_files = sorted(folder.glob("[!.]*.[cC][sS][vV]"))
    files = [file for file in all_files if _resembles_known_name(_table_name(file.name), columns)]
    if unrelated := [file.name for file in all_files if file not in files]:
        warn(f"In {folder}, skipped {listed(unrelated)}: no {noun} has such a name.")
    if not files:
        example = next(iter(columns))
        raise UsageError(f"{folder} holds no {noun}. Name each CSV file after its table, such as {example}.csv.")
    return files


def _read_named_table(
    read: TableReader, columns: Mapping[str, Sequence[str]], noun: str, location: TableLocation
) -> tuple[str, pl.DataFrame]:
    name = _table_name(location.inner or location.path.name)
    if name not in columns:
        error = unknown_value(noun, name, columns)
        if _resembles_known_name(name, columns):
            raise error
        raise TableMismatch(f"no {noun} has that name", error)
    table = read(location, HeaderSpec({normal_name(column) for column in columns[name]}))
    # A misread lookup table would change values in every month, so these are errors and not warnings.
    if table.uncomputed:
        raise DataError(table.describe_uncomputed(list(table.uncomputed)))
    if table.problems:
        raise DataError(f"{location.name}: {table.problems[0]}")
    return name, table.rows


def _table_name(file_or_sheet: str) -> str:
    stem = PurePosixPath(file_or_sheet).name.lower().removesuffix(".csv")
    return normal_name(stem).lower()


def _resembles_known_name(name: str, columns: Mapping[str, Sequence[str]]) -> bool:
    return bool(difflib.get_close_matches(name, columns, cutoff=0.8))
