"""Tables that go by name: the sheets of a workbook, or the CSV files in a folder."""

import difflib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Generic, TypeVar

import polars as pl

from bmfkit.core.arguments import as_list
from bmfkit.core.errors import BmfError, DataError, UsageError, note, unknown_value, warn
from bmfkit.core.parquet import row_count, scan_file
from bmfkit.core.wording import counted, listed
from bmfkit.formats.archive import Member, members
from bmfkit.formats.csv_reader import LINE, REST, EmptyTable, Records
from bmfkit.formats.header import SEARCHED_LINES, Expected, header_index, normal_name, unique_names

# What a user says about a source that bmfkit cannot tell.


@dataclass(frozen=True)
class ReadOptions:
    sheets: list[str] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)  # a heading in the file, and the field that it holds

    @classmethod
    def of(cls, sheet: str | Sequence[str] | None, columns: Mapping[str, str] | None) -> "ReadOptions":
        return cls(as_list(sheet), dict(columns or {}))

    def __bool__(self) -> bool:
        return bool(self.sheets or self.columns)


# Which of a file's tables are read, where it has several sheets or packed files. None is passed over in silence.


T = TypeVar("T")


class TableMismatch(BmfError):
    """A table is of something else. Alone, that is the `error`; among others that fit, it is passed over."""

    def __init__(self, reason: str, error: BmfError) -> None:
        super().__init__(reason)
        self.error = error


@dataclass(frozen=True)
class Choice(Generic[T]):
    read: Mapping[Member, T]
    passed_over: Mapping[Member, str]  # with the reason

    def tell(self) -> None:
        names = [repr(member.inner) for member in self.read]
        message = f"From {next(iter(self.read)).path.name}, read {listed(names, most=12)}."
        if self.passed_over:
            warn(f"{message} Passed over {_reasons(self.passed_over)}.")
        elif len(names) > 1:
            note(message)


def choose_tables(members: Sequence[Member], read: Callable[[Member], T], sheets: Sequence[str] = ()) -> Choice[T]:
    """Read the sheets that are asked for, or else every visible table that fits. `read` raises NoFit for the others."""
    asked = [_named(members, sheet) for sheet in sheets]
    found: dict[Member, T] = {}
    passed_over = {} if asked else {member: member.obstacle for member in members if member.obstacle}
    misfits: list[BmfError] = []
    empties: list[BmfError] = []
    for member in dict.fromkeys(asked) or [member for member in members if not member.obstacle]:
        try:
            found[member] = read(member)
        except EmptyTable as error:
            empties.append(error)
        except TableMismatch as misfit:
            passed_over[member] = str(misfit)
            misfits.append(misfit.error)
    errors = [*misfits, *empties]
    if found and not (asked and errors):
        return Choice(found, passed_over)
    if asked or len(passed_over) == len(misfits) <= 1:
        raise errors[0]
    summary = f"Nothing in {members[0].path.name} fits: {_reasons(passed_over)}. To read one of them, give --sheet."
    raise type(errors[0])(f"{summary} {errors[0]}") if errors else UsageError(summary)


def _reasons(passed_over: Mapping[Member, str]) -> str:
    return listed((f"{member.inner!r} ({reason})" for member, reason in passed_over.items()), most=12)


def _named(members: Sequence[Member], sheet: str) -> Member:
    if members[0].kind != "xlsx":
        raise UsageError(f"{members[0].path.name} is not a workbook, so it has no sheet {sheet!r}.")
    by_name = {str(member.inner).strip().casefold(): member for member in members}
    if member := by_name.get(sheet.strip().casefold()):
        return member
    raise unknown_value(f"sheet of {members[0].path.name}:", sheet, (str(member.inner) for member in members))


# A user's own tables, read whole and left as they are.


if TYPE_CHECKING:
    from bmfkit.formats.excel_reader import Book

MAX_ROWS = 5_000_000
MAX_CELLS = 400_000_000
MAX_SHEET_CELLS = 50_000_000  # each is a Python object for a while


@dataclass(frozen=True)
class SheetTable:
    """One table of a file, and where in it each row is."""

    member: Member
    rows: pl.DataFrame
    numbers: pl.Series  # of the lines, or the sheet's rows
    header_number: int = 0
    columns: Sequence[int] = ()  # in a sheet, the place of each, from 0
    #: The cells of each column that are formulas with no saved value, and so null here.
    uncomputed: Mapping[str, Sequence[str]] = field(default_factory=dict)
    #: What else the user should hear, if the table is used.
    doubts: Sequence[str] = ()

    def tell(self) -> None:
        for doubt in self.doubts:
            warn(f"{self.member.name}: {doubt}")
        if self.uncomputed:
            warn(f"{self.describe_uncomputed(list(self.uncomputed))} Until then, they are read as blank.")

    def describe_uncomputed(self, columns: Sequence[str]) -> str:
        from bmfkit.formats.excel_reader import RECALCULATE

        cells = [cell for name in columns for cell in self.uncomputed[name]]
        found = counted(len(cells), "formula")
        return f"{self.member.name} has {found} with no saved value ({listed(cells, most=3)}). {RECALCULATE}"


@contextmanager
def tables_of(path: Path) -> Iterator[tuple[list[Member], Callable[[Member, Expected], SheetTable]]]:
    """A file's tables, and a function to read any of them. Text gives text; parquet and xlsx keep their types."""
    found = members(path)
    if found[0].kind == "xlsx":
        from bmfkit.formats.excel_reader import opened

        with opened(path) as book:
            yield found, partial(_sheet, book)
    else:
        yield found, _parquet if found[0].kind == "parquet" else _text


def read_table(path: Path, expected: Expected | None = None) -> pl.DataFrame:
    """A file that should hold one table."""
    with tables_of(path) as (found, read):
        choice = choose_tables(found, lambda member: read(member, expected or Expected()))
    part, *others = choice.read.values()
    if others:
        raise DataError(
            f"{path.name} holds {len(others) + 1} tables, where one is wanted. Save it in a file of its own."
        )
    choice.tell()
    part.tell()
    return part.rows


def _check_size(member: Member, rows: int, columns: int, most_cells: int = MAX_CELLS) -> None:
    if rows > MAX_ROWS or rows * columns > most_cells:
        raise DataError(
            f"{member.name} has at least {counted(rows, 'row')} of {counted(columns, 'column')}. The limit for a table "
            f"of your own is {MAX_ROWS:,} rows and {most_cells:,} cells. Split it, or keep only the columns you need."
        )


def _parquet(member: Member, expected: Expected) -> SheetTable:
    try:
        table = scan_file(member.path)
        _check_size(member, row_count(member.path), len(table.collect_schema()))
        rows = table.collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise DataError(f"{member.name} is damaged or cut short ({error}). Get the file again.") from error
    return SheetTable(member, rows, pl.int_range(1, rows.height + 1, eager=True))


def _text(member: Member, expected: Expected) -> SheetTable:
    records = Records(member, expected, lenient=True)
    *names, rest = unique_names([*records.header.names, ""])
    positions = list(map(str, range(len(names))))
    batches = [pl.DataFrame(schema=dict.fromkeys([*positions, REST], pl.String) | {LINE: pl.UInt32})]
    for batch in records.batches(range(len(names))):
        batches.append(batch)
        _check_size(member, records.lines_read, len(names))
    table = pl.concat(batches).with_columns(pl.col(pl.String).replace("", None))
    doubts = _above_header(records.keyed_lines_above())
    if too_long := table.filter(pl.col(REST).is_not_null())[LINE].to_list():
        doubts.append(f"More cells than headings on line {listed(too_long, most=5)}. The rest are in a last column.")
    rows = table.select(*(pl.col(at).alias(name) for at, name in zip(positions, names, strict=True)))
    rows = rows.with_columns(table[REST].alias(rest)) if too_long else rows
    return SheetTable(member, rows, table[LINE].cast(pl.Int64), records.header.index + 1, doubts=doubts)


def _sheet(book: "Book", member: Member, expected: Expected) -> SheetTable:
    from bmfkit.formats.excel_reader import Uncomputed, as_series, as_text

    if not (found := list(book.rows(str(member.inner)))):
        raise EmptyTable(f"{member.name} is empty: it has no header and no rows.")
    top = found[:SEARCHED_LINES]
    near_top = sorted({at for _, row in top for at in row})
    top_cells = [[row.get(at) for at in near_top] for _, row in top]
    index = header_index(top_cells, expected)
    (header_number, header), *body = found[index:]
    columns = sorted({at for _, row in found[index:] for at in row})
    _check_size(member, len(body), len(columns), MAX_SHEET_CELLS)
    series, uncomputed = [], {}
    for at, name in zip(columns, unique_names(as_text(header.get(at)) for at in columns), strict=True):
        cells = [row.get(at) for _, row in body]
        series.append(as_series(cells).alias(name))
        if formulas := [cell.cell for cell in (header.get(at), *cells) if isinstance(cell, Uncomputed)]:
            uncomputed[name] = formulas
    above = [number for (number, _), cells in zip(top[:index], top_cells, strict=False) if expected.keys_in(cells)]
    numbers = pl.Series([number for number, _ in body], dtype=pl.Int64)
    return SheetTable(member, pl.DataFrame(series), numbers, header_number, columns, uncomputed, _above_header(above))


def _above_header(numbers: Sequence[int]) -> list[str]:
    return [f"Row {listed(numbers, most=5)} is above the header, so it was taken for a title."] if numbers else []


Columns = Mapping[str, Sequence[str]]  # of each table, by its name


def read_named(path: Path, columns: Columns, what: str) -> dict[str, pl.DataFrame]:
    """Any with another name, such as Notes, is passed over with a warning, unless the name looks like a slip."""
    if not path.exists():
        raise UsageError(f"There is nothing at {path}. Give an .xlsx workbook or a folder of CSV files.")
    files = sorted(path.glob("[!.]*.[cC][sS][vV]")) if path.is_dir() else [path]
    if path.is_dir() and (others := [file for file in files if not _is_meant(_name_of(file.name), columns)]):
        warn(f"In {path}, passed over {listed(file.name for file in others)}: no {what} has such a name.")
        files = [file for file in files if file not in others]
    if not files:
        raise UsageError(
            f"{path} holds no {what}. Name each CSV file after its table, such as {next(iter(columns))}.csv."
        )
    tables: dict[str, pl.DataFrame] = {}
    for file in files:
        with tables_of(file) as (found, read):
            choice = choose_tables(found, partial(_read, read, columns, what))
        if choice.passed_over:
            choice.tell()
        tables |= dict(choice.read.values())
    return tables


def _name_of(name: str) -> str:
    return normal_name(PurePosixPath(name).name.lower().removesuffix(".csv")).lower()


def _is_meant(name: str, columns: Columns) -> bool:
    return bool(difflib.get_close_matches(name, columns, cutoff=0.8))


def _read(
    read: Callable[[Member, Expected], SheetTable], columns: Columns, what: str, member: Member
) -> tuple[str, pl.DataFrame]:
    name = _name_of(member.inner or member.path.name)
    if name not in columns:
        error = unknown_value(what, name, columns)
        raise error if _is_meant(name, columns) else TableMismatch(f"no {what} has that name", error)
    part = read(member, Expected(set(map(normal_name, columns[name]))))
    if part.uncomputed or part.doubts:  # it would change values in every month, so it must be right
        raise DataError(
            part.describe_uncomputed(list(part.uncomputed)) if part.uncomputed else f"{member.name}: {part.doubts[0]}"
        )
    return name, part.rows
