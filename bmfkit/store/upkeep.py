"""Checking the stored files, and clearing out those that can be rebuilt."""

from dataclasses import replace
from pathlib import Path

import polars as pl
from filelock import FileLock

from bmfkit.files import PathLike
from bmfkit.store import catalog, checkpoints, raw_copies, swap
from bmfkit.store.checkpoints import DAMAGED, Shelf
from bmfkit.store.manifest import StoredFile
from bmfkit.store.workspace import ANY_MONTH, BMF, CSV, MANIFEST, PARQUET, Slot, Workspace
from bmfkit.vintage import parse_vintage, vintage_in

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
        copies = {file.path: file for each in raw_copies.captures(manifest.slot(workspace)) for file in each.files}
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
    slots = {manifest.slot(workspace) for manifest in catalog.manifests(workspace, None)}
    for dataset in {BMF, *(slot.dataset for slot in slots)}:
        slots |= {workspace.slot(name, dataset) for name in checkpoints.vintages_in(folder, dataset)}
    rows: list[tuple[str | None, str, int, bool]] = []
    for slot in sorted(slots, key=lambda slot: slot.stem):
        if vintage and slot.vintage != parse_vintage(vintage):
            continue
        with FileLock(slot.lock):
            for files in _rebuildable(Shelf(slot, folder), csv):
                rows.append((slot.vintage, str(files[0]), sum(file.stat().st_size for file in files), yes))
                if yes and files == [slot.output(CSV)]:
                    _give_up_csv(slot)
                for file in files if yes else ():
                    file.unlink()
    for index in [] if vintage else sorted(workspace.indexes.glob("*names_*")):
        rows.append((None, str(index), index.stat().st_size, yes))
        if yes:
            index.unlink(missing_ok=True)
    return pl.DataFrame(rows, DELETIONS, orient="row")


def _give_up_csv(slot: Slot) -> None:
    """So that `verify` can tell a pruned one from a lost one."""
    with swap.locked(slot.workspace):
        if manifest := catalog.find(slot):
            outputs = manifest.outputs | {CSV: replace(manifest.outputs[CSV], rebuildable=True)}
            swap.commit(slot.workspace, replace(manifest, outputs=outputs), {})


def _rebuildable(shelf: Shelf, with_csv: bool) -> list[list[Path]]:
    """Each file, with its label. One whose raw copy is gone or changed may be all that is left of it, so it stays."""
    slot = shelf.slot
    made_from: list[tuple[list[Path], str | None]] = []
    for name in shelf.names():
        found = shelf.find(name)
        if not isinstance(found, str):
            made_from.append((shelf.files(name), found.label.fingerprint.input))
        elif found == DAMAGED:
            made_from.append((shelf.files(name), None))
    if manifest := catalog.find(slot):
        root, outputs = slot.workspace.root, manifest.outputs
        names = [name for name, file in outputs.items() if file.rebuildable and name != CSV]
        if with_csv and CSV in outputs and all(outputs[name].is_intact(root) for name in (CSV, PARQUET)):
            names.append(CSV)  # one that has been edited is someone's work
        paths = [root / outputs[name].path for name in names]
        made_from += [([path], manifest.source.sha256) for path in paths if path.exists()]
    captures = raw_copies.captures(slot) if made_from else []
    held = {capture.sha256 for capture in captures if not capture.damage(slot, thorough=True)}
    return [files for files, source in made_from if source in held or (source is None and held)]
