"""Loading a vintage, and the warnings that say what a result leaves out."""

import datetime as dt

import polars as pl
import pytest
from factory import as_legacy, edit, organizations, several_states
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

import bmfkit
from bmfkit.cli import app
from bmfkit.query.load import LIST_FILTERS

pytestmark = pytest.mark.filterwarnings("error::bmfkit.BmfWarning")
ZEROS = {"ASSET_AMT": "0", "INCOME_AMT": "0", "REVENUE_AMT": "0"}
CHARITY = {"SUBSECTION": "03", "FOUNDATION": "15", "NTEE_CD": "B94", "TAX_PERIOD": "202412", "CITY": "CASPER"}
ROWS = edit(organizations(30), range(30), **CHARITY, ASSET_AMT="10", INCOME_AMT="20", REVENUE_AMT="30")


def numbers(table):
    """Return the last two digits of each EIN, which is the row's position from 1."""
    return [int(ein[-2:]) for ein in table["ein"]]


def test_a_mistyped_city_is_pointed_out(sample):
    with pytest.warns(bmfkit.BmfWarning, match="Did you mean SEATTLE"):
        bmfkit.load(city="Seatle")


@pytest.mark.slow
def test_a_filter_on_kind_counts_the_rows_without_a_kind(build):
    build(as_legacy(edit(organizations(), range(7), SUBSECTION="03", FOUNDATION=None)), "2022-08")
    with pytest.warns(bmfkit.BmfWarning, match="Excluded 7 rows of 2022-08 with no known kind"):
        bmfkit.load(kind="public_charity")


@pytest.mark.slow
def test_a_newer_month_of_one_state_never_hides_a_wider_month(build):
    build(several_states(["WY", "MT", "ID"], 10), "2026-03")
    build(organizations(12), "2026-04")
    with pytest.warns(bmfkit.BmfWarning, match="not the newer 2026-04"):
        assert bmfkit.load().height == 30
    assert bmfkit.load("2026-04").height == 12
    with pytest.warns(bmfkit.BmfWarning, match="not the newer 2026-04|days old"):
        assert bmfkit.load(as_of=dt.date(2026, 12, 1)).height == 30


@pytest.mark.slow
def test_as_of_warns_when_the_vintage_is_old(build):
    build(ROWS)
    bmfkit.count(as_of="2026-06-28")
    with pytest.warns(bmfkit.BmfWarning, match="was 76 days old"):
        bmfkit.count(as_of="2026-06-29")


@pytest.mark.slow
def test_a_filter_on_an_amount_counts_the_rows_without_that_amount(build):
    rows = edit(edit(ROWS, [0, 1], REVENUE_AMT=None), [2], **ZEROS)
    build(edit(edit(rows, [3], REVENUE_AMT="0"), [0], CITY="LARAMIE"))
    with pytest.warns(bmfkit.BmfWarning, match="Excluded 3 rows of 2026-04 with no reported revenue"):
        assert numbers(bmfkit.load(max_revenue=5)) == [4]
    assert bmfkit.load(columns="revenue")["revenue"][:5].to_list() == [None, None, None, 0, 30]
    with pytest.warns(bmfkit.BmfWarning, match="Excluded 2 rows"):
        bmfkit.load(max_revenue=5, city="Casper")
    bmfkit.load(min_assets=5, city="Laramie")


@pytest.mark.slow
def test_an_unlisted_ntee_code_is_found_by_its_letter(build):
    build(edit(edit(ROWS, [0], NTEE_CD="B71"), [1], NTEE_CD=None))
    with pytest.warns(bmfkit.BmfWarning, match="Excluded 1 row "):
        found = bmfkit.load(ntee="B")
    assert found.height == 29
    assert found["ntee_code_clean"][0] is None
    assert found["ntee_code_major_group"][0] == "Education"
    with pytest.warns(bmfkit.BmfWarning, match="Excluded 2 rows"):
        bmfkit.load(ntee="B9")


@pytest.mark.slow
def test_filters_for_foundation_tax_year_and_foreign(build):
    rows = edit(edit(ROWS, [0], FOUNDATION="04"), [1], TAX_PERIOD="202306")
    build(edit(rows, [2], STATE=None, CITY="FRANCE", ZIP="00000-0000"))
    assert numbers(bmfkit.load(foundation=[4, "hospital"])) == [1]
    with pytest.warns(bmfkit.BmfWarning, match="filed for a later year"):
        assert numbers(bmfkit.load(tax_year=2023)) == numbers(bmfkit.load(max_tax_year=2023)) == [2]
    assert numbers(bmfkit.load(foreign=True)) == [3]
    assert bmfkit.load(foreign=False).height == 29


@pytest.mark.slow
def test_sort_and_limit(build):
    rows = edit(edit(edit(ROWS, [4], REVENUE_AMT="900"), [9], REVENUE_AMT="500", CITY="AFTON"), [0], **ZEROS)
    build(edit(rows, [7], REVENUE_AMT="1"))
    assert numbers(bmfkit.load(sort="revenue", limit=3)) == [5, 10, 2]
    assert numbers(bmfkit.load(sort="+revenue"))[::29] == [8, 1]
    assert numbers(bmfkit.load(sort=["city", "-ein"], limit=2, columns="ein")) == [10, 30]
    assert bmfkit.count("city", sort="+revenue", limit=1)["city"].to_list() == ["AFTON"]
    printed = CliRunner().invoke(app, "export --sort revenue --limit 1 --columns ein").stdout
    assert printed.split() == ["ein", "07-0000005"]
    with pytest.raises(bmfkit.UsageError, match="revenue"):
        bmfkit.load(sort="revenu")


@pytest.mark.slow
def test_a_city_ignores_spacing_but_is_kept_apart_from_its_namesakes(build):
    rows = edit(edit(ROWS, range(10), CITY="JACKSON"), range(4), STATE="MS", ZIP="39201-0000")
    rows = edit(edit(rows, range(25, 30), STATE="ID", CITY="COEUR D ALENE"), [28, 29], CITY="COEUR DALENE")
    build(rows)
    assert bmfkit.count("city").select("city", "state", "count").rows() == [
        ("CASPER", "WY", 15),
        ("JACKSON", "WY", 6),
        ("COEUR D ALENE", "ID", 5),
        ("JACKSON", "MS", 4),
    ]
    assert {bmfkit.load(city=each).height for each in ("Coeur d'Alene", "coeur dalene", "Coeur d Alene, ID")} == {5}
    assert bmfkit.load(city="Jackson, wy, Casper").height == 21
    with pytest.warns(bmfkit.BmfWarning, match="every Jackson, mostly in WY, MS"):
        bmfkit.load(city="Jackson")
    with pytest.raises(bmfkit.NotFoundError, match="not OR"):
        bmfkit.load(city="Portland, OR")
    with pytest.raises(bmfkit.UsageError, match="Write 'Jackson, WY'"):
        bmfkit.load(city="Jackson, Wyoming")


@pytest.mark.slow
def test_the_years_can_be_asked_for_as_columns(build):
    build(edit(organizations(3), [0], TAX_PERIOD="202406", RULING="197503"))
    assert bmfkit.load(columns="tax_year,ruling_year").row(0) == (2024, 1975)


@pytest.mark.parametrize("dataset", LIST_FILTERS)
def test_another_list_is_loaded_as_stored(sample, dataset):
    stored = pl.read_parquet(sample / f"data/processed/{dataset}_2026_04_processed.parquet")
    assert_frame_equal(bmfkit.load(dataset=dataset), stored)
    assert_frame_equal(bmfkit.scan("2026-04", dataset=dataset.upper(), as_of=None).collect(), stored)
    last = bmfkit.load(dataset=dataset, as_of="2026-04-30", sort="-ein", limit=1, columns="ein")
    assert last.item() == stored["ein"].max()


@pytest.mark.parametrize(
    ("dataset", "filters", "condition"),
    [
        ("pub78", {"state": "Wyoming"}, pl.col("state") == "WY"),
        ("pub78", {"city": "santa fe, nm"}, pl.col("city") == "Santa Fe"),
        ("pub78", {"foreign": True}, pl.col("country") == "ANGUILLA"),
        ("pub78", {"ein": 70000001}, pl.col("ein") == "07-0000001"),
        ("revocations", {"state": "WA", "foreign": False}, pl.col("state") == "WA"),
        ("revocations", {"city": "Seattle"}, pl.col("city") == "SEATTLE"),
        ("revocations", {"county": "King, WA"}, pl.col("city") == "SEATTLE"),
        ("revocations", {"metro": "Seattle"}, pl.col("city") == "SEATTLE"),
        ("revocations", {"zip": "850"}, pl.col("zip").str.starts_with("850")),
        ("revocations", {"subsection": "501(c)(3)"}, pl.col("subsection_code") == 3),
    ],
)
def test_another_list_takes_the_filters_that_it_has_columns_for(sample, dataset, filters, condition):
    expected = bmfkit.load(dataset=dataset).filter(condition)
    assert expected.height
    assert_frame_equal(bmfkit.load(dataset=dataset, **filters), expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"dataset": "pub78", "zip": "981"}, "zip= does not apply to pub78.*state, city, foreign, ein"),
        ({"dataset": "revocations", "min_revenue": 1}, "min_revenue= does not apply to revocations"),
        ({"dataset": "pub78", "columns": "county_name"}, "Unknown column 'county_name'"),
        ({"dataset": "pub78", "sort": "revenue"}, "Unknown sort key 'revenue'"),
        ({"dataset": "all"}, "Valid values: bmf, pub78, revocations"),
    ],
)
def test_what_another_list_lacks_is_an_error(sample, arguments, message):
    with pytest.raises(bmfkit.UsageError, match=message):
        bmfkit.scan(**arguments)


@pytest.mark.slow
def test_a_list_that_is_not_built_says_how_to_build_it(build):
    build()
    with pytest.raises(bmfkit.NotFoundError, match="bmfkit run --dataset pub78"):
        bmfkit.load(dataset="pub78")
