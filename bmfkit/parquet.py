"""How bmfkit's own parquet files are laid out and read."""

from pathlib import Path

import polars as pl

ROW_GROUP = 131_072


def scan_file(path: Path) -> pl.LazyFrame:
    """A folder named like [2026] or year=2026 is only a name."""
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def row_count(path: Path) -> int:
    return int(scan_file(path).select(pl.len()).collect().item())


def rows_at(table: pl.LazyFrame, numbers: pl.Series) -> pl.LazyFrame:
    """The rows with these numbers, in the table's own order."""
    return table.with_row_index("row").filter(pl.col("row").is_in(numbers.implode())).drop("row")


def as_strings(table: pl.LazyFrame) -> pl.LazyFrame:
    """Checkpoints hold repetitive text dictionary-encoded. Users get it as String."""
    return table.with_columns(pl.selectors.enum().cast(pl.String))
