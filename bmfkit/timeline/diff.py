"""What changed between two vintages."""

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from bmfkit.core.arguments import as_list
from bmfkit.core.errors import NotFoundError, unknown_value, warn
from bmfkit.core.files import PathLike
from bmfkit.core.parquet import aligned, rows_at
from bmfkit.core.vintage import shift
from bmfkit.core.wording import listed
from bmfkit.lists.user_list import ColumnRequest, read_list
from bmfkit.query.fields import groupings, select
from bmfkit.query.filters import Filters
from bmfkit.query.geography import with_county_states
from bmfkit.query.load import BRIEF, areas_asked, checked_conditions
from bmfkit.query.output import check_output, save
from bmfkit.query.records import is_open, latest_revocations
from bmfkit.timeline.field_changes import KINDS, NEW, Comparison
from bmfkit.timeline.releases import covers, months_of
from bmfkit.timeline.watch import account, rows_to_watch, unchecked, with_status
from bmfkit.workspace import catalog
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import REVOCATIONS, Workspace

# Why an organization is in a vintage when it was not in the one before.


ENTRIES = ("newly_recognized", "returned", "moved_in", "returned_or_moved_in")
#: A ruling can take this many months to reach the list.
RULING_LAG = 3


def entries(workspace: Workspace, before: Manifest, added: pl.DataFrame) -> pl.Series:
    """From `ein` and `ruling_date`. An earlier sighting tells most, since a reinstated one gets a new ruling."""
    unseen, was_inside = added["ein"], dict[str, bool]()
    for earlier in reversed(catalog.trusted(catalog.built(workspace))):
        if earlier.order < before.order and len(unseen):
            seen = catalog.scan_processed(workspace, earlier).filter(pl.col("ein").is_in(unseen.implode()))
            was_inside |= dict(seen.select("ein", covers(before)).collect().rows())
            unseen = unseen.filter(~unseen.is_in(list(was_inside)))
    inside = pl.col("ein").replace_strict(was_inside, default=None, return_dtype=pl.Boolean)
    is_recent = pl.col("ruling_date") >= dt.date.fromisoformat(f"{shift(before.release, -RULING_LAG)}-01")
    entry = pl.coalesce(
        pl.when(inside).then(pl.lit("returned")),
        pl.when(~inside).then(pl.lit("moved_in")),
        pl.when(is_recent).then(pl.lit("newly_recognized")),
        pl.lit("returned" if before.scope.national else "returned_or_moved_in"),
    )
    return added.with_columns(entry=entry)["entry"]


NAMES = ("org_name_display", "dba_name")  # a chapter's own name is the second


@dataclass(frozen=True, repr=False)
class Diff:
    old: str
    new: str
    added: pl.DataFrame
    removed: pl.DataFrame
    changed: pl.DataFrame  # ein, field, old, new, kind, description, and the organization's two names
    note: str | None = None
    #: For a watch list, each of its rows with its `status`. See `watch.STATUSES`.
    watched: pl.DataFrame | None = None
    #: With `by`, the organizations added, removed and changed in each group.
    counts: pl.DataFrame | None = None
    scope: str = ""
    workspace: Workspace | None = None
    watch_file: Path | None = None

    @property
    def summary(self) -> pl.DataFrame:
        """Organizations added, removed and changed; then those with each kind of change, and of entry."""
        counts = {"added": self.added.height, "removed": self.removed.height, "changed": self.changed["ein"].n_unique()}
        if "revocation_date" in self.removed:
            counts["removed: revoked"] = self.removed["revocation_date"].count()
        counts |= {f"changed: {kind}": self.changed.filter(kind=kind)["ein"].n_unique() for kind in KINDS}
        counts |= {
            f"added: {entry.replace('_', ' ')}": rows
            for entry in ENTRIES
            if (rows := self.added.filter(entry=entry).height)
        }
        return pl.DataFrame({"change": list(counts), "organizations": list(counts.values())})

    def to_frame(self) -> pl.DataFrame:
        """The three tables as one, told apart by `change`, with any rows of a watch list that were not checked."""
        tables = {"changed": self.changed, "removed": self.removed, "added": self.added}
        tables |= {} if self.watched is None else {"not_checked": unchecked(self.watched)}
        marked = (table.select(pl.lit(name).alias("change"), pl.all()) for name, table in tables.items())
        return pl.concat(marked, how="diagonal_relaxed")

    def export(self, path: PathLike, *, verbatim: bool = False) -> list[Path]:
        """Write a workbook with a sheet for each table, or a file for each: changes.csv gives changes_added.csv."""
        target, tables = Path(path), {"added": self.added, "removed": self.removed, "changed": self.changed}
        tables |= {
            name: table for name, table in (("watched", self.watched), ("counts", self.counts)) if table is not None
        }
        workspace = self.workspace or Workspace.at()
        is_workbook = target.suffix.lower() == ".xlsx"
        files = [target] if is_workbook else [target.with_stem(f"{target.stem}_{name}") for name in tables]
        for file in files:
            check_output(workspace, file, self.watch_file)
        if is_workbook:
            from bmfkit.formats.excel_writer import write_workbook

            write_workbook(target, tables)
        else:
            for file, table in zip(files, tables.values(), strict=True):
                save(table, file, workspace, verbatim=verbatim)
        return files

    def __repr__(self) -> str:
        lines = [f"{count:>10,} {change}" for change, count in self.summary.rows()]
        watch_account = None if self.watched is None else account(self.watched)
        return "\n".join(
            [f"From {self.old} to {self.new}, covering {self.scope}", *lines, *filter(None, [self.note, watch_account])]
        )


def diff(
    old: str | None = None,
    new: str | None = None,
    *,
    root: PathLike | None = None,
    columns: str | Sequence[str] | None = None,
    by: str | Sequence[str] | None = None,
    kind_of_change: str | Sequence[str] | None = None,
    watch: Any = None,
    on: str | None = None,
    sheet: str | Sequence[str] | None = None,
    **filters: Unpack[Filters],
) -> Diff:
    """Compare what the IRS said in two vintages, and give `.added`, `.removed` and `.changed`.

    `.added` has `entry`: newly_recognized, returned, moved_in or returned_or_moved_in. If the revocation list is held,
    `.removed` has `revocation_date`.

    Args:
        old, new: With None, the release before `new`, and the default.
        root: The workspace.
        columns: Those of `.added` and `.removed`. They also follow the own ones of `.changed`.
        by: As in `count`. Then `.counts` has the organizations in each group.
        kind_of_change: Keep only these in `.changed`: exemption, name, address, classification, filing or minor.
        watch, on, sheet: A frame or file as `enrich` takes it, or a file of bare EINs. Only those are compared, and
            `.watched` says what became of each row. The filter `ein` does the same.
        filters: As in `load`. An organization is included if it passes in either vintage.
    """
    workspace = Workspace.at(root)
    given = None if watch is None else read_list(watch, ColumnRequest({"ein": on}, may_be_bare=True), as_list(sheet))
    if (watched := rows_to_watch(given, filters.get("ein"))) is not None:
        filters["ein"] = watched["ein"].drop_nulls().unique().to_list()
    after = catalog.select_vintage(workspace, new) if new else _latest(workspace, old, areas_asked(filters))
    before = catalog.select_vintage(workspace, old) if old else _previous(workspace, after, areas_asked(filters))
    covered, note = _common_ground(before, after)
    comparison = Comparison(before, after)
    tables = aligned([catalog.scan_processed(workspace, manifest) for manifest in (before, after)])
    shown, kinds = ["ein", *(as_list(columns, split=True) or BRIEF)], _kinds(kind_of_change)
    was, now = (
        _keys(table, manifest, filters, covered) for table, manifest in zip(tables, (before, after), strict=True)
    )

    def only_in(keys: pl.DataFrame, others: pl.DataFrame, table: pl.LazyFrame) -> pl.LazyFrame:
        alone = keys.filter("is_wanted", "is_covered").join(others, on="ein", how="anti")
        return rows_at(table, alone["row"])

    both = was.join(now, on="ein", suffix=NEW).filter(pl.col("is_wanted") | pl.col(f"is_wanted{NEW}"))
    old_rows = rows_at(tables[0].select("ein", *comparison.columns), both["row"])
    new_rows = rows_at(tables[1].select("ein", *NAMES, *comparison.columns), both[f"row{NEW}"])
    pairs = old_rows.join(new_rows, on="ein", suffix=NEW).filter(comparison.any_differs()).collect()
    changed = comparison.changes(pairs).join(pairs.select("ein", *NAMES), on="ein", maintain_order="left")
    if watched is not None:
        watched = with_status(watched, was, now, changed["ein"])
    changed = changed.filter(pl.col("kind").is_in(kinds))

    entered, left = only_in(now, was, tables[1]), only_in(was, now, tables[0])
    added, removed, rulings = pl.collect_all(
        [select(entered, shown), select(left, shown), entered.select("ein", "ruling_date")]
    )
    altered = rows_at(tables[1], now.join(changed, on="ein", how="semi")["row"])
    if columns:
        extra = select(altered, shown).drop(NAMES, strict=False).collect()
        changed = changed.join(extra, "ein", maintain_order="left")
    return Diff(
        old=before.vintage,
        new=after.vintage,
        added=added.with_columns(entries(workspace, before, rulings)),
        removed=_with_revocations(workspace, removed, left),
        changed=changed,
        note=note,
        watched=watched,
        counts=_by_group(by, {"added": entered, "removed": left, "changed": altered}) if by else None,
        scope=str(after.scope) if before.scope == after.scope else listed(before.scope.shared_with(after.scope)),
        workspace=workspace,
        watch_file=given.path if given else None,
    )


def _with_revocations(workspace: Workspace, removed: pl.DataFrame, whole_rows: pl.LazyFrame) -> pl.DataFrame:
    """If the revocation list is held, the date of each one's open revocation."""
    if not (revocations := catalog.in_force(workspace, REVOCATIONS)):
        return removed
    rows = latest_revocations(workspace, revocations, removed["ein"])
    dates = rows.join(whole_rows.select("ein", "ruling_date").collect(), "ein").filter(is_open())
    return removed.join(dates.select("ein", revocation_date="effective_date"), "ein", "left", maintain_order="left")


def _kinds(given: str | Sequence[str] | None) -> list[str]:
    kinds = [kind.lower() for kind in as_list(given, split=True)]
    for kind in kinds:
        if kind not in KINDS:
            raise unknown_value("kind of change", kind, KINDS)
    return kinds or list(KINDS)


def _by_group(by: str | Sequence[str], tables: Mapping[str, pl.LazyFrame]) -> pl.DataFrame:
    """A removed organization counts where it was, and any other where it is."""
    keys = groupings(tables["added"], by)
    rows = pl.concat(table.select(*keys.values(), _change=pl.lit(name)) for name, table in tables.items())
    counts = rows.group_by(list(keys)).agg(
        (pl.col("_change") == name).sum().cast(pl.Int64).alias(name) for name in tables
    )
    counts = counts.with_columns(net=pl.col("added") - pl.col("removed")).sort(list(keys), nulls_last=True)
    return with_county_states(counts.collect())


def _latest(workspace: Workspace, old: str | None, areas: Sequence[str]) -> Manifest:
    """The default among the vintages that have something before them."""
    found = catalog.built(workspace)
    since = catalog.named(workspace, old).release if old else catalog.trusted(found)[0].release
    return catalog.answering(workspace, [each for each in found if each.release > since] or found, areas)


def _previous(workspace: Workspace, after: Manifest, areas: Sequence[str]) -> Manifest:
    """The default among the earlier releases, for the states asked for or else for those that `after` covers."""
    months = months_of(catalog.built(workspace))
    position = [month.vintage for month in months].index(after.vintage)
    earlier = [month.manifest for month in months[:position] if month.release != months[position].release]
    if not earlier:
        raise NotFoundError(f"There is no release before {after.vintage} to compare with. Build one with `bmfkit run`.")
    overlapping = [manifest for manifest in earlier if manifest.scope.shared_with(after.scope)] or earlier
    if not areas and any(each.scope.covers(after.scope.areas) for each in catalog.recent(overlapping)):
        areas = after.scope.areas
    return catalog.answering(workspace, overlapping, areas)


def _common_ground(before: Manifest, after: Manifest) -> tuple[pl.Expr, str | None]:
    """Where absence from one vintage means something, and a note of what it means."""
    notes, covered = [], pl.lit(True)
    if before.scope != after.scope:
        scopes = f"{before.vintage} covers {before.scope}, and {after.vintage} covers {after.scope}"
        if not before.scope.shared_with(after.scope):
            raise NotFoundError(f"{scopes}. They share no state, so they cannot be compared.")
        notes.append(f"{scopes}. Entries and exits are counted only in the states that both cover.")
        warn(notes[0])
        covered = covers(before) & covers(after)
    if not after.scope.national:
        notes.append(f"{after.vintage} covers only {after.scope}, so those removed have {after.scope.absence}.")
    if not before.scope.national:
        notes.append("Those added are new or have moved in.")
    return covered, " ".join(notes) or None


def _keys(table: pl.LazyFrame, manifest: Manifest, filters: Mapping[str, Any], covered: pl.Expr) -> pl.DataFrame:
    """The first row of each EIN."""
    wanted = pl.all_horizontal(True, *checked_conditions(table, filters, manifest).values()).fill_null(False)
    keys = (
        table.with_row_index("row")
        .select("row", "ein", is_wanted=wanted, is_covered=covered)
        .drop_nulls("ein")
        .collect()
    )
    return keys.filter(pl.col("ein").is_first_distinct())
