"""Commands that span months."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import bmfkit
from bmfkit.cli import shared_options as shared
from bmfkit.cli.printing import deliver, emit, say, say_written, short
from bmfkit.cli.shared_options import Format, with_filters

app = typer.Typer()


@app.command()
@with_filters
def diff(
    filters: dict[str, Any],
    old: Annotated[str | None, Argument(help="Default: the release before NEW.")] = None,
    new: Annotated[str | None, Argument(help="Default: the newest.")] = None,
    watch: Annotated[
        Path | None, Option(metavar="FILE", help="A list or table of EINs. Their changes are printed.")
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Write a workbook, or a .csv, .parquet or .dta file for each table.")
    ] = None,
    on: shared.On = None,
    sheet: shared.Sheet = None,
    kind_of_change: Annotated[
        list[str] | None, Option(metavar="A,B", help="Of exemption, name, address, classification, filing and minor.")
    ] = None,
    by: shared.By = None,
    columns: shared.Columns = None,
    root: shared.Root = None,
    format: shared.OutputFormat = Format.TABLE,
    verbatim: shared.Verbatim = False,
) -> None:
    """Show who was added, removed and changed.

    It prints a summary, with the counts of --by, the changes of --kind-of-change, or all about a watch list. As CSV or
    JSON, it prints the counts of --by, or else every row.
    """
    from bmfkit.timeline.watch import unchecked

    result = bmfkit.diff(
        old,
        new,
        root=root,
        columns=columns,
        by=by,
        kind_of_change=kind_of_change,
        watch=watch,
        on=on,
        sheet=sheet,
        **filters,
    )
    written = result.export(output, verbatim=verbatim) if output else []
    if format != Format.TABLE and not output:
        emit(result.to_frame() if result.counts is None else result.counts, format, verbatim=verbatim)
        return
    print(result)
    tables = {} if result.counts is None else {"By group": result.counts}
    if result.watched is not None or (kind_of_change and not by):
        tables["Changed"] = result.changed.select("ein", "org_name_display", "dba_name", "kind", "field", "description")
    if result.watched is not None:
        tables |= {"Removed": result.removed, "Added": result.added, "Not checked": unchecked(result.watched)}
    for title, table in () if output else tables.items():
        if table.height:
            print(f"\n{title}")
            emit(table, Format.TABLE, caption=False)
    if output:
        say(f"Wrote {', '.join(map(str, written))}")


@app.command()
@with_filters
def panel(
    filters: dict[str, Any],
    by: Annotated[str, Option(metavar="year|tax_year", help="With tax_year, each return appears once.")] = "year",
    columns: shared.Columns = None,
    root: shared.Root = None,
    format: shared.OutputFormat = Format.CSV,
    output: shared.Output = None,
    verbatim: shared.Verbatim = False,
) -> None:
    """Give a row for each organization and year."""
    deliver(bmfkit.panel(by, root=root, columns=columns, **filters), format, output, root, verbatim=verbatim)


@app.command()
def history(
    ein: Annotated[str, Argument(help="In any spelling.")],
    root: shared.Root = None,
    format: shared.OutputFormat = Format.TABLE,
    verbatim: shared.Verbatim = False,
) -> None:
    """Show one organization's timeline."""
    table = bmfkit.history(ein, root=root)
    emit(table.fill_null("") if format == Format.TABLE else table, format, verbatim=verbatim)


@app.command()
@with_filters
def unify(
    filters: dict[str, Any],
    by: shared.By = None,
    force: shared.Force = False,
    allow_mixed_rules: Annotated[
        bool, Option("--allow-mixed-rules", help="Do not warn of vintages built under different rules.")
    ] = False,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Also write its rows to a .csv, .parquet, .xlsx or .dta file.")
    ] = None,
    root: shared.Root = None,
    format: shared.OutputFormat = Format.TABLE,
    verbatim: shared.Verbatim = False,
) -> None:
    """Update the table of every EIN ever seen.

    Prints births and exits by year. Filters apply to what is printed and written, not to the stored table.
    """
    from bmfkit.query.output import save
    from bmfkit.timeline.unified import scan_unified
    from bmfkit.workspace.paths import Workspace

    path = bmfkit.unify(root=root, force=force, allow_mixed_rules=allow_mixed_rules)
    emit(bmfkit.births_and_exits(by, root=root, allow_mixed_rules=True, **filters), format)
    table, _ = scan_unified(Workspace.at(root), filters)
    flags = table.select("is_active", "gap_count", "exit_reason").collect()
    active, with_gap = flags["is_active"].sum(), (flags["gap_count"] > 0).sum()
    reasons = flags["exit_reason"].drop_nulls().value_counts().sort("exit_reason").rows()
    gone = "".join(f"{count:,} {reason}, " for reason, count in reasons)
    say(f"{flags.height:,} EINs, {active:,} active, {gone}{with_gap:,} with a gap: {short(path)}")
    if output:
        save(table, output, Workspace.at(root), verbatim=verbatim)
        say_written([(output, flags.height)])
