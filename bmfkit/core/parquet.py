"""Writing and scanning bmfkit's own parquet files, and combining the tables that they hold."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import polars as pl
import xxhash

from bmfkit.core.files import atomic, guarded_writer
from bmfkit.core.unstable import closing_with, enums, parquet_sink, write_all

IS_WINDOWS = os.name == "nt"
ROW_GROUP = 131_072
#: Write options for the files that users keep. Every parquet reader supports zstd, and small pages let a query for
#: a few rows decompress less.
PARQUET_SETTINGS: dict[str, Any] = {
    "compression": "zstd",
    "compression_level": 1,
    "row_group_size": ROW_GROUP,
    "data_page_size": 2**18,
}


class SplitTable:
    """A table whose columns are spread over several frames, which have the same rows in the same order."""

    def __init__(self, *parts: pl.LazyFrame, order: Sequence[str] = ()) -> None:
        self._parts = [(part, part.collect_schema()) for part in parts]
        types = {name: dtype for _, schema in self._parts for name, dtype in schema.items()}
        self.schema = {name: types[name] for name in order or types}

    def having(self, *needs: pl.Expr | str) -> pl.LazyFrame:
        """Combine only the frames that hold these columns, or the inputs of these expressions.

        polars would read a column of every other frame, just to compare their heights.
        """
        names: set[str] = set()
        for need in needs:
            names.update([need] if isinstance(need, str) else need.meta.root_names())
        parts = [part for part, schema in self._parts if names.intersection(schema)]
        return pl.concat(parts or [self._parts[0][0]], how="horizontal")

    def select(self, names: Iterable[str] | None = None) -> pl.LazyFrame:
        """Return these columns, or by default the whole table."""
        names = list(self.schema if names is None else names)
        return self.having(*names).select(names)


def write_checkpoint(path: Path, rows: pl.LazyFrame) -> str:
    """Write a checkpoint file, and return its checksum."""
    hasher = xxhash.xxh3_128()
    with atomic(path, durable=False) as draft, draft.open("wb") as file, guarded_writer(file, hasher.update) as sink:
        # A checkpoint is read twice and then pruned, so compressing it would cost more than it saves.
        write_all([parquet_sink(rows, sink, compression="uncompressed", statistics=False, row_group_size=ROW_GROUP)])
    return hasher.hexdigest()


def scan_file(path: Path) -> pl.LazyFrame:
    """Scan one file. A folder named like [2026] or year=2026 is not taken for a pattern or a partition."""
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def scan_pinned(path: Path) -> pl.LazyFrame:
    """Scan a file and hold it open, so that the frame gives the same rows for as long as it exists.

    On Linux and macOS a run can replace the file meanwhile. On Windows nothing can replace or delete an open file.
    """
    if IS_WINDOWS:  # given a file object there, polars would read all of it into memory
        file = path.open("rb")
        return closing_with(scan_file(path), file)
    with path.open("rb") as file:
        return pl.scan_parquet(file)


def row_count(path: Path) -> int:
    return int(scan_file(path).select(pl.len()).collect().item())


def rows_at(table: pl.LazyFrame, numbers: pl.Series) -> pl.LazyFrame:
    """Select the rows at these positions, in the table's own order."""
    position = "_bmfkit_position"
    return table.with_row_index(position).filter(pl.col(position).is_in(numbers.implode())).drop(position)


def compacted(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Copy the text of rows that were filtered from a large file, which would otherwise keep all its text in memory."""
    return rows.with_columns(pl.col(pl.String) + "")


def as_strings(table: pl.LazyFrame) -> pl.LazyFrame:
    """Cast Enum columns to String. Checkpoints store repetitive text as Enum, but users always get String."""
    return table.with_columns(enums().cast(pl.String))


def aligned(tables: Sequence[pl.LazyFrame]) -> list[pl.LazyFrame]:
    """Give every table the same columns and types, so that the tables can be compared or concatenated.

    The last table's columns come first. Each type is wide enough for all the tables, and a missing column is null.
    """
    schemas = [table.collect_schema() for table in tables]
    shared = pl.concat([schema.to_frame() for schema in reversed(schemas)], how="diagonal_relaxed").schema
    results = []
    for table, schema in zip(tables, schemas, strict=True):
        columns = []
        for name, dtype in shared.items():
            values = pl.col(name) if name in schema else pl.lit(None)
            columns.append(values.cast(dtype).alias(name))
        results.append(table.select(columns))
    return results
