"""Counts, totals and rates."""

import polars as pl
import pytest
from factory import SAMPLE, edit, organizations

import bmfkit

pytestmark = pytest.mark.filterwarnings("error::bmfkit.BmfWarning")
ZEROS = {"ASSET_AMT": "0", "INCOME_AMT": "0", "REVENUE_AMT": "0"}
CHARITY = {"SUBSECTION": "03", "FOUNDATION": "15", "NTEE_CD": "B94", "TAX_PERIOD": "202412", "CITY": "CASPER"}
ROWS = edit(organizations(30), range(30), **CHARITY, ASSET_AMT="10", INCOME_AMT="20", REVENUE_AMT="30")


def test_count_shows_nulls_as_a_group_and_never_invents_a_zero(sample):
    counts = bmfkit.count("state")
    assert counts["count"].sum() == 900
    assert counts.filter(pl.col("state").is_null())["count"].item() == 2
    assert counts["total_revenue"].sum() == SAMPLE["REVENUE_AMT"].cast(pl.Int64).sum()
    with pytest.warns(bmfkit.BmfWarning, match="no usable NTEE code"):
        assert bmfkit.count(ntee="X")["total_revenue"].to_list() == [None]
    assert bmfkit.count("county", state="WA").row(0)[:2] == ("King County", "53033")


@pytest.mark.slow
@pytest.mark.parametrize(("giving", "total"), [(1, None), (2, 60)])
def test_an_amount_is_totaled_only_if_a_tenth_report_it(build, giving, total):
    build(edit(edit(ROWS, range(giving, 20), REVENUE_AMT=None), range(20, 30), **ZEROS))
    assert bmfkit.count().row(0, named=True) == {
        "count": 30,
        "total_assets": 200,
        "total_income": 400,
        "total_revenue": total,
        "with_assets": 20,
        "with_income": 20,
        "with_revenue": giving,
    }


@pytest.mark.slow
def test_subsection_00_has_no_kind(build):
    build(edit(ROWS, [0], SUBSECTION="00", FOUNDATION="00"))
    assert dict(bmfkit.count("kind").select("kind", "count").rows()) == {"public_charity": 29, None: 1}


@pytest.mark.slow
def test_a_count_of_places_has_a_rate_unless_it_is_filtered_by_city(build):
    build(ROWS)
    for by in ("state", "county", "metro"):
        row = bmfkit.count(by).row(0, named=True)
        assert row["per_10000"] == round(30 * 10_000 / row["population"], 1)
    natrona = bmfkit.count("county")["population"][0]
    assert 75_000 < natrona < 85_000
    assert bmfkit.count("state", county="Natrona")["population"].item() == natrona
    assert "population" not in bmfkit.count("county", city="Casper").columns


@pytest.mark.slow
def test_a_ranking_includes_empty_places_and_marks_partial_metros(build):
    build(edit(ROWS, [0], ZIP="83001-0000"))
    counties = bmfkit.count("county", sort="+per_10000")
    assert counties.height == 23
    assert counties.select("county", "state", "count", "per_10000").row(0) == ("Albany County", "WY", 0, 0)
    with pytest.warns(bmfkit.BmfWarning, match=r"other states: Jackson, WY-ID\.$"):
        metros = bmfkit.count("metro")
    assert metros.select("metro", "is_partial").rows()[:2] == [("Casper, WY", False), ("Jackson, WY-ID", True)]
