"""Running the gates under the user's policy, choosing what to compare a vintage with, and storing the verdict."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from bmfkit.core.errors import UsageError, unknown_value, warn
from bmfkit.core.files import digest, replace_file
from bmfkit.quality import dating, site
from bmfkit.quality.change_gates import completeness_changes, sum_areas
from bmfkit.quality.gate import Gate, GateInput, GateOutcome, gate_input_of
from bmfkit.quality.measurements import Baseline
from bmfkit.quality.report import Check, Report, Status
from bmfkit.quality.source_reader import EXCLUSIONS_SCHEMA
from bmfkit.workspace import catalog, documents, migrations, swap
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import EXCLUSIONS, REPORT, VintagePaths, Workspace
from bmfkit.workspace.swap import PendingFile, write_pending_document

MAX_EXAMPLES = 10


@dataclass(frozen=True)
class Policy:
    """The gates whose failures the user accepts, and the tolerances that the user has changed."""

    accept: Sequence[str] = field(default_factory=list)
    tolerances: Mapping[str, float] = field(default_factory=dict)

    def check_against(self, gates: Iterable[Gate]) -> None:
        """Raise UsageError if the policy names an unknown or fatal gate, or has an impossible tolerance."""
        known = {gate.name: gate for gate in gates}
        for name in (*self.accept, *self.tolerances):
            if name not in known:
                raise unknown_value("gate", name, known)
            if known[name].severity == "fatal":
                raise UsageError(
                    f"The gate {name} cannot be accepted or given a tolerance, because a run that fails it has no "
                    "usable result."
                )
        for name, tolerance in self.tolerances.items():
            if isinstance(tolerance, str) or not 0 <= tolerance < math.inf:
                raise UsageError(f"The tolerance of {name} must be a number that is zero or more, like 0.05 for 5%.")

    def limited_to(self, gates: Iterable[Gate]) -> "Policy":
        """Return the part of the policy that is about these gates."""
        names = {gate.name for gate in gates}
        tolerances = {name: value for name, value in self.tolerances.items() if name in names}
        return Policy([name for name in self.accept if name in names], tolerances)

    def over(self, other: "Policy") -> "Policy":
        """Combine two policies. Where both set a tolerance, this policy's is used."""
        return Policy(sorted({*other.accept, *self.accept}), {**other.tolerances, **self.tolerances})


def run_gates(gates: Sequence[Gate], measured: GateInput, policy: Policy) -> Report:
    """Run each gate on the measurements, and return the report."""
    checks = []
    for gate in gates:
        tolerance = policy.tolerances.get(gate.name, gate.tolerance)
        outcome = gate.test(measured, tolerance)
        if outcome is None:
            continue
        check = Check(
            name=gate.name,
            severity=gate.severity,
            status=_status(gate, outcome, policy),
            tolerance=tolerance,
            count=outcome.count,
            seen=outcome.seen,
            expected=outcome.expected,
            advice=gate.advice,
            examples=outcome.examples[:MAX_EXAMPLES],
        )
        checks.append(check)
    return Report(
        vintage=measured.vintage,
        checks=checks,
        scope="a made-up sample" if measured.source_kind == "sample" else str(measured.scope),
        reading=measured.reading,
        pre_validation=measured.raw,
        post_validation=measured.table,
        change=_change_from_previous(measured),
        replaced=measured.replaced,
        not_run=[gate.name for gate in gates if gate.needs_table and not measured.table],
    )


def _status(gate: Gate, outcome: GateOutcome, policy: Policy) -> Status:
    if not (outcome.failed or outcome.warns):
        return "passed"
    if gate.name in policy.accept:
        return "accepted"
    if outcome.failed and gate.severity != "warning":
        return "failed"
    return "warned"


def _change_from_previous(measured: GateInput) -> dict[str, object] | None:
    previous = measured.previous
    if not previous:
        return None
    before = previous.rows_by_area
    now = measured.raw["rows_by_area"]
    shared = measured.scope.shared_with(previous.scope)
    return {
        "previous": previous.vintage,
        "before": sum_areas(before, shared),
        "now": sum_areas(now, shared),
        "states": [{"state": area, "before": before.get(area, 0), "now": now.get(area, 0)} for area in shared],
        "completeness": completeness_changes(measured),
        "derived_completeness": previous.completeness if previous.scope == measured.scope else {},
    }


def with_earlier_vintages(workspace: Workspace, measured: GateInput, manifests: Sequence[Manifest]) -> GateInput:
    """Add the earlier vintages to compare with, chosen from the dataset's `manifests` (oldest first)."""
    order = (str(measured.release), str(measured.vintage))
    earlier = _earlier_vintages(manifests, order, measured.scope.areas)
    return replace(
        measured,
        earlier=[_baseline_of(each, Report.stored_with(each, workspace)) for each in earlier],
        first_seen=dating.first_seen(workspace, earlier[0].dataset, measured, manifests) if earlier else None,
    )


def _earlier_vintages(manifests: Sequence[Manifest], order: tuple[str, str], areas: Sequence[str]) -> list[Manifest]:
    """Return the vintages before `order` that passed and have any of these areas, nearest first.

    A vintage is left out if a nearer vintage covers all of its areas.
    """
    chosen: list[Manifest] = []
    for manifest in reversed(manifests):
        if not manifest.is_trusted or manifest.order >= order:
            continue
        shares_an_area = not set(manifest.scope.areas).isdisjoint(areas)
        is_covered = any(nearer.scope.covers(manifest.scope.areas) for nearer in chosen)
        if shares_an_area and not is_covered:
            chosen.append(manifest)
    return chosen


def _baseline_of(manifest: Manifest, report: Report | None) -> Baseline:
    baseline = Baseline(
        vintage=manifest.vintage,
        release=manifest.release,
        layout=manifest.layout,
        scope=manifest.scope,
        source_sha256=manifest.source.sha256,
        rows_by_area=manifest.rows_by_area,
        release_date=manifest.release_date,
    )
    if report and report.pre_validation:
        raw = report.pre_validation
        baseline = replace(
            baseline,
            filled_by_area={name: raw["filled_by_area"][name] for name in manifest.fields},
            newest_by_area=raw.get("newest_by_area", {}),
            top_eins_by_area=raw.get("top_eins_by_area", {}),
        )
    if report and report.post_validation:
        table = report.post_validation
        skipped = migrations.incomparable_columns(manifest.rules.versions)
        completeness = {name: each["completeness"] for name, each in table["columns"].items() if name not in skipped}
        baseline = replace(baseline, completeness=completeness, unknown_codes=table["unknown_codes"])
    return baseline


def replaced_build(workspace: Workspace, existing: Manifest, *, is_reissue: bool) -> Baseline | None:
    """Return the build of the same vintage that a new build is compared with.

    That is the last build that passed with a different source. Each report carries it forward, so that rerunning the
    same source cannot clear a failure.
    """
    report = Report.stored_with(existing, workspace)
    older = report.replaced if report else None
    if not is_reissue or not existing.is_trusted:
        return older
    # Small losses must not add up unnoticed, so a larger older build stays the baseline until a loss is accepted.
    older_was_larger = older and older.scope == existing.scope and sum(older.rows_by_area.values()) > existing.rows
    if older_was_larger and not existing.accepted:
        return older
    return _baseline_of(existing, report)


def store_verdict(
    workspace: Workspace, manifest: Manifest, report: Report, pending: Mapping[str, PendingFile]
) -> Manifest:
    """Commit the pending files, the report and the manifest with its verdict and date, unless nothing would change."""
    paths = manifest.paths(workspace)
    if report != Report.stored_with(manifest, workspace):
        pending = {**pending, REPORT: write_pending_document(paths, REPORT, documents.encode(report.to_dict()))}
    newly_accepted = [check.name for check in report.with_status("accepted")]
    manifests = catalog.manifests(workspace, manifest.dataset)
    manifest = replace(
        manifest,
        release_date=dating.release_date(workspace, manifest, report, manifests),
        verdict=report.verdict,
        accepted=sorted({*manifest.accepted, *newly_accepted}),
        compared_with=_comparison_key(manifests, manifest),
        outputs=manifest.outputs | {name: each.file for name, each in pending.items()},
    )
    if pending or manifest != catalog.find(paths):
        swap.commit(workspace, manifest, {name: each.path for name, each in pending.items()})
    return manifest


def store_failure(paths: VintagePaths, report: Report, exclusions: PendingFile | None, *, is_built: bool) -> None:
    """Save a failed run's report and exclusions. If its source `is_built` already, the exclusions are the vintage's."""
    if exclusions is None:
        content = EXCLUSIONS_SCHEMA.to_frame().write_csv().encode()  # an unreadable source has no excluded lines
        if is_built:
            content = paths.output(EXCLUSIONS).read_bytes()
        exclusions = write_pending_document(paths, EXCLUSIONS, content)
    path_of = site.failure_files(paths)
    replace_file(exclusions.path, path_of(EXCLUSIONS))
    documents.write(path_of(REPORT), report.to_dict())


def _comparison_key(manifests: Sequence[Manifest], manifest: Manifest) -> str:
    """Hash the vintages that this vintage is compared with, so that a change in them can be noticed."""
    earlier = _earlier_vintages(manifests, manifest.order, manifest.scope.areas)
    return digest([manifest.vintage, *((each.vintage, each.source.sha256) for each in earlier)])


def judge_again(workspace: Workspace, since: Manifest, gates: Sequence[Gate], default_policy: Policy) -> None:
    """Rerun the gates for each vintage from `since` on whose earlier vintages have changed.

    That happens when a month arrives late, or is replaced or removed. `default_policy` is from the settings.
    """
    manifests = catalog.manifests(workspace, since.dataset)
    for position, manifest in enumerate(manifests):
        if manifest.order < since.order or manifest.compared_with == _comparison_key(manifests, manifest):
            continue
        paths = manifest.paths(workspace)
        old_report = None if swap.obstacle(paths) else Report.stored_with(manifest, workspace)
        if not old_report:
            warn(
                f"{manifest.vintage} could not be rechecked after an earlier month changed. "
                f"Run `{paths.rebuild_command}`."
            )
            continue
        own_policy = Policy(manifest.accepted, manifest.tolerances)
        measured = with_earlier_vintages(workspace, gate_input_of(manifest, old_report), manifests)
        report = run_gates(gates, measured, own_policy.over(default_policy))
        manifests[position] = store_verdict(workspace, manifest, report, {})  # later vintages must see the new verdict
        if old_report.passed and not report.passed:
            failures = "; ".join(f"{check.name}: {check.seen}" for check in report.with_status("failed"))
            warn(
                f"{manifest.vintage} was rechecked because an earlier month changed, and now fails ({failures}). "
                "Queries skip it by default."
            )
