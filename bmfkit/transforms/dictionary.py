"""The declared columns as a table."""

import polars as pl

from bmfkit.transforms.as_filed import CARRIERS
from bmfkit.transforms.stages import STAGES


def declared_columns() -> pl.DataFrame:
    """A row for each column of the processed table, with its lineage. Lists are joined by commas."""
    rows = [
        {
            "name": column.name,
            "type": str(column.dtype),
            "description": column.description,
            "source_columns": ", ".join(recipe.sources(column.expr)),
            "stage": stage.name,
            "transform": recipe.transform.__name__,
            "lookup_tables": None if column.name in CARRIERS.values() else ", ".join(recipe.tables_of(column)) or None,
        }
        for stage in STAGES
        for recipe in stage.recipes()
        for column in recipe.columns
    ]
    return pl.DataFrame(rows, infer_schema_length=None)
