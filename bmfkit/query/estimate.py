"""The estimate of the subsector as one expression."""

import polars as pl

from bmfkit.transforms.subsector_estimate import (
    FEATURE_COLUMNS,
    POINTS_PER_LOGIT,
    _bundled_weights,
    description,
    features_in,
    filed_subsector,
)
from bmfkit.transforms.text import only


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
