"""Counting the codes that no lookup table lists."""

from collections.abc import Mapping

import polars as pl

from bmfkit.lookups import Lookups, key_columns
from bmfkit.quality.profiles import UnknownCode

TABLES = ("undefined_code",)  # that measuring reads, and no stage does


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
