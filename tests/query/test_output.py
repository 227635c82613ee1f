"""Exporting rows to files."""

import datetime as dt

import openpyxl
import polars as pl
import pyreadstat
import pytest
from factory import edit, organizations
from polars.testing import assert_frame_equal

import bmfkit
from bmfkit.formats import excel_writer
from bmfkit.formats.stata import variable_names, write_dta


@pytest.mark.slow
def test_a_workbook_keeps_zeros_and_never_holds_a_formula(build):
    build(edit(organizations(), [0], NAME='=HYPERLINK("x")', SORT_NAME="#N/A", ZIP="02138-0000"))
    bmfkit.export("out.xlsx", columns="ein_raw,org_addr_zip,org_name_raw,dba_name_raw,subsection_code")
    cells = openpyxl.load_workbook("out.xlsx").active[2]
    assert [cell.value for cell in cells[:4]] == ["070000001", "02138", '=HYPERLINK("x")', "#N/A"]
    assert [cell.data_type for cell in cells] == ["s", "s", "s", "s", "n"]


def test_too_many_rows_for_excel_is_an_error(sample, root, monkeypatch):
    monkeypatch.setattr(excel_writer, "MAX_ROWS", 899)
    with pytest.raises(bmfkit.UsageError, match="do not fit"):
        bmfkit.export("out.xlsx")
    assert list(root.iterdir()) == []


def test_export_by_state_loses_no_row(sample):
    written = bmfkit.export("states/bmf.parquet", by_state=True, columns="ein")
    assert written["path"][-1] == "states/bmf_no_state.parquet"
    assert written["rows"].sum() == 900
    assert_frame_equal(pl.read_parquet("states/bmf_WY.parquet"), bmfkit.load(state="WY", columns="ein"))


def test_another_list_is_exported_by_state_and_with_its_own_labels(sample):
    written = bmfkit.export("pub78.parquet", dataset="pub78", by_state=True)
    assert written["rows"].sum() == bmfkit.load(dataset="pub78").height
    assert_frame_equal(pl.read_parquet("pub78_WY.parquet"), bmfkit.load(dataset="pub78", state="WY"))
    bmfkit.export("revoked.dta", dataset="revocations", columns="city")
    _, about = pyreadstat.read_dta("revoked.dta", metadataonly=True, output_format="dict")
    assert about.column_labels == ["City as listed."]


@pytest.mark.slow
def test_a_stata_file_has_the_values_and_labels(build):
    build(edit(organizations(), [0], TAX_PERIOD="202412", ASSET_AMT="50000000001", REVENUE_AMT=None))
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


@pytest.mark.slow
def test_a_stata_file_can_be_empty_but_never_cuts_text(build):
    build()
    bmfkit.export("none.dta", group="9999")
    assert pyreadstat.read_dta("none.dta", metadataonly=True, output_format="dict")[1].number_rows == 0
    with pytest.raises(bmfkit.UsageError, match="note has text over"):
        write_dta(pl.DataFrame({"note": ["x" * 3000]}), "long.dta", {})
