"""Names and places in one spelling, whether a person typed them or the IRS did."""

from functools import cache
from string import ascii_uppercase

import polars as pl

from bmfkit.lookups import bundled
from bmfkit.transforms.text import EDGE, any_of, blank_as_null, swap

#: The weight of a word that is too rare to be in word_weight. A weight is minus the log of the share of names with it.
RARE = 10.0
MINOR = 1.5  # of a word that people leave out, like NATIONAL
INITIALS = f"{EDGE}([A-Z]) ([A-Z]){EDGE}" + f"(?: ([A-Z]){EDGE})?" * 4
PLURALS = {f"{letter}S ": f"{letter} " for letter in ascii_uppercase.replace("S", "")} | {"IES ": "Y ", "CHES ": "CH "}


def plain(text: pl.Expr) -> pl.Expr:
    """Upper case, without accents or apostrophes, and with a space for any other mark."""
    bare = text.str.normalize("NFKD").str.replace_all(r"['`\u2018\u2019\u02bb\u02bc\p{M}]", "")
    bare = pl.when(text.str.contains("[^ -&(-_a-~]")).then(bare).otherwise(text)
    return bare.str.to_uppercase().str.replace_all(r"[^\p{L}\p{N}]{2,}|[^\p{L}\p{N} ]", " ").str.strip_chars(" ")


def spelled(names: pl.Series) -> pl.Series:
    """The telling words of each name, between single spaces. Null for one that has no letter or digit.

    Y.M.C.A. is YMCA, POST #012 is POST 12, II is 2, ASSN is ASSOCIATION, a plural is singular, and THE or INC is gone.
    """
    name = pl.col("name")
    closed = name.str.replace_all(INITIALS, "$1$2$3$4$5$6")
    numbered = (
        name.str.replace_all(f"([0-9])(?:ST|ND|RD|TH){EDGE}", "$1")
        .str.replace_all("([A-Z])([0-9])", "$1 $2")
        .str.replace_all("([0-9])([A-Z])", "$1 $2")
        .str.replace_all(f"{EDGE}0+([0-9])", "$1")
    )
    # With two spaces between words, each has its own on both sides, and one pass can replace neighbours.
    padded = " " + name.str.replace_all(" ", "  ", literal=True) + " "
    telling = swap(swap(padded, _synonyms()), PLURALS).str.replace_all("  ", " ", literal=True).str.strip_chars(" ")
    return (
        pl.LazyFrame({"name": names.cast(pl.String)})
        .select(plain(name))
        .select(name=pl.when(name.str.contains(f"{EDGE}[A-Z] [A-Z]{EDGE}")).then(closed).otherwise(name))
        .select(name=pl.when(name.str.contains("[0-9]")).then(numbered).otherwise(name))
        .select(pl.coalesce(blank_as_null(telling), blank_as_null(name)).alias(names.name))
        .collect()
        .to_series()
    )


@cache
def _synonyms() -> dict[str, str]:
    meanings = {}
    for code, name in bundled("usps_state").select("code", plain(pl.col("name"))).rows():
        meanings[name] = name.replace(" ", "")
        if code not in words_of_kind("no_state"):
            meanings[code] = meanings[name]
    meanings |= dict(bundled("number_word").rows())
    written_out = dict(bundled("search_synonym").rows())
    meanings |= {f"{short}S": word for short, word in written_out.items() if len(short) > 2 and not word.isdigit()}
    meanings |= written_out
    padded = {f" {old.replace(' ', '  ')} ": f" {new.replace(' ', '  ')} " for old, new in meanings.items()}
    return padded | {f" {word} ": "" for word in words_of_kind("filler")}


@cache
def words_of_kind(kind: str) -> list[str]:
    return bundled("match_word").filter(kind=kind)["word"].to_list()


@cache
def state_names() -> dict[str, str]:
    states = bundled("usps_state")
    return dict(zip(states["code"], spelled(states["name"]), strict=True))


def any_word(kind: str) -> str:
    """A pattern for a whole word of this kind in match_word."""
    return f"{EDGE}{any_of(words_of_kind(kind))}{EDGE}"


def weight(word: pl.Expr) -> pl.Expr:
    """How much a word tells: from 2 for FOUNDATION to 10. It is the same in every vintage, and so are the scores."""
    table = bundled("word_weight").cast({"weight": pl.Float64})
    weights = table.select(
        pl.when(pl.col("word").is_in([*words_of_kind("minor"), *words_of_kind("unit")])).then(MINOR).otherwise("weight")
    )
    return word.replace_strict(table["word"], weights.to_series(), default=RARE)


def door(street: pl.Expr) -> pl.Expr:
    """What two spellings of an address share: its box, or its number and the start of its street's name."""
    box = "BOX " + street.str.extract(rf"{EDGE}(?:PO)?BOX ?([0-9]+)")
    house = street.str.extract_groups(r"^([0-9]+) (?:(?:[NSEW]|[NS][EW]|NORTH|SOUTH|EAST|WEST) )*([0-9]+|[A-Z]{1,4})")
    return pl.coalesce(house.struct[0] + " " + house.struct[1], box)
