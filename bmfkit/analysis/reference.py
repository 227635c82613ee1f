"""What the columns and the codes mean."""

from pathlib import Path

import polars as pl

from bmfkit.errors import UsageError, unknown
from bmfkit.files import PathLike, atomic
from bmfkit.lookups import NAMES, LookupSource
from bmfkit.store import catalog
from bmfkit.store.kept_lookups import in_force
from bmfkit.store.workspace import Workspace
from bmfkit.transforms.dictionary import described
from bmfkit.transforms.stages import all_columns


def dictionary(text: str | None = None, *, vintage: str | None = None, root: PathLike | None = None) -> pl.DataFrame:
    """A vintage's columns, with types, descriptions and lineage. `text` keeps those that mention it.

    Before any vintage has been built, these are the bundled columns.
    """
    workspace = Workspace.at(root)
    built = [catalog.named(workspace, vintage)] if vintage else catalog.manifests(workspace)
    table = described(catalog.default(built) if built else None)
    if not text:
        return table
    searched = pl.concat_str("name", "description", "source_columns", "stage", separator=" ").str.to_lowercase()
    found = table.filter(searched.str.contains(text.lower(), literal=True))
    if found.is_empty():
        raise unknown("column", text, table["name"])
    return found


def lookup(name: str, lookups: LookupSource = None, *, root: PathLike | None = None) -> pl.DataFrame:
    """A lookup table as the workspace uses it. Its codes have the type of their column, so that it can be joined on."""
    table = in_force(Workspace.at(root), lookups)[name.strip().lower()]
    is_numbered = any(column.codes == name.strip().lower() for column in all_columns())
    numbers = {"code": pl.Int32, "lowest": pl.Int64, "highest": pl.Int64} if is_numbered else {}
    return table.with_columns(
        pl.col(column).cast(dtype) for column, dtype in numbers.items() if column in table.columns
    )


def export_lookups(path: PathLike, lookups: LookupSource = None, *, root: PathLike | None = None) -> None:
    """Write every lookup table to a workbook, a sheet each, to edit and pass back as `lookups`."""
    from bmfkit.tables.spreadsheets import write_workbook

    if Path(path).suffix.lower() != ".xlsx":
        raise UsageError(f"The lookups are exported as a workbook, so {path} must end with .xlsx.")
    tables = in_force(Workspace.at(root), lookups)
    with atomic(Path(path)) as draft:
        write_workbook(draft, {name: tables[name] for name in NAMES})
