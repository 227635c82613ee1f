"""Gates that need only the raw rows."""

from collections.abc import Mapping

from bmfkit.quality.evidence import Evidence, Outcome, gate, share
from bmfkit.quality.profiles import Finding
from bmfkit.quality.repeats import EXACT_REPEAT
from bmfkit.tables.records import MALFORMED
from bmfkit.wording import counted, listed

NOTHING: Finding = {"count": 0, "examples": []}


@gate("fatal", "Check that the source is the whole file.")
def has_rows(evidence: Evidence, tolerance: float) -> Outcome:
    """The source has at least one row."""
    rows = evidence.raw["rows"]
    return Outcome(
        rows == 0, rows, counted(rows, "row") if rows else "The source has a header but no rows", "at least one"
    )


@gate("error", "Mend the lines listed in the exclusions file, or get the source again.", 1e-4)
def malformed_lines(evidence: Evidence, tolerance: float) -> Outcome:
    """At most this share of the lines are not rows."""
    found, lines = evidence.reading["excluded"].get(MALFORMED, NOTHING), evidence.reading["lines_read"]
    count = found["count"]
    seen = f"{count:,} of {counted(lines, 'line')} {'is' if count == 1 else 'are'} malformed"
    return Outcome(count > tolerance * lines, count, seen, f"at most {share(tolerance)}", found["examples"], count > 0)


@gate("warning", "To read a sheet all the same, name those to read with --sheet.")
def unread_tables(evidence: Evidence, tolerance: float) -> Outcome | None:
    """At most this many sheets, or files in a zip, were passed over."""
    if not (tables := evidence.reading.get("passed_over")):
        return None
    seen = f"Not read: {listed(table['name'] for table in tables)}"
    return Outcome(len(tables) > tolerance, len(tables), seen, "every table to be read", tables)


@gate("warning", "Files overlap, as eo_pr.csv and eo4.csv do. The repeats are listed in the exclusions file.")
def repeated_rows(evidence: Evidence, tolerance: float) -> Outcome:
    """At most this share of the lines repeat an earlier row exactly. Repeats are excluded."""
    found = evidence.reading["excluded"].get(EXACT_REPEAT, NOTHING)
    return within_share(
        found, evidence.reading["lines_read"], tolerance, "exact repeat was excluded", "exact repeats were excluded"
    )


@gate("warning", "All were kept. Lookups by EIN use the first.")
def duplicate_eins(evidence: Evidence, tolerance: float) -> Outcome:
    """At most this share of the rows have the EIN of an earlier row."""
    return within_share(
        evidence.raw["duplicate_eins"],
        evidence.raw["rows"],
        tolerance,
        "row repeats an earlier EIN",
        "rows repeat an earlier EIN",
    )


@gate("warning", "These values are null in the processed table.")
def raw_schema(evidence: Evidence, tolerance: float) -> Outcome:
    """The raw fields pass their pandera schema, bar this share of the rows."""
    return within_share(
        evidence.raw["schema_failures"],
        evidence.raw["rows"],
        tolerance,
        "raw value breaks the schema",
        "raw values break the schema",
    )


def above_floor(rows: int, floors: Mapping[int, int], year: int, tolerance: float) -> Outcome:
    """`floors` has the least rows of a national list, from each year on."""
    floor = round(floors[max((start for start in floors if start <= year), default=min(floors))] * (1 - tolerance))
    return Outcome(rows < floor, rows, counted(rows, "row"), f"at least {floor:,} for the nation")


def within_share(found: Finding, total: int, tolerance: float, one: str, several: str) -> Outcome:
    expected = f"at most {share(tolerance)} of {total:,}" if tolerance else "none"
    return Outcome(
        found["count"] > tolerance * total,
        found["count"],
        counted(found["count"], one, several),
        expected,
        found["examples"],
    )
