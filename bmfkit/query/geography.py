"""Counties, metro areas, coordinates and populations. A row is placed by its ZIP, or failing that by its city."""

from collections.abc import Collection, Iterable, Sequence
from functools import cache
from typing import Any

import polars as pl

from bmfkit.core.arguments import as_list
from bmfkit.core.errors import UsageError, unknown_value, warn
from bmfkit.lookups import FOLDER
from bmfkit.query import place_names
from bmfkit.query.place_names import CITY, STATE, Areas, closed_up, short_spellings, written_out_city
from bmfkit.transforms.identity.addresses import with_state
from bmfkit.transforms.numbers import restored
from bmfkit.transforms.recipe import Frame

PLACE_COLUMNS = ("county_name", "county_fips", "cbsa_code", "cbsa_name", "latitude", "longitude")
POPULATION_YEAR = 2025  # Puerto Rico's estimates are for 2023
ZIP = pl.col("org_addr_zip5")
TYPES = {"latitude": pl.Float64, "longitude": pl.Float64, "population": pl.Int64, "is_former": pl.Boolean}


def place(name: str) -> pl.Expr:
    """One of PLACE_COLUMNS, for a processed table. Null for a row that cannot be placed."""
    if name not in PLACE_COLUMNS:
        raise unknown_value("place column", name, PLACE_COLUMNS)
    return _placed(name)


def city() -> pl.Expr:
    """One spelling for each city: written out, and spaced as its post office is."""
    offices = _table("zip").select("city", key=closed_up(with_state(pl.col("city"), pl.col("state"))))
    offices = offices.sort("city").unique("key", keep="first")
    key = closed_up(with_state(written_out_city(), STATE))
    return key.replace_strict(offices["key"], offices["city"], default=written_out_city())


def with_county_states(groups: pl.DataFrame) -> pl.DataFrame:
    """A table by county gets each one's state, since the names repeat."""
    if "county_fips" not in groups.columns or "state" in groups.columns:
        return groups
    states = groups["county_fips"].replace_strict(_table("county")["county_fips"], _table("county")["state"])
    return groups.clone().insert_column(groups.get_column_index("county_fips") + 1, states.alias("state"))


def add_geography(frame: Frame, on: str = "org_addr_zip5") -> Frame:
    """Add county_name, county_fips, cbsa_code, cbsa_name, and the latitude and longitude of the ZIP's centre.

    All are by ZIP: one that spans counties gets its main county, and Connecticut gets its planning regions. Where a
    processed row's ZIP is unknown, its city and state are used. They are null for a row that cannot be placed.

    Args:
        frame: Any polars frame with a ZIP column.
        on: That column.
    """
    names = frame.collect_schema().names()
    if on not in names:
        raise UsageError(f"The frame has no column {on}. Name its ZIP column with on=.")
    if taken := [name for name in PLACE_COLUMNS if name in names]:
        raise UsageError(f"The frame already has {', '.join(taken)}. Drop or rename that first.")
    zip5 = pl.col("_bmfkit_zip")
    has_city = on == "org_addr_zip5" and {"org_addr_city", "org_addr_state"} <= set(names)
    city, state = (each.cast(pl.String) for each in (CITY, STATE))
    added = [_placed(name, zip5, city, state) if has_city else _by_zip(name, zip5) for name in PLACE_COLUMNS]
    keyed = frame.with_columns(_bmfkit_zip=restored("ZIP", pl.col(on)).str.extract("^([0-9]{5})(?:-[0-9]{4})?$"))
    return keyed.with_columns(added).drop("_bmfkit_zip")


def in_counties(values: Any, states: Iterable[str]) -> pl.Expr:
    """True for the rows of these counties, by name or FIPS code. A name without a state is sought in `states`."""
    in_play = list(states)
    chosen = {county.code: county.label for county in (_counties().one(each, in_play) for each in as_list(values))}
    former = set(_table("county").filter("is_former")["county_fips"]).intersection(chosen)
    current = chosen.keys() - former
    for code in sorted(current.difference(_zips()["county_fips"].unique())):
        warn(f"No ZIP lies mainly in {chosen[code]}, so its organizations are counted in a neighbouring county.")
    wanted = {"county_fips": current, "former_county_fips": former}
    return pl.any_horizontal(False, *(_is_among(name, codes) for name, codes in wanted.items() if codes))


def in_metros(values: Any, states: Iterable[str]) -> pl.Expr:
    """True for the rows of these metro areas, by title, first city or CBSA code. `states` is as for counties."""
    in_play = list(states)
    return _is_among("cbsa_code", [_metros().one(each, in_play).code for each in as_list(values)])


def states_of_counties(values: Any) -> list[str]:
    """The states of the values that can mean only one county in the nation. Other values add nothing."""
    return _states_of(_counties(), values) if as_list(values) else []


def states_of_metros(values: Any) -> list[str]:
    """Every state of the values that can mean only one metro area in the nation. Other values add nothing."""
    return _states_of(_metros(), values) if as_list(values) else []


def people() -> pl.DataFrame:
    """Each county that has an estimate: its state, metro area and population, and whether it has a ZIP."""
    counties = _table("county").with_columns(has_zip=pl.col("county_fips").is_in(_zips()["county_fips"].implode()))
    return counties.drop_nulls("population").join(_table("cbsa"), "cbsa_code", "left")


def people_in(states: Sequence[str], counties: Any = None, metros: Any = None) -> pl.DataFrame:
    """Those of `people` in these states, and in any counties or metro areas that are given."""
    found = people().filter(pl.col("state").is_in(states))
    for column, areas, values in (("county_fips", _counties, counties), ("cbsa_code", _metros, metros)):
        if values is not None:
            found = found.filter(
                pl.col(column).is_in([areas().one(each, list(states)).code for each in as_list(values)])
            )
    return found


def _states_of(areas: Areas, values: Any) -> list[str]:
    fits = [areas.fitting(value) for value in as_list(values)]
    return sorted({state for found in fits if len(found) == 1 for state in found[0].states})


def _is_among(name: str, codes: Collection[str]) -> pl.Expr:
    return _placed(name).is_in(list(codes)).fill_null(False)


def _by_zip(name: str, zip5: pl.Expr) -> pl.Expr:
    return zip5.replace_strict(_zips()["zip"], _zips()[name], default=None).alias(name)


def _placed(name: str, zip5: pl.Expr = ZIP, city: pl.Expr = CITY, state: pl.Expr = STATE) -> pl.Expr:
    # A ZIP outside any metro area has its answer, though that is null. Only an unknown one falls back.
    known = _zips().drop_nulls(name if name in ("latitude", "longitude") else "county_fips")
    state = pl.when(~zip5.is_in(known["zip"].implode()).fill_null(False)).then(state)
    by_city = with_state(city, state).replace_strict(_cities()["key"], _cities()[name], default=None)
    sole = _sole_counties()
    by_state = [state.replace_strict(sole["state"], sole[name], default=None)] if name in sole.columns else []
    return pl.coalesce(_by_zip(name, zip5), by_city, *by_state).alias(name)


@cache
def _table(name: str) -> pl.DataFrame:
    path = FOLDER / "places" / f"{name}.csv"
    return pl.read_csv(path, infer_schema=False, schema_overrides=TYPES, glob=False)


def _with_areas(table: pl.DataFrame) -> pl.DataFrame:
    counties = _table("county").select("county_fips", "county_name", "cbsa_code")
    return table.join(counties, "county_fips", "left").join(_table("cbsa"), "cbsa_code", "left").rechunk()


@cache
def _zips() -> pl.DataFrame:
    return _with_areas(_table("zip"))


@cache
def _cities() -> pl.DataFrame:
    """Each city, under each spelling, with the county of most of its ZIPs and the middle of their centres."""
    zips = _table("zip").lazy().with_columns(key=with_state(pl.col("city"), pl.col("state")))
    centres = zips.group_by("key").agg(pl.col("latitude", "longitude").median().round(4))
    votes = zips.drop_nulls("county_fips").group_by("key", "county_fips", "former_county_fips").len()
    main = votes.sort("len", "county_fips", "former_county_fips", descending=True).unique("key", keep="first")
    cities = centres.join(main.drop("len"), "key", "left").collect()
    # The post office's own spelling can be the short one, like FT MITCHELL.
    pairs = short_spellings().select(short="spelling", full=with_state(pl.col("city"), pl.col("state")))
    for known, other in (("short", "full"), ("full", "short")):
        more = pairs.select(key=other, known=known).join(cities, left_on="known", right_on="key", maintain_order="left")
        cities = pl.concat([cities, more.drop("known")]).unique("key", keep="first")
    return _with_areas(cities)


@cache
def _sole_counties() -> pl.DataFrame:
    """The District of Columbia and Guam are each one county."""
    return _with_areas(_table("county").filter(pl.col("state").is_unique()).select("state", "county_fips"))


@cache
def _counties() -> Areas:
    rows = _table("county").select("county_fips", "county_name", "state").rows()
    return Areas("county", [place_names.county(*row) for row in rows])


@cache
def _metros() -> Areas:
    states = _table("county").group_by("cbsa_code").agg("state")
    rows = _table("cbsa").join(states, "cbsa_code", maintain_order="left").rows()
    return Areas("metro area", [place_names.metro(*row) for row in rows])
