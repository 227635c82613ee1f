"""The automatic revocation list: organizations that lost their exemption by not filing for three years.

An organization stays on the list after it is reinstated.
"""

import datetime as dt
from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from bmfkit.core.vintage import month_number
from bmfkit.datasets.bar_lists import BarList, dataset_of, profile_spec_of
from bmfkit.quality import content_gates, dating
from bmfkit.quality.gate import GateInput, GateOutcome, gate, percent
from bmfkit.quality.measurements import Baseline
from bmfkit.transforms.columns import NOT_BLANK, Column, Rule, matches
from bmfkit.transforms.identity.identifiers import transform_ein
from bmfkit.transforms.recipe import Recipe, code_transform, transform
from bmfkit.transforms.stages import Stage
from bmfkit.workspace.scope import SIZEABLE_ROWS

DATE_FIELDS = ("REVOKED", "POSTED", "REINSTATED")
FIELDS = ("EIN", "NAME", "SORT_NAME", "STREET", "CITY", "STATE", "ZIP", "COUNTRY", "SUBSECTION", *DATE_FIELDS)
RULES = {"EIN": matches("[0-9]{9}")} | dict.fromkeys(DATE_FIELDS, matches("[0-9]{2}-[A-Z]{3}-[0-9]{4}"))
#: The IRS postponed the returns that were due in this period to July 15, but the list kept the original dates.
POSTPONED_FROM = dt.date(2020, 4, 1)
POSTPONED_TO = dt.date(2020, 7, 15)
PLAUSIBLE_DATE = Rule("is from 1900 to 2199", lambda dates: dates.dt.year().is_between(1900, 2199))


def parse_date(field: str) -> pl.Expr:
    """Parse a date such as 15-MAY-2020. Anything else gives null."""
    text = pl.col(field).str.extract("^[0-9]{1,2}-[A-Za-z]{3}-(?:19|2[01])[0-9]{2}$", 0)
    return text.str.to_date("%d-%b-%Y", strict=False)


@transform
def transform_revoked(recipe: Recipe) -> list[Column]:
    """Keep the names, the address and the subsection."""
    text = {
        "org_name": ("NAME", "Name as listed."),
        "dba_name": ("SORT_NAME", "Secondary name as listed. It may be the end of a long legal name."),
        "street": ("STREET", "Street line as listed."),
        "city": ("CITY", "City as listed."),
        "state": ("STATE", "State as listed."),
        "zip": ("ZIP", "ZIP as listed."),
        "country": ("COUNTRY", "Country code as listed."),
    }
    subsection = pl.col("SUBSECTION").cast(pl.Int32, strict=False)
    return [
        *(Column(name, pl.String, pl.col(field), meaning, NOT_BLANK) for name, (field, meaning) in text.items()),
        Column("subsection_code", pl.Int32, subsection, "Section of the tax code; 0 if unknown.", parses="SUBSECTION"),
    ]


@code_transform
def transform_revocation_dates(recipe: Recipe) -> list[Column]:
    """Parse the dates."""
    revoked, posted, reinstated = (recipe.keep(parse_date(field)) for field in DATE_FIELDS)
    effective = pl.when(revoked.is_between(POSTPONED_FROM, POSTPONED_TO)).then(POSTPONED_TO).otherwise(revoked)
    return [
        Column("revocation_date", pl.Date, revoked, "When exemption ended, as listed.", PLAUSIBLE_DATE, "REVOKED"),
        Column(
            "effective_date",
            pl.Date,
            effective,
            "The revocation date, with dates from April 1 to July 14, 2020 moved to the extended deadline of July 15.",
            PLAUSIBLE_DATE,
        ),
        Column(
            "posting_date",
            pl.Date,
            posted,
            "When the IRS posted the revocation. After this date, donors cannot rely on the earlier listing.",
            PLAUSIBLE_DATE,
            "POSTED",
        ),
        Column(
            "reinstatement_date", pl.Date, reinstated, "When the exemption was restored.", PLAUSIBLE_DATE, "REINSTATED"
        ),
        Column(
            "is_reinstated",
            pl.Boolean,
            (reinstated >= revoked).fill_null(False),
            "True if the reinstatement date is on or after the revocation date.",
        ),
    ]


@gate("warning", "The file may be from another month. Check the month that you gave, or the file's name.", tolerance=3)
def postings_fit_month(measured: GateInput, tolerance: float) -> GateOutcome | None:
    """The newest posting is not after the vintage's month, and is at most this many months before it."""
    newest = max(measured.raw.get("newest_by_area", {}).values(), default=None)
    if not newest:
        return None
    age = month_number(str(measured.vintage)) - month_number(newest)
    return GateOutcome(
        failed=not 0 <= age <= tolerance,
        count=abs(age),
        seen=f"The newest revocation was posted in {newest}",
        expected=f"a date in {measured.vintage}, or at most {tolerance:g} months earlier",
    )


@gate("error", "The list only grows, so the source is probably truncated. Download it again.", tolerance=0.001)
def lost_revocations(measured: GateInput, tolerance: float) -> GateOutcome | None:
    """The list reaches the highest EIN of the previous vintage and of the build that it replaces, however old they are,
    and loses at most this share of their rows. The IRS withdraws a few revocations that it made in error.
    """
    baselines = [each for each in measured.previous_and_replaced if sum(each.rows_by_area.values()) >= SIZEABLE_ROWS]
    if not baselines:
        return None
    losses = [loss for baseline in baselines if (loss := _loss_since(baseline, measured, tolerance))]
    return GateOutcome(
        failed=bool(losses),
        count=len(losses),
        seen=losses[0] if losses else "The list has not lost too many rows",
        expected=f"the highest EIN to be still listed, and a loss of at most {percent(tolerance)}",
    )


def _loss_since(baseline: Baseline, measured: GateInput, tolerance: float) -> str | None:
    def highest_ein(top_eins_by_area: Mapping[str, list[int]]) -> int:
        return max((eins[-1] for eins in top_eins_by_area.values()), default=0)

    ein_before = highest_ein(baseline.top_eins_by_area)
    ein_now = highest_ein(measured.raw.get("top_eins_by_area", {}))
    if 0 < ein_now < ein_before:
        return (
            f"The list stops at EIN {ein_now:09}, but the existing {baseline.vintage} vintage continues to "
            f"{ein_before:09}"
        )
    rows_before = sum(baseline.rows_by_area.values())
    if measured.raw["rows"] < (1 - tolerance) * rows_before:
        return (
            f"The list has {measured.raw['rows']:,} rows, but the existing {baseline.vintage} vintage has "
            f"{rows_before:,}"
        )
    return None


REVOCATIONS = dataset_of(
    BarList(
        name="revocations",
        title="The revocation list",
        zip_name="data-download-revocation.zip",
        fields=FIELDS,
        row_floors={2011: 250_000, 2016: 500_000, 2022: 800_000, 2026: 1_050_000},
    ),
    Stage("columns", version=1, transforms=[transform_ein, transform_revoked, transform_revocation_dates]),
    replace(
        profile_spec_of(FIELDS, RULES),
        is_abroad=pl.col("COUNTRY") != "US",
        dated_by=lambda vintage: parse_date("POSTED").dt.year() * 100 + parse_date("POSTED").dt.month(),
        implied_release=dating.newest_month,
        breakdowns={"state": pl.col("state")},
    ),
    [
        # No malformed line is tolerated, because a lost line would make a revoked organization look clear.
        replace(content_gates.malformed_lines, tolerance=0),
        postings_fit_month,
        replace(dating.old_content, tolerance=2),  # the IRS posts no revocations in some months
        lost_revocations,
    ],
)
