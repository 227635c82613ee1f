"""Giving a user's list back with columns added: as a frame of the same kind, and optionally as a file."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from bmfkit.core.arguments import option
from bmfkit.core.errors import UsageError, warn
from bmfkit.core.files import PathLike, write_text
from bmfkit.formats.excel_writer import NO_EXTRAS, WorkbookExtras
from bmfkit.formats.write import write_table
from bmfkit.lists.headings import FIRST_ADDED_COLUMNS
from bmfkit.lists.user_list import UserList, is_pandas
from bmfkit.query.fields import added_name
from bmfkit.query.output import check_output, variable_labels
from bmfkit.workspace.paths import Workspace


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
        check_output(workspace, Path(output), user_list.path)
        return cls(workspace, Path(output), verbatim)

    @property
    def is_workbook(self) -> bool:
        return self.path is not None and self.path.suffix.lower() == ".xlsx"

    def copies_workbook(self, user_list: UserList) -> bool:
        """Return whether the output will be a copy of the user's own workbook, with its formulas and formatting."""
        if not (self.is_workbook and user_list.sheets):
            return False
        return all(sheet.location.kind == "xlsx" and sheet.header_number > 0 for sheet in user_list.sheets)

    def deliver(
        self,
        user_list: UserList,
        added: pl.DataFrame,
        *,
        remark: str,
        replaced: Collection[str] = (),
        extras: WorkbookExtras = NO_EXTRAS,
    ) -> Any:
        """Return the user's table with the `added` columns on the right, and write it if there is a path.

        Args:
            user_list: The list.
            added: A row for each row of the list.
            remark: In a copied workbook, the comment that says where the added columns came from.
            replaced: In a copied workbook, the columns from an earlier run that `added` replaces.
            extras: The extra sheets and the cell colors of a workbook.
        """
        if self.path and self.copies_workbook(user_list):
            return _copy_workbook(user_list, added, self.path, remark, replaced, extras)
        result = _add_columns(user_list.table, added)
        if self.path:
            table = result.lazy().collect()
            if self.path.suffix.lower() != ".parquet":
                table = join_lists(table)
            write_table(
                table, self.path, verbatim=self.verbatim, labels=lambda: variable_labels(self.workspace), extras=extras
            )
        return result


def write_page(path: PathLike, html: str) -> None:
    """Write the printable record of a check."""
    write_text(Path(path), html)


def join_lists(table: pl.DataFrame) -> pl.DataFrame:
    """Join the list columns that bmfkit added with commas, for formats whose cells cannot hold lists."""
    lists = pl.selectors.starts_with("bmf_") & pl.selectors.by_dtype(pl.List(pl.String))
    return table.with_columns(lists.list.join(", ").replace("", None))


def _copy_workbook(
    user_list: UserList, added: pl.DataFrame, path: Path, remark: str, replaced: Collection[str], extras: WorkbookExtras
) -> pl.DataFrame:
    from bmfkit.formats.excel_editor import AddedColumns, extend_workbook  # openpyxl is slow to import

    table: pl.DataFrame = user_list.table.drop(replaced)
    added = _rename_taken(added, [name.lower() for name in table.columns])  # an Excel table's headings ignore case
    cells = join_lists(added)
    additions = []
    start = 0
    for sheet, key in zip(user_list.sheets, user_list.key_columns, strict=True):
        additions.append(AddedColumns(sheet, key, cells.slice(start, sheet.rows.height), remark))
        start += sheet.rows.height
    extend_workbook(user_list.sheets[0].location.path, path, additions, extras)
    return table.hstack(added)


def _add_columns(table: Any, added: pl.DataFrame) -> Any:
    """Add columns to a polars or pandas frame, and return the same kind of frame."""
    if isinstance(table, pl.LazyFrame):
        return _add_columns(table.collect(), added).lazy()
    first = added.columns[0]
    if first in FIRST_ADDED_COLUMNS and first in list(table.columns):
        warn(f"The table has {first} from an earlier run. Its columns were kept, and repeated names end in _bmf.")
    added = _rename_taken(added, table.columns)
    if is_pandas(table):
        return _add_to_pandas(table, added)
    return table.hstack(added)


def _add_to_pandas(frame: Any, added: pl.DataFrame) -> Any:
    import pandas
    import pyarrow

    # Without nullable types, one unmatched row would turn integers into floats and Booleans into objects.
    nullable = {pyarrow.int32(): "Int32", pyarrow.int64(): "Int64", pyarrow.bool_(): "boolean"}
    dtypes = {arrow_type: pandas.api.types.pandas_dtype(name) for arrow_type, name in nullable.items()}
    return pandas.concat([frame, added.to_pandas(types_mapper=dtypes.get).set_axis(frame.index)], axis=1)


def _rename_taken(added: pl.DataFrame, existing: Iterable[object]) -> pl.DataFrame:
    taken = {str(name) for name in existing}
    return added.rename({name: added_name(name, taken) for name in added.columns})
