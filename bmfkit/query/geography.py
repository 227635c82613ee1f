"""Counties, metro areas, coordinates and populations. A row is placed by its ZIP, or else by its city."""

from collections.abc import Collection, Sequence
from functools import cache
from typing import Any

import polars as pl

from bmfkit.core.arguments import as_list, option
from bmfkit.core.errors import UsageError, unknown_value, warn
from bmfkit.lookups import FOLDER
from bmfkit.query import place_names
from bmfkit.query.place_names import CITY, STATE, Gazetteer, Place, short_spellings, without_spaces
from bmfkit.transforms.identity.addresses import with_state
from bmfkit.transforms.numbers import restored
from bmfkit.transforms.recipe import Frame

PLACE_COLUMNS = ("county_name", "county_fips", "cbsa_code", "cbsa_name", "latitude", "longitude")
POPULATION_YEAR = 2025  # Puerto Rico's estimates are for 2023
ZIP = pl.col("org_addr_zip5")
#: The place tables' columns that are not text.
TYPES = {"latitude": pl.Float64, "longitude": pl.Float64, "population": pl.Int64, "is_former": pl.Boolean}


def add_geography(frame: Frame, on: str = "org_addr_zip5") -> Frame:
    """Add each row's county, metro area and coordinates, based on its ZIP code.

    A ZIP that spans counties gets its main county, and Connecticut gets its planning regions. In a frame from `load`, a
    row with an unknown ZIP is placed by its city and state.

    Args:
        frame: Any polars DataFrame or LazyFrame with a column of ZIP codes.
        on: The name of that column. ZIP codes can be text or numbers.

    Returns:
        The frame with county_name, county_fips, cbsa_code, cbsa_name, and the latitude and longitude of the ZIP's
        center. The added columns are null in a row that cannot be placed.

    Raises:
        UsageError: The frame has no column `on`, or already has one of the columns that would be added.

    Example:
        >>> offices = pl.DataFrame({"zip": ["82601", "03431"]})
        >>> bmfkit.add_geography(offices, on="zip").select("zip", "county_name", "cbsa_name").rows()
        [('82601', 'Natrona County', 'Casper, WY'), ('03431', 'Cheshire County', 'Keene, NH')]
    """
    columns = frame.collect_schema().names()
    if on not in columns:
        raise UsageError(f"The frame has no column {on}. Name its ZIP column with {option('on')}.")
    if taken := [name for name in PLACE_COLUMNS if name in columns]:
        raise UsageError(f"The frame already has {', '.join(taken)}. Drop or rename those columns first.")

    zip5 = pl.col("_bmfkit_zip")
    if on == "org_addr_zip5" and {"org_addr_city", "org_addr_state"} <= set(columns):
        added = [_by_address(name, zip5, CITY.cast(pl.String), STATE.cast(pl.String)) for name in PLACE_COLUMNS]
    else:
        added = [_by_zip(name, zip5) for name in PLACE_COLUMNS]
    five_digits = restored("ZIP", pl.col(on)).str.extract("^([0-9]{5})(?:-[0-9]{4})?$")
    return frame.with_columns(_bmfkit_zip=five_digits).with_columns(added).drop("_bmfkit_zip")


# Place columns


def place(name: str) -> pl.Expr:
    """Return one of PLACE_COLUMNS for a processed table. The value is null in a row that cannot be placed."""
    if name not in PLACE_COLUMNS:
        raise unknown_value("place column", name, PLACE_COLUMNS)
    return _by_address(name)


def city() -> pl.Expr:
    """Return the city spaced as its post office spells it, so that COEUR DALENE groups with COEUR D ALENE."""
    offices = _table("zip").select("city", key=without_spaces(with_state(pl.col("city"), pl.col("state"))))
    offices = offices.sort("city").unique("key", keep="first")
    return without_spaces(with_state(CITY, STATE)).replace_strict(offices["key"], offices["city"], default=CITY)


def with_county_states(groups: pl.DataFrame) -> pl.DataFrame:
    """Add each county's state to a table that is grouped by county, because county names repeat across states."""
    if "county_fips" not in groups.columns or "state" in groups.columns:
        return groups
    states = groups["county_fips"].replace_strict(_table("county")["county_fips"], _table("county")["state"])
    return groups.clone().insert_column(groups.get_column_index("county_fips") + 1, states.alias("state"))


def _by_zip(name: str, zip5: pl.Expr) -> pl.Expr:
    return zip5.replace_strict(_zips()["zip"], _zips()[name], default=None).alias(name)


def _by_address(name: str, zip5: pl.Expr = ZIP, city: pl.Expr = CITY, state: pl.Expr = STATE) -> pl.Expr:
    """Look a place column up by ZIP, then by city, and then by state if the state has only one county."""
    # A known ZIP outside any metro area must keep its null, so only a row with an unknown ZIP falls back.
    known_zips = _zips().drop_nulls(name if name in ("latitude", "longitude") else "county_fips")["zip"]
    fallback_state = pl.when(~zip5.is_in(known_zips.implode()).fill_null(False)).then(state)
    lookups = [
        _by_zip(name, zip5),
        with_state(city, fallback_state).replace_strict(_cities()["key"], _cities()[name], default=None),
    ]
    states = _states_with_one_county()
    if name in states.columns:
        lookups.append(fallback_state.replace_strict(states["state"], states[name], default=None))
    return pl.coalesce(lookups).alias(name)


# The county and metro filters


def find_counties(values: Any, states: Collection[str]) -> list[Place]:
    """Return the counties that these values mean. A name without a state is looked for in `states`."""
    return [_counties().find_one(value, states) for value in as_list(values)]


def find_metros(values: Any, states: Collection[str]) -> list[Place]:
    """Return the metro areas that these values mean. A name without a state is looked for in `states`."""
    return [_metros().find_one(value, states) for value in as_list(values)]


def in_counties(values: Any, states: Collection[str]) -> pl.Expr:
    """Return the condition for the rows in these counties. A name without a state is looked for in `states`."""
    labels = {county.code: county.label for county in find_counties(values, states)}
    former = set(_table("county").filter("is_former")["county_fips"]).intersection(labels)
    current = labels.keys() - former
    for code in sorted(current.difference(_zips()["county_fips"].unique())):
        warn(f"No ZIP lies mainly in {labels[code]}, so its organizations are counted in a neighboring county.")
    condition = pl.lit(False)
    if current:
        condition |= _has_code("county_fips", current)
    if former:  # Connecticut's counties, which planning regions have replaced
        condition |= _has_code("former_county_fips", former)
    return condition


def in_metros(values: Any, states: Collection[str]) -> pl.Expr:
    """Return the condition for the rows in these metro areas. A name without a state is looked for in `states`."""
    return _has_code("cbsa_code", [metro.code for metro in find_metros(values, states)])


def unambiguous_places(kind: str, values: Any, states: Collection[str]) -> list[Place]:
    """Return the county or metro area of each value that can mean only one. Skip the other values."""
    gazetteer = _counties if kind == "county" else _metros
    candidates = [gazetteer().find_in(value, states) for value in as_list(values)]
    return [found[0] for found in candidates if len(found) == 1]


def states_of_zips(prefixes: Sequence[str]) -> list[str]:
    """Return the states of the ZIP codes that start with any of these digits."""
    if not prefixes:
        return []
    starts = [prefix[:5] for prefix in prefixes]
    is_asked = pl.any_horizontal(pl.col("place").str.head(length).is_in(starts) for length in set(map(len, starts)))
    return sorted(set(states_of("zip").filter(is_asked)["state"]))


def states_of(column: str) -> pl.DataFrame:
    """Return each `place` with each `state` that it is in. `column` is zip, county_fips, cbsa_code or cbsa_name."""
    table = _table("zip") if column == "zip" else _table("county").join(_table("cbsa"), "cbsa_code", "left")
    return table.select("state", place=column).drop_nulls().unique()


def _has_code(column: str, codes: Collection[str]) -> pl.Expr:
    return _by_address(column).is_in(list(codes)).fill_null(False)


# Populations


def populations() -> pl.DataFrame:
    """Return each county that has a population estimate, with its state, its metro area, and whether it has a ZIP."""
    counties = _table("county").with_columns(has_zip=pl.col("county_fips").is_in(_zips()["county_fips"].implode()))
    return counties.drop_nulls("population").join(_table("cbsa"), "cbsa_code", "left")


def populations_in(states: Sequence[str], counties: Any = None, metros: Any = None) -> pl.DataFrame:
    """Return the rows of `populations` that are in these states, and in the counties and metro areas, if given.

    If one of the counties has no population, return no rows, because the total would be too low.
    """
    found = populations().filter(pl.col("state").is_in(states))
    if counties is not None:
        codes = {county.code for county in find_counties(counties, states)}
        found = found.filter(pl.col("county_fips").is_in(codes if codes <= set(found["county_fips"]) else []))
    if metros is not None:
        found = found.filter(pl.col("cbsa_code").is_in([metro.code for metro in find_metros(metros, states)]))
    return found


# The tables in lookups/places. Each is read on first use, so a query without a place reads none.


@cache
def _table(name: str) -> pl.DataFrame:
    path = FOLDER / "places" / f"{name}.csv"
    return pl.read_csv(path, infer_schema=False, schema_overrides=TYPES, glob=False)


def _with_county_and_metro(table: pl.DataFrame) -> pl.DataFrame:
    counties = _table("county").select("county_fips", "county_name", "cbsa_code")
    return table.join(counties, "county_fips", "left").join(_table("cbsa"), "cbsa_code", "left").rechunk()


@cache
def _zips() -> pl.DataFrame:
    return _with_county_and_metro(_table("zip"))


@cache
def _cities() -> pl.DataFrame:
    """Return each city with the county of most of its ZIPs, and the median of their centers."""
    zips = _table("zip").lazy().with_columns(key=with_state(pl.col("city"), pl.col("state")))
    centers = zips.group_by("key").agg(pl.col("latitude", "longitude").median().round(4))
    zip_counts = zips.drop_nulls("county_fips").group_by("key", "county_fips", "former_county_fips").len()
    main_county = zip_counts.sort("len", "county_fips", "former_county_fips", descending=True)
    main_county = main_county.unique("key", keep="first").drop("len")
    cities = centers.join(main_county, "key", "left").collect()

    # Each city is listed under both spellings. The post office can use the short one, like FT MITCHELL, and so can a
    # frame that is passed to `add_geography`.
    pairs = short_spellings().select(short="spelling", full=with_state(pl.col("city"), pl.col("state")))
    for listed, unlisted in (("short", "full"), ("full", "short")):
        aliases = pairs.select(key=unlisted, listed=listed)
        aliases = aliases.join(cities, left_on="listed", right_on="key", maintain_order="left").drop("listed")
        cities = pl.concat([cities, aliases]).unique("key", keep="first")
    return _with_county_and_metro(cities)


@cache
def _states_with_one_county() -> pl.DataFrame:
    """Return the District of Columbia and Guam, each of which is a single county."""
    return _with_county_and_metro(_table("county").filter(pl.col("state").is_unique()).select("state", "county_fips"))


@cache
def _counties() -> Gazetteer:
    rows = _table("county").select("county_fips", "county_name", "state").rows()
    return Gazetteer("county", [place_names.county(*row) for row in rows])


@cache
def _metros() -> Gazetteer:
    states = _table("county").group_by("cbsa_code").agg("state")
    rows = _table("cbsa").join(states, "cbsa_code", maintain_order="left").rows()
    return Gazetteer("metro area", [place_names.metro(*row) for row in rows])
