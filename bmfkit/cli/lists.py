"""Commands that add columns to a user's own list."""

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import bmfkit
from bmfkit.cli import options as shared
from bmfkit.cli.options import Format
from bmfkit.cli.printing import added, emit, say, say_written, tally
from bmfkit.cli.terminal import showing_progress
from bmfkit.errors import notes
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
    agrees, suggested = (added(table, column) for column in ("bmf_name_agrees", "bmf_suggested_ein"))
    say(tally(added(table, "bmf_match")))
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
    say(tally(added(table, "bmf_match")))


@app.command()
@shared.with_place
def check(
    place: dict[str, Any],
    grantees: Annotated[list[str], Argument(help="Your table, or one or more EINs.")],
    on: shared.On = None,
    name: shared.Name = None,
    sheet: shared.Sheet = None,
    output: shared.Output = None,
    html: Annotated[Path | None, Option(help="For one EIN, also write a page to print and file.")] = None,
    as_of: Annotated[str | None, Option(metavar="DATE", help="Use the lists that were in force on this day.")] = None,
    since: Annotated[
        str | None, Option(metavar="DATE|previous", help="Give only the rows that have changed. With none, be silent.")
    ] = None,
    root: shared.Root = None,
    format: shared.OutputFormat = Format.TABLE,
    verbatim: shared.Verbatim = False,
) -> None:
    """Say whether each grantee may be paid, and why.

    It reads the BMF, Publication 78 and the revocation list. Get them with `bmfkit run --dataset all`.
    """
    from bmfkit.cli.standings import print_standings

    if len(grantees) > 1 and (files := [each for each in grantees if Path(each).is_file()]):
        raise bmfkit.UsageError(f"Check {files[0]} on its own: give one table, or only EINs.")
    notes.disabled = bool(since)
    with nullcontext() if since else showing_progress() as progress:
        table = bmfkit.check(
            grantees if len(grantees) > 1 else grantees[0],
            on,
            name=name,
            **place,
            as_of=as_of,
            since=since,
            root=root,
            sheet=sheet,
            output=output,
            html=html,
            verbatim=verbatim,
            progress=progress,
        )
    if since and table.is_empty():
        return
    if format == Format.TABLE:
        print_standings(table, are_all_shown=bool(since) or not Path(grantees[0]).is_file())
    else:
        say(tally(added(table, "bmf_standing")))
    if output:
        say(f"Wrote {counted(table.height, 'row')} to {output}")
    elif format != Format.TABLE:
        _deliver(table, None, format, verbatim)
    if html:
        say(f"Wrote {html}")


def _deliver(table: "pl.DataFrame", output: Path | None, format: Format, verbatim: bool) -> None:
    from bmfkit.analysis.lists import for_cells

    if output:
        say_written([(output, table.height)])
    else:
        emit(table if format == Format.JSON else for_cells(table), format, verbatim=verbatim)
