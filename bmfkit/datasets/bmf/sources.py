"""Deciding where a month of the BMF comes from. Nothing is downloaded or written here."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import polars as pl

from bmfkit.datasets.bmf import irs
from bmfkit.datasets.bmf.reader import check_header
from bmfkit.datasets.declaration import Wanted
from bmfkit.datasets.given import given_source
from bmfkit.errors import BmfError, NotFoundError, TransferError, UsageError, warn
from bmfkit.fetch.endpoints import Endpoints
from bmfkit.fetch.offers import Offer, local_file
from bmfkit.files import PathLike
from bmfkit.layout import Layout
from bmfkit.store import catalog
from bmfkit.store.settings import settings_of
from bmfkit.store.workspace import Workspace
from bmfkit.vintage import FIRST_CURRENT_VINTAGE, SAMPLE_VINTAGE, month_of, shift

SAMPLE_FILE = Path(__file__).with_name("made_up_sample.csv")


def find(wanted: Wanted) -> Offer:
    """Without a source: the IRS if it has that month, else NCCS's bucket."""
    month, sources, endpoints = wanted.month, list(wanted.sources), wanted.endpoints
    if wanted.states and sources not in ([], ["irs"]):
        raise UsageError("--state chooses which of the IRS's files to download, so it cannot go with another --source.")
    if sources == ["irs"] or (not sources and (wanted.states or not month)):
        return _from_irs(wanted)
    if sources and sources != ["nccs"]:
        return given_source(wanted, partial(check_header, hints=wanted.hints))

    current = None
    if not sources and month and month >= FIRST_CURRENT_VINTAGE:
        with suppress(TransferError, NotFoundError):  # the bucket may still answer; if not, its message says so
            current = irs.current_release(endpoints, progress=wanted.progress)
    if current and current.vintage == month:
        return current
    from bmfkit.datasets.bmf import nccs

    month = month or max(nccs.available(endpoints), default=None)
    if month is None:
        raise NotFoundError(f"The bucket {endpoints.bucket} holds no month. Check its name and prefixes.")
    return nccs.mirrored(endpoints, month, wanted.progress, current.vintage if current else None)


def _from_irs(wanted: Wanted) -> Offer:
    offer = irs.current_release(wanted.endpoints, wanted.states, wanted.progress)
    if wanted.month not in (None, offer.vintage):
        raise NotFoundError(
            f"The IRS has only its current release, {offer.vintage}, not {wanted.month}. "
            "Leave out --year and --month, or take the whole nation for that month with --source nccs."
        )
    return offer


def sample(month: str | None) -> Offer:
    return Offer(month or SAMPLE_VINTAGE, "sample", [local_file(SAMPLE_FILE)])


def release_of(month: str, kind: str, files: Sequence[Path]) -> str:
    """NCCS copies the file on the 1st, before that month's release. The IRS has no January release."""
    is_mirror = kind == "nccs" and month >= FIRST_CURRENT_VINTAGE
    if files and kind not in ("irs", "nccs"):
        with suppress(BmfError):  # reading it will say what is wrong
            is_mirror = check_header(files[0]) == Layout.MIRROR
    return shift(month, -2 if month.endswith("-02") else -1) if is_mirror else month


def remote_vintages(root: PathLike | None = None, endpoints: Endpoints | None = None) -> pl.DataFrame:
    """The months of the BMF that can be fetched, where from, and whether the workspace has built them.

    Args:
        root: The workspace.
        endpoints: Other addresses for the IRS and S3.
    """
    from bmfkit.datasets.bmf import nccs

    workspace = Workspace.at(root)
    endpoints = (endpoints or Endpoints()).over(settings_of(workspace).endpoints)
    offered: list[tuple[str, str]] = []
    failures = []
    for name in ("irs", "nccs"):
        try:
            months = [irs.current_release(endpoints).vintage] if name == "irs" else nccs.available(endpoints)
            offered += [(month, name) for month in months]
        except (TransferError, NotFoundError) as error:
            failures.append(error)
    if len(failures) == 2:
        raise failures[0]
    for failure in failures:
        warn(f"The list is incomplete. {failure}")
    built = {(month_of(manifest.vintage), manifest.release) for manifest in catalog.manifests(workspace)}
    rows = [(month, name, (month, release_of(month, name, ())) in built) for month, name in sorted(offered)]
    return pl.DataFrame(rows, {"vintage": pl.String, "source": pl.String, "is_built": pl.Boolean}, orient="row")
