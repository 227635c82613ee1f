"""The packed codes, unpacked to a row for each EIN and code."""

import polars as pl

from bmfkit.lookups import LookupSource, load_lookups
from bmfkit.transforms.activity import activity_slots, transform_bmf_activity_code
from bmfkit.transforms.classification import (
    classification_label,
    classification_slots,
    transform_bmf_subsection_classification_codes,
)
from bmfkit.transforms.identity.identifiers import transform_ein
from bmfkit.transforms.recipe import Frame, Transform, apply


def activities(frame: Frame, lookups: LookupSource = None) -> Frame:
    """A row for each EIN and activity code, with its labels.

    Args:
        frame: Raw or processed rows.
        lookups: Tables to use on top of the bundled ones: a workbook, a folder of CSV files, or frames by name.
    """
    tables = load_lookups(lookups)
    rows = _derived(frame, "activity_code", transform_bmf_activity_code)
    labels = tables["activity_code"].select(
        activity_code="code", activity_code_definition="label", activity_code_category="category"
    )
    long = _unpack(rows.select("ein", activity_code=pl.concat_list(activity_slots(pl.col("activity_code")))))
    long = long.join(labels.lazy(), on="activity_code", how="left", maintain_order="left")
    return long if isinstance(frame, pl.LazyFrame) else long.collect()


def classifications(frame: Frame, lookups: LookupSource = None) -> Frame:
    """A row for each EIN and classification digit, with its labels.

    Args:
        frame: Raw or processed rows.
        lookups: Tables to use on top of the bundled ones: a workbook, a folder of CSV files, or frames by name.
    """
    tables = load_lookups(lookups)
    rows = _derived(frame, "classification_code", transform_bmf_subsection_classification_codes)
    code, subsection = pl.col("classification_code"), pl.col("subsection_code").cast(pl.String).str.zfill(2)
    long = _unpack(
        rows.select("ein", "subsection_code", classification_code=pl.concat_list(classification_slots(code)))
    )
    long = long.with_columns(
        code.cast(pl.Int32),
        classification_definition=classification_label(tables["subsection_classification_code"], subsection, code),
    )
    return long if isinstance(frame, pl.LazyFrame) else long.collect()


def _derived(frame: Frame, column: str, transform: Transform) -> pl.LazyFrame:
    present = frame.collect_schema()
    needed = [make for name, make in (("ein", transform_ein), (column, transform)) if name not in present]
    return apply(needed, frame.lazy(), None)


def _unpack(rows: pl.LazyFrame) -> pl.LazyFrame:
    codes = rows.collect_schema().names()[-1]
    return rows.with_columns(pl.col(codes).list.drop_nulls().list.unique(maintain_order=True)).explode(codes)
