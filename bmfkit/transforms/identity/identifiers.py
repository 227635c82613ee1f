"""The EIN, the group exemption and the ruling date."""

import polars as pl

from bmfkit.transforms.columns import FIRST_OF_MONTH, NOT_BLANK, Column, numbered_like
from bmfkit.transforms.numbers import digits, unless_zeros, year_month
from bmfkit.transforms.recipe import Recipe, code_transform, transform

EIN_RULE = numbered_like("00-0000000")


def formatted_ein(raw: pl.Expr) -> pl.Expr:
    """Format a nine-digit EIN as 04-2104327. Any other value, or all zeros, gives null."""
    usable = unless_zeros(digits("EIN", raw))
    return pl.concat_str(usable.str.slice(0, 2), raw.str.slice(2), separator="-")


def group_number(raw: pl.Expr) -> pl.Expr:
    """Return the four-digit group exemption number, or null if there is none."""
    return unless_zeros(digits("GROUP", raw))


@transform
def transform_ein(recipe: Recipe) -> list[Column]:
    """Format the Employer Identification Number."""
    raw = pl.col("EIN")
    ein = formatted_ein(raw)
    return [
        Column("ein_raw", pl.String, raw, "EIN as filed, nine digits.", NOT_BLANK),
        Column("ein", pl.String, ein, "Employer Identification Number, as 04-2104327; null if unusable.", EIN_RULE),
    ]


@code_transform
def transform_bmf_group_exemption_number(recipe: Recipe) -> list[Column]:
    """Parse the number that a parent and its chapters share."""
    raw = pl.col("GROUP")
    number = group_number(raw)
    return [
        Column(
            "group_exemption_number_raw", pl.String, raw, "Group exemption number as filed; 0000 is none.", NOT_BLANK
        ),
        Column(
            "group_exemption_number",
            pl.String,
            number,
            "Number shared by a parent and its chapters.",
            numbered_like("0000"),
            parses="GROUP",
        ),
        Column("group_exemption_is_member", pl.Boolean, number.is_not_null(), "True with a group exemption number."),
    ]


@code_transform
def transform_bmf_ruling_date(recipe: Recipe) -> list[Column]:
    """Parse the month in which the IRS recognized the exemption."""
    raw = pl.col("RULING")
    date = year_month(raw)  # 190001 is a real ruling date, so no date can stand for "missing".
    return [
        Column("ruling_date_ym_str", pl.String, raw, "Ruling month as filed, YYYYMM.", NOT_BLANK),
        Column(
            "ruling_date",
            pl.Date,
            date,
            "First day of the month of the IRS's ruling. Not a founding date. A subordinate has its group's date.",
            FIRST_OF_MONTH,
            parses="RULING",
        ),
        Column("ruling_date_is_missing", pl.Boolean, date.is_null(), "True without a usable ruling month."),
    ]
