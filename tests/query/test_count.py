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
        "share": 1,
        "total_assets": 200,
        "total_income": 400,
        "total_revenue": total,
        "with_assets": 20,
        "with_income": 20,
        "with_revenue": giving,
        "population": 588_753,
        "per_10000": 0.5,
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


def test_a_code_comes_with_its_label_and_a_count_with_its_share(sample):
    counts = bmfkit.count("subsector")
    assert counts.columns[:4] == ["subsector", "subsector_label", "count", "share"]
    arts = SAMPLE["NTEE_CD"].str.starts_with("A").sum()
    assert ("ART", "Arts, Culture, and Humanities", arts, pytest.approx(arts / 900)) in counts[:, :4].rows()
    assert bmfkit.count("subsection").row(0)[:2] == (3, "501(c)(3)")
    assert bmfkit.count("affiliation_code").row(0)[:2] == (3, "Independent")
    assert bmfkit.count("state", sort="share", limit=1)["state_label"].item() == "Pennsylvania"


def test_an_unknown_grouping_lists_the_valid_ones(sample):
    with pytest.raises(bmfkit.UsageError, match=r"(?s)Unknown grouping 'field'.*subsector_estimated.*size, age"):
        bmfkit.count("field")


@pytest.mark.slow
def test_sizes_and_ages_are_in_order_and_split_at_the_limits(build):
    rows = edit(edit(ROWS, range(30), RULING="197604"), range(20, 30), **ZEROS)
    for number, income in enumerate([-5, 49_999, 50_000, 9_999_999, 10_000_000]):
        rows = edit(rows, [number], INCOME_AMT=str(income))
    for number, ruling in enumerate(["202604", "202105", "202104", "197605", "000000"]):
        rows = edit(rows, [number], RULING=ruling)
    build(edit(rows, [5, 6], AFFILIATION="9", GROUP="0928"), strict=False)
    sizes = {"Under $50K": 17, "$50K to $100K": 1, "$5M to $10M": 1, "$10M or more": 1, "Not reported": 10}
    ages = {"Under 5 years": 2, "5 to 9 years": 1, "20 to 49 years": 1, "50 years or more": 23, "Unknown": 3}
    assert bmfkit.count("size").select("size", "count").rows() == list(sizes.items())
    assert bmfkit.count("age").select("age", "count").rows() == list(ages.items())
    descending = bmfkit.count("size", sort="-size")["size"]
    assert (descending[0], descending[-1]) == ("$10M or more", "Not reported")
    assert dict(bmfkit.count("ruling_year").select("ruling_year", "count").rows())[None] == 3


@pytest.mark.slow
def test_a_place_that_is_not_covered_is_marked_and_has_no_rate(build):
    build(edit(organizations(300), [0], STATE="CA", CITY="LOS ANGELES", ZIP="90012-0000"))
    states = bmfkit.count("state").select("state", "count", "is_covered", "per_10000")
    assert states.rows() == [("WY", 299, True, 5.1), ("CA", 1, False, None)]
    assert bmfkit.count("county").filter(is_covered=False)["county"].to_list() == ["Los Angeles County"]
    assert bmfkit.count("zip").filter(is_covered=False)["zip"].to_list() == ["90012"]


def test_the_total_of_any_place_has_its_population(sample):
    states = dict(bmfkit.count("state").select("state", "population").drop_nulls().rows())
    assert bmfkit.count()["population"].item() == sum(states.values())
    assert bmfkit.count(state="WY").select("population", "per_10000").row(0) == (
        states["WY"],
        round(500_000 / states["WY"], 1),
    )
    king = bmfkit.count(county="King")["population"].item()
    assert 2_000_000 < king < bmfkit.count(metro="Seattle")["population"].item() < states["WA"]


@pytest.mark.slow
def test_a_release_far_from_the_population_estimates_has_no_rate(build):
    build(edit(ROWS, range(30), TAX_PERIOD="201812"), "2020-06")
    with pytest.warns(bmfkit.BmfWarning, match="no rate for 2020-06"):
        assert bmfkit.count("state").select("count", "population", "per_10000").rows() == [(30, None, None)]


@pytest.mark.slow
def test_sorting_by_an_amount_that_few_report_warns(build):
    build(edit(ROWS, range(2, 30), REVENUE_AMT=None))
    bmfkit.load(sort="assets", limit=5)
    for query in (lambda: bmfkit.load(sort="revenue", limit=5), lambda: bmfkit.count("kind", sort="total_revenue")):
        with pytest.warns(bmfkit.BmfWarning, match="28 rows with no reported revenue"):
            query()
