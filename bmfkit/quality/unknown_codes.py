"""Counting the codes that no lookup table lists."""

from collections.abc import Mapping, Sequence

import polars as pl

from bmfkit.layout import WIDTHS
from bmfkit.lookups import Lookups, key_columns
from bmfkit.quality.profiles import UnknownCode
from bmfkit.transforms.activity import activity_slots, ntee_stem
from bmfkit.transforms.classification import classification_slots
from bmfkit.transforms.columns import Column


def code_counts(table: pl.LazyFrame, columns: Sequence[Column]) -> dict[str, pl.LazyFrame]:
    """For each lookup table, a query for the `code`s that occur and their `rows`."""

    def text(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.String)

    def tally(by: list[str], codes: list[pl.Expr]) -> pl.LazyFrame:
        unpacked = table.group_by(by).len().select("len", code=pl.concat_list(codes)).explode("code").drop_nulls()
        return unpacked.group_by("code").agg(rows=pl.col("len").sum())

    subsection = text("subsection_code").str.zfill(2)
    pairs = [subsection + "/" + digit for digit in classification_slots(text("classification_code"))]
    return {
        **{
            c.codes: tally([c.name], [text(c.name).str.zfill(WIDTHS[c.parses])])
            for c in columns
            if c.codes and c.parses
        },
        "subsection_classification_code": tally(["subsection_code", "classification_code"], pairs),
        "activity_code": tally(["activity_code"], activity_slots(text("activity_code"))),
        "ntee_code": tally(["ntee_code_raw"], [ntee_stem(text("ntee_code_raw"))]),
    }


def unknown_codes(counts: Mapping[str, pl.DataFrame], lookups: Lookups) -> list[UnknownCode]:
    undefined = {(name, code.lstrip("0")) for name, code in lookups["undefined_code"].rows()}
    found: list[UnknownCode] = []
    for name, tally in counts.items():
        listed = lookups[name].select(pl.concat_str(key_columns(name), separator="/")).to_series()
        unlisted = tally.filter(~pl.col("code").is_in(listed.implode())).sort("rows", "code", descending=[True, False])
        found += [
            {"table": name, "code": code, "rows": rows, "known_undefined": (name, code.lstrip("0")) in undefined}
            for code, rows in unlisted.rows()
        ]
    return found
