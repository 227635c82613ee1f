"""How bmfkit's own parquet files are laid out and read."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import polars as pl
import xxhash

from bmfkit.core.files import atomic, guarded_writer
from bmfkit.core.unstable import enums, parquet_sink, write_all

ROW_GROUP = 131_072
#: For the files that users keep. Every reader of parquet knows zstd. Small pages let a lookup unpack less.
KEPT: dict[str, Any] = {
    "compression": "zstd",
    "compression_level": 1,
    "row_group_size": ROW_GROUP,
    "data_page_size": 2**18,
}


class SplitTable:
    """A table whose columns are in several frames of the same rows."""

    def __init__(self, *parts: pl.LazyFrame, order: Sequence[str] = ()) -> None:
        self._parts = [(part, part.collect_schema()) for part in parts]
        types = {name: dtype for _, schema in self._parts for name, dtype in schema.items()}
        self.schema = {name: types[name] for name in order or types}

    def having(self, *needs: pl.Expr | str) -> pl.LazyFrame:
        """Only the parts that these need. Given more, polars reads a column of each, to compare their heights."""
        names = {name for each in needs for name in ([each] if isinstance(each, str) else each.meta.root_names())}
        parts = [part for part, schema in self._parts if names.intersection(schema)]
        return pl.concat(parts or [self._parts[0][0]], how="horizontal")

    def select(self, names: Iterable[str] | None = None) -> pl.LazyFrame:
        names = list(self.schema if names is None else names)
        return self.having(*names).select(names)


def write_checkpoint(path: Path, rows: pl.LazyFrame) -> str:
    """Write rows that can be made again, and give their checksum."""
    hasher = xxhash.xxh3_128()
    with atomic(path, durable=False) as draft, draft.open("wb") as file, guarded_writer(file, hasher.update) as sink:
        # They are read twice and then pruned, so compressing them would cost more than it saves.
        write_all([parquet_sink(rows, sink, compression="uncompressed", statistics=False, row_group_size=ROW_GROUP)])
    return hasher.hexdigest()


def scan_file(path: Path) -> pl.LazyFrame:
    """A folder named like [2026] or year=2026 is only a name."""
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def scan_pinned(path: Path) -> pl.LazyFrame:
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
    return table.with_columns(enums().cast(pl.String))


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
