"""The columns of the raw Business Master File, in each of its three layouts."""

import re
from enum import StrEnum

IRS_COLUMNS = (
    "EIN", "NAME", "ICO", "STREET", "CITY", "STATE", "ZIP", "GROUP", "SUBSECTION", "AFFILIATION", "CLASSIFICATION",
    "RULING", "DEDUCTIBILITY", "FOUNDATION", "ACTIVITY", "ORGANIZATION", "STATUS", "TAX_PERIOD", "ASSET_CD",
    "INCOME_CD", "FILING_REQ_CD", "PF_FILING_REQ_CD", "ACCT_PD", "ASSET_AMT", "INCOME_AMT", "REVENUE_AMT", "NTEE_CD",
    "SORT_NAME",
)  # fmt: skip
#: The columns that NCCS's mirror adds to the IRS's.
MIRROR_COLUMNS = ("REGION", "RYEAR", "ID")
AMOUNTS = ("ASSET_AMT", "INCOME_AMT", "REVENUE_AMT")

#: The columns of digits, each with the width to which the IRS pads them.
WIDTHS = {
    "EIN": 9, "GROUP": 4, "SUBSECTION": 2, "AFFILIATION": 1, "CLASSIFICATION": 4, "RULING": 6, "DEDUCTIBILITY": 1,
    "FOUNDATION": 2, "ACTIVITY": 9, "ORGANIZATION": 1, "STATUS": 2, "TAX_PERIOD": 6, "ASSET_CD": 1, "INCOME_CD": 1,
    "FILING_REQ_CD": 2, "PF_FILING_REQ_CD": 1, "ACCT_PD": 2,
}  # fmt: skip
NUMERIC_COLUMNS = (*WIDTHS, *AMOUNTS)
DIGIT_COLUMNS = (*NUMERIC_COLUMNS, "ZIP")
#: Matches a cell that is clearly an EIN, even if it has lost its leading zero.
EIN_CELL = re.compile(r"(?i)(?:(?:US-)?EIN[-:# ]*)?[0-9]{1,2}[- ]?[0-9]{7}(?:\.0)?")

#: The only columns that every legacy file has.
LEGACY_REQUIRED = ("EIN", "NAME", "CITY", "STATE", "ZIP", "SUBSECTION", "NTEE_CD")
#: The legacy vintages that list only charities.
LEGACY_CHARITIES_ONLY = ("1989-06",)


class Layout(StrEnum):
    """The form of a raw file: the IRS's own, NCCS's mirror of it, or NCCS's legacy files from before 2023."""

    IRS = "irs"
    MIRROR = "mirror"
    LEGACY = "legacy"


def required_columns(layout: str) -> tuple[str, ...]:
    return LEGACY_REQUIRED if layout == Layout.LEGACY else IRS_COLUMNS
