"""Holding a build to the gates, and leaving a report when it fails."""

from dataclasses import replace
from pathlib import Path

from bmfkit.errors import GateError
from bmfkit.pipeline import outputs
from bmfkit.pipeline.build import Build
from bmfkit.quality.judging import judge
from bmfkit.quality.report import Report
from bmfkit.store import catalog


def enforce(build: Build) -> Report:
    """Judge what has been measured so far. Raise GateError if the build may not go on."""
    policy = build.options.policy
    if build.standing_report and build.existing:  # what was accepted stays so, until something changes
        policy = replace(policy, accept=[*policy.accept, *build.existing.accepted])
    if build.compares:
        _add_earlier_vintages(build)
    report = judge(build.evidence, policy)
    build.report = report = replace(report, scope="a made-up sample") if build.options.sample else report
    failed = report.with_status("failed")
    if failed and (build.options.strict or any(check.severity == "fatal" for check in failed)):
        page = write_failure(build)
        kept = (
            f"The {build.vintage} already in the workspace is untouched."
            if build.existing
            else "Nothing was published."
        )
        raise GateError(
            "\n".join([f"{build.vintage} failed its checks. {kept}", *(f"  {c}" for c in failed), f"Report: {page}"])
        )
    return report


def _add_earlier_vintages(build: Build) -> None:
    evidence = build.evidence
    earlier = [manifest for manifest in catalog.manifests(build.workspace) if manifest.vintage < build.vintage]
    overlapping = [manifest for manifest in earlier if evidence.scope.shared_with(manifest.scope)]
    evidence.earlier = sorted(overlapping, key=lambda manifest: manifest.vintage, reverse=True)
    evidence.previous_raw = evidence.previous_table = None
    if evidence.earlier and (previous := Report.stored_with(evidence.earlier[0], build.workspace)):
        evidence.previous_raw, evidence.previous_table = previous.pre_validation, previous.post_validation


def _beside_the_good_one(build: Build, name: str) -> Path:
    path = build.workspace.output(build.vintage, name)
    return path.with_stem(f"{path.stem}_failed")


def write_failure(build: Build) -> Path:
    """Write the failed report, and give its page. It never takes the place of a built vintage's."""
    assert build.report
    paths = {
        name: _beside_the_good_one(build, name) if build.existing else build.workspace.output(build.vintage, name)
        for name in outputs.REPORT_FILES
    }
    outputs.write_reports(build, build.report, paths)
    return paths["quality_report.html"]


def clear_failure(build: Build) -> None:
    for name in outputs.REPORT_FILES:
        _beside_the_good_one(build, name).unlink(missing_ok=True)
