"""Upper-case text, cased as an editor would. No letter is added, lost or moved."""

import string

import polars as pl

from bmfkit.transforms.recipe import Recipe
from bmfkit.transforms.text import any_of, only, swap

START, END = "\x02", "\x03"
# Punctuation is set off by marked spaces for a while, so that NAMI-MAINE is cased as two words.
GLUE = "\x1f"
SET_OFF = str.maketrans({mark: f" {GLUE}{mark}{GLUE} " for mark in "-/&,()@.#"})

# A short word that is not in name_word is taken for an acronym if English could not begin or end a word that way.
CONSONANT = "[b-df-hj-np-tv-xz]"
ONSETS = "bl br ch chr cl cr dr dw fl fr gh gl gn gr kh kl kn kr mc pf ph phr pl pr rh sc sch scr sh shr sk sl sm sn "
ONSETS += "sp spl spr sq st str sv sw th thr tr tw wh wr"
CODAS = "bb ch cht ck ct dd dt ff ft gg gh ght gn hl hm hn hr ld ldt lf lk ll lm ln lp lph lt lch lsh lth ltz lz mb mm mp mph "
CODAS += (
    "nc nch nd ndt ng nh nk nn nt nth ntz nx nz ph pp pt pth rb rc rch rd rdt rf rg rgh rk rl rld rm rn rp rph rr rsh "
)
CODAS += "rst rt rth rtz rx rz sc sch sh sk sm sp ss st tch th tt tz wd wk wl wn wt xt xx zz"
LONGEST_ACRONYM = 5


def cased(recipe: Recipe, text: pl.Expr) -> pl.Expr:
    """Case tidy upper-case text, by the tables name_phrase and name_word and by the shape of its words."""
    titled = pl.concat_str(pl.lit(START), text.str.to_titlecase(), pl.lit(END))
    phrased = swap(titled, _phrases(recipe)).str.strip_chars(START + END)
    words = phrased.str.split(" ").list.eval(_word(recipe, pl.element())).list.join(" ")
    whole = recipe.keep(words.str.replace_all(f" {GLUE}|{GLUE} ", ""))
    return pl.concat_str(whole.str.slice(0, 1).str.to_uppercase(), whole.str.slice(1))


def _phrases(recipe: Recipe) -> dict[str, str]:
    """Replacements for title-cased text, in which a capital letter already marks the start of a word."""
    phrases = {chr(mark): chr(mark) for mark in SET_OFF}
    phrases |= {f"Mc{letter}": f"Mc{letter.upper()}" for letter in string.ascii_lowercase}
    endings = ["1St", "2Nd", "3Rd", "'S", "\u2019S", "'T", "0S", *(f"{digit}Th" for digit in string.digits)]
    phrases |= {ending + after: ending.lower() + after for ending in endings for after in (" ", "-", "/", END)}
    phrases[" Y "] = " y "  # the Spanish "and"; the space keeps it from matching an initial letter alone
    surroundings = {
        "inside": [("", " ")],
        "anywhere": [("", " "), ("", END)],
        "start": [(START, " ")],
        "end": [(" ", END)],
    }
    for phrase, spelling, position in recipe.table("name_phrase").rows():
        for before, after in surroundings.get(position, surroundings["anywhere"]):
            phrases[before + phrase.title() + after] = before + spelling + after
    return {old: new.translate(SET_OFF) for old, new in phrases.items()}


def _word(recipe: Recipe, word: pl.Expr) -> pl.Expr:
    table = recipe.table("name_word")
    titled = (
        table["word"]
        .str.to_titlecase()
        .str.replace_many({f"Mc{letter}": f"Mc{letter.upper()}" for letter in string.ascii_lowercase})
    )
    listed = word.replace_strict(titled, table["spelling"], default=None, return_dtype=pl.String)
    return pl.coalesce(listed, only(_is_acronym(word), word.str.to_uppercase()), word)


def _is_acronym(word: pl.Expr) -> pl.Expr:
    onset, coda = any_of(onset.title() for onset in ONSETS.split()), any_of(CODAS.split())
    pronounceable = f"^(?:[AEIOUY]|(?:[A-Z]|{onset})[aeiouy])(?:[a-z]*[aeiouy])?(?:{CONSONANT}|{coda})?s?$|^Mc[A-Z].."
    size = word.str.len_bytes()
    is_unlike_a_word = word.str.contains("^[A-Z][A-Za-z]+$") & ((size <= 3) | ~word.str.contains(pronounceable))
    always = r"^(?:[A-Z][b-df-hj-np-tv-xz]{2,}|[XVL][xvi]+|[A-Z][a-z]{1,2}[0-9].*|.*[0-9][A-Z][a-z]{1,2})$"
    return word.str.contains(always) | only(size <= LONGEST_ACRONYM, is_unlike_a_word)
