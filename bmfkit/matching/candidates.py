"""Blocking: choosing the few index entries that are worth comparing with each name.

An entry is ranked by the rarity of the terms that it shares with the name. For a batch of names, that is one product of
two sparse matrices: names by terms, and terms by entries.
"""

from itertools import pairwise
from string import ascii_uppercase

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

from bmfkit.matching.compare import MIN_LENGTH_FOR_TYPO
from bmfkit.matching.index import ENTRY_MASK, Index, make_terms, make_whole_name_term
from bmfkit.matching.normalize import RARE_WORD_WEIGHT, weigh_word

#: A word that may be truncated is also looked up as this many longer words.
MAX_COMPLETIONS = 8
MAX_LENGTH_FOR_TYPO = 20
#: Under a budget, an entry is dropped if it scores less than this share of the best entry's score.
MIN_SHARE_OF_BEST = 0.3
#: Breaks ties. Among entries that share the same terms with a name, the shortest has the fewest unrelated words.
PENALTY_PER_WORD = 0.01


def find_candidates(
    index: Index,
    queries: pl.DataFrame,
    limit: int,
    *,
    budget: int | None = None,
    among: NDArray[np.bool_] | None = None,
) -> pl.DataFrame:
    """Return up to `limit` likely entries for each query, as rows of `id` and `entry`.

    Args:
        index: The index to search.
        queries: A row number as `id`, a normalized name as `typed`, and the columns of `parse_addresses`.
        limit: The most entries to return for one query.
        budget: Use only a query's rarest terms, until they add up to this many postings. None uses every term.
        among: For each entry of the index, whether it may be returned.
    """
    terms = pl.concat([make_terms(queries, "typed"), _make_corrected_terms(index, queries)]).unique()
    ranges = index.find_postings(terms["term"].unique().sort()).filter(pl.col("count") > 0)
    terms = terms.join(ranges, "term").sort("id", "count", "term")
    if budget:
        is_within_budget = pl.col("count").cum_sum().over("id") <= budget
        is_rarest = pl.col("id").is_first_distinct()
        terms = terms.filter(is_within_budget | is_rarest)
    ranges = ranges.join(terms, "term", "semi").with_row_index("term_number")
    terms = terms.join(ranges.select("term", "term_number"), "term")

    rarity = np.log1p(index.entries.num_rows / terms["count"].to_numpy()).astype(np.float32)
    coordinates = (terms["id"].to_numpy().astype(np.int32), terms["term_number"].to_numpy().astype(np.int32))
    queries_by_terms = csr_array((rarity, coordinates), (queries.height, ranges.height))
    scores = queries_by_terms @ _make_term_matrix(index, ranges)
    if among is not None:
        scores.data *= among[scores.indices]
        scores.eliminate_zeros()
    return _keep_best(scores, index.column("word_count"), limit, MIN_SHARE_OF_BEST if budget else 0)


def count_namesakes(index: Index, names: pl.Series) -> pl.Series:
    """Return how many entries have each of these normalized names."""
    terms = names.to_frame().select(make_whole_name_term(pl.first()).hash()).to_series()
    ranges = index.find_postings(terms.unique().sort())
    return terms.replace_strict(ranges["term"], ranges["count"], return_dtype=pl.Int64)


def _make_term_matrix(index: Index, ranges: pl.DataFrame) -> csr_array:
    """Return a matrix with a row for each term of `ranges`, and a 1 in the column of each entry that has the term."""
    postings = [index.postings[:0]]  # numpy cannot concatenate an empty list
    postings += [index.postings[start : start + count] for start, count in ranges.select("start", "count").iter_rows()]
    entries = (np.concatenate(postings) & ENTRY_MASK).astype(np.int32)
    row_starts = np.concatenate([[0], ranges["count"].cum_sum().to_numpy()]).astype(np.int32)
    return csr_array((np.ones(len(entries), np.float32), entries, row_starts), (ranges.height, index.entries.num_rows))


def _keep_best(scores: csr_array, word_counts: NDArray[np.integer], limit: int, min_share: float) -> pl.DataFrame:
    """Return the best entries in each row of `scores`, as rows of `id` and `entry`."""
    best = []
    for start, end in pairwise(scores.indptr.tolist()):
        row_scores = scores.data[start:end]
        is_contender = row_scores >= min_share * row_scores.max(initial=0)
        entries = scores.indices[start:end][is_contender]
        if len(entries) > limit:
            cost = PENALTY_PER_WORD * word_counts[entries] - row_scores[is_contender]
            entries = entries[np.argpartition(cost, limit)[:limit]]
        best.append(entries)
    ids = np.repeat(np.arange(len(best)), np.array([len(entries) for entries in best], dtype=int))
    return pl.DataFrame({"id": ids, "entry": np.concatenate([scores.indices[:0], *best])}).cast(pl.UInt32)


def _make_corrected_terms(index: Index, queries: pl.DataFrame) -> pl.DataFrame:
    """Return extra terms for the words that may be mistyped or truncated, because at most one entry has them."""
    word = pl.col("word")
    words = queries.select("id", "state", word=pl.col("typed").str.split(" ")).explode("word")
    suspects = words.select(word.unique()).filter(
        word.str.len_chars().is_between(MIN_LENGTH_FOR_TYPO, MAX_LENGTH_FOR_TYPO),
        weigh_word(word) == RARE_WORD_WEIGHT,
        ~word.str.contains("[0-9]"),
    )
    suspects = suspects.filter(index.find_postings(suspects["word"].hash())["count"] <= 1)

    vocabulary = pl.Series("correction", index.vocabulary)
    respellings = vocabulary.to_frame().join(_make_single_edits(suspects), "correction").select("word", "correction")
    corrections = words.join(pl.concat([respellings, _find_completions(suspects, vocabulary)]), "word")
    alone = corrections.select("id", term="correction")
    with_state = corrections.select("id", term=pl.col("correction") + "@" + pl.col("state"))
    return pl.concat([alone, with_state]).drop_nulls().with_columns(pl.col("term").hash())


def _find_completions(words: pl.DataFrame, vocabulary: pl.Series) -> pl.DataFrame:
    """Return, as `correction`, the first few words of the sorted vocabulary that start with each `word`."""
    start = vocabulary.search_sorted(words["word"])
    end = pl.lit(start + MAX_COMPLETIONS).clip(0, len(vocabulary))
    positions = words.with_columns(position=pl.int_ranges(start, end)).explode("position").drop_nulls()
    following = positions.select("word", correction=vocabulary.gather(positions["position"]))
    return following.filter(pl.col("correction").str.starts_with(pl.col("word")))


def _make_single_edits(words: pl.DataFrame) -> pl.DataFrame:
    """Return, as `correction`, each `word` with one letter deleted, inserted or replaced, or two neighbors swapped."""
    word = pl.col("word")
    splits = words.lazy().with_columns(position=pl.int_ranges(word.str.len_chars() + 1)).explode("position")
    splits = splits.select("word", head=word.str.slice(0, pl.col("position")), tail=word.str.slice(pl.col("position")))
    with_letters = splits.join(pl.LazyFrame({"letter": ["", *ascii_uppercase]}), how="cross")

    head = pl.col("head")
    tail = pl.col("tail")
    inserted = with_letters.select("word", correction=head + pl.col("letter") + tail)
    replaced_or_deleted = with_letters.select("word", correction=head + pl.col("letter") + tail.str.slice(1))
    swapped = splits.select("word", correction=head + tail.str.head(2).str.reverse() + tail.str.slice(2))
    return pl.concat([inserted, replaced_or_deleted, swapped]).collect()
