"""Holding a build to all of its gates, and rejecting one that fails. The caller holds the workspace's lock."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NoReturn

from bmfkit.core.errors import DataError, GateError
from bmfkit.core.vintage import month_of
from bmfkit.pipeline.execute import Build
from bmfkit.quality import evaluate, site
from bmfkit.quality.evaluate import run_gates
from bmfkit.quality.report import UNREADABLE, Attempt, Report
from bmfkit.quality.source_reader import EXCLUSIONS as EXCLUDED_LINES
from bmfkit.workspace import documents
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import EXCLUSIONS, MANIFEST, PAGE, REPORT
from bmfkit.workspace.swap import write_pending_document


def judge(staged: Build, held: Sequence[Manifest]) -> Report:
    """`held` is every vintage in the workspace. Gates compare with those that passed, and with the build replaced."""
    plan, evidence, workspace = staged.plan, staged.evidence, staged.plan.paths.workspace
    gates = plan.request.dataset.gates
    if isinstance(evidence, str):
        return Report.of_unreadable(plan.paths.vintage, evidence, (gate.name for gate in gates))
    for existing in (each for each in held if plan.existing and each.vintage == plan.paths.vintage):
        replaced = evaluate.replaced_build(workspace, existing, is_reissue=not plan.same_input)
        evidence = replace(evidence, replaced=replaced)
    return run_gates(gates, evaluate.with_earlier(workspace, evidence, held), plan.policy)


def reject(staged: Build, report: Report) -> NoReturn:
    """Leave the failed report, beside any built vintage's, and raise."""
    plan, paths = staged.plan, staged.plan.paths
    has_vintage = paths.output(MANIFEST).exists()
    place = site.failure_files(paths)
    consequence = (
        f"The {paths.vintage} already in the workspace is untouched." if has_vintage else "No table was written."
    )
    if plan.standing and not plan.standing.passed:  # its own report says so already
        place, consequence = paths.output, "It stays in the workspace, but answers pass over it."
    else:
        lines = staged.drafts.get(EXCLUSIONS) or write_pending_document(paths, EXCLUSIONS, _known_exclusions(staged))
        lines.path.replace(place(EXCLUSIONS))
        attempt = Attempt(documents.now(), plan.input, staged.copy.release_date, consequence)
        documents.write(place(REPORT), replace(report, attempt=attempt).to_dict())
    failed = report.with_status("failed")
    if failed[0].name == UNREADABLE:
        raise DataError(f"{failed[0].seen}. {consequence}")
    message = [f"{paths.label} failed its checks. {consequence}", *(f"  {check}" for check in failed)]
    if plan.existing and not plan.same_input:
        good = paths.workspace.root / plan.existing.source.files[0].path
        place_of_good = good if len(plan.existing.source.files) == 1 else good.parent
        message.append(
            f"To withdraw this source: {paths.named(month_of(paths.vintage)).run_command} --source {place_of_good}"
        )
    if not plan.request.strict and all(check.severity != "fatal" for check in failed):
        message.append("To put it in place of a build that passed, --no-strict also takes --replace.")
    raise GateError("\n".join([*message, f"Report: {place(PAGE)}"]))


def _known_exclusions(staged: Build) -> bytes:
    """The built vintage's, if it is that which failed. An unreadable source has none."""
    if staged.plan.standing:
        return staged.plan.paths.output(EXCLUSIONS).read_bytes()
    return EXCLUDED_LINES.to_frame().write_csv().encode()
