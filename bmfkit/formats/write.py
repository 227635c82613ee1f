"""A table to a file, in the format that its name asks for."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from bmfkit.core.errors import UsageError
from bmfkit.core.files import atomic, guarded_writer
from bmfkit.formats.excel_writer import NO_EXTRAS, WorkbookExtras

FORMATS = (".csv", ".parquet", ".xlsx", ".dta")
TEXT_TYPES = (pl.String, pl.Categorical, pl.Enum)
FORMULA_START = r"^[\t\r]|^ *[=+\-@]"
HARMLESS = r"^ *[-+]?(?:\$?(?:[0-9][0-9,]*\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+|%)?|-*) *$"  # a number, or dashes


def check_format(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise UsageError(f"Cannot tell the format of {path.name}. End the name with {', '.join(FORMATS)}.")


def write_table(
    table: pl.DataFrame | pl.LazyFrame,
    path: Path,
    *,
    verbatim: bool = False,
    labels: Callable[[], Mapping[str, str]] = dict,
    extras: WorkbookExtras = NO_EXTRAS,
) -> None:
    """The file appears whole or not at all. `labels` describes the columns, for a format that holds that."""
    check_format(path)
    rows = table.lazy()
    if path.suffix.lower() == ".xlsx":
        from bmfkit.formats.excel_writer import check_fits, write_workbook

        check_fits(rows.select(pl.len()).collect().item())
        write_workbook(path, {"bmf": rows.collect()}, extras)
        return
    if path.suffix.lower() == ".dta":
        from bmfkit.formats.stata import write_dta

        with atomic(path) as draft:
            write_dta(flattened(rows).collect(), draft, labels())
        return
    with atomic(path) as draft, draft.open("wb") as file, guarded_writer(file) as sink:
        if path.suffix.lower() == ".csv":
            write_csv(rows, sink, verbatim=verbatim)
        else:
            rows.sink_parquet(sink)


def write_csv(table: pl.LazyFrame, file: Any, *, verbatim: bool = False) -> None:
    """People open a CSV in a spreadsheet, so text that would run there as a formula gets an apostrophe before it."""
    rows = flattened(table)
    if not verbatim:
        names = rows.collect_schema().names()
        headings = pl.DataFrame({"name": names}, {"name": pl.String}).select(_guarded(pl.col("name"))).to_series()
        # By position, since polars would take a name like ^a.*$ for a pattern.
        text = [at for at, dtype in enumerate(rows.collect_schema().dtypes()) if dtype in TEXT_TYPES]
        rows = rows.with_columns(_guarded(pl.nth(at).cast(pl.String)).alias(names[at]) for at in text)
        rows = rows.rename({old: new for old, new in zip(names, headings, strict=True) if new not in names})
    rows.sink_csv(file)


def _guarded(text: pl.Expr) -> pl.Expr:
    is_formula = pl.when(text.str.contains(FORMULA_START)).then(~text.str.contains(HARMLESS))
    return pl.when(is_formula).then(pl.concat_str(pl.lit("'"), text)).otherwise(text)


def flattened(table: pl.LazyFrame) -> pl.LazyFrame:
    """What a cell cannot hold becomes text: lists as JSON, bytes in hexadecimal, a duration as 30:15:00."""
    converted = []
    for position, (name, dtype) in enumerate(table.collect_schema().items()):
        value = pl.nth(position)
        if dtype.is_nested():
            as_json = pl.struct(v=value).struct.json_encode().str.slice(len('{"v":')).str.head(-1)
            converted.append(pl.when(value.is_not_null()).then(as_json).alias(name))
        elif dtype == pl.Binary:
            converted.append(value.bin.encode("hex"))
        elif dtype == pl.Duration:
            size = value.abs()
            clock = (pl.datetime(2000, 1, 1) + size).dt.strftime("%M:%S%.f")
            sign = pl.when(value != size).then(pl.lit("-")).otherwise(pl.lit(""))
            converted.append(pl.format("{}{}:{}", sign, size.dt.total_hours(), clock).alias(name))
    return table.with_columns(converted)
