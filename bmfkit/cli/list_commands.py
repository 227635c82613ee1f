"""The commands that add columns to a user's own list: enrich, match and check.

polars and the library are imported inside the functions, so that `bmfkit --help` starts quickly.
"""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import bmfkit
from bmfkit.cli import shared_options as shared
from bmfkit.cli.printing import CITED, added, emit, say, say_written, tally
from bmfkit.cli.shared_options import Format
from bmfkit.core.errors import notes
from bmfkit.core.wording import clipped, counted, printable

if TYPE_CHECKING:
    import polars as pl

MAX_GRANTEES_SHOWN = 20

app = typer.Typer()
YourTable = Annotated[Path, Argument(help="Your list: an Excel workbook, or a CSV or Parquet file.")]

# Each command passes these straight to the library call of the same name.
LIST_OPTIONS = {
    "name": shared.Name,
    "sheet": shared.Sheet,
    "output": shared.Output,
    "verbatim": shared.Verbatim,
    "root": shared.Root,
}
VINTAGE_OPTIONS = {"last_known": shared.LastKnown, "vintage": shared.Vintage, "as_of": shared.AsOf}


@app.command()
@shared.option_group("options", LIST_OPTIONS | VINTAGE_OPTIONS)
def enrich(
    options: dict[str, Any],
    file: YourTable,
    on: shared.On = None,
    columns: shared.Columns = None,
    format: shared.OutputFormat = Format.CSV,
) -> None:
    """Add IRS data to each row of your list, by EIN.

    If the input and the output are both .xlsx files, the output is a copy of your workbook with a dozen IRS columns
    added on the right. Otherwise every IRS column is added. Choose the columns with `--columns`. If your list has a
    column of names, each name is compared with its EIN to catch typos.

    Example: bmfkit enrich grantees.xlsx --output enriched.xlsx
    """
    table = bmfkit.enrich(file, on, columns=columns, **options)
    _deliver(table, format, options)
    say(tally(added(table, "bmf_match")))
    name_agrees = added(table, "bmf_name_agrees")
    if disagreements := int((~name_agrees.cast(bool)).sum()):
        say(f"{counted(disagreements, 'name does', 'names do')} not agree with the EIN: see {name_agrees.name}.")
    suggested = added(table, "bmf_suggested_ein")
    if suggested.count():
        say(f"For {counted(suggested.count(), 'row')}, {suggested.name} suggests a correction that fits the name.")


@app.command()
@shared.option_group("options", LIST_OPTIONS | VINTAGE_OPTIONS | shared.PLACE)
def match(options: dict[str, Any], file: YourTable, format: shared.OutputFormat = Format.CSV) -> None:
    """Find the EIN for each organization name in your list.

    The new column bmf_match says whether each row is matched, needs review or was not found, and bmf_ein has the EIN of
    each matched row. A city and a state improve the results. An .xlsx output also gets a sheet of possible matches for
    the rows that need review.

    Example: bmfkit match grantees.xlsx --output matched.xlsx
    """
    table = bmfkit.match(file, progress=True, **options)
    _deliver(table, format, options)
    say(tally(table["bmf_match"]))


@app.command()
@shared.option_group("options", LIST_OPTIONS | shared.PLACE)
def check(
    options: dict[str, Any],
    grantees: Annotated[list[str], Argument(help="Your list (a workbook, CSV or Parquet file), or one or more EINs.")],
    on: shared.On = None,
    decisions: Annotated[
        Path | None,
        Option(
            help="Apply your review decisions from this file: a workbook from `check` with its review sheet "
            "filled in, or a table of decisions."
        ),
    ] = None,
    funder: Annotated[
        str | None,
        Option(
            metavar="private_foundation|daf",
            help="Your type of funder. Grants that need expenditure responsibility are then held for review.",
        ),
    ] = None,
    html: Annotated[Path | None, Option(help="Also write a printable record, one page per row, to this file.")] = None,
    date_column: Annotated[
        str | None, Option(metavar="COLUMN", help="Check each row as of the date in this column, to audit past grants.")
    ] = None,
    as_of: Annotated[str | None, Option(metavar="DATE", help="Check as of this date. Default: today.")] = None,
    since: Annotated[
        str | None,
        Option(
            metavar="DATE|previous",
            help="Show only the rows that have changed since this date, or since the previous IRS release. "
            "Prints nothing if no row has changed.",
        ),
    ] = None,
    format: shared.OutputFormat = Format.TABLE,
) -> None:
    """Check each grantee's tax-exempt status before you pay.

    Each row gets a standing (good, review, not_deductible, revoked, not_listed or unknown) and an explanation. The
    check uses three IRS lists: the Business Master File (BMF), Publication 78 and the revocation list. Download them
    first with `bmfkit run --dataset all`. The result is not legal advice.

    Example: bmfkit check grantees.xlsx --output checked.xlsx
    """
    files = [grantee for grantee in grantees if Path(grantee).is_file()]
    if files and len(grantees) > 1:
        raise bmfkit.UsageError(f"Check {files[0]} on its own. The command takes either one file or a list of EINs.")
    notes.disabled = bool(since)  # --since is for scheduled jobs, where any output sends an email
    source = grantees if len(grantees) > 1 else grantees[0]
    options |= {"decisions": decisions, "funder": funder, "date_column": date_column}
    table = bmfkit.check(source, on, as_of=as_of, since=since, html=html, progress=not since, **options)
    if since and table.is_empty():
        return
    if format == Format.TABLE:
        _print_standings(table, show_all=bool(since) or not files or table.height == 1)
    else:
        say(tally(table["bmf_standing"]))
    if "output" in options:
        say(f"Wrote {counted(table.height, 'row')} to {options['output']}")
    elif format != Format.TABLE:
        _deliver(table, format, options)
    if html:
        say(f"Wrote {html}")


def _deliver(table: "pl.DataFrame", format: Format, options: dict[str, Any]) -> None:
    """Print the result, or if the library has written it to a file, say so."""
    from bmfkit.lists.destination import join_lists

    if "output" in options:
        say_written([(options["output"], table.height)])
    elif format == Format.JSON:
        emit(table, format)
    else:
        emit(join_lists(table), format, verbatim=options.get("verbatim", False))


def _print_standings(table: "pl.DataFrame", *, show_all: bool) -> None:
    """Print the count of each standing, and then either every grantee or the first few that need attention."""

    from bmfkit.grantees.standing import ADDED_COLUMNS, PREVIOUS_COLUMNS

    rows = table.select(name for name in (*ADDED_COLUMNS, *PREVIOUS_COLUMNS.values()) if name in table)
    rows = rows.with_columns(label=_label_rows(table))
    if rows.height != 1:
        print(f"{counted(rows.height, 'row')}: {tally(rows['bmf_standing'])}\n")
    omitted = 0
    if not show_all:
        rows = _select_urgent(rows)
        omitted = max(rows.height - MAX_GRANTEES_SHOWN, 0)
        rows = rows.head(MAX_GRANTEES_SHOWN)
    for row in rows.iter_rows(named=True):
        print(printable(_format_grantee(row, with_class=show_all)), end="\n\n")
    if omitted:
        print(f"And {omitted:,} more that need attention. To see every row, use --output or --format csv.")
    print(*CITED, sep="\n")


def _select_urgent(rows: "pl.DataFrame") -> "pl.DataFrame":
    """Keep the grantees that need attention, most urgent first. An old list is reported once, not for every row."""
    import polars as pl

    from bmfkit.grantees.rules import GOOD, NOT_DEDUCTIBLE, NOT_LISTED, REVIEW, REVOKED, UNKNOWN

    standing = pl.col("bmf_standing")
    reasons = pl.col("bmf_reasons").list
    is_not_cleared = (standing != GOOD) & (reasons.first() != "lists_not_current")
    has_warning = reasons.contains("revocation_due") | reasons.contains("classes_differ")
    urgency = pl.Enum([REVOKED, NOT_DEDUCTIBLE, NOT_LISTED, REVIEW, UNKNOWN, GOOD])
    return rows.filter(is_not_cleared | has_warning).sort(standing.cast(urgency), maintain_order=True)


def _label_rows(table: "pl.DataFrame") -> "pl.Expr":
    """Join the user's first three cells of each row, so that the user can recognize the row."""
    import polars as pl

    own_columns = [column for column in table if not column.name.startswith("bmf_")][:3]
    cells = [pl.lit(column) for column in own_columns if not column.dtype.is_nested() and column.dtype != pl.Binary]
    return pl.concat_str(pl.lit(None, pl.String), *cells, separator=" | ", ignore_nulls=True)


def _format_grantee(row: dict[str, Any], *, with_class: bool) -> str:
    """Format one grantee as a heading and indented details."""
    standing = row["bmf_standing"]
    previous_standing = row.get("bmf_previous_standing")
    if previous_standing not in (None, standing):
        standing += f" (was {previous_standing})"
    heading = "  ".join(filter(None, (standing, row["bmf_checked_ein"], row["bmf_checked_name"])))

    details = {}
    if row["label"] != row["bmf_checked_ein"]:
        details["Your row"] = clipped(row["label"], 100)
    if with_class:
        details["Class"] = row["bmf_grantee_class"]
    if previous_standing and row["bmf_previous_class"] != row["bmf_grantee_class"]:
        details["Class before"] = row["bmf_previous_class"]
    if with_class:
        details["If you are a private foundation"] = row["bmf_foundation_giving"]
        details["If you are a donor-advised fund"] = row["bmf_daf_giving"]
    lines = [row["bmf_explanation"], *(f"{label}: {text}" for label, text in details.items() if text)]
    wrapper = textwrap.TextWrapper(116, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False)
    return "\n".join([heading, *(wrapper.fill(line) for line in lines)])
