"""What the organization does: the IRS's old activity codes, and the NTEE."""

import polars as pl

from bmfkit.transforms.codes import joined
from bmfkit.transforms.columns import Column, matches, one_of
from bmfkit.transforms.numbers import digits, unless_zeros
from bmfkit.transforms.recipe import Recipe, code_transform
from bmfkit.transforms.text import only

UNCLASSIFIED_SUBSECTOR, UNCLASSIFIED_CODE, REGULAR_TYPE = "UNU", "Z99", "RG"
NTEE_SHAPED = "^(?i)(?:[A-Z](?:[0-9][0-9A-Z]{0,3})?|0+)$"


def activity_slots(packed: pl.Expr) -> list[pl.Expr]:
    """ACTIVITY packs up to three three-digit codes, padded with 000."""
    return [unless_zeros(packed.str.slice(start, 3)) for start in (0, 3, 6)]


def ntee_stem(code: pl.Expr) -> pl.Expr:
    """The three characters that the NTEE list is keyed by: X2 is X20, and B430 is B43."""
    return code.str.to_uppercase().str.slice(0, 3).str.pad_end(3, "0")


@code_transform
def transform_bmf_activity_code(recipe: Recipe) -> list[Column]:
    """Label the activity codes, which the IRS assigned until it moved to the NTEE."""
    packed = recipe.keep(unless_zeros(digits("ACTIVITY", pl.col("ACTIVITY"))))
    codes = [recipe.keep(code) for code in activity_slots(packed)]
    labels = joined([recipe.look_up(code, "activity_code") for code in codes])
    categories = joined([recipe.look_up(code, "activity_code", "category") for code in codes])
    return [
        Column(
            "activity_code", pl.String, packed, "Three 3-digit activity codes, padded with 000.",
            matches("[0-9]{9}"), parses="ACTIVITY",
        ),
        Column("activity_code_definitions", pl.String, labels, "Labels of the activities, joined by semicolons."),
        Column("activity_code_categories", pl.String, categories, "Categories of the activities, each once."),
    ]  # fmt: skip


@code_transform
def transform_ntee_code(recipe: Recipe) -> list[Column]:
    """Clean and label the NTEE code, and give its NAICS and NTEE-V2 equivalents."""
    raw = pl.col("NTEE_CD")
    stem = ntee_stem(raw)
    clean = recipe.keep(only(stem.is_in(recipe.table("ntee_code")["code"].implode()), stem))
    letter, number = clean.str.slice(0, 1), clean.str.slice(1, 2)
    common = recipe.keep(only(number.is_in(recipe.table("ntee_common_code")["code"].implode()), number))

    # Before 2003 a code had five characters. After a common code, the last two name the field that is served.
    is_long = raw.str.len_chars() == 5
    served = only(is_long, raw.str.to_uppercase().str.extract("^...([0-9][0-9A-Z])$")).fill_null("00")
    v2_code = pl.when(common.is_not_null()).then(letter + served).otherwise(clean).fill_null(UNCLASSIFIED_CODE)
    v2_type = recipe.look_up(common, "ntee_common_code", "org_type").fill_null(REGULAR_TYPE)
    subsector = recipe.keep(
        pl.coalesce(
            only(~is_long, recipe.look_up(clean, "ntee_code", "subsector")),  # universities and hospitals
            recipe.look_up(letter, "ntee_major_group", "subsector"),
            pl.lit(UNCLASSIFIED_SUBSECTOR),
        )
    )
    return [
        Column("ntee_code_raw", pl.String, raw, "NTEE code as filed."),
        Column(
            "ntee_code_clean", pl.String, clean, "Three-character NTEE code; null if blank or unlisted.",
            matches("[A-Z][0-9][0-9A-Z]"), parses="NTEE_CD", excused=NTEE_SHAPED,
        ),
        Column("ntee_common_code", pl.String, common, "Characters 2-3, where they mean the same in every group."),
        Column(
            "ntee_common_code_definition", pl.String, recipe.look_up(common, "ntee_common_code"),
            "Label of ntee_common_code.",
        ),
        Column(
            "ntee_code_major_group", pl.String, recipe.look_up(letter, "ntee_major_group"),
            "Name of the NTEE major group, the code's letter.",
        ),
        Column("naics_code", pl.String, recipe.look_up(clean, "ntee_code", "naics"), "NAICS industry, by NTEE code."),
        Column("ntee_code_definition", pl.String, recipe.look_up(clean, "ntee_code"), "Label of ntee_code_clean."),
        Column("nteev2_code", pl.String, v2_code, "NTEE-V2 field of work; Z99 if unclassified."),
        Column(
            "nteev2_subsector", pl.String, subsector, "NTEE-V2 subsector; UNU if unclassified.",
            one_of(recipe.table("nteev2_subsector")["code"]),
        ),
        Column(
            "nteev2_org_type", pl.String, v2_type, "NTEE-V2 type: RG is regular, others support or advocate.",
            one_of(recipe.table("nteev2_org_type")["code"]),
        ),
        Column(
            "nteev2", pl.String, pl.concat_str(subsector, v2_code, v2_type, separator="-"),
            "Full NTEE-V2 code, SUBSECTOR-CODE-TYPE.", matches("[A-Z]{3}-[A-Z][0-9][0-9A-Z]-[A-Z]{2}"),
        ),
        Column(
            "nteev2_subsector_definition", pl.String, recipe.look_up(subsector, "nteev2_subsector"),
            "Label of nteev2_subsector.",
        ),
    ]  # fmt: skip
