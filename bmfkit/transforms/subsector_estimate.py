"""Estimate the subsector of an organization that has no NTEE code, with a multinomial logistic model.

`description` writes a row's names and codes as one line of text. A *feature* is a term, or two adjacent terms, of that
line. lookups/subsector/weights.csv gives each feature's points for each subsector, and the subsector with the most
points is the estimate. tools/fit_subsector.py writes the weights, so run it after any change to `description`.
"""

from functools import cache

import polars as pl

from bmfkit.lookups import FOLDER, bundled
from bmfkit.transforms.activity import UNCLASSIFIED_SUBSECTOR, activity_slots, ntee_letter
from bmfkit.transforms.recipe import Frame
from bmfkit.transforms.text import only

WEIGHTS_FILE = FOLDER / "subsector" / "weights.csv"
#: The weights are integers. This many points multiply the odds of a subsector by e.
POINTS_PER_LOGIT = 20
#: The term that every description has. Its weights are the model's intercept.
INTERCEPT = "rows=all"

#: The columns of the processed table that the model reads. The names are as filed, so no rule or lookup changes them.
FEATURE_COLUMNS = (
    "org_name_raw", "dba_name_raw", "group_exemption_number", "subsection_code", "classification_code",
    "affiliation_code", "foundation_code", "filing_requirement_code", "activity_code",
)  # fmt: skip
#: Every column that `estimate_subsector` reads.
ESTIMATE_INPUTS = ("ntee_code_raw", "nteev2_subsector", *FEATURE_COLUMNS)


def filed_subsector() -> pl.Expr:
    """Return the subsector of the filed NTEE code, or of its letter if the code is unlisted. Z99 gives null."""
    groups = bundled("ntee_major_group")
    by_letter = ntee_letter(pl.col("ntee_code_raw")).replace_strict(groups["code"], groups["subsector"], default=None)
    candidates = [pl.col("nteev2_subsector"), by_letter]
    return pl.coalesce(only(subsector != UNCLASSIFIED_SUBSECTOR, subsector) for subsector in candidates)


def _words(column: str) -> pl.Expr:
    return pl.col(column).str.to_uppercase().str.replace_all("[^A-Z]+", " ").str.strip_chars()


def description() -> pl.Expr:
    """Write a row's names and codes as terms that are separated by spaces. A missing value gives no term."""
    activities = activity_slots(pl.col("activity_code"))
    parts = [
        _words("org_name_raw"),
        pl.lit(INTERCEPT),  # Its place keeps the two names from forming a pair of words.
        _words("dba_name_raw"),
        pl.format("group={}", "group_exemption_number"),
        pl.format("subsection={}", "subsection_code"),
        pl.format("classification={}/{}", "subsection_code", pl.col("classification_code").str.head(1)),
        pl.format("affiliation={}", "affiliation_code"),
        pl.format("foundation={}", "foundation_code"),
        pl.format("filing={}", "filing_requirement_code"),
        *(pl.format("activity={}", code) for code in activities),
    ]
    return pl.concat_str(parts, separator=" ", ignore_nulls=True)


def features_in(text: pl.Expr, features: pl.Series) -> pl.Expr:
    """List the position in `features` of each feature that occurs in a description."""
    padded = " " + features + " "
    found = (" " + text + " ").str.extract_many(padded.implode(), overlapping=True)
    return found.cast(pl.List(pl.Enum(padded))).to_physical()


@cache
def _bundled_weights() -> pl.DataFrame:
    weights = pl.read_csv(WEIGHTS_FILE, infer_schema=False, glob=False)
    return weights.with_columns(pl.exclude("feature").cast(pl.Int16))


def estimate_subsector(frame: Frame) -> Frame:
    """Add `subsector_estimated` and `subsector_confidence` to rows of the processed table."""
    return apply_weights(frame, _bundled_weights())


def apply_weights(frame: Frame, weights: pl.DataFrame) -> Frame:
    """Do the work of `estimate_subsector` with the given weights: a `feature` column, and one for each subsector."""
    points = weights.drop("feature")
    subsectors = points.columns
    filed = pl.col("_filed")
    found = features_in(only(filed.is_null(), description()), weights["feature"])
    points_found = found.list.eval(pl.element().replace_strict(range(points.height), points.to_struct()))
    totals = [pl.col("_points").list.eval(pl.element().struct.field(name)).list.sum() for name in subsectors]
    scores = pl.col("_scores")
    best = scores.arr.arg_max().replace_strict(dict(enumerate(subsectors)))
    odds = ((scores - scores.arr.max()) / POINTS_PER_LOGIT).arr.eval(pl.element().exp())
    estimated = (
        frame.lazy()
        .with_columns(_filed=filed_subsector())
        .with_columns(_points=points_found)
        .with_columns(_scores=pl.concat_arr(totals))
        .with_columns(
            subsector_estimated=filed.fill_null(best),
            subsector_confidence=only(filed.is_null(), (1 / odds.arr.sum()).round(3)),
        )
        .drop("_filed", "_points", "_scores")
    )
    return estimated if isinstance(frame, pl.LazyFrame) else estimated.collect()
