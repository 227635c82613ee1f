"""Writing new workbooks."""

import openpyxl
import polars as pl
from user_files import A

import bmfkit


def test_characters_that_xml_forbids_become_spaces(sample):
    mine = pl.DataFrame({"ein": [A], "a\uffff": ["b\ufffec\x01"], "ratio": [float("inf")]})
    bmfkit.enrich(mine, output="out.xlsx", columns="org_kind")
    assert [row[1:3] for row in openpyxl.load_workbook("out.xlsx").active.values] == [
        ("a ", "ratio"),
        ("b c ", "inf"),
    ]
