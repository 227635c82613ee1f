import datetime as dt

import openpyxl
import pandas as pd
import polars as pl
import pytest
from factory import SAMPLE, as_legacy, edit, organizations, several_states, write
from polars.testing import assert_frame_equal

import bmfkit
from bmfkit.formats import excel_writer

raw = pl.col
REVENUE = raw("REVENUE_AMT").cast(pl.Int64)


@pytest.mark.parametrize(
    ("filters", "condition"),
    [
        ({"state": "pa"}, raw("STATE") == "PA"),
        ({"state": ["Wyoming", "nh"]}, raw("STATE").is_in(["WY", "NH"])),
        ({"city": "santa fe"}, raw("CITY") == "SANTA FE"),
        ({"county": "king"}, raw("CITY") == "SEATTLE"),
        ({"county": 35049}, raw("CITY") == "SANTA FE"),
        ({"zip": ["981", 3431]}, raw("CITY").is_in(["SEATTLE", "KEENE"])),
        ({"ein": [70000002, "07-0000003"]}, raw("EIN").is_in(["070000002", "070000003"])),
        ({"kind": "Private foundation"}, raw("FOUNDATION") == "04"),
        ({"subsection": [4, "06", "501(c)(13)"]}, raw("SUBSECTION") != "03"),
        ({"ntee": "b4,A"}, raw("NTEE_CD").str.contains("^(B4|A)")),
        ({"subsector": "Arts, Culture, and Humanities"}, raw("NTEE_CD").str.starts_with("A")),
        ({"group": 928}, raw("GROUP") == "0928"),
        ({"min_revenue": "$1,000,000", "max_revenue": 5e6}, REVENUE.is_between(1_000_000, 5_000_000)),
        ({"min_ruling_year": 2020, "state": None}, raw("RULING") >= "2020"),
        ({"ruling_year": [2001, 2002]}, raw("RULING").str.contains("^200[12]")),
    ],
)
def test_filters(sample, filters, condition):
    expected = SAMPLE.filter(condition)["EIN"].to_list()
    assert expected
    assert bmfkit.load(**filters)["ein_raw"].to_list() == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"state": "ZZ"}, "Valid values: AA"),
        ({"kind": "public_charty"}, "Did you mean public_charity"),
        ({"subsection": 99}, r"501\(c\)\(3\)"),
        ({"ntee": "B7X"}, "B70"),
        ({"zip": "SW1"}, "not a ZIP"),
        ({"ein": "5.3E+08"}, "not an EIN"),
        ({"county": "Kng"}, "Did you mean King"),
        ({"min_assets": 5, "max_assets": 1}, "nothing could match"),
        ({"min_assets": "lots"}, "must be a number"),
        ({"sate": "PA"}, "Did you mean state"),
        ({"columns": ["ein", "org_name"]}, "org_name_raw"),
        ({"state": "TX"}, "not TX"),
        ({"vintage": "2025-01"}, "nearest is 2026-04"),
        ({"as_of": "2026-04-13"}, "dates from 2026-04-14"),
        ({"root": "nowhere"}, "Run `bmfkit run`"),
    ],
)
def test_what_cannot_be_valid_is_an_error_that_helps(sample, arguments, message):
    with pytest.raises(bmfkit.BmfError, match=message):
        bmfkit.scan(**arguments)


def test_a_mistyped_city_is_pointed_out(sample):
    with pytest.warns(bmfkit.BmfWarning, match="Did you mean SEATTLE"):
        bmfkit.load(city="Seatle")


def test_a_filter_on_kind_says_what_it_could_not_classify(build):
    build(as_legacy(edit(organizations(), range(7), SUBSECTION="03", FOUNDATION=None)), "2022-08")
    with pytest.warns(bmfkit.BmfWarning, match="7 rows of 2022-08 that could not be judged"):
        bmfkit.load(kind="public_charity")


def test_one_states_month_never_hides_a_wider_one(build):
    build(several_states(["WY", "MT", "ID"], 10), "2026-03")
    build(organizations(12), "2026-04")
    assert (bmfkit.load().height, bmfkit.load("2026-04").height, bmfkit.load(as_of=dt.date(2026, 12, 1)).height) == (
        30,
        12,
        30,
    )


def test_count_shows_nulls_as_a_group_and_never_invents_a_zero(sample):
    counts = bmfkit.count("state")
    assert (counts["count"].sum(), counts.filter(pl.col("state").is_null())["count"].item()) == (900, 2)
    assert counts["total_revenue"].sum() == SAMPLE.select(REVENUE.sum()).item()
    assert bmfkit.count(ntee="X")["total_revenue"].to_list() == [None]
    assert bmfkit.count("county", state="WA").row(0)[:2] == ("King County", "53033")


def test_a_workbook_keeps_zeros_and_never_holds_a_formula(build):
    build(edit(organizations(), [0], NAME='=HYPERLINK("x")', SORT_NAME="#N/A", ZIP="02138-0000"))
    bmfkit.export("out.xlsx", columns="ein_raw,org_addr_zip,org_name_raw,dba_name_raw,subsection_code")
    cells = openpyxl.load_workbook("out.xlsx").active[2]
    assert [cell.value for cell in cells[:4]] == ["070000001", "02138", '=HYPERLINK("x")', "#N/A"]
    assert [cell.data_type for cell in cells] == ["s", "s", "s", "s", "n"]


def test_excels_row_limit_is_refused(sample, root, monkeypatch):
    monkeypatch.setattr(excel_writer, "MAX_ROWS", 899)
    with pytest.raises(bmfkit.UsageError, match="do not fit"):
        bmfkit.export("out.xlsx")
    assert list(root.iterdir()) == []


def test_export_by_state_loses_no_row(sample):
    written = bmfkit.export("states/bmf.parquet", by_state=True, columns="ein")
    assert (written["path"][-1], written["rows"].sum()) == ("states/bmf_no_state.parquet", 900)
    assert_frame_equal(pl.read_parquet("states/bmf_WY.parquet"), bmfkit.load(state="WY", columns="ein"))


SPELLINGS = ["07-0000002", " 70000002.0", "EIN 07 0000002", "999999999", "5.3E+08", None]
MATCHES = ["matched"] * 3 + ["not_found", "invalid_ein", "invalid_ein"]


@pytest.mark.filterwarnings("ignore::bmfkit.BmfWarning")
class TestEnrich:
    def test_polars_keeps_rows_order_and_columns(self, sample):
        mine = pl.DataFrame({"grant": range(6), "ein": SPELLINGS})
        result = bmfkit.enrich(mine)
        assert_frame_equal(result.select(mine.columns), mine)
        assert (result["bmf_match"].to_list(), result["ein_bmf"][0], result.width) == (MATCHES, "07-0000002", 86)
        assert_frame_equal(bmfkit.enrich(mine.lazy(), "EIN").collect(), result)

    def test_pandas_keeps_its_index_and_types(self, sample):
        mine = pd.DataFrame({"tax_id": [70000002, *SPELLINGS[1:]], 7: list("abcdef")}, index=[5, 5, 3, 2, 1, 0])
        result = bmfkit.enrich(mine, on="tax_id", columns=["subsection_code"])
        pd.testing.assert_frame_equal(result.iloc[:, :2], mine)
        assert (list(result["bmf_match"]), str(result["subsection_code"].dtype)) == (MATCHES, "Int32")

    @pytest.mark.parametrize("dtype", [pl.Int32, pl.UInt64, pl.Float64, pl.Decimal(12, 0), pl.Float32])
    def test_any_number_type_matches_unless_it_has_lost_digits(self, sample, dtype):
        result = bmfkit.enrich(pl.DataFrame({"id": [70000008]}).cast(dtype), "id")
        assert result["bmf_match"][0] == ("invalid_ein" if dtype == pl.Float32 else "matched")

    def test_a_repeated_ein_never_multiplies_rows(self, build):
        build(pl.concat([organizations(), edit(organizations(1), [0], NAME="SECOND")]))
        assert bmfkit.enrich(pl.DataFrame({"ein": [70000001]}))["org_name_raw"].to_list() == [
            organizations(1)["NAME"][0]
        ]

    def test_a_file_is_taken_as_saved(self, sample, root):
        write(
            "Grants 2026;;\r\n\r\nGrantee;Number;Sum\r\nCafé;07-0000002;0050\r\n".encode("cp1252"), root / "grants.csv"
        )
        assert bmfkit.enrich("grants.csv", columns="ein").rows() == [
            ("Café", "07-0000002", "0050", "matched", False, None, "07-0000002")
        ]

    def test_a_workbook_keeps_its_types(self, sample):
        book = openpyxl.Workbook()
        for row in [["Grants"], ["Tax ID", "Paid", "Sum"], [70000002, dt.datetime(2026, 1, 2), 1.5], ["n/a", None, 2]]:
            book.active.append(row)
        book.save("grants.xlsx")
        assert bmfkit.enrich("grants.xlsx").row(0)[:4] == ("70000002", dt.date(2026, 1, 2), 1.5, "matched")

    def test_two_ein_columns_are_not_guessed_between(self, sample):
        with pytest.raises(bmfkit.UsageError, match="grantee_ein and funder_ein"):
            bmfkit.enrich(pl.DataFrame({"grantee_ein": [1], "funder_ein": [2]}))


BANK = SAMPLE.filter(raw("NAME").str.starts_with("ST MARYS")).row(0, named=True)
TOWN = BANK["NAME"].split()[-1].lower()


@pytest.mark.parametrize(
    "text",
    [
        f"Saint Mary's Food Bank, {TOWN}",
        f"{TOWN} foodbank st. marys",
        f"st marys food bank {TOWN[1]}{TOWN[0]}{TOWN[2:]}",
    ],
)
def test_search_tolerates_order_abbreviations_and_a_typo(sample, text):
    assert bmfkit.search(text)["org_name_display"][0].upper().replace("'", "") == BANK["NAME"]


def test_search_reads_secondary_names_and_takes_any_text(sample):
    assert bmfkit.search("lodge 3", limit=1)["dba_name"][0].startswith("3 ")
    with pytest.warns(bmfkit.BmfWarning, match="covers only"):
        assert bmfkit.search("(zzzq[ 日本語テスト \\").is_empty()


def test_show_gives_the_parent_or_the_chapters(sample):
    assert bmfkit.show(70000001).chapters.height == 14
    assert "Parent        Made-Up Order of the Sample (07-0000001)" in str(bmfkit.show("07-0000061"))


def test_explain_traces_a_value_to_its_field_table_and_file(root):
    write(organizations(5), root / "in/a.csv")
    write(edit(organizations(5, first=4), [2], FOUNDATION="15"), root / "in/b.csv")  # its first two rows are repeats
    bmfkit.run(2026, 4, "in")
    assert bmfkit.explain(70000006).filter(column="foundation_code_definition").row(0)[1:] == (
        "Publicly supported, 170(b)(1)(A)(vi)", "FOUNDATION", "15", "transform_bmf_foundation_code", "foundation_code",
        "data/raw/bmf_2026_04/b.csv",
    )  # fmt: skip


def test_a_cohort_accounts_for_every_row(sample, root):
    spec = {
        "require": ["revenue"], "one_per": "parent", "area": {"state": "WA"}, "filters": {"subsector": ["ART", "EDU"]},
        "exclude": {"names": ["Youth Orchestra, Inc."], "eins": [70000002]},
    }  # fmt: skip
    rows = bmfkit.cohort(spec, output="arts.csv")
    steps = pl.read_csv("arts_steps.csv")
    assert_frame_equal(steps, bmfkit.cohort_steps(spec))
    assert (steps["removed"].sum(), steps["left"][-1]) == (900 - rows.height, pl.read_csv("arts.csv").height)
    assert not rows["org_name_join"].str.contains("ORCHESTRA").any()
    assert bmfkit.cohort({"one_per": "parent", "filters": {"group": 928}})["ein"].to_list() == ["07-0000001"]
    with pytest.raises(bmfkit.DataError, match="fewer than its min_rows"):
        bmfkit.cohort(spec | {"min_rows": 900})
    with pytest.raises(bmfkit.UsageError, match="Did you mean state"):
        bmfkit.cohort({"area": {"stat": "WA"}})


def test_one_row_for_each_address_keeps_the_largest_and_those_without_one(build):
    frame = edit(
        edit(organizations(5), range(3), STREET="1 ELM STREET", CITY="X", REVENUE_AMT="5"),
        [3, 4],
        STREET="LOCAL",
        CITY="X",
    )
    build(edit(frame, [1], STREET="1 ELM ST", REVENUE_AMT="9"))
    assert bmfkit.cohort({"one_per": "address"})["ein"].str.tail(1).to_list() == ["2", "4", "5"]


def test_sql_has_every_view_and_parameters_stay_data(root):
    odd = root / "o'brien [x]" / "ein=1"
    for month, count in ((3, 30), (4, 31)):
        bmfkit.run(2026, month, write(organizations(count), root / f"{month}.csv"), odd)

    def one(query, params=None):
        return bmfkit.sql(query, params, root=odd).rows()

    assert one("select vintage, count(*) from bmf_all group by 1 order by 1") == [("2026-03", 30), ("2026-04", 31)]
    assert one("select count(*) from bmf where org_addr_state = ?", ["WY' or '1'='1"]) == [(0,)]
    assert one("select count(*) from bmf join foundation_code f on f.code = bmf.foundation_code") == [(31,)]
    assert one("select sum(rows) from runs") == [(61,)]
    with pytest.raises(bmfkit.UsageError, match="nonsense"):
        one("select nonsense from bmf")


def test_geography_is_by_zip():
    places = bmfkit.add_geography(pl.DataFrame({"zip": [3431, 0, None]}), on="zip")
    assert places.select("county_name", "county_fips").rows() == [
        ("Cheshire County", "33005"),
        (None, None),
        (None, None),
    ]
    assert places["latitude"][0] == pytest.approx(42.9, abs=0.1)


def test_reference():
    assert bmfkit.dictionary("NTEE").filter(name="naics_code").select("source_columns", "lookup_tables").row(0) == (
        "NTEE_CD",
        "ntee_code",
    )
    assert bmfkit.lookup("foundation_code").filter(code=4)["kind"].item() == "private_foundation"


def test_the_years_can_be_asked_for_as_columns(build):
    build(edit(organizations(3), [0], TAX_PERIOD="202406", RULING="197503"))
    assert bmfkit.load(columns="tax_year,ruling_year").row(0) == (2024, 1975)
    assert bmfkit.enrich(pl.DataFrame({"ein": ["07-0000001"]}), columns="tax_year")["tax_year"].item() == 2024
