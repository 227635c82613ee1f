"""Writing new workbooks."""

from pathlib import Path

import openpyxl
import polars as pl
from user_files import A, workbook

import bmfkit
from bmfkit.formats.excel_writer import was_last_saved_by_bmfkit, write_workbook


def test_characters_that_xml_forbids_become_spaces(sample):
    mine = pl.DataFrame({"ein": [A], "a\uffff": ["b\ufffec\x01"], "ratio": [float("inf")]})
    bmfkit.enrich(mine, output="out.xlsx", columns="org_kind")
    assert [row[1:3] for row in openpyxl.load_workbook("out.xlsx").active.values] == [
        ("a ", "ratio"),
        ("b c ", "inf"),
    ]


def test_only_a_signed_workbook_counts_as_saved_by_bmfkit():
    write_workbook(Path("signed.xlsx"), {"bmf": pl.DataFrame({"ein": [A]})})
    assert was_last_saved_by_bmfkit(Path("signed.xlsx"))
    workbook("unsigned.xlsx", bmf=[["ein"], [A]])
    assert not was_last_saved_by_bmfkit(Path("unsigned.xlsx"))
