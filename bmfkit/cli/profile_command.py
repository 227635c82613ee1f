"""The `profile` command."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

import bmfkit
from bmfkit.cli import shared_options as shared
from bmfkit.cli.printing import say
from bmfkit.cli.shared_options import with_filters

app = typer.Typer()


@app.command()
@with_filters
def profile(
    filters: dict[str, Any],
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="Write an .html page with charts, or an .xlsx workbook, instead of printing."),
    ] = None,
    title: Annotated[str | None, Option(metavar="TEXT", help="Your own heading for the fact sheet.")] = None,
    vintage: shared.Vintage = None,
    as_of: shared.AsOf = None,
    root: shared.Root = None,
) -> None:
    """Describe a place's nonprofits in a fact sheet.

    For a page with charts and a map: bmfkit profile --state UT --output utah.html
    """
    sheet = bmfkit.profile(vintage, root=root, as_of=as_of, title=title, **filters)
    if output:
        say(f"Wrote {sheet.save(output)}: {sheet.title}, from vintage {sheet.vintage}.")
    else:
        print(sheet)
