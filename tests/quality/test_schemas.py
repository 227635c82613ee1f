"""pandera validates every value, before and after the transforms."""

import os

import pandera.config
import pandera.errors
import pandera.polars
import polars as pl
import pytest
from factory import SAMPLE, edit, organizations, write

import bmfkit
from bmfkit.core.layout import IRS_COLUMNS
from bmfkit.quality.schemas import MAX_FAILURE_CASES, validate_column
from bmfkit.transforms.columns import Column, matches

ROWS = 5000
LAST = ROWS - 1
CODE = Column("code", pl.String, pl.col("code"), "A digit.", matches("[0-9]"))
FLAG = Column("flag", pl.Boolean, pl.col("flag"), "Never null.")

OWN_STAGE = """
import polars as pl
from bmfkit.transforms.columns import Column, matches
from bmfkit.transforms.recipe import code_transform, transform

@{kind}
def transform_town(recipe):
    return [Column("town", pl.String, pl.col("CITY").str.to_lowercase(), "The city.", matches("[^!]+"))]
"""


def check_named(report, name):
    (check,) = (check for check in report.checks if check.name == name)
    return check


@pytest.fixture
def pandera_errors(monkeypatch):
    """Switch pandera off as a user might, and record the failure cases that it raises all the same."""
    recorded = {}
    validate = pandera.polars.Column.validate

    def recording(self, *arguments, **options):
        try:
            return validate(self, *arguments, **options)
        except pandera.errors.SchemaErrors as errors:
            recorded[self.name] = errors.failure_cases["failure_case"].to_list()
            raise

    monkeypatch.setattr(pandera.polars.Column, "validate", recording)
    with pandera.config.config_context(validation_enabled=False, validation_depth="SCHEMA_ONLY"):
        yield recorded


@pytest.mark.slow
def test_a_run_has_pandera_reject_a_raw_value_in_the_last_row(build, pandera_errors):
    report = build(edit(organizations(ROWS), [LAST], SUBSECTION="3x")).report
    assert pandera_errors == {"SUBSECTION": ["3x"]}
    check = check_named(report, "raw_schema")
    assert check.status == "warned"
    assert check.examples == [{"column": "SUBSECTION", "check": "is 2 digits", "values": ["3x"], "count": 1}]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["transform", "code_transform"])  # a run holds the second one's text as Enum
def test_a_run_has_pandera_reject_a_derived_value_in_the_last_row(build, root, pandera_errors, kind):
    write(OWN_STAGE.format(kind=kind).encode(), root / "town.py")
    write(b'transforms = ["town.py"]', root / "bmfkit.toml")
    with pytest.raises(bmfkit.GateError, match="processed_schema failed: 1 processed value is invalid"):
        build(edit(organizations(ROWS), [LAST], CITY="OOPS!"))
    assert pandera_errors == {"town": ["oops!"]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("ein", "042104327"),
        ("accounting_period", 13),
        ("org_addr_state", "ZZ"),
        ("org_addr_is_po_box", None),
        ("org_kind", "x"),
    ],
)
def test_validate_rejects_a_bad_value_late_in_a_lazy_frame(pandera_errors, column, value):
    table = bmfkit.transform(organizations(3000)).drop(IRS_COLUMNS)
    table[2999, column] = value
    (check,) = bmfkit.validate(table.lazy()).with_status("failed")
    assert check.name == "processed_schema"
    assert check.count == 1
    assert check.examples[0]["column"] == column
    assert column in pandera_errors


@pytest.mark.slow
def test_the_environment_cannot_switch_validation_off(cli, root):
    source = write(edit(organizations(), [39], SUBSECTION="3x"), root / "eo.csv")
    environment = os.environ | {"PANDERA_VALIDATION_ENABLED": "False", "PANDERA_VALIDATION_DEPTH": "SCHEMA_ONLY"}
    done = cli("validate", source, code=1, env=environment)
    assert "1 raw value has an invalid format" in done.stdout + done.stderr


@pytest.mark.parametrize("dtype", [pl.String, pl.Enum(["1", "x", "y"])])
def test_mass_failure_is_counted_exactly_while_pandera_keeps_few_cases(pandera_errors, dtype):
    values = pl.Series(["y", "1", None, "x"] * 100_000, dtype=dtype)
    failures = validate_column(CODE, values)
    assert failures == [{"column": "code", "check": "matches [0-9]", "values": ["y", "x"], "count": 200_000}]
    assert len(pandera_errors["code"]) == MAX_FAILURE_CASES


def test_mass_nulls_are_counted_exactly():
    failures = validate_column(FLAG, pl.Series([True, None, None] * 100_000))
    assert failures == [{"column": "flag", "check": "not_nullable", "values": [None], "count": 200_000}]


@pytest.mark.slow
def test_a_report_counts_mass_failure_in_each_column():
    raw = edit(organizations(ROWS), range(ROWS), SUBSECTION="3x")
    raw = edit(raw, range(1500), ASSET_AMT="many")
    check = check_named(bmfkit.validate(raw), "raw_schema")
    assert check.count == ROWS + 1500
    assert {row["column"]: row["count"] for row in check.examples} == {"SUBSECTION": ROWS, "ASSET_AMT": 1500}


def test_a_wrong_type_is_one_failure():
    failures = validate_column(FLAG, pl.Series([1, 0]))
    assert failures == [{"column": "flag", "check": "dtype('Boolean')", "values": ["Int64"], "count": 1}]


def test_the_public_raw_schema_rejects_bad_values():
    bmfkit.raw_schema().validate(SAMPLE)
    with pytest.raises(pandera.errors.SchemaError, match="is 2 digits"):
        bmfkit.raw_schema().validate(edit(SAMPLE, [5], SUBSECTION="3x"))
