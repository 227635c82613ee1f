"""A changed field, in words."""

import polars as pl

from bmfkit.layout import AMOUNTS
from bmfkit.lookups import bundled
from bmfkit.transforms.as_filed import CARRIERS

LABELLED = (
    "SUBSECTION",
    "DEDUCTIBILITY",
    "STATUS",
    "AFFILIATION",
    "ORGANIZATION",
    "ASSET_CD",
    "INCOME_CD",
    "FILING_REQ_CD",
    "PF_FILING_REQ_CD",
)
OLD, NEW = pl.col("old"), pl.col("new")


def description(field: str) -> pl.Expr:
    """From the columns `old` and `new`, which are as the IRS spells them. The labels are the bundled ones."""
    if field == "FOUNDATION":
        kinds = [_labelled(side, "foundation_code", "kind").str.replace("_", " ") for side in (OLD, NEW)]
        labels = [_labelled(side, "foundation_code") for side in (OLD, NEW)]
        is_other_kind = kinds[0].ne_missing(kinds[1])
        words = [
            pl.when(is_other_kind).then(pl.coalesce(kind, label)).otherwise(label)
            for kind, label in zip(kinds, labels, strict=True)
        ]
    else:
        words = [_in_words(field, side) for side in (OLD, NEW)]
    old, new = (pl.coalesce(text, side, pl.lit("none")) for text, side in zip(words, (OLD, NEW), strict=True))
    return pl.format("{} to {}", old, new)


def _in_words(field: str, value: pl.Expr) -> pl.Expr:
    if field in LABELLED:
        return _labelled(value, CARRIERS[field])
    if field == "NTEE_CD":
        return pl.format("{} ({})", _labelled(value.str.head(3), "ntee_code"), value)
    if field in ("RULING", "TAX_PERIOD"):
        return (value + "01").str.to_date("%Y%m%d", strict=False).dt.strftime("%B %Y")
    if field in AMOUNTS:
        thousands = (
            value.str.strip_prefix("-")
            .str.reverse()
            .str.replace_all("(...)", "$1,")
            .str.strip_suffix(",")
            .str.reverse()
        )
        return pl.when(value.str.starts_with("-")).then("-$" + thousands).otherwise("$" + thousands)
    return value.replace("0000", "no group") if field == "GROUP" else value


def _labelled(code: pl.Expr, table: str, column: str = "label") -> pl.Expr:
    return code.replace_strict(bundled(table)["code"], bundled(table)[column], default=None, return_dtype=pl.String)
