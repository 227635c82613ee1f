"""Gates that need only the raw rows."""

from bmfkit.layout import Layout, required_columns
from bmfkit.lookups import bundled
from bmfkit.quality.evidence import Evidence, Outcome, gate, share
from bmfkit.quality.profiles import Finding, Row
from bmfkit.quality.repeats import EXACT_REPEAT
from bmfkit.scope import SIZEABLE_ROWS, states
from bmfkit.tables.records import MALFORMED

GET_AGAIN = "Get the source again."
NOTHING: Finding = {"count": 0, "examples": []}
RARELY_FILLED = ("SORT_NAME",)
LEAST_ROWS_IN_A_STATE = 200  # the smallest had some thousands even in 1989; Puerto Rico, several hundred


@gate("fatal", "Check that the source is the whole file.")
def has_rows(evidence: Evidence, tolerance: float) -> Outcome:
    """The source has at least one row."""
    rows = evidence.raw["rows"]
    return Outcome(rows == 0, rows, f"{rows:,} rows" if rows else "The source has a header but no rows", "at least one")


@gate("error", "Get the whole file, or carry on with nulls: --no-strict.")
def required_fields(evidence: Evidence, tolerance: float) -> Outcome:
    """Every column of the layout is there."""
    required = required_columns(evidence.reading["layout"])
    missing = [name for name in required if name not in evidence.reading["fields"]]
    seen = f"Missing columns: {', '.join(missing)}" if missing else "No column is missing"
    return Outcome(bool(missing), len(missing), seen, f"all {len(required)} required columns")


@gate("error", "Mend the lines listed in the exclusions file, or get the source again.", 1e-4)
def malformed_lines(evidence: Evidence, tolerance: float) -> Outcome:
    """At most this share of the lines are not rows."""
    found, lines = evidence.reading["excluded"].get(MALFORMED, NOTHING), evidence.reading["lines_read"]
    count = found["count"]
    seen = f"{count:,} of {lines:,} lines are malformed"
    return Outcome(count > tolerance * lines, count, seen, f"at most {share(tolerance)}", found["examples"], count > 0)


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
    floor = round(floors[max(start for start in floors if start <= year)] * (1 - tolerance))
    rows = evidence.raw["rows"]
    return Outcome(rows < floor, rows, f"{rows:,} rows", f"at least {floor:,} for the nation")


@gate("warning", "Files overlap, as eo_pr.csv and eo4.csv do. The repeats are listed in the exclusions file.")
def repeated_rows(evidence: Evidence, tolerance: float) -> Outcome:
    """At most this share of the lines repeat an earlier row exactly. Repeats are excluded."""
    found = evidence.reading["excluded"].get(EXACT_REPEAT, NOTHING)
    return within_share(found, evidence.reading["lines_read"], tolerance, "exact repeats were excluded")


@gate("warning", "All were kept. Lookups by EIN use the first.")
def duplicate_eins(evidence: Evidence, tolerance: float) -> Outcome:
    """At most this share of the rows have the EIN of an earlier row."""
    return within_share(evidence.raw["duplicate_eins"], evidence.raw["rows"], tolerance, "rows repeat an earlier EIN")


@gate("warning", "These values are null in the processed table.")
def raw_schema(evidence: Evidence, tolerance: float) -> Outcome:
    """The raw fields pass their pandera schema, bar this share of the rows."""
    return within_share(evidence.raw["schema_failures"], evidence.raw["rows"], tolerance, "raw values break the schema")


def within_share(found: Finding, total: int, tolerance: float, what: str) -> Outcome:
    expected = f"at most {share(tolerance)} of {total:,}" if tolerance else "none"
    return Outcome(
        found["count"] > tolerance * total, found["count"], f"{found['count']:,} {what}", expected, found["examples"]
    )


GATES = [
    has_rows, required_fields, malformed_lines, blank_fields, national_coverage, national_row_floor, repeated_rows,
    duplicate_eins, raw_schema,
]  # fmt: skip
