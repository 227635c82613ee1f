"""Reading the cells of a workbook."""

import datetime as dt
import zipfile
from pathlib import Path

import openpyxl
import pytest
from factory import edit, organizations
from user_files import FILES, A, own_columns, workbook
from workbook_checks import edit_part

import bmfkit
from bmfkit.formats.header import HeaderSpec
from bmfkit.formats.tables import open_tables


def test_a_formula_with_no_saved_value_is_named(sample):
    workbook("g.xlsx", Grants=[["EIN", "Sum"], [A, "=1+1"]])
    with pytest.warns(bmfkit.BmfWarning, match=r"1 formula with no saved value \(B2\)"):
        assert own_columns("g.xlsx")["Sum"][0] is None
    workbook("g.xlsx", Grants=[["EIN"], [A], ["=A2"]])
    with pytest.raises(bmfkit.DataError, match=r"no saved value \(A3\)"):
        bmfkit.enrich("g.xlsx")
    workbook("eo.xlsx", WY=edit(organizations(3), [1], ASSET_AMT="=2*3"))
    with pytest.raises(bmfkit.DataError, match="no saved value, as in X3"):
        bmfkit.read_raw("eo.xlsx")


@pytest.mark.slow
def test_a_stray_cell_in_the_last_column_adds_one_column(sample):
    book = workbook("g.xlsx", Grants=[["EIN", "Sum"], *[[A, number] for number in range(3000)]])
    book["Grants"]["XFD7"] = "oops"
    book.save("g.xlsx")
    assert own_columns("g.xlsx", output="out.xlsx").shape == (3000, 3)
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert sheet["C2"].value == "matched"
    assert sheet["XFD7"].value == "oops"


def write_ods(name, rows):
    namespaces = " ".join(
        f'xmlns:{each}="urn:oasis:names:tc:opendocument:xmlns:{each}:1.0"' for each in ("office", "table", "text")
    )
    table = f'<office:spreadsheet><table:table table:name="Grants">{rows}</table:table></office:spreadsheet>'
    with zipfile.ZipFile(name, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f"<office:document-content {namespaces}>{table}</office:document-content>")


def ods_row(text, rows=1, columns=1):
    value = f' office:value-type="string"><text:p>{text}</text:p>' if text else ">"
    cell = f'<table:table-cell table:number-columns-repeated="{columns}"{value}</table:table-cell>'
    return f'<table:table-row table:number-rows-repeated="{rows}">{cell}</table:table-row>'


def test_an_xls_workbook_is_read_and_written_as_a_new_table(sample):
    with pytest.warns(bmfkit.BmfWarning, match=r"Skipped 'Old' \(hidden\)"):
        result = bmfkit.enrich(FILES / "grants.xls", name="", columns="ein", output="out.xlsx")
    assert result.rows() == [
        (A, "José", 5000, dt.date(2026, 1, 5), "matched", A),
        ("70000003", None, 250, None, "matched", "07-0000003"),
    ]
    assert openpyxl.load_workbook("out.xlsx").sheetnames == ["bmf", "About (bmfkit)"]


def test_an_ods_workbook_is_read_whatever_its_suffix(sample):
    write_ods("g.csv", ods_row("", 2) + ods_row("EIN") + ods_row(A) + ods_row("", 1_048_000, 1024))
    assert bmfkit.enrich("g.csv", columns="ein", output="out.xlsx").rows() == [(A, "matched", A)]
    with open_tables(Path("g.csv")) as ([location], read):
        assert read(location, HeaderSpec()).numbers.to_list() == [4]


def test_an_ods_workbook_that_spans_too_many_cells_is_refused(sample):
    write_ods("g.ods", ods_row("EIN") + ods_row("", 90_000) + ods_row("stray", 1, 1000))
    with pytest.raises(bmfkit.DataError, match="spans 90,002,000 cells"):
        bmfkit.enrich("g.ods")


def test_a_cut_xls_workbook_is_refused(sample):
    Path("g.xls").write_bytes((FILES / "grants.xls").read_bytes()[:2000])
    with pytest.raises(bmfkit.DataError, match="damaged"):
        bmfkit.enrich("g.xls")


def test_strict_open_xml_is_refused_by_name(sample):
    workbook("g.xlsx", One=[["EIN"], [A]])
    usual = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    edit_part("g.xlsx", "xl/workbook.xml", usual, "http://purl.oclc.org/ooxml/spreadsheetml/main")
    with pytest.raises(bmfkit.DataError, match="Strict Open XML"):
        bmfkit.enrich("g.xlsx")
