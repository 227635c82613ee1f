"""Showing what a rebuild would change."""

import tempfile
from pathlib import Path

import polars as pl

from bmfkit.core.errors import DataError, warn
from bmfkit.core.files import PathLike
from bmfkit.core.parquet import as_strings
from bmfkit.lookups import LookupSource
from bmfkit.pipeline.execute import read_source
from bmfkit.pipeline.options import RunContext, RunOptions
from bmfkit.pipeline.plan import make_plan
from bmfkit.pipeline.stages import run_stages
from bmfkit.transforms.user_stages import prepare_stages, reporting_exits
from bmfkit.workspace import catalog, raw_copies
from bmfkit.workspace.checkpoints import RAW, CheckpointStore, combine_checkpoints
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import Workspace
from bmfkit.workspace.run_log import Phases

EXAMPLES = 3
CHANGES_SCHEMA = {
    "column": pl.String(),
    "change": pl.String(),
    "rows_changed": pl.Int64(),
    "old": pl.List(pl.String),
    "new": pl.List(pl.String),
    "ein": pl.List(pl.String),
}


def preview(vintage: str | None = None, *, lookups: LookupSource = None, root: PathLike | None = None) -> pl.DataFrame:
    """Show what today's code, lookups and transforms would change in a built vintage, without changing anything.

    Args:
        vintage: By default, the newest that passed.
        lookups: Tables to use on top of the workspace's: a workbook, a folder of CSV files, or frames by name.
        root: The workspace.

    Returns:
        A row for each `column` that would be changed, added or removed, with `rows_changed`. The most common changes
        are in the lists `old` and `new`, each with an example in `ein`.

    Raises:
        NotFoundError: The vintage has not been built.
        DataError: The source has to be read again, and its raw copy is missing or damaged.

    Example:
        >>> mine = {"name_override": pl.DataFrame({"ein": ["07-0000002"], "name": ["Café Société"]})}
        >>> bmfkit.preview(lookups=mine).select("column", "rows_changed", "new").row(0)
        ('org_name_display', 1, ['Café Société'])
    """
    workspace = Workspace.at(root)
    manifest = catalog.select_vintage(workspace, vintage)
    old = catalog.scan_processed(workspace, manifest)
    context = RunContext.of(RunOptions(root=root, lookups=lookups))
    with tempfile.TemporaryDirectory() as scratch:
        new = _rebuild(context, manifest, Path(scratch))
        rows = new.select(pl.len()).collect().item()
        if rows != manifest.rows:
            warn(f"A rebuild would have {rows:,} rows, not {manifest.rows:,}. Only the EINs in both are compared.")
            old = _rows_also_in(old, new)
            new = _rows_also_in(new, old)
        names = dict.fromkeys([*new.collect_schema(), *old.collect_schema()])
        changes = [_compare_column(name, old, new) for name in names]
        return pl.DataFrame([change for change in changes if change], CHANGES_SCHEMA)


def _rebuild(context: RunContext, manifest: Manifest, scratch: Path) -> pl.LazyFrame:
    """Read the fresh checkpoints where they are, and compute the others in `scratch`."""
    copy = raw_copies.built_from(context.workspace, manifest)
    stages = prepare_stages(context.stages, context.dataset.profile_spec.raw_columns, context.lookups)
    store = CheckpointStore(manifest.paths(context.workspace), scratch)
    plan = make_plan(context, copy)
    raw = plan.checkpoints[RAW].reuse
    if raw is None:
        if damage := copy.damage(store.paths, thorough=True):
            raise DataError(f"{manifest.vintage} cannot be previewed without its raw copy: {damage}.")
        raw = read_source(plan, copy, store)
    with reporting_exits(context.user_stages):
        checkpoints = run_stages(stages, raw, store, plan.checkpoints, Phases())
    names = [column.name for stage in stages.values() for column in stage.columns]
    return as_strings(combine_checkpoints(list(checkpoints.values())).select(names))


def _rows_also_in(table: pl.LazyFrame, other: pl.LazyFrame) -> pl.LazyFrame:
    return table.unique("ein", keep="first").join(other, on="ein", how="semi").sort("ein")


def _compare_column(name: str, old: pl.LazyFrame, new: pl.LazyFrame) -> dict[str, object] | None:
    old_type = old.collect_schema().get(name)
    new_type = new.collect_schema().get(name)
    as_text = pl.col(name).cast(pl.String)
    absent = pl.lit(None, pl.String)
    before = old.select("ein", old=absent if old_type is None else as_text)
    after = new.select(_ein="ein", new=absent if new_type is None else as_text)  # the EIN gives `absent` its length
    differing = pl.concat([before, after], how="horizontal").filter(pl.col("old").ne_missing(pl.col("new")))
    counts = differing.group_by("old", "new").agg(pl.col("ein").min(), pl.len()).collect()

    if old_type is None:
        change = "added"
    elif new_type is None:
        change = "removed"
    elif old_type != new_type:
        change = f"{old_type} to {new_type}"
    elif counts.height:
        change = "changed"
    else:
        return None
    examples = counts.sort("len", "ein", descending=[True, False]).head(EXAMPLES).drop("len")
    return {"column": name, "change": change, "rows_changed": counts["len"].sum(), **examples.to_dict(as_series=False)}
