"""What a gate is, what it sees, and what it answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from bmfkit.quality.measurements import Baseline, RawProfile, Reading, Row, TableProfile
from bmfkit.quality.report import Report
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.scope import Scope

Severity = Literal["fatal", "error", "warning"]  # an error can be accepted; a fatal failure cannot


@dataclass(frozen=True)
class GateInput:
    reading: Reading
    raw: RawProfile
    scope: Scope
    vintage: str | None = None
    release: str | None = None
    source_kind: str | None = None
    source_sha256: str | None = None
    table: TableProfile | None = None  # None until the transforms have run
    rows_by_step: dict[str, int] = field(default_factory=dict)
    earlier: Sequence[Baseline] = ()  # the vintages that share a state with this one, nearest first
    replaced: Baseline | None = None  # the same vintage, as it was built from other content


def gate_input_of(manifest: Manifest, report: Report) -> GateInput:
    """What was measured about a built vintage."""
    assert report.reading and report.pre_validation, "a built vintage has been read"
    return GateInput(
        reading=report.reading,
        raw=report.pre_validation,
        scope=manifest.scope,
        vintage=manifest.vintage,
        release=manifest.release,
        source_kind=manifest.source.kind,
        source_sha256=manifest.source.sha256,
        table=report.post_validation,
        replaced=report.replaced,
    )


def baseline_of(manifest: Manifest, report: Report | None) -> Baseline:
    raw, table = (report.pre_validation, report.post_validation) if report else (None, None)
    return Baseline(
        vintage=manifest.vintage,
        release=manifest.release,
        layout=manifest.layout,
        scope=manifest.scope,
        source_sha256=manifest.source.sha256,
        rows_by_area=manifest.rows_by_area,
        filled_by_area={name: raw["filled_by_area"][name] for name in manifest.fields} if raw else {},
        newest_by_area=raw.get("newest_by_area", {}) if raw else {},
        top_eins_by_area=raw.get("top_eins_by_area", {}) if raw else {},
        completeness={name: each["completeness"] for name, each in table["columns"].items()} if table else {},
        unknown_codes=table["unknown_codes"] if table else [],
    )


@dataclass
class GateOutcome:
    failed: bool
    count: int
    seen: str
    expected: str
    examples: list[Row] = field(default_factory=list)
    warns: bool = False  # it passes, but someone should look


Test = Callable[[GateInput, float], GateOutcome | None]


@dataclass(frozen=True)
class Gate:
    name: str
    severity: Severity
    tolerance: float
    test: Test  # gives None where the gate does not apply
    advice: str
    needs_table: bool = False


def gate(severity: Severity, advice: str, tolerance: float = 0, *, needs_table: bool = False) -> Callable[[Test], Gate]:
    """Make a gate named after its function. The docstring says what it checks, and what the tolerance means."""
    return lambda test: Gate(test.__name__, severity, tolerance, test, advice, needs_table)


def share(part: float) -> str:
    return f"{part * 100:.3g}%"
