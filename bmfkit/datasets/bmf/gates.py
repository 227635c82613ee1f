"""The BMF's gates: its own, among those that any list has."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from bmfkit.core.layout import AMOUNTS, IRS_COLUMNS, WIDTHS, Layout, required_columns
from bmfkit.core.parquet import SplitTable
from bmfkit.core.vintage import month_number, month_of
from bmfkit.core.wording import counted
from bmfkit.lookups import NAMES, Lookups, bundled
from bmfkit.quality import change_gates, content_gates
from bmfkit.quality.content_gates import above_floor, few_rows, within_share
from bmfkit.quality.gate import GateInput, GateOutcome, gate, share
from bmfkit.quality.measure import ProfileSpec, RowCheck
from bmfkit.quality.measurements import Baseline, Row
from bmfkit.transforms.activity import activity_slots, ntee_stem
from bmfkit.transforms.classification import classification_slots
from bmfkit.transforms.columns import Column, Rule, matches
from bmfkit.transforms.numbers import is_canonical
from bmfkit.workspace.scope import SIZEABLE_ROWS, states

# What is measured about the BMF, beyond what is measured about any list.


def raw_columns() -> list[Column]:
    rules = {name: Rule(f"is {counted(width, 'digit')}", partial(is_canonical, name)) for name, width in WIDTHS.items()}
    rules |= {name: Rule("is a whole number", partial(is_canonical, name)) for name in AMOUNTS}
    rules["ZIP"] = matches("[0-9]{5}(-[0-9]{4})?")
    return [Column(name, pl.String, pl.col(name), f"{name} as filed.", rules.get(name)) for name in IRS_COLUMNS]


def past_ruling(vintage: str | None) -> pl.Expr:
    ruling = pl.col("RULING")
    return pl.when(ruling <= (month_of(vintage).replace("-", "") if vintage else "999999")).then(ruling)


def raw_row_checks(vintage: str | None) -> dict[str, RowCheck]:
    """A file dates itself: no ruling in it is later than its release."""
    if not vintage:
        return {}
    ruling, latest = pl.col("RULING"), month_of(vintage).replace("-", "")
    is_later = pl.when(ruling > latest).then(ruling.str.contains("^(?:19|20)[0-9]{2}(?:0[1-9]|1[0-2])$"))
    return {"later_rulings": RowCheck(is_later, ["RULING"])}


def row_checks(lookups: Lookups) -> dict[str, RowCheck]:
    off_band = _is_off_band(lookups, "asset") | _is_off_band(lookups, "income")
    return {
        "unusable_eins": RowCheck(pl.col("ein").is_null()),
        "band_mismatch": RowCheck(off_band, ["ASSET_CD", "ASSET_AMT", "INCOME_CD", "INCOME_AMT"]),
        "zip_state_mismatch": RowCheck(_has_another_states_zip(lookups), ["CITY", "ZIP"]),
        "negative_assets": RowCheck(pl.col("asset_amount") < 0, ["ASSET_AMT"]),
    }


def _is_off_band(lookups: Lookups, kind: str) -> pl.Expr:
    bands = lookups[f"{kind}_code"].select(pl.col("code", "lowest", "highest").cast(pl.Int64, strict=False))
    code, amount = pl.col(f"{kind}_code"), pl.col(f"{kind}_amount").abs()  # the IRS bands a loss by its size
    lowest, highest = (code.replace_strict(bands["code"], bands[end], default=None) for end in ("lowest", "highest"))
    return (amount < lowest) | (amount > highest)


def _has_another_states_zip(lookups: Lookups) -> pl.Expr:
    table = lookups["zip_prefix"]
    prefix = pl.col("org_addr_zip5").str.head(3)
    is_a_pair = (prefix + pl.col("org_addr_state")).is_in((table["prefix"] + table["state"]).implode())
    return pl.when(~is_a_pair).then(prefix.is_in(table["prefix"].implode()))


def code_counts(table: SplitTable, columns: Sequence[Column]) -> dict[str, pl.LazyFrame]:
    def text(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.String)

    def tally(by: list[str], codes: list[pl.Expr]) -> pl.LazyFrame:
        unpacked = (
            table.select(by).group_by(by).len().select("len", code=pl.concat_list(codes)).explode("code").drop_nulls()
        )
        return unpacked.group_by("code").agg(rows=pl.col("len").sum())

    subsection = text("subsection_code").str.zfill(2)
    pairs = [subsection + "/" + digit for digit in classification_slots(text("classification_code"))]
    return {
        **{
            str(c.codes): tally([c.name], [text(c.name).str.zfill(WIDTHS[str(c.parses)])])
            for c in columns
            if c.codes in NAMES and c.parses in WIDTHS
        },
        "subsection_classification_code": tally(["subsection_code", "classification_code"], pairs),
        "activity_code": tally(["activity_code"], activity_slots(text("activity_code"))),
        "ntee_code": tally(["ntee_code_raw"], [ntee_stem(text("ntee_code_raw"))]),
    }


PROFILE_SPEC = ProfileSpec(
    raw_columns=raw_columns(),
    is_abroad=pl.col("ZIP").str.starts_with("00000"),
    dated_by=past_ruling,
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


GET_AGAIN = "Get the source again."
WRONG_MONTH = "The file is probably of another month. Check --year and --month, or its name."
AS_FILED = "This is how the IRS has them, and they were kept."
RARELY_FILLED = ("SORT_NAME",)
LEAST_ROWS_IN_A_STATE = 200  # the smallest had some thousands even in 1989; Puerto Rico, several hundred


@gate("error", 'Name a renamed one with --column "HEADING=NAME", or carry on with nulls: --no-strict.')
def required_fields(evidence: GateInput, tolerance: float) -> GateOutcome:
    """Every column of the layout is there."""
    required = required_columns(evidence.reading["layout"])
    missing = [name for name in required if name not in evidence.reading["fields"]]
    seen = f"Missing columns: {', '.join(missing)}" if missing else "No column is missing"
    return GateOutcome(bool(missing), len(missing), seen, f"all {len(required)} required columns")


@gate("error", "The source has lost the column's values. " + GET_AGAIN, 0.1)
def blank_fields(evidence: GateInput, tolerance: float) -> GateOutcome | None:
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
    return GateOutcome(bool(names), len(names), seen, f"at least {share(tolerance)} filled", blank)


@gate("error", "A file is missing or cut short; Puerto Rico is in eo4.csv. " + GET_AGAIN)
def national_coverage(evidence: GateInput, tolerance: float) -> GateOutcome | None:
    """A national source has every state, DC and Puerto Rico, bar this many."""
    if not evidence.scope.national:
        return None
    rows = evidence.raw["rows_by_area"]
    least = min(LEAST_ROWS_IN_A_STATE, max(1, evidence.raw["rows"] // 10_000))
    lacking: list[Row] = [{"state": area, "rows": rows.get(area, 0)} for area in states() if rows.get(area, 0) < least]
    seen = f"Absent, or nearly: {', '.join(row['state'] for row in lacking)}" if lacking else "Every state is there"
    return GateOutcome(len(lacking) > tolerance, len(lacking), seen, "every state, DC and Puerto Rico", lacking)


@gate("error", "The source is probably truncated. " + GET_AGAIN)
def national_row_floor(evidence: GateInput, tolerance: float) -> GateOutcome | None:
    """A national source is at most this share under the row floor for its year."""
    if not evidence.scope.national:
        return None
    floors = {int(year): int(rows) for year, rows in bundled("national_row_floor").rows()}
    unknown_year = min(floors) if evidence.reading["layout"] == Layout.LEGACY else max(floors)
    year = int(evidence.vintage[:4]) if evidence.vintage else unknown_year
    return above_floor(evidence.raw["rows"], floors, year, tolerance)


@gate("error", WRONG_MONTH, 1e-4)
def later_rulings(evidence: GateInput, tolerance: float) -> GateOutcome | None:
    """At most this share of the rows have a ruling dated after the vintage's month."""
    if not (found := evidence.raw.get("findings", {}).get("later_rulings")):
        return None
    what = (f"ruling is dated after {evidence.vintage}", f"rulings are dated after {evidence.vintage}")
    return within_share(found, evidence.raw["rows"], tolerance, *what)


@gate("error", WRONG_MONTH)
def rulings_in_order(evidence: GateInput, tolerance: float) -> GateOutcome | None:
    """The newest ruling is at most this many months before the last vintage's, and no reissue is the next release."""
    for other in filter(None, (*evidence.earlier[:1], evidence.replaced)):
        if not (dates := _newest_rulings(evidence, other)):
            continue
        before, now = dates
        is_old = other is not evidence.replaced and month_number(before) - month_number(now) > tolerance
        is_next_release = other is evidence.replaced and before < str(evidence.release) <= now
        if is_old or is_next_release:
            seen = f"The newest ruling is of {now}, and {other.vintage} as built has one of {before}"
            return GateOutcome(True, 1, seen, "each release's newest to be of the month before it")
    return (
        GateOutcome(False, 0, "The rulings fit the month", "no older ones than before")
        if evidence.earlier or evidence.replaced
        else None
    )


def _newest_rulings(evidence: GateInput, other: Baseline) -> tuple[str, str] | None:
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
    content_gates.has_rows,
    required_fields,
    content_gates.malformed_lines,
    blank_fields,
    national_coverage,
    national_row_floor,
    later_rulings,
    content_gates.unread_tables,
    content_gates.repeated_rows,
    content_gates.duplicate_eins,
    content_gates.raw_schema,
    content_gates.rows_preserved,
    few_rows("unusable_eins", "error", "no usable EIN", "A spreadsheet may have rounded them. Get the original.", 1e-4),
    content_gates.unparsed_values,
    content_gates.processed_schema,
    content_gates.new_codes,
    few_rows("band_mismatch", "warning", "a band that contradicts its amount", AS_FILED),
    few_rows("zip_state_mismatch", "warning", "a ZIP from another state", AS_FILED),
    few_rows("negative_assets", "warning", "negative assets", AS_FILED),
    rulings_in_order,
    *change_gates.GATES,
]
