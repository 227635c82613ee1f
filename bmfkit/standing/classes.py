"""A grantee's class under section 509(a), and what that asks of a funder. The table is grantee_class."""

import polars as pl

from bmfkit.lookups import bundled
from bmfkit.transforms.text import EDGE, any_of

CLASSES_DIFFER = "classes_differ"
NO_CHARITY, UNSTATED = "none", "09"


def of_class(code: pl.Expr, column: str) -> pl.Expr:
    table = bundled("grantee_class")
    return code.replace_strict(table["code"], table[column], default=None, return_dtype=pl.String)


def class_codes() -> dict[str, pl.Expr]:
    """The BMF's class comes first, since in Publication 78 GROUP and FORGN stand in place of one."""
    known = bundled("grantee_class")["code"].to_list()
    foundation = pl.col("foundation_code").cast(pl.String).str.zfill(2)
    of_charity = pl.when(foundation.is_in(known)).then(foundation).otherwise(pl.lit(UNSTATED))
    in_bmf = pl.when(pl.col("subsection_code") != 3).then(pl.lit(NO_CHARITY)).when("in_bmf").then(of_charity)
    in_pub78 = pl.col("pub78_donee_codes").str.extract(f"{EDGE}{any_of(known)}{EDGE}", 0)
    return {
        "class_code": pl.coalesce(in_bmf, in_pub78, pl.when("in_pub78").then(pl.lit(UNSTATED))),
        CLASSES_DIFFER: (of_class(in_bmf, "kind") != of_class(in_pub78, "kind")).fill_null(False),
    }
