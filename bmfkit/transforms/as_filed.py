"""The IRS's own fields, read back from a processed table. This is why a month needs no more than its parquet file."""

import polars as pl

from bmfkit.layout import IRS_COLUMNS, WIDTHS

#: For each raw field, the processed column that holds it with no rule or lookup in between.
CARRIERS = {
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
    return text.str.zfill(WIDTHS[field]) if CARRIERS[field].endswith(("_code", "_period")) else text


def as_filed() -> list[pl.Expr]:
    return [in_filed_form(field, pl.col(CARRIERS[field])).alias(field) for field in IRS_COLUMNS]
