"""Pure transforms from raw columns to derived ones. Each can be called alone: `frame.pipe(transform_ein)`."""

from bmfkit.transforms.activity import transform_bmf_activity_code, transform_ntee_code
from bmfkit.transforms.classification import (
    transform_bmf_affiliation_code,
    transform_bmf_deductibility_code,
    transform_bmf_foundation_code,
    transform_bmf_organization_code,
    transform_bmf_status_code,
    transform_bmf_subsection_classification_codes,
)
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
from bmfkit.transforms.stages import (
    transform_activity,
    transform_classification,
    transform_filing,
    transform_financial,
    transform_identity,
    transform_temporal,
)
from bmfkit.transforms.temporal import transform_accounting_period, transform_tax_period

__all__ = [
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
]
