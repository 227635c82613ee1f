"""Finding the organizations that were added, removed and changed between two vintages."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Unpack

import polars as pl

from bmfkit.core.arguments import as_list, option
from bmfkit.core.errors import NotFoundError, UsageError, unknown_value, warn
from bmfkit.core.files import PathLike
from bmfkit.core.parquet import ROW_GROUP, aligned, rows_at
from bmfkit.core.provenance import current_provenance, recorded
from bmfkit.core.wording import listed
from bmfkit.lists.user_list import ColumnRequest, UserList, read_list
from bmfkit.query.fields import Names, group_keys, renames, select
from bmfkit.query.filter_spec import Filters, takes_filters
from bmfkit.query.geography import with_county_states
from bmfkit.query.load import BRIEF_COLUMNS, areas_asked, checked_conditions
from bmfkit.query.records import RULING_COLUMNS, latest_revocations, revocation_stands
from bmfkit.timeline.diff_result import CHANGE_COLUMNS, Diff
from bmfkit.timeline.field_changes import IMPORTANCE, KINDS, NEW_SUFFIX, Comparison, KindOfChange
from bmfkit.timeline.presence import EIN_AS_ID, ID, ROW, Timeline, covers, is_among, listing
from bmfkit.timeline.watch import STATUS, rows_to_watch, with_status
from bmfkit.workspace import catalog
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import REVOCATIONS, Workspace

if TYPE_CHECKING:
    import pandas as pd

#: A chapter is filed under its national organization's name, and `dba_name` is the chapter's own.
NAME_COLUMNS = ("org_name_display", "dba_name")
#: The columns that a diff adds beside those that the user selects.
RESULT_COLUMNS = ("change", "entry", "revocation_date")


@takes_filters
@recorded
def diff(
    old: str | None = None,
    new: str | None = None,
    *,
    root: PathLike | None = None,
    columns: str | Sequence[str] | None = None,
    by: str | Sequence[str] | None = None,
    kind_of_change: KindOfChange | Sequence[KindOfChange] | None = None,
    watch: "PathLike | pl.DataFrame | pl.LazyFrame | pd.DataFrame | None" = None,
    on: str | None = None,
    sheet: str | Sequence[str] | None = None,
    **filters: Unpack[Filters],
) -> Diff:
    """Find the organizations that were added, removed and changed between two vintages.

    Only the values that the IRS published are compared, so a change in bmfkit's rules is never reported.

    Args:
        old: The vintage to compare from, such as "2026-03". By default, the release before `new`.
        new: The vintage to compare to. By default, the newest that passed its checks.
        root: The workspace. By default, $BMFKIT_ROOT or the current folder.
        columns: The columns of `.added` and `.removed`. They are also appended to `.changed`. A column of your own
            gets the suffix _bmf if the result already uses its name.
        by: Filter names or columns to group by, as in `count`. The result is `.counts`.
        kind_of_change: The kinds to keep in `.changed`. By default, all.
        watch: A frame or file with an EIN column, or a file with one EIN per line. Only these organizations are
            compared, and `.watched` gives the status of each row. The `ein` filter has the same effect.
        on: The EIN column of `watch`. By default, the only column that fits.
        sheet: The sheets to read, if `watch` is a workbook. By default, every visible sheet that fits.
        **filters: As in `load`. An organization is included if it passes the filters in either vintage.

    Returns:
        A `Diff`, with the tables `.added`, `.removed` and `.changed`. Print it for a summary.

    Raises:
        NotFoundError: A vintage has not been built, there is no earlier release, or the vintages share no state.
        UsageError: A column, filter or kind of change is unknown, or `on` or `sheet` is given without `watch`.
        DataError: The watch list cannot be read.

    Example:
        >>> changes = bmfkit.diff("2026-03", "2026-04")
        >>> changes.summary.head(3).rows()
        [('added', 4), ('removed', 5), ('changed', 71)]
        >>> changes.changed.filter(kind="address").select("ein", "field", "description").row(0)
        ('07-0000007', 'STREET', 'PO BOX 1 to 3783 COURT STREET')
    """
    workspace = Workspace.at(root)
    kinds = _parse_kinds(kind_of_change)
    watch_list = _read_watch_list(watch, on, sheet, workspace)
    watched = rows_to_watch(watch_list, filters.get("ein"))
    if watched is not None:
        filters["ein"] = watched["ein"].drop_nulls().unique().to_list()

    old_manifest, new_manifest = _choose_vintages(workspace, old, new, areas_asked(filters))
    note = _check_scopes(old_manifest, new_manifest)
    comparison = Comparison(old_manifest, new_manifest)
    before, after = _read_sides(workspace, old_manifest, new_manifest, filters, watched, comparison)

    statuses = _statuses(before, after)
    added = after.rows_at(statuses.filter(status="added"))
    removed = before.rows_at(statuses.filter(status="removed"))
    changes = _field_changes(before, after, statuses.filter(status="changed"), comparison)
    if watched is not None:
        watched = with_status(watched, statuses)
    changes = changes.filter(pl.col("kind").is_in(kinds))
    changed = after.rows_at(statuses.filter(is_among(changes.select(EIN_AS_ID)[ID])))

    return Diff(
        old=old_manifest.vintage,
        new=new_manifest.vintage,
        added=_added_table(workspace, old_manifest, added, columns),
        removed=_removed_table(workspace, removed, columns),
        changed=_changed_table(changes, changed, columns),
        note=note,
        watched=watched,
        counts=_count_by_group(by, added=added, removed=removed, changed=changed) if by else None,
        scope=_shared_scope(old_manifest, new_manifest),
        workspace=workspace,
        watch_file=watch_list.path if watch_list else None,
        provenance=current_provenance(),
    )


@dataclass(frozen=True)
class Side:
    """One of the two vintages that are compared."""

    table: pl.LazyFrame
    #: The vintage's `listing`: whether each record `passes` the filters, whether the other vintage covers it
    #: (`is_covered`), and the `hash` of its fields.
    listed: pl.DataFrame
    #: The column of `_statuses` that has this side's row numbers.
    row_column: str

    def rows_at(self, statuses: pl.DataFrame) -> pl.LazyFrame:
        return rows_at(self.table, statuses[self.row_column])


def _parse_kinds(kind_of_change: Names) -> list[str]:
    kinds = [kind.lower() for kind in as_list(kind_of_change, split=True)]
    for kind in kinds:
        if kind not in KINDS:
            raise unknown_value("kind of change", kind, KINDS)
    return kinds or list(KINDS)


def _read_watch_list(watch: object, on: str | None, sheet: Names, workspace: Workspace) -> UserList | None:
    if watch is not None:
        return read_list(watch, ColumnRequest({"ein": on}, may_be_bare=True), as_list(sheet), workspace)
    for keyword, value in {"on": on, "sheet": sheet}.items():
        if value:
            raise UsageError(f"{option(keyword)} applies only to a watch list. Give the list with {option('watch')}.")
    return None


def _choose_vintages(
    workspace: Workspace, old: str | None, new: str | None, areas: Sequence[str]
) -> tuple[Manifest, Manifest]:
    after = catalog.select_vintage(workspace, new) if new else _default_new(workspace, old, areas)
    before = catalog.select_vintage(workspace, old) if old else _default_old(workspace, after, areas)
    return before, after


def _default_new(workspace: Workspace, old: str | None, areas: Sequence[str]) -> Manifest:
    """Choose the default among the vintages that are later than `old`, or else later than the first release."""
    manifests = catalog.built(workspace)
    start = catalog.named(workspace, old) if old else catalog.trusted(manifests)[0]
    later = [manifest for manifest in manifests if manifest.release > start.release]
    return catalog.answering(workspace, later or manifests, areas)


def _default_old(workspace: Workspace, new: Manifest, areas: Sequence[str]) -> Manifest:
    """Choose the default among the earlier releases, for the areas in the filters or else for those of `new`."""
    earlier = Timeline(catalog.built(workspace)).earlier_releases(new)
    if not earlier:
        raise NotFoundError(f"There is no release before {new.vintage} to compare with. Build one with `bmfkit run`.")
    candidates = [manifest for manifest in earlier if manifest.scope.shared_with(new.scope)] or earlier
    if not areas and any(manifest.scope.covers(new.scope.areas) for manifest in catalog.recent(candidates)):
        areas = new.scope.areas
    return catalog.answering(workspace, candidates, areas)


def _check_scopes(old: Manifest, new: Manifest) -> str | None:
    """Check that two vintages can be compared, and return a note on how their scopes limit the result."""
    notes = []
    if old.scope != new.scope:
        scopes = f"{old.vintage} covers {old.scope}, and {new.vintage} covers {new.scope}"
        if not old.scope.shared_with(new.scope):
            raise NotFoundError(f"{scopes}. They share no state, so they cannot be compared.")
        notes.append(f"{scopes}. Entries and exits are counted only in the states that both cover.")
        warn(notes[0])
    if not new.scope.national:
        notes.append(f"{new.vintage} covers only {new.scope}, so removed organizations have {new.scope.absence}.")
    if not old.scope.national:
        notes.append("Added organizations may have moved in from a state that is not covered.")
    return " ".join(notes) or None


def _shared_scope(old: Manifest, new: Manifest) -> str:
    if old.scope == new.scope:
        return str(new.scope)
    return listed(old.scope.shared_with(new.scope))


def _read_sides(
    workspace: Workspace,
    old: Manifest,
    new: Manifest,
    filters: Mapping[str, Any],
    watched: pl.DataFrame | None,
    comparison: Comparison,
) -> tuple[Side, Side]:
    """Open both vintages with the same columns. Only the organizations that may be compared are read."""
    old_table, new_table = aligned([catalog.scan_processed(workspace, old), catalog.scan_processed(workspace, new)])
    old_passes = pl.all_horizontal(True, *checked_conditions(old_table, filters, old).values())
    new_passes = pl.all_horizontal(True, *checked_conditions(new_table, filters, new).values())
    only = None
    if watched is not None:
        only = watched.select(EIN_AS_ID)[ID]
    elif filters:
        only = pl.concat([old_table.filter(old_passes), new_table.filter(new_passes)]).select(EIN_AS_ID).collect()[ID]

    row_hash = comparison.row_hash()
    old_listing = listing(old_table, only=only, passes=old_passes, is_covered=covers(new, old), hash=row_hash)
    # Keeping the fields saves reading them again for the changed rows. There is memory for only one vintage's.
    fields = ["ein", *NAME_COLUMNS, *comparison.columns]
    new_listing = listing(new_table, *fields, only=only, passes=new_passes, is_covered=covers(old, new), hash=row_hash)
    return Side(old_table, old_listing, ROW), Side(new_table, new_listing, ROW + NEW_SUFFIX)


def _statuses(before: Side, after: Side) -> pl.DataFrame:
    """Return the `status` of each ID in either vintage, and its row number in each."""

    def in_either(column: str) -> pl.Expr:
        return pl.any_horizontal(pl.col(column, column + NEW_SUFFIX).fill_null(False))

    def status(name: str) -> pl.Expr:
        return pl.lit(name, STATUS)

    is_same = pl.col("hash") == pl.col("hash" + NEW_SUFFIX)  # This is null unless both vintages list the EIN.
    outcome = (
        pl.when(~in_either("passes"))
        .then(status("filtered_out"))
        .when(is_same)
        .then(status("unchanged"))
        .when(~is_same)
        .then(status("changed"))
        .when(~in_either("is_covered"))
        .then(status("out_of_scope"))
        .when(pl.col(before.row_column).is_null())
        .then(status("added"))
        .otherwise(status("removed"))
    )
    pairs = before.listed.lazy().join(after.listed.lazy(), on=ID, how="full", coalesce=True, suffix=NEW_SUFFIX)
    return pairs.select(ID, before.row_column, after.row_column, status=outcome).collect()


def _field_changes(before: Side, after: Side, changed: pl.DataFrame, comparison: Comparison) -> pl.DataFrame:
    """Return a row for each EIN and field that differs, with the organization's current names."""
    old_rows = before.rows_at(changed).select(EIN_AS_ID, *comparison.columns).collect()
    new_rows = after.listed.select(ID, "ein", *NAME_COLUMNS, *comparison.columns)
    tables = []
    # Over a year most rows change, so comparing them all at once would take too much memory.
    for offset in range(0, old_rows.height + 1, ROW_GROUP):
        pairs = old_rows.slice(offset, ROW_GROUP).join(new_rows, on=ID, suffix=NEW_SUFFIX)
        tables.append(comparison.changes(pairs, *NAME_COLUMNS))
    return pl.concat(tables).sort(IMPORTANCE, "ein", maintain_order=True)


def _select_columns(rows: pl.LazyFrame, columns: Names) -> pl.LazyFrame:
    names = as_list(columns, split=True) or BRIEF_COLUMNS
    selected = select(rows, ["ein", *names])
    return selected.rename(renames(selected.collect_schema(), RESULT_COLUMNS))


def _added_table(workspace: Workspace, old: Manifest, rows: pl.LazyFrame, columns: Names) -> pl.DataFrame:
    """Select the columns of the added organizations, and add `entry`, the reason why each was added."""
    added, rulings = pl.collect_all([_select_columns(rows, columns), rows.select(EIN_AS_ID, *RULING_COLUMNS)])
    earlier = [manifest for manifest in catalog.trusted(catalog.built(workspace)) if manifest.order < old.order]
    timeline = Timeline([*earlier, old])
    sightings = timeline.sightings_before(workspace, old, rulings[ID])
    return added.with_columns(rulings.with_columns(entry=timeline.entry(old, sightings))["entry"])


def _removed_table(workspace: Workspace, rows: pl.LazyFrame, columns: Names) -> pl.DataFrame:
    """Select the columns of the removed organizations, and add `revocation_date` if the workspace has that list."""
    removed = _select_columns(rows, columns).collect()
    revocation_list = catalog.in_force(workspace, REVOCATIONS)
    if revocation_list is None:
        return removed
    revocations = latest_revocations(workspace, revocation_list, removed["ein"])
    rulings = rows.select("ein", *RULING_COLUMNS).collect()
    dates = (
        revocations.join(rulings, on="ein").filter(revocation_stands()).select("ein", revocation_date="effective_date")
    )
    return removed.join(dates, on="ein", how="left", maintain_order="left")


def _changed_table(changes: pl.DataFrame, rows: pl.LazyFrame, columns: Names) -> pl.DataFrame:
    """Append the requested columns, from the new vintage, to each change."""
    if not columns:
        return changes
    details = _select_columns(rows, columns).drop(NAME_COLUMNS, strict=False).collect()
    details = details.rename(renames(details.columns, CHANGE_COLUMNS))
    return changes.join(details, on="ein", maintain_order="left")


def _count_by_group(by: Names, *, added: pl.LazyFrame, removed: pl.LazyFrame, changed: pl.LazyFrame) -> pl.DataFrame:
    """Count a removed organization in its old group, and any other organization in its new group."""
    tables = {"added": added, "removed": removed, "changed": changed}
    keys = group_keys(added, by, taken=[*tables, "net"])
    rows = pl.concat(table.select(**keys, _change=pl.lit(name)) for name, table in tables.items())
    totals = {name: (pl.col("_change") == name).sum().cast(pl.Int64) for name in tables}
    counts = rows.group_by(list(keys)).agg(**totals).with_columns(net=pl.col("added") - pl.col("removed"))
    return with_county_states(counts.sort(list(keys), nulls_last=True).collect())
