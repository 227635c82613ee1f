"""The estimated subsector: what it promises for every row, and that the bundled weights fit the code."""

import doctest
import math
import runpy

import polars as pl
import pytest
from factory import SAMPLE, TESTS, rows
from polars.testing import assert_frame_equal

import bmfkit
from bmfkit.lookups import bundled
from bmfkit.transforms import estimate_subsector
from bmfkit.transforms.subsector_estimate import (
    ESTIMATE_INPUTS,
    FEATURE_COLUMNS,
    INTERCEPT,
    POINTS_PER_LOGIT,
    WEIGHTS_FILE,
    apply_weights,
    description,
)

ADDED = ["subsector_estimated", "subsector_confidence"]
WEIGHTS = pl.read_csv(WEIGHTS_FILE)
CHURCH = {"NAME": "QUILLFORD BAPTIST CHURCH", "SUBSECTION": "03", "FOUNDATION": "10", "FILING_REQ_CD": "06"}


@pytest.fixture(scope="module")
def table():
    return bmfkit.transform(SAMPLE)


def estimate(*records):
    return estimate_subsector(bmfkit.transform(rows(*records))).select(ADDED).rows()


def test_two_columns_are_added_and_nothing_else_changes(table):
    estimated = estimate_subsector(table)
    assert estimated.schema == {**table.schema, "subsector_estimated": pl.String, "subsector_confidence": pl.Float64}
    assert_frame_equal(estimated.drop(ADDED), table)


def test_a_filed_subsector_is_kept_whatever_the_name_says():
    filed = {"A65": "ART", "B43": "UNI", "E22": "HOS", "b20": "EDU"}
    assert estimate(*(CHURCH | {"NTEE_CD": code} for code in filed)) == [(each, None) for each in filed.values()]


def test_an_unlisted_code_keeps_the_subsector_of_its_letter():
    assert "A77" not in bundled("ntee_code")["code"]
    assert estimate(CHURCH | {"NTEE_CD": "A77"}) == [("ART", None)]


@pytest.mark.parametrize("code", ["Z99", "Z99Z", "z99", "Z20", "000", "N/A"])
def test_z99_and_other_empty_codes_count_as_missing(code):
    with_code, without_code = estimate(CHURCH | {"NTEE_CD": code}, CHURCH)
    assert with_code == without_code
    assert with_code[0] == "REL"
    assert with_code[1] is not None


def test_a_row_does_not_depend_on_the_other_rows_or_their_order(table):
    together = estimate_subsector(table)
    assert 0 < together["subsector_confidence"].count() < table.height
    shuffled = table.sample(fraction=1, shuffle=True, seed=1)
    assert_frame_equal(estimate_subsector(shuffled), together, check_row_order=False, check_exact=True)
    alone = pl.concat(estimate_subsector(table[position]) for position in range(0, table.height, 60))
    assert_frame_equal(alone, together.gather_every(60), check_exact=True)


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
def test_a_lazy_frame_stays_lazy_and_needs_only_the_declared_inputs(table, engine):
    lazy = estimate_subsector(table.lazy().select(ESTIMATE_INPUTS))
    assert_frame_equal(lazy.select(ADDED).collect(engine=engine), estimate_subsector(table).select(ADDED))


def test_no_python_runs_when_the_plan_does(table):
    assert "python" not in estimate_subsector(table.lazy()).explain().lower()


def test_an_empty_table_and_a_second_call_give_the_same_columns(table):
    estimated = estimate_subsector(table)
    assert_frame_equal(estimate_subsector(table.clear()), estimated.clear())
    assert_frame_equal(estimate_subsector(estimated), estimated)


def test_the_result_is_the_softmax_of_the_summed_weights(table):
    points = {feature: values for feature, *values in WEIGHTS.rows()}
    uncoded = estimate_subsector(table).drop_nulls("subsector_confidence")
    for text, subsector, confidence in uncoded.select(description(pl.struct(FEATURE_COLUMNS)), *ADDED).rows():
        terms = text.split(" ")
        features = terms + [" ".join(terms[start : start + 2]) for start in range(len(terms) - 1)]
        totals = [sum(column) for column in zip(*(points[each] for each in features if each in points), strict=True)]
        odds = [math.exp(total / POINTS_PER_LOGIT) for total in totals]
        assert subsector == WEIGHTS.columns[1 + totals.index(max(totals))]
        assert confidence == pytest.approx(max(odds) / sum(odds), abs=0.0006)


def test_a_feature_matches_whole_words_within_one_name():
    weights = pl.DataFrame({"feature": [INTERCEPT, "ART", "GLEE CLUB"], "ART": [0, 40, 40], "HMS": [20, 0, 0]})
    names = [("Art, Inc.", None), ("HEART PARTY", None), ("GLEE - CLUB", None), ("GLEE", "CLUB"), ("X", "GLEE CLUB")]
    table = bmfkit.transform(rows(*({"NAME": name, "SORT_NAME": second} for name, second in names)))
    assert apply_weights(table, weights)["subsector_estimated"].to_list() == ["ART", "HMS", "ART", "HMS", "ART"]


def test_a_name_cannot_pass_for_a_code():
    assert estimate({"NAME": "foundation=10 group=0188"}) == estimate({"NAME": "FOUNDATION GROUP"})


def test_a_row_with_no_evidence_has_low_confidence():
    [(_, confidence)] = estimate({})
    assert confidence < 0.4


@pytest.mark.parametrize(
    ("record", "subsector"),
    [
        (CHURCH, "REL"),
        ({"NAME": "QUILLFORD CEMETERY ASSOCIATION", "SUBSECTION": "13"}, "MMB"),
        ({"NAME": "QUILLFORD HISTORICAL SOCIETY", "SUBSECTION": "03"}, "ART"),
        ({"NAME": "QUILLFORD ELEMENTARY PTA", "SUBSECTION": "03"}, "EDU"),
        ({"NAME": "QUILLFORD CHAMBER OF COMMERCE", "SUBSECTION": "06"}, "PSB"),
        ({"NAME": "QUILLFORD HUMANE SOCIETY", "SUBSECTION": "03"}, "ENV"),
        ({"NAME": "TOASTMASTERS INTERNATIONAL", "SUBSECTION": "03", "GROUP": "0820"}, "PSB"),
    ],
)
def test_plain_cases(record, subsector):
    assert estimate(record)[0][0] == subsector


def test_the_bundled_tables_use_the_listed_subsectors():
    subsectors = set(bundled("nteev2_subsector")["code"]) - {"UNU"}
    groups = pl.read_csv(WEIGHTS_FILE.with_name("groups.csv"), infer_schema=False)
    assert set(WEIGHTS.columns) == {"feature", *subsectors}
    assert set(groups["subsector"]) <= subsectors
    assert groups["group"].is_unique().all()
    assert groups["group"].str.contains(r"^\d{4}$").all()


def test_the_docstring_example_runs(sample):
    [example] = doctest.DocTestFinder().find(estimate_subsector, globs={"bmfkit": bmfkit})
    assert doctest.DocTestRunner().run(example) == (0, 3)


@pytest.fixture(scope="module")
def fitting():
    return runpy.run_path(str(TESTS.parent / "tools/fit_subsector.py"))


def test_no_organization_that_is_scored_is_used_for_fitting(fitting):
    first, *_, newest = fitting["MONTHS"]
    held_out = fitting["HELD_OUT_STATES"][0]
    records = [
        ("moved", held_out, "ART", first),
        ("coded later", "WY", None, first),
        ("usable", "WY", "EDU", first),
        *((ein, "WY", "ART", newest) for ein in ("moved", "coded later", "labelled", "usable")),
    ]
    months = pl.DataFrame(records, ["EIN", "STATE", "label", "month"], orient="row")
    usable = fitting["usable_organizations"](months, pl.Series(["labelled"]))
    assert usable.rows() == [("usable", "WY", "ART", newest)]


@pytest.mark.slow
def test_fitting_again_gives_the_bundled_weights(fitting, real):
    labelled_eins = pl.read_csv(real / "ntee_labels.csv", infer_schema=False)["EIN"]
    organizations = fitting["usable_organizations"](fitting["read_months"](real), labelled_eins)
    groups = pl.read_csv(fitting["GROUPS_FILE"], infer_schema=False)
    weights = fitting["fit"](fitting["training_rows"](organizations, groups))
    # Another processor may round a weight the other way.
    assert_frame_equal(weights.cast({pl.Int16: pl.Float64}), WEIGHTS.cast({pl.Int64: pl.Float64}), abs_tol=1)
