"""A table to a file, in the format that its name asks for."""

from pathlib import Path

import polars as pl

from bmfkit.errors import UsageError
from bmfkit.files import atomic

FORMATS = (".csv", ".parquet", ".xlsx")


def check_format(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise UsageError(f"Cannot tell the format of {path.name}. End the name with {', '.join(FORMATS)}.")


def write_table(table: pl.DataFrame | pl.LazyFrame, path: Path) -> None:
    """Write CSV, parquet or xlsx. The file appears whole or not at all."""
    check_format(path)
    rows = table.lazy()
    with atomic(path) as draft:
        if path.suffix.lower() == ".csv":
            rows.sink_csv(draft, check_extension=False)
        elif path.suffix.lower() == ".parquet":
            rows.sink_parquet(draft)
        else:
            from bmfkit.tables.spreadsheets import check_fits, write_workbook

            check_fits(rows.select(pl.len()).collect().item())
            write_workbook(draft, {"bmf": rows.collect()})
