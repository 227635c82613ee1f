"""Enriching polars frames, pandas frames and files."""

import datetime as dt

import openpyxl
import pandas as pd
import polars as pl
import pytest
from factory import edit, organizations, write
from polars.testing import assert_frame_equal

import bmfkit

SPELLINGS = ["07-0000002", " 70000002.0", "EIN 07 0000002", "999999999", "5.3E+08", None]
MATCHES = ["matched"] * 3 + ["not_found", "invalid_ein", "invalid_ein"]


@pytest.mark.filterwarnings("ignore:1 row was not found:bmfkit.BmfWarning")
def test_polars_keeps_rows_order_and_columns(sample):
    mine = pl.DataFrame({"grant": range(6), "ein": SPELLINGS})
    result = bmfkit.enrich(mine)
    assert_frame_equal(result.select(mine.columns), mine)
    assert result["bmf_match"].to_list() == MATCHES
    assert result["ein_bmf"][0] == "07-0000002"
    assert result.width == 86
    assert_frame_equal(bmfkit.enrich(mine.lazy(), "EIN").collect(), result)


@pytest.mark.filterwarnings("ignore:1 row was not found:bmfkit.BmfWarning")
def test_pandas_keeps_its_index_and_types(sample):
    mine = pd.DataFrame({"tax_id": [70000002, *SPELLINGS[1:]], 7: list("abcdef")}, index=[5, 5, 3, 2, 1, 0])
    result = bmfkit.enrich(mine, on="tax_id", columns=["subsection_code"])
    pd.testing.assert_frame_equal(result.iloc[:, :2], mine)
    assert list(result["bmf_match"]) == MATCHES
    assert str(result["subsection_code"].dtype) == "Int32"


@pytest.mark.parametrize("dtype", [pl.Int32, pl.UInt64, pl.Float64, pl.Decimal(12, 0), pl.Float32])
def test_any_number_type_matches_unless_it_has_lost_digits(sample, dtype):
    result = bmfkit.enrich(pl.DataFrame({"id": [70000008]}).cast(dtype), "id")
    assert result["bmf_match"][0] == ("invalid_ein" if dtype == pl.Float32 else "matched")


@pytest.mark.slow
def test_a_repeated_ein_never_multiplies_rows(build):
    build(pl.concat([organizations(), edit(organizations(1), [0], NAME="SECOND")]))
    assert bmfkit.enrich(pl.DataFrame({"ein": [70000001]}))["org_name_raw"].to_list() == [organizations(1)["NAME"][0]]


def test_a_file_is_taken_as_saved(sample, root):
    write("Grants 2026;;\r\n\r\nGrantee;Number;Sum\r\nCafé;07-0000002;0050\r\n".encode("cp1252"), root / "grants.csv")
    assert bmfkit.enrich("grants.csv", columns="ein").rows() == [
        ("Café", "07-0000002", "0050", "matched", False, None, "07-0000002")
    ]


def test_a_workbook_keeps_its_types(sample):
    book = openpyxl.Workbook()
    for row in [["Grants"], ["Tax ID", "Paid", "Sum"], [70000002, dt.datetime(2026, 1, 2), 1.5], ["n/a", None, 2]]:
        book.active.append(row)
    book.save("grants.xlsx")
    assert bmfkit.enrich("grants.xlsx").row(0)[:4] == ("70000002", dt.date(2026, 1, 2), 1.5, "matched")


def test_two_ein_columns_are_not_guessed_between(sample):
    with pytest.raises(bmfkit.UsageError, match=r"'grantee_ein' .* or 'funder_ein'"):
        bmfkit.enrich(pl.DataFrame({"grantee_ein": [1], "funder_ein": [2]}))


@pytest.mark.slow
def test_a_computed_column_can_be_added(build):
    build(edit(organizations(3), [0], TAX_PERIOD="202406"))
    assert bmfkit.enrich(pl.DataFrame({"ein": ["07-0000001"]}), columns="tax_year")["tax_year"].item() == 2024
