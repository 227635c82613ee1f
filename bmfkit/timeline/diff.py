"""Finding the organizations that were added, removed and changed between two vintages."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Unpack

import polars as pl

from bmfkit.core.arguments import as_list, option
from bmfkit.core.errors import NotFoundError, UsageError, unknown_value, warn
from bmfkit.core.files import PathLike
from bmfkit.core.parquet import ROW_GROUP, aligned, compacted, rows_at
from bmfkit.core.provenance import current_provenance, recorded
from bmfkit.core.wording import listed
from bmfkit.lists.user_list import ColumnRequest, UserList, read_list
from bmfkit.query.fields import Names, group_keys, renames, select
from bmfkit.query.filter_spec import Filters, takes_filters
from bmfkit.query.geography import with_county_states
from bmfkit.query.load import BRIEF_COLUMNS, checked_conditions
from bmfkit.query.named_places import areas_asked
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
NEW_ROW = ROW + NEW_SUFFIX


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
    before, after = _open(workspace, old_manifest, new_manifest, filters)
    statuses, new_fields = _compare(before, after, filters, watched, comparison)

    added = after.at(statuses.filter(status="added")[NEW_ROW])
    removed = before.at(statuses.filter(status="removed")[ROW])
    changes = _field_changes(before.at(statuses.filter(status="changed")[ROW]), new_fields, comparison)
    if watched is not None:
        watched = with_status(watched, statuses)
    changes = changes.filter(pl.col("kind").is_in(kinds))
    changed = after.at(statuses.filter(is_among(changes.select(EIN_AS_ID)[ID]))[NEW_ROW])
    counts = None
    if by:
        in_both = statuses.filter(pl.col("status").is_in(["changed", "unchanged"]))
        counts = _count_by_group(by, added, removed, changed, before.at(in_both[ROW]), after.at(in_both[NEW_ROW]))

    return Diff(
        old=old_manifest.vintage,
        new=new_manifest.vintage,
        added=_added_table(workspace, old_manifest, added, columns),
        removed=_removed_table(workspace, removed, columns),
        changed=_changed_table(changes, changed, columns),
        note=note,
        watched=watched,
        counts=counts,
        scope=_shared_scope(old_manifest, new_manifest),
        workspace=workspace,
        watch_file=watch_list.path if watch_list else None,
        filters={name: value for name, value in filters.items() if name != "ein"},
        provenance=current_provenance(),
    )


@dataclass(frozen=True)
class Rows:
    """The rows of one vintage, or some of them."""

    manifest: Manifest
    table: pl.LazyFrame
    passes: pl.Expr  # the condition of the user's filters

    @classmethod
    def of(cls, manifest: Manifest, table: pl.LazyFrame, filters: Mapping[str, Any]) -> "Rows":
        return cls(manifest, table, pl.all_horizontal(True, *checked_conditions(table, filters, manifest).values()))

    def at(self, numbers: pl.Series) -> "Rows":
        return Rows(self.manifest, rows_at(self.table, numbers), self.passes)

    def requested(self, columns: Names) -> pl.LazyFrame:
        names = as_list(columns, split=True) or BRIEF_COLUMNS
        selected = select(self.table, ["ein", *names], self.manifest)
        return compacted(selected.rename(renames(selected.collect_schema(), RESULT_COLUMNS)))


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


def _open(workspace: Workspace, old: Manifest, new: Manifest, filters: Mapping[str, Any]) -> tuple[Rows, Rows]:
    old_table, new_table = aligned([catalog.scan_processed(workspace, old), catalog.scan_processed(workspace, new)])
    return Rows.of(old, old_table, filters), Rows.of(new, new_table, filters)


def _compare(
    before: Rows, after: Rows, filters: Mapping[str, Any], watched: pl.DataFrame | None, comparison: Comparison
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the `_statuses`, and the new names and fields of the organizations that changed."""
    only = None
    if watched is not None:
        only = watched.select(EIN_AS_ID)[ID]
    elif filters:
        passing = pl.concat([before.table.filter(before.passes), after.table.filter(after.passes)])
        only = passing.select(EIN_AS_ID).collect()[ID]

    old, new = before.manifest, after.manifest
    row_hash = comparison.row_hash()
    old_listing = listing(before.table, only=only, passes=before.passes, is_covered=covers(new, old), hash=row_hash)
    # Keeping the fields saves reading them again for the changed rows. There is memory for only one vintage's.
    fields = ["ein", *NAME_COLUMNS, *comparison.columns]
    new_listing = listing(
        after.table, *fields, only=only, passes=after.passes, is_covered=covers(old, new), hash=row_hash
    )
    statuses = _statuses(old_listing, new_listing)
    return statuses, new_listing.select(ID, *fields).filter(is_among(statuses.filter(status="changed")[ID]))


def _statuses(old: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    """Return the `status` of each ID in either listing, its old ROW and its NEW_ROW."""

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
        .when(pl.col(ROW).is_null())
        .then(status("added"))
        .otherwise(status("removed"))
    )
    # The IRS's files are nearly in this order already, and polars joins sorted tables five times as fast.
    old, new = (each.select(ID, ROW, "passes", "is_covered", "hash").sort(ID) for each in (old, new))
    pairs = old.lazy().join(new.lazy(), on=ID, how="full", coalesce=True, suffix=NEW_SUFFIX)
    return pairs.select(ID, ROW, NEW_ROW, status=outcome).collect()


def _field_changes(old: Rows, new_fields: pl.DataFrame, comparison: Comparison) -> pl.DataFrame:
    """Return a row for each EIN and field that differs, with the organization's current names."""
    old_rows = compacted(old.table.select(EIN_AS_ID, *comparison.columns)).collect()
    tables = []
    # Over a year most rows change, so comparing them all at once would take too much memory.
    for offset in range(0, old_rows.height + 1, ROW_GROUP):
        pairs = old_rows.slice(offset, ROW_GROUP).join(new_fields, on=ID, suffix=NEW_SUFFIX)
        tables.append(comparison.changes(pairs, *NAME_COLUMNS))
    return pl.concat(tables).sort(IMPORTANCE, "ein", maintain_order=True)


def _added_table(workspace: Workspace, old: Manifest, rows: Rows, columns: Names) -> pl.DataFrame:
    """Select the columns of the added organizations, and add `entry`, the reason why each was added."""
    added, rulings = pl.collect_all([rows.requested(columns), rows.table.select(EIN_AS_ID, *RULING_COLUMNS)])
    earlier = [manifest for manifest in catalog.trusted(catalog.built(workspace)) if manifest.order < old.order]
    timeline = Timeline([*earlier, old])
    sightings = timeline.sightings_before(workspace, old, rulings[ID])
    return added.with_columns(rulings.with_columns(entry=timeline.entry(old, sightings))["entry"])


def _removed_table(workspace: Workspace, rows: Rows, columns: Names) -> pl.DataFrame:
    """Select the columns of the removed organizations, and add `revocation_date` if the workspace has that list."""
    removed = rows.requested(columns).collect()
    revocation_list = catalog.in_force(workspace, REVOCATIONS)
    if revocation_list is None:
        return removed
    revocations = latest_revocations(workspace, revocation_list, removed["ein"])
    rulings = rows.table.select("ein", *RULING_COLUMNS).collect()
    dates = (
        revocations.join(rulings, on="ein").filter(revocation_stands()).select("ein", revocation_date="effective_date")
    )
    return removed.join(dates, on="ein", how="left", maintain_order="left")


def _changed_table(changes: pl.DataFrame, rows: Rows, columns: Names) -> pl.DataFrame:
    """Append the requested columns, from the new vintage, to each change."""
    if not columns:
        return changes
    details = rows.requested(columns).drop(NAME_COLUMNS, strict=False).collect()
    details = details.rename(renames(details.columns, CHANGE_COLUMNS))
    return changes.join(details, on="ein", maintain_order="left")


def _count_by_group(by: Names, added: Rows, removed: Rows, changed: Rows, before: Rows, after: Rows) -> pl.DataFrame:
    """Count the changes in each group. `before` and `after` have the organizations that both vintages list.

    A removed organization is counted in its old group, and an added or changed one in its new group.
    """
    names = ["added", "removed", "changed", "moved"]
    terms = [
        ("added", added, pl.lit(1)),
        ("removed", removed, pl.lit(1)),
        ("changed", changed, pl.lit(1)),
        ("moved", after, pl.when(after.passes).then(1)),
        ("moved", before, pl.when(before.passes).then(-1)),
    ]
    parts = []
    for name, rows, size in terms:
        keys = group_keys(rows.table, by, [*names, "net"], rows.manifest)
        parts.append(rows.table.select(**keys, _name=pl.lit(name), _size=size))
    totals = {name: pl.col("_size").filter(pl.col("_name") == name).sum().cast(pl.Int64) for name in names}
    counts = pl.concat(parts).group_by(list(keys)).agg(**totals).filter(pl.any_horizontal(pl.col(names) != 0))
    counts = counts.with_columns(net=pl.col("added") - pl.col("removed") + pl.col("moved"))
    return with_county_states(counts.sort(list(keys), nulls_last=True).collect())
