"""Tests on real files, which are not in the repository. Set BMFKIT_REAL_DATA to their folder."""

import re

import polars as pl
import pytest

import bmfkit
from bmfkit.core.layout import IRS_COLUMNS
from bmfkit.lookups import bundled

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("real")]


@pytest.fixture(scope="module")
def two_months(real, tmp_path_factory):
    root = tmp_path_factory.mktemp("irs")
    for month in (3, 4):
        bmfkit.run(2026, month, real / f"irs/2026-0{month}", root)
    return root


@pytest.fixture(scope="module")
def april(two_months):
    return bmfkit.load_checkpoint("filing", root=two_months)


def test_april_2026_has_the_known_counts(april, two_months):
    assert april.height == 219_712
    kinds = dict(bmfkit.count("kind", root=two_months).select("kind", "count").rows())
    assert kinds["public_charity"] == 161_894
    assert kinds["private_foundation"] == 14_463
    # 18,641 raw rows differ, but two of them only replace three zeros with three blanks.
    assert bmfkit.diff(root=two_months).summary["organizations"][:3].to_list() == [2_150, 638, 18_639]


def test_every_nccs_column_is_there(real):
    theirs = pl.read_csv(real / "nccs_data_dictionary.csv")["column_name"]
    assert {name for name in theirs if not name.startswith("geo_")} <= set(bmfkit.dictionary()["name"])


@pytest.mark.parametrize(("file", "column"), [("nteev2_crosswalk", "nteev2_by_rule"), ("ntee_legacy_5char", "nteev2")])
def test_nteev2_agrees_with_the_published_crosswalks(real, file, column):
    table = pl.read_csv(real / f"codes/{file}.csv", infer_schema=False).select(NTEE_CD="ntee_code", expected=column)
    assert bmfkit.transforms.transform_ntee_code(table).filter(pl.col("nteev2") != pl.col("expected")).is_empty()


def test_a_display_name_has_the_letters_of_its_source(april):
    dropped = "|".join(bundled("legal_suffix").filter(display="drop")["spelling"].str.replace_all(" ", ""))

    def letters(text):
        for abbreviation, word, _ in bundled("name_abbreviation").rows():
            text = re.sub(rf"\b{abbreviation}\b", word, text.upper())
        return re.sub("[^A-Z0-9]", "", text)

    for source, display in april.select("NAME", "org_name_display").rows():
        if not re.fullmatch(f"(?:{dropped})*", letters(source).removeprefix(letters(display))):
            assert source[35] == " "  # an abbreviation that the seam had split
            assert re.fullmatch(f"(?:{dropped})*", letters(source[:35] + source[36:]).removeprefix(letters(display)))


def test_a_restored_apostrophe_changes_no_join_name(april):
    assert not april["org_name_join"].str.contains("'").any()
    restored = april.filter(pl.col("org_name_display").str.contains("'"), pl.col("NAME").str.len_chars() < 35)
    typed = restored.select(IRS_COLUMNS).with_columns(NAME=restored["org_name_display"])
    again = bmfkit.transforms.transform_organization_name(typed)["org_name_join"]
    is_split = restored["NAME"].str.contains(r"\b[BDO] ")  # The join name of O BRIEN keeps the space that was filed.
    assert restored.height > 1_000
    assert again.filter(~is_split).to_list() == restored["org_name_join"].filter(~is_split).to_list()


def test_cleaning_real_streets_twice_changes_nothing(april):
    domestic = april.filter(pl.col("STATE").is_not_null())
    again = bmfkit.transforms.transform_address(
        domestic.select(IRS_COLUMNS).with_columns(STREET=domestic["org_addr_street"])
    )
    assert again["org_addr_street"].equals(domestic["org_addr_street"])


@pytest.mark.parametrize(
    ("file", "rows"),
    [
        ("resaved/pandas_floats.csv", 696),
        ("resaved/r_missing_as_NA.csv", 1_508),  # and one exact repeat
        ("legacy/national_sample_2022.csv.gz", 25_000),
        ("legacy/syracuse_2016-08.csv.gz", 3_486),
    ],
)
def test_resaved_and_legacy_files_pass(real, file, rows):
    report = bmfkit.validate(real / file)
    assert report.verdict == "passed"
    assert report.rows == rows


@pytest.mark.parametrize(
    ("file", "message"), [("cut_download.csv", "cut short"), ("excel_mac_other_columns.csv", "GROUP, RULING")]
)
def test_damaged_files_are_refused(real, file, message):
    with pytest.raises(bmfkit.BmfError, match=message):
        bmfkit.run(2026, 4, real / "resaved" / file)


@pytest.mark.parametrize(("file", "rows"), [("ein_list_with_repeats.csv", 762), ("eight_columns.xlsx", 499)])
def test_analysts_tables_are_enriched(real, two_months, file, rows):
    with pytest.warns(bmfkit.BmfWarning, match="not found"):
        result = bmfkit.enrich(real / "resaved" / file, root=two_months)
    assert result.height == rows
    assert "invalid_ein" not in result["bmf_match"]
