"""Measuring a table before the transforms (`measure_raw`) and after them (`measure_table`).

The whole table is never in memory. Each step reads only the columns that it needs, and pandera gets one column at a
time. Example rows are fetched only for the counts that are not zero.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

import polars as pl

from bmfkit.core.parquet import SplitTable, as_strings
from bmfkit.core.threads import in_parallel
from bmfkit.lookups import Lookups, key_columns
from bmfkit.quality.measurements import EXAMPLES, ColumnProfile, Finding, RawProfile, Row, TableProfile, UnknownCode
from bmfkit.quality.schemas import validate_column
from bmfkit.transforms import dictionary
from bmfkit.transforms.columns import Column, ColumnEntry
from bmfkit.transforms.text import only
from bmfkit.workspace.scope import ELSEWHERE, area_of, states

#: The lookup tables that measuring reads and no stage does.
LOOKUP_TABLES = ("undefined_code",)
#: The data dictionary shows this many values of each column, taken from the first rows.
SAMPLE_VALUES = 3
SAMPLE_ROWS = 2000
#: Much of the work on one column uses one core. More columns at once would take more memory.
COLUMNS_AT_ONCE = 2

T = TypeVar("T")


@dataclass(frozen=True)
class RowCheck:
    """A condition that few rows should meet. Measuring counts the rows that do, and keeps some as examples."""

    condition: pl.Expr
    #: The raw fields that an example shows, besides EIN, NAME and STATE.
    shown: Sequence[str] = ()


@dataclass(frozen=True)
class ProfileSpec:
    """What to measure in a dataset. Every dataset must have the raw fields EIN, NAME, CITY and STATE."""

    raw_columns: Sequence[Column]
    #: True for a foreign address, whose blank STATE does not count as missing.
    is_abroad: pl.Expr = field(default_factory=lambda: pl.lit(False))
    #: Given the vintage, returns a month (YYYYMM) for each row. The latest of these months dates the file.
    dated_by: Callable[[str | None], pl.Expr] = lambda vintage: pl.lit(None, pl.String)
    #: Given those months, returns the release that they point to, or None if they do not date the file.
    implied_release: Callable[[pl.Series], str | None] = lambda months: None
    #: Given the vintage, returns checks on the raw fields. Each result is in `RawProfile["findings"]`, by name.
    raw_row_checks: Callable[[str | None], Mapping[str, RowCheck]] = lambda vintage: {}
    #: Given the lookup tables, returns checks on any columns. Each result is in `TableProfile["findings"]`, by name.
    row_checks: Callable[[Lookups], Mapping[str, RowCheck]] = lambda lookups: {}
    #: Expressions to count the rows by, for the report's charts.
    breakdowns: Mapping[str, pl.Expr] = field(default_factory=dict)
    #: Columns whose total and largest value are recorded.
    amounts: Sequence[str] = ()
    #: Returns a query for each lookup table, which gives every `code` that occurs and its number of `rows`.
    code_counts: Callable[[SplitTable, Sequence[Column]], dict[str, pl.LazyFrame]] = lambda table, columns: {}


def measure_raw(raw: pl.LazyFrame, spec: ProfileSpec, vintage: str | None) -> RawProfile:
    """Measure the raw rows, and validate them with pandera."""
    table = SplitTable(raw)
    areas = _evaluate(table, area_of(pl.col("STATE")).cast(pl.Enum([*states(), ELSEWHERE])))
    rows_by_area = _count_areas(areas)

    def count_missing(values: pl.Series) -> dict[str, int]:
        return _count_areas(areas.filter(values.is_null()))

    missing_by_column, failures = _validate_and_measure(table, spec.raw_columns, count_missing)
    null_counts: dict[str, int] = {}
    filled_by_area: dict[str, dict[str, int]] = {}
    for name, missing in missing_by_column.items():
        null_counts[name] = sum(missing.values())
        filled_by_area[name] = {area: rows - missing.get(area, 0) for area, rows in rows_by_area.items()}

    is_rightly_blank = _evaluate(table, only(pl.col("STATE").is_null(), spec.is_abroad))
    for area, rows in _count_areas(areas.filter(is_rightly_blank)).items():
        filled_by_area["STATE"][area] += rows

    month = spec.dated_by(vintage).cast(pl.Int32, strict=False)
    months = raw.with_columns(month=month).select("month").collect().to_series()
    return {
        "rows": len(areas),
        "null_counts": null_counts,
        "rows_by_area": rows_by_area,
        "filled_by_area": filled_by_area,
        "duplicate_eins": _duplicate_eins(table),
        "schema_failures": _schema_finding(failures),
        "newest_by_area": _newest_by_area(months, areas),
        "implied_release": spec.implied_release(months),
        "top_eins_by_area": _top_eins_by_area(raw, areas),
        "findings": {name: _run_check(table, check) for name, check in spec.raw_row_checks(vintage).items()},
    }


def _validate_and_measure(
    table: SplitTable, columns: Sequence[Column], measure: Callable[[pl.Series], T]
) -> tuple[dict[str, T], list[Row]]:
    """Read each column once. Return its measurement by name, and the checks of pandera that any column failed."""

    def examine(column: Column) -> tuple[T, list[Row]]:
        values = _evaluate(table, pl.col(column.name))
        return measure(values), validate_column(column, values)

    results = in_parallel([partial(examine, column) for column in columns], at_once=COLUMNS_AT_ONCE)
    measurements = {column.name: measured for column, (measured, _) in zip(columns, results, strict=True)}
    return measurements, [failure for _, failures in results for failure in failures]


def _count_areas(areas: pl.Series) -> dict[str, int]:
    return dict(sorted(areas.value_counts().rows()))


def _duplicate_eins(table: SplitTable) -> Finding:
    """Count the rows that repeat an earlier row's EIN. The examples show whole groups of rows that share an EIN."""
    hashes = _evaluate(table, pl.col("EIN").drop_nulls().hash())
    repeats = len(hashes) - hashes.n_unique()
    if not repeats:
        return {"count": 0, "examples": []}
    first_repeated = hashes.filter(hashes.is_duplicated()).head(2)
    shares_ein = RowCheck(pl.col("EIN").hash().is_in(first_repeated.implode()), ["CITY"])
    return {"count": repeats, "examples": _run_check(table, shares_ein)["examples"]}


def _newest_by_area(months: pl.Series, areas: pl.Series) -> dict[str, str]:
    """Return the latest month in each area, as YYYY-MM."""
    newest = months.to_frame().with_columns(area=areas).group_by("area").max()
    return {area: f"{number // 100}-{number % 100:02}" for area, number in sorted(newest.rows()) if number}


def _top_eins_by_area(raw: pl.LazyFrame, areas: pl.Series) -> dict[str, list[int]]:
    """Return the first and the last of the highest 1% of each area's EINs."""
    eins = raw.select(pl.col("EIN").cast(pl.UInt32, strict=False)).collect().with_columns(area=areas)
    ranges = eins.group_by("area").agg(start=pl.quantile("EIN", 0.99, "lower"), end=pl.max("EIN")).drop_nulls()
    return {area: [int(start), end] for area, start, end in sorted(ranges.rows())}


def measure_table(table: SplitTable, columns: Sequence[Column], spec: ProfileSpec, lookups: Lookups) -> TableProfile:
    """Measure the derived `columns`, and validate them with pandera. The table must also have the raw fields."""
    profiles, failures = _validate_and_measure(table, columns, _profile)

    lost: dict[str, Finding] = {}
    lost_by_area: dict[str, dict[str, int]] = {}
    for name, check in _unparsed_checks(columns).items():
        finding = _run_check(table, check)
        if finding["count"]:
            lost[name] = finding
            lost_by_area[name] = _matches_by_area(table, check)

    return {
        "rows": table.having().select(pl.len()).collect().item(),
        "columns": profiles,
        "schema_failures": _schema_finding(failures),
        "lost": lost,
        "lost_by_area": lost_by_area,
        "findings": {name: _run_check(table, check) for name, check in spec.row_checks(lookups).items()},
        "unknown_codes": _unknown_codes(spec.code_counts(table, columns), lookups),
        "amounts": {name: _total_and_largest(table, name) for name in spec.amounts},
        "counts": {name: _rows_by_value(table, value) for name, value in spec.breakdowns.items()},
    }


def _profile(values: pl.Series) -> ColumnProfile:
    first_values = values.head(SAMPLE_ROWS).drop_nulls().cast(pl.String)
    return {
        "nulls": values.null_count(),
        "completeness": values.count() / max(len(values), 1),
        "distinct": _count_distinct(values),
        "samples": first_values.unique(maintain_order=True).head(SAMPLE_VALUES).to_list(),
    }


def _count_distinct(values: pl.Series) -> int:
    if isinstance(values.dtype, pl.Enum):
        return len(values.dtype.categories)  # a checkpoint's Enum has only the values that occur
    if values.dtype == pl.String:
        # Hashes are faster to count than text. The chance of a collision in a national column is one in ten million.
        return values.drop_nulls().hash().n_unique()
    return values.drop_nulls().n_unique()


def _unparsed_checks(columns: Sequence[Column]) -> dict[str, RowCheck]:
    """Return a check for each parsed raw field: the field has a value, but a column that is parsed from it is null."""
    conditions: dict[str, list[pl.Expr]] = {}
    for column in columns:
        if column.parses:
            source = pl.col(column.parses)
            became_null = pl.col(column.name).is_null() & source.is_not_null()
            means_none = source.cast(pl.String).str.contains(column.excused)
            conditions.setdefault(column.parses, []).append(pl.when(became_null).then(~means_none).otherwise(False))
    return {name: RowCheck(pl.any_horizontal(each), [name]) for name, each in conditions.items()}


def _total_and_largest(table: SplitTable, name: str) -> dict[str, int | None]:
    return table.having(name).select(total=pl.sum(name), largest=pl.max(name)).collect().row(0, named=True)


def _matches_by_area(table: SplitTable, check: RowCheck) -> dict[str, int]:
    matches = table.having(check.condition, "STATE").filter(check.condition)
    return dict(matches.group_by(area_of(pl.col("STATE"))).len().sort("area").collect().rows())


def _rows_by_value(table: SplitTable, value: pl.Expr) -> list[Row]:
    counts = table.having(value).group_by(value.alias("value")).agg(rows=pl.len())
    return as_strings(counts).sort("value").collect().to_dicts()


def _unknown_codes(queries: Mapping[str, pl.LazyFrame], lookups: Lookups) -> list[UnknownCode]:
    """Return the codes that occur in the data but not in their lookup table, most frequent first in each table."""
    undefined = {(name, code.lstrip("0")) for name, code in lookups["undefined_code"].rows()}
    unknown: list[UnknownCode] = []
    for name, counts in zip(queries, pl.collect_all(queries.values()), strict=True):
        listed = lookups[name].select(pl.concat_str(key_columns(name), separator="/")).to_series()
        unlisted = counts.filter(~pl.col("code").is_in(listed.implode()))
        for code, rows in unlisted.sort("rows", "code", descending=[True, False]).rows():
            is_known = (name, code.lstrip("0")) in undefined
            unknown.append({"table": name, "code": code, "rows": rows, "known_undefined": is_known})
    return unknown


def _evaluate(table: SplitTable, expression: pl.Expr) -> pl.Series:
    """Compute one column, reading only the columns that it needs."""
    return table.having(expression).select(expression).collect().to_series()


def _run_check(table: SplitTable, check: RowCheck) -> Finding:
    """Count the rows that meet a check's condition, and fetch the first few as examples."""
    positions = _evaluate(table, check.condition).arg_true()
    if positions.is_empty():
        return {"count": 0, "examples": []}
    first = positions.head(EXAMPLES)
    shown = dict.fromkeys(["EIN", "NAME", "STATE", *check.shown])
    start_of_table = table.select(shown).head(first[-1] + 1)  # so that polars reads no further
    examples = start_of_table.filter(pl.row_index().is_in(first.implode()))
    return {"count": len(positions), "examples": examples.collect().to_dicts()}


def _schema_finding(failures: list[Row]) -> Finding:
    return {"count": sum(failure["count"] for failure in failures), "examples": failures}


def data_dictionary(columns: Sequence[ColumnEntry], profile: TableProfile) -> pl.DataFrame:
    """Return the data dictionary: each declared column, with what was measured about it."""
    measurements = []
    for entry in columns:
        measured = profile["columns"][entry["name"]]
        measurements.append(
            {
                "null_count": measured["nulls"],
                "null_share": round(1 - measured["completeness"], 6),
                "distinct_count": measured["distinct"],
                "sample_values": " | ".join(measured["samples"]) or None,
            }
        )
    return pl.DataFrame(columns, dictionary.SCHEMA).hstack(pl.DataFrame(measurements, infer_schema_length=None))
