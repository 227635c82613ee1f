"""Counties and coordinates, by ZIP. They need the extra `geo`."""

import re
from collections.abc import Sequence
from functools import cache

import polars as pl

from bmfkit.errors import UsageError, unknown
from bmfkit.transforms.numbers import restored
from bmfkit.transforms.recipe import Frame

ADDED = ("county_name", "county_fips", "latitude", "longitude")
COUNTY_WORDS = re.compile(
    r" (county|parish|borough|census area|city and borough|municipality|municipio)$", re.IGNORECASE
)


@cache
def places() -> pl.DataFrame:
    try:
        import addfips
        import zipcodes
    except ImportError as error:
        raise UsageError("Counties and coordinates need the extra geo: pip install 'bmfkit[geo]'.") from error

    fips = cache(addfips.AddFIPS().get_county_fips)
    rows = [
        (
            place["zip_code"], place["state"], place["county"] or None,
            fips(place["county"], place["state"]) if place["county"] else None,
            float(place["lat"] or 0), float(place["long"] or 0),
        )
        for place in zipcodes.list_all()
    ]  # fmt: skip
    table = pl.DataFrame(rows, ["zip", "state", *ADDED], orient="row", infer_schema_length=None).unique(
        "zip", keep="first"
    )
    return table.with_columns(
        pl.when(pl.col("latitude") != 0).then(pl.col("latitude", "longitude"))
    )  # 0, 0 is "unknown"


def add_geography(frame: Frame, on: str = "org_addr_zip5") -> Frame:
    """Add county_name, county_fips, and the latitude and longitude of the ZIP's centre.

    All are by ZIP: one that spans counties gets its main county. Connecticut gets its old counties, not the planning
    regions that replaced them in 2022.
    """
    names = frame.collect_schema().names()
    if on not in names:
        raise UsageError(f"The frame has no column {on}. Name its ZIP column with on=.")
    if taken := [name for name in ADDED if name in names]:
        raise UsageError(f"The frame already has {', '.join(taken)}. Drop or rename that first.")
    keyed = frame.lazy().with_columns(_zip=restored("ZIP", pl.col(on)).str.extract("^([0-9]{5})(?:-[0-9]{4})?$"))
    table = keyed.join(places().lazy().select(*ADDED, _zip="zip"), on="_zip", how="left", maintain_order="left").drop(
        "_zip"
    )
    return table if isinstance(frame, pl.LazyFrame) else table.collect()


def zips_of_counties(counties: Sequence[object], states: Sequence[str]) -> list[str]:
    """A county is a FIPS code, or a name, with its state after a comma unless only one of `states` has it."""
    known = places().drop_nulls("county_name")
    every = known.select("county_name", "state", "county_fips").unique().sort("state", "county_name").rows()
    zips: list[str] = []
    for county in map(str, counties):
        name, _, state = (part.strip() for part in county.partition(","))
        within = [row for row in every if row[1] in ([state.upper()] if state else states)]
        if name.isdigit():
            fits = [row for row in every if row[2] == name.zfill(5)]
        else:
            fits = [row for row in within if _plain(name) in (_plain(row[0]), COUNTY_WORDS.sub("", _plain(row[0])))]
        if not fits:
            raise unknown("county", county, [COUNTY_WORDS.sub("", row[0]) for row in within])
        if len(found_in := sorted({row[1] for row in fits})) > 1:
            raise UsageError(f"{', '.join(found_in)} each have a {name}. Add the state, as in '{name}, {found_in[0]}'.")
        is_it = pl.col("county_name").is_in([row[0] for row in fits]) | pl.col("county_fips").is_in(
            [row[2] for row in fits if row[2]]
        )
        zips += known.filter(is_it, state=found_in[0])["zip"].to_list()
    return zips


def _plain(name: str) -> str:
    return re.sub("^saint ", "st ", re.sub("[.']", "", name.lower()))
