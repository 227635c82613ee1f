"""What filers write when they have nothing to write."""

import polars as pl

from bmfkit.transforms.recipe import Recipe
from bmfkit.transforms.text import only


def unless_placeholder(recipe: Recipe, text: pl.Expr, field: str) -> pl.Expr:
    """Null for tidy text that is one of the field's placeholders, or has no letter or digit."""
    text = recipe.keep(text)
    placeholders = recipe.table("placeholder").filter(pl.col("field").is_in(["any", field]))["text"]
    return recipe.keep(
        only(~text.is_in(placeholders.implode()) & text.str.contains(r"^[^\p{L}\p{N}]*[\p{L}\p{N}]"), text)
    )
