"""Conditions on single rows of the whole table, which the gates count."""

import polars as pl

from bmfkit.lookups import Lookups
from bmfkit.transforms.columns import Column


def is_lost(column: Column) -> pl.Expr:
    """The raw field is filled, but the column that stands for it is null."""
    source = pl.col(str(column.parses))
    is_empty = pl.col(column.name).is_null() & source.is_not_null()
    return pl.when(is_empty).then(~source.cast(pl.String).str.contains(column.excused)).otherwise(False)


def oddities(lookups: Lookups) -> dict[str, tuple[pl.Expr, list[str]]]:
    """What few rows should have, each with the raw fields that show why."""
    off_band = _is_off_band(lookups, "asset") | _is_off_band(lookups, "income")
    return {
        "unusable_eins": (pl.col("ein").is_null(), []),
        "band_mismatch": (off_band, ["ASSET_CD", "ASSET_AMT", "INCOME_CD", "INCOME_AMT"]),
        "zip_state_mismatch": (_has_another_states_zip(lookups), ["CITY", "ZIP"]),
        "negative_assets": (pl.col("asset_amount") < 0, ["ASSET_AMT"]),
    }


def _is_off_band(lookups: Lookups, kind: str) -> pl.Expr:
    bands = lookups[f"{kind}_code"].select(pl.col("code", "lowest", "highest").cast(pl.Int64, strict=False))
    code, amount = pl.col(f"{kind}_code"), pl.col(f"{kind}_amount").abs()  # the IRS bands a loss by its size
    lowest, highest = (code.replace_strict(bands["code"], bands[end], default=None) for end in ("lowest", "highest"))
    return (amount < lowest) | (amount > highest)


def _has_another_states_zip(lookups: Lookups) -> pl.Expr:
    table = lookups["zip_prefix"]
    prefix = pl.col("org_addr_zip5").str.head(3)
    is_a_pair = (prefix + pl.col("org_addr_state")).is_in((table["prefix"] + table["state"]).implode())
    return pl.when(~is_a_pair).then(prefix.is_in(table["prefix"].implode()))
