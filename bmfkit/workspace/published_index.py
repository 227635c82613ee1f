"""The index of a published workspace, index.json. It lists the vintages, and names the one table that each has now.

A table is stored under its own hash and is never overwritten. Replacing the index therefore moves readers from one
whole build to the next. R and DuckDB users read this file too, so docs/engineer/sharing.md documents its fields.
"""

import datetime as dt
import re
from dataclasses import dataclass, field, replace
from typing import get_args

import msgspec

from bmfkit.core.errors import DataError
from bmfkit.core.files import digest
from bmfkit.core.vintage import parse_vintage
from bmfkit.workspace import documents, migrations
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import PARQUET, DatasetName

INDEX = "index.json"
TABLES = "tables"


@dataclass(frozen=True)
class Issue:
    """A copy of a release that passed its checks. This is the part of a receipt that dates the release's reissues."""

    release_date: str | None
    captured_at: str
    sha256: str


@dataclass(frozen=True)
class Entry:
    """A published vintage. The fields before `manifest` repeat what people most often need from it."""

    dataset: str
    vintage: str
    release_date: str
    scope: str
    rows: int
    verdict: str
    parquet: str  # relative to the index
    sha256: str
    issues: list[Issue]
    manifest_etag: str  # shows whether an older bmfkit, which writes no index, has published the month again
    manifest: documents.Fields  # is kept as it was published, so that no field of a newer bmfkit is lost

    @property
    def key(self) -> tuple[str, str]:
        return self.dataset, self.vintage

    def read_manifest(self) -> Manifest:
        manifest = Manifest.decode(msgspec.json.encode(self.manifest), f"The manifest of {self.vintage} in {INDEX}")
        return replace(manifest, verdict=self.verdict)


@dataclass(frozen=True, order=True)
class FailedIssue:
    """A release or a reissue that failed its checks in a publisher's workspace, and so was not published."""

    dataset: str
    vintage: str


@dataclass(frozen=True, kw_only=True)
class Index:
    latest: dict[str, dict[str, str]] = field(default_factory=dict)  # by dataset: its default vintage and table
    failed: list[FailedIssue] = field(default_factory=list)
    vintages: list[Entry]

    @classmethod
    def decode(cls, content: bytes, name: str) -> "Index":
        advice = "If bmfkit wrote it, delete it and publish again. Otherwise use another prefix."
        return documents.decode(content, name, cls, if_damaged=advice)


def table_key(manifest: Manifest) -> str:
    """Return the path of a vintage's table, both under the published workspace and in a reader's cache."""
    month = manifest.vintage.replace("-", "_")
    return f"{TABLES}/{manifest.dataset}_{month}_{manifest.outputs[PARQUET].sha256[:16]}.parquet"


def is_known(dataset: str) -> bool:
    """Say whether this release of bmfkit has the dataset. A newer release may have published others."""
    return dataset in get_args(DatasetName)


def check_vintage(vintage: str) -> None:
    if parse_vintage(vintage) != vintage:
        raise ValueError(f"{vintage!r} is not a vintage")


def checked_manifest(entry: Entry) -> Manifest:
    """Return an entry's manifest for a reader. Anyone may have written the index, so none of its paths is used."""
    manifest = entry.read_manifest()
    try:
        if (manifest.dataset, manifest.vintage) != entry.key:
            raise ValueError("its manifest describes a different vintage")
        check_vintage(manifest.vintage)
        check_vintage(manifest.release)
        dt.date.fromisoformat(manifest.release_date)
        for issue in entry.issues:
            dt.date.fromisoformat(issue.release_date or issue.captured_at[:10])
        migrations.table_needs_upgrade(manifest.rules.versions)  # raises if a version is not a number
        table = manifest.outputs[PARQUET]
        if not re.fullmatch("[0-9a-f]{64}", table.sha256):
            raise ValueError("its table has no SHA-256")
    except (ValueError, KeyError) as error:
        raise DataError(f"The entry for {entry.vintage} in the published {INDEX} is damaged ({error}).") from error

    rules = manifest.rules
    if rules.lookups:  # a table of the publisher's own is recorded by its path
        lookups = {name if name.isidentifier() else digest(name): value for name, value in rules.lookups.items()}
        rules = replace(rules, lookups=lookups)
    return replace(
        manifest,
        source=replace(manifest.source, files=[]),
        rules=rules,
        outputs={PARQUET: replace(table, path=table_key(manifest), rebuildable=True)},
    )
