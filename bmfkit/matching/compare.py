"""How much of a typed name a listed one has, and the other way round, word by word."""

import polars as pl
from rapidfuzz.distance import OSA, LCSseq, Prefix
from rapidfuzz.process import cpdist

from bmfkit.matching.normalize import any_word, state_names, weight, words_of_kind
from bmfkit.transforms.text import EDGE, any_of

# Small differences between two compared names that tell one organization from its sibling.


NUMBER = f"{EDGE}[0-9]+"


def conflicts() -> dict[str, pl.Expr]:
    typed, whole = pl.col("typed"), pl.col("unabridged")
    typed_only, listed_only = pl.col("typed_only"), pl.col("listed_only")
    both_names = pl.concat_str("legal", "secondary", separator=" ", ignore_nulls=True)
    own_name = pl.when("is_chapter").then(both_names).otherwise("listed")
    relative, direction, one_side_only = any_word("relative"), any_word("direction"), typed_only + " " + listed_only
    is_club = pl.col("is_chapter") & pl.col("secondary").is_not_null()  # Rotary's are filed without that word
    unlisted = pl.when(is_club).then(typed_only.str.replace(f"{EDGE}CLUB{EDGE}", "")).otherwise(typed_only)
    is_in_aside = pl.when(typed != whole).then(_lacks(relative, whole, both_names)).otherwise(False)
    return {
        "typed_number": _lacks(NUMBER, whole, both_names),
        "listed_number": _lacks(NUMBER, own_name, whole),
        "relative": (unlisted + " " + listed_only).str.contains(relative)
        | is_in_aside
        | (typed_only.str.contains(any_word("unit")) & listed_only.str.contains(any_word("unit"))),
        "other_direction": typed_only.str.contains(direction) & listed_only.str.contains(direction),
        "other_place": one_side_only.str.contains(f"{EDGE}{any_of(state_names().values())}{EDGE}"),
    }


def _lacks(pattern: str, name: pl.Expr, other: pl.Expr) -> pl.Expr:
    """Whether the name has such a word that the other lacks."""
    differs = name.str.extract_all(pattern).list.set_difference(other.str.extract_all(pattern)).list.len() > 0
    return pl.when(name.str.contains(pattern)).then(differs).otherwise(False)


SHORTEST_WITH_A_SLIP, SHORTEST_WITH_TWO, STEM = 4, 9, 7
#: Weights: of an uncommon word, and the most for the name of the organization's own town, which its neighbours share.
UNCOMMON, OWN_PLACE = 8.5, 4.0
#: How far a word counts as found, by what stands for it in the other name.
SLIP, CUT_SHORT, INITIALS, ANOTHER_WORD = 0.9, 0.75, 0.8, 0.4
NO_VOWEL = "^.[^AEIOUY]{2,}$"  # MNGMT
SIDES = {"typed": "listed", "listed": "typed"}


def listed_names(pairs: pl.DataFrame) -> pl.DataFrame:
    """Each pair once for each name that is `listed`: `by` the legal name, the secondary, or both.

    `place` has the words of its city and state, since a name may be said with or without them.
    """
    legal, secondary = pl.col("legal"), pl.col("secondary")
    state = pl.col("state").replace_strict(state_names(), default=None, return_dtype=pl.String)
    pairs = pairs.with_columns(
        state_name=state, place=pl.concat_str("city", "state", state, separator=" ", ignore_nulls=True)
    )
    with_two = pairs.filter(secondary.is_not_null(), secondary.ne_missing(legal))
    forms = [(pairs, legal, "legal"), (with_two, secondary, "secondary"), (with_two, legal + " " + secondary, "both")]
    return pl.concat(rows.with_columns(listed=name, by=pl.lit(by)) for rows, name, by in forms).drop_nulls("listed")


def compared(pairs: pl.DataFrame) -> pl.DataFrame:
    """Add three columns for `typed`, and the same for `listed`.

    `typed_weight` is that of all its words, and `typed_lack` that of those which the other name lacks. `typed_only` is
    those words. Words in a column `place` that the other name lacks count under `typed_place` instead.
    """
    distinct = pairs.select("typed", "listed", "place").unique().with_row_index("pair")
    words = {side: _words(distinct, side) for side in SIDES}
    left = {side: each.filter(~pl.col("is_shared")) for side, each in words.items()}
    alike = _alike(left["typed"], left["listed"])
    for side, other in SIDES.items():
        best = alike.group_by("pair", word=side).agg(pl.max("likeness"))
        rest = _with_initials(left[side].join(best, ["pair", "word"], "left", maintain_order="left"), left[other])
        lack = pl.col("weight") * (1 - pl.col("likeness"))
        is_lacking, is_place = pl.col("likeness") <= ANOTHER_WORD, pl.col("is_place")
        rest = rest.with_columns(
            lack=lack * ~is_place, place=lack * is_place, only=pl.when(is_lacking & ~is_place).then("word")
        )
        totals = words[side].group_by("pair").agg(pl.sum("weight"))
        lacks = rest.group_by("pair").agg(pl.sum("lack", "place"), pl.col("only").drop_nulls())
        found = totals.join(lacks.with_columns(pl.col("only").list.join(" ")), "pair", "left")
        found = found.select("pair", pl.exclude("pair").name.prefix(f"{side}_"))
        distinct = distinct.join(found, "pair").with_columns(
            pl.col(f"{side}_lack", f"{side}_place").fill_null(0), pl.col(f"{side}_only").fill_null("")
        )
    return pairs.join(distinct.drop("pair"), ["typed", "listed", "place"], maintain_order="left")


def found(side: str) -> pl.Expr:
    """The share of one name that the other has."""
    needed = pl.col(f"{side}_weight") - pl.col(f"{side}_place")
    return (needed - pl.col(f"{side}_lack")) / needed.clip(0.1)


def _words(pairs: pl.DataFrame, side: str) -> pl.DataFrame:
    """A word is shared if the other name has it, even split in two or closed up with its neighbour."""
    word, other, pair = pl.col("word"), pl.col("other"), pl.col("pair")

    def within(text: pl.Expr, words: pl.Expr) -> pl.Expr:
        return text.str.contains(" " + words + " ", literal=True).fill_null(False)

    rows = pairs.lazy().select(
        "pair",
        other=" " + pl.col(SIDES[side]) + " ",
        place=" " + pl.col("place") + " ",
        word=pl.col(side).str.split(" "),
    )
    rows = rows.explode("word").collect().lazy()
    is_place = within(pl.col("place"), word)
    is_closed_up = (pair == pair.shift(-1)) & within(other, word + word.shift(-1))
    is_split = (word.str.len_bytes() > 5) & other.str.replace_all(" ", "", literal=True).str.contains(
        word, literal=True
    )
    rows = rows.with_columns(is_whole=within(other, word), is_closed_up=is_closed_up & ~word.str.contains("^[0-9]"))
    return rows.select(
        "pair",
        "word",
        weight=pl.when(is_place).then(weight(word).clip(0, OWN_PLACE)).otherwise(weight(word)),
        is_shared=pl.col("is_whole")
        | pl.col("is_closed_up")
        | pl.col("is_closed_up").shift(1, fill_value=False)
        | (is_split & ~other.str.contains(word, literal=True)),
        is_place=is_place,
    ).collect()


def _alike(typed: pl.DataFrame, listed: pl.DataFrame) -> pl.DataFrame:
    """The `likeness` of those leftover words that may be one word."""
    one, other = pl.col("typed"), pl.col("listed")
    shorter, longer = (
        pick(one.str.len_chars(), other.str.len_chars()) for pick in (pl.min_horizontal, pl.max_horizontal)
    )
    shares_an_end = (one.str.head(1) == other.str.head(1)) | (one.str.tail(3) == other.str.tail(3))
    sides = [
        words.lazy().filter(~pl.col("word").str.contains("^[0-9]")).select("pair", "weight", pl.col("word").alias(side))
        for words, side in zip((typed, listed), SIDES, strict=True)
    ]
    are_directions = one.is_in(words_of_kind("direction")) & other.is_in(words_of_kind("direction"))
    are_opposed = are_directions & (one.str.strip_suffix("ERN") != other.str.strip_suffix("ERN"))
    near = sides[0].join(sides[1], "pair").filter(shares_an_end, ~are_opposed).collect()
    distinct = near.select("typed", "listed").unique()
    measures = {"slips": OSA.distance, "same_start": Prefix.similarity, "in_order": LCSseq.similarity}
    lists = [column.to_list() for column in distinct]
    distinct = distinct.hstack([pl.Series(name, cpdist(*lists, scorer=each)) for name, each in measures.items()])

    slips, start = pl.col("slips"), pl.col("same_start")
    is_slip = (longer >= SHORTEST_WITH_A_SLIP) & (slips <= pl.when(shorter >= SHORTEST_WITH_TWO).then(2).otherwise(1))
    are_both_words = (pl.max_horizontal("weight", "weight_right") < UNCOMMON) & (shorter < SHORTEST_WITH_TWO)
    is_cut_short = (start == shorter) & (shorter >= 3)
    has_no_vowel = one.str.contains(NO_VOWEL) | other.str.contains(NO_VOWEL)
    is_abbreviated = (start > 0) & (pl.col("in_order") == shorter) & has_no_vowel
    likeness = (
        pl.when(is_slip & ~are_both_words)
        .then(SLIP)
        .when(is_cut_short | is_abbreviated | (start >= STEM))
        .then(CUT_SHORT)
        .when(is_slip | (start == shorter))  # HOME and HOPE; N and NORTH
        .then(ANOTHER_WORD)
    )
    near = near.join(distinct, ["typed", "listed"])
    return near.select("pair", "typed", "listed", likeness=likeness.cast(pl.Float64)).drop_nulls()


def _with_initials(words: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    """Credit a word that is the initials of the other name's leftover words, or those words themselves."""
    word = pl.col("word")

    def summary(rows: pl.DataFrame) -> pl.DataFrame:
        lists = rows.with_columns(initials=word.str.head(1)).group_by("pair").agg("initials", text="word")
        return lists.with_columns(pl.col("initials").list.join(""), pl.col("text").list.join(" "))

    rows = words.join(summary(words), "pair", maintain_order="left")
    rows = rows.join(summary(others), "pair", "left", suffix="_other", maintain_order="left")
    stands_for = (word.str.len_chars() > 1) & (word == pl.col("initials_other"))
    is_stood_for = (pl.col("initials").str.len_chars() > 1) & (pl.col("initials") == pl.col("text_other"))
    likeness = pl.coalesce("likeness", pl.when(stands_for | is_stood_for).then(INITIALS), 0).cast(pl.Float64)
    return rows.select("pair", "word", "weight", "is_place", likeness=likeness)
