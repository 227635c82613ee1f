"""Eight made-up charities, and helpers that refer to them by the last digit of the EIN."""

import polars as pl
from factory import edit, organizations

BASE = edit(
    organizations(8),
    range(8),
    SUBSECTION="03",
    FOUNDATION="15",
    NTEE_CD="B94",
    RULING="199001",
    CITY="CASPER",
    TAX_PERIOD="202112",
    REVENUE_AMT="1000",
    ASSET_AMT="1",
)


def only(*numbers, of=BASE):
    return of[[number - 1 for number in numbers]]


def numbered_rows(table, *columns):
    return table.select(pl.col("ein").str.tail(1).cast(int), *columns).rows()


def build_three_years(build):
    """Organization 1 files a return each year, 2 moves, 3 leaves and returns, and 4 and 5 are listed only once."""
    later = edit(BASE, [0], TAX_PERIOD="202212", REVENUE_AMT="2000")
    latest = edit(BASE, [0], TAX_PERIOD="202312", REVENUE_AMT="3000")
    latest = edit(latest, [1], CITY="LARAMIE", REVENUE_AMT="1001")
    build(only(1, 2, 3), "2023-05")
    build(only(1, 2, 5, of=later), "2024-02")
    build(only(1, 2, 4, of=latest), "2024-11")
    build(only(1, 2, 3, of=latest), "2025-03")
