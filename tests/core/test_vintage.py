from datetime import date

import pytest

from bmfkit import UsageError
from bmfkit.core.vintage import is_future, nearest_vintages, parse_vintage, posting_day, shift, vintage_in


@pytest.mark.parametrize("typed", ["2026-04", " 2026-4", "2026_04", "2026/04", 202604])
def test_a_vintage_can_be_typed_in_several_ways(typed):
    assert parse_vintage(typed) == "2026-04"
    assert parse_vintage(f"{typed}_NCCS") == "2026-04-nccs"


@pytest.mark.parametrize("typed", ["April", "2026", "2026-13", "1988-12", "2200-01", "2026-04-01"])
def test_an_impossible_vintage_is_refused(typed):
    with pytest.raises(UsageError):
        parse_vintage(typed)


def test_a_vintage_is_found_in_a_file_name():
    assert vintage_in("bmf_2026_04.csv") == "2026-04"
    assert vintage_in("bmf_12026_04.csv") is None


def test_shifting_crosses_years():
    assert shift("2026-01", -1) == "2025-12"
    assert shift("2026-12-nccs", 13) == "2028-01"


def test_only_a_month_that_has_not_begun_is_in_the_future():
    this_month = f"{date.today():%Y-%m}"
    assert not is_future(f"{this_month}-nccs")
    assert is_future(shift(this_month, 2))


def test_the_posting_day_is_the_second_tuesday():
    assert posting_day("2026-04") == date(2026, 4, 14)
    assert posting_day("2026-09") == date(2026, 9, 8)


@pytest.mark.parametrize(
    ("others", "sentence"),
    [
        ([], ""),
        (["2026-02", "2026-01"], "The nearest is 2026-02."),
        (["2026-06", "2026-05", "2026-01"], "The nearest are 2026-01 and 2026-05."),
    ],
)
def test_the_nearest_vintage_on_each_side_is_named(others, sentence):
    assert nearest_vintages("2026-04", others) == sentence
