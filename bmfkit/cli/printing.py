"""Data goes to standard output; messages go to standard error."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from bmfkit.cli.options import Format
from bmfkit.files import outlet

if TYPE_CHECKING:
    import polars as pl

CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: object) -> str:
    """Text from a file must not be able to steer the terminal."""
    return CONTROL_CHARACTERS.sub(" ", str(text))


def say(message: object) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def short(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def emit(table: "pl.DataFrame", format: Format, output: Path | None = None) -> None:
    """Print a table, or write it to a file."""
    import polars as pl

    if output:
        from bmfkit.tables.writing import write_table

        write_table(table, output)
        say(f"Wrote {table.height:,} rows to {output}")
    elif format == Format.JSON:
        print(table.write_json())
    else:
        nested = [name for name, dtype in table.schema.items() if dtype.is_nested()]
        flat = table.with_columns(
            pl.struct(v=name).struct.json_encode().str.slice(5).str.head(-1).alias(name) for name in nested
        )
        if format == Format.CSV:
            print_csv(flat.lazy())
        else:
            _print_aligned(flat)


def print_csv(table: "pl.LazyFrame") -> None:
    with outlet(sys.stdout.buffer) as sink:
        table.sink_csv(sink)


def _print_aligned(table: "pl.DataFrame") -> None:
    columns = []
    for column in table:
        is_figure = column.dtype.is_integer() and not re.search("year|code|period|subsection", column.name)
        cells = [
            "null" if value is None else f"{value:,}" if is_figure else printable(value).replace("\n", " ")
            for value in column
        ]
        width = max(map(len, [column.name, *cells]))
        columns.append(
            [cell.rjust(width) if column.dtype.is_numeric() else cell.ljust(width) for cell in (column.name, *cells)]
        )
    for row in zip(*columns, strict=True):
        print("  ".join(row).rstrip())
