"""A user's list of organizations, from a frame or a file, and the way back to them with columns added."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, takewhile
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from bmfkit.core.errors import DataError, UsageError, note, warn
from bmfkit.core.layout import EIN_CELL
from bmfkit.formats.archive import Member
from bmfkit.formats.excel_writer import NO_EXTRAS, WorkbookExtras
from bmfkit.formats.header import Expected, normal_name
from bmfkit.formats.tables import SheetTable, TableMismatch, choose_tables, tables_of
from bmfkit.formats.write import write_table
from bmfkit.lists.headings import (
    EIN_HEADING,
    FIRST_ADDED,
    MATCHED_EIN,
    NAME_HEADING,
    ROLES,
    column_for,
    earlier_matches,
    ein_column,
    role_of,
)
from bmfkit.query.filters import normal_eins
from bmfkit.query.output import check_output, variable_labels
from bmfkit.workspace.paths import Workspace

SHEET = "bmf_sheet"
OUR_SHEETS = REVIEW_SHEET, RECORD_SHEET = "bmfkit review", "bmfkit record"


@dataclass(frozen=True)
class ColumnRequest:
    """The columns to find, by role: ein, name, street, city, state or zip."""

    named: Mapping[str, str | None]  # with None, it is known by its heading; with "", it is not used
    keys: Sequence[str] = ("ein",)  # a table needs one of these
    may_be_bare: bool = False  # a file can be one column of EINs, with no header

    @property
    def header(self) -> Expected:
        given = {normal_name(name) for role in self.keys if (name := self.named[role])}
        headings = {"ein": EIN_HEADING.pattern, "name": NAME_HEADING}
        pattern = "|".join(headings[role] for role in self.keys if self.named[role] is None)
        return Expected(given, re.compile(pattern) if pattern else None, EIN_CELL if "ein" in self.keys else None)

    def columns_in(self, table: pl.DataFrame) -> dict[str, str]:
        """The key's comes first. Raises NoFit if there is none."""
        found, misfits = {}, []
        for role, name in self.named.items():
            try:
                if name != "":
                    found[role] = ein_column(table, name) if role == "ein" else column_for(table, role, name, self.keys)
            except TableMismatch as misfit:
                if name:
                    raise
                misfits.append(misfit)
        if not any(role in found for role in self.keys):
            raise misfits[0] if misfits else UsageError(f"This needs a column for the {' or '.join(self.keys)}.")
        return found


@dataclass(frozen=True)
class UserList:
    table: Any  # a polars or pandas frame
    cells: pl.DataFrame  # as text, under each role that was found
    eins: pl.Series  # as 04-2104327; null where there is none
    matched: pl.DataFrame  # see `earlier_matches`
    parts: Sequence[SheetTable] = ()  # if it is from a file
    keys: Sequence[str] = ()  # the column of each that says what a row is

    @property
    def path(self) -> Path | None:
        return self.parts[0].member.path if self.parts else None

    def column(self, role: str) -> pl.Series:
        """All null if the table has none."""
        return self.cells.get_column(role, default=pl.repeat(None, len(self.eins), dtype=pl.String, eager=True))

    def only(self, kept: pl.Series) -> "UserList":
        """These rows, which no longer stand for a file."""
        table = self.table[kept.to_numpy()] if _is_pandas(self.table) else self.table.filter(kept)
        return UserList(table, self.cells.filter(kept), self.eins.filter(kept), self.matched.filter(kept))

    def without(self, columns: Collection[str]) -> "UserList":
        names = list(columns)
        return replace(self, table=self.table.drop(columns=names) if _is_pandas(self.table) else self.table.drop(names))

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
        return (
            bool(self.parts) and output.suffix.lower() == ".xlsx" and all(_is_headed_sheet(part) for part in self.parts)
        )

    def added_before(self, first: str, known: Collection[str]) -> dict[str, str]:
        """The columns that an earlier run added, with their own names: `first`, and the `known` ones after it."""
        found: dict[str, str] = {}
        of_frame = self.table.collect_schema() if isinstance(self.table, pl.LazyFrame) else self.table.columns
        for names in [part.rows.columns for part in self.parts] or [list(map(str, of_frame))]:
            own = [re.sub("(_bmf)+$", "", name) for name in names]
            for start in (at for at, name in enumerate(own) if name == first):
                if count := len(list(takewhile(known.__contains__, own[start + 1 :]))):
                    found |= dict(list(zip(names, own, strict=True))[start : start + count + 1])
        return found

    def extend_workbook(
        self, added: pl.DataFrame, earlier: Mapping[str, str], output: Path, remark: str, extras: WorkbookExtras
    ) -> pl.DataFrame:
        """Write a copy of the workbook, in which `added` takes the place of the `earlier` columns, or else follows."""
        from bmfkit.formats.excel_editor import Addition, extend_workbook

        theirs: pl.DataFrame = self.table.drop(earlier)
        added = _with_free_names(added, map(str.lower, theirs.columns))  # to an Excel table, EIN and ein are one name
        starts = accumulate((part.rows.height for part in self.parts), initial=0)
        additions = [
            Addition(part, key, for_cells(added).slice(start, part.rows.height), remark)
            for part, key, start in zip(self.parts, self.keys, starts, strict=False)
        ]
        extend_workbook(self.parts[0].member.path, output, additions, extras)
        return theirs.hstack(added)

    def with_columns(self, added: pl.DataFrame) -> Any:
        """The user's table, of the kind that they gave, with a row of `added` beside each of its own."""
        is_lazy = isinstance(self.table, pl.LazyFrame)
        theirs = self.table.collect() if is_lazy else self.table
        added = _with_free_names(added, theirs.columns)
        if (first := added.columns[0].removesuffix("_bmf")) in FIRST_ADDED and first in list(theirs.columns):
            warn(f"The table has {first} from an earlier run. Its columns were kept, and repeated names end in _bmf.")
        if _is_pandas(theirs):
            return _beside_pandas(theirs, added)
        return theirs.hstack(added).lazy() if is_lazy else theirs.hstack(added)


def _is_headed_sheet(part: SheetTable) -> bool:
    return part.member.kind == "xlsx" and part.header_number > 0


def for_cells(table: pl.DataFrame) -> pl.DataFrame:
    """Our own lists, as a person would write them in a cell."""
    lists = pl.selectors.starts_with("bmf_") & pl.selectors.by_dtype(pl.List(pl.String))
    return table.with_columns(lists.list.join(", ").replace("", None))


def read_list(source: Any, wanted: ColumnRequest, sheets: Sequence[str]) -> UserList:
    wanted = replace(wanted, named={role: None if name is None else str(name) for role, name in wanted.named.items()})
    if isinstance(source, str | PathLike):
        return _from_file(Path(source).expanduser(), wanted, sheets)
    if sheets:
        raise UsageError("Only a workbook has sheets. Give its path, or leave out `sheet`.")
    if _is_pandas(source):
        table = _as_text(source, wanted)
    elif isinstance(source, pl.DataFrame | pl.LazyFrame):
        table = source.lazy().collect()
        source = table.lazy() if isinstance(source, pl.LazyFrame) else table
    else:
        raise UsageError(f"Expected a polars or pandas frame, or a file, not {type(source).__name__}.")
    try:
        return UserList(source, *_cells_and_eins(table, wanted.columns_in(table)))
    except TableMismatch as misfit:
        raise misfit.error from None


def _cells_and_eins(table: pl.DataFrame, columns: Mapping[str, str]) -> tuple[pl.DataFrame, pl.Series, pl.DataFrame]:
    if list(columns) != ["ein"]:
        note(f"Read {', '.join(f'the {ROLES[role]} from {name!r}' for role, name in columns.items())}.")
    cells = pl.DataFrame({role: _cells_as_text(table[name]) for role, name in columns.items()})
    no_eins = pl.repeat(None, table.height, dtype=pl.String, eager=True).alias("ein")
    eins = normal_eins(table[columns["ein"]]) if "ein" in columns else no_eins
    matched = earlier_matches(table)
    return cells, eins.fill_null(matched["ein"]), matched


def _from_file(path: Path, wanted: ColumnRequest, sheets: Sequence[str]) -> UserList:
    with tables_of(path) as (found, read):
        found = [member for member in found if sheets or not str(member.inner).startswith(OUR_SHEETS)] or found
        choice = choose_tables(found, partial(_fitting, read, wanted, len(found) > 1 and not sheets), sheets)
    choice.tell()
    parts = [part for part, _ in choice.read.values()]
    keys = [next(iter(columns.values())) for _, columns in choice.read.values()]
    for part, key in zip(parts, keys, strict=True):
        part.tell()
        if f"{key} (2)" in part.rows.columns:
            warn(f"{part.member.name} has a second column named {key}, which was not used. Is another table beside it?")
    table = parts[0].rows
    if len(parts) > 1:
        label = _free_name(SHEET, {name for part in parts for name in part.rows.columns})
        table = _stacked([part.rows.select(pl.lit(part.member.inner).alias(label), pl.all()) for part in parts])
    each_cells, each_eins, each_matched = zip(
        *(_cells_and_eins(part.rows, columns) for part, columns in choice.read.values()), strict=True
    )
    cells = pl.concat(each_cells, how="diagonal")
    if len({columns["ein"] for _, columns in choice.read.values() if "ein" in columns}) > 1:
        table = table.with_columns(cells["ein"].alias(_free_name(MATCHED_EIN, set(table.columns))))  # one has them all
    return UserList(table, cells, pl.concat(each_eins), pl.concat(each_matched), parts, keys)


def _fitting(
    read: Callable[[Member, Expected], SheetTable], wanted: ColumnRequest, is_one_of_several: bool, member: Member
) -> tuple[SheetTable, dict[str, str]]:
    part = read(member, wanted.header)
    if wanted.may_be_bare and part.rows.width == 1 and not normal_eins(pl.Series(part.rows.columns)).has_nulls():
        cells = pl.concat([pl.Series(part.rows.columns), _cells_as_text(part.rows.to_series())])
        numbers = pl.concat([pl.Series([part.header_number]), part.numbers])
        part = replace(part, rows=cells.to_frame("ein"), numbers=numbers, header_number=0)
    columns = wanted.columns_in(part.rows)
    keys = {role: part.rows[columns[role]] for role in wanted.keys if role in columns}
    if uncomputed := [key.name for key in keys.values() if key.name in part.uncomputed]:
        raise DataError(part.describe_uncomputed(uncomputed))
    has_any = any((normal_eins(key) if role == "ein" else key).count() for role, key in keys.items())
    if is_one_of_several and not has_any:  # a page of notes may well mention the EIN
        role, key = next(iter(keys.items()))
        raise TableMismatch(
            f"no {ROLES[role]} in it", DataError(f"{member.name} has no {ROLES[role]} under {key.name}.")
        )
    return part, columns


def _first_text(part: SheetTable, key: str) -> pl.Series:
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


def _as_text(frame: Any, wanted: ColumnRequest) -> pl.DataFrame:
    """The pandas columns that may be wanted. They can mix types, so they cross over as text."""

    def convert(values: Any) -> pl.Series:
        if values.dtype == "float32":
            return pl.Series(values.to_numpy())
        cells = zip(values, values.isna(), strict=True)
        return pl.Series([None if is_blank else str(value) for value, is_blank in cells], dtype=pl.String)

    names, named = list(map(str, frame.columns)), set(filter(None, wanted.named.values()))
    needs_all = wanted.named.get("ein", "") is None or not named <= set(names)
    columns = ((str(name), values) for name, values in frame.items())
    return pl.DataFrame(
        {
            name: convert(each)
            for name, each in columns
            if needs_all or name in named or role_of(name) or name.startswith("bmf_")
        }
    )


def _beside_pandas(frame: Any, added: pl.DataFrame) -> Any:
    import pandas
    import pyarrow

    # Without these, one unmatched row would turn whole numbers into floats and flags into objects.
    nullable = {pyarrow.int32(): "Int32", pyarrow.int64(): "Int64", pyarrow.bool_(): "boolean"}
    dtypes = {arrow: pandas.api.types.pandas_dtype(name) for arrow, name in nullable.items()}
    return pandas.concat([frame, added.to_pandas(types_mapper=dtypes.get).set_axis(frame.index)], axis=1)


def check_destination(given: UserList, output: Path | None, workspace: Workspace) -> None:
    """Before the work, so that none is wasted."""
    if output and not isinstance(given.table, pl.DataFrame | pl.LazyFrame):
        raise UsageError("For a pandas frame, leave out `output`, and save the result with pandas.")
    if output:
        check_output(workspace, output, given.path)


def hand_back(
    given: UserList,
    added: pl.DataFrame,
    output: Path | None,
    workspace: Workspace,
    *,
    remark: str,
    verbatim: bool,
    earlier: Mapping[str, str] | None = None,
    extras: WorkbookExtras = NO_EXTRAS,
) -> Any:
    """The user's table with these columns, also written to any `output` that has passed `check_destination`."""
    if output and given.can_be_extended_as(output):
        return given.extend_workbook(added, earlier or {}, output, remark, extras)
    result = given.with_columns(added)
    if output:
        table = result.lazy().collect()
        table = table if output.suffix.lower() == ".parquet" else for_cells(table)
        write_table(table, output, verbatim=verbatim, labels=lambda: variable_labels(workspace), extras=extras)
    return result
