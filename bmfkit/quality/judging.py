"""Running the gates under the user's tolerances."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from bmfkit.errors import UsageError, unknown
from bmfkit.quality import change_gates
from bmfkit.quality.evidence import Evidence, Gate, Outcome
from bmfkit.quality.report import Check, Report, Status

MOST_EXAMPLES = 10


@dataclass(frozen=True)
class Policy:
    accept: Sequence[str] = field(default_factory=list)
    tolerances: Mapping[str, float] = field(default_factory=dict)

    def check_against(self, gates: Iterable[Gate]) -> None:
        known = {gate.name: gate for gate in gates}
        for name in (*self.accept, *self.tolerances):
            if name not in known:
                raise unknown("gate", name, known)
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


def run_gates(gates: Sequence[Gate], evidence: Evidence, policy: Policy) -> Report:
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


def _status(gate: Gate, outcome: Outcome, policy: Policy) -> Status:
    if not (outcome.failed or outcome.warns):
        return "passed"
    if gate.name in policy.accept:
        return "accepted"
    return "failed" if outcome.failed and gate.severity != "warning" else "warned"


def _change(evidence: Evidence) -> dict[str, object] | None:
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
