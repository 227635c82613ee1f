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
    results = pl.col("_estimate").struct.field("subsector_estimated", "subsector_confidence")
    estimated = frame.lazy().with_columns(_estimate=estimate(weights)).with_columns(results).drop("_estimate")
    return estimated if isinstance(frame, pl.LazyFrame) else estimated.collect()


def estimate(weights: pl.DataFrame | None = None) -> pl.Expr:
    """Return a struct with the fields `subsector_estimated` and `subsector_confidence`.

    It is one expression, so that a query can use it in a filter or a grouping. Each step adds a field to the struct.
    """
    weights = _bundled_weights() if weights is None else weights
    points = weights.drop("feature")
    is_uncoded = pl.field("filed").is_null()
    found = features_in(only(is_uncoded, description(pl.field("row"))), weights["feature"])
    points_found = found.list.eval(pl.element().replace_strict(range(points.height), points.to_struct()))
    totals = {name: pl.field("points").list.eval(pl.element().struct.field(name)).list.sum() for name in points.columns}

    scores = {name: pl.field(name) for name in points.columns}
    top_score = pl.field("top_score")
    best = pl.coalesce(only(score == top_score, pl.lit(name)) for name, score in scores.items())
    probability = 1 / pl.sum_horizontal(((score - top_score) / POINTS_PER_LOGIT).exp() for score in scores.values())
    return (
        pl.struct(filed=filed_subsector(), row=pl.struct(FEATURE_COLUMNS))
        .struct.with_fields(row=only(is_uncoded, pl.field("row")))  # This saves most of the work on text.
        .struct.with_fields(points=points_found)
        .struct.with_fields(**totals)
        .struct.with_fields(top_score=pl.max_horizontal(scores.values()))
        .struct.with_fields(
            subsector_estimated=pl.field("filed").fill_null(best),
            subsector_confidence=only(is_uncoded, probability.round(3)),
        )
    )
