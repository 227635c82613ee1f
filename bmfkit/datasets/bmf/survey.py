"""What is measured about the BMF, beyond what is measured about any list."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from bmfkit.layout import AMOUNTS, IRS_COLUMNS, WIDTHS
from bmfkit.lookups import NAMES, Lookups
from bmfkit.parquet import SideBySide
from bmfkit.quality.measuring import Oddities, Survey
from bmfkit.transforms.activity import activity_slots, ntee_stem
from bmfkit.transforms.classification import classification_slots
from bmfkit.transforms.columns import Column, Rule, matches
from bmfkit.transforms.numbers import is_canonical
from bmfkit.vintage import month_of
from bmfkit.wording import counted


def raw_columns() -> list[Column]:
    rules = {name: Rule(f"is {counted(width, 'digit')}", partial(is_canonical, name)) for name, width in WIDTHS.items()}
    rules |= {name: Rule("is a whole number", partial(is_canonical, name)) for name in AMOUNTS}
    rules["ZIP"] = matches("[0-9]{5}(-[0-9]{4})?")
    return [Column(name, pl.String, pl.col(name), f"{name} as filed.", rules.get(name)) for name in IRS_COLUMNS]


def past_ruling(vintage: str | None) -> pl.Expr:
    ruling = pl.col("RULING")
    return pl.when(ruling <= (month_of(vintage).replace("-", "") if vintage else "999999")).then(ruling)


def raw_oddities(vintage: str | None) -> Oddities:
    """A file dates itself: no ruling in it is later than its release."""
    if not vintage:
        return {}
    ruling, latest = pl.col("RULING"), month_of(vintage).replace("-", "")
    is_later = pl.when(ruling > latest).then(ruling.str.contains("^(?:19|20)[0-9]{2}(?:0[1-9]|1[0-2])$"))
    return {"later_rulings": (is_later, ["RULING"])}


def oddities(lookups: Lookups) -> Oddities:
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


def code_counts(table: SideBySide, columns: Sequence[Column]) -> dict[str, pl.LazyFrame]:
    def text(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.String)

    def tally(by: list[str], codes: list[pl.Expr]) -> pl.LazyFrame:
        unpacked = (
            table.select(by).group_by(by).len().select("len", code=pl.concat_list(codes)).explode("code").drop_nulls()
        )
        return unpacked.group_by("code").agg(rows=pl.col("len").sum())

    subsection = text("subsection_code").str.zfill(2)
    pairs = [subsection + "/" + digit for digit in classification_slots(text("classification_code"))]
    return {
        **{
            str(c.codes): tally([c.name], [text(c.name).str.zfill(WIDTHS[str(c.parses)])])
            for c in columns
            if c.codes in NAMES and c.parses in WIDTHS
        },
        "subsection_classification_code": tally(["subsection_code", "classification_code"], pairs),
        "activity_code": tally(["activity_code"], activity_slots(text("activity_code"))),
        "ntee_code": tally(["ntee_code_raw"], [ntee_stem(text("ntee_code_raw"))]),
    }


SURVEY = Survey(
    raw_columns=raw_columns(),
    is_abroad=pl.col("ZIP").str.starts_with("00000"),
    dated_by=past_ruling,
    raw_oddities=raw_oddities,
    oddities=oddities,
    breakdowns={
        "type": pl.col("exempt_organization_type"),
        "subsector": pl.col("nteev2_subsector_definition"),
        "state": pl.col("org_addr_state"),
        "size": pl.col("asset_code_definition"),
        "ruling_year": pl.col("ruling_date").dt.year(),
    },
    amounts=("asset_amount", "income_amount", "revenue_amount"),
    code_counts=code_counts,
)
