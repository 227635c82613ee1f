"""The few entries that are worth comparing with a name: a sparse product of its terms and the index's."""

from itertools import pairwise
from string import ascii_uppercase

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

from bmfkit.matching.compare import SHORTEST_WITH_A_SLIP
from bmfkit.matching.index import ENTRY_MASK, Index, terms_of, whole_name
from bmfkit.matching.normalize import RARE, weight

MOST_ALIKE = 8
LONGEST_WITH_A_SLIP = 20
#: An entry stays in the running if it scores this share of the best one's.
CONTENDER = 0.3
#: Of entries that have the same terms, the shortest has the least else.
COST_OF_A_WORD = 0.01


def candidates(
    index: Index, queries: pl.DataFrame, most: int, *, budget: int | None = None, among: NDArray[np.bool_] | None = None
) -> pl.DataFrame:
    """The `most` likely values of `entry` for each `id`, whose name is `typed`.

    Only a query's rarest terms are followed, until they have `budget` postings. `among` flags the entries allowed.
    """
    terms = pl.concat([terms_of(queries, "typed"), _terms_of_alike_words(index, queries)]).unique()
    spans = index.spans(terms["term"].unique().sort()).filter(pl.col("count") > 0)
    terms = terms.join(spans, "term").sort("id", "count", "term")
    if budget:
        terms = terms.filter((pl.col("count").cum_sum().over("id") <= budget) | pl.col("id").is_first_distinct())
    spans = spans.join(terms, "term", "semi").with_row_index("place")
    terms = terms.join(spans.select("term", "place"), "term")

    rarity = np.log1p(index.entries.num_rows / terms["count"].to_numpy()).astype(np.float32)
    places = (terms["id"].to_numpy().astype(np.int32), terms["place"].to_numpy().astype(np.int32))
    scores = csr_array((rarity, places), (queries.height, spans.height)) @ _entries_by_term(index, spans)
    if among is not None:
        scores.data *= among[scores.indices]
        scores.eliminate_zeros()
    return _best(scores, index.column("length"), most, CONTENDER if budget else 0)


def _entries_by_term(index: Index, spans: pl.DataFrame) -> csr_array:
    runs = [index.postings[start : start + count] for start, count in spans.select("start", "count").iter_rows()]
    entries = (np.concatenate([index.postings[:0], *runs]) & ENTRY_MASK).astype(np.int32)
    starts = np.concatenate([[0], spans["count"].cum_sum().to_numpy()]).astype(np.int32)
    return csr_array((np.ones(len(entries), np.float32), entries, starts), (spans.height, index.entries.num_rows))


def _best(scores: csr_array, lengths: NDArray[np.integer], most: int, least_share: float) -> pl.DataFrame:
    chosen = []
    for start, end in pairwise(scores.indptr.tolist()):
        found, points = scores.indices[start:end], scores.data[start:end]
        stays = points >= least_share * points.max(initial=0)
        found, points = found[stays], points[stays]
        if len(found) > most:
            found = found[np.argpartition(COST_OF_A_WORD * lengths[found] - points, most)[:most]]
        chosen.append(found)
    ids = np.repeat(np.arange(len(chosen)), np.array([len(each) for each in chosen], dtype=int))
    return pl.DataFrame({"id": ids, "entry": np.concatenate([scores.indices[:0], *chosen])}).cast(pl.UInt32)


def _terms_of_alike_words(index: Index, queries: pl.DataFrame) -> pl.DataFrame:
    """A word that no name has may be mistyped or cut short. These are the terms of the words that it may be."""
    word, vocabulary = pl.col("word"), pl.Series("alike", index.vocabulary)
    words = queries.select("id", "state", word=pl.col("typed").str.split(" ")).explode("word")
    may_be_wrong = word.str.len_chars().is_between(SHORTEST_WITH_A_SLIP, LONGEST_WITH_A_SLIP) & (weight(word) == RARE)
    doubtful = words.select(word.unique()).filter(may_be_wrong, ~word.str.contains("[0-9]"))
    doubtful = doubtful.filter(index.spans(doubtful["word"].hash())["count"] <= 1)
    start = vocabulary.search_sorted(doubtful["word"])
    longer = doubtful.with_columns(at=pl.int_ranges(start, pl.lit(start + MOST_ALIKE).clip(0, len(vocabulary))))
    longer = longer.explode("at").drop_nulls()
    longer = longer.select("word", vocabulary.gather(longer["at"])).filter(pl.col("alike").str.starts_with(word))
    slips = _slips(doubtful.lazy()).collect()
    known = vocabulary.to_frame().join(slips, "alike")
    alike = words.join(pl.concat([known.select("word", "alike"), longer]), "word")
    terms = pl.concat(
        alike.select("id", term=term) for term in (pl.col("alike"), pl.col("alike") + "@" + pl.col("state"))
    )
    return terms.drop_nulls().with_columns(pl.col("term").hash())


def _slips(words: pl.LazyFrame) -> pl.LazyFrame:
    """Each word with one letter left out, added or changed, or with two swapped."""
    word, at = pl.col("word"), pl.col("at")
    cuts = words.with_columns(at=pl.int_ranges(word.str.len_chars() + 1)).explode("at")
    cuts = cuts.select("word", start=word.str.slice(0, at), rest=word.str.slice(at))
    lettered = cuts.join(pl.LazyFrame({"letter": ["", *ascii_uppercase]}), how="cross")
    start, letter, rest = pl.col("start"), pl.col("letter"), pl.col("rest")
    return pl.concat(
        [
            lettered.select("word", alike=start + letter + rest),
            lettered.select("word", alike=start + letter + rest.str.slice(1)),
            cuts.select("word", alike=start + rest.str.head(2).str.reverse() + rest.str.slice(2)),
        ]
    )


def namesakes(index: Index, names: pl.Series) -> pl.Series:
    """How many entries have each of these names."""
    terms = names.to_frame().select(whole_name(pl.first()).hash()).to_series()
    spans = index.spans(terms.unique().sort())
    return terms.replace_strict(spans["term"], spans["count"], return_dtype=pl.Int64)
