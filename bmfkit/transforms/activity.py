"""The activity stage: what the organization does, by the IRS's old activity codes and by the NTEE.

An NTEE (National Taxonomy of Exempt Entities) code such as B43 is a letter for the major group and two characters for
the field. Some endings, the *common codes*, mean the same in every group: 11 is always support for one organization.
NTEE-V2 spells a code as SUBSECTOR-CODE-TYPE, and moves a common code into the type, so B11 becomes EDU-B00-MS.
"""

import polars as pl

from bmfkit.transforms.codes import joined, looked_up
from bmfkit.transforms.columns import NOT_BLANK, Column, Rule, joined_from, matches, numbered_like, one_of
from bmfkit.transforms.numbers import digits, unless_zeros
from bmfkit.transforms.recipe import Recipe, code_transform
from bmfkit.transforms.text import any_of, only

UNCLASSIFIED_SUBSECTOR = "UNU"
UNCLASSIFIED_CODE = "Z99"
REGULAR_TYPE = "RG"
#: Matches anything that has the form of an NTEE code, whether or not it is listed, and zeros.
NTEE_SHAPED = "^(?i)(?:[A-Z](?:[0-9][0-9A-Z]{0,3})?|0+)$"
#: Matches the last two characters of a five-character code.
SERVED_FIELD = "[0-9][0-9A-Z]"


def activity_slots(packed: pl.Expr) -> list[pl.Expr]:
    """Split ACTIVITY into its three three-digit codes. 000 is padding, and becomes null."""
    return [unless_zeros(packed.str.slice(start, 3)) for start in (0, 3, 6)]


def ntee_stem(code: pl.Expr) -> pl.Expr:
    """Cut or pad a code to the three characters that the NTEE list uses: X2 becomes X20, and B430 becomes B43."""
    return code.str.to_uppercase().str.slice(0, 3).str.pad_end(3, "0")


def ntee_letter(code: pl.Expr) -> pl.Expr:
    """Return the major group's letter for anything that has the form of a code, whether or not it is listed."""
    return only(code.str.contains(NTEE_SHAPED) & ~code.str.starts_with("0"), code.str.head(1).str.to_uppercase())


@code_transform
def transform_bmf_activity_code(recipe: Recipe) -> list[Column]:
    """Label the activity codes, which the IRS assigned until it moved to the NTEE."""
    packed = recipe.keep(unless_zeros(digits("ACTIVITY", pl.col("ACTIVITY"))))
    codes = [recipe.keep(code) for code in activity_slots(packed)]

    def joined_column(name: str, value: str, description: str) -> Column:
        found = joined([recipe.look_up(code, "activity_code", value) for code in codes])
        rule = joined_from(recipe.table("activity_code")[value], f"has each {value} from activity_code")
        return Column(name, pl.String, found, description, rule)

    return [
        Column(
            "activity_code",
            pl.String,
            packed,
            "Three 3-digit activity codes, padded with 000.",
            numbered_like("000000000"),
            parses="ACTIVITY",
        ),
        joined_column("activity_code_definitions", "label", "Labels of the activities, joined by semicolons."),
        joined_column("activity_code_categories", "category", "Categories of the activities, each once."),
    ]


@code_transform
def transform_ntee_code(recipe: Recipe) -> list[Column]:
    """Clean and label the NTEE code, and give its NAICS and NTEE-V2 equivalents."""
    raw = pl.col("NTEE_CD")
    stem = ntee_stem(raw)
    codes = recipe.table("ntee_code")["code"]
    common_codes = recipe.table("ntee_common_code")["code"]
    clean = recipe.keep(only(stem.is_in(codes.implode()), stem))
    letter = clean.str.slice(0, 1)
    number = clean.str.slice(1, 2)
    common = recipe.keep(only(number.is_in(common_codes.implode()), number))

    # Before 2003 a code had five characters. After a common code, the last two name the field that is served.
    is_long = raw.str.len_chars() == 5
    served = only(is_long, raw.str.to_uppercase().str.extract(f"^...({SERVED_FIELD})$")).fill_null("00")
    v2_code = pl.when(common.is_not_null()).then(letter + served).otherwise(clean).fill_null(UNCLASSIFIED_CODE)
    v2_type = recipe.look_up(common, "ntee_common_code", "org_type").fill_null(REGULAR_TYPE)
    subsector = recipe.keep(
        pl.coalesce(
            only(~is_long, recipe.look_up(clean, "ntee_code", "subsector")),  # universities and hospitals
            recipe.look_up(letter, "ntee_major_group", "subsector"),
            pl.lit(UNCLASSIFIED_SUBSECTOR),
        )
    )
    v2 = pl.concat_str(subsector, v2_code, v2_type, separator="-")
    subsector_rule, code_rule, type_rule, v2_rule = _v2_rules(recipe)
    return [
        Column("ntee_code_raw", pl.String, raw, "NTEE code as filed.", NOT_BLANK),
        Column(
            "ntee_code_clean",
            pl.String,
            clean,
            "Three-character NTEE code; null if blank or unlisted.",
            one_of(codes),
            parses="NTEE_CD",
            excused=NTEE_SHAPED,
        ),
        Column(
            "ntee_common_code",
            pl.String,
            common,
            "Characters 2-3, where they mean the same in every group.",
            one_of(common_codes),
        ),
        looked_up(recipe, "ntee_common_code_definition", common, "ntee_common_code", "Label of ntee_common_code."),
        looked_up(
            recipe,
            "ntee_code_major_group",
            ntee_letter(raw),
            "ntee_major_group",
            "Name of the NTEE major group, the code's letter, also for an unlisted code.",
        ),
        looked_up(recipe, "naics_code", clean, "ntee_code", "NAICS industry, by NTEE code.", value="naics"),
        looked_up(recipe, "ntee_code_definition", clean, "ntee_code", "Label of ntee_code_clean."),
        Column("nteev2_code", pl.String, v2_code, "NTEE-V2 field of work; Z99 if unclassified.", code_rule),
        Column("nteev2_subsector", pl.String, subsector, "NTEE-V2 subsector; UNU if unclassified.", subsector_rule),
        Column(
            "nteev2_org_type", pl.String, v2_type, "NTEE-V2 type: RG is regular, others support or advocate.", type_rule
        ),
        Column("nteev2", pl.String, v2, "Full NTEE-V2 code, SUBSECTOR-CODE-TYPE.", v2_rule),
        looked_up(recipe, "nteev2_subsector_definition", subsector, "nteev2_subsector", "Label of nteev2_subsector."),
    ]


def _v2_rules(recipe: Recipe) -> tuple[Rule, Rule, Rule, Rule]:
    """Return the rules for the NTEE-V2 subsector, code and type, and for the full code that joins them.

    A user may override one table and not a related one, so a value is valid if any table lists or assigns it.
    """
    ntee = recipe.table("ntee_code")
    subsectors = [
        *recipe.table("nteev2_subsector")["code"],
        *recipe.table("ntee_major_group")["subsector"],
        *ntee["subsector"].drop_nulls(),
        UNCLASSIFIED_SUBSECTOR,
    ]
    types = [*recipe.table("nteev2_org_type")["code"], *recipe.table("ntee_common_code")["org_type"], REGULAR_TYPE]
    # The field that a five-character code serves need not be listed.
    code = f"(?:{any_of([*ntee['code'], UNCLASSIFIED_CODE])}|{any_of(ntee['code'].str.head(1))}{SERVED_FIELD})"
    return (
        one_of(subsectors),
        matches(code, "has the form of an NTEE code"),
        one_of(types),
        matches(f"{any_of(subsectors)}-{code}-{any_of(types)}", "is a subsector, a code and a type"),
    )
