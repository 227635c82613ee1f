"""Write lookups/match_evidence.csv: the points under which the tuning half's answers are likeliest.

Needs BMFKIT_REAL_DATA. The model is a conditional logit, in which a row chooses one of its candidates or none.
"""

import tempfile

import numpy as np
import polars as pl
from labelled import data, disturbed_chapters, typed_names, without
from scipy.optimize import minimize

import bmfkit
from bmfkit.lookups import FOLDER
from bmfkit.matching.index import index_of
from bmfkit.matching.normalize import places, readings
from bmfkit.matching.score import evidence, facts, pairs_of
from bmfkit.workspace import catalog
from bmfkit.workspace.paths import Workspace

SHRINKAGE = 0.2
WRONG_LABELS = 0.005  # so that a filer's wrong EIN does not teach doubt of an exact name


def lessons(listed: pl.DataFrame) -> pl.DataFrame:
    """Each row counts by its `share`. One that `has_left` is shown without its answer, as after a revocation."""
    real, chapters = typed_names(held_out=False), disturbed_chapters(listed, held_out=False, seed=0)
    tables = [
        (real, 1, False),
        (without(real, "street", "city", "zip"), 0.3, False),
        (without(real, "street", "city", "state", "zip"), 0.3, False),
        (real.drop_nulls("answer"), 0.1, True),
        (chapters, 0.3, False),
        (chapters, 0.06, True),
    ]
    return pl.concat(table.with_columns(share=float(share), has_left=left) for table, share, left in tables)


def fitted(pairs: pl.DataFrame, rows: pl.DataFrame) -> np.ndarray:
    pairs = pairs.hstack(rows.select("answer", "has_left")[pairs["row"]])
    pairs = pairs.with_columns(is_right=pl.col("ein").eq_missing(pl.col("answer")))
    pairs = pairs.filter(~(pl.col("is_right") & pl.col("has_left")))
    pieces, share = pairs.select(**evidence()).to_numpy().astype(float), rows["share"].to_numpy()
    worth = np.array([-1.0 if name.endswith("_lack") else 0 for name in evidence()])
    for _ in range(4):  # a candidate counts by its best reading, which depends on the points
        best = pairs.with_row_index().with_columns(points=pieces @ worth).sort("points", "index", descending=True)
        best = best.unique(["row", "ein"], keep="first").sort("index")
        chosen = pieces[best["index"].to_numpy()], best["row"].to_numpy(), best["is_right"].to_numpy(), share
        worth = minimize(surprise, worth, args=chosen, jac=True, method="L-BFGS-B").x
    return worth


def surprise(worth, pieces, row, is_right, share):
    """Minus the log of the likelihood, and its slope."""
    odds = np.exp(pieces @ worth)
    total = 1 + np.bincount(row, odds, len(share))
    chance = odds / total[row]
    has_answer = np.bincount(row, is_right, len(share)) > 0
    of_label = np.where(has_answer, np.bincount(row, chance * is_right, len(share)), 1 / total)
    trust = share * of_label / (of_label + WRONG_LABELS)
    loss = -share @ np.log(of_label + WRONG_LABELS) + SHRINKAGE * worth @ worth / 2
    return loss, pieces.T @ (trust[row] * (chance - is_right)) + SHRINKAGE * worth


def fit(root: str) -> None:
    workspace = Workspace.at(root)
    index, rows = index_of(workspace, [catalog.select_vintage(workspace)]), lessons(bmfkit.load(root=root))
    worth = fitted(pairs_of(index, readings(rows["name"]), places(rows)).with_columns(**facts()), rows)
    pl.DataFrame({"evidence": list(evidence()), "points": worth.round(2)}).write_csv(FOLDER / "match_evidence.csv")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        fit(bmfkit.run(source=data() / "irs/2026-04", root=folder, outputs="parquet").root)
