"""Twelve made-up months that end with the sample, for trying the history calls without a network."""

import random
from pathlib import Path

import polars as pl

import bmfkit
from bmfkit.core.vintage import SAMPLE_VINTAGE, shift
from bmfkit.datasets.bmf.sources import SAMPLE_FILE


def write_months(folder: Path) -> None:
    """Work backwards from the sample: undo some joining, moving and filing, and bring back some that left."""
    folder.mkdir(parents=True, exist_ok=True)
    chance, month = random.Random(0), bmfkit.read_raw(SAMPLE_FILE)

    def some(share: float) -> pl.Series:
        return pl.Series([chance.random() < share for _ in range(month.height)]) & (month["EIN"] > "070000001")

    for back in range(12):
        vintage = shift(SAMPLE_VINTAGE, -back)
        month = month.filter(pl.col("RULING") < vintage.replace("-", ""))
        month.sort("EIN").write_csv(folder / f"{vintage}.csv")
        revoked = month.filter(some(0.03 if vintage.endswith("-08") else 0.003))  # the IRS revokes in bulk each August
        revoked = revoked.with_columns(
            EIN=pl.format("079{}", (pl.row_index() + 1000 * back).cast(pl.String).str.zfill(6))
        )
        earlier = month.with_columns(
            STREET=pl.when(some(0.015)).then(pl.lit(f"PO BOX {back + 1}")).otherwise("STREET"),
            TAX_PERIOD=pl.when(some(0.07))
            .then((pl.col("TAX_PERIOD").cast(int) - 100).cast(str))
            .otherwise("TAX_PERIOD"),
            NAME=pl.when(some(0.003)).then(("OLD " + pl.col("NAME")).alias("NAME")).otherwise("NAME"),
        )
        month = pl.concat([earlier.filter(~some(0.008) | (month["EIN"] == "070000002")), revoked])
