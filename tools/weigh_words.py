"""Write lookups/word_weight.csv: minus the log of the share of names that have each common word.

Needs BMFKIT_REAL_DATA. The names are the nation's charities, from Publication 78, and some states' other organizations.
Run it after a change to how names are spelled, and then fit_matching.py.
"""

import os
from pathlib import Path

import polars as pl

import bmfkit
from bmfkit.lookups import FOLDER
from bmfkit.matching.normalize import spelled

LEAST_SHARE = 1e-4

if __name__ == "__main__":
    data = Path(os.environ["BMFKIT_REAL_DATA"])
    lines = pl.read_lines(data / "pub78/2014-10_national.txt.gz").to_series()
    others = bmfkit.read_raw(data / "irs/2026-04")
    names = spelled(pl.concat([lines.str.extract(r"\|([^|]*)"), others["NAME"], others["SORT_NAME"]]).drop_nulls())
    shares = names.str.split(" ").list.unique().explode().alias("word").value_counts()
    common = shares.filter(pl.col("count") >= LEAST_SHARE * len(names)).sort("word")
    common.select("word", weight=(len(names) / pl.col("count")).log().round(1)).write_csv(FOLDER / "word_weight.csv")
