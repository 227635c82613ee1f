"""Long tables of the two fields that pack several codes into one value: ACTIVITY and CLASSIFICATION."""

import polars as pl

from bmfkit.lookups import LookupSource, load_lookups
from bmfkit.transforms.activity import activity_slots, transform_bmf_activity_code
from bmfkit.transforms.classification import (
    classification_label,
    classification_slots,
    transform_bmf_subsection_classification_codes,
)
from bmfkit.transforms.codes import distinct_list
from bmfkit.transforms.identity.identifiers import transform_ein
from bmfkit.transforms.recipe import Frame, Transform, apply


def activities(frame: Frame, lookups: LookupSource = None) -> Frame:
    """Unpack the activity codes into a table with one row for each EIN and code.

    Args:
        frame: A DataFrame or LazyFrame of raw or processed rows.
        lookups: Tables that override the bundled lookup tables: a workbook, a folder of CSV files, or a dict of frames
            by table name.

    Returns:
        The same kind of frame, with the columns `ein`, `activity_code`, `activity_code_definition` and
        `activity_code_category`. An organization with no activity code has no row. An unlisted code has null labels.

    Raises:
        UsageError: `frame` lacks the EIN or the activity code, or `lookups` names an unknown file or table.
        DataError: A table in `lookups` is not valid.

    Example:
        >>> raw = pl.DataFrame({"EIN": ["070000001"], "ACTIVITY": ["001030000"]})
        >>> for row in bmfkit.activities(raw).rows():
        ...     print(row)
        ('07-0000001', '001', 'Church, synagogue, etc.', 'Religious Activities')
        ('07-0000001', '030', 'School, college, trade school, etc.', 'Schools, Colleges and Related Activities')
    """
    labels = load_lookups(lookups)["activity_code"].select(
        activity_code="code", activity_code_definition="label", activity_code_category="category"
    )
    rows = _with_derived(frame, "activity_code", transform_bmf_activity_code)
    codes = distinct_list(activity_slots(pl.col("activity_code")))
    long = rows.select("ein", activity_code=codes).explode("activity_code")
    long = long.join(labels.lazy(), on="activity_code", how="left", maintain_order="left")
    return long if isinstance(frame, pl.LazyFrame) else long.collect()


def classifications(frame: Frame, lookups: LookupSource = None) -> Frame:
    """Unpack the classification codes into a table with one row for each EIN and code.

    Args:
        frame: A DataFrame or LazyFrame of raw or processed rows.
        lookups: Tables that override the bundled lookup tables: a workbook, a folder of CSV files, or a dict of frames
            by table name.

    Returns:
        The same kind of frame, with the columns `ein`, `subsection_code`, `classification_code` (one digit) and
        `classification_definition`. An organization with no classification has no row.

    Raises:
        UsageError: `frame` lacks the EIN or the classification, or `lookups` names an unknown file or table.
        DataError: A table in `lookups` is not valid.

    Example:
        >>> raw = pl.DataFrame({"EIN": ["070000001"], "SUBSECTION": ["03"], "CLASSIFICATION": ["1200"]})
        >>> bmfkit.classifications(raw).rows()
        [('07-0000001', 3, 1, 'Charitable Organization'), ('07-0000001', 3, 2, 'Educational Organization')]
    """
    labels = load_lookups(lookups)["subsection_classification_code"]
    rows = _with_derived(frame, "classification_code", transform_bmf_subsection_classification_codes)
    code = pl.col("classification_code")
    subsection = pl.col("subsection_code").cast(pl.String).str.zfill(2)
    long = (
        rows.select("ein", "subsection_code", classification_code=distinct_list(classification_slots(code)))
        .explode("classification_code")
        .with_columns(code.cast(pl.Int32), classification_definition=classification_label(labels, subsection, code))
    )
    return long if isinstance(frame, pl.LazyFrame) else long.collect()


def _with_derived(frame: Frame, column: str, transform: Transform) -> pl.LazyFrame:
    """Add `ein` and `column`, which `transform` declares, unless the frame already has them."""
    present = frame.collect_schema()
    needed = []
    if "ein" not in present:
        needed.append(transform_ein)
    if column not in present:
        needed.append(transform)
    return apply(needed, frame.lazy(), None)
