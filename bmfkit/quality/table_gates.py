"""Gates on what the transforms made of the rows."""

from bmfkit.layout import Layout
from bmfkit.quality.evidence import Evidence, Gate, Outcome, Severity, gate, share
from bmfkit.quality.profiles import Row
from bmfkit.quality.source_gates import within_share
from bmfkit.scope import SIZEABLE_ROWS
from bmfkit.wording import counted

LEAST_VALUES_IN_A_STATE = 20  # fewer could all be junk by chance
LEGACY_JUNK = {("2017-09", "TAX_PERIOD"), ("2017-12", "TAX_PERIOD")}


@gate("fatal", "This is a fault in bmfkit or a damaged checkpoint. Run again with --force, and report it if it stays.")
def rows_preserved(evidence: Evidence, tolerance: float) -> Outcome:
    """Lines read equal rows kept plus lines excluded, and every step has every row."""
    kept = evidence.reading["lines_read"] - sum(found["count"] for found in evidence.reading["excluded"].values())
    steps = {"raw": evidence.raw["rows"], **evidence.rows_by_step}
    wrong: list[Row] = [{"step": step, "rows": rows} for step, rows in steps.items() if rows != kept]
    seen = f"{wrong[0]['rows']:,} rows in {wrong[0]['step']}" if wrong else f"{counted(kept, 'row')} at every step"
    return Outcome(bool(wrong), len(wrong), seen, f"{kept:,}", wrong)


@gate(
    "error",
    "The column is shifted, or in a form that bmfkit cannot read for certain. Look at the examples.",
    0.01,
    needs_table=True,
)
def unparsed_values(evidence: Evidence, tolerance: float) -> Outcome | None:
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
    return Outcome(bool(problems), count, seen, f"at most {share(tolerance)} of a column", examples)


@gate("error", "A lookup table or a transform gives values that its column does not allow.", needs_table=True)
def processed_schema(evidence: Evidence, tolerance: float) -> Outcome | None:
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
def new_codes(evidence: Evidence, tolerance: float) -> Outcome | None:
    """At most this many codes are in no lookup table, are not known to be undefined, and were not there last time."""
    if not evidence.table:
        return None
    before = {(c["table"], c["code"]) for earlier in evidence.earlier[:1] for c in earlier.unknown_codes}
    new = [
        c for c in evidence.table["unknown_codes"] if not c["known_undefined"] and (c["table"], c["code"]) not in before
    ]
    examples: list[Row] = [{"table": c["table"], "code": c["code"], "rows": c["rows"]} for c in new]
    return Outcome(
        len(new) > tolerance,
        len(new),
        counted(len(new), "new code"),
        "none",
        sorted(examples, key=lambda c: -c["rows"]),
    )


def few_rows(name: str, severity: Severity, what: str, advice: str, tolerance: float = 0) -> Gate:
    """A gate on one of the dataset's oddities."""

    def test(evidence: Evidence, tolerance: float) -> Outcome | None:
        table = evidence.table
        return (
            within_share(table["findings"][name], table["rows"], tolerance, f"row has {what}", f"rows have {what}")
            if table
            else None
        )

    test.__doc__ = f"At most this share of the rows have {what}."
    return Gate(name, severity, tolerance, test, advice, needs_table=True)
