"""What the transforms of coded fields share."""

import polars as pl

from bmfkit.transforms.columns import Column
from bmfkit.transforms.recipe import Recipe
from bmfkit.transforms.text import blank_as_null


def code_and_label(recipe: Recipe, field: str, name: str, meaning: str, label_name: str | None = None) -> list[Column]:
    """A code as an integer, and its label from the lookup table called `name`. An unknown code keeps its value."""
    code = pl.col(field)
    label = recipe.look_up(code, name)
    return [
        Column(name, pl.Int32, code.cast(pl.Int32, strict=False), meaning, parses=field, codes=name),
        Column(label_name or f"{name}_definition", pl.String, label, f"Label of {name}; null if it has none."),
    ]


def joined(labels: list[pl.Expr]) -> pl.Expr:
    """The labels that are known, each once, joined by semicolons."""
    return blank_as_null(pl.concat_list(labels).list.drop_nulls().list.unique(maintain_order=True).list.join("; "))
