"""A vintage is one month's release, written "2026-04". NCCS's of that name can stand beside it as "2026-04-nccs"."""

import calendar
import datetime as dt
import re
from collections.abc import Iterable

from bmfkit.core.errors import UsageError

FIRST_YEAR = 1989
FIRST_CURRENT_VINTAGE = "2023-01"  # NCCS has earlier months only in its legacy layout
SECOND_NAME = "-nccs"
SAMPLE_VINTAGE = "2026-04"
IN_A_NAME = re.compile(r"(?<![0-9])((?:19|20)[0-9]{2})[-_](0[1-9]|1[0-2])(?![0-9])")


def vintage_of(year: int, month: int) -> str:
    if not (FIRST_YEAR <= year <= 2199 and 1 <= month <= 12):
        raise UsageError(
            f"There is no year {year}, month {month}. Give a year from {FIRST_YEAR} and a month from 1 to 12."
        )
    return f"{year}-{month:02}"


def parse_vintage(text: object) -> str:
    if not (found := re.fullmatch(r"([0-9]{4})[-_/]?([0-9]{1,2})([-_]nccs)?", str(text).strip().lower())):
        raise UsageError(f"{text!r} is not a vintage. Write it as year and month, like 2026-04.")
    return vintage_of(int(found[1]), int(found[2])) + (SECOND_NAME if found[3] else "")


def month_of(vintage: str) -> str:
    return vintage.removesuffix(SECOND_NAME)


def is_future(vintage: str) -> bool:
    """Whether the month has yet to begin anywhere on earth."""
    return month_of(vintage) > (dt.datetime.now(dt.UTC) + dt.timedelta(hours=14)).isoformat()[:7]


def vintage_in(name: str) -> str | None:
    """The vintage in a name such as 2026-04-BMF.csv."""
    found = IN_A_NAME.search(name)
    return f"{found[1]}-{found[2]}" if found else None


def month_number(vintage: str) -> int:
    return int(vintage[:4]) * 12 + int(vintage[5:7]) - 1


def shift(vintage: str, months: int) -> str:
    year, month = divmod(month_number(vintage) + months, 12)
    return f"{year}-{month + 1:02}"


def posting_day(vintage: str) -> dt.date:
    """The second Tuesday, when the IRS posts a release."""
    eighth = dt.date.fromisoformat(f"{vintage}-08")
    return eighth + dt.timedelta((calendar.TUESDAY - eighth.weekday()) % 7)


def nearest_vintages(vintage: str, others: Iterable[str]) -> str:
    """A sentence that names the nearest vintage on each side."""
    others = sorted(others)
    nearest = [other for other in others if other < vintage][-1:] + [other for other in others if other > vintage][:1]
    return f"The nearest {'are' if len(nearest) > 1 else 'is'} {' and '.join(nearest)}." if nearest else ""
