"""Running the stages. `run`, `backfill`, `preview` and `validate` all use `run_stages`."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from bmfkit.core.parquet import as_strings, write_checkpoint
from bmfkit.lookups import NAMES
from bmfkit.transforms.recipe import add_columns, inputs_of
from bmfkit.transforms.user_stages import PreparedStage, UserStage
from bmfkit.workspace.checkpoints import MISSING, RAW, Checkpoint, CheckpointStore, combine_checkpoints
from bmfkit.workspace.run_log import Phase, Phases


@dataclass(frozen=True)
class CheckpointPlan:
    """Whether a run reuses a checkpoint or computes it."""

    reuse: Checkpoint | None = None
    reason: str | None = None  # why the checkpoint is not fresh; `from_checkpoint` reuses it anyway

    @property
    def reuses_stale(self) -> bool:
        return bool(self.reuse and self.reason)

    def describe(self, phase: Phase, checkpoint: Checkpoint) -> None:
        phase.status = "reused" if self.reuse else "done"
        if self.reason not in (None, MISSING):
            phase.note = f"stale: {self.reason}" if self.reuse else str(self.reason)
        phase.rows_written = checkpoint.metadata.rows
        phase.bytes = checkpoint.path.stat().st_size


def run_stages(
    stages: Mapping[str, PreparedStage],
    raw: Checkpoint,
    store: CheckpointStore,
    plans: Mapping[str, CheckpointPlan],
    phases: Phases,
) -> dict[str, Checkpoint]:
    """Compute or reuse each checkpoint that `plans` names, in order, and return them after the raw one."""
    checkpoints = {RAW: raw}
    for name, prepared in stages.items():
        if name in plans:
            with phases.timing(prepared.stage.name) as phase:
                phase.rows_read = raw.metadata.rows
                checkpoints[name] = plans[name].reuse or _run_stage(name, prepared, checkpoints, store)
                plans[name].describe(phase, checkpoints[name])
    return checkpoints


def _run_stage(
    name: str, prepared: PreparedStage, earlier: Mapping[str, Checkpoint], store: CheckpointStore
) -> Checkpoint:
    """Give the stage the raw columns and any derived columns that it reads, and store only the columns that it adds."""
    stage = prepared.stage
    raw = earlier[RAW]
    derived_inputs = set(inputs_of(prepared.recipes)).difference(raw.columns)
    upstream = {key: each for key, each in earlier.items() if derived_inputs.intersection(each.columns)}
    rows = as_strings(combine_checkpoints([raw, *upstream.values()]).select()) if upstream else raw.scan()

    columns = [raw.columns[0], *(column.name for column in prepared.columns)]
    carried: dict[str, str] = {}
    table_digests: dict[str, str] = {}
    for recipe in prepared.recipes:
        carried |= recipe.carried(raw.columns)
        table_digests |= {table: prepared.lookups.digest(table) for table in sorted(recipe.tables) if table in NAMES}
        for path, content in recipe.own_tables.items():
            table_digests[Path(os.path.relpath(path, store.paths.workspace.root)).as_posix()] = content
    try:
        table = add_columns(prepared.recipes, rows, compact=True)
        checksum = write_checkpoint(store.path(name), table.select(columns).drop(carried))
    except (Exception, pl.exceptions.PanicException) as error:
        if isinstance(stage, UserStage) and not isinstance(error, OSError):
            stage.find_fault(prepared.recipes, rows)  # raises an error that names the user's transform
        raise
    fingerprint = replace(
        raw.fingerprint,
        code=stage.code,
        lookups=table_digests,
        polars=pl.__version__,
        upstream={key: each.fingerprint.key for key, each in upstream.items()},
    )
    return store.record(name, checksum, fingerprint, str(stage.version), carried=carried, columns=columns)
