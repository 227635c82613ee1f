"""Whether a row's name fits its EIN. A mistyped EIN is often someone else's."""

from itertools import combinations

import polars as pl

from bmfkit.matching.compare import compared, conflicts, found, listed_names
from bmfkit.matching.index import IS_CHAPTER
from bmfkit.matching.normalize import readings, spelled
from bmfkit.transforms.identity.names import PARENT_AFFILIATIONS

AGREES, SUGGESTED = "bmf_name_agrees", "bmf_suggested_ein"
NAMED = ("org_name_display", "dba_name", "org_addr_city", "org_addr_state", "affiliation_code")
#: How alike two names must be, from 0 to 1: to leave an EIN in peace, and to offer another.
NO_DOUBT, WORTH_OFFERING = 0.4, 0.7
BETTER = 0.1  # by which another EIN's name must fit
OWN_WORD = 6  # a weight
ROWS_AT_ONCE = 50_000


def name_checks(table: pl.LazyFrame | None, eins: pl.Series, names: pl.Series, alike: pl.Series) -> pl.DataFrame:
    """AGREES and SUGGESTED, given each name's `likeness` to that of its EIN. Other EINs are sought in `table`."""
    rows = pl.DataFrame({"given": eins, "name": names, "own": alike}).with_row_index("row")
    doubtful = rows.filter(pl.col("own").fill_null(0) < 1 - BETTER).drop_nulls(["given", "name"])
    offers = [] if table is None else [_offers(table, some) for some in doubtful.iter_slices(ROWS_AT_ONCE)]
    rows = rows.join(
        pl.concat([rows.clear().select("row", ein="given"), *offers]), "row", "left", maintain_order="left"
    )
    agrees = (pl.col("own") >= NO_DOUBT) & (pl.col("ein").is_null() | pl.col("own").is_null())
    return rows.select(agrees.alias(AGREES), pl.col("ein").alias(SUGGESTED))


def likeness(names: pl.Series, listed: pl.DataFrame) -> pl.Series:
    """Null without both names, and 0 if they differ as siblings do."""
    rows = listed.select(
        name=names,
        is_chapter=IS_CHAPTER,
        is_parent=pl.col("affiliation_code").cast(pl.String).is_in(PARENT_AFFILIATIONS).fill_null(False),
        **dict(zip(("legal", "secondary", "city", "state"), NAMED, strict=False)),
    )
    bare = pl.col("name", "legal").str.to_uppercase().str.replace_all(r"\W+|\bINC\b", "").name.prefix("bare_")
    rows = rows.with_row_index("row").with_columns(bare)
    is_plainly_same = (pl.col("bare_name") == pl.col("bare_legal")) & (pl.col("bare_name") != "")
    others = rows.filter(~is_plainly_same)
    best = pl.concat(map(_likeness, (others.clear(), *others.iter_slices(ROWS_AT_ONCE))))
    rows = rows.join(best, "row", "left", maintain_order="left")
    return rows.select(pl.when(is_plainly_same).then(1.0).otherwise("likeness")).to_series()


def _likeness(rows: pl.DataFrame) -> pl.DataFrame:
    if rows.is_empty():
        return rows.select("row").with_columns(likeness=pl.lit(0.0))
    entries = rows.select(
        "row", "state", "is_chapter", "is_parent", *(spelled(rows[name]) for name in ("legal", "secondary", "city"))
    )
    read = readings(rows["name"])
    read = read.with_columns(rows["row"].gather(read["row"]))
    pairs = compared(listed_names(entries).join(read, "row")).with_columns(**conflicts())
    is_sibling = (pl.col("typed_number") & pl.col("listed_number")) | pl.col("other_direction") | pl.col("relative")
    # Chapters, or two counties' libraries, have most of a name in common. A word of its own tells each apart.
    is_national = pl.col("is_chapter") & pl.col("secondary").is_not_null() & (pl.col("by") == "legal")
    has_own_word = (
        (pl.col("listed_lack") >= OWN_WORD) | (pl.col("listed_place") > 0) | is_national | pl.col("is_parent")
    )
    lack = pl.col("typed_lack") + pl.when(pl.col("typed") != pl.col("unabridged"), is_national).then(
        OWN_WORD
    ).otherwise(0)
    is_sibling |= has_own_word & (lack >= OWN_WORD)
    alike = pl.when(is_sibling).then(0).otherwise((found("typed") + found("listed")) / 2)
    return pairs.group_by("row").agg(likeness=alike.max())


def _offers(table: pl.LazyFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """For each `row`, the one `ein` that is a digit or a swap from the `given` one, and whose name fits best."""
    number = pl.col("given").str.replace("-", "").cast(pl.Int64)
    rows = rows.with_columns(given=number)
    near = rows.lazy().select("row", number=pl.concat_list(_slips())).explode("number")
    listed = table.select("ein", *NAMED, number=pl.col("ein_raw").cast(pl.Int64, strict=False)).drop_nulls("ein")
    pairs = near.join(listed, "number").join(rows.lazy(), "row").filter(pl.col("number") != pl.col("given")).collect()
    pairs = pairs.with_columns(likeness=likeness(pairs["name"], pairs))
    pairs = pairs.filter(pl.col("likeness") >= pl.max_horizontal(WORTH_OFFERING, pl.col("own") + BETTER))
    best = pairs.filter(pl.col("likeness") == pl.col("likeness").max().over("row")).select("row", "ein").unique()
    return best.unique("row", keep="none")


def _slips() -> list[pl.Expr]:
    """The numbers that a changed digit, or two swapped ones, make of `given`."""
    given = pl.col("given")
    digits = [given // 10**place % 10 for place in range(9)]
    changed = [given + (new - digits[place]) * 10**place for place in range(9) for new in range(10)]
    swapped = [given + (digits[b] - digits[a]) * (10**a - 10**b) for a, b in combinations(range(9), 2)]
    return [*changed, *swapped]
