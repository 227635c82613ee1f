"""The financial stage: the organization's size on its latest return. A blank amount is unknown, not zero."""

import polars as pl

from bmfkit.transforms.codes import code_and_label
from bmfkit.transforms.columns import Column
from bmfkit.transforms.recipe import Recipe, code_transform, transform


def _amount(field: str, name: str, description: str) -> list[Column]:
    """Declare an amount. It has no rule: any whole number is kept as filed, and a gate counts negative assets."""
    return [Column(name, pl.Int64, pl.col(field).cast(pl.Int64, strict=False), description, parses=field)]


@code_transform
def transform_bmf_asset_code(recipe: Recipe) -> list[Column]:
    """Label the band of total assets."""
    return code_and_label(recipe, "ASSET_CD", "asset_code", "Band of total assets, 0 to 9. It is 0 without a return.")


@code_transform
def transform_bmf_income_code(recipe: Recipe) -> list[Column]:
    """Label the band of income."""
    return code_and_label(recipe, "INCOME_CD", "income_code", "Band of income, 0 to 9. It is 0 without a return.")


@transform
def transform_asset_amount(recipe: Recipe) -> list[Column]:
    """Parse total assets."""
    return _amount("ASSET_AMT", "asset_amount", "Total assets at the end of the year, in dollars.")


@transform
def transform_income_amount(recipe: Recipe) -> list[Column]:
    """Parse income, which is about gross receipts."""
    return _amount("INCOME_AMT", "income_amount", "About gross receipts, not profit, in dollars. May be negative.")


@transform
def transform_revenue_amount(recipe: Recipe) -> list[Column]:
    """Parse total revenue."""
    return _amount("REVENUE_AMT", "revenue_amount", "Total revenue on Form 990, in dollars. May be negative.")
