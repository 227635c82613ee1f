"""Turning filters into polars conditions."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import polars as pl

from bmfkit.core.arguments import option
from bmfkit.core.errors import UsageError
from bmfkit.query import geography, values
from bmfkit.query.fields import SHORT_NAMES, Missing, Source, uses_estimate
from bmfkit.query.place_names import in_cities
from bmfkit.query.records import parse_eins
from bmfkit.query.values import state_codes
from bmfkit.transforms.activity import ntee_letter

NTEE_LETTER = ntee_letter(pl.col("ntee_code_raw"))


def conditions(filters: Mapping[str, Any], source: Source, states_in_scope: Iterable[str]) -> dict[str, pl.Expr]:
    """Return each filter's condition. A county or metro area without a state is looked for in `states_in_scope`."""
    states = state_codes(filters["state"]) if "state" in filters else list(states_in_scope)
    _check_bounds(filters)
    return {name: _condition(name, filters[name], source, states) for name in sorted(filters, key=uses_estimate)}


def passing(table: pl.LazyFrame, found: Mapping[str, pl.Expr]) -> pl.LazyFrame:
    """Keep the rows that pass the conditions, one after another, so that only the rows that are left are estimated."""
    for condition in found.values():
        table = table.filter(condition)
    return table


def _condition(name: str, value: Any, source: Source, states: Sequence[str]) -> pl.Expr:
    if name.startswith(("min_", "max_")):
        return _bound(name, value, source)
    if name == "ein":
        return pl.col("ein").is_in(parse_eins(values.split(value)))
    if name == "county":
        return geography.in_counties(value, states)
    if name == "metro":
        return geography.in_metros(value, states)
    if name == "city":
        return in_cities(value)
    if name == "zip":
        return _starts_with_any(pl.col("org_addr_zip"), values.zip_prefixes(value))
    if name == "ntee":
        prefixes = values.ntee_prefixes(value)
        return NTEE_LETTER.is_in(prefixes) | _starts_with_any(pl.col("ntee_code_clean"), prefixes)
    short = SHORT_NAMES[name]
    assert short.parse, f"{name} is a filter, so it needs a parser"
    return short.expression(source).is_in(short.parse(value))


def missing_values(filters: Mapping[str, Any]) -> dict[str, Missing]:
    """Return an entry for each of these filters that needs a value which many rows lack."""
    found = {}
    for name, value in filters.items():
        short = SHORT_NAMES.get(name.removeprefix("min_").removeprefix("max_"))
        if not short or not short.missing:
            continue
        description, is_missing = short.missing
        if name == "ntee":
            # An unlisted code still has a letter, which settles the row unless a longer prefix has the same letter.
            unsettled = [prefix[0] for prefix in values.ntee_prefixes(value) if len(prefix) > 1]
            is_missing &= NTEE_LETTER.is_null() | NTEE_LETTER.is_in(unsettled)
        found[name] = Missing(description, is_missing)
    return found


def _bound(name: str, value: object, source: Source) -> pl.Expr:
    """Return the condition of a min_ or max_ filter. Bounds are inclusive, and a row without the value fails both."""
    side, field = name.split("_", 1)
    bound = values.number(name, value)
    column = SHORT_NAMES[field].expression(source)
    if field == "subsector_confidence":
        if not 0 <= bound <= 1:
            raise UsageError(f"{option(name)} must be from 0 to 1, like 0.8, not {value!r}.")
        column = column.fill_null(1)  # a filed subsector has no confidence, because it is not an estimate
    return column >= bound if side == "min" else column <= bound


def _check_bounds(filters: Mapping[str, Any]) -> None:
    for field in SHORT_NAMES:
        low, high = f"min_{field}", f"max_{field}"
        if low in filters and high in filters and values.number(low, filters[low]) > values.number(high, filters[high]):
            raise UsageError(f"{option(low)} is above {option(high)}, so nothing could match.")


def _starts_with_any(column: pl.Expr, prefixes: list[str]) -> pl.Expr:
    lengths = {len(prefix) for prefix in prefixes}
    return pl.any_horizontal(False, *(column.str.head(length).is_in(prefixes) for length in lengths))
