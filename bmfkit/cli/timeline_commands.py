"""The commands that read several vintages: diff, history, spells, births-and-exits, panel and unify."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer
from typer import Argument, Option

import bmfkit
from bmfkit.cli import shared_options as shared
from bmfkit.cli.printing import deliver, emit, say, say_written, short
from bmfkit.cli.shared_options import Format, with_filters
from bmfkit.core.errors import warn

if TYPE_CHECKING:
    import polars as pl

    from bmfkit.timeline.diff_result import Diff

app = typer.Typer()

UpTo = Annotated[
    str | None, Option("--as-of", metavar="DATE", help="Use only the vintages that had been released by this date.")
]
AllowMixedRules = Annotated[
    bool, Option("--allow-mixed-rules", help="Do not warn that vintages were built under different rules.")
]
FORMAT_IS_UNUSED = "--format has no effect with --output. The extension of the output file decides its format."


@app.command()
@with_filters
def diff(
    filters: dict[str, Any],
    old: Annotated[str | None, Argument(help="The vintage to compare from. Default: the release before NEW.")] = None,
    new: Annotated[str | None, Argument(help="The vintage to compare to. Default: the newest.")] = None,
    watch: Annotated[
        Path | None, Option(metavar="FILE", help="Compare only the EINs in this list or table, and print each change.")
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Write a workbook, or a .csv, .parquet or .dta file for each table.")
    ] = None,
    on: shared.On = None,
    sheet: shared.Sheet = None,
    kind_of_change: Annotated[
        list[str] | None,
        Option(
            metavar="A,B",
            help="Keep only these kinds of change: exemption, name, address, classification, filing or minor.",
        ),
    ] = None,
    by: shared.By = None,
    columns: shared.Columns = None,
    root: shared.Root = None,
    format: shared.OutputFormat = Format.TABLE,
    verbatim: shared.Verbatim = False,
) -> None:
    """Show the organizations that were added, removed and changed.

    By default, the command compares the last two releases and prints a summary. To get every row, add --output or
    --format csv. Use --by for counts in each group, --kind-of-change to list some changes, or --watch to follow your
    own list of EINs.
    """
    result = bmfkit.diff(
        old,
        new,
        root=root,
        columns=columns,
        by=by,
        kind_of_change=cast(Any, kind_of_change),  # The call checks the values.
        watch=watch,
        on=on,
        sheet=sheet,
        **filters,
    )
    if output:
        if format != Format.TABLE:
            warn(FORMAT_IS_UNUSED)
        paths = result.export(output, verbatim=verbatim)
        print(result)
        say(f"Wrote {', '.join(map(str, paths))}")
        return

    if format == Format.TABLE:
        prints_rows = result.watched is not None or bool(kind_of_change and not by)
        _print_diff(result, with_rows=prints_rows)
    else:
        prints_rows = result.counts is None
        emit(result.to_frame() if result.counts is None else result.counts, format, verbatim=verbatim)
    if columns and not prints_rows:
        warn("--columns has no effect, because only counts were printed. To get the rows, add --output.")


def _print_diff(result: "Diff", *, with_rows: bool) -> None:
    from bmfkit.timeline.watch import unchecked_rows

    tables = {}
    if result.counts is not None:
        tables["By group"] = result.counts
    if with_rows:
        first = ["ein", "org_name_display", "dba_name", "kind", "field", "description"]
        requested = result.changed.drop(*first, "old", "new").columns
        tables["Changed"] = result.changed.select(*first, *requested)
    if result.watched is not None:
        tables["Removed"] = result.removed
        tables["Added"] = result.added
        tables["Not checked"] = unchecked_rows(result.watched)

    print(result)
    for title, table in tables.items():
        if table.height:
            print(f"\n{title}")
            emit(table, Format.TABLE, caption=False)


@app.command()
@with_filters
def panel(
    filters: dict[str, Any],
    by: Annotated[
        str,
        Option(
            metavar="year|tax_year",
            help="Make a row for each calendar year, or for each tax year. "
            "With tax_year, each tax return appears once.",
        ),
    ] = "year",
    columns: shared.Columns = None,
    as_of: UpTo = None,
    root: shared.Root = None,
    format: shared.OutputFormat = Format.CSV,
    output: shared.Output = None,
    verbatim: shared.Verbatim = False,
) -> None:
    """Build a table with a row for each organization and year.

    To add up money, use --by tax_year, and leave out the rows in which is_tax_year_incomplete is true.
    """
    # The call checks the value of `by`.
    table = bmfkit.panel(cast(Any, by), root=root, as_of=as_of, columns=columns, **filters)
    if output and format != Format.CSV:
        warn(FORMAT_IS_UNUSED)
    deliver(table, format, output, root, verbatim=verbatim)


@app.command()
def history(
    ein: Annotated[str, Argument(help="The organization's EIN. The hyphen and a leading zero are optional.")],
    root: shared.Root = None,
    format: shared.OutputFormat = Format.TABLE,
    verbatim: shared.Verbatim = False,
) -> None:
    """Show what happened to one organization across the vintages."""
    table = bmfkit.history(ein, root=root)
    if format == Format.TABLE:
        table = table.fill_null("")
    emit(table, format, verbatim=verbatim)


@app.command()
@with_filters
def spells(
    filters: dict[str, Any],
    columns: shared.Columns = None,
    as_of: UpTo = None,
    root: shared.Root = None,
    format: shared.OutputFormat = Format.CSV,
    output: shared.Output = None,
    verbatim: shared.Verbatim = False,
) -> None:
    """List each unbroken period in which an organization was listed.

    The filters and --columns apply to the organization's record at the start of the period.
    """
    shared.check_format_fits(output, format, default=Format.CSV)
    table = bmfkit.spells(root=root, as_of=as_of, columns=columns, **filters)
    deliver(table, format, output, root, verbatim=verbatim)


@app.command()
@with_filters
def births_and_exits(
    filters: dict[str, Any],
    by: shared.By = None,
    as_of: UpTo = None,
    allow_mixed_rules: AllowMixedRules = False,
    root: shared.Root = None,
    format: shared.OutputFormat = Format.TABLE,
    output: shared.Output = None,
    verbatim: shared.Verbatim = False,
) -> None:
    """Count the organizations that entered and left in each year.

    Each row compares the year's last vintage with the last vintage before that year, and start + net = end.
    """
    shared.check_format_fits(output, format)
    table = bmfkit.births_and_exits(by, root=root, as_of=as_of, allow_mixed_rules=allow_mixed_rules, **filters)
    deliver(table, format, output, root, verbatim=verbatim)


@app.command()
@with_filters
def unify(
    filters: dict[str, Any],
    by: shared.By = None,
    force: shared.Force = False,
    as_of: UpTo = None,
    allow_mixed_rules: AllowMixedRules = False,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Also write the rows to a .csv, .parquet, .xlsx or .dta file.")
    ] = None,
    root: shared.Root = None,
    format: shared.OutputFormat = Format.TABLE,
    verbatim: shared.Verbatim = False,
) -> None:
    """Update the table of every EIN that any vintage lists.

    The command also prints the table of `bmfkit births-and-exits`. Filters do not affect the stored table. In the file
    that --output writes, they apply to each organization's newest record.
    """
    from bmfkit.query.output import save
    from bmfkit.timeline.unified import scan_unified
    from bmfkit.workspace.paths import Workspace

    workspace = Workspace.at(root)
    path = bmfkit.unify(root=root, as_of=as_of, force=force, allow_mixed_rules=allow_mixed_rules)
    # The call above has already warned of mixed rules.
    counts = bmfkit.births_and_exits(by, root=root, as_of=as_of, allow_mixed_rules=True, **filters)
    emit(counts, format, verbatim=verbatim)
    table = scan_unified(workspace, filters, as_of, allow_mixed_rules=True)
    statuses = table.select("is_active", "gap_count", "exit_reason").collect()
    say(f"{_summarize_statuses(statuses)}: {short(path)}")
    if output:
        save(table, output, workspace, verbatim=verbatim)
        say_written([(output, statuses.height)])


def _summarize_statuses(statuses: "pl.DataFrame") -> str:
    parts = [f"{statuses.height:,} EINs", f"{statuses['is_active'].sum():,} active"]
    exits = statuses["exit_reason"].drop_nulls().value_counts().sort("exit_reason")
    parts += [f"{count:,} {reason}" for reason, count in exits.rows()]
    parts.append(f"{(statuses['gap_count'] > 0).sum():,} with a gap")
    return ", ".join(parts)
