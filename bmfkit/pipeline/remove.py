"""Taking a vintage out of the workspace."""

import polars as pl
from filelock import FileLock

from bmfkit.errors import DataError, NotFoundError
from bmfkit.files import PathLike
from bmfkit.pipeline.request import Request
from bmfkit.quality import site, verdicts
from bmfkit.store import catalog, raw_copies, swap
from bmfkit.store.checkpoints import FOREIGN
from bmfkit.store.upkeep import DELETIONS
from bmfkit.store.workspace import BMF, MANIFEST, OUTPUTS, PAGE, Workspace
from bmfkit.vintage import parse_vintage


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
    request = Request.of(
        workspace, dataset_name=dataset, lookups="bundled", checkpoint_dir=workspace.checkpoints(checkpoint_dir)
    )
    shelf = request.shelf(parse_vintage(vintage))
    slot = shelf.slot
    with FileLock(slot.lock), swap.locked(workspace):
        manifest = catalog.find(slot)
        # The manifest goes first: without it, the rest is invisible.
        paths = [place(name) for name in (MANIFEST, *OUTPUTS, PAGE) for place in (slot.output, slot.failed)]
        paths += [file for name in shelf.names() if shelf.find(name) != FOREIGN for file in shelf.files(name)]
        rows = [(slot.vintage, str(path), path.stat().st_size, yes) for path in paths if path.exists()]
        if not rows:
            raise NotFoundError(f"The workspace has no vintage {slot.label}. See `bmfkit list`.")
        if (
            manifest
            and not force
            and (damage := raw_copies.built_from(workspace, manifest).damage(slot, thorough=True))
        ):
            raise DataError(f"{slot.vintage} could never be built again, since {damage}. To lose it, add --force.")
        if yes:
            swap.discard(slot)
            for path in paths:
                path.unlink(missing_ok=True)
            raw_copies.give_up(slot, manifest.release if manifest else None)
            if manifest:
                verdicts.judge_again(workspace, manifest, request.dataset.gates, request.usual_policy)
            site.refresh(workspace)
    return pl.DataFrame(rows, DELETIONS, orient="row")
