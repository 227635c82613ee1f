"""BMF files with other headings and in other containers."""

from pathlib import Path

import polars as pl
import pytest
from factory import as_bytes, organizations, write
from polars.testing import assert_frame_equal
from user_files import FILES, text_file, workbook

import bmfkit


@pytest.mark.slow
def test_a_workbook_with_a_sheet_for_each_state_is_read_whole():
    states = {"WY": organizations(5), "MT": organizations(6, "MT", first=50)}
    workbook("eo.xlsx", Pivot=[["EIN", "Total"], [70000001, 5]], **states)
    with pytest.warns(bmfkit.BmfWarning, match="Skipped 'Pivot'"):
        result = bmfkit.run(2026, 4, "eo.xlsx")
    assert result.rows == 11
    assert result.report.scope == "MT, WY"
    assert "Not read: eo.xlsx/Pivot" in str(result.report)
    with pytest.raises(bmfkit.UsageError, match="this source covers WY"):
        bmfkit.run(2026, 4, "eo.xlsx", sheet="WY")
    assert bmfkit.read_raw("eo.xlsx", sheet="MT").height == 6


@pytest.mark.parametrize("name", ["portal_zip_code.csv", "r_bom_header.csv"])
def test_renamed_headers_read_as_the_clean_file(name):
    assert_frame_equal(bmfkit.read_raw(FILES / name), bmfkit.read_raw(FILES / "clean.csv"))


def test_legacy_assets_come_from_cassets_only_without_assets():
    assert bmfkit.read_raw(FILES / "legacy_cassets.csv")["ASSET_AMT"][0] == "50000"
    both = pl.read_csv(FILES / "legacy_cassets.csv").with_columns(assets=7)
    assert bmfkit.read_raw(text_file(as_bytes(both)))["ASSET_AMT"][0] == "7"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("rows.json", "is JSON"),
        ("EO_CT.LST", "fixed-width layout from before 2014"),
        ("unified_v1.csv", "NCCS's unified"),
    ],
)
def test_a_file_that_is_not_a_bmf_month_is_identified(name, message):
    with pytest.raises(bmfkit.DataError, match=message):
        bmfkit.run(2026, 4, FILES / name, strict=False)


@pytest.mark.slow
def test_other_headings_are_mapped_and_the_mapping_is_remembered(build, cli):
    renamed = organizations().rename({"ZIP": "Postal code", "EIN": "Our id"})
    source = write(renamed, Path("in/2026-04/eo.csv"))
    assert "--column" in cli("run", "--source", source, code=1).stderr
    cli("run", "--source", source, "--column", "postal code=zip", "--column", "Our id=EIN")
    assert bmfkit.backfill(source="workspace", force=True)["status"][0] == "built"
    assert build(renamed[1:]).rows == bmfkit.load(zip="82601").height == 39
    with pytest.raises(bmfkit.UsageError, match="Did you mean Postal code"):
        bmfkit.read_raw(source, columns={"Postal cod": "ZIP", "Our id": "EIN"})
