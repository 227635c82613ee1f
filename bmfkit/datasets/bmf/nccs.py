"""NCCS's public bucket: a mirror from 2023-06, and legacy files from 1989 to 2022."""

import datetime as dt
from functools import partial
from typing import Any

from bmfkit.datasets.bmf.reader import check_header
from bmfkit.errors import NotFoundError
from bmfkit.fetch import s3
from bmfkit.fetch.endpoints import Endpoints
from bmfkit.fetch.offers import Offer
from bmfkit.lookups import bundled
from bmfkit.progress import Progress
from bmfkit.vintage import FIRST_CURRENT_VINTAGE, month_number, neighbours, shift, vintage_in
from bmfkit.waiting import side_by_side


def url_of(endpoints: Endpoints, vintage: str) -> str:
    if vintage < FIRST_CURRENT_VINTAGE:
        prefix, name = endpoints.legacy_prefix, f"BMF-{vintage}-501CX-NONPROFIT-PX.csv"
    else:
        prefix, name = endpoints.raw_prefix, f"{vintage}-BMF.csv"
    return "s3://" + "/".join(
        filter(None, (endpoints.bucket.removeprefix("s3://").strip("/"), prefix.strip("/"), name))
    )


def mirrored(endpoints: Endpoints, vintage: str, progress: Progress | None = None, irs_has: str | None = None) -> Offer:
    url = url_of(endpoints, vintage)
    if file := s3.s3_file(s3.connect(endpoints, anonymous=True, reading=url), url, check_header, progress=progress):
        return Offer(vintage, "nccs", [file])
    nearest = neighbours(vintage, [*available(endpoints), *filter(None, [irs_has])])
    raise NotFoundError(f"There is no {vintage}: {url} is missing or refused. {nearest} See `bmfkit list --remote`.")


def _keys_in(filesystem: Any, folder: str) -> list[str]:
    try:
        return list(filesystem.ls(folder))  # find() and glob() would take a refusal for an empty folder
    except FileNotFoundError:
        return []


def available(endpoints: Endpoints) -> list[str]:
    """The months in the bucket. Where listing is refused: those known to be published, and later ones that answer."""
    filesystem = s3.connect(endpoints, anonymous=True, reading=endpoints.bucket)
    return s3.patiently(f"reach the bucket {endpoints.bucket}", lambda: _months_in(filesystem, endpoints))


def _months_in(filesystem: Any, endpoints: Endpoints) -> list[str]:
    known = bundled("nccs_month")["vintage"].sort().to_list()
    folders = {url_of(endpoints, vintage).rpartition("/")[0] for vintage in known}
    try:
        urls = {f"s3://{key}" for folder in folders for key in _keys_in(filesystem, folder)}
    except PermissionError:
        this_month = dt.date.today().isoformat()[:7]
        later = [shift(known[-1], n + 1) for n in range(month_number(this_month) - month_number(known[-1]))]
        answers = side_by_side([partial(s3.head, filesystem, url_of(endpoints, vintage)) for vintage in later], 8)
        return known + [vintage for vintage, answer in zip(later, answers, strict=True) if answer]
    named = {vintage_in(url.rpartition("/")[2]) for url in urls}
    return sorted(vintage for vintage in named if vintage and url_of(endpoints, vintage) in urls)
