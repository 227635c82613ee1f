"""A profile's figures are those of the public calls, and it never shows a misleading one."""

import warnings

import polars as pl
import pytest
from factory import edit, organizations, several_states
from polars.testing import assert_frame_equal

import bmfkit
from bmfkit.factsheet.rounding import dollars, percent
from bmfkit.factsheet.subject import subject_of
from bmfkit.workspace import scope
from bmfkit.workspace.scope import Scope

NATION = Scope(True, [*scope.states(), "XX"])


def text_of(sheet):
    return " ".join(str(sheet).split())


@pytest.mark.parametrize("filters", [{}, {"state": "PA"}, {"metro": "Seattle", "kind": "public_charity"}])
def test_the_public_calls_reproduce_every_table(sample, filters):
    tables = bmfkit.profile(**filters).tables
    assert_frame_equal(tables["summary"], bmfkit.count(**filters))
    for name in ("county", "size", "kind", "age"):
        assert_frame_equal(tables[name], bmfkit.count(name, **filters))
    fields = bmfkit.count("subsector_estimated", **filters)
    assert_frame_equal(tables["field"].select("subsector_estimated", "count"), fields["subsector_estimated", "count"])
    filed = dict(bmfkit.count("subsector", **filters).select("subsector", "count").rows())
    for code, count, estimated, total in tables["field"]["subsector_estimated", "filed", "estimated", "count"].rows():
        assert (count, count + estimated) == (filed.get(code, 0), total)
    charities = bmfkit.load(**filters | {"kind": "public_charity"}, sort="revenue", limit=10)
    assert tables["largest_charities"]["ein"].to_list() == charities["ein"].to_list()


def test_a_kind_filter_leaves_out_the_other_ranking(sample):
    tables = bmfkit.profile(kind="private_foundation").tables
    assert "largest_charities" not in tables
    foundations = bmfkit.load(kind="private_foundation", sort="assets", limit=10)
    assert tables["largest_foundations"]["ein"].to_list() == foundations["ein"].to_list()


@pytest.mark.parametrize(
    ("filters", "title"),
    [
        ({}, "Nonprofits in the United States"),
        ({"state": "ut"}, "Nonprofits in Utah"),
        ({"state": "DC,MD"}, "Nonprofits in the District of Columbia and Maryland"),
        ({"metro": "Boise", "kind": "public_charity"}, "Public charities in the Boise City, ID area"),
        ({"metro": "Kansas City", "state": "KS"}, "Nonprofits in the Kansas City, MO-KS area in Kansas"),
        ({"metro": "Kansas City"}, "Nonprofits in the Kansas City, MO-KS area"),
        ({"county": "teton", "state": "WY"}, "Nonprofits in Teton County, WY"),
        ({"city": "casper", "state": "WY"}, "Nonprofits in Casper, WY"),
        ({"zip": "826"}, "Nonprofits in ZIP codes starting with 826"),
        ({"foreign": True}, "Nonprofits abroad"),
        ({"state": "NM", "subsector": "arts"}, "Nonprofits in New Mexico: Arts, Culture, and Humanities"),
        ({"state": "NM", "subsector": "ART,EDU"}, "Nonprofits in New Mexico"),
    ],
)
def test_the_title_names_the_place(filters, title):
    assert subject_of(filters, NATION).title == title


def test_the_title_names_the_part_of_a_metro_area_that_is_covered():
    title = subject_of({"metro": "Memphis"}, Scope(False, ["AR", "MS"])).title
    assert title == "Nonprofits in the Memphis, TN-MS-AR area in Arkansas and Mississippi"


def test_a_filter_that_the_title_lacks_is_named_below_it():
    filters = {"state": "AK,ID,UT,WY", "subsector": "HOS", "min_revenue": 50000, "max_ruling_year": 1999}
    assert subject_of(filters, NATION).conditions == [
        "state is AK, ID, UT, WY",
        "field in the IRS's file is Hospitals",
        "revenue is at least $50,000",
        "ruling year is at most 1999",
    ]


def test_some_states_are_not_called_the_nation(sample):
    sheet = bmfkit.profile()
    assert "United States" not in sheet.title
    assert "This data does not cover the nation. It covers Arizona, New Hampshire," in text_of(sheet)
    assert "made-up sample data" in text_of(sheet)


@pytest.mark.parametrize("filters", [{"state": "CO"}, {"state": "WY,CO"}, {"city": "Denver"}, {"zip": "80202"}])
def test_stray_rows_do_not_pass_for_a_place(build, filters):
    build(edit(organizations(300), [0], STATE="CO", CITY="DENVER", ZIP="80202-0000"))
    with pytest.raises(bmfkit.NotFoundError, match=r"not (Colorado|CO)"):
        bmfkit.profile(**filters)


def test_an_old_vintage_has_no_rate_and_no_map(build):
    build(edit(organizations(), range(40), TAX_PERIOD="201112"), "2013-04")
    sheet = bmfkit.profile()
    assert "Per 10,000" not in text_of(sheet)
    assert "no population estimate for this place in 2013" in text_of(sheet)
    assert "county" not in sheet.charts


def test_an_organization_that_dominates_a_total_is_named(build):
    rows = edit(organizations(), range(40), REVENUE_AMT="100000", INCOME_AMT="100000", ASSET_AMT="100000")
    build(edit(rows, [3], NAME="BIG HOSPITAL", REVENUE_AMT="11700000", INCOME_AMT="11700000"), strict=False)
    text = text_of(bmfkit.profile())
    assert "Big Hospital alone has 75% of the revenue. The others reported $3.9 million in revenue." in text
    assert "of the assets" not in text


def test_every_organization_that_dominates_is_named_and_assets_without_receipts_are_doubted(build):
    rows = edit(organizations(), range(40), REVENUE_AMT="100", INCOME_AMT="100", ASSET_AMT="100")
    rows = edit(rows, [3], NAME="BIG HOSPITAL", REVENUE_AMT="4000", INCOME_AMT="4000")
    rows = edit(rows, [4], NAME="BIG COLLEGE", REVENUE_AMT="2300", INCOME_AMT="2300")
    build(edit(rows, [5], NAME="ODD TRUST", REVENUE_AMT="0", INCOME_AMT="0", ASSET_AMT="96100"), strict=False)
    text = text_of(bmfkit.profile())
    assert "Big Hospital and Big College together have 63% of the revenue. The others reported $3,700 in" in text
    assert "Odd Trust reports no receipts, so check its assets" in text


def test_an_address_that_inflates_a_county_is_named_whatever_its_suites(build):
    rows = organizations(100).with_columns(STREET=pl.format("{} ELM ST", pl.row_index() + 1))
    rows = edit(rows, range(20), STREET="30 N GOULD ST STE R")
    rows = edit(rows, range(20, 25), STREET="30 N GOULD STREET 4411")
    rows = edit(rows, range(25, 30), STREET="CLOUD AGENTS 30 N GOULD")
    build(edit(rows, range(30, 35), STREET="30 N MAIN ST"))
    text = text_of(bmfkit.profile())
    assert "30 organizations share one mailing address, 30 N GOULD ST, and many of them may work elsewhere." in text
    assert "They are 30% of those counted here in Natrona County, WY." in text
    assert text.index("30 N GOULD") < text.index("Where they are")  # it inflates the headline too


def test_organizations_that_report_nothing_are_not_said_to_have_nothing(build):
    rows = edit(organizations(6), range(6), REVENUE_AMT=None, INCOME_AMT=None, ASSET_AMT=None)
    build(edit(rows, [0], REVENUE_AMT="500", INCOME_AMT="500", ASSET_AMT="700"), strict=False)
    assert "The others reported no revenue and no assets." in text_of(bmfkit.profile())


def test_an_organization_with_most_of_a_size_bands_assets_is_named(build):
    rows = edit(organizations(), range(40), REVENUE_AMT="100", INCOME_AMT="100", ASSET_AMT="100")
    rows = edit(rows, [3], NAME="BIG HOLDING COMPANY", ASSET_AMT="6200")
    build(edit(rows, [4], INCOME_AMT="90000000", ASSET_AMT="90000000"), strict=False)
    expected = "Big Holding Company alone has $6,200 of the $10,000 in assets in the band Under $50K."
    assert expected in text_of(bmfkit.profile())


def test_your_own_title_does_not_hide_what_was_counted(sample):
    sheet = bmfkit.profile(state="WY", foreign=False, title="Our sector")
    assert sheet.title == "Our sector"
    expected = "Our sector, April 2026 Nonprofits in Wyoming. Only organizations whose address is in the United States"
    assert text_of(sheet).startswith(expected)


def test_a_county_lists_its_cities_and_is_compared_with_its_state(sample):
    sheet = bmfkit.profile(county="Natrona, WY", kind="public_charity")
    assert_frame_equal(sheet.tables["city"], bmfkit.count("city", county="Natrona, WY", kind="public_charity"))
    statewide = bmfkit.count(state="WY", kind="public_charity")["per_10000"].item()
    assert f"The rate for all of Wyoming is {statewide}." in text_of(sheet)


def test_a_zip_code_is_in_its_state(sample):
    assert "does not cover the nation" not in text_of(bmfkit.profile(zip="826"))


@pytest.mark.parametrize("filters", [{"tax_year": 2024}, {"max_ruling_year": 2000}])
def test_a_filter_on_a_year_has_no_trend(build, filters):
    build(organizations(), "2026-03")
    build(organizations(41), "2026-04")
    assert "trend" in bmfkit.profile().tables
    with warnings.catch_warnings(action="ignore"):
        tables = bmfkit.profile(**filters).tables
    assert "size" in tables
    assert "trend" not in tables


def test_the_trend_has_only_months_that_cover_the_same_ground(build):
    both = several_states(["WY", "MT"], 40)
    build(both.filter(STATE="WY").head(39), "2026-02")
    build(both.slice(1), "2026-03")
    build(both, "2026-04")
    everything = bmfkit.profile()
    assert everything.tables["trend"]["vintage", "count"].rows() == [("2026-03", 79), ("2026-04", 80)]
    assert "1 earlier release is left out" in text_of(everything)
    assert "entries_and_exits" not in everything.tables

    wyoming = bmfkit.profile(state="WY").tables
    assert wyoming["trend"]["count"].to_list() == [39, 39, 40]
    with warnings.catch_warnings(action="ignore"):
        assert_frame_equal(wyoming["entries_and_exits"], bmfkit.births_and_exits(state="WY"))
        assert_frame_equal(wyoming["trend"], bmfkit.count("vintage", state="WY").select(wyoming["trend"].columns))
    assert bmfkit.profile("2026-03", state="WY").tables["trend"]["vintage"].to_list() == ["2026-02", "2026-03"]
    assert "trend" not in bmfkit.profile(as_of="2026-02").tables


def test_the_trend_ends_at_the_headline_when_an_earlier_month_lacks_a_small_area(build):
    wyoming = organizations(400)
    both = pl.concat([wyoming, organizations(20, "PR", first=1000)])
    for month, rows in (("2026-02", wyoming), ("2026-03", both.slice(1)), ("2026-04", both)):
        build(rows, month)
    assert bmfkit.profile().tables["trend"]["vintage", "count"].rows() == [("2026-03", 419), ("2026-04", 420)]


def test_a_year_is_shown_although_one_address_came_from_a_file_that_only_its_end_has(build):
    wyoming = organizations(400)
    abroad = edit(organizations(20, first=1000), range(20), STATE=None, CITY="CANADA", ZIP="00000-0000")
    build(wyoming, "2026-03")
    build(pl.concat([wyoming, edit(abroad, [0], STREET="CASPER WY 82601")]), "2026-04", strict=False)
    sheet = bmfkit.profile(state="WY")
    assert sheet.tables["entries_and_exits"]["coverage_change", "end"].rows() == [(1, 401)]
    assert "Mar 2026 to Apr 2026 1 0 +1 401" in text_of(sheet)


def test_a_city_without_its_state_keeps_the_months_that_cover_it(build):
    casper = edit(organizations(40), range(40), CITY="CASPER")
    build(casper.head(39), "2026-03")
    build(pl.concat([casper, edit(organizations(40, "MT", 1000), range(40), CITY="HELENA")]), "2026-04")
    sheet = bmfkit.profile(city="Casper")
    assert sheet.tables["trend"]["count"].to_list() == [39, 40]
    assert "does not cover the nation" not in text_of(sheet)


def test_organizations_abroad_have_no_rate_and_no_map(build):
    build(edit(organizations(), range(5), STATE=None, CITY="CANADA", ZIP="00000-0000"), strict=False)
    sheet = bmfkit.profile(foreign=True)
    assert "10,000" not in text_of(sheet)
    assert "county" not in sheet.charts
    assert "The totals include 5 organizations in other countries" in text_of(bmfkit.profile())


def test_what_a_filter_left_out_is_on_the_sheet_and_is_warned_of_once(sample):
    with pytest.warns(bmfkit.BmfWarning) as caught:
        sheet = bmfkit.profile(min_revenue=1)
    assert len(caught) == 1
    excluded = bmfkit.load(columns="revenue").null_count().item()
    assert f"Excluded {excluded} organizations with no reported revenue." in text_of(sheet)


def test_an_empty_result_says_so(sample):
    sheet = bmfkit.profile(state="WY", group="9999")
    assert "No organization matches these filters." in sheet._repr_html_()
    assert sheet.charts == {}
    assert sheet.save("empty.xlsx").exists()
    assert sheet.tables["summary"].select(pl.col("count")).item() == 0


@pytest.mark.parametrize(
    ("amount", "text"),
    [(0, "$0"), (45_649, "$45,600"), (999_900, "$1 million"), (-12_345_678_901, "−$12.3 billion"), (None, "–")],
)
def test_dollars_keep_three_digits(amount, text):
    assert dollars(amount) == text


def test_a_few_are_not_rounded_to_none_nor_most_to_all():
    assert [percent(share) for share in (0, 0.001, 0.5, 0.999, 1)] == ["0%", "<1%", "50%", ">99%", "100%"]
