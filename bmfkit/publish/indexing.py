"""Updating a bucket's index, which several workspaces may publish to at once.

The manifests under NCCS's keys say which months the bucket has, whoever published them. Each month's table is copied,
within the bucket, to a key that is never overwritten, and then the index is replaced if nobody else has changed it.
"""

import random
import time
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from bmfkit.core.errors import BmfError, DataError, TransferError, warn
from bmfkit.datasets.registry import DATASETS
from bmfkit.download import s3
from bmfkit.download.source import Endpoints
from bmfkit.quality import site
from bmfkit.workspace import catalog, documents, raw_copies
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import MANIFEST, PARQUET, Workspace
from bmfkit.workspace.published_index import (
    INDEX,
    Entry,
    FailedIssue,
    Index,
    Issue,
    checked_manifest,
    is_known,
    table_key,
)

ATTEMPTS = 10
#: S3 gives these statuses when another writer has changed the object, or is changing it.
CONFLICTS = (412, 409)


def url_of(destination: str, manifest: Manifest, folder: str, name: str) -> str:
    """Return the URL of a vintage's file under the key that NCCS uses."""
    dataset = DATASETS[manifest.dataset].folder_of(manifest)
    month = manifest.vintage.replace("-", "_")
    return f"{destination}/{folder}/{dataset}/{month}/{dataset.replace('-', '_')}_{month}_{name}"


def announce_failures(workspace: Workspace, dataset: str, destination: str, endpoints: Endpoints) -> None:
    """Record in the index which releases failed their checks, so that `check` warns its readers as it would here."""
    has_good_vintage = any(manifest.is_trusted for manifest in catalog.manifests(workspace, dataset))
    if not (has_good_vintage and _failed_issues(workspace, dataset)):
        return
    try:
        update_index(s3.connect(endpoints, anonymous=False), destination.rstrip("/"), workspace, dataset)
    except BmfError as error:  # the failed check is the error to report
        warn(f"Readers of {destination} will not be warned that a newer release failed its checks. {error}")


def update_index(
    filesystem: Any, destination: str, workspace: Workspace, dataset: str, uploaded: Manifest | None = None
) -> bool:
    """Bring the index up to date with the bucket and with the workspace's failures. Return whether it changed."""
    bucket = _Bucket(filesystem, destination)
    url = f"{destination}/{INDEX}"
    with s3.transferring(f"update {url}"):
        if uploaded and not s3.head(filesystem, url_of(destination, uploaded, "processed", MANIFEST)):
            warn(f"{url} was not updated, because that needs read permission on the bucket.")
            return False
        for attempt in range(ATTEMPTS):
            # The ETag is read first, so that the write fails if anything that is read after it goes out of date.
            there = s3.head(filesystem, url)
            old = Index.decode(filesystem.cat_file(url), url) if there else Index(vintages=[])
            entries = _current_entries(bucket, old, uploaded)
            new = _index_of([_with_local_facts(entry, workspace) for entry in entries])
            new = replace(new, failed=_merged_failures(old, workspace, dataset, uploaded))
            if new == old or not (there or uploaded):
                return False
            if bucket.replace_index(new, there["ETag"] if there else None):
                return True
            time.sleep(random.uniform(0, 0.2 * (attempt + 1)))
    raise TransferError(f"Cannot update {url}: it keeps changing, or you lack permission to read it. Publish again.")


@dataclass(frozen=True)
class _Bucket:
    filesystem: Any
    destination: str

    def list_manifests(self) -> dict[str, str]:
        """Return the ETag of each published manifest, by URL. The result is empty if listing is refused."""
        try:
            found = self.filesystem.find(f"{self.destination}/processed", detail=True)
        except s3.MISSING_OR_REFUSED:
            return {}
        return {f"s3://{path}": details["ETag"] for path, details in found.items() if path.endswith(f"_{MANIFEST}")}

    def make_entry(self, manifest_url: str) -> Entry:
        """Describe a published month, and give its table a permanent key. Raise DataError if the month is not whole."""
        there = s3.head(self.filesystem, manifest_url)
        if not there:
            raise DataError(f"{manifest_url} cannot be read.")
        content = self.filesystem.cat_file(manifest_url)
        manifest = Manifest.decode(content, manifest_url)
        if not is_known(manifest.dataset) or manifest_url != url_of(self.destination, manifest, "processed", MANIFEST):
            raise DataError(f"{manifest_url} is not at a path that this version of bmfkit publishes to.")
        entry = Entry(
            dataset=manifest.dataset,
            vintage=manifest.vintage,
            release_date=manifest.release_date,
            scope=str(manifest.scope),
            rows=manifest.rows,
            verdict=manifest.verdict,
            parquet=table_key(manifest),
            sha256=manifest.outputs[PARQUET].sha256,
            issues=[],
            manifest_etag=there["ETag"],
            manifest=msgspec.json.decode(content),
        )
        checked_manifest(entry)  # readers would refuse the whole index for one damaged entry
        self._copy_table(url_of(self.destination, manifest, "processed", PARQUET), entry)
        return entry

    def _copy_table(self, source: str, entry: Entry) -> None:
        target = f"{self.destination}/{entry.parquet}"
        if s3.head(self.filesystem, target):
            return
        there = s3.head(self.filesystem, source)
        if not there or entry.sha256 not in there["Metadata"].values():
            raise DataError(f"{source} does not match its manifest, so its upload is unfinished.")
        bucket, source_key, _ = self.filesystem.split_path(source)
        _, target_key, _ = self.filesystem.split_path(target)
        self.filesystem.call_s3(
            "copy_object",
            Bucket=bucket,
            Key=target_key,
            CopySource={"Bucket": bucket, "Key": source_key},
            CopySourceIfMatch=there["ETag"],
        )

    def replace_index(self, index: Index, etag: str | None) -> bool:
        """Write the index, unless another writer has replaced the version with this ETag. Return whether it did."""
        bucket, key, _ = self.filesystem.split_path(f"{self.destination}/{INDEX}")
        condition = {"IfMatch": etag} if etag else {"IfNoneMatch": "*"}
        try:
            self.filesystem.call_s3(
                "put_object",
                Bucket=bucket,
                Key=key,
                Body=documents.encode(index),
                ContentType="application/json",
                CacheControl="no-cache",  # a CDN must ask the bucket before it serves its copy
                **condition,
            )
        except OSError as error:
            response = getattr(error.__cause__, "response", {})  # s3fs wraps botocore's error
            if response.get("ResponseMetadata", {}).get("HTTPStatusCode") in CONFLICTS:
                return False
            raise
        return True


def _current_entries(bucket: _Bucket, old: Index, uploaded: Manifest | None) -> list[Entry]:
    """Return an entry for each month in the bucket. A month that is being uploaded keeps the entry that it had."""
    listed = bucket.list_manifests()
    if not listed and not old.vintages and uploaded:
        warn(
            f"You do not have permission to list {bucket.destination}, so the new index omits any months that were "
            "published there earlier."
        )
    entries = {entry.key: entry for entry in old.vintages if not _is_withdrawn(entry, bucket, listed)}
    indexed = {entry.manifest_etag for entry in old.vintages}
    unchanged = {entry.key for entry in old.vintages if entry.manifest_etag in listed.values()}
    own_url = url_of(bucket.destination, uploaded, "processed", MANIFEST) if uploaded else None
    for url, etag in listed.items():
        if etag in indexed or url == own_url:
            continue
        try:
            entry = bucket.make_entry(url)
        except DataError as error:
            warn(f"The index omits a published build. {error}")
            continue
        if entry.key not in unchanged:  # a month can be under both bmf/ and bmf-legacy/
            entries[entry.key] = _as_reissue_of(entries.get(entry.key), entry)
    if own_url:
        entry = bucket.make_entry(own_url)
        entries[entry.key] = _as_reissue_of(entries.get(entry.key), entry)
    return list(entries.values())


def _is_withdrawn(entry: Entry, bucket: _Bucket, listed: dict[str, str]) -> bool:
    """Say whether someone has deleted the month's manifest from the bucket."""
    if not listed or not is_known(entry.dataset):
        return False
    return url_of(bucket.destination, entry.read_manifest(), "processed", MANIFEST) not in listed


def _as_reissue_of(earlier: Entry | None, entry: Entry) -> Entry:
    if earlier and earlier.manifest["release"] == entry.manifest["release"]:
        return replace(entry, issues=earlier.issues)
    return entry


def _with_local_facts(entry: Entry, workspace: Workspace) -> Entry:
    """If the workspace has this very table, add the dates of its issues, and any failure since it was published."""
    local = catalog.find(workspace.paths(entry.vintage, entry.dataset)) if is_known(entry.dataset) else None
    if not local or local.outputs[PARQUET].sha256 != entry.sha256:
        return entry
    issues = list(entry.issues)
    for copy in raw_copies.list_copies(local.paths(workspace)):
        issue = Issue(copy.release_date, copy.captured_at, copy.sha256)
        if copy.has_passed and copy.release == local.release and issue not in issues:
            issues.append(issue)
    return replace(entry, issues=issues, verdict=entry.verdict if local.verdict == "passed" else local.verdict)


def _index_of(entries: list[Entry]) -> Index:
    entries = sorted(entries, key=lambda entry: (entry.dataset, entry.manifest["release"], entry.vintage))
    latest = {}
    for dataset in DATASETS:
        manifests = [entry.read_manifest() for entry in entries if entry.dataset == dataset]
        if manifests:
            default = catalog.default(manifests)
            latest[dataset] = {"vintage": default.vintage, "parquet": table_key(default)}
    return Index(latest=latest, vintages=entries)


def _failed_issues(workspace: Workspace, dataset: str) -> set[FailedIssue]:
    vintages = {paths.vintage for paths in site.failures(workspace) if paths.dataset == dataset}
    vintages |= {manifest.vintage for manifest in catalog.manifests(workspace, dataset) if manifest.verdict != "passed"}
    return {FailedIssue(dataset, vintage) for vintage in vintages}


def _merged_failures(old: Index, workspace: Workspace, dataset: str, uploaded: Manifest | None) -> list[FailedIssue]:
    """Keep each failure until its month is published from a workspace in which the month has no failure."""
    failed = set(old.failed)
    if uploaded:
        failed.discard(FailedIssue(uploaded.dataset, uploaded.vintage))
    return sorted(failed | _failed_issues(workspace, dataset))
