"""The narrow running record from which the unified table's own columns come. A month is folded in at a time."""

from collections.abc import Sequence

import polars as pl

from bmfkit.scope import DELISTED, area_of
from bmfkit.timeline.releases import STATE, SUBSECTION, Month

LEDGER = pl.Schema(
    {
        "ein": pl.String,
        STATE: pl.String,
        SUBSECTION: pl.Int32,
        "first_vintage_ym": pl.String,
        "last_vintage_ym": pl.String,
        "bmf_vintages_observed": pl.Int32,
        "gap_count": pl.Int32,
        "exit_vintage_ym": pl.String,
        "exit_reason": pl.String,
        "earliest_ruling_date": pl.Date,
        "last_known_ntee_code": pl.String,
        "last_known_ntee_vintage_ym": pl.String,
        "row": pl.UInt32,  # in the table that holds the EIN's newest record
    }
)


def fold(ledger: pl.DataFrame, month: Month, earlier: Sequence[Month], table: pl.LazyFrame) -> pl.DataFrame:
    """The ledger after a month that is later than all of those in it."""
    listed = table.with_row_index("new_row").select(
        "ein", "new_row", "ruling_date", "ntee_code_clean", new_state=STATE, new_subsection=SUBSECTION
    )
    listed = listed.drop_nulls("ein").collect().filter(pl.col("ein").is_first_distinct()).lazy()
    is_listed, this = pl.col("new_row").is_not_null(), pl.lit(month.vintage)
    last, exited, reason = pl.col("last_vintage_ym"), pl.col("exit_vintage_ym"), pl.col("exit_reason")
    is_missed = month.would_list(last)
    # One that turns up in a state which its exit vintage did not cover had only moved.
    seen_there = [each.vintage + area for each in earlier for area in each.manifest.scope.areas]
    had_left = (reason == DELISTED) | (exited + area_of(pl.col("new_state"))).is_in(seen_there)

    def plus_one(name: str, counts: pl.Expr) -> pl.Expr:
        return pl.col(name).fill_null(0) + (is_listed & counts).fill_null(False).cast(pl.Int32)

    def newest(new: str | pl.Expr, old: str | pl.Expr) -> pl.Expr:
        return pl.when(is_listed).then(new).otherwise(old)

    both = ledger.lazy().join(listed, on="ein", how="full", coalesce=True)
    return both.select(
        "ein",
        newest("new_state", STATE).alias(STATE),
        newest("new_subsection", SUBSECTION).alias(SUBSECTION),
        first_vintage_ym=pl.coalesce("first_vintage_ym", this),
        last_vintage_ym=newest(this, last),
        bmf_vintages_observed=plus_one("bmf_vintages_observed", ~last.fill_null("").is_in(month.same_release)),
        gap_count=plus_one("gap_count", had_left & ~exited.is_in(month.same_release)),
        exit_vintage_ym=pl.when(~is_listed).then(pl.coalesce(exited, pl.when(is_missed).then(this))),
        exit_reason=pl.when(~is_listed).then(
            pl.when(is_missed & reason.ne_missing(DELISTED))
            .then(pl.lit(month.manifest.scope.absence))
            .otherwise(reason)
        ),
        earliest_ruling_date=pl.min_horizontal("earliest_ruling_date", "ruling_date"),
        last_known_ntee_code=pl.coalesce("ntee_code_clean", "last_known_ntee_code"),
        last_known_ntee_vintage_ym=pl.when(pl.col("ntee_code_clean").is_not_null())
        .then(this)
        .otherwise("last_known_ntee_vintage_ym"),
        row=pl.coalesce("new_row", "row"),
    ).collect()
