"""Gates on what the transforms made of the rows."""

from collections.abc import Mapping

from bmfkit.core.layout import Layout
from bmfkit.core.wording import counted, listed
from bmfkit.formats.csv_reader import MALFORMED
from bmfkit.quality.gate import Gate, GateInput, GateOutcome, Severity, gate, share
from bmfkit.quality.measurements import Finding, Row
from bmfkit.quality.source_reader import EXACT_REPEAT
from bmfkit.workspace.scope import SIZEABLE_ROWS

# Gates that need only the raw rows.


NOTHING: Finding = {"count": 0, "examples": []}


@gate("fatal", "Check that the source is the whole file.")
def has_rows(evidence: GateInput, tolerance: float) -> GateOutcome:
    """The source has at least one row."""
    rows = evidence.raw["rows"]
    return GateOutcome(
        rows == 0, rows, counted(rows, "row") if rows else "The source has a header but no rows", "at least one"
    )


@gate("error", "Mend the lines listed in the exclusions file, or get the source again.", 1e-4)
def malformed_lines(evidence: GateInput, tolerance: float) -> GateOutcome:
    """At most this share of the lines are not rows."""
    found, lines = evidence.reading["excluded"].get(MALFORMED, NOTHING), evidence.reading["lines_read"]
    count = found["count"]
    seen = f"{count:,} of {counted(lines, 'line')} {'is' if count == 1 else 'are'} malformed"
    return GateOutcome(
        count > tolerance * lines, count, seen, f"at most {share(tolerance)}", found["examples"], count > 0
    )


@gate("warning", "To read a sheet all the same, name those to read with --sheet.")
def unread_tables(evidence: GateInput, tolerance: float) -> GateOutcome | None:
    """At most this many sheets, or files in a zip, were passed over."""
    if not (tables := evidence.reading.get("passed_over")):
        return None
    seen = f"Not read: {listed(table['name'] for table in tables)}"
    return GateOutcome(len(tables) > tolerance, len(tables), seen, "every table to be read", tables)


@gate("warning", "Files overlap, as eo_pr.csv and eo4.csv do. The repeats are listed in the exclusions file.")
def repeated_rows(evidence: GateInput, tolerance: float) -> GateOutcome:
    """At most this share of the lines repeat an earlier row exactly. Repeats are excluded."""
    found = evidence.reading["excluded"].get(EXACT_REPEAT, NOTHING)
    return within_share(
        found, evidence.reading["lines_read"], tolerance, "exact repeat was excluded", "exact repeats were excluded"
    )


@gate("warning", "All were kept. Lookups by EIN use the first.")
def duplicate_eins(evidence: GateInput, tolerance: float) -> GateOutcome:
    """At most this share of the rows have the EIN of an earlier row."""
    return within_share(
        evidence.raw["duplicate_eins"],
        evidence.raw["rows"],
        tolerance,
        "row repeats an earlier EIN",
        "rows repeat an earlier EIN",
    )


@gate("warning", "These values are null in the processed table.")
def raw_schema(evidence: GateInput, tolerance: float) -> GateOutcome:
    """The raw fields pass their pandera schema, bar this share of the rows."""
    return within_share(
        evidence.raw["schema_failures"],
        evidence.raw["rows"],
        tolerance,
        "raw value breaks the schema",
        "raw values break the schema",
    )


def above_floor(rows: int, floors: Mapping[int, int], year: int, tolerance: float) -> GateOutcome:
    """`floors` has the least rows of a national list, from each year on."""
    floor = round(floors[max((start for start in floors if start <= year), default=min(floors))] * (1 - tolerance))
    return GateOutcome(rows < floor, rows, counted(rows, "row"), f"at least {floor:,} for the nation")


def within_share(found: Finding, total: int, tolerance: float, one: str, several: str) -> GateOutcome:
    expected = f"at most {share(tolerance)} of {total:,}" if tolerance else "none"
    return GateOutcome(
        found["count"] > tolerance * total,
        found["count"],
        counted(found["count"], one, several),
        expected,
        found["examples"],
    )


LEAST_VALUES_IN_A_STATE = 20  # fewer could all be junk by chance
LEGACY_JUNK = {("2017-09", "TAX_PERIOD"), ("2017-12", "TAX_PERIOD")}


@gate("fatal", "This is a fault in bmfkit or a damaged checkpoint. Run again with --force, and report it if it stays.")
def rows_preserved(evidence: GateInput, tolerance: float) -> GateOutcome:
    """Lines read equal rows kept plus lines excluded, and every step has every row."""
    kept = evidence.reading["lines_read"] - sum(found["count"] for found in evidence.reading["excluded"].values())
    steps = {"raw": evidence.raw["rows"], **evidence.rows_by_step}
    wrong: list[Row] = [{"step": step, "rows": rows} for step, rows in steps.items() if rows != kept]
    seen = f"{wrong[0]['rows']:,} rows in {wrong[0]['step']}" if wrong else f"{counted(kept, 'row')} at every step"
    return GateOutcome(bool(wrong), len(wrong), seen, f"{kept:,}", wrong)


@gate(
    "error",
    "The column is shifted, or in a form that bmfkit cannot read for certain. Look at the examples.",
    0.01,
    needs_table=True,
)
def unparsed_values(evidence: GateInput, tolerance: float) -> GateOutcome | None:
    """At most this share of a column's filled values parse to null, and never all of them in a state of 1,000 rows."""
    if not evidence.table:
        return None
    problems, examples, count = [], list[Row](), 0
    for name, found in evidence.table["lost"].items():
        if evidence.reading["layout"] == Layout.LEGACY and (evidence.vintage, name) in LEGACY_JUNK:
            continue
        filled = evidence.raw["filled_by_area"][name]
        emptied = [
            area
            for area, lost in evidence.table["lost_by_area"][name].items()
            if evidence.raw["rows_by_area"][area] >= SIZEABLE_ROWS and LEAST_VALUES_IN_A_STATE <= lost == filled[area]
        ]
        count += found["count"]
        if found["count"] > tolerance * sum(filled.values()) or emptied:
            where = f", and all in {', '.join(emptied)}" if emptied else ""
            problems.append(f"{name} parses to null in {found['count']:,} of {sum(filled.values()):,} values{where}")
            examples += [
                {"column": name, "value": row[name], "EIN": row["EIN"], "NAME": row["NAME"]}
                for row in found["examples"][:2]
            ]
    seen = "; ".join(problems) or counted(count, "filled value parses to null", "filled values parse to null")
    return GateOutcome(bool(problems), count, seen, f"at most {share(tolerance)} of a column", examples)


@gate("error", "A lookup table or a transform gives values that its column does not allow.", needs_table=True)
def processed_schema(evidence: GateInput, tolerance: float) -> GateOutcome | None:
    """The derived columns pass their pandera schema, bar this share of the rows."""
    table = evidence.table
    return (
        within_share(
            table["schema_failures"], table["rows"], tolerance, "value breaks the schema", "values break the schema"
        )
        if table
        else None
    )


@gate("warning", "They keep their values and have no label. Add labels with --lookups.", needs_table=True)
def new_codes(evidence: GateInput, tolerance: float) -> GateOutcome | None:
    """At most this many codes are in no lookup table, are not known to be undefined, and were not there last time."""
    if not evidence.table:
        return None
    before = {(c["table"], c["code"]) for earlier in evidence.earlier[:1] for c in earlier.unknown_codes}
    new = [
        c for c in evidence.table["unknown_codes"] if not c["known_undefined"] and (c["table"], c["code"]) not in before
    ]
    examples: list[Row] = [{"table": c["table"], "code": c["code"], "rows": c["rows"]} for c in new]
    return GateOutcome(
        len(new) > tolerance,
        len(new),
        counted(len(new), "new code"),
        "none",
        sorted(examples, key=lambda c: -c["rows"]),
    )


def few_rows(name: str, severity: Severity, what: str, advice: str, tolerance: float = 0) -> Gate:
    """A gate on one of the dataset's oddities."""

    def test(evidence: GateInput, tolerance: float) -> GateOutcome | None:
        table = evidence.table
        return (
            within_share(table["findings"][name], table["rows"], tolerance, f"row has {what}", f"rows have {what}")
            if table
            else None
        )

    test.__doc__ = f"At most this share of the rows have {what}."
    return Gate(name, severity, tolerance, test, advice, needs_table=True)
