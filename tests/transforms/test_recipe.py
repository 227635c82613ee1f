import inspect

import polars as pl
import pytest
from factory import SAMPLE

import bmfkit
from bmfkit import transforms
from bmfkit.lookups import BUNDLED
from bmfkit.transforms import Column, Recipe, transform


@transform
def transform_example(recipe):
    with recipe.only_for(pl.col("size") > 1):
        doubled = recipe.keep(pl.col("size") * 2)
    [leader] = recipe.borrow(pl.col("NAME"), lender=pl.col("lends"), key=pl.col("team"))
    return [
        Column("doubled", pl.Int64, doubled, ""),
        Column("leader", pl.String, leader, ""),
        Column("state_name", pl.String, recipe.look_up(pl.col("STATE"), "usps_state", "name"), ""),
    ]


TEAMS = pl.DataFrame(
    {
        "NAME": ["A", "B", "C", "D"],
        "STATE": ["WY", "XX", None, "MT"],
        "size": [1, 2, 3, None],
        "team": [1, 1, 2, 2],
        "lends": [True, False, True, True],
    }
)


def test_only_for_gives_null_in_the_other_rows():
    assert transform_example(TEAMS)["doubled"].to_list() == [None, 4, 6, None]


def test_borrow_gives_null_where_the_lenders_disagree():
    assert transform_example(TEAMS)["leader"].to_list() == ["A", "A", None, None]


def test_look_up_gives_null_for_an_unknown_key():
    assert transform_example(TEAMS)["state_name"].to_list() == ["Wyoming", None, None, "Montana"]


def test_no_temporary_column_is_left():
    assert transform_example(TEAMS.lazy()).collect().columns == [*TEAMS.columns, "doubled", "leader", "state_name"]


def test_a_recipe_traces_each_column_to_its_inputs_and_tables():
    recipe = Recipe(transform_example, BUNDLED)
    sources = {column.name: recipe.sources(column.expr) for column in recipe.columns}
    assert sources == {"doubled": ["size"], "leader": ["NAME", "lends", "team"], "state_name": ["STATE"]}
    assert recipe.tables == {"usps_state"}


def test_help_shows_the_signature_that_an_analyst_calls():
    assert list(inspect.signature(transforms.transform_ein).parameters) == ["frame", "lookups"]
    assert "Employer Identification Number" in transforms.transform_ein.__doc__


def test_a_missing_raw_column_is_named():
    with pytest.raises(bmfkit.UsageError, match="RULING"):
        transforms.transform_bmf_ruling_date(SAMPLE.drop("RULING"))
