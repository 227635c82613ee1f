"""The result of `diff`: its tables, their summary, and writing them to files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from bmfkit.core.arguments import as_list
from bmfkit.core.files import PathLike
from bmfkit.core.provenance import Provenance
from bmfkit.core.wording import listed
from bmfkit.query.fields import renames
from bmfkit.query.output import check_output, output_path, save, save_workbook
from bmfkit.timeline.field_changes import CHANGES_SCHEMA, KINDS
from bmfkit.timeline.presence import ENTRY_REASONS
from bmfkit.timeline.watch import unchecked_rows, watch_summary
from bmfkit.workspace.paths import Workspace

#: The columns that describe one change.
CHANGE_COLUMNS = [name for name in CHANGES_SCHEMA if name != "ein"]


@dataclass(frozen=True, repr=False)
class Diff:
    """The organizations that were added, removed and changed between two vintages. `bmfkit.diff` returns it.

    Attributes:
        old: The name of the vintage that was compared from, such as "2026-03".
        new: The name of the vintage that was compared to.
        added: A row for each organization that only `new` lists. Its `entry` is newly_recognized,
            returned_or_moved_in, returned or moved_in.
        removed: A row for each organization that only `old` lists. If the workspace has the revocation list,
            `revocation_date` is the date of a revocation that is still in effect.
        changed: A row for each EIN and IRS field that differs: `ein`, `field`, `old`, `new`, `kind`, `description`,
            and the organization's two names.
        note: What "added" and "removed" mean when a vintage does not cover the nation. Otherwise None.
        watched: Each row of the watch list, with its `status`. None if there was no watch list or `ein` filter.
        counts: The numbers `added`, `removed` and `changed` in each group of `by`. `moved` is the number that moved
            into the group minus the number that moved out, and `net` is the change in its count. None without `by`.
        scope: The area that both vintages cover, in words.
        workspace: The workspace that was read. `export` refuses to overwrite its files.
        watch_file: The file that the watch list was read from. `export` refuses to overwrite it.
        filters: The filters that were given, apart from `ein`.
        provenance: The vintages and the arguments, which `export` lists on the last sheet of a workbook.

    Example:
        >>> changes = bmfkit.diff("2026-03", "2026-04")
        >>> changes.old, changes.new
        ('2026-03', '2026-04')
        >>> [path.name for path in changes.export("changes.csv")]
        ['changes_added.csv', 'changes_removed.csv', 'changes_changed.csv']
    """

    old: str
    new: str
    added: pl.DataFrame
    removed: pl.DataFrame
    changed: pl.DataFrame
    note: str | None = None
    watched: pl.DataFrame | None = None
    counts: pl.DataFrame | None = None
    scope: str = ""
    workspace: Workspace | None = None
    watch_file: Path | None = None
    filters: Mapping[str, Any] = field(default_factory=dict, compare=False)
    provenance: Provenance = field(default_factory=Provenance, compare=False)

    @property
    def summary(self) -> pl.DataFrame:
        """The numbers of organizations added, removed and changed: in total, by kind of change, and by `entry`."""
        counts = {"added": self.added.height, "removed": self.removed.height, "changed": self.changed["ein"].n_unique()}
        if "revocation_date" in self.removed:
            counts["removed: revoked"] = self.removed["revocation_date"].count()
        for kind in KINDS:
            counts[f"changed: {kind}"] = self.changed.filter(kind=kind)["ein"].n_unique()
        for reason in ENTRY_REASONS:
            if count := self.added.filter(entry=reason).height:
                counts[f"added: {reason.replace('_', ' ')}"] = count
        return pl.DataFrame({"change": list(counts), "organizations": list(counts.values())})

    def to_frame(self) -> pl.DataFrame:
        """Stack the tables into one.

        Returns:
            The rows of `changed`, `removed` and `added`, and any rows of the watch list that were not checked. The
            first column, `change`, is changed, removed, added or not_checked.
        """
        # Stacking would mix a user's column with a column of the same name in another table, so it is renamed.
        watch_columns = [] if self.watched is None else self.watched.drop("ein").columns
        all_columns = [*self.changed.columns, *self.added.columns]
        new_names = renames(all_columns, watch_columns)
        tables = {"changed": self.changed.rename(new_names, strict=False)}
        new_names |= renames(self.added.columns, CHANGE_COLUMNS)
        tables["removed"] = self.removed.rename(new_names, strict=False)
        tables["added"] = self.added.rename(new_names, strict=False)
        if self.watched is not None:
            tables["not_checked"] = unchecked_rows(self.watched)
        labeled = [table.select(pl.lit(name).alias("change"), pl.all()) for name, table in tables.items()]
        return pl.concat(labeled, how="diagonal_relaxed")

    def export(self, path: PathLike, *, verbatim: bool = False) -> list[Path]:
        """Write the tables to a workbook, or to one file each.

        Args:
            path: An .xlsx file gets a sheet for each table. For a .csv, .parquet or .dta file, the name of each table
                is appended, so changes.csv gives changes_added.csv and so on.
            verbatim: In CSV, do not put an apostrophe before text that looks like a spreadsheet formula.

        Returns:
            The paths that were written.

        Raises:
            UsageError: The format is unknown, or the output would overwrite the watch list or a workspace's file.
        """
        target = output_path(path)
        workspace = self.workspace or Workspace.at()
        tables = {"added": self.added, "removed": self.removed, "changed": self.changed}
        if self.watched is not None:
            tables["watched"] = self.watched
        if self.counts is not None:
            tables["counts"] = self.counts

        if target.suffix.lower() == ".xlsx":
            save_workbook(tables, target, workspace, self.watch_file, provenance=self.provenance)
            return [target]

        files = {target.with_stem(f"{target.stem}_{name}"): table for name, table in tables.items()}
        for file in files:  # Check every path before writing any.
            check_output(workspace, file, self.watch_file)
        for file, table in files.items():
            save(table, file, workspace, verbatim=verbatim)
        return list(files)

    def __repr__(self) -> str:
        lines = [f"From {self.old} to {self.new}, covering {self.scope}"]
        if self.filters:
            described = [f"{name} {listed(as_list(value))}" for name, value in self.filters.items()]
            lines.append(f"Filtered by {'; '.join(described)}")
        lines += [f"{count:>10,} {change}" for change, count in self.summary.rows()]
        if self.note:
            lines.append(self.note)
        if self.watched is not None:
            lines.append(watch_summary(self.watched))
        return "\n".join(lines)
