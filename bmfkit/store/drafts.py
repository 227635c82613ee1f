"""A vintage's files, written as hidden drafts beside their places."""

import base64
import hashlib
import io
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from bmfkit.errors import DataError
from bmfkit.files import draft_of, flush, flushing, outlet
from bmfkit.parquet import KEPT, ROW_GROUP, as_strings, row_count
from bmfkit.store.manifest import StoredFile
from bmfkit.store.workspace import CSV, INTERMEDIATE, PARQUET, Slot
from bmfkit.tables.writing import write_csv
from bmfkit.unstable import csv_sink, parquet_sink, write_all

STRETCH = 4 * ROW_GROUP


@dataclass(frozen=True)
class Draft:
    path: Path
    file: StoredFile  # as the manifest will record it


def draft_tables(slot: Slot, names: Sequence[str], table: pl.LazyFrame, rows: int) -> dict[str, Draft]:
    """Write the table as each of these outputs, side by side."""
    paths, hashes = {name: draft_of(slot.output(name)) for name in names}, {name: hashlib.sha256() for name in names}
    # Given the whole table at once, polars reads far ahead of a slow CSV, and memory grows with the rows.
    table = pl.concat(table.slice(start, STRETCH) for start in range(0, max(rows, 1), STRETCH))
    with ExitStack() as stack:
        files = {name: stack.enter_context(paths[name].open("wb")) for name in names}
        sinks = [_sink(table, name, stack.enter_context(outlet(files[name], hashes[name].update))) for name in names]
        with flushing(paths.values()):
            write_all(sinks)
    for name in names:
        if name != CSV and (written := row_count(paths[name])) != rows:
            raise DataError(f"{name} came out with {written:,} rows, not {rows:,}. Run again with --force.")
    return {name: _draft(slot, name, paths[name], hashes[name].hexdigest(), rows) for name in names}


def _sink(table: pl.LazyFrame, name: str, file: Any) -> pl.LazyFrame:
    if name == CSV:
        return csv_sink(table, file)
    # Enums are written three times as fast, to the same pages. Only the schema in the footer says they are text.
    schema = as_strings(table.clear()).collect().to_arrow(compat_level=pl.CompatLevel.oldest()).schema
    footer = {"ARROW:schema": base64.b64encode(schema.serialize()).decode()}
    # Statistics let a lookup by EIN skip most row groups.
    return parquet_sink(table, file, footer, statistics=name == PARQUET, **KEPT)


def draft_document(slot: Slot, name: str, content: bytes | pl.DataFrame) -> Draft:
    rows = None
    if isinstance(content, pl.DataFrame):
        rows, text = content.height, io.BytesIO()
        write_csv(content.lazy(), text)
        content = text.getvalue()
    path = draft_of(slot.output(name))
    path.write_bytes(content)
    return _draft(slot, name, path, hashlib.sha256(content).hexdigest(), rows)


def _draft(slot: Slot, name: str, path: Path, checksum: str, rows: int | None) -> Draft:
    flush(path)
    place = slot.output(name).relative_to(slot.workspace.root).as_posix()
    return Draft(path, StoredFile(place, checksum, path.stat().st_size, rows, rebuildable=name == INTERMEDIATE))
