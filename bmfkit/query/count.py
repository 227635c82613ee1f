"""Counting organizations and totaling their amounts, by group."""

import datetime as dt
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Unpack

import polars as pl

from bmfkit.core.errors import cite, warn
from bmfkit.core.files import PathLike
from bmfkit.core.wording import listed
from bmfkit.query import geography
from bmfkit.query.fields import AMOUNTS, FIELDS, added_name, groupings, ranked
from bmfkit.query.filter_spec import Filters, takes_filters
from bmfkit.query.filters import state_codes
from bmfkit.query.load import areas_asked, filtered
from bmfkit.workspace import catalog
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import Workspace

COUNT_COLUMNS = ["count", *(f"with_{name}" for name in AMOUNTS)]
#: An amount is totaled only if at least one in this many of the organizations that report any amount report it.
LEAST_ONE_IN = 10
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


@takes_filters
def count(
    by: str | Sequence[str] | None = None,
    vintage: str | None = None,
    *,
    root: PathLike | None = None,
    as_of: str | dt.date | None = None,
    sort: str | Sequence[str] | None = None,
    limit: int | None = None,
    **filters: Unpack[Filters],
) -> pl.DataFrame:
    """Count organizations and total their assets, income and revenue, by group.

    Args:
        by: Filter names or columns to group by. Nulls form a group of their own. The default is a single row of totals.
        vintage: The month, like "2026-04". The default is the newest vintage that passed its checks.
        root: The workspace. The default is $BMFKIT_ROOT, or else the current folder.
        as_of: Use the vintage that was in force on this date, instead of naming a vintage.
        sort: Columns of the result to sort by. The default is the largest group first.
        limit: Keep only this many groups, after sorting.
        **filters: Each filter takes one value or several, as in `load`.

    Returns:
        A DataFrame with a row for each group: its `count`, `total_assets`, `total_income` and `total_revenue`.
        `with_assets`, `with_income` and `with_revenue` count the organizations that report each amount.
        A total is null if under a tenth of the organizations that report any amount
        report that amount. A count by state, county or metro also has `population` and `per_10000`, the organizations
        per 10,000 people, and includes the places that have no organizations.

    Raises:
        UsageError: A grouping, a filter or a value is unknown, or you group by an amount.
        NotFoundError: The vintage has not been built, or does not cover a state that you asked for.

    Example:
        >>> bmfkit.count("state", limit=2).select("state", "count", "total_revenue").rows()
        [('PA', 373, 2903069581), ('WA', 223, 2193016746)]
    """
    workspace = Workspace.at(root)
    manifest = catalog.select_vintage(workspace, vintage, as_of, areas_asked(filters))
    table = filtered(workspace, manifest, filters)
    keys = groupings(table, by)
    counts = _aggregate(table, keys)
    if not POPULATION_KEYS.keys().isdisjoint(keys) and WITHOUT_POPULATION.isdisjoint([*keys, *filters]):
        counts = _with_rates(counts, keys, manifest, filters)
    counts = counts.sort("count", *keys, descending=[True] + [False] * len(keys), nulls_last=True)
    counts = geography.with_county_states(counts)
    return ranked(counts.lazy(), sort, limit, stored_only=True).collect()


def _aggregate(table: pl.LazyFrame, keys: Mapping[str, pl.Expr]) -> pl.DataFrame:
    rows = table.select(*keys.values(), *(FIELDS[name].alias(f"_{name}") for name in AMOUNTS))
    amounts = {name: pl.col(f"_{name}") for name in AMOUNTS}
    with_any_amount = pl.any_horizontal(amount.is_not_null() for amount in amounts.values()).sum()

    totals = []
    with_amount = []
    for name, amount in amounts.items():
        reporting = amount.count().cast(pl.Int64)
        # Private foundations report no revenue, so the total of the few that do must not pass for the whole group's.
        is_representative = (reporting > 0) & (reporting * LEAST_ONE_IN >= with_any_amount)
        totals.append(pl.when(is_representative).then(amount.sum()).alias(f"total_{name}"))
        with_amount.append(reporting.alias(f"with_{name}"))

    figures = [pl.len().cast(pl.Int64).alias("count"), *totals, *with_amount]
    counts = rows.group_by(list(keys)).agg(figures) if keys else rows.select(figures)
    return counts.collect()


def _with_rates(
    counts: pl.DataFrame, keys: Collection[str], manifest: Manifest, filters: Mapping[str, Any]
) -> pl.DataFrame:
    """Add `population` and `per_10000`. Only people in the covered states and the filtered places are counted."""
    states = manifest.scope.areas
    if asked := state_codes(filters.get("state")):
        states = [state for state in asked if state in states]
    place_keys = {name: POPULATION_KEYS[name] for name in keys if name in POPULATION_KEYS}
    counties = geography.populations_in(states, filters.get("county"), filters.get("metro"))
    places = counties.group_by(pl.col(column).alias(name) for name, column in place_keys.items()).agg(
        pl.sum("population"), pl.any("has_zip")
    )

    if len(place_keys) == len(keys):  # add the places with no organizations, or a ranking would lack its lowest places
        empty = places.filter("has_zip").select(list(keys)).drop_nulls().join(counts, list(keys), "anti")
        counts = pl.concat([counts, empty], how="diagonal").with_columns(pl.col(COUNT_COLUMNS).fill_null(0))
    cite(f"Populations are the Census Bureau's estimates for {geography.POPULATION_YEAR}.")
    rate = (pl.col("count") * 10_000 / pl.col("population")).round(1)
    counts = counts.join(places.drop("has_zip"), list(place_keys), "left").with_columns(per_10000=rate)

    metro_keys = [name for name, column in place_keys.items() if column == "cbsa_name"]
    return _mark_partial_metros(counts, metro_keys[0], states) if metro_keys else counts


def _mark_partial_metros(counts: pl.DataFrame, metro_key: str, states: Sequence[str]) -> pl.DataFrame:
    """Add `is_partial`, which is true for a metro area that extends outside `states`."""
    extending = geography.populations().filter(~pl.col("state").is_in(states))["cbsa_name"].drop_nulls()
    is_partial = added_name("is_partial", counts.columns)
    counts = counts.with_columns(pl.col(metro_key).is_in(extending.implode()).alias(is_partial))
    undercounted = counts.filter(is_partial, pl.col("count") > 0, pl.col("population") > 0)
    if metros := sorted(set(undercounted[metro_key])):
        warn(f"The metro areas marked {is_partial} are counted without their other states: {listed(metros, most=3)}.")
    return counts
