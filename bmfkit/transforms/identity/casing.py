"""Upper-case text, cased as an editor would. No letter is added, lost or moved, but sure apostrophes are restored.

The text is put in title case, the spellings in name_phrase and name_word are applied, and whatever does not look like
a word goes back to capitals.
"""

import string
from itertools import product

import polars as pl

from bmfkit.transforms.recipe import Recipe
from bmfkit.transforms.text import EDGE, any_of, swap

START, END = "\x02", "\x03"
WORD_ENDS = (" ", "-", "/", END)
SAINT = ("St", "St.", "Saint")
BREAKS = r" /&,()@.#\-"
VOWEL = "[aeiouy]"

# The consonants with which an English word or name can begin and end, by how many there are.
ONSETS = [
    "",
    "[B-DF-HJ-NP-TV-Z]",
    "(?:[BCFGKLPS]l|[BCDFGKPTVW]r|[BCGKPRSTWZ]h|[DGHKSTZ]w|[GKS]n|S[ckmpqtvz]|Bj|Pf)",
    "(?:[CPST]hr|Chl|Sch|S[cpt]r|Spl)",
]
TWO_CONSONANTS = "b[bt]|c[hkt]|d[dt]|f[ft]|g[ghnt]|h[lmnrt]|l[bdfklmnptz]|m[bmnp]|n[cdghkntxz]|p[fhpt]"
TWO_CONSONANTS += "|r[b-dfgk-nprtxz]|s[chkmptz]|t[htz]|w[dgklnt]|x[tx]|zz"
THREE_CONSONANTS = "[cg]ht|[lnr](?:ch|dt|ff|ph|sh|st|th|tz)|[fpx]th|mp[fh]|r(?:ck|gh|ld|nd|nt|tt)|[st]ch"
CODAS = ["", "[a-z]", f"(?:[b-z]s|{TWO_CONSONANTS})", f"(?:(?:{TWO_CONSONANTS})s|{THREE_CONSONANTS})"]
SHORTEST_BY_SHAPE = 4  # shorter ones are acronyms unless name_word lists them


def cased(recipe: Recipe, text: pl.Expr) -> pl.Expr:
    """Case tidy upper-case text."""
    titled = pl.concat_str(pl.lit(START), text.str.to_titlecase(), pl.lit(END))
    spelled = recipe.keep(swap(titled, _spellings(recipe)).str.strip_prefix(START).str.strip_suffix(END))
    shape, listed, piece = _word_shape(), _listed_words(recipe), pl.element()
    pieces = spelled.str.extract_all(f"[^{BREAKS}]+|[{BREAKS}]+")
    is_word = piece.str.contains(f"^(?:{shape})$") | piece.is_in(listed)
    with_acronyms = pieces.list.eval(pl.when(is_word).then(piece).otherwise(piece.str.to_uppercase()))
    word = f"(?:{shape}|({any_of(listed)}))"  # in a group of its own, the regex engine makes a trie of the list
    is_all_words = spelled.str.contains(f"^(?:{word}(?:[{BREAKS}]+|$))*$")
    return pl.when(~is_all_words).then(with_acronyms.list.join("")).otherwise(spelled)


def context(recipe: Recipe, kind: str) -> list[str]:
    """The words of one kind in name_context."""
    return recipe.table("name_context", kind=kind)["word"].to_list()


def close_possessives(recipe: Recipe, text: pl.Expr) -> pl.Expr:
    """Some apostrophes were filed as a space: CHILDREN S. After most words a lone S is an initial, and stays."""
    saint = f"{any_of(map(str.upper, SAINT))} {any_of(context(recipe, 'saint'))}"
    split = f"{EDGE}({any_of(context(recipe, 'possessor'))}|{saint}) S( |$)"
    has_lone_s = text.str.contains(" S ", literal=True) | text.str.ends_with(" S")
    return pl.when(has_lone_s).then(text.str.replace_all(split, "${1}S${2}")).otherwise(text)


def spanish_and(recipe: Recipe, name: pl.Expr) -> pl.Expr:
    """Y is "and" in a cased name that has a Spanish word. Elsewhere it is an initial, or the YMCA."""
    spanish = [f" {word} " for word in context(recipe, "spanish")] + ["CION "]
    is_spanish = (" " + name + " ").str.contains_any(spanish, ascii_case_insensitive=True)
    joined = pl.when(is_spanish).then(name.str.replace_all(" Y ", " y ", literal=True)).otherwise(name)
    return pl.when(name.str.contains(" Y ", literal=True)).then(joined).otherwise(name)


def _spellings(recipe: Recipe) -> dict[str, str]:
    """Replacements for title-cased text, in which a capital letter already marks the start of a word."""
    found = {f"Mc{letter}": f"Mc{letter.upper()}" for letter in string.ascii_lowercase}
    endings = ["1St", "2Nd", "3Rd", "'S", "\u2019S", "'T", "0S", "9S", *(f"{digit}Th" for digit in string.digits)]
    words = {ending: ending.lower() for ending in endings}
    # In lower case, these match only inside a word: MaineHealth. A listed word starts sooner, and wins: Telehealth.
    compounds = {ending.lower(): ending.title() for ending in context(recipe, "compound_end")}
    words |= compounds | {
        word.title(): spelling
        for word, spelling in recipe.table("name_word").rows()
        if spelling != word.title() or spelling.endswith(tuple(compounds))
    }
    saints = [f"{title} {name.title()}" for title, name in product(SAINT, context(recipe, "saint"))]
    words |= {saint + "s": saint + "'s" for saint in saints}
    found |= {old + after: new + after for old, new in words.items() for after in WORD_ENDS}

    surroundings = {"inside": [("", " ")], "start": [(START, " ")], "end": [("", END)], "hyphenated": [("-", "-")]}
    for phrase, position, spelling in recipe.table("name_phrase").rows():
        for before, after in surroundings.get(position, [("", " "), ("", END)]):
            found[before + phrase.title() + after] = before + spelling + after
            if spelling[0].islower() and position != "hyphenated":
                found[START + phrase.title() + after] = START + spelling[0].upper() + spelling[1:] + after
    return found


def _listed_words(recipe: Recipe) -> list[str]:
    """The spellings that are right, though they lack the shape of a word."""
    in_phrases = " ".join(recipe.table("name_phrase")["spelling"]).split()  # the Us of Among Us
    spellings = pl.Series([*recipe.table("name_word")["spelling"], *in_phrases])
    return spellings.filter(~spellings.str.contains(f"^(?:{_word_shape()})$|[{BREAKS}]")).unique().sort().to_list()


def _word_shape() -> str:
    """Matches a word that is right as it stands. Anything else that is not listed is taken for an acronym."""
    letter = "[A-Za-z0-9]"
    pronounceable = []
    for (before, onset), (after, coda) in product(enumerate(ONSETS), enumerate(CODAS)):
        first, needed = VOWEL if onset else VOWEL.upper(), SHORTEST_BY_SHAPE - before - after
        pronounceable.append(f"{onset}{first}(?:[a-z]{{{max(needed - 2, 0)},}}{VOWEL}){'?' * (needed <= 1)}{coda}")
    long_with_a_vowel = [f"{letter}{{{at}}}[AEIOUYaeiouy]{letter}{{{5 - at},}}" for at in range(5)]
    others = [
        "[A-Z]+|[a-z]+|Mc[A-Z][a-z]{2,}",
        "[0-9]+(?:[a-z]+|[A-Z][a-z]{3,})?",
        f"{letter}*[^{BREAKS}A-Za-z0-9][^{BREAKS}]*",  # with an apostrophe or an accent
    ]
    return "|".join(pronounceable + long_with_a_vowel + others)
