"""A user's list of organizations, from a frame or a file, and the way back to them with columns added."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, dropwhile, takewhile
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from bmfkit.analysis.eins import EIN_HEADING, MATCH, SHEET, ein_column, normal_eins
from bmfkit.errors import DataError, UsageError, warn
from bmfkit.layout import EIN_CELL
from bmfkit.tables.choosing import NoFit, choose
from bmfkit.tables.headers import Expected, normal_name
from bmfkit.tables.reading import Part, parts_of
from bmfkit.tables.unpacking import Member


@dataclass(frozen=True)
class UserList:
    table: Any  # a polars or pandas frame
    given: pl.Series  # each row's EIN cell, as text
    eins: pl.Series  # the same as 04-2104327; null where it is none
    parts: Sequence[Part] = ()  # if it is from a file
    keys: Sequence[str] = ()  # the EIN column of each

    @property
    def path(self) -> Path | None:
        return self.parts[0].member.path if self.parts else None

    def places(self) -> pl.DataFrame:
        """Where each row is: its `sheet`, if there are several, and its `row` there, or in a frame from 1.

        For a file, `label` is the row's first text, which is most often its name.
        """
        if not self.parts:
            return pl.select(row=pl.int_range(1, len(self.eins) + 1))
        rows = pl.concat(
            pl.select(row=part.numbers).select(sheet=pl.lit(part.member.inner, pl.String), row="row")
            for part in self.parts
        )
        labels = pl.concat(_first_text(part, key) for part, key in zip(self.parts, self.keys, strict=True))
        return (rows if len(self.parts) > 1 else rows.drop("sheet")).with_columns(label=labels)

    def can_be_extended_as(self, output: Path) -> bool:
        return bool(self.parts) and self.parts[0].member.kind == "xlsx" and output.suffix.lower() == ".xlsx"

    def added_before(self, known: Collection[str]) -> dict[str, str]:
        """The columns that an earlier run added, with their own names: bmf_match, and the `known` ones after it."""
        ours = {MATCH: MATCH} | {name + suffix: name for name in known for suffix in ("", "_bmf")}
        since_match = (dropwhile(lambda name: name != MATCH, part.rows.columns) for part in self.parts)
        return {name: ours[name] for names in since_match for name in takewhile(ours.__contains__, names)}

    def extend_workbook(
        self, added: pl.DataFrame, earlier: Mapping[str, str], output: Path, remark: str
    ) -> pl.DataFrame:
        """Write a copy of the workbook, in which `added` takes the place of the `earlier` columns, or else follows."""
        from bmfkit.tables.sheet_extending import Addition, extend_workbook

        theirs: pl.DataFrame = self.table.drop(earlier)
        added = _with_free_names(added, map(str.lower, theirs.columns))  # to an Excel table, EIN and ein are one name
        starts = accumulate((part.rows.height for part in self.parts), initial=0)
        additions = [
            Addition(part, key, added.slice(start, part.rows.height), remark)
            for part, key, start in zip(self.parts, self.keys, starts, strict=False)
        ]
        extend_workbook(self.parts[0].member.path, output, additions)
        return theirs.hstack(added)

    def with_columns(self, added: pl.DataFrame) -> Any:
        """The user's table, of the kind that they gave, with a row of `added` beside each of its own."""
        is_lazy = isinstance(self.table, pl.LazyFrame)
        theirs = self.table.collect() if is_lazy else self.table
        added = _with_free_names(added, theirs.columns)
        if MATCH in list(theirs.columns):
            warn(f"The table has {MATCH} and its columns from an earlier run. They were kept, and today's end in _bmf.")
        if _is_pandas(theirs):
            return _beside_pandas(theirs, added)
        return theirs.hstack(added).lazy() if is_lazy else theirs.hstack(added)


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
    keys = [name for _, name in choice.read.values()]
    for part, key in zip(parts, keys, strict=True):
        part.tell()
        if f"{key} (2)" in part.rows.columns:
            warn(f"{part.member.name} has a second column named {key}, which was not used. Is another table beside it?")
    table = parts[0].rows
    if len(parts) > 1:
        label = _free_name(SHEET, {name for part in parts for name in part.rows.columns})
        table = _stacked([part.rows.select(pl.lit(part.member.inner).alias(label), pl.all()) for part in parts])
    given = pl.concat(map(_cells_as_text, columns))
    if len(set(keys)) > 1:  # so that one column has every row's, for whoever reads the result
        table = table.with_columns(given.alias(_free_name("bmf_ein", set(table.columns))))
    return UserList(table, given, pl.concat(map(normal_eins, columns)), parts, keys)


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


def _first_text(part: Part, key: str) -> pl.Series:
    texts = (column for column in part.rows if column.dtype == pl.String and column.name != key)
    return next(texts, pl.repeat(None, part.rows.height, dtype=pl.String, eager=True))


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


def _with_free_names(added: pl.DataFrame, theirs: Iterable[object]) -> pl.DataFrame:
    taken = set(map(str, theirs))
    return added.rename({name: _free_name(name, taken) for name in added.columns})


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
