"""The calls that polars marks as unstable, in one place to look when it has a new release."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import polars as pl
from polars.io.plugins import register_io_source

from bmfkit.core.errors import BmfError

T = TypeVar("T")


def lines_of(block: bytes, limit: int | None = None) -> pl.DataFrame:
    return pl.read_lines(block, n_rows=limit)


def enums() -> pl.Expr:
    return pl.selectors.enum().as_expr()


def updated(rows: pl.DataFrame, changes: pl.DataFrame, key: str) -> pl.DataFrame:
    """The rows, in their order, with each value that the changes have for their key."""
    return rows.update(changes, on=key, maintain_order="left")


def stream_batches(
    consume: Callable[[pl.LazyFrame], T], batches: Callable[[], Iterable[pl.DataFrame]], schema: pl.Schema
) -> T:
    """Give the batches to `consume` as one frame that streams."""
    failures: list[BmfError] = []

    def source(*_: object) -> Iterator[pl.DataFrame]:
        try:
            yield from batches()
        except BmfError as error:  # polars would wrap it, and lose its kind
            failures.append(error)
            raise

    try:
        return consume(register_io_source(source, schema=schema))
    except Exception:
        if failures:
            raise failures[0] from None
        raise


def csv_sink(table: pl.LazyFrame, file: Any) -> pl.LazyFrame:
    return table.sink_csv(file, lazy=True)


def parquet_sink(table: pl.LazyFrame, file: Any, footer: dict[str, str] | None = None, **layout: Any) -> pl.LazyFrame:
    sink: pl.LazyFrame = table.sink_parquet(file, metadata=footer, lazy=True, **layout)
    return sink


def write_all(sinks: Sequence[pl.LazyFrame]) -> None:
    # Sharing one scan between a join's two sides, or between slices, would hold the input in memory to the end.
    pl.collect_all(sinks, optimizations=pl.QueryOptFlags(comm_subplan_elim=False))


def footer_of(path: Path) -> dict[str, str]:
    return pl.read_parquet_metadata(path)
