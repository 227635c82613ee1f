"""The declared columns, with their lineage."""

from collections.abc import Mapping, Sequence

import polars as pl

from bmfkit.store.manifest import ColumnEntry, Manifest
from bmfkit.transforms.as_filed import CARRIERS
from bmfkit.transforms.recipe import Recipe
from bmfkit.transforms.stages import STAGES

SCHEMA = dict.fromkeys(ColumnEntry.__annotations__, pl.String)


def entries(recipes_by_stage: Mapping[str, Sequence[Recipe]]) -> list[ColumnEntry]:
    return [
        {
            "name": column.name,
            "type": str(column.dtype),
            "description": column.description,
            "source_columns": ", ".join(recipe.sources(column.expr)),
            "stage": stage,
            "transform": recipe.transform.__name__,
            "lookup_tables": None if column.name in CARRIERS.values() else ", ".join(recipe.tables_of(column)) or None,
        }
        for stage, recipes in recipes_by_stage.items()
        for recipe in recipes
        for column in recipe.columns
    ]


def described(manifest: Manifest | None = None) -> pl.DataFrame:
    """A row for each of a vintage's columns, the user's own too. Without a record of them, for each bundled one."""
    recorded = manifest.columns if manifest else None
    return pl.DataFrame(recorded or entries({stage.name: stage.recipes() for stage in STAGES}), SCHEMA)
