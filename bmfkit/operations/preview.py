"""What a rebuild would change."""

import tempfile
from pathlib import Path

import polars as pl

from bmfkit.core.errors import DataError, warn
from bmfkit.core.files import PathLike
from bmfkit.core.parquet import as_strings
from bmfkit.lookups import LookupSource
from bmfkit.pipeline import stages
from bmfkit.pipeline.options import RunOptions
from bmfkit.pipeline.plan import plan
from bmfkit.transforms.recipe import columns_of
from bmfkit.workspace import catalog, raw_copies
from bmfkit.workspace.checkpoints import RAW, Checkpoint, CheckpointStore, combine_checkpoints
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import Workspace

EXAMPLES = 3
CHANGES = {
    "column": pl.String(),
    "change": pl.String(),
    "rows_changed": pl.Int64(),
    "old": pl.List(pl.String),
    "new": pl.List(pl.String),
    "ein": pl.List(pl.String),
}


def preview(vintage: str | None = None, *, lookups: LookupSource = None, root: PathLike | None = None) -> pl.DataFrame:
    """What today's code, lookups and transforms would change in a built vintage. Nothing in the workspace changes.

    Gives a row for each `column` that would be changed, added or removed, with `rows_changed`, and its commonest
    changes as `old` and `new` values, each with an `ein`.

    Args:
        vintage: With None, the default.
        lookups: Tables to use on top of the workspace's: a workbook, a folder of CSV files, or frames by name.
        root: The workspace.
    """
    workspace = Workspace.at(root)
    manifest = catalog.select_vintage(workspace, vintage)
    old = catalog.scan_processed(workspace, manifest)
    with tempfile.TemporaryDirectory() as scratch:
        new = _rebuilt(RunOptions.of(workspace, lookups=lookups), manifest, Path(scratch))
        rows = new.select(pl.len()).collect().item()
        if rows != manifest.rows:
            warn(f"A rebuild would have {rows:,} rows, not {manifest.rows:,}. Only the EINs in both are compared.")
            old, new = _same_organizations(old, new), _same_organizations(new, old)
        names = dict.fromkeys([*new.collect_schema(), *old.collect_schema()])
        return pl.DataFrame(list(filter(None, (_change(name, old, new) for name in names))), CHANGES)


def _rebuilt(request: RunOptions, manifest: Manifest, scratch: Path) -> pl.LazyFrame:
    """Fresh checkpoints are read where they are, and the others are made in `scratch`."""
    copy, recipes = raw_copies.built_from(request.workspace, manifest), stages.declare(request)
    store = CheckpointStore(manifest.paths(request.workspace), scratch)
    made: dict[str, Checkpoint] = {}
    planned = plan(request, copy)
    for step in planned.steps:
        name = step.checkpoint
        if step.reuses:
            made[name] = step.reuses
        elif name != RAW:
            made[name] = stages.run_stage(planned, name, recipes[name], made, store)
        elif damage := copy.damage(store.paths, thorough=True):
            raise DataError(f"{manifest.vintage} cannot be previewed without its raw copy: {damage}.")
        else:
            made[name] = stages.read_source(planned, copy, store)
    names = [column.name for declared in recipes.values() for column in columns_of(declared)]
    return as_strings(combine_checkpoints(list(made.values())).select(names))


def _same_organizations(table: pl.LazyFrame, other: pl.LazyFrame) -> pl.LazyFrame:
    return table.unique("ein", keep="first").join(other, on="ein", how="semi").sort("ein")


def _change(name: str, old: pl.LazyFrame, new: pl.LazyFrame) -> dict[str, object] | None:
    was, now = old.collect_schema().get(name), new.collect_schema().get(name)
    before, after = (pl.lit(None, pl.String) if dtype is None else pl.col(name).cast(pl.String) for dtype in (was, now))
    pairs = pl.concat([old.select("ein", old=before), new.select(_="ein", new=after)], how="horizontal")
    differing = pairs.filter(pl.col("old").ne_missing(pl.col("new")))
    tally = differing.group_by("old", "new").agg(pl.col("ein").min(), pl.len()).collect()
    if tally.is_empty() and was == now:
        return None
    examples = tally.sort("len", "ein", descending=[True, False]).head(EXAMPLES).drop("len")
    change = "added" if was is None else "removed" if now is None else "changed" if was == now else f"{was} to {now}"
    return {"column": name, "change": change, "rows_changed": tally["len"].sum(), **examples.to_dict(as_series=False)}
