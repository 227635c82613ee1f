"""Write lookups/places/ from a folder of HUD, Census and GeoNames tables. lookups/README.md names them.

If IRS files are also given, write lookups/city_name.csv from the spellings in them.
"""

import argparse
from pathlib import Path

import polars as pl
from short_cities import city_names, filed_cities

LOOKUPS = Path(__file__).parent.parent / "lookups"
#: The Census Bureau publishes no population estimates for these territories.
WITHOUT_ESTIMATES = ["AS", "GU", "MP", "VI"]
# No source gives American Samoa's one ZIP a county. Its post office, Pago Pago, is in the Eastern District.
COUNTY_OVERRIDES = {"96799": "60010"}


def read(codes: Path, name: str) -> pl.DataFrame:
    return pl.read_csv(codes / f"{name}.csv", infer_schema=False)


def as_filed(name: str) -> pl.Expr:
    """Write a column of names as the IRS does: in capitals, without accents or punctuation."""
    plain = pl.col(name).str.normalize("NFKD").str.to_uppercase().str.replace_all(r"[\p{M}.]", "")
    return plain.str.replace_all("[^A-Z0-9]+", " ").str.strip_chars()


def counties(codes: Path) -> pl.DataFrame:
    """Return the current counties, and Connecticut's former counties."""
    # The file of metro areas has the accents that the file of counties lacks.
    metros = read(codes, "county_cbsa").select("county_fips", "cbsa_code", official="county_name")
    table = read(codes, "county").join(metros, "county_fips", "left")
    table = table.join(read(codes, "county_population"), "county_fips", "left")
    is_current = pl.col("population").is_not_null() | pl.col("state").is_in(WITHOUT_ESTIMATES)
    name = pl.coalesce("official", "county_name")
    is_region = is_current & (pl.col("state") == "CT")
    name = pl.when(is_region).then(name.str.strip_suffix(" Planning Region") + " Planning Region").otherwise(name)
    return table.filter(is_current | (pl.col("state") == "CT")).select(
        "county_fips", name.alias("county_name"), "state", "cbsa_code", "population", is_former=~is_current
    )


def zips(codes: Path, county: pl.DataFrame) -> pl.DataFrame:
    """Return each ZIP with the county that has most of its addresses, according to HUD.

    If HUD has no county for a ZIP, use that of GeoNames, then that of its city, then that of the nearest ZIP.
    """
    hud = read(codes, "zip_county").sort(pl.col("tot_ratio").cast(pl.Float64), descending=True, maintain_order=True)
    hud = hud.unique("zip", keep="first").select("zip", "county_fips", "usps_city", "usps_state")
    states = read(codes, "usps_state").select("state_fips", state="code")
    geonames = read(codes, "zip_place").unique("zip", keep="first").join(states, "state", "left")
    table = hud.join(geonames, "zip", "full", coalesce=True).with_columns(
        city=pl.coalesce(as_filed("usps_city"), as_filed("place")),
        state=pl.coalesce("usps_state", "state"),
        geonames_fips=pl.col("state_fips") + pl.col("county_code"),
    )

    def if_known(name: str, *, is_former: bool) -> pl.Expr:
        return pl.when(pl.col(name).is_in(county.filter(is_former=is_former)["county_fips"].implode())).then(name)

    table = table.with_columns(
        county_fips=pl.coalesce(if_known("county_fips", is_former=False), if_known("geonames_fips", is_former=False)),
        former_county_fips=if_known("geonames_fips", is_former=True),
    )
    county_columns = pl.col("county_fips", "former_county_fips")
    most_common_in_city = county_columns.drop_nulls().mode().min().over("state", "city")
    table = table.with_columns(county_columns.fill_null(most_common_in_city))
    # Drop military ZIPs, which have no location.
    table = table.filter(pl.col("state").is_in(states.drop_nulls()["state"].implode()))
    table = table.with_columns(
        county_fips=pl.col("zip").replace_strict(COUNTY_OVERRIDES, default=pl.col("county_fips"))
    )
    table = table.update(nearest_counties(table), on="zip")
    return table.select("zip", "city", "state", county_columns, "latitude", "longitude")


def nearest_counties(table: pl.DataFrame) -> pl.DataFrame:
    """Give each ZIP that has no county the nearest ZIP's county. For Connecticut, GeoNames has only former counties."""
    points = table.select("zip", "state", "county_fips", pl.col("latitude", "longitude").cast(pl.Float64))
    pairs = points.filter(pl.col("county_fips").is_null()).join(points.drop_nulls(), "state", suffix="_near")
    distance = sum((pl.col(name) - pl.col(f"{name}_near")) ** 2 for name in ("latitude", "longitude"))
    nearest = pairs.drop_nulls("latitude").sort(distance, "zip_near").unique("zip", keep="first")
    return nearest.select("zip", county_fips="county_fips_near")


def postal_names(codes: Path) -> pl.DataFrame:
    hud = read(codes, "zip_county").select("zip", state="usps_state", city=as_filed("usps_city"))
    geonames = read(codes, "zip_place").select("zip", "state", city=as_filed("place"))
    return pl.concat([hud, geonames]).drop_nulls().unique()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("codes", type=Path, help="the folder of source tables")
    parser.add_argument("files", type=Path, nargs="*", help="BMF files (.csv) and copies of Publication 78 (.txt)")
    arguments = parser.parse_args()
    county = counties(arguments.codes)
    tables = {
        "places/county": county,
        "places/cbsa": read(arguments.codes, "county_cbsa").select("cbsa_code", cbsa_name="cbsa_title").unique(),
        "places/zip": zips(arguments.codes, county),
    }
    if arguments.files:
        filed = pl.concat(map(filed_cities, arguments.files))
        tables["city_name"] = city_names(filed, postal_names(arguments.codes))
    (LOOKUPS / "places").mkdir(exist_ok=True)
    for name, table in tables.items():
        table.sort(pl.nth(0)).write_csv(LOOKUPS / f"{name}.csv")
        print(f"{name}: {table.height:,} rows")


if __name__ == "__main__":
    main()
