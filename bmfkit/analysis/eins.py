"""EINs as people give them."""

import re
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from bmfkit.errors import UsageError
from bmfkit.tables.headers import normal_name
from bmfkit.tables.reading import read_table
from bmfkit.transforms.identity.identifiers import formatted_ein
from bmfkit.transforms.numbers import restored

EIN_HEADINGS = (
    "EIN",
    "FEIN",
    "TIN",
    "TAX_ID",
    "TAXID",
    "TAX_ID_NUMBER",
    "EMPLOYER_IDENTIFICATION_NUMBER",
    "EMPLOYER_ID",
)
LARGEST_EXACT_FLOAT32 = 2**24


def normal_eins(values: pl.Series) -> pl.Series:
    """04-2104327 for each value of any type or spelling; null for one that is not an EIN."""
    if values.dtype == pl.Float32:  # too few digits: what looks like an EIN is its neighbour
        values = values.cast(pl.Float64).set(values.abs().fill_null(0) > LARGEST_EXACT_FLOAT32, None)
    if values.dtype == pl.Object or values.dtype.is_nested():
        values = pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)
    raw = values.alias("EIN").to_frame().lazy().select(restored("EIN").alias("ein"))
    return raw.select(formatted_ein(pl.col("ein"))).collect().to_series()


def parse_eins(values: Sequence[object]) -> list[str]:
    eins = normal_eins(pl.Series([str(value) for value in values], dtype=pl.String))
    if eins.has_nulls():
        raise UsageError(
            f"{values[eins.is_null().arg_true()[0]]!r} is not an EIN. Write it like 04-2104327 or 042104327."
        )
    return eins.to_list()


def ein_column(table: pl.DataFrame) -> str:
    """The one column that is named like an EIN, or else the one that is full of them."""
    if any(re.fullmatch("[0-9]{2}-?[0-9]{6,7}", name) for name in table.columns):
        raise UsageError("The table's first row holds an EIN, so it has no header. Add one, such as `ein`.")
    fits = [
        name
        for name in table.columns
        if re.search(f"(^|[^A-Z])({'|'.join(EIN_HEADINGS)})([^A-Z]|$)", normal_name(name))
    ]
    fits = fits or [name for name in table.columns if _is_full_of_eins(table[name])]
    if len(fits) != 1:
        found = (
            f"{' and '.join(fits)} could each be the EIN"
            if fits
            else f"None of {', '.join(table.columns)} looks like an EIN"
        )
        raise UsageError(f"{found}. Name the column with --on (on=).")
    return fits[0]


def _is_full_of_eins(column: pl.Series) -> bool:
    eins = normal_eins(column.drop_nulls().head(1000))
    return eins.str.contains("^(?:0[1-9]|[1-9])").sum() > 0.7 * len(eins)  # no real EIN starts 00, but small numbers do


def read_eins(path: Path) -> list[str]:
    """The EINs in a table, or in a bare list with one on each line."""
    table = read_table(path, EIN_HEADINGS)
    is_bare = table.width == 1 and not normal_eins(pl.Series(table.columns)).has_nulls()
    values = [*table.columns, *table.to_series()] if is_bare else table[ein_column(table)].to_list()
    return parse_eins([value for value in values if value is not None])
