"""Publication 78: the organizations that may receive tax-deductible gifts."""

from dataclasses import replace

import polars as pl

from bmfkit.core.parquet import SplitTable
from bmfkit.datasets.bar_lists import BarList, dataset_of, profile_spec_of
from bmfkit.quality import content_gates
from bmfkit.transforms.codes import joined
from bmfkit.transforms.columns import NOT_BLANK, Column, joined_from, matches
from bmfkit.transforms.identity.identifiers import transform_ein
from bmfkit.transforms.recipe import Recipe, code_transform, transform
from bmfkit.transforms.stages import Stage

FIELDS = ("EIN", "NAME", "CITY", "STATE", "COUNTRY", "CODES")
RULES = {"EIN": matches("[0-9]{9}"), "STATE": matches("[A-Z]{2}")}
MAX_CODES = 6  # in one row


@transform
def transform_donee(recipe: Recipe) -> list[Column]:
    """Keep the name and the place."""
    return [
        Column("org_name", pl.String, pl.col("NAME"), "Name as listed. Its capitalization is automatic.", NOT_BLANK),
        Column("city", pl.String, pl.col("CITY"), "City as listed.", NOT_BLANK),
        Column("state", pl.String, pl.col("STATE").str.to_uppercase(), "State; null abroad.", NOT_BLANK),
        Column("country", pl.String, pl.col("COUNTRY"), "Country as listed.", NOT_BLANK),
    ]


@code_transform
def transform_donee_codes(recipe: Recipe) -> list[Column]:
    """Clean and label the codes that say what kind of donee an organization is."""
    codes = recipe.keep(pl.col("CODES").str.to_uppercase().str.replace_all(" ", "").str.extract("^[A-Z0-9,]+$", 0))
    each_code = [codes.str.split(",").list.get(position, null_on_oob=True) for position in range(MAX_CODES)]
    labels = joined([recipe.look_up(code, "donee_code") for code in each_code])
    rule = joined_from(recipe.table("donee_code")["label"], "has each label from donee_code")
    return [
        Column("donee_codes", pl.String, codes, "Codes joined by commas, like PC or EO,LODGE.", NOT_BLANK, "CODES"),
        Column("donee_definitions", pl.String, labels, "The codes' labels, joined by semicolons.", rule),
    ]


def code_counts(table: SplitTable, columns: object) -> dict[str, pl.LazyFrame]:
    """Count the rows that have each donee code."""
    combinations = table.having("donee_codes").group_by("donee_codes").len()
    codes = combinations.select("len", code=pl.col("donee_codes").cast(pl.String).str.split(",")).explode("code")
    return {"donee_code": codes.drop_nulls().group_by("code").agg(rows=pl.sum("len"))}


PUB78 = dataset_of(
    BarList(
        name="pub78",
        title="Publication 78",
        zip_name="data-download-pub78.zip",
        fields=FIELDS,
        row_floors={2012: 700_000, 2020: 900_000, 2026: 1_200_000},
    ),
    Stage("columns", version=1, transforms=[transform_ein, transform_donee, transform_donee_codes]),
    replace(
        profile_spec_of(FIELDS, RULES),
        is_abroad=pl.col("COUNTRY").str.to_uppercase() != "UNITED STATES",
        breakdowns={"type": pl.col("donee_definitions"), "state": pl.col("state")},
        code_counts=code_counts,
    ),
    [content_gates.malformed_lines, content_gates.duplicate_eins, content_gates.new_codes],
)
