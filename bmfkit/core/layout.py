"""The columns of the IRS's file."""

import re
from enum import StrEnum

IRS_COLUMNS = (
    "EIN", "NAME", "ICO", "STREET", "CITY", "STATE", "ZIP", "GROUP", "SUBSECTION", "AFFILIATION", "CLASSIFICATION",
    "RULING", "DEDUCTIBILITY", "FOUNDATION", "ACTIVITY", "ORGANIZATION", "STATUS", "TAX_PERIOD", "ASSET_CD",
    "INCOME_CD", "FILING_REQ_CD", "PF_FILING_REQ_CD", "ACCT_PD", "ASSET_AMT", "INCOME_AMT", "REVENUE_AMT", "NTEE_CD",
    "SORT_NAME",
)  # fmt: skip
MIRROR_COLUMNS = ("REGION", "RYEAR", "ID")
AMOUNTS = ("ASSET_AMT", "INCOME_AMT", "REVENUE_AMT")

# Columns of digits, with the width to which the IRS pads them.
WIDTHS = {
    "EIN": 9, "GROUP": 4, "SUBSECTION": 2, "AFFILIATION": 1, "CLASSIFICATION": 4, "RULING": 6, "DEDUCTIBILITY": 1,
    "FOUNDATION": 2, "ACTIVITY": 9, "ORGANIZATION": 1, "STATUS": 2, "TAX_PERIOD": 6, "ASSET_CD": 1, "INCOME_CD": 1,
    "FILING_REQ_CD": 2, "PF_FILING_REQ_CD": 1, "ACCT_PD": 2,
}  # fmt: skip
NUMERIC_COLUMNS = (*WIDTHS, *AMOUNTS)
DIGIT_COLUMNS = (*NUMERIC_COLUMNS, "ZIP")
#: A cell that is plainly an EIN, if perhaps without its first zero.
EIN_CELL = re.compile(r"(?i)(?:(?:US-)?EIN[-:# ]*)?[0-9]{1,2}[- ]?[0-9]{7}(?:\.0)?")

# Only these are in every legacy file.
LEGACY_REQUIRED = ("EIN", "NAME", "CITY", "STATE", "ZIP", "SUBSECTION", "NTEE_CD")
LEGACY_CHARITIES_ONLY = ("1989-06",)


class Layout(StrEnum):
    IRS = "irs"
    MIRROR = "mirror"
    LEGACY = "legacy"


def required_columns(layout: str) -> tuple[str, ...]:
    return LEGACY_REQUIRED if layout == Layout.LEGACY else IRS_COLUMNS
