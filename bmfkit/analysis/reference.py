"""What the columns and the codes mean."""

from pathlib import Path

import polars as pl

from bmfkit.errors import UsageError, unknown
from bmfkit.files import PathLike, atomic
from bmfkit.lookups import NAMES, LookupSource, load_lookups
from bmfkit.transforms.dictionary import declared_columns
from bmfkit.transforms.stages import all_columns


def dictionary(text: str | None = None) -> pl.DataFrame:
    """The processed table's columns, with types, descriptions and lineage. `text` keeps those that mention it."""
    table = declared_columns()
    if not text:
        return table
    searched = pl.concat_str("name", "description", "source_columns", "stage", separator=" ").str.to_lowercase()
    found = table.filter(searched.str.contains(text.lower(), literal=True))
    if found.is_empty():
        raise unknown("column", text, table["name"])
    return found


def lookup(name: str, lookups: LookupSource = None) -> pl.DataFrame:
    """A lookup table. Its codes have the type of the column that holds them, so that it can be joined on."""
    table = load_lookups(lookups)[name.strip().lower()]
    is_numbered = any(column.codes == name.strip().lower() for column in all_columns())
    numbers = {"code": pl.Int32, "lowest": pl.Int64, "highest": pl.Int64} if is_numbered else {}
    return table.with_columns(
        pl.col(column).cast(dtype) for column, dtype in numbers.items() if column in table.columns
    )


def export_lookups(path: PathLike, lookups: LookupSource = None) -> None:
    """Write every lookup table to a workbook, a sheet each, to edit and pass back as `lookups`."""
    from bmfkit.tables.spreadsheets import write_workbook

    if Path(path).suffix.lower() != ".xlsx":
        raise UsageError(f"The lookups are exported as a workbook, so {path} must end with .xlsx.")
    tables = load_lookups(lookups)
    with atomic(Path(path)) as draft:
        write_workbook(draft, {name: tables[name] for name in NAMES})
