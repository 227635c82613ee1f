"""The unified table, which has one row for each EIN that any vintage lists.

It is built in two passes, so that whole vintages are never in memory. The first pass adds one vintage at a time to a
narrow presence table, which records when each EIN was listed. The second fetches each EIN's newest record.
"""

import datetime as dt
import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, Unpack

import polars as pl
from filelock import FileLock

from bmfkit.core.errors import warn
from bmfkit.core.files import PACKAGE_HASH, PathLike, atomic, digest, replace_file
from bmfkit.core.layout import Layout
from bmfkit.core.parquet import PARQUET_SETTINGS, ROW_GROUP, aligned, rows_at, scan_file, scan_pinned
from bmfkit.core.unstable import footer_of, parquet_sink, write_all
from bmfkit.core.wording import listed
from bmfkit.query.fields import Names, select
from bmfkit.query.filter_spec import Filters, takes_filters
from bmfkit.query.filters import passing
from bmfkit.query.load import checked_conditions
from bmfkit.timeline.presence import EIN_AS_ID, ROW, STATE, SUBSECTION, Timeline, listing
from bmfkit.workspace import catalog
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import PARQUET, Workspace

#: The columns of the presence table that `Timeline.advance` does not maintain. ROW is the position of the EIN's newest
#: record in the table that contains it.
SUMMARY_SCHEMA = pl.Schema(
    {
        ROW: pl.UInt32,
        "first_vintage_ym": pl.String,
        "bmf_vintages_observed": pl.Int32,
        "gap_count": pl.Int32,
        "earliest_ruling_date": pl.Date,
        "last_known_ntee_code": pl.String,
        "last_known_ntee_vintage_ym": pl.String,
    }
)
#: NCCS's two join keys. The prefix stops a spreadsheet from reading the EIN as a number.
JOIN_KEYS = {"ein_prefixed": "ein-" + pl.col("ein"), "EIN2": "EIN-" + pl.col("ein")}


@takes_filters
def unified(
    *,
    root: PathLike | None = None,
    as_of: str | dt.date | None = None,
    columns: str | Sequence[str] | None = None,
    allow_mixed_rules: bool = False,
    **filters: Unpack[Filters],
) -> pl.DataFrame:
    """Load a table of every organization that any vintage lists, including those that have left.

    The stored table is brought up to date first. For a LazyFrame, use `pl.scan_parquet(bmfkit.unify())`.

    Args:
        root: The workspace. By default, $BMFKIT_ROOT or the current folder.
        as_of: Use only the vintages that had been released by this date. That table is stored separately.
        columns: The columns to return. By default, all.
        allow_mixed_rules: Do not warn that the vintages were built under different rules.
        **filters: As in `load`. They apply to each organization's newest record.

    Returns:
        A row for each EIN, with its newest record and columns that say when it was listed, such as `first_vintage_ym`,
        `last_vintage_ym`, `is_active`, `exit_vintage_ym` and `gap_count`.

    Raises:
        UsageError: A column or a filter is unknown, or `as_of` is not a date.
        NotFoundError: No vintage had been released by `as_of`, or none covers a state in the filters.

    Example:
        >>> table = bmfkit.unified(columns=["ein", "last_vintage_ym", "is_active"])
        >>> table.filter(is_active=False).row(0)
        ('07-9000000', '2026-03', False)
    """
    workspace = Workspace.at(root)
    return scan_unified(workspace, filters, as_of, columns=columns, allow_mixed_rules=allow_mixed_rules).collect()


def unify(
    *,
    root: PathLike | None = None,
    as_of: str | dt.date | None = None,
    force: bool = False,
    allow_mixed_rules: bool = False,
) -> Path:
    """Bring the stored unified table up to date with the workspace's vintages.

    A later vintage is added to the stored table. An earlier or replaced vintage causes a rebuild. The result is the
    same either way.

    Args:
        root: The workspace. By default, $BMFKIT_ROOT or the current folder.
        as_of: Use only the vintages that had been released by this date. The table is then stored as
            bmf_unified_as_of.parquet, which the next call with another date replaces.
        force: Rebuild the table even if it is up to date.
        allow_mixed_rules: Do not warn that the vintages were built under different rules.

    Returns:
        The path of the parquet file.

    Raises:
        NotFoundError: No vintage has been built, or none had been released by `as_of`.
        DataError: A vintage's processed file is missing or damaged.

    Example:
        >>> path = bmfkit.unify()
        >>> path.name
        'bmf_unified.parquet'
        >>> pl.scan_parquet(path).select(pl.len()).collect().item()
        905
    """
    workspace = Workspace.at(root)
    manifests = catalog.history(workspace, as_of)
    if not allow_mixed_rules:
        warn_of_mixed_rules(manifests)
    path = _path(workspace, as_of)
    _scan_updated(workspace, Timeline(manifests), path, force=force)
    return path


def scan_unified(
    workspace: Workspace,
    filters: Mapping[str, Any],
    as_of: str | dt.date | None,
    *,
    columns: Names = None,
    allow_mixed_rules: bool,
) -> pl.LazyFrame:
    """Update the unified table, and return the rows that pass the filters."""
    manifests = catalog.history(workspace, as_of)
    if not allow_mixed_rules:
        warn_of_mixed_rules(manifests)
    table = _scan_updated(workspace, Timeline(manifests), _path(workspace, as_of))
    return select(passing(table, checked_conditions(table, filters, *manifests)), columns, *manifests)


def _path(workspace: Workspace, as_of: str | dt.date | None) -> Path:
    return workspace.unified.with_stem(f"{workspace.unified.stem}_as_of") if as_of else workspace.unified


def _scan_updated(workspace: Workspace, timeline: Timeline, path: Path, *, force: bool = False) -> pl.LazyFrame:
    wanted = [_fingerprint(manifest, timeline.releases[vintage]) for vintage, manifest in timeline.manifests.items()]
    if not force and _stored_fingerprints(path) == wanted:
        table = scan_pinned(path)
        if _stored_fingerprints(path) == wanted:  # A call with another `as_of` may have just replaced the file.
            return table
    with FileLock(workspace.lock("unify")):
        # Read the file again, because another process may have updated it while this one waited for the lock.
        stored = [] if force else _stored_fingerprints(path)
        if stored != wanted:
            can_extend = stored == wanted[: len(stored)]
            parts = _build(workspace, timeline, path, reused=len(stored) if can_extend else 0)
            contents = {"months": wanted, "vintages": list(timeline.manifests)}
            _write(parts, path, footer={"bmfkit": json.dumps(contents)})
        return scan_pinned(path)


def warn_of_mixed_rules(manifests: Sequence[Manifest]) -> None:
    last_built = max(reversed(manifests), key=lambda manifest: manifest.built_at)
    rules = last_built.rules.as_read()
    others = [manifest.vintage for manifest in manifests if manifest.rules.as_read().changes_to(rules)]
    if others:
        warn(
            f"{listed(others)} and {last_built.vintage} were built under different rules, so the same record may "
            "have different cleaned values in each. To rebuild them, run `bmfkit backfill --source workspace`."
        )


def _fingerprint(manifest: Manifest, release: str) -> str:
    """Hash everything that decides what a vintage contributes to the unified table."""
    data_hash = manifest.outputs[PARQUET].sha256
    scope = asdict(manifest.scope)
    return digest([PACKAGE_HASH, manifest.vintage, release, data_hash, manifest.layout, scope])


def _stored_fingerprints(path: Path) -> list[str]:
    """Return the fingerprints of the vintages in the stored table, or none if the file is missing or damaged."""
    try:
        return list(json.loads(footer_of(path)["bmfkit"])["months"])
    except (OSError, KeyError, ValueError, pl.exceptions.PolarsError):
        return []


def _build(workspace: Workspace, timeline: Timeline, stored_path: Path, reused: int) -> list[pl.LazyFrame]:
    """Return the unified rows in parts, newest first. The stored table stands in for the first `reused` vintages."""
    manifests = list(timeline.manifests.values())
    tables: list[pl.LazyFrame] = []
    vintages_of_tables: list[list[str]] = []
    presence = timeline.no_sightings().hstack(SUMMARY_SCHEMA.to_frame())
    if reused:
        stored = scan_file(stored_path)
        columns = stored.with_row_index(ROW).with_columns(
            EIN_AS_ID, last_vintage="last_vintage_ym", exit_vintage="exit_vintage_ym"
        )
        presence = columns.select(presence.columns).cast(presence.schema).collect()
        tables.append(stored)
        vintages_of_tables.append([manifest.vintage for manifest in manifests[:reused]])
    for manifest in manifests[reused:]:
        table = catalog.scan_processed(workspace, manifest)
        presence = _add_vintage(timeline, presence, table, manifest)
        tables.append(table)
        vintages_of_tables.append([manifest.vintage])

    history_columns = _history_columns(manifests)
    tables = aligned([table.drop(*history_columns, *JOIN_KEYS, strict=False) for table in tables])
    parts = []
    for table, vintages in zip(reversed(tables), reversed(vintages_of_tables), strict=True):
        last_seen_here = presence.filter(pl.col("last_vintage").is_in(vintages)).sort(ROW)
        records = rows_at(table, last_seen_here[ROW])
        part = pl.concat([records, last_seen_here.lazy().select(**history_columns)], how="horizontal")
        parts.append(part.with_columns(**JOIN_KEYS))
    return parts


def _add_vintage(timeline: Timeline, presence: pl.DataFrame, table: pl.LazyFrame, manifest: Manifest) -> pl.DataFrame:
    """Update the presence table with a vintage that is later than all those already in it."""
    listed = listing(table, STATE, SUBSECTION, "ruling_date", "ntee_code_clean").rename({ROW: "new_row"})
    this_vintage = pl.lit(manifest.vintage)
    has_ntee_code = pl.col("ntee_code_clean").is_not_null()
    rows = timeline.advance(presence, listed, manifest).with_columns(
        pl.coalesce("new_row", ROW).alias(ROW),
        first_vintage_ym=pl.coalesce("first_vintage_ym", this_vintage),
        bmf_vintages_observed=pl.col("bmf_vintages_observed").fill_null(0) + pl.col("is_new_release"),
        # The first spell ends no gap, and neither does turning up in a state where it may have been all along.
        gap_count=(pl.col("gap_count") + (pl.col("starts_spell") & pl.col("prior_vintage").is_not_null())).fill_null(0),
        earliest_ruling_date=pl.min_horizontal("earliest_ruling_date", "ruling_date"),
        last_known_ntee_code=pl.coalesce("ntee_code_clean", "last_known_ntee_code"),
        last_known_ntee_vintage_ym=pl.when(has_ntee_code).then(this_vintage).otherwise("last_known_ntee_vintage_ym"),
    )
    return rows.select(presence.columns).collect()


def _history_columns(manifests: Sequence[Manifest]) -> dict[str, pl.Expr]:
    """Return the columns that follow each record in the unified table, as expressions on the presence table."""
    first_vintage = pl.col("first_vintage_ym")
    last_vintage = pl.col("last_vintage").cast(pl.String)
    legacy_vintages = [manifest.vintage for manifest in manifests if manifest.layout == Layout.LEGACY]
    return {
        "first_vintage_ym": first_vintage,
        "last_vintage_ym": last_vintage,
        "first_year_in_bmf": first_vintage.str.head(4).cast(pl.Int32),
        "last_year_in_bmf": last_vintage.str.head(4).cast(pl.Int32),
        "bmf_vintages_observed": pl.col("bmf_vintages_observed"),
        "bmf_source": pl.when(last_vintage.is_in(legacy_vintages)).then(pl.lit("legacy")).otherwise(pl.lit("current")),
        "is_active": pl.col("exit_vintage").is_null(),
        "exit_vintage_ym": pl.col("exit_vintage").cast(pl.String),
        "exit_reason": pl.col("exit_reason"),
        "gap_count": pl.col("gap_count"),
        "earliest_ruling_date": pl.col("earliest_ruling_date"),
        "last_known_ntee_code": pl.col("last_known_ntee_code"),
        "last_known_ntee_vintage_ym": pl.col("last_known_ntee_vintage_ym"),
    }


def _write(parts: Sequence[pl.LazyFrame], target: Path, footer: dict[str, str]) -> None:
    """Write the parts to one parquet file, replacing the target atomically."""
    scratch = target.parent / ".scratch"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True, exist_ok=True)
    newest, *older = parts
    try:
        # A few rows filtered from a vintage keep all of its text in memory, so each older part goes to disk first.
        older_files = [scratch / f"{number}.parquet" for number in range(len(older))]
        for part, file in zip(older, older_files, strict=True):
            part.sink_parquet(file, compression="lz4", statistics=False, row_group_size=ROW_GROUP // 8)
        with atomic(scratch / target.name) as temporary:
            rows = pl.concat([newest, *map(scan_file, older_files)], how="diagonal")
            write_all([parquet_sink(rows, temporary, footer, **PARQUET_SETTINGS)])
        replace_file(scratch / target.name, target)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
