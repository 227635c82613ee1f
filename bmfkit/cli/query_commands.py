"""The commands that query a built month."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import bmfkit
from bmfkit.cli import shared_options as shared
from bmfkit.cli.printing import deliver, emit, print_counts, print_csv, say, say_written
from bmfkit.cli.shared_options import Format, check_format_fits, pairs, with_filters
from bmfkit.core.errors import UsageError
from bmfkit.core.provenance import current_provenance
from bmfkit.core.wording import counted, printable

if TYPE_CHECKING:
    import polars as pl

app = typer.Typer()


@app.command()
@with_filters
def export(
    filters: dict[str, Any],
    file: Annotated[
        Path | None, Argument(help="A .csv, .parquet, .xlsx or .dta file. Default: CSV on standard output.")
    ] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="The same as FILE.")] = None,
    by_state: Annotated[bool, Option("--by-state", help="Write one file for each state, named like FILE_AK.")] = False,
    dataset: shared.Dataset = "bmf",
    columns: shared.Columns = None,
    sort: shared.Sort = None,
    limit: shared.Limit = None,
    vintage: shared.Vintage = None,
    as_of: shared.AsOf = None,
    root: shared.Root = None,
    format: shared.OutputFormat = Format.CSV,
    verbatim: shared.Verbatim = False,
) -> None:
    """Export the organizations that match the filters.

    For example, the 20 largest hospitals: bmfkit export --subsector HOS --sort revenue --limit 20 --format table
    """
    from bmfkit.query.load import BRIEF_COLUMNS, dataset_name

    if file and output and file != output:
        raise UsageError(f"You named two files to write, {file} and --output {output}. Give only one.")
    target = file or output
    if by_state and not target:
        raise UsageError(
            "--by-state writes one file for each state, so it needs a name for the files, like states/bmf.csv."
        )
    check_format_fits(target, format, default=Format.CSV)
    if format == Format.TABLE and not columns and dataset_name(dataset) == "bmf":
        columns = BRIEF_COLUMNS

    query: dict[str, Any] = {"root": root, "dataset": dataset, "as_of": as_of, "sort": sort, "limit": limit, **filters}
    if target:
        written = bmfkit.export(target, vintage, columns=columns, by_state=by_state, verbatim=verbatim, **query)
        say_written(written.rows())
        if written.is_empty():
            say("No rows match the filters, so no files were written.")
    elif format == Format.CSV:
        print_csv(bmfkit.scan(vintage, columns=columns, **query), verbatim=verbatim)
    else:
        emit(bmfkit.load(vintage, columns=columns, **query), format)


@app.command()
@with_filters
def count(
    filters: dict[str, Any],
    by: shared.By = None,
    sort: shared.Sort = None,
    limit: shared.Limit = None,
    vintage: shared.Vintage = None,
    as_of: shared.AsOf = None,
    root: shared.Root = None,
    format: shared.OutputFormat = Format.TABLE,
    output: shared.Output = None,
    verbatim: shared.Verbatim = False,
) -> None:
    """Count organizations and total their amounts, by group.

    For example: bmfkit count --by size --state WY. For a trend over every month: bmfkit count --by vintage
    """
    check_format_fits(output, format)
    table = bmfkit.count(by, vintage, root=root, as_of=as_of, sort=sort, limit=limit, **filters)
    if output or format != Format.TABLE:
        deliver(table, format, output, root, verbatim=verbatim)
    else:
        print_counts(table)


@app.command()
@with_filters
def search(
    filters: dict[str, Any],
    text: Annotated[
        list[str], Argument(help="The name to look for. The words can be in any order, and a small typo is allowed.")
    ],
    limit: Annotated[int, Option(help="The maximum number of organizations to list.")] = 10,
    columns: shared.Columns = None,
    last_known: shared.LastKnown = False,
    vintage: shared.Vintage = None,
    as_of: shared.AsOf = None,
    root: shared.Root = None,
    format: shared.OutputFormat = Format.TABLE,
    output: shared.Output = None,
    verbatim: shared.Verbatim = False,
) -> None:
    """Find organizations by name."""
    check_format_fits(output, format)
    table = bmfkit.search(
        " ".join(text),
        limit=limit,
        vintage=vintage,
        root=root,
        as_of=as_of,
        columns=columns,
        last_known=last_known,
        progress=True,
        **filters,
    )
    deliver(table, format, output, root, verbatim=verbatim)


@app.command()
def show(
    ein: Annotated[str, Argument(help="The organization's EIN, with or without the hyphen.")],
    lineage: Annotated[
        bool,
        Option(
            "--lineage",
            help="Show where each value came from: its source file, raw field, transform and lookup tables.",
        ),
    ] = False,
    last_known: shared.LastKnown = False,
    vintage: shared.Vintage = None,
    as_of: shared.AsOf = None,
    root: shared.Root = None,
) -> None:
    """Print one organization, with its parent or chapters."""
    print(printable(bmfkit.show(ein, vintage, root=root, as_of=as_of, last_known=last_known)))
    if lineage:
        _print_lineage(bmfkit.explain(ein, vintage, root=root, as_of=as_of, last_known=last_known))


def _print_lineage(lineage: "pl.DataFrame") -> None:
    lines = [f"\nRead from {lineage['source_file'][0]}"]
    for (transform,), rows in lineage.group_by("transform", maintain_order=True):
        lines.append(f"\n{transform}")
        for row in rows.iter_rows(named=True):
            source = f"from {row['raw_fields']} = {row['raw_values'] or 'null'}"
            if row["lookup_tables"]:
                source += f"; lookups: {row['lookup_tables']}"
            lines.append(f"  {row['column']} = {row['value'] or 'null'}")
            lines.append(f"      {source}")
    print(printable("\n".join(lines)))


@app.command()
def cohort(
    spec: Annotated[Path, Argument(help="A TOML file that describes the cohort. See docs/analyst/cohorts-and-sql.md.")],
    output: Annotated[
        Path | None, Option("--output", "-o", help="The file to write. Default: SPEC_cohort.csv, beside the spec.")
    ] = None,
    root: shared.Root = None,
    verbatim: shared.Verbatim = False,
) -> None:
    """Select organizations for a study, using criteria in a TOML file."""
    from bmfkit.query.cohort import build_cohort, steps_path

    target = output or spec.with_name(f"{spec.stem}_cohort.csv")
    rows, steps = build_cohort(spec, root, target, verbatim)
    emit(steps, Format.TABLE)
    say(f"Wrote {counted(rows.height, 'row')} to {target}, and the steps to {steps_path(target)}")


@app.command()
def sql(
    query: Annotated[str, Argument(help="A DuckDB query, or - to read the query from standard input.")],
    param: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="Set the query parameter $NAME. May be repeated.")
    ] = None,
    vintage: shared.Vintage = None,
    root: shared.Root = None,
    format: shared.OutputFormat = Format.TABLE,
    output: shared.Output = None,
    verbatim: shared.Verbatim = False,
) -> None:
    """Query the workspace with SQL.

    The views are bmf, bmf_all, pub78, revocations, unified, vintages, runs, and each lookup table by its name.
    Short names such as county, size and age work as columns.
    """
    from bmfkit.timeline.sql import files_named_in

    check_format_fits(output, format)
    text = sys.stdin.read() if query == "-" else query
    current_provenance().arguments["query"] = text
    values = pairs(param, "--param")
    table = bmfkit.sql(text, values or None, vintage=vintage, root=root)
    deliver(table, format, output, root, *files_named_in(text, values), verbatim=verbatim)


@app.command()
def dictionary(
    text: Annotated[str | None, Argument(help="List only the columns that mention this text.")] = None,
    vintage: shared.Vintage = None,
    root: shared.Root = None,
    format: shared.OutputFormat = Format.TABLE,
) -> None:
    """Describe the columns."""
    table = bmfkit.dictionary(text, vintage=vintage, root=root)
    emit(table.select("name", "type", "description") if format == Format.TABLE else table, format)


@app.command()
def citation(
    vintage: shared.Vintage = None, as_of: shared.AsOf = None, dataset: shared.Dataset = "bmf", root: shared.Root = None
) -> None:
    """Print a citation of the data, with the required credits."""
    query: dict[str, Any] = {"root": root, "dataset": dataset, "as_of": as_of}
    print(bmfkit.citation(vintage, **query))


@app.command()
def lookups(
    name: Annotated[str | None, Argument(help="The table to print. Default: list the tables' names.")] = None,
    export: Annotated[
        Path | None, Option(metavar="FILE.xlsx", help="Write the tables that you can change to a workbook.")
    ] = None,
    lookups: shared.Lookups = None,
    root: shared.Root = None,
    format: shared.OutputFormat = Format.TABLE,
    verbatim: shared.Verbatim = False,
) -> None:
    """Show or export the code tables and word lists."""
    import polars as pl

    from bmfkit.lookups import NAMES

    if export:
        if name or format != Format.TABLE:
            raise UsageError("--export writes every table that you can change, so it takes no NAME or --format.")
        bmfkit.export_lookups(export, lookups, root=root)
        say(f"{export} has the tables that you can change. Edit it, then run with --lookups {export}.")
    elif name:
        emit(bmfkit.lookup(name, lookups, root=root), format, verbatim=verbatim)
    elif lookups:
        raise UsageError("--lookups overrides the contents of tables, so it needs a table's NAME or --export.")
    elif format == Format.TABLE:
        print("\n".join(NAMES))
    else:
        emit(pl.DataFrame({"name": NAMES}), format)
