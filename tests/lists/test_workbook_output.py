"""Enriching a user's file, and enriching the result again."""

import openpyxl
import polars as pl
import pytest
from factory import organizations
from user_files import FILES, A, B, grants_workbook, workbook

import bmfkit


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*Skipped 'Notes':bmfkit.BmfWarning")
@pytest.mark.filterwarnings("ignore:.*formula with no saved value:bmfkit.BmfWarning")
def test_a_csv_gets_all_columns_and_a_workbook_gets_them_on_request(sample, cli):
    grants_workbook()
    cli("enrich", "g.xlsx", "--output", "all.xlsx", "--columns", "all")
    bmfkit.enrich("g.xlsx", output="all.csv")
    width = 4 + 3 + bmfkit.load().width
    assert openpyxl.load_workbook("all.xlsx")["Grants"].max_column == pl.read_csv("all.csv").width == width


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*Skipped 'Notes':bmfkit.BmfWarning")
@pytest.mark.filterwarnings("ignore:1 row was not found:bmfkit.BmfWarning")
def test_enriching_a_workbook_again_updates_the_added_columns(build):
    book = grants_workbook()
    build(organizations(3), "2026-03")
    build(organizations(3, first=3))
    book["Grants"]["D4"] = None
    book.save("g.xlsx")
    bmfkit.enrich("g.xlsx", vintage="2026-03", columns="ein,org_kind", output="march.xlsx")
    assert bmfkit.enrich("march.xlsx", output="april.xlsx").width == 4 + 5
    sheet = openpyxl.load_workbook("april.xlsx")["Grants"]
    assert [cell.value for cell in sheet[4]][4:] == ["not_found", None, None, None, None]
    assert "list of 2026-04" in sheet["E3"].comment.text


@pytest.mark.slow
def test_an_enriched_csv_can_be_enriched_again(sample):
    workbook("g.xlsx", One=[["Grantee EIN"], [A]], Two=[["Tax ID"], [B]])
    bmfkit.enrich("g.xlsx", output="once.csv")
    again = bmfkit.enrich("once.csv")
    assert again["ein"].to_list() == [A, B]
    assert again.columns == pl.read_csv("once.csv").columns


@pytest.mark.parametrize(("name", "count"), [("unified_v1.csv", 1), ("stray_quote.csv", 2), ("org_id_prefix.csv", 2)])
def test_lists_with_real_world_quirks_are_matched(sample, name, count):
    assert bmfkit.enrich(FILES / name)["bmf_match"].to_list() == ["matched"] * count
