"""Checking that a row's name fits its EIN, because a mistyped EIN often belongs to another organization."""

from itertools import combinations

import polars as pl

from bmfkit.matching.compare import compare_names, expand_listed_names, flag_conflicts, share_found
from bmfkit.matching.index import IS_CHAPTER
from bmfkit.matching.normalize import LLC, normalize_names, parse_names, weigh_word, word_pattern
from bmfkit.transforms.identity.names import PARENT_AFFILIATIONS
from bmfkit.transforms.text import EDGE

NAME_AGREES = "bmf_name_agrees"
SUGGESTED_EIN = "bmf_suggested_ein"
#: The columns of a record that `measure_similarity` reads.
NAME_COLUMNS = ("org_name_display", "org_name_raw", "dba_name", "org_addr_city", "org_addr_state", "affiliation_code")

MIN_SIMILARITY_TO_AGREE = 0.4
MIN_SIMILARITY_TO_SUGGEST = 0.7
#: A suggested EIN's name must be this much more similar than the given EIN's name.
MIN_IMPROVEMENT = 0.1
#: A word of at least this weight can distinguish an organization from its siblings.
DISTINCTIVE_WEIGHT = 6
BATCH_ROWS = 50_000
#: What `compare_with_records` gives for two identical names.
IDENTICAL = {
    "overlap": 1.0,
    "overlap_if_unrelated": 1.0,
    "similarity": 1.0,
    "has_extra_word": False,
    "extends_name": False,
}


def check_names(bmf: pl.LazyFrame | None, eins: pl.Series, names: pl.Series, similarity: pl.Series) -> pl.DataFrame:
    """Return NAME_AGREES and SUGGESTED_EIN for each row.

    `similarity` is that of each name to its EIN's record, from `measure_similarity`. Suggestions come from `bmf`.
    """
    rows = pl.DataFrame({"given_ein": eins, "name": names, "given_similarity": similarity}).with_row_index("row")
    given_similarity = pl.col("given_similarity")
    suggestions = [rows.clear().select("row", ein="given_ein")]
    if bmf is not None:
        improvable = rows.filter(given_similarity.fill_null(0) < 1 - MIN_IMPROVEMENT).drop_nulls(["given_ein", "name"])
        suggestions += [_suggest_eins(bmf, batch) for batch in improvable.iter_slices(BATCH_ROWS)]
    rows = rows.join(pl.concat(suggestions), "row", "left", maintain_order="left")
    agrees = (given_similarity >= MIN_SIMILARITY_TO_AGREE) & pl.col("ein").is_null()
    return rows.select(
        pl.when(given_similarity.is_not_null()).then(agrees).alias(NAME_AGREES),
        pl.col("ein").alias(SUGGESTED_EIN),
    )


def measure_similarity(names: pl.Series, records: pl.DataFrame) -> pl.Series:
    """Return the `similarity` that `compare_with_records` gives."""
    return compare_with_records(names, records)["similarity"]


def compare_with_records(names: pl.Series, records: pl.DataFrame) -> pl.DataFrame:
    """Compare each name with the record in the same row. `records` has NAME_COLUMNS.

    The columns are null if either name is missing:

    - `overlap`: how much of the two names is the same, from 0 to 1.
    - `overlap_if_unrelated`: the same, but 0 if a number, a direction or a word such as FOUNDATION differs.
    - `similarity`: the same, but also 0 if each name has a distinctive word that the other lacks.
    - `has_extra_word`: whether the name has a word that neither of the record's names has.
    - `extends_name`: whether the name is one of the record's names plus LLC or a distinctive word.
    """
    filed_names = pl.concat_str("org_name_raw", "dba_name", separator=" ", ignore_nulls=True)
    rows = records.select(
        name=names,
        legal="org_name_display",
        secondary="dba_name",
        city="org_addr_city",
        state="org_addr_state",
        is_chapter=IS_CHAPTER,
        listed_llc=filed_names.str.to_uppercase().str.contains(LLC),
        is_parent=pl.col("affiliation_code").cast(pl.String).is_in(PARENT_AFFILIATIONS).fill_null(False),
    )
    # Most names differ only in case and punctuation, and can skip the full comparison.
    bare_names = pl.col("name", "legal").str.to_uppercase().str.replace_all(r"\W+|\bINC\b", "").name.prefix("bare_")
    rows = rows.with_row_index("row").with_columns(bare_names)
    is_identical = (pl.col("bare_name") == pl.col("bare_legal")) & (pl.col("bare_name") != "")
    results = [
        pl.DataFrame(schema={"row": pl.UInt32} | {name: pl.Series([value]).dtype for name, value in IDENTICAL.items()})
    ]
    results += [_compare_batch(batch) for batch in rows.filter(~is_identical).iter_slices(BATCH_ROWS)]
    rows = rows.join(pl.concat(results), "row", "left", maintain_order="left")
    return rows.select(
        pl.when(is_identical).then(value).otherwise(name).alias(name) for name, value in IDENTICAL.items()
    )


def _compare_batch(rows: pl.DataFrame) -> pl.DataFrame:
    """Return each `row`'s best results over the variants of its typed name and its record's names."""
    entries = rows.select("row", "state", "is_chapter", "is_parent", "listed_llc")
    entries = entries.with_columns(normalize_names(rows[name]) for name in ("legal", "secondary", "city"))
    variants = parse_names(rows["name"])
    variants = variants.with_columns(row=rows["row"].gather(variants["row"]))
    pairs = compare_names(expand_listed_names(entries).join(variants, "row")).with_columns(**flag_conflicts())
    overlap = (share_found("typed") + share_found("listed")) / 2
    is_whole_name = (pl.col("typed") == pl.col("unabridged")) & ~pl.col("is_alias")
    other_subsection = f"{EDGE}C [4-9]{EDGE}"  # marks a charity's affiliate even in an aside, as in "X (501c4)"
    listed_names = pl.concat_str("legal", "secondary", separator=" ", ignore_nulls=True)
    # Each pair is measured before grouping, because polars is much slower at such expressions within groups.
    measures = pairs.select(
        "row",
        overlap=overlap,
        overlap_if_unrelated=pl.when(_has_conflict()).then(0).otherwise(overlap),
        similarity=pl.when(_are_siblings()).then(0).otherwise(overlap),
        adds_llc=pl.col("typed_llc") & ~pl.col("listed_llc"),
        adds_subsection=pl.col("unabridged").str.contains(other_subsection)
        & ~listed_names.str.contains(other_subsection),
        all_typed_found=is_whole_name & (pl.col("typed_only") == ""),
        all_listed_found=pl.col("listed_only") == "",
        adds_distinctive_word=_has_distinctive_word(pairs["typed_only"]),
    )
    by_row = measures.group_by("row").agg(
        pl.max("overlap", "overlap_if_unrelated", "similarity"),
        pl.any("adds_llc", "adds_subsection", "all_typed_found", "all_listed_found"),
        pl.all("adds_distinctive_word"),
    )
    return by_row.select(
        "row",
        "overlap",
        "overlap_if_unrelated",
        "similarity",
        has_extra_word=pl.col("adds_llc") | ~pl.col("all_typed_found"),
        extends_name=pl.col("adds_llc")
        | (pl.col("all_listed_found") & (pl.col("adds_distinctive_word") | pl.col("adds_subsection"))),
    )


def _has_distinctive_word(texts: pl.Series) -> pl.Series:
    """Test each text for a word that is distinctive, and is not a kind of body such as ASSOCIATION."""
    word = pl.col("word")
    words = texts.str.replace_all(word_pattern("body"), "").str.split(" ").to_frame("word").with_row_index("position")
    distinctive = words.explode("word").filter(word != "", weigh_word(word) >= DISTINCTIVE_WEIGHT)
    return words["position"].is_in(distinctive["position"].implode())


def _has_conflict() -> pl.Expr:
    return (pl.col("typed_number") & pl.col("listed_number")) | pl.col("other_direction") | pl.col("relative")


def _are_siblings() -> pl.Expr:
    """Test whether two names look like those of related but different organizations."""
    # Two chapters, or the libraries of two counties, share most of a name. Each side then has a distinctive word that
    # the other side lacks. Next to a chapter's national name, an aside counts as such a word.
    is_national_name = pl.col("is_chapter") & pl.col("secondary").is_not_null() & (pl.col("by") == "legal")
    listed_is_distinct = (
        (pl.col("listed_lack") >= DISTINCTIVE_WEIGHT)
        | (pl.col("listed_place") > 0)
        | is_national_name
        | pl.col("is_parent")
    )
    has_aside = pl.col("typed") != pl.col("unabridged")
    typed_is_distinct = (pl.col("typed_lack") >= DISTINCTIVE_WEIGHT) | (has_aside & is_national_name)
    return _has_conflict() | (listed_is_distinct & typed_is_distinct)


def _suggest_eins(bmf: pl.LazyFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """Return, for each `row`, the `ein` one typo from `given_ein` whose name fits best. A tie gives no suggestion."""
    rows = rows.with_columns(given_number=pl.col("given_ein").str.replace("-", "").cast(pl.Int64))
    typos = rows.lazy().select("row", number=pl.concat_list(_make_typos(pl.col("given_number")))).explode("number")
    records = bmf.select("ein", *NAME_COLUMNS, number=pl.col("ein_raw").cast(pl.Int64, strict=False)).drop_nulls("ein")
    pairs = typos.join(records, "number").join(rows.lazy(), "row")
    neighbors = pairs.filter(pl.col("number") != pl.col("given_number")).collect()

    similarity = pl.col("similarity")
    threshold = pl.max_horizontal(MIN_SIMILARITY_TO_SUGGEST, pl.col("given_similarity") + MIN_IMPROVEMENT)
    neighbors = neighbors.with_columns(similarity=measure_similarity(neighbors["name"], neighbors))
    best = neighbors.filter(similarity >= threshold).filter(similarity == similarity.max().over("row"))
    return best.select("row", "ein").unique().unique("row", keep="none")


def _make_typos(number: pl.Expr) -> list[pl.Expr]:
    """Return every nine-digit number that results from changing one digit of `number`, or from swapping any two."""
    digits = [number // 10**place % 10 for place in range(9)]
    changed = [number + (new - digits[place]) * 10**place for place in range(9) for new in range(10)]
    swapped = [number + (digits[b] - digits[a]) * (10**a - 10**b) for a, b in combinations(range(9), 2)]
    return [*changed, *swapped]
