"""The financial stage: the organization's size on its latest return. An amount that was not reported is null."""

from collections.abc import Callable

import polars as pl

from bmfkit.transforms.codes import code_and_label
from bmfkit.transforms.columns import Column, one_of
from bmfkit.transforms.recipe import Recipe, transform

NOT_REPORTED = "Not reported"
#: Gives the value of a raw field, such as "ASSET_AMT", as an integer.
FiledNumber = Callable[[str], pl.Expr]


def reported_amount(field: str, filed: FiledNumber) -> pl.Expr:
    """Return an amount, or null if it is a zero that stands for "not reported".

    Form 990-N asks for no amounts, and the IRS fills in zeros. A zero is real only beside an amount that is not zero.
    """
    # A legacy file, which has no bands, has NCCS's own revenue. That can be from an older return than the zeros.
    has_revenue = (filed("REVENUE_AMT") != 0) & filed("INCOME_CD").is_not_null()
    has_amounts = (filed("ASSET_AMT") != 0) | (filed("INCOME_AMT") != 0) | has_revenue
    return pl.when(has_amounts | (filed(field) != 0)).then(filed(field))


def band_label(code: pl.Expr, label: pl.Expr, amount: pl.Expr) -> pl.Expr:
    """Correct the label of band 0, which the IRS also uses for "no band". It means $0 only if the amount is zero."""
    return pl.when((code == 0) & amount.ne_missing(0)).then(pl.lit(NOT_REPORTED)).otherwise(label)


def _reported(recipe: Recipe, field: str, required: str) -> pl.Expr:
    """Apply `reported_amount` to the raw fields. A user's frame needs only the `required` field."""

    def filed(name: str) -> pl.Expr:
        text = pl.col(name) if name == required else recipe.optional(name, default="0")
        return text.cast(pl.Int64, strict=False)

    return reported_amount(field, filed)


def _amount(recipe: Recipe, field: str, name: str, description: str) -> list[Column]:
    """Declare an amount. It has no rule: any whole number is allowed, and a gate counts negative assets."""
    amount = _reported(recipe, field, required=field)
    return [Column(name, pl.Int64, amount, f"{description} Null if not reported.", parses=field)]


def _band(recipe: Recipe, field: str, amount_field: str, name: str, subject: str) -> list[Column]:
    meaning = f"The IRS's band of {subject}, 0 to 9. It is 0 both for $0 and if not reported."
    code, listed_label = code_and_label(recipe, field, name, meaning)
    label = band_label(code.expr, listed_label.expr, _reported(recipe, amount_field, required=field))
    description = f'Label of {name}. Band 0 is "$0" only for a reported zero, and otherwise "{NOT_REPORTED}".'
    rule = one_of([*recipe.table(name)["label"], NOT_REPORTED], f'is a label in {name}, or "{NOT_REPORTED}"')
    return [code, Column(listed_label.name, pl.String, label, description, rule)]


@transform
def transform_bmf_asset_code(recipe: Recipe) -> list[Column]:
    """Label the band of total assets."""
    return _band(recipe, "ASSET_CD", "ASSET_AMT", "asset_code", "total assets")


@transform
def transform_bmf_income_code(recipe: Recipe) -> list[Column]:
    """Label the band of income."""
    return _band(recipe, "INCOME_CD", "INCOME_AMT", "income_code", "income")


@transform
def transform_asset_amount(recipe: Recipe) -> list[Column]:
    """Parse total assets."""
    return _amount(recipe, "ASSET_AMT", "asset_amount", "Total assets at the end of the year, in dollars.")


@transform
def transform_income_amount(recipe: Recipe) -> list[Column]:
    """Parse income, which is about gross receipts."""
    description = "About gross receipts, not profit, in dollars. May be negative."
    return _amount(recipe, "INCOME_AMT", "income_amount", description)


@transform
def transform_revenue_amount(recipe: Recipe) -> list[Column]:
    """Parse total revenue."""
    description = "Total revenue on Form 990, in dollars. May be negative."
    return _amount(recipe, "REVENUE_AMT", "revenue_amount", description)
