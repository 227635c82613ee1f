"""Adding the IRS's record to each row of a user's list."""

import datetime as dt
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import polars as pl

from bmfkit.core.errors import warn
from bmfkit.core.files import PathLike
from bmfkit.core.provenance import recorded
from bmfkit.core.wording import counted
from bmfkit.lists.destination import Destination
from bmfkit.lists.earlier_columns import WORKBOOK_COLUMNS, find_enriched_columns, find_stale_checks
from bmfkit.lists.roles import MATCH
from bmfkit.lists.user_list import ColumnRequest, FrameT, UserList, read_list
from bmfkit.matching.name_check import NAME_COLUMNS, check_names, measure_similarity
from bmfkit.query.fields import select
from bmfkit.query.load import scope_note
from bmfkit.query.records import VINTAGE_COLUMNS, records_in_order
from bmfkit.transforms.text import first_true
from bmfkit.workspace import catalog
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import Workspace


@recorded
def enrich(
    frame: FrameT | PathLike | Mapping[str, Any] | Sequence[Mapping[str, Any]],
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
) -> FrameT:
    """Add the IRS's record to each row of your own table, by EIN.

    Args:
        frame: A polars or pandas frame, a dict, a list of dicts, or the path of a CSV, xlsx, xls, ods or parquet file.
        on, name: The columns that hold the EIN and the name. By default, bmfkit finds each one. The name is
            optional, and is used to catch mistyped EINs. Pass `name=""` to use no name column.
        vintage, as_of: The month to use, or a date on which the month was current. The default is the newest month
            that passed its checks.
        root: The workspace folder.
        columns: The columns to add. The default is all of them, or a dozen when a workbook is written to a workbook.
        last_known: Give an organization that is no longer listed its last record. `bmf_match` is then last_known, and
            `bmf_vintage` and `bmf_release_date` date each record.
        sheet: The sheets to read from a workbook. The default is every visible sheet that has the required column.
            If several sheets are read, `bmf_sheet` says which one each row came from.
        output: Also write the result to this file. A workbook that is written from a workbook is a copy of it, with
            the new columns on the right. An existing file is kept under a dated name.
        verbatim: In a CSV file, do not put an apostrophe before text that looks like a formula.

    Returns:
        The same kind of frame, or a polars DataFrame for other input. Your rows, their order and your columns stay, and
        an added column whose name is taken gets the suffix `_bmf`. `bmf_match` is matched, not_found or invalid_ein.
        With a name column, `bmf_name_agrees` says whether the name fits the EIN, and `bmf_suggested_ein` offers an
        EIN that is one typo away and fits the name better. Enriching a result again updates the added columns where
        they stand.

    Raises:
        UsageError: The EIN column is missing or ambiguous, a column is unknown, or `output` is not allowed.
        DataError: The file cannot be read.
        NotFoundError: The workspace does not have the month.

    Example:
        >>> mine = pl.DataFrame({"EIN": ["07-0000002", "pending"], "Grant": [5000, 250]})
        >>> bmfkit.enrich(mine, columns="org_addr_state").rows()
        [('07-0000002', 5000, 'matched', 'NM'), ('pending', 250, 'invalid_ein', None)]
    """
    workspace = Workspace.at(root)
    user_list = read_list(frame, ColumnRequest({"ein": on, "name": name}), sheet, workspace)
    destination = Destination.for_list(user_list, workspace, output, verbatim)
    manifest = catalog.select_vintage(workspace, vintage, as_of)
    bmf = catalog.scan_processed(workspace, manifest)
    earlier = find_enriched_columns(workspace, manifest, user_list)
    is_copy = destination.copies_workbook(user_list)
    columns = _choose_columns(bmf, manifest, columns, earlier, is_copy=is_copy)
    last_known = last_known or "bmf_vintage" in earlier
    added = _make_columns(workspace, manifest, user_list, columns, last_known)
    _warn_about_scope(manifest, added[MATCH])
    remark = f"Added by bmfkit from the IRS's list of {manifest.vintage}, which covers {manifest.scope}."
    added = added.rename(earlier, strict=False)
    stale = find_stale_checks(user_list, user_list.eins)
    result: FrameT = destination.deliver(user_list, added, remark=remark, replaced=list(earlier.values()), stale=stale)
    return result


def _choose_columns(
    bmf: pl.LazyFrame,
    manifest: Manifest,
    requested: str | Sequence[str] | None,
    earlier: Collection[str],
    *,
    is_copy: bool,
) -> list[str]:
    """Return the requested or default columns, plus those of an earlier run, so that none is left out of date."""
    to_update = [name for name in earlier if not name.startswith("bmf_")]
    if is_copy and not requested:
        return to_update or list(WORKBOOK_COLUMNS)
    return [*select(bmf, requested, manifest).collect_schema(), *to_update]


def _make_columns(
    workspace: Workspace, manifest: Manifest, user_list: UserList, columns: str | Sequence[str] | None, last_known: bool
) -> pl.DataFrame:
    """Return the columns to add to the user's list."""
    records = records_in_order(workspace, manifest, user_list.eins, columns, last_known)
    outcomes = {
        "invalid_ein": pl.col("_ein").is_null(),
        "not_found": pl.col("bmf_vintage").is_null(),
        "matched": pl.col("bmf_vintage") == manifest.vintage,
    }
    added = records.select(first_true(outcomes, default="last_known").alias(MATCH))
    if "name" in user_list.cells:
        names = user_list.cells["name"]
        listed_names = records_in_order(workspace, manifest, user_list.eins, NAME_COLUMNS, last_known)
        bmf = catalog.scan_processed(workspace, manifest)
        added = added.hstack(check_names(bmf, user_list.eins, names, measure_similarity(names, listed_names)))
    if last_known:
        added = added.hstack(records.select(VINTAGE_COLUMNS))
    return added.hstack(records.drop("_ein", *VINTAGE_COLUMNS).get_columns())


def _warn_about_scope(manifest: Manifest, outcomes: pl.Series) -> None:
    """Warn that an organization missing from a vintage of only some states may just be in another state."""
    if manifest.scope.national:
        return
    if missed := int((outcomes == "not_found").sum()):
        warn(f"{counted(missed, 'row was', 'rows were')} not found in {manifest.vintage}.{scope_note(manifest)}")
    if departed := int((outcomes == "last_known").sum()):
        subject = counted(departed, "organization is", "organizations are")
        warn(
            f"{subject} listed only before {manifest.vintage}. That month covers only {manifest.scope}, "
            "so an organization that seems to have closed may have moved to another state."
        )
