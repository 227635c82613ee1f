"""Finding where a month of the BMF comes from. Nothing is downloaded or written here.

There are two services. The IRS has only its current release, which overwrites the previous one. NCCS's public S3 bucket
has a mirror of the IRS's files from 2023-06 on, and legacy files from 1989 to 2022.
"""

import datetime as dt
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from bmfkit.core.arguments import option
from bmfkit.core.errors import BmfError, NotFoundError, TransferError, UsageError, unknown_value
from bmfkit.core.layout import Layout
from bmfkit.core.progress import Progress
from bmfkit.core.threads import in_parallel
from bmfkit.core.vintage import (
    FIRST_CURRENT_VINTAGE,
    SAMPLE_VINTAGE,
    month_number,
    nearest_vintages,
    shift,
    vintage_in,
)
from bmfkit.datasets.bmf.reader import check_header
from bmfkit.datasets.dataset import SourceRequest, given_source, refuse_if_not_posted, year_and_month
from bmfkit.download.source import Endpoints, Source, local_file
from bmfkit.lookups import bundled
from bmfkit.workspace.paths import BMF
from bmfkit.workspace.scope import ELSEWHERE, states

NATIONAL_FILES = ["eo1", "eo2", "eo3", "eo4"]
SAMPLE_FILE = Path(__file__).with_name("made_up_sample.csv")
#: December's release stays at the IRS until February.
MONTHS_AT_THE_IRS = 2


def find(request: SourceRequest) -> Source:
    """Locate the requested source. If the user named none, use the IRS, or NCCS for a month that is past."""
    sources = list(request.sources)
    if request.states and sources not in ([], ["irs"]):
        raise UsageError(
            f"{option('state')} chooses which of the IRS's files to download, "
            f"so it cannot be combined with another {option('source')}."
        )
    if sources == ["irs"]:
        return _from_irs(request)
    if sources == ["nccs"]:
        return _from_nccs(request)
    if sources:
        return given_source(request, partial(check_header, read_options=request.read_options))
    if request.states or not request.month:
        return _from_irs(request)
    if request.month < FIRST_CURRENT_VINTAGE:
        return _from_nccs(request)
    current = _ask_irs(request)
    if current and current.vintage == request.month:
        return current
    return _from_nccs(request, irs_month=current.vintage if current else None)


def find_at_irs(request: SourceRequest) -> Source | None:
    """Return the IRS's release of the requested month, or None if the month is past."""
    current = _ask_irs(request)
    return current if current and current.vintage == request.month else None


def _ask_irs(request: SourceRequest) -> Source | None:
    """Return the IRS's current release, or None if the IRS cannot be reached and the requested month is long past.

    Raise instead of falling back to NCCS if the month is unposted or may be current: NCCS's file would be older.
    """
    try:
        current = _current_release(request.endpoints, progress=request.progress)
    except (TransferError, NotFoundError):
        age = month_number(dt.date.today().isoformat()) - month_number(str(request.month))
        if age <= MONTHS_AT_THE_IRS:
            raise
        return None
    refuse_if_not_posted(request.month, current.vintage, BMF)
    return current


def sample(month: str | None) -> Source:
    """Return the bundled made-up sample, labeled with this month."""
    return Source(month or SAMPLE_VINTAGE, "sample", [local_file(SAMPLE_FILE)])


def release_of(month: str, kind: str, files: Sequence[Path]) -> str:
    """Return the IRS release that a source contains.

    NCCS copies the IRS's files on the 1st, before that month's release, so its mirror is labeled one month later than
    its release. The IRS has no January release, so the mirror's February contains December.
    """
    is_mirror = kind == "nccs" and month >= FIRST_CURRENT_VINTAGE
    if files and kind not in ("irs", "nccs"):
        with suppress(BmfError):  # a bad file is reported when it is read
            is_mirror = check_header(files[0]) == Layout.MIRROR
    if not is_mirror:
        return month
    return shift(month, -2 if month.endswith("-02") else -1)


def is_the_nation(file_names: Iterable[str]) -> bool:
    """Check whether these files include all four of the IRS's national files."""
    return {name.lower().partition(".")[0] for name in file_names}.issuperset(NATIONAL_FILES)


def file_names(areas: Sequence[str]) -> list[str]:
    """Return the names of the IRS's files for these states, or of the national files if no state is given."""
    if not areas:
        return [f"{name}.csv" for name in NATIONAL_FILES]
    for area in areas:
        if area.upper() not in (*states(), ELSEWHERE):
            raise unknown_value("state", area, [*states(), ELSEWHERE])
    return sorted({f"eo_{area.lower()}.csv" for area in areas})


def _from_irs(request: SourceRequest) -> Source:
    current = _current_release(request.endpoints, request.states, request.progress)
    refuse_if_not_posted(request.month, current.vintage, BMF)
    if request.month not in (None, current.vintage):
        raise NotFoundError(
            f"The IRS has only its current release, {current.vintage}, not {request.month}. "
            f"Leave out {year_and_month()}, or get the whole nation for that month with {option('source', 'nccs')}."
        )
    return current


def _current_release(endpoints: Endpoints, areas: Sequence[str] = (), progress: Progress | None = None) -> Source:
    """Locate the IRS's files. Their month comes from Last-Modified, not the clock: some months have no release."""
    from bmfkit.download.http import web_file

    urls = [f"{endpoints.irs_url.rstrip('/')}/{name}" for name in file_names(areas)]
    jobs = [partial(web_file, url, check_header, ends_with_newline=True, progress=progress) for url in urls]
    files = in_parallel(jobs)
    dates = [file.modified[:10] for file in files if file.modified]
    if len(dates) < len(files):
        raise TransferError(
            f"{endpoints.irs_url} did not say when its files were modified, so their month is unknown. It may be "
            f"serving an error page. Try again later, or download the files and give them with {option('source')}."
        )
    if len({date[:7] for date in dates}) > 1:
        listing = ", ".join(f"{file.name} {date}" for file, date in zip(files, dates, strict=True))
        raise TransferError(
            f"The IRS's files are from different releases ({listing}). "
            "The IRS is probably still posting the new release, so try again later."
        )
    return Source(dates[0][:7], "irs", files, min(dates))


def _from_nccs(request: SourceRequest, irs_month: str | None = None) -> Source:
    month = request.month or max(nccs_months(request.endpoints), default=None)
    if month is None:
        raise NotFoundError(
            f"The bucket {request.endpoints.bucket} has no BMF files. Check the bucket's name and prefixes."
        )
    return nccs_source(request.endpoints, month, request.progress, irs_month)


def nccs_source(
    endpoints: Endpoints, vintage: str, progress: Progress | None = None, irs_month: str | None = None
) -> Source:
    """Locate a month in NCCS's bucket. If it is missing, the error suggests the nearest, which may be `irs_month`."""
    from bmfkit.download import s3  # s3fs is slow to import

    url = _nccs_url(endpoints, vintage)
    filesystem = s3.connect(endpoints, anonymous=True, reading=url)
    if file := s3.s3_file(filesystem, url, check_header, progress=progress):
        return Source(vintage, "nccs", [file])
    other_months = nccs_months(endpoints)
    if irs_month:
        other_months.append(irs_month)
    nearest = nearest_vintages(vintage, other_months)
    raise NotFoundError(
        f"There is no {vintage}: {url} is missing, or access was denied. {nearest} See `bmfkit list --remote`."
    )


def _nccs_url(endpoints: Endpoints, month: str) -> str:
    if month < FIRST_CURRENT_VINTAGE:
        prefix = endpoints.legacy_prefix
        name = f"BMF-{month}-501CX-NONPROFIT-PX.csv"
    else:
        prefix = endpoints.raw_prefix
        name = f"{month}-BMF.csv"
    parts = [endpoints.bucket.removeprefix("s3://").strip("/"), prefix.strip("/"), name]
    return "s3://" + "/".join(part for part in parts if part)


def nccs_months(endpoints: Endpoints) -> list[str]:
    """Return the months in NCCS's bucket, oldest first."""
    from bmfkit.download import s3  # s3fs is slow to import

    filesystem = s3.connect(endpoints, anonymous=True, reading=endpoints.bucket)
    return s3.with_retries(f"reach the bucket {endpoints.bucket}", lambda: _list_months(filesystem, endpoints))


def _list_months(filesystem: Any, endpoints: Endpoints) -> list[str]:
    known = bundled("nccs_month")["vintage"].sort().to_list()
    urls: set[str] = set()
    for folder in {_nccs_url(endpoints, month).rpartition("/")[0] for month in known}:
        try:
            # Not find() or glob(): they report a refused listing as an empty folder.
            urls.update(f"s3://{key}" for key in filesystem.ls(folder))
        except FileNotFoundError:
            continue
        except PermissionError:
            return known + _probe_months_after(known[-1], filesystem, endpoints)
    months = {vintage_in(url.rpartition("/")[2]) for url in urls}
    return sorted(month for month in months if month and _nccs_url(endpoints, month) in urls)


def _probe_months_after(last_known: str, filesystem: Any, endpoints: Endpoints) -> list[str]:
    """Find the later months in a bucket that refuses listing, by asking for each month's file up to today."""
    from bmfkit.download import s3  # s3fs is slow to import

    this_month = dt.date.today().isoformat()[:7]
    months = [shift(last_known, n + 1) for n in range(month_number(this_month) - month_number(last_known))]
    found = in_parallel([partial(s3.head, filesystem, _nccs_url(endpoints, month)) for month in months], 8)
    return [month for month, details in zip(months, found, strict=True) if details]
