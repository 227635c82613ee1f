"""Looking up what the columns and the codes mean."""

import warnings
from contextlib import suppress
from pathlib import Path

import polars as pl

from bmfkit.core.errors import BmfError, UsageError, unknown_value
from bmfkit.core.files import PathLike
from bmfkit.core.provenance import Provenance
from bmfkit.lookups import FIXED, NAMES, Lookups, LookupSource, load_lookups
from bmfkit.query.output import output_path, save_workbook
from bmfkit.transforms.dictionary import described
from bmfkit.transforms.stages import all_columns
from bmfkit.workspace import catalog
from bmfkit.workspace.paths import BMF, Workspace
from bmfkit.workspace.settings import workspace_lookups

EDITABLE = [name for name in NAMES if name not in FIXED]
#: Lookup tables are text. In a table of numeric codes, `lookup` casts these columns.
NUMERIC_COLUMNS = {"code": pl.Int32, "lowest": pl.Int64, "highest": pl.Int64}


def dictionary(text: str | None = None, *, vintage: str | None = None, root: PathLike | None = None) -> pl.DataFrame:
    """Describe a vintage's columns, including your own. If no vintage is built, describe the bundled columns.

    Args:
        text: Keep only the columns whose name, description, raw fields or stage contain this text, in any letter case.
        vintage: The month, like "2026-04". The default is the newest vintage that passed its checks.
        root: The workspace. The default is $BMFKIT_ROOT, or else the current folder.

    Returns:
        A DataFrame with a row for each column: `name`, `type`, `description`, `source_columns`, `stage`, `transform`
        and `lookup_tables`.

    Raises:
        UsageError: No column mentions the text.
        NotFoundError: The vintage that you named has not been built.

    Example:
        >>> bmfkit.dictionary("naics").select("name", "type", "source_columns").rows()
        [('naics_code', 'String', 'NTEE_CD')]
    """
    workspace = Workspace.at(root)
    manifest = catalog.named(workspace, vintage) if vintage else catalog.in_force(workspace, BMF)
    table = described(manifest.columns if manifest else ())
    if not text:
        return table
    searched = pl.concat_str("name", "description", "source_columns", "stage", separator=" ").str.to_lowercase()
    found = table.filter(searched.str.contains(text.lower(), literal=True))
    if found.is_empty():
        raise unknown_value("column", text, table["name"])
    return found


def lookup(name: str, lookups: LookupSource = None, *, root: PathLike | None = None) -> pl.DataFrame:
    """Return a lookup table, with the workspace's own changes applied.

    Args:
        name: The table's name. `bmfkit lookups` lists the names.
        lookups: Tables that override the workspace's: a workbook, a folder of CSV files, or a dict of frames by name.
        root: The workspace. The default is $BMFKIT_ROOT, or else the current folder.

    Returns:
        A DataFrame whose codes have the same type as the processed column, so that you can join the two.

    Raises:
        UsageError: There is no table of that name, or `lookups` cannot be found.
        DataError: A table in `lookups` is not valid.

    Example:
        >>> bmfkit.lookup("foundation_code").filter(code=10).select("code", "label", "kind").rows()
        [(10, 'Church, 170(b)(1)(A)(i)', 'public_charity')]
    """
    name = name.strip().lower()
    table = workspace_lookups(Workspace.at(root), lookups)[name]
    has_numeric_codes = any(column.codes == name for column in all_columns())
    if not has_numeric_codes:
        return table
    return table.cast({column: dtype for column, dtype in NUMERIC_COLUMNS.items() if column in table.columns})


def export_lookups(path: PathLike, lookups: LookupSource = None, *, root: PathLike | None = None) -> None:
    """Write the lookup tables that you can change to a workbook, which you can edit and pass back as `lookups`.

    Args:
        path: The workbook to write. Its name ends in .xlsx. An existing file is never overwritten.
        lookups: Tables that override the workspace's: a workbook, a folder of CSV files, or a dict of frames by name.
        root: The workspace. The default is $BMFKIT_ROOT, or else the current folder.

    Returns:
        None. If the workbook already holds exactly these tables, nothing is written.

    Raises:
        UsageError: The name does not end in .xlsx, or a different file of that name exists.
        DataError: A table in `lookups` is not valid.

    Example:
        >>> bmfkit.export_lookups("my_lookups.xlsx")
        >>> bmfkit.lookup("status_code", "my_lookups.xlsx").equals(bmfkit.lookup("status_code"))
        True
    """
    target = output_path(path)
    if target.suffix.lower() != ".xlsx":
        raise UsageError(f"The lookups are exported as a workbook, so {path} must end with .xlsx.")
    workspace = Workspace.at(root)
    tables = workspace_lookups(workspace, lookups)
    if target.exists():
        if _has_same_tables(target, tables):
            return
        raise UsageError(f"{path} already exists, and may contain your edits. Give another name, or delete it first.")
    save_workbook({name: tables[name] for name in EDITABLE}, target, workspace, provenance=Provenance())


def _has_same_tables(workbook: Path, tables: Lookups) -> bool:
    with suppress(BmfError), warnings.catch_warnings(action="ignore"):
        saved = load_lookups(workbook)
        return all(name in saved.overrides and saved.digest(name) == tables.digest(name) for name in EDITABLE)
    return False
