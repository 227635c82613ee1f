"""The untouched copies in data/raw. The IRS keeps no archive, so nothing here is ever overwritten or deleted.

A month's first copy is in its folder, and later ones in copy-2, copy-3 and so on inside it. A receipt beside the folder
says where each came from, and which were taken up by a build, the latest last.
"""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from pathlib import Path, PurePosixPath

from bmfkit.core.files import flush, sha256, temporary_path
from bmfkit.core.progress import Progress
from bmfkit.core.threads import CancellableProgress, in_parallel
from bmfkit.core.vintage import SECOND_NAME, month_of, vintage_in
from bmfkit.download.source import Source, SourceFile, combined_hash
from bmfkit.formats.archive import data_files
from bmfkit.formats.tables import ReadOptions
from bmfkit.workspace import documents
from bmfkit.workspace.manifest import Manifest, StoredFile
from bmfkit.workspace.paths import ANY_MONTH, MANIFEST, VintagePaths, Workspace


@dataclass(frozen=True)
class RawCopy:
    """One copy of a month's source."""

    vintage: str
    kind: str
    locations: list[str]
    stamps: list[str | None]
    release_date: str | None
    captured_at: str
    files: list[StoredFile]
    modified: list[str | None] = field(default_factory=list)
    #: False for one that was saved, but was unreadable, was refused, or whose vintage has been removed.
    is_taken: bool = True
    has_passed: bool = False  # whether a build from it has
    release: str | None = None  # known once it is taken
    hints: ReadOptions = field(default_factory=ReadOptions)  # how it was then read

    @property
    def sha256(self) -> str:
        return combined_hash([file.sha256 for file in self.files])

    @property
    def names(self) -> list[str]:
        return [PurePosixPath(file.path).name for file in self.files]

    def paths(self, workspace: Workspace) -> list[Path]:
        return [workspace.root / file.path for file in self.files]

    def originals(self) -> list[Path]:
        """The local files that it was copied from, if they are all still there."""
        paths = [Path(location) for location in self.locations]
        return paths if self.kind in ("local", "sample") and all(path.is_file() for path in paths) else []

    def damage(self, paths: VintagePaths, *, thorough: bool = False) -> str | None:
        """Says which file is missing or changed. Unless `thorough`, only one that has been touched is hashed."""
        for file, path in zip(self.files, self.paths(paths.workspace), strict=True):
            if not file.is_intact(paths.workspace.root, None if thorough else paths.receipt):
                return f"{path} {'has changed since it was stored' if path.exists() else 'is missing'}"
        return None


@dataclass(frozen=True)
class _Receipt:
    captures: list[RawCopy]


def list_copies(paths: VintagePaths) -> list[RawCopy]:
    if not paths.receipt.exists():
        return []
    return documents.read(paths.receipt, _Receipt, if_damaged="Delete it; the raw files beside it are kept.").captures


def months(workspace: Workspace, dataset: str) -> list[str]:
    """Those with a raw folder or a receipt."""
    return sorted({str(vintage_in(path.name)) for path in workspace.raw.glob(f"{dataset}_{ANY_MONTH}")})


def built_from(workspace: Workspace, manifest: Manifest) -> RawCopy:
    """The copy that a vintage was built from. If the receipt has lost it, the manifest knows enough."""
    source = manifest.source
    same = [capture for capture in list_copies(manifest.paths(workspace)) if capture.sha256 == source.sha256]
    if taken := [capture for capture in same if capture.is_taken] or same:
        return taken[-1]
    return RawCopy(
        month_of(manifest.vintage), source.kind, source.urls, [], manifest.release_date, manifest.built_at, source.files
    )


def latest(
    paths: VintagePaths, built: Manifest | None, suits: Callable[[RawCopy], bool] = lambda copy: True
) -> RawCopy | None:
    """The copy that a run goes on from: the vintage's own, or one that was taken up since, even if it then failed.

    If the manifest is gone, the last that passed comes first, since nothing is left to hold a later one to.
    """
    copies = list_copies(paths)
    if built:
        own = built_from(paths.workspace, built)
        later = copies[copies.index(own) + 1 :] if own in copies else []
        copies = [
            own,
            *(copy for copy in later if copy.is_taken and copy.release in (None, built.release, paths.vintage)),
        ]
        return next(filter(suits, reversed(copies)), None)
    if paths.named(paths.vintage + SECOND_NAME).output(MANIFEST).exists():  # the other release has a vintage of its own
        copies = [copy for copy in copies if copy.release in (None, paths.vintage)] or copies
    return max(filter(suits, reversed(copies)), key=lambda copy: (copy.is_taken, copy.has_passed), default=None)


def placed_by_hand(paths: VintagePaths) -> list[Path]:
    return [] if paths.receipt.exists() or not paths.raw.is_dir() else data_files(paths.raw)


def find_copy_of(paths: VintagePaths, offer: Source) -> RawCopy | None:
    """The intact copy of exactly what is on offer, if there is one."""
    for capture in reversed(list_copies(paths)):
        is_same = (capture.locations, capture.stamps) == (offer.locations, offer.stamps)
        if is_same and all(offer.stamps) and not capture.damage(paths):
            return capture
    return None


def take(paths: VintagePaths, capture: RawCopy, release: str, hints: ReadOptions) -> None:
    """Make this the copy that later runs of its release build from."""
    has_passed = capture.has_passed and capture.is_taken  # after a removal, it has to pass again
    _record(paths, replace(capture, is_taken=True, has_passed=has_passed, release=release, hints=hints))


def note_pass(paths: VintagePaths, content: str, release: str) -> None:
    held = list_copies(paths)
    _write(
        paths,
        held,
        [
            replace(each, has_passed=True, release=release) if each.is_taken and each.sha256 == content else each
            for each in held
        ],
    )


def give_up(paths: VintagePaths, release: str | None) -> None:
    """Keep a release's copies, or with None the month's, but build from them again only when asked."""
    held = list_copies(paths)
    its_own = [each for each in held if not release or each.release in (None, release)]
    _write(paths, held, [replace(each, is_taken=False) if each in its_own else each for each in held])


def store(paths: VintagePaths, offer: Source, progress: Progress) -> RawCopy:
    """Fetch the files side by side, and keep them only if all arrive whole. The caller holds the month's lock."""
    incoming, watched = temporary_path(paths.raw), CancellableProgress(progress)
    incoming.mkdir()
    given = [file.name for file in offer.files]
    names = [name if name not in given[:index] else f"{index + 1}_{name}" for index, name in enumerate(given)]
    try:
        jobs = [partial(_fetch, file, incoming / name, watched) for file, name in zip(offer.files, names, strict=True)]
        hashes = dict(zip(names, in_parallel(jobs), strict=True))
        folder = _settle(paths, incoming, hashes)
    finally:
        watched.cancel()
        shutil.rmtree(incoming, ignore_errors=True)
    home = folder.relative_to(paths.workspace.root)
    capture = RawCopy(
        vintage=offer.vintage,
        kind=offer.kind,
        locations=offer.locations,
        stamps=offer.stamps,
        release_date=offer.release_date,
        captured_at=documents.now(),
        files=[StoredFile((home / name).as_posix(), hashes[name], (folder / name).stat().st_size) for name in names],
        modified=offer.modified,
        is_taken=False,
    )
    if known := [each for each in list_copies(paths) if _is_same(each, capture)]:
        return known[-1]
    _record(paths, capture)
    return capture


def _fetch(file: SourceFile, target: Path, progress: Progress) -> str:
    file.fetch(target, progress)
    jobs: list[Callable[[], str | None]] = [partial(sha256, target), partial(flush, target)]
    return str(in_parallel(jobs)[0])


def _is_same(one: RawCopy, other: RawCopy) -> bool:
    return (one.locations, one.stamps, one.files) == (other.locations, other.stamps, other.files)


def _record(paths: VintagePaths, capture: RawCopy) -> None:
    held = list_copies(paths)
    _write(paths, held, [*(each for each in held if not _is_same(each, capture)), capture])


def _write(paths: VintagePaths, held: list[RawCopy], updated: list[RawCopy]) -> None:
    if updated != held:
        documents.write(paths.receipt, _Receipt(updated))


def _settle(paths: VintagePaths, incoming: Path, hashes: dict[str, str]) -> Path:
    """Move the files to where the same bytes belong, or else to the first folder that never held others."""
    recorded = {capture.paths(paths.workspace)[0].parent: capture for capture in list_copies(paths)}
    for folder, capture in recorded.items():
        if dict(zip(capture.names, (file.sha256 for file in capture.files), strict=True)) == hashes:
            _restore(incoming, folder, hashes)
            return folder
    for number in count(1):
        folder = paths.raw if number == 1 else paths.raw / f"copy-{number}"
        if folder not in recorded and not (folder.exists() and any(folder.iterdir())):
            folder.parent.mkdir(exist_ok=True)
            return incoming.replace(folder)
        if not _differing(folder, hashes):
            break
    return folder


def _differing(folder: Path, hashes: dict[str, str]) -> Sequence[str]:
    return [name for name, wanted in hashes.items() if not (folder / name).is_file() or sha256(folder / name) != wanted]


def _restore(incoming: Path, folder: Path, hashes: dict[str, str]) -> None:
    """Put back what is missing or changed. A changed file may be someone's work, so it is only renamed."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in _differing(folder, hashes):
        if (path := folder / name).exists():
            path.replace(folder / f"{name}.changed-{sha256(path)[:8]}")
        (incoming / name).replace(path)
