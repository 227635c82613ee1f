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

#: The sources that the library has cited during this command, such as the vintage. The dict is an ordered set.
CITED: dict[str, None] = {}
#: The names of integer columns that are identifiers, and so are printed without thousands separators.
NOT_A_QUANTITY = re.compile("year|code|period|subsection|foundation|^row$")


def say(message: object) -> None:
    """Print a message to standard error."""
    print(printable(message), file=sys.stderr, flush=True)


def say_written(files: Iterable[tuple[object, int]]) -> None:
    """Report each file that was written with its number of rows, and then the sources."""
    lines = [f"Wrote {counted(rows, 'row')} to {path}" for path, rows in files]
    say("\n".join([*lines, *CITED]))


def short(path: Path) -> Path:
    """Return the path relative to the current folder, if it is inside that folder."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def deliver(
    table: "pl.DataFrame", format: Format, output: Path | None, root: str | None, *inputs: Path, verbatim: bool
) -> None:
    """Print the table, or write it to `output`, which must not be any of `inputs`."""
    if output:
        from bmfkit.query.output import save
        from bmfkit.workspace.paths import Workspace

        save(table, output, Workspace.at(root), *inputs, verbatim=verbatim)
        say_written([(output, table.height)])
    else:
        emit(table, format, verbatim=verbatim)


def emit(table: "pl.DataFrame", format: Format, *, verbatim: bool = False, caption: bool = True) -> None:
    """Print the table in a format. With `caption`, an aligned table is followed by its sources."""
    from bmfkit.formats.write import flattened

    if format == Format.JSON:
        print(table.write_json())
    elif format == Format.CSV:
        print_csv(table.lazy(), verbatim=verbatim)
    else:
        _print_aligned(flattened(table.lazy()).collect())
        if caption and CITED:
            print("\n".join(CITED))


def print_counts(counts: "pl.DataFrame") -> None:
    """Print a result of `count` with its shares as percentages, and without any flag that marks no row."""
    import polars as pl

    share = counts.columns[counts.get_column_index("count") + 1]
    percentages = pl.Series(share, [_percentage(value) for value in counts[share]], pl.String)
    unremarkable = {"is_covered": True, "is_partial": False}
    idle_flags = [
        name for name, usual in unremarkable.items() if set(counts.get_column(name, default=[None])) == {usual}
    ]
    emit(counts.with_columns(percentages).drop(idle_flags), Format.TABLE)


def _percentage(share: float | None) -> str:
    if share is None:
        text = "null"
    elif 0 < share < 0.0005:
        text = "<0.1%"
    else:
        text = f"{share:.1%}"
    return text.rjust(len("100.0%"))


def print_csv(table: "pl.LazyFrame", *, verbatim: bool) -> None:
    """Stream the table to standard output as CSV."""
    from bmfkit.formats.write import write_csv

    with guarded_writer(sys.stdout.buffer) as sink:
        write_csv(table, sink, verbatim=verbatim)


def _print_aligned(table: "pl.DataFrame") -> None:
    columns = []
    for column in table:
        is_quantity = column.dtype.is_integer() and not NOT_A_QUANTITY.search(column.name)
        cells = [column.name, *(_cell(value, is_quantity) for value in column)]
        width = max(map(len, cells))
        pad = str.rjust if column.dtype.is_numeric() else str.ljust
        columns.append([pad(cell, width) for cell in cells])
    for row in zip(*columns, strict=True):
        print("  ".join(row).rstrip())


def _cell(value: object, is_quantity: bool) -> str:
    if value is None:
        return "null"
    if is_quantity:
        return f"{value:,}"
    return printable(value).replace("\n", " ")


def added(table: "pl.DataFrame", name: str) -> "pl.Series":
    """Return the column of this name that the command just added to a user's table, or an empty column.

    In a table that has been through both match and enrich, enrich's bmf_match has the suffix _bmf, and is returned.
    """
    return table.get_column(f"{name}_bmf", default=table.get_column(name, default=table.to_series().clear()))


def tally(outcomes: "pl.Series") -> str:
    """Count each value, most frequent first, as in "12 matched, 1 not_found"."""
    return ", ".join(f"{rows:,} {outcome}" for outcome, rows in outcomes.value_counts(sort=True).rows())
