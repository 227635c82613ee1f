"""Reading a user's list of organizations from a frame, a file or plain Python values."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, Protocol

import polars as pl
from typing_extensions import TypeVar

from bmfkit.core.arguments import as_list, option
from bmfkit.core.errors import DataError, UsageError, note, warn
from bmfkit.core.layout import EIN_CELL
from bmfkit.core.wording import listed
from bmfkit.formats.archive import TableLocation
from bmfkit.formats.cells import cell_as_text, column_as_text
from bmfkit.formats.header import Cells, HeaderSpec, normal_name
from bmfkit.formats.tables import SheetTable, TableMismatch, choose_tables, open_tables
from bmfkit.lists.edits import EDIT_COLUMNS, read_earlier_match
from bmfkit.lists.evidence import EIN_HEADING, NAME_HEADING, Column, is_data_row, is_first_of_list
from bmfkit.lists.pandas_frames import convert_pandas, sample_pandas, with_named_index
from bmfkit.lists.roles import MATCH, MATCHED_EIN, MOST_EXAMINED, find_columns
from bmfkit.query.fields import added_name
from bmfkit.query.records import normalize_eins
from bmfkit.workspace.paths import Workspace

#: Names each row's sheet, when several sheets are read.
SHEET_COLUMN = "bmf_sheet"
# The sheets that match and check add to a workbook. They are skipped when the workbook is read again.
REVIEW_SHEET = "bmfkit review"
RECORD_SHEET = "bmfkit record"

ROLE_LABELS = {"ein": "EIN", "zip": "ZIP"}  # any other role is its own label
#: Text that is meant as a path, and not as a name such as "Big Brothers/Big Sisters" or "Code.org".
LOOKS_LIKE_PATH = re.compile(
    r"(?i)\.(?:[ct]sv|txt|tab|dat|xls[xmb]?|ods|parquet|json|dta|gz|zip)$|^[~.]*[/\\]|^[a-z]:[/\\]|^\S*[/\\]\S*$"
)


class Frame(Protocol):
    """A polars DataFrame, a polars LazyFrame or a pandas DataFrame. pandas is optional, so its type cannot be named."""

    @property
    def columns(self) -> object: ...


#: A call returns the kind of frame that it is given. Given a path or EINs, it returns the default.
FrameT = TypeVar("FrameT", bound=Frame, default=pl.DataFrame)


@dataclass(frozen=True)
class ColumnRequest:
    """The columns to look for in a list, by role: ein, name, street, city, state, zip or date."""

    #: The column that the user named for each role. None means to find it, and "" means to use none. A date is
    #: never found without being named.
    named: Mapping[str, str | None]
    #: The roles that can identify an organization. A table must have at least one of them.
    keys: Sequence[str] = ("ein",)
    #: Whether a file's single column of numbers with no header is taken for EINs, even if none is listed.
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
        return HeaderSpec(names, key_heading, key_value, self.is_data)

    def is_data(self, cells: Cells) -> bool:
        """Test whether a row holds values. A row with a heading that the user named is the header."""
        names = {normal_name(name) for name in self.named.values() if name}
        return is_data_row(cells) and not any(normal_name(str(cell)) in names for cell in cells)


@dataclass(frozen=True)
class UserList:
    """A user's table, and what bmfkit has read from each of its rows.

    bmfkit computes only on `cells`, `eins` and `earlier_match`. The user's table is set aside until the results are
    added to it, so its column names cannot collide with temporary ones.
    """

    table: Any  # a polars or pandas frame
    cells: pl.DataFrame  # as text, with a column for each role that was found
    eins: pl.Series  # formatted like 04-2104327, or null
    earlier_match: pl.DataFrame  # see `read_earlier_match`. `is_used` is true where the row has no EIN of its own
    sheets: Sequence[SheetTable] = ()  # the tables that were read, if the list came from a file
    key_columns: Sequence[str] = ()  # for each sheet, the column that identifies the organization
    keys: Sequence[str] = ("ein", "name")  # the roles that can identify an organization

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


def read_list(source: Any, request: ColumnRequest, sheet: str | Sequence[str] | None, workspace: Workspace) -> UserList:
    """Read a list, and report which columns were read. `sheet` names the sheets to read from a workbook.

    The source is a path, a frame, a dict of columns, a list of dicts, or one or more values of the first key.
    """
    # A pandas column can be named by a number.
    named = {role: None if name is None else str(name) for role, name in request.named.items()}
    request = replace(request, named=named)
    sheet_names = as_list(sheet)
    key = request.keys[0]
    is_name = key == "name" and isinstance(source, str) and not _is_path(source)
    if isinstance(source, str) and not source.strip():
        raise UsageError(f"Expected a file, a frame or a list of {ROLE_LABELS.get(key, key)}s, not empty text.")
    if isinstance(source, str | PathLike) and not is_name:
        path = Path(source).expanduser()
        if key == "name" and isinstance(source, str) and not path.suffix and not os.path.exists(path):  # noqa: PTH110
            raise UsageError(
                f"No such file: {source}. To match this text as a name, put it in a Python list: {[source]}."
            )
        return _read_file(path, request, sheet_names, workspace)
    if sheet_names:
        raise UsageError(f"Only a workbook has sheets. Give the workbook's path, or leave out {option('sheet')}.")

    if isinstance(source, pl.LazyFrame):
        table = source.collect()
        source = table.lazy()  # running the user's query again could give the rows in another order
    elif is_pandas(source):
        frame = with_named_index(source)
        table = convert_pandas(frame if SHEET_COLUMN in frame else sample_pandas(frame))
    elif isinstance(source, pl.DataFrame):
        table = source
    else:
        source = source if isinstance(source, Mapping) else as_list(source)
        if isinstance(source, list) and not any(isinstance(item, Mapping) for item in source):
            return _read_values(source, request)
        table = source = _make_frame(source)
    try:
        table, columns = _find_roles(table, request, workspace)
    except TableMismatch as mismatch:
        raise mismatch.error from None
    _report(columns, request)
    if is_pandas(source) and SHEET_COLUMN not in table:
        table = convert_pandas(frame, only=[*columns.values(), *EDIT_COLUMNS])
    return replace(_read_table(table, columns), table=source, keys=request.keys)


def _find_roles(
    table: pl.DataFrame, request: ColumnRequest, workspace: Workspace
) -> tuple[pl.DataFrame, dict[str, str]]:
    """Return the table to read, and the column of each role in it.

    In an earlier result of several sheets, the names may be under Grantee for one sheet and under Payee for another.
    Each sheet's rows are then examined apart, and the cells of a role are gathered under one of its headings.
    """
    if SHEET_COLUMN not in table:
        return table, find_columns(table, request.named, request.keys, workspace)
    sheet_of_row = column_as_text(table[SHEET_COLUMN])
    headings: dict[str, dict[str, str]] = defaultdict(dict)  # by role, and then by sheet
    for sheet in sheet_of_row.drop_nulls().unique(maintain_order=True):
        rows = table.filter(sheet_of_row == sheet)
        filled = [column for column in rows if column_as_text(column).replace("", None).count()]
        empty = {normal_name(name) for name in rows.columns} - {normal_name(column.name) for column in filled}
        asked = {role: None if name and normal_name(name) in empty else name for role, name in request.named.items()}
        if "date" in asked and asked["date"] is None:
            asked["date"] = ""
        with suppress(TableMismatch):
            for role, name in find_columns(pl.DataFrame(filled), asked, request.keys, workspace).items():
                headings[role][sheet] = name

    named = dict(request.named)
    gathered = {}
    for role, by_sheet in headings.items():
        if role == "ein" or len(set(by_sheet.values())) == 1:  # bmf_ein has already gathered the EINs
            continue
        heading = named[role] if named[role] in by_sheet.values() else next(iter(by_sheet.values()))
        cells = [pl.when(sheet_of_row == sheet).then(column_as_text(table[name])) for sheet, name in by_sheet.items()]
        # A row that was added later may have no sheet.
        cells += [pl.when(sheet_of_row.is_null()).then(column_as_text(table[name])) for name in by_sheet.values()]
        gathered[str(heading)] = pl.coalesce(cells)
        named[role] = heading
        found = listed(sorted(set(by_sheet.values())))
        note(f"Read the {ROLE_LABELS.get(role, role)} from {found}, depending on each row's sheet.")
    table = table.with_columns(**gathered)
    return table, find_columns(table, named, request.keys, workspace)


def _is_path(text: str) -> bool:
    return LOOKS_LIKE_PATH.search(text) is not None or os.path.exists(os.path.expanduser(text))  # noqa: PTH110, PTH111


def _read_values(values: Sequence[object], request: ColumnRequest) -> UserList:
    """Read names or EINs that come without a table."""
    key = request.keys[0]
    for value in values:
        if not isinstance(value, str | Real | None):
            raise UsageError(
                f"Expected a frame, a file, a dict of columns or a list of dicts, not {type(value).__name__}."
            )
    for role, name in request.named.items():
        if name and name != key:
            argument = option("on" if role == "ein" else role)
            raise UsageError(f"{argument} names a column, but there is no table. Give a list of dicts or a frame.")
    cells = [cell_as_text(value) if value == value else None for value in values]  # NaN is not equal to itself
    table = pl.DataFrame({key: cells}, {key: pl.String})
    if key == "ein" and "name" in request.keys and request.named["name"] is None:
        is_name = table[key].str.contains(r"\pL") & ~table[key].str.contains("[0-9]{2}[- ]?[0-9]{6}")
        if is_name.any():
            table = table.select(ein=pl.when(~is_name).then(key), name=pl.when(is_name).then(key))
            table = pl.DataFrame([column for column in table if column.count()])
    return _read_table(table, {role: role for role in table.columns})


def _make_frame(source: Mapping[Any, Any] | Sequence[Any]) -> pl.DataFrame:
    """Convert a dict of columns, a dict of one row, or a list of dicts. A column of mixed types becomes text."""
    if not isinstance(source, Mapping):
        if not all(isinstance(row, Mapping) for row in source):
            raise UsageError("Some items of the list are dicts and some are not. Give a dict for every row.")
        names = dict.fromkeys(name for row in source for name in row)
        source = {name: [row.get(name) for row in source] for name in names}
    elif all(isinstance(cells, Mapping) for cells in source.values()):  # as from pandas's `to_dict`
        source = {name: list(cells.values()) for name, cells in source.items()}
    try:
        return pl.DataFrame({str(name): cells for name, cells in source.items()}, strict=False).fill_nan(None)
    except (pl.exceptions.PolarsError, TypeError, ValueError) as error:
        raise UsageError(f"These values do not make a table: {error}") from error


def _report(columns: Mapping[str, str], request: ColumnRequest, place: str = "") -> None:
    """Say which columns were read."""
    sources = [f"the {ROLE_LABELS.get(role, role)} from {name!r}" for role, name in columns.items()]
    message = f"Read {', '.join(sources)}{place}."
    if "name" not in columns and request.named.get("name", "") is None:
        message += " Found no column of names to compare with the EINs."
    note(message)


def is_pandas(frame: object) -> bool:
    """Test for a pandas DataFrame without importing pandas."""
    return type(frame).__module__.startswith("pandas") and hasattr(frame, "columns")


def _read_table(table: pl.DataFrame, columns: Mapping[str, str]) -> UserList:
    """Read the cells of each role from one table. A row with no EIN gets the EIN from an earlier `match`, if any."""
    cells = pl.DataFrame({role: column_as_text(table[name]) for role, name in columns.items()})
    eins = normalize_eins(table[columns["ein"]]) if "ein" in columns else _nulls(table.height).alias("ein")
    earlier_match = read_earlier_match(table)
    has_no_own_ein = eins.is_null() | (columns.get("ein") == MATCHED_EIN and MATCH in table)
    # An EIN that nobody is known to have chosen is treated as the row's own, and so is open to every doubt.
    is_used = has_no_own_ein & ~earlier_match["is_unattributed"]
    earlier_match = earlier_match.with_columns(is_used=is_used)
    return UserList(table, cells, eins.fill_null(earlier_match["current"]), earlier_match)


def _read_file(path: Path, request: ColumnRequest, sheet_names: Sequence[str], workspace: Workspace) -> UserList:
    """Read the named sheets of a file, or else every table in it that has a key column, as one list."""
    with open_tables(path) as (locations, read):
        if not sheet_names:
            own_locations = [each for each in locations if not str(each.inner).startswith((REVIEW_SHEET, RECORD_SHEET))]
            locations = own_locations or locations
        read_sheet = partial(
            _read_sheet, read, request, workspace, skip_if_blank=len(locations) > 1 and not sheet_names
        )
        selection = choose_tables(locations, read_sheet, sheet_names)
    selection.announce()

    sheets = []
    key_columns = []
    ein_columns = set()
    lists = []
    for sheet, table, columns in selection.read.values():
        key = next(iter(columns.values()))
        _report(columns, request, f" in {sheet.location.inner!r}" if len(selection.read) > 1 else "")
        sheet.warn_about_problems()
        if f"{key} (2)" in sheet.rows.columns:
            name = sheet.location.name
            warn(
                f"{name} has a second column named {key}, which was not used. "
                "If it belongs to another table, move that table to its own sheet."
            )
        sheets.append(sheet)
        key_columns.append(key)
        if "ein" in columns:
            ein_columns.add(columns["ein"])
        lists.append(_read_table(table, columns))

    table = _stack_sheets(sheets)
    cells = pl.concat([each.cells for each in lists], how="diagonal")
    if len(ein_columns) > 1:  # the sheets head their EINs differently, so add one column that has them all
        table = table.with_columns(cells["ein"].alias(added_name(MATCHED_EIN, table.columns)))
    eins = pl.concat([each.eins for each in lists])
    earlier_match = pl.concat([each.earlier_match for each in lists])
    return UserList(table, cells, eins, earlier_match, sheets, key_columns, request.keys)


def _read_sheet(
    read: Callable[[TableLocation, HeaderSpec], SheetTable],
    request: ColumnRequest,
    workspace: Workspace,
    location: TableLocation,
    *,
    skip_if_blank: bool,
) -> tuple[SheetTable, pl.DataFrame, dict[str, str]]:
    """Return one table of a file, and the result of `_find_roles`. Raise TableMismatch if it is not a list."""
    sheet = read(location, request.header)
    if _has_no_header(sheet, request, workspace):
        # Read again, because rows may have been skipped as titles or as repeats of the header.
        sheet = read(location, replace(request.header, is_data=lambda _: True))
        sheet = _read_header_as_data(sheet, request)
    table, columns = _find_roles(sheet.rows, request, workspace)
    keys = {role: sheet.rows[columns[role]] for role in request.keys if role in columns}
    uncomputed = [key.name for key in keys.values() if key.name in sheet.uncomputed]
    if uncomputed:
        raise DataError(sheet.describe_uncomputed(uncomputed))
    # A sheet of notes can mention "EIN" in a cell that looks like a heading.
    if skip_if_blank and not any(_has_values(role, key) for role, key in keys.items()):
        role, key = next(iter(keys.items()))
        label = ROLE_LABELS.get(role, role)
        raise TableMismatch(f"no {label} in it", DataError(f"{location.name} has no {label} under {key.name}."))
    return sheet, table, columns


def _has_values(role: str, column: pl.Series) -> bool:
    values = normalize_eins(column) if role == "ein" else column
    return values.count() > 0


def _header_cells(sheet: SheetTable) -> list[str | None]:
    """Return the cells of the header as the file has them, without the numbers that make repeated names unique."""
    names = sheet.rows.columns
    cells: list[str | None] = []
    for position, name in enumerate(names):
        original = re.sub(r" \([0-9]+\)$", "", name)
        if original in ("", f"column_{position}"):  # polars gives this name to a column that has none
            cells.append(None)
        else:
            cells.append(original if original in names else name)
    return cells


def _has_no_header(sheet: SheetTable, request: ColumnRequest, workspace: Workspace) -> bool:
    """Test whether the row that was read as the header is the first row of the list."""
    if not sheet.header_number:
        return False
    cells = _header_cells(sheet)
    if request.is_data(cells) or _is_bare_ein(cells, request):
        return True
    if any(request.named.values()) and not any(str(name).startswith("column_") for name in request.named.values()):
        return False
    columns = [Column(column, workspace) for column in sheet.rows[:, :MOST_EXAMINED]]
    return is_first_of_list(cells[:MOST_EXAMINED], columns)


def _is_bare_ein(cells: Cells, request: ColumnRequest) -> bool:
    return request.may_be_bare and len(cells) == 1 and not normalize_eins(pl.Series(cells, dtype=pl.String)).has_nulls()


def _read_header_as_data(sheet: SheetTable, request: ColumnRequest) -> SheetTable:
    """Put back the row that was taken for the header, and name the columns by position."""
    cells = _header_cells(sheet)
    names = ["ein"] if _is_bare_ein(cells, request) else [f"column_{number}" for number in range(1, len(cells) + 1)]
    columns = []
    for name, cell, column in zip(names, cells, sheet.rows, strict=True):
        first = pl.Series(name, [cell], pl.String)
        typed = first.cast(column.dtype, strict=False) if column.dtype.is_numeric() else first
        if typed.dtype == column.dtype and column_as_text(typed).equals(first):
            columns.append(pl.concat([typed, column]))
        else:
            columns.append(pl.concat([first, column_as_text(column)]))
    problems = list(sheet.problems)
    if sheet.header_number > 1 and sheet.location.kind != "xlsx":
        problems.append(f"The list has no header, and was read from line {sheet.header_number}.")
    return replace(
        sheet,
        rows=pl.DataFrame(columns),
        numbers=pl.concat([pl.Series([sheet.header_number]), sheet.numbers]),
        header_number=0,
        uncomputed={names[sheet.rows.columns.index(name)]: places for name, places in sheet.uncomputed.items()},
        problems=problems,
    )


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


def _nulls(length: int) -> pl.Series:
    return pl.repeat(None, length, dtype=pl.String, eager=True)
