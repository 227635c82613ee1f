"""Finding the states of the places that the filters name, and checking that the vintages cover those places."""

import difflib
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from bmfkit.core.errors import NotFoundError, warn
from bmfkit.core.wording import listed
from bmfkit.query import geography, values
from bmfkit.query.place_names import in_city, parse_cities
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.scope import ELSEWHERE, STRAY_SHARE, areas_of


class NamedPlace(NamedTuple):
    """A place in the filters."""

    filter: str  # the filter that names the place
    label: str
    states: Sequence[str]  # a metro area or a ZIP prefix can span several


def named_places(filters: Mapping[str, Any], default_states: Collection[str] = ()) -> list[NamedPlace]:
    """Return each place in the filters whose states are known.

    A county or metro area without a state is looked for in `default_states`, or else in the nation. A name that could
    mean several places is skipped, and so is a city without a state.
    """
    places = [NamedPlace("state", state, [state]) for state in values.state_codes(filters.get("state"))]
    for name in ("county", "metro"):
        found = geography.unambiguous_places(name, filters.get(name), default_states)
        places += [NamedPlace(name, place.label, sorted(place.states)) for place in found]
    places += [NamedPlace("city", city, [state]) for city, state in parse_cities(filters.get("city")) if state]
    if states := geography.states_of_zips(values.zip_prefixes(filters.get("zip"))):
        places.append(NamedPlace("zip", "the ZIP codes", states))
    if values.booleans(filters.get("foreign")) == [True]:
        places.append(NamedPlace("foreign", "foreign addresses", [ELSEWHERE]))
    return places


def areas_asked(filters: Mapping[str, Any]) -> list[str]:
    """Return the areas that the filters name, so that a vintage which covers those areas can be chosen."""
    states = values.state_codes(filters.get("state"))
    return areas_of(states or [state for place in named_places(filters) for state in place.states])


def _describe_coverage(areas: Sequence[str], manifests: Sequence[Manifest]) -> str:
    if len(manifests) == 1:
        return f"Vintage {manifests[0].vintage} covers {manifests[0].scope}"
    return f"The vintages cover {listed(areas)}"


def check_coverage(filters: Mapping[str, Any], areas: Sequence[str], manifests: Sequence[Manifest]) -> None:
    """Raise an error for a place that the vintages do not cover, and warn of a place that they cover in part."""
    coverage = _describe_coverage(areas, manifests)
    areas_with_rows = {area for manifest in manifests for area in manifest.rows_by_area}

    for place in named_places(filters, values.state_codes(filters.get("state")) or areas):
        outside = [state for state, area in zip(place.states, areas_of(place.states), strict=True) if area not in areas]
        if not outside:
            continue
        missing = place.label if place.filter == "foreign" else listed(outside)
        if len(outside) < len(place.states):
            warn(f"{coverage}, so the part of {place.label} that is in {missing} is left out.")
        elif place.filter in ("metro", "zip") or areas_with_rows.isdisjoint(areas_of(outside)):
            raise NotFoundError(f"{coverage}, not {missing}. To add it, run `bmfkit run` on a source that includes it.")
        else:
            warn(f"{coverage}, not {missing}. The result has only stray rows from there, so it is not a full count.")


def warn_of_unclear_cities(
    table: pl.LazyFrame, filters: Mapping[str, Any], areas: Sequence[str], manifests: Sequence[Manifest]
) -> None:
    """Warn of a city that matches no row, only stray rows, or cities in several states."""
    cities = parse_cities(filters.get("city"))
    if not cities:
        return
    known = table.group_by("org_addr_city", "org_addr_state").len().drop_nulls("org_addr_city").collect()
    uncovered = "" if any(each.scope.national for each in manifests) else f" {_describe_coverage(areas, manifests)}."
    is_narrowed = any(name in filters for name in ("state", "county", "metro", "zip", "ein"))
    for city, state in cities:
        by_state = known.filter(in_city(city, state)).group_by("org_addr_state").agg(pl.sum("len"))
        if by_state.is_empty():
            full_name = f"{city}, {state}" if state else city
            nearest = difflib.get_close_matches(city.upper(), set(known["org_addr_city"]))
            suggestion = f" Did you mean {' or '.join(nearest)}?" if nearest else ""
            warn(f"No organization is in a city called {full_name!r}.{suggestion}{uncovered}")
            continue
        # A state with 1% or less of the city's rows is probably a filing error.
        by_state = by_state.filter(pl.col("len") > STRAY_SHARE * pl.sum("len"))
        states = by_state.sort("len", "org_addr_state", descending=[True, False])["org_addr_state"].drop_nulls()
        if not state and not is_narrowed and len(states) and set(areas_of(states)).isdisjoint(areas):
            warn(f"{city} is in {listed(states)}, which is not covered. The result has only stray rows from there.")
        elif len(states) > 1 and not is_narrowed:
            advice = f"To choose one, write '{city}, {states[0]}'."
            warn(f"This includes every {city}, mostly in {listed(states, most=5)}. {advice}")
