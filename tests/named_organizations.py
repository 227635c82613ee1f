"""A few made-up organizations whose names are hard to tell apart, for the tests of matching."""

import polars as pl
from factory import organizations, write

import bmfkit

LISTED = [
    ("ST MARYS FOOD BANK OF QUILLMOOR INC", None, "CASPER", "3"),
    ("WRENGATE MEMORIAL HOSPITAL FOUNDATION", None, "CASPER", "3"),
    ("MADE-UP ORDER OF THE SAMPLE", "12 CASPER LODGE", "CASPER", "9"),
    ("MADE-UP ORDER OF THE SAMPLE", "21 CODY LODGE", "CODY", "9"),
    ("FIRST OTTERWICK CHURCH", None, "CASPER", "3"),
    ("FIRST OTTERWICK CHURCH", None, "CODY", "3"),
    ("SIGMA SAMPLE HONOR SOCIETY", "UNIVERSITY OF LARKSTEAD", "LARAMIE", "9"),
    ("NORTHWEST GULLFORD PLANNING COUNCIL", None, "CODY", "3"),
    ("FERNMERE SENIOR HOUSING II INC", None, "CASPER", "3"),
    ("DUNEVALE HEALTH ASSOCIATION", "BRIARGATE CLINIC", "CODY", "3"),
    ("SAMPLE LEGION POST 26", "MICHAEL MCSAMPLE", "CODY", "3"),
    ("HEAD START INC", None, "CODY", "3"),
    ("YOUNG MENS CHRISTIAN ASSOCIATION OF ELKMOOR", None, "CODY", "3"),
]


def raw_rows(rows=LISTED):
    named = pl.DataFrame(rows, ["NAME", "SORT_NAME", "CITY", "AFFILIATION"], orient="row").cast(pl.String)
    return organizations(len(rows)).with_columns(*named, STREET=pl.format("{} ELM AVE", 100 + pl.row_index()))


def ein(number):
    return f"07-{number:07}"


def build_workspace(root):
    return bmfkit.run(source=write(raw_rows(), root / "2026-04.csv"), root=root).root
