"""Replacing a vintage's files all at once.

Each new file is first staged under a hidden name beside its target. Staging the manifest is the point of no return:
whoever finds a staged manifest finishes the swap before reading. Without one, staged files are only litter.
"""

import base64
import hashlib
import io
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl
from filelock import BaseFileLock, FileLock

from bmfkit.core.errors import BmfError, DataError
from bmfkit.core.files import clear_temporary_files, flush, flushing, guarded_writer, temporary_path
from bmfkit.core.parquet import KEPT, ROW_GROUP, as_strings, row_count
from bmfkit.core.unstable import csv_sink, parquet_sink, write_all
from bmfkit.core.vintage import SECOND_NAME
from bmfkit.formats.write import write_csv
from bmfkit.workspace import documents
from bmfkit.workspace.manifest import Manifest, StoredFile
from bmfkit.workspace.paths import CSV, INTERMEDIATE, MANIFEST, OUTPUTS, PARQUET, VintagePaths, Workspace

# A vintage's files, written as hidden drafts beside their places.


ROWS_PER_SLICE = 4 * ROW_GROUP


@dataclass(frozen=True)
class PendingFile:
    path: Path
    file: StoredFile  # as the manifest will record it


def write_pending_tables(
    paths: VintagePaths, names: Sequence[str], table: pl.LazyFrame, rows: int
) -> dict[str, PendingFile]:
    """Write the table as each of these outputs, side by side."""
    targets, hashes = (
        {name: temporary_path(paths.output(name)) for name in names},
        {name: hashlib.sha256() for name in names},
    )
    # Given the whole table at once, polars reads far ahead of a slow CSV, and memory grows with the rows.
    table = pl.concat(table.slice(start, ROWS_PER_SLICE) for start in range(0, max(rows, 1), ROWS_PER_SLICE))
    with ExitStack() as stack:
        files = {name: stack.enter_context(targets[name].open("wb")) for name in names}
        sinks = [
            _sink(table, name, stack.enter_context(guarded_writer(files[name], hashes[name].update))) for name in names
        ]
        with flushing(targets.values()):
            write_all(sinks)
    for name in names:
        if name != CSV and (written := row_count(targets[name])) != rows:
            raise DataError(f"{name} came out with {written:,} rows, not {rows:,}. Run again with --force.")
    return {name: _draft(paths, name, targets[name], hashes[name].hexdigest(), rows) for name in names}


def _sink(table: pl.LazyFrame, name: str, file: Any) -> pl.LazyFrame:
    if name == CSV:
        return csv_sink(table, file)
    # Enums are written three times as fast, to the same pages. Only the schema in the footer says they are text.
    schema = as_strings(table.clear()).collect().to_arrow(compat_level=pl.CompatLevel.oldest()).schema
    footer = {"ARROW:schema": base64.b64encode(schema.serialize()).decode()}
    # Statistics let a lookup by EIN skip most row groups.
    return parquet_sink(table, file, footer, statistics=name == PARQUET, **KEPT)


def write_pending_document(paths: VintagePaths, name: str, content: bytes | pl.DataFrame) -> PendingFile:
    rows = None
    if isinstance(content, pl.DataFrame):
        rows, text = content.height, io.BytesIO()
        write_csv(content.lazy(), text)
        content = text.getvalue()
    path = temporary_path(paths.output(name))
    path.write_bytes(content)
    return _draft(paths, name, path, hashlib.sha256(content).hexdigest(), rows)


def _draft(paths: VintagePaths, name: str, path: Path, checksum: str, rows: int | None) -> PendingFile:
    flush(path)
    place = paths.output(name).relative_to(paths.workspace.root).as_posix()
    return PendingFile(path, StoredFile(place, checksum, path.stat().st_size, rows, rebuildable=name == INTERMEDIATE))


def locked(workspace: Workspace) -> BaseFileLock:
    """Held while vintages are judged and replaced, so that each is judged against the others as they stay."""
    return FileLock(workspace.lock("swap"), is_singleton=True)


def commit(workspace: Workspace, manifest: Manifest, drafts: Mapping[str, Path]) -> None:
    """Put the drafts and the manifest in place. Any other file that the manifest lists stays as it is."""
    paths = manifest.paths(workspace)
    with locked(workspace):
        _start_afresh(paths)
        for name, draft in drafts.items():
            draft.replace(_staged(paths.output(name)))
        documents.write(_staged(paths.output(MANIFEST)), manifest)
        _finish(paths)


def clear_leftovers(month: VintagePaths) -> None:
    """Finish or delete what an interrupted run left of either vintage of a month. The caller holds the month's lock."""
    with locked(month.workspace):
        for vintage in (month.vintage, month.vintage + SECOND_NAME):
            _start_afresh(month.named(vintage))
        for folder in set(map(month.workspace.folder_of, OUTPUTS)):
            clear_temporary_files(folder, month.stem)


def discard(paths: VintagePaths) -> None:
    """Give up a swap that could not be finished."""
    for name in (MANIFEST, *OUTPUTS):
        _staged(paths.output(name)).unlink(missing_ok=True)


def finish_all(workspace: Workspace) -> list[Manifest]:
    """Finish each interrupted swap. Gives the manifests of those that cannot be, with the paths to read them by."""
    stuck = []
    for pending in workspace.folder_of(MANIFEST).glob(f".*_{MANIFEST}.staged"):
        with suppress(FileNotFoundError):  # its own run has just finished it
            manifest = Manifest.read(pending)
            try:
                with locked(workspace):
                    _finish(manifest.paths(workspace))
            except (BmfError, OSError):  # a file is open in Excel, or the workspace is read-only
                stuck.append(_as_staged(workspace, manifest))
    return stuck


def obstacle(paths: VintagePaths) -> str | None:
    """Says which file keeps this vintage's swap from finishing, if one does."""
    if not _staged(paths.output(MANIFEST)).exists():
        return None
    waiting = [path for path in map(paths.output, OUTPUTS) if _staged(path).exists()] or [paths.output(MANIFEST)]
    return (
        f"{paths.vintage} has been rebuilt, but {waiting[0]} could not be replaced, and is still the old one. "
        "Close any program that has it open, such as Excel, and the next bmfkit command will finish the job."
    )


def _staged(target: Path) -> Path:
    return target.with_name(f".{target.name}.staged")


def _start_afresh(paths: VintagePaths) -> None:
    _finish(paths)
    discard(paths)


def _finish(paths: VintagePaths) -> None:
    """A file that cannot be replaced holds back the manifest, but no other file."""
    pending = _staged(paths.output(MANIFEST))
    if not pending.exists():
        return
    listed, failures = Manifest.read(pending).outputs, list[OSError]()
    for name in (*OUTPUTS, MANIFEST):
        target = paths.output(name)
        try:
            if name not in (*listed, MANIFEST):
                target.unlink(missing_ok=True)  # it belongs to the build that is being replaced
            elif _staged(target).exists() and not (name == MANIFEST and failures):
                _staged(target).replace(target)
        except OSError as error:
            failures.append(error)
    if failures:
        raise BmfError(f"{obstacle(paths)} ({failures[0].strerror}: {failures[0].filename2 or failures[0].filename})")


def _as_staged(workspace: Workspace, manifest: Manifest) -> Manifest:
    outputs = dict(manifest.outputs)
    for name, file in manifest.outputs.items():
        if (path := _staged(workspace.root / file.path)).exists():
            outputs[name] = replace(file, path=path.relative_to(workspace.root).as_posix())
    return replace(manifest, outputs=outputs)
