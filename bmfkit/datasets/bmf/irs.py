"""The IRS's current release. It overwrites the last, so only this month can be had here."""

from collections.abc import Iterable, Sequence
from functools import partial

from bmfkit.datasets.bmf.reader import check_header
from bmfkit.errors import TransferError, unknown
from bmfkit.fetch.endpoints import Endpoints
from bmfkit.fetch.offers import Offer
from bmfkit.progress import Progress
from bmfkit.scope import ELSEWHERE, states
from bmfkit.waiting import side_by_side

NATIONAL_FILES = ["eo1", "eo2", "eo3", "eo4"]


def is_the_nation(file_names: Iterable[str]) -> bool:
    return {name.lower().partition(".")[0] for name in file_names}.issuperset(NATIONAL_FILES)


def file_names(areas: Sequence[str]) -> list[str]:
    """The files of these states, or the four that are the nation."""
    for area in areas:
        if area.upper() not in (*states(), ELSEWHERE):
            raise unknown("state", area, [*states(), ELSEWHERE])
    return [f"{name}.csv" for name in sorted({f"eo_{area.lower()}" for area in areas}) or NATIONAL_FILES]


def current_release(endpoints: Endpoints, areas: Sequence[str] = (), progress: Progress | None = None) -> Offer:
    """The vintage comes from Last-Modified, never from the clock: some months have no release."""
    from bmfkit.fetch.web import web_file

    urls = [f"{endpoints.irs_url.rstrip('/')}/{name}" for name in file_names(areas)]
    files = side_by_side(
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
    return Offer(dates[0][:7], "irs", files, min(dates))
