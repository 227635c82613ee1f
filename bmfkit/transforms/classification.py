"""The classification stage: the kind of exemption that the organization has, and its legal form."""

import polars as pl

from bmfkit.transforms.codes import code_and_label, joined
from bmfkit.transforms.columns import Column, joined_from, matches, one_of
from bmfkit.transforms.numbers import digits, unless_zeros
from bmfkit.transforms.recipe import Recipe, code_transform

#: The values of org_kind.
KINDS = ("public_charity", "private_foundation", "other_501c3", "other_exempt")


def classification_slots(packed: pl.Expr) -> list[pl.Expr]:
    """Split CLASSIFICATION into its four one-digit codes. A zero is padding, and becomes null."""
    return [unless_zeros(packed.str.slice(position, 1)) for position in range(4)]


def classification_label(table: pl.DataFrame, subsection: pl.Expr, code: pl.Expr) -> pl.Expr:
    """Look up a classification digit together with its subsection, because its meaning depends on the subsection."""
    keys = table["subsection"] + table["classification"]
    return (subsection + code).replace_strict(keys, table["label"], default=None, return_dtype=pl.String)


@code_transform
def transform_bmf_subsection_classification_codes(recipe: Recipe) -> list[Column]:
    """Label the section of the tax code that grants the exemption, and the purposes within it."""
    subsection = pl.col("SUBSECTION")
    packed = recipe.keep(digits("CLASSIFICATION", pl.col("CLASSIFICATION")))
    table = recipe.table("subsection_classification_code")
    labels = joined([classification_label(table, subsection, code) for code in classification_slots(packed)])
    code, label = code_and_label(
        recipe, "SUBSECTION", "subsection_code", "Section of the tax code: 3 is 501(c)(3).", "exempt_organization_type"
    )
    return [
        code,
        Column(
            "classification_code",
            pl.String,
            packed,
            "Up to four purposes, a digit each, padded with zeros.",
            matches("[0-9]{4}"),
            parses="CLASSIFICATION",
        ),
        label,
        Column(
            "all_classifications_string",
            pl.String,
            labels,
            "Labels of the purposes, joined by semicolons.",
            joined_from(table["label"], "has each label from subsection_classification_code"),
        ),
    ]


@code_transform
def transform_bmf_affiliation_code(recipe: Recipe) -> list[Column]:
    """Label the organization's place in a group."""
    return code_and_label(
        recipe, "AFFILIATION", "affiliation_code", "Whether it is independent, a parent or a chapter."
    )


@code_transform
def transform_bmf_deductibility_code(recipe: Recipe) -> list[Column]:
    """Label whether gifts are deductible."""
    return code_and_label(recipe, "DEDUCTIBILITY", "deductibility_code", "Whether donors can deduct their gifts.")


@code_transform
def transform_bmf_foundation_code(recipe: Recipe) -> list[Column]:
    """Label the foundation status, and tell public charities from private foundations."""
    subsection = pl.col("SUBSECTION").cast(pl.Int32, strict=False)
    foundation = pl.col("FOUNDATION")
    kind = (
        pl.when((subsection != 3) & (subsection != 0))
        .then(pl.lit("other_exempt"))
        .when((subsection == 3) & foundation.cast(pl.Int32, strict=False).is_not_null())
        .then(recipe.look_up(foundation, "foundation_code", "kind").fill_null("other_501c3"))
    )
    kinds = [*KINDS, *recipe.table("foundation_code")["kind"]]  # A user's table may add kinds.
    meaning = "Broad kind. Null for subsection 00 or none, and for a 501(c)(3) without a foundation code."
    return [
        *code_and_label(recipe, "FOUNDATION", "foundation_code", "Why a 501(c)(3) is or is not a private foundation."),
        Column("org_kind", pl.String, kind, meaning, one_of(kinds)),
    ]


@code_transform
def transform_bmf_organization_code(recipe: Recipe) -> list[Column]:
    """Label the legal form."""
    return code_and_label(recipe, "ORGANIZATION", "organization_code", "Legal form, such as corporation or trust.")


@code_transform
def transform_bmf_status_code(recipe: Recipe) -> list[Column]:
    """Label the type of exemption. Revoked organizations are not in the file at all."""
    return code_and_label(recipe, "STATUS", "status_code", "Type of exemption. It does not say who is still active.")
