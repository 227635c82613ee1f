"""Taking a vintage out of the workspace."""

from dataclasses import replace
from pathlib import Path

import polars as pl
from filelock import FileLock

from bmfkit.core.errors import DataError, NotFoundError
from bmfkit.core.files import PathLike
from bmfkit.core.vintage import parse_vintage, vintage_in
from bmfkit.pipeline.options import RunOptions
from bmfkit.quality import evaluate, site
from bmfkit.workspace import catalog, checkpoints, raw_copies, swap
from bmfkit.workspace.checkpoints import DAMAGED, FOREIGN, CheckpointStore
from bmfkit.workspace.manifest import StoredFile
from bmfkit.workspace.paths import ANY_MONTH, BMF, CSV, MANIFEST, OUTPUTS, PAGE, PARQUET, VintagePaths, Workspace

# Checking the stored files, and clearing out those that can be rebuilt.


DELETIONS = {"vintage": pl.String, "path": pl.String, "bytes": pl.Int64, "deleted": pl.Boolean}


def verify(vintage: str | None = None, *, root: PathLike | None = None) -> pl.DataFrame:
    """Hash the raw and output files, and compare them with their manifests.

    Each is ok, missing or changed. Two more are no fault: pruned, and absent, for a raw copy that no vintage rests on.

    Args:
        vintage: With None, all. It is verified in every dataset.
        root: The workspace.
    """
    workspace = Workspace.at(root)

    def status(file: StoredFile, if_gone: str) -> str:
        if not (workspace.root / file.path).exists():
            return "pruned" if file.rebuildable else if_gone
        return "ok" if file.is_intact(workspace.root) else "changed"

    rows = []
    held = catalog.built(workspace, None)
    if vintage:
        held = [each for each in held if each.vintage == parse_vintage(vintage)] or [catalog.named(workspace, vintage)]
    for manifest in held:
        needed = [*manifest.source.files, *manifest.outputs.values()]
        copies = {file.path: file for each in raw_copies.list_copies(manifest.paths(workspace)) for file in each.files}
        others = [file for path, file in copies.items() if path not in (each.path for each in needed)]
        rows += [(manifest.vintage, file.path, status(file, "missing")) for file in needed]
        rows += [(manifest.vintage, file.path, status(file, "absent")) for file in others]
    for table in [] if vintage else sorted(workspace.folder_of(PARQUET).glob(f"[!.]*_{ANY_MONTH}_{PARQUET}")):
        if not (path := table.with_name(table.name.replace(PARQUET, MANIFEST))).exists():
            rows.append((str(vintage_in(table.name)), path.relative_to(workspace.root).as_posix(), "missing"))
    return pl.DataFrame(rows, ["vintage", "path", "status"], orient="row")


def prune(
    vintage: str | None = None,
    *,
    root: PathLike | None = None,
    checkpoint_dir: PathLike | None = None,
    yes: bool = False,
    csv: bool = False,
) -> pl.DataFrame:
    """List the files that can be rebuilt: indexes, and checkpoints and intermediate files whose raw copy is intact.

    Args:
        vintage: With None, all.
        root: The workspace.
        checkpoint_dir: Where the checkpoints are, if not under the root.
        yes: Delete them.
        csv: The processed CSV too, unless it has been edited.
    """
    workspace = Workspace.at(root)
    folder = workspace.checkpoints(checkpoint_dir)
    vintages = {manifest.paths(workspace) for manifest in catalog.manifests(workspace, None)}
    for dataset in {BMF, *(paths.dataset for paths in vintages)}:
        vintages |= {workspace.paths(name, dataset) for name in checkpoints.vintages_in(folder, dataset)}
    rows: list[tuple[str | None, str, int, bool]] = []
    for paths in sorted(vintages, key=lambda paths: paths.stem):
        if vintage and paths.vintage != parse_vintage(vintage):
            continue
        with FileLock(paths.lock):
            for files in _rebuildable(CheckpointStore(paths, folder), csv):
                rows.append((paths.vintage, str(files[0]), sum(file.stat().st_size for file in files), yes))
                if yes and files == [paths.output(CSV)]:
                    _give_up_csv(paths)
                for file in files if yes else ():
                    file.unlink()
    for index in [] if vintage else sorted(workspace.indexes.glob("*names_*")):
        rows.append((None, str(index), index.stat().st_size, yes))
        if yes:
            index.unlink(missing_ok=True)
    return pl.DataFrame(rows, DELETIONS, orient="row")


def _give_up_csv(paths: VintagePaths) -> None:
    """So that `verify` can tell a pruned one from a lost one."""
    with swap.locked(paths.workspace):
        if manifest := catalog.find(paths):
            outputs = manifest.outputs | {CSV: replace(manifest.outputs[CSV], rebuildable=True)}
            swap.commit(paths.workspace, replace(manifest, outputs=outputs), {})


def _rebuildable(store: CheckpointStore, with_csv: bool) -> list[list[Path]]:
    """Each file, with its label. One whose raw copy is gone or changed may be all that is left of it, so it stays."""
    paths = store.paths
    made_from: list[tuple[list[Path], str | None]] = []
    for name in store.names():
        found = store.find(name)
        if not isinstance(found, str):
            made_from.append((store.files(name), found.label.fingerprint.input))
        elif found == DAMAGED:
            made_from.append((store.files(name), None))
    if manifest := catalog.find(paths):
        root, outputs = paths.workspace.root, manifest.outputs
        names = [name for name, file in outputs.items() if file.rebuildable and name != CSV]
        if with_csv and CSV in outputs and all(outputs[name].is_intact(root) for name in (CSV, PARQUET)):
            names.append(CSV)  # one that has been edited is someone's work
        targets = [root / outputs[name].path for name in names]
        made_from += [([path], manifest.source.sha256) for path in targets if path.exists()]
    captures = raw_copies.list_copies(paths) if made_from else []
    held = {capture.sha256 for capture in captures if not capture.damage(paths, thorough=True)}
    return [files for files, source in made_from if source in held or (source is None and held)]


def remove(
    vintage: str,
    *,
    dataset: str = BMF,
    root: PathLike | None = None,
    checkpoint_dir: PathLike | None = None,
    yes: bool = False,
    force: bool = False,
) -> pl.DataFrame:
    """List a vintage's files, or those of a month that failed. The raw copy is never among them.

    Args:
        vintage: Like "2026-04".
        dataset: "bmf", "pub78" or "revocations".
        root: The workspace.
        checkpoint_dir: Where the checkpoints are, if not under the root.
        yes: Delete them.
        force: Even if the raw copy is missing or damaged, so that the vintage is all that is left of that month.
    """
    workspace = Workspace.at(root)
    request = RunOptions.of(
        workspace, dataset_name=dataset, lookups="bundled", checkpoint_dir=workspace.checkpoints(checkpoint_dir)
    )
    store = request.store(parse_vintage(vintage))
    paths = store.paths
    with FileLock(paths.lock), swap.locked(workspace):
        manifest = catalog.find(paths)
        # The manifest goes first: without it, the rest is invisible.
        targets = [place(name) for name in (MANIFEST, *OUTPUTS, PAGE) for place in (paths.output, paths.failed)]
        targets += [file for name in store.names() if store.find(name) != FOREIGN for file in store.files(name)]
        rows = [(paths.vintage, str(path), path.stat().st_size, yes) for path in targets if path.exists()]
        if not rows:
            raise NotFoundError(f"The workspace has no vintage {paths.label}. See `bmfkit list`.")
        if (
            manifest
            and not force
            and (damage := raw_copies.built_from(workspace, manifest).damage(paths, thorough=True))
        ):
            raise DataError(f"{paths.vintage} could never be built again, since {damage}. To lose it, add --force.")
        if yes:
            swap.discard(paths)
            for path in targets:
                path.unlink(missing_ok=True)
            raw_copies.give_up(paths, manifest.release if manifest else None)
            if manifest:
                evaluate.judge_again(workspace, manifest, request.dataset.gates, request.usual_policy)
            site.refresh(workspace)
    return pl.DataFrame(rows, DELETIONS, orient="row")
