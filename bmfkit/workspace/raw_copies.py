"""The untouched copies of sources, in data/raw. The IRS keeps no archive, so nothing here is overwritten or deleted.

A month's first copy is in the month's folder, and later copies are in copy-2, copy-3 and so on inside it. A JSON
receipt beside the folder says where each copy came from and whether a build used it, with the latest copy last.
"""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from pathlib import Path, PurePosixPath

from bmfkit.core.files import flush, replace_file, sha256, temporary_path
from bmfkit.core.progress import Progress
from bmfkit.core.threads import CancellableProgress, in_parallel
from bmfkit.core.vintage import NCCS_SUFFIX, month_of, vintage_in
from bmfkit.download.source import Source, SourceFile, combined_hash
from bmfkit.formats.archive import data_files
from bmfkit.formats.tables import ReadOptions
from bmfkit.workspace import cache, documents
from bmfkit.workspace.manifest import Manifest, StoredFile
from bmfkit.workspace.paths import ANY_MONTH, MANIFEST, VintagePaths, Workspace


@dataclass(frozen=True)
class RawCopy:
    """One copy of a month's source. The fields are stored in the receipt under these names."""

    vintage: str
    kind: str
    locations: list[str]
    stamps: list[str | None]
    release_date: str | None
    captured_at: str
    files: list[StoredFile]
    modified: list[str | None] = field(default_factory=list)
    #: Whether runs may build from this copy. It is False if the copy was unreadable or refused, or its vintage removed.
    is_taken: bool = True
    has_passed: bool = False  # whether a build from this copy has passed its checks
    release: str | None = None  # the IRS release that it contains, known once it has been read
    hints: ReadOptions = field(default_factory=ReadOptions)  # how it was read

    @property
    def sha256(self) -> str:
        return combined_hash([file.sha256 for file in self.files])

    @property
    def names(self) -> list[str]:
        return [PurePosixPath(file.path).name for file in self.files]

    def paths(self, workspace: Workspace) -> list[Path]:
        return [workspace.root / file.path for file in self.files]

    def originals(self) -> list[Path]:
        """Return the local files that this copy was made from, if they are all still there."""
        files = [Path(location) for location in self.locations]
        if self.kind in ("local", "sample") and all(file.is_file() for file in files):
            return files
        return []

    def damage(self, paths: VintagePaths, *, thorough: bool = False) -> str | None:
        """Say which file is missing or changed. Unless `thorough`, only files newer than the receipt are hashed."""
        paths.workspace.require_local()
        root = paths.workspace.root
        for file in self.files:
            if not (root / file.path).exists():
                return f"{root / file.path} is missing"
            if not file.is_intact(root, recorded_in=None if thorough else paths.receipt):
                return f"{root / file.path} has changed since it was stored"
        return None

    def is_same_as(self, other: "RawCopy") -> bool:
        return (self.locations, self.stamps, self.files) == (other.locations, other.stamps, other.files)


@dataclass(frozen=True)
class _Receipt:
    captures: list[RawCopy]


def list_copies(paths: VintagePaths) -> list[RawCopy]:
    if paths.workspace.published:
        return _published_copies(paths)
    if not paths.receipt.exists():
        return []
    return documents.read(
        paths.receipt, _Receipt, if_damaged="Delete this file, but keep the raw files beside it."
    ).captures


def _published_copies(paths: VintagePaths) -> list[RawCopy]:
    """Describe the publisher's copies by their dates and hashes, which is all that is published about them."""
    listing = cache.listing(paths.workspace)
    releases = {manifest.paths(paths.workspace): manifest.release for manifest in listing.manifests}
    return [
        RawCopy(
            vintage=month_of(paths.vintage),
            kind="published",
            locations=[],
            stamps=[],
            release_date=issue.release_date,
            captured_at=issue.captured_at,
            files=[StoredFile(paths.workspace.relative(paths.raw), issue.sha256, bytes=0)],
            has_passed=True,
            release=releases[paths],
        )
        for issue in listing.issues.get((paths.dataset, paths.vintage), [])
    ]


def months(workspace: Workspace, dataset: str) -> list[str]:
    """List the months that have a raw folder or a receipt."""
    return sorted({str(vintage_in(path.name)) for path in workspace.raw.glob(f"{dataset}_{ANY_MONTH}")})


def list_issues(workspace: Workspace, manifest: Manifest) -> list[RawCopy]:
    """Return the copies of a vintage's release that passed, including any that a reissue has since replaced."""
    copies = list_copies(manifest.paths(workspace))
    return [copy for copy in copies if copy.has_passed and copy.release == manifest.release]


def first_issue_date(manifest: Manifest, issues: list[RawCopy]) -> str:
    """Return the date on which a vintage's release was first issued."""
    return min([manifest.release_date, *(copy.release_date for copy in issues if copy.release_date)])


def built_from(workspace: Workspace, manifest: Manifest) -> RawCopy:
    """Return the copy that a vintage was built from. If the receipt has lost it, rebuild it from the manifest."""
    origin = manifest.source
    same_content = [copy for copy in list_copies(manifest.paths(workspace)) if copy.sha256 == origin.sha256]
    in_use = [copy for copy in same_content if copy.is_taken]
    if in_use:
        return in_use[-1]
    if same_content:
        return same_content[-1]
    return RawCopy(
        vintage=month_of(manifest.vintage),
        kind=origin.kind,
        locations=origin.urls,
        stamps=[],
        release_date=manifest.release_date,
        captured_at=manifest.built_at,
        files=origin.files,
    )


def latest(paths: VintagePaths, built: Manifest | None, suits: Callable[[RawCopy], bool]) -> RawCopy | None:
    """Return the copy that a run should build from, among those that `suits` accepts.

    For a built vintage, that is its own copy or a reissue that has been read since, even if the reissue failed. With no
    manifest there is no build to compare a reissue with, so the last copy that passed is preferred.
    """
    copies = list_copies(paths)
    if built:
        own = built_from(paths.workspace, built)
        later = copies[copies.index(own) + 1 :] if own in copies else []
        reissues = [copy for copy in later if copy.is_taken and copy.release in (None, built.release, paths.vintage)]
        suitable = [copy for copy in (own, *reissues) if suits(copy)]
        return suitable[-1] if suitable else None
    if paths.named(paths.vintage + NCCS_SUFFIX).output(MANIFEST).exists():
        # NCCS's release has a vintage of its own, so its copies are a last resort.
        copies = [copy for copy in copies if copy.release in (None, paths.vintage)] or copies
    newest_first = [copy for copy in reversed(copies) if suits(copy)]
    return max(newest_first, key=lambda copy: (copy.is_taken, copy.has_passed), default=None)


def placed_by_hand(paths: VintagePaths) -> list[Path]:
    """List the data files that a user has put into the month's raw folder."""
    if paths.receipt.exists() or not paths.raw.is_dir():
        return []
    return data_files(paths.raw)


def find_copy_of(paths: VintagePaths, source: Source) -> RawCopy | None:
    """Return an intact copy of exactly this source, if there is one."""
    if not all(source.stamps):
        return None
    for copy in reversed(list_copies(paths)):
        if copy.locations == source.locations and copy.stamps == source.stamps and not copy.damage(paths):
            return copy
    return None


def mark_in_use(paths: VintagePaths, copy: RawCopy, release: str, read_options: ReadOptions) -> None:
    """Make this the copy that later runs of its release build from."""
    has_passed = copy.has_passed and copy.is_taken  # after its vintage is removed, a copy has to pass again
    _record(paths, replace(copy, is_taken=True, has_passed=has_passed, release=release, hints=read_options))


def mark_passed(paths: VintagePaths, content_hash: str, release: str) -> None:
    copies = list_copies(paths)
    for position, copy in enumerate(copies):
        if copy.is_taken and copy.sha256 == content_hash:
            copies[position] = replace(copy, has_passed=True, release=release)
    _write_receipt(paths, copies)


def mark_unused(paths: VintagePaths, release: str | None) -> None:
    """Stop building from a release's copies, or with None from any of the month's, until the user asks for one."""
    copies = list_copies(paths)
    for position, copy in enumerate(copies):
        if release is None or copy.release in (None, release):
            copies[position] = replace(copy, is_taken=False)
    _write_receipt(paths, copies)


def _record(paths: VintagePaths, copy: RawCopy) -> None:
    others = [other for other in list_copies(paths) if not other.is_same_as(copy)]
    _write_receipt(paths, [*others, copy])


def _write_receipt(paths: VintagePaths, copies: list[RawCopy]) -> None:
    if copies != list_copies(paths):
        documents.write(paths.receipt, _Receipt(copies))


def store(paths: VintagePaths, source: Source, progress: Progress) -> RawCopy:
    """Fetch the source's files in parallel, and keep them only if all arrive. The caller holds the month's lock."""
    incoming = temporary_path(paths.raw)
    incoming.mkdir()
    cancellable = CancellableProgress(progress)
    jobs = {}
    for number, file in enumerate(source.files, 1):
        name = f"{number}_{file.name}" if file.name in jobs else file.name
        jobs[name] = partial(_fetch, file, incoming / name, cancellable)
    try:
        hashes = dict(zip(jobs, in_parallel(list(jobs.values())), strict=True))
        folder = _move_into_place(paths, incoming, hashes)
    finally:
        cancellable.cancel()
        shutil.rmtree(incoming, ignore_errors=True)

    files = [
        StoredFile(paths.workspace.relative(folder / name), content_hash, (folder / name).stat().st_size)
        for name, content_hash in hashes.items()
    ]
    copy = RawCopy(
        vintage=source.vintage,
        kind=source.kind,
        locations=source.locations,
        stamps=source.stamps,
        release_date=source.release_date,
        captured_at=documents.now(),
        files=files,
        modified=source.modified,
        is_taken=False,
    )
    if known := [other for other in list_copies(paths) if other.is_same_as(copy)]:
        return known[-1]
    _record(paths, copy)
    return copy


def _fetch(file: SourceFile, target: Path, progress: Progress) -> str:
    """Fetch one file and return its hash, which is computed while the file is flushed to disk."""
    file.fetch(target, progress)
    jobs: list[Callable[[], str | None]] = [partial(sha256, target), partial(flush, target)]
    content_hash, _ = in_parallel(jobs)
    return str(content_hash)


def _move_into_place(paths: VintagePaths, incoming: Path, hashes: dict[str, str]) -> Path:
    """Move the files to the folder that has the same content, or else to the first unused folder, and return it."""
    recorded = {copy.paths(paths.workspace)[0].parent: copy for copy in list_copies(paths)}
    for folder, copy in recorded.items():
        if {name: file.sha256 for name, file in zip(copy.names, copy.files, strict=True)} == hashes:
            _restore(incoming, folder, hashes)
            return folder
    for number in count(1):
        folder = paths.raw if number == 1 else paths.raw / f"copy-{number}"
        is_empty = not folder.exists() or not any(folder.iterdir())
        if is_empty and folder not in recorded:
            folder.parent.mkdir(exist_ok=True)
            if folder.exists():
                folder.rmdir()  # Windows cannot replace a folder, even an empty one
            return replace_file(incoming, folder)
        if not _missing_or_changed(folder, hashes):
            break  # the same files are already here, without a receipt
    return folder


def _missing_or_changed(folder: Path, hashes: dict[str, str]) -> list[str]:
    return [name for name in hashes if not (folder / name).is_file() or sha256(folder / name) != hashes[name]]


def _restore(incoming: Path, folder: Path, hashes: dict[str, str]) -> None:
    """Put back each file that is missing or changed. A changed file may be someone's work, so it is only renamed."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in _missing_or_changed(folder, hashes):
        path = folder / name
        if path.exists():
            replace_file(path, folder / f"{name}.changed-{sha256(path)[:8]}")
        replace_file(incoming / name, path)
