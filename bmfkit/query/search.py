"""Finding organizations by name."""

import datetime as dt
from collections.abc import Mapping, Sequence
from typing import Unpack

import numpy as np
import polars as pl
from numpy.typing import NDArray
from rapidfuzz import fuzz

from bmfkit.core.arguments import option
from bmfkit.core.errors import UsageError, warn
from bmfkit.core.files import PathLike
from bmfkit.core.layout import EIN_CELL
from bmfkit.core.parquet import aligned, rows_at
from bmfkit.core.progress import Progress, reporting
from bmfkit.matching.candidates import find_candidates
from bmfkit.matching.compare import compare_names, expand_listed_names, share_found
from bmfkit.matching.index import Index, open_index
from bmfkit.matching.normalize import normalize_names, parse_addresses
from bmfkit.query.fields import added_name, select
from bmfkit.query.filter_spec import Filters, takes_filters
from bmfkit.query.load import BRIEF_COLUMNS, checked_conditions, scope_note
from bmfkit.query.named_places import areas_asked
from bmfkit.query.records import months_searched
from bmfkit.workspace import catalog
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import Workspace

MOST_WORDS = 16
MOST_CHARACTERS = 20 * MOST_WORDS
LEAST_CANDIDATES = 400
LEAST_SCORE = 0.4


@takes_filters
def search(
    text: str,
    *,
    limit: int = 10,
    vintage: str | None = None,
    root: PathLike | None = None,
    as_of: str | dt.date | None = None,
    columns: str | Sequence[str] | None = None,
    last_known: bool = False,
    progress: Progress | bool | None = None,
    **filters: Unpack[Filters],
) -> pl.DataFrame:
    """Find the organizations whose legal or secondary name best matches the text.

    Args:
        text: A name of up to 16 words. Word order, punctuation, common abbreviations and a typo do not matter.
        limit: The most organizations to return.
        vintage: The month, like "2026-04". The default is the newest vintage that passed its checks.
        root: The workspace. The default is $BMFKIT_ROOT, or else the current folder.
        as_of: Use the vintage that was in force on this date, instead of naming a vintage.
        columns: The columns to return, as in `load`. The default is a few columns that identify each organization.
        last_known: Also search former names, and organizations that are no longer listed. This adds the columns
            `former_name` and `bmf_vintage`, the vintage of the record that is shown.
        progress: How to report the indexing that the first search of a vintage does, as in `match`.
        **filters: Each filter takes one value or several, as in `load`.

    Returns:
        A DataFrame with a `score` from 0 to 1, best match first. Among equal scores, larger revenue comes first.

    Raises:
        UsageError: The text is empty or too long, the limit is below 1, or a filter or a column is unknown.
        NotFoundError: The vintage has not been built, or does not cover a state that you asked for.

    Example:
        >>> bmfkit.search("sample order, made up", limit=1, columns=["ein", "org_name_display"]).rows()
        [('07-0000001', 'Made-Up Order of the Sample', 0.991)]
    """
    typed = _normalized(text)
    if limit < 1:
        raise UsageError(f"{option('limit')} must be at least 1.")
    workspace = Workspace.at(root)
    manifest = catalog.select_vintage(workspace, vintage, as_of, areas_asked(filters))
    months = months_searched(workspace, manifest, last_known)
    tables = [catalog.scan_processed(workspace, month) for month in months]
    if last_known:
        tables = aligned(tables[::-1])[::-1]  # `aligned` takes the oldest first
    shown = [select(table, columns or BRIEF_COLUMNS, month) for table, month in zip(tables, months, strict=True)]
    conditions = checked_conditions(tables[0], filters, manifest)

    with reporting(progress) as reporter:
        index = open_index(workspace, months, reporter)
    query = parse_addresses(pl.DataFrame({"name": [text]})).with_columns(typed).with_row_index("id")
    allowed = _passing_entries(index, tables, conditions) if conditions else None
    limit = min(limit, index.entries.num_rows)
    chosen = find_candidates(index, query, max(LEAST_CANDIDATES, 2 * limit), among=allowed)
    best = _best_first(index.entries_at(chosen["entry"]), typed[0]).head(limit)
    if best.is_empty() and not manifest.scope.national:
        warn(f"No name in {manifest.vintage} is close to that text.{scope_note(manifest)}")
    return _records_of(best, shown, months, last_known)


def _normalized(text: str) -> pl.Series:
    """Check the text, and return it in the form that the index holds, as a Series of one value."""
    typed = normalize_names(pl.Series("typed", [text[:MOST_CHARACTERS]]))
    words = set((typed[0] or "").split())
    if not words or len(words) > MOST_WORDS or len(text) > MOST_CHARACTERS:
        raise UsageError(f"Search for a name of 1 to {MOST_WORDS} words.")
    if EIN_CELL.fullmatch(text.strip()):
        warn(f"Search looks only at names. For an EIN, use `bmfkit show {text.strip()}`.")
    return typed


def _passing_entries(
    index: Index, tables: Sequence[pl.LazyFrame], conditions: Mapping[str, pl.Expr]
) -> NDArray[np.bool_]:
    """Say for each entry of the index whether the organization's last record passes the filters."""
    passes = pl.all_horizontal(conditions.values()).fill_null(False)
    flags_by_month = pl.collect_all(table.select(passes) for table in tables)
    month_starts = np.cumsum([0, *(flags.height for flags in flags_by_month)])
    positions = month_starts[index.column("month")] + index.column("row")
    entry_passes: NDArray[np.bool_] = pl.concat(flags_by_month).to_series().to_numpy()[positions]
    return entry_passes


def _best_first(entries: pl.DataFrame, typed: str) -> pl.DataFrame:
    """Score the entries, and keep each organization's best entry.

    The score depends mostly on how much of the text is in the name, then on how little else the name has, and least on
    word order. A name other than the current legal name loses a little, which breaks ties.
    """
    pairs = compare_names(expand_listed_names(entries).with_columns(typed=pl.lit(typed), place=pl.lit("")))
    same_order = pl.Series([fuzz.ratio(typed, name) / 100 for name in pairs["listed"]], dtype=pl.Float64)
    penalties = pl.sum_horizontal(pl.col("secondary").is_not_null(), pl.col("by") != "legal", "is_former")
    score = share_found("typed") * (0.68 + 0.3 * share_found("listed") + 0.02 * same_order) * (1 - 0.005 * penalties)
    scored = pairs.with_columns(score=score.round(3)).filter(pl.col("score") >= LEAST_SCORE)
    scored = scored.sort("score", "revenue", "entry", descending=[True, True, False], nulls_last=True)
    return scored.unique(["month", "row"], keep="first", maintain_order=True)


def _records_of(
    best: pl.DataFrame, tables: Sequence[pl.LazyFrame], months: Sequence[Manifest], last_known: bool
) -> pl.DataFrame:
    """Fetch each entry's record from the table of its month, and return the records in the order of `best`."""
    best = best.with_row_index("_rank")
    parts = []
    for number in {0, *best["month"]}:  # the first month gives the columns even if nothing matched
        entries = best.filter(month=number).sort("row")
        records = rows_at(tables[number], entries["row"]).collect()
        added = [pl.col("_rank"), pl.col("score")]
        if last_known:
            added.append(pl.col("former_name").alias(added_name("former_name", records.columns)))
            added.append(pl.lit(months[number].vintage).alias("bmf_vintage"))
        parts.append(records.hstack(entries.select(added)))
    return pl.concat(parts).sort("_rank").drop("_rank")
