"""Replacing all of a vintage's files at once, so that a crash leaves either the old build or the new one.

1. Each new file is written under a temporary name beside its target. It is then a `PendingFile`.
2. `commit` renames each pending file to `.NAME.staged`, and then writes the staged manifest.
3. Each staged file is renamed to its target, the manifest last.

The staged manifest is the point of no return. Any process that finds one completes step 3 before it reads. Staged
files without a staged manifest are leftovers, and are deleted.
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
from bmfkit.core.files import (
    clear_temporary_files,
    delete_file,
    flush,
    flushing,
    guarded_writer,
    replace_file,
    temporary_path,
)
from bmfkit.core.parquet import PARQUET_SETTINGS, ROW_GROUP, SplitTable, as_strings, row_count
from bmfkit.core.unstable import csv_sink, parquet_sink, write_all
from bmfkit.core.vintage import NCCS_SUFFIX
from bmfkit.formats.write import write_csv
from bmfkit.workspace import documents
from bmfkit.workspace.manifest import Manifest, StoredFile
from bmfkit.workspace.paths import CSV, INTERMEDIATE, MANIFEST, OUTPUTS, PARQUET, VintagePaths, Workspace

ROWS_PER_SLICE = 4 * ROW_GROUP


@dataclass(frozen=True)
class PendingFile:
    """An output that has been written under a temporary name."""

    path: Path
    file: StoredFile  # what the manifest will record


def write_pending_tables(
    paths: VintagePaths, table: SplitTable, columns_by_output: Mapping[str, Sequence[str]], rows: int
) -> dict[str, PendingFile]:
    """Write each output with its columns of the table. The table is read once, and the outputs are written together."""
    names = list(columns_by_output)
    temporary = {name: temporary_path(paths.output(name)) for name in names}
    hashes = {name: hashlib.sha256() for name in names}
    needed = table.select(dict.fromkeys(column for columns in columns_by_output.values() for column in columns))
    # Given the whole table at once, polars reads far ahead of a slow CSV writer, and memory grows with the rows.
    slices = [needed.slice(start, ROWS_PER_SLICE) for start in range(0, max(rows, 1), ROWS_PER_SLICE)]
    shared = pl.concat(slices).cache()  # Each batch goes to every writer, and is then freed.
    with ExitStack() as stack:
        sinks = []
        for name in names:
            file = stack.enter_context(temporary[name].open("wb"))
            writer = stack.enter_context(guarded_writer(file, hashes[name].update))
            sinks.append(_sink(shared.select(columns_by_output[name]), name, writer))
        with flushing(temporary.values()):
            write_all(sinks)
    for name in names:
        if name != CSV and (written := row_count(temporary[name])) != rows:
            raise DataError(
                f"{name} was written with {written:,} rows instead of {rows:,}. Force a full rebuild of the month."
            )
    return {name: _pending_file(paths, name, temporary[name], hashes[name].hexdigest(), rows) for name in names}


def _sink(table: pl.LazyFrame, name: str, file: Any) -> pl.LazyFrame:
    if name == CSV:
        return csv_sink(table, file)
    # Enum columns are written three times as fast as text, to identical pages. The footer declares them as text.
    schema = as_strings(table.clear()).collect().to_arrow(compat_level=pl.CompatLevel.oldest()).schema
    footer = {"ARROW:schema": base64.b64encode(schema.serialize()).decode()}
    # Statistics let a lookup by EIN skip most row groups.
    return parquet_sink(table, file, footer, statistics=name == PARQUET, **PARQUET_SETTINGS)


def write_pending_document(paths: VintagePaths, name: str, content: bytes | pl.DataFrame) -> PendingFile:
    """Write a small output. A frame is written as CSV."""
    rows = None
    if isinstance(content, pl.DataFrame):
        rows = content.height
        buffer = io.BytesIO()
        write_csv(content.lazy(), buffer)
        content = buffer.getvalue()
    temporary = temporary_path(paths.output(name))
    temporary.write_bytes(content)
    return _pending_file(paths, name, temporary, hashlib.sha256(content).hexdigest(), rows)


def _pending_file(paths: VintagePaths, name: str, temporary: Path, checksum: str, rows: int | None) -> PendingFile:
    flush(temporary)
    target = paths.workspace.relative(paths.output(name))
    file = StoredFile(target, checksum, temporary.stat().st_size, rows, rebuildable=name == INTERMEDIATE)
    return PendingFile(temporary, file)


def locked(workspace: Workspace) -> BaseFileLock:
    """Return the lock that is held while a vintage is judged and replaced, so that no other changes meanwhile."""
    return FileLock(workspace.lock("swap"), is_singleton=True)


def commit(workspace: Workspace, manifest: Manifest, new_files: Mapping[str, Path]) -> None:
    """Put the new files and the manifest in place. Any other file that the manifest lists stays as it is."""
    paths = manifest.paths(workspace)
    with locked(workspace):
        _finish(paths)
        discard(paths)
        for name, temporary in new_files.items():
            replace_file(temporary, _staged(paths.output(name)))
        documents.write(_staged(paths.output(MANIFEST)), manifest)
        _finish(paths)


def clear_leftovers(month: VintagePaths) -> None:
    """Finish or delete what an interrupted run left of either vintage of a month. The caller holds the month's lock."""
    with locked(month.workspace):
        for paths in (month, month.named(month.vintage + NCCS_SUFFIX)):
            _finish(paths)
            discard(paths)
        for folder in {month.workspace.folder_of(name) for name in OUTPUTS}:
            clear_temporary_files(folder, month.stem)


def discard(paths: VintagePaths) -> None:
    """Delete the staged files of a swap that will not be finished."""
    for name in (MANIFEST, *OUTPUTS):
        delete_file(_staged(paths.output(name)))


def finish_all(workspace: Workspace) -> list[Manifest]:
    """Finish every interrupted swap. For each that is blocked, return a manifest that points to its staged files."""
    blocked = []
    for staged in workspace.folder_of(MANIFEST).glob(f".*_{MANIFEST}.staged"):
        with suppress(FileNotFoundError):  # its own run has just finished the swap
            manifest = Manifest.read(staged, workspace)
            try:
                with locked(workspace):
                    _finish(manifest.paths(workspace), wait=False)
            except (BmfError, OSError):  # a file is open in Excel, or the workspace is read-only
                blocked.append(_with_staged_paths(workspace, manifest))
    return blocked


def obstacle(paths: VintagePaths) -> str | None:
    """Return a message that names the file that is blocking this vintage's swap, if there is one."""
    if not _staged(paths.output(MANIFEST)).exists():
        return None
    waiting = [paths.output(name) for name in OUTPUTS if _staged(paths.output(name)).exists()]
    file = waiting[0] if waiting else paths.output(MANIFEST)
    return (
        f"{paths.vintage} has been rebuilt, but {file} could not be replaced, and is still the old one. "
        "Close any program that has it open, such as Excel, and the next bmfkit command will finish the job."
    )


def _staged(target: Path) -> Path:
    return target.with_name(f".{target.name}.staged")


def _finish(paths: VintagePaths, *, wait: bool = True) -> None:
    """Move the staged files into place. A file that cannot be replaced holds back the manifest, but no other file.

    A reader does not `wait` for a file that another program holds, because it can read the staged files instead.
    """
    rename = replace_file if wait else Path.replace
    delete = delete_file if wait else Path.unlink
    staged_manifest = _staged(paths.output(MANIFEST))
    if not staged_manifest.exists():
        return
    outputs = Manifest.read(staged_manifest, paths.workspace).outputs
    failures: list[OSError] = []
    for name in (*OUTPUTS, MANIFEST):
        target = paths.output(name)
        if name == MANIFEST and failures:
            break
        try:
            if name != MANIFEST and name not in outputs:
                if target.exists():
                    delete(target)  # it belongs to the build that is being replaced
            elif _staged(target).exists():
                rename(_staged(target), target)
        except OSError as error:
            failures.append(error)
    if failures:
        raise BmfError(f"{obstacle(paths)} ({failures[0]})")


def _with_staged_paths(workspace: Workspace, manifest: Manifest) -> Manifest:
    outputs = dict(manifest.outputs)
    for name, file in manifest.outputs.items():
        staged = _staged(workspace.root / file.path)
        if staged.exists():
            outputs[name] = replace(file, path=workspace.relative(staged))
    return replace(manifest, outputs=outputs)
