"""Write lookups/match_evidence.csv: the points that maximize the likelihood of the tuning half's answers.

Needs BMFKIT_REAL_DATA. The model is a conditional logit, in which a row chooses one of its candidates or none.
"""

import tempfile

import numpy as np
import polars as pl
from labelled import disturbed_chapters, real_data, typed_names, without
from scipy.optimize import minimize

import bmfkit
from bmfkit.lookups import FOLDER
from bmfkit.matching.index import open_index
from bmfkit.matching.normalize import parse_addresses, parse_names
from bmfkit.matching.score import flag_pairs, make_features, make_pairs
from bmfkit.workspace import catalog
from bmfkit.workspace.paths import Workspace

SHRINKAGE = 0.2
#: The assumed share of wrong labels. Without it, a filer's wrong EIN would teach the model to doubt an exact name.
WRONG_LABELS = 0.005


def training_rows(bmf: pl.DataFrame) -> pl.DataFrame:
    """Return the labeled rows, each with a `weight`. If `has_left` is set, its answer is hidden, as if revoked."""

    def weighted(table: pl.DataFrame, weight: float, *, has_left: bool = False) -> pl.DataFrame:
        return table.with_columns(weight=weight, has_left=has_left)

    typed = typed_names(held_out=False)
    chapters = disturbed_chapters(bmf, held_out=False, seed=0)
    return pl.concat(
        [
            weighted(typed, 1.0),
            weighted(without(typed, "street", "city", "zip"), 0.3),
            weighted(without(typed, "street", "city", "state", "zip"), 0.3),
            weighted(typed.drop_nulls("answer"), 0.1, has_left=True),
            weighted(chapters, 0.3),
            weighted(chapters, 0.06, has_left=True),
        ]
    )


def fit_points(pairs: pl.DataFrame, rows: pl.DataFrame) -> np.ndarray:
    """Return the points for each piece of evidence, given every pair of a row and a candidate."""
    pairs = pairs.hstack(rows.select("answer", "has_left")[pairs["row"]])
    pairs = pairs.with_columns(is_right=pl.col("ein").eq_missing(pl.col("answer")))
    pairs = pairs.filter(~(pl.col("is_right") & pl.col("has_left")))
    features = pairs.select(**make_features()).to_numpy().astype(float)
    weights = rows["weight"].to_numpy()
    points = np.array([-1.0 if name.endswith("_lack") else 0 for name in make_features()])
    # A candidate is scored by its best-matching spelling, which itself depends on the points, so the fit is repeated.
    for _ in range(4):
        best = pairs.with_row_index().with_columns(points=features @ points).sort("points", "index", descending=True)
        best = best.unique(["row", "ein"], keep="first").sort("index")
        arguments = (features[best["index"].to_numpy()], best["row"].to_numpy(), best["is_right"].to_numpy(), weights)
        points = minimize(loss_and_gradient, points, args=arguments, jac=True, method="L-BFGS-B").x
    return points


def loss_and_gradient(points, features, row, is_right, weights):
    """Return the penalized negative log-likelihood and its gradient. `row` gives the row of each candidate."""

    def sum_by_row(values):
        return np.bincount(row, values, len(weights))

    odds = np.exp(features @ points)
    total_odds = 1 + sum_by_row(odds)  # The 1 is the choice of no candidate.
    probability = odds / total_odds[row]
    has_answer = sum_by_row(is_right) > 0
    label_probability = np.where(has_answer, sum_by_row(probability * is_right), 1 / total_odds)
    loss = -weights @ np.log(label_probability + WRONG_LABELS) + SHRINKAGE * points @ points / 2
    trust = weights * label_probability / (label_probability + WRONG_LABELS)
    gradient = features.T @ (trust[row] * (probability - is_right)) + SHRINKAGE * points
    return loss, gradient


def fit(root: str) -> None:
    workspace = Workspace.at(root)
    index = open_index(workspace, [catalog.select_vintage(workspace)])
    rows = training_rows(bmfkit.load(root=root))
    pairs = make_pairs(index, parse_names(rows["name"]), parse_addresses(rows)).with_columns(**flag_pairs())
    points = fit_points(pairs, rows)
    pl.DataFrame({"evidence": list(make_features()), "points": points.round(2)}).write_csv(
        FOLDER / "match_evidence.csv"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        fit(bmfkit.run(source=real_data() / "irs/2026-04", root=folder, outputs="parquet").root)
