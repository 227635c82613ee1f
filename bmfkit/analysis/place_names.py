"""Which county or metro area a typed name means."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from bmfkit.errors import UsageError
from bmfkit.lookups import bundled
from bmfkit.wording import clipped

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
