"""Scoring each name's candidates, and classifying the name as matched, review or not_found.

Each feature of a candidate pair earns the points that the lookup table match_evidence gives it. The total is the log of
the odds of that candidate against "none of them". A wrong EIN is worse than no EIN, so certain doubts send a row to
review whatever its score.
"""

from functools import partial

import polars as pl

from bmfkit.core.progress import Progress
from bmfkit.core.threads import in_parallel
from bmfkit.lookups import bundled
from bmfkit.matching.candidates import count_namesakes, find_candidates
from bmfkit.matching.compare import compare_names, expand_listed_names, find_reordered, flag_conflicts, share_found
from bmfkit.matching.index import Index
from bmfkit.matching.normalize import (
    RARE_WORD_WEIGHT,
    has_word,
    is_government,
    parse_addresses,
    parse_names,
    state_names,
    weigh_word,
    word_pattern,
)
from bmfkit.transforms.text import EDGE, first_true, only
from bmfkit.workspace.scope import area_of

MATCHED = "matched"
REVIEW = "review"
NOT_FOUND = "not_found"

BATCH_ROWS = 5000
#: Finding a batch's candidates uses one core, so batches run in parallel. Each takes memory, which limits them.
MAX_BATCHES_AT_ONCE = 4
CANDIDATES_PER_NAME = 12
POSTINGS_PER_NAME = 4000

MIN_SCORE_TO_MATCH = 0.78
MIN_SCORE_TO_REVIEW = 0.1
MIN_SCORE_TO_OFFER = 0.0005
MAX_OFFERED = 5
#: The best candidate must have this many more points than the second best.
MIN_LEAD = 1.5
#: A name of common words that weigh less than this in total is generic, such as HEAD START.
GENERIC_NAME_WEIGHT = 16

TYPED = pl.col("typed")
LISTED = pl.col("listed")
HAS_GIVEN_TOWN = pl.coalesce("given_city", "given_zip").is_not_null()
IS_SAME_NAME = pl.col("same_words") & (pl.col("typed_place") + pl.col("listed_place") == 0)


def match_names(index: Index, cells: pl.DataFrame, progress: Progress) -> pl.DataFrame:
    """Match each row of `cells`, which has a `name` and any of `street`, `city`, `state` and `zip`.

    The result has the same rows in the same order, with `match`, `score`, `reason`, a list of EINs as `candidates`, and
    a list of their `scores`.
    """
    rows = parse_addresses(cells).hstack(cells.select("name"))
    distinct = rows.unique().sort("state", "city", "zip", "name")  # neighbors share terms, which a batch looks up once
    batches = list(distinct.iter_slices(BATCH_ROWS)) or [distinct]  # an empty list runs once, to get the columns
    results: list[pl.DataFrame] = []

    def match_and_keep(batch: pl.DataFrame) -> None:
        results.append(batch.hstack(_match_batch(index, batch)))

    with progress.task("matching", distinct.height) as report:
        in_parallel(
            [partial(match_and_keep, batch) for batch in batches],
            at_once=min(pl.thread_pool_size(), MAX_BATCHES_AT_ONCE),
            while_waiting=lambda: report(sum(result.height for result in results)),
        )
    joined = rows.join(pl.concat(results), rows.columns, "left", nulls_equal=True, maintain_order="left")
    return joined.drop(rows.columns)


def _match_batch(index: Index, rows: pl.DataFrame) -> pl.DataFrame:
    variants = parse_names(rows["name"])
    pairs = make_pairs(index, variants, rows.drop("name"))
    best = _keep_best(_rank_candidates(pairs))
    table = rows.select(asked_state="state").with_row_index("row")
    table = table.with_columns(has_name=pl.col("row").is_in(variants["row"].implode()))
    return _classify(index, table.join(best, "row", "left", maintain_order="left"))


def make_pairs(index: Index, variants: pl.DataFrame, addresses: pl.DataFrame) -> pl.DataFrame:
    """Compare each variant of a row's name with each name of each of the row's candidates.

    `variants` and `addresses` come from `parse_names` and `parse_addresses`. In the result, `row` is the row of the
    user's list, and the columns of that row's address start with `given_`.
    """
    queries = variants.hstack(addresses[variants["row"]]).with_row_index("id")
    candidates = find_candidates(index, queries, CANDIDATES_PER_NAME, budget=POSTINGS_PER_NAME)
    candidates = candidates.select(queries["row"].gather(candidates["id"]), "entry").unique()
    entries = index.entries_at(candidates["entry"]).with_columns(row=candidates["row"]).drop_nulls("ein")
    queries = queries.drop("id").rename({name: f"given_{name}" for name in addresses.columns})
    pairs = compare_names(expand_listed_names(entries).join(queries, "row"))
    return pairs.with_columns(namesakes=count_namesakes(index, pairs["listed"]))


def flag_pairs() -> dict[str, pl.Expr]:
    """Return the Boolean columns that both the features and the doubts are computed from. Use on `make_pairs`."""
    city = pl.col("city")
    legal = pl.col("legal")
    by_legal = pl.col("by") == "legal"
    by_secondary = pl.col("by") == "secondary"
    is_chapter = pl.col("is_chapter")
    has_secondary = pl.col("secondary").is_not_null()
    is_school = pl.col("is_school")
    typed_government = is_government(pl.col("unabridged"))

    # A host is an institution whose name appears in another organization's record, as a university's name does in the
    # record of an honor society on its campus. A user who types the host's name does not mean that organization.
    is_no_college = only(has_word(TYPED, "college"), ~is_school & ~has_word(TYPED, "relative"))
    # A hospital association runs its hospital, but an association of nurses only meets there.
    runs_institution = legal.str.contains(f"{word_pattern('host')} (?:ASSOCIATION|SOCIETY){EDGE}") | is_school
    is_club = is_chapter | (has_word(legal, "members") & ~runs_institution)
    is_no_government = typed_government & ~is_government(legal) & ~runs_institution
    may_have_host = (is_club & has_word(LISTED, "host")) | has_word(legal, "relative") | is_no_government
    secondary_is_host = only(by_secondary, ~has_word(LISTED, "relative") & (may_have_host | is_no_college))
    is_public_body = typed_government | has_word(TYPED, "school")
    has_other_business = ~_is_contact(pl.col("secondary")) & ~is_school
    legal_is_host = only(by_legal & has_secondary, is_public_body & has_other_business & ~has_word(TYPED, "relative"))

    flags = {
        "same_words": (pl.col("typed_lack") + pl.col("listed_lack")) == 0,
        "contact": only(by_secondary, _is_contact(LISTED)),
        "named_for_its_town": LISTED.str.contains(city, literal=True) & ~TYPED.str.contains(city, literal=True),
        "typed_its_town": TYPED.str.contains(city, literal=True),
        "same_state": _agrees_on("state"),
        "other_state": ~_agrees_on("state"),
        "same_town": _agrees_on("zip") | (_agrees_on("city") & _agrees_on("state").fill_null(True)),
        "nearby": pl.col("zip").str.head(3) == pl.col("given_zip").str.head(3),
        "same_address": _agrees_on("street_key") & (_agrees_on("zip") | _agrees_on("city")),
        "government": typed_government,
        "no_college": is_no_college,
        "host": secondary_is_host | legal_is_host,
        "national_name": is_chapter & by_legal & has_secondary,
        "supporter": only(pl.col("adds_supporter"), has_word(LISTED, "relative") & TYPED.ne(LISTED)),
        "other_form": pl.col("typed_llc") & ~pl.col("is_llc"),
        **flag_conflicts(),
    }
    return {name: flag.fill_null(False) for name, flag in flags.items()}


def _agrees_on(address_part: str) -> pl.Expr:
    return pl.col(address_part) == pl.col(f"given_{address_part}")


def _is_contact(name: pl.Expr) -> pl.Expr:
    """Test whether a name is that of a person, a law firm or a trustee, which the secondary name often is."""
    first_name = word_pattern("given_name")
    person = f"^{first_name}(?: [A-Z]+)? [A-Z]+$|^[A-Z]+ {first_name}(?: [A-Z])?$"
    return name.str.contains(f"{word_pattern('agent')}|^BANK |{person}")


def make_features() -> dict[str, pl.Expr]:
    """Return the model's numeric features, under their keys in match_evidence. Use on pairs with `flag_pairs` added."""
    is_chapter = pl.col("is_chapter")
    is_inexact = ~pl.col("same_words")
    same_town = pl.col("same_town")
    other_town = HAS_GIVEN_TOWN & ~same_town
    is_in_town = same_town | pl.col("typed_its_town")
    has_number = TYPED.str.contains("[0-9]")
    same_number = has_number & ~pl.col("typed_number") & ~pl.col("listed_number")
    # People leave out most of a chapter's long national name, so the missing words have points of their own.
    is_full_chapter_name = (pl.col("by") == "both") & is_chapter
    shared_weight = (pl.col("typed_weight") - pl.col("typed_lack") - pl.col("typed_place")).clip(0, 20) / 10
    listed_lack = pl.col("listed_lack").clip(0, 15) / 10
    log_namesakes = pl.col("namesakes").clip(1).log()
    features = {
        "any_candidate": pl.lit(1),
        "all_typed_found": pl.col("typed_only") == "",
        "all_listed_found": pl.col("listed_only") == "",
        "same_words": pl.col("same_words"),
        "same_spelling": TYPED.eq(LISTED),
        "same_start": TYPED.str.extract("^([^ ]+)") == LISTED.str.extract("^([^ ]+)"),
        "shared_weight": shared_weight,
        "typed_place_words": pl.col("typed_place") > 0,
        "listed_place_words": pl.col("listed_place") > 0,
        "by_secondary_name": pl.col("by") == "secondary",
        "by_both_names": pl.col("by") == "both",
        "by_both_names_of_chapter": is_full_chapter_name,
        "by_alias": pl.col("is_alias"),
        "without_aside": TYPED.ne(pl.col("unabridged")),
        "namesakes": pl.when(~same_town).then(log_namesakes),
        "chapter": is_chapter,
        "same_number": same_number,
        "same_number_of_chapter_in_town": same_number & is_chapter & same_town,
        "number_in_other_state": has_number & pl.col("other_state"),
        "all_typed_found_in_chapter": is_full_chapter_name & (pl.col("typed_lack") < 4) & is_in_town,
        "named_for_other_town": pl.col("named_for_its_town") & ~same_town,
        "government_inexact": pl.col("government") & is_inexact,
        "government": pl.col("government"),
        "no_college_inexact": pl.col("no_college") & is_inexact,
        "credit_union": pl.col("secondary").str.contains("CREDIT UNION") & ~TYPED.str.contains("CREDIT"),
        "typed_lack": pl.col("typed_lack").clip(0, 15) / 10,
        "listed_lack": pl.when(~is_full_chapter_name).then(listed_lack),
        "listed_lack_of_chapter": pl.when(is_full_chapter_name).then(listed_lack),
        "shared_weight_if_inexact": pl.when(is_inexact).then(shared_weight),
        "other_town": other_town,
        "other_town_with_namesakes": pl.when(other_town).then(log_namesakes),
        "other_town_inexact": other_town & is_inexact,
        "same_state": pl.col("same_state"),
        "other_state": pl.col("other_state"),
        "same_town": same_town,
        "nearby": pl.col("nearby"),
        "same_door": pl.col("same_address"),
        "typed_number": pl.col("typed_number"),
        "relative": pl.col("relative"),
        "other_direction": pl.col("other_direction"),
        "other_place": pl.col("other_place"),
        "host": pl.col("host"),
        "contact": pl.col("contact"),
        "national_name": pl.col("national_name"),
    }
    return {name: feature.cast(pl.Float64).fill_null(0) for name, feature in features.items()}


def _rank_candidates(pairs: pl.DataFrame) -> pl.DataFrame:
    """Keep the best pair for each row and EIN, best first, with its `points` and its probability as `score`."""
    coefficients = dict(bundled("match_evidence").rows())
    points = pl.sum_horizontal(feature * float(coefficients[name]) for name, feature in make_features().items())
    scored = pairs.lazy().with_columns(**flag_pairs()).with_columns(points=points.round(4))
    # The columns after `points` only break ties, so that the result does not depend on the order of the rows.
    order = ["row", "points", "revenue", "ein", "by", "typed", "entry"]
    scored = scored.sort(order, descending=[name in ("points", "revenue") for name in order], nulls_last=True)
    ranked = scored.unique(["row", "ein"], keep="first", maintain_order=True).collect(engine="in-memory")
    odds = pl.col("points").cast(pl.Float64).exp()
    return ranked.with_columns(score=odds / (1 + odds.sum().over("row")))


def _keep_best(ranked: pl.DataFrame) -> pl.DataFrame:
    """Keep each row's best candidate, with its `lead` over the second best and the `candidates` to offer."""
    offered = (
        ranked.filter(pl.col("score") >= MIN_SCORE_TO_OFFER)
        .group_by("row")
        .agg(candidates=pl.col("ein").head(MAX_OFFERED), scores=pl.col("score").head(MAX_OFFERED).round(3))
    )
    is_current = (pl.col("month") == 0) & ~pl.col("is_former")
    ranked = ranked.with_columns(
        lead=(pl.col("points") - pl.col("points").shift(-1)).over("row"),
        name_is_in_use=(is_current & pl.col("same_words") & ~pl.col("other_state")).any().over("row"),
    )
    best = ranked.filter(pl.col("row").is_first_distinct()).join(offered, "row")
    return best.with_columns(is_reordered=find_reordered(best))


def _classify(index: Index, rows: pl.DataFrame) -> pl.DataFrame:
    """Decide `match` and `reason` for rows that have their best candidate's columns, or nulls if they have none."""
    vintage = index.months[0]
    state = pl.col("asked_state")
    is_known_state = state.is_in(list(state_names()))
    is_covered = is_known_state & area_of(state).is_in(vintage.scope.areas)
    # If the town agrees, then the ZIP code is right and the state was mistyped.
    is_out_of_scope = state.is_not_null() & ~is_covered & ~pl.col("same_town").fill_null(False)

    score = pl.col("score").fill_null(0)
    doubt = _find_doubt()
    is_sure = (score >= MIN_SCORE_TO_MATCH) & doubt.is_null() & ~is_out_of_scope
    is_worth_review = (
        (score >= MIN_SCORE_TO_REVIEW)
        | (pl.col("points") > 0)
        | pl.col("same_words")
        | pl.col("same_address")
        | (pl.col("same_town") & (pl.col("typed_only") == ""))
    )
    match = first_true({MATCHED: is_sure, REVIEW: is_worth_review}, default=NOT_FOUND)

    weakness = first_true({"the name is too plain to be sure of": IS_SAME_NAME}, default="the names differ")
    objection = pl.coalesce(doubt, pl.when(~is_sure).then(weakness))
    departures = {number: f"; last listed in {month.vintage}" for number, month in enumerate(index.months[1:], 1)}
    last_listed = pl.col("month").replace_strict(departures, default="", return_dtype=pl.String)
    reason = pl.coalesce(
        pl.when(~pl.col("has_name")).then(pl.lit("no name")),
        pl.when(is_out_of_scope & ~is_known_state).then(state + " is not a known state"),
        pl.when(is_out_of_scope).then(f"{vintage.vintage} does not cover " + state),
        pl.when(match == NOT_FOUND).then(pl.lit("no name is close enough")),
        pl.concat_str(_describe_agreement(), objection, separator=", but ", ignore_nulls=True) + last_listed,
    )
    offers = pl.col("candidates", "scores").fill_null([])
    return rows.select(offers, match=match, score=pl.col("score").round(3), reason=reason)


def _find_doubt() -> pl.Expr:
    """Return the first reason not to accept the best candidate, as `bmf_reason` words it, or null if there is none."""
    same_town = pl.col("same_town")
    typed_its_town = pl.col("typed_its_town")
    typed_number = pl.col("typed_number")
    listed_number = pl.col("listed_number")
    is_in_other_state = pl.col("other_state") & ~same_town
    is_elsewhere = is_in_other_state | (HAS_GIVEN_TOWN & ~same_town & ~pl.col("nearby"))

    # A chapter's town identifies it as well as its number does.
    may_omit_number = pl.col("is_chapter") & (same_town | typed_its_town) & ~typed_number
    is_reordered = pl.col("is_reordered") & (pl.col("by") != "both")  # two names may be typed in either order
    is_outdated = (pl.col("month") > 0) | pl.col("is_former")
    is_inexact = (pl.col("typed_only") + pl.col("listed_only") != "") | TYPED.ne(pl.col("unabridged"))

    has_rare_word = TYPED.str.split(" ").list.eval(weigh_word(pl.element())).list.max() == RARE_WORD_WEIGHT
    is_generic = ~has_rare_word & (pl.col("typed_weight") < GENERIC_NAME_WEIGHT)
    typed_its_state = TYPED.str.contains(pl.col("state_name"), literal=True).fill_null(False)
    is_widespread = (pl.col("namesakes") > 1) | pl.col("named_for_its_town") | is_generic
    return first_true(
        {
            "that is a contact's or a trustee's name": pl.col("contact"),
            "the numbers differ": typed_number & listed_number,
            "only one name has a number": (typed_number | listed_number) & ~may_omit_number,
            "the directions differ": pl.col("other_direction"),
            "only one name has another state in it": pl.col("other_place"),
            "it may be a related foundation, club or the like": pl.col("relative") | pl.col("supporter"),
            "only your name says LLC": pl.col("other_form"),
            "the words are in another order": is_reordered & ~pl.col("same_address"),
            "another fits nearly as well": pl.col("lead") < MIN_LEAD,
            "another has that name now": is_outdated & pl.col("name_is_in_use"),
            "it may be only named for its host": pl.col("host"),
            "many chapters have that name": pl.col("national_name") & ~same_town,
            "numbers repeat in each state": is_in_other_state & TYPED.str.contains("[0-9]"),
            "many places have such a name": is_elsewhere & is_widespread & ~typed_its_town & ~typed_its_state,
            "a government needs the exact name": pl.col("government") & is_inexact,
        }
    )


def _describe_agreement() -> pl.Expr:
    """Describe how the best candidate's name and place agree with the row, as in "similar former name, same town"."""
    overlap = share_found("typed") + share_found("listed")
    degree = first_true(
        {"same": IS_SAME_NAME, "similar": overlap > 1.2, "partly similar": overlap > 0.4}, default="another"
    )
    which_name = first_true(
        {"former name": pl.col("is_former"), "secondary name": pl.col("by") == "secondary"}, default="name"
    )
    place = first_true(
        {
            "same address": pl.col("same_address"),
            "same town": pl.col("same_town"),
            "nearby": pl.col("nearby"),
            "another state": pl.col("other_state"),
            "another town": HAS_GIVEN_TOWN,
            "same state": pl.col("same_state"),
        }
    )
    return pl.concat_str(degree + " " + which_name, place, separator=", ", ignore_nulls=True)
