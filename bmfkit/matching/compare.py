"""Comparing a typed name with a listed name word by word, in both directions."""

import polars as pl
from rapidfuzz.distance import OSA, LCSseq, Prefix
from rapidfuzz.process import cpdist

from bmfkit.matching.normalize import has_word, state_names, weigh_word, word_pattern, words_of_kind
from bmfkit.transforms.text import EDGE, any_of

OTHER_SIDE = {"typed": "listed", "listed": "typed"}

MIN_LENGTH_FOR_TYPO = 4
MIN_LENGTH_FOR_TWO_TYPOS = 9
#: Words that start with this many of the same letters are taken to have the same stem.
STEM_LENGTH = 7

#: Two words that both weigh less than this are real words, so neither is taken for a typo of the other.
UNCOMMON_WORD_WEIGHT = 8.5
#: The name of an organization's own town or state weighs little, because its neighbors have the same word.
MAX_PLACE_WORD_WEIGHT = 4.0

# The share of a word's weight that counts as found, by what takes the word's place in the other name.
TYPO_CREDIT = 0.9
INITIALS_CREDIT = 0.8
ABBREVIATION_CREDIT = 0.75
DIFFERENT_WORD_CREDIT = 0.4

NUMBER = f"{EDGE}[0-9]+"
NO_VOWEL = "^.[^AEIOUY]{2,}$"  # as in MNGMT


def expand_listed_names(entries: pl.DataFrame) -> pl.DataFrame:
    """Repeat each entry for each of its names, which is added as `listed`.

    `by` says which name that is: legal, secondary or both. `place` has the words of the entry's city and state, which
    people often add to a name or leave out of it.
    """
    legal = pl.col("legal")
    secondary = pl.col("secondary")
    state_name = pl.col("state").replace_strict(state_names(), default=None, return_dtype=pl.String)
    place = pl.concat_str("city", "state", state_name, separator=" ", ignore_nulls=True)
    entries = entries.with_columns(state_name=state_name, place=place)
    with_two_names = entries.filter(secondary.is_not_null(), secondary.ne_missing(legal))
    names = [
        entries.with_columns(listed=legal, by=pl.lit("legal")),
        with_two_names.with_columns(listed=secondary, by=pl.lit("secondary")),
        with_two_names.with_columns(listed=legal + " " + secondary, by=pl.lit("both")),
    ]
    return pl.concat(names).drop_nulls("listed")


def compare_names(pairs: pl.DataFrame) -> pl.DataFrame:
    """Compare the `typed` and `listed` names of each pair. Add these columns, and the same four for `listed`:

    - `typed_weight`: the total weight of the name's words.
    - `typed_lack`: the weight of the words that the other name lacks, less any credit for similar words.
    - `typed_only`: the words that the other name lacks.
    - `typed_place`: like `typed_lack`, for the words in the pair's `place`. The previous two leave those words out.
    """
    key = ["typed", "listed", "place"]
    distinct = pairs.select(key).unique().with_row_index("pair")
    words = {side: _split_words(distinct, side) for side in OTHER_SIDE}
    unshared = {side: words[side].filter(~pl.col("is_shared")) for side in OTHER_SIDE}
    similar = _find_similar_words(unshared["typed"], unshared["listed"])
    initials = {side: _join_initials(unshared[side]) for side in OTHER_SIDE}
    for side, other_side in OTHER_SIDE.items():
        best_credit = similar.group_by("pair", word=side).agg(pl.max("credit"))
        credited = unshared[side].join(best_credit, ["pair", "word"], "left", maintain_order="left")
        totals = _sum_by_pair(words[side], _credit_initials(credited, initials[side], initials[other_side]))
        distinct = distinct.join(totals.select("pair", pl.exclude("pair").name.prefix(f"{side}_")), "pair")
    return pairs.join(distinct.drop("pair"), key, maintain_order="left")


def share_found(side: str) -> pl.Expr:
    """Return the share, by weight, of the typed or the listed name that the other name has. Use on compared pairs."""
    needed = pl.col(f"{side}_weight") - pl.col(f"{side}_place")
    return (needed - pl.col(f"{side}_lack")) / needed.clip(0.1)


def flag_conflicts() -> dict[str, pl.Expr]:
    """Flag the small differences that distinguish an organization from a sibling. Use on compared pairs.

    - `typed_number`, `listed_number`: that name has a number that the other name lacks.
    - `relative`: only one name has a word such as FOUNDATION or ACTION, or the names have different kinds of unit.
    - `other_direction`: the names have different compass directions.
    - `other_place`: only one name mentions some state.
    """
    unabridged = pl.col("unabridged")
    typed_only = pl.col("typed_only")
    listed_only = pl.col("listed_only")
    both_names = pl.concat_str("legal", "secondary", separator=" ", ignore_nulls=True)
    own_name = pl.when("is_chapter").then(both_names).otherwise("listed")

    # Chapters such as Rotary's are listed without the word CLUB, so that word is no conflict.
    may_be_club = pl.col("is_chapter") & pl.col("secondary").is_not_null()
    extra_words = pl.when(may_be_club).then(typed_only.str.replace(f"{EDGE}CLUB{EDGE}", "")).otherwise(typed_only)
    has_aside = pl.col("typed") != unabridged
    has_extra_relative = _has_extra(word_pattern("relative"), unabridged, both_names)
    # These words are counted, because the political arm of Elm Action Partnership is Elm Action Partnership Action.
    advocacy = word_pattern("advocacy")
    is_relative = (
        has_word(extra_words + " " + listed_only, "relative")
        | (unabridged.str.count_matches(advocacy) != pl.col("listed").str.count_matches(advocacy))
        | pl.when(has_aside).then(has_extra_relative).otherwise(False)
        | _both_have_word(typed_only, listed_only, "unit")
    )
    return {
        "typed_number": _has_extra(NUMBER, unabridged, both_names),
        "listed_number": _has_extra(NUMBER, own_name, unabridged),
        "relative": is_relative,
        "other_direction": _both_have_word(typed_only, listed_only, "direction"),
        "other_place": (typed_only + " " + listed_only).str.contains(f"{EDGE}{any_of(state_names().values())}{EDGE}"),
    }


def find_reordered(pairs: pl.DataFrame) -> pl.Series:
    """Test each pair for shared words in an order that may change the meaning: WATER PEOPLE and PEOPLE WATER.

    Some reorderings keep the meaning: the organization's own town or state, an initial or a number in another position;
    the kind of body at the end of only one name, as in "Elm Rotary Club" and "Rotary Club of Elm"; and a first name
    after a surname, as in "Smith, John Foundation".
    """
    numbered = pairs.select("typed", "listed", "place").with_row_index("pair")
    different = numbered.lazy().filter(pl.col("typed") != pl.col("listed"))
    word = pl.col("word")
    is_first_name = word.is_in(words_of_kind("given_name")) & has_word(pl.col("typed"), "body")
    is_place = _has_whole_word(" " + pl.col("place") + " ", word)
    is_movable = is_place | word.str.contains("^.$|^[0-9]") | is_first_name
    positions = {}
    for side in OTHER_SIDE:
        words = different.with_columns(word=pl.col(side).str.split(" ")).explode("word").filter(~is_movable)
        positions[side] = words.select("pair", "word").with_row_index(side).unique(["pair", "word"], keep="none")
    shared = positions["typed"].join(positions["listed"], ["pair", "word"])
    orders = shared.group_by("pair").agg(
        is_out_of_order=(pl.col("listed").sort_by("typed") != pl.col("listed").sort()).any(),
        typed_end=word.sort_by("typed").last(),
        listed_end=word.sort_by("listed").last(),
    )
    typed_end = pl.col("typed_end")
    listed_end = pl.col("listed_end")
    body_moved = (typed_end != listed_end) & has_word(typed_end + " " + listed_end, "body")
    reordered = orders.filter("is_out_of_order", ~body_moved).collect()
    return numbered["pair"].is_in(reordered["pair"].implode())


def _both_have_word(name: pl.Expr, other_name: pl.Expr, kind: str) -> pl.Expr:
    return pl.when(has_word(name, kind)).then(has_word(other_name, kind)).otherwise(False)


def _has_extra(pattern: str, name: pl.Expr, other_name: pl.Expr) -> pl.Expr:
    """Test whether `name` has a match of the pattern that `other_name` lacks."""
    extra = name.str.extract_all(pattern).list.set_difference(other_name.str.extract_all(pattern))
    return pl.when(name.str.contains(pattern)).then(extra.list.len() > 0).otherwise(False)


def _split_words(pairs: pl.DataFrame, side: str) -> pl.DataFrame:
    """Return a row for each `word` of one side's names, with its `weight`, `is_shared` and `is_place`.

    A word is shared if the other name has it, even split in two or joined to a neighbor: FOOD BANK and FOODBANK.
    """
    rows = pairs.lazy().select(
        "pair",
        other_name=" " + pl.col(OTHER_SIDE[side]) + " ",
        other_joined=pl.col(OTHER_SIDE[side]).str.replace_all(" ", "", literal=True),
        place=" " + pl.col("place") + " ",
        word=pl.col(side).str.split(" "),
    )
    rows = rows.explode("word").collect().lazy()

    word = pl.col("word")
    other_name = pl.col("other_name")
    has_next = pl.col("pair") == pl.col("pair").shift(-1)
    joins_next = has_next & _has_whole_word(other_name, word + word.shift(-1)) & ~word.str.contains("^[0-9]")
    rows = rows.with_columns(is_whole=_has_whole_word(other_name, word), joins_next=joins_next)

    joins_previous = pl.col("joins_next").shift(1, fill_value=False)
    is_in_joined = (word.str.len_bytes() > 5) & pl.col("other_joined").str.contains(word, literal=True)
    is_split = pl.when(is_in_joined).then(~other_name.str.contains(word, literal=True)).otherwise(False)
    is_place = _has_whole_word(pl.col("place"), word)
    weight = weigh_word(word)
    return rows.select(
        "pair",
        "word",
        weight=pl.when(is_place).then(weight.clip(0, MAX_PLACE_WORD_WEIGHT)).otherwise(weight),
        is_shared=pl.col("is_whole") | pl.col("joins_next") | joins_previous | is_split,
        is_place=is_place,
    ).collect()


def _has_whole_word(padded_text: pl.Expr, word: pl.Expr) -> pl.Expr:
    return padded_text.str.contains(" " + word + " ", literal=True).fill_null(False)


def _find_similar_words(typed_words: pl.DataFrame, listed_words: pl.DataFrame) -> pl.DataFrame:
    """Return the `typed` and `listed` words of each `pair` that may be the same word, with the `credit` to give."""
    typed = pl.col("typed")
    listed = pl.col("listed")
    is_not_number = ~pl.col("word").str.contains("^[0-9]")
    left = typed_words.lazy().filter(is_not_number).select("pair", typed="word", typed_weight="weight")
    right = listed_words.lazy().filter(is_not_number).select("pair", listed="word", listed_weight="weight")

    share_an_end = (typed.str.head(1) == listed.str.head(1)) | (typed.str.tail(3) == listed.str.tail(3))
    are_directions = typed.is_in(words_of_kind("direction")) & listed.is_in(words_of_kind("direction"))
    are_different_directions = are_directions & (typed.str.strip_suffix("ERN") != listed.str.strip_suffix("ERN"))
    word_pairs = left.join(right, "pair").filter(share_an_end, ~are_different_directions).collect()

    distinct = word_pairs.select("typed", "listed").unique()
    typed_list = distinct["typed"].to_list()
    listed_list = distinct["listed"].to_list()
    distances = distinct.with_columns(
        edits=pl.Series(cpdist(typed_list, listed_list, scorer=OSA.distance)),
        common_prefix=pl.Series(cpdist(typed_list, listed_list, scorer=Prefix.similarity)),
        common_subsequence=pl.Series(cpdist(typed_list, listed_list, scorer=LCSseq.similarity)),
    )
    word_pairs = word_pairs.join(distances, ["typed", "listed"])
    return word_pairs.select("pair", "typed", "listed", credit=_credit_similarity()).drop_nulls()


def _credit_similarity() -> pl.Expr:
    """Return the credit for two words, given the distances between them. It is null for unrelated words."""
    lengths = pl.col("typed", "listed").str.len_chars()
    shorter = pl.min_horizontal(lengths)
    longer = pl.max_horizontal(lengths)
    prefix = pl.col("common_prefix")

    allowed_edits = pl.when(shorter >= MIN_LENGTH_FOR_TWO_TYPOS).then(2).otherwise(1)
    is_close = (longer >= MIN_LENGTH_FOR_TYPO) & (pl.col("edits") <= allowed_edits)
    are_common = pl.max_horizontal("typed_weight", "listed_weight") < UNCOMMON_WORD_WEIGHT
    are_real_words = are_common & (shorter < MIN_LENGTH_FOR_TWO_TYPOS)
    is_truncated = (prefix == shorter) & (shorter >= 3)
    has_no_vowel = pl.col("typed").str.contains(NO_VOWEL) | pl.col("listed").str.contains(NO_VOWEL)
    is_contracted = (prefix > 0) & (pl.col("common_subsequence") == shorter) & has_no_vowel
    return (
        pl.when(is_close & ~are_real_words)
        .then(TYPO_CREDIT)
        .when(is_truncated | is_contracted | (prefix >= STEM_LENGTH))
        .then(ABBREVIATION_CREDIT)
        .when(is_close | (prefix == shorter))  # HOME and HOPE, or N and NORTH
        .then(DIFFERENT_WORD_CREDIT)
        .cast(pl.Float64)
    )


def _credit_initials(words: pl.DataFrame, initials: pl.DataFrame, other_initials: pl.DataFrame) -> pl.DataFrame:
    """Fill in each null `credit`: with INITIALS_CREDIT if one side is an acronym of the other's words, or else 0."""
    rows = words.join(initials, "pair", maintain_order="left")
    rows = rows.join(other_initials, "pair", "left", suffix="_other", maintain_order="left")
    is_acronym = (pl.col("word").str.len_chars() > 1) & (pl.col("word") == pl.col("initials_other"))
    other_is_acronym = (pl.col("initials").str.len_chars() > 1) & (pl.col("initials") == pl.col("text_other"))
    credit = pl.coalesce("credit", pl.when(is_acronym | other_is_acronym).then(INITIALS_CREDIT), 0).cast(pl.Float64)
    return rows.select("pair", "word", "weight", "is_place", credit=credit)


def _join_initials(words: pl.DataFrame) -> pl.DataFrame:
    """Return the `initials` and the full `text` of each pair's words."""
    lists = words.with_columns(initials=pl.col("word").str.head(1)).group_by("pair").agg("initials", text="word")
    return lists.with_columns(pl.col("initials").list.join(""), pl.col("text").list.join(" "))


def _sum_by_pair(words: pl.DataFrame, unshared_words: pl.DataFrame) -> pl.DataFrame:
    """Return one side's `weight`, `lack`, `place` and `only` for each pair, as `compare_names` describes them."""
    is_place = pl.col("is_place")
    missing_weight = pl.col("weight") * (1 - pl.col("credit"))
    is_missing = pl.col("credit") <= DIFFERENT_WORD_CREDIT
    missing = unshared_words.with_columns(
        lack=pl.when(is_place).then(0).otherwise(missing_weight),
        place=pl.when(is_place).then(missing_weight).otherwise(0),
        only=pl.when(is_missing & ~is_place).then("word"),
    )
    missing = missing.group_by("pair").agg(pl.sum("lack", "place"), pl.col("only").drop_nulls())
    totals = words.group_by("pair").agg(pl.sum("weight"))
    totals = totals.join(missing.with_columns(pl.col("only").list.join(" ")), "pair", "left")
    return totals.with_columns(pl.col("lack", "place").fill_null(0), pl.col("only").fill_null(""))
