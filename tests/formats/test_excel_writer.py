"""Writing new workbooks."""

import openpyxl
import polars as pl
from user_files import A

import bmfkit
from bmfkit.formats.excel_writer import WorkbookExtras, write_workbook


def test_characters_that_xml_forbids_become_spaces(sample):
    mine = pl.DataFrame({"ein": [A], "a\uffff": ["b\ufffec\x01"], "ratio": [float("inf")]})
    bmfkit.enrich(mine, output="out.xlsx", columns="org_kind")
    assert [row[1:3] for row in openpyxl.load_workbook("out.xlsx").active.values] == [
        ("a ", "ratio"),
        ("b c ", "inf"),
    ]


def test_numbers_get_the_format_of_their_heading_on_every_sheet(root):
    sheets = {"first": pl.DataFrame({"share": [0.25], "year": [2026]}), "second": pl.DataFrame({"share": [0.5]})}
    write_workbook(root / "out.xlsx", sheets, WorkbookExtras(number_formats={"share": "0.0%"}))
    book = openpyxl.load_workbook(root / "out.xlsx")
    assert [cell.number_format for cell in book["first"][2]] == ["0.0%", "General"]
    assert book["second"]["A2"].number_format == "0.0%"
    assert book["second"]["A2"].value == 0.5
