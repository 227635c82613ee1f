"""Uploading a built vintage to S3, under the keys that NCCS uses."""

import dataclasses
import tempfile
from pathlib import Path
from typing import Any

from bmfkit.core.arguments import option
from bmfkit.core.errors import GateError, UsageError
from bmfkit.core.files import sha256
from bmfkit.core.progress import Progress
from bmfkit.core.vintage import NCCS_SUFFIX
from bmfkit.download import s3
from bmfkit.download.source import Endpoints
from bmfkit.publish.indexing import update_index, url_of
from bmfkit.quality import pages
from bmfkit.quality.change_gates import shrunk_areas
from bmfkit.quality.report import Report
from bmfkit.workspace import raw_copies
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import (
    CSV,
    DICTIONARY,
    INTERMEDIATE,
    MANIFEST,
    PAGE,
    PARQUET,
    REPORT,
    REVOCATIONS,
    VintagePaths,
)
from bmfkit.workspace.run_log import Phases

#: The files that go into each folder of the bucket. The manifest is last, so a reader who sees it has the rest.
UPLOADS = {
    "intermediate": (INTERMEDIATE, REPORT),
    "processed": (PARQUET, CSV, DICTIONARY, REPORT, PAGE, MANIFEST),
}
CONTENT_TYPES = {
    ".parquet": "application/vnd.apache.parquet",
    ".csv": "text/csv",
    ".json": "application/json",
    ".html": "text/html",
}
LEAST_SHARE_OF_REVOCATIONS = 0.999  # the list is cumulative, so even a small loss means a cut file
SLOWEST_BYTES_PER_SECOND = 50_000  # the read timeout does not cover a server that stalls before it takes the body


def publish(
    paths: VintagePaths,
    manifest: Manifest,
    report: Report,
    destination: str,
    endpoints: Endpoints,
    phases: Phases,
    *,
    replace: bool,
) -> None:
    """Upload the vintage's files to s3://bucket or s3://bucket/prefix, skipping those that are already there.

    The index is updated last, so its readers keep the month's earlier build until the new one is whole.
    """
    destination = destination.rstrip("/")
    with phases.timing("publishing") as phase, tempfile.TemporaryDirectory() as scratch:
        if not report.passed:
            raise GateError(
                f"{manifest.vintage} was built, but not published: it failed a quality check. "
                f"To publish it anyway, name the failed gate with {option('accept')}; {option('strict', False)} is "
                "not enough."
            )
        if manifest.build == "stale":
            raise UsageError(
                f"{paths.label} was built, but not published: it was made from stale checkpoints, so nobody could "
                f"build it again. Rebuild it first: `{paths.run_command}`."
            )
        filesystem = s3.connect(endpoints, anonymous=False)
        if not replace:
            with s3.transferring(f"upload to {destination}"):
                _refuse_to_overwrite_better_data(filesystem, paths, manifest, destination)

        # The workspace's page links to other months, which the bucket has elsewhere or not at all.
        page = Path(scratch) / paths.output(PAGE).name
        page.write_text(pages.report_page(report, manifest), encoding="utf-8")
        uploaded = 0
        already_there = 0
        for folder, names in UPLOADS.items():
            for name in names:
                file = page if name == PAGE else paths.output(name)
                if not file.exists():
                    continue
                checksum = manifest.outputs[name].sha256 if name in manifest.outputs else sha256(file)
                if _upload(filesystem, file, url_of(destination, manifest, folder, name), checksum, phases.progress):
                    uploaded += 1
                    phase.bytes += file.stat().st_size
                else:
                    already_there += 1
        is_index_changed = update_index(filesystem, destination, paths.workspace, manifest.dataset, manifest)
        phase.status = "done" if uploaded or is_index_changed else "reused"
        phase.note = f"{uploaded} uploaded to {destination}, {already_there} already there"


def _refuse_to_overwrite_better_data(filesystem: Any, paths: VintagePaths, ours: Manifest, destination: str) -> None:
    url = url_of(destination, ours, "processed", MANIFEST)
    problem = None
    if s3.head(filesystem, url):
        theirs = Manifest.decode(filesystem.cat_file(url), url)
        if not _is_kept_under_second_name(filesystem, theirs, ours, destination):
            problem = _what_would_be_lost(theirs, ours, paths)
    elif not ours.scope.national:
        csv = s3.head(filesystem, url_of(destination, ours, "processed", CSV))
        if csv and not csv["Metadata"]:
            problem = (
                f"was not published by bmfkit, so it may cover the whole nation, while yours covers only {ours.scope}"
            )
    if problem:
        raise UsageError(
            f"{ours.vintage} was built, but not published. The existing copy in {url.rpartition('/')[0]} {problem}. "
            f"Publish under another prefix, or to overwrite it, add {option('replace', True)}."
        )


def _is_kept_under_second_name(filesystem: Any, theirs: Manifest, ours: Manifest, destination: str) -> bool:
    """Say whether the IRS's release can take the name, because NCCS's has also been published as 2026-04-nccs."""
    if theirs.release == ours.release or (CSV in theirs.outputs and CSV not in ours.outputs):
        return False
    url = url_of(destination, dataclasses.replace(theirs, vintage=theirs.vintage + NCCS_SUFFIX), "processed", MANIFEST)
    if not s3.head(filesystem, url):
        return False
    return Manifest.decode(filesystem.cat_file(url), url).source.sha256 == theirs.source.sha256


def _what_would_be_lost(theirs: Manifest, ours: Manifest, paths: VintagePaths) -> str | None:
    if not ours.scope.covers(theirs.scope.areas):
        return f"covers {theirs.scope}, while yours covers only {ours.scope}"
    if theirs.release != ours.release:
        return f"contains the release of {theirs.release}, while yours contains the release of {ours.release}"
    if theirs.source.sha256 != ours.source.sha256 and theirs.release_date > ours.release_date:
        return f"is from {theirs.release_date}, while yours is from {ours.release_date}"
    if _is_unseen_correction(theirs, ours, paths):
        return "was built from a later source, which this workspace does not have"
    if _has_lost_rows(theirs, ours):
        return f"has more rows: {theirs.rows:,}, while yours has {ours.rows:,}"
    is_same_table = theirs.outputs[PARQUET].sha256 == ours.outputs[PARQUET].sha256
    if CSV in theirs.outputs and CSV not in ours.outputs and not is_same_table:
        return f"has a CSV, which would be left out of date unless you add {option('outputs', 'csv')}"
    return None


def _is_unseen_correction(theirs: Manifest, ours: Manifest, paths: VintagePaths) -> bool:
    """Check whether another workspace has since published a reissue. Reissues from local files share a release date."""
    if theirs.release_date != ours.release_date or theirs.scope != ours.scope:
        return False
    our_copy = raw_copies.built_from(paths.workspace, ours)
    seen = {copy.sha256 for copy in (our_copy, *raw_copies.list_copies(paths))}
    return theirs.source.sha256 not in seen and theirs.built_at > our_copy.captured_at


def _has_lost_rows(theirs: Manifest, ours: Manifest) -> bool:
    if ours.dataset == REVOCATIONS and ours.rows < theirs.rows * LEAST_SHARE_OF_REVOCATIONS:
        return "lost_revocations" not in ours.accepted
    has_shrunk = bool(shrunk_areas(theirs.rows_by_area, ours.rows_by_area, theirs.scope.areas))
    return has_shrunk and "reissue_shrinks" not in ours.accepted


def _upload(filesystem: Any, path: Path, url: str, checksum: str, progress: Progress) -> bool:
    """Upload the file unless it is already there. A multipart ETag is not a hash, so the object carries our own."""
    size = path.stat().st_size
    with s3.transferring(f"upload {url}"):
        there = s3.head(filesystem, url)
        if there and there["ContentLength"] == size and checksum in there["Metadata"].values():
            return False
        with progress.task(path.name, size) as report:
            filesystem.put_file(
                str(path),
                url,
                callback=s3.reporting_to(report),
                ContentType=CONTENT_TYPES[path.suffix],
                Metadata={"sha256": checksum},
                timeout=120 + size / SLOWEST_BYTES_PER_SECOND,
            )
    return True
