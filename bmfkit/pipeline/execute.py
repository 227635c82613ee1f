"""Carrying out a plan: read, run the stages, measure, and draft the files. Nothing that readers see changes."""

import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import cast

import polars as pl

from bmfkit.core.errors import DataError, warn
from bmfkit.core.wording import counted, listed
from bmfkit.pipeline import stages
from bmfkit.pipeline.phases import LAST_PHASES, Phase, Phases
from bmfkit.pipeline.plan import Plan, StagePlan, plan as make_plan
from bmfkit.pipeline.replacing import check_lookups, check_replacement
from bmfkit.quality.evaluate import run_gates
from bmfkit.quality.gate import GateInput, gate_input_of
from bmfkit.quality.measure import data_dictionary, measure_raw, measure_table
from bmfkit.quality.measurements import Reading
from bmfkit.quality.report import Report
from bmfkit.transforms import dictionary
from bmfkit.transforms.columns import ColumnEntry
from bmfkit.transforms.recipe import Recipe, columns_of
from bmfkit.transforms.user_stages import UserStage
from bmfkit.workspace import raw_copies
from bmfkit.workspace.checkpoints import MISSING, RAW, Checkpoint, combine_checkpoints
from bmfkit.workspace.paths import CSV, DICTIONARY, EXCLUSIONS, INTERMEDIATE, PARQUET
from bmfkit.workspace.raw_copies import RawCopy
from bmfkit.workspace.swap import PendingFile, write_pending_document, write_pending_tables


@dataclass(frozen=True)
class Build:
    """As far as the plan got. It stops early as asked, or once a gate that needs no other vintage has failed."""

    plan: Plan
    copy: RawCopy
    evidence: GateInput | str  # what was measured, or why the source cannot be read
    checkpoints: Mapping[str, Checkpoint] = field(default_factory=dict)
    drafts: Mapping[str, PendingFile] = field(default_factory=dict)
    columns: Sequence[ColumnEntry] = ()


def execute(plan: Plan, phases: Phases) -> Build:
    with phases.timing("extraction") as phase:
        plan, copy = _extract(plan, phase, phases)
    request, store = plan.request, plan.request.store(plan.paths.vintage)
    if plan.existing and plan.standing and not plan.steps:
        _take(plan, copy)
        for name in ("pre-validation", *(stage.name for stage in request.stages.values()), *LAST_PHASES[:-1]):
            phases.add(Phase(name, "reused"))
        return Build(plan, copy, gate_input_of(plan.existing, plan.standing))
    recipes = stages.declare(request)

    with phases.timing("pre-validation") as phase:
        try:
            made = {RAW: _follow(plan.steps[0], phase, partial(stages.read_source, plan, copy, store))}
        except DataError as error:
            phase.status = "failed"
            return Build(plan, copy, str(error))
        evidence = _measure_source(plan, copy, made[RAW])
        phase.rows_read = evidence.reading["lines_read"]
        check_replacement(plan, evidence.scope)
        _take(plan, copy)
        drafts = {}
        if EXCLUSIONS in plan.writes:
            excluded = pl.read_ipc(io.BytesIO(made[RAW].notes.exclusions))
            drafts[EXCLUSIONS] = write_pending_document(plan.paths, EXCLUSIONS, excluded)
        if _fails_alone(plan, evidence):
            return Build(plan, copy, evidence, made, drafts)

    for step in plan.steps[1:]:
        name = step.checkpoint
        with phases.timing(step.phase) as phase:
            phase.rows_read = made[RAW].label.rows
            made[name] = _follow(step, phase, partial(stages.run_stage, plan, name, recipes[name], made, store))
    evidence = replace(evidence, rows_by_step={name: each.label.rows for name, each in made.items()})
    if request.stop_after:
        return Build(plan, copy, evidence, made, drafts)

    with phases.timing("post-validation") as phase:
        evidence = _measure_table(plan, evidence, made, recipes, phase)
        if not evidence.table or _fails_alone(plan, evidence):
            return Build(plan, copy, evidence, made, drafts)

    columns = dictionary.entries({request.stages[name].name: declared for name, declared in recipes.items()})
    table = combine_checkpoints(list(made.values()))
    with phases.timing("intermediate") as phase:
        drafts |= _write(plan, [INTERMEDIATE], table.select(), evidence, phase)
    with phases.timing("processed", goes_on=True) as phase:
        drafts |= _write(plan, [PARQUET, CSV], table.select(each["name"] for each in columns), evidence, phase)
        if DICTIONARY in plan.writes:
            described = data_dictionary(columns, evidence.table)
            drafts[DICTIONARY] = write_pending_document(plan.paths, DICTIONARY, described)
    return Build(plan, copy, evidence, made, drafts, columns)


def stops(plan: Plan, report: Report) -> bool:
    """Whether the report keeps the vintage from being built. Not even --no-strict puts bad content in place of good."""
    failed = report.with_status("failed")
    guards_good_one = plan.existing and plan.existing.is_trusted and not plan.same_input and not plan.request.replace
    return bool(failed and (plan.request.strict or guards_good_one or any(each.severity == "fatal" for each in failed)))


def _fails_alone(plan: Plan, evidence: GateInput) -> bool:
    return stops(plan, run_gates(plan.request.dataset.gates, evidence, plan.policy))


def _extract(plan: Plan, phase: Phase, phases: Phases) -> tuple[Plan, RawCopy]:
    """Keep an untouched copy of the source. What is remote is saved even if it is then refused."""
    copy, must_read = plan.copy, bool(plan.steps) and not plan.steps[0].reuses
    damage = copy.damage(plan.paths, thorough=must_read) if copy else None
    phase.status = "reused"
    if plan.offer and (not copy or damage):
        if plan.offer.local_paths:
            check_replacement(plan)
        copy, phase.status = raw_copies.store(plan.paths, plan.offer, phases.progress), "done"
        plan = make_plan(plan.request, plan.offer, copy)
    elif damage:
        problem = f"The raw copy {damage}. Restore it, or give its source again with --source."
        if must_read:
            raise DataError(f"{plan.paths.vintage} was left as it is. {problem}")
        warn(problem)
    assert copy, "a plan has an offer or a copy"
    check_replacement(plan)
    check_lookups(plan)
    phase.bytes = sum(file.bytes for file in copy.files)
    phase.note = f"{counted(len(copy.files), 'file')}, {phase.bytes / 1e6:,.1f} MB, source: {copy.kind}"
    return plan, copy


def _take(plan: Plan, copy: RawCopy) -> None:
    """Later runs go on from this copy, unless it is only the built one again: a failed reissue may be waiting."""
    if plan.offer or not plan.same_input:
        raw_copies.take(plan.paths, copy, plan.release, plan.hints)


def _follow(step: StagePlan, phase: Phase, make: Callable[[], Checkpoint]) -> Checkpoint:
    if step.reuses and step.reason:
        warn(f"Reusing {step.checkpoint} as asked, but it is stale: {step.reason}.")
    phase.status = "reused" if step.reuses else "done"
    phase.note = "" if step.reason in (None, MISSING) else f"stale: {step.reason}" if step.reuses else str(step.reason)
    checkpoint = step.reuses or make()
    phase.rows_written, phase.bytes = checkpoint.label.rows, checkpoint.path.stat().st_size
    return checkpoint


def _measure_source(plan: Plan, copy: RawCopy, raw: Checkpoint) -> GateInput:
    if plan.existing and plan.standing:
        return gate_input_of(plan.existing, plan.standing)
    dataset, reading = plan.request.dataset, cast(Reading, raw.notes.reading)
    profile = measure_raw(raw.scan(), dataset.survey, plan.paths.vintage, raw.notes.sound_fields)
    scope = dataset.scope_of(copy, reading, profile)
    return GateInput(reading, profile, scope, plan.paths.vintage, plan.release, copy.kind, copy.sha256)


def _measure_table(
    plan: Plan, evidence: GateInput, made: Mapping[str, Checkpoint], recipes: Mapping[str, list[Recipe]], phase: Phase
) -> GateInput:
    phase.rows_read = evidence.raw["rows"]
    if plan.standing:
        phase.status = "reused"
    if plan.standing or set(evidence.rows_by_step.values()) != {phase.rows_read}:  # then rows_preserved fails
        return evidence
    # What is reused though stale has the labels of other tables than today's.
    stale = {step.checkpoint for step in plan.steps if step.reuses and step.reason}
    columns = [
        replace(each, rule=None) if name in stale else each for name in recipes for each in columns_of(recipes[name])
    ]
    table, request = combine_checkpoints(list(made.values())), plan.request
    if lacking := {column.name for column in columns}.difference(table.schema):
        raise DataError(f"The checkpoints are too old to reuse: they lack {listed(sorted(lacking))}. Run without them.")
    profile = measure_table(table, columns, request.dataset.survey, request.lookups)
    own = [
        each.name
        for name in recipes
        if isinstance(request.stages[name], UserStage)
        for each in columns_of(recipes[name])
    ]
    if empty := [name for name in own if not profile["columns"][name]["distinct"]]:
        warn(
            f"Your column {listed(empty)} is null in every row. If it is looked up, check the keys' case and spelling."
        )
    return replace(evidence, table=profile)


def _write(
    plan: Plan, names: list[str], table: pl.LazyFrame, evidence: GateInput, phase: Phase
) -> dict[str, PendingFile]:
    rows = phase.rows_read = evidence.raw["rows"]
    drafts = write_pending_tables(plan.paths, [name for name in names if name in plan.writes], table, rows)
    phase.status = (
        "done"
        if drafts
        else "reused"
        if plan.standing and plan.existing and set(names) & set(plan.existing.outputs)
        else "skipped"
    )
    phase.rows_written = None if phase.status == "skipped" else rows
    phase.bytes = sum(draft.file.bytes for draft in drafts.values())
    return drafts
