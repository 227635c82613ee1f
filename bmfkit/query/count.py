"""Counts and totals by group, with what they rest on."""

import datetime as dt
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Unpack

import polars as pl

from bmfkit.core.errors import cite, warn
from bmfkit.core.files import PathLike
from bmfkit.core.wording import listed
from bmfkit.query import geography
from bmfkit.query.fields import AMOUNTS, FIELDS, groupings, ranked
from bmfkit.query.filter_spec import Filters, takes_filters
from bmfkit.query.filters import state_codes
from bmfkit.query.load import choose_vintage, filtered
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import Workspace

COUNTS = ["count", *(f"with_{name}" for name in AMOUNTS)]
#: A total is null where fewer than one in this many of those that report any amount give that one.
LEAST_ONE_IN = 10
#: The groupings that have a population, and what the table of people calls each.
PEOPLED = {"org_addr_state": "state", "county": "county_name", "metro": "cbsa_name"} | {
    name: name for name in ("state", "county_fips", "county_name", "cbsa_code", "cbsa_name")
}
#: These cut a place into parts whose population is not known.
FINER = ("city", "zip", "latitude", "longitude", "org_addr_city", "org_addr_zip", "org_addr_zip5")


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
    """Organizations and their total assets, income and revenue, by filter names or columns, largest group first.

    Nulls are a group of their own. `with_assets`, `with_income` and `with_revenue` count those that report the amount,
    which three zeros do not. A total is null where under a tenth of those that report any amount give that one. By
    state, county or metro, there are also `population` and `per_10000`, the organizations for 10,000 people, and a
    place with none has its row.

    Args:
        by: Filter names or columns. With None, one row for all.
        vintage, as_of: The month to use, or the one in force on a date. With neither, the default.
        root: The workspace.
        sort, limit: Order by any of the result's columns, and keep only the first groups.
        filters: As in `load`.
    """
    workspace = Workspace.at(root)
    manifest = choose_vintage(workspace, vintage, as_of, filters)
    table = filtered(workspace, manifest, filters)
    keys = groupings(table, by)
    rows = table.select(*keys.values(), *(FIELDS[name].alias(f"_{name}") for name in AMOUNTS))
    figures = [
        pl.len().alias("count"),
        *map(_total, AMOUNTS),
        *(_given(name).alias(f"with_{name}") for name in AMOUNTS),
    ]
    counts = (rows.group_by(list(keys)).agg(figures) if keys else rows.select(figures)).collect()
    counts = counts.cast(dict.fromkeys(COUNTS, pl.Int64))
    if set(keys) & set(PEOPLED) and not any(name in keys or filters.get(name) is not None for name in FINER):
        counts = _with_rates(counts, keys, manifest, filters)
    counts = counts.sort("count", *keys, descending=[True, *[False] * len(keys)], nulls_last=True)
    return ranked(geography.with_county_states(counts).lazy(), sort, limit, by_columns=True).collect()


def _given(name: str) -> pl.Expr:
    return pl.col(f"_{name}").count()


def _total(name: str) -> pl.Expr:
    """Private foundations give no revenue, so the few that do must not pass for all."""
    reporting = pl.any_horizontal(pl.col(f"_{each}").is_not_null() for each in AMOUNTS).sum()
    is_telling = (_given(name) > 0) & (_given(name).cast(pl.Int64) * LEAST_ONE_IN >= reporting)
    return pl.when(is_telling).then(pl.col(f"_{name}").sum()).alias(f"total_{name}")


def _with_rates(
    counts: pl.DataFrame, keys: Collection[str], manifest: Manifest, filters: Mapping[str, Any]
) -> pl.DataFrame:
    """The people are those of the same ground as the rows: only the states covered, and the places asked for."""
    covered = manifest.scope.areas
    states = [each for each in state_codes(filters.get("state")) or covered if each in covered]
    people = geography.people_in(states, filters.get("county"), filters.get("metro"))
    peopled = {name: PEOPLED[name] for name in keys if name in PEOPLED}
    known = people.group_by(pl.col(column).alias(name) for name, column in peopled.items()).agg(
        pl.sum("population"), pl.any("has_zip")
    )
    if len(peopled) == len(keys):  # or a ranking would lack its lowest
        empty = known.filter("has_zip").select(list(keys)).drop_nulls().join(counts, list(keys), "anti")
        counts = pl.concat([counts, empty], how="diagonal").with_columns(pl.col(COUNTS).fill_null(0))
    cite(f"Populations are the Census Bureau's estimates for {geography.POPULATION_YEAR}.")
    rate = (pl.col("count") * 10_000 / pl.col("population")).round(1)
    counts = counts.join(known.drop("has_zip"), list(peopled), "left").with_columns(per_10000=rate)
    metro = next((name for name, column in peopled.items() if column == "cbsa_name"), None)
    return _mark_partial(counts, metro, states) if metro else counts


def _mark_partial(counts: pl.DataFrame, metro: str, states: Sequence[str]) -> pl.DataFrame:
    outside = geography.people().filter(~pl.col("state").is_in(states))["cbsa_name"].drop_nulls()
    counts = counts.with_columns(is_partial=pl.col(metro).is_in(outside.implode()))
    cut_short = counts.filter("is_partial", pl.col("count") > 0, pl.col("population") > 0)
    if cut := sorted(set(cut_short[metro])):
        warn(f"The metro areas marked is_partial are counted without their other states: {listed(cut, most=3)}.")
    return counts
