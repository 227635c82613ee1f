"""Making checkpoints: the raw one from the source's files, and each stage's from those before it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl
from polars.io.plugins import register_io_source

from bmfkit.errors import BmfError
from bmfkit.lookups import NAMES
from bmfkit.parquet import as_strings, scan_file
from bmfkit.pipeline.plan import Plan, fingerprint
from bmfkit.pipeline.request import Request
from bmfkit.quality.accounts import account_of
from bmfkit.quality.repeats import exact_repeats, without_rows
from bmfkit.store import checkpoints
from bmfkit.store.checkpoints import RAW, Checkpoint, Notes, Shelf
from bmfkit.store.raw_copies import Capture
from bmfkit.transforms.own_stages import OwnStage
from bmfkit.transforms.recipe import Recipe, add_columns, columns_of, inputs_of


def declare(request: Request) -> dict[str, list[Recipe]]:
    """Each stage's recipes, by checkpoint. This is where a user's files are run."""
    declared: dict[str, list[Recipe]] = {}
    known = {column.name: column.dtype for column in request.dataset.survey.raw_columns}
    for name, stage in request.stages.items():
        declared[name] = stage.recipes(request.lookups)
        if isinstance(stage, OwnStage):
            stage.check(declared[name], known)
        known |= {column.name: column.dtype for column in columns_of(declared[name])}
    return declared


def read_source(plan: Plan, copy: Capture, shelf: Shelf) -> Checkpoint:
    """Stream the files into the raw checkpoint, with the account of every line."""
    request, dataset, path = plan.request, plan.request.dataset, shelf.path(RAW)
    reader = dataset.reader(copy.paths(request.workspace), plan.hints)
    failures: list[BmfError] = []

    def batches(*_: object) -> Iterator[pl.DataFrame]:
        try:
            yield from reader.batches()
        except BmfError as error:  # polars would wrap it, and lose its kind
            failures.append(error)
            raise

    try:
        checksum = checkpoints.write(path, register_io_source(batches, schema=reader.schema))
    except Exception:
        if failures:
            raise failures[0] from None
        raise
    repeats = exact_repeats(scan_file(path), reader.fields)
    if repeats.height:  # rare enough to be worth a second pass
        checksum = checkpoints.write(path, without_rows(scan_file(path), repeats))
    reading, exclusions = account_of(reader, repeats)
    notes = Notes(copy, dict(reading), exclusions.write_ipc(None, compression="zstd").getvalue())
    version = str(dataset.reader_versions[reading["layout"]])
    return shelf.label(RAW, checksum, fingerprint(request, copy.sha256, plan.hints, RAW), version, notes)


def run_stage(
    plan: Plan, name: str, recipes: Sequence[Recipe], made: Mapping[str, Checkpoint], shelf: Shelf
) -> Checkpoint:
    """Give the stage the raw columns and any derived ones that it reads, and keep only what it adds."""
    request = plan.request
    stage, raw, reads = request.stages[name], made[RAW], set(inputs_of(recipes))
    derived = reads.difference(raw.scan().collect_schema())
    upstream = {key: each for key, each in made.items() if derived and derived & set(each.scan().collect_schema())}
    rows = as_strings(checkpoints.side_by_side([raw, *upstream.values()])) if upstream else raw.scan()
    try:
        table = add_columns(recipes, rows, compact=True)
        checksum = checkpoints.write(
            shelf.path(name), table.select(pl.nth(0), *(each.name for each in columns_of(recipes)))
        )
    except (Exception, pl.exceptions.PanicException) as error:
        if isinstance(stage, OwnStage) and not isinstance(error, OSError):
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
    return shelf.label(name, checksum, replace(made_from, lookups=made_from.lookups | own_tables), str(stage.version))
