"""The data dictionary: each declared column, with what was measured about it."""

from collections.abc import Sequence

import polars as pl

from bmfkit.quality.profiles import TableProfile
from bmfkit.store.manifest import ColumnEntry
from bmfkit.transforms import dictionary


def data_dictionary(columns: Sequence[ColumnEntry], profile: TableProfile) -> pl.DataFrame:
    measured = [
        {
            "null_count": column["nulls"],
            "null_share": round(1 - column["completeness"], 6),
            "distinct_count": column["distinct"],
            "sample_values": " | ".join(column["samples"]) or None,
        }
        for column in (profile["columns"][entry["name"]] for entry in columns)
    ]
    return pl.DataFrame(columns, dictionary.SCHEMA).hstack(pl.DataFrame(measured, infer_schema_length=None))
