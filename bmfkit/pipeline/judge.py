"""Holding a build to all of its gates, and rejecting one that fails. The caller holds the workspace's lock."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NoReturn

from bmfkit.errors import DataError, GateError
from bmfkit.pipeline.execute import Staged
from bmfkit.quality import site, verdicts
from bmfkit.quality.accounts import EXCLUSIONS as EXCLUDED_LINES
from bmfkit.quality.judging import run_gates
from bmfkit.quality.report import UNREADABLE, Attempt, Report
from bmfkit.store import documents
from bmfkit.store.drafts import draft_document
from bmfkit.store.manifest import Manifest
from bmfkit.store.workspace import EXCLUSIONS, MANIFEST, PAGE, REPORT
from bmfkit.vintage import month_of


def judge(staged: Staged, held: Sequence[Manifest]) -> Report:
    """`held` is every vintage in the workspace. Gates compare with those that passed, and with the build replaced."""
    plan, evidence, workspace = staged.plan, staged.evidence, staged.plan.slot.workspace
    gates = plan.request.dataset.gates
    if isinstance(evidence, str):
        return Report.of_unreadable(plan.slot.vintage, evidence, (gate.name for gate in gates))
    for existing in (each for each in held if plan.existing and each.vintage == plan.slot.vintage):
        replaced = verdicts.replaced_build(workspace, existing, is_reissue=not plan.same_input)
        evidence = replace(evidence, replaced=replaced)
    return run_gates(gates, verdicts.with_earlier(workspace, evidence, held), plan.policy)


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
        attempt = Attempt(documents.now(), plan.input, staged.copy.release_date, consequence)
        documents.write(place(REPORT), replace(report, attempt=attempt).to_dict())
    failed = report.with_status("failed")
    if failed[0].name == UNREADABLE:
        raise DataError(f"{failed[0].seen}. {consequence}")
    message = [f"{slot.label} failed its checks. {consequence}", *(f"  {check}" for check in failed)]
    if plan.existing and not plan.same_input:
        good = slot.workspace.root / plan.existing.source.files[0].path
        place_of_good = good if len(plan.existing.source.files) == 1 else good.parent
        message.append(
            f"To withdraw this source: {slot.named(month_of(slot.vintage)).run_command} --source {place_of_good}"
        )
    if not plan.request.strict and all(check.severity != "fatal" for check in failed):
        message.append("To put it in place of a build that passed, --no-strict also takes --replace.")
    raise GateError("\n".join([*message, f"Report: {place(PAGE)}"]))


def _known_exclusions(staged: Staged) -> bytes:
    """The built vintage's, if it is that which failed. An unreadable source has none."""
    if staged.plan.standing:
        return staged.plan.slot.output(EXCLUSIONS).read_bytes()
    return EXCLUDED_LINES.to_frame().write_csv().encode()
