"""Commands that build months and look after the workspace."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer
from typer import Argument, Option

import bmfkit
from bmfkit.cli import shared_options as shared
from bmfkit.cli.printing import emit, say, short
from bmfkit.cli.shared_options import Format, tolerances, with_endpoints
from bmfkit.core.errors import UsageError
from bmfkit.core.wording import counted, printable

if TYPE_CHECKING:
    import polars as pl

    from bmfkit.pipeline.run import RunResult
    from bmfkit.workspace.paths import DatasetName

app = typer.Typer()


#: The options that `run` and `backfill` share. They become the fields of `BuildOptions`.
with_build_options = shared.option_group(
    "build",
    {
        "dataset": shared.Datasets,
        "root": shared.Root,
        "sheet": shared.Sheet,
        "column": shared.Headings,
        "lookups": shared.Lookups,
        "outputs": shared.Outputs,
        "force": shared.Force,
        "dry_run": shared.DryRun,
        "strict": shared.Strict,
        "accept": shared.Accept,
        "tolerance": shared.Tolerance,
        "replace": shared.Replace,
        "publish": shared.Publish,
    },
)


def _build_arguments(build: dict[str, Any], endpoints: dict[str, Any]) -> dict[str, Any]:
    """Convert the shared options to the keyword arguments of `run` and `backfill`."""
    arguments = dict(build)
    arguments["columns"] = shared.headings(arguments.pop("column", None)) or None
    arguments["tolerances"] = tolerances(arguments.pop("tolerance", None)) or None
    return arguments | {"endpoints": bmfkit.Endpoints(**endpoints), "progress": True}


@app.command()
@with_endpoints
@with_build_options
def run(
    build: dict[str, Any],
    endpoints: dict[str, Any],
    vintage: Annotated[
        str | None, Argument(metavar="[YYYY-MM]", help="The month to build. Default: the IRS's current release.")
    ] = None,
    year: Annotated[int | None, Option(help="The year to build, in place of YYYY-MM.")] = None,
    month: Annotated[int | None, Option(help="The month to build, from 1 to 12. Give it with --year.")] = None,
    source: Annotated[
        list[str] | None,
        Option(
            help="Where to get the data: a file, a folder, an s3:// or https:// URL, `irs`, or `nccs` (the "
            "archive of the National Center for Charitable Statistics). May be repeated."
        ),
    ] = None,
    state: Annotated[
        list[str] | None,
        Option(metavar="WY,MT", help="Download only these states from the IRS, instead of the whole country."),
    ] = None,
    sample: Annotated[
        bool,
        Option("--sample", help="Build a small made-up sample in the workspace's sample/ folder. This works offline."),
    ] = False,
    from_checkpoint: Annotated[
        str | None,
        Option(metavar="STAGE", help="Reuse the checkpoints through this stage, and recompute the later stages."),
    ] = None,
    stop_after: Annotated[str | None, Option(metavar="STAGE", help="Stop after this stage.")] = None,
    force_stage: Annotated[
        list[str] | None, Option(metavar="STAGE", help="Recompute this stage even if it is up to date.")
    ] = None,
    checkpoints: Annotated[bool, Option(help="With --no-checkpoints, no checkpoint is reused or kept.")] = True,
    checkpoint_dir: shared.CheckpointDir = None,
) -> None:
    """Download, clean and check one month of data.

    A run saves the result of each stage as a checkpoint, and later runs reuse the checkpoints that are up to date.
    A STAGE is 01_raw, 02_identity, 03_classification, 04_activity, 05_temporal, 06_financial or 07_filing, with or
    without its number, or the name of one of your own transforms files. Tables that you pass with --lookups are saved
    in the workspace, and later runs use them too.
    """
    if vintage and (year or month):
        raise UsageError("Give the month either as YYYY-MM or with --year and --month.")
    result = bmfkit.run(
        vintage or year,
        month,
        source,
        state=state,
        sample=sample,
        from_checkpoint=from_checkpoint,
        stop_after=stop_after,
        force_stage=force_stage,
        checkpoints=checkpoints,
        checkpoint_dir=checkpoint_dir,
        **_build_arguments(build, endpoints),
    )
    for dataset_result in (result, *result.others.values()):
        _print_summary(dataset_result)
    if sample and result.status in ("built", "unchanged"):
        say(f"Try: bmfkit count --by state --root {short(result.root)}")


def _print_summary(result: "RunResult") -> None:
    if not result.report:
        say(f"Dry run of {result.label}: nothing was written.")
        return
    say("")
    for check in result.report.with_status("failed", "accepted", "warned"):
        say(f"{check.name} {check.status}: {check.seen}.")
    lines = result.report.reading["lines_read"] if result.report.reading else 0
    say(f"{result.label} {result.status}: {counted(lines, 'row')} in, {result.rows:,} out, in {result.seconds:.1f} s")
    main_outputs = ("processed_parquet", "processed_csv", "data_dictionary_csv", "quality_report_html")
    shown = [result.paths[name] for name in main_outputs if name in result.paths]
    for path in shown or result.paths.values():  # a run that stopped early has only checkpoints
        say(f"  {short(path)}")


@app.command()
@with_endpoints
@with_build_options
def backfill(
    build: dict[str, Any],
    endpoints: dict[str, Any],
    start: Annotated[
        str | None,
        Option("--from", metavar="YYYY-MM", help="The first month to build. Default: the earliest in the source."),
    ] = None,
    end: Annotated[
        str | None,
        Option("--to", metavar="YYYY-MM", help="The last month to build. Default: the latest in the source."),
    ] = None,
    source: Annotated[
        str,
        Option(
            help="Where to get the data: `nccs` (the NCCS archive), a folder with a file or subfolder for each "
            "month, or `workspace` to rebuild from the raw files that you already have."
        ),
    ] = "nccs",
    keep_all: Annotated[
        bool, Option("--keep-all", help="Also keep the CSV, the intermediate file and the checkpoints.")
    ] = False,
    workers: Annotated[int | None, Option(help="The number of months to process in parallel.")] = None,
    scheduler: Annotated[
        str | None,
        Option(
            metavar="tcp://...",
            help="The address of a Dask scheduler. Its workers need access to the workspace folder. "
            "Requires bmfkit[cluster].",
        ),
    ] = None,
) -> None:
    """Build every month in a range that is missing or outdated.

    If a backfill is interrupted, run it again to continue.
    """
    arguments = _build_arguments(build, endpoints)
    table = bmfkit.backfill(start, end, source, keep_all=keep_all, workers=workers, scheduler=scheduler, **arguments)
    say(", ".join(f"{months} {status}" for status, months in table["status"].value_counts().sort("status").rows()))
    if build.get("dry_run"):
        say("Dry run: nothing was written.")
    failures = table.filter(status="failed").select("dataset", "vintage").rows()
    if failed := [vintage if dataset == "bmf" else f"{dataset} {vintage}" for dataset, vintage in failures]:
        raise bmfkit.DataError(f"These months failed, for the reasons above: {', '.join(failed)}")


@app.command()
def status(
    vintage: shared.Vintage = None,
    dataset: shared.Dataset = "bmf",
    max_age: Annotated[
        int | None,
        Option(
            metavar="DAYS",
            help="Exit with status 1 if the data is more than this many days old, or if the last run failed.",
        ),
    ] = None,
    root: shared.Root = None,
    lookups: shared.Lookups = None,
    checkpoint_dir: shared.CheckpointDir = None,
    format: shared.OutputFormat = Format.TABLE,
) -> None:
    """Show which checkpoints are fresh, and why any are stale."""
    from bmfkit.workspace.paths import Workspace

    table = bmfkit.status(
        vintage, dataset=cast("DatasetName", dataset), root=root, lookups=lookups, checkpoint_dir=checkpoint_dir
    )
    emit(table.fill_null("") if format == Format.TABLE else table, format)
    if Workspace.at(root).published:
        say("A published workspace has no checkpoints. To see its vintages, use `bmfkit list`.")
    elif table.is_empty():
        say("Nothing has been built here. Run `bmfkit run`.")
    if max_age is not None and (problems := bmfkit.overdue(max_age, root)):
        raise bmfkit.DataError(" ".join(problems))


@app.command("list")
@with_endpoints
def list_vintages(
    endpoints: dict[str, Any],
    remote: Annotated[
        bool,
        Option(
            "--remote",
            help="List the months that you can download from the IRS and NCCS. "
            "Lists only the BMF unless you add --dataset.",
        ),
    ] = False,
    dataset: shared.Datasets = None,
    root: shared.Root = None,
    format: shared.OutputFormat = Format.TABLE,
) -> None:
    """List the vintages that have been built."""
    if remote:
        table = _list_remote(dataset or "bmf", root, bmfkit.Endpoints(**endpoints))
    else:
        table = bmfkit.vintages(root, dataset=cast("DatasetName", dataset or "all"))
    emit(table, format)
    if table.is_empty():
        say("No vintage has been built. Run `bmfkit run`.")
    elif not remote and (outdated := table.filter("is_outdated").height):
        say(
            f"{counted(outdated, 'vintage was', 'vintages were')} built with cleaning rules or lookup tables that "
            "have since changed. "
            "To rebuild, run `bmfkit backfill --source workspace`. Add --dry-run to see what changed."
        )


def _list_remote(dataset: str, root: str | None, endpoints: "bmfkit.Endpoints") -> "pl.DataFrame":
    import polars as pl

    from bmfkit.datasets.registry import datasets_named

    tables = {
        name: bmfkit.remote_vintages(root, endpoints, dataset=cast("DatasetName", name))
        for name in datasets_named(dataset)
    }
    if len(tables) == 1:
        return tables.popitem()[1]
    return pl.concat(table.with_columns(dataset=pl.lit(name)) for name, table in tables.items())


@app.command()
def log(
    last: Annotated[int, Option(min=1, help="The number of recent runs to show.")] = 20,
    phases: Annotated[bool, Option("--phases", help="Show each step of each run, with its timing.")] = False,
    root: shared.Root = None,
    format: shared.OutputFormat = Format.TABLE,
) -> None:
    """Show recent runs, including those that failed."""
    import polars as pl

    table = bmfkit.runs(root).tail(last)
    if phases:
        table = table.select("started_at", "vintage", "phases").explode("phases").unnest("phases")
    elif format == Format.TABLE:
        cause = pl.col("error").str.replace_all(r"\s+", " ").str.head(200).fill_null("")
        table = table.select("started_at", "dataset", "vintage", "status", "rows", "seconds", cause)
    emit(table.with_columns(pl.col("started_at").dt.strftime("%Y-%m-%dT%H:%M:%SZ")), format)


@app.command()
def validate(
    file: Annotated[list[Path], Argument(help="The raw or processed files to check, or a folder of them.")],
    sheet: shared.Sheet = None,
    column: shared.Headings = None,
    lookups: shared.Lookups = None,
    accept: shared.Accept = None,
    tolerance: shared.Tolerance = None,
    html: Annotated[Path | None, Option(help="Also write the report to this HTML file.")] = None,
    root: shared.Root = None,
    format: shared.OutputFormat = Format.TABLE,
) -> None:
    """Run the quality checks on a file without building it.

    The exit status is 1 if a check fails.
    """
    from bmfkit.core.files import write_text
    from bmfkit.formats.archive import list_files
    from bmfkit.query.output import check_page
    from bmfkit.workspace.paths import Workspace

    if html:
        html = check_page(Workspace.at(root), html, *list_files(file))
    report = bmfkit.validate(
        file,
        lookups=lookups,
        accept=accept or (),
        tolerances=tolerances(tolerance),
        sheet=sheet,
        columns=shared.headings(column),
        root=root,
    )
    if html:
        write_text(html, report.to_html())
    if format == Format.CSV:
        emit(report.to_frame(), format)
    else:
        print(json.dumps(report.to_dict(), indent=1) if format == Format.JSON else printable(report))
    raise typer.Exit(not report.passed)


@app.command()
def verify(
    vintage: shared.AnyVintage = None, root: shared.Root = None, format: shared.OutputFormat = Format.TABLE
) -> None:
    """Check that no file in the workspace is missing or changed.

    Each file is compared with the checksum that was recorded when it was stored. The exit status is 1 if any differs.
    """
    from bmfkit.workspace.paths import Workspace

    table = bmfkit.verify(vintage, root=root)
    faults = table.filter(table["status"].is_in(["missing", "changed"]))
    if format != Format.TABLE or faults.height:
        emit(faults if format == Format.TABLE else table, format)
    if faults.height and Workspace.at(root).published:
        raise bmfkit.DataError("Your cache is damaged. Clear it with `bmfkit prune --yes`, using the same --root.")
    if faults.height:
        raise bmfkit.DataError(
            f"{faults.height} of {table.height} files are missing or changed. Restore raw files from a backup. Rebuild "
            "the others with `bmfkit backfill --source workspace --force`, and set --from and --to to the "
            "affected month."
        )
    say(f"{table.filter(status='ok').height} files match. Pruned: {table.filter(status='pruned').height}.")
    for path in table.filter(status="absent")["path"]:
        say(f"{path} is missing, but no vintage was built from it.")


@app.command()
def prune(
    yes: shared.Yes = False,
    csv: Annotated[
        bool, Option("--csv", help="Also include the processed CSV. The Parquet file has the same data.")
    ] = False,
    vintage: shared.AnyVintage = None,
    root: shared.Root = None,
    checkpoint_dir: shared.CheckpointDir = None,
    format: shared.OutputFormat = Format.TABLE,
) -> None:
    """List or delete the files that can be rebuilt.

    The command covers the name indexes, checkpoints and intermediate files. It keeps a month's checkpoints and
    intermediate file if that month's raw files are missing or damaged. If --root is a URL, it covers your local cache.
    """
    _print_deletions(bmfkit.prune(vintage, root=root, checkpoint_dir=checkpoint_dir, yes=yes, csv=csv), format, yes)


@app.command()
def remove(
    vintage: Annotated[str, Argument(help="The vintage to remove, like 2026-04.")],
    dataset: shared.Dataset = "bmf",
    yes: shared.Yes = False,
    force: Annotated[
        bool,
        Option(
            "--force",
            help="Remove the vintage even if it cannot be rebuilt, because its raw files are missing or damaged.",
        ),
    ] = False,
    root: shared.Root = None,
    checkpoint_dir: shared.CheckpointDir = None,
    format: shared.OutputFormat = Format.TABLE,
) -> None:
    """List or delete one vintage's files, but keep its raw files.

    You can also remove a month that failed its checks, which takes it off the report site. To build the vintage again,
    use `bmfkit run YYYY-MM`.
    """
    name = cast("DatasetName", dataset)
    table = bmfkit.remove(vintage, dataset=name, root=root, checkpoint_dir=checkpoint_dir, yes=yes, force=force)
    _print_deletions(table, format, yes)


@app.command()
def preview(
    vintage: shared.Vintage = None,
    lookups: shared.Lookups = None,
    root: shared.Root = None,
    format: shared.OutputFormat = Format.TABLE,
) -> None:
    """Show what a rebuild would change.

    The command compares a stored vintage with the result of the current code, lookup tables and transforms. It does
    not change the workspace.
    """
    table = bmfkit.preview(vintage, lookups=lookups, root=root)
    if format != Format.TABLE:
        emit(table, format)
        return
    for column, change, rows, *examples in table.rows():
        print(f"{column}: {change}, in {counted(rows, 'row')}")
        for old, new, ein in zip(*examples, strict=True):
            print(printable(f"    {ein}  {'null' if old is None else old}  ->  {'null' if new is None else new}"))
    say("This was a preview: nothing was written." if table.height else "A rebuild would change no value.")


def _print_deletions(table: "pl.DataFrame", format: Format, yes: bool) -> None:
    emit(table, format)
    size = f"{counted(table.height, 'file')}, {sum(table['bytes']) / 1e6:,.1f} MB"
    say(f"Deleted {size}." if yes else f"{size}. Nothing was deleted. To delete these files, add --yes.")
