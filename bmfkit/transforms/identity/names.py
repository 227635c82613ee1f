"""The organization's name, its secondary name, and the person who gets its mail."""

import string
from typing import Literal

import polars as pl

from bmfkit.transforms.columns import NOT_BLANK, Column, one_of
from bmfkit.transforms.identity.casing import cased, close_possessives, context_words, lower_spanish_and
from bmfkit.transforms.identity.identifiers import EIN_RULE, formatted_ein, group_number
from bmfkit.transforms.recipe import Recipe, transform
from bmfkit.transforms.text import EDGE, any_of, blank_as_null, only, swap, tidy

#: The IRS stores a name as two lines of this width and joins them with a space, even in the middle of a word.
#: The position where the lines meet is called the seam.
SEAM = 35
PARENT_AFFILIATIONS = ["6", "8"]
CHAPTER_AFFILIATIONS = ["7", "9"]
APOSTROPHES = "'`\u2018\u2019\u02bb\u02bc"


@transform
def transform_organization_name(recipe: Recipe) -> list[Column]:
    """Give the name in one form to print and one to join on, with its legal suffix and the parent's name."""
    raw = pl.col("NAME")
    suffixes = recipe.table("legal_suffix")

    name = recipe.keep(tidy(recipe.keep(_repair_seam(recipe, raw))))
    expanded = recipe.keep(_expand_abbreviations(recipe, close_possessives(recipe, name), "anywhere"))
    dropped_suffix = any_of(suffixes.filter(display="drop")["spelling"])
    without_suffix = expanded.str.replace(rf"(?:[ ,-]+{dropped_suffix}[.-]?)+$", "")
    without_suffix = recipe.keep(_expand_abbreviations(recipe, without_suffix, "end"))
    final_state = recipe.keep(_final_state_code(recipe, without_suffix))
    display = recipe.keep(_display_name(recipe, pl.coalesce(blank_as_null(without_suffix), name), final_state))

    affiliation = pl.col("AFFILIATION")
    parent_name, parent_ein = recipe.borrow(
        display,
        formatted_ein(pl.col("EIN")),
        lender=affiliation.is_in(PARENT_AFFILIATIONS),
        key=group_number(pl.col("GROUP")),
    )
    is_chapter = recipe.keep(affiliation.is_in(CHAPTER_AFFILIATIONS))

    filed_suffix = recipe.keep(name.str.extract(rf"[ ,-]({any_of(suffixes['spelling'])})[.-]?$"))
    filed_suffix = only(filed_suffix.ne_missing(final_state), filed_suffix)  # CO may mean Colorado.
    suffix = recipe.look_up(filed_suffix, "legal_suffix", "suffix")
    return [
        Column("org_name_raw", pl.String, raw, "Name as filed.", NOT_BLANK),
        Column(
            "org_name_join",
            pl.String,
            pl.coalesce(_join_name(recipe, expanded), name),
            "Name for matching: upper case, without punctuation, a leading THE or legal suffixes.",
            NOT_BLANK,
        ),
        Column(
            "org_name_display",
            pl.String,
            display,
            "Name for print: cased, without INC, LLC, LTD, PC or NFP.",
            NOT_BLANK,
            parses="NAME",
        ),
        Column(
            "org_parent_name",
            pl.String,
            only(is_chapter, parent_name),
            "For a chapter, the display name of its group's parent; null if the file has no such row, or several.",
            NOT_BLANK,
        ),
        Column(
            "org_legal_suffix",
            pl.String,
            suffix,
            "Legal suffix that ends the name, in one spelling.",
            one_of(suffixes["suffix"]),
        ),
        Column(
            "parent_ein",
            pl.String,
            only(is_chapter, parent_ein),
            "For a chapter, the EIN of its group's parent.",
            EIN_RULE,
        ),
    ]


@transform
def transform_dba_name(recipe: Recipe) -> list[Column]:
    """Convert the secondary name, which is a trade name or a chapter's own name, to mixed case."""
    raw = pl.col("SORT_NAME")
    text = recipe.keep(close_possessives(recipe, unless_placeholder(recipe, tidy(raw), "dba")))
    name = lower_spanish_and(recipe, recipe.keep(cased(recipe, text)))
    return [
        Column("dba_name_raw", pl.String, raw, "Secondary name as filed.", NOT_BLANK),
        Column(
            "dba_name", pl.String, name, "Trade or chapter name, cased; null for placeholders and IRS notes.", NOT_BLANK
        ),
    ]


@transform
def transform_bmf_ico_name(recipe: Recipe) -> list[Column]:
    """Clean the name of the person who receives the organization's mail."""
    raw = pl.col("ICO")
    prefix = r"[% ]|C ?/ ?[O0]|(?:(?:IN )?CARE OF|ATTN|ATTENTION)(?:[:.]? |[:.]|$)"
    bare = tidy(raw).str.replace(f"^(?:{prefix})+", "")
    name = recipe.keep(cased(recipe, unless_placeholder(recipe, bare, "in_care_of")).str.replace("^MS ", "Ms "))
    return [
        Column("in_care_of_name_raw", pl.String, raw, "In-care-of line as filed.", NOT_BLANK),
        Column(
            "in_care_of_name_clean", pl.String, name, "Who gets the mail, cased, without %, C/O or ATTN.", NOT_BLANK
        ),
        Column("in_care_of_name_provided", pl.Boolean, name.is_not_null(), "True with an in-care-of name."),
    ]


def unless_placeholder(recipe: Recipe, text: pl.Expr, field: str) -> pl.Expr:
    """Replace a placeholder such as NONE, or text that has no letter or digit, with null.

    `text` must have been through `tidy`. `field` selects rows of the lookup table placeholder.
    """
    text = recipe.keep(text)
    placeholders = recipe.table("placeholder").filter(pl.col("field").is_in(["any", field]))["text"]
    has_letter_or_digit = text.str.contains(r"^[^\p{L}\p{N}]*[\p{L}\p{N}]")
    return recipe.keep(only(~text.is_in(placeholders.implode()) & has_letter_or_digit, text))


def _display_name(recipe: Recipe, name: pl.Expr, final_state: pl.Expr) -> pl.Expr:
    """Convert the name to mixed case, leaving a final state code in capitals. An entry in name_override wins."""
    display = recipe.keep(cased(recipe, name))
    display = recipe.keep(lower_spanish_and(recipe, display))
    display = recipe.keep(_without_town_apostrophe(display))
    override = recipe.look_up(pl.col("EIN"), "name_override", "name")
    with_state = only(final_state.is_not_null(), display.str.head(-2) + final_state)
    return pl.coalesce(override, with_state, display)


def _join_name(recipe: Recipe, name: pl.Expr) -> pl.Expr:
    """Remove punctuation, a leading THE and legal suffixes. A name with no letter or digit gives null."""
    unpunctuated = swap(name, dict.fromkeys(APOSTROPHES, "") | {"&": " AND "})
    unpunctuated = unpunctuated.str.replace_all(r"[^\p{L}\p{N}]+", " ").str.strip_chars(" ")
    words = pl.when(name.str.contains("[^A-Z0-9 ]")).then(unpunctuated).otherwise(name)
    suffix = any_of(recipe.table("legal_suffix")["spelling"])
    bare = words.str.strip_prefix("THE ").str.replace(f"(?:(?: AND)? {suffix})+$", "")
    return blank_as_null(_expand_abbreviations(recipe, bare, "end"))


def _expand_abbreviations(recipe: Recipe, name: pl.Expr, position: Literal["anywhere", "end"]) -> pl.Expr:
    """Write out the abbreviations that name_abbreviation lists for this position, such as ASSN."""
    table = recipe.table("name_abbreviation", position=position)
    name = recipe.keep(name)
    any_abbreviation = any_of(table["abbreviation"])
    word_end = EDGE
    if position == "end":
        any_abbreviation += "$"
        word_end = "$"
    expanded = name
    for abbreviation, word in table.select("abbreviation", "word").rows():
        pattern = EDGE + pl.escape_regex(abbreviation) + word_end
        expanded = expanded.str.replace_all(pattern, word.upper().replace("$", "$$"))
    return pl.when(name.str.contains(any_abbreviation)).then(expanded).otherwise(name)


def _repair_seam(recipe: Recipe, name: pl.Expr) -> pl.Expr:
    """Remove a space at the seam that splits a known word, as in FOUNDA TION, or add a space that is missing there.

    The space stays if both halves are also words by themselves.
    """
    vocabulary = recipe.table("name_vocabulary")["word"].to_list()
    whole_words = [*vocabulary, *recipe.table("name_word")["word"], *string.ascii_uppercase]
    first_line = name.str.slice(0, SEAM).str.to_uppercase()
    second_line = name.str.slice(SEAM + 1).str.to_uppercase()
    with recipe.only_for(name.str.slice(SEAM, 1) == " "):
        left = recipe.keep(first_line.str.extract("[A-Z]+$", 0))
        right = recipe.keep(second_line.str.extract("^[A-Z]+", 0))
        is_split_word = (left + right).is_in(vocabulary) & ~(left.is_in(whole_words) & right.is_in(whole_words))
        is_split_suffix = (left + second_line).is_in(["INC", "LLC", "LTD"])
        rejoined = recipe.keep(only(is_split_word | is_split_suffix, first_line + second_line))
    return pl.coalesce(rejoined, _separate_glued_words(recipe, name))


def _separate_glued_words(recipe: Recipe, name: pl.Expr) -> pl.Expr:
    """Add the missing space where a full first line runs into the second, as in FOUNDATIONINC."""
    glued_word = any_of(context_words(recipe, "glued"))
    pattern = f"^([ -~]{{{SEAM - 4},{SEAM - 3}}}[A-Z]{{3}})({glued_word}(?: |$))"
    near_seam = name.str.slice(SEAM - 2)
    is_glued = only(name.str.len_bytes() > SEAM, near_seam.str.contains(f"^[A-Z]{{1,2}}{glued_word}"))
    return pl.when(is_glued).then(name.str.replace(pattern, "$1 $2")).otherwise(name)


def _without_town_apostrophe(name: pl.Expr) -> pl.Expr:
    """Turn St Mary's back into St Marys if the organization is in the town of St Marys, which has no apostrophe."""
    city = pl.col("CITY")
    is_saints_town = (city.str.starts_with("ST ") | city.str.starts_with("SAINT ")) & city.str.ends_with("S")
    saint = city.str.strip_prefix("ST ").str.strip_prefix("SAINT ").str.strip_suffix("S").str.to_titlecase()
    names_the_town = name.str.contains(saint + "'s", literal=True)
    without_apostrophe = name.str.replace(r"((?:St\.?|Saint) [A-Za-z]+)'s", "${1}s")
    corrected = pl.when(names_the_town).then(without_apostrophe).otherwise(name)
    return pl.when(is_saints_town).then(corrected).otherwise(name)


def _final_state_code(recipe: Recipe, name: pl.Expr) -> pl.Expr:
    """Return the row's state code if it ends the name as a place, as in PORTLAND ME but not HELP ME, or else null."""
    state = pl.col("STATE")
    follows_city = name.str.head(-3).str.ends_with(pl.col("CITY").str.to_uppercase())
    follows_listed_word = name.str.contains(f" {any_of(context_words(recipe, 'before_state'))} ..$")
    is_place = (follows_city | follows_listed_word) & name.str.contains("[ -][A-Z]{2}$")
    return only(name.str.tail(2) == state, only(is_place, state))
