"""Checking the stored files, and clearing out those that can be rebuilt."""

from pathlib import Path

import polars as pl
from filelock import FileLock

from bmfkit.files import PathLike
from bmfkit.pipeline.checkpoints import checkpoint_path, checkpointed_vintages, read
from bmfkit.pipeline.fingerprints import CHECKPOINTS
from bmfkit.store import catalog, raw_copies
from bmfkit.store.manifest import Manifest, StoredFile
from bmfkit.store.workspace import Workspace, stem
from bmfkit.vintage import parse_vintage


def verify(vintage: str | None = None, *, root: PathLike | None = None) -> pl.DataFrame:
    """Hash the raw and output files of one vintage or all. Each is ok, pruned (no fault), missing or changed."""
    workspace = Workspace.at(root)
    rows = []
    for manifest in [catalog.choose(workspace, vintage)] if vintage else catalog.built(workspace):
        copies = [file for capture in raw_copies.captures(workspace, manifest.vintage) for file in capture.files]
        for file in dict.fromkeys([*_sources(manifest), *copies, *manifest.outputs.values()]):
            if (workspace.root / file.path).exists():
                finding = "ok" if file.is_intact(workspace.root) else "changed"
            else:
                finding = "pruned" if file.rebuildable else "missing"
            rows.append((manifest.vintage, file.path, finding))
    return pl.DataFrame(rows, ["vintage", "path", "status"], orient="row")


def prune(
    vintage: str | None = None,
    *,
    root: PathLike | None = None,
    checkpoint_dir: PathLike | None = None,
    yes: bool = False,
) -> pl.DataFrame:
    """List the checkpoints and intermediate files that can be rebuilt from raw copies. Deletes them only with `yes`."""
    workspace = Workspace.at(root)
    folder = workspace.checkpoints(checkpoint_dir)
    months = {*checkpointed_vintages(folder), *(manifest.vintage for manifest in catalog.manifests(workspace))}
    rows = []
    for month in sorted(months & {parse_vintage(vintage)} if vintage else months):
        with FileLock(workspace.lock(stem(month))):
            for path in _rebuildable(workspace, folder, month):
                rows.append((month, str(path), path.stat().st_size, yes))
                if yes:
                    path.unlink()
    return pl.DataFrame(
        rows, {"vintage": pl.String, "path": pl.String, "bytes": pl.Int64, "deleted": pl.Boolean}, orient="row"
    )


def _sources(manifest: Manifest) -> list[StoredFile]:
    return [StoredFile(**file) for file in manifest.source["files"]]


def _rebuildable(workspace: Workspace, folder: Path, vintage: str) -> list[Path]:
    """A file whose raw copy is gone or changed may be all that is left of that month, so it stays."""
    inputs: dict[Path, str | None] = {}
    for name in CHECKPOINTS:
        checkpoint = read(path := checkpoint_path(folder, vintage, name))
        inputs[path] = None if isinstance(checkpoint, str) else checkpoint.fingerprint.input
    if manifest := catalog.find(workspace, vintage):
        inputs |= {
            workspace.root / file.path: manifest.source["sha256"]
            for file in manifest.outputs.values()
            if file.rebuildable
        }
    inputs = {path: made_from for path, made_from in inputs.items() if path.exists()}
    held = {
        capture.sha256
        for capture in (raw_copies.captures(workspace, vintage) if inputs else [])
        if all(file.is_intact(workspace.root) for file in capture.files)
    }
    return [path for path, made_from in inputs.items() if made_from in held or (made_from is None and held)]
