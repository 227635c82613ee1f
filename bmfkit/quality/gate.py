'''Gates: the functions that decide whether a vintage is good enough to keep.

A gate never reads the table. It gets a `GateInput`, which holds measurements, so a stored vintage can be judged again
from its report alone.

To add a gate:

1. Write a function and decorate it with `gate`. The function's name is the name that users accept. The first paragraph
   of its docstring says when it passes, and becomes its row in docs/reference/gates.md.

       @gate("warning", "Check whether the source has lost its NTEE codes.", tolerance=0.5)
       def missing_ntee_codes(measured: GateInput, tolerance: float) -> GateOutcome:
           """At most this share of the rows have no NTEE code."""
           missing = measured.raw["null_counts"]["NTEE_CD"]
           return GateOutcome(
               failed=missing > tolerance * measured.raw["rows"],
               count=missing,
               seen=f"{missing:,} rows have no NTEE code",
               expected=f"at most {percent(tolerance)}",
           )

2. Add it to the dataset's list, such as `GATES` in datasets/bmf/gates.py. A gate for one dataset lives beside that
   list. A shared gate lives in content_gates.py, or in change_gates.py if it compares vintages.
3. Add a test in tests/quality/, and run `make docs`.

measurements.py lists what is measured already. To count the rows that meet a new condition, add a `RowCheck` to
`row_checks` in datasets/bmf/gates.py. Then `row_check_gate` in content_gates.py makes the gate, with no function to
write. A condition sees whole columns, raw and derived. A stored report lacks any measurement that was added after it
was written, so read a new measurement with `.get`, and return None if it is missing.
'''

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from bmfkit.quality.measurements import Baseline, RawProfile, Reading, Row, TableProfile
from bmfkit.quality.report import Report, Severity
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.scope import Scope


@dataclass(frozen=True)
class GateInput:
    """Everything that a gate can see: one vintage's measurements, and the builds to compare it with."""

    reading: Reading
    raw: RawProfile
    scope: Scope
    #: These four describe the source of a run. `validate` may know none of them.
    vintage: str | None = None
    release: str | None = None
    source_kind: str | None = None
    source_sha256: str | None = None
    #: None until the transforms have run.
    table: TableProfile | None = None
    #: The number of rows in each checkpoint.
    rows_by_step: dict[str, int] = field(default_factory=dict)
    #: Earlier vintages that passed and share a state with this one, nearest first.
    earlier: Sequence[Baseline] = ()
    #: The same vintage, as it was built from a different source before.
    replaced: Baseline | None = None
    #: The first date on which an earlier release had the same content.
    first_seen: str | None = None

    @property
    def previous(self) -> Baseline | None:
        """The nearest of the earlier vintages."""
        return self.earlier[0] if self.earlier else None

    @property
    def previous_and_replaced(self) -> list[Baseline]:
        """The previous vintage and the replaced build, where they exist."""
        return [baseline for baseline in (self.previous, self.replaced) if baseline]


@dataclass(frozen=True, kw_only=True)
class GateOutcome:
    """What a gate found. Messages show it as "{seen}; expected {expected}", so neither text ends with a period."""

    failed: bool
    count: int
    seen: str
    expected: str
    examples: list[Row] = field(default_factory=list)
    #: Report a warning even if the gate did not fail.
    warns: bool = False


#: Takes the measurements and the tolerance. Returns None if the gate does not apply, which leaves it out of the report.
GateFunction = Callable[[GateInput, float], GateOutcome | None]


@dataclass(frozen=True)
class Gate:
    """A gate's function with its settings. See `gate` for the fields."""

    name: str
    severity: Severity
    tolerance: float
    test: GateFunction
    advice: str
    needs_table: bool = False


def gate(
    severity: Severity, advice: str, tolerance: float = 0, *, needs_table: bool = False
) -> Callable[[GateFunction], Gate]:
    """Turn a function into a gate of the same name.

    Args:
        severity: What a failure does. "warning" is only reported, "error" stops the run unless the user accepts it,
            and "fatal" always stops the run.
        advice: What to do about a failure. Reports store this text, so it must not name an option or a keyword
            argument. Put those in `SUGGESTIONS` in report.py.
        tolerance: The default limit. The gate's docstring calls it "this share" or "this many". Users can override it.
        needs_table: Whether the gate reads `GateInput.table`. Such a gate must return None until the table exists.
    """
    return lambda test: Gate(test.__name__, severity, tolerance, test, advice, needs_table)


def gate_input_of(manifest: Manifest, report: Report) -> GateInput:
    """Rebuild a stored vintage's measurements from its manifest and its report."""
    assert report.reading and report.pre_validation, "the source of a built vintage was readable"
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


def percent(share: float) -> str:
    """Format a tolerance such as 0.0001 as "0.01%"."""
    return f"{share * 100:.3g}%"
