"""Uploading a built vintage under NCCS's keys."""

import tempfile
from pathlib import Path
from typing import Any

from bmfkit.errors import GateError, UsageError
from bmfkit.fetch import s3
from bmfkit.files import sha256
from bmfkit.pipeline.phases import Phases
from bmfkit.pipeline.request import Request
from bmfkit.quality import pages
from bmfkit.quality.change_gates import shrunk_areas
from bmfkit.quality.report import Report
from bmfkit.store.manifest import Manifest
from bmfkit.store.workspace import CSV, DICTIONARY, INTERMEDIATE, MANIFEST, PAGE, PARQUET, REPORT

# The manifest is last, so that whoever sees it can count on the rest.
UPLOADS = [
    *(("intermediate", name) for name in (INTERMEDIATE, REPORT)),
    *(("processed", name) for name in (PARQUET, CSV, DICTIONARY, REPORT, PAGE, MANIFEST)),
]
CONTENT_TYPES = {
    ".parquet": "application/vnd.apache.parquet",
    ".csv": "text/csv",
    ".json": "application/json",
    ".html": "text/html",
}
SLOWEST_BYTES_PER_SECOND = 50_000  # the read timeout does not cover a server that stalls before it takes the body


def publish(request: Request, manifest: Manifest, report: Report, phases: Phases) -> None:
    slot, destination = manifest.slot(request.workspace), str(request.publish).rstrip("/")
    folder, month = request.dataset.folder_of(manifest), manifest.vintage.replace("-", "_")
    urls = {
        (area, name): f"{destination}/{area}/{folder}/{month}/{folder.replace('-', '_')}_{month}_{name}"
        for area, name in UPLOADS
    }
    with phases.timing("publishing") as phase, tempfile.TemporaryDirectory() as scratch:
        if not report.passed:
            raise GateError(
                f"{slot.vintage} was built, but not published: it failed a gate, and --no-strict accepts none."
            )
        # The site's page links to its neighbours, which a bucket has elsewhere or not at all.
        page = Path(scratch) / slot.output(PAGE).name
        page.write_text(pages.report_page(report, manifest), encoding="utf-8")
        paths = {url: page if name == PAGE else slot.output(name) for (_, name), url in urls.items()}
        paths = {url: path for url, path in paths.items() if path.exists()}
        hashes = {request.workspace.root / file.path: file.sha256 for file in manifest.outputs.values()}
        filesystem = s3.connect(request.endpoints, anonymous=False)
        if not request.replace:
            with s3.transferring(f"upload to {destination}"):
                _check_what_is_there(filesystem, manifest, urls)
        uploaded = [
            path
            for url, path in paths.items()
            if _upload(filesystem, path, url, hashes.get(path) or sha256(path), phases)
        ]
        phase.status, phase.bytes = "done" if uploaded else "reused", sum(path.stat().st_size for path in uploaded)
        phase.note = f"{len(uploaded)} uploaded to {destination}, {len(paths) - len(uploaded)} already there"


def _check_what_is_there(filesystem: Any, ours: Manifest, urls: dict[tuple[str, str], str]) -> None:
    url, problem = urls["processed", MANIFEST], None
    if s3.head(filesystem, url):
        theirs = Manifest.decode(filesystem.cat_file(url), url)
        same_table = theirs.outputs[PARQUET].sha256 == ours.outputs[PARQUET].sha256
        if not ours.scope.covers(theirs.scope.areas):
            problem = f"covers {theirs.scope}, and this one only {ours.scope}"
        elif theirs.release != ours.release:
            problem = f"holds the release of {theirs.release}, and this one that of {ours.release}"
        elif theirs.source.sha256 != ours.source.sha256 and theirs.release_date > ours.release_date:
            problem = f"is from {theirs.release_date}, and this one from {ours.release_date}"
        elif (
            shrunk_areas(theirs.rows_by_area, ours.rows_by_area, theirs.scope.areas)
            and "reissue_shrinks" not in ours.accepted
        ):
            problem = f"has more rows: {theirs.rows:,}, where this one has {ours.rows:,}"
        elif CSV in theirs.outputs and CSV not in ours.outputs and not same_table:
            problem = "has a CSV, which would be left out of date, since this one has none"
    elif not ours.scope.national and (there := s3.head(filesystem, urls["processed", CSV])) and not there["Metadata"]:
        problem = f"was not published by bmfkit, so it may be the nation, and this one covers only {ours.scope}"
    if problem:
        raise UsageError(
            f"{ours.vintage} was built, but not published. The one in {url.rpartition('/')[0]} {problem}. "
            "Publish under another prefix, or to overwrite it, add --replace."
        )


def _upload(filesystem: Any, path: Path, url: str, checksum: str, phases: Phases) -> bool:
    """A multipart ETag is no hash of the content, so ours travels with the object, and spares sending it twice."""
    size = path.stat().st_size
    with s3.transferring(f"upload {url}"):
        there = s3.head(filesystem, url)
        if there and there["ContentLength"] == size and checksum in there["Metadata"].values():
            return False
        with phases.progress.task(path.name, size) as report:
            filesystem.put_file(
                str(path),
                url,
                callback=s3.reporting_to(report),
                ContentType=CONTENT_TYPES[path.suffix],
                Metadata={"sha256": checksum},
                timeout=120 + size / SLOWEST_BYTES_PER_SECOND,
            )
    return True
