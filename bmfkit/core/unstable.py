"""Wrappers for the polars calls that are marked unstable, so that a new polars release affects only this file."""

import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import polars as pl
from polars.io.plugins import register_io_source

from bmfkit.core.errors import BmfError

T = TypeVar("T")


def lines_of(block: bytes, limit: int | None = None) -> pl.DataFrame:
    """Split bytes into a frame with one row for each line."""
    return pl.read_lines(block, n_rows=limit)


def enums() -> pl.Expr:
    """Select every Enum column."""
    return pl.selectors.enum().as_expr()


def overlapping_matches(text: pl.Expr, patterns: pl.Series) -> pl.Expr:
    """List each occurrence in the text of any of the literal patterns, including those that overlap."""
    return text.str.extract_many(patterns.implode(), overlapping=True)


def updated(rows: pl.DataFrame, changes: pl.DataFrame, key: str) -> pl.DataFrame:
    """Overwrite values in `rows` with the non-null values in `changes` that have the same key. Keep the row order."""
    return rows.update(changes, on=key, maintain_order="left")


def stream_batches(
    consume: Callable[[pl.LazyFrame], T], batches: Callable[[], Iterable[pl.DataFrame]], schema: pl.Schema
) -> T:
    """Call `consume` with a LazyFrame that streams the batches, and return its result."""
    failures: list[BmfError] = []

    def source(*_: object) -> Iterator[pl.DataFrame]:
        try:
            yield from batches()
        except BmfError as error:  # polars wraps the error in one of its own, which loses the type.
            failures.append(error)
            raise

    try:
        return consume(register_io_source(source, schema=schema))
    except Exception:
        if failures:
            raise failures[0] from None
        raise


def closing_with(table: pl.LazyFrame, file: BinaryIO) -> pl.LazyFrame:
    """Return the same table, and close the file when no frame that is made from the table is left."""

    def unchanged(frame: pl.LazyFrame, schema: pl.Schema) -> pl.LazyFrame:
        return frame

    # The plan keeps the function alive, but the optimizer never sees it, so filters still reach the scan.
    weakref.finalize(unchanged, file.close)
    return table.pipe_with_schema(unchanged)


def csv_sink(table: pl.LazyFrame, file: Any) -> pl.LazyFrame:
    """Plan a CSV write, for `write_all` to run."""
    return table.sink_csv(file, lazy=True)


def parquet_sink(table: pl.LazyFrame, file: Any, footer: dict[str, str] | None = None, **layout: Any) -> pl.LazyFrame:
    """Plan a parquet write, for `write_all` to run. `footer` is stored as the file's metadata."""
    sink: pl.LazyFrame = table.sink_parquet(file, metadata=footer, lazy=True, **layout)
    return sink


def write_all(sinks: Sequence[pl.LazyFrame]) -> None:
    """Run the planned writes together."""
    # Sharing one scan between a join's two sides, or between slices, would hold the input in memory to the end.
    pl.collect_all(sinks, optimizations=pl.QueryOptFlags(comm_subplan_elim=False))


def footer_of(path: Path) -> dict[str, str]:
    """Read the metadata of a parquet file."""
    return pl.read_parquet_metadata(path)
