"""Keeping a user's columns apart from the columns that a result adds."""

from collections.abc import Collection

import polars as pl

from bmfkit.query.fields import Names, groupings


def renames(columns: Collection[str], taken: Collection[str]) -> dict[str, str]:
    """Map each column whose name is taken to a free name that ends in _bmf, as `enrich` does."""
    new_names: dict[str, str] = {}
    for name in columns:
        if name in taken:
            free = f"{name}_bmf"
            while free in columns or free in taken:
                free += "_bmf"
            new_names[name] = free
    return new_names


def group_keys(table: pl.LazyFrame, by: Names, taken: Collection[str]) -> dict[str, pl.Expr]:
    """Return an expression for each key of `by`, under a name that is not taken."""
    keys = groupings(table, by)
    new_names = renames(keys, taken)
    return {new_names.get(name, name): key for name, key in keys.items()}
