"""Finding organizations by name.

A pass over every name keeps those that share the most telling words with the query. Only they are scored closely.
"""

import datetime as dt
import math
import re
import unicodedata
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import Unpack

import polars as pl
from rapidfuzz import fuzz
from rapidfuzz.distance import OSA

from bmfkit.analysis.fields import select
from bmfkit.analysis.filters import Filters
from bmfkit.analysis.loading import BRIEF, checked_conditions, choose, scope_note
from bmfkit.errors import UsageError, warn
from bmfkit.files import PathLike
from bmfkit.lookups import bundled
from bmfkit.store import catalog
from bmfkit.store.workspace import Workspace
from bmfkit.transforms.text import EDGE, any_of

FILLERS = frozenset({"THE", "OF", "AND", "FOR", "IN", "AT", "A", "INC", "INCORPORATED", "LLC", "LTD"})
MOST_WORDS = 16
CANDIDATES = 1000
SHORTEST_WITH_A_TYPO = 4
LEAST_SCORE = 0.4


def search(
    text: str,
    *,
    limit: int = 10,
    vintage: str | None = None,
    root: PathLike | None = None,
    as_of: str | dt.date | None = None,
    columns: str | Sequence[str] | None = None,
    **filters: Unpack[Filters],
) -> pl.DataFrame:
    """The organizations whose legal or secondary name best fits the text, with a `score` from 0 to 1.

    Word order, punctuation, common abbreviations and a typo do not matter. Among equals, larger revenue comes first.
    """
    query = list(dict.fromkeys(words_of(text)))
    if not 0 < len(query) <= MOST_WORDS or len(text) > 20 * MOST_WORDS or limit < 1:
        raise UsageError(f"Search for a name of 1 to {MOST_WORDS} words, with a limit of at least 1.")
    workspace = Workspace.at(root)
    manifest = choose(workspace, vintage, as_of, filters)
    limit = min(limit, manifest.rows)
    table = catalog.scan_processed(workspace, manifest)
    shown = select(table, columns or BRIEF)
    rows = table.with_row_index("row").filter(True, *checked_conditions(table, filters, manifest).values())
    candidates, weights = _candidates(rows, query, max(CANDIDATES, limit))

    scores = [
        _best_score(weights, words_of(name), words_of(second))
        for name, second in candidates.select("name", "second").rows()
    ]
    best = candidates.with_columns(score=pl.Series(scores, dtype=pl.Float64).round(3)).filter(
        pl.col("score") >= LEAST_SCORE
    )
    best = best.sort("score", "revenue_amount", "row", descending=[True, True, False], nulls_last=True).head(limit)
    if best.is_empty() and not manifest.scope.national:
        warn(f"Nothing in {manifest.vintage} is named like that.{scope_note(manifest)}")
    found = shown.with_row_index("row").filter(pl.col("row").is_in(best["row"].implode())).collect()
    return found.join(best.select("row", "score"), on="row", maintain_order="right").drop("row")


@cache
def _synonyms() -> dict[str, str]:
    return dict(bundled("search_synonym").rows())


def words_of(name: str | None) -> list[str]:
    """A name's words in one spelling. The IRS drops accents and apostrophes, so they go here too."""
    plain = re.sub(
        "['\u2019.\u0300-\u036f]", "", unicodedata.normalize("NFKD", (name or "").replace(". ", " ")).upper()
    )
    words = [_synonyms().get(word, word) for word in re.findall(r"[^\W_]+", plain)]
    return [word for word in words if word not in FILLERS] or words


def _candidates(rows: pl.LazyFrame, query: list[str], most: int) -> tuple[pl.DataFrame, dict[str, float]]:
    """The likeliest rows, and a weight for each word of the query: the rarer, the heavier."""
    both = pl.concat_str("org_name_raw", "dba_name_raw", separator=" ", ignore_nulls=True).str.to_uppercase()
    names = rows.select("row", "revenue_amount", name="org_name_raw", second="dba_name_raw", both=both).collect()

    def matching(patterns: dict[str, str]) -> pl.DataFrame:
        return (
            names.lazy()
            .select(pl.col("both").str.contains(each).alias(word) for word, each in patterns.items())
            .collect()
        )

    exact = matching({word: _spellings(word) for word in query})
    # A mistyped word is a rare one, so only the rarest get the slower search.
    doubtful = sorted(
        (word for word in query if len(word) >= SHORTEST_WITH_A_TYPO), key=lambda word: exact[word].sum()
    )[:2]
    near = exact.with_columns(*matching({word: _within_a_typo(word) for word in doubtful})) if doubtful else exact
    weights = {word: math.log(2 + names.height / (1 + (exact[word].sum() or near[word].sum()))) for word in query}
    overlap = pl.sum_horizontal(
        (pl.lit(exact[word]).cast(pl.Float32) + 4 * pl.lit(exact[word] | near[word]).cast(pl.Float32)) * weights[word]
        for word in query
    )
    ranked = names.lazy().with_columns(overlap=overlap).filter(pl.col("overlap") > 0)
    # Of names with the same words, the shortest has the least else.
    brevity = pl.col("name").str.len_bytes().cast(pl.Float64) / 1e4 - (
        pl.col("revenue_amount").fill_null(0).clip(1).log10() / 1e5
    )
    return ranked.top_k(most, by=pl.col("overlap") - brevity).collect(), weights


def _spellings(word: str) -> str:
    others = [spelling for spelling, meaning in _synonyms().items() if meaning == word]
    whole = f"{EDGE}{any_of([word, *others])}{EDGE}"
    if len(word) < SHORTEST_WITH_A_TYPO:
        return whole if word.isascii() else word
    return f"{word}|{whole}" if others else word


def _within_a_typo(word: str) -> str:
    cuts = [(word[:at], word[at:]) for at in range(len(word) + 1)]
    changed = [f"{start}.?{rest[1:]}" for start, rest in cuts if rest] + [f"{start}.{rest}" for start, rest in cuts]
    swapped = [start + rest[1] + rest[0] + rest[2:] for start, rest in cuts if len(rest) > 1]
    return f"{EDGE}(?:{'|'.join(changed + swapped)}){EDGE}"


def _best_score(weights: dict[str, float], name: list[str], second: list[str]) -> float:
    score = _score(weights, name)
    return (
        max(score * 0.995, 0.99 * _score(weights, second), 0.99 * _score(weights, name + second)) if second else score
    )


def _score(weights: dict[str, float], name: list[str]) -> float:
    """Mostly how much of the query the name has; then how little else; then how alike the order is."""
    if not name:
        return 0
    pairs = [first + second for first, second in pairwise(name)]  # FOOD BANK for FOODBANK
    likeness = {word: max(_likeness(word, other) for other in (*name, *pairs)) for word in weights}
    found = sum(weights[word] * value for word, value in likeness.items()) / sum(weights.values())
    explained = min(1, sum(len(word) for word, value in likeness.items() if value) / sum(map(len, name)))
    return found * (0.68 + 0.3 * explained + 0.02 * fuzz.ratio(" ".join(weights), " ".join(name)) / 100)


def _likeness(word: str, other: str) -> float:
    if word == other:
        return 1
    if len(word) < SHORTEST_WITH_A_TYPO - 1 or word.isdigit():
        return 0
    if max(len(word), len(other)) >= SHORTEST_WITH_A_TYPO and OSA.distance(word, other, score_cutoff=1) <= 1:
        return 0.9
    return 0.7 if other.startswith(word) or (len(word) >= SHORTEST_WITH_A_TYPO and other.endswith(word)) else 0
