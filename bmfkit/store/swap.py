"""Replacing a vintage's files all at once.

Each new file is first staged under a hidden name beside its target. Staging the manifest is the point of no return:
whoever finds a staged manifest finishes the swap before reading. Without one, staged files are only litter.
"""

from dataclasses import asdict
from pathlib import Path

from filelock import FileLock

from bmfkit.files import write_json
from bmfkit.store.manifest import Manifest
from bmfkit.store.workspace import OUTPUT_FOLDERS, Workspace, stem

MANIFEST = "manifest.json"


def staged(target: Path) -> Path:
    return target.with_name(f".{target.name}.staged")


def commit(workspace: Workspace, manifest: Manifest) -> None:
    write_json(staged(workspace.output(manifest.vintage, MANIFEST)), asdict(manifest))
    finish_swaps(workspace)


def finish_swaps(workspace: Workspace) -> None:
    for pending in workspace.processed.glob(f".bmf_*_{MANIFEST}.staged"):
        with FileLock(workspace.lock("swap")):
            if pending.exists():
                _swap(workspace, Manifest.read(pending))


def _swap(workspace: Workspace, manifest: Manifest) -> None:
    for name in [*(name for name in OUTPUT_FOLDERS if name != MANIFEST), MANIFEST]:
        target = workspace.output(manifest.vintage, name)
        if name not in (*manifest.outputs, MANIFEST):
            target.unlink(missing_ok=True)  # it belongs to the build that is being replaced
        elif staged(target).exists():
            staged(target).replace(target)


def clear_litter(workspace: Workspace, vintage: str) -> None:
    """Delete what an interrupted run staged. The caller holds the vintage's lock."""
    finish_swaps(workspace)
    for folder in set(OUTPUT_FOLDERS.values()):
        for litter in (workspace.root / folder).glob(f".{stem(vintage)}_*"):
            litter.unlink()
