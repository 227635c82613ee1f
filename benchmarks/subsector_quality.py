"""Measure the estimated subsector against the codes that the IRS or NCCS gave to uncoded organizations.

    python benchmarks/subsector_quality.py [--held-out] [--weights FILE]

Needs BMFKIT_REAL_DATA. By default it scores the tuning states. Pass --held-out only when the model is final, because a
choice that is made after seeing those figures makes them optimistic.
"""

import argparse
import os
import runpy
from pathlib import Path

import polars as pl
from scipy import stats

import bmfkit
from bmfkit.transforms.subsector_estimate import ESTIMATE_INPUTS, WEIGHTS_FILE, apply_weights, filed_subsector

FIT = runpy.run_path(str(Path(__file__).parents[1] / "tools/fit_subsector.py"))
CONFIDENT = 0.8
IS_RIGHT = pl.col("subsector_estimated") == pl.col("label")
IS_CONFIDENT = pl.col("subsector_confidence") >= CONFIDENT


def read_labels(data: Path, months: pl.DataFrame) -> pl.DataFrame:
    """Return rows as they stood without a code, each with a subsector as its `label` and that label's `source`."""
    labels = pl.read_csv(data / "ntee_labels.csv", infer_schema=False)
    no_rows = bmfkit.read_raw(data / "irs" / FIT["MONTHS"][0]).clear()
    raw = pl.concat([no_rows, labels], how="diagonal").select(no_rows.columns)
    subsectors = bmfkit.transform(raw.with_columns(NTEE_CD=labels["label"])).select(filed_subsector()).to_series()
    listed = bmfkit.transform(raw).with_columns(label=subsectors, source=labels["source"])
    recent = FIT["coded_later"](months).filter(pl.col("month") >= "2020-06")
    recent = recent.with_columns(source=pl.lit("irs_since_2020"))
    return pl.concat(rows.select("EIN", "STATE", "source", "label", *ESTIMATE_INPUTS) for rows in (listed, recent))


def accuracy(rows: pl.DataFrame) -> str:
    """Format the share of right estimates, with its 95% Wilson interval and the number of rows."""
    if rows.is_empty():
        return "no rows"
    result = stats.binomtest(rows.filter(IS_RIGHT).height, rows.height)
    low, high = result.proportion_ci(method="wilson")
    return f"{result.statistic:.1%} ({low:.1%} to {high:.1%}, n={rows.height:,})"


def error_in_totals(newest: pl.DataFrame, labelled: pl.DataFrame, counted: pl.Series) -> float:
    """Return the share of all organizations that a table by subsector puts in the wrong total.

    The true table has the coded rows of `newest`, and its uncoded rows in the proportions of the labels. The table
    under test has the uncoded rows in the proportions of `counted`.
    """
    true_shares = dict(labelled["label"].value_counts(normalize=True).rows())
    counted_shares = dict(counted.value_counts(normalize=True).rows())
    subsectors = true_shares.keys() | counted_shares.keys()
    misplaced = sum(abs(true_shares.get(name, 0) - counted_shares.get(name, 0)) for name in subsectors) / 2
    return misplaced * newest["label"].null_count() / newest.height


def print_sources(labelled: pl.DataFrame, newest: pl.DataFrame) -> None:
    for (source,), rows in labelled.sort("source").group_by("source", maintain_order=True):
        confident = rows.filter(IS_CONFIDENT)
        with_estimates = error_in_totals(newest, rows, rows["subsector_estimated"])
        # Leaving uncoded rows out gives the same shares as assuming that they resemble the coded rows.
        left_out = error_in_totals(newest, rows, newest["label"].drop_nulls())
        print(f"\n{source}")
        print(f"  right: {accuracy(rows)}; mean confidence {rows['subsector_confidence'].mean():.1%}")
        print(f"  right at {CONFIDENT} or more: {accuracy(confident)}; {confident.height / rows.height:.0%} of rows")
        print(f"  right below {CONFIDENT}: {accuracy(rows.filter(~IS_CONFIDENT))}")
        print(f"  error in totals: {with_estimates:.1%} with estimates, {left_out:.1%} with uncoded rows left out")


def print_subsectors(labelled: pl.DataFrame) -> None:
    print("\nAll sources, each organization once")
    rows = labelled.unique("EIN", keep="first", maintain_order=True)
    for subsector in rows["label"].unique().sort():
        precision = accuracy(rows.filter(subsector_estimated=subsector))
        recall = accuracy(rows.filter(label=subsector))
        print(f"  {subsector}: precision {precision}; recall {recall}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--held-out", action="store_true", help="Score the held-out states.")
    parser.add_argument("--weights", type=Path, default=WEIGHTS_FILE)
    arguments = parser.parse_args()
    data = Path(os.environ["BMFKIT_REAL_DATA"])
    weights = pl.read_csv(arguments.weights)
    months = FIT["read_months"](data)
    is_scored = pl.col("STATE").is_in(FIT["HELD_OUT_STATES"]) == arguments.held_out
    labelled = apply_weights(read_labels(data, months).filter(is_scored), weights)
    newest = apply_weights(months.filter(is_scored, month=FIT["MONTHS"][-1]), weights)

    uncoded = newest.filter(pl.col("label").is_null())
    print(f"{uncoded.height:,} of {newest.height:,} organizations are uncoded in the newest month.")
    print(
        f"{uncoded.filter(IS_CONFIDENT).height / uncoded.height:.0%} of them have a confidence of {CONFIDENT} or more."
    )
    print_sources(labelled, newest)
    print_subsectors(labelled)


if __name__ == "__main__":
    main()
