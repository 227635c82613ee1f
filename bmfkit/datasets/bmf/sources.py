"""Deciding where a month of the BMF comes from. Nothing is downloaded or written here."""

import datetime as dt
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from bmfkit.core.errors import BmfError, NotFoundError, TransferError, UsageError, unknown_value, warn
from bmfkit.core.files import PathLike
from bmfkit.core.layout import Layout
from bmfkit.core.progress import Progress
from bmfkit.core.threads import in_parallel
from bmfkit.core.vintage import (
    FIRST_CURRENT_VINTAGE,
    SAMPLE_VINTAGE,
    month_number,
    month_of,
    nearest_vintages,
    shift,
    vintage_in,
)
from bmfkit.datasets.bmf.reader import check_header
from bmfkit.datasets.dataset import SourceRequest, given_source
from bmfkit.download import s3
from bmfkit.download.source import Endpoints, Source, local_file
from bmfkit.lookups import bundled
from bmfkit.workspace import catalog
from bmfkit.workspace.paths import Workspace
from bmfkit.workspace.scope import ELSEWHERE, states
from bmfkit.workspace.settings import read_settings

# The IRS's current release. It overwrites the last, so only this month can be had here.


NATIONAL_FILES = ["eo1", "eo2", "eo3", "eo4"]


def is_the_nation(file_names: Iterable[str]) -> bool:
    return {name.lower().partition(".")[0] for name in file_names}.issuperset(NATIONAL_FILES)


def file_names(areas: Sequence[str]) -> list[str]:
    """The files of these states, or the four that are the nation."""
    for area in areas:
        if area.upper() not in (*states(), ELSEWHERE):
            raise unknown_value("state", area, [*states(), ELSEWHERE])
    return [f"{name}.csv" for name in sorted({f"eo_{area.lower()}" for area in areas}) or NATIONAL_FILES]


def current_release(endpoints: Endpoints, areas: Sequence[str] = (), progress: Progress | None = None) -> Source:
    """The vintage comes from Last-Modified, never from the clock: some months have no release."""
    from bmfkit.download.http import web_file

    urls = [f"{endpoints.irs_url.rstrip('/')}/{name}" for name in file_names(areas)]
    files = in_parallel(
        [partial(web_file, url, check_header, ends_with_newline=True, progress=progress) for url in urls]
    )
    dates = [file.modified[:10] for file in files if file.modified]
    if len(dates) < len(files):
        raise TransferError(
            f"{endpoints.irs_url} did not say when its files were modified, so their month is unknown. It may be "
            "serving an error page. Try again later, or download the files and give them with --source."
        )
    if len({date[:7] for date in dates}) > 1:
        listing = ", ".join(f"{file.name} {date}" for file, date in zip(files, dates, strict=True))
        raise TransferError(
            f"The IRS's files are from different releases ({listing}). It is mid-posting: try again later."
        )
    return Source(dates[0][:7], "irs", files, min(dates))


# NCCS's public bucket: a mirror from 2023-06, and legacy files from 1989 to 2022.


def url_of(endpoints: Endpoints, vintage: str) -> str:
    if vintage < FIRST_CURRENT_VINTAGE:
        prefix, name = endpoints.legacy_prefix, f"BMF-{vintage}-501CX-NONPROFIT-PX.csv"
    else:
        prefix, name = endpoints.raw_prefix, f"{vintage}-BMF.csv"
    return "s3://" + "/".join(
        filter(None, (endpoints.bucket.removeprefix("s3://").strip("/"), prefix.strip("/"), name))
    )


def mirrored(
    endpoints: Endpoints, vintage: str, progress: Progress | None = None, irs_has: str | None = None
) -> Source:
    url = url_of(endpoints, vintage)
    if file := s3.s3_file(s3.connect(endpoints, anonymous=True, reading=url), url, check_header, progress=progress):
        return Source(vintage, "nccs", [file])
    nearest = nearest_vintages(vintage, [*available(endpoints), *filter(None, [irs_has])])
    raise NotFoundError(f"There is no {vintage}: {url} is missing or refused. {nearest} See `bmfkit list --remote`.")


def _keys_in(filesystem: Any, folder: str) -> list[str]:
    try:
        return list(filesystem.ls(folder))  # find() and glob() would take a refusal for an empty folder
    except FileNotFoundError:
        return []


def available(endpoints: Endpoints) -> list[str]:
    """The months in the bucket. Where listing is refused: those known to be published, and later ones that answer."""
    filesystem = s3.connect(endpoints, anonymous=True, reading=endpoints.bucket)
    return s3.with_retries(f"reach the bucket {endpoints.bucket}", lambda: _months_in(filesystem, endpoints))


def _months_in(filesystem: Any, endpoints: Endpoints) -> list[str]:
    known = bundled("nccs_month")["vintage"].sort().to_list()
    folders = {url_of(endpoints, vintage).rpartition("/")[0] for vintage in known}
    try:
        urls = {f"s3://{key}" for folder in folders for key in _keys_in(filesystem, folder)}
    except PermissionError:
        this_month = dt.date.today().isoformat()[:7]
        later = [shift(known[-1], n + 1) for n in range(month_number(this_month) - month_number(known[-1]))]
        answers = in_parallel([partial(s3.head, filesystem, url_of(endpoints, vintage)) for vintage in later], 8)
        return known + [vintage for vintage, answer in zip(later, answers, strict=True) if answer]
    named = {vintage_in(url.rpartition("/")[2]) for url in urls}
    return sorted(vintage for vintage in named if vintage and url_of(endpoints, vintage) in urls)


SAMPLE_FILE = Path(__file__).with_name("made_up_sample.csv")


def find(wanted: SourceRequest) -> Source:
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
            current = current_release(endpoints, progress=wanted.progress)
    if current and current.vintage == month:
        return current

    month = month or max(available(endpoints), default=None)
    if month is None:
        raise NotFoundError(f"The bucket {endpoints.bucket} holds no month. Check its name and prefixes.")
    return mirrored(endpoints, month, wanted.progress, current.vintage if current else None)


def _from_irs(wanted: SourceRequest) -> Source:
    offer = current_release(wanted.endpoints, wanted.states, wanted.progress)
    if wanted.month not in (None, offer.vintage):
        raise NotFoundError(
            f"The IRS has only its current release, {offer.vintage}, not {wanted.month}. "
            "Leave out --year and --month, or take the whole nation for that month with --source nccs."
        )
    return offer


def sample(month: str | None) -> Source:
    return Source(month or SAMPLE_VINTAGE, "sample", [local_file(SAMPLE_FILE)])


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

    workspace = Workspace.at(root)
    endpoints = (endpoints or Endpoints()).over(read_settings(workspace).endpoints)
    offered: list[tuple[str, str]] = []
    failures = []
    for name in ("irs", "nccs"):
        try:
            months = [current_release(endpoints).vintage] if name == "irs" else available(endpoints)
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
