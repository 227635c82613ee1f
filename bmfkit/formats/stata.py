"""Writing Stata's .dta files. Import this module only when it is needed, because it imports pyreadstat."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path

import polars as pl
import pyreadstat

from bmfkit.core.errors import UsageError

STATA_VERSION = 14  # gives format 118. The default gives 119, which only Stata/MP opens
MAX_NAME_LENGTH = 32
MAX_LABEL_BYTES = 80  # Stata's limit is in characters, but pyreadstat applies it to bytes
MAX_TEXT_BYTES = 2045
MAX_LONG = 2_147_483_620  # in Stata's 32-bit `long`, larger numbers stand for missing values
MAX_EXACT_NUMBER = 2**53  # Stata's widest number is a double
RESERVED_NAME = re.compile(
    "_all|_b|byte|_coef|_cons|double|float|if|in|int|long|_n|_N|_pi|_pred|_r_\\w+|_rc|_se|_skip|str[0-9]+|strL|using|with"
)
#: These are applied in order, and only while a name is too long.
ABBREVIATIONS = {"_definition": "_def", "requirement": "req"}


def write_dta(table: pl.DataFrame, path: Path, labels: Mapping[str, str]) -> None:
    """Write a table. A column with no label is labeled with its name, since the variable's name may differ."""
    names = variable_names(table.columns)
    data = pl.DataFrame([_as_stata_type(column).alias(name) for column, name in zip(table, names, strict=True)])
    variable_labels: list[str | None] = []
    for column in table.columns:
        label = labels.get(column) or labels.get(column.removesuffix("_bmf")) or column
        variable_labels.append(_shorten_label(label))
    try:
        pyreadstat.write_dta(data, path, column_labels=variable_labels, version=STATA_VERSION)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise UsageError(f"Cannot write the table for Stata ({error}). Write CSV or parquet.") from error


def variable_names(columns: Iterable[str]) -> list[str]:
    """Return a valid and unique Stata variable name for each column."""
    names: list[str] = []
    for column in columns:
        stem = _valid_name(column)
        name = stem
        number = 1
        while name in names:
            number += 1
            suffix = f"_{number}"
            name = stem[: MAX_NAME_LENGTH - len(suffix)] + suffix
        names.append(name)
    return names


def _valid_name(column: str) -> str:
    without_accents = unicodedata.normalize("NFKD", column).encode("ascii", "ignore").decode()
    name = re.sub("[^A-Za-z0-9_]+", "_", without_accents).strip("_")
    if not name[:1].isalpha() or RESERVED_NAME.fullmatch(name):
        name = f"v_{name}".rstrip("_")
    for word, abbreviation in ABBREVIATIONS.items():
        if len(name) > MAX_NAME_LENGTH:
            name = name.replace(word, abbreviation)
    return name[:MAX_NAME_LENGTH]


def _shorten_label(text: str) -> str:
    """Return a label on one line. If it is too long, keep as much of its first sentence as fits."""
    label = " ".join(text.split())
    if len(label.encode()) > MAX_LABEL_BYTES:
        label = label.partition(". ")[0]
    return label.encode()[:MAX_LABEL_BYTES].decode(errors="ignore")


def _as_stata_type(column: pl.Series) -> pl.Series:
    dtype = column.dtype
    if dtype.is_integer() and (column.cast(pl.Float64).abs() > MAX_EXACT_NUMBER).any():
        return _as_stata_text(column)
    if dtype.is_numeric() or dtype == pl.Boolean:
        return _as_stata_number(column)
    if dtype == pl.Datetime:
        return column.dt.replace_time_zone(None)
    if dtype == pl.Date:
        return column
    return _as_stata_text(column)


def _as_stata_number(column: pl.Series) -> pl.Series:
    """Return Stata's `long` if every value fits in one, and otherwise its `double`."""
    if column.dtype.is_integer() or column.dtype == pl.Boolean:
        is_too_large = column.cast(pl.Float64).abs() > MAX_LONG
        if not is_too_large.any():
            return column.cast(pl.Int32)
    doubles = column.cast(pl.Float64)
    return doubles.set(~doubles.is_finite().fill_null(True), None)  # Stata has no infinity or NaN


def _as_stata_text(column: pl.Series) -> pl.Series:
    text = column.cast(pl.String).fill_null("")  # Stata's missing value for text
    if (text.str.len_bytes() > MAX_TEXT_BYTES).any():
        raise UsageError(f"{column.name} has text over {MAX_TEXT_BYTES:,} bytes long. Leave it out, or write parquet.")
    return text
