"""Which county or metro area a typed name means."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple

import polars as pl

from bmfkit.core.arguments import as_list
from bmfkit.core.errors import UsageError
from bmfkit.core.wording import clipped
from bmfkit.lookups import bundled
from bmfkit.transforms.identity.addresses import with_state, written_out

# Cities in either spelling. A month that an earlier release built holds them as the IRS shortened them.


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


# The Census writes an independent city's "city" in lower case. In Carson City it is part of the name.
COUNTY_WORDS = (
    " (County|Parish|City and Borough|Borough|Census Area|Municipality|Municipio|Planning Region|Island|city)$"
)
SHORT_WORDS = {"saint": "st", "sainte": "ste", "fort": "ft", "mount": "mt"}
CHOICES_IN_A_LINE = 4


class Area(NamedTuple):
    code: str
    label: str  # it can be typed back
    states: frozenset[str]
    names: frozenset[str]
    other_names: frozenset[str] = frozenset()  # these count only where no area has the name


def county(code: str, name: str, state: str) -> Area:
    names = frozenset(map(_key, [name, re.sub(COUNTY_WORDS, "", name)]))
    return Area(code, f"{name}, {state}", frozenset([state]), names)


def metro(code: str, title: str, states: Collection[str]) -> Area:
    cities = re.split("[-/]+", title.rpartition(",")[0])
    # A first city can have a hyphen of its own, like Winston-Salem, and few say Boise City or Urban Honolulu.
    others = [*cities[1:], cities[0].removesuffix(" City").removesuffix(" Town").removeprefix("Urban ")]
    return Area(code, title, frozenset(states), frozenset(accumulate(map(_key, cities))), frozenset(map(_key, others)))


@dataclass(frozen=True)
class Areas:
    what: str
    areas: Sequence[Area]

    def fitting(self, value: object) -> list[Area]:
        """Every area in the nation that a code, a name, or a name and its state could mean."""
        if (text := str(value).strip()).isdigit():
            return [area for area in self.areas if area.code == text.zfill(5)]
        name, states = _parsed(text)
        within = [area for area in self.areas if states <= area.states]
        return [area for area in within if name in area.names] or [area for area in within if name in area.other_names]

    def one(self, value: object, states: Collection[str]) -> Area:
        """`states` are those in play, for a name without its own. None at all means any."""
        name, own_states = _parsed(str(value))
        in_play = own_states or frozenset(() if name.isdigit() else states)
        anywhere = self.fitting(value)
        fits = _within(anywhere, in_play)
        if len(fits) == 1:
            return fits[0]
        shown = clipped(repr(value))
        if fits:
            raise UsageError(f"The {self.what} {shown} is ambiguous. Give one of these:\n{_choices(fits)}")
        if elsewhere := anywhere or (self.fitting(name) if own_states else []):
            raise UsageError(
                f"There is no {self.what} {shown} in {', '.join(sorted(in_play))}. Elsewhere:\n{_choices(elsewhere)}"
            )
        raise UsageError(f"Unknown {self.what} {shown}. {self._advice(name, in_play)}")

    def _advice(self, name: str, states: frozenset[str]) -> str:
        within = _within(self.areas, states)
        nearest = difflib.get_close_matches(clipped(name), {each for area in within for each in area.names})
        if labels := [area.label for each in nearest for area in within if each in area.names]:
            return f"Did you mean {' or '.join(list(dict.fromkeys(labels))[:5])}?"
        if 0 < len(within) <= 40:
            return f"Give one of these:\n{_choices(within)}"
        return f"Give one name or code at a time, like {(within or self.areas)[0].label!r}."


def _within(areas: Sequence[Area], states: frozenset[str]) -> list[Area]:
    return [area for area in areas if not states or area.states & states]


def _choices(areas: Sequence[Area]) -> str:
    """On several lines, since a long one would be clipped."""
    labels = [f'"{area.label}"' for area in areas]
    starts = range(0, len(labels), CHOICES_IN_A_LINE)
    return "\n".join("  " + "  ".join(labels[start : start + CHOICES_IN_A_LINE]) for start in starts)


def _parsed(text: str) -> tuple[str, frozenset[str]]:
    """The name, and the states after its comma: PA, Pennsylvania or KY-IN."""
    name, comma, rest = text.rpartition(",")
    codes = {_key(each): code for code, label, _ in bundled("usps_state").rows() for each in (code, label)}
    states = [_key(each) for each in rest.split("-")]
    if comma and all(each in codes for each in states):
        return _key(name), frozenset(codes[each] for each in states)
    return _key(text), frozenset()


def _key(name: str) -> str:
    """One spelling for Doña Ana and DONA ANA, St. Mary's and Saint Marys, or De Kalb and DeKalb."""
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name.casefold()))
    return "".join(SHORT_WORDS.get(word, word) for word in re.findall("[a-z0-9]+", plain))
