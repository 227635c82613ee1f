"""A user's own tables, read whole and left as they are."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from bmfkit.errors import DataError, warn
from bmfkit.parquet import row_count, scan_file
from bmfkit.tables.choosing import choose
from bmfkit.tables.headers import SEARCHED_LINES, Expected, header_index, unique_names
from bmfkit.tables.records import LINE, REST, EmptyTable, Records
from bmfkit.tables.unpacking import Member, members
from bmfkit.wording import counted, listed

if TYPE_CHECKING:
    from bmfkit.tables.sheet_reading import Book

MAX_ROWS = 5_000_000
MAX_CELLS = 400_000_000
MAX_SHEET_CELLS = 50_000_000  # each is a Python object for a while


@dataclass(frozen=True)
class Part:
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
        from bmfkit.tables.sheet_reading import RECALCULATE

        cells = [cell for name in columns for cell in self.uncomputed[name]]
        found = counted(len(cells), "formula")
        return f"{self.member.name} has {found} with no saved value ({listed(cells, most=3)}). {RECALCULATE}"


@contextmanager
def parts_of(path: Path) -> Iterator[tuple[list[Member], Callable[[Member, Expected], Part]]]:
    """A file's tables, and a function to read any of them. Text gives text; parquet and xlsx keep their types."""
    found = members(path)
    if found[0].kind == "xlsx":
        from bmfkit.tables.sheet_reading import opened

        with opened(path) as book:
            yield found, partial(_sheet, book)
    else:
        yield found, _parquet if found[0].kind == "parquet" else _text


def read_table(path: Path, expected: Expected | None = None) -> pl.DataFrame:
    """A file that should hold one table."""
    with parts_of(path) as (found, read):
        choice = choose(found, lambda member: read(member, expected or Expected()))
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


def _parquet(member: Member, expected: Expected) -> Part:
    try:
        table = scan_file(member.path)
        _check_size(member, row_count(member.path), len(table.collect_schema()))
        rows = table.collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise DataError(f"{member.name} is damaged or cut short ({error}). Get the file again.") from error
    return Part(member, rows, pl.int_range(1, rows.height + 1, eager=True))


def _text(member: Member, expected: Expected) -> Part:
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
    return Part(member, rows, table[LINE].cast(pl.Int64), records.header.index + 1, doubts=doubts)


def _sheet(book: "Book", member: Member, expected: Expected) -> Part:
    from bmfkit.tables.sheet_reading import Uncomputed, as_series, as_text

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
    return Part(member, pl.DataFrame(series), numbers, header_number, columns, uncomputed, _above_header(above))


def _above_header(numbers: Sequence[int]) -> list[str]:
    return [f"Row {listed(numbers, most=5)} is above the header, so it was taken for a title."] if numbers else []
