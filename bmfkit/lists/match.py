"""Finding the EIN of each name in a user's list."""

import datetime as dt
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

import polars as pl

from bmfkit.core.errors import UsageError, warn
from bmfkit.core.files import PathLike
from bmfkit.core.progress import Progress, reporting
from bmfkit.core.provenance import recorded
from bmfkit.core.wording import counted, listed
from bmfkit.formats.excel_writer import GRAY, GREEN, YELLOW, WorkbookExtras
from bmfkit.lists.destination import SHARED_COLUMNS, Destination, column_names, read_text_column
from bmfkit.lists.earlier_columns import (
    CHECK_COLUMNS,
    IDENTIFYING_COLUMNS,
    find_enriched_columns,
    find_stale_checks,
    has_been_matched,
)
from bmfkit.lists.edits import REJECTED
from bmfkit.lists.evidence import read_heading
from bmfkit.lists.review_sheets import find_replaceable, read_sheets
from bmfkit.lists.roles import MATCH, MATCHED_EIN
from bmfkit.lists.user_list import REVIEW_SHEET, ColumnRequest, FrameT, UserList, read_list
from bmfkit.matching.index import open_index
from bmfkit.matching.name_check import NAME_AGREES, SUGGESTED_EIN
from bmfkit.matching.score import MATCHED, NOT_FOUND, REVIEW, match_names
from bmfkit.query.load import scope_note
from bmfkit.query.records import VINTAGE_COLUMNS, months_searched, normalize_eins, records_in_order
from bmfkit.workspace import catalog
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import Workspace

#: The columns that describe a candidate, and their short names in the result.
CANDIDATE_COLUMNS = {
    "org_name_display": "name",
    "dba_name": "dba",
    "org_addr_street": "street",
    "org_addr_city": "city",
    "org_addr_state": "state",
}
REVIEW_COLUMNS = CANDIDATE_COLUMNS | {"org_addr_zip5": "zip", "exempt_organization_type": "type", "revenue": "revenue"}
CANDIDATE_EIN = "ein (to choose it, type it under bmf_ein)"
#: Every column that a review sheet can have.
REVIEW_HEADINGS = (
    "sheet",
    "row",
    "your_name",
    "your_street",
    "your_city",
    "your_state",
    "your_zip",
    "reason",
    "rank",
    "score",
    CANDIDATE_EIN,
    *REVIEW_COLUMNS.values(),
    "bmf_vintage",
)
COLORS = {MATCH: {MATCHED: GREEN, REVIEW: YELLOW, NOT_FOUND: GRAY, REJECTED: GRAY}}


@recorded
def match(
    frame: FrameT | PathLike | Mapping[str, Any] | Sequence[Mapping[str, Any]] | Sequence[str | None],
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
    progress: Progress | bool | None = None,
) -> FrameT:
    """Find the EIN of each name in your own table.

    Args:
        frame: A polars or pandas frame, a dict, a list of dicts, one name, a list of names, or the path of a CSV,
            xlsx, xls, ods or parquet file.
        name, street, city, state, zip: The columns that hold these. By default, bmfkit finds each one. Pass ""
            to use no column. Only the name is required, but an address breaks ties.
        vintage, as_of: The month to use, or a date on which the month was current. The default is the newest month
            that passed its checks.
        root: The workspace folder.
        last_known: Also find former names, and organizations that are no longer listed. `bmf_vintage` then says which
            month each record comes from.
        sheet, output, verbatim: As in `enrich`. A workbook also gets a sheet of the rows to review.
        progress: By default, a notebook or a terminal shows progress bars. False hides them, True also prints messages,
            and a `Progress` object receives the reports instead.

    Returns:
        The same kind of frame, or a polars DataFrame for other input. Your rows, their order and your columns stay.
        `bmf_match` is matched, review or not_found, and `bmf_ein` is filled only for a matched row. `bmf_candidates`
        lists up to five EINs, best first. `bmf_score` is the probability that the best candidate is right, and
        `bmf_reason` explains the decision. The best candidate's name and address follow. Matching a result again
        updates these columns where they stand, but keeps whatever you typed in `bmf_ein`, or cleared from it.
        A row whose match you cleared becomes rejected.

    Raises:
        UsageError: The name column is missing or ambiguous, or `output` is not allowed.
        DataError: The file cannot be read.
        NotFoundError: The workspace does not have the month.

    Example:
        >>> mine = pl.DataFrame({"Grantee": ["The First Church of Larkstead", "Nobody's Fund"], "State": "PA"})
        >>> bmfkit.match(mine).select("bmf_match", "bmf_ein", "bmf_reason").rows()
        [('matched', '07-0000003', 'same name, same state'), ('not_found', None, 'no name is close enough')]
    """
    workspace = Workspace.at(root)
    named = {"name": name, "street": street, "city": city, "state": state, "zip": zip}
    user_list = read_list(frame, ColumnRequest(named, keys=["name"]), sheet, workspace)
    destination = Destination.for_list(user_list, workspace, output, verbatim)
    manifest = catalog.select_vintage(workspace, vintage, as_of)
    with reporting(progress) as reporter:
        index = open_index(workspace, months_searched(workspace, manifest, last_known), reporter)
        matches = match_names(index, user_list.cells, reporter)
    missed = matches.filter(match=NOT_FOUND).height
    if missed and not manifest.scope.national:
        warn(f"{counted(missed, 'name was', 'names were')} not found in {manifest.vintage}.{scope_note(manifest)}")

    decided = _keep_edits(user_list, matches)
    added = _make_columns(workspace, manifest, decided, last_known)
    names = column_names(user_list.table)
    if not has_been_matched(names):  # bmf_match tells later runs which EINs a person typed, so enrich's must give way
        enriched = [read_text_column(user_list.table, name) for name in SHARED_COLUMNS if name in names]
        added = added.hstack([column.alias(f"{column.name}_bmf") for column in enriched])
    sheets = {}
    if destination.is_workbook:
        sheets[REVIEW_SHEET] = _make_review_sheet(workspace, manifest, user_list, decided, last_known)
    old_review_sheets = _find_old_review_sheets(user_list) if destination.copies_workbook(user_list) else []
    remark = f"Matched by bmfkit against the IRS's list of {manifest.vintage}, which covers {manifest.scope}."
    before_enrich = takewhile(lambda heading: heading != f"{MATCH}_bmf", names)
    replaced = [*added.columns, *(heading for heading in before_enrich if heading in SHARED_COLUMNS)]
    extras = WorkbookExtras(sheets, COLORS)
    stale = _find_stale_cells(workspace, manifest, user_list, decided, last_known)
    result: FrameT = destination.deliver(
        user_list, added, remark=remark, replaced=replaced, stale=stale, extras=extras, superseded=old_review_sheets
    )
    return result


def _keep_edits(user_list: UserList, matches: pl.DataFrame) -> pl.DataFrame:
    """Add each row's `ein`: the match, unless a person has typed over or cleared bmf_ein, which sets `is_edited`.

    A later run takes the EIN of a matched row for bmfkit's own. So an edited row is never matched: with a typed EIN
    it is under review, and with a cleared one it is rejected.
    """
    rows = matches.hstack(user_list.earlier_match.select("written", "current", "is_unattributed"))
    typed = pl.col("current")
    if MATCHED_EIN in column_names(user_list.table):  # the cell may hold a note, such as "ask Pat"
        cells = read_text_column(user_list.table, MATCHED_EIN).str.strip_chars().replace("", None)
        typed = typed.fill_null(cells)
    rows = rows.with_columns(typed=typed, found=pl.when(match=MATCHED).then(pl.col("candidates").list.first()))

    unexplained = rows.filter("is_unattributed", pl.col("found").ne_missing(pl.col("current")))["current"]
    if len(unexplained):
        raise UsageError(
            f"In {counted(len(unexplained), 'row')}, {MATCHED_EIN} is not the match for the name: "
            f"{listed(unexplained.to_list(), most=5)}. Without bmf_candidates, bmfkit cannot tell whether you typed "
            f"these EINs. To keep one, type {REVIEW} in {MATCH}. To match its row again, clear both cells."
        )

    is_edited = pl.col("written").ne_missing(pl.col("typed")) & ~pl.col("is_unattributed")
    has_match = pl.coalesce("written", "found").is_not_null()
    overruled = pl.when(pl.col("current").is_null()).then(pl.lit(REJECTED)).otherwise(pl.lit(REVIEW))
    edit = pl.when(pl.col("typed").is_null()).then(pl.lit("cleared")).otherwise(pl.lit("typed"))
    return rows.with_columns(
        is_edited=is_edited,
        ein=pl.when(is_edited).then("typed").otherwise("found"),
        match=pl.when(is_edited & has_match).then(overruled).otherwise("match"),
        reason=pl.when(is_edited).then(pl.format("kept as you {} it; {}", edit, "reason")).otherwise("reason"),
    )


def _find_stale_cells(
    workspace: Workspace, manifest: Manifest, user_list: UserList, matches: pl.DataFrame, last_known: bool
) -> dict[str, pl.Series]:
    """Map each column of `enrich` and `check` to a mask of the rows for which it describes an earlier match."""
    names = column_names(user_list.table)
    if not has_been_matched(names):
        return {}
    eins = normalize_eins(matches["ein"])
    has_changed = eins.ne_missing(matches["current"])
    if not (has_changed | matches["is_edited"]).any():
        return {}
    enriched = find_enriched_columns(workspace, manifest, user_list)
    own = [name for name in names if name not in enriched.values() and not name.startswith("bmf_")]
    if any(read_heading(name).says_ein for name in own):  # the other columns then describe the user's own EINs
        return {name: has_changed for name in (NAME_AGREES, SUGGESTED_EIN, *CHECK_COLUMNS) if name in names}

    # An EIN may have been typed or cleared before enrich and check ran, or after.
    is_outdated = has_changed
    if column := next((name for name in IDENTIFYING_COLUMNS if name in enriched), None):
        shown = read_text_column(user_list.table, enriched[column]).replace("", None)
        expected = records_in_order(workspace, manifest, eins, [column], last_known)[column]
        is_outdated = has_changed | (matches["is_edited"] & shown.is_not_null() & shown.ne_missing(expected))
    # Any EIN that was checked is wrong for a row that a person has left without one.
    decided = pl.select(pl.when(matches["is_edited"]).then(eins.fill_null("")).otherwise(eins)).to_series()
    checks = find_stale_checks(user_list, decided, has_changed)
    return dict.fromkeys(enriched.values(), is_outdated) | checks


def _make_columns(workspace: Workspace, manifest: Manifest, matches: pl.DataFrame, last_known: bool) -> pl.DataFrame:
    """Return the columns to add to the user's list."""
    best_eins = matches["candidates"].list.first()
    records = records_in_order(workspace, manifest, best_eins, list(CANDIDATE_COLUMNS), last_known)
    added = matches.select(
        pl.col("match", "ein", "score", "reason", "candidates").name.prefix("bmf_"),
        *(records[column].alias(f"bmf_candidate_{short}") for column, short in CANDIDATE_COLUMNS.items()),
    )
    return added.hstack(records.select(VINTAGE_COLUMNS)) if last_known else added


def _find_old_review_sheets(user_list: UserList) -> list[str]:
    """Return the review sheets of earlier matches on which the reviewer has added nothing, newest first."""
    tables = read_sheets(user_list.sheets[0].location.path, REVIEW_HEADINGS)
    sheets = {name: table for name, table in tables.items() if {CANDIDATE_EIN, "rank", "reason"} <= set(table.columns)}

    def has_notes(name: str) -> bool:
        # bmfkit gives every line a rank, and gives a reason only on the lines of rank 1.
        rank = read_text_column(sheets[name], "rank")
        is_note = rank.is_null() | ((rank != "1") & sheets[name]["reason"].is_not_null())
        return is_note.any()

    return find_replaceable(sheets, REVIEW_HEADINGS, has_notes)


def _make_review_sheet(
    workspace: Workspace, manifest: Manifest, user_list: UserList, matches: pl.DataFrame, last_known: bool
) -> pl.DataFrame:
    """Return a line for each candidate of each row that needs review."""
    locations = user_list.locate_rows().drop("label", strict=False)
    user_rows = locations.hstack(user_list.cells.select(pl.all().name.prefix("your_")))
    lines = user_rows.hstack(matches).filter(match=REVIEW, is_edited=False)
    lines = lines.with_columns(rank=pl.int_ranges(1, pl.col("scores").list.len() + 1))
    lines = lines.explode("rank", "candidates", "scores")
    records = records_in_order(workspace, manifest, lines["candidates"], list(REVIEW_COLUMNS), last_known)
    shown = [*REVIEW_COLUMNS, "bmf_vintage"] if last_known else list(REVIEW_COLUMNS)
    return lines.select(
        *user_rows.columns,
        pl.when(rank=1).then("reason"),
        "rank",
        pl.col("scores").alias("score"),
        pl.col("candidates").alias(CANDIDATE_EIN),
        *records.select(shown).rename(REVIEW_COLUMNS),
    )
