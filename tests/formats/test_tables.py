"""Choosing among the tables of a file, and the limits on a user's table."""

import datetime as dt
import subprocess
import sys

import polars as pl
import pytest
from user_files import A, B, C, text_file, workbook

import bmfkit
from bmfkit.formats import tables
from bmfkit.formats.tables import read_table

SHEETS = {
    "Old": [["EIN"], [C]],
    "Notes": [["The EIN column comes from the application"], ["Ask before editing"]],
    "2025": [["Grantee EIN", "Paid"], [A, dt.datetime(2025, 1, 2)]],
    "Empty": [],
    "2026": [["Grants"], ["Paid", "Tax ID"], ["pending", 70000003]],
}


def test_every_visible_sheet_that_fits_is_read_and_the_others_are_named(sample):
    workbook("g.xlsx", hidden=["Old"], **SHEETS)
    message = r"read '2025', '2026'\. Skipped 'Old' \(hidden\), 'Notes' \(no EIN in it\)\."
    with pytest.warns(bmfkit.BmfWarning, match=message):
        table = bmfkit.enrich("g.xlsx")
    assert table.select("bmf_sheet", "Paid", "ein").rows() == [("2025", "2025-01-02", A), ("2026", "pending", B)]


@pytest.mark.slow
def test_sheets_can_be_named(sample, cli):
    workbook("g.xlsx", hidden=["Old"], **SHEETS)
    assert bmfkit.enrich("g.xlsx", sheet="old")["ein"].to_list() == [C]
    assert "read '2025', '2026'." in cli("enrich", "g.xlsx", "--sheet", "2025", "--sheet", "2026").stderr
    with pytest.raises(bmfkit.UsageError, match="Did you mean 2026"):
        bmfkit.enrich("g.xlsx", sheet="20266")


def test_a_workbook_with_nothing_that_fits_says_what_it_has(sample):
    workbook("g.xlsx", hidden=["Old"], Old=[["EIN"], [A]], Budget=[["Item", "Cost"], ["Tea", 5]])
    with pytest.raises(bmfkit.UsageError, match=r"'Old' \(hidden\), 'Budget' \(no EIN column\).*name it with sheet="):
        bmfkit.enrich("g.xlsx")


@pytest.mark.parametrize("name", ["big.parquet", "big.csv"])
def test_too_many_rows_are_refused(sample, monkeypatch, name):
    monkeypatch.setattr(tables, "MAX_ROWS", 1000)
    table = pl.DataFrame({"ein": [A] * 1001})
    table.write_csv("big.csv")
    table.write_parquet("big.parquet")
    with pytest.raises(bmfkit.DataError, match=r"1,001 rows.*limit.* is 1,000 rows"):
        bmfkit.enrich(name)


@pytest.mark.slow
@pytest.mark.parametrize(
    "content",
    [
        b"x" * 1_000_000,
        b",".join(b"column %d" % number for number in range(9000)) + b"\n",
        b'[{"EIN": "070000100"}' + b', {"EIN": "070000100"}' * 100_000 + b"]",
        b"PAR1" + b"x" * 999,
        b"PK\x03\x04" + b"x" * 999,
    ],
    ids=["long", "wide", "json", "parquet", "zip"],
)
def test_an_unreadable_file_gives_a_short_error_that_does_not_suggest_verify(sample, content):
    command = [sys.executable, "-m", "bmfkit", "enrich", text_file(content)]
    message = subprocess.run(command, capture_output=True, text=True).stderr
    assert message.startswith("Error: ")
    assert len(message) < 500
    assert "verify" not in message


@pytest.mark.parametrize("encoding", ["cp1252", "mac_roman", "cp437", "cp850", "utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["José", "San José Food Bank", "Fundación José Peña"])
def test_accents_are_read_in_each_encoding_that_excel_saves(encoding, name):
    text = f"Name,EIN\r\n{name},{A}\r\n".encode(encoding)
    assert read_table(text_file(text))["Name"].to_list() == [name]


@pytest.mark.parametrize(
    "name", ["Mary\u2019s", "Boys \u2013 Girls", "Food\xa0Bank", "Pre\u2013school", "Way®", "Cañon", "Müller"]
)
def test_one_windows_character_is_not_taken_for_another_encoding(name):
    assert read_table(text_file(f"Name,EIN\r\n{name},{A}\r\n".encode("cp1252")))["Name"].to_list() == [name]


def test_short_rows_under_thousands_of_headings_are_refused(monkeypatch):
    monkeypatch.setattr("bmfkit.formats.csv_reader.MAX_PADDED_CELLS", 10_000)
    header = ",".join(f"c{number}" for number in range(1000))
    assert read_table(text_file(header + f"\n{A}" * 5)).shape == (5, 1000)
    with pytest.raises(bmfkit.DataError, match="has 1,000 headings"):
        read_table(text_file(header + f"\n{A}" * 100))
