"""Gates that compare a vintage with those that passed, on the states that both cover."""

from collections.abc import Iterable, Mapping, Sequence

from bmfkit.core.layout import Layout
from bmfkit.core.vintage import month_number
from bmfkit.core.wording import counted, listed
from bmfkit.quality.gate import GateInput, GateOutcome, gate, share
from bmfkit.quality.measurements import Baseline, Row
from bmfkit.workspace.scope import SIZEABLE_ROWS

LONGEST_GAP_IN_MONTHS = 6
STATES_LIKE_A_NATION = 10  # one state can honestly lose 11% in a month; this many together cannot
LEAST_VALUES = 20  # fewer could halve by chance
MOST_LOST_IN_A_REISSUE = 0.02
TRUNCATED = "The source is probably truncated. Get it again."


def _is_comparable(evidence: GateInput, earlier: Baseline) -> bool:
    """Legacy files and long gaps have large honest changes, so they only warn."""
    gap = month_number(str(evidence.release)) - month_number(earlier.release)
    return gap <= LONGEST_GAP_IN_MONTHS and Layout.LEGACY not in (evidence.reading["layout"], earlier.layout)


def total(by_area: Mapping[str, int], areas: Iterable[str]) -> int:
    return sum(by_area.get(area, 0) for area in areas)


@gate("error", TRUNCATED, 0.05)
def nation_shrinks(evidence: GateInput, tolerance: float) -> GateOutcome | None:
    """The nation, or ten or more states together, lose at most this share of their rows."""
    for earlier in evidence.earlier:
        shared = evidence.scope.shared_with(earlier.scope)
        if len(shared) >= STATES_LIKE_A_NATION and (before := total(earlier.rows_by_area, shared)):
            now = total(evidence.raw["rows_by_area"], shared)
            shrank = before - now > tolerance * before
            seen = f"{counted(now, 'row')} against {before:,} in {earlier.vintage} ({now / before - 1:+.1%})"
            failed = shrank and _is_comparable(evidence, earlier)
            return GateOutcome(
                failed, max(before - now, 0), seen, f"a loss of at most {share(tolerance)}", warns=shrank
            )
    return None


@gate("error", TRUNCATED, 0.2)
def state_shrinks(evidence: GateInput, tolerance: float) -> GateOutcome | None:
    """No state of 1,000 rows or more loses over this share of them, or its highest EINs, as a cut file does."""
    if not evidence.earlier:
        return None
    shrunk: list[Row] = []
    failed = False
    for area in evidence.scope.areas:
        if earlier := next((each for each in evidence.earlier if area in each.scope.areas), None):
            before, now = earlier.rows_by_area.get(area, 0), evidence.raw["rows_by_area"].get(area, 0)
            is_cut = now < before and _lacks_top_eins(evidence, earlier, area)
            if before >= SIZEABLE_ROWS and (is_cut or before - now > tolerance * before):
                shrunk.append({"state": area, "rows": now, "before": before, "in": earlier.vintage, "cut": is_cut})
                failed |= _is_comparable(evidence, earlier)
    losses = ", ".join(
        f"{row['state']} lost {1 - row['rows'] / row['before']:.0%} since {row['in']}"
        + (", with all its highest EINs" if row["cut"] else "")
        for row in shrunk[:8]
    )
    expected = f"a loss of at most {share(tolerance)}, spread over the EINs"
    return GateOutcome(failed, len(shrunk), losses or "No state shrank that much", expected, shrunk, bool(shrunk))


def _lacks_top_eins(evidence: GateInput, earlier: Baseline, area: str) -> bool:
    """The IRS sorts by EIN, so a cut takes the highest. No honest month loses the whole of the top hundredth."""
    before, now = earlier.top_eins_by_area.get(area), evidence.raw.get("top_eins_by_area", {}).get(area)
    return bool(before and now and now[-1] < before[0])


@gate("error", "A state's file is probably missing. Get it, or ask for a few states with --state.")
def lost_states(evidence: GateInput, tolerance: float) -> GateOutcome | None:
    """At most this many of the last vintage's states are gone, unless `--state` chose these.
    If half or more are gone and no file is empty, it is taken for a slice, and only warns.
    """
    # An earlier slice of these states says nothing of the others, so the one before it is asked.
    earlier = next((each for each in evidence.earlier if not evidence.scope.is_wider_than(each.scope)), None)
    if not earlier or evidence.source_kind == "irs":  # from the IRS come the nation, or the states that were asked for
        return None
    lost = [area for area in earlier.scope.areas if area not in evidence.scope.areas]
    is_slice = len(lost) * 2 >= len(earlier.scope.areas) and all(file["rows"] for file in evidence.reading["files"])
    seen = f"{earlier.vintage} has {listed(lost, most=30)}, and this does not" if lost else "No state is gone"
    examples: list[Row] = [{"state": area, "before": earlier.rows_by_area.get(area, 0)} for area in lost]
    is_too_many = len(lost) > tolerance
    failed = is_too_many and not is_slice and _is_comparable(evidence, earlier)
    return GateOutcome(failed, len(lost), seen, f"every state of {earlier.vintage}", examples, is_too_many)


def shrunk_areas(
    before: Mapping[str, int], now: Mapping[str, int], areas: Iterable[str], tolerance: float = MOST_LOST_IN_A_REISSUE
) -> list[Row]:
    """Those that lose more than one release can between two issues."""
    rows: list[Row] = [{"state": area, "rows": now.get(area, 0), "before": before.get(area, 0)} for area in areas]
    return [row for row in rows if row["before"] - row["rows"] > max(1, tolerance * row["before"])]


@gate("error", TRUNCATED, MOST_LOST_IN_A_REISSUE)
def reissue_shrinks(evidence: GateInput, tolerance: float) -> GateOutcome | None:
    """New content for a vintage that passed loses at most this share of any state's rows, or one row."""
    if not (replaced := evidence.replaced):
        return None
    shared = evidence.scope.shared_with(replaced.scope)
    shrunk = shrunk_areas(replaced.rows_by_area, evidence.raw["rows_by_area"], shared, tolerance)
    losses = listed(f"{row['state']} has {counted(row['rows'], 'row')} for {row['before']:,}" for row in shrunk)
    seen = f"Against the build that it replaces, {losses or 'no state shrank that much'}"
    return GateOutcome(bool(shrunk), len(shrunk), seen, f"a loss of at most {share(tolerance)}", shrunk)


def _filled_shares(evidence: GateInput, other: Baseline, areas: Sequence[str]) -> list[Row]:
    def filled(by_area: Mapping[str, int], rows_by_area: Mapping[str, int]) -> float:
        return round(total(by_area, areas) / max(total(rows_by_area, areas), 1), 4)

    return [
        {
            "column": name,
            "before": filled(other.filled_by_area[name], other.rows_by_area),
            "now": filled(evidence.raw["filled_by_area"][name], evidence.raw["rows_by_area"]),
        }
        for name in evidence.reading["fields"]
        if name in other.filled_by_area
    ]


def completeness_changes(evidence: GateInput) -> list[Row]:
    """The share of each field that is filled, before and now."""
    if not evidence.earlier:
        return []
    return _filled_shares(evidence, evidence.earlier[0], evidence.scope.shared_with(evidence.earlier[0].scope))


@gate("error", "The source has lost the column's values. Get it again.", 0.5)
def column_shrinks(evidence: GateInput, tolerance: float) -> GateOutcome | None:
    """No column loses over this share of its filled values, in all or in a state of 1,000 rows."""
    others = [each for each in (*evidence.earlier[:1], evidence.replaced) if each and each.filled_by_area]
    if not others:
        return None
    emptied: dict[str, Row] = {}
    failed = False
    for other in others:
        shared = evidence.scope.shared_with(other.scope)
        for areas in (shared, *([area] for area in shared if other.rows_by_area.get(area, 0) >= SIZEABLE_ROWS)):
            for row in _filled_shares(evidence, other, areas):
                had_enough = total(other.filled_by_area[row["column"]], areas) >= LEAST_VALUES
                if had_enough and row["now"] < (1 - tolerance) * row["before"]:
                    emptied.setdefault(row["column"], row | {"state": listed(areas, most=3), "in": other.vintage})
                    failed |= _is_comparable(evidence, other)
    seen = listed(map(_went, emptied.values())) or "No column lost that many values"
    expected = f"a loss of at most {share(tolerance)} of a column's values"
    return GateOutcome(failed, len(emptied), seen, expected, list(emptied.values()), bool(emptied))


def _went(change: Row) -> str:
    return f"{change['column']} went from {change['before']:.0%} to {change['now']:.0%} filled"


@gate("warning", "Check whether the IRS has changed the column.", 0.1)
def completeness_shift(evidence: GateInput, tolerance: float) -> GateOutcome | None:
    """The filled share of each column moves by at most this much."""
    if not (changes := completeness_changes(evidence)):
        return None
    moved = [change for change in changes if abs(change["now"] - change["before"]) > tolerance]
    seen = listed(map(_went, moved))
    return GateOutcome(
        bool(moved), len(moved), seen or "No column moved that much", f"at most {tolerance * 100:g} points", moved
    )


@gate("warning", "The IRS skips some months, and NCCS's mirror then repeats the last.")
def repeated_release(evidence: GateInput, tolerance: float) -> GateOutcome | None:
    """The source differs from the previous vintage's."""
    if not evidence.earlier:
        return None
    earlier = evidence.earlier[0]
    is_same = earlier.source_sha256 == evidence.source_sha256
    seen = f"The source {'is identical to' if is_same else 'differs from'} that of {earlier.vintage}"
    return GateOutcome(is_same, int(is_same), seen, "a new release")


GATES = [
    lost_states,
    nation_shrinks,
    state_shrinks,
    reissue_shrinks,
    column_shrinks,
    completeness_shift,
    repeated_release,
]
