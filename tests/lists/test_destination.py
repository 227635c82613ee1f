"""Running match and enrich on their own results."""

import openpyxl
import pandas as pd
import polars as pl
import pytest
from factory import organizations
from user_files import workbook

import bmfkit
from bmfkit.grantees.standing import ADDED_COLUMNS, PREVIOUS_COLUMNS
from bmfkit.lists.destination import Destination
from bmfkit.lists.earlier_columns import CHECK_COLUMNS, WORKBOOK_COLUMNS
from bmfkit.lists.user_list import ColumnRequest, read_list
from bmfkit.workspace.paths import Workspace

ignore_not_found = pytest.mark.filterwarnings("ignore:.* not found in 2026-04:bmfkit.BmfWarning")

CHURCH = "The First Church of Larkstead"
CHURCH_EIN = "07-0000003"
OTHER_EIN = "07-0000002"
CHECKED = {
    "EIN": [OTHER_EIN],
    "bmf_standing": ["good"],
    "Note": ["mine"],
    "bmf_old": ["x"],
    "bmf_standing_bmf": ["good"],
}


def read(source):
    return read_list(source, ColumnRequest({"ein": None}), None, Workspace.at(None))


def deliver(source, output=None):
    user_list = read(source)
    destination = Destination.for_list(user_list, Workspace.at(None), output, verbatim=False)
    added = pl.DataFrame({"bmf_standing": ["revoked"], "bmf_new": [1]})
    return destination.deliver(user_list, added, remark="Checked.", replaced=[*added.columns, "bmf_old"])


@pytest.mark.parametrize("kind", [pl.DataFrame, pl.LazyFrame, pd.DataFrame])
def test_own_columns_are_updated_where_they_stand(sample, kind):
    source = kind(CHECKED)
    result = deliver(source)
    assert type(result) is kind
    table = pl.from_pandas(result) if kind is pd.DataFrame else result.lazy().collect()
    assert list(table.row(0, named=True).items()) == [
        ("EIN", OTHER_EIN),
        ("bmf_standing", "revoked"),
        ("Note", "mine"),
        ("bmf_new", 1),
    ]
    if kind is pd.DataFrame:
        assert source.to_dict("list") == CHECKED


def test_a_copied_workbook_has_its_outdated_columns_cleared(sample):
    workbook("in.xlsx", One=[list(CHECKED), [cells[0] for cells in CHECKED.values()]])
    deliver("in.xlsx", "out.xlsx")
    headings, row = openpyxl.load_workbook("out.xlsx").active.values
    assert headings == (*CHECKED, "bmf_new")
    assert row == (OTHER_EIN, "revoked", "mine", None, None, 1)


def matched(*names):
    return bmfkit.match(pl.DataFrame({"Grantee": names, "State": "PA"}))


@ignore_not_found
def test_matching_again_recomputes_a_row_that_was_renamed(sample):
    first = matched(CHURCH)
    again = bmfkit.match(first.with_columns(Grantee=pl.lit("Acme Plumbing")))
    assert again.columns == first.columns
    assert again.select("bmf_match", "bmf_ein").row(0) == ("not_found", None)


@pytest.mark.slow
@ignore_not_found
@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
@pytest.mark.parametrize("name", [CHURCH, "Acme Plumbing"])
def test_typed_and_cleared_eins_outlast_any_later_runs(sample, suffix, name):
    typed = [OTHER_EIN, None, CHURCH_EIN, "ask Pat"]
    edited = matched(CHURCH, CHURCH, "Nobody", "Nobody").with_columns(bmf_ein=pl.Series(typed), Grantee=pl.lit(name))
    bmfkit.match(edited, output=f"1.{suffix}")
    bmfkit.enrich(f"1.{suffix}", columns="org_kind", output=f"2.{suffix}")
    bmfkit.match(f"2.{suffix}", output=f"3.{suffix}")
    result = bmfkit.match(f"3.{suffix}")
    assert result["bmf_ein"].to_list() == typed
    earlier = read(result).earlier_match.head(3)
    assert earlier["written"].ne_missing(earlier["current"]).all()


@pytest.mark.slow
def test_match_takes_over_bmf_match_from_enrich(sample):
    enriched = bmfkit.enrich(pl.DataFrame({"Grantee": [CHURCH], "State": "PA", "EIN": "none"}), last_known=True)
    result = bmfkit.match(enriched)
    assert result.select("bmf_match", "bmf_match_bmf").row(0) == ("matched", "invalid_ein")
    assert bmfkit.enrich(bmfkit.match(result)).columns == result.columns


@pytest.mark.slow
@ignore_not_found
@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("columns", [None, "org_name_display,ruling_date,org_addr_is_foreign,revenue,org_addr_zip5"])
def test_enrich_updates_its_own_columns_and_not_the_users(build, suffix, columns):
    build(organizations(3), "2026-03")
    build(organizations(3, first=2))
    mine = bmfkit.load("2026-03").select("ein", dba_name=pl.lit("my alias"))
    march = bmfkit.enrich(mine, vintage="2026-03", columns=columns)
    edited = march.insert_column(3, pl.lit("my county").alias("county_name"))
    bmfkit.enrich(edited, vintage="2026-03", columns=columns, output=f"march.{suffix}")

    april = bmfkit.enrich(f"march.{suffix}", columns="county_name")
    assert april.columns == [*edited.columns, "county_name_bmf"]
    assert april.select("ein", "dba_name").equals(mine)
    assert april["county_name"].unique().to_list() == ["my county"]
    assert april["org_name_display"].equals(bmfkit.enrich(mine)["org_name_display"])
    assert not april["org_name_display"].equals(march["org_name_display"])
    assert bmfkit.enrich(april, columns="county_name").columns == april.columns


@pytest.mark.slow
@pytest.mark.parametrize("outcome", ["matched", "rejected", "No", "review", "not_found"])
def test_a_cleared_ein_stays_cleared_whatever_the_outcome_says(sample, outcome):
    edited = matched(CHURCH).with_columns(bmf_ein=None, bmf_match=pl.lit(outcome))
    again = bmfkit.match(bmfkit.match(edited))
    assert again.select("bmf_match", "bmf_ein").row(0) == ("rejected", None)
    handed_back = bmfkit.match(again.with_columns(bmf_match=None))
    assert handed_back["bmf_ein"].to_list() == [CHURCH_EIN]


@pytest.mark.parametrize("kept", [["bmf_match"], ["bmf_reason", "bmf_candidates"]])
def test_a_cleared_ein_stays_cleared_without_the_other_columns(sample, kept):
    edited = matched(CHURCH, CHURCH).select("Grantee", "State", *kept, bmf_ein=pl.Series([None, CHURCH_EIN]))
    assert bmfkit.match(edited).select("bmf_match", "bmf_ein").rows() == [("rejected", None), ("matched", CHURCH_EIN)]


def test_a_rejected_row_that_still_has_its_ein_is_refused(sample):
    with pytest.raises(bmfkit.UsageError, match="Clear bmf_ein to reject"):
        bmfkit.match(matched(CHURCH).with_columns(bmf_match=pl.lit("Rejected")))


@pytest.mark.slow
@ignore_not_found
def test_without_candidates_a_match_is_not_taken_for_a_typed_ein(sample):
    first = matched(CHURCH)
    assert bmfkit.match(first.drop("bmf_candidates")).select(first.columns).equals(first)
    with pytest.raises(bmfkit.UsageError, match=f"not the match for the name: {CHURCH_EIN}"):
        bmfkit.match(first.drop("bmf_candidates").with_columns(Grantee=pl.lit("Acme Plumbing")))


@pytest.mark.parametrize("index", ["Grantee", "EIN", ["EIN", "Grantee"]])
def test_a_named_index_is_read_and_kept(sample, index):
    mine = pd.DataFrame({"Grantee": CHURCH, "State": "PA", "EIN": [OTHER_EIN, CHURCH_EIN]}).set_index(index)
    result = bmfkit.enrich(mine)
    assert result.index.equals(mine.index)
    assert result["bmf_name_agrees"].to_list() == [False, True]


@pytest.mark.slow
@pytest.mark.parametrize("name", [None, "Grantee", "Payee"])
def test_a_result_of_two_sheets_is_read_by_each_sheets_headings(sample, name):
    workbook(
        "two.xlsx", A=[["Grantee", "EIN"], [CHURCH, CHURCH_EIN]], B=[["Payee", "EIN"], ["Acme Plumbing", CHURCH_EIN]]
    )
    first = bmfkit.enrich("two.xlsx", columns="org_kind", output="two.csv")
    for source in ("two.csv", first):
        again = bmfkit.enrich(source, name=name, columns="org_kind")
        assert again["bmf_name_agrees"].to_list() == [True, False]
        assert again["Grantee"].to_list() == [CHURCH, None]


def test_a_plain_list_for_check_may_hold_names(sample):
    request = ColumnRequest({"ein": None, "name": None}, keys=["ein", "name"])
    assert read_list([CHURCH], request, None, Workspace.at(None)).cells.to_dicts() == [{"name": CHURCH}]
    mixed = read_list([CHURCH, OTHER_EIN], request, None, Workspace.at(None))
    assert mixed.cells.rows() == [(None, CHURCH), (OTHER_EIN, None)]


@pytest.mark.parametrize(("text", "message"), [("AFL/CIO", r"in a Python list: \['AFL/CIO'\]"), ("", "not empty text")])
def test_text_that_is_no_file_gets_advice(sample, text, message):
    with pytest.raises(bmfkit.UsageError, match=message):
        bmfkit.match(text)


@pytest.mark.slow
def test_a_row_of_totals_and_a_comment_outlast_a_rerun(sample):
    workbook("in.xlsx", One=[["Grantee", "EIN"], [CHURCH, CHURCH_EIN]])
    bmfkit.enrich("in.xlsx", output="once.xlsx")
    book = openpyxl.load_workbook("once.xlsx")
    totals = ["All", *[None] * (book.active.max_column - 4), "Total", "=SUM(P2:P2)", 12345]
    book.active.append(totals)
    book.active["C1"].comment = openpyxl.comments.Comment("Ask Pat", "Lee")
    book.save("once.xlsx")
    with pytest.warns(bmfkit.BmfWarning, match="no saved value"):
        bmfkit.enrich("once.xlsx", output="twice.xlsx")
        bmfkit.enrich("twice.xlsx", output="thrice.xlsx")
    sheet = openpyxl.load_workbook("thrice.xlsx").active
    assert [cell.value for cell in sheet[3]] == totals
    assert sheet["C1"].comment.text.startswith("Ask Pat\nAdded by bmfkit")
    assert sheet["C1"].comment.text.count("bmfkit") == 1
    with pytest.warns(bmfkit.BmfWarning) as caught:
        bmfkit.enrich("once.xlsx", output="twice.csv")
    assert any("what you typed under bmfkit's columns in row 3" in str(each.message) for each in caught)


@pytest.mark.parametrize("columns", [["org_name_display", "org_addr_city"], WORKBOOK_COLUMNS[1:]])
def test_a_corrected_ein_updates_the_columns_that_are_left(sample, columns):
    first = bmfkit.enrich(pl.DataFrame({"EIN": [CHURCH_EIN]}), columns=columns)
    again = bmfkit.enrich(first.with_columns(EIN=pl.lit(OTHER_EIN), county_name=pl.lit("Mine")), columns=columns)
    assert again.drop("county_name").equals(bmfkit.enrich(pl.DataFrame({"EIN": [OTHER_EIN]}), columns=columns))
    assert again["county_name"].to_list() == ["Mine"]


@pytest.mark.parametrize("kind", ["polars", "pandas", "workbook"])
def test_enrich_empties_a_standing_that_was_for_another_ein(sample, kind):
    rows = pl.DataFrame({"EIN": [OTHER_EIN, CHURCH_EIN], "bmf_standing": "good", "bmf_checked_ein": CHURCH_EIN})
    workbook("in.xlsx", One=rows)
    source = {"polars": rows, "pandas": rows.to_pandas(), "workbook": "in.xlsx"}[kind]
    with pytest.warns(bmfkit.BmfWarning, match="Emptied bmf_standing"):
        result = bmfkit.enrich(source, output="out.xlsx" if kind == "workbook" else None)
    assert pl.DataFrame(result)["bmf_standing"].to_list() == [None, "good"]
    if kind == "workbook":
        assert [cell.value for cell in openpyxl.load_workbook("out.xlsx").active["B"][1:]] == [None, "good"]


@ignore_not_found
def test_match_empties_the_record_of_a_row_that_was_renamed(sample):
    enriched = bmfkit.enrich(matched(CHURCH, CHURCH), columns="org_name_display")
    with pytest.warns(bmfkit.BmfWarning, match="Emptied"):
        again = bmfkit.match(enriched.with_columns(Grantee=pl.Series(["Acme Plumbing", CHURCH])))
    assert again.select("bmf_match_bmf", "bmf_name_agrees", "org_name_display").row(0) == (None, None, None)
    assert again.row(1) == enriched.row(1)
    assert bmfkit.enrich(again, columns="org_name_display").columns == enriched.columns


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*(not found in|Nobody can be cleared):bmfkit.BmfWarning")
@pytest.mark.parametrize("columns", [None, WORKBOOK_COLUMNS, "org_name_display"])
@pytest.mark.parametrize(
    ("before", "after"),
    [(CHURCH_EIN, OTHER_EIN), (CHURCH_EIN, None), ("07-9999999", OTHER_EIN), ("pending", OTHER_EIN)],
)
def test_check_empties_the_record_of_a_row_whose_ein_was_changed(sample, columns, before, after):
    enriched = bmfkit.enrich(pl.DataFrame({"EIN": [before, CHURCH_EIN]}), columns=columns)
    with pytest.warns(bmfkit.BmfWarning, match="Emptied"):
        checked = bmfkit.check(enriched.with_columns(EIN=pl.Series([after, CHURCH_EIN])))
    assert checked.select("bmf_match", "org_name_display").row(0) == (None, None)
    assert checked.select(enriched.columns).row(1) == enriched.row(1)
    assert bmfkit.enrich(checked, columns=columns).columns == checked.columns


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Nobody can be cleared:bmfkit.BmfWarning")
def test_check_keeps_the_record_of_an_organization_that_was_renamed(build):
    march = organizations(3)
    build(march, "2026-03")
    build(march.with_columns(pl.col("NAME").reverse()))
    enriched = bmfkit.enrich(bmfkit.load().select("ein"), vintage="2026-03", columns=WORKBOOK_COLUMNS)
    assert bmfkit.check(enriched).select(enriched.columns).equals(enriched)


def test_every_column_of_check_is_known():
    assert set(CHECK_COLUMNS) == {*ADDED_COLUMNS, *PREVIOUS_COLUMNS.values()}


@pytest.mark.parametrize("typed", [None, OTHER_EIN])
def test_match_empties_a_record_from_before_an_edit(sample, typed):
    enriched = bmfkit.enrich(matched(CHURCH), columns="org_name_display")
    edited = enriched.with_columns(
        bmf_ein=pl.lit(typed, pl.String), bmf_standing=pl.lit("good"), bmf_checked_ein="bmf_ein"
    )
    with pytest.warns(bmfkit.BmfWarning, match="Emptied"):
        again = bmfkit.match(edited)
    assert again.select("org_name_display", "bmf_standing").row(0) == (None, None)
    refilled = bmfkit.enrich(again, columns="org_name_display")
    assert bmfkit.match(refilled).equals(refilled)


def test_enrich_keeps_a_rejection_without_the_other_columns_of_match(sample):
    edited = matched(CHURCH).select("Grantee", "State", "bmf_match", bmf_ein=pl.lit(None, pl.String))
    again = bmfkit.match(bmfkit.enrich(edited, columns="org_kind"))
    assert again.select("bmf_match", "bmf_ein", "bmf_match_bmf").row(0) == ("rejected", None, "invalid_ein")
