"""Working out which place and which organizations a profile is about, and naming them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bmfkit.core.arguments import as_list
from bmfkit.core.wording import counted, listed
from bmfkit.lookups import bundled
from bmfkit.query import geography, values
from bmfkit.query.bands import AGES, SIZES
from bmfkit.query.place_names import parse_cities
from bmfkit.workspace import scope
from bmfkit.workspace.scope import ELSEWHERE, Scope

PLACE_FILTERS = ("state", "county", "metro", "city", "zip")
FIELD_FILTERS = ("subsector", "subsector_estimated")
KINDS = {
    "public_charity": "Public charities",
    "private_foundation": "Private foundations",
    "other_501c3": "Other 501(c)(3)s",
    "other_exempt": "Other exempt organizations",
}
BANDS = {"size": SIZES, "age": AGES}
#: The filters that take codes: the function that parses each, and the table of its labels.
CODED_FILTERS: dict[str, tuple[Callable[[Any], list[Any]], str]] = {
    "subsector": (values.subsectors, "nteev2_subsector"),
    "subsector_estimated": (values.subsectors, "nteev2_subsector"),
    "subsection": (values.subsections, "subsection_code"),
    "foundation": (values.foundations, "foundation_code"),
}
FILTER_NAMES = {
    "ein": "EIN",
    "ntee": "NTEE code",
    "subsector": "field in the IRS's file",
    "subsector_estimated": "field, as filed or estimated,",
    "foundation": "foundation status",
    "group": "group exemption",
    "income": "gross receipts",
}
MOST_NAMED = 3


@dataclass(frozen=True)
class Subject:
    """What a profile is about."""

    title: str  # like "Public charities in Utah"
    conditions: list[str]  # the filters that the title does not mention, like "revenue is at least $50,000"
    areas: list[str]  # the areas that the place lies in, or none if the filters do not tell


def subject_of(filters: Mapping[str, Any], covered: Scope) -> Subject:
    """Describe the organizations that these filters select from a vintage of this scope."""
    states = list(dict.fromkeys(values.state_codes(filters.get("state"))))
    counties = geography.find_counties(filters.get("county"), states or covered.areas)
    metros = geography.find_metros(filters.get("metro"), states or covered.areas)
    cities = parse_cities(filters.get("city"))
    if len(states) == 1:
        cities = [(city, state or states[0]) for city, state in cities]

    names = []
    if zips := [str(each) for each in as_list(filters.get("zip"), split=True)]:
        names.append(f"{'ZIP codes starting with' if min(map(len, zips)) < 5 else 'ZIP'} {_joined(zips, 'places')}")
    if cities:
        names.append(_joined([_city_name(city, state) for city, state in cities], "cities"))
    if counties:
        names.append(_joined([county.label for county in counties], "counties"))
    if metros:
        names.append(_joined([f"the {metro.label} area" for metro in metros], "metro areas"))

    named_states = {state for place in [*counties, *metros] for state in place.states}
    if all(state for _, state in cities):
        named_states |= {state for _, state in cities if state}
    counted_states = states
    if metros:  # a metro area can extend into a state that the vintage lacks
        counted_states = [state for state in states or sorted(named_states) if state in covered.areas]
    if counted_states and set(counted_states) != named_states:
        names.append(_joined([state_name(state) for state in counted_states], "states and areas"))

    kinds = list(dict.fromkeys(values.kinds(filters.get("kind"))))
    who = KINDS[kinds[0]] if len(kinds) == 1 else "Charities" if covered.only_charities else "Nonprofits"
    where = " in ".join(names) or coverage_name(covered)
    fields = {label for name in FIELD_FILTERS if name in filters for label in _labels(name, filters[name])}
    field = f": {fields.pop()}" if len(fields) == 1 else ""
    unnamed = [name for name in filters if name != "kind" or len(kinds) != 1]
    conditions = [_condition(name, filters[name]) for name in unnamed if not _is_in_title(name, filters[name])]
    if values.booleans(filters.get("foreign")) == [True]:
        return Subject(f"{who} abroad{field}", conditions, [ELSEWHERE])
    located_in = states or named_states or geography.states_of_zips(values.zip_prefixes(filters.get("zip")))
    return Subject(f"{who} in {where}{field}", conditions, sorted(set(scope.areas_of(located_in))))


def coverage_name(covered: Scope) -> str:
    """Name the ground that a vintage covers. Only a vintage with every state is called the United States."""
    if has_every_state(covered):
        return "the United States"
    if len(covered.areas) <= 2:
        return " and ".join(area_names(covered.areas))
    states = [area for area in covered.areas if area not in ("DC", "PR", ELSEWHERE)]
    if len(states) == len(covered.areas):
        return _joined(area_names(states), "states")
    return f"{counted(len(states), 'state')} and other areas"


def has_every_state(covered: Scope) -> bool:
    return covered.covers(state for state in scope.states() if state != "PR")


def area_names(areas: Sequence[str]) -> list[str]:
    """Return the names of areas in alphabetical order, with the IRS's file of all other places last."""
    names = sorted(state_name(area) for area in areas if area != ELSEWHERE)
    return [*names, "the smaller territories and other countries"] if ELSEWHERE in areas else names


def state_name(code: str) -> str:
    name = bundled("usps_state").filter(code=code)["name"].item()
    return f"the {name}" if code == "DC" else str(name)


def in_words(names: Sequence[str], conjunction: str = "and") -> str:
    """Join names as a sentence does: "a, b and c"."""
    if len(names) < 2:
        return "".join(names)
    return f"{', '.join(names[:-1])} {conjunction} {names[-1]}"


def _joined(names: Sequence[str], plural: str) -> str:
    return in_words(names) if len(names) <= MOST_NAMED else f"{len(names):,} {plural}"


def _city_name(city: str, state: str | None) -> str:
    name = city.title() if city.islower() or city.isupper() else city
    return f"{name}, {state}" if state else name


def _is_in_title(name: str, value: Any) -> bool:
    return name in PLACE_FILTERS and len(as_list(value, split=name in ("state", "zip"))) <= MOST_NAMED


def _condition(name: str, value: Any) -> str:
    field = name.removeprefix("min_").removeprefix("max_")
    words = FILTER_NAMES.get(field, field.replace("_", " "))
    if field != name:
        bound = "at least" if name.startswith("min_") else "at most"
        is_amount = isinstance(value, int) and not field.endswith("year")
        return f"{words} is {bound} {f'${value:,}' if is_amount else value}"
    if name == "foreign":
        return "address is abroad" if values.booleans(value) == [True] else "address is in the United States"
    return f"{words} is {listed(_labels(name, value), most=20)}"


def _labels(name: str, value: Any) -> list[Any]:
    """Return a filter's values as a reader knows them, such as "Hospitals" for HOS."""
    if name == "kind":
        return [KINDS[kind].lower() for kind in values.kinds(value)]
    if name in BANDS:
        return values.band_labels(name, BANDS[name], value)
    if name in CODED_FILTERS:
        parse, table = CODED_FILTERS[name]
        rows = bundled(table).select("code", "label").rows()
        labels = {int(code) if code.isdigit() else code: label for code, label in rows}
        return [labels[code] for code in parse(value)]
    return as_list(value, split=True)
