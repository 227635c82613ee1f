"""Finding the EIN that each row is about, and the reasons to doubt it.

A payment needs stronger evidence than a match for research does. So a name is compared with its EIN's record even
when the two look alike, and is also searched for, in case another organization fits the row better.
"""

import polars as pl

from bmfkit.core.progress import Progress
from bmfkit.core.unstable import updated
from bmfkit.grantees.decisions import Decisions
from bmfkit.grantees.facts import bmf_records, earlier_records
from bmfkit.grantees.irs_lists import IrsLists, Release
from bmfkit.lists.user_list import UserList
from bmfkit.matching.index import IS_CHAPTER, open_index
from bmfkit.matching.name_check import MIN_SIMILARITY_TO_AGREE, SUGGESTED_EIN, check_names, compare_with_records
from bmfkit.matching.normalize import ADDRESS_PARTS, normalize_names, parse_addresses, state_names
from bmfkit.query.records import normalize_eins
from bmfkit.workspace import catalog
from bmfkit.workspace.paths import BMF, PUB78, REVOCATIONS
from bmfkit.workspace.scope import area_of

#: Another EIN that is the best match with a higher score than this puts the row's own EIN in doubt.
MAX_RIVAL_SCORE = 0.3
#: At the EIN's own street address, or when a person chose the EIN, the names need only this much in common.
MIN_OVERLAP = 0.25

TAX_STATUS = ("subsection_code", "deductibility_code")

# How well a listing's place fits the row's.
ELSEWHERE = 0
SAME_STATE = 1
SAME_TOWN = 2

SEARCH_SCHEMA = {
    "row": pl.UInt32(),
    "best_ein": pl.String(),
    "match": pl.String(),
    "match_reason": pl.String(),
    "candidates": pl.List(pl.String),
    "scores": pl.List(pl.Float64),
}
NAMESAKE_SCHEMA = {
    "row": pl.UInt32(),
    "namesake_ein": pl.String(),
    "namesake_place": pl.String(),
    "namesake_fit": pl.Int32(),
    "namesake_list": pl.String(),
}


def read_rows(user_list: UserList) -> pl.DataFrame:
    """Return each row's number, name, address and `given_ein`.

    An EIN that `match` wrote is not given: the row may have been edited since, so its name is matched again.
    """
    cells = pl.DataFrame({part: user_list.column(part) for part in ("name", "ein", *ADDRESS_PARTS)})
    table = cells.select(pl.all().str.strip_chars().replace("", None).name.prefix("typed_"))
    table = table.hstack(parse_addresses(cells)).hstack(user_list.earlier_match).with_row_index("row")

    own_ein = pl.when(~pl.col("is_used")).then(user_list.eins)
    was_edited = pl.col("is_used") & pl.col("current").ne_missing(pl.col("written"))
    earlier_ein = pl.when(was_edited | (pl.col("is_used") & pl.col("typed_name").is_null())).then("current")
    # A cell like "04-2104327 (old)" names an EIN, and may say something about it that only a person can read.
    is_unclear = pl.col("typed_ein").str.contains("[1-9]").fill_null(False) & pl.lit(
        normalize_eins(cells["ein"]).is_null()
    )
    is_unclear &= ~(was_edited & pl.col("current").is_not_null())
    embedded = normalize_eins(cells["ein"].str.extract("(?:^|[^0-9])([0-9]{2}[- ]?[0-9]{7})(?:[^0-9]|$)"))
    return table.select(
        "row",
        pl.col("^typed_.*$"),
        "street_key",
        "city",
        "zip",
        name="typed_name",
        state=pl.when(pl.col("state").is_in(list(state_names()))).then("state"),
        given_state="state",  # which may be misspelled, or a foreign province
        given_ein=pl.coalesce(own_ein, earlier_ein, pl.when(is_unclear).then(embedded)),
        is_unclear=is_unclear,
        lacks_name=pl.col("typed_name").is_null() & pl.lit("name" in user_list.cells),
        is_chosen=was_edited & pl.col("current").is_not_null(),
        was_cleared=was_edited & pl.col("current").is_null(),
    )


def find_eins(irs: IrsLists, rows: pl.DataFrame, decisions: Decisions, progress: Progress) -> pl.DataFrame:
    """Add each row's `ein`: one that a person has confirmed, else the given one, else a sure match by name."""
    unnamed = rows.filter(pl.col("given_ein").is_null(), pl.col("name").is_not_null(), ~pl.col("was_cleared"))
    found = _search(irs, unnamed, progress)
    # The row may mean an organization that has left the BMF or has changed its name, and not a namesake of it.
    is_settled = (pl.col("match") == "matched") & pl.col("match_reason").str.contains(
        "^same name.*same (?:address|town)"
    )
    if irs.earlier_bmfs():
        unsettled = unnamed.join(found.filter(is_settled), "row", "anti")
        with_history = _search(irs, unsettled, progress, with_history=True).filter(pl.col("match") != "not_found")
        found = pl.concat([with_history, found]).unique("row", keep="first")
    rows = rows.join(found, "row", "left", maintain_order="left")
    matched_ein = pl.when(pl.col("match") == "matched", ~pl.col("is_unclear")).then("best_ein")
    rows = decisions.apply(rows.with_columns(matched_ein=matched_ein))
    is_by_name = pl.coalesce("given_ein", "confirmed_ein").is_null() & pl.col("ein").is_not_null()
    return rows.with_columns(is_by_name=is_by_name)


def _search(irs: IrsLists, rows: pl.DataFrame, progress: Progress, *, with_history: bool = False) -> pl.DataFrame:
    """Match each row in the newest BMF that covers its state. Any other row goes to the widest BMF."""
    results = [pl.DataFrame(schema=SEARCH_SCHEMA)]
    releases = irs.used[BMF]
    for position, release in enumerate(releases):
        is_covered = pl.col("state").is_not_null() & area_of(pl.col("state")).is_in(release.manifest.scope.areas)
        batch = rows if position == len(releases) - 1 else rows.filter(is_covered)
        rows = rows.join(batch, "row", "anti")
        if batch.height:
            results.append(_match(irs, release, batch, progress, with_history))
    return pl.concat(results)


def _match(irs: IrsLists, release: Release, rows: pl.DataFrame, progress: Progress, with_history: bool) -> pl.DataFrame:
    from bmfkit.matching.score import match_names  # imports scipy, which a list of EINs does not need

    months = [release.manifest, *irs.earlier_bmfs(release)] if with_history else [release.manifest]
    cells = rows.select(pl.col(f"typed_{part}").alias(part) for part in ("name", *ADDRESS_PARTS))
    matches = match_names(open_index(irs.workspace, months, progress), cells, progress)
    best_ein = pl.when(pl.col("match") != "not_found").then(pl.col("candidates").list.first())
    matches = matches.with_columns(rows["row"], best_ein=best_ein, match_reason="reason")
    return matches.select(list(SEARCH_SCHEMA)).cast(pl.Schema(SEARCH_SCHEMA))


def find_doubts(irs: IrsLists, table: pl.DataFrame, progress: Progress) -> pl.DataFrame:
    """Add the reasons to doubt that the EIN is the row's, to rows that have the columns of `gather_facts`.

    The flags are `name_disagrees`, `has_extra_word`, `is_in_other_state` and `needs_state`. `rival_ein` is an
    organization in the BMF that fits the row better, and `namesake_ein` is one that has the row's name.
    """
    table = _compare_names(irs, _compare_places(table))
    is_given = pl.col("given_ein").is_not_null()
    # No other organization can fit better than one that has the same name in the same place.
    has_same_name = (pl.col("similarity") == 1) & ~pl.col("has_extra_word") & pl.col("former_name").is_null()
    is_exact = (has_same_name & (pl.col("place_fit") >= _best_possible_fit())).fill_null(False)
    to_search = table.filter(is_given, pl.col("name").is_not_null(), ~is_exact)
    table = updated(table, _search(irs, to_search, progress), "row")
    table = _find_namesakes(irs, _find_rivals(table))

    bmf = irs.newest(BMF)
    records = catalog.scan_processed(irs.workspace, bmf.manifest) if bmf else None
    names = table.select(pl.when(is_given).then("name")).to_series()
    suggested = check_names(records, table["ein"], names, table["similarity"])[SUGGESTED_EIN]
    table = table.with_columns(suggested_ein=suggested)

    is_similar = pl.col("similarity") >= MIN_SIMILARITY_TO_AGREE
    fits_address = pl.col("is_same_address") & (pl.col("overlap_if_unrelated") >= MIN_OVERLAP)
    name_agrees = (is_similar | fits_address) & pl.col("suggested_ein").is_null()
    has_name_to_compare = is_given & pl.col("similarity").is_not_null()
    # A person who picks one of today's candidates has settled the doubts that made `match` ask.
    is_offered = pl.col("candidates").list.contains(pl.col("ein"))
    is_open_to_doubt = ~(pl.col("is_chosen") & is_offered & (pl.col("overlap") >= MIN_OVERLAP)).fill_null(False)
    has_other_state = (pl.col("given_state") != pl.col("listed_state")).fill_null(False)
    is_elsewhere = has_other_state & (pl.col("place_fit") == ELSEWHERE)
    # With an EIN, a name may differ in other ways, but "X Action" is the usual name of a relative of X.
    has_extra_word = pl.col("has_extra_word") & (pl.col("is_by_name") | pl.col("extends_name"))
    return table.with_columns(
        pl.when(is_open_to_doubt).then(pl.col("rival_ein", "namesake_ein", "suggested_ein")),
        name_disagrees=is_open_to_doubt & has_name_to_compare & ~name_agrees,
        is_in_other_state=is_open_to_doubt & is_elsewhere,
        has_extra_word=is_open_to_doubt & has_extra_word,
        needs_state=pl.col("is_by_name") & pl.col("state").is_null() & pl.lit(not irs.scope.national),
    )


def _compare_places(table: pl.DataFrame) -> pl.DataFrame:
    """Add `place_fit` and `is_same_address`, which compare the row's address with that of its EIN's listing."""
    cells = table.select(street="org_addr_street", city="listed_city", state="listed_state", zip="org_addr_zip5")
    listed = parse_addresses(cells)
    same = {part: (pl.col(part) == listed[part]).fill_null(False) for part in ("street_key", "city", "state", "zip")}
    is_same_town = same["zip"] | (same["city"] & (same["state"] | pl.col("state").is_null()))
    return table.with_columns(
        place_fit=pl.when(is_same_town).then(SAME_TOWN).when(same["state"]).then(SAME_STATE).otherwise(ELSEWHERE),
        is_same_address=same["street_key"] & is_same_town,
    )


def _best_possible_fit() -> pl.Expr:
    has_town = pl.coalesce("city", "zip").is_not_null()
    return pl.when(has_town).then(SAME_TOWN).when(pl.col("state").is_not_null()).then(SAME_STATE).otherwise(ELSEWHERE)


def _compare_names(irs: IrsLists, table: pl.DataFrame) -> pl.DataFrame:
    """Add the best of `compare_with_records` over every name that the EIN has or had, and `former_name`."""
    named = table.drop_nulls(["name", "ein"])
    results = [_compare(named, "org_name_display", "dba_name")]
    is_exact = (pl.col("similarity") == 1) & ~pl.col("has_extra_word")
    inexact = named.join(results[0].filter(is_exact), "row", "anti")
    # Publication 78 has no secondary names, so any chapter would pass there under its national name.
    is_named_chapter = pl.col("dba_name").is_not_null() & IS_CHAPTER
    others = inexact.filter(~is_named_chapter).with_columns(no_name=pl.lit(None, pl.String))
    results += [_compare(others, "pub78_org_name", "no_name"), _compare(others, "revoked_org_name", "revoked_dba_name")]
    current = pl.concat(results).group_by("row").agg(current_similarity=pl.max("similarity"))

    compared = ["org_name_display", "org_name_raw", "dba_name", "affiliation_code"]
    history = earlier_records(irs, inexact["ein"], *compared)
    history = history.unique(["ein", "org_name_display", "dba_name"], keep="first")
    history = history.join(inexact, ["ein", *compared], "anti", nulls_equal=True)  # most names have not changed
    pairs = inexact.select("row", "ein", "name", "listed_city", "listed_state").join(history, "ein")
    former = _compare(pairs, "org_name_display", "dba_name")
    better = former.join(current, "row").filter(pl.col("similarity") > pl.col("current_similarity"))
    better = better.filter(pl.col("similarity") >= MIN_SIMILARITY_TO_AGREE).sort("similarity", "compared_name")
    former_names = better.unique("row", keep="last").select("row", former_name="compared_name")

    by_row = pl.concat([*results, former]).group_by("row")
    best = by_row.agg(
        pl.max("similarity", "overlap", "overlap_if_unrelated"), pl.min("has_extra_word"), pl.max("extends_name")
    )
    return table.join(best.join(former_names, "row", "left"), "row", "left", maintain_order="left")


def _compare(rows: pl.DataFrame, legal: str, secondary: str) -> pl.DataFrame:
    rows = rows.drop_nulls(legal)
    records = rows.select(
        "affiliation_code",
        org_name_display=legal,
        org_name_raw="org_name_raw" if legal == "org_name_display" else legal,
        dba_name=secondary,
        org_addr_city="listed_city",
        org_addr_state="listed_state",
    )
    return compare_with_records(rows["name"], records).with_columns(rows["row"], compared_name=rows[legal])


def _find_rivals(table: pl.DataFrame) -> pl.DataFrame:
    """Add `rival_ein`: the best match for a row's name and place, where that is clearly not the row's own EIN."""
    offers = table.select("row", "ein", "best_ein", "candidates", "scores").explode("candidates", "scores")
    own_score = pl.col("scores").filter(pl.col("candidates") == pl.col("ein")).max().fill_null(0)
    scores = offers.group_by("row").agg(best_score=pl.max("scores"), own_score=own_score)
    table = table.join(scores, "row", "left", maintain_order="left")
    is_better = (pl.col("best_score") > MAX_RIVAL_SCORE) & (pl.col("best_score") > pl.col("own_score"))
    return table.with_columns(rival_ein=pl.when(is_better, pl.col("given_ein").is_not_null()).then("best_ein"))


def _find_namesakes(irs: IrsLists, table: pl.DataFrame) -> pl.DataFrame:
    """Look in the other two lists for the row's exact name under another EIN, in a place that fits the row better.

    Those lists are national, and a revoked organization is in no other. An EIN that was found by name has no evidence
    but the name, so it is also in doubt if a namesake's place fits equally well. Within one town, that holds only
    for a revoked namesake, because the search has already weighed the namesakes that are still listed.
    """
    is_given = pl.col("given_ein").is_not_null()
    fit = pl.col("place_fit")
    # These lists are not searched by ZIP code, so a row with no city can fit a namesake only by its state.
    equal_fit = pl.when(pl.col("city").is_null()).then(fit.clip(upper_bound=SAME_STATE)).otherwise(fit)
    least_fits = {
        REVOCATIONS: pl.when(is_given).then(fit + 1).otherwise(equal_fit),
        PUB78: pl.when(is_given | (fit == SAME_TOWN)).then(fit + 1).otherwise(fit),
    }
    places = [(SAME_TOWN, ["state", "city"]), (SAME_TOWN, ["city"]), (SAME_STATE, ["state"]), (ELSEWHERE, [])]
    named = table.drop_nulls("name")
    found = [pl.DataFrame(schema=NAMESAKE_SCHEMA), _find_twins(irs, table)]
    for dataset, least_fit in least_fits.items():
        rows = named.with_columns(least_fit=least_fit).filter(pl.col("least_fit") <= _best_possible_fit())
        rows = rows.select("row", "ein", "city", "state", "least_fit", key=normalize_names(rows["name"]))
        listings = _read_listings(irs, dataset, rows)
        for namesake_fit, place in places:
            # Two EINs for each name and place are enough to find one that is not the row's, and bound the join's size.
            eins = listings.group_by("key", *place).agg(first=pl.min("ein"), last=pl.max("ein"))
            pairs = rows.filter(
                pl.col("least_fit") <= namesake_fit, pl.lit("state" in place) | pl.col("state").is_null()
            )
            pairs = pairs.join(eins, ["key", *place])
            other = pl.when(pl.col("first").eq_missing(pl.col("ein"))).then("last").otherwise("first")
            pairs = pairs.select("row", "ein", namesake_ein=other).filter(
                pl.col("namesake_ein").ne_missing(pl.col("ein"))
            )
            pairs = pairs.join(
                listings.unique("ein").select(namesake_ein="ein", namesake_place="place"), "namesake_ein"
            )
            found.append(
                pairs.with_columns(namesake_fit=pl.lit(namesake_fit), namesake_list=pl.lit(dataset)).select(
                    list(NAMESAKE_SCHEMA)
                )
            )
        named = named.drop_nulls("ein")  # for a row with no EIN, only a revocation adds to what the search has found
    best = pl.concat(found).sort("namesake_fit", descending=True, maintain_order=True).unique("row", keep="first")
    return table.join(best, "row", "left", maintain_order="left")


def _find_twins(irs: IrsLists, table: pl.DataFrame) -> pl.DataFrame:
    """Find the candidates that have a row's name in its town but another tax status, as a club and its fund do."""
    rows = table.filter("is_by_name", ~pl.col("is_same_address"), pl.col("candidates").list.len() > 1)
    pairs = rows.select("row", "name", "listed_city", "listed_state", *TAX_STATUS, ein="candidates").explode("ein")
    pairs = pairs.join(bmf_records(irs, pairs["ein"].unique()), "ein", suffix="_twin", maintain_order="left")
    twins = pairs.filter(
        normalize_names(pairs["name"]) == normalize_names(pairs["org_name_display"]),
        pl.any_horizontal(pl.col(name) != pl.col(f"{name}_twin") for name in TAX_STATUS),
        org_addr_city=pl.col("listed_city"),
        org_addr_state=pl.col("listed_state"),
    )
    return twins.select(
        "row",
        namesake_ein="ein",
        namesake_place=pl.format("{}, {}", pl.col("listed_city").str.to_titlecase(), "listed_state"),
        namesake_fit=pl.lit(SAME_TOWN),
        namesake_list=pl.lit(BMF),
    )


def _read_listings(irs: IrsLists, dataset: str, rows: pl.DataFrame) -> pl.DataFrame:
    """Return the `ein`, name `key` and place of each organization in a list that has one of the rows' names."""
    release = irs.newest(dataset)
    listings = pl.DataFrame(schema=dict.fromkeys(("ein", "org_name", "city", "state"), pl.String))
    if release and rows.height:
        table = catalog.scan_processed(irs.workspace, release.manifest).drop_nulls("ein")
        if dataset == REVOCATIONS:
            table = table.filter(~pl.col("is_reinstated"))
        if not rows["state"].has_nulls():
            table = table.filter(pl.col("state").is_in(rows["state"].unique().implode()))
        listings = table.select(listings.columns).collect()
    listings = listings.with_columns(key=normalize_names(listings["org_name"])).join(rows, "key", "semi")
    place = pl.concat_str(pl.col("city").str.to_titlecase(), "state", separator=", ", ignore_nulls=True)
    return listings.with_columns(place=place, city=normalize_names(listings["city"]))
