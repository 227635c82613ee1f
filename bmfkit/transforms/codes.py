"""What the transforms of coded fields share."""

import polars as pl

from bmfkit.transforms.columns import Column, one_of
from bmfkit.transforms.recipe import Recipe
from bmfkit.transforms.text import blank_as_null


def code_and_label(recipe: Recipe, field: str, name: str, meaning: str, label_name: str | None = None) -> list[Column]:
    """A code as an integer, and its label from the lookup table called `name`.

    An unknown code keeps its value, even one that is too wide for its field, so the code has no rule.
    """
    code = pl.col(field)
    return [
        Column(name, pl.Int32, code.cast(pl.Int32, strict=False), meaning, parses=field, codes=name),
        looked_up(recipe, label_name or f"{name}_definition", code, name, f"Label of {name}; null if it has none."),
    ]


def looked_up(recipe: Recipe, name: str, key: pl.Expr, table: str, description: str, value: str = "label") -> Column:
    """A column of what a lookup table gives for `key`, with the rule that it holds nothing else."""
    rule = one_of(recipe.table(table)[value], f"is a {value} in {table}")
    return Column(name, pl.String, recipe.look_up(key, table, value), description, rule)


def joined(labels: list[pl.Expr]) -> pl.Expr:
    """The labels that are known, each once, joined by semicolons."""
    return blank_as_null(pl.concat_list(labels).list.drop_nulls().list.unique(maintain_order=True).list.join("; "))
