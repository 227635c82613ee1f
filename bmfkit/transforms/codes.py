"""Helpers for declaring a code and its label, which several stages share."""

import polars as pl

from bmfkit.transforms.columns import Column, one_of
from bmfkit.transforms.recipe import Recipe
from bmfkit.transforms.text import blank_as_null


def code_and_label(recipe: Recipe, field: str, name: str, meaning: str, label_name: str | None = None) -> list[Column]:
    """Declare two columns for a raw field: its code as an integer, and the label from the lookup table called `name`.

    The code has no rule, because an unknown code is kept, even if it has too many digits for its field.
    """
    code = pl.col(field)
    return [
        Column(name, pl.Int32, code.cast(pl.Int32, strict=False), meaning, parses=field, codes=name),
        looked_up(recipe, label_name or f"{name}_definition", code, name, f"Label of {name}; null if it has none."),
    ]


def looked_up(recipe: Recipe, name: str, key: pl.Expr, table: str, description: str, value: str = "label") -> Column:
    """Declare a column that translates `key` through a lookup table. Its rule allows only the table's values."""
    rule = one_of(recipe.table(table)[value], f"is a {value} in {table}")
    return Column(name, pl.String, recipe.look_up(key, table, value), description, rule)


def distinct_list(values: list[pl.Expr]) -> pl.Expr:
    """Collect the values into a list, in order, without nulls or repeats."""
    return pl.concat_list(values).list.drop_nulls().list.unique(maintain_order=True)


def joined(labels: list[pl.Expr]) -> pl.Expr:
    """Join the labels with semicolons, without nulls or repeats. The result is null if there are none."""
    return blank_as_null(distinct_list(labels).list.join("; "))
