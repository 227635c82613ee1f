"""The BMF's gates: its own, among those that any list has."""

from bmfkit.layout import Layout, required_columns
from bmfkit.lookups import bundled
from bmfkit.quality import change_gates, source_gates, table_gates
from bmfkit.quality.evidence import Evidence, Outcome, gate, share
from bmfkit.quality.profiles import Baseline, Row
from bmfkit.quality.source_gates import above_floor, within_share
from bmfkit.quality.table_gates import few_rows
from bmfkit.scope import SIZEABLE_ROWS, states
from bmfkit.vintage import month_number

GET_AGAIN = "Get the source again."
WRONG_MONTH = "The file is probably of another month. Check --year and --month, or its name."
AS_FILED = "This is how the IRS has them, and they were kept."
RARELY_FILLED = ("SORT_NAME",)
LEAST_ROWS_IN_A_STATE = 200  # the smallest had some thousands even in 1989; Puerto Rico, several hundred


@gate("error", 'Name a renamed one with --column "HEADING=NAME", or carry on with nulls: --no-strict.')
def required_fields(evidence: Evidence, tolerance: float) -> Outcome:
    """Every column of the layout is there."""
    required = required_columns(evidence.reading["layout"])
    missing = [name for name in required if name not in evidence.reading["fields"]]
    seen = f"Missing columns: {', '.join(missing)}" if missing else "No column is missing"
    return Outcome(bool(missing), len(missing), seen, f"all {len(required)} required columns")


@gate("error", "The source has lost the column's values. " + GET_AGAIN, 0.1)
def blank_fields(evidence: Evidence, tolerance: float) -> Outcome | None:
    """In each state of 1,000 rows or more, the columns that the IRS mostly fills are filled in at least this share."""
    sizeable = {area: rows for area, rows in evidence.raw["rows_by_area"].items() if rows >= SIZEABLE_ROWS}
    if evidence.reading["layout"] == Layout.LEGACY or not sizeable:
        return None
    blank: list[Row] = [
        {"column": name, "state": area, "filled": filled[area], "rows": rows}
        for name, filled in evidence.raw["filled_by_area"].items()
        for area, rows in sizeable.items()
        if name in evidence.reading["fields"] and name not in RARELY_FILLED and filled[area] < tolerance * rows
    ]
    names = list(dict.fromkeys(example["column"] for example in blank))
    seen = f"Blank in a whole state or more: {', '.join(names)}" if names else "No column is blank"
    return Outcome(bool(names), len(names), seen, f"at least {share(tolerance)} filled", blank)


@gate("error", "A file is missing or cut short; Puerto Rico is in eo4.csv. " + GET_AGAIN)
def national_coverage(evidence: Evidence, tolerance: float) -> Outcome | None:
    """A national source has every state, DC and Puerto Rico, bar this many."""
    if not evidence.scope.national:
        return None
    rows = evidence.raw["rows_by_area"]
    least = min(LEAST_ROWS_IN_A_STATE, max(1, evidence.raw["rows"] // 10_000))
    lacking: list[Row] = [{"state": area, "rows": rows.get(area, 0)} for area in states() if rows.get(area, 0) < least]
    seen = f"Absent, or nearly: {', '.join(row['state'] for row in lacking)}" if lacking else "Every state is there"
    return Outcome(len(lacking) > tolerance, len(lacking), seen, "every state, DC and Puerto Rico", lacking)


@gate("error", "The source is probably truncated. " + GET_AGAIN)
def national_row_floor(evidence: Evidence, tolerance: float) -> Outcome | None:
    """A national source is at most this share under the row floor for its year."""
    if not evidence.scope.national:
        return None
    floors = {int(year): int(rows) for year, rows in bundled("national_row_floor").rows()}
    unknown_year = min(floors) if evidence.reading["layout"] == Layout.LEGACY else max(floors)
    year = int(evidence.vintage[:4]) if evidence.vintage else unknown_year
    return above_floor(evidence.raw["rows"], floors, year, tolerance)


@gate("error", WRONG_MONTH, 1e-4)
def later_rulings(evidence: Evidence, tolerance: float) -> Outcome | None:
    """At most this share of the rows have a ruling dated after the vintage's month."""
    if not (found := evidence.raw.get("findings", {}).get("later_rulings")):
        return None
    what = (f"ruling is dated after {evidence.vintage}", f"rulings are dated after {evidence.vintage}")
    return within_share(found, evidence.raw["rows"], tolerance, *what)


@gate("error", WRONG_MONTH)
def rulings_in_order(evidence: Evidence, tolerance: float) -> Outcome | None:
    """The newest ruling is at most this many months before the last vintage's, and no reissue is the next release."""
    for other in filter(None, (*evidence.earlier[:1], evidence.replaced)):
        if not (dates := _newest_rulings(evidence, other)):
            continue
        before, now = dates
        is_old = other is not evidence.replaced and month_number(before) - month_number(now) > tolerance
        is_next_release = other is evidence.replaced and before < str(evidence.release) <= now
        if is_old or is_next_release:
            seen = f"The newest ruling is of {now}, and {other.vintage} as built has one of {before}"
            return Outcome(True, 1, seen, "each release's newest to be of the month before it")
    return (
        Outcome(False, 0, "The rulings fit the month", "no older ones than before")
        if evidence.earlier or evidence.replaced
        else None
    )


def _newest_rulings(evidence: Evidence, other: Baseline) -> tuple[str, str] | None:
    """The other's and this one's, if the other dates itself, as any real file of a state or more does."""
    shared = evidence.scope.shared_with(other.scope)
    before, now = (
        max((newest[area] for area in shared if area in newest), default=None)
        for newest in (other.newest_by_area, evidence.raw.get("newest_by_area", {}))
    )
    is_sizeable = change_gates.total(other.rows_by_area, shared) >= SIZEABLE_ROWS
    return (
        (before, now)
        if before and now and is_sizeable and month_number(other.release) - month_number(before) <= 2
        else None
    )


GATES = [
    source_gates.has_rows,
    required_fields,
    source_gates.malformed_lines,
    blank_fields,
    national_coverage,
    national_row_floor,
    later_rulings,
    source_gates.unread_tables,
    source_gates.repeated_rows,
    source_gates.duplicate_eins,
    source_gates.raw_schema,
    table_gates.rows_preserved,
    few_rows("unusable_eins", "error", "no usable EIN", "A spreadsheet may have rounded them. Get the original.", 1e-4),
    table_gates.unparsed_values,
    table_gates.processed_schema,
    table_gates.new_codes,
    few_rows("band_mismatch", "warning", "a band that contradicts its amount", AS_FILED),
    few_rows("zip_state_mismatch", "warning", "a ZIP from another state", AS_FILED),
    few_rows("negative_assets", "warning", "negative assets", AS_FILED),
    rulings_in_order,
    *change_gates.GATES,
]
