"""The unified table, which has one row for each EIN that any vintage lists.

It is built in two passes, so that whole vintages are never in memory. The first pass adds one vintage at a time to a
narrow presence table, which records when each EIN was listed. The second fetches each EIN's newest record.
"""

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
from bmfkit.query.fields import select
from bmfkit.query.filter_spec import Filters, takes_filters
from bmfkit.query.load import checked_conditions
from bmfkit.query.records import first_row_per_ein
from bmfkit.timeline.snapshots import STATE, SUBSECTION, Snapshot, snapshots_of
from bmfkit.workspace import catalog
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import PARQUET, Workspace
from bmfkit.workspace.scope import DELISTED, area_of

#: The presence table also has a column `row`: the position of the EIN's newest record in the table that contains it.
PRESENCE_SCHEMA = pl.Schema(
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
    }
)


@takes_filters
def unified(
    *,
    root: PathLike | None = None,
    columns: str | Sequence[str] | None = None,
    allow_mixed_rules: bool = False,
    **filters: Unpack[Filters],
) -> pl.DataFrame:
    """Load a table of every organization that any vintage lists, including those that have left.

    The stored table is brought up to date first. For a LazyFrame, use `pl.scan_parquet(bmfkit.unify())`.

    Args:
        root: The workspace. By default, $BMFKIT_ROOT or the current folder.
        columns: The columns to return. By default, all.
        allow_mixed_rules: Do not warn that the vintages were built under different rules.
        **filters: As in `load`. They apply to each organization's newest record.

    Returns:
        A row for each EIN, with its newest record and columns that say when it was listed, such as `first_vintage_ym`,
        `last_vintage_ym`, `is_active`, `exit_vintage_ym` and `gap_count`.

    Raises:
        UsageError: A column or a filter is unknown.
        NotFoundError: No vintage has been built, or none covers a state in the filters.

    Example:
        >>> table = bmfkit.unified(columns=["ein", "last_vintage_ym", "is_active"])
        >>> table.filter(is_active=False).row(0)
        ('07-9000000', '2026-03', False)
    """
    table, _ = scan_unified(Workspace.at(root), filters, allow_mixed_rules)
    return select(table, columns).collect()


def unify(*, root: PathLike | None = None, force: bool = False, allow_mixed_rules: bool = False) -> Path:
    """Bring the stored unified table up to date with the workspace's vintages.

    A later vintage is added to the stored table. An earlier or replaced vintage causes a rebuild. The result is the
    same either way.

    Args:
        root: The workspace. By default, $BMFKIT_ROOT or the current folder.
        force: Rebuild the table even if it is up to date.
        allow_mixed_rules: Do not warn that the vintages were built under different rules.

    Returns:
        The path of the parquet file.

    Raises:
        NotFoundError: No vintage has been built.
        DataError: A vintage's processed file is missing or damaged.

    Example:
        >>> path = bmfkit.unify()
        >>> path.name
        'bmf_unified.parquet'
        >>> pl.scan_parquet(path).select(pl.len()).collect().item()
        905
    """
    workspace = Workspace.at(root)
    _update(workspace, catalog.history(workspace), force=force, allow_mixed_rules=allow_mixed_rules)
    return workspace.unified


def scan_unified(
    workspace: Workspace, filters: Mapping[str, Any], allow_mixed_rules: bool
) -> tuple[pl.LazyFrame, list[Manifest]]:
    """Update the unified table, and return the rows that pass the filters and the vintages that it was built from."""
    manifests = catalog.history(workspace)
    _update(workspace, manifests, force=False, allow_mixed_rules=allow_mixed_rules)
    table = scan_pinned(workspace.unified)
    conditions = checked_conditions(table, filters, *manifests)
    return table.filter(True, *conditions.values()), manifests


def year_of(vintage: pl.Expr) -> pl.Expr:
    return vintage.str.head(4).cast(pl.Int32)


def _update(workspace: Workspace, manifests: Sequence[Manifest], *, force: bool, allow_mixed_rules: bool) -> None:
    if not allow_mixed_rules:
        _warn_of_mixed_rules(manifests)
    snapshots = snapshots_of(manifests)
    wanted = [_fingerprint(snapshot) for snapshot in snapshots]
    if not force and _stored_fingerprints(workspace.unified) == wanted:
        return
    with FileLock(workspace.lock("unify")):
        # Read the file again, because another process may have updated it while this one waited for the lock.
        stored = [] if force else _stored_fingerprints(workspace.unified)
        if stored == wanted:
            return
        can_extend = stored == wanted[: len(stored)]
        parts = _build(workspace, snapshots, reused=len(stored) if can_extend else 0)
        contents = {"months": wanted, "vintages": [snapshot.vintage for snapshot in snapshots]}
        _write(parts, workspace.unified, footer={"bmfkit": json.dumps(contents)})


def _warn_of_mixed_rules(manifests: Sequence[Manifest]) -> None:
    last_built = max(reversed(manifests), key=lambda manifest: manifest.built_at)
    rules = last_built.rules.as_read()
    others = [manifest.vintage for manifest in manifests if manifest.rules.as_read().changes_to(rules)]
    if others:
        warn(
            f"{listed(others)} and {last_built.vintage} were built under different rules, so a cleaned value or a "
            "label can depend on the month it is from. To bring them up to date: `bmfkit backfill --source workspace`."
        )


def _fingerprint(snapshot: Snapshot) -> str:
    """Hash everything that decides what a snapshot contributes to the unified table."""
    manifest = snapshot.manifest
    data_hash = manifest.outputs[PARQUET].sha256
    scope = asdict(manifest.scope)
    return digest([PACKAGE_HASH, snapshot.vintage, snapshot.release, data_hash, manifest.layout, scope])


def _stored_fingerprints(path: Path) -> list[str]:
    """Return the fingerprints of the snapshots in the stored table, or none if the file is missing or damaged."""
    try:
        return list(json.loads(footer_of(path)["bmfkit"])["months"])
    except (OSError, KeyError, ValueError, pl.exceptions.PolarsError):
        return []


def _build(workspace: Workspace, snapshots: Sequence[Snapshot], reused: int) -> list[pl.LazyFrame]:
    """Return the unified rows in parts, newest first. The stored table stands in for the first `reused` snapshots."""
    tables: list[pl.LazyFrame] = []
    vintages_of_tables: list[list[str]] = []
    presence = pl.DataFrame(schema=PRESENCE_SCHEMA).with_row_index("row")
    if reused:
        stored = scan_file(workspace.unified)
        presence = stored.select(PRESENCE_SCHEMA.names()).with_row_index("row").collect()
        tables.append(stored)
        vintages_of_tables.append([snapshot.vintage for snapshot in snapshots[:reused]])
    for position in range(reused, len(snapshots)):
        snapshot = snapshots[position]
        table = catalog.scan_processed(workspace, snapshot.manifest)
        presence = _add_snapshot(presence, table, snapshot, earlier=snapshots[:position])
        tables.append(table)
        vintages_of_tables.append([snapshot.vintage])

    history_columns = _history_columns(snapshots)
    tables = aligned([table.drop(list(history_columns), strict=False) for table in tables])
    parts = []
    for table, vintages in zip(reversed(tables), reversed(vintages_of_tables), strict=True):
        last_seen_here = presence.filter(pl.col("last_vintage_ym").is_in(vintages)).sort("row")
        records = rows_at(table, last_seen_here["row"])
        parts.append(pl.concat([records, last_seen_here.lazy().select(**history_columns)], how="horizontal"))
    return parts


def _add_snapshot(
    presence: pl.DataFrame, table: pl.LazyFrame, snapshot: Snapshot, earlier: Sequence[Snapshot]
) -> pl.DataFrame:
    """Update the presence table with a snapshot that is later than all those already in it."""
    listing = table.select("ein", "ruling_date", "ntee_code_clean", new_state=STATE, new_subsection=SUBSECTION)
    listing = first_row_per_ein(listing.with_row_index("new_row").collect()).lazy()
    joined = presence.lazy().join(listing, on="ein", how="full", coalesce=True)

    this_vintage = pl.lit(snapshot.vintage)
    last_vintage = pl.col("last_vintage_ym")
    exit_vintage = pl.col("exit_vintage_ym")
    exit_reason = pl.col("exit_reason")
    is_listed = pl.col("new_row").is_not_null()
    should_be_listed = snapshot.would_list(last_vintage)
    has_ntee_code = pl.col("ntee_code_clean").is_not_null()

    is_new_release = ~last_vintage.fill_null("").is_in(snapshot.same_release)
    ends_gap = _had_left(earlier) & ~exit_vintage.is_in(snapshot.same_release)
    exit_vintage_if_absent = pl.coalesce(exit_vintage, pl.when(should_be_listed).then(this_vintage))
    # "Delisted" is the stronger finding, so a later vintage of a few states does not replace it.
    exit_reason_if_absent = (
        pl.when(should_be_listed & exit_reason.ne_missing(DELISTED))
        .then(pl.lit(snapshot.manifest.scope.absence))
        .otherwise(exit_reason)
    )
    return joined.select(
        "ein",
        pl.when(is_listed).then("new_state").otherwise(STATE).alias(STATE),
        pl.when(is_listed).then("new_subsection").otherwise(SUBSECTION).alias(SUBSECTION),
        first_vintage_ym=pl.coalesce("first_vintage_ym", this_vintage),
        last_vintage_ym=pl.when(is_listed).then(this_vintage).otherwise(last_vintage),
        bmf_vintages_observed=_incremented("bmf_vintages_observed", is_listed & is_new_release),
        gap_count=_incremented("gap_count", is_listed & ends_gap),
        exit_vintage_ym=pl.when(~is_listed).then(exit_vintage_if_absent),
        exit_reason=pl.when(~is_listed).then(exit_reason_if_absent),
        earliest_ruling_date=pl.min_horizontal("earliest_ruling_date", "ruling_date"),
        last_known_ntee_code=pl.coalesce("ntee_code_clean", "last_known_ntee_code"),
        last_known_ntee_vintage_ym=pl.when(has_ntee_code).then(this_vintage).otherwise("last_known_ntee_vintage_ym"),
        row=pl.coalesce("new_row", "row"),
    ).collect()


def _had_left(earlier: Sequence[Snapshot]) -> pl.Expr:
    """Test whether an organization that has reappeared had really left.

    If it reappears in a state that its exit vintage did not cover, it had only moved.
    """
    # Each pair of a vintage and an area is written as one string, such as "2026-03WY".
    covered_pairs = [snapshot.vintage + area for snapshot in earlier for area in snapshot.manifest.scope.areas]
    pair = pl.col("exit_vintage_ym") + area_of(pl.col("new_state"))
    return (pl.col("exit_reason") == DELISTED) | pair.is_in(covered_pairs)


def _incremented(counter: str, condition: pl.Expr) -> pl.Expr:
    return pl.col(counter).fill_null(0) + condition.fill_null(False).cast(pl.Int32)


def _history_columns(snapshots: Sequence[Snapshot]) -> dict[str, pl.Expr]:
    """Return the columns that follow each record in the unified table, as expressions on the presence table."""
    first_vintage = pl.col("first_vintage_ym")
    last_vintage = pl.col("last_vintage_ym")
    legacy_vintages = [snapshot.vintage for snapshot in snapshots if snapshot.manifest.layout == Layout.LEGACY]
    return {
        "first_vintage_ym": first_vintage,
        "last_vintage_ym": last_vintage,
        "first_year_in_bmf": year_of(first_vintage),
        "last_year_in_bmf": year_of(last_vintage),
        "bmf_vintages_observed": pl.col("bmf_vintages_observed"),
        "bmf_source": pl.when(last_vintage.is_in(legacy_vintages)).then(pl.lit("legacy")).otherwise(pl.lit("current")),
        "is_active": pl.col("exit_vintage_ym").is_null(),
        "exit_vintage_ym": pl.col("exit_vintage_ym"),
        "exit_reason": pl.col("exit_reason"),
        "gap_count": pl.col("gap_count"),
        "earliest_ruling_date": pl.col("earliest_ruling_date"),
        "last_known_ntee_code": pl.col("last_known_ntee_code"),
        "last_known_ntee_vintage_ym": pl.col("last_known_ntee_vintage_ym"),
        # NCCS's two join keys. The prefix stops a spreadsheet from reading the EIN as a number.
        "ein_prefixed": "ein-" + pl.col("ein"),
        "EIN2": "EIN-" + pl.col("ein"),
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
