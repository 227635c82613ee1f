"""Answers say what they rest on."""

import datetime as dt
import warnings

import polars as pl
import pyreadstat
import pytest
from factory import edit, organizations

import bmfkit
from bmfkit.formats.stata import variable_names

ZEROS = {"ASSET_AMT": "0", "INCOME_AMT": "0", "REVENUE_AMT": "0"}
CHARITY = {"SUBSECTION": "03", "FOUNDATION": "15", "NTEE_CD": "B94", "TAX_PERIOD": "202412", "CITY": "CASPER"}
ROWS = edit(organizations(30), range(30), **CHARITY, ASSET_AMT="10", INCOME_AMT="20", REVENUE_AMT="30")


def numbers(table):
    return [int(ein[-2:]) for ein in table["ein"]]


def said(call, **arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return call(**arguments), " ".join(str(each.message) for each in caught)


@pytest.mark.parametrize(("giving", "total"), [(1, None), (2, 60)])
def test_a_total_needs_a_tenth_of_those_that_report_and_three_zeros_are_no_report(build, giving, total):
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


def test_a_filter_on_an_amount_counts_the_rows_that_it_could_not_judge(build):
    rows = edit(edit(ROWS, [0, 1], REVENUE_AMT=None), [2], **ZEROS)
    build(edit(edit(rows, [3], REVENUE_AMT="0"), [0], CITY="LARAMIE"))
    found, warning = said(bmfkit.load, max_revenue=5)
    assert numbers(found) == [4]
    assert bmfkit.load(columns="revenue")["revenue"][:5].to_list() == [None, None, None, 0, 30]
    assert "Left out 3 rows of 2026-04 that could not be judged, having no reported revenue" in warning
    assert "Left out 2 rows" in said(bmfkit.load, max_revenue=5, city="Casper")[1]
    assert not said(bmfkit.load, min_assets=5, city="Laramie")[1]


def test_an_unlisted_ntee_code_is_found_by_its_letter(build):
    build(edit(edit(ROWS, [0], NTEE_CD="B71"), [1], NTEE_CD=None))
    found, warning = said(bmfkit.load, ntee="B")
    assert (found.height, "Left out 1 row " in warning) == (29, True)
    assert found.select("ntee_code_clean", "ntee_code_major_group", "nteev2_subsector").row(0)[:2] == (
        None,
        "Education",
    )
    assert "Left out 2 rows" in said(bmfkit.load, ntee="B9")[1]


def test_subsection_00_has_no_kind(build):
    build(edit(ROWS, [0], SUBSECTION="00", FOUNDATION="00"))
    assert dict(bmfkit.count("kind").select("kind", "count").rows()) == {"public_charity": 29, None: 1}


def test_filters_for_foundation_tax_year_and_foreign(build):
    rows = edit(edit(ROWS, [0], FOUNDATION="04"), [1], TAX_PERIOD="202306")
    build(edit(rows, [2], STATE=None, CITY="FRANCE", ZIP="00000-0000"))
    assert numbers(bmfkit.load(foundation=[4, "hospital"])) == [1]
    assert numbers(bmfkit.load(tax_year=2023)) == numbers(bmfkit.load(max_tax_year=2023)) == [2]
    assert (numbers(bmfkit.load(foreign=True)), bmfkit.load(foreign=False).height) == ([3], 29)


def test_sort_and_limit(build, cli):
    rows = edit(edit(edit(ROWS, [4], REVENUE_AMT="900"), [9], REVENUE_AMT="500", CITY="AFTON"), [0], **ZEROS)
    build(edit(rows, [7], REVENUE_AMT="1"))
    assert numbers(bmfkit.load(sort="revenue", limit=3)) == [5, 10, 2]
    assert numbers(bmfkit.load(sort="+revenue"))[::29] == [8, 1]
    assert numbers(bmfkit.load(sort=["city", "-ein"], limit=2, columns="ein")) == [10, 30]
    assert bmfkit.count("city", sort="+revenue", limit=1)["city"].to_list() == ["AFTON"]
    assert cli("export", "--sort", "revenue", "--limit", 1, "--columns", "ein").stdout.split() == ["ein", "07-0000005"]
    with pytest.raises(bmfkit.UsageError, match="revenue"):
        bmfkit.load(sort="revenu")


def test_counts_of_places_have_a_rate_unless_the_place_is_cut(build):
    build(ROWS)
    for by in ("state", "county", "metro"):
        row = bmfkit.count(by).row(0, named=True)
        assert row["per_10000"] == round(30 * 10_000 / row["population"], 1)
    natrona = bmfkit.count("county")["population"][0]
    assert 75_000 < natrona < 85_000
    assert bmfkit.count("state", county="Natrona")["population"].item() == natrona
    assert "population" not in bmfkit.count("county", city="Casper").columns


def test_a_ranking_of_places_has_the_empty_ones_their_states_and_marks_the_partial(build):
    build(edit(ROWS, [0], ZIP="83001-0000"))
    counties = bmfkit.count("county", sort="+per_10000")
    assert counties.height == 23
    assert counties.select("county", "state", "count", "per_10000").row(0) == ("Albany County", "WY", 0, 0)
    metros, warning = said(bmfkit.count, by="metro")
    assert metros.select("metro", "is_partial").rows()[:2] == [("Casper, WY", False), ("Jackson, WY-ID", True)]
    assert warning.endswith("other states: Jackson, WY-ID.")


def test_a_city_is_one_however_it_is_spaced_and_is_kept_apart_from_its_namesakes(build):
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
    assert "every Jackson, in WY, MS" in said(bmfkit.load, city="Jackson")[1]
    with pytest.raises(bmfkit.NotFoundError, match="not OR"):
        bmfkit.load(city="Portland, OR")
    with pytest.raises(bmfkit.UsageError, match="Write 'Jackson, WY'"):
        bmfkit.load(city="Jackson, Wyoming")


@pytest.mark.parametrize(
    "command",
    ["count", "export --format table", "search foundation", "panel --format table", "unify", "sql from\tbmf"],
)
def test_a_printed_table_names_its_vintage_and_scope(build, cli, command):
    build(ROWS)
    done = cli(*command.split(" "))
    assert all(words in done.stdout + done.stderr for words in ("2026-04", "covering WY"))


def test_as_of_says_when_the_vintage_is_old(build):
    build(ROWS)
    assert not said(bmfkit.count, as_of="2026-06-28")[1]
    assert "was 76 days old" in said(bmfkit.count, as_of="2026-06-29")[1]


def test_a_stata_file_has_the_values_and_labels(build):
    build(edit(ROWS, [0], ASSET_AMT="50000000001", REVENUE_AMT=None))
    bmfkit.export("all.dta")
    read, about = pyreadstat.read_dta("all.dta", output_format="polars")
    table = bmfkit.load()
    assert read.shape == table.shape
    assert read.select("ein", "asset_amount", "revenue_amount").row(0) == ("07-0000001", 50_000_000_001, None)
    assert read["tax_period_ymd"][0] == table["tax_period_ymd"][0] == dt.date(2024, 12, 1)
    assert all(label and label not in table.columns for label in about.column_labels)
    assert max(map(len, read.columns)) <= 32


def test_stata_names_are_valid_and_distinct():
    given = ["Grant $", "2024", "in", "Año", "x" * 40, "x" * 41, "", "Grant"]
    assert variable_names(given) == ["Grant", "v_2024", "v_in", "Ano", "x" * 32, "x" * 30 + "_2", "v", "Grant_2"]


def test_a_stata_file_can_be_empty_but_never_cuts_text(build):
    build(ROWS)
    bmfkit.export("none.dta", foreign=True)
    assert pyreadstat.read_dta("none.dta", metadataonly=True, output_format="dict")[1].number_rows == 0
    with pytest.raises(bmfkit.UsageError, match="note has text over"):
        bmfkit.formats.stata.write_dta(pl.DataFrame({"note": ["x" * 3000]}), "long.dta", {})
