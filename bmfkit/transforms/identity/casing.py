"""Converting the IRS's upper-case names to mixed case: YMCA OF ST LUKES becomes YMCA of St Luke's.

No letter is added, removed or moved. An apostrophe is restored only where it is certain. `cased` has three steps:

1. Put the text in title case.
2. Apply the spellings in the lookup tables name_word and name_phrase.
3. Put each word back in capitals unless it is listed or looks like a word, because it is probably an acronym.
"""

import string
from itertools import product

import polars as pl

from bmfkit.transforms.recipe import Recipe
from bmfkit.transforms.text import EDGE, any_of, swap

# These markers go around the text, so that a literal replacement can match its start or its end.
START = "\x02"
END = "\x03"
WORD_ENDS = (" ", "-", "/", END)
#: The characters that separate words, for use inside a character class.
BREAKS = r" /&,()@.#\-"
SAINT = ("St", "St.", "Saint")

#: For each position in name_phrase, the pairs of text that may come before and after the phrase.
PHRASE_SURROUNDINGS = {
    "inside": [("", " ")],
    "start": [(START, " ")],
    "end": [("", END)],
    "hyphenated": [("-", "-")],
    "anywhere": [("", " "), ("", END)],
}

VOWEL = "[aeiouy]"
#: The consonants that can begin an English word or name. The pattern at index N matches N letters.
FIRST_CONSONANTS = [
    "",
    "[B-DF-HJ-NP-TV-Z]",
    "(?:[BCFGKLPS]l|[BCDFGKPTVW]r|[BCGKPRSTWZ]h|[DGHKSTZ]w|[GKS]n|S[ckmpqtvz]|Bj|Pf)",
    "(?:[CPST]hr|Chl|Sch|S[cpt]r|Spl)",
]
LAST_TWO = (
    "b[bt]|c[hkt]|d[dt]|f[ft]|g[ghnt]|h[lmnrt]|l[bdfklmnptz]|m[bmnp]|n[cdghkntxz]|p[fhpt]"
    "|r[b-dfgk-nprtxz]|s[chkmptz]|t[htz]|w[dgklnt]|x[tx]|zz"
)
LAST_THREE = "[cg]ht|[lnr](?:ch|dt|ff|ph|sh|st|th|tz)|[fpx]th|mp[fh]|r(?:ck|gh|ld|nd|nt|tt)|[st]ch"
#: The letters that can end an English word or name after a vowel. The pattern at index N matches N letters.
LAST_CONSONANTS = ["", "[a-z]", f"(?:[b-z]s|{LAST_TWO})", f"(?:(?:{LAST_TWO})s|{LAST_THREE})"]
#: A shorter word is treated as an acronym, unless name_word lists it.
MIN_WORD_LENGTH = 4


def cased(recipe: Recipe, text: pl.Expr) -> pl.Expr:
    """Convert text that has been through `tidy` to mixed case."""
    titled = pl.concat_str(pl.lit(START), text.str.to_titlecase(), pl.lit(END))
    respelled = recipe.keep(swap(titled, _replacements(recipe)).str.strip_prefix(START).str.strip_suffix(END))
    return _capitalize_acronyms(recipe, respelled)


def context_words(recipe: Recipe, kind: str) -> list[str]:
    """Return the words of one kind in the lookup table name_context."""
    return recipe.table("name_context", kind=kind)["word"].to_list()


def close_possessives(recipe: Recipe, text: pl.Expr) -> pl.Expr:
    """Turn CHILDREN S, whose apostrophe was filed as a space, into CHILDRENS.

    This applies only after listed words, because a lone S is usually an initial.
    """
    saint = f"{any_of(map(str.upper, SAINT))} {any_of(context_words(recipe, 'saint'))}"
    split_possessive = f"{EDGE}({any_of(context_words(recipe, 'possessor'))}|{saint}) S( |$)"
    has_lone_s = text.str.contains(" S ", literal=True) | text.str.ends_with(" S")
    return pl.when(has_lone_s).then(text.str.replace_all(split_possessive, "${1}S${2}")).otherwise(text)


def lower_spanish_and(recipe: Recipe, name: pl.Expr) -> pl.Expr:
    """Put Y in lower case in a cased name that has a Spanish word. In other names, Y is an initial or the YMCA."""
    spanish = [f" {word} " for word in context_words(recipe, "spanish")] + ["CION "]
    is_spanish = (" " + name + " ").str.contains_any(spanish, ascii_case_insensitive=True)
    lowered = pl.when(is_spanish).then(name.str.replace_all(" Y ", " y ", literal=True)).otherwise(name)
    return pl.when(name.str.contains(" Y ", literal=True)).then(lowered).otherwise(name)


def _replacements(recipe: Recipe) -> dict[str, str]:
    """Return the literal replacements to make in title-cased text.

    In title case, a capital letter can only start a word, so a replacement needs to check only where the word ends.
    """
    replacements = {f"Mc{letter}": f"Mc{letter.upper()}" for letter in string.ascii_lowercase}
    for old, new in _word_spellings(recipe).items():
        for end in WORD_ENDS:
            replacements[old + end] = new + end
    return replacements | _phrase_replacements(recipe)


def _word_spellings(recipe: Recipe) -> dict[str, str]:
    """Map words and word endings, as title case leaves them, to their right spellings."""
    endings = ["1St", "2Nd", "3Rd", "'S", "\u2019S", "'T", "0S", "9S", *(f"{digit}Th" for digit in string.digits)]
    spellings = {ending: ending.lower() for ending in endings}

    # These keys are in lower case, so they match only inside a word, as in MaineHealth.
    compound_ends = {ending.lower(): ending.title() for ending in context_words(recipe, "compound_end")}
    spellings |= compound_ends

    for word, spelling in recipe.table("name_word").rows():
        # Telehealth needs an entry although title case is right: the entry matches earlier than "health", and wins.
        if spelling != word.title() or spelling.endswith(tuple(compound_ends)):
            spellings[word.title()] = spelling

    for title, name in product(SAINT, context_words(recipe, "saint")):
        saint = f"{title} {name.title()}"
        spellings[f"{saint}s"] = f"{saint}'s"
    return spellings


def _phrase_replacements(recipe: Recipe) -> dict[str, str]:
    """Return the replacements for name_phrase, whose spellings depend on their position in the name."""
    replacements = {}
    for phrase, position, spelling in recipe.table("name_phrase").rows():
        for before, after in PHRASE_SURROUNDINGS.get(position, PHRASE_SURROUNDINGS["anywhere"]):
            replacements[before + phrase.title() + after] = before + spelling + after
            if spelling[0].islower() and position != "hyphenated":  # The first word of a name keeps its capital.
                capitalized = spelling[0].upper() + spelling[1:]
                replacements[START + phrase.title() + after] = START + capitalized + after
    return replacements


def _capitalize_acronyms(recipe: Recipe, text: pl.Expr) -> pl.Expr:
    """Put each word in capitals unless it is listed or looks like a word."""
    word_pattern = _word_pattern()
    listed = _listed_words(recipe)

    pieces = text.str.extract_all(f"[^{BREAKS}]+|[{BREAKS}]+")
    piece = pl.element()
    is_word = piece.str.contains(f"^(?:{word_pattern})$") | piece.is_in(listed)
    capitalized = pieces.list.eval(pl.when(is_word).then(piece).otherwise(piece.str.to_uppercase())).list.join("")

    # Splitting is slow, so one pattern first finds the names that have no acronym. The listed words are in a capture
    # group of their own, because the regex engine then makes a trie of them.
    any_word = f"(?:{word_pattern}|({any_of(listed)}))"
    is_all_words = text.str.contains(f"^(?:{any_word}(?:[{BREAKS}]+|$))*$")
    return pl.when(~is_all_words).then(capitalized).otherwise(text)


def _listed_words(recipe: Recipe) -> list[str]:
    """Return the spellings in the lookup tables that `_word_pattern` would take for acronyms."""
    phrase_words = " ".join(recipe.table("name_phrase")["spelling"]).split()  # such as the Us of Among Us
    spellings = pl.Series([*recipe.table("name_word")["spelling"], *phrase_words])
    return spellings.filter(~spellings.str.contains(f"^(?:{_word_pattern()})$|[{BREAKS}]")).unique().sort().to_list()


def _word_pattern() -> str:
    """Return a pattern for a word whose case should be left alone."""
    letter = "[A-Za-z0-9]"
    # six or more letters, with a vowel among the first five
    long_with_a_vowel = [f"{letter}{{{at}}}[AEIOUYaeiouy]{letter}{{{5 - at},}}" for at in range(5)]
    others = [
        "[A-Z]+|[a-z]+|Mc[A-Z][a-z]{2,}",
        "[0-9]+(?:[a-z]+|[A-Z][a-z]{3,})?",  # 21st, 4Kids
        f"{letter}*[^{BREAKS}A-Za-z0-9][^{BREAKS}]*",  # with an apostrophe or an accent
    ]
    return "|".join(_pronounceable_patterns() + long_with_a_vowel + others)


def _pronounceable_patterns() -> list[str]:
    """Return patterns for title-case words of at least MIN_WORD_LENGTH letters that begin and end as English words do.

    Such a word is its first consonants, a middle that begins and ends with a vowel, and its last consonants.
    """
    patterns = []
    for first_length, first in enumerate(FIRST_CONSONANTS):
        for last_length, last in enumerate(LAST_CONSONANTS):
            min_middle_length = MIN_WORD_LENGTH - first_length - last_length
            first_vowel = VOWEL if first else VOWEL.upper()
            rest_of_middle = f"(?:[a-z]{{{max(min_middle_length - 2, 0)},}}{VOWEL})"
            if min_middle_length <= 1:  # One vowel is enough.
                rest_of_middle += "?"
            patterns.append(first + first_vowel + rest_of_middle + last)
    return patterns
