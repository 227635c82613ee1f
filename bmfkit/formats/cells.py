"""Converting the cells of a user's table to text.

Excel and pandas store whole numbers as floats, so the code 3 can arrive as 3.0. Both functions here write it as "3".
"""

import polars as pl


def cell_as_text(cell: object) -> str | None:
    """Return one Python value as text. None stays None."""
    if cell is None:
        return None
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(cell)


def column_as_text(column: pl.Series) -> pl.Series:
    """Return a column of any type as a String column with the same name. Nulls and whitespace are kept."""
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Duration, pl.Binary):  # a cast can fail on these
        return pl.Series(column.name, [cell_as_text(cell) for cell in column], pl.String)
    text = column.cast(pl.String)
    if column.dtype.is_float():
        return text.str.strip_suffix(".0")
    return text
