"""Step 3 of a run: fetch, read, transform, measure, and write pending files. Nothing that readers see changes."""

import io
from dataclasses import dataclass, field, replace
from typing import cast

import polars as pl

from bmfkit.core.arguments import option
from bmfkit.core.errors import DataError, warn
from bmfkit.core.wording import counted, listed
from bmfkit.download.source import Source
from bmfkit.pipeline.judge import fails_without_comparison, refuse_unsafe_replacement, reject
from bmfkit.pipeline.plan import Action, Plan, make_plan
from bmfkit.pipeline.stages import run_stages
from bmfkit.quality.gate import GateInput, gate_input_of
from bmfkit.quality.measure import data_dictionary, measure_raw, measure_table
from bmfkit.quality.measurements import Reading
from bmfkit.quality.report import Report
from bmfkit.quality.source_reader import write_raw_rows
from bmfkit.transforms import dictionary
from bmfkit.transforms.columns import ColumnEntry
from bmfkit.transforms.user_stages import PreparedStage, UserStage, prepare_stages, reporting_exits
from bmfkit.workspace import raw_copies
from bmfkit.workspace.checkpoints import RAW, Checkpoint, CheckpointStore, ReadSummary, combine_checkpoints
from bmfkit.workspace.paths import CSV, DICTIONARY, EXCLUSIONS, INTERMEDIATE, PARQUET
from bmfkit.workspace.raw_copies import RawCopy
from bmfkit.workspace.run_log import Phase, Phases
from bmfkit.workspace.swap import PendingFile, write_pending_document, write_pending_tables


@dataclass
class Build:
    """What a run has made. It is incomplete if the run stopped as asked, or at a gate that needs no other vintage."""

    plan: Plan
    copy: RawCopy
    measured: GateInput
    checkpoints: dict[str, Checkpoint]
    files: dict[str, PendingFile] = field(default_factory=dict)
    columns: list[ColumnEntry] = field(default_factory=list)


def execute(plan: Plan, phases: Phases) -> Build:
    plan, copy = _extract(plan, phases)
    if plan.action is Action.UP_TO_DATE:
        return _reuse_everything(plan, copy, phases)
    context = plan.context
    stages = prepare_stages(context.stages, context.dataset.profile_spec.raw_columns, context.lookups)
    store = context.checkpoint_store(plan.paths.vintage)

    build = _pre_validate(plan, copy, store, phases)
    if fails_without_comparison(plan, build.measured):
        return build
    with reporting_exits(context.user_stages):
        build.checkpoints = run_stages(stages, build.checkpoints[RAW], store, plan.checkpoints, phases)
        rows_by_step = {name: checkpoint.metadata.rows for name, checkpoint in build.checkpoints.items()}
        build.measured = replace(build.measured, rows_by_step=rows_by_step)
        if context.options.stop_after:
            return build
        _post_validate(build, stages, phases)
    if not fails_without_comparison(plan, build.measured):
        _write_outputs(build, stages, phases)
    return build


def _extract(plan: Plan, phases: Phases) -> tuple[Plan, RawCopy]:
    """Make sure that the workspace has an intact copy of the source. A download is kept even if it is then refused."""
    with phases.timing("extraction") as phase:
        phase.status = "reused"
        copy = plan.copy
        must_read = RAW in plan.checkpoints and not plan.checkpoints[RAW].reuse
        damage = copy.damage(plan.paths, thorough=must_read) if copy else None
        if isinstance(plan.source, Source) and (damage or not copy):
            if plan.source.local_paths:
                refuse_unsafe_replacement(plan)
            copy = raw_copies.store(plan.paths, plan.source, phases.progress)
            plan = make_plan(plan.context, plan.source, fetched=copy)
            phase.status = "done"
        elif damage:
            problem = f"The raw copy {damage}. Restore it, or pass the original file again with {option('source')}."
            if must_read:
                raise DataError(f"{plan.paths.vintage} was not changed. {problem}")
            warn(problem)
        assert copy, "a source has been fetched by now"
        refuse_unsafe_replacement(plan)
        phase.bytes = sum(file.bytes for file in copy.files)
        phase.note = f"{counted(len(copy.files), 'file')}, {phase.bytes / 1e6:,.1f} MB, source: {copy.kind}"
    return plan, copy


def _reuse_everything(plan: Plan, copy: RawCopy, phases: Phases) -> Build:
    assert plan.existing and plan.reusable_report, "only a built vintage is up to date"
    _mark_in_use(plan, copy)
    for phase in planned_phases(plan):
        if phase.name not in ("extraction", "processed"):  # one is done, and the commit decides the other
            phases.add(Phase(phase.name, "reused", rows_written=plan.existing.rows))
    checkpoints = {name: each.reuse for name, each in plan.checkpoints.items() if each.reuse}
    return Build(plan, copy, gate_input_of(plan.existing, plan.reusable_report), checkpoints)


def planned_phases(plan: Plan) -> list[Phase]:
    """Describe the plan phase by phase, as a dry run shows it."""

    def phase(name: str, runs: bool, note: str | None = None) -> Phase:
        return Phase(name, "would run" if runs else "would reuse", note or "")

    context = plan.context
    is_build = plan.action is Action.BUILD
    phases = [phase("extraction", not plan.copy, ", ".join(plan.source.locations[:4]))]
    for name in context.planned_checkpoints:
        title = "pre-validation" if name == RAW else context.stages[name].name
        checkpoint = plan.checkpoints.get(name)
        phases.append(phase(title, not checkpoint.reuse, checkpoint.reason) if checkpoint else phase(title, False))
    if not context.options.stop_after:
        phases.append(phase("post-validation", is_build, plan.reason if is_build else None))
        if INTERMEDIATE in (*plan.writes, *context.outputs):
            phases.append(phase("intermediate", INTERMEDIATE in plan.writes))
        phases.append(phase("processed", bool(plan.writes), None if is_build else plan.reason))
    return phases


def _mark_in_use(plan: Plan, copy: RawCopy) -> None:
    """Make later runs build from this copy. Rebuilding from the old copy must not displace a failed reissue."""
    if isinstance(plan.source, Source) or not plan.is_same_input:
        raw_copies.mark_in_use(plan.paths, copy, plan.release, plan.read_options)


def read_source(plan: Plan, copy: RawCopy, store: CheckpointStore) -> Checkpoint:
    """Stream the copy's files into the raw checkpoint, accounting for every line."""
    dataset = plan.context.dataset
    reader = dataset.reader(copy.paths(plan.context.workspace), plan.read_options)
    checksum, reading, exclusions = write_raw_rows(reader, store.path(RAW))
    summary = ReadSummary(copy, dict(reading), exclusions.write_ipc(None, compression="zstd").getvalue())
    version = str(dataset.reader_versions[reading["layout"]])
    return store.record(RAW, checksum, plan.raw_fingerprint, version, notes=summary)


def _pre_validate(plan: Plan, copy: RawCopy, store: CheckpointStore, phases: Phases) -> Build:
    """Read the source and measure its raw rows."""
    dataset = plan.context.dataset
    with phases.timing("pre-validation") as phase:
        try:
            raw = plan.checkpoints[RAW].reuse or read_source(plan, copy, store)
        except DataError as error:
            gate_names = [gate.name for gate in dataset.gates]
            reject(plan, Report.of_unreadable(plan.paths.vintage, str(error), gate_names))
        plan.checkpoints[RAW].describe(phase, raw)
        if plan.existing and plan.reusable_report:
            measured = gate_input_of(plan.existing, plan.reusable_report)
        else:
            reading = cast(Reading, raw.read_summary.reading)
            profile = measure_raw(raw.scan(), dataset.profile_spec, plan.paths.vintage)
            scope = dataset.scope_of(copy, reading, profile)
            measured = GateInput(reading, profile, scope, plan.paths.vintage, plan.release, copy.kind, copy.sha256)
        phase.rows_read = measured.reading["lines_read"]
        refuse_unsafe_replacement(plan, measured.scope)
        _mark_in_use(plan, copy)
        build = Build(plan, copy, measured, {RAW: raw})
        if EXCLUSIONS in plan.writes:
            excluded = pl.read_ipc(io.BytesIO(raw.read_summary.exclusions))
            build.files[EXCLUSIONS] = write_pending_document(plan.paths, EXCLUSIONS, excluded)
    return build


def _post_validate(build: Build, stages: dict[str, PreparedStage], phases: Phases) -> None:
    """Measure the whole table."""
    plan = build.plan
    with phases.timing("post-validation") as phase:
        phase.rows_read = build.measured.raw["rows"]
        if plan.reusable_report:
            phase.status = "reused"
            return
        if set(build.measured.rows_by_step.values()) != {phase.rows_read}:
            return  # the checkpoints cannot be combined, and the gate rows_preserved will fail
        columns = []
        for name, prepared in stages.items():
            # A stale checkpoint has labels from older lookup tables, which today's rules would reject.
            is_stale = plan.checkpoints[name].reuses_stale
            columns += [replace(column, rule=None) if is_stale else column for column in prepared.columns]
        table = combine_checkpoints(list(build.checkpoints.values()))
        if missing := sorted({column.name for column in columns}.difference(table.schema)):
            raise DataError(
                f"The checkpoints are too old to reuse: they lack {listed(missing)}. "
                f"Run again without {option('from_checkpoint')}."
            )
        profile = measure_table(table, columns, plan.context.dataset.profile_spec, plan.context.lookups)
        build.measured = replace(build.measured, table=profile)

        user_stages = [prepared for prepared in stages.values() if isinstance(prepared.stage, UserStage)]
        user_columns = [column.name for prepared in user_stages for column in prepared.columns]
        if empty := listed(name for name in user_columns if not profile["columns"][name]["distinct"]):
            warn(
                f"Your column {empty} is null in every row. If its values come from a lookup table, check the "
                "capitalization and spelling of the table's keys."
            )


def _write_outputs(build: Build, stages: dict[str, PreparedStage], phases: Phases) -> None:
    plan = build.plan
    build.columns = dictionary.entries({prepared.stage.name: prepared.recipes for prepared in stages.values()})
    table = combine_checkpoints(list(build.checkpoints.values()))
    derived = [column["name"] for column in build.columns]
    columns_by_output = {INTERMEDIATE: list(table.schema), PARQUET: derived, CSV: derived}
    to_write = {name: columns for name, columns in columns_by_output.items() if name in plan.writes}

    with phases.timing("processed", continues=True) as phase:  # the commit is timed as part of this phase
        if to_write:
            build.files |= write_pending_tables(plan.paths, table, to_write, build.measured.raw["rows"])
        intermediate = Phase("intermediate", note="timed as part of the next phase" if INTERMEDIATE in to_write else "")
        _describe_writing(build, [INTERMEDIATE], intermediate)
        phases.add(intermediate)
        _describe_writing(build, [PARQUET, CSV], phase)
        if DICTIONARY in plan.writes:
            assert build.measured.table, "a table that was not measured fails rows_preserved"
            described = data_dictionary(build.columns, build.measured.table)
            build.files[DICTIONARY] = write_pending_document(plan.paths, DICTIONARY, described)


def _describe_writing(build: Build, names: list[str], phase: Phase) -> None:
    """Record in the phase what was written of these outputs."""
    plan = build.plan
    rows = build.measured.raw["rows"]
    written = [build.files[name] for name in names if name in build.files]
    if not written:
        is_stored = plan.action is Action.ADD_FILES and plan.existing and names[0] in plan.existing.outputs
        phase.status = "reused" if is_stored else "skipped"
    phase.rows_read = rows
    phase.rows_written = None if phase.status == "skipped" else rows
    phase.bytes = sum(pending.file.bytes for pending in written)
