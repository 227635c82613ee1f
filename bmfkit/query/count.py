"""Counting organizations and totaling their amounts, by group."""

import datetime as dt
from collections.abc import Mapping, Sequence
from typing import Unpack

import polars as pl

from bmfkit.core.errors import cite
from bmfkit.core.files import PathLike
from bmfkit.query import geography, rates
from bmfkit.query.coverage import Coverage
from bmfkit.query.fields import (
    AMOUNTS,
    LABEL_COLUMNS,
    Source,
    added_name,
    groupings,
    lowercase,
    ranked,
    short_name,
    uses_estimate,
    with_estimate,
)
from bmfkit.query.filter_spec import Filters, takes_filters
from bmfkit.query.load import LEAST_ONE_IN, filtered, filtered_months, warn_of_rare_amounts
from bmfkit.query.named_places import areas_asked
from bmfkit.workspace import catalog
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import Workspace

TOTALS = [f"total_{name}" for name in AMOUNTS]
REPORTING = [f"with_{name}" for name in AMOUNTS]
#: The figures that are 0, and not null, for a group with no organizations.
COUNTS = ["count", *REPORTING, rates.IN_POPULATION]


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
        by: Short names or columns to group by, like "size", "age", "subsector_estimated" or "county". Group by
            "vintage" for a trend over every month. Nulls form a group of their own. The default is one row of totals.
        vintage: The month, like "2026-04", or the last month of a trend. The default is the newest vintage that passed
            its checks.
        root: The workspace. The default is $BMFKIT_ROOT, or else the current folder.
        as_of: Use the vintage that was in force on this date, instead of naming a vintage. A trend ends there.
        sort: Columns of the result to sort by. By default, sizes, ages and vintages are in ascending order, and other
            groups are largest first.
        limit: Keep only this many groups, after sorting.
        **filters: Each filter takes one value or several, as in `load`.

    Returns:
        A DataFrame with a row for each group. A code is followed by its label, such as `subsector_label`. Then come
        `count`, its `share` of all the organizations counted (in a trend, of that month's), `total_assets`,
        `total_income` and `total_revenue`. `with_assets`, `with_income` and `with_revenue` count the organizations
        that report each amount. A total is null if under a tenth of those that report any amount report that one.
        A count by state, county, metro or vintage, or with no grouping, has `population` and `per_10000`, the
        organizations per 10,000 people. A count by place or vintage has `is_covered`, which is false where the vintage
        does not cover the place.

    Raises:
        UsageError: A grouping, a filter or a value is unknown, or you group by an amount.
        NotFoundError: The vintage has not been built, or does not cover a state that you asked for.

    Example:
        >>> bmfkit.count("state", limit=2).select("state", "count", "total_revenue").rows()
        [('PA', 373, 2903069581), ('WA', 223, 2193016746)]
        >>> bmfkit.count("vintage").select("vintage", "count").rows()
        [('2026-03', 901), ('2026-04', 900)]
    """
    workspace = Workspace.at(root)
    names = lowercase(by)
    if "vintage" in names:
        manifests = _months_up_to(workspace, vintage, as_of)
        table = filtered_months(workspace, manifests, filters)
    else:
        manifests = [catalog.select_vintage(workspace, vintage, as_of, areas_asked(filters))]
        table = filtered(workspace, manifests[0], filters)
    source = Source.of(table, manifests)
    rows = with_estimate(table, names)
    keys = groupings(rows, names, *manifests)
    coverage = Coverage.of(table, manifests, list(keys), filters)
    stored_labels, looked_up_labels = _labels(source, names, keys)

    counts = _aggregate(coverage.comparable(rows), keys, stored_labels, rates.is_in_population(coverage))
    counts = rates.with_empty_places(counts, coverage, COUNTS)
    counts = coverage.marked(counts, zeros=COUNTS, figures=[*COUNTS, *TOTALS])
    counts = rates.with_rates(counts, coverage)
    share = added_name("share", keys)
    total = pl.sum("count").over("vintage") if coverage.is_trend else pl.sum("count")
    counts = counts.with_columns((pl.col("count") / total).fill_nan(None).alias(share), **looked_up_labels)
    counts = _arranged(counts, list(keys), share, manifests)

    if any(map(uses_estimate, [*names, *filters])):
        cite("Missing subsectors are estimated. Rely on the counts only: one wrong estimate can move a dollar total.")
    order = [f"-{name}" if name == share else name for name in lowercase(sort)]
    warn_of_rare_amounts(table, [name.replace("total_", "") for name in order])
    return ranked(counts.lazy(), order, limit, stored_only=True).collect()


def _months_up_to(workspace: Workspace, vintage: str | None, as_of: str | dt.date | None) -> list[Manifest]:
    """Choose the vintages of a trend, which ends at the named vintage, or on the date, or else at the newest."""
    if not vintage:
        return catalog.history(workspace, as_of)
    last = catalog.select_vintage(workspace, vintage, as_of)
    earlier = [each for each in catalog.history(workspace, last.release_date) if each.order < last.order]
    return [*earlier, last]


def _labels(
    source: Source, names: Sequence[str], keys: Mapping[str, pl.Expr]
) -> tuple[dict[str, pl.Expr], dict[str, pl.Expr]]:
    """Return the labels of the coded groupings: those that the rows store, and those that are looked up by code."""
    stored = {}
    looked_up = {}
    for name in names:
        short = short_name(source, name)
        label_name = f"{name}_label"
        if label_name in keys:
            continue
        if short and short.label_table:
            looked_up[label_name] = short.label(pl.col(name))
        elif column := _label_column(source, keys[name]):
            stored[label_name] = pl.col(column)
    return stored, looked_up


def _label_column(source: Source, key: pl.Expr) -> str | None:
    """Return the stored column that labels a stored code, such as `status_code_definition` for `status_code`."""
    code = key.meta.undo_aliases()
    if not code.meta.is_column():
        return None
    column = LABEL_COLUMNS.get(code.meta.output_name(), f"{code.meta.output_name()}_definition")
    return column if column in source.columns else None


def _aggregate(
    table: pl.LazyFrame, keys: Mapping[str, pl.Expr], labels: Mapping[str, pl.Expr], is_in_population: pl.Expr
) -> pl.DataFrame:
    amounts = {name: pl.col(f"_{name}") for name in AMOUNTS}
    rows = table.select(
        *keys.values(),
        *(pl.col(column).alias(f"_{name}") for name, column in AMOUNTS.items()),
        pl.any_horizontal(pl.col(AMOUNTS.values()).is_not_null()).alias("_has_amount"),
        is_in_population.alias(rates.IN_POPULATION),
        **labels,
    )
    figures = [pl.len().cast(pl.Int64).alias("count"), pl.sum("_has_amount", rates.IN_POPULATION)]
    figures += [pl.last(name) for name in labels]
    totals = []
    for name, amount in amounts.items():
        figures += [amount.sum().alias(f"total_{name}"), amount.count().cast(pl.Int64).alias(f"with_{name}")]
        # Private foundations report no revenue, so the total of the few that do must not pass for the whole group's.
        reporting = pl.col(f"with_{name}")
        is_representative = (reporting > 0) & (reporting * LEAST_ONE_IN >= pl.col("_has_amount"))
        totals.append(pl.when(is_representative).then(f"total_{name}"))
    counts = rows.group_by(list(keys)).agg(figures) if keys else rows.select(figures)
    return counts.with_columns(*totals, pl.col(rates.IN_POPULATION).cast(pl.Int64)).drop("_has_amount").collect()


def _arranged(counts: pl.DataFrame, keys: Sequence[str], share: str, manifests: Sequence[Manifest]) -> pl.DataFrame:
    """Put the columns in order, each key followed by its label, and put the rows in their default order."""
    leading = []
    for key in keys:
        leading += [key, "release_date" if key == "vintage" else f"{key}_label"]
    leading = [name for name in dict.fromkeys(leading) if name in counts.columns]
    first = [*leading, "count", share, *TOTALS, *REPORTING]
    counts = counts.select(*first, *(name for name in counts.columns if name not in first))

    ascending = {key: pl.col(key) for key in keys if isinstance(counts.schema[key], pl.Enum)}
    if "vintage" in keys:
        ascending["vintage"] = pl.col("vintage").cast(pl.Enum([manifest.vintage for manifest in manifests]))
    others = [key for key in keys if key not in ascending]
    # A series of bands or months stays together. The other groups go from largest to smallest.
    largest_first = [-pl.sum("count").over(others), *map(pl.col, others)] if others else []
    if keys and keys[0] in ascending:
        order = [*ascending.values(), *largest_first]
    else:
        order = [*largest_first, *ascending.values()]
    return geography.with_county_states(counts.sort(order, nulls_last=True) if order else counts)
