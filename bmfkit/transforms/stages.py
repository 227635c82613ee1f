"""The six stages, in order, and every column that they declare."""

from dataclasses import dataclass

from bmfkit.core.code_hash import PACKAGE_HASH, STAGE_NAMES, stage_hash
from bmfkit.lookups import BUNDLED, Lookups, LookupSource
from bmfkit.transforms import activity, classification, filing, financial, temporal
from bmfkit.transforms.columns import Column
from bmfkit.transforms.identity import addresses, identifiers, names
from bmfkit.transforms.recipe import Frame, Recipe, Transform, apply, columns_of, recipe_for


@dataclass(frozen=True)
class Stage:
    name: str
    #: Raise it when the same rows would give other values. Stored months then count as outdated.
    version: int
    transforms: list[Transform]

    @property
    def code(self) -> str:
        """A hash of the stage's source. An edit makes its checkpoints stale, but no stored month outdated."""
        return stage_hash(self.name) if self.name in STAGE_NAMES else PACKAGE_HASH

    def recipes(self, lookups: Lookups = BUNDLED) -> list[Recipe]:
        return [recipe_for(transform, lookups) for transform in self.transforms]


IDENTITY = Stage(
    "identity",
    version=3,
    transforms=[
        identifiers.transform_ein,
        names.transform_organization_name,
        names.transform_dba_name,
        names.transform_bmf_ico_name,
        identifiers.transform_bmf_group_exemption_number,
        identifiers.transform_bmf_ruling_date,
        addresses.transform_address,
    ],
)
CLASSIFICATION = Stage(
    "classification",
    version=2,
    transforms=[
        classification.transform_bmf_subsection_classification_codes,
        classification.transform_bmf_affiliation_code,
        classification.transform_bmf_deductibility_code,
        classification.transform_bmf_foundation_code,
        classification.transform_bmf_organization_code,
        classification.transform_bmf_status_code,
    ],
)
ACTIVITY = Stage(
    "activity",
    version=2,
    transforms=[activity.transform_bmf_activity_code, activity.transform_ntee_code],
)
TEMPORAL = Stage(
    "temporal",
    version=1,
    transforms=[temporal.transform_tax_period, temporal.transform_accounting_period],
)
FINANCIAL = Stage(
    "financial",
    version=1,
    transforms=[
        financial.transform_bmf_asset_code,
        financial.transform_bmf_income_code,
        financial.transform_asset_amount,
        financial.transform_income_amount,
        financial.transform_revenue_amount,
    ],
)
FILING = Stage(
    "filing",
    version=1,
    transforms=[filing.transform_bmf_filing_requirement_code, filing.transform_bmf_pf_filing_requirement_code],
)
STAGES = (IDENTITY, CLASSIFICATION, ACTIVITY, TEMPORAL, FINANCIAL, FILING)


def all_columns(lookups: Lookups = BUNDLED) -> list[Column]:
    """The columns of the processed table, in order."""
    return [column for stage in STAGES for column in columns_of(stage.recipes(lookups))]


def transform(frame: Frame, lookups: LookupSource = None) -> Frame:
    """Add every derived column to a raw frame. A DataFrame gives a DataFrame, and a LazyFrame a LazyFrame.

    Args:
        frame: Rows as `read_raw` gives them.
        lookups: Tables to use on top of the bundled ones: a workbook, a folder of CSV files, or frames by name.
    """
    return apply([transform for stage in STAGES for transform in stage.transforms], frame, lookups)


def transform_identity(frame: Frame, lookups: LookupSource = None) -> Frame:
    """Add the EIN, names, group, ruling date and address."""
    return apply(IDENTITY.transforms, frame, lookups)


def transform_classification(frame: Frame, lookups: LookupSource = None) -> Frame:
    """Add the subsection, affiliation, deductibility, foundation, organization and status codes."""
    return apply(CLASSIFICATION.transforms, frame, lookups)


def transform_activity(frame: Frame, lookups: LookupSource = None) -> Frame:
    """Add the activity and NTEE codes."""
    return apply(ACTIVITY.transforms, frame, lookups)


def transform_temporal(frame: Frame, lookups: LookupSource = None) -> Frame:
    """Add the tax period and the accounting period."""
    return apply(TEMPORAL.transforms, frame, lookups)


def transform_financial(frame: Frame, lookups: LookupSource = None) -> Frame:
    """Add the asset and income bands and the three amounts."""
    return apply(FINANCIAL.transforms, frame, lookups)


def transform_filing(frame: Frame, lookups: LookupSource = None) -> Frame:
    """Add the 990 and 990-PF filing requirements."""
    return apply(FILING.transforms, frame, lookups)
