"""The narrow running record from which the unified table's own columns come. A month is folded in at a time."""

import polars as pl

from bmfkit.timeline.releases import Month

STATE = "org_addr_state_raw"
LEDGER = pl.Schema({
    "ein": pl.String, STATE: pl.String, "first_vintage_ym": pl.String, "last_vintage_ym": pl.String,
    "bmf_vintages_observed": pl.Int32, "gap_count": pl.Int32, "exit_vintage_ym": pl.String,
    "earliest_ruling_date": pl.Date, "last_known_ntee_code": pl.String, "last_known_ntee_vintage_ym": pl.String,
    "row": pl.UInt32,  # in the table that holds the EIN's newest record
})  # fmt: skip


def fold(ledger: pl.DataFrame, month: Month, table: pl.LazyFrame) -> pl.DataFrame:
    """The ledger after a month that is later than all of those in it."""
    listed = table.with_row_index("new_row").select("ein", "new_row", "ruling_date", "ntee_code_clean", new_state=STATE)
    listed = listed.drop_nulls("ein").collect().filter(pl.col("ein").is_first_distinct()).lazy()
    is_listed, this = pl.col("new_row").is_not_null(), pl.lit(month.vintage)
    last, exited = pl.col("last_vintage_ym"), pl.col("exit_vintage_ym")
    leaves_now = pl.when(month.would_list(pl.col(STATE), last)).then(this)

    def plus_one(name: str, since: pl.Expr) -> pl.Expr:
        is_new_release = ~since.is_in(month.same_release)
        return pl.col(name).fill_null(0) + (is_listed & is_new_release).fill_null(False).cast(pl.Int32)

    updated = ledger.lazy().join(listed, on="ein", how="full", coalesce=True).select(
        "ein",
        pl.when(is_listed).then("new_state").otherwise(STATE).alias(STATE),
        first_vintage_ym=pl.coalesce("first_vintage_ym", this),
        last_vintage_ym=pl.when(is_listed).then(this).otherwise(last),
        bmf_vintages_observed=plus_one("bmf_vintages_observed", last.fill_null("")),
        gap_count=plus_one("gap_count", exited),
        exit_vintage_ym=pl.when(~is_listed).then(pl.coalesce(exited, leaves_now)),
        earliest_ruling_date=pl.min_horizontal("earliest_ruling_date", "ruling_date"),
        last_known_ntee_code=pl.coalesce("ntee_code_clean", "last_known_ntee_code"),
        last_known_ntee_vintage_ym=pl.when(pl.col("ntee_code_clean").is_not_null()).then(this).otherwise("last_known_ntee_vintage_ym"),
        row=pl.coalesce("new_row", "row"),
    )  # fmt: skip
    return updated.collect()
