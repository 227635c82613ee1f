"""Score the display names against names that people wrote in mixed case.

    python benchmarks/names.py            the score of the held-out half
    python benchmarks/names.py --tuning   the score and the disagreements of the other half

Needs BMFKIT_REAL_DATA. Write rules from the tuning half only: the held-out half's rows are never shown.
"""

import argparse

import polars as pl
from labelled import half_of, real_data

from bmfkit.transforms import transform_organization_name

FINAL_INC = r"(?i),? inc\.?$"


def compared(*, held_out: bool) -> pl.DataFrame:
    """Return one half's names as the IRS has them, as bmfkit displays them, and as people wrote them."""
    names = pl.read_csv(real_data() / "matching/cased_names.csv", infer_schema=False)
    half = half_of(names, held_out)
    unknown = dict.fromkeys(["CITY", "GROUP", "AFFILIATION"], pl.lit(None, pl.String))
    raw = half.select("written_name", EIN="ein", NAME="irs_name", STATE="state", **unknown)
    return transform_organization_name(raw).select(
        "NAME", display="org_name_display", written=pl.col("written_name").str.replace(FINAL_INC, "")
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tuning", action="store_true")
    is_tuning = parser.parse_args().tuning
    names = compared(held_out=not is_tuning)
    differing = names.filter(pl.col("display") != pl.col("written"))
    if is_tuning:
        print(differing.select("display", "written").write_csv(separator="|"), end="")
    agreeing = names.height - differing.height
    half = "Tuning" if is_tuning else "Held-out"
    print(f"{half} half: {agreeing:,} of {names.height:,} agree exactly ({agreeing / names.height:.1%}).")


if __name__ == "__main__":
    main()
