"""The organization's name, its secondary name, and the person who gets its mail."""

import string

import polars as pl

from bmfkit.transforms.columns import NOT_BLANK, Column, one_of
from bmfkit.transforms.identity.casing import cased, close_possessives, context, spanish_and
from bmfkit.transforms.identity.identifiers import EIN_RULE, formatted_ein, group_number
from bmfkit.transforms.recipe import Recipe, transform
from bmfkit.transforms.text import EDGE, any_of, blank_as_null, only, swap, tidy

# What filers write when they have nothing to write.


def unless_placeholder(recipe: Recipe, text: pl.Expr, field: str) -> pl.Expr:
    """Null for tidy text that is one of the field's placeholders, or has no letter or digit."""
    text = recipe.keep(text)
    placeholders = recipe.table("placeholder").filter(pl.col("field").is_in(["any", field]))["text"]
    return recipe.keep(
        only(~text.is_in(placeholders.implode()) & text.str.contains(r"^[^\p{L}\p{N}]*[\p{L}\p{N}]"), text)
    )


#: The IRS keeps a name as two lines of this width and joins them with a space, even inside a word.
SEAM = 35
PARENT_AFFILIATIONS, CHAPTER_AFFILIATIONS = ["6", "8"], ["7", "9"]
APOSTROPHES = "'`\u2018\u2019\u02bb\u02bc"


@transform
def transform_organization_name(recipe: Recipe) -> list[Column]:
    """Give the name in one form to print and one to join on, with its legal suffix and the parent's name."""
    raw = pl.col("NAME")
    name = recipe.keep(_mend_seam(recipe, raw))
    suffixes = recipe.table("legal_suffix")
    dropped = any_of(suffixes.filter(display="drop")["spelling"])
    spelled_out = recipe.keep(_write_out(recipe, close_possessives(recipe, name), "anywhere"))
    short = recipe.keep(_write_out(recipe, spelled_out.str.replace(rf"(?:[ ,-]+{dropped}[.-]?)+$", ""), "end"))
    state = recipe.keep(_own_state_at_end(recipe, short))

    ein = pl.col("EIN")
    display = recipe.keep(cased(recipe, pl.coalesce(blank_as_null(short), name)))
    display = recipe.keep(_own_town(recipe.keep(spanish_and(recipe, display))))
    display = pl.coalesce(
        recipe.look_up(ein, "name_override", "name"), only(state.is_not_null(), display.str.head(-2) + state), display
    )
    display = recipe.keep(display)

    affiliation = pl.col("AFFILIATION")
    parent_name, parent_ein = recipe.borrow(
        display, formatted_ein(ein), lender=affiliation.is_in(PARENT_AFFILIATIONS), key=group_number(pl.col("GROUP"))
    )
    is_chapter = recipe.keep(affiliation.is_in(CHAPTER_AFFILIATIONS))

    suffix = recipe.keep(name.str.extract(rf"[ ,-]({any_of(suffixes['spelling'])})[.-]?$"))
    suffix = recipe.look_up(only(suffix.ne_missing(state), suffix), "legal_suffix", "suffix")  # CO may be Colorado
    return [
        Column("org_name_raw", pl.String, raw, "Name as filed.", NOT_BLANK),
        Column(
            "org_name_join",
            pl.String,
            pl.coalesce(join_key(recipe, spelled_out), name),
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
    """Case the secondary name: a trade name, or a chapter's own name."""
    raw = pl.col("SORT_NAME")
    text = recipe.keep(close_possessives(recipe, unless_placeholder(recipe, tidy(raw), "dba")))
    name = spanish_and(recipe, recipe.keep(cased(recipe, text)))
    return [
        Column("dba_name_raw", pl.String, raw, "Secondary name as filed.", NOT_BLANK),
        Column(
            "dba_name", pl.String, name, "Trade or chapter name, cased; null for placeholders and IRS notes.", NOT_BLANK
        ),
    ]


@transform
def transform_bmf_ico_name(recipe: Recipe) -> list[Column]:
    """Clean the name of whoever mail is sent in care of."""
    raw = pl.col("ICO")
    marker = r"[% ]|C ?/ ?[O0]|(?:(?:IN )?CARE OF|ATTN|ATTENTION)(?:[:.]? |[:.]|$)"
    bare = tidy(raw).str.replace(f"^(?:{marker})+", "")
    name = recipe.keep(cased(recipe, unless_placeholder(recipe, bare, "in_care_of")).str.replace("^MS ", "Ms "))
    return [
        Column("in_care_of_name_raw", pl.String, raw, "In-care-of line as filed.", NOT_BLANK),
        Column(
            "in_care_of_name_clean", pl.String, name, "Who gets the mail, cased, without %, C/O or ATTN.", NOT_BLANK
        ),
        Column("in_care_of_name_provided", pl.Boolean, name.is_not_null(), "True with an in-care-of name."),
    ]


def join_key(recipe: Recipe, name: pl.Expr) -> pl.Expr:
    """Null for a name with no letter or digit."""
    spaced = swap(name, dict.fromkeys(APOSTROPHES, "") | {"&": " AND "})
    spaced = spaced.str.replace_all(r"[^\p{L}\p{N}]+", " ").str.strip_chars(" ")
    words = pl.when(name.str.contains("[^A-Z0-9 ]")).then(spaced).otherwise(name)
    suffix = any_of(recipe.table("legal_suffix")["spelling"])
    bare = words.str.strip_prefix("THE ").str.replace(f"(?:(?: AND)? {suffix})+$", "")
    return blank_as_null(_write_out(recipe, bare, "end"))


def _write_out(recipe: Recipe, name: pl.Expr, position: str) -> pl.Expr:
    after = "$" if position == "end" else EDGE
    table, name = recipe.table("name_abbreviation", position=position), recipe.keep(name)
    written = name
    for abbreviation, word, _ in table.rows():
        written = written.str.replace_all(EDGE + pl.escape_regex(abbreviation) + after, word.upper().replace("$", "$$"))
    return (
        pl.when(name.str.contains(any_of(table["abbreviation"]) + "$" * (position == "end")))
        .then(written)
        .otherwise(name)
    )


def _mend_seam(recipe: Recipe, name: pl.Expr) -> pl.Expr:
    """Tidy the name, and close the seam where the halves make a known word, unless both could stand alone."""
    vocabulary = recipe.table("name_vocabulary")["word"].to_list()
    alone = [*vocabulary, *recipe.table("name_word")["word"], *string.ascii_uppercase]
    head, tail = name.str.slice(0, SEAM).str.to_uppercase(), name.str.slice(SEAM + 1).str.to_uppercase()
    with recipe.only_for(name.str.slice(SEAM, 1) == " "):
        left, right = recipe.keep(head.str.extract("[A-Z]+$", 0)), recipe.keep(tail.str.extract("^[A-Z]+", 0))
        is_split_word = (left + right).is_in(vocabulary) & ~(left.is_in(alone) & right.is_in(alone))
        is_split_suffix = (left + tail).is_in(["INC", "LLC", "LTD"])
        mended = recipe.keep(only(is_split_word | is_split_suffix, head + tail))
    return tidy(recipe.keep(pl.coalesce(mended, _open_seam(recipe, name))))


def _open_seam(recipe: Recipe, name: pl.Expr) -> pl.Expr:
    """Put back the space where a full first line ran into the second: FOUNDATIONINC."""
    words = any_of(context(recipe, "glued"))
    glued = f"^([ -~]{{{SEAM - 4},{SEAM - 3}}}[A-Z]{{3}})({words}(?: |$))"
    second_line = name.str.slice(SEAM - 2)
    is_glued = pl.when(name.str.len_bytes() > SEAM).then(second_line.str.contains(f"^[A-Z]{{1,2}}{words}"))
    return pl.when(is_glued).then(name.str.replace(glued, "$1 $2")).otherwise(name)


def _own_town(name: pl.Expr) -> pl.Expr:
    """In the town of St Marys, the name is the town's, which has no apostrophe."""
    city = pl.col("CITY")
    saint = city.str.strip_prefix("ST ").str.strip_prefix("SAINT ").str.strip_suffix("S").str.to_titlecase()
    is_named = name.str.contains(saint + "'s", literal=True)
    plain = pl.when(is_named).then(name.str.replace(r"((?:St\.?|Saint) [A-Za-z]+)'s", "${1}s")).otherwise(name)
    return (
        pl.when((city.str.starts_with("ST ") | city.str.starts_with("SAINT ")) & city.str.ends_with("S"))
        .then(plain)
        .otherwise(name)
    )


def _own_state_at_end(recipe: Recipe, name: pl.Expr) -> pl.Expr:
    """The row's state code where it ends the name as a place: PORTLAND ME, but not HELP ME."""
    state = pl.col("STATE")
    after_city = name.str.head(-3).str.ends_with(pl.col("CITY").str.to_uppercase())
    after_cue = name.str.contains(f" {any_of(context(recipe, 'before_state'))} ..$")
    is_place = (after_city | after_cue) & name.str.contains("[ -][A-Z]{2}$")
    return only(name.str.tail(2) == state, only(is_place, state))
