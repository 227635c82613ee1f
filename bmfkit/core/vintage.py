"""Vintage names. A vintage is one month's release of the data, and is written like "2026-04".

NCCS labels each file one month later than the IRS release that it contains, so two different releases can claim the
same name. A workspace that has both keeps the NCCS file as "2026-04-nccs".
"""

import calendar
import datetime as dt
import re
from collections.abc import Iterable

from bmfkit.core.errors import UsageError

FIRST_YEAR = 1989
LAST_YEAR = 2199
FIRST_CURRENT_VINTAGE = "2023-01"  # NCCS has earlier months only in its legacy layout.
NCCS_SUFFIX = "-nccs"
SAMPLE_VINTAGE = "2026-04"
VINTAGE_IN_FILE_NAME = re.compile(r"(?<![0-9])((?:19|20)[0-9]{2})[-_](0[1-9]|1[0-2])(?![0-9])")


def vintage_of(year: int, month: int) -> str:
    """Check a year and a month, and return their vintage."""
    if not (FIRST_YEAR <= year <= LAST_YEAR and 1 <= month <= 12):
        raise UsageError(
            f"There is no year {year}, month {month}. Give a year from {FIRST_YEAR} and a month from 1 to 12."
        )
    return f"{year}-{month:02}"


def parse_vintage(text: object) -> str:
    """Return the standard form of a vintage that a user typed, such as 2026-4, 2026_04 or 202604."""
    found = re.fullmatch(r"([0-9]{4})[-_/]?([0-9]{1,2})([-_]nccs)?", str(text).strip().lower())
    if not found:
        raise UsageError(f"{text!r} is not a vintage. Write it as year and month, like 2026-04.")
    year, month, nccs = found.groups()
    vintage = vintage_of(int(year), int(month))
    return vintage + NCCS_SUFFIX if nccs else vintage


def month_of(vintage: str) -> str:
    """Return the vintage without any "-nccs" suffix."""
    return vintage.removesuffix(NCCS_SUFFIX)


def is_future(vintage: str) -> bool:
    """Check whether the month has not yet begun in any time zone."""
    latest_local_time = dt.datetime.now(dt.UTC) + dt.timedelta(hours=14)
    return month_of(vintage) > f"{latest_local_time:%Y-%m}"


def vintage_in(name: str) -> str | None:
    """Find the vintage in a file name such as 2026-04-BMF.csv, or return None."""
    found = VINTAGE_IN_FILE_NAME.search(name)
    return f"{found[1]}-{found[2]}" if found else None


def month_number(vintage: str) -> int:
    """Count the months since year 0, so that vintages can be subtracted."""
    return int(vintage[:4]) * 12 + int(vintage[5:7]) - 1


def shift(vintage: str, months: int) -> str:
    """Return the vintage that is `months` later, or earlier if `months` is negative."""
    year, month = divmod(month_number(vintage) + months, 12)
    return f"{year}-{month + 1:02}"


def posting_day(vintage: str) -> dt.date:
    """Return the second Tuesday of the month, which is when the IRS posts a release."""
    eighth = dt.date.fromisoformat(f"{vintage}-08")
    return eighth + dt.timedelta((calendar.TUESDAY - eighth.weekday()) % 7)


def nearest_vintages(vintage: str, others: Iterable[str]) -> str:
    """Return a sentence that names the nearest earlier and later vintages, or "" if there are none."""
    others = sorted(others)
    earlier = [other for other in others if other < vintage]
    later = [other for other in others if other > vintage]
    nearest = earlier[-1:] + later[:1]
    if not nearest:
        return ""
    verb = "are" if len(nearest) > 1 else "is"
    return f"The nearest {verb} {' and '.join(nearest)}."
