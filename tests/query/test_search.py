"""Finding organizations by name."""

import polars as pl
import pytest
from factory import SAMPLE, organizations

import bmfkit

BANK = SAMPLE.filter(pl.col("NAME").str.starts_with("ST MARYS")).row(0, named=True)
TOWN = BANK["NAME"].split()[-1].lower()


@pytest.mark.parametrize(
    "text",
    [
        f"Saint Mary's Food Bank, {TOWN}",
        f"{TOWN} foodbank st. marys",
        f"st marys food bank {TOWN[1]}{TOWN[0]}{TOWN[2:]}",
    ],
)
def test_search_tolerates_order_abbreviations_and_a_typo(sample, text):
    assert bmfkit.search(text)["org_name_display"][0].upper().replace("'", "") == BANK["NAME"]


def test_search_reads_secondary_names_and_takes_any_text(sample):
    assert bmfkit.search("lodge 3", limit=1)["dba_name"][0].startswith("3 ")
    with pytest.warns(bmfkit.BmfWarning, match="covers only"):
        assert bmfkit.search("(zzzq[ 日本語テスト \\").is_empty()


@pytest.mark.slow
def test_progress_true_shows_the_indexing_and_the_default_is_silent(build, capsys):
    build(organizations(40), "2026-03")
    build(organizations(41), "2026-04")
    name = organizations(1)["NAME"][0]
    capsys.readouterr()
    bmfkit.search(name, vintage="2026-03")
    assert capsys.readouterr().err == ""
    assert bmfkit.search(name, progress=True)["score"][0] == 1
    assert "index" in capsys.readouterr().err.lower()
