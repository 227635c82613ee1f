"""Finding organizations by name."""

import datetime as dt
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import numpy as np
import polars as pl
from numpy.typing import NDArray
from rapidfuzz import fuzz

from bmfkit.core.errors import UsageError, warn
from bmfkit.core.files import PathLike
from bmfkit.core.layout import EIN_CELL
from bmfkit.core.parquet import aligned, rows_at
from bmfkit.core.progress import Progress
from bmfkit.matching.candidates import candidates
from bmfkit.matching.compare import compared, found, listed_names
from bmfkit.matching.index import Index, index_of
from bmfkit.matching.normalize import places, spelled
from bmfkit.query.fields import select
from bmfkit.query.filter_spec import Filters, takes_filters
from bmfkit.query.load import BRIEF, checked_conditions, choose_vintage, scope_note
from bmfkit.query.records import DATES, months_searched
from bmfkit.workspace import catalog
from bmfkit.workspace.paths import Workspace

MOST_WORDS = 16
CANDIDATES = 400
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
    progress: Progress | None = None,
    **filters: Unpack[Filters],
) -> pl.DataFrame:
    """The organizations whose legal or secondary name best fits the text, with a `score` from 0 to 1.

    Args:
        text: Up to 16 words. Their order, punctuation, common abbreviations and a typo do not matter.
        limit: How many to give. Among equals, larger revenue comes first.
        vintage, as_of: The month to use, or the one in force on a date. With neither, the default.
        root: The workspace.
        columns: Those to give. With None, a few that say who each is.
        last_known: Also find organizations that have left, and former names. Adds `former_name`, and the `bmf_vintage`
            of the record shown.
        progress: Is told of the indexing, which the first search of a vintage waits for.
        filters: As in `load`.
    """
    typed = spelled(pl.Series("typed", [text[: 20 * MOST_WORDS]]))
    if not 0 < len(set((typed[0] or "").split())) <= MOST_WORDS or len(text) > 20 * MOST_WORDS or limit < 1:
        raise UsageError(f"Search for a name of 1 to {MOST_WORDS} words, with a limit of at least 1.")
    if EIN_CELL.fullmatch(text.strip()):
        warn(f"Search reads only names. For an EIN, use `bmfkit show {text.strip()}`.")
    workspace = Workspace.at(root)
    months = months_searched(workspace, choose_vintage(workspace, vintage, as_of, filters), last_known)
    tables = [catalog.scan_processed(workspace, month) for month in months]
    tables = aligned(tables[::-1])[::-1] if last_known else tables
    shown = [select(table, columns or BRIEF) for table in tables]
    conditions = checked_conditions(tables[0], filters, months[0])

    index = index_of(workspace, months, progress)
    query = places(pl.DataFrame({"name": [text]})).with_columns(typed).with_row_index("id")
    among = _allowed(index, tables, conditions) if conditions else None
    chosen = candidates(index, query, max(CANDIDATES, 2 * min(limit, index.entries.num_rows)), among=among)
    best = _scored(index.entries_at(chosen["entry"]), typed[0]).head(min(limit, chosen.height))
    if best.is_empty() and not months[0].scope.national:
        warn(f"Nothing in {months[0].vintage} is named like that.{scope_note(months[0])}")

    parts = []
    for number in {0, *best["month"]}:
        some = best.with_row_index("rank").filter(month=number).sort("row")
        dated = some.with_columns(pl.lit(months[number].vintage).alias(DATES[0]))
        added = dated.select("rank", "score", *(["former_name", DATES[0]] if last_known else []))
        parts.append(rows_at(shown[number], some["row"]).collect().hstack(added))
    return pl.concat(parts).sort("rank").drop("rank")


def _allowed(index: Index, tables: Sequence[pl.LazyFrame], conditions: Mapping[str, Any]) -> NDArray[np.bool_]:
    """For each entry, whether the organization's last record passes the filters."""
    passes = pl.all_horizontal(conditions.values()).fill_null(False)
    flags = pl.collect_all(table.select(passes) for table in tables)
    starts = np.cumsum([0, *(each.height for each in flags)])
    allowed: NDArray[np.bool_] = (
        pl.concat(flags).to_series().to_numpy()[starts[index.column("month")] + index.column("row")]
    )
    return allowed


def _scored(entries: pl.DataFrame, typed: str) -> pl.DataFrame:
    """Mostly how much of the text the name has; then how little else; then how alike the order is."""
    pairs = compared(listed_names(entries).with_columns(typed=pl.lit(typed), place=pl.lit("")))
    order = pl.Series([fuzz.ratio(typed, name) / 100 for name in pairs["listed"]], dtype=pl.Float64)
    is_second_best = pl.col("secondary").is_not_null().cast(pl.Int32) + (pl.col("by") != "legal") + pl.col("is_former")
    score = found("typed") * (0.68 + 0.3 * found("listed") + 0.02 * order) * (1 - 0.005 * is_second_best)
    ranked = pairs.with_columns(score=score.round(3)).filter(pl.col("score") >= LEAST_SCORE)
    ranked = ranked.sort("score", "revenue", "entry", descending=[True, True, False], nulls_last=True)
    return ranked.unique(["month", "row"], keep="first", maintain_order=True)
