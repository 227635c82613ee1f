"""The temporal stage: when the period of the latest return ends, and when the fiscal year ends."""

import polars as pl

from bmfkit.transforms.columns import FIRST_OF_MONTH, NOT_BLANK, Column, between
from bmfkit.transforms.numbers import year_month
from bmfkit.transforms.recipe import Recipe, code_transform
from bmfkit.transforms.text import only


@code_transform
def transform_tax_period(recipe: Recipe) -> list[Column]:
    """Parse the month in which the period of the latest return ends."""
    raw = pl.col("TAX_PERIOD")
    date = year_month(raw)
    return [
        Column("tax_period_ym_str", pl.String, raw, "Last month of the latest return as filed, YYYYMM.", NOT_BLANK),
        Column(
            "tax_period_ymd",
            pl.Date,
            date,
            "First day of the month in which the latest return's period ends.",
            FIRST_OF_MONTH,
            parses="TAX_PERIOD",
        ),
        Column("tax_period_is_missing", pl.Boolean, date.is_null(), "True without a usable tax period."),
    ]


@code_transform
def transform_accounting_period(recipe: Recipe) -> list[Column]:
    """Parse the month in which the fiscal year ends."""
    number = pl.col("ACCT_PD").cast(pl.Int32, strict=False)
    month = only(number.is_between(1, 12), number)
    return [Column("accounting_period", pl.Int32, month, "Last month of the fiscal year.", between(1, 12), "ACCT_PD")]
