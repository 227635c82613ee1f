"""A release is not its name. Of two that share one, the month's own takes it, and the other gets a second name."""

import shutil
from dataclasses import replace

from bmfkit.errors import warn
from bmfkit.files import draft_of, flush
from bmfkit.store import catalog, swap
from bmfkit.store.manifest import Manifest
from bmfkit.store.workspace import Slot
from bmfkit.vintage import SECOND_NAME


def place_of(month: Slot, release: str) -> tuple[Slot, Manifest | None]:
    """Where a release that is named for this month belongs, and its vintage, if it has been built."""
    holder, second = catalog.find(month), month.named(month.vintage + SECOND_NAME)
    if release != month.vintage and ((aside := catalog.find(second)) or (holder and holder.release != release)):
        return second, aside
    return month, holder if holder and holder.release == release else None


def make_room(slot: Slot, release: str) -> Manifest | None:
    """Copy any other release in the slot to its second name. It is whole under both until this one is swapped in."""
    holder, workspace = catalog.find(slot), slot.workspace
    if not holder or holder.release == release:
        return None
    second, drafts, files = slot.named(slot.vintage + SECOND_NAME), {}, {}
    for name, file in holder.outputs.items():
        files[name] = replace(file, path=second.output(name).relative_to(workspace.root).as_posix())
        if (workspace.root / file.path).exists():
            drafts[name] = shutil.copyfile(workspace.root / file.path, draft_of(second.output(name)))
            flush(drafts[name])
    swap.commit(workspace, replace(holder, vintage=second.vintage, outputs=files), drafts)
    warn(f"The {slot.vintage} that was here holds the release of {holder.release}. It is now {second.vintage}.")
    return holder
