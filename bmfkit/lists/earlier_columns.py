"""Recognizing the columns that an earlier run added to a user's list, and the cells in them that are out of date."""

from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise

import polars as pl

from bmfkit.core.errors import note
from bmfkit.core.wording import listed
from bmfkit.formats.cells import column_as_text
from bmfkit.lists.destination import SHARED_COLUMNS, column_names, original_name, read_text_column
from bmfkit.lists.roles import MATCH, MATCHED_EIN, STANDING
from bmfkit.lists.user_list import UserList
from bmfkit.matching.name_check import NAME_AGREES, SUGGESTED_EIN
from bmfkit.query.fields import UNSTORED
from bmfkit.query.records import normalize_eins, records_in_order
from bmfkit.workspace import catalog
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import BMF, Workspace

#: The default columns for a copy of the user's workbook, where the full table would be too wide to read.
WORKBOOK_COLUMNS = (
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
#: How many of the newest months are searched for the values in a column that an earlier run may have added.
MONTHS_COMPARED = 13
#: The columns of `enrich` that show which organization a row was about.
IDENTIFYING_COLUMNS = ("ein", "org_name_display", "org_name_raw")
CHECKED_EIN = "bmf_checked_ein"
CHECK_COLUMNS = (
    STANDING,
    "bmf_reasons",
    "bmf_explanation",
    "bmf_grantee_class",
    "bmf_foundation_giving",
    "bmf_daf_giving",
    "bmf_revocation_due",
    CHECKED_EIN,
    "bmf_checked_name",
    "bmf_previous_standing",
    "bmf_previous_class",
)


def has_been_matched(names: Collection[str]) -> bool:
    """Return whether a table with these headings has columns that only `match` adds."""
    if (MATCH, MATCHED_EIN) in pairwise(names):  # a bmf_ein that gathers the EINs of several sheets stands elsewhere
        return True
    return any(name in names for name in ("bmf_score", "bmf_reason", "bmf_candidates", "bmf_candidate_name"))


def find_stale_checks(
    user_list: UserList, eins: pl.Series, has_changed: pl.Series | bool = False
) -> dict[str, pl.Series]:
    """Map each column of `check` to a mask of the rows that have changed, or that were checked under another EIN."""
    names = column_names(user_list.table)
    checked = pl.repeat(None, len(eins), dtype=pl.String, eager=True)
    if CHECKED_EIN in names:
        checked = normalize_eins(read_text_column(user_list.table, CHECKED_EIN))
    is_stale = (checked != eins).fill_null(False) | has_changed
    return {name: is_stale for name in CHECK_COLUMNS if name in names}


def find_stale_records(workspace: Workspace, user_list: UserList) -> dict[str, pl.Series]:
    """Map each column of `enrich` to a mask of the rows whose EIN has been changed since `enrich` ran."""
    names = column_names(user_list.table)
    outcome_column = _enrich_outcome(names)
    manifest = catalog.in_force(workspace, BMF) if outcome_column in names else None
    if not manifest:
        return {}
    enriched = find_enriched_columns(workspace, manifest, user_list)
    eins = user_list.eins
    outcome = read_text_column(user_list.table, outcome_column)
    is_stale = ((outcome == "invalid_ein") & eins.is_not_null()) | ((outcome == "matched") & eins.is_null())
    if (outcome == "not_found").any():
        records = records_in_order(workspace, manifest, eins, ["org_name_raw"], last_known=False)
        is_stale |= (outcome == "not_found") & records["bmf_vintage"].is_not_null()
    is_stale |= _describes_another_ein(workspace, user_list, enriched)
    return dict.fromkeys(enriched.values(), is_stale.fill_null(False))


def _describes_another_ein(workspace: Workspace, user_list: UserList, enriched: Mapping[str, str]) -> pl.Series:
    """Mark the rows whose added cells fit another organization's record, and no recent record of the row's own EIN.

    Several months are searched, because an organization that has been renamed since is still the same organization.
    """
    rows = pl.DataFrame({"row_ein": user_list.eins}).with_row_index("row")
    columns = [name for name in (*IDENTIFYING_COLUMNS, "dba_name", "org_addr_city") if name in enriched]
    if "ein" in columns:
        return normalize_eins(read_text_column(user_list.table, enriched["ein"])) != user_list.eins
    if not columns:
        return pl.repeat(False, rows.height, eager=True)
    cells = [read_text_column(user_list.table, enriched[name]).replace("", None).alias(name) for name in columns]
    unexplained = rows.hstack(cells).drop_nulls(columns[0]).with_columns(fits_another=False)
    for manifest in catalog.built(workspace)[::-1][:MONTHS_COMPARED]:
        if unexplained.is_empty():
            break
        bmf = catalog.scan_processed(workspace, manifest).select("ein", *columns)
        listings = bmf.filter(pl.col(columns[0]).is_in(unexplained[columns[0]].implode())).collect()
        own_keys = ["row_ein", *columns]
        unexplained = unexplained.join(listings.rename({"ein": "row_ein"}), own_keys, "anti", nulls_equal=True)
        fitting = unexplained.join(listings, columns, "semi", nulls_equal=True)["row"]
        unexplained = unexplained.with_columns(pl.col("fits_another") | pl.col("row").is_in(fitting.implode()))
    return rows["row"].is_in(unexplained.filter("fits_another")["row"].implode())


def _enrich_outcome(names: Collection[str]) -> str:
    """Return the heading that the outcome of `enrich` has, or would have, in a table with these headings."""
    return f"{MATCH}_bmf" if has_been_matched(names) else MATCH


def find_enriched_columns(workspace: Workspace, manifest: Manifest, user_list: UserList) -> dict[str, str]:
    """Map each column that an earlier `enrich` added to its heading in the table.

    A heading that starts with bmf_ is bmfkit's wherever it is. Any other, such as county_name, may be the user's. It
    counts only to the right of bmf_match, and only if it has the suffix _bmf, is part of a nearly complete
    default set of columns, or holds the IRS's values.
    """
    names = column_names(user_list.table)
    earlier = {name: name for name in (NAME_AGREES, SUGGESTED_EIN) if name in names}
    outcome = _enrich_outcome(names)
    if MATCH not in names or outcome not in names:
        return earlier
    after_match = names if outcome == MATCH else names[names.index(outcome) :]
    earlier |= {original_name(heading): heading for heading in after_match if original_name(heading) in SHARED_COLUMNS}

    stored = catalog.scan_processed(workspace, manifest).collect_schema().names()
    addable = {*stored, *UNSTORED}
    following = sorted(names[names.index(MATCH) :], key=len)  # of x and x_bmf, the longer heading is bmfkit's
    found = {original_name(heading): heading for heading in following if original_name(heading) in addable}
    if found.get("ein") == "ein" and _find_ein_source(user_list, names) == "ein":
        del found["ein"]
    doubtful = [name for name, heading in found.items() if name == heading]
    for default in (stored, WORKBOOK_COLUMNS):
        if len(found.keys() & default) > 0.75 * len(default):
            doubtful = [name for name in doubtful if name not in default]
    own = []
    if doubtful:
        subjects = _find_subjects(workspace, manifest, user_list, found)
        has_outcome = read_text_column(user_list.table, outcome).replace("", None).is_not_null()
        subjects = subjects.with_columns(has_outcome=has_outcome.gather(subjects["row"]))
        own = _find_own_values(workspace, user_list, subjects, doubtful, last_known="bmf_vintage" in earlier)
    if own:
        note(f"Left {listed(own)} unchanged. The values differ from the IRS records, so they may be your own.")
    return earlier | {name: heading for name, heading in found.items() if name not in own}


def _find_ein_source(user_list: UserList, names: Sequence[str]) -> str | None:
    """Return the column that the EINs were read from, which must never be overwritten."""
    cells = user_list.column("ein")
    return next((name for name in names if read_text_column(user_list.table, name).equals(cells)), None)


def _find_subjects(
    workspace: Workspace, manifest: Manifest, user_list: UserList, found: Mapping[str, str]
) -> pl.DataFrame:
    """Return each `row` with any `ein` that its added cells may describe, because its EIN may have been edited since.

    That is the row's own EIN, and the EIN of each listed organization that the added cells name instead.
    """
    subjects = pl.DataFrame({"ein": user_list.eins}).with_row_index("row")
    column = next((name for name in IDENTIFYING_COLUMNS if name in found), None)
    if not column:
        return subjects
    shown = read_text_column(user_list.table, found[column])
    expected = records_in_order(workspace, manifest, user_list.eins, [column], last_known=False)[column]
    changed = subjects.select("row", shown=shown).filter(shown.ne_missing(expected))
    listings = catalog.scan_processed(workspace, manifest).select("ein", shown=column)
    others = changed.lazy().join(listings, "shown").select("row", "ein").collect()
    return pl.concat([subjects, others])


def _find_own_values(
    workspace: Workspace, user_list: UserList, subjects: pl.DataFrame, names: Sequence[str], *, last_known: bool
) -> list[str]:
    """Return the columns whose filled cells are not what `enrich` gives for any one recent month."""
    rows = subjects["row"]
    unconfirmed = {name: _comparable(read_text_column(user_list.table, name)).gather(rows) for name in names}
    for manifest in catalog.built(workspace)[::-1][:MONTHS_COMPARED]:
        if not unconfirmed:
            break
        available = [*catalog.scan_processed(workspace, manifest).collect_schema(), *UNSTORED]
        to_compare = [name for name in unconfirmed if name in available]
        if not to_compare:
            continue
        records = records_in_order(workspace, manifest, subjects["ein"], to_compare, last_known)
        for name in to_compare:
            cells = unconfirmed[name]
            values = _comparable(column_as_text(records[name]))
            # A column that is all blank must also be blank in the records, except in rows that have been emptied.
            may_be_blank = ~subjects["has_outcome"] | (cells.count() > 0)
            agrees = cells.eq_missing(values) | (cells.is_null() & may_be_blank)
            if rows.filter(agrees).n_unique() == len(user_list.eins):
                del unconfirmed[name]
    return list(unconfirmed)


def _comparable(cells: pl.Series) -> pl.Series:
    """Undo what saving does to a value: leading zeros and apostrophes, TRUE for true, and midnight after a date."""
    text = cells.replace("", None).str.replace_all(r"^['0]+|\.0$| 00:00:00(?:\.0+)?$", "")
    return text.replace(["True", "TRUE", "False", "FALSE"], ["true", "true", "false", "false"])
