"""Commands that add columns to a user's own list."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument

import bmfkit
from bmfkit.cli import options as shared
from bmfkit.cli.options import Format
from bmfkit.cli.printing import emit, say, say_written
from bmfkit.cli.terminal import showing_progress
from bmfkit.wording import counted

if TYPE_CHECKING:
    import polars as pl

app = typer.Typer()
YourTable = Annotated[Path, Argument(help="Your table: CSV, xlsx or parquet.")]


@app.command()
def enrich(
    file: YourTable,
    on: shared.On = None,
    name: shared.Name = None,
    sheet: shared.Sheet = None,
    output: shared.Output = None,
    columns: shared.Columns = None,
    last_known: shared.LastKnown = False,
    vintage: shared.Vintage = None,
    as_of: shared.AsOf = None,
    root: shared.Root = None,
    format: shared.OutputFormat = Format.CSV,
    verbatim: shared.Verbatim = False,
) -> None:
    """Add the IRS's record to each row of your own table.

    With a workbook in and out, yours is copied with a dozen columns added on the right. `--columns all` gives the rest.
    """
    table = bmfkit.enrich(
        file,
        on,
        name=name,
        vintage=vintage,
        root=root,
        as_of=as_of,
        columns=columns,
        last_known=last_known,
        sheet=sheet,
        output=output,
        verbatim=verbatim,
    )
    _deliver(table, output, format, verbatim)
    agrees, suggested = (_added(table, column) for column in ("bmf_name_agrees", "bmf_suggested_ein"))
    say(_tally(_added(table, "bmf_match")))
    if doubted := (~agrees.cast(bool)).sum():
        say(f"{counted(int(doubted), 'name does', 'names do')} not agree with the EIN: see {agrees.name}.")
    if suggested.count():
        say(f"For {counted(suggested.count(), 'row')}, {suggested.name} has an EIN one slip away whose name fits.")


@app.command()
@shared.with_place
def match(
    place: dict[str, Any],
    file: YourTable,
    name: shared.Name = None,
    sheet: shared.Sheet = None,
    output: shared.Output = None,
    last_known: shared.LastKnown = False,
    vintage: shared.Vintage = None,
    as_of: shared.AsOf = None,
    root: shared.Root = None,
    format: shared.OutputFormat = Format.CSV,
    verbatim: shared.Verbatim = False,
) -> None:
    """Find the EIN of each name in your own table.

    A row is matched, left for review, or not found. A workbook also gets a sheet of the rows to review.
    """
    with showing_progress() as progress:
        table = bmfkit.match(
            file,
            name,
            **place,
            vintage=vintage,
            as_of=as_of,
            root=root,
            last_known=last_known,
            sheet=sheet,
            output=output,
            verbatim=verbatim,
            progress=progress,
        )
    _deliver(table, output, format, verbatim)
    say(_tally(_added(table, "bmf_match")))


def _deliver(table: "pl.DataFrame", output: Path | None, format: Format, verbatim: bool) -> None:
    from bmfkit.analysis.lists import for_cells

    if output:
        say_written([(output, table.height)])
    else:
        emit(table if format == Format.JSON else for_cells(table), format, verbatim=verbatim)


def _added(table: "pl.DataFrame", name: str) -> "pl.Series":
    """This run's column of that name, which follows any earlier run's. Empty if there is none."""
    columns = [column for column in table if column.name.replace("_bmf", "") == name]
    return columns[-1] if columns else table.to_series().clear()


def _tally(outcomes: "pl.Series") -> str:
    return ", ".join(f"{rows:,} {outcome}" for outcome, rows in outcomes.value_counts(sort=True).rows())
