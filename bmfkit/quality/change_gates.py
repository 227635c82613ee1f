"""Gates that compare a vintage with other builds, in the states that both cover. gate.py shows how to add a gate."""

from collections.abc import Iterable, Mapping, Sequence

from bmfkit.core.layout import Layout
from bmfkit.core.vintage import month_number
from bmfkit.core.wording import counted, listed
from bmfkit.quality.dating import releases_in_order
from bmfkit.quality.gate import GateInput, GateOutcome, gate, percent
from bmfkit.quality.measurements import Baseline, Row
from bmfkit.workspace.scope import SIZEABLE_ROWS

MAX_GAP_IN_MONTHS = 6
#: One state can really lose 11% of its rows in a month, but this many states together cannot.
MIN_STATES_FOR_A_TOTAL = 10
#: A column with fewer values than this could lose half of them by chance.
MIN_FILLED_VALUES = 20
REISSUE_TOLERANCE = 0.02
#: The positions of the two EINs that `top_eins_by_area` has for each area.
START_OF_TOP_PERCENT = 0
HIGHEST = -1
TRUNCATED = "The source is probably truncated. Download or copy it again."


@gate("error", "A state's file is probably missing. Add it to the source.")
def lost_states(measured: GateInput, tolerance: float) -> GateOutcome | None:
    """At most this many of the previous vintage's states are missing, unless you asked the IRS for certain states.
    If half or more are missing and no file is empty, the source is assumed to be a subset, and the gate only warns.
    """
    if measured.source_kind == "irs":  # the IRS gives the nation, or exactly the states that were asked for
        return None
    # A vintage with only some of these states says nothing about the other states, so look further back.
    earlier = next((each for each in measured.earlier if not measured.scope.is_wider_than(each.scope)), None)
    if not earlier:
        return None
    lost = [area for area in earlier.scope.areas if area not in measured.scope.areas]
    has_empty_file = any(file["rows"] == 0 for file in measured.reading["files"])
    is_subset = len(lost) * 2 >= len(earlier.scope.areas) and not has_empty_file
    is_too_many = len(lost) > tolerance
    return GateOutcome(
        failed=is_too_many and not is_subset and _is_comparable(measured, earlier),
        warns=is_too_many,
        count=len(lost),
        seen=f"States in {earlier.vintage} that are now missing: {listed(lost, most=30)}"
        if lost
        else "No state is missing",
        expected=f"every state that was in {earlier.vintage}",
        examples=[{"state": area, "before": earlier.rows_by_area.get(area, 0)} for area in lost],
    )


@gate("error", TRUNCATED, tolerance=0.05)
def nation_shrinks(measured: GateInput, tolerance: float) -> GateOutcome | None:
    """The nation, or ten or more states together, lose at most this share of their rows."""
    for earlier in measured.earlier:
        shared = measured.scope.shared_with(earlier.scope)
        before = sum_areas(earlier.rows_by_area, shared)
        if len(shared) < MIN_STATES_FOR_A_TOTAL or not before:
            continue
        now = sum_areas(measured.raw["rows_by_area"], shared)
        has_shrunk = before - now > tolerance * before
        should_grow = before >= SIZEABLE_ROWS and not _has_legacy_file(measured, earlier)  # however long the gap is
        return GateOutcome(
            failed=has_shrunk and (_is_comparable(measured, earlier) or should_grow),
            warns=has_shrunk,
            count=max(before - now, 0),
            seen=f"{counted(now, 'row')}, compared with {before:,} in {earlier.vintage} ({now / before - 1:+.1%})",
            expected=f"a loss of at most {percent(tolerance)}",
        )
    return None


@gate("error", TRUNCATED, tolerance=0.2)
def state_shrinks(measured: GateInput, tolerance: float) -> GateOutcome | None:
    """Each state with 1,000 rows or more loses at most this share of its rows, and keeps some of its highest EINs."""
    if not measured.earlier:
        return None
    shrunk: list[Row] = []
    failed = False
    for area in measured.scope.areas:
        earlier = next((each for each in measured.earlier if area in each.scope.areas), None)
        if not earlier:
            continue
        before = earlier.rows_by_area.get(area, 0)
        now = measured.raw["rows_by_area"].get(area, 0)
        is_cut = _ends_before(measured, earlier, area, START_OF_TOP_PERCENT)
        has_shrunk = before - now > tolerance * before
        if before >= SIZEABLE_ROWS and (is_cut or has_shrunk):
            shrunk.append({"state": area, "rows": now, "before": before, "in": earlier.vintage, "cut": is_cut})
            failed |= _is_comparable(measured, earlier) or (is_cut and not _has_legacy_file(measured, earlier))
    return GateOutcome(
        failed=failed,
        warns=bool(shrunk),
        count=len(shrunk),
        seen=", ".join(map(_describe_state_loss, shrunk[:8]))
        or f"No large state lost more than {percent(tolerance)} of its rows",
        expected=f"a loss of at most {percent(tolerance)}, and not from the end of the file",
        examples=shrunk,
    )


def _ends_before(measured: GateInput, baseline: Baseline, area: str, position: int) -> bool:
    """Check whether a large area now ends before the EIN at this position of the baseline's `top_eins_by_area`.

    A truncated file does, because the IRS sorts by EIN. No real month loses all of the highest 1% of its EINs.
    """
    before = baseline.top_eins_by_area.get(area)
    now = measured.raw.get("top_eins_by_area", {}).get(area)
    if not before or not now or baseline.rows_by_area[area] < SIZEABLE_ROWS:
        return False
    return now[HIGHEST] < before[position]


def _describe_state_loss(loss: Row) -> str:
    if loss["cut"] and loss["rows"] >= 0.99 * loss["before"]:
        return f"{loss['state']} lost all its highest EINs since {loss['in']}"
    text = f"{loss['state']} lost {1 - loss['rows'] / loss['before']:.0%} of its rows since {loss['in']}"
    return f"{text}, including all its highest EINs" if loss["cut"] else text


@gate("error", TRUNCATED, tolerance=REISSUE_TOLERANCE)
def reissue_shrinks(measured: GateInput, tolerance: float) -> GateOutcome | None:
    """A new source for a vintage that already passed loses at most this share of any state's rows, or one row.
    A state of 1,000 rows or more that loses several rows keeps its highest EIN.
    """
    if not measured.replaced:
        return None
    shared = measured.scope.shared_with(measured.replaced.scope)
    before = measured.replaced.rows_by_area
    now = measured.raw["rows_by_area"]
    cut = [area for area in shared if _ends_before(measured, measured.replaced, area, HIGHEST)]
    whole = [area for area in shared if area not in cut]
    shrunk = shrunk_areas(before, now, cut, tolerance=0) + shrunk_areas(before, now, whole, tolerance)
    losses = listed(f"{row['state']} has {counted(row['rows'], 'row')} instead of {row['before']:,}" for row in shrunk)
    return GateOutcome(
        failed=bool(shrunk),
        count=len(shrunk),
        seen=f"Compared with the build that it replaces, {losses or 'no state lost too many rows'}",
        expected=f"a loss of at most {percent(tolerance)}" + (", and not from the end of the file" if cut else ""),
        examples=shrunk,
    )


def shrunk_areas(
    before: Mapping[str, int], now: Mapping[str, int], areas: Iterable[str], tolerance: float = REISSUE_TOLERANCE
) -> list[Row]:
    """Return the areas that lost more rows than a corrected file of the same release plausibly would."""
    rows: list[Row] = [{"state": area, "rows": now.get(area, 0), "before": before.get(area, 0)} for area in areas]
    return [row for row in rows if row["before"] - row["rows"] > max(1, tolerance * row["before"])]


@gate("error", "The column's values are missing from the source. Download or copy the source again.", tolerance=0.5)
def column_shrinks(measured: GateInput, tolerance: float) -> GateOutcome | None:
    """Each column loses at most this share of its filled values, overall and in each state of 1,000 rows or more."""
    baselines = [baseline for baseline in measured.previous_and_replaced if baseline.filled_by_area]
    if not baselines:
        return None
    first_losses: dict[str, Row] = {}
    failed = False
    for baseline in baselines:
        for loss in _column_losses(measured, baseline, tolerance):
            first_losses.setdefault(loss["column"], loss)
            failed |= _is_comparable(measured, baseline)
    losses = list(first_losses.values())
    return GateOutcome(
        failed=failed,
        warns=bool(losses),
        count=len(losses),
        seen=listed(map(_describe_completeness, losses))
        or f"No column lost more than {percent(tolerance)} of its values",
        expected=f"a loss of at most {percent(tolerance)} of a column's values",
        examples=losses,
    )


def _column_losses(measured: GateInput, baseline: Baseline, tolerance: float) -> list[Row]:
    """Return the columns that lost too many values: first in all shared areas together, then in each large area."""
    shared = measured.scope.shared_with(baseline.scope)
    each_large_area = [[area] for area in shared if baseline.rows_by_area.get(area, 0) >= SIZEABLE_ROWS]
    losses = []
    for areas in [shared, *each_large_area]:
        for change in _compare_completeness(measured, baseline, areas):
            had_enough = sum_areas(baseline.filled_by_area[change["column"]], areas) >= MIN_FILLED_VALUES
            if had_enough and change["now"] < (1 - tolerance) * change["before"]:
                losses.append(change | {"state": listed(areas, most=3), "in": baseline.vintage})
    return losses


@gate("warning", "Check whether the IRS has changed the column.", tolerance=0.1)
def completeness_shift(measured: GateInput, tolerance: float) -> GateOutcome | None:
    """The share of rows in which each column is filled changes by at most this much."""
    changes = completeness_changes(measured)
    if not changes:
        return None
    points = f"{tolerance * 100:g} percentage points"
    moved = [change for change in changes if abs(change["now"] - change["before"]) > tolerance]
    return GateOutcome(
        failed=bool(moved),
        count=len(moved),
        seen=listed(map(_describe_completeness, moved)) or f"No column's completeness changed by more than {points}",
        expected=f"a change of at most {points}",
        examples=moved,
    )


def completeness_changes(measured: GateInput) -> list[Row]:
    """Return the share of rows in which each raw field is filled, in the previous vintage and now."""
    if not measured.previous:
        return []
    return _compare_completeness(measured, measured.previous, measured.scope.shared_with(measured.previous.scope))


def _compare_completeness(measured: GateInput, baseline: Baseline, areas: Sequence[str]) -> list[Row]:
    def filled_share(filled_by_area: Mapping[str, int], rows_by_area: Mapping[str, int]) -> float:
        return round(sum_areas(filled_by_area, areas) / max(sum_areas(rows_by_area, areas), 1), 4)

    return [
        {
            "column": name,
            "before": filled_share(baseline.filled_by_area[name], baseline.rows_by_area),
            "now": filled_share(measured.raw["filled_by_area"][name], measured.raw["rows_by_area"]),
        }
        for name in measured.reading["fields"]
        if name in baseline.filled_by_area
    ]


def _describe_completeness(change: Row) -> str:
    return f"{change['column']} went from {change['before']:.0%} to {change['now']:.0%} filled"


@gate("warning", "The IRS skips some months, and NCCS's mirror then repeats the previous release.")
def repeated_release(measured: GateInput, tolerance: float) -> GateOutcome | None:
    """The source differs from the previous vintage's."""
    if not measured.previous:
        return None
    is_same = measured.previous.source_sha256 == measured.source_sha256
    seen = f"The source {'is identical to' if is_same else 'differs from'} that of {measured.previous.vintage}"
    return GateOutcome(failed=is_same, count=int(is_same), seen=seen, expected="a new release")


def _is_comparable(measured: GateInput, baseline: Baseline) -> bool:
    """Check whether a loss should fail. Large changes are normal in legacy files and across long gaps."""
    gap = month_number(str(measured.release)) - month_number(baseline.release)
    return gap <= MAX_GAP_IN_MONTHS and not _has_legacy_file(measured, baseline)


def _has_legacy_file(measured: GateInput, baseline: Baseline) -> bool:
    return Layout.LEGACY in (measured.reading["layout"], baseline.layout)


def sum_areas(by_area: Mapping[str, int], areas: Iterable[str]) -> int:
    """Add up the counts of these areas."""
    return sum(by_area.get(area, 0) for area in areas)


GATES = [
    lost_states,
    nation_shrinks,
    state_shrinks,
    reissue_shrinks,
    column_shrinks,
    completeness_shift,
    repeated_release,
    releases_in_order,
]
