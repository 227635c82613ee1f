"""Replacing a vintage's files all at once.

Each new file is first staged under a hidden name beside its target. Staging the manifest is the point of no return:
whoever finds a staged manifest finishes the swap before reading. Without one, staged files are only litter.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from filelock import BaseFileLock, FileLock

from bmfkit.errors import BmfError
from bmfkit.files import clear_drafts
from bmfkit.store import documents
from bmfkit.store.manifest import Manifest
from bmfkit.store.workspace import MANIFEST, OUTPUTS, Slot, Workspace
from bmfkit.vintage import SECOND_NAME


def locked(workspace: Workspace) -> BaseFileLock:
    """Held while vintages are judged and replaced, so that each is judged against the others as they stay."""
    return FileLock(workspace.lock("swap"), is_singleton=True)


def commit(workspace: Workspace, manifest: Manifest, drafts: Mapping[str, Path]) -> None:
    """Put the drafts and the manifest in place. Any other file that the manifest lists stays as it is."""
    slot = manifest.slot(workspace)
    with locked(workspace):
        _start_afresh(slot)
        for name, draft in drafts.items():
            draft.replace(_staged(slot.output(name)))
        documents.write(_staged(slot.output(MANIFEST)), manifest)
        _finish(slot)


def clear_litter(month: Slot) -> None:
    """Finish or delete what an interrupted run left of either vintage of a month. The caller holds the month's lock."""
    with locked(month.workspace):
        for vintage in (month.vintage, month.vintage + SECOND_NAME):
            _start_afresh(month.named(vintage))
        for folder in set(map(month.workspace.folder_of, OUTPUTS)):
            clear_drafts(folder, month.stem)


def discard(slot: Slot) -> None:
    """Give up a swap that could not be finished."""
    for name in (MANIFEST, *OUTPUTS):
        _staged(slot.output(name)).unlink(missing_ok=True)


def finish_all(workspace: Workspace) -> list[Manifest]:
    """Finish each interrupted swap. Gives the manifests of those that cannot be, with the paths to read them by."""
    stuck = []
    for pending in workspace.folder_of(MANIFEST).glob(f".*_{MANIFEST}.staged"):
        with suppress(FileNotFoundError):  # its own run has just finished it
            manifest = Manifest.read(pending)
            try:
                with locked(workspace):
                    _finish(manifest.slot(workspace))
            except (BmfError, OSError):  # a file is open in Excel, or the workspace is read-only
                stuck.append(_as_staged(workspace, manifest))
    return stuck


def obstacle(slot: Slot) -> str | None:
    """Says which file keeps this vintage's swap from finishing, if one does."""
    if not _staged(slot.output(MANIFEST)).exists():
        return None
    waiting = [path for path in map(slot.output, OUTPUTS) if _staged(path).exists()] or [slot.output(MANIFEST)]
    return (
        f"{slot.vintage} has been rebuilt, but {waiting[0]} could not be replaced, and is still the old one. "
        "Close any program that has it open, such as Excel, and the next bmfkit command will finish the job."
    )


def _staged(target: Path) -> Path:
    return target.with_name(f".{target.name}.staged")


def _start_afresh(slot: Slot) -> None:
    _finish(slot)
    discard(slot)


def _finish(slot: Slot) -> None:
    """A file that cannot be replaced holds back the manifest, but no other file."""
    pending = _staged(slot.output(MANIFEST))
    if not pending.exists():
        return
    listed, failures = Manifest.read(pending).outputs, list[OSError]()
    for name in (*OUTPUTS, MANIFEST):
        target = slot.output(name)
        try:
            if name not in (*listed, MANIFEST):
                target.unlink(missing_ok=True)  # it belongs to the build that is being replaced
            elif _staged(target).exists() and not (name == MANIFEST and failures):
                _staged(target).replace(target)
        except OSError as error:
            failures.append(error)
    if failures:
        raise BmfError(f"{obstacle(slot)} ({failures[0].strerror}: {failures[0].filename2 or failures[0].filename})")


def _as_staged(workspace: Workspace, manifest: Manifest) -> Manifest:
    outputs = dict(manifest.outputs)
    for name, file in manifest.outputs.items():
        if (path := _staged(workspace.root / file.path)).exists():
            outputs[name] = replace(file, path=path.relative_to(workspace.root).as_posix())
    return replace(manifest, outputs=outputs)
