"""Printing for the command. Data goes to standard output, and messages go to standard error."""

import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from bmfkit.cli.shared_options import Format
from bmfkit.core.files import guarded_writer
from bmfkit.core.wording import counted, printable

if TYPE_CHECKING:
    import polars as pl

CITED: dict[str, None] = {}  # what this command's answer rests on, each once


def say(message: object) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def short(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def emit(table: "pl.DataFrame", format: Format, *, verbatim: bool = False, caption: bool = True) -> None:
    """A table for a person has under it what it rests on."""
    from bmfkit.formats.write import flattened

    if format == Format.JSON:
        print(table.write_json())
    elif format == Format.CSV:
        print_csv(table.lazy(), verbatim=verbatim)
    else:
        _print_aligned(flattened(table.lazy()).collect())
        if caption:
            print(*CITED, sep="\n", end="\n" if CITED else "")


def deliver(
    table: "pl.DataFrame", format: Format, output: Path | None, root: Path | None, *inputs: Path, verbatim: bool
) -> None:
    """Print the table, or write it to `output`."""
    if output:
        from bmfkit.query.output import save
        from bmfkit.workspace.paths import Workspace

        save(table, output, Workspace.at(root), *inputs, verbatim=verbatim)
        say_written([(output, table.height)])
    else:
        emit(table, format, verbatim=verbatim)


def say_written(files: Iterable[tuple[object, int]]) -> None:
    say("\n".join([*(f"Wrote {counted(rows, 'row')} to {path}" for path, rows in files), *CITED]))


def print_csv(table: "pl.LazyFrame", *, verbatim: bool) -> None:
    from bmfkit.formats.write import write_csv

    with guarded_writer(sys.stdout.buffer) as sink:
        write_csv(table, sink, verbatim=verbatim)


def _print_aligned(table: "pl.DataFrame") -> None:
    columns = []
    for column in table:
        is_figure = column.dtype.is_integer() and not re.search(
            "year|code|period|subsection|foundation|^row$", column.name
        )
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


def added(table: "pl.DataFrame", name: str) -> "pl.Series":
    """This run's column of that name, which follows any earlier run's. Empty if there is none."""
    columns = [column for column in table if column.name.replace("_bmf", "") == name]
    return columns[-1] if columns else table.to_series().clear()


def tally(outcomes: "pl.Series") -> str:
    return ", ".join(f"{rows:,} {outcome}" for outcome, rows in outcomes.value_counts(sort=True).rows())
