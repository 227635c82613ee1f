"""Commands that add columns to a user's own list."""

import textwrap
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import polars as pl
import typer
from typer import Argument, Option

import bmfkit
from bmfkit.cli import shared_options as shared
from bmfkit.cli.printing import CITED, added, emit, say, say_written, tally
from bmfkit.cli.shared_options import Format
from bmfkit.core.errors import notes
from bmfkit.core.progress import reporting
from bmfkit.core.wording import clipped, counted, printable
from bmfkit.grantees.check import PREVIOUS
from bmfkit.grantees.rules import GOOD, NOT_DEDUCTIBLE, NOT_LISTED, REVIEW, REVOKED, UNKNOWN
from bmfkit.grantees.standing import ADDED

# A check, for a person at a terminal: the counts, then the rows that need one.


MOST_SHOWN = 20
URGENCY = (REVOKED, NOT_DEDUCTIBLE, NOT_LISTED, REVIEW, UNKNOWN, GOOD)


def print_standings(table: pl.DataFrame, *, are_all_shown: bool) -> None:
    columns = [added(table, name).alias(name) for name in (*ADDED, *PREVIOUS.values())]
    rows = pl.DataFrame([each for each in columns if len(each) == table.height]).with_columns(label=_labels(table))
    if rows.height != 1:
        print(f"{counted(rows.height, 'row')}: {tally(rows['bmf_standing'])}\n")
    if not are_all_shown:
        needs_a_person = (pl.col("bmf_standing") != GOOD) & (pl.col("bmf_reasons").list.first() != "lists_not_current")
        needs_a_person |= (
            pl.col("bmf_reasons").list.eval(pl.element().is_in(["revocation_due", "classes_differ"])).list.any()
        )
        rows = rows.filter(needs_a_person).sort(pl.col("bmf_standing").cast(pl.Enum(URGENCY)), maintain_order=True)
    for row in rows.head(rows.height if are_all_shown else MOST_SHOWN).iter_rows(named=True):
        print(printable(_card(row, is_whole=are_all_shown)), end="\n\n")
    if not are_all_shown and rows.height > MOST_SHOWN:
        print(f"And {rows.height - MOST_SHOWN:,} more that need a person. --output or --format csv gives every row.")
    print(*CITED, sep="\n")


def _labels(table: pl.DataFrame) -> pl.Expr:
    """The first of the user's own cells, by which they know a row."""
    theirs = [at for at, name in enumerate(table.columns) if not name.startswith("bmf_")][:3]
    cells = [table.to_series(at) for at in theirs if not table.dtypes[at].is_nested() and table.dtypes[at] != pl.Binary]
    return pl.concat_str(pl.lit(None, pl.String), *map(pl.lit, cells), separator=" | ", ignore_nulls=True)


def _card(row: dict[str, Any], *, is_whole: bool) -> str:
    was, now = row.get("bmf_previous_standing"), row["bmf_standing"]
    was_class, now_class = row.get("bmf_previous_class"), row["bmf_grantee_class"]
    standing = now if was in (None, now) else f"{now} (was {was})"
    details = {
        "Your row": row["label"] != row["bmf_checked_ein"] and clipped(row["label"], 100),
        "Class": (is_whole and now_class),
        "Class before": was and was_class != now_class and was_class,
        "A private foundation": is_whole and row["bmf_foundation_giving"],
        "A donor-advised fund": is_whole and row["bmf_daf_giving"],
    }
    lines = [row["bmf_explanation"], *(f"{label}: {text}" for label, text in details.items() if text)]
    heading = "  ".join(filter(None, (standing, row["bmf_checked_ein"], row["bmf_checked_name"])))
    indented = (
        textwrap.fill(line, 116, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False) for line in lines
    )
    return "\n".join([heading, *indented])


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
    with reporting(True) as progress:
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

    if len(grantees) > 1 and (files := [each for each in grantees if Path(each).is_file()]):
        raise bmfkit.UsageError(f"Check {files[0]} on its own: give one table, or only EINs.")
    notes.disabled = bool(since)
    with nullcontext() if since else reporting(True) as progress:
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
    from bmfkit.lists.user_list import for_cells

    if output:
        say_written([(output, table.height)])
    else:
        emit(table if format == Format.JSON else for_cells(table), format, verbatim=verbatim)
