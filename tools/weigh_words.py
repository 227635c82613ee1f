"""Write lookups/word_weight.csv: for each common word, the negative log of the share of names that contain it.

Needs BMFKIT_REAL_DATA. The names are the nation's charities, from Publication 78, and some states' other organizations.
Run this script after any change to how names are normalized, and then run benchmarks/fit_matching.py.
"""

import os
from pathlib import Path

import polars as pl

import bmfkit
from bmfkit.lookups import FOLDER
from bmfkit.matching.normalize import normalize_names

MINIMUM_SHARE = 1e-4

if __name__ == "__main__":
    data = Path(os.environ["BMFKIT_REAL_DATA"])
    lines = pl.read_lines(data / "pub78/2014-10_national.txt.gz").to_series()
    others = bmfkit.read_raw(data / "irs/2026-04")
    names = normalize_names(
        pl.concat([lines.str.extract(r"\|([^|]*)"), others["NAME"], others["SORT_NAME"]]).drop_nulls()
    )
    counts = names.str.split(" ").list.unique().explode().alias("word").value_counts()
    common = counts.filter(pl.col("count") >= MINIMUM_SHARE * len(names)).sort("word")
    common.select("word", weight=(len(names) / pl.col("count")).log().round(1)).write_csv(FOLDER / "word_weight.csv")
