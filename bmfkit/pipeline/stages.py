"""Making checkpoints: the raw one from the source's files, and each stage's from those before it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from bmfkit.core.parquet import as_strings, write_checkpoint
from bmfkit.lookups import NAMES
from bmfkit.pipeline.options import RunOptions
from bmfkit.pipeline.plan import Plan, fingerprint
from bmfkit.quality.source_reader import spool
from bmfkit.transforms.recipe import Recipe, add_columns, columns_of, inputs_of
from bmfkit.transforms.user_stages import UserStage
from bmfkit.workspace import checkpoints
from bmfkit.workspace.checkpoints import RAW, Checkpoint, CheckpointStore, ReadSummary
from bmfkit.workspace.raw_copies import RawCopy


def declare(request: RunOptions) -> dict[str, list[Recipe]]:
    """Each stage's recipes, by checkpoint. This is where a user's files are run."""
    declared: dict[str, list[Recipe]] = {}
    known = {column.name: column.dtype for column in request.dataset.survey.raw_columns}
    for name, stage in request.stages.items():
        declared[name] = stage.recipes(request.lookups)
        if isinstance(stage, UserStage):
            stage.check(declared[name], known)
        known |= {column.name: column.dtype for column in columns_of(declared[name])}
    return declared


def read_source(plan: Plan, copy: RawCopy, store: CheckpointStore) -> Checkpoint:
    """Stream the files into the raw checkpoint, with the account of every line."""
    request, dataset, path = plan.request, plan.request.dataset, store.path(RAW)
    reader = dataset.reader(copy.paths(request.workspace), plan.hints)
    checksum, reading, exclusions = spool(reader, path)
    notes = ReadSummary(
        copy, dict(reading), exclusions.write_ipc(None, compression="zstd").getvalue(), sorted(reader.sound_fields)
    )
    version = str(dataset.reader_versions[reading["layout"]])
    return store.label(RAW, checksum, fingerprint(request, copy.sha256, plan.hints, RAW), version, notes=notes)


def run_stage(
    plan: Plan, name: str, recipes: Sequence[Recipe], made: Mapping[str, Checkpoint], store: CheckpointStore
) -> Checkpoint:
    """Give the stage the raw columns and any derived ones that it reads, and keep only what it adds."""
    request = plan.request
    stage, raw, reads = request.stages[name], made[RAW], set(inputs_of(recipes))
    derived = reads.difference(raw.columns)
    upstream = {key: each for key, each in made.items() if derived and derived & set(each.columns)}
    rows = as_strings(checkpoints.combine_checkpoints([raw, *upstream.values()]).select()) if upstream else raw.scan()
    columns = [raw.columns[0], *(each.name for each in columns_of(recipes))]
    carried = {each: field for recipe in recipes for each, field in recipe.carried(raw.columns).items()}
    try:
        table = add_columns(recipes, rows, compact=True)
        checksum = write_checkpoint(store.path(name), table.select(columns).drop(carried))
    except (Exception, pl.exceptions.PanicException) as error:
        if isinstance(stage, UserStage) and not isinstance(error, OSError):
            stage.find_fault(recipes, rows)
        raise
    tables = sorted({table for recipe in recipes for table in recipe.tables if table in NAMES})
    keys = {key: each.label.fingerprint.key for key, each in upstream.items()}
    made_from = fingerprint(request, plan.input, plan.hints, name, tables, keys)
    own_tables = {
        Path(os.path.relpath(path, request.workspace.root)).as_posix(): content
        for recipe in recipes
        for path, content in recipe.own_tables.items()
    }
    made_from = replace(made_from, lookups=made_from.lookups | own_tables)
    return store.label(name, checksum, made_from, str(stage.version), carried=carried, columns=columns)
