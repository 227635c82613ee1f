"""What changed between two vintages."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from bmfkit.analysis.filters import Filters
from bmfkit.analysis.lists import read_list
from bmfkit.analysis.loading import BRIEF, areas_asked, checked_conditions, select
from bmfkit.analysis.protection import check_output
from bmfkit.arguments import as_list
from bmfkit.errors import NotFoundError, warn
from bmfkit.files import PathLike
from bmfkit.parquet import aligned, rows_at
from bmfkit.store import catalog
from bmfkit.store.manifest import Manifest
from bmfkit.store.workspace import Workspace
from bmfkit.tables.writing import write_table
from bmfkit.timeline import watching
from bmfkit.timeline.fields import KINDS, NEW, Comparison
from bmfkit.timeline.releases import covers, months_of


@dataclass(frozen=True, repr=False)
class Diff:
    old: str
    new: str
    added: pl.DataFrame
    removed: pl.DataFrame
    changed: pl.DataFrame  # ein, field, old, new, kind, org_name_display
    note: str | None = None
    #: For a watch list, each of its rows with its `status`. See `watching.STATUSES`.
    watched: pl.DataFrame | None = None
    workspace: Workspace | None = None
    watch_file: Path | None = None

    @property
    def summary(self) -> pl.DataFrame:
        """Organizations added, removed and changed, then those with each kind of change."""
        counts = {"added": self.added.height, "removed": self.removed.height, "changed": self.changed["ein"].n_unique()}
        counts |= {f"changed: {kind}": self.changed.filter(kind=kind)["ein"].n_unique() for kind in KINDS}
        return pl.DataFrame({"change": list(counts), "organizations": list(counts.values())})

    def export(self, path: PathLike, *, verbatim: bool = False) -> list[Path]:
        """Write a workbook with a sheet for each table, or a file for each: changes.csv gives changes_added.csv."""
        target, tables = Path(path), {"added": self.added, "removed": self.removed, "changed": self.changed}
        tables |= {} if self.watched is None else {"watched": self.watched}
        is_workbook = target.suffix.lower() == ".xlsx"
        files = [target] if is_workbook else [target.with_stem(f"{target.stem}_{name}") for name in tables]
        for file in files:
            check_output(self.workspace or Workspace.at(), file, self.watch_file)
        if is_workbook:
            from bmfkit.tables.sheet_writing import write_workbook

            write_workbook(target, tables)
        else:
            for file, table in zip(files, tables.values(), strict=True):
                write_table(table, file, verbatim=verbatim)
        return files

    def __repr__(self) -> str:
        lines = [f"{count:>10,} {change}" for change, count in self.summary.rows()]
        account = None if self.watched is None else watching.account(self.watched)
        return "\n".join([f"From {self.old} to {self.new}", *lines, *filter(None, [self.note, account])])


def diff(
    old: str | None = None,
    new: str | None = None,
    *,
    root: PathLike | None = None,
    columns: str | Sequence[str] | None = None,
    watch: Any = None,
    on: str | None = None,
    sheet: str | Sequence[str] | None = None,
    **filters: Unpack[Filters],
) -> Diff:
    """Compare what the IRS said in two vintages, by default the last two.

    An organization is included if it passes the filters in either. `columns` are those of `.added` and `.removed`.
    `watch` is a frame or file as `enrich` takes it, with `on` and `sheet`, or a file of bare EINs. Only those are
    compared, and `.watched` says what became of each of its rows. The same goes for `ein`.
    """
    workspace = Workspace.at(root)
    given = None if watch is None else read_list(watch, on, as_list(sheet), may_be_bare=True)
    if (watched := watching.rows_to_watch(given, filters.get("ein"))) is not None:
        filters["ein"] = watched["ein"].drop_nulls().unique().to_list()
    after = catalog.choose(workspace, new) if new else _latest(workspace, old, areas_asked(filters))
    before = catalog.choose(workspace, old) if old else _previous(workspace, after, areas_asked(filters))
    covered, note = _common_ground(before, after)
    comparison = Comparison(before, after)
    tables = aligned([catalog.scan_processed(workspace, manifest) for manifest in (before, after)])
    shown = select(tables[0], ["ein", *(as_list(columns, split=True) or BRIEF)]).collect_schema().names()
    was, now = (
        _keys(table, manifest, filters, covered) for table, manifest in zip(tables, (before, after), strict=True)
    )

    def only_in(keys: pl.DataFrame, others: pl.DataFrame, table: pl.LazyFrame) -> pl.LazyFrame:
        alone = keys.filter("is_wanted", "is_covered").join(others, on="ein", how="anti")
        return rows_at(table.select(shown), alone["row"])

    both = was.join(now, on="ein", suffix=NEW).filter(pl.col("is_wanted") | pl.col(f"is_wanted{NEW}"))
    old_rows = rows_at(tables[0].select("ein", *comparison.columns), both["row"])
    new_rows = rows_at(tables[1].select("ein", "org_name_display", *comparison.columns), both[f"row{NEW}"])
    pairs = old_rows.join(new_rows, on="ein", suffix=NEW).filter(comparison.any_differs()).collect()
    changed = comparison.changes(pairs).join(pairs.select("ein", "org_name_display"), on="ein", maintain_order="left")
    added, removed = pl.collect_all([only_in(now, was, tables[1]), only_in(was, now, tables[0])])
    if watched is not None:
        watched = watching.with_status(watched, was, now, changed["ein"])
    return Diff(
        before.vintage, after.vintage, added, removed, changed, note, watched, workspace, given.path if given else None
    )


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
    wanted = pl.all_horizontal(True, *checked_conditions(table, manifest, filters).values()).fill_null(False)
    keys = (
        table.with_row_index("row")
        .select("row", "ein", is_wanted=wanted, is_covered=covered)
        .drop_nulls("ein")
        .collect()
    )
    return keys.filter(pl.col("ein").is_first_distinct())
