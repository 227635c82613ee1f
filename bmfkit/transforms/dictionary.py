"""The declared columns, with their lineage."""

from collections.abc import Mapping, Sequence

import polars as pl

from bmfkit.core.layout import IRS_COLUMNS, WIDTHS
from bmfkit.transforms.columns import ColumnEntry
from bmfkit.transforms.recipe import Recipe
from bmfkit.transforms.stages import STAGES

# The IRS's own fields, read back from a processed table. This is why a month needs no more than its parquet file.


#: For each raw field, the processed column that holds it with no rule or lookup in between.
FILED_COLUMNS = {
    "EIN": "ein_raw", "NAME": "org_name_raw", "ICO": "in_care_of_name_raw", "STREET": "org_addr_street_raw",
    "CITY": "org_addr_city_raw", "STATE": "org_addr_state_raw", "ZIP": "org_addr_zip_raw",
    "GROUP": "group_exemption_number_raw", "SUBSECTION": "subsection_code", "AFFILIATION": "affiliation_code",
    "CLASSIFICATION": "classification_code", "RULING": "ruling_date_ym_str", "DEDUCTIBILITY": "deductibility_code",
    "FOUNDATION": "foundation_code", "ACTIVITY": "activity_code", "ORGANIZATION": "organization_code",
    "STATUS": "status_code", "TAX_PERIOD": "tax_period_ym_str", "ASSET_CD": "asset_code", "INCOME_CD": "income_code",
    "FILING_REQ_CD": "filing_requirement_code", "PF_FILING_REQ_CD": "pf_filing_requirement_code",
    "ACCT_PD": "accounting_period", "ASSET_AMT": "asset_amount", "INCOME_AMT": "income_amount",
    "REVENUE_AMT": "revenue_amount", "NTEE_CD": "ntee_code_raw", "SORT_NAME": "dba_name_raw",
}  # fmt: skip
ZEROS_AS_NULL = ("ACTIVITY", "ACCT_PD")


def in_filed_form(field: str, carrier: pl.Expr) -> pl.Expr:
    """A carrier's value as the IRS spells it."""
    text = carrier.cast(pl.String)
    if field in ZEROS_AS_NULL:
        text = text.fill_null("0")
    return text.str.zfill(WIDTHS[field]) if FILED_COLUMNS[field].endswith(("_code", "_period")) else text


def as_filed() -> list[pl.Expr]:
    return [in_filed_form(field, pl.col(FILED_COLUMNS[field])).alias(field) for field in IRS_COLUMNS]


SCHEMA = dict.fromkeys(ColumnEntry.__annotations__, pl.String)


def entries(recipes_by_stage: Mapping[str, Sequence[Recipe]]) -> list[ColumnEntry]:
    return [
        {
            "name": column.name,
            "type": str(column.dtype),
            "description": column.description,
            "source_columns": ", ".join(recipe.sources(column.expr)),
            "stage": stage,
            "transform": recipe.transform.__name__,
            "lookup_tables": None
            if column.name in FILED_COLUMNS.values()
            else ", ".join(recipe.tables_of(column)) or None,
        }
        for stage, recipes in recipes_by_stage.items()
        for recipe in recipes
        for column in recipe.columns
    ]


def described(recorded: Sequence[ColumnEntry] = ()) -> pl.DataFrame:
    """Give a row for each column that a manifest recorded or, with none, for each bundled column."""
    return pl.DataFrame(recorded or entries({stage.name: stage.recipes() for stage in STAGES}), SCHEMA)
