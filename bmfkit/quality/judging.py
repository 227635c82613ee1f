"""Running the gates under the user's tolerances."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from bmfkit.errors import UsageError, unknown
from bmfkit.quality import change_gates, source_gates, table_gates
from bmfkit.quality.evidence import Evidence, Gate, Outcome
from bmfkit.quality.report import Check, Report, Status

GATES = {gate.name: gate for gate in (*source_gates.GATES, *table_gates.GATES, *change_gates.GATES)}
MOST_EXAMPLES = 10


@dataclass(frozen=True)
class Policy:
    accept: Sequence[str] = field(default_factory=list)
    tolerances: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in (*self.accept, *self.tolerances):
            if name not in GATES:
                raise unknown("gate", name, GATES)
            if GATES[name].severity == "fatal":
                raise UsageError(
                    f"The gate {name} cannot be accepted or loosened: nothing right could come of the run."
                )
        for name, tolerance in self.tolerances.items():
            if not tolerance >= 0:
                raise UsageError(f"The tolerance of {name} must be zero or more, like 0.05 for 5%.")


def judge(evidence: Evidence, policy: Policy) -> Report:
    checks = []
    for gate in GATES.values():
        tolerance = policy.tolerances.get(gate.name, gate.tolerance)
        if found := gate.test(evidence, tolerance):
            status, examples = _status(gate, found, policy), found.examples[:MOST_EXAMPLES]
            checks.append(
                Check(
                    gate.name,
                    gate.severity,
                    status,
                    tolerance,
                    found.count,
                    found.seen,
                    found.expected,
                    gate.advice,
                    examples,
                )
            )
    return Report(
        evidence.vintage, checks, str(evidence.scope), evidence.reading, evidence.raw, evidence.table, _change(evidence)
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
    }
