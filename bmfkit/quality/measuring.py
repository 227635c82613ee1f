"""Measuring a raw table and a processed one, in streaming passes.

A pass only counts. Example rows are fetched afterwards, for the counts that are not zero.
"""

from collections.abc import Sequence

import polars as pl

from bmfkit.layout import IRS_COLUMNS
from bmfkit.lookups import Lookups
from bmfkit.parquet import as_strings
from bmfkit.quality import schemas
from bmfkit.quality.profiles import ColumnProfile, Finding, RawProfile, Row, TableProfile
from bmfkit.quality.unknown_codes import code_counts, unknown_codes
from bmfkit.scope import area_of
from bmfkit.transforms.columns import Column
from bmfkit.transforms.stages import all_columns

EXAMPLES = 5
HEAD_ROWS = 2000
AMOUNT_COLUMNS = ("asset_amount", "income_amount", "revenue_amount")
BREAKDOWNS = {
    "type": pl.col("exempt_organization_type"),
    "subsector": pl.col("nteev2_subsector_definition"),
    "state": pl.col("org_addr_state"),
    "size": pl.col("asset_code_definition"),
    "ruling_year": pl.col("ruling_date").dt.year(),
}


def measure_raw(raw: pl.LazyFrame) -> RawProfile:
    columns = schemas.raw_columns()
    # A foreign row's STATE is rightly blank, and its ZIP of zeros shows that it is one.
    abroad = (pl.col("STATE").is_null() & pl.col("ZIP").str.starts_with("00000")).sum().alias("abroad")
    by_area, broken, eins = pl.collect_all([
        raw.group_by("STATE").agg(pl.len(), abroad, pl.col(IRS_COLUMNS).exclude("STATE").count()),
        raw.select(_breaks(column, pl.col(column.name)) for column in columns),
        raw.select(pl.col("EIN").drop_nulls().hash()),
    ])  # fmt: skip
    by_area = by_area.with_columns(area_of(pl.col("STATE")), STATE=pl.col("len") * pl.col("STATE").is_not_null())
    by_area = by_area.group_by("area").sum().sort("area")
    rows, hashes = by_area["len"].sum(), eins.to_series()
    nulls = {name: int(rows) - int(by_area[name].sum()) for name in IRS_COLUMNS}
    by_area = by_area.with_columns(pl.col("STATE") + pl.col("abroad"))
    repeats = len(hashes) - hashes.n_unique()
    shared = hashes.filter(hashes.is_duplicated()).head(2).implode() if repeats else []
    return {
        "rows": int(rows),
        "null_counts": nulls,
        "rows_by_area": dict(by_area.select("area", "len").rows()),
        "filled_by_area": {name: dict(by_area.select("area", name).rows()) for name in IRS_COLUMNS},
        "duplicate_eins": _finding(raw, repeats, pl.col("EIN").hash().is_in(shared), ["CITY", "TAX_PERIOD"]),
        "schema_failures": _schema_failures(raw, columns, broken),
    }


def measure_table(table: pl.LazyFrame, lookups: Lookups) -> TableProfile:
    """Measure a table that has the raw and the derived columns."""
    columns = all_columns(lookups)
    schema = table.collect_schema()
    oddities = _oddities(lookups)
    lost = {column.parses: _is_lost(column) for column in columns if column.parses}
    codes = code_counts(table, columns)
    totals, distinct, broken, *tallies = pl.collect_all([
        table.select(
            pl.len(),
            pl.col(column.name for column in columns).count(),
            *(condition.sum().alias(name) for name, (condition, _) in oddities.items()),
            *(condition.sum().alias(field) for field, condition in lost.items()),
            *(pl.struct(total=pl.col(name).sum(), largest=pl.col(name).max()).alias(f"sum {name}") for name in AMOUNT_COLUMNS),
        ),
        table.select(_distinct(column.name, schema[column.name]) for column in columns),
        table.select(_breaks(column, pl.col(column.name)) for column in columns),
        *(table.group_by(value.alias("value")).agg(rows=pl.len()) for value in BREAKDOWNS.values()),
        *codes.values(),
    ])  # fmt: skip
    total = totals.row(0, named=True)
    head = table.head(HEAD_ROWS).collect()

    def profile(name: str) -> ColumnProfile:
        samples = head[name].drop_nulls().cast(pl.String).unique(maintain_order=True).head(3).to_list()
        share = total[name] / total["len"] if total["len"] else 0
        return {
            "nulls": total["len"] - total[name],
            "completeness": share,
            "distinct": distinct[name][0],
            "samples": samples,
        }

    def by_area(condition: pl.Expr) -> dict[str, int]:
        return dict(table.filter(condition).group_by(area_of(pl.col("STATE"))).len().sort("area").collect().rows())

    lost = {field: condition for field, condition in lost.items() if total[field]}
    return {
        "rows": total["len"],
        "columns": {column.name: profile(column.name) for column in columns},
        "schema_failures": _schema_failures(table, columns, broken),
        "lost": {field: _finding(table, total[field], condition, [field]) for field, condition in lost.items()},
        "lost_by_area": {field: by_area(condition) for field, condition in lost.items()},
        "findings": {name: _finding(table, total[name], *oddity) for name, oddity in oddities.items()},
        "unknown_codes": unknown_codes(dict(zip(codes, tallies[len(BREAKDOWNS) :], strict=True)), lookups),
        "amounts": {name: total[f"sum {name}"] for name in AMOUNT_COLUMNS},
        "counts": {
            name: as_strings(tally.lazy()).sort("value").collect().to_dicts()
            for name, tally in zip(BREAKDOWNS, tallies, strict=False)
        },
    }


def _oddities(lookups: Lookups) -> dict[str, tuple[pl.Expr, list[str]]]:
    """Conditions that few rows should meet, with the fields that show why."""

    def off_band(kind: str) -> pl.Expr:
        bands = lookups[f"{kind}_code"].select(pl.col("code", "lowest", "highest").cast(pl.Int64, strict=False))
        lowest, highest = (
            pl.col(f"{kind}_code").replace_strict(bands["code"], bands[end], default=None)
            for end in ("lowest", "highest")
        )
        amount = pl.col(f"{kind}_amount").abs()  # the IRS bands a loss by its size
        return (amount < lowest) | (amount > highest)

    prefixes = lookups["zip_prefix"]
    prefix, state = pl.col("org_addr_zip5").cast(pl.String).str.head(3), pl.col("org_addr_state").cast(pl.String)
    elsewhere = prefix.is_in(prefixes["prefix"].implode()) & ~(prefix + state).is_in(
        (prefixes["prefix"] + prefixes["state"]).implode()
    )
    return {
        "unusable_eins": (pl.col("ein").is_null(), []),
        "band_mismatch": (off_band("asset") | off_band("income"), ["ASSET_CD", "ASSET_AMT", "INCOME_CD", "INCOME_AMT"]),
        "zip_state_mismatch": (elsewhere, ["CITY", "ZIP"]),
        "negative_assets": (pl.col("asset_amount") < 0, ["ASSET_AMT"]),
    }


def _is_lost(column: Column) -> pl.Expr:
    source = pl.col(str(column.parses))
    is_empty = pl.col(column.name).is_null() & source.is_not_null()
    return pl.when(is_empty).then(~source.cast(pl.String).str.contains(column.excused)).otherwise(False)


def _distinct(name: str, dtype: pl.DataType) -> pl.Expr:
    # Counting 64-bit hashes spares keeping the text. One collision in a national column is a one in ten million chance.
    values = pl.col(name).drop_nulls()
    return (values.hash() if dtype == pl.String else values).n_unique()


def _breaks(column: Column, values: pl.Expr) -> pl.Expr:
    return schemas.breaks_schema(column, values).sum().alias(column.name)


def _finding(table: pl.LazyFrame, count: int, condition: pl.Expr, fields: list[str]) -> Finding:
    shown = list(dict.fromkeys(["EIN", "NAME", "STATE", *fields]))
    return {
        "count": count,
        "examples": table.filter(condition).select(shown).head(EXAMPLES).collect().to_dicts() if count else [],
    }


def _schema_failures(table: pl.LazyFrame, columns: Sequence[Column], broken: pl.DataFrame) -> Finding:
    """The pass has counted the bad values, so pandera gets a few of each with the first rows, never millions."""
    counts = broken.row(0, named=True)
    table = table.select(column.name for column in columns)
    suspects = [
        table.filter(schemas.breaks_schema(c, pl.col(c.name))).head(EXAMPLES) for c in columns if counts[c.name]
    ]
    cases = schemas.failure_cases(columns, as_strings(pl.concat([table.head(HEAD_ROWS), *suspects])).collect())
    examples: list[Row] = [case | {"count": counts.get(case["column"]) or 1} for case in cases]
    return {"count": sum(example["count"] for example in examples), "examples": examples}
