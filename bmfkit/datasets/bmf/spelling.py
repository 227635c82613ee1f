"""Raw values in the IRS's own spelling: trimmed, with their zeros, and null where blank."""

import polars as pl

from bmfkit.layout import DIGIT_COLUMNS
from bmfkit.transforms.numbers import is_canonical, spelled


def in_irs_spelling(batch: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """The rows, and the columns that had to be respelled. A clean file pays for no more than a look."""
    text = batch.cast(pl.String)
    odd = [flag.name for flag in text.select(_is_odd(name).any() for name in text.columns) if flag[0]]
    mended = {name: spelled(name) for name in odd}
    return text.lazy().with_columns(**mended).collect() if odd else text, odd


def _is_odd(name: str) -> pl.Expr:
    if name in DIGIT_COLUMNS:
        return ~is_canonical(name, pl.col(name))
    size = pl.col(name).str.len_bytes()
    return (size == 0) | (pl.col(name).str.strip_chars().str.len_bytes() != size)
