"""Commands that span months."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import bmfkit
from bmfkit.cli import options as shared
from bmfkit.cli.options import Format, tolerances, with_endpoints, with_filters
from bmfkit.cli.printing import emit, say, short
from bmfkit.cli.terminal import showing_progress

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
        Path | None, Option("--output", "-o", help="Write a workbook, or a .csv or .parquet file for each table.")
    ] = None,
    on: shared.On = None,
    sheet: shared.Sheet = None,
    columns: shared.Columns = None,
    root: shared.Root = None,
    verbatim: shared.Verbatim = False,
) -> None:
    """Show who was added, removed and changed."""
    from bmfkit.timeline.watching import unchecked

    result = bmfkit.diff(old, new, root=root, columns=columns, watch=watch, on=on, sheet=sheet, **filters)
    print(result)
    if output:
        say(f"Wrote {', '.join(map(str, result.export(output, verbatim=verbatim)))}")
    elif result.watched is not None:
        tables = {"Added": result.added, "Removed": result.removed, "Changed": result.changed}
        for title, table in (tables | {"Not checked": unchecked(result.watched)}).items():
            if table.height:
                print(f"\n{title}")
                emit(table, Format.TABLE)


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
def unify(
    force: shared.Force = False,
    allow_mixed_rules: Annotated[
        bool, Option("--allow-mixed-rules", help="Do not warn of vintages built under different rules.")
    ] = False,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Also write it to a .csv, .parquet or .xlsx file.")
    ] = None,
    root: shared.Root = None,
    format: shared.OutputFormat = Format.TABLE,
    verbatim: shared.Verbatim = False,
) -> None:
    """Update the table of every EIN ever seen.

    Prints births and exits by year.
    """
    from bmfkit.analysis.protection import check_output
    from bmfkit.parquet import scan_file
    from bmfkit.store.workspace import Workspace
    from bmfkit.tables.writing import write_table

    if output:
        check_output(Workspace.at(root), output)
    path = bmfkit.unify(root=root, force=force, allow_mixed_rules=allow_mixed_rules)
    emit(bmfkit.births_and_exits(root=root, allow_mixed_rules=allow_mixed_rules), format)
    flags = scan_file(path).select("is_active", "gap_count", "exit_reason").collect()
    active, with_gap = flags["is_active"].sum(), (flags["gap_count"] > 0).sum()
    reasons = flags["exit_reason"].drop_nulls().value_counts().sort("exit_reason").rows()
    gone = "".join(f"{count:,} {reason}, " for reason, count in reasons)
    say(f"{flags.height:,} EINs, {active:,} active, {gone}{with_gap:,} with a gap: {short(path)}")
    if output:
        write_table(scan_file(path), output, verbatim=verbatim)


@app.command()
@with_endpoints
def backfill(
    endpoints: dict[str, Any],
    start: Annotated[str | None, Option("--from", metavar="YYYY-MM", help="Default: the source's first month.")] = None,
    end: Annotated[str | None, Option("--to", metavar="YYYY-MM", help="Default: its last.")] = None,
    source: Annotated[str, Option(help="nccs, a folder of months, or workspace for the raw copies held.")] = "nccs",
    keep_all: Annotated[bool, Option("--keep-all", help="Also keep checkpoints, intermediate files and CSV.")] = False,
    outputs: shared.Outputs = None,
    dry_run: shared.DryRun = False,
    workers: Annotated[int | None, Option(help="How many months to prepare at once.")] = None,
    scheduler: Annotated[
        str | None, Option(metavar="tcp://...", help="A dask cluster that shares the root. Needs the extra cluster.")
    ] = None,
    root: shared.Root = None,
    sheet: shared.Sheet = None,
    column: shared.Headings = None,
    lookups: shared.Lookups = None,
    force: shared.Force = False,
    replace: shared.Replace = False,
    strict: shared.Strict = True,
    accept: shared.Accept = None,
    tolerance: shared.Tolerance = None,
) -> None:
    """Build the months that are missing or outdated. It can be resumed."""
    with showing_progress() as progress:
        table = bmfkit.backfill(
            start,
            end,
            source,
            root=root,
            keep_all=keep_all,
            outputs=outputs,
            dry_run=dry_run,
            force=force,
            replace=replace,
            sheet=sheet,
            columns=shared.headings(column),
            lookups=lookups,
            strict=strict,
            accept=accept,
            tolerances=tolerances(tolerance),
            workers=workers,
            scheduler=scheduler,
            endpoints=bmfkit.Endpoints(**endpoints),
            progress=progress,
        )
    say(", ".join(f"{months} {status}" for status, months in table["status"].value_counts().sort("status").rows()))
    if dry_run:
        say("Dry run: nothing was written.")
    if failed := table.filter(status="failed")["vintage"].to_list():
        raise bmfkit.DataError(f"These months failed, for the reasons above: {', '.join(failed)}")
