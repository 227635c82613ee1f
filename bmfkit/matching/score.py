"""Matched, review or not found. A wrong EIN is worse than none, so some doubts stop a match whatever its score."""

from collections.abc import Mapping

import polars as pl

from bmfkit.core.progress import Progress
from bmfkit.lookups import bundled
from bmfkit.matching.candidates import candidates, namesakes
from bmfkit.matching.compare import compared, conflicts, found, listed_names
from bmfkit.matching.index import Index
from bmfkit.matching.normalize import RARE, any_word, is_government, places, readings, state_names, weight
from bmfkit.workspace.scope import area_of

# What speaks for and against a candidate. Each piece has its points in the lookup table match_evidence.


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


MATCHED, REVIEW, NOT_FOUND = "matched", "review", "not_found"
SURE, WORTH_A_LOOK, MOST_OFFERED = 0.78, 0.1, 5
LEAST_OFFERED = 0.0005
GENERIC = 16  # a name of common words that weigh less than this, like HEAD START
NEAR_TIE = 1.5  # in points
ROWS_AT_ONCE = 2500


def matches(index: Index, cells: pl.DataFrame, progress: Progress) -> pl.DataFrame:
    """For each row of a name and any place: its `match`, `score`, `reason`, and `candidates` with their `scores`."""
    given = places(cells)
    rows = given.hstack(cells.select("name"))
    distinct = rows.unique(maintain_order=True)
    parts = []
    with progress.task("matching", distinct.height) as report:
        for start in range(0, max(distinct.height, 1), ROWS_AT_ONCE):
            some = distinct.slice(start, ROWS_AT_ONCE)
            parts.append(some.hstack(_judged(index, some)))
            report(start)
    return rows.join(pl.concat(parts), rows.columns, "left", nulls_equal=True, maintain_order="left").drop(rows.columns)


def _judged(index: Index, rows: pl.DataFrame) -> pl.DataFrame:
    read = readings(rows["name"])
    pairs = pairs_of(index, read, rows.drop("name")).lazy().with_columns(**facts()).with_columns(points=points())
    order = {"row": False, "points": True, "revenue": True, "ein": False, "by": False, "typed": False, "entry": False}
    pairs = pairs.sort(list(order), descending=list(order.values()), nulls_last=True)
    ranked = pairs.unique(["row", "ein"], keep="first", maintain_order=True).collect()
    odds = pl.col("points").cast(pl.Float64).exp()
    ranked = ranked.with_columns(score=odds / (1 + odds.sum().over("row")))
    offered = (
        ranked.filter(pl.col("score") >= LEAST_OFFERED)
        .group_by("row")
        .agg(candidates=pl.col("ein").head(MOST_OFFERED), scores=pl.col("score").head(MOST_OFFERED).round(3))
    )
    is_current = (pl.col("month") == 0) & ~pl.col("is_former")
    best = ranked.with_columns(
        lead=(pl.col("points") - pl.col("points").shift(-1)).over("row"),
        is_taken=(is_current & pl.col("same_words") & ~pl.col("other_state")).any().over("row"),
    )
    best = best.filter(pl.col("row").is_first_distinct()).join(offered, "row")

    scope = index.months[0].scope
    is_known = pl.col("asked_state").is_in(list(state_names()))
    is_covered = is_known & area_of(pl.col("asked_state")).is_in(scope.areas)
    is_outside = pl.col("asked_state").is_not_null() & ~is_covered
    is_outside &= ~pl.col("same_town").fill_null(False)  # then the ZIP is right, and the state is mistyped
    has_name = pl.col("row").is_in(read["row"].implode())
    table = rows.select(asked_state="state").with_row_index("row").with_columns(has_name=has_name)
    table = table.join(best, "row", "left", maintain_order="left")
    score, doubt = pl.col("score").fill_null(0), _first(_doubts())
    is_worth_a_look = (score >= WORTH_A_LOOK) | pl.col("same_words") | pl.col("same_door") | (pl.col("points") > 0)
    is_worth_a_look |= pl.col("same_town") & (pl.col("typed_only") == "")
    is_sure = (score >= SURE) & doubt.is_null() & ~is_outside
    match = _first({MATCHED: is_sure, REVIEW: is_worth_a_look, NOT_FOUND: pl.lit(True)})
    is_same = pl.col("same_words") & (pl.col("typed_place") + pl.col("listed_place") == 0)
    weakness = _first({"the name is too plain to be sure of": is_same, "the names differ": pl.lit(True)})
    left = {number: f"; last listed in {month.vintage}" for number, month in enumerate(index.months) if number}
    last_listed = pl.col("month").replace_strict(left, default="", return_dtype=pl.String)
    reason = pl.coalesce(
        pl.when(~pl.col("has_name")).then(pl.lit("no name")),
        pl.when(is_outside & ~is_known).then(pl.format("{} is not a known state", "asked_state")),
        pl.when(is_outside).then(pl.format(f"{index.months[0].vintage} does not cover {{}}", "asked_state")),
        pl.when(match == NOT_FOUND).then(pl.lit("no name is close enough")),
        pl.concat_str(
            _grounds(is_same), doubt.fill_null(pl.when(~is_sure).then(weakness)), separator=", but ", ignore_nulls=True
        )
        + last_listed,
    )
    offers = pl.col("candidates", "scores").fill_null([])
    return table.select(offers, match=match, score=pl.col("score").round(3), reason=reason)


def _doubts() -> dict[str, pl.Expr]:
    fact = pl.col
    words_differ = fact("typed_only") + fact("listed_only") != ""
    is_elsewhere = pl.coalesce("given_city", "given_zip").is_not_null() & ~fact("same_town") & ~fact("nearby")
    has_rare_word = fact("typed").str.split(" ").list.eval(weight(pl.element())).list.max() == RARE
    is_generic = ~has_rare_word & (fact("typed_weight") < GENERIC) & ~fact("typed_its_town")
    is_of_many = (fact("namesakes") > 1) | fact("named_for_its_town") | is_generic
    is_of_many &= ~fact("typed_its_town") & ~fact("typed").str.contains(fact("state_name"), literal=True).fill_null(
        False
    )
    return {
        "that is a contact's or a trustee's name": fact("contact"),
        "the numbers differ": fact("typed_number") & fact("listed_number"),
        "only one name has a number": (fact("typed_number") | fact("listed_number"))
        & ~((fact("same_town") | fact("typed_its_town")) & fact("is_chapter") & ~fact("typed_number")),
        "the directions differ": fact("other_direction"),
        "only one name has another state in it": fact("other_place"),
        "it may be a related foundation, club or the like": fact("relative"),
        "another fits nearly as well": fact("lead") < NEAR_TIE,
        "another has that name now": ((fact("month") > 0) | fact("is_former")) & fact("is_taken"),
        "it may be only named for its host": fact("host"),
        "many chapters have that name": fact("national_name") & ~fact("same_town"),
        "numbers repeat in each state": fact("other_state") & ~fact("same_town") & fact("typed").str.contains("[0-9]"),
        "many places have such a name": (is_elsewhere | fact("other_state")) & ~fact("same_town") & is_of_many,
        "a government needs the exact name": fact("government")
        & (words_differ | (fact("typed") != fact("unabridged"))),
    }


def _grounds(is_same: pl.Expr) -> pl.Expr:
    name = {
        "same": is_same,
        "similar": (found("typed") + found("listed")) > 1.2,
        "partly similar": (found("typed") + found("listed")) > 0.4,
        "another": pl.lit(True),
    }
    which = {"former name": pl.col("is_former"), "secondary name": pl.col("by") == "secondary", "name": pl.lit(True)}
    place = {
        "same address": pl.col("same_door"),
        "same town": pl.col("same_town"),
        "nearby": pl.col("nearby"),
        "another state": pl.col("other_state"),
        "another town": pl.coalesce("given_city", "given_zip").is_not_null(),
        "same state": pl.col("same_state"),
    }
    return pl.concat_str(_first(name) + " " + _first(which), _first(place), separator=", ", ignore_nulls=True)


def _first(cases: Mapping[str, pl.Expr]) -> pl.Expr:
    return pl.coalesce(pl.when(holds).then(pl.lit(words)) for words, holds in cases.items())
