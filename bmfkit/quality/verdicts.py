"""A built vintage's verdict: what it is compared with, what it has been allowed, and judging it again."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from bmfkit.errors import warn
from bmfkit.files import digest
from bmfkit.quality.evidence import Evidence, Gate, baseline_of, evidence_of
from bmfkit.quality.judging import Policy, run_gates
from bmfkit.quality.profiles import Baseline
from bmfkit.quality.report import Report
from bmfkit.store import catalog, documents, swap
from bmfkit.store.drafts import Draft, draft_document
from bmfkit.store.manifest import Manifest
from bmfkit.store.workspace import REPORT, Workspace


def with_earlier(workspace: Workspace, evidence: Evidence, held: Sequence[Manifest]) -> Evidence:
    nearest = _baselines(held, (str(evidence.release), str(evidence.vintage)), evidence.scope.areas)
    return replace(evidence, earlier=[baseline_of(each, Report.stored_with(each, workspace)) for each in nearest])


def _baselines(held: Sequence[Manifest], order: tuple[str, str], areas: Sequence[str]) -> list[Manifest]:
    """The earlier vintages that passed and share a state, nearest first, less those that a nearer one covers."""
    nearest: list[Manifest] = []
    for each in reversed(held):
        is_relevant = each.is_trusted and each.order < order and set(each.scope.areas) & set(areas)
        if is_relevant and not any(nearer.scope.covers(each.scope.areas) for nearer in nearest):
            nearest.append(each)
    return nearest


def _comparison_key(held: Sequence[Manifest], manifest: Manifest) -> str:
    """Changes whenever the vintage has something else to be compared with."""
    earlier = _baselines(held, manifest.order, manifest.scope.areas)
    return digest([manifest.vintage, *((each.vintage, each.source.sha256) for each in earlier)])


def replaced_build(workspace: Workspace, existing: Manifest, *, is_reissue: bool) -> Baseline | None:
    """The last build of a vintage that passed with other content. It is kept, so that a rerun clears nothing."""
    report = Report.stored_with(existing, workspace)
    older = report.replaced if report else None
    # Small losses must not add up unseen, so a larger, older build stays the measure until a loss is accepted.
    was_larger = older and older.scope == existing.scope and sum(older.rows_by_area.values()) > existing.rows
    is_the_measure = is_reissue and existing.is_trusted and (existing.accepted or not was_larger)
    return baseline_of(existing, report) if is_the_measure else older


def allowed(workspace: Workspace, built: Manifest | None, gates: Sequence[Gate]) -> Policy:
    """What a vintage's input has been allowed, and stays allowed."""
    if not built:
        return Policy()
    if built.tolerances is not None:
        return Policy(built.accepted, built.tolerances)
    report, usual = Report.stored_with(built, workspace), {gate.name: gate.tolerance for gate in gates}
    unusual = [check for check in (report.checks if report else []) if check.tolerance != usual.get(check.name)]
    return Policy(built.accepted, {check.name: check.tolerance for check in unusual})


def store_verdict(workspace: Workspace, manifest: Manifest, report: Report, drafts: Mapping[str, Draft]) -> Manifest:
    """Swap in the drafts and the report, unless nothing would change."""
    slot = manifest.slot(workspace)
    if report != Report.stored_with(manifest, workspace):
        drafts = {**drafts, REPORT: draft_document(slot, REPORT, documents.encode(report.to_dict()))}
    manifest = replace(
        manifest,
        verdict=report.verdict,
        accepted=sorted({*manifest.accepted, *(check.name for check in report.with_status("accepted"))}),
        compared_with=_comparison_key(catalog.manifests(workspace, manifest.dataset), manifest),
        outputs=manifest.outputs | {name: draft.file for name, draft in drafts.items()},
    )
    if drafts or manifest != catalog.find(slot):
        swap.commit(workspace, manifest, {name: draft.path for name, draft in drafts.items()})
    return manifest


def judge_again(workspace: Workspace, since: Manifest, gates: Sequence[Gate], usual: Policy) -> None:
    """Judge each vintage from `since` on that has something new to be compared with, as when a month comes late."""
    held = catalog.manifests(workspace, since.dataset)
    for position, manifest in enumerate(held):
        if manifest.order < since.order or manifest.compared_with == _comparison_key(held, manifest):
            continue
        if swap.obstacle(manifest.slot(workspace)) or not (before := Report.stored_with(manifest, workspace)):
            warn(f"{manifest.vintage} could not be judged again. Run `{manifest.slot(workspace).rebuild_command}`.")
            continue
        own = allowed(workspace, manifest, gates)
        report = run_gates(gates, with_earlier(workspace, evidence_of(manifest, before), held), own.over(usual))
        held[position] = store_verdict(workspace, replace(manifest, tolerances=dict(own.tolerances)), report, {})
        if before.passed and not report.passed:
            failed = "; ".join(f"{check.name}: {check.seen}" for check in report.with_status("failed"))
            warn(f"{manifest.vintage} was judged again, and now fails ({failed}). Answers pass over it.")
