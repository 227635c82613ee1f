"""A built vintage's verdict: what it is compared with, what it has been allowed, and judging it again."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from bmfkit.core.errors import UsageError, unknown_value, warn
from bmfkit.core.files import digest
from bmfkit.quality import change_gates
from bmfkit.quality.gate import Gate, GateInput, GateOutcome, baseline_of, gate_input_of
from bmfkit.quality.measurements import Baseline
from bmfkit.quality.report import Check, Report, Status
from bmfkit.workspace import catalog, documents, swap
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import REPORT, Workspace
from bmfkit.workspace.swap import PendingFile, write_pending_document

# Running the gates under the user's tolerances.


MOST_EXAMPLES = 10


@dataclass(frozen=True)
class Policy:
    accept: Sequence[str] = field(default_factory=list)
    tolerances: Mapping[str, float] = field(default_factory=dict)

    def check_against(self, gates: Iterable[Gate]) -> None:
        known = {gate.name: gate for gate in gates}
        for name in (*self.accept, *self.tolerances):
            if name not in known:
                raise unknown_value("gate", name, known)
            if known[name].severity == "fatal":
                raise UsageError(
                    f"The gate {name} cannot be accepted or loosened: nothing right could come of the run."
                )
        for name, tolerance in self.tolerances.items():
            if not 0 <= tolerance < math.inf:
                raise UsageError(f"The tolerance of {name} must be a number from zero up, like 0.05 for 5%.")

    def of_only(self, gates: Iterable[Gate]) -> "Policy":
        names = {gate.name for gate in gates}
        tolerances = {name: value for name, value in self.tolerances.items() if name in names}
        return Policy([name for name in self.accept if name in names], tolerances)

    def over(self, other: "Policy") -> "Policy":
        return Policy(sorted({*other.accept, *self.accept}), {**other.tolerances, **self.tolerances})


def run_gates(gates: Sequence[Gate], evidence: GateInput, policy: Policy) -> Report:
    checks = []
    for gate in gates:
        tolerance = policy.tolerances.get(gate.name, gate.tolerance)
        if found := gate.test(evidence, tolerance):
            check = Check(
                name=gate.name,
                severity=gate.severity,
                status=_status(gate, found, policy),
                tolerance=tolerance,
                count=found.count,
                seen=found.seen,
                expected=found.expected,
                advice=gate.advice,
                examples=found.examples[:MOST_EXAMPLES],
            )
            checks.append(check)
    return Report(
        vintage=evidence.vintage,
        checks=checks,
        scope="a made-up sample" if evidence.source_kind == "sample" else str(evidence.scope),
        reading=evidence.reading,
        pre_validation=evidence.raw,
        post_validation=evidence.table,
        change=_change(evidence),
        replaced=evidence.replaced,
        not_run=[gate.name for gate in gates if gate.needs_table and not evidence.table],
    )


def _status(gate: Gate, outcome: GateOutcome, policy: Policy) -> Status:
    if not (outcome.failed or outcome.warns):
        return "passed"
    if gate.name in policy.accept:
        return "accepted"
    return "failed" if outcome.failed and gate.severity != "warning" else "warned"


def _change(evidence: GateInput) -> dict[str, object] | None:
    if not evidence.earlier:
        return None
    earlier = evidence.earlier[0]
    before, now = earlier.rows_by_area, evidence.raw["rows_by_area"]
    shared = evidence.scope.shared_with(earlier.scope)
    return {
        "previous": earlier.vintage,
        "before": change_gates.total(before, shared),
        "now": change_gates.total(now, shared),
        "states": [{"state": area, "before": before.get(area, 0), "now": now.get(area, 0)} for area in shared],
        "completeness": change_gates.completeness_changes(evidence),
        "derived_completeness": earlier.completeness if earlier.scope == evidence.scope else {},
    }


def with_earlier(workspace: Workspace, evidence: GateInput, held: Sequence[Manifest]) -> GateInput:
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


def store_verdict(
    workspace: Workspace, manifest: Manifest, report: Report, drafts: Mapping[str, PendingFile]
) -> Manifest:
    """Swap in the drafts and the report, unless nothing would change."""
    paths = manifest.paths(workspace)
    if report != Report.stored_with(manifest, workspace):
        drafts = {**drafts, REPORT: write_pending_document(paths, REPORT, documents.encode(report.to_dict()))}
    manifest = replace(
        manifest,
        verdict=report.verdict,
        accepted=sorted({*manifest.accepted, *(check.name for check in report.with_status("accepted"))}),
        compared_with=_comparison_key(catalog.manifests(workspace, manifest.dataset), manifest),
        outputs=manifest.outputs | {name: draft.file for name, draft in drafts.items()},
    )
    if drafts or manifest != catalog.find(paths):
        swap.commit(workspace, manifest, {name: draft.path for name, draft in drafts.items()})
    return manifest


def judge_again(workspace: Workspace, since: Manifest, gates: Sequence[Gate], usual: Policy) -> None:
    """Judge each vintage from `since` on that has something new to be compared with, as when a month comes late."""
    held = catalog.manifests(workspace, since.dataset)
    for position, manifest in enumerate(held):
        if manifest.order < since.order or manifest.compared_with == _comparison_key(held, manifest):
            continue
        if swap.obstacle(manifest.paths(workspace)) or not (before := Report.stored_with(manifest, workspace)):
            warn(f"{manifest.vintage} could not be judged again. Run `{manifest.paths(workspace).rebuild_command}`.")
            continue
        own = allowed(workspace, manifest, gates)
        report = run_gates(gates, with_earlier(workspace, gate_input_of(manifest, before), held), own.over(usual))
        held[position] = store_verdict(workspace, replace(manifest, tolerances=dict(own.tolerances)), report, {})
        if before.passed and not report.passed:
            failed = "; ".join(f"{check.name}: {check.seen}" for check in report.with_status("failed"))
            warn(f"{manifest.vintage} was judged again, and now fails ({failed}). Answers pass over it.")
