"""Carrying out a plan: read, run the stages, measure, and draft the files. Nothing that readers see changes."""

import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import cast

import polars as pl

from bmfkit.errors import DataError, warn
from bmfkit.pipeline import stages
from bmfkit.pipeline.phases import LAST_PHASES, Phase, Phases
from bmfkit.pipeline.plan import Plan, Step, plan as make_plan
from bmfkit.pipeline.replacing import check_lookups, check_replacement
from bmfkit.quality.data_dictionary import data_dictionary
from bmfkit.quality.evidence import Evidence, evidence_of
from bmfkit.quality.judging import run_gates
from bmfkit.quality.measuring import measure_raw, measure_table
from bmfkit.quality.profiles import Reading
from bmfkit.quality.report import Report
from bmfkit.store import raw_copies
from bmfkit.store.checkpoints import MISSING, RAW, Checkpoint, side_by_side
from bmfkit.store.drafts import Draft, draft_document, draft_tables
from bmfkit.store.manifest import ColumnEntry
from bmfkit.store.raw_copies import Capture
from bmfkit.store.workspace import CSV, DICTIONARY, EXCLUSIONS, INTERMEDIATE, PARQUET
from bmfkit.transforms import dictionary
from bmfkit.transforms.own_stages import OwnStage
from bmfkit.transforms.recipe import Recipe, columns_of
from bmfkit.wording import counted, listed


@dataclass(frozen=True)
class Staged:
    """As far as the plan got. It stops early as asked, or once a gate that needs no other vintage has failed."""

    plan: Plan
    copy: Capture
    evidence: Evidence | str  # what was measured, or why the source cannot be read
    checkpoints: Mapping[str, Checkpoint] = field(default_factory=dict)
    drafts: Mapping[str, Draft] = field(default_factory=dict)
    columns: Sequence[ColumnEntry] = ()


def execute(plan: Plan, phases: Phases) -> Staged:
    with phases.timing("extraction") as phase:
        plan, copy = _extract(plan, phase, phases)
    request, shelf = plan.request, plan.request.shelf(plan.slot.vintage)
    if plan.existing and plan.standing and not plan.steps:
        _take(plan, copy)
        for name in ("pre-validation", *(stage.name for stage in request.stages.values()), *LAST_PHASES[:-1]):
            phases.add(Phase(name, "reused"))
        return Staged(plan, copy, evidence_of(plan.existing, plan.standing))
    recipes = stages.declare(request)

    with phases.timing("pre-validation") as phase:
        try:
            made = {RAW: _follow(plan.steps[0], phase, partial(stages.read_source, plan, copy, shelf))}
        except DataError as error:
            phase.status = "failed"
            return Staged(plan, copy, str(error))
        evidence = _measure_source(plan, copy, made[RAW])
        phase.rows_read = evidence.reading["lines_read"]
        check_replacement(plan, evidence.scope)
        _take(plan, copy)
        drafts = {}
        if EXCLUSIONS in plan.writes:
            excluded = pl.read_ipc(io.BytesIO(made[RAW].notes.exclusions))
            drafts[EXCLUSIONS] = draft_document(plan.slot, EXCLUSIONS, excluded)
        if _fails_alone(plan, evidence):
            return Staged(plan, copy, evidence, made, drafts)

    for step in plan.steps[1:]:
        name = step.checkpoint
        with phases.timing(step.phase) as phase:
            phase.rows_read = made[RAW].label.rows
            made[name] = _follow(step, phase, partial(stages.run_stage, plan, name, recipes[name], made, shelf))
    evidence = replace(evidence, rows_by_step={name: each.label.rows for name, each in made.items()})
    if request.stop_after:
        return Staged(plan, copy, evidence, made, drafts)

    with phases.timing("post-validation") as phase:
        evidence = _measure_table(plan, evidence, made, recipes, phase)
        if not evidence.table or _fails_alone(plan, evidence):
            return Staged(plan, copy, evidence, made, drafts)

    columns = dictionary.entries({request.stages[name].name: declared for name, declared in recipes.items()})
    table = side_by_side(list(made.values()))
    with phases.timing("intermediate") as phase:
        drafts |= _write(plan, [INTERMEDIATE], table.select(), evidence, phase)
    with phases.timing("processed", goes_on=True) as phase:
        drafts |= _write(plan, [PARQUET, CSV], table.select(each["name"] for each in columns), evidence, phase)
        if DICTIONARY in plan.writes:
            described = data_dictionary(columns, evidence.table)
            drafts[DICTIONARY] = draft_document(plan.slot, DICTIONARY, described)
    return Staged(plan, copy, evidence, made, drafts, columns)


def stops(plan: Plan, report: Report) -> bool:
    """Whether the report keeps the vintage from being built. Not even --no-strict puts bad content in place of good."""
    failed = report.with_status("failed")
    guards_good_one = plan.existing and plan.existing.is_trusted and not plan.same_input and not plan.request.replace
    return bool(failed and (plan.request.strict or guards_good_one or any(each.severity == "fatal" for each in failed)))


def _fails_alone(plan: Plan, evidence: Evidence) -> bool:
    return stops(plan, run_gates(plan.request.dataset.gates, evidence, plan.policy))


def _extract(plan: Plan, phase: Phase, phases: Phases) -> tuple[Plan, Capture]:
    """Keep an untouched copy of the source. What is remote is saved even if it is then refused."""
    copy, must_read = plan.copy, bool(plan.steps) and not plan.steps[0].reuses
    damage = copy.damage(plan.slot, thorough=must_read) if copy else None
    phase.status = "reused"
    if plan.offer and (not copy or damage):
        if plan.offer.local_paths:
            check_replacement(plan)
        copy, phase.status = raw_copies.store(plan.slot, plan.offer, phases.progress), "done"
        plan = make_plan(plan.request, plan.offer, copy)
    elif damage:
        problem = f"The raw copy {damage}. Restore it, or give its source again with --source."
        if must_read:
            raise DataError(f"{plan.slot.vintage} was left as it is. {problem}")
        warn(problem)
    assert copy, "a plan has an offer or a copy"
    check_replacement(plan)
    check_lookups(plan)
    phase.bytes = sum(file.bytes for file in copy.files)
    phase.note = f"{counted(len(copy.files), 'file')}, {phase.bytes / 1e6:,.1f} MB, source: {copy.kind}"
    return plan, copy


def _take(plan: Plan, copy: Capture) -> None:
    """Later runs go on from this copy, unless it is only the built one again: a failed reissue may be waiting."""
    if plan.offer or not plan.same_input:
        raw_copies.take(plan.slot, copy, plan.release, plan.hints)


def _follow(step: Step, phase: Phase, make: Callable[[], Checkpoint]) -> Checkpoint:
    if step.reuses and step.reason:
        warn(f"Reusing {step.checkpoint} as asked, but it is stale: {step.reason}.")
    phase.status = "reused" if step.reuses else "done"
    phase.note = "" if step.reason in (None, MISSING) else f"stale: {step.reason}" if step.reuses else str(step.reason)
    checkpoint = step.reuses or make()
    phase.rows_written, phase.bytes = checkpoint.label.rows, checkpoint.path.stat().st_size
    return checkpoint


def _measure_source(plan: Plan, copy: Capture, raw: Checkpoint) -> Evidence:
    if plan.existing and plan.standing:
        return evidence_of(plan.existing, plan.standing)
    dataset, reading = plan.request.dataset, cast(Reading, raw.notes.reading)
    profile = measure_raw(raw.scan(), dataset.survey, plan.slot.vintage, raw.notes.sound_fields)
    scope = dataset.scope_of(copy, reading, profile)
    return Evidence(reading, profile, scope, plan.slot.vintage, plan.release, copy.kind, copy.sha256)


def _measure_table(
    plan: Plan, evidence: Evidence, made: Mapping[str, Checkpoint], recipes: Mapping[str, list[Recipe]], phase: Phase
) -> Evidence:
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
    table, request = side_by_side(list(made.values())), plan.request
    if lacking := {column.name for column in columns}.difference(table.schema):
        raise DataError(f"The checkpoints are too old to reuse: they lack {listed(sorted(lacking))}. Run without them.")
    profile = measure_table(table, columns, request.dataset.survey, request.lookups)
    own = [
        each.name
        for name in recipes
        if isinstance(request.stages[name], OwnStage)
        for each in columns_of(recipes[name])
    ]
    if empty := [name for name in own if not profile["columns"][name]["distinct"]]:
        warn(
            f"Your column {listed(empty)} is null in every row. If it is looked up, check the keys' case and spelling."
        )
    return replace(evidence, table=profile)


def _write(plan: Plan, names: list[str], table: pl.LazyFrame, evidence: Evidence, phase: Phase) -> dict[str, Draft]:
    rows = phase.rows_read = evidence.raw["rows"]
    drafts = draft_tables(plan.slot, [name for name in names if name in plan.writes], table, rows)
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
