"""Every way of reading a month gives null for an amount that was not reported, whichever release built the month.

format_1_with_zeros and format_2_with_zeros were built from the same 40 rows by releases 0.1.0 and 0.2.0, which stored
the IRS's zeros. Each has a unified table. Never rewrite them.
"""

import shutil
from pathlib import Path

import polars as pl
import pytest
from factory import TESTS

import bmfkit

SOURCE = TESTS / "format_2_with_zeros/data/raw/bmf_2026_03/2026-03.csv"
COLUMNS = ["asset_amount", "income_amount", "revenue_amount", "asset_code_definition", "income_code_definition"]
SMALL = "$1 to $9,999"
#: The third row was filed with blanks, and each later row with three zeros.
EXPECTED = [
    (12, 0, 0, SMALL, "$0"),
    (500, 300, 200, SMALL, SMALL),
    *[(None, None, None, "Not reported", "Not reported")] * 38,
]
USERS_TRANSFORM = '''
import polars as pl
from bmfkit.transforms import Column, transform

@transform
def transform_doubled(recipe):
    """Double the revenue."""
    return [Column("doubled", pl.Int64, pl.col("revenue_amount") * 2, "Twice the revenue.")]
'''

older_releases = pytest.mark.parametrize("march", ["format_1_with_zeros", "format_2_with_zeros"], indirect=True)


@pytest.fixture(params=["format_1_with_zeros", "format_2_with_zeros", "today"])
def march(request, root):
    if request.param == "today":
        bmfkit.run(2026, 3, source=SOURCE)
    else:
        shutil.copytree(TESTS / request.param, root, dirs_exist_ok=True)


def amounts(table):
    return table.lazy().sort("ein").select(COLUMNS).collect().rows()


def read_page(month):
    return Path(f"docs/quality-reports/bmf_{month}_quality_report.html").read_text(encoding="utf-8")


def test_every_query_gives_null(march):
    assert amounts(bmfkit.load()) == EXPECTED
    assert amounts(bmfkit.scan()) == EXPECTED
    assert amounts(bmfkit.enrich(bmfkit.load(columns="ein"), columns=COLUMNS)) == EXPECTED
    assert amounts(bmfkit.panel(columns=COLUMNS)) == EXPECTED
    with pytest.warns(bmfkit.BmfWarning, match="38"):
        assert bmfkit.load(max_revenue=0)["ein"].to_list() == ["07-0000001"]


@pytest.mark.parametrize("view", ["bmf", "bmf_all", "unified"])
def test_sql_gives_null(march, view):
    assert amounts(bmfkit.sql(f"from {view}")) == EXPECTED
    assert bmfkit.sql(f"select count(*) from {view} where revenue_amount = 0").item() == 1


def test_the_stored_unified_table_is_brought_up_to_date(march):
    assert amounts(pl.read_parquet(bmfkit.unify())) == EXPECTED


def test_the_files_have_nulls_but_the_intermediate_file_keeps_what_was_filed():
    Path("mine.py").write_text(USERS_TRANSFORM)
    Path("bmfkit.toml").write_text('transforms = ["mine.py"]')
    paths = bmfkit.run(2026, 3, source=SOURCE).paths
    assert amounts(pl.read_parquet(paths["processed_parquet"])) == EXPECTED
    assert amounts(pl.read_csv(paths["processed_csv"])) == EXPECTED
    assert amounts(bmfkit.transform(bmfkit.read_raw(SOURCE))) == EXPECTED
    assert bmfkit.load()["doubled"].to_list() == [0, 400, *[None] * 38]
    filed = pl.read_parquet(paths["intermediate_parquet"])["REVENUE_AMT"]
    assert filed.to_list() == ["0", "200", None, *["0"] * 37]


@older_releases
@pytest.mark.filterwarnings("ignore:.*built under different rules")
def test_the_first_run_after_the_upgrade_sees_no_change(march, build):
    same_rows = pl.read_csv(SOURCE, infer_schema=False).reverse()  # another file, so that it is not a repeated release
    report = build(same_rows).report
    assert report.change["previous"] == "2026-03"
    assert report.with_status("failed", "accepted", "warned") == []
    assert bmfkit.diff().changed.is_empty()
    assert amounts(bmfkit.unified()) == EXPECTED

    compared = report.change["derived_completeness"]
    assert "ein" in compared
    assert "revenue_amount" not in compared  # the page would show that the column had emptied
    assert "$0 or not reported" in read_page("2026_03")
    assert "Not reported" in read_page("2026_04")


@older_releases
def test_a_rebuild_stores_what_the_migration_gave(march):
    assert bmfkit.vintages()["is_outdated"].item()
    result = bmfkit.run(2026, 3)
    assert result.report.with_status("failed", "accepted", "warned") == []
    assert amounts(pl.read_parquet(result.paths["processed_parquet"])) == EXPECTED
    assert "$0 or not reported" not in read_page("2026_03")


def test_a_report_gives_no_total_of_assets_that_nobody_reported(build):
    build(pl.read_csv(SOURCE, infer_schema=False)[2:])
    assert "in assets" not in read_page("2026_04")
