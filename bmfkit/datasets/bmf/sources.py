"""Deciding where a month comes from. Nothing is downloaded or written here."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from bmfkit.datasets.bmf import irs
from bmfkit.datasets.bmf.reader import check_header, list_files
from bmfkit.errors import NotFoundError, TransferError, UsageError, warn
from bmfkit.fetch.endpoints import Endpoints
from bmfkit.fetch.offers import Offer, OfferedFile, local_file
from bmfkit.files import PathLike
from bmfkit.store import catalog, raw_copies
from bmfkit.store.raw_copies import Capture
from bmfkit.store.workspace import Workspace
from bmfkit.vintage import FIRST_CURRENT_VINTAGE, vintage_in


def locate(
    workspace: Workspace, vintage: str | None, sources: Sequence[str], states: Sequence[str], endpoints: Endpoints
) -> Offer | Capture:
    """Without a source: the workspace's own copy, else the IRS if it has that month, else NCCS's bucket."""
    if states and list(sources) not in ([], ["irs"]):
        raise UsageError("--state chooses which of the IRS's files to download, so it cannot go with another --source.")
    if not sources and vintage and (held := held_copy(workspace, vintage, states)):
        return held
    if list(sources) == ["irs"] or (not sources and (states or not vintage)):
        return _from_irs(vintage, states, endpoints)
    if sources and list(sources) != ["nccs"]:
        return _from_files(vintage, sources, endpoints)

    current = None
    if not sources and vintage and vintage >= FIRST_CURRENT_VINTAGE:
        try:
            current = irs.current_release(endpoints)
        except (TransferError, NotFoundError):
            current = None  # the bucket may still answer; if not, its message says so
    if current and current.vintage == vintage:
        return current
    from bmfkit.datasets.bmf import nccs

    month = vintage or max(nccs.available(endpoints), default=None)
    if month is None:
        raise NotFoundError(f"The bucket {endpoints.bucket} holds no month. Check its name and prefixes.")
    return nccs.mirrored(endpoints, month, current.vintage if current else None)


def held_copy(workspace: Workspace, vintage: str, states: Sequence[str] = ()) -> Offer | Capture | None:
    """The copy that the vintage was built from, else the latest, else files put into its raw folder by hand."""
    recorded = raw_copies.captures(workspace, vintage)
    held = [capture for capture in recorded if all(path.exists() for path in capture.paths(workspace))]
    if states:
        held = [capture for capture in held if [p.name for p in capture.paths(workspace)] == irs.file_names(states)]
    if manifest := catalog.find(workspace, vintage):
        held = [capture for capture in held if capture.sha256 == manifest.source["sha256"]] or held
    if held:
        return held[-1]
    by_hand = [] if states or recorded else raw_copies.unrecorded_files(workspace, vintage)
    return Offer(vintage, "local", [local_file(path) for path in by_hand]) if by_hand else None


def _from_irs(vintage: str | None, states: Sequence[str], endpoints: Endpoints) -> Offer:
    offer = irs.current_release(endpoints, states)
    if vintage not in (None, offer.vintage):
        raise NotFoundError(
            f"The IRS has only its current release, {offer.vintage}, not {vintage}. "
            "Leave out --year and --month, or take the whole nation for that month with --source nccs."
        )
    return offer


def _from_files(vintage: str | None, sources: Sequence[str], endpoints: Endpoints) -> Offer:
    files = [file for source in sources for file in _offered(source, endpoints)]
    # The month may be in the file's name or its folder's, or else in a web server's Last-Modified.
    named = {
        vintage_in(file.name) or vintage_in(Path(file.location).parent.name) or (file.modified or "")[:7]
        for file in files
    }
    if not vintage and (len(named) > 1 or not all(named)):
        raise UsageError("The source's name does not say which month it is. Give --year and --month.")
    return Offer(vintage or named.pop(), "url" if any("://" in source for source in sources) else "local", files)


def _offered(source: str, endpoints: Endpoints) -> list[OfferedFile]:
    if source.startswith(("http://", "https://")):
        from bmfkit.fetch.web import web_file

        return [web_file(source, check_header)]
    if not source.startswith("s3://"):
        return [local_file(path) for path in list_files(source)]
    from bmfkit.fetch import s3

    file = s3.s3_file(s3.connect(endpoints, anonymous=True), source, check_header)
    if not file and not source.startswith(f"s3://{endpoints.bucket}/"):  # a private bucket
        file = s3.s3_file(s3.connect(endpoints, anonymous=False), source, check_header)
    if not file:
        raise NotFoundError(f"{source} is missing or refused. Give the key of one file.")
    return [file]


def remote_vintages(root: PathLike | None = None, endpoints: Endpoints | None = None) -> pl.DataFrame:
    """The months that can be fetched, where from, and whether the workspace has built them."""
    from bmfkit.datasets.bmf import nccs

    endpoints = endpoints or Endpoints()
    rows: list[tuple[str, str]] = []
    failures = []
    for name in ("irs", "nccs"):
        try:
            months = [irs.current_release(endpoints).vintage] if name == "irs" else nccs.available(endpoints)
            rows += [(vintage, name) for vintage in months]
        except (TransferError, NotFoundError) as error:
            failures.append(error)
    if len(failures) == 2:
        raise failures[0]
    for failure in failures:
        warn(f"The list is incomplete. {failure}")
    built = [manifest.vintage for manifest in catalog.manifests(Workspace.at(root))]
    table = pl.DataFrame(sorted(rows), {"vintage": pl.String, "source": pl.String}, orient="row")
    return table.with_columns(is_built=pl.col("vintage").is_in(built))
