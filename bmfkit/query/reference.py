"""What the columns and the codes mean."""

import warnings
from contextlib import suppress
from pathlib import Path

import polars as pl

from bmfkit.core.errors import BmfError, UsageError, unknown_value
from bmfkit.core.files import PathLike
from bmfkit.lookups import FIXED, NAMES, Lookups, LookupSource, load_lookups
from bmfkit.query.output import check_not_owned
from bmfkit.transforms.dictionary import described
from bmfkit.transforms.stages import all_columns
from bmfkit.workspace import catalog
from bmfkit.workspace.paths import Workspace
from bmfkit.workspace.settings import workspace_lookups


def dictionary(text: str | None = None, *, vintage: str | None = None, root: PathLike | None = None) -> pl.DataFrame:
    """A vintage's columns, with types, descriptions and lineage. Before any is built, the bundled columns.

    Args:
        text: Keep the columns that mention this.
        vintage: With None, the default.
        root: The workspace.
    """
    workspace = Workspace.at(root)
    built = [catalog.named(workspace, vintage)] if vintage else catalog.manifests(workspace)
    table = described(catalog.default(built).columns if built else ())
    if not text:
        return table
    searched = pl.concat_str("name", "description", "source_columns", "stage", separator=" ").str.to_lowercase()
    found = table.filter(searched.str.contains(text.lower(), literal=True))
    if found.is_empty():
        raise unknown_value("column", text, table["name"])
    return found


def lookup(name: str, lookups: LookupSource = None, *, root: PathLike | None = None) -> pl.DataFrame:
    """A lookup table as the workspace uses it. Its codes have the type of their column, so that it can be joined on.

    Args:
        name: The table. `bmfkit lookups` lists them.
        lookups: Tables to use on top of the workspace's: a workbook, a folder of CSV files, or frames by name.
        root: The workspace.
    """
    table = workspace_lookups(Workspace.at(root), lookups)[name.strip().lower()]
    is_numbered = any(column.codes == name.strip().lower() for column in all_columns())
    numbers = {"code": pl.Int32, "lowest": pl.Int64, "highest": pl.Int64} if is_numbered else {}
    return table.with_columns(
        pl.col(column).cast(dtype) for column, dtype in numbers.items() if column in table.columns
    )


def export_lookups(path: PathLike, lookups: LookupSource = None, *, root: PathLike | None = None) -> None:
    """Write the lookup tables that you can change to a workbook, to edit and pass back as `lookups`.

    Args:
        path: Ends in .xlsx. Nothing is overwritten.
        lookups: Tables to use on top of the workspace's: a workbook, a folder of CSV files, or frames by name.
        root: The workspace.
    """
    from bmfkit.formats.excel_writer import write_workbook

    target, workspace = Path(path), Workspace.at(root)
    if target.suffix.lower() != ".xlsx":
        raise UsageError(f"The lookups are exported as a workbook, so {path} must end with .xlsx.")
    if target.exists() and _holds(target, workspace_lookups(workspace, lookups)):
        return
    if target.exists():
        raise UsageError(f"{path} is already there, and may hold your edits. Give another name, or delete it first.")
    check_not_owned(workspace, target)
    tables = workspace_lookups(workspace, lookups)
    write_workbook(target, {name: tables[name] for name in NAMES if name not in FIXED})


def _holds(path: Path, tables: Lookups) -> bool:
    with suppress(BmfError), warnings.catch_warnings(action="ignore"):
        there = load_lookups(path)
        return all(
            name in there.overrides and there.digest(name) == tables.digest(name) for name in NAMES if name not in FIXED
        )
    return False
