"""Entries and exits in real files, checked against set arithmetic on the raw CSV files."""

import csv
import gzip

import polars as pl
import pytest

import bmfkit

pytestmark = [
    pytest.mark.slow,
    pytest.mark.xdist_group("real_history"),
    pytest.mark.filterwarnings("ignore:Not every vintage covers the nation"),
]


def raw_rows(folder, files="*"):
    """Map each EIN in a month's files to its row, without using bmfkit."""
    rows = {}
    for path in folder.glob(f"{files}.csv.gz"):
        with gzip.open(path, "rt", encoding="latin-1", newline="") as file:
            rows |= {row["EIN"]: (row["STATE"], row["SUBSECTION"]) for row in csv.DictReader(file)}
    return rows


@pytest.fixture(scope="module")
def wyoming(real, tmp_path_factory):
    root = tmp_path_factory.mktemp("wyoming")
    assert bmfkit.backfill(source=real / "wyoming", root=root)["status"].to_list() == ["built"] * 43
    return root


def test_wyomings_years_equal_set_arithmetic(real, wyoming):
    months = {folder.name: set(raw_rows(folder)) for folder in (real / "wyoming").iterdir()}
    years = bmfkit.births_and_exits(root=wyoming)
    ends = ["2020-07", "2021-02", "2022-12", "2023-12", "2024-12", "2025-12", "2026-04"]
    assert years["end_vintage"].to_list() == ends
    for row, start, end in zip(years.iter_rows(named=True), [ends[0], *ends], ends, strict=False):
        old, new = months[start], months[end]
        seen = set().union(*(eins for month, eins in months.items() if month <= start))
        assert (row["start"], row["net"], row["end"]) == (len(old), len(new) - len(old), len(new))
        assert (row["births"], row["returns"]) == (len(new - seen), len((new - old) & seen))
        assert row["exits"] == len(old - new)
    assert bmfkit.births_and_exits(root=wyoming, as_of="2024-12").equals(years.head(5))

    spells = bmfkit.spells(root=wyoming)
    for month, eins in months.items():
        open_then = spells.filter(pl.col("first_vintage") <= month, pl.col("last_vintage") >= month)
        assert sorted(open_then["ein"].str.replace("-", "")) == sorted(eins)


def test_wyomings_unified_table(wyoming):
    table = bmfkit.unified(root=wyoming)
    assert table.height == 7_366
    assert table["is_active"].sum() == 5_985
    assert (table["gap_count"] > 0).sum() == 250


def test_wyomings_incomplete_tax_years_are_marked(wyoming):
    complete = bmfkit.panel("tax_year", root=wyoming).filter(is_tax_year_incomplete=False)
    assert set(complete["tax_year"]) == {2022, 2023, 2024}


def test_19_states_equal_set_arithmetic_when_coverage_grows(real, root):
    for year, month in ((2020, 6), (2025, 3), (2026, 4)):
        bmfkit.run(year, month, real / f"irs/{year}-{month:02}", outputs="parquet", accept="state_shrinks")
    first, old, new = (raw_rows(real / "irs" / month) for month in ("2020-06", "2025-03", "2026-04"))
    in_new_areas = set(raw_rows(real / "irs/2026-04", "eo4"))

    for filters, passes in (
        ({}, lambda state, subsection: True),
        ({"state": "MT", "subsection": 3}, lambda state, subsection: (state, subsection) == ("MT", "03")),
    ):
        start = {ein for ein, row in old.items() if passes(*row)}
        end = {ein for ein, row in new.items() if passes(*row)}
        entries = end - set(old) - in_new_areas
        assert bmfkit.births_and_exits(**filters).row(-1, named=True) == {
            "year": 2026,
            "start_vintage": "2025-03",
            "end_vintage": "2026-04",
            "months": 13,
            "start": len(start),
            "births": len(entries - set(first)),
            "returns": len(entries & set(first)),
            "moved_in": len((end - start) & set(old)),
            "exits": len(start - set(new)),
            "moved_out": len((start - end) & set(new)),
            "coverage_change": len((end - set(old)) & in_new_areas),
            "net": len(end) - len(start),
            "end": len(end),
        }
