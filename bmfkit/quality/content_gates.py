"""Gates that any dataset can use, and that look at one vintage alone. gate.py shows how to add a gate."""

from collections.abc import Mapping, Sequence

from bmfkit.core.layout import Layout
from bmfkit.core.wording import counted, listed
from bmfkit.formats.csv_reader import MALFORMED
from bmfkit.quality.gate import Gate, GateInput, GateOutcome, gate, percent
from bmfkit.quality.measurements import EinRange, Finding, Row
from bmfkit.quality.report import Severity
from bmfkit.quality.source_reader import EXACT_REPEAT
from bmfkit.workspace.scope import SIZEABLE_ROWS

NO_FINDING: Finding = {"count": 0, "examples": []}
#: With fewer values than this, all of a state's values could be unparsable by chance.
MIN_VALUES_IN_A_STATE = 20
#: Legacy files in which a field is known to be unusable, as (vintage, field).
KNOWN_LEGACY_JUNK = {("2017-09", "TAX_PERIOD"), ("2017-12", "TAX_PERIOD")}
#: An EIN divided by this gives its prefix, which is its first two digits.
PREFIX = 10_000_000
#: The prefix that a sorted file reaches, by its minimum rows. A smaller file may be a filtered list with few high EINs.
LAST_PREFIX_BY_ROWS = {1_000: 90, 2_000: 93, 4_000: 95, 100_000: 99}
#: The IRS gave out the prefix 99 nationwide in 2024. From this month on, a file of a state's size reaches it.
PREFIX_99_SINCE = "2024-06"
ROWS_OF_A_SMALL_STATE = 4_000


@gate("fatal", "Check that the source is the whole file.")
def has_rows(measured: GateInput, tolerance: float) -> GateOutcome:
    """The source has at least one row."""
    rows = measured.raw["rows"]
    seen = counted(rows, "row") if rows else "The source has a header but no rows"
    return GateOutcome(failed=rows == 0, count=rows, seen=seen, expected="at least one row")


@gate("error", "The IRS sorts its files by EIN, so this file was probably cut short. Download or copy it again.")
def truncated_files(measured: GateInput, tolerance: float) -> GateOutcome | None:
    """At most this many files are sorted by EIN, as the IRS's are, but stop before the highest EINs."""
    files = measured.reading.get("sorted_files")
    if not files:
        return None
    cut: list[Row] = []
    for file in files:
        expected = _last_prefix(file["rows"], measured)
        if file["highest"] < expected * PREFIX and _should_reach_the_end(file, files):
            last_ein = f"{file['highest'] // PREFIX:02}-{file['highest'] % PREFIX:07}"
            cut.append({"file": file["file"], "rows": file["rows"], "last_ein": last_ein, "expected_prefix": expected})
    return GateOutcome(
        failed=len(cut) > tolerance,
        count=len(cut),
        seen=listed(f"{row['file']} stops at EIN {row['last_ein']}" for row in cut)
        or "No file appears to be cut short",
        expected=f"EINs up to the prefix {cut[0]['expected_prefix']}"
        if cut
        else "each sorted file to reach the highest EINs",
        examples=cut,
    )


def _last_prefix(rows: int, measured: GateInput) -> int:
    """Return the prefix that a whole file of this size reaches, or 0 if the file is too small to tell."""
    # The rows' own dates come first, so that an old file under a new name is not taken for a cut one.
    month = max(measured.raw.get("newest_by_area", {}).values(), default=measured.release or "")
    if rows >= ROWS_OF_A_SMALL_STATE and month >= PREFIX_99_SINCE:
        return 99
    return max((prefix for minimum, prefix in LAST_PREFIX_BY_ROWS.items() if rows >= minimum), default=0)


def _should_reach_the_end(file: EinRange, files: Sequence[EinRange]) -> bool:
    """Check that a file is neither a narrow range of EINs, like made-up rows, nor a part that another continues."""

    def starts_like_the_irs(file: EinRange) -> bool:
        return file["lowest"] // PREFIX <= 1

    is_wide = file["highest"] - file["lowest"] >= 10 * PREFIX
    later_starts = [other["lowest"] for other in files if other is not file and not starts_like_the_irs(other)]
    is_continued = any(0 <= start - file["highest"] < PREFIX for start in later_starts)
    return (starts_like_the_irs(file) or is_wide) and not is_continued


@gate("error", "Fix the lines that are listed in the exclusions file, or get the source again.", tolerance=1e-4)
def malformed_lines(measured: GateInput, tolerance: float) -> GateOutcome:
    """At most this share of the lines are malformed."""
    malformed = measured.reading["excluded"].get(MALFORMED, NO_FINDING)
    lines = measured.reading["lines_read"]
    count = malformed["count"]
    return GateOutcome(
        failed=count > tolerance * lines,
        warns=count > 0,
        count=count,
        seen=f"{count:,} of {counted(lines, 'line')} {'is' if count == 1 else 'are'} malformed",
        expected=f"at most {percent(tolerance)}",
        examples=malformed["examples"],
    )


@gate("warning", "Check that the skipped sheets or files have no rows that you need.")
def unread_tables(measured: GateInput, tolerance: float) -> GateOutcome | None:
    """At most this many sheets, or files in a zip, were skipped."""
    skipped = measured.reading.get("passed_over")
    if not skipped:
        return None
    return GateOutcome(
        failed=len(skipped) > tolerance,
        count=len(skipped),
        seen=f"Not read: {listed(table['name'] for table in skipped)}",
        expected="every table to be read",
        examples=skipped,
    )


@gate("warning", "The source's files overlap, as eo_pr.csv and eo4.csv do. The exclusions file lists the duplicates.")
def repeated_rows(measured: GateInput, tolerance: float) -> GateOutcome:
    """At most this share of the lines repeat an earlier row exactly. Repeats are excluded."""
    repeats = measured.reading["excluded"].get(EXACT_REPEAT, NO_FINDING)
    lines = measured.reading["lines_read"]
    return within_share(repeats, lines, tolerance, "duplicate row was excluded", "duplicate rows were excluded")


@gate("warning", "All of these rows were kept. A lookup by EIN uses the first row.")
def duplicate_eins(measured: GateInput, tolerance: float) -> GateOutcome:
    """At most this share of the rows have the EIN of an earlier row."""
    repeats = measured.raw["duplicate_eins"]
    rows = measured.raw["rows"]
    return within_share(repeats, rows, tolerance, "row repeats an earlier EIN", "rows repeat an earlier EIN")


@gate("warning", "These values are null in the processed table.")
def raw_schema(measured: GateInput, tolerance: float) -> GateOutcome:
    """The raw fields pass their pandera schema. The tolerance is the failures allowed, as a share of the rows."""
    failures = measured.raw["schema_failures"]
    rows = measured.raw["rows"]
    return within_share(
        failures, rows, tolerance, "raw value has an invalid format", "raw values have an invalid format"
    )


@gate("fatal", "A checkpoint is damaged, or bmfkit has a bug. Rebuild the month, and report a bug if it fails again.")
def rows_preserved(measured: GateInput, tolerance: float) -> GateOutcome:
    """The lines read equal the rows kept plus the lines excluded, and every stage has every row."""
    excluded = sum(finding["count"] for finding in measured.reading["excluded"].values())
    kept = measured.reading["lines_read"] - excluded
    rows_by_step = {"raw": measured.raw["rows"], **measured.rows_by_step}
    wrong: list[Row] = [{"step": step, "rows": rows} for step, rows in rows_by_step.items() if rows != kept]
    seen = f"{wrong[0]['rows']:,} rows in {wrong[0]['step']}" if wrong else f"{counted(kept, 'row')} at every step"
    return GateOutcome(failed=bool(wrong), count=len(wrong), seen=seen, expected=f"{kept:,}", examples=wrong)


@gate(
    "error",
    "The values may be in the wrong column, or in a format that bmfkit cannot read reliably. See the examples.",
    tolerance=0.01,
    needs_table=True,
)
def unparsed_values(measured: GateInput, tolerance: float) -> GateOutcome | None:
    """At most this share of a column's values cannot be parsed, and so become null. In each state with 1,000 rows or
    more, at least one of the column's values can be parsed.
    """
    if not measured.table:
        return None
    is_legacy = measured.reading["layout"] == Layout.LEGACY
    count = 0
    problems: list[str] = []
    examples: list[Row] = []
    for name, lost in measured.table["lost"].items():
        if is_legacy and (measured.vintage, name) in KNOWN_LEGACY_JUNK:
            continue
        count += lost["count"]
        filled = sum(measured.raw["filled_by_area"][name].values())
        emptied = _emptied_areas(measured, name, measured.table["lost_by_area"][name])
        if lost["count"] > tolerance * filled or emptied:
            where = f", including every value in {', '.join(emptied)}" if emptied else ""
            problems.append(f"{name} could not be parsed in {lost['count']:,} of {filled:,} rows{where}")
            for row in lost["examples"][:2]:
                examples.append({"column": name, "value": row[name], "EIN": row["EIN"], "NAME": row["NAME"]})
    return GateOutcome(
        failed=bool(problems),
        count=count,
        seen="; ".join(problems) or f"{counted(count, 'value')} could not be parsed",
        expected=f"at most {percent(tolerance)} of each column's values",
        examples=examples,
    )


def _emptied_areas(measured: GateInput, name: str, lost_by_area: Mapping[str, int]) -> list[str]:
    """Return the large areas in which every value of a raw field parsed to null."""
    emptied = []
    for area, lost in lost_by_area.items():
        is_large = measured.raw["rows_by_area"][area] >= SIZEABLE_ROWS and lost >= MIN_VALUES_IN_A_STATE
        if is_large and lost == measured.raw["filled_by_area"][name][area]:
            emptied.append(area)
    return emptied


@gate("error", "A lookup table or a transform produced values that the column does not allow.", needs_table=True)
def processed_schema(measured: GateInput, tolerance: float) -> GateOutcome | None:
    """The derived columns pass their pandera schema. The tolerance is the failures allowed, as a share of the rows."""
    if not measured.table:
        return None
    failures = measured.table["schema_failures"]
    rows = measured.table["rows"]
    return within_share(failures, rows, tolerance, "processed value is invalid", "processed values are invalid")


@gate("warning", "The codes were kept, and their labels are null.", needs_table=True)
def new_codes(measured: GateInput, tolerance: float) -> GateOutcome | None:
    """At most this many codes are new. A code is new if it is not in its lookup table, is not known to be undefined,
    and was not in the previous vintage.
    """
    if not measured.table:
        return None
    previous_codes = measured.previous.unknown_codes if measured.previous else []
    seen_before = {(code["table"], code["code"]) for code in previous_codes}
    new: list[Row] = []
    for code in measured.table["unknown_codes"]:
        if not code["known_undefined"] and (code["table"], code["code"]) not in seen_before:
            new.append({"table": code["table"], "code": code["code"], "rows": code["rows"]})
    return GateOutcome(
        failed=len(new) > tolerance,
        count=len(new),
        seen=counted(len(new), "new code has no label", "new codes have no label"),
        expected="none",
        examples=sorted(new, key=lambda code: -code["rows"]),
    )


def row_check_gate(name: str, severity: Severity, problem: str, advice: str, tolerance: float = 0) -> Gate:
    """Make a gate that limits the rows which meet the dataset's `RowCheck` of the same name.

    `problem` completes the sentence "3 rows have ...".
    """

    def test(measured: GateInput, tolerance: float) -> GateOutcome | None:
        if not measured.table or name not in measured.table["findings"]:  # an older report lacks a newer check
            return None
        finding = measured.table["findings"][name]
        return within_share(finding, measured.table["rows"], tolerance, f"row has {problem}", f"rows have {problem}")

    test.__doc__ = f"At most this share of the rows have {problem}."
    return Gate(name, severity, tolerance, test, advice, needs_table=True)


def within_share(finding: Finding, total: int, tolerance: float, singular: str, plural: str) -> GateOutcome:
    """Fail if a finding's count is over the tolerance, as a share of `total`. The texts follow the count."""
    return GateOutcome(
        failed=finding["count"] > tolerance * total,
        count=finding["count"],
        seen=counted(finding["count"], singular, plural),
        expected=f"at most {percent(tolerance)} of {total:,}" if tolerance else "none",
        examples=finding["examples"],
    )


def above_floor(rows: int, floors: Mapping[int, int], year: int, tolerance: float) -> GateOutcome:
    """Fail if a national list has too few rows. `floors` maps a year to the minimum that applies from then on."""
    floor_year = max((start for start in floors if start <= year), default=min(floors))
    floor = round(floors[floor_year] * (1 - tolerance))
    expected = f"at least {floor:,} for the nation"
    return GateOutcome(failed=rows < floor, count=rows, seen=counted(rows, "row"), expected=expected)
