"""Making a judged build visible. The caller holds the workspace's lock."""

from contextlib import suppress
from dataclasses import replace

from bmfkit import __version__
from bmfkit.core.errors import DataError, warn
from bmfkit.core.vintage import posting_day
from bmfkit.core.wording import listed
from bmfkit.pipeline.execute import Build
from bmfkit.quality import evaluate, site
from bmfkit.quality.gate import GateInput
from bmfkit.quality.report import Report
from bmfkit.workspace import catalog, documents, raw_copies, settings
from bmfkit.workspace.checkpoints import RAW
from bmfkit.workspace.manifest import Manifest, Origin, Rules
from bmfkit.workspace.paths import REPORT, VintagePaths


def commit(staged: Build, report: Report) -> Manifest:
    plan, request, workspace = staged.plan, staged.plan.request, staged.plan.paths.workspace
    if request.gave_lookups:  # first, so that no vintage is ever built with tables that the next run has forgotten
        settings.save_lookups(workspace, request.lookups)
    displaced = catalog.make_room(plan.paths, plan.release)
    # An earlier month may have arrived since the plan was made, and had this one judged again.
    manifest = (catalog.find(plan.paths) if plan.standing else None) or _manifest_of(staged)
    files = manifest.outputs.items()
    manifest = replace(
        manifest,
        outputs={name: file for name, file in files if file.rebuildable or (workspace.root / file.path).exists()},
        accepted=list(plan.allowed.accept),
        tolerances=dict(request.policy.over(plan.allowed).tolerances),
    )
    manifest = evaluate.store_verdict(workspace, manifest, report, staged.drafts)
    if report.passed:
        raw_copies.note_pass(plan.paths, plan.input, plan.release)
    before, now = ([column["name"] for column in each.columns] for each in (plan.existing or manifest, manifest))
    if dropped := [name for name in before if name not in now]:
        warn(f"{manifest.vintage} no longer has {listed(dropped)}: no transform in the settings makes that.")
    # A failed reissue stands until it passes, or a run names a source that does. Rebuilding the old copy is neither.
    if plan.offer or not plan.same_input or _failed_input(plan.paths) == plan.input:
        site.clear_failure(plan.paths)
    evaluate.judge_again(workspace, displaced or manifest, request.dataset.gates, request.usual_policy)
    return manifest


def _failed_input(paths: VintagePaths) -> str | None:
    with suppress(FileNotFoundError, DataError):
        attempt = Report.read(paths.failed(REPORT)).attempt
        return attempt.source_sha256 if attempt else None
    return None


def _manifest_of(staged: Build) -> Manifest:
    plan, copy, evidence = staged.plan, staged.copy, staged.evidence
    assert isinstance(evidence, GateInput), "what cannot be read is rejected"
    names = {RAW: f"{evidence.reading['layout']} reader"} | {
        key: each.name for key, each in plan.request.stages.items()
    }
    labels = {names[key]: checkpoint.label for key, checkpoint in staged.checkpoints.items()}
    same = plan.same_input
    return Manifest(
        bmfkit_version=__version__,
        dataset=plan.paths.dataset,
        vintage=plan.paths.vintage,
        release=plan.release,
        release_date=(same and same.release_date) or copy.release_date or posting_day(plan.release).isoformat(),
        built_at=documents.now(),
        rows=evidence.raw["rows"],
        rows_by_area=evidence.raw["rows_by_area"],
        scope=evidence.scope,
        layout=evidence.reading["layout"],
        fields=evidence.reading["fields"],
        source=Origin(
            copy.kind, [place for place in copy.locations if "://" in place], copy.sha256, copy.files, plan.hints
        ),
        rules=Rules(
            versions={name: label.version for name, label in labels.items()},
            lookups={table: content for each in labels.values() for table, content in each.fingerprint.lookups.items()},
        ),
        build="stale" if any(step.reuses and step.reason for step in plan.steps) else plan.build,
        verdict="",
        accepted=[],
        outputs={},
        columns=list(staged.columns),
    )
