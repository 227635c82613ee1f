"""Sample names and streets from the large states for review, and compare the streets with usaddress-scourgify.

    python benchmarks/accuracy.py OUT_FOLDER [--seed N]

Needs BMFKIT_REAL_DATA. Writes names.csv and streets.csv, 300 random rows each, and disagreements.csv.
"""

import argparse
import os
import random
from pathlib import Path

import polars as pl
from scourgify import normalize_address_record

from bmfkit.transforms import transform_address, transform_organization_name

ROWS_TO_REVIEW = 300
ROWS_TO_COMPARE = 20_000


def scourgify_street(street: str, city: str, state: str, zip5: str) -> str | None:
    try:
        parts = normalize_address_record(f"{street}, {city}, {state} {zip5}")
    except Exception:  # scourgify raises many kinds of exception for an address that it cannot parse.
        return None
    return " ".join(filter(None, (parts["address_line_1"], parts["address_line_2"])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    large = pl.read_csv(Path(os.environ["BMFKIT_REAL_DATA"]) / "large_states.csv.gz", infer_schema=False)
    unknown = dict.fromkeys(["EIN", "GROUP", "AFFILIATION"], pl.lit(None, pl.String))
    table = large.with_columns(**unknown).pipe(transform_organization_name).pipe(transform_address)
    shuffled = table.sample(fraction=1, shuffle=True, seed=arguments.seed)
    shuffled.head(ROWS_TO_REVIEW).select("NAME", "org_name_display").write_csv(arguments.out / "names.csv")
    other_rows = shuffled.slice(ROWS_TO_REVIEW, ROWS_TO_REVIEW)
    other_rows.select("STREET", "org_addr_street").write_csv(arguments.out / "streets.csv")

    streets = table.filter(~pl.col("org_addr_is_po_box"), ~pl.col("org_addr_is_missing"), pl.col("STATE").is_not_null())
    streets = streets.sample(ROWS_TO_COMPARE, seed=arguments.seed)
    theirs = [scourgify_street(*row) for row in streets.select("STREET", "CITY", "STATE", "org_addr_zip5").rows()]
    both = streets.select("STREET", bmfkit="org_addr_street", scourgify=pl.Series(theirs, dtype=pl.String))
    differing = both.filter(pl.col("bmfkit") != pl.col("scourgify"))
    differing.write_csv(arguments.out / "disagreements.csv")
    answered = both["scourgify"].count()
    refused = ROWS_TO_COMPARE - answered
    print(f"Seed {arguments.seed}. Of {ROWS_TO_COMPARE:,} streets that are not boxes, scourgify refused {refused:,}.")
    print(f"It agrees on {1 - differing.height / answered:.1%} of the rest.")


if __name__ == "__main__":
    main()
