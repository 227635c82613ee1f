"""Making a judged build visible. The caller holds the workspace's lock."""

from contextlib import suppress
from dataclasses import replace

from bmfkit import __version__
from bmfkit.errors import DataError, warn
from bmfkit.pipeline.execute import Staged
from bmfkit.quality import site, verdicts
from bmfkit.quality.evidence import Evidence
from bmfkit.quality.report import Report
from bmfkit.store import catalog, documents, kept_lookups, naming, raw_copies
from bmfkit.store.checkpoints import RAW
from bmfkit.store.manifest import Manifest, Origin
from bmfkit.store.rules import Rules
from bmfkit.store.workspace import REPORT, Slot
from bmfkit.vintage import posting_day
from bmfkit.wording import listed


def commit(staged: Staged, report: Report) -> Manifest:
    plan, request, workspace = staged.plan, staged.plan.request, staged.plan.slot.workspace
    if request.gave_lookups:  # first, so that no vintage is ever built with tables that the next run has forgotten
        kept_lookups.keep(workspace, request.lookups)
    displaced = naming.make_room(plan.slot, plan.release)
    # An earlier month may have arrived since the plan was made, and had this one judged again.
    manifest = (catalog.find(plan.slot) if plan.standing else None) or _manifest_of(staged)
    files = manifest.outputs.items()
    manifest = replace(
        manifest,
        outputs={name: file for name, file in files if file.rebuildable or (workspace.root / file.path).exists()},
        accepted=list(plan.allowed.accept),
        tolerances=dict(request.policy.over(plan.allowed).tolerances),
    )
    manifest = verdicts.store_verdict(workspace, manifest, report, staged.drafts)
    if report.passed:
        raw_copies.note_pass(plan.slot, plan.input, plan.release)
    before, now = ([column["name"] for column in each.columns] for each in (plan.existing or manifest, manifest))
    if dropped := [name for name in before if name not in now]:
        warn(f"{manifest.vintage} no longer has {listed(dropped)}: no transform in the settings makes that.")
    # A failed reissue stands until it passes, or a run names a source that does. Rebuilding the old copy is neither.
    if plan.offer or not plan.same_input or _failed_input(plan.slot) == plan.input:
        site.clear_failure(plan.slot)
    verdicts.judge_again(workspace, displaced or manifest, request.dataset.gates, request.usual_policy)
    return manifest


def _failed_input(slot: Slot) -> str | None:
    with suppress(FileNotFoundError, DataError):
        attempt = Report.read(slot.failed(REPORT)).attempt
        return attempt.source_sha256 if attempt else None
    return None


def _manifest_of(staged: Staged) -> Manifest:
    plan, copy, evidence = staged.plan, staged.copy, staged.evidence
    assert isinstance(evidence, Evidence), "what cannot be read is rejected"
    names = {RAW: f"{evidence.reading['layout']} reader"} | {
        key: each.name for key, each in plan.request.stages.items()
    }
    labels = {names[key]: checkpoint.label for key, checkpoint in staged.checkpoints.items()}
    same = plan.same_input
    return Manifest(
        bmfkit_version=__version__,
        dataset=plan.slot.dataset,
        vintage=plan.slot.vintage,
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
