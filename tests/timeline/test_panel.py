"""Change over the years: in words, as a panel, and as births and exits."""

import json

import polars as pl
import pytest
from factory import edit, organizations

import bmfkit

pytestmark = pytest.mark.filterwarnings("ignore::bmfkit.BmfWarning")
CHARITY = {"SUBSECTION": "03", "FOUNDATION": "15", "NTEE_CD": "B94", "RULING": "199001", "CITY": "CASPER"}
BASE = edit(organizations(8), range(8), **CHARITY, TAX_PERIOD="202112", REVENUE_AMT="1000", ASSET_AMT="1")


def only(*numbers, of=BASE):
    return of[[number - 1 for number in numbers]]


def short(table, *columns):
    return table.select(pl.col("ein").str.tail(1).cast(int), *columns).rows()


def test_changes_are_put_in_words_with_exemption_first(build, cli):
    build(BASE, "2026-03")
    after = edit(BASE, [0], REVENUE_AMT="-1234567", NTEE_CD=None, TAX_PERIOD="202506", CITY="LARAMIE")
    build(edit(edit(after, [1], FOUNDATION="04", SORT_NAME="POST 12"), [2], FOUNDATION="16"))
    changed = bmfkit.diff().changed
    assert changed["kind"][:2].to_list() == ["exemption"] * 2
    words = {(number, field): text for number, field, text in short(changed, "field", "description")}
    assert words[2, "FOUNDATION"] == "public charity to private foundation"
    assert "509(a)(2)" in words[3, "FOUNDATION"]
    assert words[1, "REVENUE_AMT"] == "$1,000 to -$1,234,567"
    assert words[1, "TAX_PERIOD"] == "December 2021 to June 2025"
    assert words[1, "NTEE_CD"].endswith("(B94) to none")
    assert changed["dba_name"][0] == "Post 12"
    assert "public charity to private foundation" in bmfkit.history(70000002)["description"]

    printed = json.loads(cli("diff", "--kind-of-change", "exemption", "--format", "json").stdout)
    assert [(row["change"], row["field"]) for row in printed] == [("changed", "FOUNDATION")] * 2
    assert bmfkit.diff(by="city").counts.rows() == [("CASPER", "WY", 0, 0, 2, 0), ("LARAMIE", "WY", 0, 0, 1, 0)]
    assert set(bmfkit.diff(columns="county_name").changed["county_name"]) == {"Natrona County"}


def test_the_added_are_told_apart(build):
    build(pl.concat([only(1, 2), edit(only(3), [0], STATE="MT"), organizations(3, "MT", 20)]), "2026-02")
    build(only(1), "2026-03")
    build(edit(only(1, 2, 3, 4, 5), [1, 3], RULING="202603"))
    assert short(bmfkit.diff().added, "entry") == [
        (2, "returned"),
        (3, "moved_in"),
        (4, "newly_recognized"),
        (5, "returned_or_moved_in"),
    ]


@pytest.fixture
def years(build):
    later = edit(BASE, [0], TAX_PERIOD="202212", REVENUE_AMT="2000")
    latest = edit(edit(BASE, [0], TAX_PERIOD="202312", REVENUE_AMT="3000"), [1], CITY="LARAMIE", REVENUE_AMT="1001")
    build(only(1, 2, 3), "2023-05")
    build(only(1, 2, 5, of=later), "2024-02")
    build(only(1, 2, 4, of=latest), "2024-11")
    build(only(1, 2, 3, of=latest), "2025-03")


def test_a_panel_has_each_years_last_release(years):
    assert short(bmfkit.panel(), "year", "is_entry", "is_exit", "tax_year") == [
        *[(1, 2023, None, False, 2021), (1, 2024, False, False, 2023), (1, 2025, False, None, 2023)],
        *[(2, 2023, None, False, 2021), (2, 2024, False, False, 2021), (2, 2025, False, None, 2021)],
        *[(3, 2023, None, True, 2021), (3, 2025, True, None, 2021)],
        (4, 2024, True, True, 2021),
    ]
    moved = bmfkit.panel(city="Laramie", columns="county_name")
    assert short(moved, "vintage", "is_entry") == [(2, "2024-11", False), (2, "2025-03", False)]


def test_by_tax_year_each_return_appears_once_as_last_given(years, cli):
    returns = bmfkit.panel("tax_year", ein=[70000001, 70000002])
    assert short(returns, "tax_year", "revenue_amount") == [
        (1, 2021, 1000),
        (1, 2022, 2000),
        (1, 2023, 3000),
        (2, 2021, 1001),
    ]
    assert len(cli("panel", "--by", "tax_year").stdout.splitlines()) == 1 + 7


def test_a_return_keeps_amounts_that_later_vanish_and_a_long_gap_is_named(build):
    build(BASE, "2023-05")
    build(edit(BASE, [0], REVENUE_AMT=None), "2024-06")
    with pytest.warns(bmfkit.BmfWarning, match="between 2023-05 and 2024-06"):
        returns = bmfkit.panel("tax_year")
    assert short(returns, "vintage", "revenue_amount")[:2] == [(1, "2023-05", 1000), (2, "2024-06", 1000)]


def test_births_and_exits_by_group_show_the_months_covered(years):
    assert bmfkit.births_and_exits().select("year", "births", "exits", "months").rows() == [
        (2023, 0, 0, 0),
        (2024, 2, 1, 18),
        (2025, 0, 1, 4),
    ]
    by_city = bmfkit.births_and_exits("city").filter(year=2023)
    assert by_city.select("city", "already_listed").rows() == [("CASPER", 2), ("LARAMIE", 1)]
    assert bmfkit.births_and_exits(city="Laramie")["births"].sum() == 0


def test_the_unified_table_takes_filters_and_is_a_view(years):
    assert bmfkit.unified(city="Laramie").select("ein_prefixed", "EIN2").rows() == [
        ("ein-07-0000002", "EIN-07-0000002")
    ]
    assert bmfkit.sql("select count(*) from unified where not is_active").item() == 2
