"""Reading a pandas frame without importing pandas, which is optional."""

from collections.abc import Collection
from typing import Any

import polars as pl

from bmfkit.formats.cells import cell_as_text
from bmfkit.lists.evidence import SAMPLED_CELLS


def index_names(frame: Any) -> list[str]:
    """Return the names of the index levels that act as columns: those with a name that no column has."""
    return [name for name in dict.fromkeys(frame.index.names) if isinstance(name, str) and name not in frame.columns]


def with_named_index(frame: Any) -> Any:
    """Return the frame with each named level of its index as a column."""
    names = index_names(frame)
    return frame.reset_index(names) if names else frame


def sample_pandas(frame: Any) -> Any:
    """Return the first rows, and the first filled cells of each column. Converting every cell would waste time."""
    positions = set(range(min(len(frame), SAMPLED_CELLS)))
    for _, values in frame.items():
        if values.iloc[:SAMPLED_CELLS].isna().all():
            positions.update(values.notna().to_numpy().nonzero()[0][:SAMPLED_CELLS])
    return frame.iloc[sorted(positions)]


def convert_pandas(frame: Any, only: Collection[str] | None = None) -> pl.DataFrame:
    columns = {str(label): values for label, values in frame.items() if only is None or str(label) in only}
    return pl.DataFrame({name: _convert_column(values) for name, values in columns.items()})


def _convert_column(values: Any) -> pl.Series:
    """Convert a pandas column to text, because it can mix types."""
    if values.dtype == "float32":  # too imprecise for an EIN, which `normal_eins` can tell only from the type
        return pl.Series(values.to_numpy())
    cells = [None if is_missing else cell_as_text(cell) for cell, is_missing in zip(values, values.isna(), strict=True)]
    return pl.Series(cells, dtype=pl.String)
