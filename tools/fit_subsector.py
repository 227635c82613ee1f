"""Fit the model that estimates a missing subsector, and write lookups/subsector/weights.csv.

    python tools/fit_subsector.py [--output FILE] [--without-groups]

Needs BMFKIT_REAL_DATA. The fit uses no random numbers, so the same files give the same weights.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import polars as pl
from scipy import optimize, sparse, special

import bmfkit
from bmfkit.lookups import bundled
from bmfkit.transforms.subsector_estimate import (
    ESTIMATE_INPUTS,
    FEATURE_COLUMNS,
    POINTS_PER_LOGIT,
    WEIGHTS_FILE,
    description,
    features_in,
    filed_subsector,
)

GROUPS_FILE = WEIGHTS_FILE.with_name("groups.csv")
MONTHS = ("2014-09", "2020-06", "2025-03", "2026-04")
#: No row of these states is used for fitting or tuning. benchmarks/subsector_quality.py scores them.
HELD_OUT_STATES = ("AL", "AZ", "KY", "MD", "MT", "NE", "NH", "NM", "OR", "SC", "UT")
#: A feature must be this widespread, so that the model learns no single organization and no local place name.
MINIMUM_ORGANIZATIONS = 10
MINIMUM_STATES = 4
#: A feature is dropped if none of its weights is this large, in logits.
MINIMUM_WEIGHT = 0.3
#: The strength of the L2 penalty.
PENALTY = 2.0
ITERATIONS = 60
#: A coded row's weight is the ratio of uncoded to coded rows of its kind, to this power.
REWEIGHTING = 0.5
#: The fitted model is overconfident on uncoded rows, so its logits are multiplied by this.
CALIBRATION = 0.65


def read_months(data: Path) -> pl.DataFrame:
    """Read the months, oldest first, with the columns that the model needs and the filed subsector as `label`."""
    months = []
    for month in MONTHS:
        table = bmfkit.transform(bmfkit.read_raw(data / "irs" / month).lazy())
        months.append(table.select("EIN", "STATE", *ESTIMATE_INPUTS, label=filed_subsector(), month=pl.lit(month)))
    return pl.concat(months).collect()


def coded_later(months: pl.DataFrame) -> pl.DataFrame:
    """Return the last uncoded row of each organization that the newest month codes, with that code's `label`."""
    newest = months.filter(month=MONTHS[-1]).select("EIN", "label").drop_nulls()
    uncoded = months.filter(pl.col("label").is_null()).unique("EIN", keep="last", maintain_order=True)
    return uncoded.drop("label").join(newest, on="EIN", maintain_order="left")


def usable_organizations(months: pl.DataFrame, labelled_eins: pl.Series) -> pl.DataFrame:
    """Return each organization's newest row, except for the organizations that accuracy is measured on."""
    held_out = months.filter(pl.col("STATE").is_in(HELD_OUT_STATES))
    excluded = pl.concat([labelled_eins, coded_later(months)["EIN"], held_out["EIN"]])
    return months.filter(~pl.col("EIN").is_in(excluded.implode())).unique("EIN", keep="last", maintain_order=True)


def training_rows(organizations: pl.DataFrame, groups: pl.DataFrame) -> pl.DataFrame:
    """Return the coded organizations and the uncoded members of `groups`, with their `text`, `label` and `weight`."""
    # Uncoded organizations are older, and more often churches or chapters, so similar coded rows count for more.
    kind = [
        "subsection_code",
        "foundation_code",
        pl.col("group_exemption_number").is_null(),
        pl.col("activity_code").is_null(),
    ]
    uncoded_per_coded = (pl.col("label").null_count() + 1) / (pl.col("label").count() + 1)
    coded = organizations.with_columns(weight=uncoded_per_coded.over(kind) ** REWEIGHTING).drop_nulls("label")
    coded = coded.with_columns(pl.col("weight") / pl.col("weight").mean())

    group_label = pl.col("group_exemption_number").replace_strict(groups["group"], groups["subsector"], default=None)
    uncoded = organizations.filter(pl.col("label").is_null())
    members = uncoded.with_columns(label=group_label, weight=1.0).drop_nulls("label")
    return pl.concat([coded, members]).select("STATE", "label", "weight", text=description(pl.struct(FEATURE_COLUMNS)))


def common_features(rows: pl.DataFrame) -> pl.Series:
    """Return the terms and the pairs of words that many organizations in several states share."""
    terms = rows.with_row_index().select("index", "STATE", feature=pl.col("text").str.split(" ")).explode("feature")
    is_same_row = pl.col("index") == pl.col("index").shift(-1)
    pairs = terms.with_columns(pl.when(is_same_row).then(pl.col("feature") + " " + pl.col("feature").shift(-1)))
    pairs = pairs.filter(~pl.col("feature").str.contains("="))
    counts = pl.concat([terms, pairs]).group_by("feature").agg(pl.col("index", "STATE").n_unique())
    common = counts.filter(pl.col("index") >= MINIMUM_ORGANIZATIONS, pl.col("STATE") >= MINIMUM_STATES)
    state_names = bundled("usps_state")["name"].str.to_uppercase().implode()
    return common.filter(pl.col("feature") != "", ~pl.col("feature").is_in(state_names))["feature"].sort()


def fit_logits(rows: pl.DataFrame, features: pl.Series) -> pl.DataFrame:
    """Fit a multinomial logistic regression. Return a row for each feature, and a column for each subsector."""
    found = rows.select(features_in(pl.col("text"), features)).to_series()
    row_starts = np.append(0, found.list.len().cum_sum())
    counts = sparse.csr_array((np.ones(row_starts[-1]), found.explode(), row_starts), (rows.height, len(features)))
    subsectors = rows["label"].unique().sort()
    is_label = rows["label"].to_numpy()[:, None] == subsectors.to_numpy()
    row_weights = rows["weight"].to_numpy()[:, None]
    # Scaling each feature by its frequency makes L-BFGS converge in far fewer iterations.
    scale = 1 / np.sqrt(0.1 * (counts.T @ row_weights) + PENALTY)
    shape = (len(features), len(subsectors))

    def loss_and_gradient(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        logits = scaled.reshape(shape) * scale
        probabilities = special.softmax(counts @ logits, axis=1)
        loss = -(np.log(probabilities[is_label]) @ row_weights).item() + PENALTY / 2 * (logits**2).sum()
        gradient = counts.T @ ((probabilities - is_label) * row_weights) + PENALTY * logits
        return loss, (gradient * scale).ravel()

    start = np.zeros(shape).ravel()
    result = optimize.minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxiter": ITERATIONS})
    return pl.DataFrame(result.x.reshape(shape) * scale, schema=subsectors.to_list(), orient="row")


def fit(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the table of integer weights, without the features that matter little."""
    features = common_features(rows)
    logits = fit_logits(rows, features)
    features = features.filter(logits.select(pl.all().abs()).max_horizontal() >= MINIMUM_WEIGHT)
    logits = fit_logits(rows, features)
    return logits.select(features, (pl.all() * CALIBRATION * POINTS_PER_LOGIT).round().cast(pl.Int16))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=WEIGHTS_FILE)
    parser.add_argument("--without-groups", action="store_true", help="Ignore groups.csv, to measure what it adds.")
    arguments = parser.parse_args()
    data = Path(os.environ["BMFKIT_REAL_DATA"])
    labelled_eins = pl.read_csv(data / "ntee_labels.csv", infer_schema=False)["EIN"]
    groups = pl.read_csv(GROUPS_FILE, infer_schema=False)
    if arguments.without_groups:
        groups = groups.clear()
    rows = training_rows(usable_organizations(read_months(data), labelled_eins), groups)
    weights = fit(rows)
    weights.write_csv(arguments.output)
    print(f"Fitted {weights.height:,} features to {rows.height:,} organizations.")


if __name__ == "__main__":
    main()
