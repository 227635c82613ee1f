"""Streaming the source files into the first checkpoint, with the account of every line in its footer."""

import base64
import io
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import polars as pl
from polars.io.plugins import register_io_source

from bmfkit.datasets.bmf.reader import RawReader
from bmfkit.errors import BmfError
from bmfkit.files import atomic
from bmfkit.parquet import scan_file
from bmfkit.pipeline import checkpoints
from bmfkit.pipeline.checkpoints import Checkpoint
from bmfkit.pipeline.fingerprints import Fingerprint
from bmfkit.quality.accounts import account_of
from bmfkit.quality.repeats import exact_repeats, without_rows
from bmfkit.store.raw_copies import Capture
from bmfkit.store.workspace import Workspace


def write_raw(path: Path, workspace: Workspace, capture: Capture, fingerprint: Fingerprint) -> Checkpoint:
    reader = RawReader(capture.paths(workspace), strict=False)  # a gate reports missing columns
    repeats = pl.DataFrame()
    failures: list[BmfError] = []

    def batches(columns: list[str] | None, *_: object) -> Iterator[pl.DataFrame]:
        try:
            yield from reader.batches()
        except BmfError as error:  # polars would wrap it, and lose its kind
            failures.append(error)

    def notes() -> dict[str, Any]:
        if failures:
            return {}
        reading, exclusions = account_of(reader, repeats)
        packed = exclusions.write_ipc(None, compression="zstd").getvalue()
        return {"capture": asdict(capture), "reading": reading, "exclusions": base64.b64encode(packed).decode()}

    with atomic(path) as draft:
        checkpoints.sink(draft, register_io_source(batches, schema=reader.schema), fingerprint, notes)
        if failures:
            raise failures[0]
        repeats = exact_repeats(scan_file(draft))
        if repeats.height:  # rare enough to be worth a second pass
            with atomic(draft) as second_draft:
                checkpoints.sink(second_draft, without_rows(scan_file(draft), repeats), fingerprint, notes)
    return checkpoints.describe(path)


def exclusions_of(raw: Checkpoint) -> pl.DataFrame:
    return pl.read_ipc(io.BytesIO(base64.b64decode(raw.notes["exclusions"])))
