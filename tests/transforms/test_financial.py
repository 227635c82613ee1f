"""An amount that was not reported is null, and a reported zero stays zero."""

import polars as pl
import pytest
from factory import rows

import bmfkit
from bmfkit import transforms
from bmfkit.lookups import bundled
from bmfkit.workspace import migrations

FIELDS = ["ASSET_AMT", "INCOME_AMT", "REVENUE_AMT", "ASSET_CD", "INCOME_CD"]
COLUMNS = ["asset_amount", "income_amount", "revenue_amount", "asset_code_definition", "income_code_definition"]
SMALL = "$1 to $9,999"
UNREPORTED = (None, None, None, "Not reported", "Not reported")
#: Each case occurs in real files. It has the values of FIELDS, and then those of COLUMNS.
CASES = {
    "Form 990-N": (("0", "0", "0", "0", "0"), UNREPORTED),
    "no return": ((None, None, None, "0", "0"), UNREPORTED),
    "zeros and a blank": (("0", "0", None, "0", "0"), UNREPORTED),
    "only assets": (("1", "0", "0", "1", "0"), (1, 0, 0, SMALL, "$0")),
    "no assets left": (("0", "5", "5", "0", "1"), (0, 5, 5, "$0", SMALL)),
    "only a loss": (("0", "0", "-5", "0", "0"), (0, 0, -5, "$0", "$0")),
    "foundation": (("7", "0", None, "1", "0"), (7, 0, None, SMALL, "$0")),
    "bands without amounts": ((None, None, None, "1", "0"), (None, None, None, SMALL, "Not reported")),
    "amounts without bands": (("5", "5", "5", "0", "0"), (5, 5, 5, "Not reported", "Not reported")),
    "legacy Form 990-N": (("0", "0", None, None, None), (None, None, None, None, None)),
    "legacy Form 990-N with an older revenue": (("0", "0", "9", None, None), (None, None, 9, None, None)),
    "legacy zero": (("3", "0", "0", None, None), (3, 0, 0, None, None)),
}


def as_rows(values):
    return rows(dict(zip(FIELDS, values, strict=True)))


@pytest.mark.parametrize(("filed", "expected"), CASES.values(), ids=CASES)
def test_only_a_reported_zero_is_zero(filed, expected):
    assert transforms.transform_financial(as_rows(filed)).select(COLUMNS).row(0) == expected


@pytest.mark.parametrize(("filed", "expected"), CASES.values(), ids=CASES)
def test_an_older_month_is_read_as_a_new_month_is_built(filed, expected):
    labels = dict(bundled("asset_code").select("code", "label").rows())
    stored = as_rows(filed).select(
        asset_amount=pl.col("ASSET_AMT").cast(pl.Int64),
        income_amount=pl.col("INCOME_AMT").cast(pl.Int64),
        revenue_amount=pl.col("REVENUE_AMT").cast(pl.Int64),
        asset_code=pl.col("ASSET_CD").cast(pl.Int32),
        income_code=pl.col("INCOME_CD").cast(pl.Int32),
        asset_code_definition=pl.col("ASSET_CD").replace(labels),
        income_code_definition=pl.col("INCOME_CD").replace(labels),
    )
    assert migrations.upgrade_table(stored.lazy(), {"financial": "1"}).select(COLUMNS).collect().row(0) == expected


@pytest.mark.parametrize("kind", [pl.DataFrame, pl.LazyFrame])
def test_one_transform_needs_only_its_own_field_and_uses_the_others_that_it_finds(kind):
    alone = transforms.transform_asset_amount(kind({"ASSET_AMT": ["0", "12"]})).lazy().collect()
    assert alone.to_dict(as_series=False) == {"ASSET_AMT": ["0", "12"], "asset_amount": [None, 12]}
    with_income = transforms.transform_asset_amount(kind({"ASSET_AMT": [0, 0], "INCOME_AMT": [0, 8]}))
    assert with_income.lazy().collect().rows() == [(0, 0, None), (0, 8, 0)]
    with pytest.raises(bmfkit.UsageError, match=r"lacks the column ASSET_AMT\."):
        transforms.transform_asset_amount(kind({"INCOME_AMT": ["1"]}))
