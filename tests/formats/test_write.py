"""Writing CSV that is safe to open in a spreadsheet."""

import datetime as dt

import polars as pl
import pytest
from factory import edit, organizations
from polars.testing import assert_frame_equal
from user_files import A, workbook

import bmfkit

FORMULAS = ("=1+1", "+1 555 0100", "@SUM(A1)", "-2+3", " =1", "\t=1")
HARMLESS = ("-5", "+1.5", "-1,200.50", "-1e-3", "-5%", "-", "a=b", "'=1")


@pytest.mark.slow
def test_formulas_are_escaped_unless_verbatim(sample, cli):
    mine = pl.DataFrame({"ein": A, "=note": [*FORMULAS, *HARMLESS], "sum": -5}, schema_overrides={"sum": pl.Int64})
    mine.write_parquet("mine.parquet")
    guarded = pl.read_csv(cli("enrich", "mine.parquet").stdout.encode())
    assert guarded["'=note"].to_list() == [*(f"'{cell}" for cell in FORMULAS), *HARMLESS]
    assert set(guarded["sum"]) == {-5}
    cli("enrich", "mine.parquet", "--verbatim", "--output", "out.csv")
    assert_frame_equal(pl.read_csv("out.csv")[:, :3], mine)


@pytest.mark.slow
def test_formulas_are_escaped_in_an_export_but_not_in_the_processed_csv(build):
    processed = build(edit(organizations(), [0], NAME="=1+1")).paths["processed_csv"]
    bmfkit.export("out.csv")
    assert [pl.read_csv(path)["org_name_raw"][0] for path in (processed, "out.csv")] == ["=1+1", "'=1+1"]


@pytest.mark.slow
def test_a_duration_is_written_as_hours_minutes_and_seconds(sample, cli):
    workbook("g.xlsx", Hours=[["EIN", "Spent"], [A, dt.timedelta(hours=30, minutes=15)]])
    assert cli("enrich", "g.xlsx").stdout.splitlines()[1].startswith(f"{A},30:15:00,matched")
