"""The work of each of the eleven phases."""

from collections.abc import Callable

from bmfkit.errors import DataError, warn
from bmfkit.fetch.offers import Offer
from bmfkit.pipeline import checkpoints, outputs, replacing, verdicts
from bmfkit.pipeline.build import Build, Phase
from bmfkit.pipeline.checkpoints import Checkpoint, side_by_side
from bmfkit.pipeline.fingerprints import RAW, STAGE_BY_CHECKPOINT
from bmfkit.pipeline.raw_checkpoint import write_raw
from bmfkit.quality.evidence import Evidence
from bmfkit.quality.measuring import measure_raw, measure_table
from bmfkit.quality.report import Report
from bmfkit.scope import Scope
from bmfkit.store import raw_copies, swap
from bmfkit.transforms.recipe import add_columns


def extract(build: Build, phase: Phase) -> None:
    """Keep an untouched copy of the source."""
    phase.status = "reused" if take_held_copy(build) else "done"
    replacing.check_source(build)
    if isinstance(build.source, Offer):
        build.source = raw_copies.store(build.workspace, build.source, build.progress)
    files = build.capture.files
    phase.bytes = sum(file.bytes for file in files)
    phase.note = f"{len(files)} file{'s' * (len(files) > 1)}, {phase.bytes / 1e6:,.1f} MB, source: {build.capture.kind}"

    existing = build.existing
    if existing and existing.build == build.key() and not build.options.recomputes_any:
        build.standing_report = Report.stored_with(existing, build.workspace)


def take_held_copy(build: Build) -> bool:
    """Make the workspace's own copy the build's source, if there is one."""
    source = build.source
    if isinstance(source, Offer):
        build.source = raw_copies.already_held(build.workspace, source) or source
    elif not build.options.from_checkpoint:
        build.source = source.as_it_stands(build.workspace)
        if build.source != source:
            warn(f"The raw copy of {build.vintage} has changed since it was stored. Using it as it is.")
    return not isinstance(build.source, Offer)


def pre_validate(build: Build, phase: Phase) -> None:
    """Read every line, and judge the raw rows."""
    try:
        raw = _checkpoint(
            build,
            phase,
            RAW,
            lambda: write_raw(build.checkpoint_path(RAW), build.workspace, build.capture, build.wanted(RAW)),
        )
    except DataError as error:
        build.report = Report.of_unreadable(build.vintage, error)
        verdicts.write_failure(build)
        raise
    reading, standing = raw.notes["reading"], build.standing_report
    phase.rows_read = reading["lines_read"]
    profile = standing.pre_validation if standing and standing.pre_validation else measure_raw(raw.scan())
    scope = Scope.of(profile["rows_by_area"], from_national_source=build.capture.is_national)
    build.evidence = Evidence(reading, profile, scope, build.vintage, build.capture.sha256)
    verdicts.enforce(build)
    replacing.check_scope(build)


def transform(name: str, build: Build, phase: Phase) -> None:
    """Run one stage on the raw columns, and keep only what it adds."""
    stage, raw = STAGE_BY_CHECKPOINT[name], build.checkpoints[RAW]

    def compute() -> Checkpoint:
        table = add_columns(stage.recipes(build.lookups), raw.scan(), compact=True)
        own = table.select("EIN", *(column.name for column in stage.columns(build.lookups)))
        return checkpoints.write(build.checkpoint_path(name), own, build.wanted(name))

    phase.rows_read = raw.rows
    build.evidence.rows_by_step[name] = _checkpoint(build, phase, name, compute).rows


def post_validate(build: Build, phase: Phase) -> None:
    """Measure the whole table, and judge it."""
    evidence, standing = build.evidence, build.standing_report
    phase.rows_read = evidence.raw["rows"]
    if standing:
        evidence.table, phase.status = standing.post_validation, "reused"
    elif set(evidence.rows_by_step.values()) == {phase.rows_read}:  # otherwise rows_preserved fails
        evidence.table = measure_table(side_by_side(list(build.checkpoints.values())), build.lookups)
    report = verdicts.enforce(build)
    phase.note = f"{len(report.with_status('passed'))} of {len(report.checks)} checks are clear"


def write_intermediate(build: Build, phase: Phase) -> None:
    """Stage the intermediate table. The processed ones are staged here too, since one pass can write them all."""
    written = outputs.stage_tables(build)
    phase.status = "done" if written else "reused"
    phase.rows_read = phase.rows_written = build.evidence.raw["rows"]
    phase.bytes = sum(build.outputs[name].bytes for name in written)


def write_processed(build: Build, phase: Phase) -> None:
    """Stage the dictionary and the reports, and swap everything in."""
    report = verdicts.enforce(build)
    phase.rows_read = phase.rows_written = report.rows
    existing = build.existing
    is_same = existing and report == build.standing_report and build.phases[-2].status == "reused"
    if existing and is_same and existing.has_intact(build.workspace, *existing.outputs):
        build.outputs, phase.status = existing.outputs, "reused"
    else:
        phase.bytes = sum(build.outputs[name].bytes for name in outputs.stage_documents(build, report))
        swap.commit(build.workspace, outputs.manifest_of(build, report))
    verdicts.clear_failure(build)
    outputs.write_index(build.workspace)


def _checkpoint(build: Build, phase: Phase, name: str, compute: Callable[[], Checkpoint]) -> Checkpoint:
    """Reuse the checkpoint if it is fresh or was asked for. Otherwise compute it, and say why."""
    resumed = name in build.checkpoints
    found = build.checkpoints[name] if resumed else checkpoints.read(build.checkpoint_path(name))
    reason = why_not_reused(build, name, found)
    if isinstance(found, Checkpoint) and (resumed or not reason):
        checkpoint, phase.status = found, "reused"
        if reason:
            phase.note = f"stale: {reason}"
            warn(f"Reusing {name} as asked, but it is stale: {reason}.")
    else:
        phase.note = str(reason) if build.checkpoint_path(name).exists() else ""
        checkpoint = compute()
    build.checkpoints[name] = checkpoint
    phase.rows_written, phase.bytes = checkpoint.rows, checkpoint.path.stat().st_size
    return checkpoint


def why_not_reused(build: Build, name: str, found: Checkpoint | str) -> str | None:
    if isinstance(found, str):
        return found
    return found.fingerprint.changes_to(build.wanted(name)) or ("as asked" if build.options.recomputes(name) else None)
