"""Holding a build to all of its gates, against the vintages that passed. The caller holds the workspace's lock."""

from collections.abc import Sequence
from dataclasses import replace

from bmfkit.files import digest
from bmfkit.pipeline.execute import Staged
from bmfkit.quality.evidence import Evidence, baseline_of
from bmfkit.quality.judging import run_gates
from bmfkit.quality.profiles import Baseline
from bmfkit.quality.report import Report
from bmfkit.store.manifest import Manifest
from bmfkit.store.workspace import Workspace


def judge(staged: Staged, held: Sequence[Manifest]) -> Report:
    """`held` is every vintage in the workspace."""
    plan, evidence, workspace = staged.plan, staged.evidence, staged.plan.slot.workspace
    gates = plan.request.dataset.gates
    if isinstance(evidence, str):
        return Report.of_unreadable(plan.slot.vintage, evidence, (gate.name for gate in gates))
    evidence = replace(with_earlier(workspace, evidence, held), replaced=_replaced(staged))
    return run_gates(gates, evidence, plan.policy)


def with_earlier(workspace: Workspace, evidence: Evidence, held: Sequence[Manifest]) -> Evidence:
    nearest = baselines(held, (str(evidence.release), str(evidence.vintage)), evidence.scope.areas)
    return replace(evidence, earlier=[baseline_of(each, Report.stored_with(each, workspace)) for each in nearest])


def baselines(held: Sequence[Manifest], order: tuple[str, str], areas: Sequence[str]) -> list[Manifest]:
    """The earlier vintages that passed and share a state, nearest first, less those that a nearer one covers."""
    nearest: list[Manifest] = []
    for each in reversed(held):
        is_relevant = each.is_trusted and each.order < order and set(each.scope.areas) & set(areas)
        if is_relevant and not any(nearer.scope.covers(each.scope.areas) for nearer in nearest):
            nearest.append(each)
    return nearest


def comparison_key(held: Sequence[Manifest], manifest: Manifest) -> str:
    """Changes whenever the vintage has something else to be compared with."""
    earlier = baselines(held, manifest.order, manifest.scope.areas)
    return digest([manifest.vintage, *((each.vintage, each.source.sha256) for each in earlier)])


def _replaced(staged: Staged) -> Baseline | None:
    """The last build of this vintage that passed with other content. It is kept, so that a rerun clears nothing."""
    existing = staged.plan.existing
    if not existing:
        return None
    report = staged.plan.standing or Report.stored_with(existing, staged.plan.slot.workspace)
    older = report.replaced if report else None
    # Small losses must not add up unseen, so a larger, older build stays the measure until a loss is accepted.
    is_the_measure = (
        not older
        or existing.rows >= sum(older.rows_by_area.values())
        or existing.accepted
        or older.scope != existing.scope
    )
    return (
        baseline_of(existing, report)
        if existing.is_trusted and is_the_measure and not staged.plan.same_input
        else older
    )
