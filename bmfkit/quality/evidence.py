"""What a gate is, what it sees, and what it answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from bmfkit.quality.profiles import RawProfile, Reading, Row, TableProfile
from bmfkit.scope import Scope
from bmfkit.store.manifest import Manifest

Severity = Literal["fatal", "error", "warning"]  # an error can be accepted; a fatal failure cannot


@dataclass
class Evidence:
    reading: Reading
    raw: RawProfile
    scope: Scope
    vintage: str | None = None
    source_sha256: str | None = None
    table: TableProfile | None = None  # None until the transforms have run
    rows_by_step: dict[str, int] = field(default_factory=dict)
    earlier: Sequence[Manifest] = ()  # the vintages that share a state with this one, nearest first
    previous_raw: RawProfile | None = None  # of the nearest
    previous_table: TableProfile | None = None


@dataclass
class Outcome:
    failed: bool
    count: int
    seen: str
    expected: str
    examples: list[Row] = field(default_factory=list)
    warns: bool = False  # it passes, but someone should look


Test = Callable[[Evidence, float], Outcome | None]


@dataclass(frozen=True)
class Gate:
    name: str
    severity: Severity
    tolerance: float
    test: Test  # gives None where the gate does not apply
    advice: str


def gate(severity: Severity, advice: str, tolerance: float = 0) -> Callable[[Test], Gate]:
    """Make a gate named after its function. The docstring says what it checks, and what the tolerance means."""
    return lambda test: Gate(test.__name__, severity, tolerance, test, advice)


def share(part: float) -> str:
    return f"{part * 100:.3g}%"
