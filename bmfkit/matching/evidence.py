"""What speaks for and against a candidate. Each piece has its points in the lookup table match_evidence."""

import polars as pl

from bmfkit.lookups import bundled
from bmfkit.matching.candidates import candidates, namesakes
from bmfkit.matching.comparing import compared, listed_names
from bmfkit.matching.conflicts import conflicts
from bmfkit.matching.index import Index
from bmfkit.matching.queries import is_government
from bmfkit.matching.words import any_word

CANDIDATES, POSTINGS = 12, 4000
typed, listed = pl.col("typed"), pl.col("listed")


def pairs_of(index: Index, read: pl.DataFrame, places: pl.DataFrame) -> pl.DataFrame:
    """Each of a `row`'s `readings`, compared with each name of each of its candidates. Its own place is `given_`."""
    queries = read.hstack(places[read["row"]]).with_row_index("id")
    chosen = candidates(index, queries, CANDIDATES, budget=POSTINGS)
    chosen = chosen.select(queries["row"].gather(chosen["id"]), "entry").unique()
    entries = index.entries_at(chosen["entry"]).with_columns(chosen["row"].alias("list_row")).drop("row")
    entries = entries.rename({"list_row": "row"}).drop_nulls("ein")
    queries = queries.drop("id").rename({name: f"given_{name}" for name in places.columns})
    pairs = compared(listed_names(entries).join(queries, "row"))
    return pairs.with_columns(namesakes=namesakes(index, pairs["listed"]))


def _same(part: str) -> pl.Expr:
    return pl.col(part) == pl.col(f"given_{part}")


def _is_contact(name: pl.Expr) -> pl.Expr:
    """The secondary name often holds a person, a law firm or a trustee."""
    given = any_word("given_name")
    return name.str.contains(f"{any_word('agent')}|^BANK |^{given}(?: [A-Z]+)? [A-Z]+$|^[A-Z]+ {given}(?: [A-Z])?$")


def facts() -> dict[str, pl.Expr]:
    """What both the points and the verdict rest on."""
    by, is_chapter, relative = pl.col("by"), pl.col("is_chapter"), any_word("relative")
    is_no_college = typed.str.contains(any_word("college")) & ~pl.col("is_school") & ~typed.str.contains(relative)
    has_host = (is_chapter & listed.str.contains(any_word("host"))) | pl.col("legal").str.contains(relative)
    is_public_body = is_government(pl.col("unabridged")) | typed.str.contains(any_word("school"))
    has_other_business = pl.col("secondary").is_not_null() & ~_is_contact(pl.col("secondary")) & ~pl.col("is_school")
    facts = {
        "same_words": (pl.col("typed_lack") + pl.col("listed_lack")) == 0,
        "contact": (by == "secondary") & _is_contact(listed),
        "named_for_its_town": listed.str.contains(pl.col("city"), literal=True)
        & ~typed.str.contains(pl.col("city"), literal=True),
        "typed_its_town": typed.str.contains(pl.col("city"), literal=True),
        "same_state": _same("state"),
        "other_state": ~_same("state"),
        "same_town": _same("zip") | (_same("city") & _same("state").fill_null(True)),
        "nearby": pl.col("zip").str.head(3) == pl.col("given_zip").str.head(3),
        "same_door": _same("door") & (_same("zip") | _same("city")),
        "government": is_government(pl.col("unabridged")),
        "no_college": is_no_college,
        "host": ((by == "secondary") & ~listed.str.contains(relative) & (has_host | is_no_college))
        | ((by == "legal") & is_public_body & has_other_business & ~typed.str.contains(relative)),
        "national_name": is_chapter & (by == "legal") & pl.col("secondary").is_not_null(),
    }
    return {name: fact.fill_null(False) for name, fact in (facts | conflicts()).items()}


def evidence() -> dict[str, pl.Expr]:
    """Each is a number or a flag, from a pair and its `facts`."""
    fact = pl.col
    by, same, town = pl.col("by"), fact("same_words"), fact("same_town")
    has_town = pl.coalesce("given_city", "given_zip").is_not_null()
    shared = (pl.col("typed_weight") - pl.col("typed_lack") - pl.col("typed_place")).clip(0, 20)
    same_number = typed.str.contains("[0-9]") & ~fact("typed_number") & ~fact("listed_number")
    is_whole_chapter = (by == "both") & pl.col("is_chapter")  # people leave out most of a long national name
    listed_lack = pl.col("listed_lack").clip(0, 15) / 10
    namesakes = pl.col("namesakes").clip(1).log()
    pieces = {
        "any_candidate": pl.lit(1),
        "all_typed_found": pl.col("typed_only") == "",
        "all_listed_found": pl.col("listed_only") == "",
        "same_words": same,
        "same_spelling": typed == listed,
        "same_start": typed.str.extract("^([^ ]+)") == listed.str.extract("^([^ ]+)"),
        "shared_weight": shared / 10,
        "typed_place_words": pl.col("typed_place") > 0,
        "listed_place_words": pl.col("listed_place") > 0,
        "by_secondary_name": by == "secondary",
        "by_both_names": by == "both",
        "by_both_names_of_chapter": is_whole_chapter,
        "by_alias": pl.col("is_alias"),
        "without_aside": typed != pl.col("unabridged"),
        "namesakes": namesakes * ~town,
        "chapter": pl.col("is_chapter"),
        "same_number": same_number,
        "same_number_of_chapter_in_town": same_number & pl.col("is_chapter") & town,
        "number_in_other_state": typed.str.contains("[0-9]") & fact("other_state"),
        "all_typed_found_in_chapter": is_whole_chapter & (pl.col("typed_lack") < 4) & (town | fact("typed_its_town")),
        "named_for_other_town": fact("named_for_its_town") & ~town,
        "government_inexact": fact("government") & ~same,
        "government": fact("government"),
        "no_college_inexact": fact("no_college") & ~same,
        "credit_union": pl.col("secondary").str.contains("CREDIT UNION") & ~typed.str.contains("CREDIT"),
        "typed_lack": pl.col("typed_lack").clip(0, 15) / 10,
        "listed_lack": listed_lack * ~is_whole_chapter,
        "listed_lack_of_chapter": listed_lack * is_whole_chapter,
        "shared_weight_if_inexact": shared / 10 * ~same,
        "other_town": has_town & ~town,
        "other_town_with_namesakes": (has_town & ~town) * namesakes,
        "other_town_inexact": has_town & ~town & ~same,
        **{
            name: fact(name)
            for name in (
                *("same_state", "other_state", "same_town", "nearby", "same_door", "typed_number"),
                *("relative", "other_direction", "other_place", "host", "contact", "national_name"),
            )
        },
    }
    return {name: piece.cast(pl.Float64).fill_null(0) for name, piece in pieces.items()}


def points() -> pl.Expr:
    """The log of the odds of a candidate against none at all."""
    worth = dict(bundled("match_evidence").rows())
    return pl.sum_horizontal(piece * float(worth[name]) for name, piece in evidence().items()).round(4)
