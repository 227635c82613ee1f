"""Pure functions that add derived columns to a frame of raw BMF rows, and the tools to write your own.

Each `transform_*` function takes a polars frame, and optionally `lookups`, and returns the frame with its columns
added: `frame.pipe(transform_ein)`. Six of them apply a whole stage: `transform_identity`, `transform_classification`,
`transform_activity`, `transform_temporal`, `transform_financial` and `transform_filing`.

To write your own, put `@transform` or `@code_transform` on a function that takes a `Recipe` and returns a list of
`Column`s. See docs/analyst/own-columns.md.
The decorator `bmfkit.transforms.transform` is not the call `bmfkit.transform`,
which applies all six stages.
"""

from bmfkit.transforms.activity import transform_bmf_activity_code, transform_ntee_code
from bmfkit.transforms.classification import (
    transform_bmf_affiliation_code,
    transform_bmf_deductibility_code,
    transform_bmf_foundation_code,
    transform_bmf_organization_code,
    transform_bmf_status_code,
    transform_bmf_subsection_classification_codes,
)
from bmfkit.transforms.columns import FIRST_OF_MONTH, NOT_BLANK, Column, Rule, between, matches, one_of
from bmfkit.transforms.filing import transform_bmf_filing_requirement_code, transform_bmf_pf_filing_requirement_code
from bmfkit.transforms.financial import (
    transform_asset_amount,
    transform_bmf_asset_code,
    transform_bmf_income_code,
    transform_income_amount,
    transform_revenue_amount,
)
from bmfkit.transforms.identity.addresses import transform_address
from bmfkit.transforms.identity.identifiers import (
    transform_bmf_group_exemption_number,
    transform_bmf_ruling_date,
    transform_ein,
)
from bmfkit.transforms.identity.names import transform_bmf_ico_name, transform_dba_name, transform_organization_name
from bmfkit.transforms.numbers import unless_zeros, year_month
from bmfkit.transforms.recipe import Recipe, Transform, code_transform, transform
from bmfkit.transforms.stages import (
    transform_activity,
    transform_classification,
    transform_filing,
    transform_financial,
    transform_identity,
    transform_temporal,
)
from bmfkit.transforms.subsector_estimate import estimate_subsector
from bmfkit.transforms.temporal import transform_accounting_period, transform_tax_period
from bmfkit.transforms.text import blank_as_null, only

__all__ = [
    "FIRST_OF_MONTH",
    "NOT_BLANK",
    "Column",
    "Recipe",
    "Rule",
    "Transform",
    "between",
    "blank_as_null",
    "code_transform",
    "estimate_subsector",
    "matches",
    "one_of",
    "only",
    "transform",
    "transform_accounting_period",
    "transform_activity",
    "transform_address",
    "transform_asset_amount",
    "transform_bmf_activity_code",
    "transform_bmf_affiliation_code",
    "transform_bmf_asset_code",
    "transform_bmf_deductibility_code",
    "transform_bmf_filing_requirement_code",
    "transform_bmf_foundation_code",
    "transform_bmf_group_exemption_number",
    "transform_bmf_ico_name",
    "transform_bmf_income_code",
    "transform_bmf_organization_code",
    "transform_bmf_pf_filing_requirement_code",
    "transform_bmf_ruling_date",
    "transform_bmf_status_code",
    "transform_bmf_subsection_classification_codes",
    "transform_classification",
    "transform_dba_name",
    "transform_ein",
    "transform_filing",
    "transform_financial",
    "transform_identity",
    "transform_income_amount",
    "transform_ntee_code",
    "transform_organization_name",
    "transform_revenue_amount",
    "transform_tax_period",
    "transform_temporal",
    "unless_zeros",
    "year_month",
]
