"""What holds for every bundled transform, and what the package exports."""

import csv
import doctest
import inspect
import subprocess
import sys

import polars as pl
import pytest
from factory import RAW_SCHEMA, SAMPLE, TESTS, rows
from hypothesis import given, settings, strategies as st
from polars.testing import assert_frame_equal

import bmfkit
from bmfkit import transforms
from bmfkit.core.layout import IRS_COLUMNS, WIDTHS
from bmfkit.transforms.stages import STAGES, all_columns

with (TESTS / "field_cases.csv").open(encoding="utf-8") as file:
    CASES = list(csv.DictReader(file))
RECIPES = [recipe for stage in STAGES for recipe in stage.recipes()]
each_transform = pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.transform.__name__)

records = st.fixed_dictionaries({
    name: st.none() | st.sampled_from(SAMPLE[name].drop_nulls().unique().sort().to_list()) | st.text(max_size=40)
    | st.text("0123456789-.e+$, ", max_size=11)
    for name in IRS_COLUMNS
})  # fmt: skip
frames = st.lists(records, max_size=6).map(lambda found: pl.DataFrame(found, RAW_SCHEMA))


@pytest.fixture(scope="module")
def case_results():
    inputs = rows(*(dict(pair.split("=", 1) for pair in case["input"].split("|")) for case in CASES))
    return bmfkit.transform(inputs).cast(pl.String)


@pytest.mark.parametrize("number", range(len(CASES)), ids=[f"{case['input']}>{case['column']}" for case in CASES])
def test_field_case(case_results, number):
    assert case_results[CASES[number]["column"]][number] == (CASES[number]["expected"] or None)


def test_there_are_24_transforms_and_83_columns_each_declared_once():
    names = [column.name for column in all_columns()]
    assert len(RECIPES) == 24
    assert len(names) == 83
    assert len(set(names)) == 83


def test_every_transform_and_stage_is_exported():
    exported = {name for name in transforms.__all__ if name.startswith("transform_")}
    single = {recipe.transform.__name__ for recipe in RECIPES}
    assert exported == single | {f"transform_{stage.name}" for stage in STAGES}


@each_transform
@settings(max_examples=8)
@given(frame=frames)
def test_any_text_gives_the_declared_columns_and_keeps_the_rows(recipe, frame):
    result = frame.pipe(recipe.transform)
    assert_frame_equal(result.select(IRS_COLUMNS), frame)
    assert result.drop(IRS_COLUMNS).schema == {column.name: column.dtype for column in recipe.columns}
    assert_frame_equal(recipe.transform(frame.lazy()).collect(), result)


@pytest.mark.slow
@given(frame=frames)
def test_any_text_passes_the_schema_and_no_row_depends_on_another(frame):
    together = bmfkit.transform(frame)
    bmfkit.processed_schema().validate(together)
    assert not any(together.drop(IRS_COLUMNS).select(pl.col(pl.String).eq("").any()).row(0))
    alone = bmfkit.transform(frame.tail(1))
    from_other_rows = ["org_parent_name", "parent_ein"]
    assert_frame_equal(together.tail(1).drop(from_other_rows), alone.drop(from_other_rows))


@pytest.mark.slow
@given(record=st.fixed_dictionaries({name: st.integers(0, 10**width - 1) for name, width in WIDTHS.items()}))
def test_lost_zeros_change_nothing(record):
    spellings = [
        {name: form.format(value, WIDTHS[name]) for name, value in record.items()} for form in ("{:0{}}", "{}", "{}.0")
    ]
    assert bmfkit.transform(rows(*spellings)).drop(IRS_COLUMNS).n_unique() == 1


@pytest.mark.slow
def test_columns_that_were_read_as_numbers_give_the_same_result():
    inferred = pl.read_csv(SAMPLE.write_csv().encode(), infer_schema_length=None)
    assert inferred["EIN"].dtype == pl.Int64
    assert_frame_equal(bmfkit.transform(inferred).drop(IRS_COLUMNS), bmfkit.transform(SAMPLE).drop(IRS_COLUMNS))


@pytest.mark.slow
def test_transforming_twice_changes_nothing():
    once = bmfkit.transform(SAMPLE)
    assert_frame_equal(bmfkit.transform(once), once)


@pytest.mark.slow
def test_importing_the_package_loads_neither_the_workspace_nor_the_file_readers():
    script = "import sys, bmfkit.transforms; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    packages = {name.split(".")[1] for name in modules if name.startswith("bmfkit.")}
    assert packages == {"core", "lookups", "transforms"}


@pytest.mark.parametrize(
    ("module", "names"),
    [
        (transforms.columns, ["Column", "Rule", "between", "matches", "one_of"]),
        (transforms.numbers, ["year_month"]),
        (transforms.recipe, ["Recipe", "transform", "code_transform"]),
    ],
)
def test_the_documented_module_paths_and_the_package_give_the_same_objects(module, names):
    for name in names:
        assert getattr(transforms, name) is getattr(module, name)


@pytest.mark.parametrize("name", transforms.__all__)
def test_each_export_has_a_docstring_whose_examples_run(name, sample):
    text = inspect.getdoc(getattr(transforms, name))
    assert text
    example = doctest.DocTestParser().get_doctest(text, {"pl": pl, "bmfkit": bmfkit, **vars(transforms)}, name, None, 0)
    assert doctest.DocTestRunner().run(example).failed == 0
