"""Estimate the subsector of an organization that has no NTEE code, with a multinomial logistic model.

`description` writes a row's names and codes as one line of text. A *feature* is a term, or two adjacent terms, of that
line. lookups/subsector/weights.csv gives each feature's points for each subsector, and the subsector with the most
points is the estimate. tools/fit_subsector.py writes the weights, so run it after any change to `description`.
"""

from functools import cache

import polars as pl

from bmfkit.core.unstable import overlapping_matches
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


def _words(name: pl.Expr) -> pl.Expr:
    # This matches every run of non-letters except a single space. Skipping those halves the time.
    return name.str.to_uppercase().str.replace_all("[^A-Z ][^A-Z]*| [^A-Z]+", " ").str.strip_chars()


def description(row: pl.Expr) -> pl.Expr:
    """Write a struct of `FEATURE_COLUMNS` as terms that are separated by spaces. A missing value gives no term."""
    field = row.struct.field
    parts = [
        _words(field("org_name_raw")),
        pl.lit(INTERCEPT),  # Its place keeps the two names from forming a pair of words.
        _words(field("dba_name_raw")),
        pl.format("group={}", field("group_exemption_number")),
        pl.format("subsection={}", field("subsection_code")),
        pl.format("classification={}/{}", field("subsection_code"), field("classification_code").str.head(1)),
        pl.format("affiliation={}", field("affiliation_code")),
        pl.format("foundation={}", field("foundation_code")),
        pl.format("filing={}", field("filing_requirement_code")),
        *(pl.format("activity={}", code) for code in activity_slots(field("activity_code"))),
    ]
    return pl.concat_str(parts, separator=" ", ignore_nulls=True)


def features_in(text: pl.Expr, features: pl.Series) -> pl.Expr:
    """List the position in `features` of each feature that occurs in a description."""
    padded = " " + features + " "
    found = overlapping_matches(pl.format(" {} ", text), padded)
    return found.cast(pl.List(pl.Enum(padded))).to_physical()


@cache
def _bundled_weights() -> pl.DataFrame:
    weights = pl.read_csv(WEIGHTS_FILE, infer_schema=False, glob=False)
    return weights.with_columns(pl.exclude("feature").cast(pl.Int16))


def estimate_subsector(frame: Frame) -> Frame:
    """Add each organization's subsector, estimating it from the names and IRS codes if no NTEE code was filed.

    Each row's result depends on that row alone. See docs/explanation/estimated-subsector.md for the limits.

    Args:
        frame: Rows of the processed table, from `bmfkit.load` or `bmfkit.transform`, as a DataFrame or a LazyFrame.

    Returns:
        The same rows, with two more columns. `subsector_estimated` is the filed subsector if there is one, and
        otherwise the estimate. `subsector_confidence` is the model's probability that the estimate is right, and is
        null where the subsector was filed.

    Raises:
        polars.exceptions.ColumnNotFoundError: The frame lacks a column that the model reads.

    Example:
        >>> from bmfkit.transforms import estimate_subsector
        >>> estimated = bmfkit.load(state="WY").pipe(estimate_subsector)
        >>> estimated["subsector_estimated"].null_count()
        0
    """
    return apply_weights(frame, _bundled_weights())


def apply_weights(frame: Frame, weights: pl.DataFrame) -> Frame:
    """Do the work of `estimate_subsector` with the given weights: a `feature` column, and one for each subsector."""
    points = weights.drop("feature")
    filed = pl.col("_subsector_filed")
    is_uncoded = filed.is_null()
    # Blanking the coded rows first saves most of the work on text.
    uncoded_row = only(is_uncoded, pl.struct(FEATURE_COLUMNS))
    found = features_in(only(is_uncoded, description(pl.col("_subsector_row"))), weights["feature"])
    points_found = found.list.eval(pl.element().replace_strict(range(points.height), points.to_struct()))
    totals = pl.struct(
        pl.col("_subsector_points").list.eval(pl.element().struct.field(name)).list.sum().alias(name)
        for name in points.columns
    )

    scores = {name: pl.col("_subsector_scores").struct.field(name) for name in points.columns}
    top_score = pl.col("_subsector_top_score")
    best = pl.coalesce(only(score == top_score, pl.lit(name)) for name, score in scores.items())
    probability = 1 / pl.sum_horizontal(((score - top_score) / POINTS_PER_LOGIT).exp() for score in scores.values())
    estimated = (
        frame.lazy()
        .with_columns(_subsector_filed=filed_subsector())
        .with_columns(_subsector_row=uncoded_row)
        .with_columns(_subsector_points=points_found)
        .with_columns(_subsector_scores=totals)
        .with_columns(_subsector_top_score=pl.max_horizontal(scores.values()))
        .with_columns(
            subsector_estimated=filed.fill_null(best),
            subsector_confidence=only(is_uncoded, probability.round(3)),
        )
        .drop("_subsector_filed", "_subsector_row", "_subsector_points", "_subsector_scores", "_subsector_top_score")
    )
    return estimated if isinstance(frame, pl.LazyFrame) else estimated.collect()
