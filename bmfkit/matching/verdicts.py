"""Matched, review or not found. A wrong EIN is worse than none, so some doubts stop a match whatever its score."""

from collections.abc import Mapping

import polars as pl

from bmfkit.matching.comparing import found
from bmfkit.matching.evidence import facts, pairs_of, points
from bmfkit.matching.index import Index
from bmfkit.matching.queries import places, readings
from bmfkit.matching.words import RARE, state_names, weight
from bmfkit.progress import Progress
from bmfkit.scope import area_of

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
