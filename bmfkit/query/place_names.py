"""Working out which city, county or metro area a typed name means."""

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
from bmfkit.lookups import bundled, state_code
from bmfkit.transforms.identity.addresses import with_state

CITY = pl.col("org_addr_city")
STATE = pl.col("org_addr_state")
ABBREVIATIONS = {"SAINT": "ST", "SAINTE": "STE", "FORT": "FT", "MOUNT": "MT"}
#: The Census Bureau writes the "city" of an independent city in lower case. In Carson City, it is part of the name.
COUNTY_SUFFIX = (
    " (County|Parish|City and Borough|Borough|Census Area|Municipality|Municipio|Planning Region|Island|city)$"
)
CHOICES_PER_LINE = 4
MOST_CHOICES_LISTED = 40


# Cities


def parse_cities(values: Any) -> list[tuple[str, str | None]]:
    """Return each city, with its state if a state code follows the city. "Jackson, WY, Cody" is two cities."""
    cities: list[tuple[str, str | None]] = []
    for value in as_list(values):
        first, *rest = as_list(str(value), split=True)
        cities.append((first, None))
        for part in rest:
            city, state = cities[-1]
            code = state_code(part)
            if state or not code:
                cities.append((part, None))
            elif code == part.upper().replace(".", ""):
                cities[-1] = (city, code)
            else:
                suggestion = f"{city}, {code}"
                raise UsageError(
                    f"{part} could be a state or another city. Write {suggestion!r}, or give each city separately."
                )
    return cities


def in_cities(values: Any) -> pl.Expr:
    """Return the condition for the rows in any of these cities."""
    return pl.any_horizontal(False, *(in_city(name, state) for name, state in parse_cities(values)))


def in_city(name: str, state: str | None) -> pl.Expr:
    """Return the condition for the rows in a city. The name can be the IRS's short spelling, like SALT LAKE CTY."""
    spellings = [each.replace(" ", "") for each in _city_spellings(name)]
    in_full = short_spellings().filter(without_spaces(pl.col("short")).is_in(spellings))
    full_names = in_full.select(with_state(pl.col("city"), pl.col("state"))).to_series()
    is_named = without_spaces(CITY).is_in(spellings)
    if not full_names.is_empty():
        is_named |= with_state(CITY, STATE).is_in(full_names.implode()).fill_null(False)
    return is_named & (state == STATE) if state else is_named


def without_spaces(city: pl.Expr) -> pl.Expr:
    """Remove a city's spaces. Filers write both O FALLON and OFALLON, and both MC LEAN and MCLEAN."""
    return city.str.replace_all(" ", "", literal=True)


@cache
def short_spellings() -> pl.DataFrame:
    """Return the table city_name, with its key, like "SALT LAKE CTY, UT", also split into `short` and `state`."""
    key = pl.col("spelling")
    return bundled("city_name").with_columns(short=key.str.head(-4), state=key.str.tail(2))


def _city_spellings(value: str) -> list[str]:
    """List the ways in which the IRS may spell a city: without accents or punctuation, and with ST or SAINT."""
    name = " ".join(value.upper().split())
    if not name:
        raise UsageError("A city cannot be blank.")
    plain = re.sub("['\u2019-]", " ", _without_accents(name).replace(".", ""))
    spellings = [name, plain]
    first_word, _, rest = plain.partition(" ")
    for word, abbreviation in ABBREVIATIONS.items():
        if rest and first_word in (word, abbreviation):
            spellings += [f"{word} {rest}", f"{abbreviation} {rest}"]
    return spellings


# Counties and metro areas


class Place(NamedTuple):
    """A county or a metro area. Its names are keys from `_name_key`."""

    code: str
    label: str  # the full name, which messages show and a filter accepts
    states: frozenset[str]
    names: frozenset[str]
    other_names: frozenset[str] = frozenset()  # used only if the typed name is not among any place's `names`


def county(code: str, name: str, state: str) -> Place:
    """Describe a county. Its name can be typed with or without the word County."""
    names = frozenset([_name_key(name), _name_key(re.sub(COUNTY_SUFFIX, "", name))])
    return Place(code, f"{name}, {state}", frozenset([state]), names)


def metro(code: str, title: str, states: Collection[str]) -> Place:
    """Describe a metro area, given a title like "Portland-Vancouver-Hillsboro, OR-WA"."""
    cities = re.split("[-/]+", title.rpartition(",")[0])
    # The first city can have a hyphen of its own, like Winston-Salem, so every leading part of the title is a name.
    names = accumulate(_name_key(city) for city in cities)
    # People say Boise and Honolulu, not Boise City and Urban Honolulu.
    everyday_name = cities[0].removesuffix(" City").removesuffix(" Town").removeprefix("Urban ")
    other_names = [_name_key(city) for city in [*cities[1:], everyday_name]]
    return Place(code, title, frozenset(states), frozenset(names), frozenset(other_names))


@dataclass(frozen=True)
class Gazetteer:
    """Every county, or every metro area, for looking up what a user typed."""

    kind: str  # what messages call a place
    places: Sequence[Place]

    def _find_all(self, value: object) -> list[Place]:
        """Return every place in the nation that a code, a name, or a name with its state could mean."""
        text = str(value).strip()
        if text.isdigit():
            return [place for place in self.places if place.code == text.zfill(5)]
        name, states = _name_and_states(text)
        candidates = [place for place in self.places if states <= place.states]
        if found := [place for place in candidates if name in place.names]:
            return found
        return [place for place in candidates if name in place.other_names]

    def find_in(self, value: object, default_states: Collection[str]) -> list[Place]:
        """Return the places that a value could mean. A name without a state is looked for in any `default_states`."""
        return _in_states(self._find_all(value), _states_to_search(value, default_states))

    def find_one(self, value: object, default_states: Collection[str]) -> Place:
        """Return the one place that `find_in` finds, or raise an error that says what to type instead."""
        found = self.find_in(value, default_states)
        if len(found) == 1:
            return found[0]

        name, _ = _name_and_states(str(value))
        states = _states_to_search(value, default_states)
        shown = clipped(repr(value))
        if found:
            raise UsageError(f"The {self.kind} {shown} is ambiguous. Give one of these:\n{_choices(found)}")
        if elsewhere := self._find_all(name):
            where = ", ".join(sorted(states))
            raise UsageError(f"There is no {self.kind} {shown} in {where}. Elsewhere:\n{_choices(elsewhere)}")
        raise UsageError(f"Unknown {self.kind} {shown}. {self._advice(name, states)}")

    def _advice(self, name: str, states: frozenset[str]) -> str:
        candidates = _in_states(self.places, states)
        known_names = {each for place in candidates for each in place.names}
        labels = []
        for similar in difflib.get_close_matches(clipped(name), known_names):
            labels += [place.label for place in candidates if similar in place.names]
        if labels:
            distinct = list(dict.fromkeys(labels))
            return f"Did you mean {' or '.join(distinct[:5])}?"
        if 0 < len(candidates) <= MOST_CHOICES_LISTED:
            return f"Give one of these:\n{_choices(candidates)}"
        example = candidates[0] if candidates else self.places[0]
        return f"Give one name or code at a time, like {example.label!r}."


def _states_to_search(value: object, default_states: Collection[str]) -> frozenset[str]:
    """Return the states that a value names, or else the defaults. A code needs no state."""
    name, typed_states = _name_and_states(str(value))
    return typed_states if typed_states or name.isdigit() else frozenset(default_states)


def _in_states(places: Sequence[Place], states: frozenset[str]) -> list[Place]:
    """Keep the places that are at least partly in these states. With no states, keep every place."""
    return [place for place in places if not states or place.states & states]


def _choices(places: Sequence[Place]) -> str:
    """List places on several lines, because an error clips a long line."""
    labels = [f'"{place.label}"' for place in places]
    starts = range(0, len(labels), CHOICES_PER_LINE)
    return "\n".join("  " + "  ".join(labels[start : start + CHOICES_PER_LINE]) for start in starts)


def _name_and_states(text: str) -> tuple[str, frozenset[str]]:
    """Split a place into its name's key and any states after the last comma: PA, Pennsylvania or KY-IN."""
    name, comma, rest = text.rpartition(",")
    codes = [state_code(each) for each in rest.split("-")]
    if comma and all(codes):
        return _name_key(name), frozenset(filter(None, codes))
    return _name_key(text), frozenset()


def _name_key(name: str) -> str:
    """Return the same key for Doña Ana and DONA ANA, St. Mary's and Saint Marys, or De Kalb and DeKalb."""
    words = re.findall("[A-Z0-9]+", _without_accents(name).upper())
    return "".join(ABBREVIATIONS.get(word, word) for word in words)


def _without_accents(text: str) -> str:
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))
