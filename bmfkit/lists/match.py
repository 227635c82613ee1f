"""Finding the EINs of a list of names."""

import datetime as dt
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from bmfkit.core.arguments import as_list
from bmfkit.core.errors import warn
from bmfkit.core.files import PathLike
from bmfkit.core.progress import Progress
from bmfkit.core.wording import counted
from bmfkit.formats.excel_writer import GREEN, GREY, YELLOW, WorkbookExtras
from bmfkit.lists.headings import MATCH, MATCHED_EIN
from bmfkit.lists.user_list import REVIEW_SHEET, ColumnRequest, UserList, check_destination, hand_back, read_list
from bmfkit.matching.index import index_of
from bmfkit.matching.score import MATCHED, NOT_FOUND, REVIEW, matches
from bmfkit.query.load import scope_note
from bmfkit.query.records import DATES, months_searched, records_beside
from bmfkit.workspace import catalog
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import Workspace

SHOWN = {
    "org_name_display": "name",
    "dba_name": "dba",
    "org_addr_street": "street",
    "org_addr_city": "city",
    "org_addr_state": "state",
}
COLOURS = {MATCH: {MATCHED: GREEN, REVIEW: YELLOW, NOT_FOUND: GREY}}


def match(
    frame: Any,
    name: str | None = None,
    *,
    street: str | None = None,
    city: str | None = None,
    state: str | None = None,
    zip: str | None = None,
    vintage: str | None = None,
    as_of: str | dt.date | None = None,
    root: PathLike | None = None,
    last_known: bool = False,
    sheet: str | Sequence[str] | None = None,
    output: PathLike | None = None,
    verbatim: bool = False,
    progress: Progress | None = None,
) -> Any:
    """Find the EIN of each name in a polars or pandas frame, and give back the same kind. A file gives polars.

    Rows, order and columns are kept. `bmf_match` is matched, review or not_found, and `bmf_ein` is filled only when
    matched. `bmf_score` is the chance, from 0 to 1, that the best of `bmf_candidates` is right, and `bmf_reason` says
    why. That candidate's name and place follow.

    Args:
        frame: A frame, or the path of a CSV, xlsx or parquet file.
        name, street, city, state, zip: The columns that hold these. With None, each is known by its heading, and with
            "" it is not used. Only the name is needed.
        vintage, as_of: The month to use, or the one in force on a date. With neither, the default.
        root: The workspace.
        last_known: Also find former names, and organizations that have left. `bmf_vintage` then dates each record.
        sheet, output, verbatim: As in `enrich`. A workbook also gets a sheet of the rows to review.
        progress: Is told of the indexing and the matching.
    """
    workspace, target, progress = Workspace.at(root), Path(output) if output else None, progress or Progress()
    named = {"name": name, "street": street, "city": city, "state": state, "zip": zip}
    given = read_list(frame, ColumnRequest(named, keys=["name"]), as_list(sheet))
    check_destination(given, target, workspace)
    manifest = catalog.select_vintage(workspace, vintage, as_of)
    index = index_of(workspace, months_searched(workspace, manifest, last_known), progress)
    found = matches(index, given.cells, progress)
    if (missed := found.filter(match=NOT_FOUND).height) and not manifest.scope.national:
        warn(f"{counted(missed, 'name was', 'names were')} not found in {manifest.vintage}.{scope_note(manifest)}")

    best = found["candidates"].list.first()
    records = records_beside(workspace, manifest, best, list(SHOWN), last_known)
    added = found.select(
        pl.col("match").alias(MATCH),
        pl.when(match=MATCHED).then(best).alias(MATCHED_EIN),
        pl.col("score", "reason", "candidates").name.prefix("bmf_"),
        *(records[column].alias(f"bmf_candidate_{short}") for column, short in SHOWN.items()),
        *(records[column] for column in DATES if last_known),
    )
    is_workbook = target and target.suffix.lower() == ".xlsx"
    sheets = {REVIEW_SHEET: _to_review(workspace, manifest, given, found, last_known)} if is_workbook else {}
    remark = f"Matched by bmfkit against the IRS's list of {manifest.vintage}, which covers {manifest.scope}."
    return hand_back(
        given, added, target, workspace, remark=remark, verbatim=verbatim, extras=WorkbookExtras(sheets, COLOURS)
    )


def _to_review(
    workspace: Workspace, manifest: Manifest, given: UserList, found: pl.DataFrame, last_known: bool
) -> pl.DataFrame:
    """A line for each candidate of each row that needs a person."""
    rows = given.places().drop("label", strict=False).hstack(given.cells.select(pl.all().name.prefix("your_")))
    rows = rows.hstack(found).filter(match=REVIEW)
    rows = rows.with_columns(rank=pl.int_ranges(1, pl.col("scores").list.len() + 1)).explode(
        "rank", "candidates", "scores"
    )
    columns = SHOWN | {"org_addr_zip5": "zip", "exempt_organization_type": "type", "revenue": "revenue"}
    records = records_beside(workspace, manifest, rows["candidates"], list(columns), last_known)
    return rows.select(
        pl.exclude(*found.columns, "rank"),
        pl.when(rank=1).then("reason"),
        "rank",
        pl.col("scores").alias("score"),
        pl.col("candidates").alias("ein (to choose it, type it under bmf_ein)"),
        *records.select(*columns, *(DATES[:1] if last_known else ())).rename(columns),
    )
