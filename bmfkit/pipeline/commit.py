"""Making a judged build visible, or recording that it failed. The caller holds the workspace's lock."""

import datetime as dt
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NoReturn

from bmfkit import __version__
from bmfkit.errors import DataError, GateError, warn
from bmfkit.files import draft_of, flush
from bmfkit.pipeline.execute import Staged
from bmfkit.pipeline.judge import comparison_key, with_earlier
from bmfkit.pipeline.outputs import Draft, draft_document
from bmfkit.pipeline.request import Request
from bmfkit.quality import site
from bmfkit.quality.accounts import EXCLUSIONS as EXCLUDED_LINES
from bmfkit.quality.evidence import Evidence, evidence_of
from bmfkit.quality.judging import run_gates
from bmfkit.quality.report import UNREADABLE, Attempt, Report
from bmfkit.store import catalog, documents, kept_lookups, raw_copies, swap
from bmfkit.store.checkpoints import RAW
from bmfkit.store.manifest import Manifest, Origin
from bmfkit.store.rules import Rules
from bmfkit.store.workspace import EXCLUSIONS, MANIFEST, PAGE, REPORT, Slot, Workspace
from bmfkit.vintage import SECOND_NAME, month_of, posting_day, rebuild_command, run_command
from bmfkit.wording import listed


def commit(staged: Staged, report: Report) -> Manifest:
    plan, request, workspace = staged.plan, staged.plan.request, staged.plan.slot.workspace
    if request.gave_lookups:  # first, so that no vintage is ever built with tables that the next run has forgotten
        kept_lookups.keep(workspace, request.lookups)
    if plan.displaced:
        _set_aside(workspace, plan.displaced)
    # An earlier month may have arrived since the plan was made, and had this one judged again.
    standing = catalog.find(plan.slot) if plan.standing else None
    manifest = standing or _manifest_of(staged)
    kept = {
        name: file
        for name, file in manifest.outputs.items()
        if file.rebuildable or (workspace.root / file.path).exists()
    }
    allowed = request.allowed(plan.same_input)
    tolerances = {**allowed.tolerances, **request.policy.tolerances}
    manifest = replace(manifest, outputs=kept, accepted=list(allowed.accept), tolerances=tolerances)
    manifest = _store(workspace, manifest, report, staged.drafts)
    if report.passed:
        raw_copies.note_pass(plan.slot, plan.input, plan.release)
    before, now = ([column["name"] for column in each.columns] for each in (plan.existing or manifest, manifest))
    if dropped := [name for name in before if name not in now]:
        warn(
            f"{manifest.vintage} no longer has {listed(dropped)}: no transform in {workspace.settings.name} makes that."
        )
    # A failed reissue stands until it passes, or a run names a source that does. Rebuilding the old copy is neither.
    if plan.offer or not plan.same_input or _failed_input(plan.slot) == plan.input:
        site.clear_failure(plan.slot)
    judge_again(request, (plan.displaced or manifest).order)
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
        built_at=_now(),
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


def _store(workspace: Workspace, manifest: Manifest, report: Report, drafts: Mapping[str, Draft]) -> Manifest:
    """Swap in the drafts and the report, unless nothing would change."""
    slot = manifest.slot(workspace)
    if report != Report.stored_with(manifest, workspace):
        drafts = {**drafts, REPORT: draft_document(slot, REPORT, documents.encode(report.to_dict()))}
    manifest = replace(
        manifest,
        verdict=report.verdict,
        accepted=sorted({*manifest.accepted, *(check.name for check in report.with_status("accepted"))}),
        compared_with=comparison_key(catalog.manifests(workspace, manifest.dataset), manifest),
        outputs=manifest.outputs | {name: draft.file for name, draft in drafts.items()},
    )
    if drafts or manifest != catalog.find(slot):
        swap.commit(workspace, manifest, {name: draft.path for name, draft in drafts.items()})
    return manifest


def judge_again(request: Request, since: tuple[str, str]) -> None:
    """Judge each vintage from `since` on that has something new to be compared with, as when a month comes late."""
    workspace = request.workspace
    held = catalog.manifests(workspace, request.dataset_name)
    for position, manifest in enumerate(held):
        if manifest.order < since or manifest.compared_with == comparison_key(held, manifest):
            continue
        if swap.obstacle(manifest.slot(workspace)) or not (before := Report.stored_with(manifest, workspace)):
            warn(f"{manifest.vintage} could not be judged again. Run `{rebuild_command(manifest.vintage)}`.")
            continue
        allowed, evidence = request.allowed(manifest), with_earlier(workspace, evidence_of(manifest, before), held)
        report = run_gates(request.dataset.gates, evidence, allowed.over(request.usual_policy))
        held[position] = _store(workspace, replace(manifest, tolerances=dict(allowed.tolerances)), report, {})
        if before.passed and not report.passed:
            failed = "; ".join(f"{check.name}: {check.seen}" for check in report.with_status("failed"))
            warn(
                f"{manifest.vintage} was judged again, and now fails ({failed}). It is kept, but answers pass over it."
            )


def _set_aside(workspace: Workspace, manifest: Manifest) -> None:
    """Copy a vintage to its second name. It is whole under both until the new one takes the first."""
    moved = replace(manifest, vintage=manifest.vintage + SECOND_NAME)
    slot, drafts, files = moved.slot(workspace), {}, {}
    for name, file in manifest.outputs.items():
        files[name] = replace(file, path=slot.output(name).relative_to(workspace.root).as_posix())
        if (workspace.root / file.path).exists():
            drafts[name] = shutil.copyfile(workspace.root / file.path, draft_of(slot.output(name)))
            flush(drafts[name])
    swap.commit(workspace, replace(moved, outputs=files), drafts)
    warn(f"The {manifest.vintage} that was here holds the release of {manifest.release}. It is now {moved.vintage}.")


def reject(staged: Staged, report: Report) -> NoReturn:
    """Leave the failed report, beside any built vintage's, and raise."""
    plan, slot = staged.plan, staged.plan.slot
    has_vintage = slot.output(MANIFEST).exists()
    place = site.failure_files(slot)
    consequence = (
        f"The {slot.vintage} already in the workspace is untouched." if has_vintage else "No table was written."
    )
    if plan.standing and not plan.standing.passed:  # its own report says so already
        place, consequence = slot.output, "It stays in the workspace, but answers pass over it."
    else:
        lines = staged.drafts.get(EXCLUSIONS) or draft_document(slot, EXCLUSIONS, _known_exclusions(staged))
        lines.path.replace(place(EXCLUSIONS))
        attempt = Attempt(_now(), plan.input, staged.copy.release_date, consequence)
        documents.write(place(REPORT), replace(report, attempt=attempt).to_dict())
    failed = report.with_status("failed")
    if failed[0].name == UNREADABLE:
        raise DataError(f"{failed[0].seen}. {consequence}")
    lines_of_message = [f"{slot.vintage} failed its checks. {consequence}", *(f"  {check}" for check in failed)]
    if plan.existing and not plan.same_input:
        good = slot.workspace.root / plan.existing.source.files[0].path
        place_of_good = good if len(plan.existing.source.files) == 1 else good.parent
        lines_of_message.append(
            f"To withdraw this source: {run_command(month_of(slot.vintage))} --source {place_of_good}"
        )
    if not plan.request.strict and all(check.severity != "fatal" for check in failed):
        lines_of_message.append("To put it in place of a build that passed, --no-strict also takes --replace.")
    raise GateError("\n".join([*lines_of_message, f"Report: {place(PAGE)}"]))


def _known_exclusions(staged: Staged) -> bytes:
    """The built vintage's, if it is that which failed. An unreadable source has none."""
    if staged.plan.standing:
        return staged.plan.slot.output(EXCLUSIONS).read_bytes()
    return EXCLUDED_LINES.to_frame().write_csv().encode()


def _now() -> str:
    return dt.datetime.now(dt.UTC).isoformat(timespec="seconds")
