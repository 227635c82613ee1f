import csv
import inspect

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
    assert (len(RECIPES), len(names), len(set(names))) == (24, 83, 83)
    assert set(transforms.__all__) == {r.transform.__name__ for r in RECIPES} | {f"transform_{s.name}" for s in STAGES}


@each_transform
@settings(max_examples=8)
@given(frame=frames)
def test_any_text_gives_the_declared_columns_and_keeps_the_rows(recipe, frame):
    result = frame.pipe(recipe.transform)
    assert_frame_equal(result.select(IRS_COLUMNS), frame)
    assert result.drop(IRS_COLUMNS).schema == {column.name: column.dtype for column in recipe.columns}
    assert_frame_equal(recipe.transform(frame.lazy()).collect(), result)


@given(frame=frames)
def test_any_text_passes_the_schema_and_no_row_depends_on_another(frame):
    together = bmfkit.transform(frame)
    bmfkit.processed_schema().validate(together)
    assert not any(together.drop(IRS_COLUMNS).select(pl.col(pl.String).eq("").any()).row(0))
    alone = bmfkit.transform(frame.tail(1))
    assert_frame_equal(*(table.drop("org_parent_name", "parent_ein") for table in (together.tail(1), alone)))


@given(record=st.fixed_dictionaries({name: st.integers(0, 10**width - 1) for name, width in WIDTHS.items()}))
def test_lost_zeros_change_nothing(record):
    spellings = [
        {name: form.format(value, WIDTHS[name]) for name, value in record.items()} for form in ("{:0{}}", "{}", "{}.0")
    ]
    assert bmfkit.transform(rows(*spellings)).drop(IRS_COLUMNS).n_unique() == 1


def test_columns_that_were_read_as_numbers_give_the_same_result():
    inferred = pl.read_csv(SAMPLE.write_csv().encode(), infer_schema_length=None)
    assert inferred["EIN"].dtype == pl.Int64
    assert_frame_equal(*(bmfkit.transform(frame).drop(IRS_COLUMNS) for frame in (inferred, SAMPLE)))


def test_transforming_twice_changes_nothing():
    once = bmfkit.transform(SAMPLE)
    assert_frame_equal(bmfkit.transform(once), once)


STREET_WORDS = (
    "12 5 100 1/2 2ND N E NORTH WEST NW MAIN PARK STREET ST ROAD RD AVENUE HILL COURT SUITE STE FLOOR REAR # A "
)
STREET_WORDS += "PO P.O. BOX RR RT HC HWY CO COUNTY US OF - CALLE EXT"


@settings(max_examples=10)
@given(
    st.lists(
        st.lists(st.sampled_from(STREET_WORDS.split()), min_size=1, max_size=7).map(" ".join),
        min_size=100,
        max_size=100,
    )
)
def test_cleaning_a_street_twice_is_cleaning_it_once(streets):
    once = transforms.transform_address(rows(*({"STREET": street} for street in streets)))
    twice = transforms.transform_address(once.with_columns(STREET="org_addr_street"))
    assert twice["org_addr_street"].to_list() == once["org_addr_street"].to_list()


def test_a_chapter_gets_its_groups_one_parent():
    def member(ein, group, affiliation):
        return {"EIN": ein, "NAME": f"LODGE {ein} INC", "GROUP": group, "AFFILIATION": affiliation}

    frame = rows(
        *(member("1", "0928", "9"), member("2", "928", "6"), member("3", "0928", "7")),
        *(member("4", "0001", "9"), member("5", "0001", "6"), member("6", "0001", "8")),  # several parents
        *(member("7", "0000", "9"), member("8", "0000", "6"), member("9", "0002", "9")),  # none
    )
    result = transforms.transform_organization_name(frame)
    assert result["parent_ein"].to_list() == ["00-0000002", None, "00-0000002", *[None] * 6]
    assert result["org_parent_name"][0] == "Lodge 2"


@pytest.mark.parametrize("prepare", [lambda raw: raw, lambda raw: bmfkit.transform(raw).drop(IRS_COLUMNS)])
def test_long_tables_have_a_row_for_each_code(prepare):
    frame = prepare(
        rows({"EIN": "1", "ACTIVITY": "1999000", "SUBSECTION": "3", "CLASSIFICATION": "1020"}, {"EIN": "2"})
    )
    assert bmfkit.activities(frame).rows() == [
        ("00-0000001", "001", "Church, synagogue, etc.", "Religious Activities"),
        ("00-0000001", "999", None, None),
    ]
    assert bmfkit.classifications(frame.lazy()).collect().rows() == [
        ("00-0000001", 3, 1, "Charitable Organization"),
        ("00-0000001", 3, 2, "Educational Organization"),
    ]


def test_help_shows_the_signature_that_an_analyst_calls():
    assert list(inspect.signature(transforms.transform_ein).parameters) == ["frame", "lookups"]
    assert "Employer Identification Number" in transforms.transform_ein.__doc__


def test_a_missing_raw_column_is_named():
    with pytest.raises(bmfkit.UsageError, match="RULING"):
        transforms.transform_bmf_ruling_date(SAMPLE.drop("RULING"))
