"""Reading a user's list of organizations from a polars frame, a pandas frame or a file."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from os import PathLike
from pathlib import Path
from typing import Any, Protocol

import polars as pl
from typing_extensions import TypeVar

from bmfkit.core.arguments import as_list, option
from bmfkit.core.errors import DataError, UsageError, note, warn
from bmfkit.core.layout import EIN_CELL
from bmfkit.formats.archive import TableLocation
from bmfkit.formats.cells import cell_as_text, column_as_text
from bmfkit.formats.header import HeaderSpec, normal_name
from bmfkit.formats.tables import SheetTable, TableMismatch, choose_tables, open_tables
from bmfkit.lists.headings import (
    EIN_HEADING,
    MATCH,
    MATCHED_EIN,
    NAME_HEADING,
    ROLE_LABELS,
    find_column,
    find_ein_column,
    role_of,
)
from bmfkit.query.fields import added_name
from bmfkit.query.records import normalize_eins
from bmfkit.workspace.paths import Workspace

#: Names each row's sheet, when several sheets are read.
SHEET_COLUMN = "bmf_sheet"
# The sheets that match and check add to a workbook. They are skipped when the workbook is read again.
REVIEW_SHEET = "bmfkit review"
RECORD_SHEET = "bmfkit record"


class Frame(Protocol):
    """A polars DataFrame, a polars LazyFrame or a pandas DataFrame. pandas is optional, so its type cannot be named."""

    @property
    def columns(self) -> object: ...


#: A call returns the kind of frame that it is given. Given a path or EINs, it returns the default.
FrameT = TypeVar("FrameT", bound=Frame, default=pl.DataFrame)


@dataclass(frozen=True)
class ColumnRequest:
    """The columns to look for in a list, by role: ein, name, street, city, state or zip."""

    #: The column that the user named for each role. None means to find it by its heading, and "" means to use none.
    named: Mapping[str, str | None]
    #: The roles that can identify an organization. A table must have at least one of them.
    keys: Sequence[str] = ("ein",)
    #: Whether a file may be a single column of EINs with no header.
    may_be_bare: bool = False

    @property
    def header(self) -> HeaderSpec:
        """What the file readers look for to locate the header row."""
        names = set()
        patterns = []
        for role in self.keys:
            name = self.named[role]
            if name is None:
                patterns.append(EIN_HEADING.pattern if role == "ein" else NAME_HEADING)
            elif name:
                names.add(normal_name(name))
        key_heading = re.compile("|".join(patterns)) if patterns else None
        key_value = EIN_CELL if "ein" in self.keys else None
        return HeaderSpec(names, key_heading, key_value)

    def find_columns(self, table: pl.DataFrame) -> dict[str, str]:
        """Map each role to its column, with a key first. Raise TableMismatch if the table has no key column."""
        columns = {}
        mismatches = []
        for role, name in self.named.items():
            if name == "":
                continue
            try:
                if role == "ein":
                    columns[role] = find_ein_column(table, name)
                else:
                    columns[role] = find_column(table, role, name, is_key=role in self.keys)
            except TableMismatch as mismatch:
                if name:
                    raise
                mismatches.append(mismatch)
        if any(role in columns for role in self.keys):
            return columns
        if mismatches:
            raise mismatches[0]
        raise UsageError(f"This needs a column for the {' or '.join(self.keys)}.")


@dataclass(frozen=True)
class UserList:
    """A user's table, and what bmfkit has read from each of its rows.

    bmfkit computes only on `cells`, `eins` and `earlier_match`. The user's table is set aside until the results are
    added to it, so its column names cannot collide with temporary ones.
    """

    table: Any  # a polars or pandas frame
    cells: pl.DataFrame  # as text, with a column for each role that was found
    eins: pl.Series  # formatted like 04-2104327, or null
    earlier_match: pl.DataFrame  # see `_read_earlier_match`
    sheets: Sequence[SheetTable] = ()  # the tables that were read, if the list came from a file
    key_columns: Sequence[str] = ()  # for each sheet, the column that identifies the organization

    @property
    def path(self) -> Path | None:
        return self.sheets[0].location.path if self.sheets else None

    def column(self, role: str) -> pl.Series:
        """Return the cells of one role, or nulls if the list has no such column."""
        return self.cells.get_column(role, default=_nulls(len(self.eins)))

    def filter(self, keep: pl.Series) -> "UserList":
        """Keep some rows. The result has no `sheets`, because its rows no longer line up with the file."""
        table = self.table[keep.to_numpy()] if is_pandas(self.table) else self.table.filter(keep)
        return UserList(table, self.cells.filter(keep), self.eins.filter(keep), self.earlier_match.filter(keep))

    def drop(self, columns: Collection[str]) -> "UserList":
        """Remove columns from the user's table."""
        names = list(columns)
        table = self.table.drop(columns=names) if is_pandas(self.table) else self.table.drop(names)
        return replace(self, table=table)

    def locate_rows(self) -> pl.DataFrame:
        """Return where the user can find each row.

        `row` is the row's number in its sheet or file, or its position in a frame, from 1. A list from a file also
        gets `label`, the row's first text cell, which is usually a name. A list from several sheets also gets `sheet`.
        """
        if not self.sheets:
            return pl.select(row=pl.int_range(1, len(self.eins) + 1))
        tables = []
        for sheet, key in zip(self.sheets, self.key_columns, strict=True):
            table = pl.DataFrame({"row": sheet.numbers, "label": _first_text_column(sheet, key)})
            tables.append(table.select(pl.lit(sheet.location.inner, pl.String).alias("sheet"), "row", "label"))
        locations = pl.concat(tables)
        return locations if len(self.sheets) > 1 else locations.drop("sheet")

    def find_added_columns(self, first: str, others: Collection[str]) -> dict[str, str]:
        """Find the columns that an earlier run added: `first`, and the run of one or more `others` that follows it.

        The result maps each column's name in the list to its original name, without any `_bmf` suffix.
        """
        added: dict[str, str] = {}
        for names in self._headers():
            originals = [re.sub("(_bmf)+$", "", name) for name in names]
            for start, original in enumerate(originals):
                if original != first:
                    continue
                following = list(takewhile(lambda name: name in others, originals[start + 1 :]))
                if following:
                    added.update(zip(names[start:], [first, *following], strict=False))
        return added

    def _headers(self) -> list[list[str]]:
        if self.sheets:
            return [sheet.rows.columns for sheet in self.sheets]
        if isinstance(self.table, pl.LazyFrame):
            return [self.table.collect_schema().names()]
        return [[str(name) for name in self.table.columns]]


def read_list(source: Any, request: ColumnRequest, sheet: str | Sequence[str] | None, workspace: Workspace) -> UserList:
    """Read a list from a frame or a path. `sheet` names the sheets to read from a workbook."""
    # A pandas column can be named by a number.
    named = {role: None if name is None else str(name) for role, name in request.named.items()}
    request = replace(request, named=named)
    sheet_names = as_list(sheet)
    if isinstance(source, str | PathLike):
        return _read_file(Path(source).expanduser(), request, sheet_names)
    if sheet_names:
        raise UsageError(f"Only a workbook has sheets. Give the workbook's path, or leave out {option('sheet')}.")
    if is_pandas(source):
        table = _convert_pandas(source, request)
    elif isinstance(source, pl.DataFrame):
        table = source
    elif isinstance(source, pl.LazyFrame):
        table = source.collect()
        source = table.lazy()  # running the user's query again could give the rows in another order
    else:
        raise UsageError(f"Expected a polars or pandas frame, or a file, not {type(source).__name__}.")
    try:
        columns = request.find_columns(table)
    except TableMismatch as mismatch:
        raise mismatch.error from None
    return replace(_read_table(table, columns), table=source)


def is_pandas(frame: object) -> bool:
    """Test for a pandas DataFrame without importing pandas."""
    return type(frame).__module__.startswith("pandas") and hasattr(frame, "columns")


def _read_table(table: pl.DataFrame, columns: Mapping[str, str]) -> UserList:
    """Read the cells of each role from one table. A row with no EIN gets the EIN from an earlier `match`, if any."""
    if list(columns) != ["ein"]:
        sources = [f"the {ROLE_LABELS[role]} from {name!r}" for role, name in columns.items()]
        note(f"Read {', '.join(sources)}.")
    cells = pl.DataFrame({role: column_as_text(table[name]) for role, name in columns.items()})
    eins = normalize_eins(table[columns["ein"]]) if "ein" in columns else _nulls(table.height).alias("ein")
    earlier_match = _read_earlier_match(table)
    has_no_own_ein = eins.is_null() | (columns.get("ein") == MATCHED_EIN and MATCH in table)
    earlier_match = earlier_match.with_columns(is_used=has_no_own_ein)
    return UserList(table, cells, eins.fill_null(earlier_match["current"]), earlier_match)


def _read_earlier_match(table: pl.DataFrame) -> pl.DataFrame:
    """Read the EIN that an earlier `match` had `written` in each row, and the `current` one in that cell.

    The two differ where a person has typed an EIN or has cleared one. `_read_table` adds `is_used`, which is true
    where the row has no EIN of its own, so that the cell counts.
    """
    nulls = _nulls(table.height)
    if MATCH not in table or MATCHED_EIN not in table:
        return pl.DataFrame({"written": nulls, "current": nulls})
    # The candidates are a list in a frame and are joined by commas in a file. The best one comes first.
    candidates = table.get_column("bmf_candidates", default=nulls)
    best = pl.Series([str(cell) for cell in candidates.to_list()], dtype=pl.String).str.extract("([0-9]{2}-[0-9]{7})")
    is_matched = column_as_text(table[MATCH]) == "matched"
    return pl.select(written=pl.when(is_matched).then(best), current=normalize_eins(table[MATCHED_EIN]))


def _read_file(path: Path, request: ColumnRequest, sheet_names: Sequence[str]) -> UserList:
    """Read the named sheets of a file, or else every table in it that has a key column, as one list."""
    with open_tables(path) as (locations, read):
        if not sheet_names:
            own_locations = [each for each in locations if not str(each.inner).startswith((REVIEW_SHEET, RECORD_SHEET))]
            locations = own_locations or locations
        read_sheet = partial(_read_sheet, read, request, skip_if_blank=len(locations) > 1 and not sheet_names)
        selection = choose_tables(locations, read_sheet, sheet_names)
    selection.announce()

    sheets = []
    key_columns = []
    ein_columns = set()
    lists = []
    for sheet, columns in selection.read.values():
        key = next(iter(columns.values()))
        sheet.warn_about_problems()
        if f"{key} (2)" in sheet.rows.columns:
            name = sheet.location.name
            warn(f"{name} has a second column named {key}, which was not used. Is another table beside it?")
        sheets.append(sheet)
        key_columns.append(key)
        if "ein" in columns:
            ein_columns.add(columns["ein"])
        lists.append(_read_table(sheet.rows, columns))

    table = _stack_sheets(sheets)
    cells = pl.concat([each.cells for each in lists], how="diagonal")
    if len(ein_columns) > 1:  # the sheets head their EINs differently, so add one column that has them all
        table = table.with_columns(cells["ein"].alias(added_name(MATCHED_EIN, table.columns)))
    eins = pl.concat([each.eins for each in lists])
    earlier_match = pl.concat([each.earlier_match for each in lists])
    return UserList(table, cells, eins, earlier_match, sheets, key_columns)


def _read_sheet(
    read: Callable[[TableLocation, HeaderSpec], SheetTable],
    request: ColumnRequest,
    location: TableLocation,
    *,
    skip_if_blank: bool,
) -> tuple[SheetTable, dict[str, str]]:
    """Read one table of a file, and find the column of each role. Raise TableMismatch if it is not a list."""
    sheet = read(location, request.header)
    if request.may_be_bare and sheet.rows.width == 1 and not normalize_eins(pl.Series(sheet.rows.columns)).has_nulls():
        sheet = _read_header_as_data(sheet)
    columns = request.find_columns(sheet.rows)
    keys = {role: sheet.rows[columns[role]] for role in request.keys if role in columns}
    uncomputed = [key.name for key in keys.values() if key.name in sheet.uncomputed]
    if uncomputed:
        raise DataError(sheet.describe_uncomputed(uncomputed))
    # A sheet of notes can mention "EIN" in a cell that looks like a heading.
    if skip_if_blank and not any(_has_values(role, key) for role, key in keys.items()):
        role, key = next(iter(keys.items()))
        label = ROLE_LABELS[role]
        raise TableMismatch(f"no {label} in it", DataError(f"{location.name} has no {label} under {key.name}."))
    return sheet, columns


def _has_values(role: str, column: pl.Series) -> bool:
    values = normalize_eins(column) if role == "ein" else column
    return values.count() > 0


def _read_header_as_data(sheet: SheetTable) -> SheetTable:
    """Fix a single column of EINs whose first EIN was taken for the header."""
    cells = pl.concat([pl.Series(sheet.rows.columns), column_as_text(sheet.rows.to_series())])
    numbers = pl.concat([pl.Series([sheet.header_number]), sheet.numbers])
    return replace(sheet, rows=cells.to_frame("ein"), numbers=numbers, header_number=0)


def _stack_sheets(sheets: Sequence[SheetTable]) -> pl.DataFrame:
    """Concatenate the sheets. A column whose type differs between sheets becomes text, unless it is always numeric."""
    if len(sheets) == 1:
        return sheets[0].rows
    types = defaultdict(set)
    for sheet in sheets:
        for column in sheet.rows:
            if column.count():
                types[column.name].add(column.dtype)
    mixed = {name for name, dtypes in types.items() if len(dtypes) > 1 and not all(t.is_numeric() for t in dtypes)}

    sheet_column = added_name(SHEET_COLUMN, {name for sheet in sheets for name in sheet.rows.columns})
    tables = []
    for sheet in sheets:
        table = pl.DataFrame([column_as_text(column) if column.name in mixed else column for column in sheet.rows])
        tables.append(table.select(pl.lit(sheet.location.inner).alias(sheet_column), pl.all()))
    return pl.concat(tables, how="diagonal_relaxed")


def _first_text_column(sheet: SheetTable, key: str) -> pl.Series:
    for column in sheet.rows:
        if column.dtype == pl.String and column.name != key:
            return column
    return _nulls(sheet.rows.height)


def _convert_pandas(frame: Any, request: ColumnRequest) -> pl.DataFrame:
    """Convert the columns of a pandas frame that bmfkit may read. Converting the others would waste time."""
    named = {name for name in request.named.values() if name}
    # Any column may hold the EINs, and the error for an unknown column lists every column.
    must_find_ein = "ein" in request.named and request.named["ein"] is None
    has_unknown_name = not named <= {str(label) for label in frame.columns}
    columns = {}
    for label, values in frame.items():
        name = str(label)
        if must_find_ein or has_unknown_name or name in named or role_of(name) or name.startswith("bmf_"):
            columns[name] = _convert_pandas_column(values)
    return pl.DataFrame(columns)


def _convert_pandas_column(values: Any) -> pl.Series:
    """Convert a pandas column to text, because it can mix types."""
    if values.dtype == "float32":  # too imprecise for an EIN, which `normal_eins` can tell only from the type
        return pl.Series(values.to_numpy())
    cells = [None if is_missing else cell_as_text(cell) for cell, is_missing in zip(values, values.isna(), strict=True)]
    return pl.Series(cells, dtype=pl.String)


def _nulls(length: int) -> pl.Series:
    return pl.repeat(None, length, dtype=pl.String, eager=True)
