"""What is measured in the BMF, and the gates that judge it. quality/gate.py shows how to add a gate."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from bmfkit.core.layout import AMOUNTS, IRS_COLUMNS, WIDTHS, Layout, required_columns
from bmfkit.core.parquet import SplitTable
from bmfkit.core.vintage import month_number, month_of, shift
from bmfkit.core.wording import counted
from bmfkit.lookups import NAMES, Lookups, bundled
from bmfkit.quality import change_gates, content_gates, dating
from bmfkit.quality.content_gates import above_floor, row_check_gate, within_share
from bmfkit.quality.gate import GateInput, GateOutcome, gate, percent
from bmfkit.quality.measure import ProfileSpec, RowCheck
from bmfkit.quality.measurements import Baseline, Row
from bmfkit.transforms.activity import activity_slots, ntee_stem
from bmfkit.transforms.classification import classification_slots
from bmfkit.transforms.columns import Column, Rule, matches
from bmfkit.transforms.numbers import is_canonical
from bmfkit.workspace.scope import SIZEABLE_ROWS, states

GET_AGAIN = "Download or copy the source again."
WRONG_MONTH = "The file is probably from another month. Check the month that you gave, or the file's name."
AS_FILED = "The IRS's file has these values, and bmfkit kept them unchanged."
RARELY_FILLED = ("SORT_NAME",)
#: The smallest state had thousands of rows even in 1989, and Puerto Rico had several hundred.
MIN_ROWS_IN_A_STATE = 200
#: Every real state has at least this many rulings in its last three months, and they are a small share of its rows.
MIN_RECENT_RULINGS = 10
MAX_SHARE_OF_RECENT_RULINGS = 0.1


def raw_columns() -> list[Column]:
    """Declare the raw fields, with the rules that pandera checks before the transforms."""
    rules = {name: Rule(f"is {counted(width, 'digit')}", partial(is_canonical, name)) for name, width in WIDTHS.items()}
    rules |= {name: Rule("is a whole number", partial(is_canonical, name)) for name in AMOUNTS}
    rules["ZIP"] = matches("[0-9]{5}(-[0-9]{4})?")
    return [Column(name, pl.String, pl.col(name), f"{name} as filed.", rules.get(name)) for name in IRS_COLUMNS]


def past_ruling(vintage: str | None) -> pl.Expr:
    """Return the month of each row's ruling, or null if it is later than the vintage."""
    ruling = pl.col("RULING")
    latest = _as_ruling_month(vintage) if vintage else "999999"
    return pl.when(ruling <= latest).then(ruling)


def implied_release(rulings: pl.Series) -> str | None:
    """Return the month after the newest ruling, if new rulings arrive so steadily that the next could not be missing.

    In a small, filtered or made-up file the newest ruling can be years old, and says nothing about the file's age.
    """
    newest = dating.newest_month(rulings.filter((rulings % 100).is_between(1, 12)))
    if not newest:
        return None
    recent = (rulings >= int(_as_ruling_month(shift(newest, -2)))).sum()
    is_steady = MIN_RECENT_RULINGS <= recent <= MAX_SHARE_OF_RECENT_RULINGS * len(rulings)
    return shift(newest, 1) if is_steady else None


def _as_ruling_month(vintage: str) -> str:
    return month_of(vintage).replace("-", "")


def raw_row_checks(vintage: str | None) -> dict[str, RowCheck]:
    """Look for rulings later than the vintage. A release cannot have any, so they reveal a mislabeled file."""
    if not vintage:
        return {}
    ruling = pl.col("RULING")
    is_a_month = ruling.str.contains("^(?:19|20)[0-9]{2}(?:0[1-9]|1[0-2])$")
    is_later = pl.when(ruling > _as_ruling_month(vintage)).then(is_a_month)
    return {"later_rulings": RowCheck(is_later, ["RULING"])}


def row_checks(lookups: Lookups) -> dict[str, RowCheck]:
    """Return the conditions to count after the transforms. Each has a `row_check_gate` of the same name in `GATES`."""
    is_outside_band = _is_outside_band(lookups, "asset") | _is_outside_band(lookups, "income")
    return {
        "unusable_eins": RowCheck(pl.col("ein").is_null()),
        "band_mismatch": RowCheck(is_outside_band, ["ASSET_CD", "ASSET_AMT", "INCOME_CD", "INCOME_AMT"]),
        "zip_state_mismatch": RowCheck(_has_another_states_zip(lookups), ["CITY", "ZIP"]),
        "negative_assets": RowCheck(pl.col("asset_amount") < 0, ["ASSET_AMT"]),
    }


def _is_outside_band(lookups: Lookups, kind: str) -> pl.Expr:
    """Check whether the asset or income amount is outside the range that its code stands for."""
    bands = lookups[f"{kind}_code"].select(pl.col("code", "lowest", "highest").cast(pl.Int64, strict=False))
    code = pl.col(f"{kind}_code")
    lowest = code.replace_strict(bands["code"], bands["lowest"], default=None)
    highest = code.replace_strict(bands["code"], bands["highest"], default=None)
    amount = pl.col(f"{kind.upper()}_AMT").cast(pl.Int64, strict=False).abs()  # the IRS codes a loss by its size
    return (amount < lowest) | (amount > highest)


def _has_another_states_zip(lookups: Lookups) -> pl.Expr:
    """Check whether the ZIP code's first three digits are known, but do not belong to the row's state."""
    table = lookups["zip_prefix"]
    prefix = pl.col("org_addr_zip5").str.head(3)
    is_in_state = (prefix + pl.col("org_addr_state")).is_in((table["prefix"] + table["state"]).implode())
    return pl.when(~is_in_state).then(prefix.is_in(table["prefix"].implode()))


def code_counts(table: SplitTable, columns: Sequence[Column]) -> dict[str, pl.LazyFrame]:
    """Count the rows that have each code, with the codes spelled as their lookup tables spell them."""

    def text(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.String)

    def count(sources: list[str], codes: list[pl.Expr]) -> pl.LazyFrame:
        # Grouping first means that the codes are unpacked once for each distinct value, not for each row.
        distinct = table.select(sources).group_by(sources).len()
        unpacked = distinct.select("len", code=pl.concat_list(codes)).explode("code").drop_nulls()
        return unpacked.group_by("code").agg(rows=pl.sum("len"))

    counts = {}
    for column in columns:
        if column.codes in NAMES and column.parses in WIDTHS:
            padded = text(column.name).str.zfill(WIDTHS[column.parses])
            counts[column.codes] = count([column.name], [padded])
    subsection = text("subsection_code").str.zfill(2)
    pairs = [subsection + "/" + digit for digit in classification_slots(text("classification_code"))]
    counts["subsection_classification_code"] = count(["subsection_code", "classification_code"], pairs)
    counts["activity_code"] = count(["activity_code"], activity_slots(text("activity_code")))
    counts["ntee_code"] = count(["ntee_code_raw"], [ntee_stem(text("ntee_code_raw"))])
    return counts


PROFILE_SPEC = ProfileSpec(
    raw_columns=raw_columns(),
    is_abroad=pl.col("ZIP").str.starts_with("00000"),
    dated_by=past_ruling,
    implied_release=implied_release,
    raw_row_checks=raw_row_checks,
    row_checks=row_checks,
    breakdowns={
        "type": pl.col("exempt_organization_type"),
        "subsector": pl.col("nteev2_subsector_definition"),
        "state": pl.col("org_addr_state"),
        "size": pl.col("asset_code_definition"),
        "ruling_year": pl.col("ruling_date").dt.year(),
    },
    amounts=("asset_amount", "income_amount", "revenue_amount"),
    code_counts=code_counts,
)


@gate("error", "The columns may have other headings in this file.")
def required_fields(measured: GateInput, tolerance: float) -> GateOutcome:
    """The source has every column that its layout requires."""
    required = required_columns(measured.reading["layout"])
    missing = [name for name in required if name not in measured.reading["fields"]]
    return GateOutcome(
        failed=bool(missing),
        count=len(missing),
        seen=f"Missing columns: {', '.join(missing)}" if missing else "No column is missing",
        expected=f"all {len(required)} required columns",
    )


@gate("error", f"The column's values are missing from the source. {GET_AGAIN}", tolerance=0.1)
def blank_fields(measured: GateInput, tolerance: float) -> GateOutcome | None:
    """In each state of 1,000 rows or more, every column but `SORT_NAME` is filled in at least this share of rows."""
    large_areas = {area: rows for area, rows in measured.raw["rows_by_area"].items() if rows >= SIZEABLE_ROWS}
    if measured.reading["layout"] == Layout.LEGACY or not large_areas:
        return None
    blank: list[Row] = []
    for name, filled in measured.raw["filled_by_area"].items():
        if name in RARELY_FILLED or name not in measured.reading["fields"]:
            continue
        for area, rows in large_areas.items():
            if filled[area] < tolerance * rows:
                blank.append({"column": name, "state": area, "filled": filled[area], "rows": rows})
    names = list(dict.fromkeys(example["column"] for example in blank))
    return GateOutcome(
        failed=bool(names),
        count=len(names),
        seen=f"Blank or nearly blank in at least one state: {', '.join(names)}" if names else "No column is blank",
        expected=f"at least {percent(tolerance)} of each state's rows to have a value",
        examples=blank,
    )


@gate("error", f"A file is missing or truncated. Puerto Rico is in eo4.csv. {GET_AGAIN}")
def national_coverage(measured: GateInput, tolerance: float) -> GateOutcome | None:
    """A national source includes every state, DC and Puerto Rico. The tolerance is how many may be missing."""
    if not measured.scope.national:
        return None
    rows = measured.raw["rows_by_area"]
    # The minimum is lower for a small source, so that only the states that it really lacks are named.
    minimum = min(MIN_ROWS_IN_A_STATE, max(1, measured.raw["rows"] // 10_000))
    missing = [area for area in states() if rows.get(area, 0) < minimum]
    return GateOutcome(
        failed=len(missing) > tolerance,
        count=len(missing),
        seen=f"States with few or no rows: {', '.join(missing)}" if missing else "Every state is included",
        expected="every state, DC and Puerto Rico",
        examples=[{"state": area, "rows": rows.get(area, 0)} for area in missing],
    )


@gate("error", f"The source is probably truncated. {GET_AGAIN}")
def national_row_floor(measured: GateInput, tolerance: float) -> GateOutcome | None:
    """A national source has the minimum number of rows for its year, or falls short by at most this share."""
    if not measured.scope.national:
        return None
    floors = {int(year): int(rows) for year, rows in bundled("national_row_floor").rows()}
    if measured.vintage:
        year = int(measured.vintage[:4])
    elif measured.reading["layout"] == Layout.LEGACY:
        year = min(floors)
    else:
        year = max(floors)
    return above_floor(measured.raw["rows"], floors, year, tolerance)


@gate("error", WRONG_MONTH, tolerance=1e-4)
def later_rulings(measured: GateInput, tolerance: float) -> GateOutcome | None:
    """At most this share of the rows have a ruling dated after the vintage's month."""
    finding = measured.raw.get("findings", {}).get("later_rulings")
    if not finding:
        return None
    dated = f"dated after {measured.vintage}"
    return within_share(finding, measured.raw["rows"], tolerance, f"ruling is {dated}", f"rulings are {dated}")


@gate("error", WRONG_MONTH)
def rulings_in_order(measured: GateInput, tolerance: float) -> GateOutcome | None:
    """The newest ruling is at most this many months older than the previous vintage's newest. If the month is
    already built, the newest ruling in the new source does not suggest an earlier or a later release.
    """
    if not measured.previous_and_replaced:
        return None
    for baseline in measured.previous_and_replaced:
        newest = _newest_rulings(measured, baseline)
        if not newest:
            continue
        before, now = newest
        is_misdated = month_number(before) - month_number(now) > tolerance
        if baseline is measured.replaced:
            is_next_release = before < str(measured.release) <= now
            corrects_the_month = now < str(measured.release) <= before  # the stored build was the next release
            is_misdated = is_next_release or (is_misdated and not corrects_the_month)
        if is_misdated:
            return GateOutcome(
                failed=True,
                count=1,
                seen=f"The newest ruling is from {now}, but the existing {baseline.vintage} vintage has one from "
                f"{before}",
                expected="a release's newest ruling to be from the month before the release",
            )
    return GateOutcome(
        failed=False,
        count=0,
        seen="The newest ruling date is consistent with the month",
        expected="the newest ruling to be no older than in the previous build",
    )


def _newest_rulings(measured: GateInput, baseline: Baseline) -> tuple[str, str] | None:
    """Return the months of the newest rulings in the baseline and in this vintage, in the states that both cover.

    Returns None unless the baseline is large and has a ruling from just before its release, as every real file of a
    state or more does. Otherwise its rulings say nothing about its month.
    """
    shared = measured.scope.shared_with(baseline.scope)
    before = _newest_in(baseline.newest_by_area, shared)
    now = _newest_in(measured.raw.get("newest_by_area", {}), shared)
    if not before or not now:
        return None
    is_large = change_gates.sum_areas(baseline.rows_by_area, shared) >= SIZEABLE_ROWS
    has_recent_ruling = month_number(baseline.release) - month_number(before) <= 2
    return (before, now) if is_large and has_recent_ruling else None


def _newest_in(newest_by_area: dict[str, str], areas: Sequence[str]) -> str | None:
    return max((newest_by_area[area] for area in areas if area in newest_by_area), default=None)


#: In the order that a report lists them.
GATES = [
    content_gates.has_rows,
    required_fields,
    content_gates.truncated_files,
    content_gates.malformed_lines,
    blank_fields,
    national_coverage,
    national_row_floor,
    later_rulings,
    dating.old_content,
    content_gates.unread_tables,
    content_gates.repeated_rows,
    content_gates.duplicate_eins,
    content_gates.raw_schema,
    content_gates.rows_preserved,
    row_check_gate(
        "unusable_eins",
        "error",
        "no usable EIN",
        "A spreadsheet may have rounded the EINs. Get the original file.",
        1e-4,
    ),
    content_gates.unparsed_values,
    content_gates.processed_schema,
    content_gates.new_codes,
    row_check_gate("band_mismatch", "warning", "an asset or income amount outside the range of its code", AS_FILED),
    row_check_gate("zip_state_mismatch", "warning", "a ZIP code from another state", AS_FILED),
    row_check_gate("negative_assets", "warning", "negative assets", AS_FILED),
    rulings_in_order,
    *change_gates.GATES,
]
