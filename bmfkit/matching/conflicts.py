"""Small differences between two compared names that tell one organization from its sibling."""

import polars as pl

from bmfkit.matching.words import any_word, state_names
from bmfkit.transforms.text import EDGE, any_of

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
