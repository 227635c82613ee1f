"""A user's list of organizations, from a frame or a file, and the way back to them with columns added."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from bmfkit.analysis.eins import EIN_HEADING, ein_column, normal_eins
from bmfkit.errors import DataError, UsageError
from bmfkit.layout import EIN_CELL
from bmfkit.tables.choosing import NoFit, choose
from bmfkit.tables.headers import Expected, normal_name
from bmfkit.tables.reading import Part, parts_of
from bmfkit.tables.unpacking import Member
from bmfkit.tables.writing import write_table

SHEET = "bmf_sheet"


@dataclass(frozen=True)
class UserList:
    table: Any  # a polars or pandas frame
    given: pl.Series  # each row's EIN cell, as text
    eins: pl.Series  # the same as 04-2104327; null where it is none
    parts: Sequence[Part] = ()  # if it is from a file

    @property
    def path(self) -> Path | None:
        return self.parts[0].member.path if self.parts else None

    def places(self) -> pl.DataFrame:
        """Where each row is: its `sheet`, if there are several, and its `row` there, or in a frame from 1."""
        if not self.parts:
            return pl.select(row=pl.int_range(1, len(self.eins) + 1))
        rows = pl.concat(
            pl.select(row=part.numbers).select(sheet=pl.lit(part.member.inner, pl.String), row="row")
            for part in self.parts
        )
        return rows if len(self.parts) > 1 else rows.drop("sheet")

    def can_be_extended_as(self, output: Path) -> bool:
        return bool(self.parts) and self.parts[0].member.kind == "xlsx" and output.suffix.lower() == ".xlsx"

    def with_columns(self, added: pl.DataFrame, output: Path | None, *, verbatim: bool) -> Any:
        """The user's table, of the kind that they gave, with a row of `added` beside each of its own."""
        is_lazy, is_pandas = isinstance(self.table, pl.LazyFrame), _is_pandas(self.table)
        theirs = self.table.collect() if is_lazy else self.table
        taken = {str(name).casefold() for name in theirs.columns}  # Excel's tables and SQL ignore case
        added = added.rename({name: _free_name(name, taken) for name in added.columns})
        result = _beside_pandas(theirs, added) if is_pandas else theirs.hstack(added)
        if output and self.path and self.can_be_extended_as(output):
            from bmfkit.tables.sheet_extending import extend_workbook

            starts = accumulate((part.rows.height for part in self.parts), initial=0)
            slices = [
                (part, added.slice(start, part.rows.height)) for part, start in zip(self.parts, starts, strict=False)
            ]
            extend_workbook(self.path, output, slices)
        elif output and is_pandas:
            raise UsageError("For a pandas frame, leave out `output`, and save the result with pandas.")
        elif output:
            write_table(result, output, verbatim=verbatim)
        return result.lazy() if is_lazy else result


def read_list(source: Any, on: str | None, sheets: Sequence[str], *, may_be_bare: bool = False) -> UserList:
    """`on` names the EIN column. A file that `may_be_bare` can be one column of EINs, with no header."""
    if isinstance(source, str | PathLike):
        return _from_file(Path(source).expanduser(), on, sheets, may_be_bare)
    if sheets:
        raise UsageError("Only a workbook has sheets. Give its path, or leave out `sheet`.")
    if _is_pandas(source):
        table = _as_text(source, on)
    elif isinstance(source, pl.DataFrame | pl.LazyFrame):
        table = source.lazy().collect()
        source = table.lazy() if isinstance(source, pl.LazyFrame) else table
    else:
        raise UsageError(f"Expected a polars or pandas frame, or a file, not {type(source).__name__}.")
    try:
        column = table[ein_column(table, None if on is None else str(on))]
    except NoFit as misfit:
        raise misfit.error from None
    return UserList(source, _cells_as_text(column), normal_eins(column))


def _from_file(path: Path, on: str | None, sheets: Sequence[str], may_be_bare: bool) -> UserList:
    expected = Expected({normal_name(on)}, None, EIN_CELL) if on else Expected((), EIN_HEADING, EIN_CELL)
    with parts_of(path) as (found, read):
        is_one_of_several = len(found) > 1 and not sheets
        choice = choose(found, partial(_fitting, read, expected, on, may_be_bare, is_one_of_several), sheets)
    choice.tell()
    parts, columns = (
        [part for part, _ in choice.read.values()],
        [part.rows[name] for part, name in choice.read.values()],
    )
    for part in parts:
        part.tell()
    table = parts[0].rows
    if len(parts) > 1:
        label = _free_name(SHEET, {name for part in parts for name in part.rows.columns})
        table = _stacked([part.rows.select(pl.lit(part.member.inner).alias(label), pl.all()) for part in parts])
    return UserList(table, pl.concat(map(_cells_as_text, columns)), pl.concat(map(normal_eins, columns)), parts)


def _fitting(
    read: Callable[[Member, Expected], Part],
    expected: Expected,
    on: str | None,
    may_be_bare: bool,
    is_one_of_several: bool,
    member: Member,
) -> tuple[Part, str]:
    part = read(member, expected)
    if may_be_bare and part.rows.width == 1 and not normal_eins(pl.Series(part.rows.columns)).has_nulls():
        cells = pl.concat([pl.Series(part.rows.columns), _cells_as_text(part.rows.to_series())])
        numbers = pl.concat([pl.Series([part.header_number]), part.numbers])
        part = replace(part, rows=cells.to_frame("ein"), numbers=numbers)
    name = ein_column(part.rows, on)
    if name in part.uncomputed:
        raise DataError(part.describe_uncomputed([name]))
    if is_one_of_several and not normal_eins(part.rows[name]).count():  # a page of notes may well mention the EIN
        raise NoFit("no EIN in it", DataError(f"{member.name} has no EIN under {name}."))
    return part, name


def _stacked(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """A column whose type differs between them is text, unless all are numbers."""
    types: dict[str, set[pl.DataType]] = {}
    for column in (column for table in tables for column in table if column.count()):
        types.setdefault(column.name, set()).add(column.dtype)
    mixed = {name for name, found in types.items() if len(found) > 1 and not all(each.is_numeric() for each in found)}
    return pl.concat(
        [
            pl.DataFrame([_cells_as_text(column) if column.name in mixed else column for column in table])
            for table in tables
        ],
        how="diagonal_relaxed",
    )


def _cells_as_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Duration, pl.Binary):
        return pl.Series(column.name, [None if value is None else str(value) for value in column], pl.String)
    text = column.cast(pl.String)
    return text.str.strip_suffix(".0") if column.dtype.is_float() else text


def _free_name(name: str, taken: set[str]) -> str:
    return _free_name(f"{name}_bmf", taken) if name in taken else name


def _is_pandas(frame: object) -> bool:
    return type(frame).__module__.startswith("pandas") and hasattr(frame, "columns")


def _as_text(frame: Any, on: str | None) -> pl.DataFrame:
    """The pandas columns that may hold the EIN. They can mix types, so they cross over as text."""

    def convert(values: Any) -> pl.Series:
        if values.dtype == "float32":
            return pl.Series(values.to_numpy())
        cells = zip(values, values.isna(), strict=True)
        return pl.Series([None if is_blank else str(value) for value, is_blank in cells], dtype=pl.String)

    return pl.DataFrame({str(name): convert(values) for name, values in frame.items() if on not in frame or name == on})


def _beside_pandas(frame: Any, added: pl.DataFrame) -> Any:
    import pandas
    import pyarrow

    # Without these, one unmatched row would turn whole numbers into floats and flags into objects.
    nullable = {pyarrow.int32(): "Int32", pyarrow.int64(): "Int64", pyarrow.bool_(): "boolean"}
    dtypes = {arrow: pandas.api.types.pandas_dtype(name) for arrow, name in nullable.items()}
    return pandas.concat([frame, added.to_pandas(types_mapper=dtypes.get).set_axis(frame.index)], axis=1)
