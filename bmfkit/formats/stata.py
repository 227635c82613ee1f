"""Stata's .dta files."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path

import polars as pl
import pyreadstat

from bmfkit.core.errors import UsageError

LONGEST_NAME, LONGEST_LABEL, LONGEST_TEXT_BYTES = 32, 80, 2045
MAX_LONG = 2_147_483_620  # larger ones stand for missing values
MAX_EXACT_NUMBER = 2**53  # Stata's widest number is a double
RESERVED = re.compile(
    "_all|_b|byte|_coef|_cons|double|float|if|in|int|long|_n|_N|_pi|_pred|_r_\\w+|_rc|_se|_skip|str[0-9]+|strL|using|with"
)
SHORTER = {"_definition": "_def", "requirement": "req"}


def write_dta(table: pl.DataFrame, path: Path, labels: Mapping[str, str]) -> None:
    """A column with no label gets its own name as one, since the variable's may have been changed."""
    names = variable_names(table.columns)
    data = pl.DataFrame([_storable(column).alias(name) for column, name in zip(table, names, strict=True)])
    texts: list[str | None] = [
        _label(labels.get(column) or labels.get(column.removesuffix("_bmf")) or column) for column in table.columns
    ]
    try:
        pyreadstat.write_dta(data, path, column_labels=texts)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise UsageError(f"Cannot write the table for Stata ({error}). Write CSV or parquet.") from error


def variable_names(columns: Iterable[str]) -> list[str]:
    names: list[str] = []
    for column in columns:
        name = re.sub(
            "[^A-Za-z0-9_]+", "_", unicodedata.normalize("NFKD", column).encode("ascii", "ignore").decode()
        ).strip("_")
        name = f"v_{name}".rstrip("_") if not name[:1].isalpha() or RESERVED.fullmatch(name) else name
        for long, short in SHORTER.items():
            name = name.replace(long, short) if len(name) > LONGEST_NAME else name
        endings = ("", *(f"_{number}" for number in range(2, len(names) + 2)))
        names.append(next(free for end in endings if (free := name[: LONGEST_NAME - len(end)] + end) not in names))
    return names


def _label(text: str) -> str:
    """The limit is in characters, but the library holds to it in bytes."""
    one_line = " ".join(text.split())
    short = one_line if len(one_line.encode()) <= LONGEST_LABEL else one_line.partition(". ")[0]
    return short.encode()[:LONGEST_LABEL].decode(errors="ignore")


def _storable(column: pl.Series) -> pl.Series:
    dtype = column.dtype
    if dtype.is_integer() and (column.cast(pl.Float64).abs() > MAX_EXACT_NUMBER).any():
        column = column.cast(pl.String)
    elif dtype.is_numeric() or dtype == pl.Boolean:
        whole = column.cast(pl.Int32, strict=False)
        is_small = not dtype.is_float() and not dtype.is_decimal() and whole.null_count() == column.null_count()
        if is_small and not (whole.cast(pl.Int64).abs() > MAX_LONG).any():
            return whole
        number = column.cast(pl.Float64)
        return number.set(~number.is_finite().fill_null(True), None)
    elif dtype in (pl.Date, pl.Datetime):
        return column.dt.replace_time_zone(None) if dtype == pl.Datetime else column
    text = column.cast(pl.String).fill_null("")  # Stata's missing text
    if (text.str.len_bytes() > LONGEST_TEXT_BYTES).any():
        raise UsageError(
            f"{column.name} has text over {LONGEST_TEXT_BYTES:,} bytes long. Leave it out, or write parquet."
        )
    return text
