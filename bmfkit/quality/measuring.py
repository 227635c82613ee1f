"""Measuring a raw table and a processed one, in streaming passes.

A pass only counts. Example rows are fetched afterwards, for the counts that are not zero.
"""

from collections.abc import Sequence

import polars as pl

from bmfkit.layout import IRS_COLUMNS
from bmfkit.lookups import Lookups
from bmfkit.parquet import as_strings
from bmfkit.quality import schemas
from bmfkit.quality.conditions import is_lost, oddities
from bmfkit.quality.profiles import ColumnProfile, Finding, RawProfile, Row, TableProfile
from bmfkit.quality.unknown_codes import code_counts, unknown_codes
from bmfkit.scope import area_of
from bmfkit.transforms.columns import Column
from bmfkit.transforms.stages import all_columns

EXAMPLES = 5
HEAD_ROWS = 2000
TEXT_COLUMNS_AT_ONCE = 8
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
    abroad = pl.when(pl.col("STATE").is_null()).then(pl.col("ZIP").str.starts_with("00000")).alias("abroad")
    flags = raw.select("STATE", abroad, pl.col(name for name in IRS_COLUMNS if name != "STATE").is_not_null())
    by_state, suspects, eins = pl.collect_all([
        flags.group_by("STATE").agg(pl.len(), pl.all().sum()),
        _suspects(raw, columns),
        raw.select(pl.col("EIN").drop_nulls().hash()),
    ])  # fmt: skip
    by_area = by_state.with_columns(area_of(pl.col("STATE")), STATE=pl.col("len") * pl.col("STATE").is_not_null())
    by_area = by_area.group_by("area").sum().sort("area")
    rows, hashes = int(by_area["len"].sum()), eins.to_series()
    filled = by_area.with_columns(pl.col("STATE") + pl.col("abroad"))
    repeats = len(hashes) - hashes.n_unique()
    shared = (hashes.filter(hashes.is_duplicated()) if repeats else hashes).head(2).implode()
    return {
        "rows": rows,
        "null_counts": {name: rows - int(by_area[name].sum()) for name in IRS_COLUMNS},
        "rows_by_area": dict(by_area.select("area", "len").rows()),
        "filled_by_area": {name: dict(filled.select("area", name).rows()) for name in IRS_COLUMNS},
        "duplicate_eins": _finding(raw, repeats, pl.col("EIN").hash().is_in(shared), ["CITY", "TAX_PERIOD"]),
        "schema_failures": _schema_failures(raw, columns, suspects, raw.head(HEAD_ROWS).collect()),
    }


def measure_table(table: pl.LazyFrame, lookups: Lookups) -> TableProfile:
    """Measure a table that has the raw and the derived columns."""
    columns, schema = all_columns(lookups), table.collect_schema()
    text = [column.name for column in columns if schema[column.name] == pl.String]
    others = pl.col(column.name for column in columns if column.name not in text)
    odd, lost = oddities(lookups), {column.parses: is_lost(column) for column in columns if column.parses}
    codes = code_counts(table, columns)
    totals, filled, distinct, suspects, *tallies = pl.collect_all([
        table.select(
            pl.len(),
            *(condition.sum().alias(name) for name, (condition, _) in odd.items()),
            *(condition.sum().alias(field) for field, condition in lost.items()),
            *(pl.struct(total=pl.col(name).sum(), largest=pl.col(name).max()).alias(name) for name in AMOUNT_COLUMNS),
        ),
        table.select(others.count()),
        table.select(others.n_unique() - others.has_nulls()),
        _suspects(table, columns),
        *(table.group_by(value.alias("value")).agg(rows=pl.len()) for value in BREAKDOWNS.values()),
        *codes.values(),
    ])  # fmt: skip
    total, head = totals.row(0, named=True), table.head(HEAD_ROWS).collect()
    counts = {column.name: (column[0], distinct[column.name][0]) for column in filled} | _text_counts(table, text)

    def profile(name: str) -> ColumnProfile:
        values, different = counts[name]
        return {
            "nulls": total["len"] - values,
            "completeness": values / (total["len"] or 1),
            "distinct": different,
            "samples": head[name].drop_nulls().cast(pl.String).unique(maintain_order=True).head(3).to_list(),
        }

    def by_area(condition: pl.Expr) -> dict[str, int]:
        return dict(table.filter(condition).group_by(area_of(pl.col("STATE"))).len().sort("area").collect().rows())

    lost = {field: condition for field, condition in lost.items() if total[field]}
    return {
        "rows": total["len"],
        "columns": {column.name: profile(column.name) for column in columns},
        "schema_failures": _schema_failures(table, columns, suspects, head),
        "lost": {field: _finding(table, total[field], condition, [field]) for field, condition in lost.items()},
        "lost_by_area": {field: by_area(condition) for field, condition in lost.items()},
        "findings": {name: _finding(table, total[name], *oddity) for name, oddity in odd.items()},
        "unknown_codes": unknown_codes(dict(zip(codes, tallies[len(BREAKDOWNS) :], strict=True)), lookups),
        "amounts": {name: total[name] for name in AMOUNT_COLUMNS},
        "counts": {
            name: as_strings(tally.lazy()).sort("value").collect().to_dicts()
            for name, tally in zip(BREAKDOWNS, tallies, strict=False)
        },
    }


def _text_counts(table: pl.LazyFrame, names: list[str]) -> dict[str, tuple[int, int]]:
    """How many values each column has, and how many different ones.

    Counting 64-bit hashes spares keeping the text. A collision in a national column is a one in ten million chance.
    """
    counts: dict[str, tuple[int, int]] = {}
    for start in range(0, len(names), TEXT_COLUMNS_AT_ONCE):
        text = pl.col(names[start : start + TEXT_COLUMNS_AT_ONCE])
        hashes = table.select(pl.when(text.is_not_null()).then(text.hash())).collect()
        distinct = hashes.lazy().select(pl.all().drop_nulls().n_unique()).collect(engine="in-memory")
        counts |= {column.name: (column.count(), distinct[column.name][0]) for column in hashes}
    return counts


def _finding(table: pl.LazyFrame, count: int, condition: pl.Expr, fields: list[str]) -> Finding:
    examples = table.filter(condition).select(dict.fromkeys(["EIN", "NAME", "STATE", *fields]).keys()).head(EXAMPLES)
    return {"count": count, "examples": examples.collect().to_dicts() if count else []}


def _suspects(table: pl.LazyFrame, columns: Sequence[Column]) -> pl.LazyFrame:
    """Whether each column has any value that the schema rejects. For encoded text, its distinct values tell."""
    schema = table.collect_schema()

    def has_any(column: Column) -> pl.Expr:
        is_encoded = schema[column.name] == pl.Enum
        values = pl.col(column.name).unique() if is_encoded else pl.col(column.name)
        return schemas.breaks_schema(column, values).any().alias(column.name)

    return table.select(has_any(column) for column in columns if column.rule or not column.nullable)


def _schema_failures(
    table: pl.LazyFrame, columns: Sequence[Column], suspects: pl.DataFrame, head: pl.DataFrame
) -> Finding:
    """pandera gets the first rows and a few with each bad value, since it would keep every one of millions."""
    flagged = [column for column in columns if column.name in suspects and suspects[column.name][0]]
    bad = {column.name: table.filter(schemas.breaks_schema(column, pl.col(column.name))) for column in flagged}
    counts = {name: rows.select(pl.len()).collect().item() for name, rows in bad.items()}
    witnesses = pl.concat([head.lazy(), *(rows.head(EXAMPLES) for rows in bad.values())])
    cases = schemas.failure_cases(columns, as_strings(witnesses.select(column.name for column in columns)).collect())
    examples: list[Row] = [case | {"count": counts.get(case["column"], 1)} for case in cases]
    return {"count": sum(example["count"] for example in examples), "examples": examples}
