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


def cities_asked(values: Any) -> list[tuple[str, str | None]]:
    """Each city, with its state if one follows it: "Jackson, WY, Cody" is two."""
    codes = {name.upper(): code for code, name, *_ in bundled("usps_state").rows()}
    asked: list[tuple[str, str | None]] = []
    for value in as_list(values):
        for at, part in enumerate(as_list(str(value), split=True)):
            may_be_state = at > 0 and asked[-1][1] is None
            if may_be_state and part.upper() in codes:
                one = f"{asked[-1][0]}, {codes[part.upper()]}"
                raise UsageError(f"{part} could be a state or another city. Write {one!r}, or give each city apart.")
            if may_be_state and part.upper() in codes.values():
                asked[-1] = (asked[-1][0], part.upper())
            else:
                asked.append((part, None))
    return asked


def states_of_cities(values: Any) -> list[str]:
    return [state for _, state in cities_asked(values) if state]


def in_cities(values: Any) -> pl.Expr:
    return pl.any_horizontal(False, *(in_city(name, state) for name, state in cities_asked(values)))


def in_city(name: str, state: str | None) -> pl.Expr:
    """True for its rows, whether the name or the row has the short spelling or the full one."""
    names = [each.replace(" ", "") for each in _spellings(name)]
    meant = short_spellings().filter(closed_up(pl.col("short")).is_in(names) | closed_up(pl.col("city")).is_in(names))
    same = short_spellings().join(meant, ["city", "state"], "semi")
    keys = pl.concat([same["spelling"], same.select(with_state(pl.col("city"), pl.col("state"))).to_series()])
    is_named = closed_up(CITY).is_in(names) | with_state(CITY, STATE).is_in(keys.implode()).fill_null(False)
    return is_named & (state == STATE) if state else is_named


def closed_up(city: pl.Expr) -> pl.Expr:
    """Filers write both O FALLON and OFALLON, and MC LEAN and MCLEAN."""
    return city.str.replace_all(" ", "", literal=True)


@cache
def short_spellings() -> pl.DataFrame:
    """The table city_name, with its key also as `short` and `state`."""
    key = pl.col("spelling")
    return bundled("city_name").with_columns(short=key.str.head(-4), state=key.str.tail(2))


def _spellings(value: object) -> list[str]:
    name = " ".join(str(value).upper().split())
    if not name:
        raise UsageError("A city cannot be blank.")
    # The IRS writes ST LOUIS and SAINT LOUIS, and no accents or punctuation.
    bare = re.sub("[.\u0300-\u036f]", "", unicodedata.normalize("NFKD", name))
    plain = re.sub("['\u2019-]", " ", bare)
    swapped = [
        new + plain.removeprefix(old)
        for pair in FIRST_WORDS
        for old, new in (pair, pair[::-1])
        if plain.startswith(old)
    ]
    return [name, plain, *swapped]
