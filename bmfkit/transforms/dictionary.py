"""How the processed columns relate to the raw fields: the data dictionary, and the way back to the raw values."""

from collections.abc import Mapping, Sequence

import polars as pl

from bmfkit.core.layout import IRS_COLUMNS, WIDTHS
from bmfkit.transforms.columns import Column, ColumnEntry
from bmfkit.transforms.recipe import Recipe
from bmfkit.transforms.stages import STAGES

SCHEMA = dict.fromkeys(ColumnEntry.__annotations__, pl.String)

#: Maps each raw field to the processed column that holds its value as filed, without any cleaning or lookup.
#: The raw rows can be read back from these columns, so a stored month needs nothing but its parquet file. The one loss
#: is that the zeros of unreported amounts come back as blanks.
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
#: The columns of these fields are null where the IRS wrote zeros.
ZEROS_AS_NULL = ("ACTIVITY", "ACCT_PD")


def in_filed_form(field: str, values: pl.Expr) -> pl.Expr:
    """Convert the values of the column `FILED_COLUMNS[field]` back to text, as the IRS spells the field."""
    text = values.cast(pl.String)
    if field in ZEROS_AS_NULL:
        text = text.fill_null("0")
    if FILED_COLUMNS[field].endswith(("_code", "_period")):
        text = text.str.zfill(WIDTHS[field])
    return text


def as_filed() -> list[pl.Expr]:
    """Return expressions that rebuild the IRS's 28 fields from a processed table."""
    return [in_filed_form(field, pl.col(FILED_COLUMNS[field])).alias(field) for field in IRS_COLUMNS]


def entries(recipes_by_stage: Mapping[str, Sequence[Recipe]]) -> list[ColumnEntry]:
    """Return a dictionary entry for each column that the recipes declare."""
    result = []
    for stage, recipes in recipes_by_stage.items():
        for recipe in recipes:
            result += [_entry(column, recipe, stage) for column in recipe.columns]
    return result


def _entry(column: Column, recipe: Recipe, stage: str) -> ColumnEntry:
    tables = [] if column.name in FILED_COLUMNS.values() else recipe.tables_of(column)
    return {
        "name": column.name,
        "type": str(column.dtype),
        "description": column.description,
        "source_columns": ", ".join(recipe.sources(column.expr)),
        "stage": stage,
        "transform": recipe.transform.__name__,
        "lookup_tables": ", ".join(tables) or None,
    }


def described(recorded: Sequence[ColumnEntry] = ()) -> pl.DataFrame:
    """Return the entries that a manifest recorded as a table. Without any, describe the bundled columns."""
    return pl.DataFrame(recorded or entries({stage.name: stage.recipes() for stage in STAGES}), SCHEMA)
