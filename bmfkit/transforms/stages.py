"""The six stages in the order in which they run, and the calls that apply one stage or all of them."""

from dataclasses import dataclass

from bmfkit.core.files import PACKAGE_HASH, STAGE_NAMES, stage_hash
from bmfkit.lookups import BUNDLED, Lookups, LookupSource
from bmfkit.transforms import activity, classification, filing, financial, temporal
from bmfkit.transforms.columns import Column
from bmfkit.transforms.identity import addresses, identifiers, names
from bmfkit.transforms.recipe import Frame, Recipe, Transform, apply, columns_of, recipe_for


@dataclass(frozen=True)
class Stage:
    """A group of transforms that run together and share one checkpoint."""

    name: str
    #: Raise the version when the same rows would give different values. Stored months then count as outdated.
    version: int
    transforms: list[Transform]

    @property
    def code(self) -> str:
        """A hash of the stage's source. An edit makes its checkpoints stale, but does not outdate a stored month."""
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
    version=2,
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
    """Return the columns of the processed table, in order."""
    return [column for stage in STAGES for column in columns_of(stage.recipes(lookups))]


def transform(frame: Frame, lookups: LookupSource = None) -> Frame:
    """Add all the derived columns to a frame of raw rows, without a workspace or any quality checks.

    To write a transform of your own, see the decorator `bmfkit.transforms.transform`.

    Args:
        frame: A DataFrame or LazyFrame with the IRS's 28 columns, as `read_raw` returns. The columns may have been
            read as numbers, or have lost their leading zeros.
        lookups: Tables that override the bundled lookup tables: a workbook, a folder of CSV files, or a dict of frames
            by table name.

    Returns:
        The same kind of frame, with the same rows in the same order. Its own columns come first, unchanged, and the
        derived columns follow. A column that has the name of a derived column is replaced.

    Raises:
        UsageError: `frame` is not a polars frame or lacks a raw column, or `lookups` names an unknown file or table.
        DataError: A table in `lookups` is not valid.

    Example:
        >>> raw = bmfkit.read_raw("months/2026-04.csv")
        >>> bmfkit.transform(raw).select("EIN", "ein", "NAME", "org_name_display").row(1)
        ('070000002', '07-0000002', 'QUILLFORD ELEMENTARY PTA', 'Quillford Elementary PTA')
    """
    return apply([transform for stage in STAGES for transform in stage.transforms], frame, lookups)


def transform_identity(frame: Frame, lookups: LookupSource = None) -> Frame:
    """Add the columns for the EIN, names, group, ruling date and address. See `bmfkit.transform` for the arguments."""
    return apply(IDENTITY.transforms, frame, lookups)


def transform_classification(frame: Frame, lookups: LookupSource = None) -> Frame:
    """Add the subsection, affiliation, deductibility, foundation, organization and status codes, with their labels.

    See `bmfkit.transform` for the arguments.
    """
    return apply(CLASSIFICATION.transforms, frame, lookups)


def transform_activity(frame: Frame, lookups: LookupSource = None) -> Frame:
    """Add the activity and NTEE codes, with their labels. See `bmfkit.transform` for the arguments."""
    return apply(ACTIVITY.transforms, frame, lookups)


def transform_temporal(frame: Frame, lookups: LookupSource = None) -> Frame:
    """Add the tax period and the accounting period. See `bmfkit.transform` for the arguments."""
    return apply(TEMPORAL.transforms, frame, lookups)


def transform_financial(frame: Frame, lookups: LookupSource = None) -> Frame:
    """Add the asset and income bands and the three amounts. See `bmfkit.transform` for the arguments."""
    return apply(FINANCIAL.transforms, frame, lookups)


def transform_filing(frame: Frame, lookups: LookupSource = None) -> Frame:
    """Add the 990 and 990-PF filing requirements. See `bmfkit.transform` for the arguments."""
    return apply(FILING.transforms, frame, lookups)
