"""Step 5 of a run: make a judged build visible. The caller holds the workspace's lock."""

from contextlib import suppress
from dataclasses import replace

from bmfkit import __version__
from bmfkit.core.errors import DataError, note, warn
from bmfkit.core.vintage import posting_day
from bmfkit.core.wording import listed
from bmfkit.download.source import Source
from bmfkit.pipeline.execute import Build
from bmfkit.pipeline.plan import Plan
from bmfkit.quality import dating, evaluate, site
from bmfkit.quality.report import Report
from bmfkit.workspace import catalog, documents, raw_copies
from bmfkit.workspace.checkpoints import RAW
from bmfkit.workspace.manifest import Manifest, Origin, Rules
from bmfkit.workspace.paths import REPORT
from bmfkit.workspace.run_log import Phases
from bmfkit.workspace.settings import save_lookups


def commit(build: Build, report: Report, phases: Phases) -> Manifest:
    """Swap in the build's files, and judge later vintages again."""
    plan = build.plan
    context = plan.context
    with phases.timing("processed") as phase:
        if context.options.lookups is not None:  # first, so that a crash cannot leave a vintage without its tables
            save_lookups(context.workspace, context.lookups)
        displaced = catalog.make_room(plan.paths, plan.release)  # renames an NCCS vintage that has this name
        manifest = evaluate.store_verdict(context.workspace, _manifest_of(build), report, build.files)
        if report.passed:
            raw_copies.mark_passed(plan.paths, plan.input_hash, plan.release)
        if _settles_failure(plan):
            site.clear_failure(plan.paths)
        evaluate.judge_again(context.workspace, displaced or manifest, context.dataset.gates, context.default_policy)
        phase.status = "done" if build.files or report != plan.reusable_report else "reused"
        phase.rows_written = report.rows
        phase.note = dating.describe_other_release(manifest)

    if phase.note:
        note(f"{plan.paths.label} {phase.note}.")
    names = [column["name"] for column in manifest.columns]
    if plan.existing and (dropped := [each["name"] for each in plan.existing.columns if each["name"] not in names]):
        warn(
            f"{manifest.vintage} no longer has {listed(dropped)}: the transforms in bmfkit.toml do not create such "
            "a column."
        )
    return manifest


def _settles_failure(plan: Plan) -> bool:
    """A failed reissue stays on the report site until it passes, or until a run names another source that passes."""
    if isinstance(plan.source, Source) or not plan.is_same_input:
        return True
    with suppress(FileNotFoundError, DataError):
        attempt = Report.read(plan.paths.failed(REPORT)).attempt
        return attempt is not None and attempt.source_sha256 == plan.input_hash
    return False


def _manifest_of(build: Build) -> Manifest:
    plan = build.plan
    # Read the manifest again: an earlier month may have arrived since the plan was made, and changed its verdict.
    stored = catalog.find(plan.paths) if plan.reusable_report else None
    manifest = stored or _new_manifest(build)
    root = plan.context.workspace.root
    return replace(
        manifest,
        outputs={
            name: file for name, file in manifest.outputs.items() if file.rebuildable or (root / file.path).exists()
        },
        accepted=plan.existing.accepted if plan.existing and plan.is_same_input else [],
        tolerances=dict(plan.input_policy.tolerances),
    )


def _new_manifest(build: Build) -> Manifest:
    plan = build.plan
    copy = build.copy
    reading = build.measured.reading
    versions = {}
    lookups: dict[str, str] = {}
    for name, checkpoint in build.checkpoints.items():
        step = f"{reading['layout']} reader" if name == RAW else plan.context.stages[name].name
        versions[step] = checkpoint.metadata.version
        lookups |= checkpoint.fingerprint.lookups
    release_date = copy.release_date or posting_day(plan.release).isoformat()
    if plan.existing and plan.is_same_input:
        release_date = plan.existing.release_date
    is_stale = plan.resumes_old_input or any(each.reuses_stale for each in plan.checkpoints.values())
    urls = [location for location in copy.locations if "://" in location]
    return Manifest(
        bmfkit_version=__version__,
        dataset=plan.paths.dataset,
        vintage=plan.paths.vintage,
        release=plan.release,
        release_date=release_date,
        built_at=documents.now(),
        rows=build.measured.raw["rows"],
        rows_by_area=build.measured.raw["rows_by_area"],
        scope=build.measured.scope,
        layout=reading["layout"],
        fields=reading["fields"],
        source=Origin(copy.kind, urls, copy.sha256, copy.files, plan.read_options),
        rules=Rules(versions, lookups),
        build="stale" if is_stale else plan.build_hash,
        verdict="",  # `store_verdict` fills in the verdict and the outputs, and may move the date back
        accepted=[],
        tolerances={},
        outputs={},
        columns=build.columns,
    )
