"""The automatic revocations: who lost exemption by missing three returns. A row stays after a reinstatement."""

import datetime as dt
from dataclasses import replace

import polars as pl

from bmfkit.core.vintage import month_number
from bmfkit.datasets.bar_lists import BarList, dataset_of, profile_spec_of
from bmfkit.quality import content_gates
from bmfkit.quality.gate import GateInput, GateOutcome, gate
from bmfkit.transforms.columns import NOT_BLANK, Column, Rule, matches
from bmfkit.transforms.identity.identifiers import transform_ein
from bmfkit.transforms.recipe import Recipe, code_transform, transform
from bmfkit.transforms.stages import Stage

FIELDS = (
    *("EIN", "NAME", "SORT_NAME", "STREET", "CITY", "STATE", "ZIP", "COUNTRY", "SUBSECTION"),
    *("REVOKED", "POSTED", "REINSTATED"),
)
RULES = {"EIN": matches("[0-9]{9}")} | dict.fromkeys(FIELDS[-3:], matches("[0-9]{2}-[A-Z]{3}-[0-9]{4}"))
#: Returns due in these days of 2020 were put off to 15 July, but the list kept the old dates.
PUT_OFF_FROM, PUT_OFF_TO = dt.date(2020, 4, 1), dt.date(2020, 7, 15)
THIS_CENTURY = Rule("is from 1900 to 2199", lambda dates: dates.dt.year().is_between(1900, 2199))


def day(field: str) -> pl.Expr:
    return (
        pl.col(field)
        .str.extract("^[0-9]{1,2}-[A-Za-z]{3}-(?:19|2[01])[0-9]{2}$", 0)
        .str.to_date("%d-%b-%Y", strict=False)
    )


@transform
def transform_revoked(recipe: Recipe) -> list[Column]:
    """Keep the names, the address and the subsection."""
    text = {
        "org_name": ("NAME", "Name as listed."),
        "dba_name": ("SORT_NAME", "Secondary name as listed. It may hold the end of the first."),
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
    revoked, posted, reinstated = (recipe.keep(day(field)) for field in FIELDS[-3:])
    effective = pl.when(revoked.is_between(PUT_OFF_FROM, PUT_OFF_TO)).then(PUT_OFF_TO).otherwise(revoked)
    return [
        Column("revocation_date", pl.Date, revoked, "When exemption ended, as listed.", THIS_CENTURY, "REVOKED"),
        Column(
            "effective_date", pl.Date, effective, "The same, but 15 July for 1 April to 14 July 2020.", THIS_CENTURY
        ),
        Column("posting_date", pl.Date, posted, "When the IRS posted it, which ends reliance.", THIS_CENTURY, "POSTED"),
        Column("reinstatement_date", pl.Date, reinstated, "From when it is exempt again.", THIS_CENTURY, "REINSTATED"),
        Column(
            "is_reinstated",
            pl.Boolean,
            (reinstated >= revoked).fill_null(False),
            "True with a reinstatement on or after the revocation. One dated before it does not count.",
        ),
    ]


@gate("warning", "The file may be of another month. Check --year and --month, or its name.", 3)
def postings_fit_month(evidence: GateInput, tolerance: float) -> GateOutcome | None:
    """The newest posting is not after the vintage's month, and at most this many months before it."""
    if not (newest := max(evidence.raw.get("newest_by_area", {}).values(), default=None)):
        return None
    age = month_number(str(evidence.vintage)) - month_number(newest)
    return GateOutcome(
        not 0 <= age <= tolerance, abs(age), f"The newest posting is of {newest}", "one of the last few months"
    )


REVOCATIONS = dataset_of(
    BarList(
        "revocations",
        "The revocation list",
        "data-download-revocation.zip",
        FIELDS,
        {2011: 250_000, 2016: 500_000, 2022: 800_000, 2026: 1_050_000},
    ),
    Stage(
        "columns",
        version=1,
        transforms=[transform_ein, transform_revoked, transform_revocation_dates],
    ),
    replace(
        profile_spec_of(FIELDS, RULES),
        is_abroad=pl.col("COUNTRY") != "US",
        dated_by=lambda vintage: day("POSTED").dt.year() * 100 + day("POSTED").dt.month(),
        breakdowns={"state": pl.col("state")},
    ),
    # A lost line would clear a revoked organization.
    [replace(content_gates.malformed_lines, tolerance=0), postings_fit_month],
)
