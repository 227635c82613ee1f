"""Measuring a raw table and a processed one, in streaming passes.

A pass only counts. Example rows are fetched afterwards, for the counts that are not zero.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from bmfkit.core.parquet import SplitTable, as_strings
from bmfkit.lookups import Lookups, key_columns
from bmfkit.quality import schemas
from bmfkit.quality.measurements import ColumnProfile, Finding, RawProfile, Row, TableProfile, UnknownCode
from bmfkit.transforms import dictionary
from bmfkit.transforms.columns import Column, ColumnEntry
from bmfkit.transforms.text import only
from bmfkit.workspace.scope import area_of

# Counting the codes that no lookup table lists.


TABLES = ("undefined_code",)  # that measuring reads, and no stage does


def unknown_codes(counts: Mapping[str, pl.DataFrame], lookups: Lookups) -> list[UnknownCode]:
    undefined = {(name, code.lstrip("0")) for name, code in lookups["undefined_code"].rows()}
    found: list[UnknownCode] = []
    for name, tally in counts.items():
        listed = lookups[name].select(pl.concat_str(key_columns(name), separator="/")).to_series()
        unlisted = tally.filter(~pl.col("code").is_in(listed.implode())).sort("rows", "code", descending=[True, False])
        found += [
            {"table": name, "code": code, "rows": rows, "known_undefined": (name, code.lstrip("0")) in undefined}
            for code, rows in unlisted.rows()
        ]
    return found


# The data dictionary: each declared column, with what was measured about it.


def data_dictionary(columns: Sequence[ColumnEntry], profile: TableProfile) -> pl.DataFrame:
    measured = [
        {
            "null_count": column["nulls"],
            "null_share": round(1 - column["completeness"], 6),
            "distinct_count": column["distinct"],
            "sample_values": " | ".join(column["samples"]) or None,
        }
        for column in (profile["columns"][entry["name"]] for entry in columns)
    ]
    return pl.DataFrame(columns, dictionary.SCHEMA).hstack(pl.DataFrame(measured, infer_schema_length=None))


EXAMPLES = 5
HEAD_ROWS = 2000
TEXT_COLUMNS_AT_ONCE = 8

#: What few rows should have, by name, each with the raw fields that show why.
RowChecks = Mapping[str, tuple[pl.Expr, list[str]]]


@dataclass(frozen=True)
class ProfileSpec:
    """What is measured about a dataset. Each of the IRS's lists has the raw fields EIN, NAME, CITY and STATE."""

    raw_columns: Sequence[Column]
    is_abroad: pl.Expr = field(default_factory=lambda: pl.lit(False))  # so that its STATE is rightly blank
    #: Given the vintage, a month as YYYYMM in each row, of which the latest dates the file.
    dated_by: Callable[[str | None], pl.Expr] = lambda vintage: pl.lit(None, pl.String)
    raw_oddities: Callable[[str | None], RowChecks] = lambda vintage: {}
    oddities: Callable[[Lookups], RowChecks] = lambda lookups: {}
    breakdowns: Mapping[str, pl.Expr] = field(default_factory=dict)
    amounts: Sequence[str] = ()
    #: For each lookup table, a query for the `code`s that occur and their `rows`.
    code_counts: Callable[[SplitTable, Sequence[Column]], dict[str, pl.LazyFrame]] = lambda table, columns: {}


def measure_raw(raw: pl.LazyFrame, survey: ProfileSpec, vintage: str | None, sound: Collection[str] = ()) -> RawProfile:
    columns, odd = survey.raw_columns, survey.raw_oddities(vintage)
    fields, whole = [column.name for column in columns], SplitTable(raw)
    presence = raw.select(
        "STATE",
        only(pl.col("STATE").is_null(), survey.is_abroad).alias("abroad"),
        pl.col(name for name in fields if name != "STATE").is_not_null(),
        *(condition.alias(name) for name, (condition, _) in odd.items()),
        newest=survey.dated_by(vintage).cast(pl.Int32, strict=False),
    )
    ein = pl.col("EIN").cast(pl.UInt32, strict=False)
    by_state, flags, eins, tops = pl.collect_all(
        [
            presence.group_by("STATE").agg(pl.len(), pl.exclude("newest").sum(), pl.max("newest")),
            _suspects(raw, [column for column in columns if column.name not in sound]),
            raw.select(pl.col("EIN").drop_nulls().hash()),
            raw.group_by(area_of(pl.col("STATE"))).agg(start=ein.quantile(0.99, "lower"), end=ein.max()).drop_nulls(),
        ]
    )
    by_area = by_state.with_columns(area_of(pl.col("STATE")), STATE=pl.col("len") * pl.col("STATE").is_not_null())
    by_area = by_area.group_by("area").agg(pl.exclude("newest").sum(), pl.max("newest")).sort("area")
    rows, hashes = int(by_area["len"].sum()), eins.to_series()
    filled = by_area.with_columns(pl.col("STATE") + pl.col("abroad"))
    repeats = len(hashes) - hashes.n_unique()
    shared = (hashes.filter(hashes.is_duplicated()) if repeats else hashes).head(2).implode()
    return {
        "rows": rows,
        "null_counts": {name: rows - int(by_area[name].sum()) for name in fields},
        "rows_by_area": dict(by_area.select("area", "len").rows()),
        "filled_by_area": {name: dict(filled.select("area", name).rows()) for name in fields},
        "duplicate_eins": _finding(whole, repeats, pl.col("EIN").hash().is_in(shared), ["CITY"]),
        "schema_failures": _schema_failures(whole, columns, _flagged(flags), raw.head(HEAD_ROWS).collect()),
        "newest_by_area": {
            area: f"{month // 100}-{month % 100:02}" for area, month in by_area.select("area", "newest").rows() if month
        },
        "top_eins_by_area": {area: [int(start), end] for area, start, end in tops.sort("area").rows()},
        "findings": {name: _finding(whole, int(by_area[name].sum()), *oddity) for name, oddity in odd.items()},
    }


def measure_table(table: SplitTable, columns: Sequence[Column], survey: ProfileSpec, lookups: Lookups) -> TableProfile:
    """Measure a table that has the raw and the derived columns."""
    text = [column for column in columns if table.schema[column.name] == pl.String]
    compact = [column for column in columns if column not in text]
    odd, lost = survey.oddities(lookups), _losses(columns)
    codes = survey.code_counts(table, columns)
    sums = [
        *(condition.sum().alias(name) for name, (condition, _) in odd.items()),
        *(condition.sum().alias(field) for field, condition in lost.items()),
        *(pl.struct(total=pl.col(name).sum(), largest=pl.col(name).max()).alias(name) for name in survey.amounts),
    ]
    # In one plan with the queries below, this one would make polars hold most of the table.
    totals = table.having(*sums).select(pl.len(), *sums).collect()
    small = table.select(column.name for column in compact)
    tallies = pl.collect_all(
        [
            *(
                table.having(each).group_by(each.alias("value")).agg(rows=pl.len())
                for each in survey.breakdowns.values()
            ),
            *codes.values(),
        ]
    )
    filled, distinct, flags = pl.collect_all(
        [
            small.select(pl.all().count()),
            small.select(_distinct(column.name, table.schema[column.name]) for column in compact),
            _suspects(small, compact),
        ]
    )
    total, head = totals.row(0, named=True), table.select().head(HEAD_ROWS).collect()
    counts = {column.name: (column[0], distinct[column.name][0]) for column in filled}
    suspects = _flagged(flags)
    for some_counts, some_suspects in _measure_text(table, text):
        counts |= some_counts
        suspects |= some_suspects

    firsts = pl.col(column.name for column in columns).drop_nulls().cast(pl.String).unique(maintain_order=True).head(3)
    samples = head.select(firsts.implode()).row(0, named=True)

    def profile(name: str) -> ColumnProfile:
        values, different = counts[name]
        return {
            "nulls": total["len"] - values,
            "completeness": values / (total["len"] or 1),
            "distinct": different,
            "samples": samples[name],
        }

    def by_area(condition: pl.Expr) -> dict[str, int]:
        return dict(
            table.having(condition, "STATE")
            .filter(condition)
            .group_by(area_of(pl.col("STATE")))
            .len()
            .sort("area")
            .collect()
            .rows()
        )

    lost = {field: condition for field, condition in lost.items() if total[field]}
    return {
        "rows": total["len"],
        "columns": {column.name: profile(column.name) for column in columns},
        "schema_failures": _schema_failures(table, columns, suspects, head),
        "lost": {field: _finding(table, total[field], condition, [field]) for field, condition in lost.items()},
        "lost_by_area": {field: by_area(condition) for field, condition in lost.items()},
        "findings": {name: _finding(table, total[name], *oddity) for name, oddity in odd.items()},
        "unknown_codes": unknown_codes(dict(zip(codes, tallies[len(survey.breakdowns) :], strict=True)), lookups),
        "amounts": {name: total[name] for name in survey.amounts},
        "counts": {
            name: as_strings(tally.lazy()).sort("value").collect().to_dicts()
            for name, tally in zip(survey.breakdowns, tallies, strict=False)
        },
    }


def _distinct(name: str, dtype: pl.DataType) -> pl.Expr:
    """A checkpoint's Enum has only the values that occur."""
    column = pl.col(name)
    return (
        pl.lit(len(dtype.categories)) if isinstance(dtype, pl.Enum) else column.n_unique() - column.has_nulls()
    ).alias(name)


def _losses(columns: Sequence[Column]) -> dict[str, pl.Expr]:
    """For each raw field, whether it is filled while a column that stands for it is null."""
    lost: dict[str, pl.Expr] = {}
    for column in columns:
        if column.parses:
            source = pl.col(column.parses)
            is_empty = pl.col(column.name).is_null() & source.is_not_null()
            is_lost = pl.when(is_empty).then(~source.cast(pl.String).str.contains(column.excused)).otherwise(False)
            lost[column.parses] = lost[column.parses] | is_lost if column.parses in lost else is_lost
    return lost


def _measure_text(table: SplitTable, columns: list[Column]) -> Iterator[tuple[dict[str, tuple[int, int]], set[str]]]:
    """For a few columns at a time: how many values and how many different ones each has, and which are suspect.

    Counting 64-bit hashes spares keeping the text. A collision in a national column is a one in ten million chance.
    """
    for start in range(0, len(columns), TEXT_COLUMNS_AT_ONCE):
        some = columns[start : start + TEXT_COLUMNS_AT_ONCE]
        text = pl.col(column.name for column in some)
        rows = table.having(*(column.name for column in some))
        hashes, flags = pl.collect_all([rows.select(only(text.is_not_null(), text.hash())), _suspects(rows, some)])
        distinct = hashes.lazy().select(pl.all().drop_nulls().n_unique()).collect(engine="in-memory")
        yield {column.name: (column.count(), distinct[column.name][0]) for column in hashes}, _flagged(flags)


def _finding(table: SplitTable, count: int, condition: pl.Expr, fields: list[str]) -> Finding:
    shown = list(dict.fromkeys(["EIN", "NAME", "STATE", *fields]))
    examples = table.having(condition, *shown).filter(condition).select(shown).head(EXAMPLES)
    return {"count": count, "examples": examples.collect().to_dicts() if count else []}


def _suspects(table: pl.LazyFrame, columns: Sequence[Column]) -> pl.LazyFrame:
    """Whether each column has any value that the schema rejects. For encoded text, its categories tell."""
    schema = table.collect_schema()

    def has_any(column: Column) -> pl.Expr:
        dtype = schema[column.name]
        values = pl.lit(dtype.categories) if isinstance(dtype, pl.Enum) else pl.col(column.name)
        return schemas.breaks_schema(column, values).any().alias(column.name)

    return table.select(has_any(column) for column in columns if column.rule or not column.nullable)


def _flagged(flags: pl.DataFrame) -> set[str]:
    return {flag.name for flag in flags if flag[0]}


def _schema_failures(table: SplitTable, columns: Sequence[Column], suspects: set[str], head: pl.DataFrame) -> Finding:
    """pandera gets the first rows and a few with each bad value, since it would keep every one of millions."""
    flagged = [column for column in columns if column.name in suspects]
    bad = {column.name: table.select().filter(schemas.breaks_schema(column, pl.col(column.name))) for column in flagged}
    counts = {name: rows.select(pl.len()).collect().item() for name, rows in bad.items()}
    witnesses = pl.concat([head.lazy(), *(rows.head(EXAMPLES) for rows in bad.values())])
    # Every row has been held to the other columns' rules already, so for those pandera checks only types and nulls.
    checked = [column if column in flagged else replace(column, rule=None) for column in columns]
    cases = schemas.failure_cases(checked, as_strings(witnesses.select(column.name for column in columns)).collect())
    examples: list[Row] = [case | {"count": counts.get(case["column"], 1)} for case in cases]
    return {"count": sum(example["count"] for example in examples), "examples": examples}
