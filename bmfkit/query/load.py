"""A built vintage, filtered."""

import datetime as dt
import difflib
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import polars as pl

from bmfkit.core.arguments import as_list
from bmfkit.core.errors import NotFoundError, warn
from bmfkit.core.files import PathLike
from bmfkit.core.wording import counted, listed
from bmfkit.query import geography
from bmfkit.query.fields import ranked, select
from bmfkit.query.filter_spec import Filters, takes_filters
from bmfkit.query.filters import blind_spots, conditions, parse_eins, state_codes
from bmfkit.query.place_names import cities_asked, in_city, states_of_cities
from bmfkit.workspace import catalog
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import Workspace
from bmfkit.workspace.scope import areas_of

#: What lists of organizations show unless told otherwise.
BRIEF = [
    "ein",
    "org_name_display",
    "dba_name",
    "org_addr_city",
    "org_addr_state",
    "org_kind",
    "ntee_code_clean",
    "revenue_amount",
]


@takes_filters
def scan(
    vintage: str | None = None,
    *,
    root: PathLike | None = None,
    as_of: str | dt.date | None = None,
    columns: str | Sequence[str] | None = None,
    sort: str | Sequence[str] | None = None,
    limit: int | None = None,
    **filters: Unpack[Filters],
) -> pl.LazyFrame:
    """Like `load`, but a LazyFrame.

    Args:
        vintage, root, as_of, columns, sort, limit, filters: As in `load`.
    """
    workspace = Workspace.at(root)
    return select(
        ranked(filtered(workspace, choose_vintage(workspace, vintage, as_of, filters), filters), sort, limit), columns
    )


@takes_filters
def load(
    vintage: str | None = None,
    *,
    root: PathLike | None = None,
    as_of: str | dt.date | None = None,
    columns: str | Sequence[str] | None = None,
    sort: str | Sequence[str] | None = None,
    limit: int | None = None,
    **filters: Unpack[Filters],
) -> pl.DataFrame:
    """The processed table of a vintage.

    The 20 largest hospitals are `load(subsector="HOS", sort="revenue", limit=20)`.

    Args:
        vintage: Like "2026-04". With None, the newest that passed.
        root: The workspace. With None, $BMFKIT_ROOT or the current folder.
        as_of: Use the vintage that was in force on this date instead.
        columns: With None, all. They may also be county_name, county_fips, cbsa_code, cbsa_name, latitude and
            longitude.
        sort: Filter names or columns. Amounts come largest first, unless a + or - before the name chooses.
        limit: Keep only the first rows.
        filters: Each takes one value or several, in any letter case: state, city, county, metro, zip (or a prefix),
            foreign, ein, kind, subsection, foundation, ntee (or a prefix), subsector, group, ruling_year and tax_year.
            min_ and max_ go before assets, income, revenue, ruling_year and tax_year. A filter warns how many rows lack
            the value that it needs.
    """
    return scan(vintage, root=root, as_of=as_of, columns=columns, sort=sort, limit=limit, **filters).collect()


def choose_vintage(
    workspace: Workspace, vintage: str | None, as_of: str | dt.date | None, filters: Mapping[str, Any]
) -> Manifest:
    return catalog.select_vintage(workspace, vintage, as_of, areas_asked(filters))


def areas_asked(filters: Mapping[str, Any]) -> list[str]:
    in_places = [*_states_of_places(filters), *geography.states_of_metros(filters.get("metro"))]
    return areas_of(state_codes(filters.get("state")) or in_places)


def _states_of_places(filters: Mapping[str, Any]) -> list[str]:
    return [*geography.states_of_counties(filters.get("county")), *states_of_cities(filters.get("city"))]


def filtered(workspace: Workspace, manifest: Manifest, filters: Mapping[str, Any]) -> pl.LazyFrame:
    table = catalog.scan_processed(workspace, manifest)
    found = checked_conditions(table, filters, manifest)
    if len(eins := as_list(filters.get("ein"), split=True)) > 1:
        listed_eins = table.filter(found["ein"]).select("ein").collect().to_series()
        if absent := sorted(set(parse_eins(eins)).difference(listed_eins)):
            missed = f"{counted(len(absent), 'EIN is', 'EINs are')} not in {manifest.vintage}"
            warn(f"{missed}: {listed(absent, most=5)}.{scope_note(manifest)}")
    return table.filter(True, *found.values())


def checked_conditions(table: pl.LazyFrame, filters: Mapping[str, Any], *manifests: Manifest) -> dict[str, pl.Expr]:
    """The filters' conditions, having said where this table of these vintages cannot give the whole answer."""
    areas = sorted({area for manifest in manifests for area in manifest.scope.areas})
    found = conditions(filters, areas)
    if found:
        _check_places(filters, areas, manifests)
        _check_cities(table, filters)
        _count_unjudged(table, found, blind_spots(filters), manifests)
    return found


def _check_places(filters: Mapping[str, Any], areas: Sequence[str], manifests: Sequence[Manifest]) -> None:
    last = manifests[-1]
    covers = (
        f"Vintage {last.vintage} covers {last.scope}" if len(manifests) == 1 else f"The vintages cover {listed(areas)}"
    )
    for state in [*state_codes(filters.get("state")), *_states_of_places(filters)]:
        (area,) = areas_of([state])
        if area not in areas:
            if not any(area in manifest.rows_by_area for manifest in manifests):
                raise NotFoundError(f"{covers}, not {state}. Build one that does, with `bmfkit run`.")
            warn(f"{covers}, not {state}. It has only a few stray rows from there.")
    for metro in as_list(filters.get("metro")):
        spanned = geography.states_of_metros(metro)
        if outside := [state for state in spanned if state not in areas]:
            if outside == spanned:
                raise NotFoundError(f"{covers}, not {listed(outside)}. Build one that does, with `bmfkit run`.")
            warn(f"{covers}, so the part of {metro} that is in {listed(outside)} is left out.")


def _check_cities(table: pl.LazyFrame, filters: Mapping[str, Any]) -> None:
    if not (asked := cities_asked(filters.get("city"))):
        return
    known = table.group_by("org_addr_city", "org_addr_state").len().drop_nulls("org_addr_city").collect()
    is_placed = any(filters.get(name) is not None for name in ("state", "county", "metro", "zip", "ein"))
    for city, state in asked:
        rows = known.filter(in_city(city, state)).group_by("org_addr_state").agg(pl.sum("len"))
        rows = rows.filter(pl.col("len") * 100 > pl.sum("len")).sort("len", "org_addr_state", descending=[True, False])
        if rows.is_empty():
            nearest = " or ".join(difflib.get_close_matches(city.upper(), set(known["org_addr_city"])))
            called = f"{city}, {state}" if state else city
            warn(f"No organization is in a city called {called!r}.{f' Did you mean {nearest}?' if nearest else ''}")
        elif len(states := rows["org_addr_state"].drop_nulls()) > 1 and not is_placed:
            warn(f"This takes every {city}, in {listed(states, most=5)}. For one, write '{city}, {states[0]}'.")


def _count_unjudged(
    table: pl.LazyFrame,
    found: Mapping[str, pl.Expr],
    blind: Mapping[str, tuple[str, pl.Expr]],
    manifests: Sequence[Manifest],
) -> None:
    """Those rows count that no filter rules out, and that some filter cannot let in."""
    if not blind:
        return
    passes = {name: condition.fill_null(False) for name, condition in found.items()}
    may_pass = [passes[name] | blind[name][1] if name in blind else passes[name] for name in found]
    lacking = {what: lacks & ~passes[name] for name, (what, lacks) in blind.items()}
    counts = table.filter(*may_pass).select(lacks.sum().alias(what) for what, lacks in lacking.items()).collect()
    where = f" of {manifests[0].vintage}" if len(manifests) == 1 else ""
    for what, count in counts.row(0, named=True).items():
        if count:
            warn(f"Left out {counted(count, 'row')}{where} that could not be judged, having no {what}.")


def scope_note(manifest: Manifest) -> str:
    """To follow a message that something was not found."""
    return "" if manifest.scope.national else f" That vintage covers only {manifest.scope}."
