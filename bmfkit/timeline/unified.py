"""One row for each EIN ever seen."""

import json
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, Unpack

import polars as pl
from filelock import FileLock

from bmfkit.core.code_hash import PACKAGE_HASH
from bmfkit.core.errors import warn
from bmfkit.core.files import PathLike, atomic, digest
from bmfkit.core.layout import Layout
from bmfkit.core.parquet import KEPT, ROW_GROUP, aligned, rows_at, scan_file, scan_pinned
from bmfkit.core.unstable import footer_of, parquet_sink, write_all
from bmfkit.core.wording import listed
from bmfkit.query.fields import select
from bmfkit.query.filters import Filters
from bmfkit.query.load import checked_conditions
from bmfkit.timeline.releases import STATE, SUBSECTION, Month, months_of
from bmfkit.workspace import catalog
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import PARQUET, Workspace
from bmfkit.workspace.scope import DELISTED, area_of

# The narrow running record from which the unified table's own columns come. A month is folded in at a time.


LEDGER = pl.Schema(
    {
        "ein": pl.String,
        STATE: pl.String,
        SUBSECTION: pl.Int32,
        "first_vintage_ym": pl.String,
        "last_vintage_ym": pl.String,
        "bmf_vintages_observed": pl.Int32,
        "gap_count": pl.Int32,
        "exit_vintage_ym": pl.String,
        "exit_reason": pl.String,
        "earliest_ruling_date": pl.Date,
        "last_known_ntee_code": pl.String,
        "last_known_ntee_vintage_ym": pl.String,
        "row": pl.UInt32,  # in the table that holds the EIN's newest record
    }
)


def fold(ledger: pl.DataFrame, month: Month, earlier: Sequence[Month], table: pl.LazyFrame) -> pl.DataFrame:
    """The ledger after a month that is later than all of those in it."""
    listed = table.with_row_index("new_row").select(
        "ein", "new_row", "ruling_date", "ntee_code_clean", new_state=STATE, new_subsection=SUBSECTION
    )
    listed = listed.drop_nulls("ein").collect().filter(pl.col("ein").is_first_distinct()).lazy()
    is_listed, this = pl.col("new_row").is_not_null(), pl.lit(month.vintage)
    last, exited, reason = pl.col("last_vintage_ym"), pl.col("exit_vintage_ym"), pl.col("exit_reason")
    is_missed = month.would_list(last)
    # One that turns up in a state which its exit vintage did not cover had only moved.
    seen_there = [each.vintage + area for each in earlier for area in each.manifest.scope.areas]
    had_left = (reason == DELISTED) | (exited + area_of(pl.col("new_state"))).is_in(seen_there)

    def plus_one(name: str, counts: pl.Expr) -> pl.Expr:
        return pl.col(name).fill_null(0) + (is_listed & counts).fill_null(False).cast(pl.Int32)

    def newest(new: str | pl.Expr, old: str | pl.Expr) -> pl.Expr:
        return pl.when(is_listed).then(new).otherwise(old)

    both = ledger.lazy().join(listed, on="ein", how="full", coalesce=True)
    return both.select(
        "ein",
        newest("new_state", STATE).alias(STATE),
        newest("new_subsection", SUBSECTION).alias(SUBSECTION),
        first_vintage_ym=pl.coalesce("first_vintage_ym", this),
        last_vintage_ym=newest(this, last),
        bmf_vintages_observed=plus_one("bmf_vintages_observed", ~last.fill_null("").is_in(month.same_release)),
        gap_count=plus_one("gap_count", had_left & ~exited.is_in(month.same_release)),
        exit_vintage_ym=pl.when(~is_listed).then(pl.coalesce(exited, pl.when(is_missed).then(this))),
        exit_reason=pl.when(~is_listed).then(
            pl.when(is_missed & reason.ne_missing(DELISTED))
            .then(pl.lit(month.manifest.scope.absence))
            .otherwise(reason)
        ),
        earliest_ruling_date=pl.min_horizontal("earliest_ruling_date", "ruling_date"),
        last_known_ntee_code=pl.coalesce("ntee_code_clean", "last_known_ntee_code"),
        last_known_ntee_vintage_ym=pl.when(pl.col("ntee_code_clean").is_not_null())
        .then(this)
        .otherwise("last_known_ntee_vintage_ym"),
        row=pl.coalesce("new_row", "row"),
    ).collect()


def unify(*, root: PathLike | None = None, force: bool = False, allow_mixed_rules: bool = False) -> Path:
    """Bring the unified table's file up to date with the workspace's vintages, and give its path.

    Later months are added to what is there. An earlier or replaced month rebuilds it, to the same result.

    Args:
        root: The workspace.
        force: Rebuild it anyway.
        allow_mixed_rules: Do not warn that the vintages were built under different rules.
    """
    workspace = Workspace.at(root)
    months = months_of(catalog.history(workspace))
    return _unify(workspace, months, force, allow_mixed_rules)


def _unify(workspace: Workspace, months: list[Month], force: bool, allow_mixed_rules: bool) -> Path:
    if not allow_mixed_rules:
        _warn_of_mixed_rules(months)
    wanted = [_identity(month) for month in months]
    if force or _folded(workspace.unified) != wanted:
        with FileLock(workspace.lock("unify")):
            folded = [] if force else _folded(workspace.unified)
            if folded != wanted:
                _write(workspace, months, len(folded) if folded == wanted[: len(folded)] else 0)
    return workspace.unified


def unified(
    *,
    root: PathLike | None = None,
    columns: str | Sequence[str] | None = None,
    allow_mixed_rules: bool = False,
    **filters: Unpack[Filters],
) -> pl.DataFrame:
    """A row for each EIN ever seen: its newest record, when it was listed, and whether it still is.

    It is brought up to date first. `pl.scan_parquet(unify())` is a LazyFrame.

    Args:
        root: The workspace.
        columns: With None, all.
        allow_mixed_rules: Do not warn that the vintages were built under different rules.
        filters: As in `load`. They go by the newest record.
    """
    return select(scan_unified(Workspace.at(root), filters, allow_mixed_rules)[0], columns).collect()


def scan_unified(
    workspace: Workspace, filters: Mapping[str, Any], allow_mixed_rules: bool = True
) -> tuple[pl.LazyFrame, list[Manifest]]:
    """The rows that pass the filters, and the vintages that they are from."""
    manifests = catalog.history(workspace)
    table = scan_pinned(_unify(workspace, months_of(manifests), False, allow_mixed_rules))
    return table.filter(True, *checked_conditions(table, filters, *manifests).values()), manifests


def year_of(vintage: pl.Expr) -> pl.Expr:
    return vintage.str.head(4).cast(pl.Int32)


def _warn_of_mixed_rules(months: Sequence[Month]) -> None:
    latest = max((month.manifest for month in reversed(months)), key=lambda manifest: manifest.built_at)
    if others := [month.vintage for month in months if month.manifest.rules.changes_to(latest.rules)]:
        warn(
            f"{listed(others)} and {latest.vintage} were built under different rules, so a cleaned value or a label "
            "can depend on the month it is from. To bring them up to date: `bmfkit backfill --source workspace`."
        )


def _identity(month: Month) -> str:
    manifest = month.manifest
    return digest(
        [
            PACKAGE_HASH,
            month.vintage,
            month.release,
            manifest.outputs[PARQUET].sha256,
            manifest.layout,
            asdict(manifest.scope),
        ]
    )


def _folded(path: Path) -> list[str]:
    """The months that the file holds; none if it is missing or damaged."""
    with suppress(OSError, KeyError, ValueError, pl.exceptions.PolarsError):
        return list(json.loads(footer_of(path)["bmfkit"])["months"])
    return []


def _write(workspace: Workspace, months: list[Month], done: int) -> None:
    """Fold the months after the first `done` into the ledger, then fetch each EIN's newest record from where it is."""
    ledger = pl.DataFrame(schema=LEDGER)
    holders: list[tuple[pl.LazyFrame, list[str]]] = []
    if done:
        before = scan_file(workspace.unified)
        ledger = before.with_row_index("row").select(LEDGER.names()).collect()
        holders.append((before, [month.vintage for month in months[:done]]))
    for position, month in enumerate(months[done:], done):
        table = catalog.scan_processed(workspace, month.manifest)
        ledger = fold(ledger, month, months[:position], table)
        holders.append((table, [month.vintage]))

    first, last = pl.col("first_vintage_ym"), pl.col("last_vintage_ym")
    legacy = [month.vintage for month in months if month.manifest.layout == Layout.LEGACY]
    own_columns = [
        first,
        last,
        year_of(first).alias("first_year_in_bmf"),
        year_of(last).alias("last_year_in_bmf"),
        pl.col("bmf_vintages_observed"),
        pl.when(last.is_in(legacy)).then(pl.lit("legacy")).otherwise(pl.lit("current")).alias("bmf_source"),
        pl.col("exit_vintage_ym").is_null().alias("is_active"),
        *map(pl.col, ("exit_vintage_ym", "exit_reason", "gap_count", "earliest_ruling_date")),
        *map(pl.col, ("last_known_ntee_code", "last_known_ntee_vintage_ym")),
        # NCCS's two spellings that a spreadsheet cannot take for a number
        ("ein-" + pl.col("ein")).alias("ein_prefixed"),
        ("EIN-" + pl.col("ein")).alias("EIN2"),
    ]
    added = [column.meta.output_name() for column in own_columns]
    tables = aligned([table.drop(added, strict=False) for table, _ in holders])
    parts = []
    for table, (_, vintages) in zip(reversed(tables), reversed(holders), strict=True):
        own = ledger.filter(last.is_in(vintages)).sort("row")
        records = rows_at(table, own["row"])
        parts.append(pl.concat([records, own.lazy().select(own_columns)], how="horizontal"))
    footer = {"bmfkit": json.dumps({"months": list(map(_identity, months)), "vintages": [m.vintage for m in months]})}
    _sink(parts, workspace.unified, footer)


def _sink(parts: list[pl.LazyFrame], target: Path, footer: dict[str, str]) -> None:
    """A few rows picked from a month keep all of its text in memory, so each older part is put on disk by itself."""
    scratch = target.parent / ".scratch"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True, exist_ok=True)
    newest, *older = parts
    files = [scratch / f"{number}.parquet" for number in range(len(older))]
    try:
        for part, file in zip(older, files, strict=True):
            part.sink_parquet(file, compression="lz4", statistics=False, row_group_size=ROW_GROUP // 8)
        with atomic(scratch / target.name) as draft:
            whole = pl.concat([newest, *map(scan_file, files)], how="diagonal")
            write_all([parquet_sink(whole, draft, footer, **KEPT)])
        (scratch / target.name).replace(target)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
