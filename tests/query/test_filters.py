"""Each filter selects the right rows, and a value that cannot be valid is an error."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from factory import SAMPLE

import bmfkit
from bmfkit.query import values
from bmfkit.query.filter_spec import FILTER_TYPES

REVENUE = pl.col("REVENUE_AMT").cast(pl.Int64)
INCOME = pl.col("INCOME_AMT").cast(pl.Int64)
OWN_RULING = pl.when(~pl.col("AFFILIATION").is_in(["7", "9"])).then("RULING")


@pytest.mark.filterwarnings("ignore:Excluded:bmfkit.BmfWarning")
@pytest.mark.parametrize(
    ("filters", "condition"),
    [
        ({"state": "pa"}, pl.col("STATE") == "PA"),
        ({"state": ["Wyoming", "nh"]}, pl.col("STATE").is_in(["WY", "NH"])),
        ({"city": "santa fe"}, pl.col("CITY") == "SANTA FE"),
        ({"county": "king"}, pl.col("CITY") == "SEATTLE"),
        ({"county": 35049}, pl.col("CITY") == "SANTA FE"),
        ({"zip": ["981", 3431]}, pl.col("CITY").is_in(["SEATTLE", "KEENE"])),
        ({"ein": [70000002, "07-0000003"]}, pl.col("EIN").is_in(["070000002", "070000003"])),
        ({"kind": "Private foundation"}, pl.col("FOUNDATION") == "04"),
        ({"subsection": [4, "06", "501(c)(13)"]}, pl.col("SUBSECTION") != "03"),
        ({"ntee": "b4,A"}, pl.col("NTEE_CD").str.contains("^(B4|A)")),
        ({"subsector": "Arts, Culture, and Humanities"}, pl.col("NTEE_CD").str.starts_with("A")),
        ({"subsector": ["Arts, Culture, and Humanities"]}, pl.col("NTEE_CD").str.starts_with("A")),
        ({"state": iter(["WY", "N.H."])}, pl.col("STATE").is_in(["WY", "NH"])),
        ({"subsection": "4.0,6.0,13"}, pl.col("SUBSECTION") != "03"),
        ({"group": 928}, pl.col("GROUP") == "0928"),
        ({"min_revenue": "$1,000,000", "max_revenue": 5e6}, REVENUE.is_between(1_000_000, 5_000_000)),
        ({"min_ruling_year": 2020, "state": None}, OWN_RULING >= "2020"),
        ({"ruling_year": [2001, 2002]}, OWN_RULING.str.contains("^200[12]")),
        ({"subsector": "arts"}, pl.col("NTEE_CD").str.starts_with("A")),
        ({"subsector": "animal"}, pl.col("NTEE_CD").str.contains("^[CD]")),
        ({"ntee": "Arts, Culture and Humanities"}, pl.col("NTEE_CD").str.starts_with("A")),
        ({"ntee": "parent teacher"}, pl.col("NTEE_CD") == "B94"),
        ({"kind": "foundations"}, pl.col("FOUNDATION") == "04"),
        ({"size": ["1m-5m", "$5M to $10M"]}, INCOME.is_between(1_000_000, 9_999_999)),
        ({"size": "10m+"}, INCOME >= 10_000_000),
        ({"age": "0-4"}, OWN_RULING > "202104"),
        ({"age": "unknown"}, OWN_RULING.fill_null("000000") == "000000"),
    ],
)
def test_a_filter_selects_the_matching_rows(sample, filters, condition):
    expected = SAMPLE.filter(condition)["EIN"].to_list()
    assert expected
    assert bmfkit.load(**filters)["ein_raw"].to_list() == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"state": "ZZ"}, "Valid values: AA"),
        ({"kind": "public_charty"}, "Did you mean public_charity"),
        ({"subsection": 99}, r"501\(c\)\(3\)"),
        ({"subsection": 1.3}, "Unknown subsection 1.3"),
        ({"subsection": -4}, "Unknown subsection -4"),
        ({"foundation": "1.5"}, "Unknown foundation code"),
        ({"ein": pd.Series([70000008], dtype="float32")}, "32-bit floats"),
        ({"ntee": "B7X"}, "B70"),
        ({"subsector": "benefit"}, r"ambiguous.*PSB \(Public, Societal Benefit\), MMB"),
        ({"size": "small"}, "Valid values: under-50k, 50k-100k"),
        ({"age": 59}, "Unknown age 59"),
        ({"min_subsector_confidence": 80}, "must be from 0 to 1"),
        ({"zip": "SW1"}, "not a ZIP"),
        ({"ein": "5.3E+08"}, "not an EIN"),
        ({"county": "Kng"}, "Did you mean King"),
        ({"min_assets": 5, "max_assets": 1}, "min_assets= is above max_assets=, so nothing could match"),
        ({"min_assets": "lots"}, "must be a number"),
        ({"sate": "PA"}, "Did you mean state"),
        ({"columns": ["ein", "org_name"]}, "org_name_raw"),
        ({"state": "TX"}, "not TX"),
        ({"vintage": "2025-01"}, "nearest is 2026-04"),
        ({"as_of": "2026-04-13"}, "was released on 2026-04-14"),
        ({"root": "nowhere"}, "Run `bmfkit run`"),
    ],
)
def test_an_invalid_value_is_a_helpful_error(sample, arguments, message):
    with pytest.raises(bmfkit.BmfError, match=message):
        bmfkit.scan(**arguments)


#: A value of each numeric filter that some of the sample's rows pass, and others fail.
NUMBERS = {
    "county": 35049,
    "metro": 42660,
    "zip": 3431,
    "ein": 70000002,
    "subsection": 4,
    "foundation": 4,
    "group": 928,
    "ruling_year": 2001,
    "tax_year": 2024,
    "min_ruling_year": 2001,
    "max_ruling_year": 2001,
    "min_tax_year": 2024,
    "max_tax_year": 2024,
    "min_subsector_confidence": 1,
    **{f"{side}_{amount}": 100_000 for side in ("min", "max") for amount in ("assets", "income", "revenue")},
}
TEXTS = {"state": "WY", "city": "Casper", "kind": "public_charity", "ntee": "B", "subsector": "ART"}
TEXTS |= {"subsector_estimated": "ART", "size": "1m-5m", "age": "5-9"}


def eins(**filters):
    return bmfkit.load(columns="ein", **filters)["ein"].to_list()


def test_every_filter_has_an_example_value():
    assert {*NUMBERS, *TEXTS, "foreign"} == set(FILTER_TYPES)


@pytest.mark.filterwarnings("ignore:Excluded:bmfkit.BmfWarning")
@pytest.mark.parametrize(("name", "number"), NUMBERS.items())
def test_a_number_means_the_same_in_any_type(sample, name, number):
    expected = eins(**{name: number})
    assert 0 < len(expected) < 900
    values = [float(number), np.float64(number), np.int64(number), Decimal(f"{number}.00"), f"{number}.0"]
    if not name.startswith(("min_", "max_")):
        values += [pd.Series([number, None]).dropna(), np.array([number]), pl.Series([float(number)])]
    for value in values:
        assert eins(**{name: value}) == expected, repr(value)


@pytest.mark.filterwarnings("ignore:Excluded:bmfkit.BmfWarning", "ignore:.*stray rows:bmfkit.BmfWarning")
@pytest.mark.parametrize(("name", "value"), [*TEXTS.items(), ("foreign", True)])
def test_text_and_flags_can_come_from_numpy_or_pandas(sample, name, value):
    expected = eins(**{name: value})
    assert 0 < len(expected) < 900
    assert eins(**{name: np.array([value])[0]}) == expected
    assert eins(**{name: pd.Series([value])}) == expected


@pytest.mark.parametrize("name", FILTER_TYPES)
def test_a_missing_value_is_an_error(name):
    for value in (float("nan"), np.float32("nan"), pd.NA, [None], pd.Series([4, None])):
        with pytest.raises(bmfkit.UsageError, match=f"{name}= has a missing value"):
            bmfkit.load(**{name: value})


def test_a_cohort_reads_floats_as_whole_numbers_too(sample):
    assert bmfkit.cohort({"filters": {"subsection": 4.0}})["subsection_code"].unique().to_list() == [4]


def test_a_whole_label_means_only_its_own_code():
    assert values.foundations("Private operating foundation") == [3]
    assert len(values.foundations("Supporting organization")) > 1


def test_no_estimate_is_unclassified(sample):
    with pytest.raises(bmfkit.UsageError, match="No estimated subsector is UNU"):
        bmfkit.count(subsector_estimated="UNU")
