"""Gates that compare a vintage with earlier ones, on the states that both cover."""

from collections.abc import Iterable, Mapping

from bmfkit.layout import Layout
from bmfkit.quality.evidence import Evidence, Outcome, gate, share
from bmfkit.quality.profiles import RawProfile, Row
from bmfkit.scope import SIZEABLE_ROWS
from bmfkit.store.manifest import Manifest
from bmfkit.vintage import month_number

LONGEST_GAP_IN_MONTHS = 6
STATES_LIKE_A_NATION = 10  # one state can honestly lose 11% in a month; this many together cannot
TRUNCATED = "The source is probably truncated. Get it again."


def _is_comparable(evidence: Evidence, earlier: Manifest) -> bool:
    """Legacy files and long gaps have large honest changes, so they only warn."""
    gap = month_number(str(evidence.vintage)) - month_number(earlier.vintage)
    return gap <= LONGEST_GAP_IN_MONTHS and Layout.LEGACY not in (evidence.reading["layout"], earlier.layout)


def total(by_area: Mapping[str, int], areas: Iterable[str]) -> int:
    return sum(by_area.get(area, 0) for area in areas)


@gate("error", TRUNCATED, 0.05)
def nation_shrinks(evidence: Evidence, tolerance: float) -> Outcome | None:
    """The nation, or ten or more states together, lose at most this share of their rows."""
    for earlier in evidence.earlier:
        shared = evidence.scope.shared_with(earlier.scope)
        if len(shared) >= STATES_LIKE_A_NATION and (before := total(earlier.rows_by_area, shared)):
            now = total(evidence.raw["rows_by_area"], shared)
            shrank = before - now > tolerance * before
            seen = f"{now:,} rows against {before:,} in {earlier.vintage} ({now / before - 1:+.1%})"
            failed = shrank and _is_comparable(evidence, earlier)
            return Outcome(failed, max(before - now, 0), seen, f"a loss of at most {share(tolerance)}", warns=shrank)
    return None


@gate("error", TRUNCATED, 0.2)
def state_shrinks(evidence: Evidence, tolerance: float) -> Outcome | None:
    """No state of 1,000 rows or more loses over this share of them."""
    if not evidence.earlier:
        return None
    shrunk: list[Row] = []
    failed = False
    for area in evidence.scope.areas:
        if earlier := next((manifest for manifest in evidence.earlier if area in manifest.scope.areas), None):
            before, now = earlier.rows_by_area.get(area, 0), evidence.raw["rows_by_area"].get(area, 0)
            if before >= SIZEABLE_ROWS and before - now > tolerance * before:
                shrunk.append({"state": area, "rows": now, "before": before, "in": earlier.vintage})
                failed |= _is_comparable(evidence, earlier)
    losses = ", ".join(
        f"{row['state']} lost {1 - row['rows'] / row['before']:.0%} since {row['in']}" for row in shrunk[:8]
    )
    expected = f"a loss of at most {share(tolerance)}"
    return Outcome(failed, len(shrunk), losses or "No state shrank that much", expected, shrunk, bool(shrunk))


def completeness_changes(evidence: Evidence) -> list[Row]:
    """The share of each field that is filled, before and now."""
    if not evidence.previous_raw:
        return []
    previous, earlier = evidence.previous_raw, evidence.earlier[0]
    shared = evidence.scope.shared_with(earlier.scope)

    def filled(raw: RawProfile, name: str) -> float:
        return round(total(raw["filled_by_area"][name], shared) / max(total(raw["rows_by_area"], shared), 1), 4)

    fields = [name for name in evidence.reading["fields"] if name in earlier.fields]
    return [{"column": name, "before": filled(previous, name), "now": filled(evidence.raw, name)} for name in fields]


@gate("warning", "Check whether the IRS has changed the column.", 0.1)
def completeness_shift(evidence: Evidence, tolerance: float) -> Outcome | None:
    """The filled share of each column moves by at most this much."""
    if not (changes := completeness_changes(evidence)):
        return None
    moved = [change for change in changes if abs(change["now"] - change["before"]) > tolerance]
    seen = ", ".join(f"{row['column']} went from {row['before']:.0%} to {row['now']:.0%} filled" for row in moved)
    return Outcome(
        bool(moved), len(moved), seen or "No column moved that much", f"at most {tolerance * 100:g} points", moved
    )


@gate("warning", "The IRS skips some months, and NCCS's mirror then repeats the last.")
def repeated_release(evidence: Evidence, tolerance: float) -> Outcome | None:
    """The source differs from the previous vintage's."""
    if not evidence.earlier:
        return None
    earlier = evidence.earlier[0]
    is_same = earlier.source["sha256"] == evidence.source_sha256
    seen = f"The source {'is identical to' if is_same else 'differs from'} that of {earlier.vintage}"
    return Outcome(is_same, int(is_same), seen, "a new release")


GATES = [nation_shrinks, state_shrinks, completeness_shift, repeated_release]
