"""Cities in either spelling. A month that an earlier release built holds them as the IRS shortened them."""

import re
import unicodedata
from functools import cache
from typing import Any

import polars as pl

from bmfkit.arguments import as_list
from bmfkit.errors import UsageError
from bmfkit.lookups import bundled
from bmfkit.transforms.identity.cities import with_state, written_out

CITY, STATE = pl.col("org_addr_city"), pl.col("org_addr_state")
FIRST_WORDS = [("ST ", "SAINT "), ("FT ", "FORT "), ("MT ", "MOUNT ")]


def written_out_city() -> pl.Expr:
    """org_addr_city in full, whichever release built the month."""
    return written_out(CITY, STATE, bundled("city_name")).alias("org_addr_city")


def in_cities(values: Any) -> pl.Expr:
    """True for the rows of these cities, whether the value or the row has the short spelling or the full one."""
    names = [name for value in as_list(values, split=True) for name in _spellings(value)]
    meant = short_spellings().filter(pl.col("short").is_in(names) | pl.col("city").is_in(names))
    same = short_spellings().join(meant, ["city", "state"], "semi")
    keys = pl.concat([same["spelling"], same.select(with_state(pl.col("city"), pl.col("state"))).to_series()])
    return CITY.is_in(names) | with_state(CITY, STATE).is_in(keys.implode()).fill_null(False)


@cache
def short_spellings() -> pl.DataFrame:
    """The table city_name, with its key also as `short` and `state`."""
    key = pl.col("spelling")
    return bundled("city_name").with_columns(short=key.str.head(-4), state=key.str.tail(2))


def _spellings(value: object) -> list[str]:
    name = " ".join(str(value).upper().split())
    if not name:
        raise UsageError("A city cannot be blank.")
    # The IRS writes ST LOUIS and SAINT LOUIS, and no accents or punctuation: O FALLON and OFALLON, WINSTON SALEM.
    bare = re.sub("[.\u0300-\u036f]", "", unicodedata.normalize("NFKD", name))
    plain = [re.sub("['\u2019]", "", bare), re.sub("['\u2019-]", " ", bare)]
    swapped = [
        new + each.removeprefix(old)
        for each in plain
        for pair in FIRST_WORDS
        for old, new in (pair, pair[::-1])
        if each.startswith(old)
    ]
    return [name, *plain, *swapped]
