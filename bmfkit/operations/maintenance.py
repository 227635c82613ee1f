"""Maintaining a workspace: verifying its files, pruning those that can be rebuilt, and removing a vintage."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl
from filelock import FileLock

from bmfkit.core.arguments import option
from bmfkit.core.errors import DataError, NotFoundError
from bmfkit.core.files import PathLike, delete_file
from bmfkit.core.vintage import parse_vintage, vintage_in
from bmfkit.pipeline.options import RunContext, RunOptions
from bmfkit.quality import evaluate, site
from bmfkit.workspace import cache, catalog, checkpoints, raw_copies, swap
from bmfkit.workspace.checkpoints import DAMAGED, CheckpointStore, UnusableCheckpoint
from bmfkit.workspace.manifest import Manifest, StoredFile
from bmfkit.workspace.paths import (
    ANY_MONTH,
    BMF,
    CSV,
    MANIFEST,
    OUTPUTS,
    PAGE,
    PARQUET,
    DatasetName,
    VintagePaths,
    Workspace,
)

DELETIONS_SCHEMA = {"vintage": pl.String, "path": pl.String, "bytes": pl.Int64, "deleted": pl.Boolean}


def verify(vintage: str | None = None, *, root: PathLike | None = None) -> pl.DataFrame:
    """Hash the raw and output files, and compare them with their manifests.

    Args:
        vintage: The vintage to verify, in every dataset. By default, all.
        root: The workspace. For a published workspace, the tables in your cache are verified.

    Returns:
        A row for each file, whose `status` is "ok", "missing" or "changed". Two other statuses are not faults:
        "pruned", and "absent" for a raw copy that no vintage was built from.

    Raises:
        NotFoundError: The vintage has not been built.

    Example:
        >>> bmfkit.verify()["status"].unique().to_list()
        ['ok']
    """
    workspace = Workspace.at(root)
    manifests = catalog.built(workspace, None)
    if vintage:
        manifests = [manifest for manifest in manifests if manifest.vintage == parse_vintage(vintage)]
        manifests = manifests or [catalog.named(workspace, vintage)]  # raises, and names the nearest vintages
    rows = [row for manifest in manifests for row in _verify_vintage(workspace, manifest)]
    if not vintage:
        for table in sorted(workspace.folder_of(PARQUET).glob(f"[!.]*_{ANY_MONTH}_{PARQUET}")):
            manifest_path = table.with_name(table.name.replace(PARQUET, MANIFEST))
            if not manifest_path.exists():
                rows.append((str(vintage_in(table.name)), workspace.relative(manifest_path), "missing"))
    return pl.DataFrame(rows, ["vintage", "path", "status"], orient="row")


def _verify_vintage(workspace: Workspace, manifest: Manifest) -> Iterator[tuple[str, str, str]]:
    needed = {file.path: file for file in (*manifest.source.files, *manifest.outputs.values())}
    copies = [] if workspace.published else raw_copies.list_copies(manifest.paths(workspace))
    others = {file.path: file for copy in copies for file in copy.files if file.path not in needed}
    for file in needed.values():
        yield manifest.vintage, file.path, _file_status(workspace, file, if_gone="missing")
    for file in others.values():
        yield manifest.vintage, file.path, _file_status(workspace, file, if_gone="absent")


def _file_status(workspace: Workspace, file: StoredFile, if_gone: str) -> str:
    if not (workspace.root / file.path).exists():
        return "pruned" if file.rebuildable else if_gone
    return "ok" if file.is_intact(workspace.root) else "changed"


def prune(
    vintage: str | None = None,
    *,
    root: PathLike | None = None,
    checkpoint_dir: PathLike | None = None,
    yes: bool = False,
    csv: bool = False,
) -> pl.DataFrame:
    """List or delete the files that can be rebuilt.

    These are the name indexes, and the checkpoints and intermediate files whose raw copy is intact. For a
    published workspace, they are everything that your cache holds of it. Nothing that was published is deleted.

    Args:
        vintage: By default, all.
        root: The workspace.
        checkpoint_dir: Where the checkpoints are, if not under the root.
        yes: Delete the files. By default they are only listed.
        csv: Include the processed CSV, unless it has been edited.

    Returns:
        A row for each file, with its `path`, its size in `bytes`, and whether it was `deleted`.

    Raises:
        UsageError: The vintage is not written like "2026-04".

    Example:
        >>> bmfkit.prune("2026-03", yes=True).height
        8
    """
    workspace = Workspace.at(root)
    if workspace.published:
        return _prune_cache(workspace, vintage, yes=yes)
    folder = workspace.checkpoints(checkpoint_dir)
    vintages = {manifest.paths(workspace) for manifest in catalog.manifests(workspace, None)}
    for dataset in {BMF, *(paths.dataset for paths in vintages)}:
        vintages |= {workspace.paths(name, dataset) for name in checkpoints.vintages_in(folder, dataset)}
    if vintage:
        name = parse_vintage(vintage)
        vintages = {paths for paths in vintages if paths.vintage == name}

    rows: list[tuple[str | None, str, int, bool]] = []
    for paths in sorted(vintages, key=lambda paths: paths.stem):
        with FileLock(paths.lock):
            for files in _rebuildable_files(CheckpointStore(paths, folder), with_csv=csv):
                rows.append((paths.vintage, str(files[0]), sum(file.stat().st_size for file in files), yes))
                if yes:
                    _delete(paths, files)
    if not vintage:
        for index in sorted(workspace.indexes.glob("*names_*")):
            rows.append((None, str(index), index.stat().st_size, yes))
            if yes:
                delete_file(index)
    return pl.DataFrame(rows, DELETIONS_SCHEMA, orient="row")


def _prune_cache(workspace: Workspace, vintage: str | None, *, yes: bool) -> pl.DataFrame:
    if vintage:
        files = cache.files_of(workspace, workspace.paths(parse_vintage(vintage), dataset="[!.]*").stem)
    else:
        # Another process may hold a lock, so the empty lock files stay.
        files = sorted(file for file in workspace.root.rglob("*") if file.is_file() and file.suffix != ".lock")
    rows = [(vintage_in(file.name), str(file), file.stat().st_size, yes) for file in files]
    if yes:
        for file in files:
            delete_file(file)
    return pl.DataFrame(rows, DELETIONS_SCHEMA, orient="row")


def _delete(paths: VintagePaths, files: list[Path]) -> None:
    if paths.output(CSV) in files:
        # Mark the CSV as rebuildable first, so that `verify` can tell a pruned file from a lost one.
        with swap.locked(paths.workspace):
            if manifest := catalog.find(paths):
                outputs = manifest.outputs | {CSV: replace(manifest.outputs[CSV], rebuildable=True)}
                swap.commit(paths.workspace, replace(manifest, outputs=outputs), {})
    for file in files:
        delete_file(file)


def _rebuildable_files(store: CheckpointStore, *, with_csv: bool) -> list[list[Path]]:
    """List each file with any metadata file. A file whose raw copy is lost may be all that is left, so it is kept."""
    paths = store.paths
    root = paths.workspace.root
    candidates: list[tuple[list[Path], str | None]] = []  # each with the hash of its input, if that is known
    for name in store.names():
        try:
            candidates.append((store.files(name), store.open(name).fingerprint.input))
        except UnusableCheckpoint as error:
            if error.reason == DAMAGED:
                candidates.append((store.files(name), None))
    if manifest := catalog.find(paths):
        outputs = manifest.outputs
        names = [name for name, file in outputs.items() if file.rebuildable and name != CSV]
        # An edited CSV is someone's work.
        if with_csv and CSV in outputs and outputs[CSV].is_intact(root) and outputs[PARQUET].is_intact(root):
            names.append(CSV)
        for name in names:
            if (root / outputs[name].path).exists():
                candidates.append(([root / outputs[name].path], manifest.source.sha256))
    if not candidates:
        return []
    intact = {copy.sha256 for copy in raw_copies.list_copies(paths) if not copy.damage(paths, thorough=True)}
    if not intact:
        return []
    return [files for files, input_hash in candidates if input_hash is None or input_hash in intact]


def remove(
    vintage: str,
    *,
    dataset: DatasetName = BMF,
    root: PathLike | None = None,
    checkpoint_dir: PathLike | None = None,
    yes: bool = False,
    force: bool = False,
) -> pl.DataFrame:
    """List or delete the files of a vintage, or of a month that failed. The raw copy is always kept.

    Args:
        vintage: A month like "2026-04".
        dataset: The dataset to remove the month from.
        root: The workspace.
        checkpoint_dir: Where the checkpoints are, if not under the root.
        yes: Delete the files. By default they are only listed.
        force: Remove the vintage even if its raw copy is missing or damaged, so that it can never be rebuilt.

    Returns:
        A row for each file, with its `path`, its size in `bytes`, and whether it was `deleted`.

    Raises:
        NotFoundError: The workspace has no such vintage.
        DataError: The raw copy is missing or damaged, and `force` is not set.

    Example:
        >>> removed = bmfkit.remove("2026-03", yes=True)
        >>> bmfkit.vintages()["vintage"].to_list()
        ['2026-04']
    """
    context = RunContext.of(RunOptions(root=root, lookups="bundled", checkpoint_dir=checkpoint_dir), dataset)
    workspace = context.workspace
    workspace.require_local()
    store = context.checkpoint_store(parse_vintage(vintage))
    paths = store.paths
    with FileLock(paths.lock), swap.locked(workspace):
        manifest = catalog.find(paths)
        files = []
        for name in (MANIFEST, *OUTPUTS, PAGE):  # the manifest goes first, because without it the rest is invisible
            files += [paths.output(name), paths.failed(name)]
        for name in store.names():
            if not store.is_foreign(name):
                files += store.files(name)
        rows = [(paths.vintage, str(file), file.stat().st_size, yes) for file in files if file.exists()]
        if not rows:
            raise NotFoundError(f"The workspace has no vintage {paths.label}. See `bmfkit list`.")
        if manifest and not force:
            damage = raw_copies.built_from(workspace, manifest).damage(paths, thorough=True)
            if damage:
                raise DataError(
                    f"{paths.vintage} was not removed, because it could never be rebuilt: {damage}. "
                    f"To remove it anyway, add {option('force', True)}."
                )
        if yes:
            swap.discard(paths)
            for file in files:
                delete_file(file)
            raw_copies.mark_unused(paths, manifest.release if manifest else None)
            if manifest:
                evaluate.judge_again(workspace, manifest, context.dataset.gates, context.default_policy)
            site.refresh(workspace)
    return pl.DataFrame(rows, DELETIONS_SCHEMA, orient="row")
