"""Adding the IRS's record to each row of a user's own table."""

import datetime as dt
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from bmfkit.core.arguments import as_list
from bmfkit.core.errors import warn
from bmfkit.core.files import PathLike
from bmfkit.core.wording import counted
from bmfkit.lists.headings import MATCH
from bmfkit.lists.user_list import ColumnRequest, UserList, check_destination, hand_back, read_list
from bmfkit.matching.name_check import AGREES, NAMED, SUGGESTED, likeness, name_checks
from bmfkit.query.fields import select
from bmfkit.query.geography import PLACE_COLUMNS
from bmfkit.query.load import scope_note
from bmfkit.query.records import DATES, records_beside
from bmfkit.workspace import catalog
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import Workspace

FOR_PEOPLE = (
    "org_name_display",
    "dba_name",
    "org_addr_city",
    "org_addr_state",
    "exempt_organization_type",
    "org_kind",
    "deductibility_code_definition",
    "ntee_code_definition",
    "ruling_date",
    "tax_period_ymd",
    "revenue_amount",
    "asset_amount",
)


def enrich(
    frame: Any,
    on: str | None = None,
    *,
    name: str | None = None,
    vintage: str | None = None,
    root: PathLike | None = None,
    as_of: str | dt.date | None = None,
    columns: str | Sequence[str] | None = None,
    last_known: bool = False,
    sheet: str | Sequence[str] | None = None,
    output: PathLike | None = None,
    verbatim: bool = False,
) -> Any:
    """Add the processed columns to a polars or pandas frame, and give back the same kind. A file gives polars.

    Rows, order and columns are kept, and an added column whose name is taken gets `_bmf` after it. `bmf_match` is
    matched, not_found or invalid_ein. With a name column, `bmf_name_agrees` says whether the name fits the EIN, and
    `bmf_suggested_ein` offers one that is a digit or a swap away and does fit.

    Args:
        frame: A frame, or the path of a CSV, xlsx or parquet file.
        on, name: The columns of the EIN and the name. With None, each is known by its heading. `name=""` uses none.
        vintage, as_of: The month to use, or the one in force on a date. With neither, the default.
        root: The workspace.
        columns: Those to add. With None, all; from a workbook to a workbook, the dozen that a person wants.
        last_known: An EIN that has left gets its last record, `bmf_match` last_known, and that record's `bmf_vintage`
            and `bmf_release_date`.
        sheet: A workbook's sheets to read. With None, each visible one that fits; if several, `bmf_sheet` names them.
        output: Also write the result here. A workbook written from a workbook is a copy of it, with the columns on the
            right. Those that an earlier run added to it are brought up to date.
        verbatim: In a CSV, put no apostrophe before text that looks like a formula.
    """
    workspace, target = Workspace.at(root), Path(output) if output else None
    given = read_list(frame, ColumnRequest({"ein": on, "name": name}), as_list(sheet))
    check_destination(given, target, workspace)
    manifest, earlier = catalog.select_vintage(workspace, vintage, as_of), {}
    if target and given.can_be_extended_as(target):
        table = catalog.scan_processed(workspace, manifest)
        earlier = given.added_before(MATCH, [*table.collect_schema(), *PLACE_COLUMNS, *DATES, AGREES, SUGGESTED])
        again = [name for name in earlier.values() if not name.startswith("bmf_")]
        columns = [*again, *(select(table, columns or FOR_PEOPLE).collect_schema() if columns or not again else ())]
        last_known = last_known or DATES[0] in earlier.values()
    added = _matches(workspace, manifest, given, columns, last_known)
    remark = f"Added by bmfkit from the IRS's list of {manifest.vintage}, which covers {manifest.scope}."
    return hand_back(given, added, target, workspace, remark=remark, verbatim=verbatim, earlier=earlier)


def _matches(
    workspace: Workspace, manifest: Manifest, given: UserList, columns: str | Sequence[str] | None, last_known: bool
) -> pl.DataFrame:
    rows = records_beside(workspace, manifest, given.eins, columns, last_known)
    doubts: list[pl.Series] = []
    if "name" in given.cells:
        listed = records_beside(workspace, manifest, given.eins, NAMED, last_known)
        names, table = given.cells["name"], catalog.scan_processed(workspace, manifest)
        doubts = name_checks(table, given.eins, names, likeness(names, listed)).get_columns()
    match = pl.coalesce(
        pl.when(pl.col("_ein").is_null()).then(pl.lit("invalid_ein")),
        pl.when(pl.col("bmf_vintage").is_null()).then(pl.lit("not_found")),
        pl.when(pl.col("bmf_vintage") == manifest.vintage).then(pl.lit("matched")),
        pl.lit("last_known"),
    )
    rows = rows.select(match.alias(MATCH), *doubts, *(DATES if last_known else []), pl.exclude("_ein", *DATES))
    if (missed := rows.filter(bmf_match="not_found").height) and not manifest.scope.national:
        warn(f"{counted(missed, 'row was', 'rows were')} not found in {manifest.vintage}.{scope_note(manifest)}")
    if (gone := rows.filter(bmf_match="last_known").height) and not manifest.scope.national:
        earlier = counted(gone, "organization is", "organizations are")
        warn(f"{earlier} known only from before {manifest.vintage}: closed, or now outside {manifest.scope}.")
    return rows
