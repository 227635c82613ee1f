"""Writing a table to a file, in the format that the file's suffix names."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

import polars as pl

from bmfkit.core.errors import UsageError
from bmfkit.core.files import atomic, guarded_writer
from bmfkit.formats.excel_writer import NO_EXTRAS, WorkbookExtras, check_rows_fit, write_workbook
from bmfkit.formats.overwrite import keeping_earlier

FORMATS = (".csv", ".parquet", ".xlsx", ".dta")
TEXT_TYPES = (pl.String, pl.Categorical, pl.Enum)
#: A spreadsheet treats text that starts like this as a formula.
FORMULA_START = r"^[\t\r]|^ *[=+\-@]"
#: Text like this can start with a sign, but is harmless.
NUMBER_OR_DASHES = r"^ *[-+]?(?:\$?(?:[0-9][0-9,]*\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+|%)?|-*) *$"


def check_format(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise UsageError(f"Cannot tell the format of {path.name}. End the name with {', '.join(FORMATS)}.")


def write_table(
    table: pl.DataFrame | pl.LazyFrame,
    path: Path,
    *,
    verbatim: bool = False,
    keep_earlier: bool = False,
    labels: Callable[[], Mapping[str, str]] = dict,
    extras: WorkbookExtras = NO_EXTRAS,
) -> None:
    """Write a table atomically: the file appears complete or not at all.

    Args:
        table: The rows to write.
        path: The file, whose suffix is one of FORMATS.
        verbatim: For CSV, do not escape text that a spreadsheet would run as a formula.
        keep_earlier: Keep an existing file under a dated name. A workbook is always kept, whatever its suffix.
        labels: For Stata, a function that returns the description of each column.
        extras: For Excel, more sheets and the colors of cells.
    """
    check_format(path)
    suffix = path.suffix.lower()
    rows = table.lazy()
    replacing = keeping_earlier if keep_earlier or is_zipfile(path) else atomic
    if suffix == ".xlsx":
        check_rows_fit(rows.select(pl.len()).collect().item())  # before the rows are loaded into memory
        write_workbook(path, {"bmf": rows.collect()}, extras)
    elif suffix == ".dta":
        from bmfkit.formats.stata import write_dta

        with replacing(path) as temporary:
            write_dta(flattened(rows).collect(), temporary, labels())
    else:
        with replacing(path) as temporary, temporary.open("wb") as file, guarded_writer(file) as sink:
            if suffix == ".csv":
                write_csv(rows, sink, verbatim=verbatim)
            else:
                rows.sink_parquet(sink)


def write_csv(table: pl.LazyFrame, file: Any, *, verbatim: bool = False) -> None:
    """Write CSV. Unless `verbatim` is set, put an apostrophe before text that a spreadsheet would run as a formula."""
    rows = flattened(table)
    if not verbatim:
        rows = _escape_formulas_in_table(rows)
    rows.sink_csv(file)


def _escape_formulas_in_table(table: pl.LazyFrame) -> pl.LazyFrame:
    schema = table.collect_schema()
    # Select by position, because polars would treat a name like ^a.*$ as a pattern.
    table = table.with_columns(
        _escape_formulas(pl.nth(position).cast(pl.String)).alias(name)
        for position, (name, dtype) in enumerate(schema.items())
        if dtype in TEXT_TYPES
    )
    names = pl.Series(schema.names(), dtype=pl.String)
    escaped_names = pl.select(_escape_formulas(pl.lit(names))).to_series()
    return table.rename({old: new for old, new in zip(names, escaped_names, strict=True) if new not in schema})


def _escape_formulas(text: pl.Expr) -> pl.Expr:
    # The `when` runs the cheap test first, so that few values reach the slower one.
    is_formula = pl.when(text.str.contains(FORMULA_START)).then(~text.str.contains(NUMBER_OR_DASHES))
    return pl.when(is_formula).then(pl.concat_str(pl.lit("'"), text)).otherwise(text)


def flattened(table: pl.LazyFrame) -> pl.LazyFrame:
    """Convert the types that a cell cannot hold to text: lists to JSON, bytes to hex, and durations to 30:15:00."""
    converted = []
    for position, (name, dtype) in enumerate(table.collect_schema().items()):
        value = pl.nth(position)
        if dtype.is_nested():
            converted.append(_as_json(value).alias(name))
        elif dtype == pl.Binary:
            converted.append(value.bin.encode("hex"))
        elif dtype == pl.Duration:
            converted.append(_as_hours_minutes_seconds(value).alias(name))
    return table.with_columns(converted)


def _as_json(value: pl.Expr) -> pl.Expr:
    # polars can encode only a struct, so wrap the value in one and then cut off the wrapper.
    wrapped = pl.struct(v=value).struct.json_encode()
    return pl.when(value.is_not_null()).then(wrapped.str.slice(len('{"v":')).str.head(-1))


def _as_hours_minutes_seconds(duration: pl.Expr) -> pl.Expr:
    length = duration.abs()
    sign = pl.when(duration != length).then(pl.lit("-")).otherwise(pl.lit(""))
    minutes_and_seconds = (pl.datetime(2000, 1, 1) + length).dt.strftime("%M:%S%.f")
    return pl.format("{}{}:{}", sign, length.dt.total_hours(), minutes_and_seconds)
