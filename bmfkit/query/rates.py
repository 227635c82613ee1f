"""Adding populations to a count, and rates per 10,000 people."""

from collections.abc import Sequence

import polars as pl

from bmfkit.core.errors import cite, warn
from bmfkit.core.wording import listed
from bmfkit.query import geography
from bmfkit.query.coverage import Coverage
from bmfkit.query.fields import added_name
from bmfkit.query.geography import POPULATION_YEAR

#: The groupings that have a population, and the matching column of the population table.
POPULATION_KEYS = {
    "state": "state",
    "org_addr_state": "state",
    "county": "county_name",
    "county_name": "county_name",
    "county_fips": "county_fips",
    "metro": "cbsa_name",
    "cbsa_name": "cbsa_name",
    "cbsa_code": "cbsa_code",
}
#: There are no population figures for cities or ZIP codes, so a count that is grouped or filtered by these has no rate.
WITHOUT_POPULATION = {"city", "zip", "latitude", "longitude", "org_addr_city", "org_addr_zip", "org_addr_zip5"}
#: A release that is more than this many years from the population estimates gets no rate.
MOST_YEARS_APART = 3
#: The working column that counts the organizations in places whose people are counted.
IN_POPULATION = "_in_population"


def _place_keys(coverage: Coverage) -> dict[str, str]:
    return {name: POPULATION_KEYS[name] for name in coverage.keys if name in POPULATION_KEYS}


def _has_rates(coverage: Coverage) -> bool:
    """Say whether the count is by a place that has a population, or else is not split into groups at all."""
    if not WITHOUT_POPULATION.isdisjoint([*coverage.keys, *coverage.filters]):
        return False
    return bool(_place_keys(coverage)) or set(coverage.keys) <= {"vintage"}


def _counties(coverage: Coverage) -> pl.DataFrame:
    return geography.populations_in(coverage.areas, coverage.filters.get("county"), coverage.filters.get("metro"))


def is_in_population(coverage: Coverage) -> pl.Expr:
    """Say whether a row counts toward a rate. Foreign rows, and stray rows from other states, do not."""
    if not _has_rates(coverage) or _place_keys(coverage) or {"county", "metro"} & set(coverage.filters):
        return pl.lit(True)
    return pl.col("org_addr_state").is_in(_counties(coverage)["state"].unique().implode())


def with_empty_places(counts: pl.DataFrame, coverage: Coverage, zeros: Sequence[str]) -> pl.DataFrame:
    """Add the places with no organizations to a count by place alone, or a ranking would lack its lowest places."""
    keys = _place_keys(coverage)
    if not keys or len(keys) < len(coverage.keys) or not _has_rates(coverage):
        return counts
    places = _counties(coverage).filter("has_zip").select(**keys).drop_nulls().unique()
    empty = places.join(counts, list(keys), "anti")
    return pl.concat([counts, empty], how="diagonal").with_columns(pl.col(zeros).fill_null(0))


def with_rates(counts: pl.DataFrame, coverage: Coverage) -> pl.DataFrame:
    """Add `population` and `per_10000`. Only people in the covered states and the filtered places are counted."""
    if not _has_rates(coverage):
        return counts.drop(IN_POPULATION)
    keys = _place_keys(coverage)
    counties = _counties(coverage)
    if keys:
        populations = counties.select("population", **keys).group_by(list(keys)).sum()
        counts = counts.join(populations, list(keys), "left")
    else:
        counts = counts.with_columns(population=pl.lit(counties["population"].sum() or None, pl.Int64))
    population = pl.when(_is_near_estimates(coverage), pl.col("count").is_not_null()).then("population")
    rate = (pl.col(IN_POPULATION) * 10_000 / population).round(1)
    counts = counts.with_columns(population=population, per_10000=rate).drop(IN_POPULATION)

    metro_keys = [name for name, column in keys.items() if column == "cbsa_name"]
    return _mark_partial_metros(counts, metro_keys[0], coverage.areas) if metro_keys else counts


def _is_near_estimates(coverage: Coverage) -> pl.Expr:
    """Say whether a row's release is close enough to the year of the populations, and tell the user if one is not."""
    manifests = coverage.manifests
    distant = [each.vintage for each in manifests if abs(int(each.release[:4]) - POPULATION_YEAR) > MOST_YEARS_APART]
    if len(distant) < len(manifests):
        cite(f"Populations are the Census Bureau's estimates for {POPULATION_YEAR}.")
    if distant:
        # Someone who counts by place expects a rate. In any other count the rate is an extra, so a note is enough.
        tell = warn if _place_keys(coverage) else cite
        tell(
            f"There is no rate for {listed(distant, most=3)}. The populations are for {POPULATION_YEAR}, which is "
            f"more than {MOST_YEARS_APART} years from the release."
        )
    return ~pl.col("vintage").is_in(distant) if coverage.is_trend else pl.lit(not distant)


def _mark_partial_metros(counts: pl.DataFrame, metro_key: str, states: Sequence[str]) -> pl.DataFrame:
    """Add `is_partial`, which is true for a metro area that extends outside `states`."""
    extending = geography.populations().filter(~pl.col("state").is_in(states))["cbsa_name"].drop_nulls()
    is_partial = added_name("is_partial", counts.columns)
    counts = counts.with_columns(pl.col(metro_key).is_in(extending.implode()).alias(is_partial))
    undercounted = counts.filter(is_partial, pl.col("count") > 0, pl.col("population") > 0)
    if metros := sorted(set(undercounted[metro_key])):
        warn(f"The metro areas marked {is_partial} are counted without their other states: {listed(metros, most=3)}.")
    return counts
