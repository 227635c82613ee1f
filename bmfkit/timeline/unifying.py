"""One row for each EIN ever seen."""

import json
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import polars as pl
from filelock import FileLock

from bmfkit.analysis.loading import select
from bmfkit.errors import warn
from bmfkit.files import PathLike, atomic, code_digest, digest
from bmfkit.layout import Layout
from bmfkit.parquet import ROW_GROUP, rows_at, scan_file
from bmfkit.scope import area_of
from bmfkit.store import catalog
from bmfkit.store.workspace import Workspace
from bmfkit.timeline.ledger import LEDGER, STATE, fold
from bmfkit.timeline.releases import Month, months_of
from bmfkit.wording import listed

CODE = code_digest("timeline/ledger.py", "timeline/releases.py", "timeline/unifying.py", "scope.py")


def unify(*, root: PathLike | None = None, force: bool = False, allow_mixed_rules: bool = False) -> Path:
    """Bring the unified table's file up to date with the workspace's vintages, and give its path.

    Later months are added to what is there. An earlier or replaced month, or `force`, rebuilds it, to the same result.
    """
    workspace = Workspace.at(root)
    months = months_of(catalog.built(workspace))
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
    *, root: PathLike | None = None, columns: str | Sequence[str] | None = None, allow_mixed_rules: bool = False
) -> pl.DataFrame:
    """A row for each EIN ever seen: its newest record, when it was listed, and whether it still is.

    It is brought up to date first. For a LazyFrame, use `pl.scan_parquet(unify())`.
    """
    return select(scan_file(unify(root=root, allow_mixed_rules=allow_mixed_rules)), columns).collect()


def births_and_exits(*, root: PathLike | None = None, allow_mixed_rules: bool = False) -> pl.DataFrame:
    """Organizations by the year in which they first appeared, and in which they left for good.

    Those in the first vintage to cover their state are `already_listed`, not births.
    """
    table = scan_file(unify(root=root, allow_mixed_rules=allow_mixed_rules))
    manifests = catalog.built(Workspace.at(root))
    first_to_cover = {area: manifest.vintage for manifest in reversed(manifests) for area in manifest.scope.areas}
    first = pl.col("first_vintage_ym")
    was_there = first <= area_of(pl.col(STATE)).replace_strict(first_to_cover, default=first)
    entries = table.group_by(year=_year(first)).agg(already_listed=was_there.sum(), births=(~was_there).sum())
    exits = table.group_by(year=_year(pl.col("exit_vintage_ym"))).agg(exits=pl.len())
    years = pl.LazyFrame({"year": sorted({int(manifest.vintage[:4]) for manifest in manifests})}, {"year": pl.Int32})
    counts = years.join(entries, on="year", how="left").join(exits, on="year", how="left").fill_null(0).cast(pl.Int32)
    return counts.with_columns(net=pl.col("births") - pl.col("exits")).sort("year").collect()


def _year(vintage: pl.Expr) -> pl.Expr:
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
    return digest([CODE, month.vintage, month.release, manifest.build, manifest.layout, asdict(manifest.scope)])


def _folded(path: Path) -> list[str]:
    """The months that the file holds; none if it is missing or damaged."""
    with suppress(OSError, KeyError, ValueError, pl.exceptions.PolarsError):
        return list(json.loads(pl.read_parquet_metadata(path)["bmfkit"])["months"])
    return []


def _write(workspace: Workspace, months: list[Month], done: int) -> None:
    """Fold the months after the first `done` into the ledger, then fetch each EIN's newest record from where it is."""
    ledger = pl.DataFrame(schema=LEDGER)
    holders: list[tuple[pl.LazyFrame, list[str]]] = []
    if done:
        before = scan_file(workspace.unified)
        ledger = before.with_row_index("row").select(LEDGER.names()).collect()
        holders.append((before, [month.vintage for month in months[:done]]))
    for month in months[done:]:
        table = catalog.scan_processed(workspace, month.manifest)
        ledger = fold(ledger, month, table)
        holders.append((table, [month.vintage]))

    first, last = pl.col("first_vintage_ym"), pl.col("last_vintage_ym")
    legacy = [month.vintage for month in months if month.manifest.layout == Layout.LEGACY]
    own_columns = [
        first,
        last,
        _year(first).alias("first_year_in_bmf"),
        _year(last).alias("last_year_in_bmf"),
        pl.col("bmf_vintages_observed"),
        pl.when(last.is_in(legacy)).then(pl.lit("legacy")).otherwise(pl.lit("current")).alias("bmf_source"),
        pl.col("exit_vintage_ym").is_null().alias("is_active"),
        pl.col(
            "exit_vintage_ym", "gap_count", "earliest_ruling_date", "last_known_ntee_code", "last_known_ntee_vintage_ym"
        ),
    ]
    record_columns = holders[-1][0].collect_schema().names()
    parts = []
    for table, vintages in reversed(holders):
        own = ledger.filter(last.is_in(vintages)).sort("row")
        records = rows_at(table.select(record_columns), own["row"])
        parts.append(pl.concat([records, own.lazy().select(own_columns)], how="horizontal"))
    footer = {"bmfkit": json.dumps({"months": list(map(_identity, months)), "vintages": [m.vintage for m in months]})}
    _sink(parts, workspace.unified, footer)


def _sink(parts: list[pl.LazyFrame], target: Path, footer: dict[str, str]) -> None:
    """A few rows picked from a month keep all of its text in memory, so each older part is put on disk by itself."""
    scratch = target.parent / ".scratch"
    shutil.rmtree(scratch, ignore_errors=True)
    newest, *older = parts
    files = [scratch / f"{number}.parquet" for number in range(len(older))]
    try:
        for part, file in zip(older, files, strict=True):
            part.sink_parquet(file, compression="lz4", statistics=False, row_group_size=ROW_GROUP // 8, mkdir=True)
        with atomic(scratch / target.name) as draft:
            whole = pl.concat([newest, *map(scan_file, files)], how="diagonal")
            whole.sink_parquet(draft, compression="lz4", row_group_size=ROW_GROUP, metadata=footer)
        (scratch / target.name).replace(target)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
