"""How bmfkit's own parquet files are laid out and read."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

ROW_GROUP = 131_072
# Sharing one scan between a join's two sides, or between slices, would hold the input in memory until the last is done.
STREAMING = pl.QueryOptFlags(comm_subplan_elim=False)


def scan_file(path: Path) -> pl.LazyFrame:
    """A folder named like [2026] or year=2026 is only a name."""
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def scan_held(path: Path) -> pl.LazyFrame:
    """The frame holds the file open, so it keeps giving these rows after a run has replaced the file."""
    with path.open("rb") as file:
        return pl.scan_parquet(file)


def row_count(path: Path) -> int:
    return int(scan_file(path).select(pl.len()).collect().item())


def rows_at(table: pl.LazyFrame, numbers: pl.Series) -> pl.LazyFrame:
    """The rows with these numbers, in the table's own order."""
    return table.with_row_index("row").filter(pl.col("row").is_in(numbers.implode())).drop("row")


def as_strings(table: pl.LazyFrame) -> pl.LazyFrame:
    """Checkpoints hold repetitive text dictionary-encoded. Users get it as String."""
    return table.with_columns(pl.selectors.enum().cast(pl.String))


def aligned(tables: Sequence[pl.LazyFrame]) -> list[pl.LazyFrame]:
    """Each table with the columns of all, the last one's first, in types that hold all. One that it lacks is null."""
    schemas = [table.collect_schema() for table in tables]
    shared = pl.concat([schema.to_frame() for schema in reversed(schemas)], how="diagonal_relaxed").schema
    return [
        table.select(
            (pl.col(name) if name in own else pl.lit(None)).cast(dtype).alias(name) for name, dtype in shared.items()
        )
        for table, own in zip(tables, schemas, strict=True)
    ]
