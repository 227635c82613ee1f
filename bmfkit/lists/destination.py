"""Giving a user's list back with columns added: as a frame of the same kind, and optionally as a file."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from bmfkit.core.arguments import option
from bmfkit.core.errors import UsageError, warn
from bmfkit.core.files import PathLike
from bmfkit.core.wording import counted, listed
from bmfkit.formats.cells import cell_as_text, column_as_text
from bmfkit.formats.excel_writer import NO_EXTRAS, WorkbookExtras
from bmfkit.formats.overwrite import keeping_earlier
from bmfkit.lists.pandas_frames import index_names
from bmfkit.lists.roles import MATCH, MATCHED_EIN
from bmfkit.lists.user_list import UserList, is_pandas
from bmfkit.query.fields import added_name
from bmfkit.query.output import check_output, output_path, save
from bmfkit.query.records import VINTAGE_COLUMNS
from bmfkit.workspace.paths import Workspace

if TYPE_CHECKING:
    from bmfkit.formats.excel_editor import AddedColumns

#: match and enrich both add these. In a table that has been through both, enrich's have the suffix _bmf.
SHARED_COLUMNS = (MATCH, *VINTAGE_COLUMNS)


@dataclass(frozen=True)
class Destination:
    """The `output` and `verbatim` arguments of match, enrich and check."""

    workspace: Workspace
    path: Path | None
    verbatim: bool

    @classmethod
    def for_list(
        cls, user_list: UserList, workspace: Workspace, output: PathLike | None, verbatim: bool
    ) -> "Destination":
        """Check that the list can be written to `output`. Call this before the slow work, so that none is wasted."""
        if not output:
            return cls(workspace, None, verbatim)
        if is_pandas(user_list.table):
            raise UsageError(f"For a pandas frame, leave out {option('output')}, and save the result with pandas.")
        return cls(workspace, check_output(workspace, output, user_list.path), verbatim)

    @property
    def is_workbook(self) -> bool:
        return self.path is not None and self.path.suffix.lower() == ".xlsx"

    def copies_workbook(self, user_list: UserList) -> bool:
        """Return whether the output will be a copy of the user's own workbook, with its formulas and formatting."""
        if not (self.is_workbook and user_list.sheets):
            return False
        return all(sheet.location.is_editable and sheet.header_number > 0 for sheet in user_list.sheets)

    def deliver(
        self,
        user_list: UserList,
        added: pl.DataFrame,
        *,
        remark: str,
        replaced: Collection[str] = (),
        stale: Mapping[str, pl.Series] | None = None,
        extras: WorkbookExtras = NO_EXTRAS,
        superseded: Sequence[str] = (),
    ) -> Any:
        """Return the user's table with the `added` columns, and write it if there is a path.

        Args:
            user_list: The list.
            added: A row for each row of the list.
            remark: In a copied workbook, the comment that says where the added columns came from.
            replaced: The names of the call's own columns. Each that the table has is overwritten where it stands, or
                is removed if `added` lacks it. (In a copied workbook its cells are cleared, because removing a column
                would break formulas.) Other added columns go on the right, with the suffix _bmf if the name is taken.
            stale: For columns that another call added, a mask of the rows to empty.
            extras: The extra sheets and the cell colors of a workbook.
            superseded: The sheets of earlier runs to leave out of a copied workbook, newest first.
        """
        names = column_names(user_list.table)
        outdated = [name for name in names if name in replaced or _is_repeat(name, replaced)]
        taken = {name for name in names if name not in outdated}
        if is_pandas(user_list.table):
            taken.update(index_names(user_list.table))
        copies_workbook = self.copies_workbook(user_list)
        if copies_workbook:
            taken |= {name.lower() for name in taken}  # an Excel table's headings ignore case
        added = added.rename({name: added_name(name, taken) for name in added.columns})
        removed = [name for name in outdated if name not in added.columns]
        stale = _keep_filled(user_list.table, stale or {})
        if stale:
            rows = pl.select(pl.any_horizontal(*stale.values())).to_series().sum()
            warn(
                f"Emptied {listed(list(stale), most=3)} in {counted(int(rows), 'row')} whose EIN has changed, "
                "because those cells described the earlier EIN. To refill them, rerun the `enrich` or `check` that "
                "added them."
            )
        result = _update_columns(_empty_cells(user_list.table, stale), added, removed)
        is_users = _find_users_rows(user_list, added.columns[0], outdated)
        if is_users.any() and not copies_workbook:
            rows_typed = listed([str(row) for row in user_list.locate_rows()["row"].filter(is_users)], most=5)
            warn(
                f"The result does not include what you typed under bmfkit's columns in row {rows_typed}. "
                "To keep such cells, use an .xlsx workbook as both the input and the output."
            )
        if self.path and copies_workbook:
            from bmfkit.formats.excel_editor import extend_workbook  # openpyxl is slow to import

            additions = _split_by_sheet(user_list, added, removed, stale, is_users, remark)
            extend_workbook(user_list.sheets[0].location.path, self.path, additions, extras, superseded)
        elif self.path:
            table = result.lazy().collect()
            if self.path.suffix.lower() != ".parquet":
                table = join_lists(table)
            save(table, self.path, self.workspace, verbatim=self.verbatim, keep_earlier=True, extras=extras)
        return result


def write_page(path: PathLike, html: str) -> None:
    """Write the printable record of a check, and keep any earlier file of that name."""
    with keeping_earlier(output_path(path)) as temporary:
        temporary.write_text(html, encoding="utf-8")


def join_lists(table: pl.DataFrame) -> pl.DataFrame:
    """Join the list columns that bmfkit added with commas, for formats whose cells cannot hold lists."""
    lists = pl.selectors.starts_with("bmf_") & pl.selectors.by_dtype(pl.List(pl.String))
    return table.with_columns(lists.list.join(", ").replace("", None))


def column_names(table: Any) -> list[str]:
    """Return the headings of a polars or pandas frame, as text."""
    if isinstance(table, pl.LazyFrame):
        return table.collect_schema().names()
    return [str(name) for name in table.columns]


def read_text_column(table: Any, name: str) -> pl.Series:
    """Return one column of a polars or pandas frame, as text."""
    position = column_names(table).index(name)
    if not is_pandas(table):
        return column_as_text(table.lazy().select(pl.nth(position)).collect().to_series())
    values = table.iloc[:, position]
    cells = [None if is_missing else cell_as_text(cell) for cell, is_missing in zip(values, values.isna(), strict=True)]
    return pl.Series(name, cells, pl.String)


def original_name(heading: str) -> str:
    """Return an added column's name without the suffix that it gets when that name is taken."""
    return re.sub("(_bmf)+$", "", heading)


def _is_repeat(name: str, replaced: Collection[str]) -> bool:
    """Test for a second copy of one of the call's columns, such as bmf_standing_bmf, which would show an old result."""
    original = original_name(name)
    may_be_another_calls = original in (*SHARED_COLUMNS, MATCHED_EIN)
    return original.startswith("bmf_") and original in replaced and not may_be_another_calls


def _is_filled(table: Any, name: str) -> pl.Series:
    return read_text_column(table, name).replace("", None).is_not_null()


def _keep_filled(table: Any, masks: Mapping[str, pl.Series]) -> dict[str, pl.Series]:
    """Narrow each column's mask to its filled cells, and leave out a column that has none."""
    filled = {name: mask & _is_filled(table, name) for name, mask in masks.items() if mask.any()}
    return {name: mask for name, mask in filled.items() if mask.any()}


def _empty_cells(table: Any, masks: Mapping[str, pl.Series]) -> Any:
    if not masks:
        return table
    if is_pandas(table):
        return table.assign(**{name: table[name].mask(mask.to_numpy()) for name, mask in masks.items()})
    return table.with_columns(pl.when(~mask).then(name).alias(name) for name, mask in masks.items())


def _find_users_rows(user_list: UserList, outcome: str, columns: Collection[str]) -> pl.Series:
    """Mark each row, such as one of totals, that names no organization and has the user's cells in `columns`.

    bmfkit gives every row an `outcome`, so the cells of a row without one are not bmfkit's.
    """
    if outcome not in columns:
        return pl.repeat(False, len(user_list.eins), eager=True)
    is_users = user_list.eins.is_null() & ~_is_filled(user_list.table, outcome)
    if "name" in user_list.keys:
        is_users &= user_list.column("name").replace("", None).is_null()
    filled = _keep_filled(user_list.table, dict.fromkeys(columns, is_users))
    return is_users & pl.select(pl.any_horizontal(False, *filled.values())).to_series()


def _split_by_sheet(
    user_list: UserList,
    added: pl.DataFrame,
    removed: Sequence[str],
    stale: Mapping[str, pl.Series],
    is_users: pl.Series,
    remark: str,
) -> "list[AddedColumns]":
    """Return the changes to make to each sheet of a copied workbook."""
    from bmfkit.formats.excel_editor import AddedColumns

    cells = join_lists(added)
    additions = []
    start = 0
    for sheet, key in zip(user_list.sheets, user_list.key_columns, strict=True):
        blanks = [pl.lit(None).alias(name) for name in removed if name in sheet.rows.columns]
        rows = slice(start, start + sheet.rows.height)
        emptied = {name: sheet.numbers.filter(mask[rows]) for name, mask in stale.items() if name in sheet.rows}
        skipped = set(sheet.numbers.filter(is_users[rows]))
        additions.append(AddedColumns(sheet, key, cells[rows].with_columns(blanks), remark, emptied, skipped))
        start = rows.stop
    return additions


def _update_columns(table: Any, added: pl.DataFrame, removed: Sequence[str]) -> Any:
    """Overwrite, append and remove columns of a polars or pandas frame, and return the same kind of frame."""
    if isinstance(table, pl.LazyFrame):
        return _update_columns(table.collect(), added, removed).lazy()
    if is_pandas(table):
        return _update_pandas(table.drop(columns=removed), added)
    # Going through a dict is safe for any name: polars would treat a name like ^a.*$ as a pattern.
    columns = table.to_dict() | added.to_dict()
    return pl.DataFrame({name: column for name, column in columns.items() if name not in removed})


def _update_pandas(frame: Any, added: pl.DataFrame) -> Any:
    import pandas
    import pyarrow

    # Without nullable types, one unmatched row would turn integers into floats and Booleans into objects.
    nullable = {pyarrow.int32(): "Int32", pyarrow.int64(): "Int64", pyarrow.bool_(): "boolean"}
    dtypes = {arrow_type: pandas.api.types.pandas_dtype(name) for arrow_type, name in nullable.items()}
    new = added.to_pandas(types_mapper=dtypes.get).set_axis(frame.index)
    for position, name in enumerate(column_names(frame)):
        if name in new:
            frame.isetitem(position, new.pop(name).array)
    return pandas.concat([frame, new], axis=1)
